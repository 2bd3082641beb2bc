"""Spearman's ρ: Pearson's, of average ranks taken over the pair's shared rows."""

import math

import numpy as np

from codep_cli.arrays import Floats, Ints32
from codep_cli.jit import inlined, scan_kernel
from codep_cli.pairs.measures.ordering import (
    ORDERING_BYTES_PER_CELL,
    Ordering,
    PatchedOrdering,
    Places,
    count_shared,
    ordering_of,
    orders_of,
    pair_ordering,
)
from codep_cli.pairs.measures.pearson import Correlations
from codep_cli.pairs.measures.scorer import ListedPairs, PairBatch, Scorer, Whole
from codep_cli.runtime.blocks import run_blocks
from codep_cli.series.standardise import average_ranks, series_blocks

_FEW_VALUES = 24


class SpearmanScorer(Scorer):
    """Scores Spearman's ρ.

    A matrix product where two series have the same gaps; O(n) a pair where they differ.
    """

    bytes_per_cell = ORDERING_BYTES_PER_CELL + 18
    block_work = 4e7

    def prepare(self) -> None:
        sample, threads = self.sample, self.settings.threads
        if sample.complete.all():
            ranks = _ranks(sample.values, threads)
        else:
            self._ordering = ordering_of(sample, threads)
            ranks = np.add(self._ordering.below, self._ordering.through, dtype=np.float64)  # × 2
            np.copyto(ranks, np.nan, where=~sample.present)
        self._correlations = Correlations(sample, ranks, threads)

    def score(self, pairs: PairBatch) -> Floats:
        unlike = self.sample.with_unlike_gaps(pairs)
        if not unlike:
            return self._correlations.of_aligned(pairs)
        values = self._correlations.of_aligned(pairs.only(~unlike.wanted))
        size = self.sample.n_rows
        room = np.empty(size + 1, np.uint32), np.empty(size, np.int32), np.empty(size, np.int32)
        orders = orders_of(self.sample.values, self._ordering)
        values[unlike.wanted] = unlike.one_by_one(_rank_again, orders, *room)
        return values


def _ranks(values: Floats, threads: int) -> Floats:
    """Of series without gaps. Ties slow the sorting of rows, but not that of bare values."""
    if len(np.unique(values[0, : 4 * _FEW_VALUES])) > _FEW_VALUES // 2:
        return average_ranks(values, threads)
    ranks = np.empty_like(values)

    def rank(part: slice) -> None:
        if not _rank_few_values(values[part], np.sort(values[part]), ranks[part]):
            ranks[part] = average_ranks(values[part])

    run_blocks(rank, series_blocks(values), threads)
    return ranks


@scan_kernel
def _rank_few_values(values: Floats, ascending: Floats, ranks: Floats) -> bool:
    """One pass over a series for each of its values. Gives up if they are many."""
    passes = _FEW_VALUES * len(values)
    for series in range(len(values)):
        own, levels, ranked, start = values[series], ascending[series], ranks[series], 0
        while start < len(own):
            level, passes = levels[start], passes - 1
            if passes < 0:
                return False
            stop = np.searchsorted(levels, level, "right")
            for row in range(len(own)):
                ranked[row] = (start + stop + 1) / 2 if own[row] == level else ranked[row]
            start = stop
    return True


@scan_kernel
def _rank_again(
    pairs: ListedPairs,
    values: Floats,
    orders: PatchedOrdering,
    counts: Places,
    x: Ints32,
    y: Ints32,
) -> None:
    for pair in range(len(pairs.left)):
        (ordering, i, j), n = pair_ordering(orders, pairs, pair), pairs.shared[pair]
        _centred_ranks(ordering, i, j, n, counts, x)
        _centred_ranks(ordering, j, i, n, counts, y)
        values[pairs.places[pair]] = _cosine(x, y)


@inlined
def _centred_ranks(
    ordering: Ordering, own: Whole, other: Whole, n: int, counts: Places, ranks: Ints32
) -> None:
    """Twice each shared row's rank less their mean, which is a whole number; 0 in other rows."""
    below, through = ordering.below[own], ordering.through[own]
    here, there = ordering.present[own], ordering.present[other]
    if n == ordering.counts[own]:
        for row in range(len(ranks)):
            ranks[row] = np.int32(below[row] + through[row] - n) if here[row] else 0
        return
    count_shared(ordering, own, other, counts)
    for row in range(len(ranks)):
        doubled = counts[below[row]] + counts[through[row]]
        ranks[row] = np.int32(doubled - n) * (here[row] & there[row])


@inlined(fastmath={"reassoc", "contract"})
def _cosine(x: Ints32, y: Ints32) -> float:
    xy, xx, yy = 0.0, 0.0, 0.0
    for row in range(len(x)):
        a, b = float(x[row]), float(y[row])
        xy += a * b
        xx += a * a
        yy += b * b
    return xy / math.sqrt(xx * yy)
