"""Least-squares weights against NumPy's solver on the series themselves."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from codep_cli import detect
from tests.search.cases import made_up


def least_squares(left, signs, right):
    mix = np.array(signs) * left[0].std() / left.std(axis=1)
    target, design = mix @ left, np.c_[right.T, np.ones(right.shape[1])]
    fit = np.linalg.lstsq(design, target)[0]
    return [*mix, *fit[:-1]], fit[-1], 1 - np.var(target - design @ fit) / np.var(target)


@given(
    kind=st.sampled_from(["noise", "factors", "walks"]),
    pattern=st.sampled_from([(1, 1), (1, 2), (1, 4), (2, 2), (2, 3)]),
    signed=st.booleans(),
    seed=st.integers(0, 999),
)
def test_weights_are_the_least_squares_fit(kind, pattern, signed, seed):
    series = made_up(kind, 5, 30, seed) * np.c_[[1, 50, 0.02, 3, 1]] + np.c_[[0, 900, 1, -4, 7]]
    found = detect(series.T, pattern=pattern, signed=signed, top_k=25).results
    for row in found.rows(named=True):
        signs = row["signs"][: len(row["LHS"])] if signed else 1
        weights, intercept, r2 = least_squares(series[row["LHS"]], signs, series[row["RHS"]])
        assert row["weights"] == pytest.approx(weights, rel=1e-7)
        assert (row["intercept"], row["r2"]) == pytest.approx((intercept, r2), rel=1e-7)
        assert row["r2"] >= row["similarity"] ** 2 - 1e-12


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e150, 0), (1e-150, 0), (1, 1e9)])
def test_a_basket_is_recovered_in_its_own_units(scale, offset):
    b, c = made_up("noise", 2, 200, seed=0)
    series = np.array([(2 * b - 0.5 * c + 3) * scale, b + offset, c])
    (row,) = detect(series.T, target="s0", signed=True, min_size=3, top_k=1).results.to_dicts()
    assert row["weights"] == pytest.approx([1, 2 * scale, -0.5 * scale], rel=1e-7, abs=0)
    assert row["intercept"] == pytest.approx((3 - 2 * offset) * scale, rel=1e-7, abs=0)
    assert row["r2"] == pytest.approx(1)


def test_a_duplicate_gets_no_weight():
    a, b = made_up("factors", 2, 50, seed=1)
    (row,) = detect(np.array([a, b, 3 * b]).T, target="s0", min_size=3).results.to_dicts()
    assert row["weights"] == pytest.approx([1, np.polyfit(b, a, 1)[0], 0])
    assert row["r2"] == pytest.approx(row["similarity"] ** 2)


def test_ranks_have_no_units_to_trade():
    assert "r2" not in detect(made_up("noise", 3, 9, 0).T, measure="spearman").results.columns
