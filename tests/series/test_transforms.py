import logging

import numpy as np
import pandas as pd
import pytest
from scipy.special import binom

from codep_cli import DataError, UsageError
from codep_cli.series.diagnosis import diagnose
from codep_cli.series.table import SeriesTable
from codep_cli.series.transforms import KINDS, parse_transforms, transformed

GAP = np.nan


def table_of(*series):
    values = np.array(series, float)
    names = tuple(f"s{i}" for i in range(len(values)))
    return SeriesTable(
        names, values, np.arange(values.shape[1]) + 1, np.arange(len(values)), "file"
    )


def after(words, *series):
    transforms = parse_transforms(words)
    table = transformed(table_of(*series), transforms, over_time=True)
    return transformed(table, transforms, over_time=False)


PANDAS = {
    "returns": lambda x: (x / x.shift() - 1)[1:],
    "log-returns": lambda x: np.log(x).diff()[1:],
    "diff": lambda x: x.diff()[1:],
    "fracdiff:1": lambda x: x.diff()[1:],
    "fracdiff:2": lambda x: x.diff().diff()[2:],
    "rank": lambda x: x.rank(),
    "zscore": lambda x: (x - x.mean()) / x.std(ddof=0),
    "unit": lambda x: (x - x.mean()) / x.std(ddof=0) / x.count() ** 0.5,
    "winsorize:0.1": lambda x: x.clip(x.quantile(0.1), x.quantile(0.9), axis=1),
    "rank,diff": lambda x: x.diff()[1:].rank(),
}


@pytest.mark.parametrize("words", PANDAS)
@pytest.mark.parametrize("gaps", [0, 0.15])
def test_pandas_agrees(words, gaps):
    random = np.random.default_rng(0)
    values = np.where(random.random((3, 40)) < gaps, GAP, random.integers(1, 30, (3, 40)))
    found, expected = after(words, *values), PANDAS[words](pd.DataFrame(values.T))
    np.testing.assert_allclose(found.values, expected.T, atol=1e-13)
    assert found.index.tolist() == (expected.index + 1).tolist()


def test_fracdiff_weighs_by_binomials_down_to_the_cut():
    weights = binom(0.5, np.arange(300)) * (-1) ** np.arange(300)
    weights = weights[np.abs(weights) >= 1e-4]
    impulse = np.arange(2 * len(weights) - 1) == len(weights) - 1
    np.testing.assert_allclose(after("fracdiff:0.5", impulse).values[0], weights)


@pytest.mark.parametrize("name", KINDS)
def test_constant_and_empty_series_stay_so(name):
    words = {"fracdiff": "fracdiff:0.7", "winsorize": "winsorize:0.2"}.get(name, name)
    constant, empty = after(words, [0.1] * 300, [GAP] * 300).values
    assert len(set(constant)) == 1
    assert np.isnan(empty).all()


def test_equal_ratios_are_equal_log_returns():
    assert len(set(after("log-returns", [3, 6, 12, 24, 48]).values[0])) == 1


def test_winsorize_spans_the_whole_range_of_floats():
    found = after("winsorize:0.25", [-1.6e308, 1.6e308]).values[0]
    np.testing.assert_allclose(found, [-0.8e308, 0.8e308])


@pytest.mark.parametrize(
    ("words", "series", "message"),
    [
        ("log-returns", [1, 2, 0], "'s0' is 0 at row 3"),
        ("log-returns", [1, -2, 3], "'s0' is -2 at row 2"),
        ("returns", [-2, -1, -3], "'s0' is -2 at row 1.*diff"),
        ("returns", [1, 0, GAP, 3], "'s0' is 0 at row 2.*--na 0"),
        ("returns", [1, 0, 3], "'s0' is 0 at row 2"),
        ("returns", [1e-300, 1e300], "returns overflows for 's0' at row 2"),
        ("diff", [1e308, -1e308], "diff overflows for 's0' at row 2"),
        ("fracdiff:2", [1e308] * 3, "overflows for 's0' at row 3"),
        ("diff", [1], "too few rows"),
        ("fracdiff:0.5", [1, 2, 3], "looks back 199 rows"),
    ],
)
def test_what_cannot_be_transformed_is_named(words, series, message):
    with pytest.raises(DataError, match=message):
        after(words, series)


def test_a_zero_that_nothing_is_divided_by_is_a_total_loss():
    np.testing.assert_array_equal(after("returns", [2, 0, GAP]).values[0], [-1, GAP])


@pytest.mark.parametrize(
    "words", ["logs", "diff:2", "fracdiff", "fracdiff:0", "winsorize:0.5", "winsorize:nan", ""]
)
def test_bad_spellings(words):
    with pytest.raises(UsageError, match="--transform"):
        parse_transforms(words)


def test_spellings_round_trip():
    transforms = parse_transforms(["LOG_RETURNS, winsorize:.01", "none"])
    assert list(map(str, transforms)) == ["log-returns", "winsorize:0.01"]


def test_random_walks_trend_even_with_gaps_and_their_steps_do_not(caplog):
    random = np.random.default_rng(1)
    steps = random.normal(size=(5, 1000))
    assert not diagnose(table_of(*steps)).trends
    assert caplog.text == ""
    walks = np.where(random.random(steps.shape) < 0.3, GAP, steps.cumsum(axis=1) * 1e200)
    assert diagnose(table_of(*walks, *np.ones((9, 1000)))).trends
    assert "log-returns or diff" in caplog.text


def test_a_row_that_holds_the_variance_is_pointed_out(caplog):
    caplog.set_level(logging.INFO, "codep_cli")
    values = np.random.default_rng(2).normal(size=(3, 200))
    values[1, 50] = -30
    values[2, 5:] = GAP  # among five rows, one often does
    diagnose(table_of(*values), outliers_matter=False)
    assert caplog.text == ""
    diagnose(table_of(*values))
    assert "value?): s1." in caplog.text
