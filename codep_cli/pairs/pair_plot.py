"""`--plot` for two series: over time and against each other, or their scores by lag and window."""

import os
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from codep_cli.series.table import SeriesTable
from codep_cli.series.windows import Windows
from codep_cli.writing.figures import (
    drawing,
    labelled_rows,
    outline,
    require_drawable,
    shortened,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_COLOURS = ("#1f66b8", "#dd7a0e")
_COLUMNS = 2000  # of a line; more than there are dots
_CELLS = 1000  # along a side of the scatter; of the points in one cell, only one is drawn
_MOST_SHAPES = 5000  # more points than this go into an SVG or PDF as a picture
_SCORES_PER_LINE = 5
_MOST_MARKED = 120
_USUAL_P = 0.05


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
    rows = outline(table.values[series], _COLUMNS)
    places = _time_axis(axes, table)[rows]
    axes.plot(places, table.values[series, rows], color=_COLOURS[series], linewidth=0.7)
    axes.set_ylabel(shortened(table.names[series]))


def _time_axis(axes: "Axes", table: SeriesTable) -> NDArray[Any]:
    """Label the rows along the bottom, and return the place of each."""
    from matplotlib.dates import ConciseDateFormatter

    axes.margins(x=0.01)
    if table.index.dtype.kind == "M":
        axes.xaxis.update_units(table.index)  # type: ignore[no-untyped-call]
        locator = axes.xaxis.get_major_locator()
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
        return table.index
    ticks = labelled_rows(table)
    axes.set_xticks(ticks, [shortened(table.row_label(row)) for row in ticks])
    return np.arange(table.n_rows)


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


def save_score_plot(
    table: SeriesTable,
    scores: pl.DataFrame,
    windows: Windows | None,
    target: str | os.PathLike[str],
) -> None:
    """A panel for each measure: its values by lag, by the end of their window, or by both."""
    measures, (x, y) = scores.partition_by("measure"), map(shortened, table.names)
    with drawing(target, (9, 2.2 + 1.5 * len(measures))) as figure:
        panels = figure.subplots(len(measures), sharex=True, squeeze=False)[:, 0]
        lag_label = f"Lag in rows: above 0, {y} leads; below 0, {x} leads"
        for axes, own in zip(panels, measures, strict=True):
            axes.spines[["top", "right"]].set_visible(False)
            axes.set_ylabel(own["measure"][0])
            if windows:
                _draw_by_window(axes, table, own, windows)
            else:
                _draw_by_lag(axes, own)
        panels[-1].set_xlabel("The last row of each window" if windows else lag_label)
        has_both = {"to", "lag"} <= set(scores.columns)
        figure.suptitle(f"{x} and {y}" + f"\n{lag_label}" * has_both, size=10)


def _draw_by_lag(axes: "Axes", scores: pl.DataFrame) -> None:
    from matplotlib.ticker import MaxNLocator

    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.grid(color="#e3e6ea")
    _draw_scores(axes, scores["lag"].to_numpy(), scores)


def _draw_by_window(
    axes: "Axes", table: SeriesTable, scores: pl.DataFrame, windows: Windows
) -> None:
    lags = scores["lag"].unique(maintain_order=True).to_numpy() if "lag" in scores.columns else [0]
    places = _time_axis(axes, table)[windows.size - 1 :: windows.step]
    if len(lags) == 1:
        _draw_scores(axes, places, scores)
        return
    values, label = scores["value"].to_numpy().reshape(-1, len(lags)).T, scores["measure"][0]
    top = np.nanmax(np.abs(values))
    style: Any = {"cmap": "RdBu_r", "vmin": -top, "vmax": top} if np.nanmin(values) < 0 else {}
    axes.figure.colorbar(
        axes.pcolormesh(places, lags, values, rasterized=True, **style), label=label
    )
    axes.set_ylabel("lag")
    axes.locator_params("y", integer=True)


def _draw_scores(axes: "Axes", places: NDArray[Any], scores: pl.DataFrame) -> None:
    values = scores["value"].to_numpy()
    rows = outline(values, _COLUMNS)
    marker = "." if len(rows) <= _MOST_MARKED else ""
    axes.plot(places[rows], values[rows], marker=marker, color=_COLOURS[0], linewidth=1)
    if np.nanmin(values) < 0 < np.nanmax(values):
        axes.axhline(0, color="#39465a", linewidth=0.6)
    if (
        "p_value" in scores.columns
        and (passes := scores["p_value"].to_numpy()[rows] <= _USUAL_P).any()
    ):
        label = f"p ≤ {_USUAL_P}"
        axes.plot(
            places[rows][passes],
            values[rows][passes],
            "o" if marker else ".",
            color=_COLOURS[1],
            label=label,
        )
        axes.legend(frameon=False)
