"""What the strategies share: a tree whose leaves are candidate groups, walked in batches."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from codep_cli.arrays import Floats, Ints32
from codep_cli.search.query import Shape

CutFunction = Callable[[], float]  # the score that a group must reach now; it only ever rises
DigestArrays = tuple[
    NDArray[Any], ...
]  # the arrays whose bits decide under which node a group lies

# Raise it with any change to what a node stands for, so that no saved node is misread.
WALK_VERSION = 1

_NODES = 2048  # expanded on each level
_GROUPS = 8192  # scored on each level

READING, LOADING, WRITING = "Read", "Load kernels", "Write"
PAIRWISE = "Compute pairwise distances"
CLUSTERING = "Hierarchical clustering"
BOUNDING = "Recursive bounding"
STAGES = (PAIRWISE, CLUSTERING, BOUNDING, READING, LOADING, WRITING)


@dataclass
class Tally:
    """Counts of the work done. A combination is a group, or a group of clusters."""

    lookups: int = 0  # of pairwise values
    combinations: int = 0  # whose bounds were evaluated
    single: int = 0  # those of single series only
    members: int = 0  # summed over them
    accepted: int = 0
    rejected: int = 0

    def add(self, other: "Tally") -> None:
        for field in fields(self):
            setattr(self, field.name, getattr(self, field.name) + getattr(other, field.name))


class WalkSetting(NamedTuple):
    """What was chosen for a walk, beyond its shape and cut."""

    flattening: float = math.inf  # the reach that its space was flattened for; infinite if none
    tied: bool = False  # whether it grows by the tied form
    right_first: bool = False  # whether its nodes are right sides, as for a jump


class WalkStep(NamedTuple):
    """What expanding some nodes gave: their children, and candidate groups."""

    taken: int  # how many of the given nodes were expanded
    nodes: Ints32  # their children that need expanding in turn
    groups: Ints32  # their children that are candidates


class Walk(Protocol):
    """Proposes every group of one shape that can reach the cut, each once."""

    name: str
    shape: Shape
    roots: Ints32
    digest_arrays: DigestArrays
    setting: WalkSetting
    refreezes: bool  # whether each root may be walked under a frozen cut of its own

    def sizes(self, nodes: Ints32) -> Floats | None:
        """In proportion to the work under each node, if they are known to differ."""

    def step(self, nodes: Ints32, frozen: float, cut: float, tally: Tally) -> WalkStep:
        """Expand some of the first nodes, for at most a few milliseconds."""


def descend(
    walk: Walk, nodes: Ints32, frozen: float, cut: CutFunction, tally: Tally
) -> Iterator[Ints32]:
    """Yield the candidates under these nodes, depth first: one batch, maybe empty, per step."""
    stack = [nodes] if len(nodes) else []
    while stack:
        nodes = stack.pop()
        step = walk.step(nodes, frozen, cut(), tally)
        stack += [batch for batch in (nodes[step.taken :], step.nodes) if len(batch)]
        yield step.groups


def expand(walk: Walk, nodes: Ints32, cut: float, tally: Tally) -> Iterator[WalkStep]:
    """The steps that take all these nodes one level down."""
    while len(nodes):
        step = walk.step(nodes, cut, cut, tally)
        nodes = nodes[step.taken :]
        yield step


def estimate_result_count(
    walks: list[Walk], cut: float, count_results: Callable[[Ints32, Shape], int], seed: int
) -> float:
    """Thin each level of each walk at random, and weight what is left to make up for it."""
    random, total = np.random.default_rng(seed), 0.0
    for walk in walks:
        level = _Sample(_NODES, 1.0, random)
        level.add(walk.roots)
        while level.batches:
            nodes, weight = np.concatenate(level.batches), level.weight
            level, leaves = _Sample(_NODES, weight, random), _Sample(_GROUPS, weight, random)
            for step in expand(walk, nodes, cut, Tally()):
                level.add(step.nodes)
                leaves.add(step.groups)
            if leaves.batches:
                total += leaves.weight * count_results(np.concatenate(leaves.batches), walk.shape)
    return total


def two_figures(count: float) -> int:
    return int(round(count, 1 - int(math.log10(max(count, 10)))))


class _Sample:
    """An even sample of the rows offered: whenever it is too large, half of it is dropped."""

    def __init__(self, most: int, weight: float, random: np.random.Generator) -> None:
        self._most, self._random, self._share = most, random, 1.0
        self.weight = weight
        self.batches: list[Ints32] = []

    def add(self, rows: Ints32) -> None:
        rows = self._thinned(rows, self._share)
        if len(rows):
            self.batches.append(rows)
        while sum(map(len, self.batches)) > self._most:
            self.batches = [self._thinned(np.concatenate(self.batches), 0.5)]
            self._share, self.weight = self._share / 2, self.weight * 2

    def _thinned(self, rows: Ints32, share: float) -> Ints32:
        count = self._random.binomial(len(rows), share)
        return rows[np.sort(self._random.choice(len(rows), count, replace=False))]


def counters(tally: Tally, threads: int) -> dict[str, Any]:
    """The last four count mechanisms that this search does not have."""
    return {
        "nLookups": tally.lookups,
        "nCCs": tally.combinations,
        "nSecCCs": tally.single,
        "nParallelCCs": tally.combinations if threads > 1 else 0,
        "avgCCSize": tally.members / max(tally.combinations, 1),
        "nPosDCCs": tally.accepted,
        "nNegDCCs": tally.rejected,
        "actualHashSize": 0,
        "nDiscountedCCs": 0,
        "nDiscountCuts": 0,
        "discountingTime": 0,
    }
