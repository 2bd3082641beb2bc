"""The one reader of series: files, folders, frames or arrays in, a `SeriesTable` out."""

import os
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import Any, NamedTuple, Unpack

import numpy as np

from codep_cli.errors import DataError, EmptyInputError, UsageError
from codep_cli.jit import expect_table
from codep_cli.messages import counted, first_few, held_warnings, warn
from codep_cli.options.shared import AlignOptions, ReadOptions
from codep_cli.reading.formats.netcdf import grid_part
from codep_cli.reading.formats.opening import inputs_in, is_folder, is_path, open_input
from codep_cli.reading.names import select
from codep_cli.reading.options import checked
from codep_cli.reading.raw_table import RawTable
from codep_cli.reading.table.input_series import InputSeries, only_one_series
from codep_cli.reading.table.joining import (
    joined_rows,
    joined_values,
    series_names,
    with_pandas_counts,
)
from codep_cli.reading.table.layouts import float_part, series_in
from codep_cli.reading.table.long_table import SERIES_HEADINGS
from codep_cli.reading.table.time_selection import TimeSelection
from codep_cli.runtime.resources import Resources
from codep_cli.series.table import Omission, SeriesTable


class Inputs(NamedTuple):
    """What was read, before the join."""

    parts: list[InputSeries]
    paths: list[str | None]  # of each part that is a file
    passed_over: list[Omission]  # the files of folders that hold nothing to read


def read_parts(
    sources: Sequence[Any], options: ReadOptions, timing: TimeSelection, resources: Resources
) -> Inputs:
    """A warning that many inputs cause alike is given once."""
    inputs, others, empty = list[tuple[Any, bool]](), list[str](), list[str]()
    for source in sources:
        files, passed_over = inputs_in(os.fsdecode(source)) if is_folder(source) else ([source], [])
        inputs += [(file, len(files) > 1) for file in files]
        others += passed_over
    parts, paths, warnings = [], [], dict[str, list[str]]()
    try:
        for number, (source, is_one_of_many) in enumerate(inputs, 1):
            path = os.fsdecode(source) if is_path(source) else None
            label = path or (f"input {number}" if len(inputs) > 1 else "the data")
            try:
                with held_warnings() as held:
                    part = _usable_part(source, label, options, timing, resources, len(inputs))
            except EmptyInputError:
                if not is_one_of_many or len(empty) + 1 == len(inputs):
                    raise
                empty.append(label)
                continue
            finally:
                for message in held:
                    warnings.setdefault(message.replace(label, ""), []).append(message)
            parts.append(part.without_cells())
            paths.append(path)
    finally:
        for first, *more in warnings.values():
            warn(f"{first} So it is for {counted(len(more), 'more input')}." if more else first)
    lost = [Omission("file", empty, "no series"), Omission("file", others, "not named like data")]
    return Inputs(parts, paths, [omission for omission in lost if omission.names])


def _usable_part(
    source: Any,
    label: str,
    options: ReadOptions,
    timing: TimeSelection,
    resources: Resources,
    count: int,
) -> InputSeries:
    """One of `count` inputs. A flag that it cannot follow is an error only if it is used."""
    try:
        part = _read_part(source, label, options, timing, resources)
        is_narrowed = count > 1 or options.get("value")
        return only_one_series(part, options.get("value")) if is_narrowed else part
    except UsageError as error:
        is_chosen_from = count > 1 and (options.get("columns") or options.get("exclude"))
        if not (is_chosen_from and is_path(source) and os.path.isfile(source)):
            raise
        plain: Any = {key: value for key, value in options.items() if key != "value"}
        part = only_one_series(_read_part(source, label, plain, TimeSelection(), resources), None)
        return replace(part, flaws=dict.fromkeys(range(len(part.names)), str(error)))


def _read_part(
    source: Any, label: str, options: ReadOptions, timing: TimeSelection, resources: Resources
) -> InputSeries:
    if part := float_part(source, label, options, timing):
        return part
    key, in_rows = options.get("series"), options.get("layout") == "rows"
    keys = [key, *str(key).split(",")] if key else []

    def keeps_text(position: int, name: str) -> bool:
        return name in keys or name.casefold() in SERIES_HEADINGS or (position == 0 and in_rows)

    opened = open_input(source, resources, options, keeps_text, label)
    if not isinstance(opened, RawTable):
        return grid_part(opened, options, timing, resources)
    part = series_in(opened, options, timing, resources)
    if not part.names:
        hint = " Check --separator and --skip-rows." if opened.lines is not None else ""
        raise EmptyInputError(f"{opened.label}: no column holds a series of numbers.{hint}")
    if not (part.values.shape[1] or part.flaws or timing.has_range):
        raise EmptyInputError(f"{opened.label}: every value is a gap.")
    return part


class Reading(NamedTuple):
    """A table, and how it came about."""

    table: SeriesTable
    parts: list[InputSeries]  # how each input was read
    names: list[str]  # of every series, before any was chosen


def read_series(
    sources: Sequence[Any],
    resources: Resources,
    *,
    keep_empty: bool = False,
    **options: Unpack[AlignOptions],
) -> SeriesTable:
    """Read paths, Polars or pandas frames, xarray objects or arrays (rows × series) as one table.

    A series that has only gaps is left out, unless `keep_empty`.
    """
    return read_inputs(sources, resources, keep_empty=keep_empty, **options).table


def read_inputs(
    sources: Sequence[Any],
    resources: Resources,
    *,
    keep_empty: bool = False,
    beside: Sequence[InputSeries] = (),
    **options: Unpack[AlignOptions],
) -> Reading:
    """The table of `read_series`, and how each input was read.

    The series of the inputs `beside` are joined too, and come last whatever the options choose.
    """
    options = checked(options, AlignOptions)
    timing, given = TimeSelection.of(options), [os.fsdecode(x) for x in sources if is_path(x)]
    if not len(sources) or given.count("-") > 1:
        raise UsageError("Give one or more inputs, and standard input at most once.")
    parts, paths, passed_over = read_parts(sources, options, timing, resources)
    if all(hasattr(source, "iloc") for source in sources):
        parts = with_pandas_counts(parts)
    labels = [part.frame.label for part in parts]
    source = first_few(given if any(map(is_folder, given)) else labels, 3)
    named = series_names(parts, ["stdin" if path == "-" else path for path in paths])
    every = list(dict.fromkeys(name for own in named for name in own))
    positions, unusable = _chosen(every, parts, options, source)
    for part in beside:
        parts, labels = [*parts, part], [*labels, part.frame.label]
        named = [
            *named,
            [f"{name} (confound {len(every) + 1 + at})" for at, name in enumerate(part.names)],
        ]
        positions += range(len(every), len(every) + len(part.names))
        every += named[-1]
    names = [every[position] for position in positions]
    slot_of = {name: slot for slot, name in enumerate(names)}
    slots = [np.array([slot_of.get(name, -1) for name in own]) for own in named]
    for part, own in zip(parts, slots, strict=True):
        if flawed := [series for series in part.flaws if series >= 0 and own[series] >= 0]:
            raise DataError(part.flaws[min(flawed)])
    used, inner = [bool((own >= 0).any()) for own in slots], options.get("join") == "inner"
    continued = len(every) < sum(map(len, named))
    rows = joined_rows(parts, used, inner=inner, resampled=bool(timing.period), continued=continued)
    if not rows.n_rows:
        cause = "no row with values lies between --from and --to"
        raise DataError(f"{source}: {cause if timing.has_range else 'every value is a gap'}.")
    resources.expect(len(names), rows.n_rows, is_settled=True)
    several = zip(labels, named, strict=True) if len(parts) - len(beside) > 1 else ()
    table = SeriesTable(
        tuple(names),
        joined_values(parts, slots, rows, names, timing.aggregate, resources),
        np.arange(1, rows.n_rows + 1) if rows.labels is None else rows.labels,
        np.array(positions),
        source,
        (*passed_over, *_omissions(parts, used)),
        {name: label for label, own in several for name in own},
        _places(parts, named),
    )
    expect_table(table.values.nbytes)
    table = table.noting(rows.lost).noting(Omission("column", unusable, "not numbers"))
    if rows.labels is None and np.isnan(table.values[0]).any():
        empty = [np.isnan(x.values[:, : rows.n_rows]).all(axis=0) for x in compress(parts, used)]
        table = table.take_rows(~np.logical_and.reduce(empty))
    if table.index.dtype.kind == "M" and table.n_rows:
        times = [x.empty_times for x in compress(parts, used) if x.empty_times is not None]
        later = [len(np.unique(each[each > table.index[-1]])) for each in times]
        table = replace(table, n_dead_rows=max(later, default=0))
    return Reading(_with_values(table, keep_empty), parts, every)


def _omissions(parts: Sequence[InputSeries], used: Sequence[bool]) -> tuple[Omission, ...]:
    """One for each kind and reason, however many inputs there are."""
    merged: dict[Any, list[str]] = {}
    for part in compress(parts, used):
        owner = f" of {os.path.basename(part.frame.label)}" if len(parts) > 1 else ""
        for kind, names, reason in part.frame.omissions + part.omissions:
            merged.setdefault((kind, reason), []).extend(name + owner for name in names)
    return tuple(Omission(kind, names, why) for (kind, why), names in merged.items() if names)


def _places(
    parts: Sequence[InputSeries], named: Sequence[list[str]]
) -> dict[str, tuple[float, float]]:
    return {
        name: part.places[heading]
        for part, own in zip(parts, named, strict=True)
        if part.places
        for heading, name in zip(part.names, own, strict=True)
        if heading in part.places
    }


def _chosen(
    names: list[str], parts: Sequence[InputSeries], options: AlignOptions, source: str
) -> tuple[list[int], list[str]]:
    """The positions that `--columns` and `--exclude` leave, and the chosen columns of text."""
    others = [name for part in parts for name in part.other_columns]
    every = list(dict.fromkeys([*names, *others]))
    positions = select(every, options.get("columns"), options.get("exclude"))
    kept = [position for position in positions if position < len(names)]
    if not kept:
        raise DataError(f"{source}: none of the chosen columns holds numbers.")
    return kept, [every[position] for position in positions if position >= len(names)]


def _with_values(table: SeriesTable, keep_empty: bool) -> SeriesTable:
    empty = np.asarray(np.isnan(table.values[:, :1]).all(axis=1))
    for series in np.flatnonzero(empty):
        empty[series] = np.isnan(table.values[series]).all()
    if empty.all():
        raise DataError(f"{table.source}: {first_few(table.names)}: every value is a gap.")
    return table if keep_empty else table.without_series(empty, "no values")
