"""Seeded series, as rows × series."""

import numpy as np
from scipy.signal import lfilter


def persistent(n_rows, n_series, memory, seed):
    """Independent AR(1) series."""
    noise = np.random.default_rng(seed).normal(size=(n_rows + 100, n_series))
    return lfilter([1], [1, -memory], noise, axis=0)[100:]


def sectors(sizes, n_rows, seed):
    """Returns under a common factor, in no order; and the sector of each."""
    random = np.random.default_rng(seed)
    owners = random.permutation(np.repeat(range(len(sizes)), sizes))
    market = random.normal(size=(n_rows, 1)) * random.uniform(0.7, 1.3, len(owners))
    own = 0.8 * random.normal(size=(n_rows, len(sizes)))[:, owners]
    return market + own + random.normal(size=own.shape), owners


def with_gaps(values, share, seed=0):
    return np.where(np.random.default_rng(seed).random(values.shape) < share, np.nan, values)
