"""Runs a source's blocks, and counts the pairs that come back empty."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from codep_cli.pairs.lists.pair_list import PairList
from codep_cli.pairs.source import (
    CellScorer,
    PairBlock,
    PairSource,
    Tile,
    leading_blocks,
    upper_blocks,
)
from codep_cli.runtime.blocks import Progress, map_blocks
from codep_cli.runtime.checkpoint import Arrays, Checkpoint
from codep_cli.runtime.timing import SlowJobWarner
from codep_cli.runtime.workers import relay_blocks

Kept = TypeVar("Kept")


_ADVICE = (
    "Fewer series or a quicker measure make it shorter; see also --scheduler and --checkpoint."
)


class PairCounts(NamedTuple):
    """How many pairs were scored, and how many of them came back empty."""

    pairs: int = 0
    too_few_shared: int = 0
    undefined: int = 0  # empty for any other reason

    def merge(self, other: "PairCounts") -> "PairCounts":
        return PairCounts(*(mine + theirs for mine, theirs in zip(self, other, strict=True)))

    def stats(self) -> dict[str, Any]:
        return {
            "nPairs": self.pairs,
            "nTooFewRows": self.too_few_shared,
            "nUndefined": self.undefined,
        }


def part_of(progress: Progress, done: int, count: int) -> Progress:
    """The progress of one of `count` equal steps, after `done` of them."""
    return lambda share: progress((done + share) / count)


def run_block(
    cells: CellScorer, min_shared: int, keep: Callable[[Tile], Kept], block: PairBlock
) -> tuple[Kept, PairCounts]:
    """The unit of work: what `keep` makes of one block, and its tally."""
    tile = Tile(block, *cells(block.rows, block.columns))
    gaps = np.isnan(tile.values)
    empty = tile.shared[block.only_pairs(gaps)] if gaps.any() else np.empty(0)
    too_few = int(np.count_nonzero(empty < min_shared))
    return keep(tile), PairCounts(block.n_pairs, too_few, len(empty) - too_few)


@dataclass
class PairScan:
    """One pass over some blocks. `tally` is complete once their results have all been taken."""

    source: PairSource
    blocks: Sequence[PairBlock]
    threads: int
    progress: Progress
    tally: PairCounts = PairCounts()  # noqa: RUF009 (a tuple)

    @classmethod
    def of_all(cls, source: PairSource, threads: int, progress: Progress) -> "PairScan":
        return cls(source, upper_blocks(len(source.names), source.side), threads, progress)

    @classmethod
    def of_wanted(cls, source: PairSource, threads: int, progress: Progress) -> "PairScan":
        if not source.against:
            return cls.of_all(source, threads, progress)
        blocks = leading_blocks(source.against.n_chosen, len(source.names), source.side)
        return cls(source, blocks, threads, progress)

    def results(self, keep: Callable[[Tile], Kept]) -> Iterator[Kept]:
        """In the order of the blocks. `keep` runs on the worker.

        For a source with a checkpoint or a worker pool, it must give a `Tile` or a `PairList`.
        """
        total, checkpoint = max(1, sum(b.n_pairs for b in self.blocks)), self.source.checkpoint
        slow_job, done, self.tally = SlowJobWarner(_ADVICE), 0, PairCounts()
        for kept, tally in self._recalled(checkpoint) if checkpoint else ():
            self.tally, done = self.tally.merge(tally), done + 1
            yield self._shown(kept)
        for kept, tally in self._scored(keep, self.blocks[done:]):
            self.tally, done = self.tally.merge(tally), done + 1
            if checkpoint:
                checkpoint.append(self.source.label, [np.array(tally), *_arrays(kept)])
                if checkpoint.is_due() or done == len(self.blocks):
                    checkpoint.save({"side": self.source.side})
            self.progress(self.tally.pairs / total)
            slow_job(self.tally.pairs / total)
            yield self._shown(kept)

    def visit(self, store: Callable[[Tile], None]) -> None:
        """Give each tile to `store`, which writes to this process's memory from any thread."""
        travels = self.source.checkpoint or self.source.worker_pool or self.source.observe
        for _ in map(store, self.tiles()) if travels else self.results(store):
            pass

    def tiles(self) -> Iterator[Tile]:
        return self.results(_whole)

    def _shown(self, kept: Kept) -> Kept:
        if self.source.observe:
            self.source.observe(kept)
        return kept

    def _scored(
        self, keep: Callable[[Tile], Kept], blocks: Sequence[PairBlock]
    ) -> Iterator[tuple[Kept, PairCounts]]:
        source = self.source
        if source.worker_pool:
            work = partial(_run_on_worker, source.label, source.min_shared, keep)
            return relay_blocks(source.worker_pool, work, blocks, _bytes_of)
        here = partial(run_block, source.cells, source.min_shared, keep)
        return map_blocks(here, blocks, self.threads if len(blocks) > 1 else 1)

    def _recalled(self, checkpoint: Checkpoint) -> Iterator[tuple[Any, PairCounts]]:
        entries = checkpoint.read(self.source.label)
        for (tally, *arrays), block in zip(entries, self.blocks, strict=False):
            kept = PairList(*arrays) if arrays[0].ndim == 1 else Tile(block, *arrays)
            yield kept, PairCounts(*tally.tolist())


def _run_on_worker(
    label: str,
    min_shared: int,
    keep: Callable[[Tile], Kept],
    prepared: Mapping[str, CellScorer],
    block: PairBlock,
) -> tuple[Kept, PairCounts]:
    return run_block(prepared[label], min_shared, keep, block)


def _arrays(kept: Any) -> Arrays:
    return [part for part in kept if isinstance(part, np.ndarray)]


def _bytes_of(result: tuple[object, PairCounts]) -> int:
    return sum(array.nbytes for array in _arrays(result[0]))


def _whole(tile: Tile) -> Tile:
    return tile
