"""Holds all pairs as a symmetric square, or writes one strip by strip."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from codep_cli.arrays import Floats, Ints, Ints32
from codep_cli.messages import warn
from codep_cli.pairs.scan import PairScan
from codep_cli.pairs.source import Cells, PairBlock, Tile
from codep_cli.runtime.blocks import spans
from codep_cli.runtime.spilling import holding, scratch_file

_COLUMNS_PER_SERIES = 128  # a series holds fewer than 2³² values


@dataclass
class Square:
    """The scores of all pairs, as an exactly symmetric array."""

    names: Sequence[str]
    values: Floats
    shared: Ints32 | None
    has_empty_cells: bool
    lags: Ints32 | None = None  # kept with the counts; their signs flip in the mirror

    @classmethod
    def of(cls, scan: PairScan, *, counts: bool = False) -> "Square":
        """Gather a scan of the upper blocks, and mirror them."""
        names = scan.source.names
        shape = (len(names), len(names))
        values, shared = np.empty(shape), np.empty(shape, np.int32) if counts else None
        lags = np.empty(shape, np.int32) if counts and scan.source.lags else None

        def store(tile: Tile) -> None:
            _mirror(values, tile.block, tile.values)
            if shared is not None:
                _mirror(shared, tile.block, tile.shared)
            if lags is not None and tile.lags is not None:
                _mirror(lags, tile.block, tile.lags, -tile.lags)

        scan.visit(store)
        empty = scan.tally.too_few_shared + scan.tally.undefined + np.isnan(values.diagonal()).sum()
        return cls(names, values, shared, bool(empty), lags)

    def cells(self, rows: slice, columns: slice) -> Cells:
        """Serve as the `cells` of a source. Needs the counts."""
        assert self.shared is not None
        own = self.values[rows, columns], self.shared[rows, columns]
        return own if self.lags is None else (*own, self.lags[rows, columns])

    def without_empty_cells(self) -> Ints:
        """Drop the item with the most empty pairs, the last of equals, until none has any."""
        if not self.has_empty_cells:
            return np.arange(len(self.names))
        empty = np.array([np.count_nonzero(np.isnan(row)) for row in self.values])
        empty -= np.isnan(self.values.diagonal())
        while empty.max() > 0:
            worst = len(empty) - 1 - empty[::-1].argmax()
            empty -= np.isnan(self.values[worst])
            empty[worst] = -1
        return np.flatnonzero(empty == 0)

    def reorder(self, order: Ints) -> None:
        """In place, as a copy may not fit."""
        self.names = [self.names[item] for item in order]
        for whole in (self.values, self.shared, self.lags):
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


def square_by_strips(scan: PairScan) -> Iterator[pl.DataFrame]:
    """A square too large to hold. Each tile waits on disk for the rows of its mirror image."""
    names = scan.source.names
    with scratch_file() as file:
        for top, tiles in groupby(scan.tiles(), lambda tile: tile.block.top):
            bottom = min(top + scan.source.side, len(names))
            columns = np.empty((len(names), bottom - top))
            with holding("half of the square"):
                file.seek(8 * top * len(names))
                file.readinto(columns[:top].reshape(-1).view(np.uint8))  # type: ignore[attr-defined]
            for block, values, *_ in tiles:
                if block.on_diagonal:
                    _mirror(columns[top:bottom], PairBlock(0, len(values), 0, len(values)), values)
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


def _mirror(
    whole: NDArray[Any], block: PairBlock, part: NDArray[Any], image: NDArray[Any] | None = None
) -> None:
    whole[block.columns, block.rows] = (part if image is None else image).T
    upper = ~np.tri(len(part), k=-1, dtype=np.bool_) if block.on_diagonal else True
    np.copyto(whole[block.rows, block.columns], part, where=upper)
