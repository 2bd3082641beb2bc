"""The hierarchical clustering of a square."""

from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np
import polars as pl

from codep_cli.arrays import Floats, Ints
from codep_cli.errors import DataError
from codep_cli.pairs.squares.square import Square
from codep_cli.series.standardise import scale_to_one

BYTES_PER_CELL = 8  # half a square of distances, and SciPy's copy of it


class Dendrogram(NamedTuple):
    """The hierarchical clustering of a square, in SciPy's linkage format."""

    linkage: Floats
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


def grow_tree(square: Square, as_distance: Callable[[Floats], Floats], method: str) -> Dendrogram:
    from scipy.cluster.hierarchy import leaves_list, linkage

    values, count = square.values, len(square.names)
    kept = square.without_empty_cells()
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
    return Dendrogram(merges, leaves, left_out, np.concatenate([kept[drawn], rest]), drawn)
