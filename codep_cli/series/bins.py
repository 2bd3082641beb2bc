"""Equal-width bins: how many to use, and the bin of each value."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from codep_cli.arrays import Bools, Floats
from codep_cli.jit import inlined, scan_kernel
from codep_cli.runtime.blocks import run_blocks
from codep_cli.series.standardise import scale_to_one, series_blocks

MOST_BINS = 1_000_000
# Closer than this to ±1, the pair rule grows without bound and the two series are as good as one.
AS_ONE_SERIES = 1e-4
_CROWDED = 0.95

Codes = NDArray[np.unsignedinteger[Any]]


def bins_for_one(n: int) -> int:
    """The count that minimises the bias of one series' entropy (Hacine-Gharbi and others)."""
    z = math.cbrt(8 + 324 * n + 12 * math.sqrt(36 * n + 729 * n * n))
    return round(z / 6 + 2 / (3 * z) + 1 / 3)


def bins_for_pairs(n: NDArray[Any], correlation: Floats) -> NDArray[np.int64]:
    """Their rule for the joint entropy of each pair, from its rows and its correlation."""
    as_one = 1 - np.abs(correlation) <= AS_ONE_SERIES
    unexplained = 1 - np.where(as_one, 0, correlation) ** 2
    bins = np.rint(np.sqrt((1 + np.sqrt(1 + 24.0 * n / unexplained)) / 2)).astype(np.int64)
    lengths, which = np.unique(n[as_one], return_inverse=True)
    bins[as_one] = np.array([bins_for_one(rows) for rows in lengths.tolist()], np.int64)[which]
    return bins


def bin_codes(values: Floats, bins: int, threads: int = 1) -> Codes:
    """The bin of every value, from 0, with each series' own range cut into `bins`.

    A gap gets the code `bins`, and a constant series 0. Codes are bytes up to 255 bins.
    """
    values = np.require(values, np.float64, ["C", "W"])
    codes = np.empty(values.shape, np.uint8 if bins < 256 else np.uint32)

    def fill(part: slice) -> None:
        for series, row in zip(values[part], codes[part], strict=True):
            fill_codes(series, np.fmin.reduce(series), np.fmax.reduce(series), bins, row)

    run_blocks(fill, series_blocks(values), threads)
    return codes


def are_crowded(values: Floats, threads: int) -> Bools:
    """Which series vary, yet have nearly all their rows within a tenth of their range."""
    codes = bin_codes(values, 40, threads)
    below = np.array([np.bincount(row + 1, minlength=42)[:41] for row in codes]).cumsum(axis=1)
    fullest, total = (below[:, 4:] - below[:, :-4]).max(axis=1), below[:, -1]
    return (fullest > _CROWDED * total) & (fullest < total)


@scan_kernel
def fill_codes(values: Floats, low: float, high: float, bins: int, codes: Codes) -> None:
    """Bin one series between `low` and `high`, with the edges of `numpy.histogram`.

    Edge k is low + k·width. A value on an edge goes up; one beyond the range goes to the end bin.
    """
    scale, shift = 1.0, 0.0
    if not _edges_are_distinct(low, high, bins):
        # Brought to about 1 and moved to 0, a range neither overflows nor runs out of digits.
        scale = scale_to_one(max(abs(low), abs(high)))
        shift = low * scale
        low, high = 0.0, high * scale - shift
    width = (high - low) / bins if low < high else 1.0
    _fill_by_edges(values, (scale, shift, low, width), bins, codes)


_Edges = tuple[float, float, float, float]  # the values' scale and shift, the first, the width


def _search_edges(values: Floats, edges: _Edges, bins: int, codes: Codes) -> None:
    scale, shift, low, width = edges
    found = np.searchsorted(low + np.arange(1, bins) * width, values * scale - shift, "right")
    codes[: len(values)] = found + np.isnan(values)


@inlined(in_numpy=_search_edges)
def _fill_by_edges(values: Floats, edges: _Edges, bins: int, codes: Codes) -> None:
    (scale, shift, low, width), last = edges, bins - 1.0
    for row in range(len(values)):
        value = values[row] * scale - shift
        guess = np.floor((value - low) / width)
        # The division rounds, so near an edge only the edge itself can decide.
        code = guess - 1 if value < low + guess * width else guess
        code = guess + 1 if value >= low + (guess + 1) * width else code
        code = code if code > 0 else 0.0
        code = code if code < last else last
        codes[row] = np.int32(code if value == value else last + 1)


@inlined
def _edges_are_distinct(low: float, high: float, bins: int) -> bool:
    width = (high - low) / bins
    if not 0 < width < np.inf:
        return False
    if width > 1e-14 * max(abs(low), abs(high), 1e-290):
        return True
    edge = low
    for k in range(1, bins):
        if low + k * width <= edge:
            return False
        edge = low + k * width
    return edge < high
