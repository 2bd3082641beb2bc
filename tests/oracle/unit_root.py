"""The Dickey-Fuller and Engle-Granger tests as the regressions that define them."""

import math

import numpy as np


def dickey_fuller(spread, lags=1, constant=False):
    """The t statistic and the half-life; NaN for too few rows or an exact fit."""
    spread = spread[~np.isnan(spread)]
    steps, rows = np.diff(spread), np.arange(lags, len(spread) - 1)
    alone = [spread[rows], *[np.ones(len(rows))] * constant]
    terms = np.array(alone + [steps[rows - lag] for lag in range(1, lags + 1)]).T
    freedom = len(rows) - terms.shape[1]
    if freedom < 1 or np.linalg.matrix_rank(np.c_[terms, steps[rows]], rtol=1e-7) <= terms.shape[1]:
        return math.nan, math.nan
    inverse = np.linalg.pinv(terms)
    slopes = inverse @ steps[rows]
    variance = np.sum((steps[rows] - terms @ slopes) ** 2) / freedom
    kept = 1 + np.linalg.lstsq(np.array(alone).T, steps[rows])[0][0]
    half_life = math.nan if kept >= 1 else math.log(0.5, kept) if kept > 0 else 0
    return slopes[0] / math.sqrt(variance * inverse[0] @ inverse[0]), half_life


def engle_granger(x, y, lags=1):
    """The weaker t of the two directions; and of x on y, the slope and the spread's half-life."""
    shared = ~np.isnan(x) & ~np.isnan(y)
    x, y = x[shared] - x[shared][0], y[shared] - y[shared][0]
    sizes = np.abs(x).max(), np.abs(y).max()
    x, y = (x - x.mean()) / sizes[0], (y - y.mean()) / sizes[1]
    slope, back = x @ y / (y @ y), x @ y / (x @ x)
    if np.abs(x - slope * y).max() < 1e-11:
        return math.nan, math.nan, math.nan
    t, half_life = dickey_fuller(x - slope * y, lags)
    weaker = np.maximum(t, dickey_fuller(y - back * x, lags)[0])
    return weaker, float(slope) * float(sizes[0]) / float(sizes[1]), half_life
