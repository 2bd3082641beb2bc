"""Run a source's blocks, and keep count of the pairs that came back empty."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from codep_cli.arrays import Floats, Ints32
from codep_cli.pairs.source import Block, PairSource
from codep_cli.scheduling.blocks import Progress, map_blocks

Kept = TypeVar("Kept")


class Tile(NamedTuple):
    """A scored block."""

    block: Block
    values: Floats
    shared: Ints32


class Tally(NamedTuple):
    pairs: int = 0
    too_few_shared: int = 0
    undefined: int = 0  # empty for any other reason

    def merge(self, other: "Tally") -> "Tally":
        return Tally(*(mine + theirs for mine, theirs in zip(self, other, strict=True)))

    def stats(self) -> dict[str, Any]:
        return {
            "nPairs": self.pairs,
            "nTooFewRows": self.too_few_shared,
            "nUndefined": self.undefined,
        }


def run_block(source: PairSource, keep: Callable[[Tile], Kept], block: Block) -> tuple[Kept, Tally]:
    """The unit of work: what `keep` makes of one block, and its tally."""
    values, shared = source.cells(block.rows, block.columns)
    empty = shared[block.only_pairs(np.isnan(values))]
    too_few = int(np.count_nonzero(empty < source.min_shared))
    return keep(Tile(block, values, shared)), Tally(block.n_pairs, too_few, len(empty) - too_few)


@dataclass
class Scan:
    """One pass over some blocks. `tally` is complete once their results have all been taken."""

    source: PairSource
    blocks: Sequence[Block]
    threads: int
    progress: Progress
    tally: Tally = Tally()  # noqa: RUF009 (a tuple)

    def results(self, keep: Callable[[Tile], Kept]) -> Iterator[Kept]:
        """In the order of the blocks. `keep` runs on the worker."""
        total = max(1, sum(block.n_pairs for block in self.blocks))
        work = partial(run_block, self.source, keep)
        for kept, tally in map_blocks(work, self.blocks, self.threads):
            self.tally = self.tally.merge(tally)
            self.progress(self.tally.pairs / total)
            yield kept

    def visit(self, store: Callable[[Tile], None]) -> None:
        """Give each tile to `store`, which writes to this process's memory from any thread."""
        for _ in self.results(store):
            pass

    def tiles(self) -> Iterator[Tile]:
        return self.results(_whole)


def _whole(tile: Tile) -> Tile:
    return tile
