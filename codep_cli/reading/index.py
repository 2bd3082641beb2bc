"""Which column labels the rows, and the labels that it gives."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from codep_cli.errors import DataError
from codep_cli.messages import first_few, warn
from codep_cli.reading.cells import heads_dates
from codep_cli.reading.dates import Dates
from codep_cli.reading.frame import Frame
from codep_cli.reading.names import position_of
from codep_cli.reading.zones import zone_word

TIME_NAMES = ("t", "time", "step", "timestamp", "date")
COUNTER_NAMES = ("index", "row", "id", *TIME_NAMES)
_NO_NAMES, _NO_NAME_STARTS = ("", "#", "...1"), ("Unnamed: ", "__index_level_")
_YEAR_NAMES = ("year", "yr", "yyyy", "yy")
_CALENDAR = (  # the headings of each further field, and the mark before it
    (("month", "mon", "mo", "mm"), "-"),
    (("day", "dy", "dd"), "-"),
    (("hour", "hr", "hh"), " "),
    (("minute", "mn", "mm"), ":"),
    (("second", "sec", "ss"), ":"),
)
_CLOCK_NAME = re.compile(
    r"(?:.+[ _.])?(?:time|timestamp|date|unix)"  # open_time
    r"|time[ _]?[(\[].*[)\]]|time[ _/].{1,7}|t ?[(\[]m?s[)\]]"  # with a unit
)


class Index(NamedTuple):
    columns: tuple[int, ...] = ()  # none, one, or a date and a time of day
    labels: NDArray[Any] | None = None  # None if rows are only counted
    dates: Dates | None = None
    doubt: str | None = None  # the error to raise if the order of day and month comes to matter


def may_label_rows(names: Sequence[str]) -> bool:
    """Whether any column of numbers under these headings could be part of the index."""
    folded = set(map(str.casefold, names))
    if not folded.isdisjoint((*COUNTER_NAMES, "hour", *_NO_NAMES)):
        return True
    words = ("time", "date", "unix", "(", "[", *map(str.casefold, _NO_NAME_STARTS))
    return any(map("\n".join(folded).__contains__, words)) and any(
        _CLOCK_NAME.fullmatch(name.casefold()) or name.startswith(_NO_NAME_STARTS) for name in names
    )


def is_unnamed(frame: Frame, column: int) -> bool:
    name = frame.names[column]
    return (frame.has_header or column < frame.n_index_columns) and (
        name in _NO_NAMES or name.startswith(_NO_NAME_STARTS)
    )


def counters_among(frame: Frame, columns: Sequence[int]) -> list[int]:
    if not frame.n_index_columns and not may_label_rows([frame.names[i] for i in columns]):
        return []
    return [i for i in columns if frame.kinds[i] == "number" and is_counter(frame, i)]


def is_counter(frame: Frame, column: int) -> bool:
    """Whether a column of numbers is headed like a counter and behaves like one."""
    name = frame.names[column].casefold()
    if column < frame.n_index_columns:
        return True
    is_clock = frame.names[column] == "t" or bool(_CLOCK_NAME.fullmatch(name))
    if not (is_clock or name in COUNTER_NAMES or is_unnamed(frame, column)):
        return False
    counts = frame.numbers_and_flaws([column])[0][0]
    counts = counts[~np.isnan(counts)]
    steps = np.diff(counts)
    if is_clock:
        # A coarse clock gives some rows the same time.
        return bool((steps >= 0).all() or (steps <= 0).all()) and (steps.any() or not len(steps))
    runs_one_way = bool((steps > 0).all() or (steps < 0).all())
    if (counts % 1).any():  # T may be a temperature, and Index a price
        return name in COUNTER_NAMES and runs_one_way and np.allclose(steps, steps[:1], 1e-6, 0)
    if name not in COUNTER_NAMES:
        return runs_one_way and not (column and (steps != 1).any())
    return runs_one_way or (name in ("id", "row") and len(np.unique(counts)) == len(counts))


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
        starts = {0} if column < frame.n_index_columns else {0, 1}  # R counts from 1
        if asked is None and plain and set(filled[:1]) <= starts and (np.diff(filled) == 1).all():
            return Index((column,))
        if not flaws and len(filled) == frame.height and not frame.holds_names(column):
            whole = not (filled % 1).any() and abs(filled).max() < 2**53
            return Index((column,), filled.astype(np.int64) if whole else filled)
    text = frame.text(column).fill_null("")
    if asked is None and kind == "text":
        _doubt_labels(frame, column, text)
    return Index((column,), text.to_numpy())


def _doubt_labels(frame: Frame, column: int, labels: pl.Series) -> None:
    """Dates in a spelling that is not known cannot be sorted, and their order matters."""
    year = re.search("(?<![0-9])(19|20)[0-9]{2}(?![0-9])", labels[0])
    if not year or (year.start() == 0 and labels.is_sorted()):
        return
    name = frame.names[column]
    found = f"{frame.about(column, 0)}: {labels[0][:60]!r} is not a date in a known spelling"
    flag = "--time-zone" if zone_word(labels[0]) else "--date-format"
    if heads_dates(name):
        raise DataError(f"{found}. Give {flag}, or --index {name!r} to keep the file's order.")
    warn(f"{found}, so rows keep the file's order. Give {flag} to have them sorted.")


def _guess(frame: Frame) -> int | None:
    kinds = frame.kinds
    filled = [i for i, kind in enumerate(kinds) if kind != "gap"]
    dated = [i for i in filled if kinds[i] == "date"] or [i for i in filled if kinds[i] == "time"]
    if len(dated) > 1 and not all(is_unnamed(frame, i) for i in filled if i < dated[0]):
        raise DataError(
            f"{frame.label} has several columns of dates "
            f"({first_few([frame.names[i] for i in dated])}). Choose one with --index."
        )
    _require_shared_dates(frame, dated)
    if dated or len(filled) < 2:
        return dated[0] if dated else None
    counters = counters_among(frame, filled)
    timed = [i for i in filled if frame.names[i].casefold() in TIME_NAMES]
    if (
        timed
        and kinds[timed[0]] == "number"
        and frame.height > 1
        and any(map(frame.holds_names, filled))
    ):
        steps = frame.columns[timed[0]]
        if 2 * steps.n_unique() <= len(steps) + 1:
            return timed[0]  # of a long table, where each step comes once a series
    named = [i for i in counters if not is_unnamed(frame, i)]
    if (
        kinds[filled[0]] == "text"
        or frame.n_index_columns
        or (is_unnamed(frame, filled[0]) and not named)
    ):
        return filled[0]
    return next(iter(named + counters), None)


def _require_shared_dates(frame: Frame, dated: list[int]) -> None:
    """Some exports give each series its own dates, as in date,gold,date,oil."""
    for before, column in pairwise(dated):
        between = "number" in frame.kinds[before:column] and "number" in frame.kinds[column:]
        if between and not frame.text(column).equals(frame.text(dated[0])):
            raise DataError(
                f"{frame.label}: {frame.title(dated[0])} and {frame.title(column)} hold different "
                "dates, each with series beside it. Save those as separate files, which are "
                "joined on their dates; or give --index if one column dates every row."
            )


def _dated(frame: Frame, column: int) -> Index:
    spelled, others = (
        _with_calendar_columns(frame, column) or _with_clock(frame, column) or (None, [])
    )
    if spelled is not None:
        columns = [spelled if i == column else cells for i, cells in enumerate(frame.columns)]
        frame = replace(frame, columns=columns)
    dates, doubt = frame.dates(column)
    return Index((column, *others), dates.moments, dates, doubt)


def _with_calendar_columns(frame: Frame, year: int) -> tuple[pl.Series, list[int]] | None:
    """Dates from a column of years, and those of the quarter, the day of the year, or the rest."""
    names, used = [name.casefold() for name in frame.names], [year]
    if names[year] not in _YEAR_NAMES:
        return None

    def field(*headings: str) -> pl.Series | None:
        found = [i for i, name in enumerate(names) if name in headings and i not in used]
        found = [i for i in found if names[i] != "mm" or "dd" in names]  # or it is rain
        used.extend(found[:1])
        return frame.text(found[0]) if found else None

    spelled = frame.text(year)
    for headings, mark in _CALENDAR:
        if (cells := field(*headings)) is None:
            break
        spelled += mark + cells.str.zfill(2)
    if len(used) == 4:
        spelled += ":00"
    elif len(used) == 1 and (cells := field("quarter")) is not None:
        spelled += "-Q" + cells.str.strip_chars_start("Qq")
    elif len(used) == 1 and (cells := field("doy")) is not None:
        spelled += "-" + cells.str.zfill(3)
        spelled = spelled.str.to_date("%Y-%j", strict=False).cast(pl.String).fill_null(spelled)
    return (spelled, used[1:]) if used[1:] else None


def _with_clock(frame: Frame, column: int) -> tuple[pl.Series, list[int]] | None:
    """Dates with the time of day that another column gives, or the hour if dates repeat."""
    if "time" in frame.kinds:
        times = frame.text(clock := frame.kinds.index("time"))
    else:
        hour = position_of("hour", frame.names)
        if hour is None or frame.columns[column].is_unique().all():
            return None
        times = frame.text(clock := hour) + ":00"
        if not times.str.contains("^[0-2]?[0-9]:").all():
            return None
    days, form = frame.text(column), frame.dialect.date_format
    if days.str.contains(":", literal=True).any():
        days = days.str.replace(" 00:00:00[.0]*$", "")
        if days.str.contains(":", literal=True).any():
            return None
    if form and not re.search("%[HITR]", form):
        days = pl.Series(frame.dates(column)[0].moments.astype("datetime64[D]")).cast(pl.String)
    return (days + " " + times).fill_null(days), [clock]
