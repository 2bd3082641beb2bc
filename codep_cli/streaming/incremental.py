"""Keeps a measure's float32 products in line with the window, without working them all out again.

They only filter. Scores come from the series, so no rounding here can reach a result.
"""

import math
from typing import NamedTuple

import numpy as np

from codep_cli.arrays import Floats, Floats32, Ints, Ints32
from codep_cli.jit import scan_kernel
from codep_cli.runtime.blocks import run_blocks, spans
from codep_cli.search.anchor_walk import AnchorWalk
from codep_cli.search.anchors.scanning import Marks, list_marked, new_marks
from codep_cli.search.problem import Problem
from codep_cli.search.query import Query, Shape
from codep_cli.search.scores.distances import Euclidean
from codep_cli.search.scores.measure import Refreshable
from codep_cli.search.tolerances import TOP_MERIT
from codep_cli.search.walks import Tally, descend

_SHAPES = {Shape(1, 1), Shape(1, 2)}
_SQUARE = Shape(2, 2)
_MOST_PER_SERIES = 200  # candidates; judging more takes longer than searching

_SLIDE_ROUNDING = 5e-7  # more than one slide loses, both before its scaling and after
_MOST_GROWTH = 4  # times the error of fresh products, at which they are worked out afresh
_CELLS_PER_BLOCK = 1 << 21


# Proposes the pairs and triples that hold a changed series, without looking at the rest.
#
# With P the inner products and s the squared lengths, let gain(a,b) = P[a,b] − w·s[b]. For both
# correlations and distances, a ~ b + d reaches a cut only if
#
#     gain(a,b) + gain(a,d) + v·s[a] ≥ need(P[b,d])
#
# where `need` rises with its argument. Once a changed series takes one of the three places, each
# other series' least product and greatest gain rule out nearly every row of the matrix unread.


class ProductBounds(NamedTuple):
    """The pairwise products, with each series' extremes among them."""

    pairs: Floats32
    squares: Floats32
    least: Floats32  # no more than any product of a series
    greatest: Floats32  # no less than any of its gains
    w: np.float32


class ProductLimits(NamedTuple):
    """What a pair and a triple need to reach the cut, widened by what float32 can lose."""

    pair: float  # the least that a pair's product may be,
    pair_share: float  # once this share of its two squared lengths is taken off
    v: float
    slope: float  # need(p) is slope·p + offset if `linear`, else slope·√(2p + offset)
    offset: float
    linear: bool


def nearness_of(pairs: Floats32, squares: Floats32, w: float) -> ProductBounds:
    least = np.full(len(pairs), np.inf, np.float32)
    nearness = ProductBounds(pairs, squares, least, -least, np.float32(w))
    _widen(nearness, np.arange(len(pairs)))
    return nearness


def can_find_touching(problem: Problem) -> bool:
    """In other shapes, a changed series on the longer side would take as long as a whole search."""
    return all(
        shape in _SHAPES or (shape == _SQUARE and not problem.targeted) for shape in problem.shapes
    )


def pairs_of_pairs(problem: Problem, changed: Ints, cut: float) -> Ints32 | None:
    """As `groups_touching`. Either side can be the left, so put the changed series there."""
    aimed = Problem(
        problem.measure,
        problem.query,
        problem.inputs._replace(targets=changed.astype(np.int32)),
        problem.context,
    )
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
    nearness: ProductBounds, changed: Ints, shape: Shape, limits: ProductLimits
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
def renew(nearness: ProductBounds, series: Ints, rows: Floats32) -> None:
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
def _widen(nearness: ProductBounds, series: Ints) -> None:
    """Let every series' extremes cover its products with these."""
    pairs, squares, least, greatest, w = nearness
    for own in series:
        row, cost = pairs[own], w * squares[own]
        for other in range(len(row)):
            product, gain = row[other], row[other] - cost
            least[other] = product if product < least[other] else least[other]
            greatest[other] = gain if gain > greatest[other] else greatest[other]


@scan_kernel
def _pairs(nearness: ProductBounds, changed: Ints, limits: ProductLimits, out: Ints32) -> int:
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
def _need(product: float, limits: ProductLimits) -> np.float32:
    slope, offset = np.float32(limits.slope), np.float32(limits.offset)
    if limits.linear:
        return slope * product + offset
    square = offset + product + product
    return slope * math.sqrt(np.float32(0) if square < 0 else square)


@scan_kernel
def _triples(
    nearness: ProductBounds,
    changed: Ints,
    limits: ProductLimits,
    marks: Marks,
    scratch: Floats32,
    out: Ints32,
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


class LiveProducts:
    """Keeps a measure's float32 products in line with the window.

    After a change that returns False, the measure is of no further use.
    """

    def __init__(self, measure: Refreshable, query: Query, threads: int) -> None:
        self.measure, self._threads = measure, threads
        self.nearness: ProductBounds | None = None  # until `make_ready`
        self._share = 0.5 if query.combine == "mean" else 1.0  # of each member in a side of two
        # A product is off by no more than the geometric mean of its two series' errors.
        self._fresh_error = max(measure.spaces.plain.error, measure.spaces.usual_error)
        self._errors = np.full(measure.n_series, self._fresh_error)
        self._most_error = _MOST_GROWTH * self._fresh_error

    def make_ready(self) -> None:
        """What the first replacement needs, and a search does not."""
        measure = self.measure
        self._narrow = measure.spaces.vectors.astype(np.float32)
        weight = self._share / 2 - self._margin if isinstance(measure, Euclidean) else 0.0
        self.nearness = nearness_of(measure.pairs, measure.own, weight)

    def replace(self, series: Ints, values: Floats) -> bool:
        """Give some series new values. Their products are worked out afresh."""
        if self.nearness is None or not self.measure.refresh(series, values):
            return False
        self._narrow[series] = self.measure.spaces.vectors[series]
        renew(self.nearness, series, self._narrow[series] @ self._narrow.T)
        np.maximum(self._errors, self._most_error / _MOST_GROWTH, out=self._errors)  # as if fresh
        return True

    def slide(self, values: Floats) -> bool:
        """Follow a window that lost its oldest row and gained one, and is otherwise the same."""
        measure, vectors = self.measure, self.measure.spaces.vectors
        self.nearness, gone = None, vectors[:, 0].copy()
        if not measure.slide(values, self._most_error):
            return False
        come = vectors[:, -1]
        with np.errstate(all="ignore"):
            if isinstance(measure, Euclidean):
                squares, scales = np.einsum("ij,ij->i", vectors, vectors), np.ones(len(vectors))
            else:  # a row also moves the mean, and what is kept is scaled to length 1 again
                weight = (values.shape[1] / (values.shape[1] - 1)) ** 0.5
                gone, come, squares = weight * gone, weight * come, np.ones(len(vectors))
                scales = np.sqrt((1 - come**2) / (1 - gone**2))
            growth = scales**2 * measure.own / squares
            self._errors = growth * (self._errors + _SLIDE_ROUNDING) + _SLIDE_ROUNDING
        if not self._errors.max() <= self._most_error:  # as when an outlier leaves
            return False
        measure.own[:], terms = squares, np.array([gone, scales, come], np.float32)
        parts = spans(len(values), _CELLS_PER_BLOCK // len(values))
        run_blocks(
            lambda at: _slide(measure.pairs, at.start, at.stop, *terms), parts, self._threads
        )
        return True

    def limits(self, cut: float) -> ProductLimits | None:
        """What a pair and a triple need to reach `cut`; None if too little would be ruled out."""
        margin, share = self._margin, self._share
        if cut <= (-TOP_MERIT if isinstance(self.measure, Euclidean) else 0):
            return None
        if not isinstance(self.measure, Euclidean):
            return ProductLimits(cut - margin, 0.0, margin, cut, 2 - margin, False)
        reach = float(self.measure.reach(np.array(cut)))
        return ProductLimits(
            -reach / 2, 0.5 - margin, margin - 0.5 / share, share, -reach / (2 * share), True
        )

    @property
    def _margin(self) -> float:
        """More than a test's products can be off, as a share of its members' squared lengths."""
        return 4 * max(self.measure.spaces.plain.error, self._fresh_error)


@scan_kernel(interpretable=True)
def _slide(
    pairs: Floats32, start: int, stop: int, gone: Floats32, scales: Floats32, come: Floats32
) -> None:
    """Both halves round alike, so the matrix stays symmetric. A barred pair stays NaN."""
    for own in range(start, stop):
        row, own_gone, own_scale, own_come = pairs[own], gone[own], scales[own], come[own]
        for other in range(len(row)):
            kept = row[other] - own_gone * gone[other]
            row[other] = own_scale * scales[other] * kept + own_come * come[other]
