"""A strategy is a tree whose leaves are candidate groups. It is walked in batches of nodes."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields
from typing import Any, NamedTuple, Protocol

from numpy.typing import NDArray

from codep_cli.arrays import Floats, Ints32
from codep_cli.search.shapes import Shape

Cut = Callable[[], float]  # the score that a group must reach now; it only ever rises
Ground = tuple[NDArray[Any], ...]  # the arrays whose bits decide under which node a group lies

# Raise it with any change to what a node stands for, so that no saved node is misread.
WALK_VERSION = 1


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


class Setting(NamedTuple):
    """What was chosen for a walk, beyond its shape and cut."""

    flattening: float = math.inf  # the reach that its space was flattened for; infinite if none
    tied: bool = False  # whether it grows by the tied form


class Step(NamedTuple):
    taken: int  # how many of the given nodes were expanded
    nodes: Ints32  # their children that need expanding in turn
    groups: Ints32  # their children that are candidates


class Walk(Protocol):
    """Proposes every group of one shape that can reach the cut, each once."""

    name: str
    shape: Shape
    roots: Ints32
    ground: Ground
    setting: Setting
    refreezes: bool  # whether each root may be walked under a frozen cut of its own

    def sizes(self, nodes: Ints32) -> Floats | None:
        """In proportion to the work under each node, if they are known to differ."""

    def step(self, nodes: Ints32, frozen: float, cut: float, tally: Tally) -> Step:
        """Expand some of the first nodes, for at most a few milliseconds."""


def descend(walk: Walk, nodes: Ints32, frozen: float, cut: Cut, tally: Tally) -> Iterator[Ints32]:
    """Yield the candidates under these nodes, depth first: one batch, maybe empty, per step."""
    stack = [nodes] if len(nodes) else []
    while stack:
        nodes = stack.pop()
        step = walk.step(nodes, frozen, cut(), tally)
        stack += [batch for batch in (nodes[step.taken :], step.nodes) if len(batch)]
        yield step.groups


def expand(walk: Walk, nodes: Ints32, cut: float, tally: Tally) -> Iterator[Step]:
    """The steps that take all these nodes one level down."""
    while len(nodes):
        step = walk.step(nodes, cut, cut, tally)
        nodes = nodes[step.taken :]
        yield step
