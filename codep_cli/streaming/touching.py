"""Proposes the pairs and triples that hold a changed series, without looking at the rest.

Let Q be how near two series are: their correlation, or minus half their squared distance. With s
the squared lengths, a ~ b + d reaches a cut only if

    (Q[a,b] − w·s[b]) + (Q[a,d] − w·s[d]) + v·s[a] ≥ need(Q[b,d])

where `need` rises with its argument. Once a changed series takes one of the three places, the least
and the greatest Q of each other series rule out nearly every row of the matrix unread.
"""

import math
from typing import NamedTuple

import numpy as np

from codep_cli.arrays import Floats32, Ints, Ints32
from codep_cli.jit import scan_kernel
from codep_cli.search.anchors.scanning import Marks, list_marked, new_marks
from codep_cli.search.shapes import Shape

LARGEST_PATTERN = Shape(1, 2)
_MOST_PER_SERIES = 200  # candidates; judging more takes longer than searching


class Nearness(NamedTuple):
    pairs: Floats32  # Q[a,b] is pairs[a,b] − halves[a] − halves[b]
    halves: Floats32  # of the squared lengths for distances; else 0
    least: Floats32  # no more than any Q of a series
    greatest: Floats32  # and no less
    by_distance: bool


class Limits(NamedTuple):
    """Each is widened by what float32 can lose."""

    pair: float  # the least Q of a pair
    pair_margin: float  # less this share of its two squared lengths
    slope: float  # need(q) is slope·q + offset for distances, else slope·√(2 + 2q − shortfall)
    offset: float
    shortfall: float  # what a side's squared length may be too high by
    w: float
    v: float


def nearness_of(pairs: Floats32, squares: Floats32, by_distance: bool) -> Nearness:
    least = np.full(len(pairs), np.inf, np.float32)
    nearness = Nearness(pairs, squares * np.float32(by_distance / 2), least, -least, by_distance)
    _widen(nearness, np.arange(len(pairs)))
    return nearness


def groups_touching(
    nearness: Nearness, squares: Floats32, changed: Ints, shape: Shape, limits: Limits
) -> Ints32 | None:
    """Candidates, some more than once. None if they are so many that a whole search is quicker."""
    count = len(squares)
    out = np.empty((_MOST_PER_SERIES * count, shape.size), np.int32)
    if shape.size == 2:
        found = _pairs(nearness, squares, changed, limits, out)
    else:
        scratch = np.empty((2, count), np.float32)
        found = _triples(nearness, squares, changed, limits, new_marks(count), scratch, out)
    return out[:found] if found >= 0 else None


@scan_kernel
def renew(nearness: Nearness, squares: Floats32, series: Ints, rows: Floats32) -> None:
    """Take the new products of some series. A barred pair stays NaN."""
    pairs = nearness.pairs
    for at in range(len(series)):
        own = series[at]
        squares[own] = rows[at, own]
        nearness.halves[own] = rows[at, own] / 2 if nearness.by_distance else 0
        row, new = pairs[own], rows[at]
        for other in range(len(row)):
            row[other] = new[other] if row[other] == row[other] else row[other]
    # Row by row, as the columns are far apart. It also makes the changed series' block symmetric.
    for other in range(len(pairs)):
        for own in series:
            pairs[other, own] = pairs[own, other]
    _widen(nearness, series)
    for own in series:
        least, greatest = np.float32(np.inf), np.float32(-np.inf)
        for other in range(len(pairs)):
            near = pairs[own, other] - nearness.halves[own] - nearness.halves[other]
            least = near if near < least else least
            greatest = near if near > greatest else greatest
        nearness.least[own], nearness.greatest[own] = least, greatest


@scan_kernel
def _widen(nearness: Nearness, series: Ints) -> None:
    pairs, halves, least, greatest, _ = nearness
    for own in series:
        row, half = pairs[own], halves[own]
        for other in range(len(row)):
            near = row[other] - half - halves[other]
            least[other] = near if near < least[other] else least[other]
            greatest[other] = near if near > greatest[other] else greatest[other]


@scan_kernel
def _pairs(
    nearness: Nearness, squares: Floats32, changed: Ints, limits: Limits, out: Ints32
) -> int:
    """Each both ways round, since either may be a target."""
    pairs, halves, count = nearness.pairs, nearness.halves, 0
    for own in changed:
        if count + 2 * len(pairs) > len(out):
            return -1
        for other in range(len(pairs)):
            near = pairs[own, other] - halves[own] - halves[other]
            if near + limits.pair_margin * (squares[own] + squares[other]) >= limits.pair:
                out[count, 0] = out[count + 1, 1] = own
                out[count, 1] = out[count + 1, 0] = other
                count += 2
    return count


@scan_kernel(forceinline=True)
def _need(near: float, by_distance: bool, limits: Limits) -> np.float32:
    slope, offset = np.float32(limits.slope), np.float32(limits.offset)
    if by_distance:
        return slope * near + offset
    square = np.float32(2 - limits.shortfall) + near + near
    return slope * math.sqrt(np.float32(0) if square < 0 else square)


@scan_kernel
def _triples(
    nearness: Nearness,
    squares: Floats32,
    changed: Ints,
    limits: Limits,
    marks: Marks,
    scratch: Floats32,
    out: Ints32,
) -> int:
    pairs, halves, least, greatest, by_distance = nearness
    w, v, flags = np.float32(limits.w), np.float32(limits.v), marks.flags
    n_series, count = len(pairs), 0
    gains, bars = scratch[0], scratch[1]
    for own in changed:
        # Alone on the left. Of the two on the right, b is the one that gains more.
        for b in range(n_series):
            gains[b] = pairs[own, b] - halves[own] - halves[b] - w * squares[b]
        lone = v * squares[own]
        for b in range(n_series):
            if 2 * gains[b] + lone >= _need(least[b], by_distance, limits):
                if count + n_series > len(out):
                    return -1
                row, half, gain = pairs[b], halves[b], gains[b]
                for d in range(n_series):
                    need = _need(row[d] - half - halves[d], by_distance, limits)
                    flags[d] = (gain + gains[d] + lone >= need) & (gains[d] <= gain)
                for found in range(list_marked(marks)):
                    out[count, 0], out[count, 1], out[count, 2] = own, b, marks.series[found]
                    count += 1
        # On the right, beside b.
        lowest = np.float32(np.inf)
        for b in range(n_series):
            near = pairs[own, b] - halves[own] - halves[b]
            bars[b] = _need(near, by_distance, limits) + w * squares[b]
        for b in range(n_series):
            lowest = bars[b] if bars[b] < lowest else lowest
        for a in range(n_series):
            lead = pairs[own, a] - halves[own] - halves[a] - w * squares[own] + v * squares[a]
            if greatest[a] + lead >= lowest:
                if count + n_series > len(out):
                    return -1
                row, lead = pairs[a], lead - halves[a]
                for b in range(n_series):
                    flags[b] = row[b] - halves[b] + lead >= bars[b]
                for found in range(list_marked(marks)):
                    out[count, 0], out[count, 1], out[count, 2] = a, own, marks.series[found]
                    count += 1
    return count
