"""Sorts each series once. A pair's own ranks then come from counting, even where it has patches."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from codep_cli.arrays import Bools, Floats, Ints32
from codep_cli.jit import inlined, scan_kernel
from codep_cli.pairs.measures.scorer import ListedPairs, Sample, Whole, mark_unpatched
from codep_cli.runtime.blocks import run_blocks
from codep_cli.series.standardise import series_blocks, sorting_order
from codep_cli.series.steps import Patches

# Unsigned, so that a kernel that indexes with them has no negative index to allow for.
Places = NDArray[np.uint32]

ORDERING_BYTES_PER_CELL = 12


class Ordering(NamedTuple):
    """The sorted order and the ranks of each series.

    Series × rows. At a gap, `below` and `through` are 0.
    """

    order: Places  # starts with the rows that have values, from the lowest up
    below: Places  # at each row, how many of the series' values are less
    through: Places  # and how many are less or equal
    present: Bools
    counts: Ints32  # per series


def ordering_of(sample: Sample, threads: int) -> Ordering:
    order, below, through = (np.empty(sample.values.shape, np.uint32) for _ in range(3))
    ordering = Ordering(order, below, through, sample.present, sample.counts)

    def sort(part: slice) -> None:
        order[part] = sorting_order(sample.values[part])
        _fill_all_places(sample.values, ordering, part.start, part.stop, np.empty(sample.n_rows))

    run_blocks(sort, series_blocks(sample.values), threads)
    return ordering


@scan_kernel
def count_shared(ordering: Ordering, series: Whole, other: Whole, counts: Places) -> None:
    """Make `counts[k]` the shared rows among the series' lowest k.

    A row's place within the pair is then `counts` at its place within the series.
    """
    order, theirs = ordering.order[series], ordering.present[other]
    total = counts[0] = 0
    for place in range(ordering.counts[series]):
        total += theirs[order[place]]
        counts[place + 1] = total


@scan_kernel(interpretable=True)
def _fill_all_places(
    values: Floats, ordering: Ordering, start: int, stop: int, ascending: Floats
) -> None:
    for series in range(start, stop):
        own, order = values[series], ordering.order[series]
        for place in range(ordering.counts[series]):
            ascending[place] = own[order[place]]
        fill_places(ordering, series, ascending)


@scan_kernel
def fill_places(ordering: Ordering, series: Whole, ascending: Floats) -> None:
    """Fill in `below` and `through`, from a series' order and its values in that order."""
    order, below, through = ordering.order[series], ordering.below[series], ordering.through[series]
    below[:] = 0
    through[:] = 0
    # Up and down at once, and with no branch, since ties come and go at random.
    count = np.uint32(ordering.counts[series])
    start, stop, lower, higher = np.uint32(0), count, -np.inf, np.inf
    for up in range(count):
        down = np.uint32(count - 1 - up)
        start = np.uint32(up) if ascending[up] > lower else start
        stop = np.uint32(down + 1) if ascending[down] < higher else stop
        lower, higher = ascending[up], ascending[down]
        below[order[up]], through[order[down]] = start, stop


@inlined
def merge_sort(values: Floats, rows: Places, count: Whole) -> int:
    """Sort the start of line 0 of both, by `values`, and return the line that holds the result.

    Numba's own sorts allocate, and branch on every comparison.
    """
    line, width = 0, 1
    while width < count:
        keys, old, new_keys, new = values[line], rows[line], values[1 - line], rows[1 - line]
        for start in range(0, count, 2 * width):
            middle, end = (
                np.uint64(min(start + width, count)),
                np.uint64(min(start + 2 * width, count)),
            )
            low, high, last = np.uint64(start), middle, end - np.uint64(1)
            for at in range(np.uint64(start), end):
                is_low = (low < middle) & ((high == end) | (keys[low] <= keys[min(high, last)]))
                taken = low if is_low else high
                new_keys[at], new[at] = keys[taken], old[taken]
                low, high = low + np.uint64(is_low), high + np.uint64(not is_low)
        line, width = 1 - line, 2 * width
    return line


class PatchedOrdering(NamedTuple):
    """A table's ordering, and one thread's room for that of a patched pair."""

    values: Floats
    alone: Ordering
    pair: Ordering  # of two series
    keep: Bools
    ascending: Floats
    added: Floats  # two lines for the patches' values, which take turns while they are sorted
    added_rows: Places


def orders_of(values: Floats, ordering: Ordering) -> PatchedOrdering:
    size = values.shape[1]
    order, below, through, added_rows = np.empty((4, 2, size), np.uint32)
    pair = Ordering(order, below, through, np.empty((2, size), np.bool_), np.empty(2, np.int32))
    room = np.empty(size, np.bool_), np.empty(size), np.empty((2, size)), added_rows
    return PatchedOrdering(values, ordering, pair, *room)


@scan_kernel(inline="always")
def pair_ordering(
    orders: PatchedOrdering, pairs: ListedPairs, pair: int
) -> tuple[Ordering, Whole, Whole]:
    """An ordering that holds the pair's two series, and their positions in it."""
    if _reorder(orders, pairs, pairs.patches, pair):
        return orders.pair, np.int64(0), np.int64(1)
    return orders.alone, pairs.left[pair], pairs.right[pair]


@scan_kernel(no_cpython_wrapper=True)
def _reorder(
    orders: PatchedOrdering, pairs: ListedPairs, patches: Patches | None, pair: int
) -> bool:
    if patches is None:
        return False
    mark_unpatched(orders.alone.present, pairs, patches, pair, orders.keep)
    own = slice(patches.ends[pair], patches.ends[pair + 1])
    rows, values, copied = patches.rows[own], patches.values[own], False
    for side, series in enumerate((pairs.left[pair], pairs.right[pair])):
        count, changed, alone = np.uint64(0), False, orders.values[series]
        for at in range(len(rows)):
            row, value = np.uint32(rows[at]), values[at, side]
            orders.added[0, count], orders.added_rows[0, count] = value, row
            count += np.uint64(value == value)
            changed |= (value == value) & (value != alone[row])
        # The patches often hold what the series with the gaps has anyway. It then stays as it is,
        # and the other series tells the pair's rows.
        if changed or copied:
            _merge(orders, series, side, np.int64(count))
        else:
            _copy(orders.alone, series, orders.pair, side)
            copied = True
    return True


@inlined
def _copy(source: Ordering, series: int, target: Ordering, side: int) -> None:
    for lines, copies in (
        (source.order, target.order),
        (source.below, target.below),
        (source.through, target.through),
    ):
        line, copy = lines[series], copies[side]
        for row in range(len(line)):
            copy[row] = line[row]
    present, marks = source.present[series], target.present[side]
    for row in range(len(present)):
        marks[row] = present[row]
    target.counts[side] = source.counts[series]


@inlined
def _merge(orders: PatchedOrdering, series: int, side: int, n_added: Whole) -> None:
    """Take the series' order without the rows that do not stay, and merge from the top down."""
    values, keep, ascending = orders.values[series], orders.keep, orders.ascending
    order, present, one = orders.pair.order[side], orders.pair.present[side], np.uint64(1)
    left = np.uint64(0)
    for row in orders.alone.order[series, : orders.alone.counts[series]]:
        order[left], ascending[left] = row, values[row]
        left += np.uint64(keep[row])
    for row in range(len(keep)):
        present[row] = keep[row]
    line, free = merge_sort(orders.added, orders.added_rows, n_added), left + np.uint64(n_added)
    orders.pair.counts[side] = free
    for at in range(n_added - 1, -1, -1):
        value, row = orders.added[line, at], orders.added_rows[line, at]
        while left and ascending[left - one] > value:
            left, free = left - one, free - one
            order[free], ascending[free] = order[left], ascending[left]
        free -= one
        order[free], ascending[free], present[row] = row, value, True
    fill_places(orders.pair, side, ascending)
