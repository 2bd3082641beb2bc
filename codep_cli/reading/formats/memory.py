"""Polars and pandas frames and series, and arrays, as named columns."""

import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from codep_cli.errors import DataError
from codep_cli.reading.values.dates import calendar_days


class NamedColumns(NamedTuple):
    """The columns of a frame or an array, of which the first `n_index` label the rows."""

    names: list[str]  # empty where the data gives none
    columns: list[pl.Series]
    n_index: int = 0  # how many, at the front, are a pandas index


def columns_of(data: Any, label: str) -> NamedColumns:
    if isinstance(data, pl.LazyFrame):
        data = data.collect()
    if isinstance(data, pl.DataFrame):
        return NamedColumns(data.columns, data.get_columns())
    if isinstance(data, pl.Series):
        return NamedColumns([data.name], [data])
    if hasattr(data, "iloc"):
        return _pandas_columns(data)
    try:
        if isinstance(data, Mapping) and any(hasattr(cells, "iloc") for cells in data.values()):
            return _pandas_columns(sys.modules["pandas"].DataFrame(data))  # matched on their index
        if isinstance(data, Mapping):
            return columns_of(pl.DataFrame(dict(data), strict=False), label)
        if hasattr(data, "column_names") or (isinstance(data, np.ndarray) and data.dtype.names):
            return columns_of(pl.DataFrame(data), label)  # an Arrow table, or records
        array = real_array(data).astype(np.float64, copy=False)
    except (TypeError, ValueError, pl.exceptions.PolarsError) as error:
        raise DataError(f"{label} is not a path, a frame or an array of real numbers.") from error
    if array.ndim not in (1, 2):
        raise DataError(f"{label} has {array.ndim} dimensions; give rows × series.")
    columns = _array_columns(array if array.ndim == 2 else array[:, None])
    return NamedColumns([""] * len(columns), columns)


def real_array(data: Any) -> NDArray[Any]:
    """Uncopied where it can be, with NaN for masked cells. Raises TypeError or ValueError."""
    array = np.asanyarray(data)
    if array.dtype.kind in "cmM":
        raise TypeError("not real numbers")
    if array.dtype.kind not in "fiub" or np.ma.isMaskedArray(array):
        array = np.ma.filled(array.astype(np.float64), np.nan)
    return np.asarray(array)


def _array_columns(array: NDArray[Any]) -> list[pl.Series]:
    """Slices of one series cost less than a series made from each column."""
    height, width = array.shape
    whole = pl.Series(array.ravel(order="F"))
    return [whole.slice(column * height, height) for column in range(width)]


def _pandas_columns(data: Any) -> NamedColumns:
    """Without pyarrow, which `polars.from_pandas` needs and pandas does not."""
    table = data.to_frame("" if data.name is None else data.name) if data.ndim == 1 else data
    dtypes = table.dtypes.tolist()
    columns: dict[int, pl.Series] = {}
    for plain in map(np.dtype, (np.float64, np.float32, np.int64)):  # each type in one piece
        if alike := [i for i, dtype in enumerate(dtypes) if dtype == plain]:
            columns |= dict(
                zip(alike, _array_columns(table.iloc[:, alike].to_numpy()), strict=True)
            )
    cells = [
        columns[i] if i in columns else _pandas_column(table.iloc[:, i]) for i in range(len(dtypes))
    ]
    levels = pandas_index(table)
    names = [level.name for level in levels] + pandas_names(table)
    return NamedColumns(names, levels + cells, len(levels))


def pandas_names(table: Any) -> list[str]:
    return list(map(flat_name, table.columns.tolist()))


def flat_name(name: Any) -> str:
    """The levels of a pandas heading, joined by spaces."""
    return " ".join(map(str, name)).strip() if isinstance(name, tuple) else str(name)


def pandas_index(table: Any) -> list[pl.Series]:
    """Its levels by name; none if it only counts the rows."""
    index = table.index
    is_count = index.names == [None] and index.dtype.kind in "iu"
    if is_count and np.array_equal(index, np.arange(len(index))):
        return []
    return [
        _pandas_column(index.get_level_values(i).to_series()).alias("" if x is None else str(x))
        for i, x in enumerate(index.names)
    ]


def _pandas_column(column: Any) -> pl.Series:
    held = sys.modules["pandas"].api.types.infer_dtype(column)
    if column.dtype == object and held in ("floating", "mixed-integer-float", "decimal"):
        return pl.Series(column.to_numpy(float, na_value=np.nan))
    if held in ("boolean", "string") and column.dtype != bool:
        listed = column.to_numpy(object, na_value=None).tolist()
        return pl.Series(listed, dtype=pl.Boolean if held == "boolean" else pl.String)
    if column.dtype.name.startswith("period"):
        column = column.dt.to_timestamp()
    if column.dtype.name.startswith(("date32", "date64")):
        column = column.astype("datetime64[ms]")
    if column.dtype.kind == "M":
        zoned = getattr(column.dtype, "tz", None) is not None
        if zoned and (days := calendar_days(column.dt.tz_localize(None).to_numpy())) is not None:
            return pl.Series(days)
        moments = (column.dt.tz_convert(None) if zoned else column).to_numpy()
        cells = pl.Series(moments.astype(np.promote_types(moments.dtype, "datetime64[us]")))
        if zoned:
            cells = cells.dt.replace_time_zone("UTC")
            with suppress(pl.exceptions.PolarsError):  # Polars knows zones only by their names
                cells = cells.dt.convert_time_zone(str(column.dtype.tz))
        return cells
    if column.dtype.kind in "iubf":
        plain = isinstance(column.dtype, np.dtype)
        return pl.Series(column.to_numpy() if plain else column.to_numpy(float, na_value=np.nan))
    texts = zip(column.tolist(), column.isna().tolist(), strict=True)
    cells = pl.Series([None if gap else str(cell) for cell, gap in texts], dtype=pl.String)
    if column.dtype.name == "category":  # whose order of levels `feature_distance` keeps
        return cells.cast(pl.Enum(list(dict.fromkeys(map(str, column.cat.categories)))))
    return cells
