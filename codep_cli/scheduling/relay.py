"""`map_blocks` for a cluster: results in the order of the blocks."""

import heapq
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

from codep_cli.scheduling.crew import Crew

Block = TypeVar("Block")
Result = TypeVar("Result")

_MOST_BYTES = 8e6  # of one batch's results


class _Batch(NamedTuple):
    start: int
    blocks: Sequence[Any]
    work: Callable[[Any, Any], Any]


def relay_blocks(
    crew: Crew,
    work: Callable[[Any, Block], Result],
    blocks: Sequence[Block],
    bytes_of: Callable[[Result], int],
) -> Iterator[Result]:
    """Yield `work(what a worker prepared, block)`. Each batch takes `work` as it is by then.

    Batches are sized by what the last one cost, and get smaller towards the end.
    """
    lost: list[_Batch] = []
    early: dict[int, list[Result]] = {}
    sent, given, size = 0, 0, 1.0
    while given < len(blocks):
        while crew.has_room() and (lost or (sent < len(blocks) and len(early) < crew.places)):
            if not lost:
                count = max(1, int(min(size, (len(blocks) - sent) / crew.places)))
                lost.append(_Batch(sent, blocks[sent : sent + count], work))
                sent += count
            crew.submit(_run_batch, heapq.heappop(lost))
        for batch, _, outcome in crew.outcomes():
            if outcome is None:
                heapq.heappush(lost, batch)
                continue
            early[batch.start], seconds = outcome
            volume = sum(map(bytes_of, early[batch.start]))
            room = min(8, crew.turn_seconds / max(seconds, 1e-6), _MOST_BYTES / max(volume, 1))
            size = room * len(batch.blocks)
        while given in early:
            results = early.pop(given)
            given += len(results)
            yield from results


def _run_batch(prepared: object, batch: _Batch) -> tuple[list[Any], float]:
    began = time.perf_counter()
    return [batch.work(prepared, block) for block in batch.blocks], time.perf_counter() - began
