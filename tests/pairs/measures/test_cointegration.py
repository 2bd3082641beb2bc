from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.tsa.stattools import coint

from codep_cli import DataError, UsageError, matrix, pairwise
from tests.oracle import steps
from tests.oracle.unit_root import engle_granger
from tests.pairs.made_up import persistent, with_gaps

COLUMNS = ["p_value", "hedge_ratio", "half_life"]


def walks(n_rows, seed=0):
    """`s3` is twice `s1`, but for a spread that halves in about 3 rows."""
    values = 50 + persistent(n_rows, 5, 1, seed)
    values[:, 3] = 7 + 2 * values[:, 1] + persistent(n_rows, 1, 0.8, seed + 1)[:, 0]
    return values


def found_pairs(values, **options):
    for a, b, t, _, _, *spread in matrix(values, **options).fill_null(np.nan).iter_rows():
        yield values[:, int(a[1:])], values[:, int(b[1:])], [t, *spread]


@given(
    st.integers(0, 999),
    st.integers(16, 60),
    st.integers(0, 3),
    st.sampled_from([0, 0.1]),
    st.sampled_from([(1, 0), (1e150, 0), (1e-150, 0), (1, 1e6)]),
    st.integers(1, 5),
    st.sampled_from([{"long": True}, {"long": True, "order": "cluster"}, {"against": "s3"}]),
)
def test_as_the_regressions_define_it(seed, n_rows, lags, gaps, form, side, layout):
    values = walks(n_rows, seed)
    values[:, 0] = values[:, 0] * form[0] + form[1]
    values[:, 4] = values[:, 2] + 1e-4 * values[:, 4]  # whose spread the products cannot give
    values[:, 1::2] = with_gaps(values[:, 1::2], gaps, seed)
    with patch("codep_cli.pairs.measures.blocks.block_side", lambda *_: side):
        for x, y, found in found_pairs(
            values, measure=f"cointegration:{lags}", min_rows=2, **layout
        ):
            assert found == pytest.approx(engle_granger(x, y, lags), rel=1e-6, abs=0, nan_ok=True)


def test_a_pair_s_own_steps():
    values = with_gaps(walks(60).cumsum(axis=0), 0.1)
    for x, y, found in found_pairs(values, measure="cointegration", transform="diff", long=True):
        assert found == pytest.approx(engle_granger(*steps.pair(x, y, ["diff"])), nan_ok=True)


@pytest.mark.parametrize("lags", [0, 1, 4])
def test_statsmodels_agrees(lags):
    values, name = walks(400), f"cointegration:{lags}"
    found = matrix(values, measure=name, top_k=10)
    assert found.columns == ["a", "b", "value", "n", *COLUMNS]
    assert found.row(0)[:2] == ("s1", "s3")
    for a, b, t, _, p, *spread in found.iter_rows():
        x, y = values[:, int(a[1:])], values[:, int(b[1:])]
        weaker = max(coint(*two, maxlag=lags, autolag=None)[:2] for two in ((x, y), (y, x)))
        assert (t, p) == pytest.approx(weaker, rel=1e-9)
        alone = pairwise(np.c_[x, y], measure=name)["value", *COLUMNS].row(0)
        assert alone == pytest.approx((t, p, *spread), rel=1e-9)


def test_the_hedge_ratio_is_that_of_a_on_b():
    found = matrix(walks(2000), measure="cointegration", neighbours=1)
    rows = {row[0]: row for row in found["name", "neighbour", *COLUMNS[1:]].rows()}
    assert rows["s3"][1:] == ("s1", pytest.approx(2, abs=0.02), pytest.approx(3.1, abs=0.5))
    assert rows["s1"][1:3] == ("s3", pytest.approx(0.5, abs=0.01))


def test_levels_get_no_warning_and_moves_do(caplog):
    values = np.exp(walks(400) / 100)
    assert matrix(values, measure="cointegration", transform="log", fdr=0.01)["a", "b"].rows() == [
        ("s1", "s3")
    ]
    pairwise(values[:, :2], measure="cointegration", permutations=9)
    assert not caplog.text
    matrix(values, measure="cointegration", transform="log-returns", tau=-4)
    assert "cointegration is for levels" in caplog.text


def test_a_copy_or_too_few_rows_have_no_value():
    x = walks(50)[:, 0]
    assert matrix(np.c_[x, 3 * x + 1], measure="cointegration", long=True).row(0) == (
        "s0",
        "s1",
        None,
        50,
        None,
        None,
        None,
    )
    for rows, name in ((50, "cointegration:30"), (2, "cointegration")):
        with pytest.raises(DataError, match="too short"):
            pairwise(walks(rows)[:, :2], measure=name)


@pytest.mark.parametrize("lags", ["-1", "1.5", "101", ""])
def test_the_lags_are_a_count(lags):
    with pytest.raises(UsageError, match="a whole number from 0 to 100"):
        matrix(walks(50), measure=f"cointegration:{lags}")
