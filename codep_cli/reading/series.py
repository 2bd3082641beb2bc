"""The one reader of series: files, frames or arrays in, a `SeriesTable` out."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Unpack

import numpy as np

from codep_cli.errors import DataError, UsageError
from codep_cli.messages import first_few
from codep_cli.reading.cells import given_marks
from codep_cli.reading.float_table import float_part
from codep_cli.reading.frames import is_path, open_frame
from codep_cli.reading.gap_codes import gap_codes
from codep_cli.reading.joining import join, series_names, with_pandas_counts
from codep_cli.reading.layouts import series_in
from codep_cli.reading.long_table import SERIES_HEADINGS
from codep_cli.reading.options import ReadOptions, checked
from codep_cli.reading.part import Part
from codep_cli.reading.quote_files import only_one_series
from codep_cli.reading.selection import select
from codep_cli.scheduling.resources import Resources
from codep_cli.series.table import Omission, SeriesTable


class Reading(NamedTuple):
    table: SeriesTable
    parts: list[Part]  # how each input was read


def read_series(
    sources: Sequence[Any],
    resources: Resources,
    *,
    keep_empty: bool = False,
    **options: Unpack[ReadOptions],
) -> SeriesTable:
    """Read paths, Polars or pandas frames, or arrays (rows × series) as one table.

    A series that has only gaps is left out, unless `keep_empty`.
    """
    return read_inputs(sources, resources, keep_empty=keep_empty, **options).table


def read_inputs(
    sources: Sequence[Any],
    resources: Resources,
    *,
    keep_empty: bool = False,
    **options: Unpack[ReadOptions],
) -> Reading:
    """The table of `read_series`, and how each input was read."""
    options = checked(options)
    paths = [os.fsdecode(source) if is_path(source) else None for source in sources]
    if not paths or paths.count("-") > 1:
        raise UsageError("Give one or more inputs, and standard input at most once.")
    parts = []
    for number, source in enumerate(sources, 1):
        unnamed = f"input {number}" if len(paths) > 1 else "the data"
        part = _read_part(source, unnamed, options, resources)
        if len(paths) > 1 or options.get("value"):
            part = only_one_series(part, options.get("value"))
        parts.append(part.without_cells())
    if all(hasattr(source, "iloc") for source in sources):
        parts = with_pandas_counts(parts)
    names = series_names(parts, ["stdin" if path == "-" else path for path in paths])
    if len(parts) > 1:
        resources.require(2 * sum(part.values.nbytes for part in parts), "Joining the inputs")
    values, labels, unshared = join(parts)
    table = SeriesTable(
        tuple(names),
        values,
        np.arange(1, values.shape[1] + 1) if labels is None else labels,
        np.arange(len(names)),
        first_few([part.frame.label for part in parts], 3),
        _omissions(parts),
    ).noting(unshared)
    if not values.shape[1]:
        raise DataError(f"{table.source}: every value is a gap.")
    if labels is None and np.isnan(values[0]).any():
        table = table.take_rows(np.asarray(~np.isnan(values).all(axis=0)))
    return Reading(_chosen(table, parts, options, keep_empty), parts)


def _read_part(source: Any, unnamed: str, options: ReadOptions, resources: Resources) -> Part:
    if part := float_part(source, unnamed, options):
        return part
    key, in_rows = options.get("series"), options.get("layout") == "rows"
    keys = [key, *str(key).split(",")] if key else []

    def keeps_text(position: int, name: str) -> bool:
        return name in keys or name.casefold() in SERIES_HEADINGS or (position == 0 and in_rows)

    frame = open_frame(source, resources, options, keeps_text, unnamed)
    part = series_in(frame, options, resources)
    if not part.names:
        hint = " Check --separator and --skip-rows." if frame.lines is not None else ""
        raise DataError(f"{frame.label}: no column holds a series of numbers.{hint}")
    if not part.values.shape[1]:
        raise DataError(next(iter(part.flaws.values()), f"{frame.label}: every value is a gap."))
    if frame.form == "memory" or "none" in given_marks(options.get("na")):
        return part
    codes = {
        series: f"{frame.label}: {part.names[series] or f's{series}'!r} holds {' and '.join(own)}, "
        f"far from its other values. Give --na {' --na '.join(own)} if that marks a gap, or else "
        "--na none."
        for series, own in gap_codes(part.values).items()
    }
    return replace(part, flaws=codes | part.flaws)


def _omissions(parts: Sequence[Part]) -> tuple[Omission, ...]:
    """One for each kind and reason, however many inputs there are."""
    merged: dict[Any, list[str]] = {}
    for part in parts:
        owner = f" of {os.path.basename(part.frame.label)}" if len(parts) > 1 else ""
        for kind, names, reason in part.frame.omissions + part.omissions:
            merged.setdefault((kind, reason), []).extend(name + owner for name in names)
    return tuple(Omission(kind, names, reason) for (kind, reason), names in merged.items())


def _chosen(
    table: SeriesTable, parts: Sequence[Part], options: ReadOptions, keep_empty: bool
) -> SeriesTable:
    """Apply `--columns` and `--exclude`. A flaw in a series that they leave out does no harm."""
    others = list(dict.fromkeys(name for part in parts for name in part.other_columns))
    columns, exclude = options.get("columns"), options.get("exclude")
    positions = select([*table.names, *others], columns, exclude)
    count = table.n_series
    kept = [position for position in positions if position < count]
    unusable = [others[position - count] for position in positions if position >= count]
    if not kept:
        raise DataError(f"{table.source}: none of the chosen columns holds numbers.")
    flaws = [part.flaws.get(i) for part in parts for i in range(len(part.names))]
    if flaw := next((flaws[position] for position in kept if flaws[position]), None):
        raise DataError(flaw)
    if kept != list(range(count)):
        table = table.take_series(np.array(kept))
    table = table.noting(Omission("column", unusable, "not numbers"))
    empty = np.asarray(np.isnan(table.values[:, :1]).all(axis=1))
    for series in np.flatnonzero(empty):
        empty[series] = np.isnan(table.values[series]).all()
    if empty.all():
        raise DataError(f"{table.source}: {first_few(table.names)}: every value is a gap.")
    return table if keep_empty else table.without_series(empty, "no values")
