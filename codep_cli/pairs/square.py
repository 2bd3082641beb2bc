"""All pairs at once, as an exactly symmetric array."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from codep_cli.arrays import Floats, Ints, Ints32
from codep_cli.messages import warn
from codep_cli.pairs.scan import Scan
from codep_cli.pairs.source import Block, Tile
from codep_cli.scheduling.blocks import spans
from codep_cli.scheduling.scratch import holding, scratch_file

_COLUMNS_PER_SERIES = 128  # a series holds fewer than 2³² values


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
                _permute(whole, order)

    def frames(self) -> list[pl.DataFrame]:
        """Being symmetric, its rows serve as columns uncopied."""
        return [square_frame(self.names, slice(None), self.values, self.has_empty_cells)]


def square_frame(names: Sequence[str], rows: slice, columns: Floats, has_nan: bool) -> pl.DataFrame:
    """Some rows of a square: their names, then a column per item. `columns` is items × rows."""
    # Slices of a long series cost a third of what a new series for each column does.
    series, height = [pl.Series(names[rows], dtype=pl.String)], columns.shape[1]
    for part in spans(len(names), _COLUMNS_PER_SERIES):
        cells = pl.Series("cells", columns[part].ravel(), nan_to_null=has_nan)
        series += [cells.slice(start, height) for start in range(0, len(cells), height)]
    return pl.DataFrame(series, [unlike("name", names), *names])


def square_by_strips(scan: Scan) -> Iterator[pl.DataFrame]:
    """A square too large to hold. Each tile waits on disk for the rows of its mirror image."""
    names = scan.source.names
    with scratch_file() as file:
        for top, tiles in groupby(scan.tiles(), lambda tile: tile.block.top):
            bottom = min(top + scan.source.side, len(names))
            columns = np.empty((len(names), bottom - top))
            with holding("half of the square"):
                file.seek(8 * top * len(names))
                file.readinto(columns[:top].reshape(-1).view(np.uint8))  # type: ignore[attr-defined]
            for block, values, _ in tiles:
                if block.on_diagonal:
                    _mirror(columns[top:bottom], Block(0, len(values), 0, len(values)), values)
                    continue
                columns[block.columns] = values.T
                with holding("half of the square"):
                    file.seek(8 * (block.left * len(names) + top * values.shape[1]))
                    file.write(values.tobytes())
            yield square_frame(names, slice(top, bottom), columns, has_nan=True)


def warn_of_first_heading(names: Sequence[str]) -> None:
    if (title := unlike("name", names)) != "name":
        warn(f"One of the series is called 'name', so the first column is headed {title!r}.")


def unlike(heading: str, others: Sequence[str]) -> str:
    """With as many underscores after it as set it apart."""
    return unlike(heading + "_", others) if heading in others else heading


def _permute(whole: NDArray[Any], order: Ints) -> None:
    """Rows and columns at once, by following each cycle of the order."""
    sources = order.tolist()
    for start in range(len(sources)):
        if sources[start] is None:
            continue
        first, row = whole[start].take(order), start
        while (source := sources[row]) != start:
            whole[row], sources[row], row = whole[source].take(order), None, source
        whole[row], sources[row] = first, None


def _mirror(whole: NDArray[Any], block: Block, part: NDArray[Any]) -> None:
    whole[block.columns, block.rows] = part.T
    upper = ~np.tri(len(part), k=-1, dtype=np.bool_) if block.on_diagonal else True
    np.copyto(whole[block.rows, block.columns], part, where=upper)
