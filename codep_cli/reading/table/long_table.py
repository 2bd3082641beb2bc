"""Reads tables with a row for each value, such as `date,ticker,close`."""

from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from codep_cli.arrays import Bools, Floats, Ints
from codep_cli.errors import DataError, UsageError
from codep_cli.messages import first_few
from codep_cli.options.shared import ReadOptions
from codep_cli.reading.names import as_cell, axes_last
from codep_cli.reading.raw_table import RawTable
from codep_cli.reading.table.gap_codes import code_flaw, gap_codes, is_code
from codep_cli.reading.table.index import Index, is_counter, is_unnamed
from codep_cli.reading.table.input_series import Extent, InputSeries, column_titles
from codep_cli.reading.table.row_order import (
    require_sound_order,
    run_starts,
    undated_flaw,
    with_day_offsets,
)
from codep_cli.reading.table.time_selection import TimeSelection, period_of
from codep_cli.reading.values.columns import as_text, distinct_names
from codep_cli.reading.values.date_fields import may_repeat
from codep_cli.reading.values.dates import coarsest
from codep_cli.runtime.resources import Resources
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


def series_columns(
    frame: RawTable, index: Index, others: list[int], options: ReadOptions
) -> list[int]:
    """The columns that name each row's series, if the table is long."""
    if asked := options.get("series"):
        names = [asked] if asked in frame.names else str(asked).split(",")
        return [frame.find(name, "--series") for name in names]
    key = _name_column(frame, index, others, options.get("layout") == "long")
    return _grid_columns(frame, index, others) if key is None else [key]


def axis_columns(frame: RawTable, others: list[int]) -> list[int]:
    """The columns of latitude and longitude, if there are both."""
    order, is_placed = axes_last([frame.names[i] for i in others])
    return [others[at] for at in order[-2:]] if is_placed else []


def _grid_columns(frame: RawTable, index: Index, others: list[int]) -> list[int]:
    """Latitude and longitude, if the same places come time after time, unlike on a track."""
    if index.labels is None or index.labels.dtype == object or len(others) > _MOST_FIELDS:
        return []
    if not (axes := axis_columns(frame, others)):
        return []
    times = sortable(index.labels).n_unique()
    places = pl.DataFrame([frame.columns[i] for i in axes]).n_unique()
    return axes if 2 * times <= frame.height <= times * places <= 10 * frame.height else []


def _name_column(frame: RawTable, index: Index, others: list[int], is_long: bool) -> int | None:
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
        # Ticks may never share a time, but their few names repeat.
        ticks = [i for i in keys if i in headed and frame.kinds[i] == "text" and len(others) == 2]
        if ticks and 2 * len(frame.coded(ticks[0])[0]) <= frame.height and len(keys) == 1:
            return ticks[0]
        moments = sortable(index.labels).alias("moment")
        distinct = moments.n_unique()
        pairs = {i: pl.DataFrame([moments, pl.Series(frame.coded(i)[1])]).n_unique() for i in keys}
        if max(pairs.values()) == distinct and not is_long:
            return None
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
        + " Or, if each line is a row of its own, give --index none." * (not is_long)
    )


def _starts_long(frame: RawTable, labels: NDArray[Any], key: int) -> bool:
    """Whether the first row's time comes again with another name, which spares a full count."""
    codes = frame.coded(key)[1][labels == labels[0]]
    return bool((codes != codes[:1]).any())


def sortable(labels: NDArray[Any]) -> pl.Series:
    if labels.dtype == object:
        return pl.Series(labels.tolist())
    return pl.Series(labels.view(np.int64) if labels.dtype.kind == "M" else labels)


def through_long_table(
    frame: RawTable,
    index: Index,
    keys: list[int],
    others: list[int],
    options: ReadOptions,
    timing: TimeSelection,
    resources: Resources,
) -> InputSeries:
    axes = axis_columns(frame, others)
    value = _value_column(frame, [i for i in others if i not in keys], axes, options.get("value"))
    if value in keys:
        raise UsageError("--series and --value name the same column.")
    names, codes = _series_names(frame, keys)
    (cells,), flaws = frame.numbers_and_flaws([value], codes)
    if axes and set(axes) <= set(keys):
        names, codes, flaws = _without_land(names, codes, ~np.isnan(cells), flaws)
    if set(keys) & set(index.columns):
        index = Index()
    timing.require_times(index, frame.label)
    wanted = ~np.isnan(cells) & timing.inside(index)
    if (nameless := wanted & (codes < 0)).any():
        row = int(nameless.argmax())
        key = next(key for key in keys if frame.coded(key)[1][row] < 0)
        raise DataError(f"{frame.about(key, row)}: the name is missing.")
    if index.dates and (undated := wanted & np.isnat(index.dates.moments)).any():
        for series, row in _first_rows(codes, np.flatnonzero(undated)):
            flaws.setdefault(series, undated_flaw(frame, row))
        wanted &= ~undated
    rows = np.flatnonzero(wanted)
    flaws = _code_flaws(frame, names, cells, codes, wanted) | flaws
    unused = [i for i in others if i not in (*keys, value) and not is_unnamed(frame, i)]
    places = _places(frame, axes, names, codes) if axes else {}
    titles = column_titles(frame, [i for i in unused if not (places and i in axes)])
    omissions = (
        Omission("column", [] if options.get("value") else titles, "not the long table's value"),
    )
    part = InputSeries(
        frame, "long", names, cells[None], index, flaws, [], omissions, places=places
    )
    part = _pivoted(part, codes, rows, (keys, unused), timing, resources)
    return replace(part, flaws=_spelling_flaws(frame, names, part.values) | part.flaws)


def _value_column(frame: RawTable, others: list[int], axes: list[int], asked: str | None) -> int:
    if asked:
        return frame.find(asked, "--value")
    numeric = [i for i in others if frame.kinds[i] == "number"]
    numeric = [i for i in numeric if not (is_unnamed(frame, i) or is_counter(frame, i))]
    numeric = [i for i in numeric if i not in axes and not frame.holds_truths(i)] or numeric
    if len(numeric) != 1:
        raise DataError(
            f"{frame.label} is a long table. Name the column of values with --value"
            + (f": {first_few(column_titles(frame, numeric), 10)}." if numeric else ".")
            + " Or, if each line is a row of its own, give --index none."
        )
    return numeric[0]


def _series_names(frame: RawTable, keys: list[int]) -> tuple[list[str], Ints]:
    """The names, and each row's place among them or -1."""
    order, is_placed = axes_last([frame.names[key] for key in keys])
    keys = [keys[at] for at in order]
    names, codes = frame.coded(keys[0]) if len(keys) == 1 else _joined_names(frame, keys)
    if is_placed or not all(map(str.isascii, names)):
        # Spellings that look the same on a screen are one series.
        names = pl.Series(map(as_cell, names), dtype=pl.String) if is_placed else names
        names, same = distinct_names(names.str.normalize("NFC").str.replace_all("\u00a0", " "))
        codes = np.append(same, -1)[codes]
    return names.to_list(), codes


def _without_land(
    names: list[str], codes: Ints, filled: Bools, flaws: dict[int, str]
) -> tuple[list[str], Ints, dict[int, str]]:
    """The cells of a grid that never have a value are no series."""
    kept = np.zeros(len(names) + 1, np.bool_)  # the last stands for rows without a name
    kept[codes[filled]] = kept[list(flaws)] = True
    moved = np.append(np.where(kept, kept.cumsum() - 1, -1)[:-1], -1)
    flaws = {int(moved[series]): flaw for series, flaw in flaws.items()}
    return list(compress(names, kept)), moved[codes], flaws


def _pivoted(
    part: InputSeries,
    codes: Ints,
    rows: Ints,
    columns: tuple[list[int], list[int]],
    timing: TimeSelection,
    resources: Resources,
) -> InputSeries:
    """From one line of all cells to series × rows. `columns` has the keys, and those left over."""
    frame, index = part.frame, part.index
    taken = slice(None) if len(rows) == frame.height else rows
    series, cells = codes[taken], part.values[0, taken]
    if index.labels is None:
        within = pl.DataFrame({"key": codes}).select(pl.int_range(pl.len()).over("key"))
        steps, labels = within.to_series().to_numpy()[rows], None
    else:
        times = index.labels[taken]
        is_in_order = times.dtype != object and bool((times[1:] >= times[:-1]).all())
        firsts, steps = _distinct(times, is_in_order)
        if not is_in_order:
            require_sound_order(frame, index, times[np.sort(firsts)], rows[np.sort(firsts)])
        labels = times[firsts]
        if timing.period:
            part, periods = (
                with_day_offsets(part, index, labels, timing),
                timing.periods(index, frame.label),
            )
            by_time: Any = slice(None)
            if not is_in_order:  # of rows with one time the later counts, unless the newest lead
                order = np.arange(len(steps))[:: -1 if times[0] > times[-1] else 1]
                by_time = order[np.argsort(steps[order], kind="stable")]
            series, cells, periods = series[by_time], cells[by_time], periods[taken][by_time]
            firsts, steps = _distinct(periods, bool((periods[1:] >= periods[:-1]).all()))
            if len(steps):
                ends = series[steps == 0], series[steps == len(firsts) - 1]
                counts = np.stack([np.bincount(x, minlength=len(part.names)) for x in ends], axis=1)
                part = replace(part, extent=Extent(labels[0], labels[-1], counts))
            labels = periods[firsts]
    height = int(steps.max(initial=-1)) + 1
    resources.require(8 * len(part.names) * height, f"Reading {frame.label}")
    values, places = np.full((len(part.names), height), np.nan), series * height
    places += steps
    if timing.period:
        # Steps seldom go back in time, and small integers sort by radix.
        is_narrow = len(part.names) < 1 << 16 and (steps[1:] >= steps[:-1]).all()
        order = np.argsort(series.astype(np.uint16) if is_narrow else places, kind="stable")
        places, cells = places[order], cells[order]
        starts = run_starts(places)
        places, cells = places[starts], timing.merged(cells[None], starts, frame.label)[0]
    values.ravel()[places] = cells
    flaws = {}
    if labels is not None and values.size - np.count_nonzero(np.isnan(values)) < len(cells):
        for own, at in _first_rows(series, np.flatnonzero(values.ravel()[places] != cells)):
            twins = rows[at], rows[places == places[at]][-1]
            flaws[own] = _clash(part, own, twins, labels, columns)
    index = index._replace(
        labels=coarsest(labels) if labels is not None and index.dates else labels
    )
    return replace(part, values=values, index=index, flaws=flaws | part.flaws)


def _clash(
    part: InputSeries,
    series: int,
    rows: tuple[int, int],
    labels: NDArray[Any],
    columns: tuple[list[int], list[int]],
) -> str:
    """The error for two rows that give one series different values at one time."""
    frame, index, (keys, unused), (one, other) = part.frame, part.index, columns, map(int, rows)
    assert index.labels is not None
    when = coarsest(index.labels[[one]]) if index.dates else index.labels[[one]]
    telling = [i for i in unused if frame.columns[i][one] != frame.columns[i][other]]
    telling = [i for i in telling if frame.kinds[i] == "text"] or telling
    more = ",".join(frame.names[i] for i in [*keys, *telling[:1]])
    ways = [f"--series {more} tells them apart"] * bool(telling)
    if labels.dtype != object:
        ways.append(f"--resample {period_of(labels)} merges them")
    if index.dates and not index.dates.zoned and may_repeat(when):
        ways.insert(0, "if summer time ends then, give --time-zone")
    return (
        f"{frame.label}: {frame.place(one)} and {frame.place(other)} give different values for "
        f"{part.names[series]!r} at {when[0]}. {'; '.join(['Remove one', *ways])}."
    )


def _first_rows(codes: Ints, rows: Ints) -> list[tuple[int, int]]:
    """Each series that has some of these rows, with the first of them."""
    series, firsts = np.unique(codes[rows], return_index=True)
    return list(zip(series.tolist(), rows[firsts].tolist(), strict=True))


def _code_flaws(
    frame: RawTable, names: list[str], cells: Floats, codes: Ints, wanted: Bools
) -> dict[int, str]:
    """Before any values are merged, which would hide a code."""
    if not frame.may_hold_codes or not len(suspects := np.unique(codes[is_code(cells) & wanted])):
        return {}
    rows = np.flatnonzero(np.isin(codes, suspects, kind="table") & wanted)
    rows = rows[np.argsort(codes[rows], kind="stable")]
    owned = np.split(cells[rows], codes[rows].searchsorted(suspects[1:]))
    found = zip(suspects.tolist(), map(gap_codes, owned), strict=True)
    return {series: code_flaw(frame, names[series], own) for series, own in found if own}


def _places(
    frame: RawTable, axes: list[int], names: list[str], codes: Ints
) -> dict[str, tuple[float, float]]:
    """Where each series is, by the first row that says so."""
    north, east = frame.numbers_and_flaws(axes)[0]
    known = (abs(north) <= 90) & (abs(east) <= 360) & (codes >= 0)
    rows = np.flatnonzero(known)[pl.Series(codes[known]).arg_unique().to_numpy()]
    return {names[codes[row]]: (north[row], east[row]) for row in rows}


def _joined_names(frame: RawTable, keys: list[int]) -> tuple[pl.Series, Ints]:
    """As `RawTable.coded`, for names that are the cells of several columns."""
    cells = pl.DataFrame({str(key): frame.columns[key] for key in keys})
    distinct = cells.unique(maintain_order=True)
    words = pl.DataFrame(list(map(as_text, distinct)))
    names, same = distinct_names(words.select(pl.concat_str("*", separator=" ")).to_series())
    coded = cells.join(
        distinct.with_columns(code=same), cells.columns, nulls_equal=True, maintain_order="left"
    )
    return names, coded["code"].to_numpy()


def _spelling_flaws(frame: RawTable, names: list[str], values: Floats) -> dict[int, str]:
    """AAPL and aapl are two series only if some row has them both."""
    first, flaws = dict[str, int](), {}
    for series, name in enumerate(names):
        other = first.setdefault(name.casefold(), series)
        if other != series and np.isnan(values[[other, series]]).any(axis=0).all():
            flaws[series] = (
                f"{frame.label}: {names[other]!r} and {name!r} may be one series, as they never "
                f"share a row. Spell them alike, or give --exclude {name!r}."
            )
    return flaws


def _distinct(labels: NDArray[Any], is_in_order: bool) -> tuple[Ints, Ints]:
    """The first row of each label, sorted by it unless it is text, and each row's place in that."""
    if is_in_order:
        firsts = run_starts(labels)
        return firsts, np.arange(len(firsts)).repeat(np.diff(firsts, append=len(labels)))
    keys = sortable(labels)
    firsts = keys.arg_unique().to_numpy()
    if labels.dtype != object:
        firsts = firsts[np.argsort(labels[firsts])]
    places = keys.replace_strict(keys.gather(firsts), np.arange(len(firsts)), return_dtype=pl.Int64)
    return firsts, places.to_numpy()
