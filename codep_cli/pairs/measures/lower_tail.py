"""Lower-tail dependence: the share of the worst rows that two series have in common."""

import math
from typing import Any, NamedTuple

import numpy as np

from codep_cli.arrays import Bools, Floats
from codep_cli.jit import inlined, scan_kernel
from codep_cli.pairs.measures.marks import marked_in_both, packed
from codep_cli.pairs.measures.ordering import (
    ORDERING_BYTES_PER_CELL,
    Ordering,
    Places,
    merge_sort,
    ordering_of,
)
from codep_cli.pairs.measures.scorer import (
    ListedPairs,
    PairBatch,
    Scorer,
    mark_unpatched,
)
from codep_cli.runtime.blocks import run_blocks
from codep_cli.series.row_sets import count_rows
from codep_cli.series.standardise import series_blocks
from codep_cli.series.steps import Patches

_ROUNDED_DOWN = 1 - 1e-15  # 0.07 × 100 is a hair above 7 in floats, and means 7


# One series of a pair: its values, its order, the rows of those that count, and its patches.
_Side = tuple[Floats, Places, Bools, Floats]


class _Room(NamedTuple):
    """A block's working space."""

    keep: Bools
    added: Floats  # this and the next as `merge_sort` takes them
    unused: Places


class LowerTailScorer(Scorer):
    """Scores lower-tail dependence.

    A count of bits where two series have the same gaps; else a walk along their tails.
    """

    bytes_per_cell = ORDERING_BYTES_PER_CELL + 1
    block_work = 1e8

    def prepare(self) -> None:
        sample, threads = self.sample, self.settings.threads
        least = np.ceil(self.parameter * sample.counts * _ROUNDED_DOWN).astype(np.int64)
        if sample.complete.all():
            tails = np.empty(sample.values.shape, np.bool_)

            def fill(part: slice) -> None:
                values, last = sample.values[part], least[0] - 1
                tails[part] = values <= np.partition(values, last, axis=1)[:, last, None]

            run_blocks(fill, series_blocks(sample.values), threads)
        else:
            self._ordering = ordering_of(sample, threads)
            tails = (self._ordering.below < least[:, None]) & sample.present
        self._tails, self._sizes = packed(tails), count_rows(tails)

    def score(self, pairs: PairBatch) -> Floats:
        both = marked_in_both(self._tails, pairs.left, pairs.right)[0]
        sizes = np.maximum(self._sizes[pairs.left, None], self._sizes[pairs.right])
        values = both / sizes
        if unlike := self.sample.with_unlike_gaps(pairs):
            size = self.sample.n_rows
            table = self.sample.values, self._ordering
            added = np.empty((2, size)), np.empty((2, size), np.uint32)
            room = _Room(np.empty(size, np.bool_), *added)
            values[unlike.wanted] = unlike.one_by_one(_overlaps_of, table, self.parameter, room)
        return values


def _overlaps_of(pairs: ListedPairs, results: Floats, *arguments: Any) -> None:
    none = np.zeros(len(pairs.left) + 1, np.int64), np.empty(0, np.int32), np.empty((0, 2))
    _overlaps(pairs._replace(patches=None), results, pairs.patches or Patches(*none), *arguments)


@scan_kernel
def _overlaps(
    pairs: ListedPairs,
    results: Floats,
    patches: Patches,
    table: tuple[Floats, Ordering],
    share: float,
    room: _Room,
) -> None:
    values, ordering = table
    for pair, at in enumerate(pairs.places):
        i, j, n = pairs.left[pair], pairs.right[pair], pairs.shared[pair]
        x_keep, y_keep = ordering.present[j], ordering.present[i]
        if len(patches.rows):
            mark_unpatched(ordering.present, pairs, patches, pair, room.keep)
            x_keep = y_keep = room.keep
        added = patches.values[patches.ends[pair] : patches.ends[pair + 1]]
        x = values[i], ordering.order[i, : ordering.counts[i]], x_keep, added[:, 0]
        y = values[j], ordering.order[j, : ordering.counts[j]], y_keep, added[:, 1]
        least = math.ceil(share * n * _ROUNDED_DOWN)
        (x_cut, x_end, x_size), (y_cut, y_end, y_size) = (
            _tail(x, least, room),
            _tail(y, least, room),
        )
        y_through, both = ordering.through[j], 0
        for row in ordering.order[i, :x_end]:
            both += x_keep[row] & (y_through[row] <= y_end)
        for patch in range(len(added)):
            both += (added[patch, 0] <= x_cut) & (added[patch, 1] <= y_cut)
        varied = (x_size < n or _goes_below(x, x_cut)) and (y_size < n or _goes_below(y, y_cut))
        results[at] = both / max(x_size, y_size) if varied else np.nan


@inlined
def _tail(side: _Side, least: int, room: _Room) -> tuple[float, int, int]:
    """The value that ends a tail of `least` rows or more, its end in the order, and its rows."""
    series, order, keep, added = side
    end, size = 0, 0
    while size < least and end < len(order):
        size += keep[order[np.uint64(end)]]
        end += 1
    cut, count = series[order[end - 1]] if size == least else np.inf, np.uint64(0)
    for value in added:
        room.added[0, count] = value
        count += np.uint64(value < cut)
    if count:
        # Each patch that lies low enough takes the place of the highest row so far.
        lower = room.added[merge_sort(room.added, room.unused, np.int64(count)), :count]
        while end and (
            not keep[order[end - 1]]
            or (least - size < len(lower) and lower[least - size] < series[order[end - 1]])
        ):
            end -= 1
            size -= keep[order[end]]
        cut = series[order[end - 1]] if end else -np.inf
        cut = max(cut, lower[least - size - 1]) if size < least else cut
    while end < len(order) and series[order[np.uint64(end)]] <= cut:
        size += keep[order[np.uint64(end)]]
        end += 1
    for value in added:
        size += value <= cut
    return cut, end, size


@inlined
def _goes_below(side: _Side, cut: float) -> bool:
    series, order, keep, added = side
    count = 0
    for row in order:
        count += keep[row] & (series[row] < cut)
    for value in added:
        count += value < cut
    return count > 0
