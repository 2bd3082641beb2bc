"""The `clusters` strategy: bounds whole combinations of clusters at once."""

import math
from typing import NamedTuple

import numpy as np

from codep_cli.arrays import Floats32, Ints, Ints32
from codep_cli.jit import scan_kernel
from codep_cli.runtime.resources import Resources
from codep_cli.search.query import Shape
from codep_cli.search.scores.measure import Extremes, Measure
from codep_cli.search.scoring import BoundFilter
from codep_cli.search.walks import DigestArrays, Tally, WalkSetting, WalkStep

FAN_OUT = 10
_ROUNDS = 3
_LOPSIDED = 0.9  # a child with more of its parent than this would make the tree too deep

TREE_BYTES_PER_PAIR = 22

_BATCH = 8192


class ClusterTree(NamedTuple):
    """The hierarchy of clusters of series.

    Nodes 0 to n − 1 are the series themselves, and node n is the root.
    """

    start: Ints32  # a node covers the places from `start` to before `stop` in the order of leaves
    stop: Ints32
    width: Floats32  # how far its members are spread; −1 for a series
    children: Ints32  # a row per node, padded with −1


def build_tree(measure: Measure, seed: int, resources: Resources) -> tuple[ClusterTree, Extremes]:
    """Split the series top-down by k-means++."""
    n_series = measure.n_series
    resources.require(
        TREE_BYTES_PER_PAIR * n_series**2, f"The clusters strategy on {n_series:,} series"
    )
    apart = measure.affinity(np.arange(n_series, dtype=np.int32))
    np.subtract(np.fmax.reduce(apart, axis=None), apart, out=apart)
    np.fmax(apart, 0, out=apart)
    random = np.random.default_rng(seed)

    start = np.zeros(2 * n_series, np.int32)
    size = np.ones(2 * n_series, np.int32)
    width = np.full(2 * n_series, -1, np.float32)
    children = np.full((2 * n_series, FAN_OUT), -1, np.int32)
    clusters = [np.arange(n_series)]
    for node, members in enumerate(clusters, n_series):
        within = apart if node == n_series else apart[np.ix_(members, members)]
        size[node], width[node] = len(members), within.max()
        labels = _k_means(within, random)
        place = start[node]
        for slot, label in enumerate(np.unique(labels)):
            part = members[labels == label]
            child = part[0] if len(part) == 1 else n_series + len(clusters)
            if len(part) > 1:
                clusters.append(part)
            children[node, slot], start[child] = child, place
            place += len(part)
    del apart, within
    used = slice(n_series + len(clusters))
    tree = ClusterTree(start[used], (start + size)[used], width[used], children[used])
    low, own_low = _extreme(np.fmin, measure, tree)
    high, own_high = _extreme(np.fmax, measure, tree)
    return tree, Extremes(low, high, own_low, own_high)


def _k_means(apart: Floats32, random: np.random.Generator) -> Ints32:
    """A cluster for each point, taking `apart` as squared distances, which is all it needs."""
    count = len(apart)
    if count <= FAN_OUT:
        return np.arange(count, dtype=np.int32)
    centres = [int(random.integers(count))]
    nearest = apart[centres[0]].astype(np.float64)
    while len(centres) < FAN_OUT and nearest.sum() > 0:
        centres.append(int(np.searchsorted(nearest.cumsum(), random.random() * nearest.sum())))
        np.minimum(nearest, apart[centres[-1]], out=nearest)
    labels = apart[centres].argmin(axis=0)
    for _ in range(_ROUNDS):
        shares = (labels == np.unique(labels)[:, None]).astype(np.float32)
        shares /= shares.sum(axis=1, keepdims=True)
        mean_apart = shares @ apart
        labels = (mean_apart - (mean_apart * shares).sum(axis=1, keepdims=True) / 2).argmin(axis=0)
    if np.bincount(labels).max() > _LOPSIDED * count:
        labels = apart[centres[0]].argsort().argsort() * FAN_OUT // count
    return labels.astype(np.int32)


def _extreme(pick: np.ufunc, measure: Measure, tree: ClusterTree) -> tuple[Floats32, Floats32]:
    """Bottom-up: a cluster's row is the `pick` of its children's rows."""
    n_series, n_nodes = measure.n_series, len(tree.start)
    pairs, own = np.empty((n_nodes, n_nodes), np.float32), np.empty(n_nodes, np.float32)
    pairs[:n_series, :n_series], own[:n_series] = measure.pairs, measure.own
    for columns in (slice(n_series), slice(n_series, None)):
        for node in range(n_nodes - 1, n_series - 1, -1):
            children = tree.children[node][tree.children[node] >= 0]
            pairs[node, columns] = pick.reduce(pairs[children, columns])
            own[node] = pick.reduce(own[children])
        pairs[:n_series, n_series:] = pairs[n_series:, :n_series].T
    return pairs, own


class ClusterWalk:
    """The walk whose nodes are combinations of clusters.

    A row holds its clusters and then a flag, set once all its groups are known to pass.
    """

    name = "clusters"
    refreezes, setting = True, WalkSetting()

    def __init__(
        self, tree: ClusterTree, bound_filter: BoundFilter, shape: Shape, targets: Ints32 | None
    ) -> None:
        self._tree, self._bound_filter, self.shape = tree, bound_filter, shape
        self.digest_arrays: DigestArrays = tuple(tree)
        self._n_series = bound_filter.measure.n_series
        # The tree holds each signed group twice, once with every sign flipped.
        self._comes_flipped = bound_filter.query.signed and targets is None
        count = 1 if targets is None else len(targets)
        self.roots = np.full((count, shape.size + 1), self._n_series, np.int32)
        self.roots[:, -1] = 0
        # For each place, the one whose member must come before it in the tree: so no group repeats.
        self._after = np.arange(-1, shape.size - 1, dtype=np.int32)
        if targets is not None:
            self.roots[:, 0] = targets
            self._after[[1, shape.left if shape.right else 1]] = -1
        elif shape.right:
            self._after[shape.left] = 0 if shape.left == shape.right else -1

    def sizes(self, nodes: Ints32) -> None:
        return None

    def step(self, nodes: Ints32, frozen: float, cut: float, tally: Tally) -> WalkStep:
        size, query = self.shape.size, self._bound_filter.query
        parents = nodes[:_BATCH]
        children = np.empty((2, FAN_OUT * len(parents), size), np.int32)
        counts = np.zeros(3, np.int64)
        _split(self._tree, parents, self._after, np.empty(size, np.int32), children, counts)
        n_open, n_accepted, n_single = counts.tolist()
        kept, lower, upper = self._bound_filter.survivors(children[0, :n_open], self.shape, cut)
        # A rising threshold or a constraint can still fail groups that pass the cut now.
        passed = lower >= (math.inf if query.keeps_best or query.constrained else cut)
        lookups = n_open * size * (size - 1)
        rejected = n_open - len(kept)
        tally.add(Tally(lookups, n_open, n_single, n_open * size, int(passed.sum()), rejected))

        rows = np.ones((len(kept) + n_accepted, size + 1), np.int32)
        rows[: len(kept), :size], rows[: len(kept), size] = kept, passed
        rows[len(kept) :, :size] = children[1, :n_accepted]
        if query.keeps_best and len(kept) < _BATCH:
            rows = rows[np.argsort(-upper)]
        opened, groups = np.empty_like(rows), np.empty((len(rows), size), np.int32)
        n_groups = _set_leaves_apart(rows, self._n_series, opened, groups)
        groups = groups[:n_groups]
        if self._comes_flipped:
            groups = groups[groups.min(axis=1) % 2 == 0]
        return WalkStep(len(parents), opened[: len(rows) - n_groups], groups)


@scan_kernel
def _split(
    tree: ClusterTree, parents: Ints32, after: Ints32, places: Ints32, out: Ints32, counts: Ints
) -> None:
    """Replace each row's widest cluster by each of its children, in `out[flag]`."""
    size = len(after)
    for parent in parents:
        widest, flag = 0, parent[size]
        for place in range(1, size):
            if tree.width[parent[place]] > tree.width[parent[widest]]:
                widest = place
        for child in tree.children[parent[widest]]:
            if child < 0:
                break
            row, possible, single = out[flag, counts[flag]], True, True
            for place in range(size):
                node = row[place] = child if place == widest else parent[place]
                earliest = places[after[place]] + 1 if after[place] >= 0 else 0
                places[place] = max(tree.start[node], earliest)
                possible &= places[place] < tree.stop[node]
                single &= tree.width[node] < 0
            counts[flag] += possible
            counts[2] += possible and single and not flag


@scan_kernel
def _set_leaves_apart(rows: Ints32, n_series: int, opened: Ints32, groups: Ints32) -> int:
    size, n_groups = groups.shape[1], 0
    for at in range(len(rows)):
        single = True
        for place in range(size):
            single &= rows[at, place] < n_series
        row = groups[n_groups] if single else opened[at - n_groups]
        for place in range(len(row)):
            row[place] = rows[at, place]
        n_groups += single
    return n_groups
