"""Lists of pairs: as arrays, as records to sort, and as the frames that users get."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from codep_cli.arrays import Bools, Floats, Ints, Ints32
from codep_cli.pairs.source import PairSource, Tile
from codep_cli.runtime.blocks import spans
from codep_cli.runtime.spilling import Records

ROWS_PER_BATCH = 1 << 17


class PairList(NamedTuple):
    """Some pairs, each with its value and its number of shared rows."""

    a: Ints32
    b: Ints32
    values: Floats
    shared: Ints32
    lags: Ints32 | None = None  # `a` at row t goes with `b` at row t − lag
    p_values: Floats | None = None  # if they are known already

    @classmethod
    def none(cls, source: PairSource) -> "PairList":
        whole = np.empty(0, np.int32)
        return cls(whole, whole, np.empty(0), whole, whole if source.lags else None)

    @classmethod
    def of(cls, tile: Tile, chosen: Bools) -> "PairList":
        """The pairs among the chosen cells of a tile, row by row."""
        cells = np.divmod(np.flatnonzero(tile.block.only_pairs(chosen)), chosen.shape[1])
        return cls(
            (cells[0] + tile.block.top).astype(np.int32),
            (cells[1] + tile.block.left).astype(np.int32),
            tile.values[cells],
            tile.shared[cells],
            None if tile.lags is None else tile.lags[cells],
        )

    @classmethod
    def joined(cls, lists: Iterable["PairList"]) -> "PairList":
        """Of one list or more."""
        columns = zip(*(pairs._columns() for pairs in lists), strict=True)
        return cls._make(None if parts[0] is None else np.concatenate(parts) for parts in columns)

    @classmethod
    def of_records(cls, records: Records) -> "PairList":
        return cls(**{field: records[field] for field in records.dtype.names or ()})

    def records(self) -> Records:
        columns = {field: own for field, own in self._asdict().items() if own is not None}
        records = np.empty(len(self.a), [(field, own.dtype) for field, own in columns.items()])
        for field, column in columns.items():
            records[field] = column
        return records

    def take(self, which: Ints | Bools | slice) -> "PairList":
        return PairList._make(None if own is None else own[which] for own in self._columns())

    def positions(self, which: Ints) -> Ints:
        """Numbers that put these pairs in the order of the input."""
        return self.a[which].astype(np.int64) << 32 | self.b[which]

    def turned_to(self, asked: Sequence[int]) -> "PairList":
        """With the sides of a pair swapped where only that makes its lag one of these."""
        if self.lags is None:
            return self
        turns = np.isin(-self.lags, asked) & ~np.isin(self.lags, asked)
        a, lags = np.where(turns, self.b, self.a), np.where(turns, -self.lags, self.lags)
        return self._replace(a=a, b=self.a + self.b - a, lags=lags)

    def _columns(self) -> tuple[NDArray[Any] | None, ...]:
        return self


def row_by_row(tiles: Iterable[Tile], order: Ints | None = None) -> Iterator[PairList]:
    """Every pair of whole strips, by `a` and then by `b` in this order, holding one strip."""
    for _, group in groupby(tiles, lambda tile: tile.block.top):
        strip = list(group)
        (top, bottom, left, _), right = strip[0].block, strip[-1].block.right
        columns: Ints | slice = slice(None) if order is None else order[order >= left] - left
        layers = [[tile[at] for tile in strip] for at in (1, 2, 3) if strip[0][at] is not None]
        for part in spans(bottom - top, max(1, ROWS_PER_BATCH // (right - left))):
            a, b = np.broadcast_arrays(
                np.arange(top + part.start, top + part.stop, dtype=np.int32)[:, None],
                np.arange(left, right, dtype=np.int32)[columns],
            )
            cells = (_side_by_side(layer, part)[:, columns] for layer in layers)
            yield PairList(a, b, *cells).take(a < b)


def _side_by_side(arrays: list[Any], rows: slice) -> NDArray[Any]:
    return np.hstack([array[rows] for array in arrays]) if len(arrays) > 1 else arrays[0][rows]


def value_columns(values: Floats, shared: Ints32) -> list[pl.Series]:
    return [pl.Series("value", values, nan_to_null=True), pl.Series("n", shared.astype(np.int64))]


def list_frames(lists: Iterable[PairList], source: PairSource) -> Iterator[pl.DataFrame]:
    """At least one frame a list, so that no pairs still make a header."""
    text = pl.Series(source.names, dtype=pl.String)
    for whole in lists:
        for part in spans(max(1, len(whole.a)), ROWS_PER_BATCH):
            pairs = whole.take(part)
            columns = dict[str, NDArray[Any]]()
            if pairs.lags is not None:
                columns["lag"] = pairs.lags.astype(np.int64)
            if source.test:
                known = pairs.p_values
                columns["p_value"] = source.test.p_values(pairs) if known is None else known
            columns |= source.details(pairs)
            series = [pl.Series(name, own, nan_to_null=True) for name, own in columns.items()]
            names = text.gather(pairs.a).alias("a"), text.gather(pairs.b).alias("b")
            frame = pl.DataFrame([*names, *value_columns(pairs.values, pairs.shared), *series])
            yield frame if pairs.lags is None else _without_lag_of_empty(frame)


def _without_lag_of_empty(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.with_columns(pl.when(pl.col("value").is_not_null()).then("lag").alias("lag"))
