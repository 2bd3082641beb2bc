import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter
from statsmodels.tsa.adfvalues import mackinnonp
from statsmodels.tsa.stattools import adfuller

from codep_cli.series.unit_root import engle_granger_p, unit_roots
from tests.oracle import unit_root as oracle


def spread_of(seed, rows, kept):
    return lfilter([1], [1, -kept], np.random.default_rng(seed).normal(size=rows))


@given(
    st.integers(0, 999),
    st.integers(1, 60),
    st.sampled_from([-0.9, 0, 0.7, 1, 1.05]),
    st.integers(0, 4),
    st.booleans(),
    st.sampled_from([1, 1e200, 1e-200]),
)
def test_as_defined(seed, rows, kept, lags, constant, scale):
    spread = 3 + spread_of(seed, rows, kept)
    spread[seed % 70 :: 11] = np.nan
    found = np.ravel(unit_roots(scale * spread[None], lags, constant=constant))
    assert found == pytest.approx(oracle.dickey_fuller(spread, lags, constant), 1e-7, nan_ok=True)


@pytest.mark.parametrize(("constant", "regression"), [(False, "n"), (True, "c")])
def test_statsmodels_agrees(constant, regression):
    spreads = np.array([spread_of(0, 900, kept) for kept in (0, 0.9, 1)]) + 1e6 * constant
    expected = [adfuller(each, 1, regression, None, result_object=False)[0] for each in spreads]
    assert unit_roots(spreads, constant=constant).t == pytest.approx(expected, abs=1e-8)


def test_the_half_life_is_that_of_the_process():
    assert unit_roots(spread_of(1, 200_000, 0.5**0.1)[None]).half_life == pytest.approx(10, 0.05)


@pytest.mark.parametrize("constant", [False, True])
def test_a_spread_without_chance_has_no_test(constant):
    spreads = np.array([np.zeros(30), np.ones(30), np.arange(30), 0.5 ** np.arange(30)])
    assert np.isnan(unit_roots(spreads, constant=constant)).all()


def test_p_values_are_mackinnons():
    t = np.linspace(-18, 3, 200)
    assert engle_granger_p(t) == pytest.approx([mackinnonp(x, "c", 2) for x in t], 1e-9, 0)
    assert engle_granger_p(np.array([-50, np.nan])) == pytest.approx([0, np.nan], nan_ok=True)
