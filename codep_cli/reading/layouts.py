"""The series in one frame, whether they run down columns, along rows, or through a long table."""

import re
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from codep_cli.arrays import Floats, Ints
from codep_cli.errors import DataError, UsageError
from codep_cli.messages import first_few, warn
from codep_cli.reading.cells import SUMMARY, kind_of
from codep_cli.reading.dates import coarsest
from codep_cli.reading.frame import Frame
from codep_cli.reading.index import Index, find_index, is_counter, is_unnamed
from codep_cli.reading.options import ReadOptions
from codep_cli.scheduling.resources import Resources
from codep_cli.series.table import Omission

_MOST_FIELDS = 50  # of a long table whose series have codes for names
SERIES_HEADINGS = (
    "ticker",
    "symbol",
    "series",
    "asset",
    "name",
    "variable",
    "sensor",
    "station",
    "id",
)


@dataclass(frozen=True)
class Part:
    """The series of one input, before any is chosen or left out."""

    frame: Frame  # for messages; it need not hold its cells any more
    layout: str
    names: list[str]  # empty where the input gives none
    values: Floats
    index: Index
    flaws: dict[int, str] = field(default_factory=dict)  # errors, if that series is used
    other_columns: list[str] = field(default_factory=list)
    omissions: tuple[Omission, ...] = ()
    empty_rows: int = 0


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
        key = _series_column(frame, index, others, options)
        if key is not None:
            return _through_long_table(frame, index, key, others, options, resources)
    numeric = [i for i in others if frame.kinds[i] in ("number", "gap")]
    counters = [i for i in numeric if frame.kinds[i] != "gap" and is_counter(frame, i)]
    if options.get("index") is not None and not index.columns:
        counters = []
    series = [i for i in numeric if i not in counters]
    values, flaws = frame.numbers_and_flaws(series)
    rest = sorted(set(others) - set(numeric))
    names = [frame.names[i] for i in series]
    named = [frame.names[i] for i in counters if not is_unnamed(frame, i)]
    omissions = (Omission("column", named, "a counter"),) * bool(named)
    return _in_order(
        Part(frame, "columns", names, values, index, flaws, _titles(frame, rest), omissions)
    )


def _titles(frame: Frame, columns: list[int]) -> list[str]:
    return [frame.names[i] or f"column {i + 1}" for i in columns]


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
    values = frame.numbers(steps).T
    names = frame.text(key).fill_null("").to_list() if named else [""] * frame.height
    kept = np.flatnonzero(np.array(names, bool) | ~np.isnan(values).all(axis=1))
    names = [names[i] for i in kept]
    for name, count in Counter(names).items():
        if name and count > 1:
            first, second = [
                frame.place(int(i)) for i, own in zip(kept, names, strict=True) if own == name
            ][:2]
            raise DataError(f"{frame.label}: {first} and {second} are both named {name!r}.")
    top = pl.Series([frame.names[i] for i in steps], dtype=pl.String)
    heading = Frame(f"the header of {frame.label}", ["year"], [top], frame.dialect)
    dated = frame.has_header and heading.kinds == ["date"]
    index = find_index(heading, "year")._replace(columns=()) if dated else Index()
    rest = [i for i in others if kinds[i] not in ("number", "gap")]
    values = np.ascontiguousarray(values[kept])
    part = Part(heading, "rows", names, values, index, {}, _titles(frame, rest))
    return replace(_in_order(part), frame=frame)


def _series_column(
    frame: Frame, index: Index, others: list[int], options: ReadOptions
) -> int | None:
    """The column that names each row's series, if the table is long."""
    if asked := options.get("series"):
        return frame.find(asked, "--series")
    is_long = options.get("layout") == "long"
    headed = [i for i in others if frame.names[i].casefold() in SERIES_HEADINGS]
    keys = [
        i
        for i in others
        if i in headed
        or (frame.kinds[i] == "text" if len(others) > _MOST_FIELDS else frame.holds_names(i))
    ]
    if not is_long and (not keys or index.labels is None):
        return None
    keys = [i for i in keys if is_long or frame.text(i).drop_nulls().n_unique() > 1]
    if index.labels is not None and keys:
        moments = pl.Series("moment", _sortable(index.labels))
        distinct = moments.n_unique()
        pairs = {i: pl.DataFrame([moments, frame.text(i).alias("key")]).n_unique() for i in keys}
        if max(pairs.values()) == distinct and not is_long:
            # Ticks never share a time, but their few names repeat.
            keys = [
                i for i in keys if i in headed and frame.kinds[i] == "text" and len(others) == 2
            ]
            return next((i for i in keys if 2 * frame.text(i).n_unique() <= frame.height), None)
        keys = [i for i in keys if pairs[i] == max(pairs.values())]
        if not is_long and pairs[keys[0]] < 1.2 * distinct and not set(keys) & set(headed):
            return None  # a repeated date or two, with different remarks
    keys = (
        sorted(
            set(keys) & set(headed), key=lambda i: SERIES_HEADINGS.index(frame.names[i].casefold())
        )[:1]
        or keys
    )
    if len(keys) == 1 or not (keys or is_long):
        return keys[0] if keys else None
    raise DataError(
        f"{frame.label} is a long table. Name the column of series with --series"
        + (f": {first_few(_titles(frame, keys))}." if keys else ".")
    )


def _through_long_table(
    frame: Frame,
    index: Index,
    key: int,
    others: list[int],
    options: ReadOptions,
    resources: Resources,
) -> Part:
    if asked := options.get("value"):
        value = frame.find(asked, "--value")
    else:
        numeric = [i for i in others if i != key and frame.kinds[i] == "number"]
        numeric = [i for i in numeric if not (is_unnamed(frame, i) or is_counter(frame, i))]
        if len(numeric) != 1:
            raise DataError(
                f"{frame.label} is a long table. Name the column of values with --value"
                + (f": {first_few(_titles(frame, numeric), 10)}." if numeric else ".")
            )
        value = numeric[0]
    if value == key:
        raise UsageError("--series and --value name the same column.")
    cells, keys = frame.numbers([value])[0], frame.text(key)
    rows = np.flatnonzero(~np.isnan(cells))
    if (nameless := keys.is_null().to_numpy()[rows]).any():
        raise DataError(f"{frame.about(key, int(rows[nameless.argmax()]))}: the name is missing.")
    names = keys.drop_nulls().unique(maintain_order=True)
    if not all(map(str.isascii, names)):
        # Spellings that look the same on a screen are one series.
        keys = keys.str.normalize("NFC").str.replace_all("\u00a0", " ")
        names = keys.drop_nulls().unique(maintain_order=True)
    series = keys.gather(rows).cast(pl.Enum(names)).to_physical().to_numpy().astype(np.int64)
    if index.labels is None or key in index.columns:
        within = keys.to_frame("key").select(pl.int_range(pl.len()).over("key"))
        steps, index = within.to_series().to_numpy()[rows], Index()
    else:
        _require_dates(frame, index, rows)
        labels, steps = _distinct(index.labels[rows])
        index = index._replace(labels=coarsest(labels) if index.dates else labels)
    height = int(steps.max(initial=-1)) + 1
    resources.require(8 * len(names) * height, f"Reading {frame.label}")
    values = np.full((len(names), height), np.nan)
    values[series, steps] = cells[rows]
    if (overwritten := values[series, steps] != cells[rows]).any() and index.labels is not None:
        at = overwritten.argmax()
        other = rows[(series == series[at]) & (steps == steps[at])][-1]
        raise DataError(
            f"{frame.label}: {frame.place(rows[at])} and {frame.place(other)} give different "
            f"values for {names[int(series[at])]!r} at {index.labels[steps[at]]}."
        )
    unused = [i for i in others if i not in (key, value) and not is_unnamed(frame, i)]
    omissions = (Omission("column", _titles(frame, unused), "not the long table's value"),)
    return Part(
        frame,
        "long",
        names.to_list(),
        values,
        index,
        omissions=omissions * bool(unused and not asked),
    )


def _sortable(labels: NDArray[Any]) -> Any:
    return (
        labels.view(np.int64)
        if labels.dtype.kind == "M"
        else labels.tolist()
        if labels.dtype == object
        else labels
    )


def _distinct(labels: NDArray[Any]) -> tuple[NDArray[Any], Ints]:
    """The distinct labels, sorted unless they are text, and the place of each label among them."""
    keys = pl.Series(_sortable(labels))
    firsts = keys.arg_unique().to_numpy()
    if labels.dtype != object:
        firsts = firsts[np.argsort(labels[firsts])]
    places = keys.replace_strict(keys.gather(firsts), np.arange(len(firsts)), return_dtype=pl.Int64)
    return labels[firsts], places.to_numpy()


def _require_dates(frame: Frame, index: Index, rows: Ints) -> None:
    if index.dates and (undated := np.isnat(index.dates.moments)[rows]).any():
        place = frame.place(int(rows[undated.argmax()]))
        raise DataError(f"{frame.label}, {place}: there are values but no date.")


def _in_order(part: Part) -> Part:
    """Dated rows oldest first, each date once, and no labelled row that is empty."""
    labels, values, frame = part.index.labels, part.values, part.frame
    if labels is None or not len(values):
        return part
    if labels.dtype == object and len(labels) > 1 and re.fullmatch(SUMMARY, labels[-1]):
        index, footer = (
            part.index._replace(labels=labels[:-1]),
            Omission("row", labels[-1:].tolist(), "a summary"),
        )
        return _in_order(
            replace(
                part, values=values[:, :-1].copy(), index=index, omissions=(*part.omissions, footer)
            )
        )
    filled = ~np.isnan(values[0])
    if not filled.all():
        filled = ~np.isnan(values).all(axis=0)
    dated = part.index.dates is not None
    if filled.all() and (not dated or (labels[1:] > labels[:-1]).all()) and len(labels) > 1:
        return part
    rows, omissions = np.flatnonzero(filled), part.omissions
    if dated:
        _require_dates(frame, part.index, rows)
        rows = rows[np.argsort(labels[rows], kind="stable")]
        repeats = np.flatnonzero(labels[rows[1:]] == labels[rows[:-1]])
        first, second = values[:, rows[repeats]], values[:, rows[repeats + 1]]
        differ = ((first != second) & ~(np.isnan(first) & np.isnan(second))).any(axis=0)
        if differ.any():
            one, other = rows[repeats[differ.argmax()] :][:2]
            raise DataError(
                f"{frame.label}: {frame.place(one)} and {frame.place(other)} are both dated "
                f"{coarsest(labels[[one]])[0]}, with different values. Remove one; or, for a long "
                "table, give --series."
            )
        if len(repeats):
            again = coarsest(labels[rows[repeats]]).astype(str).tolist()
            omissions += (Omission("row", again, "exact repeats"),)
            rows = np.delete(rows, repeats + 1)
    return replace(
        part,
        values=values.take(rows, axis=1),
        index=part.index._replace(labels=coarsest(labels[rows]) if dated else labels[rows]),
        omissions=omissions,
        empty_rows=int(np.count_nonzero(~filled)),
    )
