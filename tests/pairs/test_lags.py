from itertools import combinations
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from codep_cli import DataError, matrix, pairwise
from codep_cli.pairs.measures.table import MEASURES
from tests.oracle import measures as oracle
from tests.oracle.pairs import best_lag, shift
from tests.pairs.made_up import persistent, with_gaps


def with_lead(n_rows=300, n_series=4, seed=0):
    """`s0` follows `s2` by three rows."""
    values = persistent(n_rows, n_series, 0, seed)
    values[3:, 0] += values[:-3, 2]
    return values


def test_pairwise_gives_a_row_per_lag_as_pandas_does(codep):
    frame = pd.DataFrame(with_gaps(with_lead()[:, [0, 2]], 0.05), columns=["x", "y"])
    frame.to_csv("in.csv", index=False)
    frame = frame.dropna(how="all")  # which the reader takes for no row
    assert (
        codep("pairwise", "in.csv", "--lags=-4:4", "-o", "out.csv", "--plot", "lags.svg").exit_code
        == 0
    )
    found = pd.read_csv("out.csv")
    assert list(found.columns) == ["measure", "value", "n", "bins", "lag"]
    assert found.lag.tolist() == list(range(-4, 5))
    assert found.value.tolist() == pytest.approx(
        [frame.x.corr(frame.y.shift(k)) for k in found.lag]
    )
    assert found.n.tolist() == [(frame.x + frame.y.shift(k)).count() for k in found.lag]
    assert found.lag[found.value.idxmax()] == 3
    assert "above 0, y leads" in Path("lags.svg").read_text()


def test_every_measure_takes_lags():
    x, y = persistent(30, 2, 0.5, 1).T
    x[[1, 10]] = y[[5, 6, 29]] = np.nan
    for name, value, _, _, lag in pairwise(np.c_[x, y], measure="all", lags=[-2, 5]).iter_rows():
        assert value == pytest.approx(oracle.measure(name, x, shift(y, lag)), abs=1e-12)


@settings(max_examples=settings.default.max_examples // 2)
@given(
    st.integers(0, 999),
    st.sampled_from(["pearson", "absolute-angular", "spearman", "gerber", "nvi"]),
    st.sets(st.integers(-4, 4), min_size=1, max_size=3),
    st.sampled_from([0, 0.2]),
    st.sampled_from([None, "s2"]),
    st.integers(1, 4),
)
def test_a_matrix_has_each_pair_s_best_lag(seed, name, lags, gaps, against, side):
    values = np.round(persistent(14, 4, 0.3, seed), 1)
    values[:, 1:] = with_gaps(values[:, 1:], gaps, seed)
    with patch("codep_cli.pairs.measures.blocks.block_side", lambda *_: side):
        found = matrix(values, measure=name, lags=sorted(lags), against=against, min_rows=7)
    pairs = [(2, 0), (2, 1), (2, 3)] if against else combinations(range(4), 2)
    tried = lags if against else lags | {-lag for lag in lags}
    for (i, j), (a, b, value, n, lag) in zip(pairs, found.iter_rows(), strict=True):
        best = best_lag(name, values[:, i], values[:, j], tried, MEASURES[name].largest_first, 7)
        if best is None:
            assert (value, lag) == (None, None)
            continue
        assert (value, n) == pytest.approx(best[:2], abs=1e-7)
        turned = (f"s{j}", f"s{i}", -best[2])
        assert (a, b, lag) == ((f"s{i}", f"s{j}", best[2]) if best[2] in lags else turned)


@pytest.mark.parametrize("order", [[0, 1, 2, 3], [2, 1, 0, 3]])
def test_the_leader_is_b_whatever_the_order_of_the_columns(order):
    frame = pd.DataFrame(with_lead()).add_prefix("s").iloc[:, order]
    assert matrix(frame, lags="1:5", top_k=1)["a", "b", "lag"].row(0) == ("s0", "s2", 3)
    near = matrix(frame, lags="1:5", neighbours=1)["name", "neighbour", "lag"].rows()
    assert {("s0", "s2", 3), ("s2", "s0", -3)} <= set(near)
    plain, ordered = (matrix(frame, lags="1:5", order=each) for each in ("input", "cluster"))
    assert plain.sort("a", "b").equals(ordered.sort("a", "b"))


def test_a_step_across_a_gap_is_no_lead():
    """Or a copy that lacks rows would seem to follow its original."""
    walk = persistent(900, 1, 1, 0)[:, 0]
    pair = np.c_[np.where(np.arange(900) % 3, walk, np.nan), walk]
    assert abs(pairwise(pair, transform="diff", lags=1)["value"][0]) < 0.15
    assert abs(matrix(pair, transform="diff", measure="pearson", lags=1)["value"][0]) < 0.15


def test_p_values_allow_for_the_choice_among_lags():
    def least_p(pair):
        return pairwise(pair, lags="-5:5", permutations=39)["p_value"].min()

    chance = [least_p(persistent(200, 2, 0.6, seed)) for seed in range(100)]
    assert 1 <= np.count_nonzero(np.array(chance) <= 0.05) <= 11
    found = pairwise(
        with_lead(200)[:, [0, 2]], lags="-10:10", permutations=199, measure="angular,nmi"
    )
    assert found.filter(found["p_value"] <= 0.01)["measure", "lag"].rows() == [
        ("angular", 3),
        ("nmi", 3),
    ]


def test_a_lead_that_rests_on_two_spikes_is_named(caplog):
    values = persistent(200, 3, 0, 0)
    values[50, 0] = values[48, 1] = 30
    assert matrix(values, lags="1:3", top_k=1)["lag"][0] == 2
    pairwise(values[:, :2], lags="1:3")
    assert caplog.text.count("on a row or two: s0 ~ s1[-2]") == 2


def test_a_checkpoint_keeps_lags(tmp_path):
    options = {"lags": "1:4", "checkpoint": tmp_path / "saved"}
    expected = matrix(with_lead(), **options)
    with patch("codep_cli.pairs.measures.lagged.LagSearch.best", side_effect=AssertionError):
        assert matrix(with_lead(), **options).equals(expected)
    with pytest.raises(DataError, match="another query"):
        matrix(with_lead(), **options | {"lags": "1:5"})


@pytest.mark.parametrize("command", ["pairwise", "matrix"])
@pytest.mark.parametrize(
    ("flags", "status", "words"),
    [
        ("--lags 5:1", 2, "--lags takes rows"),
        ("--lags 1278", 1, "Give shorter --lags"),
        ("--lags 1 --measure cointegration", 2, "cointegration:2"),
        ("--lags 20 --window 20", 1, "Give shorter --lags"),
    ],
)
def test_bad_lags(codep, fixtures, command, flags, status, words):
    result = codep(command, fixtures / "prices.csv", "--columns", "USD,GBP", *flags.split())
    assert (result.exit_code, words in result.stderr) == (status, True)
