"""Multipole: 1 less the smallest eigenvalue of a set's correlation matrix."""

import math

import numpy as np

from codep_cli.arrays import Floats, Floats32, Ints32
from codep_cli.jit import inlined, scan_kernel
from codep_cli.search.anchors.scanning import Grower, GrowerRequest
from codep_cli.search.anchors.schur import SchurGrower
from codep_cli.search.query import Shape
from codep_cli.search.scores.measure import CorrelationMatrixMeasure, Extremes
from codep_cli.search.scores.products import Products, fill_middle, fill_products

_SWEEPS = 30  # Jacobi's method converges quadratically, in under ten


class Multipole(CorrelationMatrixMeasure):
    """One less the smallest eigenvalue of a set's correlation matrix."""

    def score(self, groups: Ints32, shape: Shape) -> Floats:
        scores = np.empty(len(groups))
        _score(self._products, groups, np.empty((shape.size, shape.size)), scores)
        return scores

    def weights(self, groups: Ints32) -> Floats:
        """The mix of the standardised members that varies least, with its first weight positive."""
        matrices = np.empty((len(groups), groups.shape[1], groups.shape[1]))
        _correlations(self._products, groups, matrices)
        mixes = np.linalg.eigh(matrices)[1][:, :, 0]
        return mixes * np.where(mixes[:, :1] < 0, -1, 1)

    def bounds(self, nodes: Ints32, shape: Shape, extremes: Extremes) -> tuple[Floats, Floats]:
        limits, scratch = np.empty((2, len(nodes))), np.empty((shape.size, shape.size))
        _bound(extremes.low, extremes.high, self._spaces.plain.error, nodes, scratch, limits)
        return limits[0], limits[1]

    def grower(self, request: GrowerRequest) -> Grower | None:
        return SchurGrower(self._spaces, request) if request.cut > 0 else None


@scan_kernel
def _correlations(products: Products, groups: Ints32, matrices: Floats) -> None:
    for at in range(len(groups)):
        fill_products(products, groups[at], matrices[at])


@scan_kernel
def _score(products: Products, groups: Ints32, matrix: Floats, scores: Floats) -> None:
    for at in range(len(groups)):
        fill_products(products, groups[at], matrix)
        scores[at] = max(0.0, min(1.0, 1 - _smallest_eigenvalue(matrix, 1e-32)))


@scan_kernel
def _bound(
    low: Floats32, high: Floats32, error: float, nodes: Ints32, matrix: Floats, limits: Floats
) -> None:
    """No eigenvalue moves from that of the middle matrix by more than the norm of the change."""
    size = nodes.shape[1]
    for at in range(len(nodes)):
        change = fill_middle(low, high, error, nodes[at], matrix) + 1e-6
        if math.isnan(change):
            limits[0, at] = limits[1, at] = np.nan
            continue
        strongest = 0.0
        for i in range(size):
            for j in range(i):
                a, b = nodes[at, i], nodes[at, j]
                strongest = max(strongest, low[a, b] - error, -high[a, b] - error)
        if size < 4:
            middle = _of_three(matrix[1, 0], matrix[-1, 0] * (size - 2), matrix[-1, 1] * (size - 2))
        else:
            middle = 1 - _smallest_eigenvalue(matrix, 1e-14)
        limits[0, at], limits[1, at] = max(middle - change, strongest), min(middle + change, 1.0)


@inlined
def _of_three(a: float, b: float, c: float) -> float:
    """The score from three correlations, as the root of a cubic: right to about 1e-8."""
    radius = math.sqrt((a * a + b * b + c * c) / 3)
    cosine = max(-1.0, min(1.0, a * b * c / (radius * radius * radius))) if radius > 1e-9 else 0.0
    return -2 * radius * math.cos((math.acos(cosine) + 2 * math.pi) / 3)


@scan_kernel
def _smallest_eigenvalue(matrix: Floats, negligible: float) -> float:
    """By Jacobi rotations, until no entry off the diagonal has a square above `negligible`.

    This overwrites the matrix. For a handful of rows it is several times faster than LAPACK.
    """
    size = len(matrix)
    for _ in range(_SWEEPS):
        rotated = False
        for p in range(size):
            for q in range(p + 1, size):
                off = matrix[p, q]
                if off * off <= negligible:
                    continue
                rotated = True
                gap = (matrix[q, q] - matrix[p, p]) / 2
                tangent = off / (gap + math.copysign(math.sqrt(gap * gap + off * off), gap))
                cosine = 1 / math.sqrt(1 + tangent * tangent)
                for r in range(size):
                    if r != p and r != q:
                        x, y = matrix[r, p], matrix[r, q]
                        matrix[r, p] = matrix[p, r] = cosine * (x - tangent * y)
                        matrix[r, q] = matrix[q, r] = cosine * (y + tangent * x)
                matrix[p, p] -= tangent * off
                matrix[q, q] += tangent * off
                matrix[p, q] = matrix[q, p] = 0.0
        if not rotated:
            break
    smallest = matrix[0, 0]
    for p in range(1, size):
        smallest = min(smallest, matrix[p, p])
    return smallest
