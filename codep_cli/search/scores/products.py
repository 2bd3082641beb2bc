"""Inner products for the measures that are built on them: exact ones, and sums of their bounds."""

import math
from typing import NamedTuple

import numpy as np

from codep_cli.arrays import Floats, Floats32, Ints32
from codep_cli.jit import dot, inlined, scan_kernel, squared, summed
from codep_cli.runtime.resources import Resources

_LARGEST_MEMO = 128e6  # bytes; in a larger one, few products would be asked for twice


class Products(NamedTuple):
    """Float64 products, each computed on first use. Threads can only race to store equal values."""

    vectors: Floats
    memo: Floats  # the lower triangle, 0 where unknown; empty when it would not fit
    # Whether minus half the squared distance stands in for each product. In a combination whose
    # weights sum to 0 the two come to the same, and a distance loses no digits to an offset.
    apart: bool

    def without_memo(self) -> "Products":
        return self._replace(memo=np.empty(0))


def lazy_products(vectors: Floats, resources: Resources, *, apart: bool = False) -> Products:
    size = len(vectors) * (len(vectors) + 1) // 2
    fits = 8 * size <= min(_LARGEST_MEMO, resources.spare() / 8)
    return Products(vectors, np.zeros(size if fits else 0), apart)


@scan_kernel
def product(products: Products, a: int, b: int) -> float:
    memo = products.memo
    if len(memo) == 0:
        return _fresh_product(products, a, b)
    slot = np.int64(max(a, b)) * (max(a, b) + 1) // 2 + min(a, b)
    if memo[slot] == 0:
        memo[slot] = _fresh_product(products, a, b)
    return memo[slot]


@scan_kernel
def _fresh_product(products: Products, a: int, b: int) -> float:
    x, y = products.vectors[a], products.vectors[b]
    if not products.apart:
        return dot(x, y)
    return -_squared_distance(x, y) / 2 if a != b else -0.0


@summed
def _squared_distance(x: float, y: float) -> float:
    return (x - y) * (x - y)


@scan_kernel
def side_product(products: Products, xs: Ints32, ys: Ints32) -> tuple[float, float]:
    """The product of two sides' sums, and the summed magnitudes of its terms."""
    total, magnitude = 0.0, 0.0
    for x in xs:
        for y in ys:
            term = product(products, x, y)
            total += term
            magnitude += abs(term)
    return total, magnitude


@scan_kernel
def sum_side(vectors: Floats, members: Ints32, total: Floats) -> None:
    for row in range(len(total)):
        total[row] = 0.0
    for member in members:
        for row in range(len(total)):
            total[row] += vectors[member, row]


@inlined
def pair_sums(pairs: Floats32, nodes: Ints32, n_left: int) -> tuple[float, float, float]:
    """Sums of pairwise values: within the left side, across the two, and within the right."""
    left, across, right = 0.0, 0.0, 0.0
    for i in range(len(nodes)):
        for j in range(i + 1, len(nodes)):
            value = pairs[nodes[i], nodes[j]]
            if j < n_left:
                left += value
            elif i < n_left:
                across += value
            else:
                right += value
    return left, across, right


@scan_kernel
def fill_products(products: Products, group: Ints32, matrix: Floats) -> None:
    for i in range(len(group)):
        matrix[i, i] = product(products, group[i], group[i])
        for j in range(i):
            matrix[i, j] = matrix[j, i] = product(products, group[i], group[j])


@inlined
def fill_middle(
    low: Floats32, high: Floats32, error: float, nodes: Ints32, matrix: Floats
) -> float:
    """The correlations midway between their limits. Returns the norm of what they may be off by.

    That is NaN if the nodes hold no group.
    """
    squares, size = 0.0, len(nodes)
    for i in range(size):
        matrix[i, i] = 1.0
        for j in range(i):
            least, most = low[nodes[i], nodes[j]], high[nodes[i], nodes[j]]
            matrix[i, j] = matrix[j, i] = (np.float64(least) + most) / 2
            squares += 2 * squared((most - least) / 2 + error)
    return math.sqrt(squares * (size - 1) / size)
