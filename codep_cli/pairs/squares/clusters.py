"""`--clusters`: cuts a tree into clusters, and tells how well each member fits its own."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from codep_cli.arrays import Floats, Ints
from codep_cli.errors import UsageError
from codep_cli.pairs.squares.square import Square
from codep_cli.pairs.squares.tree import Dendrogram
from codep_cli.runtime.blocks import spans
from codep_cli.series.standardise import scale_to_one

_CELLS_AT_ONCE = 1 << 20
# `auto` tries counts up to the larger of the first, and the second times the root of the leaves.
_FEWEST_TRIED, _MOST_TRIED = 20, 1.5
_NEXT_MERGES, _LEAST_FALL = 5, 0.01  # the fall is a share of a height
_WEIGHT_OF_STEP = 0.25  # at 1, the top of the tree wins on real returns: one sector and the rest


class Clusters(NamedTuple):
    """A cut of a tree. Each cluster is a run of the leaves as they are drawn."""

    starts: Ints
    silhouettes: Floats  # of the leaves in that order

    @property
    def sizes(self) -> Ints:
        return np.diff(self.starts, append=len(self.silhouettes))

    def stats(self) -> dict[str, Any]:
        return {
            "clusterSizes": self.sizes.tolist(),
            "meanSilhouette": float(self.silhouettes.mean()),
        }

    def frame(self, names: Sequence[str], order: Ints) -> pl.DataFrame:
        """A row for each name. `order` is the tree's; those that it left out have no cluster."""
        columns = np.full((2, len(names)), np.nan)
        numbers = np.repeat(np.arange(1, len(self.starts) + 1), self.sizes)
        columns[:, order[: len(numbers)]] = numbers, self.silhouettes
        cells = {"name": list(names), "cluster": columns[0], "silhouette": columns[1]}
        return pl.DataFrame(cells, nan_to_null=True).cast({"cluster": pl.Int64})


def cut_tree(
    tree: Dendrogram, square: Square, as_distance: Callable[[Floats], Floats], count: int | str
) -> Clusters:
    """Into `count` clusters, or for `auto` into those that stand apart best."""
    leaves = tree.order[: len(tree.drawn)]
    if isinstance(count, str):
        most = min(len(leaves) // 2, max(_FEWEST_TRIED, int(_MOST_TRIED * math.sqrt(len(leaves)))))
        counts = range(2, max(most, 2) + 1)
    elif count > len(leaves):
        raise UsageError(f"--clusters {count}: the tree has only {len(leaves):,} leaves.")
    else:
        counts = range(count, count + 1)
    borders = cluster_starts(tree.linkage, counts[-1])
    cuts = [Clusters(np.sort(borders[:each]), np.empty(len(leaves))) for each in counts]
    finest, scale = cuts[-1].starts, scale_to_one(tree.linkage[-1, 2])
    for part in spans(len(leaves), _CELLS_AT_ONCE // len(leaves)):
        distances = scale * as_distance(square.values[leaves[part]].take(leaves, axis=1))
        np.fill_diagonal(distances[:, part], 0)
        sums, places = np.add.reduceat(distances, finest, axis=1), np.arange(part.start, part.stop)
        for cut in cuts:
            own_sums = np.add.reduceat(sums, finest.searchsorted(cut.starts), axis=1)
            owners = cut.starts.searchsorted(places, "right") - 1
            cut.silhouettes[part] = _silhouettes(own_sums, owners, cut.sizes)
    return (
        max(cuts, key=partial(_merit, tree.linkage[::-1, 2] * scale)) if len(cuts) > 1 else cuts[0]
    )


def cluster_starts(linkage: Floats, count: int) -> Ints:
    """Where `count` clusters start among the drawn leaves, in the order in which they split off."""
    n_leaves = len(linkage) + 1
    starts, found = {2 * n_leaves - 2: 0}, [0]
    for merge in range(len(linkage) - 1, len(linkage) - count, -1):
        left, right = linkage[merge, :2].astype(int).tolist()
        starts[left] = starts[n_leaves + merge]
        starts[right] = starts[left] + (1 if left < n_leaves else int(linkage[left - n_leaves, 3]))
        found.append(starts[right])
    return np.array(found)


@np.errstate(divide="ignore", invalid="ignore")
def _silhouettes(sums: Floats, owners: Ints, sizes: Ints) -> Floats:
    """From items × clusters of summed distances. One alone in its cluster has 0."""
    own = np.arange(len(sums)), owners
    within, means = sums[own] / (sizes[owners] - 1), sums / sizes
    means[own] = np.inf
    beside = means.min(axis=1)
    return np.nan_to_num((beside - within) / np.maximum(beside, within))


def _merit(heights: Floats, cut: Clusters) -> float:
    """How well the clusters hold their members, times how clear a step the tree has there.

    The plain mean silhouette would choose a few lumps on real returns, and let one large cluster
    hide that two small ones were merged. The roots of the sizes and of the count prevent that.
    """
    count, weights = len(cut.starts), np.sqrt(cut.sizes)
    fit = np.average(np.add.reduceat(cut.silhouettes, cut.starts) / cut.sizes, weights=weights)
    above, *below = heights[count - 2 : count + _NEXT_MERGES]
    usual_fall = below[0] - below[-1] + _LEAST_FALL * above
    step = (above - below[0]) / usual_fall if above else 0.0
    return fit * math.sqrt(count) * step**_WEIGHT_OF_STEP
