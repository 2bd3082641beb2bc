"""Proposes the pairs and triples that hold a changed series, without looking at the rest.

With P the inner products and s the squared lengths, let gain(a,b) = P[a,b] − w·s[b]. For both
correlations and distances, a ~ b + d reaches a cut only if

    gain(a,b) + gain(a,d) + v·s[a] ≥ need(P[b,d])

where `need` rises with its argument. Once a changed series takes one of the three places, each
other series' least product and greatest gain rule out nearly every row of the matrix unread.
"""

import math
from typing import NamedTuple

import numpy as np

from codep_cli.arrays import Floats32, Ints, Ints32
from codep_cli.jit import scan_kernel
from codep_cli.search.anchors.scanning import Marks, list_marked, new_marks
from codep_cli.search.anchors.walk import AnchorWalk
from codep_cli.search.problem import Problem
from codep_cli.search.shapes import Shape
from codep_cli.search.walks import Tally, descend

_SHAPES = {Shape(1, 1), Shape(1, 2)}
_SQUARE = Shape(2, 2)
_MOST_PER_SERIES = 200  # candidates; judging more takes longer than searching


class Nearness(NamedTuple):
    pairs: Floats32
    squares: Floats32
    least: Floats32  # no more than any product of a series
    greatest: Floats32  # no less than any of its gains
    w: np.float32


class Limits(NamedTuple):
    """Each is widened by what float32 can lose, as w is."""

    pair: float  # the least that a pair's product may be,
    pair_share: float  # once this share of its two squared lengths is taken off
    v: float
    slope: float  # need(p) is slope·p + offset if `linear`, else slope·√(2p + offset)
    offset: float
    linear: bool


def nearness_of(pairs: Floats32, squares: Floats32, w: float) -> Nearness:
    least = np.full(len(pairs), np.inf, np.float32)
    nearness = Nearness(pairs, squares, least, -least, np.float32(w))
    _widen(nearness, np.arange(len(pairs)))
    return nearness


def can_find_touching(problem: Problem) -> bool:
    """In other shapes, a changed series on the longer side would take as long as a whole search."""
    return all(
        shape in _SHAPES or (shape == _SQUARE and not problem.targeted) for shape in problem.shapes
    )


def pairs_of_pairs(problem: Problem, changed: Ints, cut: float) -> Ints32 | None:
    """As `groups_touching`. Either side can be the left, so put the changed series there."""
    aimed = Problem(problem.measure, problem.query, changed.astype(np.int32), problem.means)
    walk, room = aimed.walk(_SQUARE, cut), _MOST_PER_SERIES * problem.n_series
    if not isinstance(walk, AnchorWalk):  # the cut is too low, and other walks take no prefixes
        return None
    found = [np.empty((0, _SQUARE.size), np.int32)]
    places, partners = np.nonzero(~np.isnan(problem.measure.pairs[changed]))
    lefts = np.stack([changed[places], partners], axis=1).astype(np.int32)
    for groups in descend(walk, lefts, cut, lambda: cut, Tally()):
        found.append(groups.reshape(-1, _SQUARE.size).copy())  # an empty one may be narrower
        if (room := room - len(groups)) < 0:
            return None
    return np.concatenate(found)


def groups_touching(
    nearness: Nearness, changed: Ints, shape: Shape, limits: Limits
) -> Ints32 | None:
    """Candidates, some more than once. None if they are so many that a whole search is quicker."""
    count = len(nearness.pairs)
    out = np.empty((_MOST_PER_SERIES * count, shape.size), np.int32)
    if shape.size == 2:
        found = _pairs(nearness, changed, limits, out)
    else:
        scratch = np.empty((2, count), np.float32)
        found = _triples(nearness, changed, limits, new_marks(count), scratch, out)
    return out[:found] if found >= 0 else None


@scan_kernel
def renew(nearness: Nearness, series: Ints, rows: Floats32) -> None:
    """Take the new products of some series. A barred pair stays NaN."""
    pairs, squares, least, greatest, w = nearness
    for at in range(len(series)):
        own = series[at]
        row, new = pairs[own], rows[at]
        squares[own] = new[own]
        for other in range(len(row)):
            row[other] = new[other] if row[other] == row[other] else row[other]
    # Row by row, as the columns are far apart. It also makes the changed series' block symmetric.
    for other in range(len(pairs)):
        for own in series:
            pairs[other, own] = pairs[own, other]
    _widen(nearness, series)
    for own in series:
        low, high = np.float32(np.inf), np.float32(-np.inf)
        for other in range(len(pairs)):
            product = pairs[own, other]
            gain = product - w * squares[other]
            low, high = product if product < low else low, gain if gain > high else high
        least[own], greatest[own] = low, high


@scan_kernel
def _widen(nearness: Nearness, series: Ints) -> None:
    """Let every series' extremes cover its products with these."""
    pairs, squares, least, greatest, w = nearness
    for own in series:
        row, cost = pairs[own], w * squares[own]
        for other in range(len(row)):
            product, gain = row[other], row[other] - cost
            least[other] = product if product < least[other] else least[other]
            greatest[other] = gain if gain > greatest[other] else greatest[other]


@scan_kernel
def _pairs(nearness: Nearness, changed: Ints, limits: Limits, out: Ints32) -> int:
    """Each both ways round, since either may be a target."""
    pairs, squares, count = nearness.pairs, nearness.squares, 0
    for own in changed:
        if count + 2 * len(pairs) > len(out):
            return -1
        for other in range(len(pairs)):
            cost = limits.pair_share * (squares[own] + squares[other])
            if pairs[own, other] - cost >= limits.pair:
                out[count, 0] = out[count + 1, 1] = own
                out[count, 1] = out[count + 1, 0] = other
                count += 2
    return count


@scan_kernel(forceinline=True)
def _need(product: float, limits: Limits) -> np.float32:
    slope, offset = np.float32(limits.slope), np.float32(limits.offset)
    if limits.linear:
        return slope * product + offset
    square = offset + product + product
    return slope * math.sqrt(np.float32(0) if square < 0 else square)


@scan_kernel
def _triples(
    nearness: Nearness, changed: Ints, limits: Limits, marks: Marks, scratch: Floats32, out: Ints32
) -> int:
    pairs, squares, least, greatest, w = nearness
    v, flags, gains, bars = np.float32(limits.v), marks.flags, scratch[0], scratch[1]
    n_series, count = len(pairs), 0
    for own in changed:
        # Alone on the left. Of the two on the right, b is the one that gains more.
        lone = v * squares[own]
        for b in range(n_series):
            gains[b] = pairs[own, b] - w * squares[b]
        for b in range(n_series):
            row, gain = pairs[b], gains[b]
            if gain + gain + lone >= _need(least[b], limits):
                if count + n_series > len(out):
                    return -1
                for d in range(n_series):
                    enough = gain + gains[d] + lone >= _need(row[d], limits)
                    flags[d] = enough & (gains[d] <= gain)
                for found in range(list_marked(marks)):
                    out[count, 0], out[count, 1], out[count, 2] = own, b, marks.series[found]
                    count += 1
        # On the right, beside b.
        lowest = np.float32(np.inf)
        for b in range(n_series):
            bars[b] = _need(pairs[own, b], limits)
        for b in range(n_series):
            lowest = bars[b] if bars[b] < lowest else lowest
        for a in range(n_series):
            row, lead = pairs[a], pairs[own, a] - w * squares[own] + v * squares[a]
            if greatest[a] + lead >= lowest:
                if count + n_series > len(out):
                    return -1
                for b in range(n_series):
                    flags[b] = row[b] - w * squares[b] + lead >= bars[b]
                for found in range(list_marked(marks)):
                    out[count, 0], out[count, 1], out[count, 2] = a, own, marks.series[found]
                    count += 1
    return count
