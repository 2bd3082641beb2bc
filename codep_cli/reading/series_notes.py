"""Small tables that say something about each series: its group, or where it is."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
import polars as pl

from codep_cli.errors import DataError
from codep_cli.reading.frame import Frame
from codep_cli.reading.frames import read_frame
from codep_cli.scheduling.resources import Resources

Note = TypeVar("Note")

_HEADINGS = {
    "name": ("name", "series", "symbol", "ticker", "id", "station"),
    "group": ("group", "sector"),
    "lat": ("lat", "latitude"),
    "lon": ("lon", "lng", "long", "longitude"),
}


def read_groups(source: Any, names: Collection[str], resources: Resources) -> dict[str, str]:
    """From `name,group` rows, or a mapping."""
    if isinstance(source, Mapping):
        # pandas marks a missing group by None, NaN or NA.
        groups = [None if str(x) in ("None", "nan", "<NA>") else str(x) for x in source.values()]
        source = pl.DataFrame({"name": list(map(str, source)), "group": groups})
    frame, (name, group) = _open(source, ("name", "group"), names, resources)
    return _by_name(frame, name, frame.text(group).to_list(), names)


def read_places(
    source: Any, names: Collection[str], resources: Resources
) -> dict[str, tuple[float, float]]:
    """From `name,lat,lon` rows in degrees, or a mapping of names to such pairs."""
    if isinstance(source, Mapping):
        rows = [(name, *map(float, place)) for name, place in source.items()]
        source = pl.DataFrame(rows, ["name", "lat", "lon"], orient="row")
    frame, (name, *columns) = _open(source, ("name", "lat", "lon"), names, resources)
    degrees = frame.numbers(columns)
    for column, values, limit in zip(columns, degrees, (90, 360), strict=True):
        if (beyond := np.abs(values) > limit).any():
            row = int(beyond.argmax())
            raise DataError(f"{frame.about(column, row)}: {values[row]:g} is beyond ±{limit}°.")
    places = [None if np.isnan(place).any() else (place[0], place[1]) for place in degrees.T]
    return _by_name(frame, name, places, names)


def _open(
    source: Any, wanted: Sequence[str], names: Collection[str], resources: Resources
) -> tuple[Frame, list[int]]:
    """The frame and the wanted columns: by their headings, and the rest in order."""
    frame = read_frame(source, resources)
    if (
        frame.lines is not None
        and frame.names[0] in names
        and frame.names[0].lower() not in _HEADINGS["name"]
    ):
        frame = read_frame(source, resources, header=False)
    headings = [heading.lower() for heading in frame.names]
    named = [
        next((headings.index(h) for h in _HEADINGS[key] if h in headings), None) for key in wanted
    ]
    rest = [column for column in range(len(headings)) if column not in named]
    if len(headings) < len(wanted) or (None in named[1:] and len(headings) > len(wanted)):
        raise DataError(f"{frame.label} needs the columns {','.join(wanted)}.")
    return frame, [rest.pop(0) if column is None else column for column in named]


def _by_name(
    frame: Frame, column: int, notes: Sequence[Note | None], names: Collection[str]
) -> dict[str, Note]:
    """Rows about other series are passed over; letter case counts only where it has to."""
    folded = {name.casefold(): name for name in names}
    if len(folded) < len(names):
        folded = {}
    found: dict[str, Note] = {}
    for row, (text, note) in enumerate(zip(frame.text(column).fill_null(""), notes, strict=True)):
        name = text if text in names else folded.get(text.casefold())
        if name is not None and note is not None and found.setdefault(name, note) != note:
            raise DataError(f"{frame.about(column, row)}: {name!r} is listed twice, differently.")
    if not found:
        raise DataError(f"{frame.label}: {frame.title(column)} names none of the series.")
    return found
