"""The rows of one input in order: oldest first, within the range, and one for each time."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from codep_cli.arrays import Bools, Floats, Ints
from codep_cli.errors import DataError
from codep_cli.messages import counted, warn
from codep_cli.reading.raw_table import RawTable
from codep_cli.reading.table.gap_codes import code_flaws
from codep_cli.reading.table.index import TIME_NAMES, Index
from codep_cli.reading.table.input_series import Extent, InputSeries
from codep_cli.reading.table.time_selection import TimeSelection, period_of
from codep_cli.reading.values.date_fields import Datetimes, first_set_back, first_swapped
from codep_cli.reading.values.dates import coarsest
from codep_cli.series.table import Omission


def in_order(part: InputSeries, timing: TimeSelection) -> InputSeries:
    """Dated rows oldest first, each date or period once, and no labelled row that is empty."""
    frame, index, values = part.frame, part.index, part.values
    timing.require_times(index, frame.label)
    if index.labels is None or not len(values):
        return replace(part, flaws=code_flaws(frame, part.names, values) | part.flaws)
    filled = ~np.isnan(values[0])
    if not filled.all():
        filled = ~np.isnan(values).all(axis=0)
    wanted, flaws = filled & timing.inside(index), dict[int, str]()
    if index.dates and (undated := wanted & np.isnat(index.labels)).any():
        lines = np.flatnonzero(undated)
        for series, at in _first_marked(~np.isnan(values[:, lines])):
            flaws[series] = undated_flaw(frame, lines[at])
        wanted &= ~undated
    rows = _oldest_first(part, index.labels, wanted, by_label=bool(index.dates or timing.period))
    values = (
        np.ascontiguousarray(values[:, rows]) if isinstance(rows, slice) else values.take(rows, 1)
    )
    flaws = code_flaws(frame, part.names, values) | flaws | part.flaws
    part = replace(part, values=values, flaws=flaws, empty_rows=int(np.count_nonzero(~filled)))
    if part.empty_rows and index.dates:
        times = timing.periods(index, frame.label) if timing.period else index.labels
        part = replace(part, empty_times=times[~filled & timing.inside(index)])
    labels = index.labels[rows]
    if timing.period:
        part, labels = _resampled(part, labels, timing.periods(index, frame.label)[rows], timing)
    elif index.dates and isinstance(rows, np.ndarray):
        part, labels = _without_repeats(part, labels, rows)
    labels = np.ascontiguousarray(labels)
    return replace(part, index=index._replace(labels=coarsest(labels) if index.dates else labels))


def undated_flaw(frame: RawTable, row: int) -> str:
    return (
        f"{frame.label}, {frame.place(int(row))}: there are values but no date. Mend it, or give "
        "--index none to keep the file's order."
    )


def run_starts(keys: NDArray[Any]) -> Ints:
    """The first place of each run of equal keys."""
    return np.flatnonzero(np.r_[True, keys[1:] != keys[:-1]][: len(keys)])


def with_day_offsets(
    part: InputSeries, index: Index, times: NDArray[Any], timing: TimeSelection
) -> InputSeries:
    """Note where the days of an input were cut, if it has several of these sorted times a day."""
    offsets = timing.written_offsets(index)
    if not offsets or 2 * len(run_starts(times.astype("M8[D]"))) > len(times):
        return part
    return replace(part, day_offsets=offsets)


def _oldest_first(
    part: InputSeries, labels: NDArray[Any], wanted: Bools, *, by_label: bool
) -> Ints | slice:
    """The wanted rows in order. A slice stands for all rows, none of which repeats a date."""
    if wanted.all() and by_label:
        if (labels[1:] > labels[:-1]).all():
            return slice(None)
        if (labels[1:] < labels[:-1]).all():
            return slice(None, None, -1)
    step = -1 if _runs_back_in_time(part) else 1
    if wanted.all() and not by_label:
        return slice(None, None, step)
    rows = np.flatnonzero(wanted)
    if not by_label or not len(rows):
        return rows[::step]
    require_sound_order(part.frame, part.index, labels[rows], rows)
    # Of rows with one time, the later in the file is the later, unless the newest come first.
    rows = rows[::-1] if labels[rows[0]] > labels[rows[-1]] else rows
    return rows[np.argsort(labels[rows], kind="stable")]


def _resampled(
    part: InputSeries, times: NDArray[Any], periods: NDArray[Any], timing: TimeSelection
) -> tuple[InputSeries, NDArray[Any]]:
    values, label = part.values, part.frame.label
    if timing.aggregate == "sum":
        again = np.flatnonzero(times[1:] == times[:-1])
        if count := np.count_nonzero(~_differ(values[:, again], values[:, again + 1]).any(axis=0)):
            warn(f"{label} repeats {counted(int(count), 'row')} exactly, and the sums count each.")
    if (periods[1:] < periods[:-1]).any():  # as written, a later time can be on an earlier day
        order = np.argsort(periods, kind="stable")
        values, periods = values.take(order, axis=1), periods[order]
    starts = run_starts(periods)
    part = with_day_offsets(part, part.index, times, timing)
    if len(starts):
        ends = values[:, : starts[1] if len(starts) > 1 else None], values[:, starts[-1] :]
        counts = np.stack([np.count_nonzero(end == end, axis=1) for end in ends], axis=1)
        part = replace(part, extent=Extent(times[0], times[-1], counts))
    return replace(part, values=timing.merged(values, starts, label)), periods[starts]


def _without_repeats(
    part: InputSeries, dates: Datetimes, rows: Ints
) -> tuple[InputSeries, Datetimes]:
    """One row for each date. A series whose values for a date differ is flawed."""
    frame, starts, flaws = part.frame, run_starts(dates), dict[int, str]()
    if len(starts) == len(dates):
        return part, dates
    values = TimeSelection().merged(part.values, starts, frame.label)
    runs = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(dates)))
    earlier = np.flatnonzero(dates[1:] == dates[:-1])
    replaced = part.values[:, earlier]
    for series, at in _first_marked(
        _differ(replaced, values[:, runs[earlier]]) & ~np.isnan(replaced)
    ):
        row = earlier[at]
        last = np.flatnonzero((runs == runs[row]) & ~np.isnan(part.values[series]))[-1]
        one, other = map(frame.place, sorted([rows[row], rows[last]]))
        flaws[series] = (
            f"{frame.label}: {one} and {other} are both dated {coarsest(dates[[row]])[0]}, with "
            f"different values. Remove one, or merge them with --resample {period_of(dates)}; or, "
            "for a long table, give --series."
        )
    again = Omission("row", coarsest(dates[earlier]).astype(str).tolist(), "a date comes again")
    omissions = (*part.omissions, again)
    return replace(part, values=values, flaws=flaws | part.flaws, omissions=omissions), dates[
        starts
    ]


def _differ(first: Floats, second: Floats) -> Bools:
    return (first != second) & ~(np.isnan(first) & np.isnan(second))


def _first_marked(cells: Bools) -> list[tuple[int, int]]:
    """Each series that has a marked cell, with the first."""
    series = np.flatnonzero(cells.any(axis=1))
    return list(zip(series.tolist(), cells[series].argmax(axis=1).tolist(), strict=True))


def require_sound_order(frame: RawTable, index: Index, moments: Datetimes, rows: Ints) -> None:
    """Refuse to sort the dates of these rows where their disorder shows that they are wrong."""
    if index.dates is None or len(moments) < 3:
        return
    if not frame.dialect.date_format and (at := first_swapped(moments)) is not None:
        raise DataError(
            f"{frame.label}, {frame.place(int(rows[at]))}: {coarsest(moments[[at]])[0]} seems to "
            "have its day and month swapped, as have all dates up to the 12th: swapped back, the "
            "rows are in order. Use the original file; or, if the dates are right, give their "
            "--date-format."
        )
    if not index.dates.zoned and (at := first_set_back(moments)) is not None:
        raise DataError(
            f"{frame.label}, {frame.place(int(rows[at]))}: the clock goes back to "
            f"{coarsest(moments[[at]])[0]}, as at the end of summer time. Give the clock's zone, "
            "as in --time-zone Europe/Paris."
        )


def _runs_back_in_time(part: InputSeries) -> bool:
    """Whether rows that have no dates, but a count of time or a clock, come newest first."""
    index = part.index
    if index.labels is None or index.dates or len(index.columns) != 1:
        return False
    labels, (column,) = index.labels, index.columns
    if labels.dtype == object:
        cells = pl.Series(labels, dtype=pl.String) if part.frame.kinds[column] == "time" else None
        if cells is None or not cells.str.contains(r"^[0-9]?[0-9]:[0-9:.]+$").all():
            return False
        labels = cells.str.replace("^([0-9]:)", "0$1").to_numpy()
    elif part.frame.names[column].casefold() not in TIME_NAMES:
        return False
    return len(labels) > 2 and labels[0] > labels[-1] and bool((labels[1:] <= labels[:-1]).all())
