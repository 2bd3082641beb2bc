"""One exhaustive pass over one shape: cut into blocks, and taken in turns."""

import threading
import time
from collections.abc import Callable
from itertools import groupby
from typing import NamedTuple, Protocol

import numpy as np

from codep_cli.scheduling.blocks import Progress, run_blocks
from codep_cli.scheduling.paging import threads_for
from codep_cli.search.frontier import Block, Frontier, Rest, share_of
from codep_cli.search.intake import Intake, Stopped
from codep_cli.search.problem import Footing
from codep_cli.search.walks import Cut, Tally, Walk, expand

_ENOUGH_ROOTS = 256  # to share among threads and to report progress
_GROUPS_PER_BLOCK = 3e8  # at the least; a search rules out that many in about a millisecond
_SHORT_TURN = 0.004  # seconds; in shorter turns, threads mostly wait for each other's Python
_LONG_TURN = 0.05  # seconds, after which a thread reports, and shares what it has left
_SHUFFLED_FROM = 4  # members; passes over fewer are rarely long enough to need an estimate


class Pass(NamedTuple):
    walk: Walk
    footing: Footing
    cut: Cut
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
    walk: Walk, blocks: list[Block], cut: Cut, intake: Intake, is_over: Callable[[], bool]
) -> Rest:
    """Walk the blocks depth first, for at least one step."""
    stack, tally, finished = _merged(blocks)[::-1], Tally(), 0.0
    try:
        while stack:
            nodes, given, _ = block = stack.pop()
            frozen = cut() if given is None else given
            step = walk.step(nodes, frozen, cut(), tally)
            sizes, rest = walk.sizes(nodes), slice(step.taken, None)
            spent = block.share_in(slice(step.taken), sizes)
            if step.taken < len(nodes):
                stack.append(Block(nodes[rest], given, block.share_in(rest, sizes)))
            if len(step.nodes):
                stack.append(Block(step.nodes, frozen, spent))
            else:
                finished += spent
            intake.offer(step.groups, walk.shape, cut)
            if is_over():
                break
    finally:
        with intake.lock:
            intake.tally.add(tally)
    return Rest(stack[::-1], finished)


def _merged(blocks: list[Block]) -> list[Block]:
    if len(blocks) == 1:
        return blocks
    runs = [list(run) for _, run in groupby(blocks, lambda b: (b.nodes.shape[1], b.frozen))]
    return [
        Block(np.concatenate([block.nodes for block in run]), run[0].frozen, share_of(run))
        for run in runs
    ]


class Threads:
    def __init__(self, intake: Intake) -> None:
        self._intake = intake

    def plan(self, current: Pass) -> list[Block]:
        """Too few roots are first expanded, which may already yield some candidates."""
        walk, cut, intake = current.walk, current.cut, self._intake
        nodes, frozen = walk.roots, cut()
        n_series, size = intake.problem.measure.n_series, walk.shape.size
        finest = 64 * (size - 2) ** 2 + n_series // 32
        wanted = max(1 + (n_series > 256), min(int(n_series**size / _GROUPS_PER_BLOCK), finest))
        while 0 < len(nodes) < min(4 * wanted, _ENOUGH_ROOTS) and wanted > 1:
            steps = list(expand(walk, nodes, frozen, intake.tally))
            for step in steps:
                intake.offer(step.groups, walk.shape, cut)
            nodes = np.concatenate([step.nodes for step in steps])
        if nodes is walk.roots:
            return first_blocks(walk, frozen, wanted)
        return Block(nodes, frozen, 1.0).dealt(wanted, walk.sizes(nodes))

    def digest(self, current: Pass) -> str:
        return self._intake.problem.digest(current.walk)

    def advance(self, current: Pass, frontier: Frontier, pause: Callable[[], bool]) -> None:
        """A thread whose turn was short takes twice as much on its next one."""
        intake, problem = self._intake, self._intake.problem
        allowed = threads_for(problem.measure.pairs, problem.means.resources)
        threads, change = min(allowed, len(frontier.waiting)), threading.Condition()
        leaving = False

        def turn(taken: list[Block]) -> tuple[Rest, float]:
            began = time.perf_counter()
            end = began + _LONG_TURN
            rest = take_turn(
                current.walk, taken, current.cut, intake, lambda: time.perf_counter() > end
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
                    intake.stopping = leaving = True
                    change.notify_all()
                if not isinstance(error, Stopped):
                    raise

        run_blocks(take_turns, range(threads), threads)
        if intake.stopping:
            raise Stopped
