"""Reads series together with their covariates: `--confounds`, by name or from a file."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from codep_cli.arrays import Bools
from codep_cli.errors import DataError, UsageError
from codep_cli.messages import first_few, note
from codep_cli.options.declaration import picked
from codep_cli.options.shared import AlignOptions, SeriesOptions
from codep_cli.reading.formats.opening import is_path
from codep_cli.reading.names import matches, select
from codep_cli.reading.series import read_inputs, read_parts
from codep_cli.reading.table.input_series import InputSeries, only_one_series
from codep_cli.reading.table.time_selection import TimeSelection
from codep_cli.runtime.resources import Resources
from codep_cli.series.flatness import without_flat
from codep_cli.series.table import Covariates, SeriesTable
from codep_cli.series.transforms import (
    KINDS,
    Transform,
    parse_transforms,
    regressors_in,
    removes_components,
)


def names_and_inputs(confounds: Any) -> tuple[list[str], list[Any]]:
    """The entries of `--confounds` that name series, and those that are inputs of their own."""
    listed = confounds if isinstance(confounds, list | tuple) else [confounds]
    names, inputs = list[str](), list[Any]()
    for entry in listed if confounds is not None else ():
        is_name = isinstance(entry, str) and not (os.path.isfile(entry) or "://" in entry)
        (names if is_name else inputs).append(entry)
    return names, inputs


def confound_files(options: Any) -> list[str]:
    return [os.fspath(x) for x in names_and_inputs(options.get("confounds"))[1] if is_path(x)]


def read_with_covariates(
    sources: Sequence[Any],
    resources: Resources,
    options: SeriesOptions,
    *,
    keep_empty: bool = False,
    whole_panel: bool = False,
    keep_rows: bool = False,
) -> SeriesTable:
    """With `whole_panel`, components come from all series, and not only from the `columns`.

    With `keep_rows`, every row of the sources stays, and `where_confounds_are` is still to do.
    """
    transforms, reading = parse_transforms(options.get("transform")), picked(options, AlignOptions)
    names, inputs = names_and_inputs(options.get("confounds"))
    regressors, columns = regressors_in(transforms), reading.get("columns")
    if not (regressors or names or inputs):
        table = read_inputs(sources, resources, keep_empty=keep_empty, **reading).table
        return without_flat(table, options.get("max_flat"))
    if whole_panel := whole_panel and removes_components(transforms):
        reading.pop("columns", None)
    elif columns:
        reading["columns"] = [*([columns] if isinstance(columns, str) else columns), *names]
    parts = [_read_confounds(each, transforms, reading, resources) for each in inputs]
    beside = [part for part, _ in parts]
    table = read_inputs(sources, resources, keep_empty=True, beside=beside, **reading).table
    are_moves = [moves for part, moves in parts for _ in part.names]
    n_own = table.n_series - len(are_moves)
    is_move = np.array([False] * n_own + are_moves)
    is_confound = np.arange(table.n_series) >= n_own
    try:
        is_confound[matches("--confounds", names, table.names[:n_own])] = True
    except UsageError as error:
        raise UsageError(error.message.replace("no series", "no file or series")) from None
    _require_shared_rows(table, is_confound)
    if is_confound.any():  # without the rows that only the confounds have
        deciding = np.arange(n_own) if keep_rows else ~is_confound
        table = table.take_rows(np.asarray(~np.isnan(table.values)[deciding].all(axis=0)))
    own = table.take_series(np.flatnonzero(~is_confound))
    own = without_flat(own, options.get("max_flat"))
    if not keep_empty:
        own = own.without_series(np.asarray(np.isnan(own.values).all(axis=1)), "no values")
    covariates = Covariates(
        np.arange(table.n_rows),
        table.take_series(np.flatnonzero(is_confound & ~is_move)),
        table.values[is_move],
        own if whole_panel else None,
    )
    if whole_panel and columns:
        own = own.take_series(np.array(select(own.names, columns, None)))
    own = replace(own, covariates=covariates)
    return own if keep_rows else where_confounds_are(own)


def where_confounds_are(table: SeriesTable) -> SeriesTable:
    if not table.covariates:
        return table
    lacking = np.asarray(np.isnan(table.covariates.confounds).any(axis=0))
    return table.without_rows(lacking, "a confound has a gap")


def _read_confounds(
    source: Any, transforms: Sequence[Transform], reading: AlignOptions, resources: Resources
) -> tuple[InputSeries, bool]:
    """With whether they are moves already, as the factors of a stock market are."""
    timing = TimeSelection.of(reading)

    def read(timing: TimeSelection) -> InputSeries:
        zone: Any = {"time_zone": timing.zone} if timing.zone else {}
        return only_one_series(read_parts([source], zone, timing, resources).parts[0], None)

    part = read(timing)
    first = next((transform for transform in transforms if transform.over_time), None)
    if not (first and KINDS[first.name].refuses and (part.values < 0).any()):
        return part, False
    note(f"{part.frame.label} has values below 0, so {first} is not applied to it.")
    return read(replace(timing, aggregate="sum")) if timing.period else part, True


def _require_shared_rows(table: SeriesTable, is_confound: Bools) -> None:
    if is_confound.all():
        raise UsageError("--confounds leaves no series.")
    if not is_confound.any():
        return
    present = ~np.isnan(table.values)
    has_series = np.asarray(present[~is_confound].any(axis=0))
    if not (has_series & present[is_confound].all(axis=0)).any():
        names = [table.names[at] for at in np.flatnonzero(is_confound)]
        raise DataError(
            f"{table.source}: no row has both the series and all confounds ({first_few(names)})."
            + table.resampling_advice()
        )
