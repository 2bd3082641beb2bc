from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from codep_cli import DataError, matrix, pairwise
from tests.pairs.made_up import persistent, sectors, with_gaps

LISTS = [
    {"long": True},
    {"top_k": 2},
    {"tau": 0.6},
    {"top_k": 3, "tau": 0.6},
    {"against": ["s3", "s1"]},
    {"against": ["s3", "s1"], "top_k": 2},
    {"neighbours": 1},
]


def one_run_each(function, values, window, step, lost=0, **options):
    """`lost` rows go to the transforms over time."""
    frames = [
        function(values[start : start + lost + window], **options).with_columns(
            **{"from": pl.lit(str(start + lost + 1)), "to": pl.lit(str(start + lost + window))}
        )
        for start in range(0, len(values) - lost - window + 1, step)
    ]
    return pl.concat(frames)


def assert_as_one_run_each(function, values, window, step, lost=0, **options):
    found = function(values, window=window, step=step, **options)
    expected = one_run_each(function, values, window, step, lost, **options)
    assert_frame_equal(found, expected, rel_tol=1e-9, abs_tol=1e-12)


@given(
    st.integers(0, 999),
    st.sampled_from(["pearson", "angular", "squared-angular", "kendall"]),
    st.sampled_from(LISTS),
    st.sampled_from([0, 0.3]),
    st.integers(3, 12),
    st.integers(1, 14),
)
def test_a_window_of_a_matrix_equals_a_run_on_its_rows(seed, name, layout, gaps, window, step):
    values = np.round(persistent(20, 5, 0.5, seed))
    values[:9, 2], values[:, 4] = 1, values[:, 0] + 1e-7 * values[:, 1]
    values[:, 1:] = with_gaps(values[:, 1:], gaps, seed)
    assert_as_one_run_each(matrix, values, window, step, measure=name, **layout)


def test_many_batches_of_windows_agree_with_pandas(monkeypatch, caplog):
    monkeypatch.setattr("codep_cli.pairs.measures.rolling._CELLS_AT_ONCE", 500)
    frame = pd.DataFrame(with_gaps(persistent(80, 3, 0, 0), 0.1)).add_prefix("s")
    found = matrix(frame, measure="pearson", window=20, step=1, min_rows=16, threads=2)
    expected = frame.rolling(20, min_periods=16).corr().to_numpy().reshape(80, 3, 3)[19:]
    np.testing.assert_allclose(found["value"], expected[:, [0, 0, 1], [1, 2, 2]].ravel())
    assert f"No value for {found['value'].null_count()} of 183 pairs: fewer than 16" in caplog.text


@pytest.mark.parametrize(
    ("options", "gaps"),
    [
        ({"transform": "diff"}, 0.1),
        ({"transform": "diff,winsorize:0.1"}, 0),
        ({"transform": "diff,residual:mean", "top_k": 3}, 0),
        ({"transform": "diff", "confounds": "s0"}, 0),
        ({"transform": "diff", "lags": "1:2"}, 0.1),
        ({"transform": "diff", "fdr": 0.2}, 0),
        ({"transform": "diff", "denoise": True}, 0),
    ],
)
def test_each_window_has_its_own_steps_fits_and_tests(options, gaps):
    values = with_gaps(sectors([3, 3], 90, 0)[0].cumsum(axis=0), gaps)
    assert_as_one_run_each(matrix, values, 40, 20, 1, long=True, **options)


@pytest.mark.parametrize(
    "options",
    [
        {"measure": "all"},
        {"measure": "pearson,cointegration"},
        {"measure": "angular,xi", "lags": "-1:2"},
        {"measure": "pearson", "permutations": 9},
        {"measure": "pearson", "transform": "rank"},
        {"measure": "pearson", "transform": "residual:pca:1"},
    ],
)
def test_a_window_of_a_pair_equals_a_run_on_its_rows(options):
    assert_as_one_run_each(pairwise, sectors([3, 3], 70, 0)[0], 30, 13, columns="s1,s4", **options)


@pytest.mark.parametrize("transform", [None, "zscore"])
def test_a_pair_s_windows_count_the_rows_that_it_shares(transform):
    frame = pd.DataFrame(with_gaps(persistent(60, 2, 0, 0), 0.1), columns=["x", "y"])
    frame.index = pd.date_range("2024-01-01", periods=60)
    found = pairwise(frame, measure="pearson", window=10, step=1, transform=transform)
    shared = frame.dropna()
    assert found["value"].to_list() == pytest.approx(
        shared.x.rolling(10).corr(shared.y)[9:].tolist()
    )
    assert found["to"].to_list() == shared.index[9:].strftime("%Y-%m-%d").tolist()
    assert set(found["n"]) == {10}


def test_a_cycle_is_fitted_on_all_rows():
    values = persistent(120, 3, 0, 0) + np.tile([3, 0, -3, 1], 30)[:, None]
    anomalies = values - np.tile(values.reshape(30, 4, 3).mean(axis=0), (30, 1))
    found = matrix(values, transform="anomaly:4", window=4)
    assert_frame_equal(found, matrix(anomalies, window=4))


def test_a_constant_window_is_empty_and_counted(caplog):
    values = persistent(30, 2, 0, 0)
    values[10:20, 0] = 1
    found = pairwise(values, measure="pearson,dcor", window=10)
    assert found["value"].is_null().arg_true().to_list() == [2, 3]
    assert "In 1 of 3 rows, dcor is undefined" in caplog.text
    with pytest.raises(DataError, match="undefined"):
        pairwise(np.c_[np.arange(30) // 10, values[:, 1]], window=10)


@pytest.mark.parametrize("flags", [[], ["--lags=-2:2"], ["--index", "none", "--permutations", 19]])
def test_the_plot_draws_windows(codep, fixtures, flags):
    pair = [fixtures / "prices.csv", "--columns", "USD,GBP", "--transform", "log-returns"]
    more = ["--window", 250, "--measure", "pearson,nmi", "--plot", "over.svg", *flags]
    assert codep("pairwise", *pair, *more).exit_code == 0
    assert "The last row of each window" in Path("over.svg").read_text()


@pytest.mark.parametrize(
    ("flags", "status", "words"),
    [
        ("--step 5", 2, "needs one"),
        ("--window 2", 2, "--window takes"),
        ("--window 5000", 1, "more than its"),
        ("--window 50 --plot map.png", 2, "takes none of"),
        ("--window 50 --checkpoint saved", 2, "takes no --checkpoint"),
        ("--window 50 --detone 40", 1, "In the window from"),
    ],
)
def test_bad_windows(codep, fixtures, flags, status, words):
    result = codep("matrix", fixtures / "prices.csv", *flags.split())
    assert (result.exit_code, result.stdout, words in result.stderr) == (status, "", True)
