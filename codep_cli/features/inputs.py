"""The inputs of `feature-distance`: the panel, the dates to read, their weights, the selector."""

import os
import re
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from codep_cli.arrays import Floats, Ints
from codep_cli.errors import DataError, UsageError
from codep_cli.features.collapse import half_life_weights, summing_below_one
from codep_cli.features.panel import Panel
from codep_cli.features.panel_reader import PanelKeys, array_panel, is_array, joined, read_parts
from codep_cli.features.producers import produced_part
from codep_cli.features.query import FeatureQuery, listed
from codep_cli.features.user_functions import name_of, numbers_from
from codep_cli.options.shared import FileOptions, ReadOptions
from codep_cli.reading.formats.opening import is_path
from codep_cli.reading.formats.sources import decode, load
from codep_cli.reading.options import checked
from codep_cli.reading.series import read_series
from codep_cli.reading.table.time_selection import within
from codep_cli.runtime.resources import Resources
from codep_cli.series.table import Omission


def file_options(options: ReadOptions) -> FileOptions:
    """Those that hold for every file. The rest are about the series of `--returns`."""
    given = checked(options)
    return cast(
        FileOptions, {key: given[key] for key in given.keys() & FileOptions.__optional_keys__}
    )


def load_panel(
    sources: Sequence[Any], query: FeatureQuery, options: ReadOptions, resources: Resources
) -> tuple[Panel, list[Omission]]:
    for_files = file_options(options)
    if query.returns is None and (extra := sorted(checked(options).keys() - for_files.keys())):
        raise UsageError(f"--{extra[0]} is for the series of --returns. --select picks features.")
    produced = produced_part(query, options, for_files, resources)
    if not (sources or produced):
        raise UsageError("Give a panel file, or --produce with --returns.")
    keys = PanelKeys(query.asset, query.time, listed(query.categorical))
    if len(sources) == 1 and is_array(sources[0]) and not (produced or any(keys)):
        return array_panel(sources[0]), []
    parts = read_parts(sources, keys, resources, for_files) + ([produced] if produced else [])
    n_dated = sum(part.row_dates is not None for part in parts)
    matched = any(flag is not None for flag in (query.from_, query.to, query.weights))
    for part in parts:
        if part.doubt and (matched or n_dated > 1):
            raise DataError(part.doubt)
    return joined(parts, resources), [omission for part in parts for omission in part.omissions]


def selector_entries(query: FeatureQuery, resources: Resources) -> list[str] | None:
    """None if the user selects nothing in particular."""
    entries = listed(query.select)
    if query.select_file is None:
        return entries or None
    path = os.fsdecode(query.select_file)
    text = decode(load(path, path, resources).data[:], path).removeprefix("\ufeff")
    return entries + [line for line in re.split(r"\r\n?|\n", text) if line]


def within_range(panel: Panel, query: FeatureQuery, *, carries: bool) -> tuple[Panel, int]:
    """The panel up to `--to`, and the first date to read. Earlier ones still serve `ffill`."""
    if query.from_ is None and query.to is None:
        return panel, 0
    if panel.dates is None:
        raise UsageError(f"--from and --to need dates, and {panel.source} has none. Give --time.")
    dates = np.flatnonzero(within(panel.dates, query.from_, query.to))
    if not len(dates):
        raise DataError(
            f"--from and --to leave no date of {panel.source}, which runs from "
            f"{panel.dates[0]} to {panel.dates[-1]}."
        )
    start, stop = int(dates[0]), int(dates[-1]) + 1
    inside = panel.present(slice(0 if carries else start, stop)).any(axis=0)
    undated = ~panel.present(slice(None)).any(axis=0)  # these stay, to be reported
    return panel.cut(stop, np.asarray(inside | undated)), start


def dates_to_read(
    panel: Panel, start: int, query: FeatureQuery, options: ReadOptions, resources: Resources
) -> tuple[Ints, Floats]:
    """And their weights, none of which is 0."""
    if panel.dates is None or query.collapse == "last":
        return np.array([panel.n_dates - 1]), np.ones(1)
    dates = np.arange(start, panel.n_dates)
    if query.half_life is not None:
        weights = half_life_weights(len(dates), query.half_life)
    elif callable(query.weights):
        weights = _weights_from(query.weights, panel.dates[start:])
    elif query.weights is not None:
        weights = _given_weights(
            query.weights, panel.dates[start:], file_options(options), resources
        )
    else:
        weights = np.ones(len(dates))
    weights = summing_below_one(weights)
    return dates[weights > 0], weights[weights > 0]


def _given_weights(
    source: Any, dates: NDArray[Any], options: FileOptions, resources: Resources
) -> Floats:
    table = read_series([source], resources, **options)
    label = f"--weights {table.source}" if is_path(source) else "--weights"
    if table.n_series > 1:
        raise DataError(f"{label} has {table.n_series} columns of numbers; give date,weight.")
    rows = np.arange(table.n_rows)
    only_counted = table.index.dtype.kind == "i" and np.array_equal(table.index, rows + 1)
    if only_counted or (table.index.dtype.kind == "i" and dates.dtype.kind == "M"):
        if table.n_rows != len(dates):
            raise DataError(
                f"{label} has {table.n_rows:,} weights, and {len(dates):,} dates are read "
                f"({dates[0]} to {dates[-1]}). Give one for each, or the columns date,weight."
            )
    else:
        comparable = table.index.dtype.kind in ("M" if dates.dtype.kind == "M" else "if")
        known = np.isin(dates, table.index) if comparable else np.zeros(len(dates), np.bool_)
        if not known.all():
            raise DataError(f"{label} has no weight for {dates[known.argmin()]}.")
        order = np.argsort(table.index)
        rows = order[table.index[order].searchsorted(dates)]
    return _checked_weights(table.values[0, rows], dates, label)


def _weights_from(function: Callable[..., Any], dates: NDArray[Any]) -> Floats:
    weights = numbers_from("--weights", function, dates.copy())
    if weights.shape != dates.shape:
        raise DataError(
            f"--weights: {name_of(function)} gave the shape {weights.shape} for {len(dates):,} "
            "dates. Give one weight for each."
        )
    return _checked_weights(weights, dates, "--weights")


def _checked_weights(weights: Floats, dates: NDArray[Any], label: str) -> Floats:
    for at in np.flatnonzero(~(weights >= 0))[:1]:
        raise DataError(f"{label}: the weight of {dates[at]} is {weights[at]:g}; give 0 or more.")
    if not weights.any():
        raise DataError(f"{label}: every weight of the dates read is 0.")
    return weights
