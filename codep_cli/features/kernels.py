"""The loops over a block of pairs. `left` and `right` hold one asset per row."""

import math

import numpy as np
from numpy.typing import NDArray

from codep_cli.arrays import Floats, Ints
from codep_cli.jit import scan_kernel

# Within this of ±1, a product of unit vectors has lost too many digits to give their distance.
CLOSE = 1e-3
_CLOSE_ANGLE = math.acos(1 - CLOSE) / math.pi
_SAFE_SQUARES = 1e280  # a sum of squares beyond this, or its inverse, may have left the range
_AGAIN = -1.0  # marks a cell to compute from its two rows

FOLD_WIDTH = 4  # the columns of a fold come in multiples of this; zeros pad them harmlessly
_SUM, _LARGEST, _UNEQUAL, _CHI_SQUARED = range(4)


@scan_kernel
def finish_angles(cells: Floats, left: Floats, right: Floats) -> None:
    """From arccos(u·v) to its share of π. Nearly parallel rows get 2·asin(‖u − v‖/2)."""
    for i in range(len(left)):
        line, close = cells[i], 0
        for j in range(len(line)):
            line[j] /= math.pi
            close += not abs(line[j] - 0.5) < 0.5 - _CLOSE_ANGLE
        for j in range(len(line) if close else 0):
            if not abs(line[j] - 0.5) < 0.5 - _CLOSE_ANGLE:
                opposed = line[j] > 0.5
                unit, squares = _squared_gap(left[i], right[j], -1.0 if opposed else 1.0)
                angle = 2 * math.asin(unit * math.sqrt(squares) / 2) / math.pi
                line[j] = 1 - angle if opposed else angle


@scan_kernel
def finish_cosines(cells: Floats, left: Floats, right: Floats) -> None:
    """From u·v to 1 − u·v. Nearly parallel rows get ‖u − v‖²/2."""
    for i in range(len(left)):
        line, close = cells[i], 0
        for j in range(len(line)):
            line[j] = min(1 - line[j], 2.0)
            close += line[j] < CLOSE
        for j in range(len(line) if close else 0):
            if line[j] < CLOSE:
                unit, squares = _squared_gap(left[i], right[j], 1.0)
                line[j] = squares * unit * unit / 2


@scan_kernel
def finish_lengths(
    cells: Floats,
    squares: tuple[Floats, Floats],
    rows: tuple[Floats, Floats],
    unit: float,
    squared: bool,
) -> None:
    """From a·b, with ‖a‖² and ‖b‖², all in `unit`s, to ‖a − b‖. Close pairs go by their `rows`."""
    across = squares[1]
    for i in range(len(cells)):
        line, own, close = cells[i], squares[0][i], 0
        for j in range(len(line)):
            both = own + across[j]
            gap = both - 2 * line[j]
            doubtful = gap < CLOSE * both + 1 / _SAFE_SQUARES
            length = (gap * unit if squared else math.sqrt(gap)) * unit
            line[j] = _AGAIN if doubtful else length
            close += doubtful
        for j in range(len(line) if close else 0):
            if line[j] == _AGAIN:
                size, gap = _squared_gap(rows[0][i], rows[1][j], 1.0)
                line[j] = (gap * size if squared else math.sqrt(gap)) * size


@scan_kernel(fastmath={"reassoc"})
def _squared_gap(a: Floats, b: Floats, sign: float) -> tuple[float, float]:
    """‖a − sign·b‖², as a unit and the sum of squares in that unit."""
    total = 0.0
    for k in range(len(a)):
        total += (a[k] - sign * b[k]) ** 2
    if 1 / _SAFE_SQUARES < total < _SAFE_SQUARES:
        return 1.0, total
    unit = 0.0
    for k in range(len(a)):
        unit += abs(a[k] - sign * b[k]) / 2
    if unit == 0 or unit == math.inf:
        return unit, 1.0
    total = 0.0
    for k in range(len(a)):
        total += ((a[k] - sign * b[k]) / unit) ** 2
    return unit, total


@scan_kernel
def _step(fold: int, total: float, a: float, b: float) -> float:
    gap = abs(a - b)
    if fold == _SUM:
        return total + gap
    if fold == _LARGEST:
        return gap if gap > total else total
    if fold == _UNEQUAL:
        return total + (1.0 if a != b else 0.0)
    return total + (gap * (gap / (a + b)) if gap > 0 else 0.0)


@scan_kernel(inline="always")
def _fold(fold: int, cells: Floats, left: Floats, across: Floats) -> None:
    """Fold the columns into `cells`, which start at 0. `across` is columns × assets.

    Vector lanes are different pairs, so each pair's sum keeps its order. Two rows and four
    columns go together, to reuse what is loaded.
    """
    for i in range(0, len(left), 2):
        other = min(i + 1, len(left) - 1)
        upper, lower = cells[i], cells[other]
        for k in range(0, len(across), FOLD_WIDTH):
            a0, a1, a2, a3 = left[i, k], left[i, k + 1], left[i, k + 2], left[i, k + 3]
            b0, b1 = left[other, k], left[other, k + 1]
            b2, b3 = left[other, k + 2], left[other, k + 3]
            c0, c1, c2, c3 = across[k], across[k + 1], across[k + 2], across[k + 3]
            for j in range(len(upper)):
                x = _step(fold, _step(fold, upper[j], a0, c0[j]), a1, c1[j])
                y = _step(fold, _step(fold, lower[j], b0, c0[j]), b1, c1[j])
                x = _step(fold, _step(fold, x, a2, c2[j]), a3, c3[j])
                y = _step(fold, _step(fold, y, b2, c2[j]), b3, c3[j])
                upper[j], lower[j] = x, y


@scan_kernel
def fold_cityblock(cells: Floats, left: Floats, across: Floats) -> None:
    _fold(_SUM, cells, left, across)


@scan_kernel
def fold_chebyshev(cells: Floats, left: Floats, across: Floats) -> None:
    _fold(_LARGEST, cells, left, across)


@scan_kernel
def fold_hamming(cells: Floats, left: Floats, across: Floats) -> None:
    _fold(_UNEQUAL, cells, left, across)


@scan_kernel
def fold_chisq(cells: Floats, left: Floats, across: Floats) -> None:
    _fold(_CHI_SQUARED, cells, left, across)


@scan_kernel
def add_weighted(cells: Floats, weight: float, top: int, left: int, sums: Floats) -> None:
    """Add w·D to the sums of a run of assets against another."""
    for i in range(len(cells)):
        line, run = cells[i], sums[top + i, left:]
        for j in range(len(line)):
            run[j] += weight * line[j]


@scan_kernel
def add_weighted_with_totals(
    cells: Floats, weight: float, rows: Ints, columns: Ints, sums: NDArray[np.complex128]
) -> None:
    """Add w·D + w·i for the pairs that have a value: a sum and its total move in one step."""
    for i in range(len(cells)):
        line, run = cells[i], sums[rows[i]]
        for j in range(len(line)):
            if line[j] == line[j]:
                run[np.uint64(columns[j])] += complex(weight * line[j], weight)
