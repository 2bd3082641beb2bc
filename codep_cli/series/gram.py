"""Inner products of every pair of series."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from codep_cli.scheduling.blocks import run_blocks, spans

_TILE = 384  # series; fixed, so that no bit of the result depends on the number of threads
STRETCH = 2048  # rows summed by one product, which keeps the rounding error small in long series
_MOST_TILES = 12  # along the side of a panel

Array = NDArray[Any]


def fill_gram(vectors: Array, products: Array, threads: int) -> None:
    """`vectors @ vectors.T`, exactly symmetric."""
    _fill(vectors, vectors, products, products, threads)


def gram_panels(vectors: Array, room: float, threads: int) -> Iterator[tuple[int, int, Array]]:
    """The very bits of `fill_gram` in panels, each with its top and left, within `room` bytes.

    A panel is overwritten by the next.
    """
    tiles = int((room / (2 * vectors.itemsize)) ** 0.5 / _TILE)
    side = _TILE * max(1, min(tiles, _MOST_TILES))
    upper, lower = np.empty((2, side, side), vectors.dtype)
    runs = spans(len(vectors), side)
    for first, down in enumerate(runs):
        rows = vectors[down]
        own = upper[: len(rows), : len(rows)]
        fill_gram(rows, own, threads)
        yield down.start, down.start, own
        for across in runs[first + 1 :]:
            columns = vectors[across]
            panel, mirror = upper[: len(rows), : len(columns)], lower[: len(columns), : len(rows)]
            _fill(rows, columns, panel, mirror, threads)
            yield down.start, across.start, panel
            yield across.start, down.start, mirror


def _fill(rows: Array, columns: Array, products: Array, mirror: Array, threads: int) -> None:
    first, *later = spans(rows.shape[1], STRETCH)
    symmetric = rows is columns

    def fill(tile: tuple[slice, slice]) -> None:
        down, across = tile
        block = np.matmul(rows[down, first], columns[across, first].T, out=products[tile])
        for stretch in later:
            block += rows[down, stretch] @ columns[across, stretch].T
        # NumPy mirrors a tile on the diagonal itself: it sees an array times its own transpose.
        if down != across or not symmetric:
            mirror[across, down] = block.T

    downs, acrosses = spans(len(rows), _TILE), spans(len(columns), _TILE)
    tiles = [(d, a) for i, d in enumerate(downs) for a in acrosses[(i + 1) * symmetric :]]
    run_blocks(fill, tiles + [(side, side) for side in downs] * symmetric, threads)


def gram_error(n_rows: int, dtype: DTypeLike) -> float:
    """The most that an entry can be off, as a share of the product of its two vectors' lengths."""
    roundings = min(n_rows, STRETCH) + n_rows // STRETCH + 3
    return 1.01 * roundings * float(np.spacing(np.ones((), dtype))) / 2
