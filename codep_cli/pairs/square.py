"""All pairs at once, as an exactly symmetric array."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from codep_cli.arrays import Floats, Ints, Ints32
from codep_cli.messages import warn
from codep_cli.pairs.scan import Scan
from codep_cli.pairs.source import Block, Tile
from codep_cli.scheduling.blocks import spans

_ROWS_PER_SERIES = 128  # a series holds fewer than 2³² values


@dataclass
class Square:
    names: Sequence[str]
    values: Floats
    shared: Ints32 | None
    has_empty_cells: bool

    @classmethod
    def of(cls, scan: Scan, *, counts: bool = False) -> "Square":
        """Gather a scan of the upper blocks, and mirror them."""
        names = scan.source.names
        shape = (len(names), len(names))
        values, shared = np.empty(shape), np.empty(shape, np.int32) if counts else None

        def store(tile: Tile) -> None:
            _mirror(values, tile.block, tile.values)
            if shared is not None:
                _mirror(shared, tile.block, tile.shared)

        scan.visit(store)
        empty = scan.tally.too_few_shared + scan.tally.undefined + np.isnan(values.diagonal()).sum()
        return cls(names, values, shared, bool(empty))

    def cells(self, rows: slice, columns: slice) -> tuple[Floats, Ints32]:
        """Serve as the `cells` of a source. Needs the counts."""
        assert self.shared is not None
        return self.values[rows, columns], self.shared[rows, columns]

    def reorder(self, order: Ints) -> None:
        """In place, as a copy may not fit."""
        self.names = [self.names[item] for item in order]
        for whole in (self.values, self.shared):
            if whole is not None:
                for line in whole:
                    line[:] = line[order]
                for start in range(0, len(order), 64):
                    whole[:, start : start + 64] = whole[order, start : start + 64]

    def frame(self) -> pl.DataFrame:
        """A column of names, then one per item. Being symmetric, rows serve as columns uncopied."""
        title = "name"
        while title in self.names:
            title += "_"
        if title != "name":
            warn(f"One of the series is called 'name', so the first column is headed {title!r}.")
        # Slices of a long series cost a third of what a new series for each row does.
        columns, count = [], len(self.names)
        for part in spans(count, _ROWS_PER_SERIES):
            cells = pl.Series(self.values[part].ravel(), nan_to_null=self.has_empty_cells)
            for row, name in enumerate(self.names[part]):
                columns.append(cells.slice(row * count, count).alias(name))
        return pl.DataFrame([pl.Series(title, self.names, pl.String), *columns])


def _mirror(whole: NDArray[Any], block: Block, part: NDArray[Any]) -> None:
    whole[block.columns, block.rows] = part.T
    upper = ~np.tri(len(part), k=-1, dtype=np.bool_) if block.on_diagonal else True
    np.copyto(whole[block.rows, block.columns], part, where=upper)
