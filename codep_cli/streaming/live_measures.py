"""Pearson and Euclidean measures in which single series can be replaced.

A replaced series' products are computed afresh from the window. Nothing is a running sum, so no
error builds up, and an outlier leaves no trace.
"""

import math
from abc import abstractmethod

import numpy as np

from codep_cli.arrays import Floats, Floats32, Ints, Ints32
from codep_cli.jit import scan_kernel
from codep_cli.search.anchors.spaces import Spaces
from codep_cli.search.scores.distances import Sides, difference, similarity
from codep_cli.search.scores.euclidean import Euclidean
from codep_cli.search.scores.measure import Measure
from codep_cli.search.scores.pearson import Pearson
from codep_cli.search.scores.products import Products, dot
from codep_cli.search.shapes import Shape
from codep_cli.series.standardise import unit_vectors
from codep_cli.streaming.touching import Limits, Nearness, nearness_of, renew


class LiveMeasure(Measure):
    _spaces: Spaces
    _narrow: Floats32
    nearness: Nearness | None = None  # until `make_ready`

    def __init__(self, prepared: Measure) -> None:
        vars(self).update(vars(prepared))

    @abstractmethod
    def limits(self, cut: float) -> Limits | None:
        """What a pair and a triple need to reach `cut`; None if too little would be ruled out."""

    @abstractmethod
    def _take(self, series: Ints, values: Floats) -> Floats | None:
        """Note the new values, and return their vectors; None if they do not fit."""

    @abstractmethod
    def _length_weight(self) -> float:
        """The w of a gain."""

    @property
    def _margin(self) -> float:
        """More than a test's products can be off, as a share of its members' squared lengths."""
        return 4 * self._spaces.plain.error

    def make_ready(self) -> None:
        """What the first replacement needs, and a search does not."""
        self._narrow = self._spaces.vectors.astype(np.float32)
        self.nearness = nearness_of(self.pairs, self.own, self._length_weight())

    def replace(self, series: Ints, values: Floats) -> bool:
        """Give these series new values. If False, the measure is of no further use."""
        vectors, spaces = self._take(series, values), self._spaces
        if vectors is None or self.nearness is None:
            return False
        spaces.vectors[series] = self._narrow[series] = vectors
        renew(self.nearness, series, self._narrow[series] @ self._narrow.T)
        spaces._flat, spaces._flat_reach = spaces.plain, math.inf
        return True


class LivePearson(LiveMeasure, Pearson):
    def limits(self, cut: float) -> Limits | None:
        if cut <= 0:
            return None
        return Limits(cut - self._margin, 0.0, self._margin, cut, 2 - self._margin, False)

    def _length_weight(self) -> float:
        return 0.0

    def _take(self, series: Ints, values: Floats) -> Floats:
        self._products = Products(self._spaces.vectors, np.empty(0))  # remembers nothing
        return unit_vectors(values)


class LiveEuclidean(LiveMeasure, Euclidean):
    def score(self, groups: Ints32, shape: Shape) -> Floats:
        """From the series alone. Products depend on the centre, and so on when it was chosen."""
        scores, scratch = np.empty(len(groups)), np.empty((2, self._sides.values.shape[1]))
        _score(self._sides, groups, shape.left, scratch, scores)
        return scores

    def limits(self, cut: float) -> Limits | None:
        if cut <= 0:
            return None
        reach, share, margin = float(self._reach(np.array(cut))), self._share, self._margin
        return Limits(
            -reach / 2, 0.5 - margin, margin - 0.5 / share, share, -reach / (2 * share), True
        )

    @property
    def _share(self) -> float:
        """Of each member in a side of two."""
        return 0.5 if self._sides.means else 1.0

    def _length_weight(self) -> float:
        return self._share / 2 - self._margin

    def _take(self, series: Ints, values: Floats) -> Floats | None:
        with np.errstate(over="ignore"):
            scaled = values * self._scaled.scale
        if np.abs(scaled).max() > 0.5:
            return None
        self._sides.values[series] = values
        return scaled - self._scaled.centre


LIVE_MEASURES: dict[str, type[LiveMeasure]] = {"pearson": LivePearson, "euclidean": LiveEuclidean}


@scan_kernel
def _score(sides: Sides, groups: Ints32, n_left: int, scratch: Floats, scores: Floats) -> None:
    for at in range(len(groups)):
        difference(sides, groups[at], n_left, scratch)
        scores[at] = similarity(math.sqrt(dot(scratch[0], scratch[0])))
