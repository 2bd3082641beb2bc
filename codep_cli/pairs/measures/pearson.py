"""Pearson's ρ and the three angular distances, from products of unit vectors."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from codep_cli.arrays import Bools, Floats, Ints, Ints32
from codep_cli.jit import inlined, only_if, scan_kernel, summed
from codep_cli.pairs.measures.scorer import (
    ListedPairs,
    PairBatch,
    Sample,
    Scorer,
    Whole,
    copy_patched,
    copy_shared,
)
from codep_cli.pairs.measures.table import PairMeasure
from codep_cli.runtime.blocks import run_blocks, spans
from codep_cli.series.standardise import (
    STRETCH,
    Centring,
    centring,
    fill_centrings,
    series_blocks,
    standardise_into,
    standardised,
    stored_centring,
)
from codep_cli.series.steps import Patches

_MOST_ROWS_HELD = 4 * STRETCH  # longer unit vectors are made a stretch at a time, as needed
_CELLS_AT_ONCE = 1 << 15
NEAR_ONE = 1e-4  # closer than this to ±1, 1 − |ρ| has too few digits to take its root
# The sums over a pair's rows have lost digits if centring leaves less than this share of the
# squares, or if those rows hold less than this share of the whole series' variance.
_LEFT_BY_CENTRING = 0.01
_HELD_BY_SHARED_ROWS = 1e-5

# From (1 − ρ)/2 and (1 + ρ)/2, each of which is known to full precision when it is small.
_FORMULAS: dict[str, Callable[[Floats, Floats], Floats]] = {
    "pearson": lambda apart, along: np.where(apart < along, 1 - 2 * apart, 2 * along - 1),
    "angular": lambda apart, along: np.sqrt(apart, out=apart),
    "absolute-angular": lambda apart, along: np.sqrt(np.minimum(apart, along)),
    "squared-angular": lambda apart, along: np.sqrt(2 * apart * along),
}


class SideSums(NamedTuple):
    """The sums of one side's unit vectors over each pair's shared rows. All are left × right."""

    sums: Floats
    spreads: Floats  # the sums of squares about the mean
    doubtful: Bools  # where those have lost digits


class Correlations:
    """ρ over each pair's shared rows: one matrix product, or up to five where there are gaps."""

    def __init__(self, sample: Sample, values: Floats, threads: int) -> None:
        self._sample, self._values = sample, values
        self._centrings = np.empty((len(values), 4))
        held = holds_units(sample.n_rows)
        self._held = np.empty(values.shape if held else (len(values), 0))

        def fill(part: slice) -> None:
            _fill_centrings(values[part], self._centrings[part], self._held[part])

        run_blocks(fill, series_blocks(values), threads)

    def of(self, pairs: PairBatch, name: str = "pearson") -> Floats:
        """The measure `name`, for pairs whose gaps may differ."""
        if not self._sample.with_unlike_gaps(pairs):
            return self.of_aligned(pairs, name)
        rho = self._products(pairs)
        x, y = self.moments(pairs, rho)
        doubtful = _on_shared_rows(rho, x, y, pairs.shared)
        return self._finished(rho, name, pairs.only(_near_one(rho) | doubtful))

    def of_aligned(self, pairs: PairBatch, name: str = "pearson") -> Floats:
        """The same, where the two series of each wanted pair have the same gaps."""
        rho = self._products(pairs)
        return self._finished(rho, name, pairs.only(_near_one(rho)))

    def within_groups(self, size: int, a: Ints, b: Ints, shared: Ints32, name: str) -> Floats:
        """Groups × pairs: the measure for the same pairs in each run of `size` series."""
        units = self._held.reshape(-1, size, self._sample.n_rows)
        rho = products_within(units, units, a, b)
        if self._sample.complete.all():
            again = _near_one(rho)
        else:
            kept = self._sample.present.reshape(units.shape).astype(np.float64)
            squares, summed = units * units, partial(products_within, a=a, b=b)
            x = _side(summed(units, kept), summed(squares, kept), shared)
            y = _side(summed(kept, units), summed(kept, squares), shared)
            again = _on_shared_rows(rho, x, y, shared) | _near_one(rho)
        values = from_correlations(name, rho)
        groups, pairs = np.divmod(np.flatnonzero(again & (shared > 1)), len(a))
        if len(pairs):
            left, right = size * groups + a[pairs], size * groups + b[pairs]
            n, places = shared[groups, pairs].astype(np.int64), np.arange(len(pairs))
            listed = ListedPairs(left, right, n, places, None)
            values[groups, pairs] = self._from_series([listed], len(pairs), name)
        return values

    def moments(
        self, pairs: PairBatch, products: Floats | None = None
    ) -> tuple[SideSums, SideSums]:
        """Those of the left series and of the right. Patches are put into `products` too."""
        x = self._side_sums(pairs.left, pairs.right)
        y = x if pairs.left == pairs.right else self._side_sums(pairs.right, pairs.left)
        sums, squares = np.array([x[0], y[0].T]), np.array([x[1], y[1].T])
        largest = squares
        if pairs.steps:
            largest, corner = squares.copy(), (pairs.left.start, pairs.right.start)
            totals = sums, squares, np.zeros_like(sums[0]) if products is None else products
            for listed in pairs.listed(plain=False):
                assert listed.patches
                _patch_sums(listed, listed.patches, self._values, self._centrings, corner, totals)
            np.maximum(largest, squares, out=largest)
            # A series that is constant alone has no unit vector, yet may vary on a pair's steps.
            varied = self._sample.varied
            largest[0, ~varied[pairs.left]] = largest[1, :, ~varied[pairs.right]] = np.inf
        x_side, y_side = (_side(sums[at], squares[at], pairs.shared, largest[at]) for at in (0, 1))
        return x_side, y_side

    def _side_sums(self, series: slice, others: slice) -> tuple[Floats, Floats]:
        shape = series.stop - series.start, others.stop - others.start
        gappy = np.flatnonzero(~self._sample.complete[others])
        in_part = np.zeros((2, shape[0], len(gappy)))
        for rows in self._stretches(shape) if len(gappy) else ():
            units = self._units(series, rows)
            kept = self._sample.present[others, rows][gappy].astype(np.float64).T
            in_part[0] += units @ kept
            in_part[1] += (units * units) @ kept
        sums, squares = np.zeros(shape), np.ones(shape)
        sums[:, gappy], squares[:, gappy] = in_part
        return sums, squares

    def _stretches(self, shape: tuple[int, ...]) -> list[slice]:
        size = self._sample.n_rows
        return spans(size, size if self._held.size else max(STRETCH, _CELLS_AT_ONCE // max(shape)))

    def _units(self, series: slice, rows: slice) -> Floats:
        """A stretch of some unit vectors, with 0 at the gaps."""
        if self._held.size:
            return self._held[series]
        units = np.empty((series.stop - series.start, rows.stop - rows.start))
        _fill_units(self._values[series], self._centrings[series], rows.start, units)
        return units

    def _products(self, pairs: PairBatch) -> Floats:
        def product(rows: slice) -> Floats:
            x = self._units(pairs.left, rows)
            return x @ (x if pairs.left == pairs.right else self._units(pairs.right, rows)).T

        return reduce(np.add, map(product, self._stretches(pairs.wanted.shape)))

    def _finished(self, rho: Floats, name: str, again: PairBatch) -> Floats:
        """The measure from `rho`, which it uses up; but for `again`, from the series themselves."""
        values = from_correlations(name, rho)
        if count := np.count_nonzero(again.wanted):
            values[again.wanted] = self._from_series(again.listed(), int(count), name)
        return values

    def _from_series(self, lists: Iterable[ListedPairs], count: int, name: str) -> Floats:
        halves, room = np.empty((2, count)), np.empty((2, self._sample.n_rows))
        table = self._values, self._sample.counts, self._centrings
        for listed in lists:
            _fill_halves(listed, halves, table, room)
        return _FORMULAS[name](*halves)


def holds_units(n_rows: int) -> bool:
    return n_rows <= _MOST_ROWS_HELD


class PearsonScorer(Scorer):
    """Scores Pearson's ρ and the angular distances."""

    bytes_per_cell = 8
    block_work = 4e8

    def prepare(self) -> None:
        self._correlations = Correlations(self.sample, self.sample.values, self.settings.threads)

    def score(self, pairs: PairBatch) -> Floats:
        return self._correlations.of(pairs, self.measure.name)

    def score_with_kin(
        self, pairs: PairBatch, kin: Sequence[PairMeasure]
    ) -> dict[PairMeasure, Floats]:
        return {measure: self._correlations.of(pairs, measure.name) for measure in kin}


def from_correlations(name: str, rho: Floats) -> Floats:
    """An angular distance from `rho`, which it uses up; for any other name, `rho` itself."""
    if not name.endswith("angular"):
        return rho
    rho *= 0.5
    return _FORMULAS[name](0.5 - rho, np.add(rho, 0.5, out=rho))


def _side(sums: Floats, squares: Floats, shared: Ints32, largest: Floats | None = None) -> SideSums:
    """`largest` is the most that the squares have been on the way, if they were patched."""
    spreads, largest = squares - sums * sums / shared, squares if largest is None else largest
    doubtful = ~(spreads > np.maximum(_LEFT_BY_CENTRING * largest, _HELD_BY_SHARED_ROWS))
    return SideSums(sums, spreads, doubtful)


def _on_shared_rows(products: Floats, x: SideSums, y: SideSums, shared: Ints32) -> Bools:
    """Turn products of unit vectors into ρ. Return where that has lost digits."""
    products -= x.sums * y.sums / shared
    products /= np.sqrt(x.spreads) * np.sqrt(y.spreads)
    return x.doubtful | y.doubtful


def products_within(left: Floats, right: Floats, a: Ints, b: Ints) -> Floats:
    """From groups × series × rows to groups × pairs. The last of `a` is its largest."""
    products = left[:, : a[-1] + 1] @ right.swapaxes(1, 2).copy()  # quicker than its mirroring
    return products.reshape(len(left), -1).take(a * right.shape[1] + b, axis=1)


def _near_one(rho: Floats) -> Bools:
    return (rho > 1 - NEAR_ONE) | (rho < NEAR_ONE - 1)


@scan_kernel(interpretable=True)
def _fill_centrings(values: Floats, centrings: Floats, units: Floats) -> None:
    for series in range(len(values)):
        one = slice(series, series + 1)
        fill_centrings(values[one], centrings[one])
        _fill_units(values[one], centrings[one], np.int64(0), units[one])


@scan_kernel
def _fill_units(values: Floats, centrings: Floats, start: Whole, units: Floats) -> None:
    for series in range(len(values)):
        how = stored_centring(centrings, series)
        standardise_into(values[series, start:], how, units[series], 0.0)


@scan_kernel(fastmath={"reassoc", "contract"})
def _patch_sums(
    pairs: ListedPairs,
    patches: Patches,
    values: Floats,
    centrings: Floats,
    corner: tuple[int, int],
    totals: tuple[Floats, Floats, Floats],
) -> None:
    """Each patch takes a term out of the sums of the block at `corner`, and puts one in."""
    sums, squares, products = totals
    for pair in range(len(pairs.left)):
        i, j = pairs.left[pair], pairs.right[pair]
        x_how, y_how = stored_centring(centrings, i), stored_centring(centrings, j)
        own = slice(patches.ends[pair], patches.ends[pair + 1])
        rows, added, x_alone, y_alone = patches.rows[own], patches.values[own], values[i], values[j]
        x_sum, y_sum, xx, yy, xy = 0.0, 0.0, 0.0, 0.0, 0.0
        for at in range(len(rows)):
            row = np.uint32(rows[at])
            x, y = _unit_pair(added[at, 0], added[at, 1], x_how, y_how)
            old_x, old_y = _unit_pair(x_alone[row], y_alone[row], x_how, y_how)
            x_sum += x - old_x
            y_sum += y - old_y
            xx += x * x - old_x * old_x
            yy += y * y - old_y * old_y
            xy += x * y - old_x * old_y
        down, across = i - corner[0], j - corner[1]
        sums[0, down, across] += x_sum
        sums[1, down, across] += y_sum
        squares[0, down, across] += xx
        squares[1, down, across] += yy
        products[down, across] += xy


@inlined
def _unit_pair(x: float, y: float, x_how: Centring, y_how: Centring) -> tuple[float, float]:
    """Both standardised, or both 0 if either is a gap."""
    a, b, shared = standardised(x, x_how), standardised(y, y_how), (x == x) & (y == y)
    return a if shared else 0.0, b if shared else 0.0


@scan_kernel(interpretable=True)
def _fill_halves(
    pairs: ListedPairs, halves: Floats, table: tuple[Floats, Ints32, Floats], room: Floats
) -> None:
    values, counts, centrings = table
    for pair in range(len(pairs.left)):
        i, j, n = pairs.left[pair], pairs.right[pair], pairs.shared[pair]
        x, y, x_how, y_how = (
            values[i],
            values[j],
            stored_centring(centrings, i),
            stored_centring(centrings, j),
        )
        is_patched = copy_patched(values, pairs, pairs.patches, pair, room)
        if is_patched:
            x, y = room[0], room[1]
        if is_patched or n < max(counts[i], counts[j]):
            copy_shared(x, y, room[0], room[1])
            x, y = room[0, :n], room[1, :n]
            x_how, y_how = centring(x), centring(y)
        place = pairs.places[pair]
        halves[0, place], halves[1, place] = _halves(x, y, x_how, y_how)


@summed
def _squared_gaps(x: float, y: float, x_how: Centring, y_how: Centring) -> tuple[float, float]:
    a, b = standardised(x, x_how), standardised(y, y_how)
    return only_if(a == a, (a - b) * (a - b)), only_if(a == a, (a + b) * (a + b))


@inlined
def _halves(x: Floats, y: Floats, x_how: Centring, y_how: Centring) -> tuple[float, float]:
    """‖x − y‖²/4 and ‖x + y‖²/4 of the two as unit vectors; NaN if one is constant."""
    minus, plus = _squared_gaps(x, y, x_how, y_how)
    total = minus + plus if x_how[3] and y_how[3] else np.nan
    return minus / total, plus / total
