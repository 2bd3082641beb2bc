"""Inner products of every pair of series."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from codep_cli.scheduling.blocks import run_blocks, spans

_TILE = 384  # series; fixed, so that no bit of the result depends on the number of threads
STRETCH = 2048  # rows summed by one product, which keeps the rounding error small in long series


def gram(units: NDArray[Any], dtype: DTypeLike, threads: int) -> NDArray[Any]:
    """`units @ units.T`, exactly symmetric and computed in `dtype`."""
    vectors = np.ascontiguousarray(units, dtype)
    products = np.empty((len(vectors), len(vectors)), dtype)
    first, *later = spans(vectors.shape[1], STRETCH)

    def fill(tile: tuple[slice, slice]) -> None:
        down, across = tile
        block = np.matmul(vectors[down, first], vectors[across, first].T, out=products[tile])
        for stretch in later:
            block += vectors[down, stretch] @ vectors[across, stretch].T
        # NumPy mirrors a tile on the diagonal itself: it sees an array times its own transpose.
        if down != across:
            products[across, down] = block.T

    sides = spans(len(vectors), _TILE)
    tiles = [(down, across) for i, down in enumerate(sides) for across in sides[i + 1 :]]
    run_blocks(fill, tiles + [(side, side) for side in sides], threads)
    return products


def gram_error(n_rows: int, dtype: DTypeLike) -> float:
    """The most that an entry can be off, as a share of the product of its two vectors' lengths."""
    roundings = min(n_rows, STRETCH) + n_rows // STRETCH + 3
    return 1.01 * roundings * float(np.spacing(np.ones((), dtype))) / 2
