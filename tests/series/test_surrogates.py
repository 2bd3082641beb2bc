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
        assert autocorrelation(drawn, lag) == pytest.approx(autocorrelation(values, lag), abs=0.05)


@pytest.mark.parametrize("n_rows", [211, 9001])
def test_a_cycle_stays_one_wave(n_rows):
    random, angles = np.random.default_rng(3), 2 * np.pi * np.arange(n_rows) / 23.7
    values = 2 * np.sin(angles + random.uniform(0, 7, (30, 1))) + random.normal(size=(30, n_rows))
    drawn = Surrogates(values, seed=0, threads=1).draw(0)
    before, after = (each @ np.exp(1j * angles) / n_rows for each in (values, drawn))
    assert np.abs(after) == pytest.approx(np.abs(before), rel=0.1)
    assert np.abs((after / before).mean()) < 0.4  # at another phase in each series


def test_a_huge_shock_still_fades():
    shocks = np.random.default_rng(4).standard_normal((30, 300))
    shocks[:, 100] = 60
    drawn = Surrogates(lfilter([1], [1, -0.8], shocks), seed=0, threads=1).draw(0)
    peaks = drawn.argmax(axis=1)
    after = drawn[np.arange(30), (peaks + 3) % 300]
    assert np.median(after) == pytest.approx(60 * 0.8**3, rel=0.1)
    assert len(set(peaks)) > 20


def test_wild_spells_stay_together():
    wildness = np.exp(
        0.25 * lfilter([1], [1, -0.97], np.random.default_rng(5).normal(size=(40, 800)))
    )
    values = wildness * np.random.default_rng(6).normal(size=wildness.shape)
    drawn = Surrogates(values, seed=0, threads=1).draw(0)
    real = autocorrelation(np.abs(values), 3)
    assert autocorrelation(np.abs(drawn), 3) == pytest.approx(real, abs=0.05)
    assert real > 0.3


def test_copies_come_apart_in_every_block_whatever_the_threads():
    values = np.tile(persistent(1, 1000, seed=2), (200, 1))
    surrogates = Surrogates(values, seed=0, threads=1)
    drawn = surrogates.draw(0)
    assert np.abs(np.corrcoef(drawn) - np.eye(200)).max() < 0.45
    assert np.array_equal(drawn, Surrogates(values, seed=0, threads=3).draw(0))
    assert not np.array_equal(drawn, surrogates.draw(1))
    assert not np.array_equal(drawn, Surrogates(values, seed=1, threads=1).draw(0))
