"""Finds the series in one table: down its columns, along its rows, or by year and month."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from codep_cli.arrays import Floats
from codep_cli.messages import note, warn
from codep_cli.options.shared import ReadOptions
from codep_cli.reading.formats.memory import pandas_index, pandas_names
from codep_cli.reading.names import words_in
from codep_cli.reading.raw_table import RawTable
from codep_cli.reading.table.index import (
    SEASONS,
    Index,
    counters_among,
    find_index,
    is_unnamed,
    may_label_rows,
)
from codep_cli.reading.table.input_series import InputSeries, column_titles, without_summaries
from codep_cli.reading.table.long_table import SERIES_HEADINGS, series_columns, through_long_table
from codep_cli.reading.table.row_order import in_order
from codep_cli.reading.table.time_selection import TimeSelection
from codep_cli.reading.values.cells import MONTHS, Dialect, heads_dates, kind_of
from codep_cli.runtime.resources import Resources
from codep_cli.series.table import Omission

_NUMBERED = [str(month) for month in range(1, 13)]

_Split = tuple[list[str], Floats, list[pl.Series]]  # names, series × rows, and any dates

_HARMLESS = {"columns", "exclude", "join", "from_", "to", "resample", "aggregate"}
_MOMENTS = (pl.Date, pl.Datetime)


def month_by_month(frame: RawTable, options: ReadOptions) -> RawTable | None:
    """The same cells with a row for each month; None if the table is not of that sort."""
    if not 13 <= len(frame.names) <= 40 or not (months := _month_columns(frame)):
        return None
    years = [i for i in range(months[0]) if _holds_years(frame, i)]
    year = min(
        years,
        key=lambda i: (not heads_dates(frame.names[i]), -len(frame.coded(i)[0])),
        default=None,
    )
    named = {frame.names[i] or f"s{i}" for i in months} & {*words_in(options.get("columns"))}
    if year is None or named or options.get("index") or options.get("value"):
        return None
    if not frame.names[months[0]]:
        warn(
            f"{frame.label} has a year and 12 numbers on each line, which are read as the months "
            "of one series. If they are 12 series, give --layout columns."
        )
    rest = [i for i, kind in enumerate(frame.kinds) if kind != "gap" and i not in (year, *months)]
    keys = [i for i in rest if frame.holds_names(i) and len(frame.coded(i)[0]) > 1]
    if not keys and len(frame.coded(year)[0]) < frame.height:  # as with stations' numbers
        keys = [i for i in rest if i < months[0] and len(frame.coded(i)[0]) > 1][:1]
    rows, order = np.arange(frame.height).repeat(12), np.arange(12 * frame.height)
    dates = frame.text(year).gather(rows) + pl.Series([f"-{m}" for m in _NUMBERED] * frame.height)
    is_typed = all(frame.columns[i].dtype == pl.Float64 for i in months)
    cells = pl.concat([frame.columns[i] if is_typed else frame.text(i) for i in months])
    cells = cells.gather(order.reshape(12, -1).T.ravel())
    unused = column_titles(frame, [i for i in rest if i not in keys])
    return replace(
        frame,
        names=["date", *(frame.names[i] for i in keys), ""],
        columns=[dates, *(frame.text(i).gather(rows) for i in keys), cells],
        label_columns=tuple(range(1, 1 + len(keys))),
        dialect=replace(frame.dialect, date_format="%Y-%m"),
        lines=None if frame.lines is None else np.asarray(frame.lines)[rows],
        has_header=False,
        omissions=(*frame.omissions, Omission("column", unused, "not a month")),
        n_index_columns=0,
    )


def _month_columns(frame: RawTable) -> list[int]:
    names = [re.sub(r"^m?0?(?=\d)", "", name.casefold()) for name in frame.names]
    names = [SEASONS.get(name, name) for name in names]
    if not frame.has_header:
        filled = [i for i, kind in enumerate(frame.kinds) if kind != "gap"]
        is_unlabelled = frame.form == "text" and filled == list(range(13))
        return filled[1:] if is_unlabelled and set(frame.kinds[:13]) == {"number"} else []
    for start in range(1, len(names) - 11):
        own = names[start : start + 12]
        if own == _NUMBERED or all(map(re.match, MONTHS, own)):
            is_whole = own != _NUMBERED or names[start + 12 :][:1] != ["13"]
            return list(range(start, start + 12)) if is_whole else []
    return []


def _holds_years(frame: RawTable, column: int) -> bool:
    """Without headings, only years that follow each other are proof enough."""
    text = frame.text(column).drop_nulls()
    if not len(text) or not text.str.contains("^(1[0-9]|2[0-3])[0-9]{2}$").all():
        return False
    return frame.has_header or bool((abs(np.diff(text.cast(pl.Int64))) == 1).all())


def float_part(
    source: Any, label: str, options: ReadOptions, timing: TimeSelection
) -> InputSeries | None:
    """None where a type, a name, a value or an option calls for the general rules."""
    split = None if options.keys() - _HARMLESS else _split(source)
    if split is None:
        return None
    names, values, dates = split
    is_named = not isinstance(source, np.ndarray)
    if not values.size or np.isinf(values).any():
        return None
    if is_named and not _are_series(names, values, dated=bool(dates)):
        return None
    titles, dialect = [cells.name for cells in dates], Dialect.of(options)
    frame = RawTable(label, titles + names, dates, dialect, has_header=is_named, form="memory")
    index = find_index(RawTable(label, titles, dates, dialect), None) if dates else Index()
    part = in_order(InputSeries(frame, "columns", names, values, index), timing)
    return part if part.values.size else None


def _split(source: Any) -> _Split | None:
    if type(source) is np.ndarray and source.dtype.kind == "f" and source.ndim == 2:
        return [""] * source.shape[1], np.array(source.T, np.float64, order="C"), []
    if isinstance(source, pl.DataFrame) and source.width:
        kinds = list(map(type, source.dtypes))
        dates = [source.to_series(0)] if kinds[0] in _MOMENTS else []
        if set(kinds[len(dates) :]) <= {pl.Float64, pl.Float32} and source.width > len(dates):
            floats = source.clone()
            for cells in dates:
                floats.drop_in_place(cells.name)
            values = floats.to_numpy(order="fortran", writable=True).T
            return floats.columns, np.ascontiguousarray(values, np.float64), dates
    is_pandas = hasattr(source, "iloc") and source.ndim == 2
    if is_pandas and set(source.dtypes) <= {np.dtype(np.float64), np.dtype(np.float32)}:
        dates = pandas_index(source)
        if len(dates) < 2 and all(cells.dtype in _MOMENTS for cells in dates):
            return pandas_names(source), np.array(source.to_numpy().T, np.float64, order="C"), dates
    return None


def _are_series(names: list[str], values: Floats, *, dated: bool) -> bool:
    """Whether no column could be a counter, a column of dates, or a code for names."""
    if len(set(names)) < len(names) or may_label_rows(names):
        return False
    if not set(SERIES_HEADINGS).isdisjoint(map(str.casefold, names)):
        return False
    if dated:
        return True
    edges = values[[*range(len(names))[:3], -1], :100]  # where 20240131 is taken for a date
    return bool(((edges % 1 > 0) & (edges < 1e8)).any(axis=1).all()) and not any(
        map(heads_dates, names)
    )


def series_in(
    frame: RawTable, options: ReadOptions, timing: TimeSelection, resources: Resources
) -> InputSeries:
    layout = options.get("layout") or _layout_shown(frame, options)
    if layout == "rows":
        return _along_rows(frame, options.get("index"), timing)
    if layout != "columns" and (monthly := month_by_month(frame, options)):
        return replace(series_in(monthly, options, timing, resources), layout="months")
    index = find_index(frame, options.get("index"))
    others = [i for i, name in enumerate(frame.names) if i not in index.columns]
    others = [
        i for i in others if frame.kinds[i] != "gap" or frame.names[i] or not frame.has_header
    ]
    if layout != "columns" and (keys := series_columns(frame, index, others, options)):
        return through_long_table(frame, index, keys, others, options, timing, resources)
    numeric = [i for i in others if frame.kinds[i] in ("number", "gap") or frame.is_guessed_date(i)]
    counters = [i for i in range(frame.n_index_columns) if is_unnamed(frame, i)]
    if index.columns or not options.get("index"):
        counters = counters_among(frame, numeric)
    series = [i for i in numeric if i not in counters]
    values, flaws = frame.numbers_and_flaws(series, np.arange(len(series))[:, None])
    names = [f"s{i}" if index.keeps_its_number else frame.names[i] for i in series]
    flaws |= _twin_flaws(frame, names, lambda at: f"column {series[at] + 1}")
    named = [frame.names[i] for i in counters if not is_unnamed(frame, i)]
    omissions = (Omission("column", named, "a counter"),) * bool(named)
    rest = column_titles(frame, sorted(set(others) - set(numeric)))
    part = InputSeries(frame, "columns", names, values, index, flaws, rest, omissions)
    return in_order(without_summaries(part), timing)


def _layout_shown(frame: RawTable, options: ReadOptions) -> str | None:
    """Which way a table of named lines without dates lies. Where nothing shows it, say so."""
    kinds = frame.kinds
    if kinds[0] != "text" or "date" in kinds or "time" in kinds or kinds.count("number") < 2:
        return None
    titles = [name for name, kind in zip(frame.names, kinds, strict=True) if kind == "number"]
    looks = {kind_of(title, frame.dialect.gaps) for title in titles[:50]}
    if looks == {"date"} or all(re.fullmatch("(1[89]|2[01])[0-9]{2}", title) for title in titles):
        warn(f"{frame.label} has dates across the top, so it is read with --layout rows.")
        return "rows"
    labels = frame.text(0).drop_nulls()
    if frame.form == "memory" or (frame.has_header and 2 * labels.n_unique() <= len(labels)):
        return None
    if asked := set(words_in(options.get("columns"))):
        if asked <= set(titles):
            return None
        if asked <= set(labels):
            return "rows"
    counts = [str(count) for count in range(len(titles) + 1)]
    if frame.series_in_rows or not frame.has_header or titles in (counts[:-1], counts[1:]):
        (note if frame.series_in_rows else warn)(
            f"{frame.label} is read with a series on each line, its name first. If each column is "
            "one, give --layout columns."
        )
        return "rows"
    if not (options.get("index") or heads_dates(frame.names[0])):
        warn(
            f"{frame.label} has named lines and no dates, and is read with a series in each "
            "column. If each line is one, give --layout rows; --layout columns confirms it."
        )
    return None


def _along_rows(frame: RawTable, asked: str | None, timing: TimeSelection) -> InputSeries:
    kinds = frame.kinds
    key = next(i for i, kind in enumerate([*kinds, "text"]) if kind != "gap") % len(kinds)
    if asked is not None and asked.lower() != "none":
        key = frame.find(asked, "--index")
    named = kinds[key] != "number" or (asked or "none").lower() != "none"
    if not named and asked is None and frame.has_header:
        named = kind_of(frame.names[key], frame.dialect.gaps) in ("text", "gap") and (
            is_unnamed(frame, key) or frame.names[key].casefold() in SERIES_HEADINGS
        )
    named = named or frame.holds_names(key)
    others = [i for i in range(len(kinds)) if not (named and i == key)]
    steps = [i for i in others if kinds[i] == "number" or (kinds[i] == "gap" and frame.names[i])]
    if not frame.has_header and steps:
        steps = [i for i in others if kinds[i] in ("number", "gap") and i <= steps[-1]]
    values, flaws = frame.numbers_and_flaws(steps, np.arange(frame.height))
    names = frame.text(key).fill_null("").to_list() if named else [""] * frame.height
    kept = np.flatnonzero(np.array(names, bool) | ~np.isnan(values).all(axis=0))
    names = [names[i] for i in kept]
    flaws = {at: flaws[row] for at, row in enumerate(kept.tolist()) if row in flaws}
    flaws |= _twin_flaws(frame, names, lambda at: frame.place(int(kept[at])))
    top = pl.Series([frame.names[i] for i in steps], dtype=pl.String)
    heading = RawTable(frame.label, ["year"], [top], frame.dialect, form=frame.form)
    dated = frame.has_header and heading.kinds == ["date"]
    index = find_index(heading, "year")._replace(columns=()) if dated else Index()
    rest = column_titles(frame, [i for i in others if kinds[i] not in ("number", "gap")])
    part = InputSeries(
        heading, "rows", names, np.ascontiguousarray(values.T[kept]), index, flaws, rest
    )
    return replace(in_order(part, timing), frame=frame)


def _twin_flaws(
    frame: RawTable, names: Sequence[str], place: Callable[[int], str]
) -> dict[int, str]:
    """An error for each series that has the name of an earlier one."""
    first, flaws = dict[str, int](), {}
    for at, name in enumerate(names if len(set(names)) < len(names) else ()):
        if name and first.setdefault(name, at) != at:
            flaws[at] = (
                f"{frame.label}: {place(first[name])} and {place(at)} are both named {name!r}. "
                f"Rename one, or give --exclude {name!r}."
            )
    return flaws
