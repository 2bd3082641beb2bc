"""NetCDF files and xarray objects: a series for each cell of a field."""

import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from codep_cli.arrays import Floats
from codep_cli.errors import CodepError, DataError, EmptyInputError, UsageError, suggest
from codep_cli.messages import first_few
from codep_cli.options.shared import FileOptions, ReadOptions
from codep_cli.reading.formats.sources import Content
from codep_cli.reading.names import LATITUDES, LONGITUDES, cell_name, words_in
from codep_cli.reading.raw_table import RawTable
from codep_cli.reading.table.index import TIME_NAMES, Index, find_index
from codep_cli.reading.table.input_series import InputSeries
from codep_cli.reading.table.row_order import in_order
from codep_cli.reading.table.time_selection import TimeSelection
from codep_cli.reading.values.cells import Dialect, heads_dates
from codep_cli.runtime.resources import Resources
from codep_cli.series.table import Omission

NETCDF_STARTS = (b"CDF\x01", b"CDF\x02", b"CDF\x05", b"\x89HDF")
_AXES = (LATITUDES, "degrees_north"), (LONGITUDES, "degrees_east")
_DEFAULT_FILL = 9.969209968386869e36  # of cells that were never written
_BOUNDS = ("_bnds", "_bounds")
_BYTES_PER_CELL = 24  # as stored, as decoded, and as series


class Grid(NamedTuple):
    """An xarray object, whose values may still lie in their file."""

    data: Any
    label: str
    form: str


def is_xarray(source: Any) -> bool:
    return all(hasattr(type(source), name) for name in ("coords", "dims"))


def open_netcdf(content: Content, label: str, options: FileOptions) -> Grid:
    try:
        import netCDF4  # noqa: F401
        import xarray
    except ImportError:
        raise CodepError(
            f"{label} is NetCDF, which needs the extra grid. In codep's clone, run: "
            "pip install '.[grid]'"
        ) from None
    with _explained(label):
        data = xarray.open_dataset(
            content.path or content.data[:],
            engine="netcdf4",
            decode_times=not _is_none(options.get("index")),
            decode_timedelta=False,
        )
    return Grid(data, label, "NetCDF")


def grid_part(
    grid: Grid, options: ReadOptions, timing: TimeSelection, resources: Resources
) -> InputSeries:
    """The cells that have a value. Those that never do, such as land, are no series."""
    try:
        with _explained(grid.label):
            return _grid_part(grid, options, timing, resources)
    finally:
        if grid.form != "memory":
            grid.data.close()


def _grid_part(
    grid: Grid, options: ReadOptions, timing: TimeSelection, resources: Resources
) -> InputSeries:
    data, label, asked = grid.data, grid.label, options.get("index")
    data = data if hasattr(data, "data_vars") else data.to_dataset(name=str(data.name or ""))
    data = _with_coordinates(data)
    time = _time_dimension(data, asked, label)
    variables, unused = _variables(data, time, options, label)

    def indexed(data: Any) -> tuple[RawTable, Index]:
        frame = RawTable(label, [time], [_times(data[time])], Dialect.of(options), form=grid.form)
        has_index = time in data.coords and not _is_none(asked)
        return frame, find_index(frame, time) if has_index else Index()

    frame, index = indexed(data)
    timing.require_times(index, label)
    if timing.has_range and len(rows := np.flatnonzero(timing.inside(index))):
        data = data.isel({time: slice(rows[0], rows[-1] + 1)})  # the rest is never loaded
        frame, index = indexed(data)
    n_cells = sum(data[x].size for x in variables)
    resources.expect(n_cells // max(frame.height, 1), frame.height)
    resources.require(_BYTES_PER_CELL * n_cells, f"Reading {label}")
    blocks, names, places = [], list[str](), dict[str, tuple[float, float]]()
    for variable in variables:
        field = data[variable].transpose(..., time)
        values = field.to_numpy().reshape(-1, frame.height)
        if grid.form != "memory" and values.dtype.kind == "f":
            values[values == values.dtype.type(_DEFAULT_FILL)] = np.nan
        cells, degrees = _cells(field.isel({time: 0}, drop=True))
        if len(variables) > 1 or len(values) == 1:
            cells = ["_".join(filter(None, (variable, cell))) for cell in cells]
        filled = np.flatnonzero(~np.isnan(values).all(axis=1)).tolist()
        kept = _named_apart(cells, values, filled)
        blocks.append(values[kept].astype(np.float64, order="C"))
        names += [cells[at] for at in kept]
        places |= {cells[at]: tuple(degrees[at].tolist()) for at in kept if degrees is not None}
    if not names:
        raise EmptyInputError(f"{label}: every value is a gap.")
    values = np.concatenate(blocks) if len(blocks) > 1 else blocks[0]
    for number in frame.dialect.gap_numbers():
        values[values == number] = np.nan
    flaws = {
        series: f"{label}: {names[series]!r} has an infinite value. Give --na inf for a gap."
        for series in np.flatnonzero(np.isinf(values).any(axis=1)).tolist()
    }
    if flaws:
        values[np.isinf(values)] = np.nan
    omissions = (Omission("column", unused, "not the field; see --variable"),)
    part = InputSeries(frame, "grid", names, values, index, flaws, [], omissions, places=places)
    is_one_field = len(variables) == 1 < len(names)
    return in_order(replace(part, variable=variables[0] if is_one_field else ""), timing)


def _with_coordinates(data: Any) -> Any:
    """Places and stations' names are often stored as plain variables, or in a stacked index."""
    data = data.reset_index(
        [name for name in data.dims if hasattr(data.indexes.get(name), "levels")]
    )
    for name, own in dict(data.variables).items():
        if own.dtype.kind in "SUO" and own.ndim == 1 and not _has_own_calendar(own):
            words = [x.decode(errors="replace") if isinstance(x, bytes) else x for x in own.values]
            is_id = own.attrs.get("cf_role") == "timeseries_id" or "name" in str(name).casefold()
            if name in own.dims or is_id:
                data = data.assign_coords({own.dims[0]: [str(word).strip() for word in words]})
    axes = [x for x in data.data_vars if any(_is_axis(data[x], *axis) for axis in _AXES)]
    return data.set_coords([x for x in axes if not any(map(heads_dates, map(str, data[x].dims)))])


def _named_apart(names: list[str], values: Floats, filled: list[int]) -> list[int]:
    """The cells to keep, with a number after a name that comes again with other values.

    A grid that goes round the globe may have its first meridian twice.
    """
    first, counts, kept = dict[str, int](), Counter[str](), []
    for at in filled:
        twin = first.setdefault(name := names[at], at)
        if twin == at or not np.array_equal(values[twin], values[at], equal_nan=True):
            counts[name] += 1
            names[at] = name if twin == at else f"{name} ({counts[name]})"
            kept.append(at)
    return kept


def _time_dimension(data: Any, asked: str | None, label: str) -> str:
    dimensions = [str(name) for name in data.sizes]
    if asked and not _is_none(asked):
        if asked not in dimensions:
            hint = suggest(asked, dimensions)
            raise UsageError(f"--index: {label} has no dimension named {asked!r}.{hint}")
        return asked
    dated = [x for x in dimensions if data[x].dtype.kind == "M" or _has_own_calendar(data[x])]
    named = [x for x in dimensions if heads_dates(x) or x.casefold() in TIME_NAMES]
    if found := dated or named or (dimensions if len(dimensions) == 1 else []):
        return max(found, key=data.sizes.get)
    raise DataError(
        f"{label} has no dimension of time. Name the one along which its series run with --index: "
        f"{first_few(dimensions)}."
    )


def _is_none(index: object) -> bool:
    return isinstance(index, str) and index.lower() == "none"


def _has_own_calendar(times: Any) -> bool:
    return times.dtype == object and bool(times.size) and hasattr(times.values[0], "calendar")


def _times(times: Any) -> pl.Series:
    """Dates of a model's own calendar go as text, and are refused if the real one lacks them."""
    values = times.to_numpy()
    if values.dtype.kind == "M":
        return pl.Series(values.astype(np.promote_types(values.dtype, "M8[us]")))
    return pl.Series(values if values.dtype.kind in "iuf" else list(map(str, values)))


def _variables(
    data: Any, time: str, options: ReadOptions, label: str
) -> tuple[list[str], list[str]]:
    """Those to read, and those that are passed over though nobody asked for that."""
    usable = [
        str(name)
        for name, own in data.data_vars.items()
        if time in own.dims and own.dtype.kind in "fiub" and not str(name).endswith(_BOUNDS)
    ]
    if not usable or not data.sizes[time]:
        raise EmptyInputError(f"{label}: no variable holds numbers over {time}.")
    if asked := words_in(options.get("variable")):
        if chosen := [name for name in asked if name in usable]:
            return chosen, []
        hint = suggest(asked[0], usable) or f" It has {first_few(usable, 10)}."
        raise UsageError(f"--variable: {label} has no variable {asked[0]!r} over {time}.{hint}")
    fields = [name for name in usable if data[name].size > data.sizes[time]]
    if len(fields) > 1:
        raise DataError(
            f"{label} has several fields. Choose with --variable: {first_few(fields, 10)}."
        )
    return fields or usable, [name for name in usable if fields and name not in fields]


def _cells(field: Any) -> tuple[list[str], Floats | None]:
    """The name of each cell of a field at one time, and their latitudes and longitudes if known."""

    def spread(name: Any, kind: type) -> Any:
        """By way of text, which keeps a 32-bit 52.1 from becoming 52.099998."""
        own = field[name]
        own = own.copy(data=own.to_numpy().astype(str).astype(kind))
        return own.broadcast_like(field).transpose(*field.dims).to_numpy().ravel()

    north, east = (
        next((name for name in field.coords if _is_axis(field[name], *axis)), None)
        for axis in _AXES
    )
    degrees, placed = None, set[str]()
    if north is not None and east is not None:
        degrees = np.c_[spread(north, float), spread(east, float)]
        placed = {*field[north].dims, *field[east].dims}
        # Stations go by their own names, and cells by their place.
        if np.isnan(degrees).any() or any(field[x].dtype.kind in "OSU" for x in placed):
            placed = set()
    words = [
        [word.removesuffix(".0") for word in spread(name, str).tolist()]
        for name in field.dims
        if name not in placed and field.sizes[name] > 1
    ]
    if placed and degrees is not None:
        words.append([cell_name(*place) for place in degrees.tolist()])
    return [" ".join(own) for own in zip(*words, strict=True)] or [""], degrees


def _is_axis(coordinate: Any, names: tuple[str, ...], unit: str) -> bool:
    is_named = (
        str(coordinate.name).casefold().removeprefix("nav_") in names
        or coordinate.attrs.get("units") == unit
    )
    return is_named and coordinate.dtype.kind in "fiu"


@contextmanager
def _explained(label: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):  # xarray's, on how it decodes times
            yield
    except CodepError:
        raise
    except (OSError, RuntimeError, ValueError) as error:
        if "decode time" in str(error):
            cause = "its times are in units that give no dates. --index none does without them"
        else:
            cause = str(getattr(error, "strerror", None) or error).partition("\n")[0][:300]
        raise DataError(f"{label} cannot be read: {cause.rstrip('.')}.") from error
