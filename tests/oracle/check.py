"""A check by its definition: least squares and a Dickey-Fuller test, one relation at a time."""

import numpy as np
from statsmodels.tsa.stattools import adfuller

from tests.oracle.search import pearson


def checked(members, signs, n_left, fitted, window, adds_up):
    """`members` are already shifted by their lags; `fitted` and `window` are slices of rows."""
    fit, later = (x[:, ~np.isnan(x).any(axis=0)] for x in (members[:, fitted], members[:, window]))
    mix = np.array(signs[:n_left]) * fit[0].std() / fit[:n_left].std(axis=1)
    design = np.c_[fit[n_left:].T, np.ones(fit.shape[1])]
    *weights, intercept = solved = np.linalg.lstsq(design, mix @ fit[:n_left])[0]
    rmse = np.sqrt(np.mean((mix @ fit[:n_left] - design @ solved) ** 2))
    left = mix @ later[:n_left]
    rest = left - weights @ later[n_left:] - intercept
    spread = rest.cumsum() if adds_up else rest
    slope = np.polyfit(spread[1:-1], np.diff(spread)[1:], 1)[0]
    signed = later * np.c_[list(signs)]
    return {
        "score": pearson(signed[:n_left], signed[n_left:]),
        "r2": 1 - np.mean(rest**2) / left.var(),
        "error": np.sqrt(np.mean(rest**2)) / rmse,
        "z": rest[-1] / rmse,
        "weights": [*mix, *weights],
        "intercept": intercept,
        "rmse": rmse,
        "adf": adfuller(spread, maxlag=1, autolag=None, result_object=False)[0],
        "half_life": None if slope >= 0 else -np.log(2) / np.log1p(slope) if slope > -1 else 0,
        "n": len(rest),
    }
