"""Tables with a row for each value, such as `date,ticker,close`."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from codep_cli.arrays import Floats, Ints
from codep_cli.errors import DataError, UsageError
from codep_cli.messages import first_few
from codep_cli.reading.column_cells import as_text
from codep_cli.reading.date_order import may_repeat
from codep_cli.reading.dates import coarsest
from codep_cli.reading.distinct import distinct_names
from codep_cli.reading.frame import Frame
from codep_cli.reading.index import Index, is_counter, is_unnamed
from codep_cli.reading.options import ReadOptions
from codep_cli.reading.part import Part, column_titles, require_dates, require_sound_order
from codep_cli.scheduling.resources import Resources
from codep_cli.series.table import Omission

_MOST_FIELDS = 50  # of a long table whose series have codes for names
AXES = (("lat", "latitude"), ("lon", "lng", "long", "longitude"))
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


def series_columns(
    frame: Frame, index: Index, others: list[int], options: ReadOptions
) -> list[int]:
    """The columns that name each row's series, if the table is long."""
    if asked := options.get("series"):
        names = [asked] if asked in frame.names else str(asked).split(",")
        return [frame.find(name, "--series") for name in names]
    key = _name_column(frame, index, others, options.get("layout") == "long")
    return _grid_columns(frame, index, others) if key is None else [key]


def _grid_columns(frame: Frame, index: Index, others: list[int]) -> list[int]:
    """Latitude and longitude, if the same places come time after time, unlike on a track."""
    if index.labels is None or index.labels.dtype == object or len(others) > _MOST_FIELDS:
        return []
    axes = [i for axis in AXES for i in others if frame.names[i].casefold() in axis]
    if len(axes) != 2:
        return []
    times = _sortable(index.labels).n_unique()
    places = pl.DataFrame([frame.columns[i] for i in axes]).n_unique()
    return axes if 2 * times <= frame.height <= times * places <= 10 * frame.height else []


def _name_column(frame: Frame, index: Index, others: list[int], is_long: bool) -> int | None:
    headed = [i for i in others if frame.names[i].casefold() in SERIES_HEADINGS]
    keys = [
        i
        for i in others
        if i in headed
        or (frame.kinds[i] == "text" if len(others) > _MOST_FIELDS else frame.holds_names(i))
    ]
    if not is_long and (not keys or index.labels is None):
        return None
    keys = [i for i in keys if is_long or len(frame.coded(i)[0]) > 1]
    if index.labels is not None and keys:
        if len(keys) == 1 and keys[0] in headed and _starts_long(frame, index.labels, keys[0]):
            return keys[0]
        moments = _sortable(index.labels).alias("moment")
        distinct = moments.n_unique()
        pairs = {i: pl.DataFrame([moments, pl.Series(frame.coded(i)[1])]).n_unique() for i in keys}
        if max(pairs.values()) == distinct and not is_long:
            # Ticks never share a time, but their few names repeat.
            keys = [
                i for i in keys if i in headed and frame.kinds[i] == "text" and len(others) == 2
            ]
            return next((i for i in keys if 2 * len(frame.coded(i)[0]) <= frame.height), None)
        keys = [i for i in keys if pairs[i] == max(pairs.values())]
        if not is_long and pairs[keys[0]] < 1.2 * distinct and not set(keys) & set(headed):
            return None  # a repeated date or two, with different remarks
    keys = (
        sorted(
            set(keys) & set(headed), key=lambda i: SERIES_HEADINGS.index(frame.names[i].casefold())
        )[:1]
        or keys
    )
    if len(keys) == 1 or not (keys or is_long) or _grid_columns(frame, index, others):
        return keys[0] if len(keys) == 1 else None
    raise DataError(
        f"{frame.label} is a long table. Name the column of series with --series"
        + (f": {first_few(column_titles(frame, keys))}." if keys else ".")
    )


def _starts_long(frame: Frame, labels: NDArray[Any], key: int) -> bool:
    """Whether the first row's time comes again with another name, which spares a full count."""
    codes = frame.coded(key)[1][labels == labels[0]]
    return bool((codes != codes[:1]).any())


def through_long_table(
    frame: Frame,
    index: Index,
    keys: list[int],
    others: list[int],
    options: ReadOptions,
    resources: Resources,
) -> Part:
    if asked := options.get("value"):
        value = frame.find(asked, "--value")
    else:
        numeric = [i for i in others if i not in keys and frame.kinds[i] == "number"]
        numeric = [i for i in numeric if not (is_unnamed(frame, i) or is_counter(frame, i))]
        if len(numeric) != 1:
            raise DataError(
                f"{frame.label} is a long table. Name the column of values with --value"
                + (f": {first_few(column_titles(frame, numeric), 10)}." if numeric else ".")
            )
        value = numeric[0]
    if value in keys:
        raise UsageError("--series and --value name the same column.")
    names, codes = frame.coded(keys[0]) if len(keys) == 1 else _joined_names(frame, keys)
    if not all(map(str.isascii, names)):
        # Spellings that look the same on a screen are one series.
        names, same = distinct_names(names.str.normalize("NFC").str.replace_all("\u00a0", " "))
        codes = np.append(same, -1)[codes]
    cells = frame.numbers([value], codes)[0]
    rows = np.flatnonzero(~np.isnan(cells))
    filled = slice(None) if len(rows) == len(cells) else rows
    series, cells = codes[filled], cells[filled]
    if (nameless := series < 0).any():
        row = int(rows[nameless.argmax()])
        key = next(key for key in keys if frame.coded(key)[1][row] < 0)
        raise DataError(f"{frame.about(key, row)}: the name is missing.")
    if index.labels is None or set(keys) & set(index.columns):
        within = pl.DataFrame({"key": codes}).select(pl.int_range(pl.len()).over("key"))
        steps, index = within.to_series().to_numpy()[rows], Index()
    else:
        require_dates(frame, index, rows)
        labels = index.labels[filled]
        firsts, steps = _distinct(labels)
        require_sound_order(frame, index, labels[np.sort(firsts)], rows[np.sort(firsts)])
        labels = labels[firsts]
        index = index._replace(labels=coarsest(labels) if index.dates else labels)
    height = int(steps.max(initial=-1)) + 1
    resources.require(8 * len(names) * height, f"Reading {frame.label}")
    values = np.full((len(names), height), np.nan)
    places = series * height
    places += steps
    values.ravel()[places] = cells
    repeats = values.size - np.count_nonzero(np.isnan(values)) < len(cells)
    if (
        repeats
        and (overwritten := values.ravel()[places] != cells).any()
        and index.labels is not None
    ):
        at = overwritten.argmax()
        other, when = rows[places == places[at]][-1], index.labels[steps[[at]]]
        is_local = index.dates and not index.dates.zoned
        advice = " If more columns name a series, give them all, as in --series a,b."
        if is_local and may_repeat(when):
            advice = " If summer time ends then, give --time-zone."
        raise DataError(
            f"{frame.label}: {frame.place(rows[at])} and {frame.place(other)} give different "
            f"values for {names[int(series[at])]!r} at {when[0]}.{advice}"
        )
    _require_one_spelling(frame, names.to_list(), values)
    unused = [i for i in others if i not in (*keys, value) and not is_unnamed(frame, i)]
    omissions = (Omission("column", column_titles(frame, unused), "not the long table's value"),)
    return Part(
        frame,
        "long",
        names.to_list(),
        values,
        index,
        omissions=omissions * bool(unused and not asked),
    )


def _joined_names(frame: Frame, keys: list[int]) -> tuple[pl.Series, Ints]:
    """As `Frame.coded`, for names that are the cells of several columns."""
    cells = pl.DataFrame({str(key): frame.columns[key] for key in keys})
    distinct = cells.unique(maintain_order=True)
    words = pl.DataFrame(list(map(as_text, distinct)))
    names, same = distinct_names(words.select(pl.concat_str("*", separator=" ")).to_series())
    coded = cells.join(
        distinct.with_columns(code=same), cells.columns, nulls_equal=True, maintain_order="left"
    )
    return names, coded["code"].to_numpy()


def _require_one_spelling(frame: Frame, names: list[str], values: Floats) -> None:
    """AAPL and aapl are two series only if some row has them both."""
    first: dict[str, int] = {}
    for series, name in enumerate(names):
        other = first.setdefault(name.casefold(), series)
        if other != series and np.isnan(values[[other, series]]).any(axis=0).all():
            raise DataError(
                f"{frame.label}: {names[other]!r} and {name!r} may be one series, as they never "
                "share a row. Spell them alike, or rename one."
            )


def _sortable(labels: NDArray[Any]) -> pl.Series:
    if labels.dtype == object:
        return pl.Series(labels.tolist())
    return pl.Series(labels.view(np.int64) if labels.dtype.kind == "M" else labels)


def _distinct(labels: NDArray[Any]) -> tuple[Ints, Ints]:
    """The first row of each label, sorted by it unless it is text, and each row's place in that."""
    keys = _sortable(labels)
    firsts = keys.arg_unique().to_numpy()
    if labels.dtype != object:
        firsts = firsts[np.argsort(labels[firsts])]
    places = keys.replace_strict(keys.gather(firsts), np.arange(len(firsts)), return_dtype=pl.Int64)
    return firsts, places.to_numpy()
