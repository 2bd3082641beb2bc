"""`--neighbours`: each asset's nearest others, found without holding the square."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from codep_cli.arrays import Ints
from codep_cli.jit import scan_kernel
from codep_cli.pairs.listing import ROWS_PER_BATCH
from codep_cli.pairs.ranking import IGNORED_BITS
from codep_cli.pairs.scan import Scan
from codep_cli.scheduling.blocks import spans

BYTES_PER_NEIGHBOUR = 24

_NOBODY = np.iinfo(np.int64).max
_KEY, _ASSET, _BITS = range(3)


def nearest(scan: Scan, count: int) -> Ints:
    """Assets × `count` × (key, neighbour, the distance's bits), each asset's in no order."""
    heaps = np.full((len(scan.source.names), count, 3), _NOBODY)
    worst = np.full(len(heaps), _NOBODY)
    for tile in scan.tiles():
        bits = np.ascontiguousarray(tile.values).view(np.int64)
        _offer_block(bits, tile.block.top, tile.block.left, heaps, worst)
    return heaps


def neighbour_frames(heaps: Ints, names: pl.Series) -> Iterator[pl.DataFrame]:
    """Nearest first, and ties in the order of the assets."""
    for part in spans(len(heaps), max(1, ROWS_PER_BATCH // heaps.shape[1])):
        order = np.lexsort((heaps[part, :, _ASSET], heaps[part, :, _KEY]))
        ranked = np.take_along_axis(heaps[part], order[:, :, None], axis=1)
        assets, ranks = np.nonzero(ranked[:, :, _KEY] != _NOBODY)
        yield pl.DataFrame(
            {
                "asset": names.gather(assets + part.start),
                "rank": ranks + 1,
                "neighbour": names.gather(ranked[assets, ranks, _ASSET]),
                "distance": ranked[assets, ranks, _BITS].view(np.float64),
            }
        )


@scan_kernel
def _offer_block(bits: Ints, top: int, left: int, heaps: Ints, worst: Ints) -> None:
    """As integers, distances keep their order, and NaN lies beyond infinity or below 0."""
    for i in range(len(bits)):
        for j in range(i + 1 if top == left else 0, bits.shape[1]):
            if 0 <= bits[i, j] < 0x7FF0000000000000:
                key = (bits[i, j] + (1 << IGNORED_BITS - 1)) >> IGNORED_BITS
                for asset, other in ((top + i, left + j), (left + j, top + i)):
                    # Every asset meets the others in their order, so a tie never displaces one.
                    if key < worst[asset]:
                        _replace_worst(heaps[asset], key, other, bits[i, j])
                        worst[asset] = heaps[asset, 0, _KEY]


@scan_kernel
def _replace_worst(heap: Ints, key: int, other: int, bits: int) -> None:
    at = 0
    while 2 * at + 1 < len(heap):
        child = 2 * at + 1
        if child + 1 < len(heap) and _is_worse(heap[child + 1], heap[child, 0], heap[child, 1]):
            child += 1
        if not _is_worse(heap[child], key, other):
            break
        for part in range(3):
            heap[at, part] = heap[child, part]
        at = child
    heap[at, _KEY], heap[at, _ASSET], heap[at, _BITS] = key, other, bits


@scan_kernel
def _is_worse(entry: Ints, key: int, other: int) -> bool:
    return bool(entry[_KEY] > key or (entry[_KEY] == key and entry[_ASSET] > other))
