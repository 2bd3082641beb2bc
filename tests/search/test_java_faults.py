"""Answers that the Java builds get wrong."""

import numpy as np
import polars as pl
import pytest

from codep_cli import detect
from tests.search.cases import assert_exact, made_up, rows_found


def test_the_kth_result_is_kept():
    assert len(assert_exact(made_up("factors", 10, 30, seed=1), (1, 2), top_k=7)) == 7


def test_pattern_2_3_includes_1_3():
    found = assert_exact(made_up("factors", 7, 30, seed=2), (2, 3), tau=0.5)
    shapes = {(len(lhs), len(rhs)) for lhs, rhs, *_ in found}
    assert shapes == {(1, 1), (1, 2), (1, 3), (2, 2), (2, 3)}


@pytest.mark.parametrize("query", [{"top_k": 5}, {"tau": 0.9, "irreducible": True}])
def test_a_group_whose_parts_fail_a_constraint_is_still_found(query):
    parts = made_up("noise", 3, 400, seed=3)
    series = np.vstack([parts.sum(axis=0), parts, made_up("noise", 3, 400, seed=4)])
    found = assert_exact(series, (1, 3), min_jump=0.1, **query)
    assert found[0][:2] == ((0,), (1, 2, 3))


def test_names_and_positions_hold_when_series_are_left_out():
    a, b = made_up("noise", 2, 30, seed=5)
    frame = pl.DataFrame({"flat": np.ones(30), "x": a, "skip": b, "y": b, "twin": 2 * a})
    row = detect(frame, exclude="skip", top_k=1).results.row(0, named=True)
    assert (row["LHS"], row["RHS"], row["lHeaders"], row["rHeaders"]) == ([1], [4], ["x"], ["twin"])


def test_series_past_the_thousandth_are_searched():
    series = made_up("noise", 1100, 60, seed=6)
    series[1099] = series[1001] + series[1050]
    assert rows_found(series, top_k=1)[0][:2] == ((1099,), (1001, 1050))


def test_results_past_a_million_are_kept():
    assert len(detect(made_up("noise", 130, 10, seed=7).T, tau=-1)) == 130 * 129 // 2 * 129


def test_a_small_spread_is_not_taken_for_none():
    series = np.round(made_up("factors", 8, 30, seed=8) * 64)
    tight = rows_found(1 + series * 2.0**-45, top_k=20)
    assert tight == rows_found(series, top_k=20)


def test_manhattan_finds_a_mean_of_two_far_series():
    centre, swing = made_up("noise", 2, 30, seed=9)
    series = np.vstack(
        [made_up("noise", 12, 30, seed=10), centre, centre + 50 * swing, centre - 50 * swing]
    )
    assert assert_exact(series, (1, 2), measure="manhattan", tau=0.99)[0][:2] == ((12,), (13, 14))
