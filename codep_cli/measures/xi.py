"""Chatterjee's xi: how nearly y is a function of x. O(n) a pair once the series are sorted."""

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
from codep_cli.measures.scorer import Pairs, Scorer


class Family(Scorer):
    bytes_per_cell = ORDERING_BYTES_PER_CELL

    def prepare(self) -> None:
        self._ordering = ordering_of(self.sample, self.settings.threads)
        # The k-th shared row draws the k-th lot, so no other series or row changes a pair's score.
        lots = np.random.default_rng(self.settings.seed).random(self.sample.n_rows)
        self._shuffle = np.argsort(lots).astype(np.uint32)

    def score(self, pairs: Pairs) -> Floats:
        forward, backward = _xis(self._ordering, self._shuffle, *pairs.listed())
        return pairs.spread(np.maximum(forward, backward) if self.settings.both_ways else forward)


@kernel
def _xis(ordering: Ordering, shuffle: Places, left: Ints, right: Ints) -> Floats:
    """From left to right and from right to left."""
    size = len(shuffle)
    values = np.empty((2, len(left)))
    room = np.empty((6, size + 1), np.uint32)
    x_counts, y_counts, shared, shuffled = room[0], room[1], room[2], room[3]
    for pair in range(len(left)):
        i, j = left[pair], right[pair]
        n = count_shared(ordering, i, j, x_counts)
        count_shared(ordering, j, i, y_counts)
        here, there, filled = ordering.present[i], ordering.present[j], np.uint64(0)
        for row in range(size):
            shared[filled] = row
            filled += np.uint64(here[row] & there[row])
        filled = np.uint64(0)
        for k in shuffle:
            shuffled[filled] = shared[k]
            filled += np.uint64(k < n)
        forward = _xi(ordering, i, j, x_counts, y_counts, shuffled[:n], room[4], room[5])
        backward = _xi(ordering, j, i, y_counts, x_counts, shuffled[:n], room[4], room[5])
        # Each direction is undefined only when its own y is constant; the pair is in either case.
        if np.isnan(forward + backward):
            forward = backward = np.nan
        values[0, pair], values[1, pair] = forward, backward
    return values


@kernel
def _xi(
    ordering: Ordering,
    x: int,
    y: int,
    x_counts: Places,
    y_counts: Places,
    rows: Places,
    free: Places,
    ranks: Places,
) -> float:
    """Put y's ranks in x's order, rows that tie on x in the order given, and sum the jumps."""
    n = len(rows)
    x_below, y_below, y_through = ordering.below[x], ordering.below[y], ordering.through[y]
    for place in range(len(free)):
        free[place] = x_counts[place]
    spread = 0.0
    for row in rows:
        ranks[free[x_below[row]]] = y_counts[y_through[row]]
        free[x_below[row]] += 1
        lower = np.int64(y_counts[y_below[row]])
        spread += lower * (n - lower)
    jumps = np.int64(0)
    for k in range(n - 1):
        jumps += abs(np.int64(ranks[k + 1]) - np.int64(ranks[k]))
    return 1 - float(n) * jumps / (2 * spread)
