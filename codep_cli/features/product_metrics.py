"""The metrics that come from one matrix product. Close pairs are measured again, directly."""

import math

import numpy as np

from codep_cli.arrays import Floats
from codep_cli.errors import DataError
from codep_cli.features.metrics import Distances
from codep_cli.jit import scan_kernel, summed
from codep_cli.series.standardise import scale_to_one, unit_vectors

# Within this of ±1, a product of unit vectors has lost too many digits to give their distance.
_CLOSE = 1e-3
_CLOSE_ANGLE = math.acos(1 - _CLOSE) / math.pi
_SAFE_SQUARES = 1e280  # a sum of squares beyond this, or its inverse, may have left the range
_AGAIN = -1.0  # marks a cell to compute from its two rows
_ROWS_TO_CENTRE_ON = 63


class Cosine(Distances):
    """The cosine distance 1 − u·v, for the rows u and v at length 1."""

    block_work = 4e8
    undefined_at_zero = True

    def prepare(self) -> None:
        self.units = self.at_most_one()
        lengths = np.sqrt(np.einsum("ij,ij->i", self.units, self.units))
        self.units /= np.where(self.zero, 1, lengths)[:, None]

    def measure(self, left: slice, right: slice) -> Floats:
        cells = self.units[left] @ self.units[right].T
        _finish_cosines(cells, self.units[left], self.units[right])
        return cells


class Angular(Cosine):
    """The angular distance arccos(u·v)/π."""

    def measure(self, left: slice, right: slice) -> Floats:
        cells = self.units[left] @ self.units[right].T
        np.arccos(cells.clip(-1, 1, out=cells), out=cells)
        _finish_angles(cells, self.units[left], self.units[right])
        return cells


class Correlation(Cosine):
    """The cosine distance of the centred rows; undefined for a constant row."""

    may_be_empty = True

    def prepare(self) -> None:
        if self.rows.shape[1] < 2:
            raise DataError("--metric correlation needs two columns or more, and there is one.")
        self.units = unit_vectors(self.rows)
        self.constant = np.count_nonzero(self.units, axis=1) == 0

    def measure(self, left: slice, right: slice) -> Floats:
        cells = super().measure(left, right)
        cells[self.constant[left]] = cells[:, self.constant[right]] = np.nan
        return cells


class EuclideanDistances(Distances):
    """The Euclidean distance ‖a − b‖ or its square, from one matrix product."""

    block_work = 4e8

    def prepare(self) -> None:
        self.prepare_points(self.rows, self.largest)

    def prepare_points(self, points: Floats, largest: float) -> None:
        self.points, self.unit = points, 0.5 / scale_to_one(largest)
        self.centred = points * (1 / self.unit)
        # Near the origin few pairs lose digits. A column's own value keeps whole numbers exact.
        sample = np.sort(self.centred[:: max(1, len(points) // _ROWS_TO_CENTRE_ON)], axis=0)
        self.centred -= sample[len(sample) // 2]
        self.squares = np.einsum("ij,ij->i", self.centred, self.centred)

    def measure(self, left: slice, right: slice) -> Floats:
        cells = self.centred[left] @ self.centred[right].T
        squares = self.squares[left], self.squares[right]
        points = self.points[left], self.points[right]
        _finish_lengths(cells, squares, points, self.unit, self.metric.name == "sqeuclidean")
        return cells


class Hellinger(EuclideanDistances):
    """The Hellinger distance ‖√(a/Σa) − √(b/Σb)‖/√2."""

    needs_no_negatives = undefined_at_zero = True

    def prepare(self) -> None:
        shares = self.at_most_one()
        shares /= np.where(self.zero, 1, shares.sum(axis=1))[:, None]
        self.prepare_points(np.sqrt(shares / 2), 1.0)

    def measure(self, left: slice, right: slice) -> Floats:
        return np.minimum(super().measure(left, right), 1)


@scan_kernel(interpretable=True)
def _finish_angles(cells: Floats, left: Floats, right: Floats) -> None:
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


@scan_kernel(interpretable=True)
def _finish_cosines(cells: Floats, left: Floats, right: Floats) -> None:
    """From u·v to 1 − u·v. Nearly parallel rows get ‖u − v‖²/2."""
    for i in range(len(left)):
        line, close = cells[i], 0
        for j in range(len(line)):
            line[j] = min(1 - line[j], 2.0)
            close += line[j] < _CLOSE
        for j in range(len(line) if close else 0):
            if line[j] < _CLOSE:
                unit, squares = _squared_gap(left[i], right[j], 1.0)
                line[j] = squares * unit * unit / 2


@scan_kernel(interpretable=True)
def _finish_lengths(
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
            doubtful = gap < _CLOSE * both + 1 / _SAFE_SQUARES
            length = (gap * unit if squared else math.sqrt(gap)) * unit
            line[j] = _AGAIN if doubtful else length
            close += doubtful
        for j in range(len(line) if close else 0):
            if line[j] == _AGAIN:
                size, gap = _squared_gap(rows[0][i], rows[1][j], 1.0)
                line[j] = (gap * size if squared else math.sqrt(gap)) * size


@summed
def _squared_difference(a: float, b: float, sign: float) -> float:
    return (a - sign * b) * (a - sign * b)


@scan_kernel
def _squared_gap(a: Floats, b: Floats, sign: float) -> tuple[float, float]:
    """‖a − sign·b‖², as a unit and the sum of squares in that unit."""
    total = _squared_difference(a, b, sign)
    if 1 / _SAFE_SQUARES < total < _SAFE_SQUARES:
        return 1.0, total
    unit = 0.0
    for k in range(len(a)):
        unit += abs(a[k] - sign * b[k]) / 2
    if unit == 0 or unit == math.inf:
        return unit, 1.0
    total = 0.0
    for k in range(len(a)):
        share = (a[k] - sign * b[k]) / unit
        total += share * share
    return unit, total
