"""`--neighbours`: the closest few others of each item, found without holding the square."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from codep_cli.arrays import Floats, Ints32
from codep_cli.jit import inlined, scan_kernel
from codep_cli.pairs.lists.pair_list import ROWS_PER_BATCH, PairList, list_frames
from codep_cli.pairs.lists.ranking import rounded
from codep_cli.pairs.scan import PairScan
from codep_cli.pairs.source import PairSource
from codep_cli.runtime.blocks import spans

_KEY, _OTHER, _VALUE, _SHARED, _LAG = range(5)  # the parts of an entry of a heap

BYTES_PER_NEIGHBOUR = 8 * 5

_Entry = tuple[float, float, float, float, float]


def nearest(scan: PairScan, count: int) -> Floats:
    """A heap of `count` entries for each wanted item, with its farthest on top."""
    source = scan.source
    n_wanted = source.against.n_chosen if source.against else len(source.names)
    heaps = np.full((n_wanted, min(count, len(source.names) - 1), 5), np.inf)
    worst = np.where(np.arange(len(source.names)) < n_wanted, np.inf, -np.inf)
    sign = -1.0 if source.largest_first else 1.0
    for block, values, shared, lags in scan.tiles():
        cells = np.require(values, np.float64, ["C", "W"]), np.require(shared, np.int32, ["C", "W"])
        corner = block.top, block.left
        _offer_block(*cells, lags, corner, sign, source.any_size, heaps, worst)
    return heaps


def neighbour_frames(heaps: Floats, source: PairSource) -> Iterator[pl.DataFrame]:
    """Nearest first, and ties in the order of the items."""
    for part in spans(len(heaps), ROWS_PER_BATCH // heaps.shape[1]):
        order = np.lexsort((heaps[part, :, _OTHER], heaps[part, :, _KEY]))
        ranked = np.take_along_axis(heaps[part], order[:, :, None], axis=1)
        owners, ranks = np.nonzero(np.isfinite(ranked[:, :, _OTHER]))
        found = ranked[owners, ranks].T
        others, shared, lags = found[[_OTHER, _SHARED, _LAG]].astype(np.int32)
        owners = (part.start + owners).astype(np.int32)
        pairs = PairList(owners, others, found[_VALUE], shared, lags if source.lags else None)
        frame = pl.concat(list_frames([pairs], source)).rename({"a": "name", "b": "neighbour"})
        yield frame.insert_column(1, pl.Series("rank", ranks + 1))


@scan_kernel(interpretable=True)
def _offer_block(
    values: Floats,
    shared: Ints32,
    lags: Ints32 | None,
    corner: tuple[int, int],
    sign: float,
    any_size: bool,
    heaps: Floats,
    worst: Floats,
) -> None:
    top, left = corner
    for i in range(len(values)):
        row, theirs = values[i], worst[left:]
        for j in range(i + 1 if top == left else 0, len(row)):
            # Each item meets the others in their order, so a tie never displaces one.
            if sign * row[j] < max(worst[top + i], theirs[j]):
                key, lag = sign * rounded(row[j], any_size), 0 if lags is None else lags[i, j]
                for item, other, its_lag in ((top + i, left + j, lag), (left + j, top + i, -lag)):
                    if key < worst[item]:
                        heap, count = heaps[item], float(shared[i, j])
                        _replace_worst(heap, (key, float(other), row[j], count, float(its_lag)))
                        worst[item] = heap[0, _KEY]


@inlined
def _replace_worst(heap: Floats, entry: _Entry) -> None:
    at = 0
    while 2 * at + 1 < len(heap):
        child = 2 * at + 1
        if child + 1 < len(heap):
            child += _is_worse(heap[child + 1], heap[child, _KEY], heap[child, _OTHER])
        if not _is_worse(heap[child], entry[_KEY], entry[_OTHER]):
            break
        for part in range(len(entry)):
            heap[at, part] = heap[child, part]
        at = child
    for part in range(len(entry)):
        heap[at, part] = entry[part]


@inlined
def _is_worse(entry: Floats, key: float, other: float) -> bool:
    return bool(entry[_KEY] > key or (entry[_KEY] == key and entry[_OTHER] > other))
