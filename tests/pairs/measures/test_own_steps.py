"""Transforms over time run on the rows that a pair shares, whichever path scores it."""

from itertools import combinations
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from codep_cli import DataError, matrix, pairwise
from codep_cli.pairs.measures.table import MEASURES
from tests.oracle import measures as oracle
from tests.oracle import steps

GAP = np.nan


def assert_as_defined(series, name, words):
    found = matrix(series.T, measure=name, transform=words, min_rows=2, long=True)
    for (i, j), (_, _, value, n) in zip(
        combinations(range(len(series)), 2), found.iter_rows(), strict=True
    ):
        x, y = steps.pair(series[i], series[j], words)
        assert n == np.count_nonzero(x == x), (i, j)
        expected = oracle.cell(name, x, y)
        slack = 1e-7 if expected < 1e-3 and (name == "dcor" or "angular" in name) else 1e-11
        assert (GAP if value is None else value) == pytest.approx(expected, abs=slack, nan_ok=True)


@st.composite
def gapped_prices(draw, most_rows):
    """A complete series, and others with holes, calendars and coarser steps. Ties are common."""
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    n_rows = draw(st.integers(4, most_rows))
    series = random.integers(1, draw(st.sampled_from([4, 50])), (5, n_rows)).astype(float)
    rows = np.arange(n_rows)
    for own in series[1:]:
        own[random.random(n_rows) < draw(st.sampled_from([0, 0, 0.1, 0.5]))] = GAP
        period = draw(st.sampled_from([1, 1, 2, 7, 9]))
        own[rows % period >= draw(st.integers(1, period))] = GAP
        start = draw(st.integers(0, n_rows))
        own[start : start + draw(st.sampled_from([0, 5, 6, 13, 70]))] = GAP
    return series[random.permutation(5)]


@pytest.mark.parametrize("name", [*(x for x in MEASURES if x != "cointegration"), "lower-tail:0.4"])
@settings(max_examples=settings.default.max_examples // 8)
@given(gapped_prices(24), st.sampled_from(["diff", "diff,diff", "diff,rank", "fracdiff:2"]))
def test_every_measure(name, series, words):
    with patch.multiple("codep_cli.series.steps", _PATCHES_AT_ONCE=1, _CELLS_AT_ONCE=50):
        assert_as_defined(series, name, words.split(","))


@pytest.mark.parametrize("name", ["pearson", "lower-tail:0.2"])
@settings(max_examples=settings.default.max_examples // 2)
@given(gapped_prices(200), st.sampled_from(["returns", "log-returns", "log-returns,diff"]))
def test_rows_that_span_several_words(name, series, words):
    assert_as_defined(series, name, words.split(","))


@settings(max_examples=settings.default.max_examples // 8)
@given(gapped_prices(24))
def test_kendall_by_products_of_row_pairs(series):
    with patch("codep_cli.pairs.measures.row_pairs._FEWEST_SERIES", 1):
        assert_as_defined(series, "kendall", ["diff"])


def walks(count=5, n_rows=70):
    random = np.random.default_rng(0)
    series = np.exp(random.normal(0, 0.02, (count, n_rows)).cumsum(axis=1))
    series[1:][random.random((count - 1, n_rows)) < 0.2] = GAP
    return series


@pytest.mark.parametrize(
    "whole", ["winsorize:0.1", "zscore", "unit", "rank", "zscore,winsorize:.2"]
)
@pytest.mark.parametrize("name", ["pearson", "gerber", "spearman"])
def test_whole_series_transforms_are_fitted_on_each_series_own_steps(name, whole):
    assert_as_defined(walks(), name, ["log-returns", *whole.split(",")])


@pytest.mark.parametrize("name", MEASURES)
def test_a_cell_equals_pairwise_across_blocks(name, monkeypatch):
    monkeypatch.setattr("codep_cli.pairs.measures.blocks.block_side", lambda *_: 2)
    options = {"measure": name, "transform": "returns"}
    found = matrix(walks().T, long=True, min_rows=2, threads=2, **options)
    assert found.equals(matrix(walks().T, long=True, min_rows=2, threads=1, **options))
    for a, b, value, n, *_ in found.iter_rows():
        ways = [pairwise(walks().T, columns=two, **options) for two in ([a, b], [b, a])]
        assert (max(way["value"][0] for way in ways), ways[0]["n"][0]) == (pytest.approx(value), n)


@pytest.mark.parametrize(("hole", "n"), [(5, 34), (6, 32)])
def test_a_step_of_over_six_median_steps_is_left_out(hole, n):
    series = walks(1, 40).repeat(2, axis=0)
    series[1, 10 : 10 + hole] = GAP
    assert pairwise(series.T, transform="diff", measure="pearson")["n"][0] == n


def test_a_third_series_costs_a_pair_no_rows():
    days = pd.date_range("2024-01-01", periods=70)
    coin, *stocks = (pd.Series(walks(1, 70 + i)[0, i:], days, name=f"x{i}") for i in range(3))
    stocks = [stock[days.day_of_week < 5] for stock in stocks]
    alone = pairwise(*stocks, transform="log-returns", measure="pearson").row(0)
    table = pd.concat([coin, *stocks], axis=1)
    found = matrix(table, transform="log-returns", measure="pearson", long=True)
    assert found.row(-1)[2:] == (pytest.approx(alone[1]), 49)


def test_a_patch_that_dwarfs_the_series_loses_no_digits():
    series = walks(3)
    series[0] = np.arange(70.0)  # whose own differences are constant
    series[2, 30:] *= 1e9
    series[1, 28:32], series[2, 28:32] = (GAP, GAP, GAP, GAP), (1, 1, 1e9, 1e9)
    series[1, 20:28] = GAP
    assert_as_defined(series, "pearson", ["diff"])


def test_an_overflow_on_a_pair_s_own_step_is_named():
    series = np.array([[1e-200, 1, 1e200, 1e200, 1e199], [1, GAP, 2, 3, 5]])
    with pytest.raises(DataError, match="returns overflows for 's0' at row 3"):
        matrix(series.T, transform="returns")
