"""Which column labels the rows, and the labels that it gives."""

import re
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from codep_cli.errors import DataError
from codep_cli.messages import first_few, warn
from codep_cli.reading.cells import heads_dates
from codep_cli.reading.dates import Dates
from codep_cli.reading.frame import Frame

COUNTER_NAMES = ("index", "row", "id", "t", "time", "step", "timestamp", "date")
_UNNAMED = re.compile(r"|Unnamed: [0-9.]+|__index_level_[0-9]+__|#")


class Index(NamedTuple):
    columns: tuple[int, ...] = ()  # none, one, or a date and a time of day
    labels: NDArray[Any] | None = None  # None if rows are only counted
    dates: Dates | None = None
    doubt: str | None = None  # the error to raise if the order of day and month comes to matter


def is_unnamed(frame: Frame, column: int) -> bool:
    return frame.has_header and bool(_UNNAMED.fullmatch(frame.names[column]))


def is_counter(frame: Frame, column: int) -> bool:
    """Whether a column of numbers is headed like a counter and runs one way."""
    name = frame.names[column].casefold()
    if not (name in COUNTER_NAMES or is_unnamed(frame, column)):
        return False
    counts = frame.numbers_and_flaws([column])[0][0]
    counts = counts[~np.isnan(counts)]
    if name not in COUNTER_NAMES and (counts % 1).any():
        return False
    steps = np.diff(counts)
    return bool((steps > 0).all() or (steps < 0).all())


def find_index(frame: Frame, asked: str | None) -> Index:
    if asked is not None and asked.lower() == "none" and asked not in frame.names:
        return Index()
    column = _guess(frame) if asked is None else frame.find(asked, "--index")
    if column is None:
        return Index()
    kind, name = frame.kinds[column], frame.names[column]
    if kind == "date":
        return _dated(frame, column)
    if kind == "number":
        counts, flaws = frame.numbers_and_flaws([column])
        filled = counts[~np.isnan(counts)]
        plain = is_unnamed(frame, column) or name.casefold() in ("index", "row")
        if asked is None and plain and set(filled[:1]) <= {0, 1} and (np.diff(filled) == 1).all():
            return Index((column,))  # pandas counts from 0 and R from 1
        if not flaws and len(filled) == frame.height and frame.columns[column].dtype != pl.String:
            whole = not (filled % 1).any() and abs(filled).max() < 2**53
            return Index((column,), filled.astype(np.int64) if whole else filled)
    text = frame.text(column).fill_null("")
    if kind == "text" and (heads_dates(name) or frame.dialect.date_format):
        warn(
            f"{frame.label}: {text[0][:60]!r} in {frame.title(column)} is not read as a date, so "
            "rows keep the file's order. --date-format gives the spelling."
        )
    return Index((column,), text.to_numpy())


def _guess(frame: Frame) -> int | None:
    kinds = frame.kinds
    filled = [i for i, kind in enumerate(kinds) if kind != "gap"]
    dated = [i for i in filled if kinds[i] == "date"] or [i for i in filled if kinds[i] == "time"]
    if len(dated) > 1 and not all(is_unnamed(frame, i) for i in filled if i < dated[0]):
        raise DataError(
            f"{frame.label} has several columns of dates "
            f"({first_few([frame.names[i] for i in dated])}). Choose one with --index."
        )
    if dated or len(filled) < 2:
        return dated[0] if dated else None
    counters = [i for i in filled if kinds[i] == "number" and is_counter(frame, i)]
    timed = [i for i in filled if frame.names[i].casefold() in ("t", "time", "step", "date")]
    if "text" in kinds and timed and kinds[timed[0]] == "number" and not counters:
        steps = frame.columns[timed[0]]
        if 2 * steps.n_unique() <= len(steps) + 1:
            return timed[0]  # of a long table, where each step comes once a series
    named = [i for i in counters if not is_unnamed(frame, i)]
    if kinds[filled[0]] == "text" or (is_unnamed(frame, filled[0]) and not named):
        return filled[0]
    return next(iter(named + counters), None)


def _dated(frame: Frame, column: int) -> Index:
    clocks = [i for i, kind in enumerate(frame.kinds) if kind == "time"][:1]
    if clocks:
        days = frame.text(column).str.replace(" 00:00:00[.0]*$", "")
        joined = (days + " " + frame.text(clocks[0])).fill_null(days)
        form = frame.dialect.date_format
        if form and "%H" not in form and "%I" not in form:
            days = pl.Series(frame.dates(column).moments.astype("datetime64[D]")).cast(pl.String)
            joined = (days + " " + frame.text(clocks[0])).fill_null(days)
        if days.str.contains(":").any():
            clocks = []
        else:
            columns = [joined if i == column else cells for i, cells in enumerate(frame.columns)]
            frame = replace(frame, columns=columns)
    dates = frame.dates(column)
    doubt = None if dates.rival is None else frame.day_or_month(column, dates)
    return Index((column, *clocks), dates.moments, dates, doubt)
