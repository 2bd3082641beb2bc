"""Pearson's ρ and the three angular distances, from products of unit vectors."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from codep_cli.arrays import Bools, Floats, Ints
from codep_cli.jit import kernel
from codep_cli.measures.scorer import Pairs, Sample, Scorer
from codep_cli.measures.table import Measure
from codep_cli.series.standardise import fill_unit, unit_vectors

NEAR_ONE = 1e-4  # closer than this to ±1, 1 − |ρ| has too few digits to take its root
# The sums over a pair's rows have lost digits if centring leaves less than this share of the
# squares, or if those rows hold less than this share of the whole series' variance.
_LEFT_BY_CENTRING = 0.01
_HELD_BY_SHARED_ROWS = 1e-5

# From (1 − ρ)/2 and (1 + ρ)/2, each of which is known to full precision when it is small.
_FORMULAS: dict[str, Callable[[Floats, Floats], Floats]] = {
    "pearson": lambda apart, along: np.where(apart < along, 1 - 2 * apart, 2 * along - 1),
    "angular": lambda apart, along: np.sqrt(apart),
    "absolute-angular": lambda apart, along: np.sqrt(np.minimum(apart, along)),
    "squared-angular": lambda apart, along: np.sqrt(2 * apart * along),
}


class Correlations:
    """ρ over each pair's shared rows: one matrix product, or five where there are gaps."""

    def __init__(self, sample: Sample, values: Floats, threads: int) -> None:
        self._sample, self._values = sample, values
        self._units = unit_vectors(values, threads)
        if not sample.complete.all():
            np.copyto(self._units, 0.0, where=~sample.present)

    def of(self, pairs: Pairs, name: str = "pearson") -> Floats:
        """The measure `name`, for pairs whose gaps may differ."""
        rho = self._units[pairs.left] @ self._units[pairs.right].T
        if self._sample.has_gaps(pairs.left, pairs.right):
            return self._finish(pairs, name, *self._on_shared_rows(pairs, rho))
        return self._finish(pairs, name, rho, False)

    def of_aligned(self, pairs: Pairs) -> Floats:
        """ρ, where the two series of each wanted pair have the same gaps."""
        rho = self._units[pairs.left] @ self._units[pairs.right].T
        return self._finish(pairs, "pearson", rho, False)

    def _on_shared_rows(self, pairs: Pairs, products: Floats) -> tuple[Floats, Bools]:
        """ρ, and where it cannot be trusted."""
        x_sums, x_squares = self._sums(pairs.left, pairs.right)
        y_sums, y_squares = (sums.T for sums in self._sums(pairs.right, pairs.left))
        x_means = x_sums / pairs.shared
        x_spread = x_squares - x_sums * x_means
        y_spread = y_squares - y_sums * y_sums / pairs.shared
        doubtful = x_spread <= np.maximum(_LEFT_BY_CENTRING * x_squares, _HELD_BY_SHARED_ROWS)
        doubtful |= y_spread <= np.maximum(_LEFT_BY_CENTRING * y_squares, _HELD_BY_SHARED_ROWS)
        return (products - x_means * y_sums) / np.sqrt(x_spread * y_spread), doubtful

    def _sums(self, series: slice, others: slice) -> tuple[Floats, Floats]:
        """Σx and Σx² of each series over the rows of each of the others."""
        if self._sample.complete[others].all():
            shape = (series.stop - series.start, others.stop - others.start)
            return np.zeros(shape), np.ones(shape)
        units, rows = self._units[series], self._sample.present[others].astype(np.float64).T
        return units @ rows, (units * units) @ rows

    def _finish(self, pairs: Pairs, name: str, rho: Floats, doubtful: Bools | bool) -> Floats:
        again = pairs.only((rho > 1 - NEAR_ONE) | (rho < NEAR_ONE - 1) | doubtful)
        values = rho if name == "pearson" else _from_rho(rho, name)
        if again.wanted.any():
            differ = self._sample.gaps_differ(pairs)
            for cells, halves, series in (
                (again.only(~differ), _halves_of_units, self._units),
                (again.only(differ), _halves_on_shared_rows, self._values),
            ):
                if cells.wanted.any():
                    values[cells.wanted] = _FORMULAS[name](*halves(series, *cells.listed()))
        return values


class Family(Scorer):
    bytes_per_cell = 9
    block_work = 4e8
    longest_side = 360

    def prepare(self) -> None:
        self._correlations = Correlations(self.sample, self.sample.values, self.settings.threads)

    def score(self, pairs: Pairs) -> Floats:
        return self._correlations.of(pairs, self.measure.name)

    def score_with_kin(self, pairs: Pairs, kin: Sequence[Measure]) -> dict[Measure, Floats]:
        return {measure: self._correlations.of(pairs, measure.name) for measure in kin}


def _from_rho(rho: Floats, name: str) -> Floats:
    rho *= 0.5
    return _FORMULAS[name](0.5 - rho, np.add(rho, 0.5, out=rho))


@kernel
def _halves_of_units(units: Floats, left: Ints, right: Ints) -> Floats:
    halves = np.empty((2, len(left)))
    for pair in range(len(left)):
        halves[0, pair], halves[1, pair] = _halves(units[left[pair]], units[right[pair]])
    return halves


@kernel
def _halves_on_shared_rows(values: Floats, left: Ints, right: Ints) -> Floats:
    size = values.shape[1]
    halves = np.empty((2, len(left)))
    x, y, x_unit, y_unit = np.empty(size), np.empty(size), np.empty(size), np.empty(size)
    for pair in range(len(left)):
        first, second, n = values[left[pair]], values[right[pair]], np.uint64(0)
        for row in range(size):
            x[n], y[n] = first[row], second[row]
            n += np.uint64(not (math.isnan(first[row]) | math.isnan(second[row])))
        fill_unit(x[:n], x_unit[:n])
        fill_unit(y[:n], y_unit[:n])
        halves[0, pair], halves[1, pair] = _halves(x_unit[:n], y_unit[:n])
    return halves


@kernel(fastmath={"reassoc"})
def _halves(x: Floats, y: Floats) -> tuple[float, float]:
    """‖x − y‖²/4 and ‖x + y‖²/4 of two unit vectors; NaN if one is all zeros."""
    minus, plus, x_length, y_length = 0.0, 0.0, 0.0, 0.0
    for row in range(len(x)):
        minus += (x[row] - y[row]) ** 2
        plus += (x[row] + y[row]) ** 2
        x_length += abs(x[row])
        y_length += abs(y[row])
    total = minus + plus if x_length > 0 and y_length > 0 else np.nan
    return minus / total, plus / total
