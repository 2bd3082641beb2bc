"""A map drawn from the series' own places, so that the cells of a grid outline its coasts."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from codep_cli.arrays import Floats
from codep_cli.detection.report.charts import SIZE, Axis, Tick, dots
from codep_cli.reading.names import cell_name

_LEAST_FILL = 0.15  # of the crossings of the latitudes and longitudes, for places to be a grid
_FEWEST_LINES = 5  # of each, likewise
_FLATTEST = 3.0  # the most that a map's width may be over its height
_LEAST_SPAN = 1e-3  # degrees
_ROUND_DEGREES = (15, 30, 60, 90)
_LABEL_OFFSET = 13  # pixels from a marker
_MARGIN = 60  # of a map, in which labels turn inward


class Marker(NamedTuple):
    """A member on the map, and the way from it to its label in pixels."""

    x: float
    y: float
    dx: float
    dy: float


class Map(NamedTuple):
    """An equirectangular map, cut at the longitudes where there is least to see."""

    across: Axis
    up: Axis
    aspect: float  # width over height
    is_grid: bool
    cells: str  # a path: rectangles for a grid, else dots
    places: Mapping[str, tuple[float, float]]  # across and up

    @classmethod
    def of(cls, degrees: Mapping[str, tuple[float, float]]) -> "Map":
        """From the latitude and longitude of each name."""
        north, east = np.array(list(degrees.values()), float).T
        east = _unwrapped(east)
        n_parallels, n_meridians = len(np.unique(north)), len(np.unique(east))
        is_grid = (
            min(n_parallels, n_meridians) >= _FEWEST_LINES
            and len(north) >= _LEAST_FILL * n_parallels * n_meridians
            and len(north) >= 2 * max(n_parallels, n_meridians)
        )
        cell = (_step(east), _step(north)) if is_grid else (0.0, 0.0)
        across, up, aspect = _frame(east, north, cell)
        x, y = across.place(east), up.place(north)
        cells = _rectangles(east, north, cell, across, up) if is_grid else dots(x, y)
        places = dict(zip(degrees, zip(x.tolist(), y.tolist(), strict=True), strict=True))
        return cls(across, up, round(aspect, 3), is_grid, cells, places)

    def meridians(self) -> list[Tick]:
        return [(self.across.place(x), cell_name(0, x).split("_")[1]) for x in _round(self.across)]

    def parallels(self) -> list[Tick]:
        lines = [north for north in _round(self.up) if abs(north) <= 90]
        return [(self.up.place(north), cell_name(north, 0).split("_")[0]) for north in lines]

    def markers(self, names: list[str]) -> dict[int, Marker]:
        """By place among `names`. Labels fan out from the middle, so that they stay apart."""
        known = [at for at, name in enumerate(names) if name in self.places]
        if not known:
            return {}
        x, y = np.array([self.places[names[at]] for at in known]).T
        bearings = np.arctan2(y - y.mean(), self.aspect * (x - x.mean()))
        even = bearings.min() + 2 * np.pi * bearings.argsort().argsort() / len(known)
        dx, dy = np.round(_LABEL_OFFSET * np.array([np.cos(even), np.sin(even)]))
        dx = np.where(x < _MARGIN, abs(dx), np.where(x > SIZE - _MARGIN, -abs(dx), dx))
        return dict(zip(known, map(Marker, x, y, dx, dy), strict=True))


def _unwrapped(east: Floats) -> Floats:
    """Longitudes that rise from the far side of their widest gap, or else the emptiest meridian."""
    east = np.round(east % 360, 6)
    lines, counts = np.unique(east, return_counts=True)
    gaps = np.diff(lines, prepend=lines[-1] - 360)
    widest = gaps >= 0.99 * gaps.max()
    first = lines[widest][counts[widest].argmin()]
    return np.where(east < first, east + 360, east)


def _step(degrees: Floats) -> float:
    return float(np.median(np.diff(np.unique(degrees))))


def _frame(east: Floats, north: Floats, cell: tuple[float, float]) -> tuple[Axis, Axis, float]:
    """Degrees of longitude are as long as at the middle latitude. Thin regions get more room."""
    middle = (east.min() + east.max()) / 2, (north.min() + north.max()) / 2
    shrink = max(math.cos(math.radians(middle[1])), 0.2)
    room = 1.0 if any(cell) else 1.15
    width = max(room * shrink * (np.ptp(east) + cell[0]), _LEAST_SPAN)
    height = max(room * (np.ptp(north) + cell[1]), width / _FLATTEST)
    width = max(width, height)
    across = Axis(middle[0] - width / shrink / 2, middle[0] + width / shrink / 2)
    return across, Axis(middle[1] + height / 2, middle[1] - height / 2), float(width / height)


def _rectangles(
    east: Floats, north: Floats, cell: tuple[float, float], across: Axis, up: Axis
) -> str:
    """One for each run of neighbouring cells along a parallel."""
    north, east = np.unique([north, east], axis=1)
    breaks = np.flatnonzero((np.diff(north) != 0) | (np.diff(east) > 1.5 * cell[0]))
    first, last = np.r_[0, breaks + 1], np.r_[breaks, -1]
    left, right = across.place(east[first] - cell[0] / 2), across.place(east[last] + cell[0] / 2)
    top, bottom = up.place(north[first] + cell[1] / 2), up.place(north[first] - cell[1] / 2)
    return "".join(map("M{0:g} {1:g}H{2:g}V{3:g}H{0:g}z".format, left, top, right, bottom))


def _round(axis: Axis) -> list[float]:
    """A few round degrees along an axis, which on a wide map divide 90."""
    span = abs(axis.stop - axis.start)
    if span < 2 * _ROUND_DEGREES[0]:
        return axis.round_values(3)
    return axis.multiples(next((x for x in _ROUND_DEGREES if span <= 4.5 * x), _ROUND_DEGREES[-1]))
