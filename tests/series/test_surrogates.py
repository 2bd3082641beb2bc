import numpy as np
import pytest
from scipy.signal import lfilter

from codep_cli.series.surrogates import Surrogates


def persistent(n_series, n_rows, seed):
    shocks = np.random.default_rng(seed).standard_normal((n_series, n_rows))
    return lfilter([1], [1, -0.8], shocks)


def autocorrelation(values, lag):
    return np.mean([np.corrcoef(series[lag:], series[:-lag])[0, 1] for series in values])


@pytest.mark.parametrize("n_rows", [3, 4, 101, 500])
@pytest.mark.parametrize("scale", [1, 1e200, 1e-200])
def test_each_series_keeps_its_values(n_rows, scale):
    values = persistent(40, n_rows, seed=0) * scale
    drawn = Surrogates(values, seed=0, threads=1).draw(0)
    assert np.array_equal(np.sort(drawn), np.sort(values))
    assert not np.array_equal(drawn, values)


@pytest.mark.parametrize(
    "shape", [np.positive, np.exp, lambda x: 1.0 * (x > 1.5)], ids=["normal", "skewed", "events"]
)
def test_autocorrelation_is_kept(shape):
    values = shape(persistent(60, 600, seed=1))
    drawn = Surrogates(values, seed=0, threads=1).draw(0)
    for lag in (1, 3):
        assert autocorrelation(drawn, lag) == pytest.approx(autocorrelation(values, lag), abs=0.08)


def test_copies_come_apart_in_every_block_whatever_the_threads():
    values = np.tile(persistent(1, 1000, seed=2), (200, 1))
    surrogates = Surrogates(values, seed=0, threads=1)
    drawn = surrogates.draw(0)
    assert np.abs(np.corrcoef(drawn) - np.eye(200)).max() < 0.45
    assert np.array_equal(drawn, Surrogates(values, seed=0, threads=3).draw(0))
    assert not np.array_equal(drawn, surrogates.draw(1))
    assert not np.array_equal(drawn, Surrogates(values, seed=1, threads=1).draw(0))
