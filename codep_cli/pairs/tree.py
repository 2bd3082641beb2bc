"""Hierarchical clustering of a square that may have empty cells."""

from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np
import polars as pl

from codep_cli.arrays import Floats, Ints
from codep_cli.errors import DataError
from codep_cli.pairs.square import Square
from codep_cli.series.standardise import scale_to_one

BYTES_PER_CELL = 8  # half a square of distances, and SciPy's copy of it


class Tree(NamedTuple):
    linkage: Floats  # SciPy's format
    leaves: list[str]  # the name of each leaf that the linkage numbers
    left_out: list[str]
    order: Ints  # positions in the square: the leaves as they are drawn, then those left out
    drawn: Ints  # the leaves' numbers in that order

    def merges_frame(self) -> pl.DataFrame:
        left, right, distance, size = self.linkage.T
        frame = pl.DataFrame({"left": left, "right": right, "distance": distance, "size": size})
        return frame.with_columns(pl.exclude("distance").cast(pl.Int64))

    def leaves_frame(self) -> pl.DataFrame:
        return pl.DataFrame({"leaf": range(len(self.leaves)), "name": self.leaves})


def grow_tree(square: Square, as_distance: Callable[[Floats], Floats], method: str) -> Tree:
    from scipy.cluster.hierarchy import leaves_list, linkage

    values, count = square.values, len(square.names)
    kept = _without_empty_cells(values) if square.has_empty_cells else np.arange(count)
    if len(kept) < 2:
        raise DataError("There is nothing to cluster: every pair is empty.")
    distances, start = np.empty(len(kept) * (len(kept) - 1) // 2), 0
    for place, item in enumerate(kept[:-1], 1):
        row = as_distance(values[item].take(kept[place:]))
        distances[start : start + len(row)] = row
        start += len(row)
    scale = scale_to_one(distances.max())  # or Ward's squares could leave the range
    distances *= scale
    merges = linkage(distances, cast(Any, method))
    merges[:, 2] /= scale
    drawn = leaves_list(merges).astype(np.int64)
    rest = np.setdiff1d(np.arange(count), kept)
    leaves, left_out = ([square.names[item] for item in items] for items in (kept, rest))
    return Tree(merges, leaves, left_out, np.concatenate([kept[drawn], rest]), drawn)


def _without_empty_cells(values: Floats) -> Ints:
    """Drop the item with the most empty cells, the last of equals, until none is empty."""
    empty = np.array([np.count_nonzero(np.isnan(row)) for row in values])
    while empty.max() > 0:
        worst = len(empty) - 1 - empty[::-1].argmax()
        empty -= np.isnan(values[worst])
        empty[worst] = -1
    return np.flatnonzero(empty == 0)
