"""Lower-tail dependence: the share of the worst rows that two series have in common."""

import math

import numpy as np

from codep_cli.arrays import Floats, Ints, Ints32
from codep_cli.jit import kernel
from codep_cli.measures.ordering import ORDERING_BYTES_PER_CELL, Ordering, ordering_of
from codep_cli.measures.scorer import Pairs, Scorer, Whole

_ROUNDED_DOWN = 1 - 1e-15  # 0.07 × 100 is a hair above 7 in floats, and means 7


class Family(Scorer):
    """Only the tails are walked: O(Qn) a pair once the series are sorted."""

    bytes_per_cell = ORDERING_BYTES_PER_CELL
    block_work = 4e7
    longest_side = 200

    def prepare(self) -> None:
        self._ordering = ordering_of(self.sample, self.settings.threads)

    def score(self, pairs: Pairs) -> Floats:
        shared = pairs.shared[pairs.wanted]
        return pairs.spread(_overlaps(self._ordering, *pairs.listed(), shared, self.parameter))


@kernel
def _overlaps(ordering: Ordering, left: Ints, right: Ints, shared: Ints32, share: float) -> Floats:
    values = np.empty(len(left))
    for pair in range(len(left)):
        i, j, n = left[pair], right[pair], shared[pair]
        least = math.ceil(share * n * _ROUNDED_DOWN)
        x_end, x_size, x_varied = _tail(ordering, i, j, least, n)
        y_end, y_size, y_varied = _tail(ordering, j, i, least, n)
        order, y_through, both = ordering.order[i], ordering.through[j], 0
        for place in range(x_end):
            both += (y_through[order[place]] > 0) & (y_through[order[place]] <= y_end)
        values[pair] = both / max(x_size, y_size) if x_varied and y_varied else np.nan
    return values


@kernel
def _tail(ordering: Ordering, own: int, other: int, least: int, n: int) -> tuple[Whole, int, bool]:
    """Where the tail ends in the series' order, its shared rows, and whether the series varies."""
    order, through, keep = ordering.order[own], ordering.through[own], ordering.present[other]
    place = 0
    while not keep[order[place]]:
        place += 1
    first_end, size = through[order[place]], 0
    while size < least:
        size += keep[order[np.uint64(place)]]
        place += 1
    end = np.int64(through[order[place - 1]])
    for tied in range(place, end):
        size += keep[order[tied]]
    return end, size, size < n or end > first_end
