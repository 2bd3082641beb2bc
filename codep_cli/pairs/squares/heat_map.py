"""`--plot` for a square: a heat map in the order of its tree, with any clusters marked."""

import os
from typing import TYPE_CHECKING, Any

import numpy as np

from codep_cli.arrays import Floats, Ints
from codep_cli.pairs.source import PairSource
from codep_cli.pairs.squares.clusters import Clusters
from codep_cli.pairs.squares.square import Square
from codep_cli.pairs.squares.tree import Dendrogram
from codep_cli.writing.figures import DOTS_PER_INCH, drawing, require_drawable, shortened

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_DOTS = 2000  # along a side; beyond it, neighbouring cells are averaged
_MOST_LABELS = 130
_MOST_WITH_NUMBERS = 16
_OFF_THE_SCALE = 0.005  # the share of cells at each end that may saturate, or a few would set it
_MARK = "#00a36c"  # in none of the colour maps
_LEAST_NUMBERED = 0.012  # of the side: a smaller cluster has no room for its number


def save_heat_map(
    square: Square,
    tree: Dendrogram,
    clusters: Clusters | None,
    source: PairSource,
    target: str | os.PathLike[str],
) -> None:
    count = len(tree.order)
    require_drawable(np.fmax.reduce(square.values, axis=None))
    inches = float(
        np.clip(3.5 + 0.11 * count, 4.5 + 0.15 * min(count, 16), _MOST_DOTS / DOTS_PER_INCH)
    )
    with drawing(target, (inches, inches), cropped=True) as figure:
        cells = figure.add_axes((0, 0, 1, 1))
        _draw_cells(cells, square, tree.order, source)
        _draw_names(cells, [square.names[item] for item in tree.order], inches)
        _draw_tree(figure.add_axes((0, 1.005, 1, 0.14), sharex=cells), tree)
        if clusters:
            _draw_clusters(cells, clusters, count)


def _draw_clusters(axes: "Axes", clusters: Clusters, count: int) -> None:
    """A frame round each, and its number in the right margin."""
    from matplotlib.patches import Rectangle

    for number, (start, size) in enumerate(zip(clusters.starts, clusters.sizes, strict=True), 1):
        corner = float(start - 0.5), float(start - 0.5)
        axes.add_patch(Rectangle(corner, size, size, fill=False, color=_MARK, linewidth=2))
        if size >= _LEAST_NUMBERED * count:
            place = count - 0.5, start + (size - 1) / 2
            style: Any = {"va": "center", "color": _MARK, "weight": "bold"}
            axes.annotate(str(number), place, (3, 0), textcoords="offset points", **style)


def _draw_cells(axes: "Axes", square: Square, order: Ints, source: PairSource) -> None:
    from matplotlib import colormaps

    count, picture = len(order), _picture(square.values, order)
    low, high = _colour_range(picture, source.signed)
    # Dark is close, whichever way the score runs.
    name = "RdBu_r" if source.signed else "magma_r" if source.largest_first else "magma"
    colours = colormaps[name].with_extremes(bad="#b8c4c2")
    image = axes.imshow(
        picture,
        colours,
        vmin=low,
        vmax=high,
        extent=(-0.5, count - 0.5, count - 0.5, -0.5),
        interpolation="nearest",
        interpolation_stage="data",
    )
    beyond = bool(np.nanmin(picture) < low) + 2 * bool(np.nanmax(picture) > high)
    extend = ("neither", "min", "max", "both")[beyond]
    bar = axes.inset_axes((1.06, 0.25, 0.025, 0.5))
    axes.figure.colorbar(image, bar, label=source.label, extend=extend)
    if count <= _MOST_WITH_NUMBERS:
        for row, column in np.argwhere(~np.isnan(picture)):
            value = picture[row, column]
            light = np.dot(colours(image.norm(value))[:3], (0.3, 0.59, 0.11)) > 0.55
            text = f"{value:.2f}" if abs(value) < 100 else f"{value:.2g}"
            colour = "black" if light else "white"
            axes.text(column, row, text, ha="center", va="center", size=9, color=colour)


def _picture(values: Floats, order: Ints) -> Floats:
    """The ordered square, or the means of its patches if it has more cells than there are dots."""
    starts = np.unique(np.arange(_MOST_DOTS) * len(order) // _MOST_DOTS)
    picture = np.empty((len(starts), len(starts)))
    with np.errstate(invalid="ignore"):
        for line, items in zip(picture, np.split(order, starts[1:]), strict=True):
            band = values[items][:, order]
            filled = np.add.reduceat(np.count_nonzero(band == band, axis=0), starts)
            line[:] = np.add.reduceat(np.nansum(band, axis=0), starts) / filled
    return picture


def _colour_range(picture: Floats, signed: bool) -> tuple[float, float]:
    """Fitted to the pairs: most distances between real series lie in a narrow band."""
    pairs = picture[np.triu(picture == picture, 1)]
    share = _OFF_THE_SCALE if len(picture) > _MOST_WITH_NUMBERS else 0
    low, high = np.quantile(pairs, [share, 1 - share])
    if signed:
        high = max(abs(low), abs(high)) or 1.0
        return -high, high
    return (low, high) if low < high else (np.nanmin(picture), np.nanmax(picture))


def _draw_names(axes: "Axes", names: list[str], inches: float) -> None:
    """Every name if they fit, or else names at even steps."""
    step = -(-len(names) // _MOST_LABELS)
    places = range(step // 2, len(names), step)
    labels = [shortened(names[place]) for place in places]
    size = min(10, 0.85 * 72 * inches / len(labels))
    axes.set_xticks(places, labels, size=size, rotation=90)
    axes.set_yticks(places, labels, size=size)
    axes.tick_params(length=2 if step > 1 else 0)
    axes.spines[:].set_visible(False)
    if step > 1:
        axes.set_xlabel(f"{len(names):,} in all; one in {step} is named")


def _draw_tree(axes: "Axes", tree: Dendrogram) -> None:
    """Drawn here since SciPy's dendrogram recurses, and fails on the deep trees of real data."""
    from matplotlib.collections import LineCollection

    places = np.argsort(tree.drawn).tolist()
    heights = [0.0] * len(places) + tree.linkage[:, 2].tolist()
    brackets = []
    for left, right in tree.linkage[:, :2].astype(int).tolist():
        top = heights[len(places)]
        ends = [(places[node], heights[node]) for node in (left, right)]
        brackets.append([ends[0], (ends[0][0], top), (ends[1][0], top), ends[1]])
        places.append((places[left] + places[right]) / 2)
    width = float(np.clip(60 / len(tree.drawn), 0.2, 1.2))
    axes.add_collection(LineCollection(brackets, colors="#333333", linewidths=width), autolim=False)
    # From a little below the bulk of the merges, where the structure is.
    low, high = np.quantile(tree.linkage[:, 2], 0.02), max(heights) or 1.0
    axes.set_ylim(max(0, low - 0.25 * (high - low or high)), high + 0.02 * (high - low or high))
    axes.set_axis_off()
