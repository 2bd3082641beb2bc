"""What is left of one pass: blocks that wait, and blocks that someone has taken."""

from collections import deque
from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple

import numpy as np

from codep_cli.arrays import Floats, Ints32

_PIECES = 4  # into which a block is cut when too few are waiting


class Block(NamedTuple):
    """A share of one walk. Blocks are independent, and their results merge in any order."""

    nodes: Ints32
    frozen: float | None  # None lets it freeze the cut that holds when it starts
    share: float  # of the pass's work, as far as can be told

    def dealt(self, count: int, sizes: Floats | None = None) -> list["Block"]:
        """Each piece takes nodes from all over the list, so that all cost about the same."""
        count = min(count, len(self.nodes))
        return [
            Block(np.ascontiguousarray(self.nodes[hand]), self.frozen, self.share_in(hand, sizes))
            for hand in (slice(start, None, count) for start in range(count))
        ]

    def share_in(self, part: slice, sizes: Floats | None) -> float:
        """That of some of the nodes. `sizes` is as from `Walk.sizes`."""
        if sizes is None:
            return self.share * len(self.nodes[part]) / len(self.nodes)
        return self.share * float(sizes[part].sum() / sizes.sum())


class Rest(NamedTuple):
    """How a turn ended."""

    blocks: list[Block]  # that are left, deepest first
    finished: float  # the share, counted apart as it can be far below a rounding error of theirs


class Frontier:
    """For one thread at a time. `takers` is how many turns may be under way at once."""

    def __init__(self, blocks: Iterable[Block]) -> None:
        self.waiting = deque(blocks)
        self._taken: dict[int, list[Block]] = {}
        self._waiting_share = share_of(self.waiting)
        self.done = max(0.0, round(1 - self._waiting_share, 9))
        self.turns = 0

    def __bool__(self) -> bool:
        return bool(self.waiting or self._taken)

    def blocks(self) -> list[Block]:
        return [*chain(*self._taken.values()), *self.waiting]

    def take(self, share: float, takers: int) -> list[Block]:
        """At least one block, and about this share if that leaves the others as much."""
        taken = [self.waiting.popleft()]
        wanted, total = 0.999 * min(share, self._waiting_share / takers), taken[0].share
        while self.waiting and total < wanted:
            taken.append(self.waiting.popleft())
            total += taken[-1].share
        self._waiting_share -= total
        self._taken[id(taken)] = taken
        return taken

    def settle(self, taken: list[Block], rest: Rest, takers: int) -> None:
        """End a turn. What it left goes to the front, to keep the frontier small."""
        del self._taken[id(taken)]
        left = rest.blocks
        self.turns += left is not taken
        self.done += rest.finished
        self._waiting_share += share_of(left)
        if takers > 1 and len(self.waiting) < 2 * takers:
            left = [piece for block in left for piece in block.dealt(_PIECES)]
        self.waiting.extendleft(reversed(left))


def share_of(blocks: Iterable[Block]) -> float:
    return sum(block.share for block in blocks)
