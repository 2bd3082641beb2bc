"""Distance correlation, plain and bias-corrected, in O(n log n) time and O(n) memory a pair.

With aᵢⱼ = |xᵢ − xⱼ|, its row sums aᵢ and total a, and b likewise for y, both statistics are made
of S = Σaᵢⱼbᵢⱼ, T = Σaᵢbᵢ and ab. Only S needs more than a pass over sorted values.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from codep_cli.arrays import Bools, Floats, Ints32
from codep_cli.jit import inlined, scan_kernel
from codep_cli.pairs.measures import row_pairs
from codep_cli.pairs.measures.ordering import (
    ORDERING_BYTES_PER_CELL,
    PatchedOrdering,
    Places,
    ordering_of,
    orders_of,
    pair_ordering,
)
from codep_cli.pairs.measures.row_pairs import Levels, add_at, level_starts, new_tree, total_below
from codep_cli.pairs.measures.scorer import ListedPairs, PairBatch, Scorer, Whole, copy_patched
from codep_cli.runtime.blocks import run_blocks
from codep_cli.series.standardise import scale_to_one, series_blocks

_TOTAL, _VARIANCE = range(2)
_FEWEST_CORRECTED = 4  # rows


class _Sides(NamedTuple):
    """What one series brings to a pair, for several series, each from its lowest value up."""

    rows: Places
    values: Floats  # scaled and centred
    distances: Floats  # aᵢ
    sums: Floats  # a, and the statistic of the series with itself


class _Room(NamedTuple):
    """A block's working space."""

    sides: _Sides  # for the two series of a pair that shares only some of their rows
    patched: Floats
    places: Places
    counts: Ints32
    totals: Floats


def _new_sides(series: int, rows: int) -> _Sides:
    shape = (series, rows)
    return _Sides(
        np.empty(shape, np.uint32), np.empty(shape), np.empty(shape), np.empty((series, 2))
    )


class DcorScorer(Scorer):
    """Scores distance correlation, plain and bias-corrected."""

    bytes_per_cell = ORDERING_BYTES_PER_CELL + 20

    @classmethod
    def block_side(cls, n_rows: int) -> int:
        return row_pairs.block_side(n_rows) or super().block_side(n_rows)

    def prepare(self) -> None:
        sample = self.sample
        self._corrected = self.measure.name == "dcor2-corrected"
        self._ordering = ordering_of(sample, self.settings.threads)
        self._sides = _new_sides(sample.n_series, sample.n_rows)

        def fill(part: slice) -> None:
            for series in range(part.start, part.stop):
                rows = self._ordering.order[series, : sample.counts[series]]
                values, present = sample.values[series], sample.present[series]
                _fill_side(values, rows, present, self._corrected, self._sides, series)

        run_blocks(fill, series_blocks(sample.values), self.settings.threads)
        self.defined = self._sides.sums[:, _VARIANCE] > 0

    def score(self, pairs: PairBatch) -> Floats:
        sample = self.sample
        whole = sample.n_rows >= _FEWEST_CORRECTED and not sample.has_gaps(pairs.left, pairs.right)
        if whole and row_pairs.suits(sample.n_rows, pairs.wanted.shape, products=2):
            squares = self._by_products(pairs)
        else:
            squares = self._by_tree(pairs)
        return squares if self._corrected else np.sqrt(np.maximum(squares, 0))

    def _by_products(self, pairs: PairBatch) -> Floats:
        sides, left, right = self._sides, pairs.left, pairs.right

        def in_row_order(ascending: Floats, series: slice) -> Floats:
            placed = np.empty_like(ascending[series])
            np.put_along_axis(placed, sides.rows[series], ascending[series], axis=1)
            return placed

        x, y = in_row_order(sides.values, left), in_row_order(sides.values, right)
        s = 2 * row_pairs.summed(x, y, lambda x, y: np.abs(x, out=x).T @ np.abs(y, out=y))
        t = in_row_order(sides.distances, left) @ in_row_order(sides.distances, right).T
        ab, variances = (np.outer(sums[left], sums[right]) for sums in sides.sums.T)
        return _statistic(s, t, ab, self.sample.n_rows, self._corrected) / np.sqrt(variances)

    def _by_tree(self, pairs: PairBatch) -> Floats:
        sample = self.sample
        starts, slots = level_starts(sample.n_rows)
        room = _Room(
            _new_sides(2, sample.n_rows),
            np.empty((2, sample.n_rows)),
            np.empty(sample.n_rows, np.uint32),
            new_tree(slots, np.int32),
            new_tree(slots, np.float64),
        )
        arguments = (
            orders_of(sample.values, self._ordering),
            self._sides,
            self._corrected,
            room,
            starts,
        )
        return pairs.spread(pairs.one_by_one(_squared_dcors, *arguments))


@scan_kernel(interpretable=True)
def _squared_dcors(
    pairs: ListedPairs,
    results: Floats,
    orders: PatchedOrdering,
    sides: _Sides,
    corrected: bool,
    room: _Room,
    starts: Levels,
) -> None:
    for pair in range(len(pairs.left)):
        (ordering, i, j), n = pair_ordering(orders, pairs, pair), pairs.shared[pair]
        values, order, counts = orders.values, ordering.order, ordering.counts
        is_patched = copy_patched(values, pairs, pairs.patches, pair, room.patched)
        if is_patched:
            values = room.patched
        x, x_at, y, y_at = sides, i, sides, j
        if is_patched or n < counts[i]:
            x, x_at = room.sides, np.int64(0)
            _fill_side(values[i], order[i, : counts[i]], ordering.present[j], corrected, x, x_at)
        if is_patched or n < counts[j]:
            y, y_at = room.sides, np.int64(1)
            _fill_side(values[j], order[j, : counts[j]], ordering.present[i], corrected, y, y_at)
        s, t = _cross_sums(x, x_at, y, y_at, n, room, starts)
        covariance = _statistic(s, t, x.sums[x_at, _TOTAL] * y.sums[y_at, _TOTAL], n, corrected)
        variances = x.sums[x_at, _VARIANCE] * y.sums[y_at, _VARIANCE]
        results[pairs.places[pair]] = covariance / math.sqrt(variances) if variances > 0 else np.nan


@inlined
def _cross_sums(
    x: _Sides, x_at: Whole, y: _Sides, y_at: Whole, n: Whole, room: _Room, starts: Levels
) -> tuple[float, float]:
    """S and T.

    In x's order S = 2Σxⱼ(Lⱼ − Rⱼ), where Lⱼ sums |yⱼ − yᵢ| over earlier rows and Rⱼ = bⱼ − Lⱼ over
    later ones. Lⱼ follows from the count and the total of the earlier y that are lower.
    """
    x_rows, x_values, x_distances = x.rows[x_at], x.values[x_at], x.distances[x_at]
    y_rows, y_values, y_distances = y.rows[y_at], y.values[y_at], y.distances[y_at]
    places, counts, totals = room.places, room.counts, room.totals
    for k in range(n):
        places[y_rows[k]] = k
    counts[:] = 0
    totals[:] = 0
    s, t, so_far = 0.0, 0.0, 0.0
    for k in range(n):
        place = places[x_rows[k]]
        value, distance = y_values[place], y_distances[place]
        lower, lower_total = total_below(counts, starts, place), total_below(totals, starts, place)
        earlier = value * (2 * lower - k) - 2 * lower_total + so_far
        s += x_values[k] * (2 * earlier - distance)
        t += x_distances[k] * distance
        so_far += value
        add_at(counts, starts, place, 1)
        add_at(totals, starts, place, value)
    return 2 * s, t


@scan_kernel(interpretable=True)
def _fill_side(
    series: Floats, order: Places, keep: Bools, corrected: bool, sides: _Sides, at: Whole
) -> None:
    """Prepare the rows of `order` that `keep` marks. If they are constant, the variance is 0."""
    rows, values, distances = sides.rows[at], sides.values[at], sides.distances[at]
    kept = np.uint64(0)
    for row in order:
        rows[kept], values[kept] = row, series[row]
        kept += np.uint64(keep[row])
    n = np.int64(kept)
    sides.sums[at, _TOTAL] = sides.sums[at, _VARIANCE] = 0.0
    if n < (_FEWEST_CORRECTED if corrected else 2):
        return
    if corrected:
        # The corrected statistic ignores how far out these two lie, but its rounding does not.
        values[0], values[n - 1] = values[1], values[n - 2]
    scale = scale_to_one(max(abs(values[0]), abs(values[n - 1])))
    median = values[n // 2] * scale
    total, squares = 0.0, 0.0
    for k in range(n):
        value = values[k] * scale - median
        values[k] = value
        distances[k] = value * (2 * k - n) - 2 * total
        total += value
        squares += value * value
    a, t = 0.0, 0.0
    for k in range(n):
        distances[k] += total
        a += distances[k]
        t += distances[k] * distances[k]
    sides.sums[at, _TOTAL] = a
    sides.sums[at, _VARIANCE] = _statistic(
        2 * (n * squares - total * total), t, a * a, n, corrected
    )


@inlined
def _statistic(s: Any, t: Any, ab: Any, n: Whole, corrected: bool) -> Any:
    """Székely's U- or V-statistic, but for a factor that cancels."""
    if corrected:
        return s - 2 * t / (n - 2.0) + ab / ((n - 1.0) * (n - 2.0))
    return s - 2 * t / n + ab / (float(n) * n)
