"""Each series sorted once. A pair's own ranks then come from counting, with no further sort."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from codep_cli.arrays import Bools, Floats, Ints
from codep_cli.jit import kernel
from codep_cli.measures.scorer import Sample
from codep_cli.scheduling.blocks import run_blocks
from codep_cli.series.standardise import series_blocks

# Unsigned, so that a kernel that indexes with them has no negative index to allow for.
Places = NDArray[np.uint32]

ORDERING_BYTES_PER_CELL = 12


class Ordering(NamedTuple):
    """All are series × rows. At a gap, `below` and `through` are 0."""

    order: Places  # the rows from the lowest value up, then the gaps
    below: Places  # at each row, how many of the series' values are less
    through: Places  # and how many are less or equal
    present: Bools


def ordering_of(sample: Sample, threads: int) -> Ordering:
    order, below, through = (np.empty(sample.values.shape, np.uint32) for _ in range(3))

    def sort(part: slice) -> None:
        values = sample.values[part]
        if not sample.complete[part].all():
            values = np.fmin(values, np.inf)  # a NaN sends NumPy to a far slower sort
        _fill_places(values, np.argsort(values, axis=1), order[part], below[part], through[part])

    run_blocks(sort, series_blocks(sample.values), threads)
    return Ordering(order, below, through, sample.present)


@kernel
def count_shared(ordering: Ordering, series: int, other: int, counts: Places) -> int:
    """Make `counts[k]` the shared rows among the series' lowest k, and return all shared rows.

    A row's place within the pair is then `counts` at its place within the series.
    """
    order, own, theirs = ordering.order[series], ordering.present[series], ordering.present[other]
    total = counts[0] = 0
    for place in range(len(order)):
        total += own[order[place]] & theirs[order[place]]
        counts[place + 1] = total
    return total


@kernel
def _fill_places(values: Floats, rows: Ints, order: Places, below: Places, through: Places) -> None:
    size = values.shape[1]
    ascending = np.empty(size)
    for series in range(len(values)):
        for place in range(size):
            order[series, place] = rows[series, place]
            ascending[place] = values[series, order[series, place]]
        start = 0
        while start < size:
            stop = start + 1
            while stop < size and ascending[stop] == ascending[start]:
                stop += 1
            gap = ascending[start] == np.inf
            for place in range(start, stop):
                below[series, order[series, place]] = 0 if gap else start
                through[series, order[series, place]] = 0 if gap else stop
            start = stop
