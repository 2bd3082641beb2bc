"""Turns the options of a search into a query, its targets and its excluded pairs."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
import polars as pl

from codep_cli.arrays import Floats, Ints32
from codep_cli.errors import DataError, UsageError, choose
from codep_cli.messages import counted, first_few, warn
from codep_cli.reading.formats.opening import read_frame
from codep_cli.reading.names import matches, place_in
from codep_cli.reading.raw_table import RawTable
from codep_cli.runtime.resources import Resources
from codep_cli.search.catalogue import MEASURES, measure_named
from codep_cli.search.members import ExcludedPairs, directions_of
from codep_cli.search.query import DEFAULT_TOP_K, Query, default_bins, parse_pattern
from codep_cli.series.lags import parse_lags
from codep_cli.series.table import SeriesTable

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
) -> tuple[RawTable, list[int]]:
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
    frame: RawTable, column: int, notes: Sequence[Note | None], names: Collection[str]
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


@dataclass(frozen=True)
class QuerySpec:
    """A query, with the parts that name series and so must wait for the data."""

    query: Query
    chooses_bins: bool  # by the rows, in place of the query's
    target: str | Sequence[str] | None
    groups: Any
    positions: Any
    min_distance: float | None

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> "QuerySpec":
        measure = measure_named(given.get("measure", "pearson"))
        for key, users in (
            ("combine", [name for name, entry in MEASURES.items() if entry.has_units]),
            ("bins", [name for name, entry in MEASURES.items() if entry.has_bins]),
        ):
            if key in given and measure not in users:
                raise UsageError(f"--{key} is for --measure {' or '.join(users)}; not {measure}.")
        lags = parse_lags(given.get("lags", 0))
        query = Query(
            measure,
            parse_pattern(given.get("pattern"), measure),
            top_k=given.get("top_k", None if {"tau", "per_target"} & set(given) else DEFAULT_TOP_K),
            lags=() if lags == (0,) else lags,
            combine=choose("--combine", given.get("combine", "mean"), ("mean", "sum")),
            **{key: given[key] for key in given.keys() & _AS_GIVEN},
        )
        if "positions" in given and not given.keys() & {"min_distance", "report", "params"}:
            raise UsageError("--positions goes together with --min-distance or --report.")
        if not 0 <= given.get("min_distance", 0) < math.inf:
            raise UsageError("--min-distance takes kilometres, 0 or more.")
        if (given.get("target") or query.per_target) and not query.shapes(
            query.pattern.size, targeted=True
        ):
            raise UsageError(
                "A target stands alone on its side, so no result could reach --min-size "
                f"{query.min_size}. Lower it, or use --pattern 1,{query.min_size - 1}."
            )
        named = map(given.get, ("target", "groups", "positions", "min_distance"))
        return cls(query, query.traits.has_bins and "bins" not in given, *named)

    def with_bins(self, bins: int) -> "QuerySpec":
        return replace(self, query=replace(self.query, bins=bins), chooses_bins=False)

    def query_for(self, n_series: int, n_rows: int) -> Query:
        """With the defaults that depend on the size of the data."""
        query, size = self.query, self.query.pattern.size
        back, fewest = query.members.look_back, query.fewest_rows
        if (n_rows := n_rows - back) < fewest:
            left = f"--lags leaves {max(n_rows, 0):,}" if back else f"there are {n_rows:,}"
            raise DataError(f"This search needs {fewest} rows or more, and {left}.")
        if self.chooses_bins:
            query = replace(query, bins=default_bins(size, n_rows))
        if query.traits.predicts and query.min_gain is None:
            candidates = max(n_series - 1, 1) * max(len(query.lags), 1)
            query = replace(query, min_gain=min(0.5, 3 * math.log(candidates) / n_rows))
        return query

    def placed(self, table: SeriesTable, resources: Resources) -> SeriesTable:
        """With the places of `--positions`, which come before the input's own."""
        if self.positions is None:
            return table
        given = read_places(self.positions, set(table.names), resources)
        return replace(table, places={**table.places, **given})

    def targets(self, table: SeriesTable) -> Ints32 | None:
        if not self.target:
            return None
        asked = [self.target] if isinstance(self.target, str) else self.target
        words = {word.strip() for x in asked if x not in table.names for word in (x, *x.split(","))}
        for name in words & set(table.covariates.levels.names if table.covariates else ()):
            raise UsageError(
                f"--target {name!r} is one of the --confounds, which are not searched."
            )
        for kind, names, reason in table.omissions:
            for name in words & set(names) if kind in ("series", "column") else ():
                raise DataError(f"--target {name!r} was left out ({reason}). See --missing.")
        return np.array(sorted(set(matches("--target", asked, table.names))), np.int32)

    def excluded_pairs(self, table: SeriesTable, resources: Resources) -> ExcludedPairs | None:
        """Of a table that is `placed`."""
        groups, directions, names = None, None, set(table.names)
        if self.groups is not None:
            group_of = read_groups(self.groups, names, resources)
            if free := [name for name in table.names if name not in group_of]:
                count = counted(len(free), "series")
                warn(f"--groups has no group for {count}, which may join any: {first_few(free)}.")
            numbers = {group: number for number, group in enumerate(set(group_of.values()))}
            groups = np.array(
                [numbers[group_of[n]] if n in group_of else ~i for i, n in enumerate(table.names)]
            )
        if self.min_distance is not None:
            directions = directions_of(self._places(table))
        if groups is None and directions is None:
            return None
        return ExcludedPairs(groups, directions, self.min_distance or 0.0)

    def _places(self, table: SeriesTable) -> Floats:
        """From `--positions`, or else the input's coordinates, or else names like `4S_140W`."""
        places = [table.places.get(name) or place_in(name) for name in table.names]
        if not any(places) and self.positions is None:
            raise UsageError(
                f"--min-distance needs --positions, as {table.source} has no coordinates."
            )
        if lost := [name for name, place in zip(table.names, places, strict=True) if not place]:
            raise DataError(
                f"--positions has no place for {first_few(lost)}. Add each, or --exclude it."
            )
        return np.array(places)


_AS_GIVEN = {"tau", "min_jump", "irreducible", "min_size", "bins", "signed"}
_AS_GIVEN |= {"min_gain", "per_target", "distinct", "max_per_series"}
