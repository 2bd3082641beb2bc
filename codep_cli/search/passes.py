"""One exhaustive pass over one shape: cut into blocks, and run on threads."""

import time
from collections import deque
from typing import NamedTuple

import numpy as np

from codep_cli.arrays import Ints32
from codep_cli.scheduling.blocks import Progress, run_blocks
from codep_cli.scheduling.paging import threads_for
from codep_cli.search.intake import Intake, Stopped
from codep_cli.search.walks import Cut, Tally, Walk, descend, expand

_ENOUGH_ROOTS = 256  # to share among threads and to report progress
_GROUPS_PER_BLOCK = 3e8  # at the least; a search rules out that many in about a millisecond
_SHORT_TURN = 0.004  # seconds; in shorter turns, threads mostly wait for each other's Python


class Block(NamedTuple):
    """A share of one walk. Blocks are independent, and their results merge in any order."""

    nodes: Ints32
    frozen: float | None  # None lets it freeze the cut that holds when it starts


def plan_blocks(walk: Walk, cut: Cut, intake: Intake) -> list[Block]:
    """Each block takes nodes from all over the list, so that all cost about the same.

    Too few roots are first expanded, which may already yield some candidates.
    """
    nodes, frozen, refreezes = walk.roots, cut(), walk.refreezes
    n_series, size = intake.problem.measure.n_series, walk.shape.size
    finest = 64 * (size - 2) ** 2 + n_series // 32
    wanted = max(1 + (n_series > 256), min(int(n_series**size / _GROUPS_PER_BLOCK), finest))
    while 0 < len(nodes) < min(4 * wanted, _ENOUGH_ROOTS) and wanted > 1:
        steps = list(expand(walk, nodes, frozen, intake.tally))
        for step in steps:
            intake.offer(step.groups, walk.shape, cut)
        nodes, refreezes = np.concatenate([step.nodes for step in steps]), False
    count = min(wanted, len(nodes))
    return [
        Block(np.ascontiguousarray(nodes[start::count]), None if refreezes else frozen)
        for start in range(count)
    ]


def run_block(walk: Walk, block: Block, cut: Cut, intake: Intake) -> None:
    tally, frozen = Tally(), cut() if block.frozen is None else block.frozen
    try:
        for groups in descend(walk, block.nodes, frozen, cut, tally):
            intake.offer(groups, walk.shape, cut)
    finally:
        with intake.lock:
            intake.tally.add(tally)


def run_on_threads(
    walk: Walk, blocks: list[Block], cut: Cut, intake: Intake, progress: Progress
) -> None:
    """A thread whose turn was short takes twice the blocks on its next one."""
    waiting, finished = deque(blocks), 0
    threads = min(
        threads_for(intake.problem.measure.pairs, intake.problem.means.resources), len(blocks)
    )

    def take_turns(_: int) -> None:
        nonlocal finished
        wanted, taken = 1, list[Block]()
        try:
            while True:
                with intake.lock:
                    finished += len(taken)
                    progress(finished / len(blocks))
                    count = min(wanted, -(-len(waiting) // threads))
                    taken = [waiting.popleft() for _ in range(count)]
                if not taken:
                    return
                began = time.perf_counter()
                nodes = np.concatenate([block.nodes for block in taken])
                run_block(walk, Block(nodes, taken[0].frozen), cut, intake)
                wanted *= 1 + (time.perf_counter() - began < _SHORT_TURN)
        except BaseException as error:
            intake.stopping = True
            if not isinstance(error, Stopped):
                raise

    run_blocks(take_turns, range(threads), threads)
    if intake.stopping:
        raise Stopped
