"""Lower-tail dependence: the share of the worst rows that two series have in common."""

import math

import numpy as np

from codep_cli.arrays import Floats
from codep_cli.jit import inlined, scan_kernel
from codep_cli.measures.ordering import ORDERING_BYTES_PER_CELL, Ordering, ordering_of
from codep_cli.measures.scorer import Listed, Pairs, Scorer, Whole, count_products
from codep_cli.scheduling.blocks import run_blocks
from codep_cli.series.standardise import series_blocks

_ROUNDED_DOWN = 1 - 1e-15  # 0.07 × 100 is a hair above 7 in floats, and means 7


class Family(Scorer):
    """A matrix product where two series have the same gaps; else a walk along their tails."""

    bytes_per_cell = ORDERING_BYTES_PER_CELL + 1
    block_work = 1e8

    def prepare(self) -> None:
        sample, threads = self.sample, self.settings.threads
        least = np.ceil(self.parameter * sample.counts * _ROUNDED_DOWN).astype(np.int64)
        if sample.complete.all():
            self._tails = np.empty(sample.values.shape, np.bool_)

            def fill(part: slice) -> None:
                values, last = sample.values[part], least[0] - 1
                self._tails[part] = values <= np.partition(values, last, axis=1)[:, last, None]

            run_blocks(fill, series_blocks(sample.values), threads)
        else:
            self._ordering = ordering_of(sample, threads)
            self._tails = (self._ordering.below < least[:, None]) & sample.present
        self._sizes = np.count_nonzero(self._tails, axis=1)

    def score(self, pairs: Pairs) -> Floats:
        both = count_products(self._tails[pairs.left], self._tails[pairs.right])
        values = both / np.maximum(self._sizes[pairs.left, None], self._sizes[pairs.right])
        if unlike := self.sample.with_unlike_gaps(pairs):
            values[unlike.wanted] = unlike.one_by_one(_overlaps, self._ordering, self.parameter)
        return values


@scan_kernel
def _overlaps(pairs: Listed, values: Floats, ordering: Ordering, share: float) -> None:
    for pair in range(len(values)):
        i, j, n = pairs.left[pair], pairs.right[pair], pairs.shared[pair]
        least = math.ceil(share * n * _ROUNDED_DOWN)
        x_end, x_size, x_varied = _tail(ordering, i, j, least, n)
        y_end, y_size, y_varied = _tail(ordering, j, i, least, n)
        order, y_through, both = ordering.order[i], ordering.through[j], 0
        for place in range(x_end):
            both += (y_through[order[place]] > 0) & (y_through[order[place]] <= y_end)
        values[pair] = both / max(x_size, y_size) if x_varied and y_varied else np.nan


@inlined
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
