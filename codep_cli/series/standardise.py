"""Per-series preparation: unit vectors and ranks. Each row of an array is one series."""

import math

import numpy as np

from codep_cli.arrays import Bools, Floats, Ints
from codep_cli.jit import kernel
from codep_cli.scheduling.blocks import run_blocks, spans

_CELLS_PER_BLOCK = 1 << 19


def is_constant(values: Floats) -> Bools:
    """Whether each series' least value equals its greatest, or it has none."""
    return ~(np.fmin.reduce(values, axis=1) < np.fmax.reduce(values, axis=1))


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
        _fill_ranks(values[part], np.argsort(values[part], axis=1), ranks[part])

    run_blocks(rank, series_blocks(values), threads)
    return ranks


@kernel
def _fill_units(values: Floats, units: Floats) -> None:
    for series in range(len(values)):
        fill_unit(values[series], units[series])


@kernel
def fill_unit(values: Floats, unit: Floats) -> None:
    """One series as a unit vector.

    Scaling by a power of two and subtracting one of the series' own values are both exact, so
    neither 1e±200 nor a large offset costs any digits.
    """
    size = len(values)
    scale = scale_to_one(_largest_magnitude(values))
    anchor = 0.0
    for step in range(size):
        anchor = values[(size // 2 + step) % size] * scale
        if anchor == anchor:
            break
    for row in range(size):
        unit[row] = values[row] * scale - anchor
    count, total, _ = _sums(unit)
    mean = total / max(count, 1)
    for row in range(size):
        unit[row] -= mean
    squares = _sums(unit)[2]
    factor = 1.0 / math.sqrt(squares) if squares > 0 else 0.0
    for row in range(size):
        unit[row] *= factor


@kernel
def scale_to_one(magnitude: float) -> float:
    """The power of two that brings `magnitude` to about 1, which costs no digit."""
    return math.ldexp(1.0, min(-math.frexp(magnitude)[1], 1022))


@kernel
def _largest_magnitude(values: Floats) -> float:
    """Compared as integers, whose maximum vectorises where that of floats does not."""
    bits = values.view(np.int64)
    largest = 0
    for row in range(len(bits)):
        magnitude = bits[row] & 0x7FFFFFFFFFFFFFFF
        largest = max(largest, magnitude if magnitude < 0x7FF0000000000000 else 0)
    return np.int64(largest).view(np.float64)


@kernel(fastmath={"reassoc"})
def _sums(values: Floats) -> tuple[int, float, float]:
    count, total, squares = 0, 0.0, 0.0
    for row in range(len(values)):
        present = values[row] == values[row]
        value = values[row] if present else 0.0
        count += present
        total += value
        squares += value * value
    return count, total, squares


@kernel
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
