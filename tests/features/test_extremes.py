"""Features whose units make them huge or tiny give what ordinary ones do."""

import numpy as np
import polars as pl
import pytest

from codep_cli import DataError, feature_distance, pairwise

ROWS = np.random.default_rng(0).normal(size=(12, 3))
SIZES = [2.0**-660, 2.0**-50, 2.0**660]


def euclidean(rows, **options):
    return feature_distance(rows, metric="euclidean", scale="none", **options)


@pytest.mark.parametrize("size", SIZES)
def test_the_closest_pairs(size):
    every = euclidean(ROWS, long=True).sort("value")["a", "b", "value"]
    assert euclidean(ROWS * size, top_k=5)["a", "b"].equals(every[:5, :2])
    assert euclidean(ROWS * size, tau=every["value"][7] * size)["a", "b"].equals(every[:8, :2])


def test_tiny_similarities_keep_their_order():
    found = euclidean(100 * ROWS, similarity="exponential", top_k=5)
    assert found["a", "b"].equals(euclidean(ROWS, top_k=5)["a", "b"])


def test_distances_that_differ_by_rounding_tie_and_reach_tau():
    found = feature_distance(np.array([[0.1 + 0.2], [0], [-0.3]]), metric="cityblock", tau=0.3)
    assert found["a", "b"].rows() == [("0", "1"), ("1", "2")]


@pytest.mark.parametrize("size", SIZES)
def test_a_ward_tree(size, tmp_path):
    def tree(rows):
        euclidean(rows, linkage=tmp_path / "tree.csv", linkage_method="ward")
        return pl.read_csv(tmp_path / "tree.csv").to_numpy()

    np.testing.assert_allclose(tree(ROWS * size) / [1, 1, size, 1], tree(ROWS), rtol=1e-12)


def test_a_mean_fill_whose_sum_would_overflow():
    found = euclidean(np.array([[1.7e308], [1.5e308], [np.nan]]), fill="mean", long=True)
    assert found["value"].to_list() == pytest.approx([2e307, 1e307, 1e307])


@pytest.mark.parametrize("size", SIZES)
def test_loadings(size):
    returns = np.random.default_rng(1).normal(size=(12, 4))
    usual, scaled = (
        feature_distance(produce="loadings", returns=returns * k, factors=ROWS * k, long=True)
        for k in (1, size)
    )
    assert scaled["value"].to_list() == pytest.approx(usual["value"].to_list(), rel=1e-12)


def test_values_too_large_to_draw_are_refused(tmp_path):
    for job in (pairwise, euclidean):
        with pytest.raises(DataError, match="cannot draw"):
            job(ROWS[:, :2] * 1e307, plot=tmp_path / "plot.png")
