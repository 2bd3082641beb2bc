"""Runs one exhaustive pass over one shape, cut into blocks that threads take in turns."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from itertools import chain, groupby
from typing import NamedTuple, Protocol

import numpy as np

from codep_cli.arrays import Floats, Ints32
from codep_cli.runtime.blocks import Progress, run_blocks
from codep_cli.runtime.paging import threads_for
from codep_cli.search.anchors.tiles import TileWalk
from codep_cli.search.collecting import CandidateSink, Stopped
from codep_cli.search.problem import PassKey
from codep_cli.search.walks import CutFunction, Tally, Walk, expand

_PIECES = 4  # into which a block is cut when too few are waiting

_ENOUGH_ROOTS = 256  # to share among threads and to report progress
_GROUPS_PER_BLOCK = 3e8  # at the least; a search rules out that many in about a millisecond
_SHORT_TURN = 0.004  # seconds; in shorter turns, threads mostly wait for each other's Python
_LONG_TURN = 0.05  # seconds, after which a thread reports, and shares what it has left
_SHUFFLED_FROM = 4  # members; passes over fewer are rarely long enough to need an estimate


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


class TurnOutcome(NamedTuple):
    """How a turn ended."""

    blocks: list[Block]  # that are left, deepest first
    finished: float  # the share, counted apart as it can be far below a rounding error of theirs


class Frontier:
    """The blocks of a pass that are not finished.

    For one thread at a time. `takers` is how many turns may be under way at once.
    """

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

    def settle(self, taken: list[Block], rest: TurnOutcome, takers: int) -> None:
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


class Pass(NamedTuple):
    """One exhaustive walk over the groups of one shape."""

    walk: Walk
    pass_key: PassKey
    cut: CutFunction
    progress: Progress


class Runner(Protocol):
    """Where the blocks of a search's passes run."""

    def plan(self, current: Pass) -> list[Block]: ...

    def digest(self, current: Pass) -> str:
        """`Problem.digest`, as it is where the blocks run."""

    def advance(self, current: Pass, frontier: Frontier, pause: Callable[[], bool]) -> None:
        """Work for a while, at most until `pause`.

        Afterwards each result is either collected or under a block of the frontier, never both.
        """


def first_blocks(walk: Walk, frozen: float, count: int) -> list[Block]:
    """Shuffled, so that the first part of a long pass is a fair sample of its cost."""
    roots = walk.roots
    if walk.shape.size >= _SHUFFLED_FROM:
        roots = roots[np.random.default_rng(0).permutation(len(roots))]
    return Block(roots, None if walk.refreezes else frozen, 1.0).dealt(count, walk.sizes(roots))


def take_turn(
    walk: Walk,
    blocks: list[Block],
    cut: CutFunction,
    sink: CandidateSink,
    is_over: Callable[[], bool],
) -> TurnOutcome:
    """Walk the blocks depth first, for at least one step."""
    stack, tally, finished = _merged(blocks)[::-1], Tally(), 0.0
    try:
        while stack:
            nodes, given, _ = block = stack.pop()
            if (wins := sink.can_enter(nodes, walk)) is not None:
                stack += [Block(nodes[wins], given, block.share * wins.mean())] * bool(wins.any())
                finished += block.share * (1 - wins.mean())
                continue
            alike, own_cut = sink.alike(nodes, walk, cut)
            frozen = own_cut() if given is None else given
            step = walk.step(alike, frozen, own_cut(), tally)
            sizes, rest = walk.sizes(nodes), slice(step.taken, None)
            spent = block.share_in(slice(step.taken), sizes)
            if step.taken < len(nodes):
                stack.append(Block(nodes[rest], given, block.share_in(rest, sizes)))
            if len(step.nodes):
                stack.append(Block(step.nodes, frozen, spent))
            else:
                finished += spent
            sink.offer(step.groups, walk.shape, own_cut)
            if is_over():
                break
    finally:
        with sink.lock:
            sink.tally.add(tally)
    return TurnOutcome(stack[::-1], finished)


def _merged(blocks: list[Block]) -> list[Block]:
    if len(blocks) == 1:
        return blocks
    runs = [list(run) for _, run in groupby(blocks, lambda b: (b.nodes.shape[1], b.frozen))]
    return [
        Block(np.concatenate([block.nodes for block in run]), run[0].frozen, share_of(run))
        for run in runs
    ]


class ThreadRunner:
    """Runs the blocks of a pass on this process's threads."""

    def __init__(self, sink: CandidateSink) -> None:
        self._sink = sink

    def plan(self, current: Pass) -> list[Block]:
        """Too few roots are first expanded, which may already yield some candidates."""
        walk, cut, sink = current.walk, current.cut, self._sink
        nodes, frozen = walk.roots, cut()
        n_series, size = sink.problem.measure.n_series, walk.shape.size
        finest = 64 * (size - 2) ** 2 + n_series // 32
        wanted = max(1 + (n_series > 256), min(int(n_series**size / _GROUPS_PER_BLOCK), finest))
        shares_cut = len(nodes) == 1 or not sink.problem.query.per_target
        can_expand = shares_cut and not isinstance(walk, TileWalk)  # its nodes have one child
        while 0 < len(nodes) < min(4 * wanted, _ENOUGH_ROOTS) and wanted > 1 and can_expand:
            steps = list(expand(walk, nodes, frozen, sink.tally))
            for step in steps:
                sink.offer(step.groups, walk.shape, cut)
            nodes = np.concatenate([step.nodes for step in steps])
        if nodes is walk.roots:
            return first_blocks(walk, frozen, wanted)
        return Block(nodes, frozen, 1.0).dealt(wanted, walk.sizes(nodes))

    def digest(self, current: Pass) -> str:
        return self._sink.problem.digest(current.walk)

    def advance(self, current: Pass, frontier: Frontier, pause: Callable[[], bool]) -> None:
        """A thread whose turn was short takes twice as much on its next one."""
        sink, problem = self._sink, self._sink.problem
        allowed = threads_for(problem.measure.pairs, problem.context.resources)
        threads, change = min(allowed, len(frontier.waiting)), threading.Condition()
        leaving = False

        def turn(taken: list[Block]) -> tuple[TurnOutcome, float]:
            began = time.perf_counter()
            end = began + _LONG_TURN
            rest = take_turn(
                current.walk, taken, current.cut, sink, lambda: time.perf_counter() > end
            )
            short = time.perf_counter() - began < _SHORT_TURN
            return rest, 0 if rest.blocks else (1 + short) * share_of(taken)

        def take_turns(_: int) -> None:
            nonlocal leaving
            wanted = 0.0
            try:
                while True:
                    with change:
                        while frontier and not (leaving or frontier.waiting):
                            change.wait()
                        if leaving or not frontier:
                            return
                        taken = frontier.take(wanted, threads)
                    rest, wanted = turn(taken)
                    with change:
                        frontier.settle(taken, rest, allowed)
                        current.progress(frontier.done)
                        # A pass that proves longer than it looked starts again with more threads.
                        leaving |= pause() or threads < min(allowed, len(frontier.waiting))
                        change.notify_all()
            except BaseException as error:
                with change:
                    sink.stopping = leaving = True
                    change.notify_all()
                if not isinstance(error, Stopped):
                    raise

        run_blocks(take_turns, range(threads), threads)
        if sink.stopping:
            raise Stopped
