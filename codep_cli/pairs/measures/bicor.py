"""The biweight midcorrelation: a cosine of deviations from the median, of which far ones fade."""

import math

import numpy as np

from codep_cli.arrays import Floats
from codep_cli.jit import dot, inlined, scan_kernel
from codep_cli.pairs.measures.ordering import (
    ORDERING_BYTES_PER_CELL,
    PatchedOrdering,
    ordering_of,
    orders_of,
    pair_ordering,
)
from codep_cli.pairs.measures.scorer import ListedPairs, PairBatch, Scorer, copy_patched
from codep_cli.runtime.blocks import run_blocks
from codep_cli.series.standardise import centring, series_blocks, standardised

_REACH = 9  # median absolute deviations, from which on a value has no weight


class BicorScorer(Scorer):
    """Scores the biweight midcorrelation.

    A matrix product where two series have the same gaps; O(n) a pair where they differ.
    """

    bytes_per_cell = ORDERING_BYTES_PER_CELL + 10
    block_work = 1e8

    def prepare(self) -> None:
        sample, threads = self.sample, self.settings.threads
        self._units = np.empty_like(sample.values)

        def fill(part: slice) -> None:
            _fill_units(sample.values[part], np.sort(sample.values[part]), self._units[part])

        run_blocks(fill, series_blocks(sample.values), threads)
        if not sample.complete.all():
            self._ordering = ordering_of(sample, threads)

    def score(self, pairs: PairBatch) -> Floats:
        values = self._units[pairs.left] @ self._units[pairs.right].T
        if unlike := self.sample.with_unlike_gaps(pairs):
            orders = orders_of(self.sample.values, self._ordering)
            room = np.empty((5, self.sample.n_rows))
            values[unlike.wanted] = unlike.one_by_one(_weigh_again, orders, room)
        return values


@scan_kernel
def _fill_units(values: Floats, ascending: Floats, units: Floats) -> None:
    for series in range(len(values)):
        own, n = values[series], 0
        for row in range(len(own)):
            n += own[row] == own[row]
        _weigh(own, own, ascending[series, :n], units[series])


@scan_kernel
def _weigh_again(
    pairs: ListedPairs, results: Floats, orders: PatchedOrdering, room: Floats
) -> None:
    ascending = room[4]
    for pair, place in enumerate(pairs.places):
        ordering, i, j = pair_ordering(orders, pairs, pair)
        x, y = orders.values[pairs.left[pair]], orders.values[pairs.right[pair]]
        if copy_patched(orders.values, pairs, pairs.patches, pair, room):
            x, y = room[0], room[1]
        varied = True
        for series, own, other, unit in ((i, x, y, room[2]), (j, y, x, room[3])):
            n = np.uint64(0)
            for row in ordering.order[series, : ordering.counts[series]]:
                ascending[n] = own[row]
                n += np.uint64((own[row] == own[row]) & (other[row] == other[row]))
            varied &= _weigh(own, other, ascending[:n], unit)
        results[place] = dot(room[2], room[3]) if varied else np.nan


@scan_kernel
def _weigh(own: Floats, other: Floats, ascending: Floats, unit: Floats) -> bool:
    """Fill `unit` in the rows that both have, which hold `ascending`. False if those are equal."""
    n = len(ascending)
    if not (n and ascending[0] < ascending[n - 1]):
        unit[:] = 0
        return False
    # The median stays as a value and half a step, so that an offset costs no digits.
    anchor = ascending[(n - 1) // 2]
    half_step = (ascending[n // 2] - anchor) / 2
    reach = _REACH * _median_deviation(ascending, anchor, half_step)
    if reach > 0:
        for row in range(len(own)):
            share = (own[row] - anchor - half_step) / reach
            counts = (abs(share) < 1) & (other[row] == other[row])
            unit[row] = share * (1 - share * share) ** 2 if counts else 0.0
        factor = 1 / math.sqrt(dot(unit, unit))
        for row in range(len(own)):
            unit[row] *= factor
    else:
        how = centring(ascending)
        for row in range(len(own)):
            shared = (own[row] == own[row]) & (other[row] == other[row])
            unit[row] = standardised(own[row], how) if shared else 0.0
    return True


@inlined
def _median_deviation(ascending: Floats, anchor: float, half_step: float) -> float:
    """The values nearest the median are a run of the sorted ones, which bisection finds."""
    n, total = len(ascending), 0.0
    for count in ((n + 1) // 2, n // 2 + 1):
        low, high = 0, n - count
        while low < high:
            middle = (low + high) // 2
            below, above = ascending[middle] - anchor, ascending[middle + count] - anchor
            if above - half_step < half_step - below:
                low = middle + 1
            else:
                high = middle
        below, above = ascending[low] - anchor, ascending[low + count - 1] - anchor
        total += max(half_step - below, above - half_step) / 2
    return total
