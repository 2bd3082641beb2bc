"""The series in one frame, whether they run down columns, along rows, or through a long table."""

import re
from dataclasses import replace

import numpy as np
import polars as pl

from codep_cli.errors import DataError
from codep_cli.messages import warn
from codep_cli.reading.cells import kind_of
from codep_cli.reading.frame import Frame
from codep_cli.reading.index import Index, counters_among, find_index, is_unnamed
from codep_cli.reading.long_table import SERIES_HEADINGS, series_columns, through_long_table
from codep_cli.reading.names import first_twins
from codep_cli.reading.options import ReadOptions
from codep_cli.reading.part import Part, column_titles, in_order, without_summaries
from codep_cli.scheduling.resources import Resources
from codep_cli.series.table import Omission


def series_in(frame: Frame, options: ReadOptions, resources: Resources) -> Part:
    layout = options.get("layout") or _layout_shown(frame)
    if layout == "rows":
        return _along_rows(frame, options.get("index"))
    frame.require_distinct_names()
    index = find_index(frame, options.get("index"))
    others = [i for i, name in enumerate(frame.names) if i not in index.columns]
    others = [
        i for i in others if frame.kinds[i] != "gap" or frame.names[i] or not frame.has_header
    ]
    if layout != "columns":
        keys = series_columns(frame, index, others, options)
        if keys:
            return through_long_table(frame, index, keys, others, options, resources)
    numeric = [i for i in others if frame.kinds[i] in ("number", "gap")]
    counters = [i for i in range(frame.n_index_columns) if is_unnamed(frame, i)]
    if index.columns or not options.get("index"):
        counters = counters_among(frame, numeric)
    series = [i for i in numeric if i not in counters]
    values, flaws = frame.numbers_and_flaws(series)
    flaws = frame.mixed_percents(series, values, np.arange(len(series))[:, None]) | flaws
    rest = sorted(set(others) - set(numeric))
    names = [frame.names[i] for i in series]
    named = [frame.names[i] for i in counters if not is_unnamed(frame, i)]
    omissions = (Omission("column", named, "a counter"),) * bool(named)
    others_named = column_titles(frame, rest)
    part = Part(frame, "columns", names, values, index, flaws, others_named, omissions)
    return in_order(without_summaries(part))


def _layout_shown(frame: Frame) -> str | None:
    """`rows` if dates run across the top. Names down the side alone leave it open."""
    kinds = frame.kinds
    if kinds[0] != "text" or "date" in kinds or "time" in kinds or kinds.count("number") < 2:
        return None
    if not frame.has_header:
        raise DataError(
            f"{frame.label} has no header and each line starts with text. Give --layout rows if "
            "each line is a series, or --layout columns if each column is one."
        )
    titles = [name for name, kind in zip(frame.names, kinds, strict=True) if kind == "number"]
    looks = {kind_of(title, frame.dialect.gaps) for title in titles[:50]}
    if looks == {"date"} or all(re.fullmatch("(1[89]|2[01])[0-9]{2}", title) for title in titles):
        warn(f"{frame.label} has dates across the top, so it is read with --layout rows.")
        return "rows"
    if looks == {"number"} or len(titles) > 2 * frame.height:
        warn(
            f"{frame.label}: each line starts with a name, but each column is read as a series. "
            "Say --layout rows or --layout columns."
        )
    return None


def _along_rows(frame: Frame, asked: str | None) -> Part:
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
    values = frame.numbers(steps, np.arange(frame.height)).T
    names = frame.text(key).fill_null("").to_list() if named else [""] * frame.height
    kept = np.flatnonzero(np.array(names, bool) | ~np.isnan(values).all(axis=1))
    names = [names[i] for i in kept]
    if twins := first_twins(names):
        first, second = (frame.place(int(kept[i])) for i in twins)
        raise DataError(f"{frame.label}: {first} and {second} are both named {names[twins[0]]!r}.")
    top = pl.Series([frame.names[i] for i in steps], dtype=pl.String)
    heading = Frame(f"the header of {frame.label}", ["year"], [top], frame.dialect)
    dated = frame.has_header and heading.kinds == ["date"]
    index = find_index(heading, "year")._replace(columns=()) if dated else Index()
    rest = [i for i in others if kinds[i] not in ("number", "gap")]
    values = np.ascontiguousarray(values[kept])
    part = Part(heading, "rows", names, values, index, {}, column_titles(frame, rest))
    return replace(in_order(part), frame=frame)
