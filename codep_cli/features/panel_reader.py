"""The reader of panels: files, frames or an array in, a `Panel` out."""

import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from codep_cli.arrays import Floats, Ints
from codep_cli.errors import DataError, UsageError, suggest
from codep_cli.features.panel import NO_ROW, Field, Panel, PanelTable
from codep_cli.features.panel_columns import AppendedTables, comparable_names, require_distinct
from codep_cli.messages import first_few
from codep_cli.options.shared import FileOptions
from codep_cli.reading.formats.memory import real_array
from codep_cli.reading.formats.opening import inputs_in, is_folder, is_path, open_frame
from codep_cli.reading.names import position_of
from codep_cli.reading.raw_table import RawTable
from codep_cli.reading.table.index import is_counter, is_unnamed
from codep_cli.reading.values.cells import given_marks, heads_dates
from codep_cli.reading.values.columns import distinct_names
from codep_cli.reading.values.summaries import summary_rows
from codep_cli.runtime.blocks import spans
from codep_cli.runtime.resources import Resources
from codep_cli.series.table import Omission

ASSET_HEADINGS = ("asset", "ticker", "symbol", "id")

_CELLS_PER_LOOK = 1 << 16


class PanelKeys(NamedTuple):
    """The columns that the user named."""

    asset: str | None
    time: str | None
    categorical: Sequence[str]


class PanelPart(NamedTuple):
    """One input of a panel, before it is joined with the others."""

    label: str
    assets: Sequence[str]  # in order of appearance
    values: Floats  # rows × columns
    fields: Sequence[Field]
    place: Callable[[int], str]
    rows: Ints  # those that count: one for each asset and date
    row_assets: Ints  # of each of those
    row_dates: NDArray[Any] | None = None
    doubt: str | None = None  # the error to raise if the order of day and month comes to matter
    omissions: Sequence[Omission] = ()


def part_of(table: AppendedTables, keys: PanelKeys, gap_marks: Sequence[str]) -> PanelPart:
    place, asset = table.places(), _asset_column(table, keys)
    names = pl.int_range(table.starts[-1], eager=True) if asset is None else table.text(asset)
    assets, codes = distinct_names(names.cast(pl.String))
    rows = np.flatnonzero(codes >= 0)
    row_assets = codes[rows]
    time = position_of(keys.time, table.names)
    if time is None and len(assets) < len(rows):
        time = _time_column(table, asset, rows, row_assets)

    categorical = {
        x for name in keys.categorical if (x := position_of(name, table.names)) is not None
    }
    others = [column for column in range(len(table.names)) if column not in (asset, time)]
    dates = [x for x in others if table.kinds[x] in ("date", "time") and x not in categorical]
    unused = {*dates, *(x for x in others if x not in categorical and _is_filler(table, x))}
    values, fields = table.fields([x for x in others if x not in unused], categorical, gap_marks)
    nameless = np.flatnonzero(codes < 0)
    for row in nameless[~np.isnan(values[nameless]).all(axis=1)][:1]:
        raise DataError(f"{place(row)}: the asset has no name in {table.first.title(asset or 0)}.")
    if not len(rows):
        raise DataError(f"{table.label}: there are no rows.")

    omissions = [omission for frame in table.frames for omission in frame.omissions]
    omissions.append(Omission("column", [table.names[x] for x in dates], "dates are not features"))
    if summaries := _summaries(assets, values, rows, row_assets):
        omissions.append(Omission("row", assets[summaries].to_list(), "a summary of the others"))
        kept = np.delete(np.arange(len(assets)), summaries)
        is_data = ~np.isin(row_assets, summaries)
        assets, rows = assets[kept], rows[is_data]
        row_assets = kept.searchsorted(row_assets[is_data])
    part = PanelPart(table.label, assets.to_list(), values, fields, place, rows, row_assets)
    if time is not None:
        moments, doubt = table.moments(time)
        moments = moments[rows]
        for row in rows[np.isnan(moments)][:1]:
            raise DataError(f"{place(row)}, {table.first.title(time)}: the date is missing.")
        if moments.dtype.kind == "f" and not (moments % 1).any() and abs(moments).max() < 2**53:
            moments = moments.astype(np.int64)
        part = part._replace(row_dates=moments, doubt=doubt)
    return _each_key_once(part)._replace(omissions=omissions)


def _asset_column(table: AppendedTables, keys: PanelKeys) -> int | None:
    """None for data in memory that has no names, whose rows are then counted from 0."""
    frame = table.first
    if keys.asset is not None:
        found = position_of(keys.asset, table.names)
        return frame.find(keys.asset, "--asset") if found is None else found
    taken = [position_of(name, table.names) for name in (keys.time, *keys.categorical)]
    free = [x for x, kind in enumerate(table.kinds) if kind != "date" and x not in taken]
    headed = (position_of(heading, table.names) for heading in ASSET_HEADINGS)
    indexed = [x for x in free if x < frame.n_index_columns and not heads_dates(table.names[x])]
    for candidates in (
        (x for x in headed if x is not None and x not in taken),
        (x for x in indexed if not is_unnamed(frame, x)),
        (x for x in free if table.holds_names(x) and frame.columns[x].dtype != pl.Boolean),
        iter(indexed),
    ):
        if (column := next(candidates, None)) is not None:
            return column
    if frame.form != "memory":
        raise UsageError(f"{table.label}: no column seems to name the assets. Give --asset.")
    return None


def _time_column(
    table: AppendedTables, asset: int | None, rows: Ints, row_assets: Ints
) -> int | None:
    """The one column of dates that tells some asset's rows apart."""
    others = [column for column in range(len(table.names)) if column != asset]
    dated = [x for x in others if table.kinds[x] == "date"] or [
        x for x in others if table.kinds[x] == "number" and heads_dates(table.names[x])
    ]

    def varies(column: int) -> bool:
        keys = pl.DataFrame({"asset": row_assets, "date": table.text(column).gather(rows)})
        return keys.n_unique() > row_assets.max() + 1

    varying = [column for column in dated if varies(column)]
    if len(varying) > 1:
        raise UsageError(
            f"{table.label} has several columns of dates "
            f"({first_few([table.names[x] for x in varying])}). Choose one with --time."
        )
    return varying[0] if varying else None


def _is_filler(table: AppendedTables, column: int) -> bool:
    """A blank column, or the row numbers that pandas and R write."""
    frame, kind = table.first, table.kinds[column]
    if kind == "gap":
        return not frame.names[column]
    numbered = is_unnamed(frame, column) or frame.names[column].casefold() in ("index", "row", "id")
    return (
        kind == "number" and numbered and (is_unnamed(frame, column) or is_counter(frame, column))
    )


def _summaries(assets: pl.Series, values: Floats, rows: Ints, row_assets: Ints) -> list[int]:
    """The assets whose only row is a total, an average or the like."""
    named = values if len(rows) == len(values) else values[rows]
    found = summary_rows(lambda row: assets[int(row_assets[row])], named, by_word=False)
    return [int(own) for own in row_assets[found] if np.count_nonzero(row_assets == own) == 1]


def _each_key_once(part: PanelPart) -> PanelPart:
    keys = part.row_assets
    if part.row_dates is not None:
        keys = keys + len(part.assets) * np.unique(part.row_dates, return_inverse=True)[1]
    _, firsts, which = np.unique(keys, return_index=True, return_inverse=True)
    repeats = np.flatnonzero(firsts[which] != np.arange(len(keys)))
    earlier, later = part.rows[firsts[which[repeats]]], part.rows[repeats]
    a, b = part.values[earlier], part.values[later]
    for at, column in np.argwhere((a != b) & ~(np.isnan(a) & np.isnan(b)))[:1]:
        name = next(field.name for field in part.fields if column in field.columns)
        when = "" if part.row_dates is None else f" at {part.row_dates[repeats[at]]}"
        advice = "." if when else ", or name the column of dates with --time."
        first, second = part.place(earlier[at]), part.place(later[at])
        raise DataError(
            f"{first} and {second.removeprefix(first.rpartition(', ')[0] + ', ')} both describe "
            f"{part.assets[part.row_assets[repeats[at]]]!r}{when}, and differ in {name!r}. "
            f"Remove one{advice}"
        )
    dates = None if part.row_dates is None else part.row_dates[firsts]
    return part._replace(
        rows=part.rows[firsts], row_assets=part.row_assets[firsts], row_dates=dates
    )


def read_parts(
    sources: Sequence[Any], keys: PanelKeys, resources: Resources, options: FileOptions
) -> list[PanelPart]:
    """One part for each set of inputs with the same columns."""
    if sum(is_path(source) and source == "-" for source in sources) > 1:
        raise UsageError("Give standard input at most once.")
    sources = [
        x for own in sources for x in (inputs_in(os.fsdecode(own))[0] if is_folder(own) else [own])
    ]
    as_text = {name.casefold() for name in (keys.asset, *keys.categorical, *ASSET_HEADINGS) if name}
    alike: dict[tuple[str, ...], list[RawTable]] = defaultdict(list)
    for number, source in enumerate(sources, 1):
        unnamed = f"input {number}" if len(sources) > 1 else "the data"
        frame = open_frame(
            source, resources, options, lambda _, name: name.casefold() in as_text, unnamed
        )
        frame.require_distinct_names()
        headings = comparable_names(frame)
        alike[tuple(sorted(headings) if all(headings) else headings)].append(frame)
    tables = [AppendedTables(frames) for frames in alike.values()]
    asked = [("--categorical", name) for name in keys.categorical]
    for flag, name in asked + ([("--time", keys.time)] if keys.time else []):
        if all(position_of(name, table.names) is None for table in tables):
            known = [own for table in tables for own in table.names]
            raise UsageError(f"{flag}: there is no column named {name!r}.{suggest(name, known)}")
    return [part_of(table, keys, given_marks(options.get("na"))) for table in tables]


def joined(parts: Sequence[PanelPart], resources: Resources) -> Panel:
    """The outer join on asset and date. A static part holds at every date."""
    require_distinct([(part.label, field) for part in parts for field in part.fields])
    assets = list(dict.fromkeys(asset for part in parts for asset in part.assets))
    places = {asset: place for place, asset in enumerate(assets)}
    moments = [part.row_dates for part in parts if part.row_dates is not None]
    source = first_few([part.label for part in parts], 3)
    if len({own.dtype.kind == "M" for own in moments}) > 1:
        raise DataError(f"{source}: one has dates where another has numbers, so they cannot join.")
    dates = np.unique(np.concatenate(moments)) if moments else None
    count = 1 if dates is None else len(dates)
    job = f"A panel of {count:,} dates × {len(assets):,} assets"
    resources.require((4 * len(moments) + 3) * count * len(assets), job)
    tables = []
    for part in parts:
        own = np.array([places[asset] for asset in part.assets])[part.row_assets]
        when = 0 if dates is None or part.row_dates is None else dates.searchsorted(part.row_dates)
        dated = part.row_dates is not None
        rows = np.full((count if dated else 1, len(assets)), NO_ROW, np.int32)
        rows[when, own] = part.rows
        values = np.broadcast_to(part.values, (count, *part.values.shape))
        tables.append(
            PanelTable(values, np.broadcast_to(rows, (count, len(assets))), dated, part.place)
        )
    fields = {
        field.name: replace(field, table=table)
        for table, part in enumerate(parts)
        for field in part.fields
    }
    return Panel(source, assets, dates, tables, fields)


def is_array(source: Any) -> bool:
    return isinstance(source, np.ndarray | list | tuple)


def array_panel(source: Any) -> Panel:
    """From [dates ×] assets × features, uncopied. All three are named by their numbers from 0."""
    try:
        values = real_array(source)
    except (TypeError, ValueError) as error:
        raise DataError("The data is not a path, a frame or an array of real numbers.") from error
    if values.ndim not in (2, 3) or not values.size:
        raise DataError(f"The data has the shape {values.shape}; give [dates ×] assets × features.")
    dated = values.ndim == 3
    values = values if dated else values[None]
    n_dates, n_assets, n_features = values.shape
    flaws: dict[int, dict[int, str]] = defaultdict(dict)
    valued = np.zeros(n_features, np.bool_)
    for part in spans(n_dates, max(1, _CELLS_PER_LOOK // values[0].size)):
        finite = np.isfinite(values[part])
        if finite.all():
            valued[:] = True
            continue
        valued |= finite.any(axis=(0, 1))
        infinite = np.isinf(values[part])
        for column in np.flatnonzero(infinite.any(axis=(0, 1))).tolist():
            date, asset = np.argwhere(infinite[:, :, column])[0]
            cell = f"date {part.start + date}, " * dated + f"asset {asset}, feature {column}"
            flaws[column].setdefault(column, f"the data, {cell}: the value is infinite.")
    rows = np.broadcast_to(np.arange(n_assets, dtype=np.int32), (n_dates, n_assets))
    fields = {
        str(x): Field(str(x), "number", (x,), flaws=flaws[x], empty=not valued[x])
        for x in range(n_features)
    }
    table = PanelTable(values, rows, dated, lambda row: "the data")
    dates = np.arange(n_dates) if dated else None
    return Panel("the data", list(map(str, range(n_assets))), dates, [table], fields)
