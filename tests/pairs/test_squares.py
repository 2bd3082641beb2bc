"""Clusters and eigenvalues, against SciPy, scikit-learn and skfolio."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.cluster.hierarchy import cophenet, cut_tree, linkage
from scipy.spatial.distance import pdist, squareform
from sklearn.metrics import adjusted_rand_score, silhouette_samples

from codep_cli import feature_distance, matrix
from codep_cli.pairs.layout import LINKAGE_METHODS
from codep_cli.pairs.output import PairListener
from tests.oracle.pairs import with_eigenvalues
from tests.pairs.made_up import persistent, sectors, with_gaps
from tests.test_docs import ROOT, examples


def square(values, **options):
    return matrix(values, **options)[:, 1:].to_numpy()


@settings(max_examples=settings.default.max_examples // 2)
@given(st.integers(0, 999), st.integers(2, 11), st.sampled_from(LINKAGE_METHODS))
def test_a_cut_is_scipy_s_with_scikit_learn_s_silhouettes(seed, count, method):
    rows = persistent(12, 3, 0, seed)
    found = feature_distance(rows, metric="euclidean", clusters=count, linkage_method=method)
    assert found.columns == ["name", "cluster", "silhouette"]
    expected = cut_tree(linkage(pdist(rows), method), count).ravel()
    assert adjusted_rand_score(expected, found["cluster"]) == 1
    assert found["silhouette"].to_list() == pytest.approx(silhouette_samples(rows, expected))


@pytest.mark.parametrize(
    "sizes", [[60, 25, 10, 5], [4, 5, 3], [30, 6], [40, 30, 20, 12, 8, 8, 6, 5]]
)
@pytest.mark.parametrize("seed", range(3))
def test_auto_recovers_sectors_of_unequal_size_under_a_common_factor(sizes, seed):
    values, owners = sectors(sizes, 500, seed)
    assert adjusted_rand_score(owners, matrix(values, clusters="auto")["cluster"]) == 1


@pytest.mark.parametrize(
    ("rows", "expected"),
    [([0, 1], [1, 2]), ([3] * 6, [1, 2]), ([0, 0, 0, 5, 5, 9, 9, 9], [1, 2, 3])],
)
def test_auto_on_few_or_equal_rows(rows, expected):
    found = feature_distance(np.array(rows)[:, None], metric="euclidean", clusters="auto")
    assert sorted(set(found["cluster"])) == expected


def test_clusters_are_numbered_as_drawn_and_skip_an_empty_series(tmp_path):
    values = np.c_[np.ones(200), sectors([5, 4, 3], 200, 0)[0]]
    found = matrix(values, measure="nmi", clusters=3, order="cluster", plot=tmp_path / "map.svg")
    assert found["cluster"][:-1].is_sorted()
    assert found.row(-1) == ("s0", None, None)
    assert found.sort("name").equals(matrix(values, measure="nvi", clusters=3).sort("name"))
    assert (tmp_path / "map.svg").read_text().count("stroke: #00a36c") == 3


def test_the_manual_s_recipes(codep, fixtures):
    Path("fixtures").symlink_to(fixtures)
    names = {}
    for example in examples(ROOT / "docs" / "pairs.md"):
        if isinstance(example, str) and ("cophenet" in example or "skfolio" in example):
            exec(example, names)
        elif "--linkage" in example[0]:
            codep(*example[0])
    distances = squareform(square(fixtures / "prices.csv", transform="log-returns"))
    assert names["fit"] == pytest.approx(cophenet(linkage(distances, "ward"), distances)[0])
    model = names["model"]
    assert model.weights_.sum() == pytest.approx(1)
    handed = model.distance_estimator_.distance_
    np.testing.assert_allclose(handed, square(names["returns"], measure="nvi", bins="shared"))


@pytest.mark.parametrize(
    ("sizes", "n_rows"), [([30, 20, 10], 400), ([30, 20, 10], 40), ([5, 5], 500), ([1] * 40, 200)]
)
def test_denoising_and_detoning_are_skfolio_s(sizes, n_rows):
    from skfolio.moments import DenoiseCovariance, DetoneCovariance, EmpiricalCovariance
    from skfolio.utils.stats import cov_to_corr

    values, plain = sectors(sizes, n_rows, 1)[0], {"nearest": False}
    denoising = DenoiseCovariance(EmpiricalCovariance(**plain), **plain)
    for options, peer in (
        ({"denoise": True}, denoising),
        ({"detone": 2}, DetoneCovariance(EmpiricalCovariance(**plain), 2, **plain)),
        ({"denoise": True, "detone": 1}, DetoneCovariance(denoising, 1, **plain)),
    ):
        expected = cov_to_corr(peer.fit(values).covariance_)[0]
        np.testing.assert_allclose(
            square(values, measure="pearson", **options), expected, atol=1e-9
        )


@pytest.mark.parametrize("name", ["pearson", "spearman"])
def test_denoising_makes_a_matrix_with_gaps_positive_definite(name, caplog):
    values, listener = with_gaps(sectors([25, 15], 120, 0)[0], 0.4), PairListener()
    rho = square(values, measure=name, min_rows=10)
    least = np.linalg.eigvalsh(rho)[0]
    assert f"is not positive semidefinite (least eigenvalue {least:.2g})" in caplog.text
    caplog.clear()
    found = square(values, measure=name, min_rows=10, denoise=True, listener=listener)
    kept = listener.stats["nEigenvaluesKept"]
    expected = with_eigenvalues(rho, lambda x: np.r_[x[:kept], [x[kept:].mean()] * (40 - kept)])
    np.testing.assert_allclose(found, expected, atol=1e-12)
    assert (np.linalg.eigvalsh(found)[0] > 0.01, caplog.text) == (True, "")


def test_three_pairs_that_no_matrix_can_have(caplog):
    x, values = persistent(90, 1, 0, 0)[:, 0], np.full((90, 3), np.nan)
    for part, (a, b, sign) in enumerate([(0, 1, 1), (1, 2, 1), (0, 2, -1)]):
        rows = slice(30 * part, 30 * part + 30)
        values[rows, a], values[rows, b] = x[rows], sign * x[rows]
    matrix(values, top_k=3)
    assert not caplog.text
    matrix(values)
    assert "least eigenvalue -1)" in caplog.text
    assert np.linalg.eigvalsh(square(values, measure="pearson", denoise=True))[0] > 0


def test_a_large_square_is_checked_in_part(caplog, monkeypatch):
    monkeypatch.setattr("codep_cli.pairs.squares.spectrum._MOST_SOLVED", 4)
    values = with_gaps(persistent(300, 12, 0, 0), 0.1)
    matrix(values)
    assert not caplog.text
    monkeypatch.setattr("codep_cli.pairs.squares.spectrum._MOST_CHECKED", 8)
    matrix(values)
    assert "may not be positive semidefinite" in caplog.text


def test_both_act_before_distances_lists_and_trees(tmp_path):
    values, options = sectors([6, 5, 4], 200, 0)[0], {"denoise": True, "detone": 1}
    rho = squareform(square(values, measure="pearson", **options), checks=False)
    found = matrix(
        values, measure="absolute-angular", long=True, linkage=tmp_path / "tree.csv", **options
    )
    np.testing.assert_allclose(found["value"], np.sqrt((1 - abs(rho)) / 2))
    np.testing.assert_allclose(pl.read_csv(tmp_path / "tree.csv"), linkage(found["value"], "ward"))


def test_a_series_with_empty_cells_is_left_out_of_the_eigenvalues(caplog):
    frame = pd.DataFrame(sectors([4, 4], 100, 0)[0]).add_prefix("s")
    assert matrix(frame.assign(flat=1.0), denoise=True).equals(matrix(frame, denoise=True))
    assert "a value for every pair): flat." in caplog.text


@pytest.mark.parametrize(
    ("flags", "status", "words"),
    [
        ("--clusters 1", 2, "--clusters takes auto or"),
        ("--clusters 30", 2, "only 29 leaves"),
        ("--clusters 3 --top-k 5", 2, "table of its own"),
        ("--neighbours 3 --plot map.png", 2, "table of its own"),
        ("--detone 0", 2, "--detone takes"),
        ("--detone 28", 1, "needs 30 series"),
        ("--denoise --measure nvi", 2, "need a correlation"),
        ("--denoise --lags 1", 2, "Leave out --lags"),
        ("--denoise --against USD", 2, "need all of it"),
    ],
)
def test_bad_requests(codep, fixtures, flags, status, words):
    result = codep("matrix", fixtures / "prices.csv", "--transform", "diff", *flags.split())
    assert (result.exit_code, result.stdout, words in result.stderr) == (status, "", True)
