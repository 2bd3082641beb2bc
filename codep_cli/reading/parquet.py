"""A Parquet file as named columns, with the index and the types that pandas notes in it."""

import json
import os
from ast import literal_eval
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from codep_cli.reading.frame import require_room
from codep_cli.reading.memory import Columns, flat_name
from codep_cli.scheduling.resources import Resources

# pandas counts periods from 1970: NumPy's unit for each frequency, and how many make a period.
_PERIODS = {"Y-DEC": ("Y", 1), "A-DEC": ("Y", 1), "Q-DEC": ("M", 3), "M": ("M", 1), "D": ("D", 1)}


def parquet_columns(source: Any, label: str, resources: Resources) -> Columns:
    os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")  # or it panics at +05:30
    scan = pl.scan_parquet(source, glob=False, hive_partitioning=False)
    schema = scan.collect_schema()
    require_room(scan.select(pl.len()).collect().item(), len(schema), label, resources)
    names, columns = schema.names(), scan.collect().get_columns()
    for i, dtype in enumerate(schema.dtypes()):
        if type(dtype) is pl.Extension:
            columns[i] = _plain(columns[i], dtype)
    with suppress(KeyError, TypeError, ValueError, SyntaxError):
        notes = json.loads(pl.read_parquet_metadata(source)["pandas"])
        return _as_in_pandas(dict(zip(names, columns, strict=True)), len(columns[0]), notes)
    return Columns(names, columns)


def _as_in_pandas(table: dict[str, pl.Series], height: int, notes: Any) -> Columns:
    """pandas writes its index after the columns, or only the bounds of one that counts."""
    index = {}
    for level in notes["index_columns"]:
        if isinstance(level, str):
            index[level] = table.pop(level)
            continue
        count = range(level["start"], level["stop"], level["step"])
        if len(count) == height and (level["name"] or count != range(height)):
            index[str(level["name"] or "")] = pl.int_range(
                count.start, count.stop, count.step, eager=True
            )
    has_levels = len(notes.get("column_indexes", ())) > 1
    names = [flat_name(literal_eval(name)) if has_levels else name for name in table]
    return Columns([*index, *names], [*index.values(), *table.values()], len(index))


def _plain(cells: pl.Series, dtype: pl.Extension) -> pl.Series:
    stored = cells.ext.storage()
    if dtype.ext_name() != "pandas.period":
        return stored
    frequency = json.loads(dtype.ext_metadata() or "{}").get("freq")
    if frequency not in _PERIODS:
        return "period " + stored.cast(pl.String)
    unit, size = _PERIODS[frequency]
    ticks = (stored * size).fill_null(np.iinfo(np.int64).min).to_numpy()
    return pl.Series(ticks.view(f"M8[{unit}]").astype("M8[D]"))
