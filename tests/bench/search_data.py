"""The inputs of the search's benchmarks: real ones from a folder, or seeded look-alikes."""

import math
from functools import cache

import numpy as np
import polars as pl
from scipy.ndimage import gaussian_filter

from codep_cli.reading.series import read_series
from codep_cli.runtime.resources import Resources

SERIES = 1440
_FILES = {
    "levels": "stocks_nyse_2013_2017.parquet",
    "SST": "climate_sst_pacific_1970_2003.parquet",
    "bus": "transit_montevideo_bus.parquet",
}


@cache
def dataset(name, folder, n_series=SERIES):
    """Rows × series, complete and with no constant series."""
    if name == "returns":
        return np.diff(np.log(dataset("levels", folder)), axis=0)
    if name == "tall":
        return factor_returns(SERIES, 12_440)
    if name == "wide":
        return factor_returns(10 * SERIES, 1244)
    if name in SHAPES:
        return SHAPES[name](n_series)
    if folder is None:
        return _LOOK_ALIKES[name]()
    values = pl.read_parquet(folder / _FILES[name])[:, 1:].to_numpy().astype(float)
    return values[:, np.ptp(values, axis=0) > 0][:, :SERIES]


def factor_returns(n_series, n_rows, seed=0):
    """A market, a sector per 30 series or so, and noise with heavy tails."""
    random = np.random.default_rng(seed)
    returns = random.standard_t(5, (n_rows, n_series)) * random.uniform(0.4, 1.5, n_series)
    sectors = random.standard_normal((n_rows, n_series // 30 + 1))
    returns += sectors[:, random.integers(0, sectors.shape[1], n_series)] * random.random(n_series)
    returns += random.standard_normal((n_rows, 1)) * random.uniform(0.3, 1.2, n_series)
    return returns / 100


def genes(folder):
    """A whole microarray: 22,268 probes by 43 samples."""
    if folder is None:
        return factor_returns(22_268, 43)
    file = folder / "genes_GSE14520_series_matrix.txt.gz"
    return read_series([file], Resources.of(None, None)).values.T


def with_copies(values):
    """The second half of the series become scaled copies of the first one."""
    half = values.shape[1] // 2
    return np.c_[values[:, :half], values[:, :1] * np.arange(2, 2 + half)]


def write_csv(values, path):
    """With no index and plain names, which is all that the Java builds read."""
    pl.DataFrame(values, [f"s{i}" for i in range(values.shape[1])], orient="row").write_csv(path)


def _field():
    random = np.random.default_rng(1)
    waves = np.fft.rfft2(random.standard_normal((399, 24, 60)))
    squared = np.fft.fftfreq(24)[:, None] ** 2 + np.fft.rfftfreq(60) ** 2
    return np.fft.irfft2(waves / (1 + 400 * squared) ** 2).reshape(399, SERIES)


def _counts():
    random = np.random.default_rng(2)
    daily = np.maximum(np.sin(np.arange(744) * np.pi / 12), 0)[:, None]
    return random.poisson(daily * random.lognormal(-0.5, 1.3, 675) + 0.02).astype(float)


def _walks(n_series):
    return 100 + np.random.default_rng(3).standard_normal((500, n_series)).cumsum(axis=0)


def _voxels(n_series):
    """A smooth cube with a few networks on top, less the mean of each row."""
    random, side = np.random.default_rng(4), math.ceil(n_series ** (1 / 3))
    cube = gaussian_filter(random.standard_normal((500, side, side, side)), (2, 1, 1, 1))
    values = cube.reshape(500, -1)[:, :n_series] / cube.std()
    networks = 3 * gaussian_filter(random.standard_normal((500, 8)), (3, 0))
    values += networks @ (
        random.standard_normal((8, n_series)) * (random.random((8, n_series)) < 0.25)
    )
    values += 0.3 * random.standard_normal(values.shape)
    return values - values.mean(axis=1, keepdims=True)


def _meters(n_series):
    random = np.random.default_rng(5)
    return random.gamma(2, 1, (500, n_series)).cumsum(axis=0) * random.lognormal(0, 1, n_series)


SHAPES = {"walks": _walks, "voxels": _voxels, "meters": _meters}
_LOOK_ALIKES = {
    "levels": lambda: 50 * np.exp(factor_returns(SERIES, 1245).cumsum(axis=0)),
    "SST": _field,
    "bus": _counts,
}
