"""Spearman's ρ: Pearson's, of average ranks taken over the pair's shared rows."""

import math

import numpy as np

from codep_cli.arrays import Floats, Ints
from codep_cli.jit import kernel
from codep_cli.measures.ordering import (
    ORDERING_BYTES_PER_CELL,
    Ordering,
    Places,
    count_shared,
    ordering_of,
)
from codep_cli.measures.pearson import Correlations
from codep_cli.measures.scorer import Pairs, Scorer
from codep_cli.series.standardise import average_ranks


class Family(Scorer):
    """A matrix product where two series have the same gaps; O(n) a pair where they differ."""

    bytes_per_cell = ORDERING_BYTES_PER_CELL + 18
    block_work = 4e7
    longest_side = 200

    def prepare(self) -> None:
        sample, threads = self.sample, self.settings.threads
        if sample.complete.all():
            ranks = average_ranks(sample.values, threads)
        else:
            self._ordering = ordering_of(sample, threads)
            ranks = np.add(self._ordering.below, self._ordering.through, dtype=np.float64)  # × 2
            np.copyto(ranks, np.nan, where=~sample.present)
        self._correlations = Correlations(sample, ranks, threads)

    def score(self, pairs: Pairs) -> Floats:
        differ = self.sample.gaps_differ(pairs)
        values = self._correlations.of_aligned(pairs.only(~differ))
        again = pairs.only(differ)
        if again.wanted.any():
            values[again.wanted] = _rank_again(self._ordering, *again.listed())
        return values


@kernel
def _rank_again(ordering: Ordering, left: Ints, right: Ints) -> Floats:
    size = ordering.order.shape[1]
    values = np.empty(len(left))
    counts, x, y = np.empty(size + 1, np.uint32), np.empty(size), np.empty(size)
    for pair in range(len(left)):
        _centred_ranks(ordering, left[pair], right[pair], counts, x)
        _centred_ranks(ordering, right[pair], left[pair], counts, y)
        values[pair] = _cosine(x, y)
    return values


@kernel
def _centred_ranks(ordering: Ordering, own: int, other: int, counts: Places, ranks: Floats) -> None:
    """Twice each shared row's rank less their mean, which is a whole number; 0 in other rows."""
    n = count_shared(ordering, own, other, counts)
    below, through = ordering.below[own], ordering.through[own]
    here, there = ordering.present[own], ordering.present[other]
    for row in range(len(ranks)):
        doubled = np.int64(counts[below[row]]) + np.int64(counts[through[row]])
        ranks[row] = (doubled - n) * (here[row] & there[row])


@kernel(fastmath={"reassoc"})
def _cosine(x: Floats, y: Floats) -> float:
    xy, xx, yy = 0.0, 0.0, 0.0
    for row in range(len(x)):
        xy += x[row] * y[row]
        xx += x[row] * x[row]
        yy += y[row] * y[row]
    return xy / math.sqrt(xx * yy)
