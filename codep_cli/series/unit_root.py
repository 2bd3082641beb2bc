"""Whether a spread reverts to its mean: the Dickey-Fuller t statistic, its p-value, the half-life.

The test regresses each step of a spread on the level before it and on some earlier steps. Every sum
in that regression follows from a few sums of products and the spread's two ends, so a caller who
has those for many spreads never forms the spreads.
"""

import math
from typing import NamedTuple

import numpy as np

from codep_cli.arrays import Floats
from codep_cli.jit import dot, inlined, scan_kernel, squared, summed
from codep_cli.series.standardise import deviations

# The rows of a summary, each with a place for every lag from 0.
STEP_PRODUCTS, FIRST_VALUES, LAST_VALUES = range(3)

_EXACT_FIT = 1e-11  # of a term's squares: with less left by the terms before it, t has no digits

# MacKinnon (1994), for two series and a constant: Φ⁻¹(p) as polynomials in t, highest power first.
_LEFT_TAIL, _BODY = (0.039796, 1.5012, 2.92), (-0.042377, -0.29198, 0.64695, 2.1945)
_LOWEST_T, _TAIL_ENDS, _HIGHEST_T = -18.86, -2.62, 0.92


class UnitRoots(NamedTuple):
    """How strongly each of some spreads reverts. NaN is undefined."""

    t: Floats  # the augmented Dickey-Fuller statistic: the more negative, the surer
    half_life: Floats  # in rows; NaN too if the spread does not revert


def unit_roots(spreads: Floats, lags: int = 1, *, constant: bool = False) -> UnitRoots:
    """Test spreads × rows, with gaps closed up. Without `constant` they must revert to 0."""
    spreads = np.require(spreads, np.float64, ["C", "W"])
    found = np.empty((2, len(spreads)))
    _fill_unit_roots(spreads, constant, found, np.empty(spreads.shape[1]), *room_for_test(lags))
    return UnitRoots(*found)


def engle_granger_p(t: Floats) -> Floats:
    """MacKinnon's p-value of t, for the spread of one series fitted on one other."""
    from scipy.special import ndtr

    within = np.clip(t, _LOWEST_T, _HIGHEST_T)
    z = np.where(t <= _TAIL_ENDS, np.polyval(_LEFT_TAIL, within), np.polyval(_BODY, within))
    return np.where(t > _HIGHEST_T, 1.0, ndtr(z))


def room_for_test(lags: int) -> tuple[Floats, Floats]:
    """A summary, and the regression's sums of products with a last row for the plain sums."""
    return np.empty((3, lags + 1)), np.empty((lags + 3, lags + 2))


@scan_kernel
def _fill_unit_roots(
    spreads: Floats, constant: bool, found: Floats, room: Floats, summary: Floats, sums: Floats
) -> None:
    for at in range(len(spreads)):
        scale, anchor, mean, _ = deviations(spreads[at])
        n = 0
        for value in spreads[at]:
            room[n] = value * scale - anchor - mean if constant else value * scale
            n += value == value
        t, slope = spread_test(room[:n], constant, summary, sums)
        found[0, at], found[1, at] = t, half_life(slope)


@scan_kernel
def spread_test(
    spread: Floats, constant: bool, summary: Floats, sums: Floats
) -> tuple[float, float]:
    """As `dickey_fuller`, from the spread itself."""
    n = len(spread)
    if n <= summary.shape[1]:
        return np.nan, np.nan
    for lag in range(summary.shape[1]):
        product = _step_products(spread[lag + 1 :], spread[lag:], spread[1:], spread)
        summary[STEP_PRODUCTS, lag] = product
        summary[FIRST_VALUES, lag], summary[LAST_VALUES, lag] = spread[lag], spread[n - 1 - lag]
    return dickey_fuller(n, dot(spread, spread), summary, constant, sums)


@summed
def _step_products(after: float, before: float, other_after: float, other: float) -> float:
    return (after - before) * (other_after - other)


@inlined
def dickey_fuller(
    n: int, squares: float, summary: Floats, constant: bool, sums: Floats
) -> tuple[float, float]:
    """The t statistic of a spread of n rows, and the slope of its step on its level alone.

    `squares` is its sum of squares. At place k, `summary` has the sum of the products of steps k
    rows apart, the kth value from the start and the kth from the end. With `constant`, the spread
    must have mean 0.
    """
    lags = summary.shape[1] - 1
    level, step, rows = lags, lags + 1, n - 1 - lags
    freedom = rows - lags - 1 - constant
    if freedom < 1:
        return np.nan, np.nan
    _fill_sums(squares, summary, sums)
    for i in range(lags + 2 if constant else 0):
        for j in range(i + 1):
            sums[i, j] -= sums[step + 1, i] * sums[step + 1, j] / rows
    slope = sums[step, level] / sums[level, level]
    least_level, least_step = _EXACT_FIT * squares, _EXACT_FIT * summary[STEP_PRODUCTS, 0]
    for k in range(lags):
        if not sums[k, k] > least_step:
            return np.nan, np.nan
        for i in range(k + 1, lags + 2):
            share = sums[i, k] / sums[k, k]
            for j in range(k + 1, i + 1):
                sums[i, j] -= share * sums[j, k]
    unexplained = sums[step, step] - squared(sums[step, level]) / sums[level, level]
    if not (sums[level, level] > least_level and unexplained > least_step):
        return np.nan, np.nan
    return sums[step, level] * math.sqrt(freedom / (sums[level, level] * unexplained)), slope


@inlined
def _fill_sums(squares: float, summary: Floats, sums: Floats) -> None:
    """The lower triangle for the terms in this order: earlier steps, the level, the step."""
    lags = summary.shape[1] - 1
    level, step, plain = lags, lags + 1, lags + 2
    products, first, last = summary[STEP_PRODUCTS], summary[FIRST_VALUES], summary[LAST_VALUES]
    for i in range(lags + 1):
        for j in range(i, lags + 1):
            # Steps i and j rows back miss a few products at either end.
            total, apart = products[j - i], j - i
            for k in range(lags - j):
                total -= (first[k + 1] - first[k]) * (first[k + apart + 1] - first[k + apart])
            for k in range(i):
                total -= (last[k] - last[k + 1]) * (last[k + apart] - last[k + apart + 1])
            if i:
                sums[j - 1, i - 1] = total
            else:
                sums[step, j - 1 if j else step] = total
    for j in range(lags + 1):
        # A step times the level before it telescopes, and later levels add whole steps to that.
        term = j - 1 if j else step
        total = (squared(last[j]) - squared(first[lags - j]) - sums[term, term]) / 2
        for i in range(j):
            total += sums[term, i]
        sums[max(term, level), min(term, level)] = total
        sums[plain, term] = last[j] - first[lags - j]
    sums[level, level], sums[plain, level] = squares - squared(last[0]), -last[0]
    for k in range(lags):
        sums[level, level] -= squared(first[k])
        sums[plain, level] -= first[k]


@inlined
def half_life(slope: float) -> float:
    """The rows in which a spread halves, if each step is `slope` times its level."""
    if not slope < 0:
        return np.nan
    return -math.log(2) / math.log1p(slope) if slope > -1 else 0.0
