from itertools import combinations
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from codep_cli import UsageError, matrix
from codep_cli.pairs.output import Budget
from tests.oracle.pairs import correlation_p
from tests.pairs.made_up import persistent, sectors, with_gaps


@settings(max_examples=settings.default.max_examples // 2)
@given(
    st.integers(0, 999),
    st.sampled_from(["pearson", "spearman", "absolute-angular", "squared-angular"]),
    st.sampled_from([0.01, 0.2, 0.9]),
    st.sampled_from([0, 0.15]),
    st.sampled_from([300, 1e9]),
    st.sampled_from([None, 3]),
)
def test_benjamini_hochberg_as_scipy_has_it(seed, name, rate, gaps, room, top_k):
    values = sectors([3, 4], 40, seed)[0] * [1, -1, 1, 1, 1, 1, 1] + persistent(40, 7, 0.8, seed)
    values[:, 6] = 1  # whose pairs are no tests
    frame = pd.DataFrame(with_gaps(values, gaps, seed))
    rho = frame.corr("spearman" if name == "spearman" else "pearson")
    memories = (frame.rank() if name == "spearman" else frame).to_numpy().T
    p = {
        (f"s{i}", f"s{j}"): correlation_p(rho[i][j], memories[i], memories[j])
        for i, j in combinations(range(6), 2)
    }
    passes = stats.false_discovery_control(list(p.values())) <= rate
    expected = sorted((pair for pair, own in zip(p, passes, strict=True) if own), key=p.get)[:top_k]
    with (
        patch("codep_cli.pairs.measures.blocks.block_side", lambda *_: 3),
        patch("codep_cli.pairs.matrix.fitted", lambda *_: Budget(1, room)),
    ):
        found = matrix(frame.to_numpy(), measure=name, fdr=rate, top_k=top_k, min_rows=2)
    assert found.columns == ["a", "b", "value", "n", "p_value"]
    assert found["a", "b"].rows() == expected
    assert found["p_value"].to_list() == pytest.approx(
        [p[pair] for pair in expected], rel=1e-8, abs=0
    )


@pytest.mark.parametrize(
    ("name", "memory", "options"),
    [
        ("pearson", 0.8, {}),
        ("pearson", 0, {}),
        ("spearman", 0.8, {}),
        ("kendall", 0.8, {}),
        ("bicor", 0.8, {}),
        ("pearson", 0.8, {"lags": "1:3"}),
        ("cointegration", 1, {}),
    ],
)
def test_independent_series_seldom_give_a_pair(name, memory, options):
    runs = [
        matrix(persistent(200, 12, memory, seed), measure=name, fdr=0.1, **options)
        for seed in range(100)
    ]
    assert sum(found.height > 0 for found in runs) <= 16


@pytest.mark.parametrize("name", ["pearson", "spearman", "kendall", "bicor", "angular"])
def test_planted_pairs_pass_with_either_sign_and_at_a_lag(name):
    values = persistent(600, 20, 0.8, 0)
    values[:, 1] -= values[:, 0]
    values[9:, 5] += values[:-9, 7]
    assert matrix(values, measure=name, fdr=0.01)["a", "b"].rows() == [("s0", "s1")]
    lagged = matrix(values[:, 2:], measure=name, fdr=0.01, lags="7:10")
    assert lagged["a", "b", "lag"].rows() == [("s3", "s5", 9)]


@pytest.mark.parametrize("digits", [9, 0])
def test_kendall_s_p_is_near_scipy_s_for_rows_without_memory(digits):
    values = np.round(0.6 * sectors([2], 3000, 0)[0] / [1, 9] + persistent(3000, 2, 0, 1), digits)
    expected = stats.kendalltau(*values.T).pvalue
    found = matrix(values, measure="kendall", fdr=0.9)["p_value"][0]
    assert stats.norm.isf(found / 2) == pytest.approx(stats.norm.isf(expected / 2), rel=0.05)


def test_rows_that_alternate_are_samples_unless_they_are_known_for_times():
    values = persistent(60, 2, -0.8, 0)
    values[:, 1] += values[:, 0]
    plain, dated = (
        stats.pearsonr(*values.T),
        pd.DataFrame(values, pd.date_range("2024", periods=60)),
    )
    assert matrix(values, fdr=0.9)["p_value"][0] == pytest.approx(plain.pvalue, rel=0.05, abs=0)
    expected = pytest.approx(
        correlation_p(plain.statistic, *values.T, is_timed=True), rel=1e-8, abs=0
    )
    assert matrix(dated, fdr=0.9)["p_value"][0] == expected
    lagged = matrix(values, fdr=0.9, lags="0:1")["p_value"][0]
    assert lagged == pytest.approx(
        correlation_p(plain.statistic, *values.T, 3, True), rel=1e-8, abs=0
    )


def test_a_checkpoint_and_a_tree_give_the_same_list(tmp_path):
    values = sectors([4, 4], 50, 0)[0]
    expected = matrix(values, fdr=0.01)
    for options in [{"checkpoint": tmp_path / "saved"}] * 2 + [{"linkage": tmp_path / "tree.csv"}]:
        assert matrix(values, fdr=0.01, **options).equals(expected)
    assert matrix(values, fdr=0.01, tau=0.45).equals(expected.filter(expected["value"] <= 0.45))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"fdr": 5}, "above 0 and below 1"),
        ({"fdr": 0.05, "measure": "dcor"}, "a measure with a test"),
        ({"fdr": 0.05, "denoise": True}, "as they were measured"),
    ],
)
def test_bad_requests(options, words):
    with pytest.raises(UsageError, match=words):
        matrix(persistent(20, 3, 0, 0), **options)


def test_each_confound_costs_the_test_a_row():
    """The p-value of a partial correlation is that of the slope in the full regression."""
    values = np.random.default_rng(3).normal(size=(20, 10))
    values[:, :2] += 3 * (-1) ** np.c_[:20]  # samples that alternate have no memory
    found = matrix(values, measure="pearson", confounds="s[2-9]", fdr=0.5)
    design = np.c_[values[:, 1:], np.ones(20)]
    slopes, (squares,) = np.linalg.lstsq(design, values[:, 0])[:2]
    t = slopes[0] / np.sqrt(squares / 10 * np.linalg.inv(design.T @ design)[0, 0])
    # The allowance for a memory that 20 rows cannot show costs a further 0.06 of a row.
    assert found["p_value"].to_list() == pytest.approx([2 * stats.t.sf(t, 10)], rel=0.1)
