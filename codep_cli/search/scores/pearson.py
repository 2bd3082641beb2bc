"""Pearson and Spearman: the correlation between the means of two sides."""

import math

import numpy as np

from codep_cli.arrays import Floats, Floats32, Ints, Ints32
from codep_cli.jit import dot, scan_kernel
from codep_cli.runtime.resources import Resources
from codep_cli.search.anchors.forms import Geometry
from codep_cli.search.anchors.quadratic_grower import quadratic_grower
from codep_cli.search.anchors.scanning import Grower, GrowerRequest
from codep_cli.search.anchors.spaces import Spaces
from codep_cli.search.query import Query, Shape
from codep_cli.search.scores.measure import Extremes, Refreshable
from codep_cli.search.scores.products import (
    Products,
    lazy_products,
    pair_sums,
    side_product,
    sum_side,
)
from codep_cli.search.tolerances import LOST_DIGITS, SHORTEST_SIDE
from codep_cli.series.standardise import average_ranks, unit_vectors

_LEAST_ANCHORED = 0.01  # below it the cone around an anchor is nearly the whole half-space


class Pearson(Refreshable):
    """The correlation between the means of two sides' standardised series."""

    def __init__(self, values: Floats, query: Query, resources: Resources) -> None:
        units = unit_vectors(values, resources.threads)
        spaces = Spaces(units, resources, signed=query.signed, units=True)
        self._stand_on(spaces, lazy_products(spaces.vectors, resources), resources)

    def score(self, groups: Ints32, shape: Shape) -> Floats:
        return correlations(self._products, groups, shape.left)

    def bounds(self, nodes: Ints32, shape: Shape, extremes: Extremes) -> tuple[Floats, Floats]:
        lower, upper = np.empty((2, len(nodes)))
        error = self._spaces.plain.error
        _bound(extremes.low, extremes.high, error, nodes, shape.left, lower, upper)
        return lower, upper

    def affinity(self, series: Ints32) -> Floats32:
        return self.pairs[series]

    def grower(self, request: GrowerRequest) -> Grower | None:
        if request.cut < _LEAST_ANCHORED:
            return None
        return quadratic_grower(self._spaces, Geometry.CONE, _squared_sine, request)

    def _take(self, series: Ints | slice, values: Floats) -> bool:
        self._spaces.vectors[series] = unit_vectors(values)
        return True


class Spearman(Pearson):
    """`Pearson` on each series' average ranks."""

    def __init__(self, values: Floats, query: Query, resources: Resources) -> None:
        super().__init__(average_ranks(values, resources.threads), query, resources)

    def _take(self, series: Ints | slice, values: Floats) -> bool:
        return super()._take(series, average_ranks(values))


def correlations(products: Products, groups: Ints32, n_left: int) -> Floats:
    scores, sums = np.empty(len(groups)), np.empty((2, products.vectors.shape[1]))
    _score(products, groups, n_left, sums, scores)
    return scores


def _squared_sine(cuts: Floats) -> Floats:
    return 1 - np.minimum(cuts, 1) ** 2


@scan_kernel(interpretable=True)
def _score(products: Products, groups: Ints32, n_left: int, sums: Floats, scores: Floats) -> None:
    for at in range(len(groups)):
        left, right = groups[at, :n_left], groups[at, n_left:]
        xx, x_terms = side_product(products, left, left)
        yy, y_terms = side_product(products, right, right)
        if xx < LOST_DIGITS * x_terms or yy < LOST_DIGITS * y_terms:
            sum_side(products.vectors, left, sums[0])
            sum_side(products.vectors, right, sums[1])
            xx, xy, yy = dot(sums[0], sums[0]), dot(sums[0], sums[1]), dot(sums[1], sums[1])
        else:
            xy = side_product(products, left, right)[0]
        if min(xx, yy) < SHORTEST_SIDE * SHORTEST_SIDE:
            scores[at] = np.nan
        else:
            scores[at] = max(-1.0, min(1.0, xy / math.sqrt(xx * yy)))


@scan_kernel(interpretable=True)
def _bound(
    low: Floats32,
    high: Floats32,
    error: float,
    nodes: Ints32,
    n_left: int,
    lower: Floats,
    upper: Floats,
) -> None:
    n_right = nodes.shape[1] - n_left
    x_error, y_error = error * n_left * (n_left - 1), error * n_right * (n_right - 1)
    for at in range(len(nodes)):
        xx_low, xy_low, yy_low = pair_sums(low, nodes[at], n_left)
        xx_high, xy_high, yy_high = pair_sums(high, nodes[at], n_left)
        xy_low -= error * n_left * n_right
        xy_high += error * n_left * n_right
        xx, yy = n_left + 2 * xx_low - x_error, n_right + 2 * yy_low - y_error
        shortest = math.sqrt(xx * yy) if xx > 0 and yy > 0 else 0.0
        longest = math.sqrt((n_left + 2 * xx_high + x_error) * (n_right + 2 * yy_high + y_error))
        lower[at] = xy_low / (longest if xy_low > 0 else shortest) if shortest else -np.inf
        if math.isnan(longest + xy_high):
            upper[at] = np.nan
        elif xy_high < 0:
            upper[at] = xy_high / longest
        else:
            upper[at] = xy_high / shortest if xy_high < shortest else 1.0
