"""Where the scores of pairs come from, and the blocks that they come in."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from codep_cli.arrays import Bools, Floats, Ints32
from codep_cli.runtime.blocks import spans
from codep_cli.runtime.checkpoint import Checkpoint
from codep_cli.runtime.workers import WorkerPool

if TYPE_CHECKING:
    from codep_cli.pairs.lists.against import Against
    from codep_cli.pairs.lists.pair_list import PairList
    from codep_cli.pairs.lists.significance import PairTest


class PairBlock(NamedTuple):
    """A block of pairs: the items from `top` against the same run, or one wholly after it."""

    top: int
    bottom: int
    left: int
    right: int

    @property
    def rows(self) -> slice:
        return slice(self.top, self.bottom)

    @property
    def columns(self) -> slice:
        return slice(self.left, self.right)

    @property
    def on_diagonal(self) -> bool:
        return self.top == self.left

    @property
    def n_pairs(self) -> int:
        height, width = self.bottom - self.top, self.right - self.left
        return height * (height - 1) // 2 if self.on_diagonal else height * width

    def only_pairs(self, cells: Bools) -> Bools:
        """Clear the cells that are an item against itself, or a pair for the second time."""
        return np.triu(cells, 1) if self.on_diagonal else cells


class Tile(NamedTuple):
    """A scored block."""

    block: PairBlock
    values: Floats
    shared: Ints32
    lags: Ints32 | None = None  # at which each value was found


Cells = tuple[Floats, Ints32] | tuple[Floats, Ints32, Ints32]
CellScorer = Callable[[slice, slice], Cells]


def _unchanged(values: Floats) -> Floats:
    return values


def _no_columns(pairs: "PairList") -> dict[str, Floats]:
    return {}


@dataclass(frozen=True)
class PairSource:
    """A symmetric score between named items. The defaults describe a distance."""

    names: Sequence[str]
    label: str  # what a plot calls the score
    # Given a block's rows and columns: the values (NaN is empty) and the count that each rests on,
    # then any lags. Any thread may call it, and nothing below the diagonal is read.
    cells: CellScorer
    side: int  # of a block
    block_bytes: int  # the most that one call of `cells` takes
    largest_first: bool = False  # whether a larger value is a closer pair
    any_size: bool = False  # whether values that differ matter however small they are
    signed: bool = False  # whether 0 is the middle of the scale
    # What the tree is built on: a function of the values, or another source for the same items.
    distance: "Callable[[Floats], Floats] | PairSource" = _unchanged
    min_shared: int = 0  # an empty cell whose count is below this is put down to that
    sharing_advice: str = ""  # follows the warning about those
    undefined_when: str = ""  # ends the warning about all other empty cells
    too_short: Sequence[str] = ()  # items whose own count is below `min_shared`
    never_defined: Sequence[str] = ()  # other items that have no value with any
    lags: Sequence[int] = ()  # those asked for; with any, `cells` gives lags
    test: "PairTest | None" = None  # gives the p-values that lists show
    details: "Callable[[PairList], dict[str, Floats]]" = _no_columns  # further columns of a list
    against: "Against | None" = None  # with it, only the pairs of the first few items are wanted
    # The values as correlations, if a square of those may not be positive semidefinite.
    correlations: Callable[[Floats], Floats] | None = None
    checkpoint: Checkpoint | None = None
    worker_pool: WorkerPool | None = None  # whose workers each hold `cells` under the label
    observe: Callable[[Any], None] | None = None  # shown each `Tile`, or what a ranking kept of it

    def stored(self, cells: CellScorer) -> "PairSource":
        """The same items, with values that this process holds."""
        return replace(self, cells=cells, checkpoint=None, worker_pool=None, observe=None)


def upper_blocks(count: int, side: int) -> list[PairBlock]:
    """Blocks that hold every pair once, strip by strip from the top."""
    runs = spans(count, side)
    return [
        PairBlock(rows.start, rows.stop, columns.start, columns.stop)
        for first, rows in enumerate(runs)
        for columns in runs[first:]
    ]


def leading_blocks(leading: int, count: int, side: int) -> list[PairBlock]:
    """Blocks that hold each pair of the first few items once, strip by strip from the top."""
    blocks = []
    for rows in spans(leading, side):
        blocks += [PairBlock(rows.start, rows.stop, rows.start, rows.stop)] * (
            rows.stop - rows.start > 1
        )
        for start in range(rows.stop, count, side):
            blocks.append(PairBlock(rows.start, rows.stop, start, min(start + side, count)))
    return blocks
