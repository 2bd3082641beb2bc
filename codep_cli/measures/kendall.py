"""Kendall's tau-b, in O(n log n) a pair."""

import math

import numpy as np

from codep_cli.arrays import Floats, Ints, Ints32
from codep_cli.jit import kernel
from codep_cli.measures.ordering import ORDERING_BYTES_PER_CELL, Ordering, Places, ordering_of
from codep_cli.measures.running_totals import Levels, add_at, level_starts, new_tree, total_below
from codep_cli.measures.scorer import Pairs, Scorer


class Family(Scorer):
    bytes_per_cell = ORDERING_BYTES_PER_CELL

    def prepare(self) -> None:
        self._ordering = ordering_of(self.sample, self.settings.threads)

    def score(self, pairs: Pairs) -> Floats:
        starts, slots = level_starts(self.sample.n_rows)
        return pairs.spread(
            _taus(self._ordering, *pairs.listed(), new_tree(slots, np.int32), starts)
        )


@kernel
def _taus(ordering: Ordering, left: Ints, right: Ints, tree: Ints32, starts: Levels) -> Floats:
    size = ordering.order.shape[1]
    values = np.empty(len(left))
    x, y, held = np.empty(size, np.uint32), np.empty(size, np.uint32), np.empty(size, np.uint32)
    for pair in range(len(left)):
        order = ordering.order[left[pair]]
        x_below, y_below = ordering.below[left[pair]], ordering.below[right[pair]]
        here, there = ordering.present[left[pair]], ordering.present[right[pair]]
        n = np.uint64(0)
        for row in order:
            x[n], y[n] = x_below[row], y_below[row]
            n += np.uint64(here[row] & there[row])
        tree[:] = 0
        held[:] = 0
        values[pair] = _tau(x[:n], y[:n], held, tree, starts)
    return values


@kernel
def _tau(x: Places, y: Places, held: Places, tree: Ints32, starts: Levels) -> float:
    """Walk up x, comparing each row with those of a lower x, which the tree holds by their y."""
    n = len(x)
    balance, x_untied, y_tied, start = 0, 0, 0, 0
    while start < n:
        stop = start
        while stop < n and x[np.uint64(stop)] == x[np.uint64(start)]:
            place = y[np.uint64(stop)]
            # Lower rows less higher rows, of the `start` rows so far.
            balance += 2 * total_below(tree, starts, place) + held[place] - start
            x_untied += start
            stop += 1
        while start < stop:
            place = y[np.uint64(start)]
            add_at(tree, starts, place, 1)
            y_tied += held[place]
            held[place] += 1
            start += 1
    return balance / math.sqrt(float(x_untied) * float(n * (n - 1) // 2 - y_tied))
