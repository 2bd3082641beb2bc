"""Signed queries search twice the series: member 2i is series i, and 2i + 1 its mirror image."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from codep_cli.arrays import Floats, Floats32


def with_mirrors(vectors: Floats) -> Floats:
    return np.stack([vectors, -vectors], axis=1).reshape(2 * len(vectors), -1)


def mirrored_products(products: Floats32) -> Floats32:
    """The products among members, from those of their series, so that a flip changes no bit."""
    height, width = products.shape
    doubled = np.empty((height, 2, width, 2), np.float32)
    doubled[:, 0, :, 0] = products
    np.negative(products, out=doubled[:, 0, :, 1])
    np.negative(doubled[:, 0], out=doubled[:, 1])
    return doubled.reshape(2 * height, 2 * width)


def series_and_signs(members: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Each member's series, and its sign as 1 or −1. Padding of −1 stays −1, with a sign of 0."""
    return members >> 1, np.where(members < 0, 0, 1 - 2 * (members & 1))
