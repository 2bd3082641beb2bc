"""`pairwise --plot`: two series over time, and one against the other."""

import os
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from codep_cli.series.table import SeriesTable
from codep_cli.writing.figures import drawing, require_drawable, shortened
from codep_cli.writing.outline import labelled_rows, outline

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_COLOURS = ("#1f66b8", "#dd7a0e")
_COLUMNS = 2000  # of a line; more than there are dots
_CELLS = 1000  # along a side of the scatter; of the points in one cell, only one is drawn
_MOST_SHAPES = 5000  # more points than this go into an SVG or PDF as a picture
_SCORES_PER_LINE = 5


def save_pair_plot(
    table: SeriesTable, scores: pl.DataFrame, target: str | os.PathLike[str]
) -> None:
    """`table` has the two series as they were scored, and `scores` a row per measure."""
    require_drawable(np.abs(table.values).max())
    with drawing(target, (11, 4.8)) as figure:
        axes = figure.subplot_mosaic("xs;ys", width_ratios=(3, 2))
        axes["x"].sharex(axes["y"])
        axes["x"].tick_params(labelbottom=False)
        for series, key in enumerate("xy"):
            _draw_series(axes[key], table, series)
        _draw_scatter(axes["s"], table)
        for each in axes.values():
            each.spines[["top", "right"]].set_visible(False)
        figure.suptitle(_caption(scores), size=10)


def _caption(scores: pl.DataFrame) -> str:
    parts = [f"{measure} {value:.3g}" for measure, value in scores["measure", "value"].rows()]
    starts = range(0, len(parts), _SCORES_PER_LINE)
    return "\n".join("   ·   ".join(parts[at : at + _SCORES_PER_LINE]) for at in starts)


def _draw_series(axes: "Axes", table: SeriesTable, series: int) -> None:
    from matplotlib.dates import ConciseDateFormatter

    rows, dated = outline(table.values[series], _COLUMNS), table.index.dtype.kind == "M"
    places = table.index[rows] if dated else rows
    axes.plot(places, table.values[series, rows], color=_COLOURS[series], linewidth=0.7)
    axes.set_ylabel(shortened(table.names[series]))
    axes.margins(x=0.01)
    if dated:
        locator = axes.xaxis.get_major_locator()
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    else:
        ticks = labelled_rows(table)
        axes.set_xticks(ticks, [shortened(table.row_label(row)) for row in ticks])


def _draw_scatter(axes: "Axes", table: SeriesTable) -> None:
    shares = table.values / np.abs(table.values).max(axis=1, keepdims=True)
    shares = (shares - shares.min(axis=1, keepdims=True)) / np.ptp(shares, axis=1, keepdims=True)
    across, up = (shares * (_CELLS - 1)).astype(np.int64)
    rows = np.unique(across * _CELLS + up, return_index=True)[1]
    axes.plot(
        *table.values[:, rows],
        ".",
        color="#39465a",
        alpha=0.5,
        markersize=float(np.clip(200 / np.sqrt(len(rows)), 1.5, 9)),
        markeredgewidth=0,
        rasterized=len(rows) > _MOST_SHAPES,
    )
    axes.set_xlabel(shortened(table.names[0]), color=_COLOURS[0])
    axes.set_ylabel(shortened(table.names[1]), color=_COLOURS[1])
    axes.locator_params(nbins=6)
