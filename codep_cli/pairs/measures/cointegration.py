"""The Engle-Granger test of whether a pair's spread reverts, with its hedge ratio and half-life."""

import numpy as np

from codep_cli.arrays import Bools, Floats, Ints, Ints32
from codep_cli.jit import inlined, scan_kernel
from codep_cli.pairs.measures.scorer import (
    ListedPairs,
    PairBatch,
    Scorer,
    copy_patched,
    copy_shared,
)
from codep_cli.pairs.measures.table import PairMeasure
from codep_cli.runtime.blocks import spans
from codep_cli.series.standardise import centring, standardised, unit_vectors
from codep_cli.series.steps import PairSteps
from codep_cli.series.unit_root import (
    FIRST_VALUES,
    LAST_VALUES,
    STEP_PRODUCTS,
    dickey_fuller,
    half_life,
    room_for_test,
    spread_test,
)

# With less than this share of its parts' squares, a spread's sums have lost digits to cancelling.
_LEFT_BY_HEDGING = 1e-4
_NO_SPREAD = 1e-22  # of a series' squares: what is left is rounding
_CELLS_AT_ONCE = 1 << 18

_Room = tuple[Floats, Floats, Floats]  # three series, and `room_for_test`


class CointegrationScorer(Scorer):
    """Scores the Engle-Granger t statistic, in the weaker of the two directions.

    Each sum that a spread's test needs is a quadratic in the hedge ratio over products of the two
    series, so series without gaps take LAGS + 2 matrix products. Other pairs take O(n) each.
    """

    bytes_per_cell = 24
    block_work = 1e8

    def prepare(self) -> None:
        sample, lags = self.sample, int(self.parameter)
        self._lags, self._has_products = lags, sample.n_rows > lags + 1
        if self._has_products:
            self._units = unit_vectors(sample.values, self.settings.threads)
            self._units[~sample.complete] = 0
            self._steps = steps = np.diff(self._units)
            self._summaries = np.empty((sample.n_series, 3, lags + 1))
            for lag in range(lags + 1):
                later = steps[:, lag:]
                self._summaries[:, STEP_PRODUCTS, lag] = np.vecdot(
                    steps[:, : later.shape[1]], later
                )
            self._summaries[:, FIRST_VALUES] = self._units[:, : lags + 1]
            self._summaries[:, LAST_VALUES] = self._units[:, : -lags - 2 : -1]

    def score(self, pairs: PairBatch) -> Floats:
        values, complete = np.full(pairs.wanted.shape, np.nan), self.sample.complete
        if not self._has_products:
            return values
        quick = pairs.wanted & complete[pairs.left, None] & complete[pairs.right] & ~pairs.patched
        room = _room(self.sample.n_rows, self._lags)
        if quick.any():
            own = self._summaries[pairs.left], self._summaries[pairs.right]
            _test_by_products(self._products(pairs), *own, quick, values, room)
        if (rest := pairs.only(np.isnan(values))).wanted.any():
            values[rest.wanted] = rest.one_by_one(_test_again, self.sample.values, room)
        return values

    def _products(self, pairs: PairBatch) -> Floats:
        """Of the steps at each lag, taken both ways and added up; and last, of the levels."""
        x, y = self._steps[pairs.left], self._steps[pairs.right]
        products = np.empty((self._lags + 2, len(x), len(y)))
        np.matmul(x, y.T, out=products[0])
        products[0] *= 2
        for lag in range(1, self._lags + 1):
            around = np.empty_like(y)
            around[:, :lag], around[:, lag:] = 0, y[:, :-lag]
            around[:, :-lag] += y[:, lag:]
            np.matmul(x, around.T, out=products[lag])
        np.matmul(self._units[pairs.left], self._units[pairs.right].T, out=products[-1])
        return products


def hedges(
    values: Floats, steps: PairSteps | None, measure: PairMeasure, a: Ints32, b: Ints32
) -> dict[str, Floats]:
    """For each pair, the slope of `a` on `b` and the half-life of the spread that it leaves."""
    assert measure.parameter
    found, room = np.empty((len(a), 2)), _room(values.shape[1], int(measure.parameter.value))
    for part in spans(len(a), _CELLS_AT_ONCE // values.shape[1] if steps else len(a)):
        own, left, right = values, a[part].astype(np.int64), b[part].astype(np.int64)
        if steps:
            own, left = steps.values_of(left, right), 2 * np.arange(len(left))
            right = left + 1
        _fill_hedges(np.require(own, np.float64, ["C", "W"]), (left, right), found[part], room)
    found[np.isinf(found)] = np.nan
    return {"hedge_ratio": found[:, 0], "half_life": found[:, 1]}


def _room(n_rows: int, lags: int) -> _Room:
    return np.empty((3, n_rows)), *room_for_test(lags)


@scan_kernel
def _test_by_products(
    products: Floats, left: Floats, right: Floats, wanted: Bools, values: Floats, room: _Room
) -> None:
    """Leaves NaN where the sums cannot be trusted."""
    for i in range(len(left)):
        for j in range(len(right)):
            if wanted[i, j]:
                cross = products[:, i, j]
                there = _by_products(cross, left[i], right[j], room)
                values[i, j] = np.maximum(there, _by_products(cross, right[j], left[i], room))


@inlined
def _by_products(cross: Floats, x: Floats, y: Floats, room: _Room) -> float:
    """The t of x − ρy, for unit vectors with these summaries."""
    series, summary, sums = room
    rho = cross[len(cross) - 1]
    for lag in range(summary.shape[1]):
        own = x[STEP_PRODUCTS, lag] + rho * rho * y[STEP_PRODUCTS, lag]
        summary[STEP_PRODUCTS, lag] = own - rho * cross[lag]
        for end in (FIRST_VALUES, LAST_VALUES):
            summary[end, lag] = x[end, lag] - rho * y[end, lag]
    squares = 1 - rho * rho
    if min(squares, summary[STEP_PRODUCTS, 0] / x[STEP_PRODUCTS, 0]) < _LEFT_BY_HEDGING:
        return np.nan
    return dickey_fuller(series.shape[1], squares, summary, False, sums)[0]


@scan_kernel
def _test_again(pairs: ListedPairs, results: Floats, values: Floats, room: _Room) -> None:
    series = room[0]
    for pair, place in enumerate(pairs.places):
        x, y, n = values[pairs.left[pair]], values[pairs.right[pair]], pairs.shared[pair]
        if copy_patched(values, pairs, pairs.patches, pair, series):
            x, y = series[0], series[1]
        rho = _as_units(x, y, n, series)[0]
        there = _by_spread(series[0, :n], series[1, :n], rho, room)[0]
        results[place] = np.maximum(there, _by_spread(series[1, :n], series[0, :n], rho, room)[0])


@scan_kernel
def _fill_hedges(values: Floats, pairs: tuple[Ints, Ints], found: Floats, room: _Room) -> None:
    series = room[0]
    for pair in range(len(found)):
        x, y, n = values[pairs[0][pair]], values[pairs[1][pair]], 0
        for row in range(len(x)):
            n += (x[row] == x[row]) & (y[row] == y[row])
        rho, found[pair, 0] = _as_units(x, y, n, series)
        found[pair, 1] = half_life(_by_spread(series[0, :n], series[1, :n], rho, room)[1])


@scan_kernel(fastmath={"reassoc"})
def _as_units(x: Floats, y: Floats, n: int, series: Floats) -> tuple[float, float]:
    """Put the n shared rows in `series` as unit vectors. Return ρ, and the slope of x on y."""
    copy_shared(x, y, series[0], series[1])
    x, y, rho = series[0, :n], series[1, :n], 0.0
    x_how, y_how = centring(x), centring(y)
    if not (x_how[3] and y_how[3]):
        return np.nan, np.nan
    for row in range(n):
        x[row], y[row] = standardised(x[row], x_how), standardised(y[row], y_how)
        rho += x[row] * y[row]
    return rho, rho * (y_how[3] / x_how[3]) * (y_how[0] / x_how[0])


@scan_kernel(fastmath={"reassoc"})
def _by_spread(x: Floats, y: Floats, rho: float, room: _Room) -> tuple[float, float]:
    series, summary, sums = room
    spread, squares = series[2, : len(x)], 0.0
    for row in range(len(x)):
        spread[row] = x[row] - rho * y[row]
        squares += spread[row] * spread[row]
    return spread_test(spread, False, summary, sums) if squares > _NO_SPREAD else (np.nan, np.nan)
