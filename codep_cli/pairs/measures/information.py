"""Mutual information and variation of information, from a joint histogram. O(n) a pair."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from codep_cli.arrays import Floats, Ints
from codep_cli.jit import inlined, scan_kernel
from codep_cli.pairs.measures.pearson import Correlations
from codep_cli.pairs.measures.scorer import (
    ListedPairs,
    PairBatch,
    Scorer,
    Whole,
    copy_patched,
    range_within,
)
from codep_cli.pairs.measures.table import PairMeasure
from codep_cli.series.bins import bins_for_pairs, fill_codes

Tallies = NDArray[np.uint32]

# Rows take turns among copies of the histogram, so that a crowded cell does not stall the count.
_COPIES = 4
_C_LOG_C: Floats = np.arange(4096.0) * np.log(np.maximum(np.arange(4096), 1))

# From the two entropies and the joint one, grouped so that equal entropies cancel exactly.
_FORMULAS: dict[str, Callable[[Floats, Floats, Floats], Floats]] = {
    "mi": lambda x, y, joint: np.minimum(x, y) - (joint - np.maximum(x, y)),
    "nmi": lambda x, y, joint: 1 - (joint - np.maximum(x, y)) / np.minimum(x, y),
    "vi": lambda x, y, joint: (joint - x) + (joint - y),
    "nvi": lambda x, y, joint: ((joint - x) + (joint - y)) / joint,
}


class _Binned(NamedTuple):
    """The latest codes of a block's series, kept for as long as the range and the bins stay."""

    codes: Tallies
    made_for: Floats  # low, high, bins


class InformationScorer(Scorer):
    """Scores mutual information and the measures that follow from it."""

    bytes_per_cell = 9
    block_work = 2e7

    def prepare(self) -> None:
        values = self.sample.values
        self._extremes = np.empty((len(values), 2), np.int64)
        _find_extremes(values, self._extremes)
        if self.settings.bins is None:
            self._correlations = Correlations(self.sample, values, self.settings.threads)

    def bins(self, pairs: PairBatch) -> Ints:
        shared = pairs.shared[pairs.wanted]
        if self.settings.bins:
            return np.full(len(shared), self.settings.bins)
        # A pair without a correlation is constant, which the kernel finds whatever its bins.
        return bins_for_pairs(shared, np.nan_to_num(self._correlations.of(pairs)[pairs.wanted]))

    def score(self, pairs: PairBatch) -> Floats:
        return self.score_with_kin(pairs, [self.measure])[self.measure]

    def score_with_kin(
        self, pairs: PairBatch, kin: Sequence[PairMeasure]
    ) -> dict[PairMeasure, Floats]:
        sample, bins = self.sample, self.bins(pairs)
        slots = 2 + pairs.wanted.shape[1]
        binned = _Binned(np.empty((slots, sample.n_rows), np.uint32), np.zeros((slots, 3)))
        most = int(bins.max(initial=0)) + 1
        tallies = np.empty(
            max(_COPIES * min(most**2, sample.n_rows), sample.n_rows) + 3 * most, "u4"
        )
        table = (sample.values, self._extremes)
        room, entropies = np.empty((2, sample.n_rows)), np.empty((3, len(bins)))
        for listed in pairs.listed():
            # Pairs with as many bins go together, so that a series is seldom binned again.
            turns = np.argsort(bins[listed.places].astype(np.uint16), kind="stable")
            queue = (listed, bins, turns, pairs.right.start)
            _entropies(table, queue, binned, room, tallies, _C_LOG_C, entropies)
        return {measure: pairs.spread(_FORMULAS[measure.name](*entropies)) for measure in kin}


@scan_kernel(interpretable=True)
def _entropies(
    table: tuple[Floats, Ints],
    queue: tuple[ListedPairs, Ints, Ints, int],
    binned: _Binned,
    room: Floats,
    tallies: Tallies,
    c_log_c: Floats,
    entropies: Floats,
) -> None:
    """Hx, Hy and Hxy of each pair; NaN where a series is constant."""
    (pairs, bins, turns, first_right), latest = queue, -1
    for pair in turns:
        i, j, place = pairs.left[pair], pairs.right[pair], pairs.places[pair]
        count, slot = bins[place], 2 + j - first_right
        if i != latest:
            latest, binned.made_for[0, 2] = i, 0
        if copy_patched(table[0], pairs, pairs.patches, pair, room):
            latest, slot, varied = -1, np.int64(1), _bin_both(room, count, binned.codes)
        else:
            varied = _bin(table, i, j, count, binned, np.int64(0))
            varied = varied and _bin(table, j, i, count, binned, slot)
        hx = hy = joint = np.nan
        if varied:
            x, y = binned.codes[0], binned.codes[slot]
            x_margin, y_margin, rest = (
                tallies[:count],
                tallies[count : 2 * count],
                tallies[2 * count :],
            )
            x_margin[:] = 0
            y_margin[:] = 0
            if (count + 1) ** 2 <= len(x):
                total, occupied = _count_all_cells(x, y, x_margin, y_margin, rest, c_log_c)
            else:
                total, occupied = _count_occupied_cells(x, y, x_margin, y_margin, rest, c_log_c)
            n, hx, x_occupied = _entropy(x_margin, c_log_c)
            n, hy, y_occupied = _entropy(y_margin, c_log_c)
            joint = math.log(n) - total / n
            # Where one series' bin gives away the other's, the entropies are equal to the last bit.
            if occupied == x_occupied:
                joint = hx
            if occupied == y_occupied:
                hy = joint
        entropies[0, place], entropies[1, place], entropies[2, place] = hx, hy, joint


@scan_kernel
def _bin(
    table: tuple[Floats, Ints], own: int, other: int, bins: int, binned: _Binned, slot: Whole
) -> bool:
    """Bin a series over its range in the rows that the other has; False if it is constant there."""
    values, extremes = table
    series, partner = values[own], values[other]
    lowest, highest = extremes[own, 0], extremes[own, 1]
    low, high = series[lowest], series[highest]
    if math.isnan(partner[lowest]) or math.isnan(partner[highest]):
        low, high = range_within(series, partner)
    if not low < high:
        return False
    made_for = binned.made_for[slot]
    if made_for[0] != low or made_for[1] != high or made_for[2] != bins:
        made_for[0], made_for[1], made_for[2] = low, high, bins
        fill_codes(series, low, high, bins, binned.codes[slot])
    return True


@inlined
def _bin_both(pair: Floats, bins: int, codes: Tallies) -> bool:
    """The same for two series that no other pair will need, into the first two slots."""
    for side in range(2):
        low, high = range_within(pair[side], pair[1 - side])
        if not low < high:
            return False
        fill_codes(pair[side], low, high, bins, codes[side])
    return True


@scan_kernel(interpretable=True)
def _find_extremes(values: Floats, extremes: Ints) -> None:
    for series in range(len(values)):
        low, high, lowest, highest = np.inf, -np.inf, 0, 0
        for row in range(values.shape[1]):
            if values[series, row] < low:
                low, lowest = values[series, row], row
            if values[series, row] > high:
                high, highest = values[series, row], row
        extremes[series, 0], extremes[series, 1] = lowest, highest


def _count_at_once(
    x: Tallies, y: Tallies, x_margin: Tallies, y_margin: Tallies, _: Tallies, c_log_c: Floats
) -> tuple[float, int]:
    side = len(x_margin) + 1
    counts = np.bincount(x * side + y, minlength=side * side).reshape(side, side)[:-1, :-1]
    x_margin[:], y_margin[:] = counts.sum(axis=1), counts.sum(axis=0)
    filled = counts[counts > 0].tolist()
    return np.cumsum([0.0, *(_times_log(count, c_log_c) for count in filled)])[-1], len(filled)


@inlined(in_numpy=_count_at_once)
def _count_all_cells(
    x: Tallies, y: Tallies, x_margin: Tallies, y_margin: Tallies, cells: Tallies, c_log_c: Floats
) -> tuple[float, int]:
    """Fill the margins, and return Σc·ln c and the occupied cells. Gaps fall in a spare bin."""
    bins = len(x_margin)
    side, copies = np.uint64(bins + 1), np.uint64(_COPIES)
    cells[: _COPIES * (bins + 1) ** 2] = 0
    for row in range(len(x)):
        cells[(x[row] * side + y[row]) * copies + np.uint64(row) % copies] += 1
    total, occupied = 0.0, 0
    for a in range(bins):
        for b in range(bins):
            count = 0
            for copy in range(_COPIES):
                count += cells[np.uint64((a * (bins + 1) + b) * _COPIES + copy)]
            x_margin[a] += count
            y_margin[b] += count
            total += _times_log(count, c_log_c)
            occupied += count > 0
    return total, occupied


@inlined
def _count_occupied_cells(
    x: Tallies, y: Tallies, x_margin: Tallies, y_margin: Tallies, room: Tallies, c_log_c: Floats
) -> tuple[float, int]:
    """The same with more cells than rows: group y by x's bin, then count one group at a time."""
    bins = len(x_margin)
    ends, grouped = room[:bins], room[bins:]
    for row in range(len(x)):
        if x[row] < bins and y[row] < bins:
            x_margin[x[row]] += 1
    n = 0
    for a in range(bins):
        ends[a] = n
        n += x_margin[a]
    for row in range(len(x)):
        if x[row] < bins and y[row] < bins:
            grouped[ends[x[row]]] = y[row]
            ends[x[row]] += 1
    total, occupied, start = 0.0, 0, 0
    for a in range(bins):
        for k in range(start, ends[a]):
            y_margin[grouped[k]] += 1
        for k in range(start, ends[a]):
            total += _times_log(np.int64(y_margin[grouped[k]]), c_log_c)
            occupied += y_margin[grouped[k]] > 0
            y_margin[grouped[k]] = 0
        start = ends[a]
    for k in range(n):
        y_margin[grouped[k]] += 1
    return total, occupied


@inlined
def _entropy(margin: Tallies, c_log_c: Floats) -> tuple[int, float, int]:
    n, total, occupied = 0, 0.0, 0
    for count in margin:
        n += count
        total += _times_log(np.int64(count), c_log_c)
        occupied += count > 0
    return n, math.log(n) - total / n, occupied


@inlined
def _times_log(count: Whole, c_log_c: Floats) -> float:
    return c_log_c[np.uint64(count)] if count < len(c_log_c) else count * math.log(count)
