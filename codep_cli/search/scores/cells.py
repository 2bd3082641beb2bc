"""Joint histograms of binned series. Only the cells that hold a row are ever counted."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from codep_cli.arrays import Floats, Ints32
from codep_cli.jit import scan_kernel
from codep_cli.series.bins import bin_codes

_DIRECT_CELLS = 4096  # up to this many, cells are numbered by their bins without compacting


class Binned(NamedTuple):
    codes: NDArray[np.uint8]
    bins: int
    entropies: Floats
    c_log_c: Floats  # c·ln c, for every count that a cell can have


class Cells(NamedTuple):
    """Scratch space for one histogram."""

    of_row: Ints32
    sizes: Ints32
    keys: Ints32
    numbers: Ints32  # by key, from 1; all 0 between uses


def bin_series(values: Floats, bins: int, threads: int) -> Binned:
    counts = np.arange(values.shape[1] + 1)
    codes = bin_codes(values, bins, threads).astype(np.uint8, copy=False)
    binned = Binned(codes, bins, np.empty(len(values)), counts * np.log(np.maximum(counts, 1)))
    _fill_entropies(binned, np.arange(len(values), dtype=np.int32), new_cells(binned))
    return binned


def new_cells(binned: Binned) -> Cells:
    n_rows = binned.codes.shape[1]
    numbers = np.zeros(max(n_rows * binned.bins, _DIRECT_CELLS), np.int32)
    return Cells(*np.empty((3, n_rows), np.int32), numbers)  # type: ignore[call-arg]


@scan_kernel
def _fill_entropies(binned: Binned, series: Ints32, cells: Cells) -> None:
    for one in series:
        binned.entropies[one] = joint_entropy(binned, series[one : one + 1], cells)


@scan_kernel
def joint_entropy(binned: Binned, members: Ints32, cells: Cells) -> float:
    return entropy_of(binned, cells, fill_cells(binned, members, cells))


@scan_kernel
def entropy_of(binned: Binned, cells: Cells, n_cells: int) -> float:
    total = 0.0
    for cell in range(n_cells):
        total += binned.c_log_c[cells.sizes[cell]]
    return math.log(len(cells.of_row)) - total / len(cells.of_row)


@scan_kernel
def fill_cells(binned: Binned, members: Ints32, cells: Cells) -> int:
    """Number the occupied cells in order of appearance, and return how many there are."""
    of_row, n_keys = cells.of_row, 1
    for row in range(len(of_row)):
        of_row[row] = 0
    for member in members:
        if n_keys * binned.bins > _DIRECT_CELLS:
            n_keys = _compact(cells)
        codes = binned.codes[member]
        for row in range(len(of_row)):
            of_row[row] = of_row[row] * binned.bins + codes[row]
        n_keys *= binned.bins
    return _compact(cells)


@scan_kernel
def _compact(cells: Cells) -> int:
    of_row, sizes, keys, numbers = cells
    n_cells = 0
    for row in range(len(of_row)):
        key = np.uint32(of_row[row])
        if numbers[key] == 0:
            keys[n_cells], sizes[n_cells] = key, 0
            n_cells += 1
            numbers[key] = n_cells
        cell = np.uint32(numbers[key] - 1)
        of_row[row] = cell
        sizes[cell] += 1
    for used in range(n_cells):
        numbers[keys[used]] = 0
    return n_cells
