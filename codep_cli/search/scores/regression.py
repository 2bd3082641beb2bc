"""R²: the share of the left series' variance that least squares on the right ones explains."""

import math

import numpy as np

from codep_cli.arrays import Floats, Floats32, Ints32
from codep_cli.jit import inlined, scan_kernel, squared
from codep_cli.search.anchors.determinants import sweep
from codep_cli.search.anchors.scanning import Grower, GrowerRequest
from codep_cli.search.anchors.schur import SchurGrower
from codep_cli.search.query import Shape
from codep_cli.search.scores.measure import CorrelationMatrixMeasure, Extremes
from codep_cli.search.scores.products import Products, fill_middle, fill_products
from codep_cli.search.tolerances import LOST_DIGITS, MOST_INFLATION


class Regression(CorrelationMatrixMeasure):
    """The R² of the left series on the right ones, with an intercept."""

    def score(self, groups: Ints32, shape: Shape) -> Floats:
        return shares_explained(self._products, groups)

    def bounds(self, nodes: Ints32, shape: Shape, extremes: Extremes) -> tuple[Floats, Floats]:
        lower, upper = self._limits(nodes, extremes, 2)
        return lower, upper

    def lower_bounds(self, nodes: Ints32, shape: Shape, extremes: Extremes) -> Floats:
        return self._limits(nodes, extremes, 1)[0]

    def _limits(self, nodes: Ints32, extremes: Extremes, count: int) -> Floats:
        limits, scratch = np.empty((count, len(nodes))), np.empty((nodes.shape[1],) * 2)
        _bound(extremes.low, extremes.high, self._spaces.plain.error, nodes, scratch, limits)
        return limits

    @np.errstate(all="ignore")
    def promise(self, prefixes: Ints32, shape: Shape) -> Floats:
        """What each member would add, by Gram-Schmidt on the products."""
        every, error = np.arange(len(prefixes)), np.float32(self._spaces.plain.error)
        shared, earlier = self.pairs[prefixes[:, 0]], list[Floats32]()
        rests, explained = np.ones_like(shared), 0
        for members in prefixes.T[1:]:
            row = self.pairs[members]
            for before in earlier:
                row -= before[every, members, None] * before
            length = np.sqrt(rests[every, members, None].clip(error))
            row /= length
            own = shared[every, members, None] / length
            shared -= own * row
            rests -= row * row
            earlier, explained = [*earlier, row], explained + own * own
        return explained + shared * shared / (np.abs(rests) + error)

    def grower(self, request: GrowerRequest) -> Grower | None:
        return SchurGrower(self._spaces, request, regresses=True)


def shares_explained(products: Products, groups: Ints32) -> Floats:
    scores = np.empty(len(groups))
    _score(products, groups, np.empty((groups.shape[1],) * 2), scores)
    return scores


@scan_kernel(interpretable=True)
def _score(products: Products, groups: Ints32, matrix: Floats, scores: Floats) -> None:
    for at in range(len(groups)):
        group = groups[at]
        fill_products(products, group, matrix)
        inflation, weights = 0.0 if sweep(matrix, 1) > 0 else np.inf, 0.0
        for i in range(1, len(group)):
            inflation, weights = max(inflation, -matrix[i, i]), weights + squared(matrix[0, i])
        if inflation > MOST_INFLATION:
            scores[at] = np.nan
            continue
        is_blurred = weights * LOST_DIGITS > 1
        rest = _rest(products.vectors, group, matrix[0]) if is_blurred else matrix[0, 0]
        scores[at] = max(0.0, min(1.0, 1 - rest))


@inlined
def _rest(vectors: Floats, group: Ints32, weights: Floats) -> float:
    """The sum of squared residuals, from the series."""
    total = 0.0
    for row in range(vectors.shape[1]):
        residual = vectors[group[0], row]
        for i in range(1, len(group)):
            residual -= weights[i] * vectors[group[i], row]
        total += residual * residual
    return total


@scan_kernel(interpretable=True)
def _bound(
    low: Floats32, high: Floats32, error: float, nodes: Ints32, matrix: Floats, limits: Floats
) -> None:
    """What a regression leaves can only rise with the diagonal of the correlations."""
    for at in range(len(nodes)):
        for side in range(len(limits)):
            change = fill_middle(low, high, error, nodes[at], matrix)
            for i in range(len(matrix)):
                matrix[i, i] += -change if side else change
            if math.isnan(change):
                limits[side, at] = np.nan
            else:
                limits[side, at] = min(1 - matrix[0, 0], 1.0) if sweep(matrix, 1) > 0 else 1.0
