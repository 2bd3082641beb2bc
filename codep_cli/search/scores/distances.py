"""Euclidean and Manhattan similarity: 1 / (1 + the distance between two sides)."""

import math
from abc import abstractmethod
from typing import NamedTuple

import numpy as np

from codep_cli.arrays import Floats, Floats32, Ints, Ints32
from codep_cli.jit import dot, inlined, scan_kernel
from codep_cli.runtime.blocks import run_blocks
from codep_cli.runtime.resources import Resources
from codep_cli.search.anchors.forms import Geometry
from codep_cli.search.anchors.quadratic_grower import quadratic_grower
from codep_cli.search.anchors.scanning import Grower, GrowerRequest
from codep_cli.search.anchors.spaces import Spaces
from codep_cli.search.anchors.triangles import TriangleGrower, city_block_metric
from codep_cli.search.query import Query, Shape
from codep_cli.search.scores.measure import Extremes, Measure, Refreshable
from codep_cli.search.scores.products import Products, lazy_products, pair_sums, side_product
from codep_cli.search.tolerances import LOST_DIGITS, TOP_MERIT, UNDERFLOW
from codep_cli.series.standardise import STRETCH, scale_to_one, series_blocks

_CENTRE_SAMPLE = 15
_HEADROOM = 256  # a power of two, by which terms shrink so that no sum of them overflows
_FARTHEST = 1e15  # beyond any distance between series scaled to 1, and its square fits a float32

_LEAST_SQUARE = 1e-280  # below it, products have underflowed


class Sides(NamedTuple):
    """The series of a distance measure, and how the members of a side combine."""

    values: Floats
    means: bool  # whether a side is the mean of its members, or else their sum


class Scaled(NamedTuple):
    """The series near the origin and within ±1, where products keep their digits."""

    vectors: Floats
    scale: float
    centre: Floats

    def distances(self, cuts: Floats) -> Floats:
        """How far apart two scaled sides may be and still reach each cut."""
        with np.errstate(over="ignore"):
            return np.minimum(np.exp(math.log(self.scale) - cuts), _FARTHEST)


class DistanceMeasure(Measure):
    """Ranks by the distance's significant digits, so that the series' unit does not matter."""

    @abstractmethod
    def distance(self, groups: Ints32, shape: Shape) -> Floats:
        """Between the two sides of each group."""

    def score(self, groups: Ints32, shape: Shape) -> Floats:
        return 1 / (1 + np.fmin(self.distance(groups, shape), np.inf))

    def merit(self, groups: Ints32, shape: Shape) -> Floats:
        with np.errstate(divide="ignore"):
            return np.minimum(np.fmax(-np.log(self.distance(groups, shape)), -TOP_MERIT), TOP_MERIT)


def scaled_series(sides: Sides, threads: int) -> Scaled:
    """Means are as far apart after any one series is taken from all of them; sums are not."""
    values = sides.values
    scale = scale_to_one(max(values.max(), -values.min())) / 2
    sample = values[:: math.ceil(len(values) / _CENTRE_SAMPLE)] * scale
    centre = np.sort(sample, axis=0)[len(sample) // 2] * sides.means
    vectors = np.empty_like(values)

    def fill(part: slice) -> None:
        np.multiply(values[part], scale, out=vectors[part])
        vectors[part] -= centre

    run_blocks(fill, series_blocks(values), threads)
    return Scaled(vectors, scale, centre)


@scan_kernel
def difference(sides: Sides, group: Ints32, n_left: int, scratch: Floats) -> None:
    """The left side less the right, in the first of the two rows of `scratch`.

    Members are added whole, as often as their weight says, and each sum's rounding error is kept.
    So a shared offset, or a huge series on both sides, cancels without a trace.
    """
    for start in range(0, scratch.shape[1], STRETCH):  # which stays in the cache
        _fill_difference(
            sides, group, n_left, start, scratch[0, start : start + STRETCH], scratch[1]
        )


@inlined
def _fill_difference(
    sides: Sides, group: Ints32, n_left: int, start: int, totals: Floats, lost: Floats
) -> None:
    n_right = len(group) - n_left
    for row in range(len(totals)):
        totals[row] = lost[row] = 0.0
    for place in range(len(group)):
        member, sign = sides.values[group[place], start:], (1 if place < n_left else -1) / _HEADROOM
        for _ in range(1 if not sides.means else n_right if place < n_left else n_left):
            for row in range(len(totals)):
                before, term = totals[row], sign * member[row]
                totals[row] = before + term
                taken = totals[row] - before
                lost[row] += (before - (totals[row] - taken)) + (term - taken)
    factor = _HEADROOM / (n_left * n_right if sides.means else 1)
    for row in range(len(totals)):
        totals[row] = (totals[row] + lost[row]) * factor


@inlined
def merit_at(distance: float) -> float:
    """A distance that overflowed is as good as infinite."""
    return min(-math.log(distance), TOP_MERIT) if distance < np.inf else -TOP_MERIT


class Euclidean(DistanceMeasure, Refreshable):
    """The similarity 1 / (1 + the Euclidean distance between two sides)."""

    def __init__(self, values: Floats, query: Query, resources: Resources) -> None:
        self._sides = Sides(values, query.combine == "mean")
        self._scaled = scaled_series(self._sides, resources.threads)
        # Not of the scaled series: their centre would let other series touch a group's last bits.
        products = lazy_products(values, resources, apart=self._sides.means)
        self._stand_on(Spaces(self._scaled.vectors, resources), products, resources)

    def distance(self, groups: Ints32, shape: Shape) -> Floats:
        distances, scratch = np.empty(len(groups)), np.empty((2, self._sides.values.shape[1]))
        _euclidean_distances(self._products, self._sides, groups, shape.left, scratch, distances)
        return distances

    def bounds(self, nodes: Ints32, shape: Shape, extremes: Extremes) -> tuple[Floats, Floats]:
        limits = np.empty((2, len(nodes)))
        error, scale = self._spaces.plain.error, self._scaled.scale
        _euclidean_bounds(extremes, error, self._sides.means, scale, nodes, shape.left, limits)
        return limits[0], limits[1]

    def affinity(self, series: Ints32) -> Floats32:
        return 2 * self.pairs[series] - self.own - self.own[series, None]

    def grower(self, request: GrowerRequest) -> Grower | None:
        if request.cut <= -TOP_MERIT:
            return None
        geometry = Geometry.BALL_OF_MEANS if self._sides.means else Geometry.BALL_OF_SUMS
        return quadratic_grower(self._spaces, geometry, self.reach, request)

    def reach(self, cuts: Floats) -> Floats:
        """The squared distance between two sides' vectors at which each cut is still reached."""
        return self._scaled.distances(cuts) ** 2 + UNDERFLOW

    def slide(self, values: Floats, error: float) -> bool:
        centre, middle = self._scaled.centre, float(np.sort(values[:, -1])[len(values) // 2])
        centre[:] = np.append(centre[1:], middle * self._sides.means * self._scaled.scale)
        return super().slide(values, error)

    def _take(self, series: Ints | slice, values: Floats) -> bool:
        scaled = self._scaled
        if max(values.max(), -values.min()) > 0.5 / scaled.scale:
            return False
        self._sides.values[series] = values
        scaled.vectors[series] = values * scaled.scale - scaled.centre
        return True


@scan_kernel
def _euclidean_distances(
    products: Products,
    sides: Sides,
    groups: Ints32,
    n_left: int,
    scratch: Floats,
    distances: Floats,
) -> None:
    x, y = _weights(sides.means, n_left, groups.shape[1] - n_left)
    for at in range(len(groups)):
        left, right = groups[at, :n_left], groups[at, n_left:]
        xx, x_terms = side_product(products, left, left)
        xy, cross_terms = side_product(products, left, right)
        yy, y_terms = side_product(products, right, right)
        square = x * x * xx - 2 * x * y * xy + y * y * yy
        terms = x * x * x_terms + 2 * x * y * cross_terms + y * y * y_terms
        if square > LOST_DIGITS * terms + _LEAST_SQUARE:
            distances[at] = math.sqrt(square)
        else:
            difference(sides, groups[at], n_left, scratch)
            distances[at] = math.sqrt(dot(scratch[0], scratch[0]))


@scan_kernel
def _euclidean_bounds(
    extremes: Extremes,
    error: float,
    means: bool,
    scale: float,
    nodes: Ints32,
    n_left: int,
    limits: Floats,
) -> None:
    size = nodes.shape[1]
    x, y = _weights(means, n_left, size - n_left)
    for at in range(len(nodes)):
        xx_low, xy_low, yy_low = pair_sums(extremes.low, nodes[at], n_left)
        xx_high, xy_high, yy_high = pair_sums(extremes.high, nodes[at], n_left)
        least = 2 * (x * x * xx_low - x * y * xy_high + y * y * yy_low) - UNDERFLOW
        most = 2 * (x * x * xx_high - x * y * xy_low + y * y * yy_high) + UNDERFLOW
        for place in range(size):
            weight, node = x * x if place < n_left else y * y, nodes[at, place]
            least += weight * (extremes.own_low[node] - size * error * extremes.own_high[node])
            most += weight * extremes.own_high[node] * (1 + size * error)
        limits[0, at] = merit_at(math.sqrt(most) / scale)
        limits[1, at] = TOP_MERIT if least <= 0 else -math.log(math.sqrt(least)) + math.log(scale)


@scan_kernel
def _weights(means: bool, n_left: int, n_right: int) -> tuple[float, float]:
    return (1 / n_left, 1 / n_right) if means else (1.0, 1.0)


class Manhattan(DistanceMeasure):
    """The similarity 1 / (1 + the sum of absolute differences between two sides)."""

    def __init__(self, values: Floats, query: Query, resources: Resources) -> None:
        self._sides = Sides(values, query.combine == "mean")
        scaled = scaled_series(self._sides, resources.threads)
        self._metric = city_block_metric(scaled.vectors, self._sides.means, resources)
        self._scaled = scaled._replace(vectors=np.empty((0, 0)))
        self.pairs, self.own = self._metric.pairs, self._metric.lengths

    def distance(self, groups: Ints32, shape: Shape) -> Floats:
        distances, scratch = np.empty(len(groups)), np.empty((2, self._sides.values.shape[1]))
        _manhattan_distances(self._sides, groups, shape.left, scratch, distances)
        return distances

    def keep_only_scoring(self) -> None:
        super().keep_only_scoring()
        del self._metric

    def bounds(self, nodes: Ints32, shape: Shape, extremes: Extremes) -> tuple[Floats, Floats]:
        limits = np.empty((2, len(nodes)))
        error, scale = self._metric.error, self._scaled.scale
        _manhattan_bounds(extremes, error, self._sides.means, scale, nodes, shape.left, limits)
        return limits[0], limits[1]

    def affinity(self, series: Ints32) -> Floats32:
        return -self.pairs[series]

    def grower(self, request: GrowerRequest) -> Grower | None:
        if request.cut <= -TOP_MERIT:
            return None
        return TriangleGrower(self._metric, request.shape, self._scaled.distances)


@scan_kernel
def _manhattan_distances(
    sides: Sides, groups: Ints32, n_left: int, scratch: Floats, distances: Floats
) -> None:
    for at in range(len(groups)):
        difference(sides, groups[at], n_left, scratch)
        distances[at] = _length(scratch[0])


@scan_kernel(fastmath={"reassoc"})
def _length(gap: Floats) -> float:
    total = 0.0
    for row in range(len(gap)):
        total += abs(gap[row])
    return total


@scan_kernel
def _manhattan_bounds(
    extremes: Extremes,
    error: float,
    means: bool,
    scale: float,
    nodes: Ints32,
    n_left: int,
    limits: Floats,
) -> None:
    """By the triangle inequality. Sums are means too, once zeros make their sides equally long."""
    low, high, _, own_high = extremes
    size = nodes.shape[1]
    n_right = size - n_left
    x, y = (n_left, n_right) if means else (max(n_left, n_right), max(n_left, n_right))
    for at in range(len(nodes)):
        row = nodes[at]
        least, most, slack = 0.0, 0.0, UNDERFLOW
        for i in range(size):
            slack += 2 * error * own_high[row[i]]
            most += own_high[row[i]] * (y - n_right if i < n_left else x - n_left) / (x * y)
        for i in range(n_left):
            # A side's mean is within a member's mean distance to the side of that member.
            from_left = _spread(high, own_high, row[:n_left], i, x)
            for j in range(n_right):
                from_right = _spread(high, own_high, row[n_left:], j, y)
                gap = low[row[i], row[n_left + j]] - from_left - from_right
                least = gap if gap > least or math.isnan(gap) else least
                most += high[row[i], row[n_left + j]] / (x * y)
        stretch = (1 if means else x) / scale
        limits[0, at] = merit_at((most + slack) * stretch)
        limits[1, at] = (
            TOP_MERIT if least <= slack else -math.log(least - slack) - math.log(stretch)
        )


@inlined
def _spread(high: Floats32, own_high: Floats32, side: Ints32, place: int, padded: int) -> float:
    total = (padded - len(side)) * own_high[side[place]]
    for other in range(len(side)):
        total += high[side[place], side[other]] if other != place else 0.0
    return total / padded
