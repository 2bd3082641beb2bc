"""The tree of combinations: a node has a cluster in each place of the group."""

import math

import numpy as np

from codep_cli.arrays import Ints, Ints32
from codep_cli.jit import scan_kernel
from codep_cli.search.clusters.tree import FAN_OUT, Tree
from codep_cli.search.screen import Screen
from codep_cli.search.shapes import Shape
from codep_cli.search.walks import Ground, Setting, Step, Tally

_BATCH = 8192


class ClusterWalk:
    """A row holds its clusters and then a flag, set once all its groups are known to pass."""

    name = "clusters"
    refreezes, setting = True, Setting()

    def __init__(self, tree: Tree, screen: Screen, shape: Shape, targets: Ints32 | None) -> None:
        self._tree, self._screen, self.shape = tree, screen, shape
        self.ground: Ground = tuple(tree)
        self._n_series = screen.measure.n_series
        # The tree holds each signed group twice, once with every sign flipped.
        self._comes_flipped = screen.query.signed and targets is None
        count = 1 if targets is None else len(targets)
        self.roots = np.full((count, shape.size + 1), self._n_series, np.int32)
        self.roots[:, -1] = 0
        # For each place, the one whose member must come before it in the tree: so no group repeats.
        self._after = np.arange(-1, shape.size - 1, dtype=np.int32)
        if targets is not None:
            self.roots[:, 0], self._after[1] = targets, -1
        elif shape.right:
            self._after[shape.left] = 0 if shape.left == shape.right else -1

    def sizes(self, nodes: Ints32) -> None:
        return None

    def step(self, nodes: Ints32, frozen: float, cut: float, tally: Tally) -> Step:
        size, query = self.shape.size, self._screen.query
        parents = nodes[:_BATCH]
        children = np.empty((2, FAN_OUT * len(parents), size), np.int32)
        counts = np.zeros(3, np.int64)
        _split(self._tree, parents, self._after, np.empty(size, np.int32), children, counts)
        n_open, n_accepted, n_single = counts.tolist()
        kept, lower, upper = self._screen.survivors(children[0, :n_open], self.shape, cut)
        # A rising threshold or a constraint can still fail groups that pass the cut now.
        passed = lower >= (math.inf if query.top_k or query.constrained else cut)
        lookups = n_open * size * (size - 1)
        rejected = n_open - len(kept)
        tally.add(Tally(lookups, n_open, n_single, n_open * size, int(passed.sum()), rejected))

        rows = np.ones((len(kept) + n_accepted, size + 1), np.int32)
        rows[: len(kept), :size], rows[: len(kept), size] = kept, passed
        rows[len(kept) :, :size] = children[1, :n_accepted]
        if query.top_k and len(kept) < _BATCH:
            rows = rows[np.argsort(-upper)]
        opened, groups = np.empty_like(rows), np.empty((len(rows), size), np.int32)
        n_groups = _set_leaves_apart(rows, self._n_series, opened, groups)
        groups = groups[:n_groups]
        if self._comes_flipped:
            groups = groups[groups.min(axis=1) % 2 == 0]
        return Step(len(parents), opened[: len(rows) - n_groups], groups)


@scan_kernel
def _split(
    tree: Tree, parents: Ints32, after: Ints32, places: Ints32, out: Ints32, counts: Ints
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
