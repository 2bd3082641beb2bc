"""Lags, p-values and changes to eigenvalues, one pair or one step at a time."""

import math

import numpy as np
from scipy import stats

from tests.oracle.measures import cell


def shift(series, lag):
    """What the series held `lag` rows earlier."""
    rows = np.arange(len(series)) - lag
    return np.where((rows >= 0) & (rows < len(series)), series[rows % len(series)], np.nan)


def best_lag(name, x, y, lags, largest_first, min_rows):
    """The closest value, its rows and its lag. Of equals, the shortest, then one above 0."""
    found = []
    for lag in sorted(lags, key=lambda lag: (abs(lag), -lag)):
        earlier = shift(y, lag)
        n, value = np.count_nonzero(~np.isnan(x + earlier)), cell(name, x, earlier)
        if n >= min_rows and not math.isnan(value):
            found.append((value, n, lag))
    sign = -1 if largest_first else 1
    return min(found, key=lambda each: sign * round(each[0], 11), default=None)


def effective_rows(x, y, is_timed):
    """Bartlett's count, or that for two AR(1) series with Kendall's correction if it is lower."""
    n = np.count_nonzero(~np.isnan(x + y))
    lags = range(1, 1 + max(1, min(len(x) // 4, int(3 * math.sqrt(len(x))))))
    a, b = (
        np.array([np.nansum(own[lag:] * own[:-lag]) for lag in lags]) / np.nansum(own * own)
        for own in (x - np.nanmean(x), y - np.nanmean(y))
    )
    a, b = (own * (is_timed or own[0] > 0) for own in (a, b))
    both = min(a[0] + (1 + 4 * a[0]) / n, 1) * min(b[0] + (1 + 4 * b[0]) / n, 1)
    return n / max(1, 1 + 2 * a @ b, (1 + both) / (1 - both) if both < 1 else math.inf)


def correlation_p(rho, x, y, n_lags=1, is_timed=False):
    if (freedom := effective_rows(x, y, is_timed) - 2) <= 0:
        return 1.0
    p = 2 * stats.t.sf(abs(rho) * math.sqrt(freedom / (1 - rho**2)), freedom)
    return sum(p * (1 - p) ** before for before in range(n_lags))


def with_eigenvalues(rho, change):
    """`change` takes them from the largest down. The diagonal is then made 1 again."""
    values, vectors = np.linalg.eigh(rho)
    changed = vectors @ np.diag(change(values[::-1])[::-1]) @ vectors.T
    return changed / np.sqrt(np.outer(changed.diagonal(), changed.diagonal()))
