"""Each series sorted once. A pair's own ranks then come from counting, with no further sort."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from codep_cli.arrays import Bools, Floats, Ints, Ints32
from codep_cli.jit import scan_kernel
from codep_cli.measures.scorer import Sample
from codep_cli.scheduling.blocks import run_blocks
from codep_cli.series.standardise import series_blocks, sorting_order

# Unsigned, so that a kernel that indexes with them has no negative index to allow for.
Places = NDArray[np.uint32]

ORDERING_BYTES_PER_CELL = 12


class Ordering(NamedTuple):
    """Series × rows. At a gap, `below` and `through` are 0."""

    order: Places  # the rows from the lowest value up, then the gaps
    below: Places  # at each row, how many of the series' values are less
    through: Places  # and how many are less or equal
    present: Bools
    counts: Ints32  # per series


def ordering_of(sample: Sample, threads: int) -> Ordering:
    order, below, through = (np.empty(sample.values.shape, np.uint32) for _ in range(3))

    def sort(part: slice) -> None:
        values, room = sample.values[part], np.empty(sample.n_rows)
        _fill_places(values, sorting_order(values), order[part], below[part], through[part], room)

    run_blocks(sort, series_blocks(sample.values), threads)
    return Ordering(order, below, through, sample.present, sample.counts)


@scan_kernel
def count_shared(ordering: Ordering, series: int, other: int, counts: Places) -> None:
    """Make `counts[k]` the shared rows among the series' lowest k.

    A row's place within the pair is then `counts` at its place within the series.
    """
    order, theirs = ordering.order[series], ordering.present[other]
    total = counts[0] = 0
    for place in range(ordering.counts[series]):
        total += theirs[order[place]]
        counts[place + 1] = total


@scan_kernel
def _fill_places(
    values: Floats, rows: Ints, order: Places, below: Places, through: Places, ascending: Floats
) -> None:
    size = values.shape[1]
    for series in range(len(values)):
        for place in range(size):
            order[series, place] = rows[series, place]
            ascending[place] = values[series, order[series, place]]
        start = 0
        while start < size:
            stop = start + 1
            while stop < size and ascending[stop] == ascending[start]:
                stop += 1
            gap = ascending[start] != ascending[start]
            for place in range(start, stop):
                below[series, order[series, place]] = 0 if gap else start
                through[series, order[series, place]] = 0 if gap else stop
            start = stop
