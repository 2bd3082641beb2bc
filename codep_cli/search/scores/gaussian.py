"""Higher-order information among normal scores: total correlation, redundancy and synergy."""

import math
from functools import cache

import numpy as np
from scipy.special import digamma, ndtri

from codep_cli.arrays import Floats, Floats32, Ints32
from codep_cli.jit import inlined, scan_kernel
from codep_cli.runtime.paging import is_paged, new_square, store
from codep_cli.runtime.resources import Resources
from codep_cli.search.anchors.determinants import (
    CORRELATION_ERROR,
    DeterminantGrower,
    Information,
    sweep,
)
from codep_cli.search.anchors.scanning import Grower, GrowerRequest, scan_bytes
from codep_cli.search.query import Query, Shape
from codep_cli.search.scores.measure import Extremes, Measure
from codep_cli.search.scores.products import Products, fill_middle, fill_products, lazy_products
from codep_cli.series.standardise import average_ranks, gram_panels, unit_vectors

_SHRINK = 1 - 1e-10  # of every correlation, so that a copy of a series has a finite score
_PANEL_BYTES = 32e6


class GaussianTotalCorrelation(Measure):
    """−½ ln det R, less its bias, for the correlations R of the members' normal scores."""

    kind, floors_pay = Information.TOTAL, False

    def __init__(self, values: Floats, query: Query, resources: Resources) -> None:
        (n_series, self._n_rows), threads = values.shape, resources.threads
        by_half_rank = ndtri(np.arange(2 * self._n_rows + 1) / (2 * self._n_rows + 2))
        scores = by_half_rank[(2 * average_ranks(values, threads)).astype(np.intp)]
        units = unit_vectors(scores, threads)
        self._products, self.own = lazy_products(units, resources), np.ones(n_series, np.float32)
        # Rounded only at the end: float32 sums would blur the small scores of weak relations.
        self.pairs = new_square(n_series, resources, scan_bytes(n_series, threads))
        for top, left, panel in gram_panels(units, _PANEL_BYTES, threads):
            if is_paged(self.pairs):
                store(self.pairs, top, left, panel.astype(np.float32))
            else:
                self.pairs[top : top + len(panel), left : left + panel.shape[1]] = panel

    def score(self, groups: Ints32, shape: Shape) -> Floats:
        scores = np.zeros(len(groups))
        if shape.size == 2 and self.kind != Information.TOTAL:
            return scores
        _score(self._products, groups, int(self.kind), np.empty((shape.size,) * 2), scores)
        return scores - _bias(self.kind, shape.size, self._n_rows)

    def forget_products(self) -> None:
        self._products = self._products.without_memo()

    def bounds(self, nodes: Ints32, shape: Shape, extremes: Extremes) -> tuple[Floats, Floats]:
        limits, scratch = np.empty((2, len(nodes))), np.empty((shape.size, shape.size))
        _bound(extremes.low, extremes.high, nodes, int(self.kind), scratch, limits)
        limits -= _bias(self.kind, shape.size, self._n_rows)
        return limits[0], limits[1]

    def affinity(self, series: Ints32) -> Floats32:
        return np.abs(self.pairs[series])

    def grower(self, request: GrowerRequest) -> Grower | None:
        size = request.shape.size
        bias = _bias(self.kind, size, self._n_rows)
        return DeterminantGrower(self.pairs, self.kind, size, lambda cuts: cuts + bias)


class Redundancy(GaussianTotalCorrelation):
    """The O-information: −ln det R − ½ Σ ln (R⁻¹)ᵢᵢ, less its bias."""

    kind = Information.REDUNDANCY


class Synergy(GaussianTotalCorrelation):
    """The negative of the O-information."""

    kind = Information.SYNERGY


@cache
def _bias(kind: Information, size: int, n_rows: int) -> float:
    """The mean score of independent Gaussian series; NaN if the rows are too few."""
    if n_rows <= size:
        return math.nan

    def entropy(count: int) -> float:  # but for a multiple of the count, which cancels
        return float(digamma((n_rows - np.arange(1, count + 1)) / 2).sum()) / 2

    if kind == Information.TOTAL:
        return size * entropy(1) - entropy(size)
    omega = (size - 2) * entropy(size) + size * (entropy(1) - entropy(size - 1))
    return omega if kind == Information.REDUNDANCY else -omega


@inlined
def _logarithms(matrix: Floats) -> tuple[float, float]:
    """−ln det R, and Σ ln (R⁻¹)ᵢᵢ. Both fall as R rises in the order of definiteness."""
    determinant, product = sweep(matrix, 0), 1.0
    if not determinant > 0:
        return np.inf, np.inf
    for i in range(len(matrix)):
        product *= -matrix[i, i]
    return -math.log(determinant), math.log(product)


@inlined
def _information(kind: int, more: tuple[float, float], less: tuple[float, float]) -> float:
    """What adds to the score is taken from `more`, and what takes from it from `less`."""
    if kind == Information.TOTAL:
        return more[0] / 2
    return more[0] - less[1] / 2 if kind == Information.REDUNDANCY else more[1] / 2 - less[0]


@scan_kernel
def _score(products: Products, groups: Ints32, kind: int, matrix: Floats, scores: Floats) -> None:
    for at in range(len(groups)):
        fill_products(products, groups[at], matrix)
        for i in range(len(matrix)):
            for j in range(len(matrix)):
                matrix[i, j] = matrix[i, j] * _SHRINK if i != j else 1.0
        logarithms = _logarithms(matrix)
        scores[at] = _information(kind, logarithms, logarithms)


@scan_kernel
def _bound(
    low: Floats32, high: Floats32, nodes: Ints32, kind: int, matrix: Floats, limits: Floats
) -> None:
    for at in range(len(nodes)):
        change = fill_middle(low, high, CORRELATION_ERROR, nodes[at], matrix)
        if math.isnan(change):
            limits[0, at] = limits[1, at] = np.nan
            continue
        for i in range(len(matrix)):
            matrix[i, i] += change
        least = _logarithms(matrix)
        fill_middle(low, high, CORRELATION_ERROR, nodes[at], matrix)
        for i in range(len(matrix)):
            matrix[i, i] -= change
        most = _logarithms(matrix)
        limits[0, at] = _information(kind, least, most) - 1e-6
        limits[1, at] = _information(kind, most, least) + 1e-6
