"""All pairs at once, as an exactly symmetric array."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from codep_cli.arrays import Floats, Ints, Ints32
from codep_cli.messages import warn
from codep_cli.pairs.scan import Tile
from codep_cli.pairs.source import Block


@dataclass
class Square:
    names: Sequence[str]
    values: Floats
    shared: Ints32 | None

    @classmethod
    def of(cls, names: Sequence[str], tiles: Iterable[Tile], *, counts: bool = False) -> "Square":
        """Gather the upper blocks, and mirror them."""
        shape = (len(names), len(names))
        square = cls(names, np.empty(shape), np.empty(shape, np.int32) if counts else None)
        for block, values, shared in tiles:
            _mirror(square.values, block, values)
            if square.shared is not None:
                _mirror(square.shared, block, shared)
        return square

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
        gappy = np.isnan(self.values.min(axis=1)).tolist()
        columns = [
            pl.Series(name, row, nan_to_null=has_gaps)
            for name, row, has_gaps in zip(self.names, self.values, gappy, strict=True)
        ]
        return pl.DataFrame([pl.Series(title, self.names, pl.String), *columns])


def _mirror(whole: NDArray[Any], block: Block, part: NDArray[Any]) -> None:
    whole[block.columns, block.rows] = part.T
    upper = ~np.tri(len(part), k=-1, dtype=np.bool_) if block.on_diagonal else True
    np.copyto(whole[block.rows, block.columns], part, where=upper)
