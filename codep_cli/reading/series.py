"""The one reader of series: a file, a frame or an array in, a `SeriesTable` out."""

import csv
import os
from collections import Counter
from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np
import polars as pl

from codep_cli.errors import DataError, UsageError
from codep_cli.reading.options import ReadOptions
from codep_cli.reading.selection import select
from codep_cli.scheduling.resources import Resources
from codep_cli.series.table import Omission, SeriesTable

GAP_MARKS = ["", "NA", "N/A", "#N/A", ".", "-", "null", "NaN"]


def read_series(
    sources: Sequence[Any], resources: Resources, **options: Unpack[ReadOptions]
) -> SeriesTable:
    """Read paths, Polars or pandas frames, or arrays (rows × series) as one table."""
    if len(sources) != 1:
        raise UsageError("Give one input.")
    source = sources[0]
    is_path = isinstance(source, str | os.PathLike)
    label = os.fspath(source) if is_path else "the data"
    frame = _read_file(label) if is_path else _as_frame(source)
    if frame.height == 0:
        raise DataError(f"{label}: there are no rows.")
    resources.require(8 * frame.height * frame.width, f"Reading {label}")
    return _as_table(frame, label, options)


def _read_file(path: str) -> pl.DataFrame:
    try:
        if path.lower().endswith(".parquet"):
            return pl.read_parquet(path, glob=False)
        with open(path, encoding="utf-8-sig", newline="") as file:
            header = next(csv.reader(file), [])
        if repeated := [name for name, count in Counter(header).items() if count > 1]:
            raise DataError(f"{path}: two columns are named {repeated[0]!r}.")
        return pl.read_csv(
            path, glob=False, null_values=GAP_MARKS, try_parse_dates=True, infer_schema_length=None
        )
    except (OSError, UnicodeError, pl.exceptions.PolarsError) as error:
        raise DataError(f"{path}: {str(error).splitlines()[0]}") from error


def _as_frame(data: Any) -> pl.DataFrame:
    if isinstance(data, pl.DataFrame):
        return data
    if hasattr(data, "reset_index"):
        return pl.from_pandas(data.reset_index(drop=data.index.dtype.kind in "iu"))
    array = np.asarray(data, dtype=np.float64)
    array = array.reshape(len(array), -1)
    return pl.from_numpy(array, [f"s{i}" for i in range(array.shape[1])], orient="row")


def _as_table(frame: pl.DataFrame, label: str, options: ReadOptions) -> SeriesTable:
    columns = frame.get_columns()
    dated = [column for column in columns if column.dtype.is_temporal()]
    index = dated[0] if len(dated) == 1 else None
    if index is None and (columns[0].dtype == pl.String or not columns[0].name):
        index = columns[0]
    if asked := options.get("index"):
        index = None if asked == "none" else columns[select(frame.columns, [asked], None)[0]]
    others = [column for column in columns if column is not index]
    series = [column for column in others if column.dtype.is_numeric()]
    text = [column.name for column in others if not column.dtype.is_numeric()]
    kept = select([s.name for s in series], options.get("columns"), options.get("exclude"))
    values = np.empty((len(kept), frame.height))
    for row, position in enumerate(kept):
        values[row] = series[position].to_numpy()
    labels = np.arange(1, frame.height + 1) if index is None else index.to_numpy()
    names = tuple(series[position].name for position in kept)
    if np.isinf(values).any():
        raise DataError(f"{label}: {names[np.isinf(values).any(axis=1).argmax()]!r} is infinite.")
    table = SeriesTable(names, values, labels, np.array(kept, np.int64), label)
    if labels.dtype.kind == "M":
        order = np.argsort(labels, kind="stable")
        table = SeriesTable(
            names, values.take(order, axis=1), labels[order], table.positions, label
        )
    table = table.take_rows(np.asarray(~np.isnan(table.values).all(axis=0)))
    return table.noting(Omission("column", text, "not numbers"))
