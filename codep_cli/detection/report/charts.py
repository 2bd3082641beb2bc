"""Where things go in a report's charts. The macros of `charts.html` turn this into SVG.

Places are in thousandths of a chart's width and height, from its top left. The browser stretches
the shapes to fit, and leaves the labels at their own size.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from codep_cli.arrays import Bools, Floats, Ints
from codep_cli.detection.report.labels import short
from codep_cli.series.table import SeriesTable
from codep_cli.writing.figures import labelled_rows, outline

SIZE = 1000
_COLUMNS = 330  # of a line
_DOTTED = 60  # values of a line
_MOST_POINTS = 1500
_EXTREME_POINTS = 30  # drawn even when the rest are thinned
_TAIL = 0.01  # of the rows, at each end, which the bulk of a scatter leaves out
_REACH = 0.75  # how far a scatter's axis may go past the bulk, in widths of the bulk

Tick = tuple[float, str]  # a place and its label


class Axis(NamedTuple):
    """Maps values onto places: `start` to 0, and `stop` to `SIZE`."""

    start: float
    stop: float

    @classmethod
    def around(cls, values: NDArray[Any]) -> "Axis":
        known = values[np.isfinite(values)]
        low, high = (float(known.min()), float(known.max())) if len(known) else (0.0, 1.0)
        margin = 0.04 * high - 0.04 * low or abs(high) / 2 or 1.0
        return cls(low - margin, high + margin)

    @property
    def upward(self) -> "Axis":
        return Axis(self.stop, self.start)

    def place(self, values: Any) -> Any:
        return np.round(SIZE * ((values - self.start) / (self.stop - self.start)), 1)

    def ticks(self, count: int) -> list[Tick]:
        return [(self.place(x), f"{x:g}".replace("-", "−")) for x in self.round_values(count)]

    def round_values(self, count: int) -> list[float]:
        """About so many."""
        rough = abs(self.stop - self.start) / count
        if not 1e-300 < rough < math.inf:
            return []
        power = 10.0 ** math.floor(math.log10(rough))
        return self.multiples(power * next(x for x in (1, 2, 5, 10) if x * power >= 0.8 * rough))

    def multiples(self, step: float) -> list[float]:
        low, high = sorted(self)
        return [step * count for count in range(math.ceil(low / step), math.floor(high / step) + 1)]


class Timeline(NamedTuple):
    """The rows that all of a page's charts over time share."""

    across: Axis
    dates: list[Tick]
    shaded_from: float | None  # the place at which the later rows begin

    @classmethod
    def of(cls, table: SeriesTable, first_shaded: int | None = None) -> "Timeline":
        across = Axis(0, table.n_rows - 1)
        dates = [(across.place(at), short(table.row_label(at), 24)) for at in labelled_rows(table)]
        return cls(
            across, dates, None if first_shaded is None else across.place(first_shaded - 0.5)
        )

    def chart(
        self, lines: Sequence[Floats], rows: Ints | None = None, shown_too: Sequence[float] = ()
    ) -> "LineChart":
        """Lines with a value for each of `rows`, or for every row. NaN breaks a line."""
        rows = np.arange(len(lines[0])) if rows is None else rows
        up = Axis.around(np.concatenate([*lines, shown_too])).upward
        paths = [_path(self.across.place(rows), up.place(line)) for line in lines]
        ends = [(self.across.place(rows), up.place(line)) for line in lines if len(rows) <= _DOTTED]
        return LineChart(self, up, paths, [dots(x[y == y], y[y == y]) for x, y in ends])


class LineChart(NamedTuple):
    """Some lines over time."""

    timeline: Timeline
    up: Axis
    paths: list[str]
    dots: list[str]  # on the lines, if their values are few


class Scatter(NamedTuple):
    """One side against the other. Rows too far out to fit are drawn on the edge."""

    across: Axis
    up: Axis
    places: Floats  # across and up, of every row
    searched: str
    held_out: str
    outlying: str
    n_outlying: int


def scatter(points: Floats, n_searched: int) -> Scatter:
    """The first row of `points` goes up, and the second across."""
    across, up = _around_bulk(points[1]), _around_bulk(points[0]).upward
    exact = np.array([across.place(points[1]), up.place(points[0])])
    places = exact.clip(0, SIZE)
    is_known = np.isfinite(places).all(axis=0)
    is_outlying = is_known & (places != exact).any(axis=0)
    remoteness = np.nan_to_num(np.abs(places - np.median(places, axis=1, keepdims=True)).sum(0))
    rows = np.union1d(
        np.arange(0, len(is_known), math.ceil(len(is_known) / _MOST_POINTS)),
        np.argsort(remoteness)[-_EXTREME_POINTS:],
    )
    rows = rows[(is_known & ~is_outlying)[rows]]
    parts = rows[rows < n_searched], rows[rows >= n_searched], is_outlying
    searched, held_out, outlying = (dots(*places[:, part]) for part in parts)
    return Scatter(across, up, places, searched, held_out, outlying, int(is_outlying.sum()))


def dots(x: Floats, y: Floats) -> str:
    """A path of lines with no length, whose round ends are the dots."""
    return "".join(dict.fromkeys(map("M{:.0f} {:.0f}h0".format, x, y)))


def stretches(marked: Bools, n_columns: int) -> str:
    """A path that fills the marked places. If they are many, one marks its whole column."""
    n_columns = min(n_columns, len(marked))
    columns = np.bincount(np.arange(len(marked)) * n_columns // len(marked), marked) > 0
    edges = np.flatnonzero(np.diff(np.r_[False, columns, False])) * SIZE / n_columns
    return "".join(map("M{0:.0f} 0H{1:.0f}V1000H{0:.0f}z".format, edges[::2], edges[1::2]))


def _around_bulk(values: Floats) -> Axis:
    ordered = np.sort(values[np.isfinite(values)])
    if len(ordered) > 2 * (tail := math.ceil(_TAIL * len(ordered))):
        low, high = ordered[tail], ordered[-1 - tail]
        if reach := _REACH * high - _REACH * low:
            ordered = ordered[(ordered >= low - reach) & (ordered <= high + reach)]
    return Axis.around(ordered)


def _path(x: Floats, y: Floats) -> str:
    """The outline of a line. It breaks at any gap that is wide enough to be seen."""
    known = np.flatnonzero(np.isfinite(y))
    pieces = np.cumsum(np.diff(known, prepend=0) > max(1, len(y) / _COLUMNS))
    kept = outline(y[known], _COLUMNS)
    moves = np.where(np.diff(pieces[kept], prepend=-1), "M", "L")
    return "".join(map("{}{:.0f} {:.0f}".format, moves, x[known[kept]], y[known[kept]]))
