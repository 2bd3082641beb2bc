"""Prepares series for scoring: unit vectors, ranks and inner products. A series is a row."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from codep_cli.arrays import Bools, Floats, Ints
from codep_cli.jit import inlined, only_if, scan_kernel, summed
from codep_cli.runtime.blocks import run_blocks, spans

_CELLS_PER_BLOCK = 1 << 19
_GLIMPSE = 8  # rows, in which most series already differ
_SAFE_SQUARES = 1e200  # within this and its inverse, no term of a sum that counts left the range

# A scale, an anchor and a mean to subtract, and the factor to length 1, which is 0 for a constant.
Centring = tuple[float, float, float, float]

_TILE = 384  # series; fixed, so that no bit of the result depends on the number of threads
STRETCH = 2048  # rows summed by one product, which keeps the rounding error small in long series
_MOST_TILES = 12  # along the side of a panel

Array = NDArray[Any]


def is_constant(values: Floats) -> Bools:
    """Whether each series' least value equals its greatest, or it has none."""
    glimpse = np.ascontiguousarray(values[:, :: max(1, values.shape[1] // _GLIMPSE)].T)
    constant = ~(np.fmin.reduce(glimpse) < np.fmax.reduce(glimpse))
    rest = np.flatnonzero(constant)
    for part in spans(len(rest), max(1, _CELLS_PER_BLOCK // values.shape[1])):
        whole = values[rest[part]]
        constant[rest[part]] = ~(np.fmin.reduce(whole, axis=1) < np.fmax.reduce(whole, axis=1))
    return constant


def series_blocks(values: Floats) -> list[slice]:
    """The series in blocks that are worth a thread's while."""
    return spans(len(values), max(1, _CELLS_PER_BLOCK // max(1, values.shape[1])))


def unit_vectors(values: Floats, threads: int = 1) -> Floats:
    """Each series centred and scaled to length 1. Gaps stay; a constant series becomes zeros."""
    values = np.require(values, np.float64, ["C", "W"])
    units = np.empty_like(values)
    run_blocks(lambda part: _fill_units(values[part], units[part]), series_blocks(values), threads)
    return units


def average_ranks(values: Floats, threads: int = 1) -> Floats:
    """Ranks from 1, with ties sharing their mean rank. Gaps stay."""
    values = np.require(values, np.float64, ["C", "W"])
    ranks = np.empty_like(values)

    def rank(part: slice) -> None:
        _fill_ranks(values[part], sorting_order(values[part]), ranks[part])

    run_blocks(rank, series_blocks(values), threads)
    return ranks


def centrings_of(values: Floats) -> Floats:
    """The `Centring` of each series, as a row."""
    centrings = np.empty((len(values), 4))
    fill_centrings(np.require(values, np.float64, ["C", "W"]), centrings)
    return centrings


def standardised_by(centrings: Floats, values: Floats, series: Ints) -> Floats:
    """Further values on the scale of unit vectors. `series` tells whose each row of them is."""
    units = np.empty(values.shape)
    _fill_standardised(centrings, np.ascontiguousarray(values), series, units)
    return units


def ranks_among(ascending: Floats, values: Floats, series: Ints) -> Floats:
    """The ranks of further values among sorted series. One between two ranks gets their mean."""
    ranks = np.empty(values.shape)
    _fill_ranks_among(ascending, np.ascontiguousarray(values), series, ranks)
    return ranks


def sorting_order(values: Floats) -> Ints:
    """Each series' rows from its lowest value up, then its gaps."""
    # A NaN sends NumPy to a far slower sort.
    return np.argsort(np.fmin(values, np.inf) if np.isnan(values).any() else values, axis=1)


@scan_kernel(interpretable=True)
def scale_to_one(magnitude: float) -> float:
    """The power of two that brings `magnitude` to between ½ and 1, which costs no digit.

    It is at most 2¹⁰²², so the very least floats stay below ½.
    """
    return math.ldexp(1.0, min(-math.frexp(magnitude)[1], 1022))


@scan_kernel(interpretable=True)
def _fill_units(values: Floats, units: Floats) -> None:
    for series in range(len(values)):
        standardise_into(values[series], centring(values[series]), units[series], np.nan)


def _standardise_at_once(values: Floats, how: Centring, units: Floats, gap: float) -> None:
    units[:] = standardised(values[: len(units)], how)
    units[np.isnan(values[: len(units)])] = gap


@inlined(in_numpy=_standardise_at_once)
def standardise_into(values: Floats, how: Centring, units: Floats, gap: float) -> None:
    for row in range(len(units)):
        units[row] = standardised(values[row], how) if values[row] == values[row] else gap


@scan_kernel(interpretable=True)
def fill_centrings(values: Floats, centrings: Floats) -> None:
    for series in range(len(values)):
        own = centrings[series]
        own[0], own[1], own[2], own[3] = centring(values[series])


@scan_kernel(inline="always")
def stored_centring(centrings: Floats, series: int) -> Centring:
    return centrings[series, 0], centrings[series, 1], centrings[series, 2], centrings[series, 3]


@scan_kernel(interpretable=True)
def _fill_standardised(centrings: Floats, values: Floats, series: Ints, units: Floats) -> None:
    for at in range(len(values)):
        how = stored_centring(centrings, series[at])
        for row in range(values.shape[1]):
            units[at, row] = standardised(values[at, row], how)


@scan_kernel(interpretable=True)
def _fill_ranks_among(ascending: Floats, values: Floats, series: Ints, ranks: Floats) -> None:
    for at in range(len(values)):
        own = ascending[series[at]]
        for row in range(values.shape[1]):
            value = values[at, row]
            below, through = np.searchsorted(own, value), np.searchsorted(own, value, "right")
            ranks[at, row] = (below + through + 1) / 2 if value == value else np.nan


@inlined
def standardised(value: Any, how: Centring) -> Any:
    """Apart from its callers, so that these steps keep their order where their sums may not."""
    scale, anchor, mean, factor = how
    return (value * scale - anchor - mean) * factor


@scan_kernel
def centring(values: Floats) -> Centring:
    """How to make a series a unit vector."""
    scale, anchor, mean, squares = deviations(values)
    return scale, anchor, mean, 1.0 / math.sqrt(squares) if squares > 0 else 0.0


@scan_kernel
def deviations(values: Floats) -> tuple[float, float, float, float]:
    """The scale, anchor and mean of `Centring`, and the sum of squares that they leave.

    Scaling by a power of two and subtracting one of the series' own values are both exact, so
    neither 1e±200 nor a large offset costs any digits.
    """
    scale, anchor, middle, step = 1.0, np.nan, len(values) // 2, 0
    while anchor != anchor and step < len(values):
        anchor = values[middle - step]  # which wraps round
        step += 1
    anchor = anchor if step else 0.0
    count, total, squares = _sums(values, scale, anchor, 0.0)
    if not 1 / _SAFE_SQUARES < squares < _SAFE_SQUARES:
        largest = 0.0
        for value in values:
            largest = abs(value) if abs(value) > largest else largest
        scale = scale_to_one(largest)
        anchor *= scale
        count, total, squares = _sums(values, scale, anchor, 0.0)
    mean = total / max(count, 1)
    return scale, anchor, mean, _sums(values, scale, anchor, mean)[2]


@summed
def _sums(value: float, scale: float, anchor: float, mean: float) -> tuple[float, float, float]:
    """The count, the total and the squares of what is present."""
    present = value == value
    deviation = only_if(present, value * scale - anchor - mean)
    return only_if(present, 1.0), deviation, deviation * deviation


@scan_kernel(interpretable=True)
def _fill_ranks(values: Floats, order: Ints, ranks: Floats) -> None:
    size = values.shape[1]
    for series in range(len(values)):
        start = 0
        while start < size:
            value = values[series, order[series, start]]
            stop = start + 1
            while stop < size and values[series, order[series, stop]] == value:
                stop += 1
            for tied in range(start, stop):
                rank = (start + stop + 1) / 2 if value == value else np.nan
                ranks[series, order[series, tied]] = rank
            start = stop


def fill_gram(vectors: Array, products: Array, threads: int) -> None:
    """`vectors @ vectors.T`, exactly symmetric."""
    _fill(vectors, vectors, products, products, threads)


def products_of(rows: Array, columns: Array, out: Array | None = None) -> Array:
    """`rows @ columns.T`, within `gram_error`."""
    first, *later = spans(rows.shape[1], STRETCH)
    products = np.matmul(rows[:, first], columns[:, first].T, out=out)
    for stretch in later:
        products += rows[:, stretch] @ columns[:, stretch].T
    return products


def gram_panels(vectors: Array, room: float, threads: int) -> Iterator[tuple[int, int, Array]]:
    """The very bits of `fill_gram` in panels, each with its top and left, within `room` bytes.

    A panel is overwritten by the next.
    """
    tiles = int((room / (2 * vectors.itemsize)) ** 0.5 / _TILE)
    side = _TILE * max(1, min(tiles, _MOST_TILES))
    upper, lower = np.empty((2, side, side), vectors.dtype)
    runs = spans(len(vectors), side)
    for first, down in enumerate(runs):
        rows = vectors[down]
        own = upper[: len(rows), : len(rows)]
        fill_gram(rows, own, threads)
        yield down.start, down.start, own
        for across in runs[first + 1 :]:
            columns = vectors[across]
            panel, mirror = upper[: len(rows), : len(columns)], lower[: len(columns), : len(rows)]
            _fill(rows, columns, panel, mirror, threads)
            yield down.start, across.start, panel
            yield across.start, down.start, mirror


def _fill(rows: Array, columns: Array, products: Array, mirror: Array, threads: int) -> None:
    symmetric = rows is columns

    def fill(tile: tuple[slice, slice]) -> None:
        down, across = tile
        block = products_of(rows[down], columns[across], products[tile])
        # NumPy mirrors a tile on the diagonal itself: it sees an array times its own transpose.
        if down != across or not symmetric:
            mirror[across, down] = block.T

    downs, acrosses = spans(len(rows), _TILE), spans(len(columns), _TILE)
    tiles = [(d, a) for i, d in enumerate(downs) for a in acrosses[(i + 1) * symmetric :]]
    run_blocks(fill, tiles + [(side, side) for side in downs] * symmetric, threads)


def gram_error(n_rows: int, dtype: DTypeLike) -> float:
    """The most that an entry can be off, as a share of the product of its two vectors' lengths."""
    roundings = min(n_rows, STRETCH) + n_rows // STRETCH + 3
    return 1.01 * roundings * float(np.spacing(np.ones((), dtype))) / 2
