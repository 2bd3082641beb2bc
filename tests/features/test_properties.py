import tracemalloc

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from codep_cli import feature_distance
from tests.oracle.features import METRICS

COLLAPSES = ["last", "mean", "median", "distances", "stack"]
TRUE_METRICS = ["angular", "euclidean", "cityblock", "chebyshev", "minkowski:3", "hamming"]
TRUE_METRICS += ["jaccard", "hellinger"]


@pytest.mark.parametrize("metric", METRICS)
def test_exact_symmetry_and_zeros_on_any_threads(square, rng, metric):
    rows = rng.random((521, 7))
    rows[[5, 519]] = rows[0]
    cells = square(rows, metric=metric, threads=1)
    assert np.array_equal(cells, cells.T)
    assert not cells.diagonal().any()
    assert cells[0, 5] == cells[0, 519] == 0
    assert np.array_equal(cells, square(rows, metric=metric, threads=3))
    if metric in ("cosine", "correlation", "euclidean", "cityblock", "chebyshev", "braycurtis"):
        np.testing.assert_allclose(cells, cdist(rows, rows, metric), rtol=1e-12, atol=1e-15)


@pytest.mark.parametrize("metric", TRUE_METRICS)
@pytest.mark.parametrize("collapse", COLLAPSES)
def test_triangle_inequality(square, rng, metric, collapse):
    cells = square(rng.integers(0, 3, (4, 25, 3)), metric=metric, collapse=collapse)
    assert (cells[:, None, :] <= cells[:, :, None] + cells[None] + 1e-14).all()


def test_angular_ignores_the_size_of_a_row_but_not_of_a_column(square, rng):
    rows = rng.normal(size=(4, 3))
    resized = rows * np.array([[1e150], [1e-150], [3], [1]])
    np.testing.assert_allclose(square(resized), square(rows), rtol=1e-12)
    assert not np.allclose(square(rows * [1, 5, 1]), square(rows))


@pytest.mark.parametrize("collapse", COLLAPSES)
def test_the_order_of_rows_only_orders_the_assets(fixtures, collapse):
    panel = pl.read_csv(fixtures / "panel.csv")
    plain = feature_distance(panel, collapse=collapse)
    shuffled = feature_distance(panel.sample(fraction=1, shuffle=True, seed=1), collapse=collapse)
    assert shuffled.columns != plain.columns
    again = plain.select("name").join(shuffled, "name", maintain_order="left").select(plain.columns)
    np.testing.assert_allclose(again[:, 1:].to_numpy(), plain[:, 1:].to_numpy(), rtol=1e-12)


@pytest.mark.parametrize("collapse", ["mean", "median", "distances"])
def test_only_the_proportions_of_weights_matter(square, rng, collapse):
    history, weights = rng.normal(size=(6, 5, 3)), rng.random(6)
    for given_, same in [(weights * 1e308, weights), (weights / 7e200, weights), ([0.1] * 6, None)]:
        found, expected = (square(history, collapse=collapse, weights=w) for w in (given_, same))
        np.testing.assert_allclose(found, expected, rtol=1e-12)


@pytest.mark.parametrize("collapse", COLLAPSES)
def test_one_date_or_one_repeated_is_the_static_panel(square, rng, collapse):
    rows = rng.normal(size=(5, 3))
    assert np.array_equal(square([rows], collapse=collapse), square(rows))
    if collapse != "stack":
        np.testing.assert_allclose(square([rows] * 3, collapse=collapse), square(rows), rtol=1e-14)


PIECES = st.sampled_from(["a", "b c", ",", "/", ":", "=", "\\", "n", ":observed", "\n", "\r", "é"])
TEXTS = st.lists(PIECES, min_size=1, max_size=4).map("".join)
NAMES = TEXTS.filter(lambda x: x == x.strip() and x != ":")  # a lone colon marks a gap


@settings(max_examples=80)
@given(st.lists(NAMES, min_size=5, max_size=5, unique=True))
def test_labels_select_their_own_columns(tmp_path_factory, names):
    group, number, *levels = names
    if number.partition("=")[0] == group:
        number = "x" + number
    panel = pl.DataFrame({"asset": list("PQR"), group: levels, number: [1.0, 2.0, 4.0]})
    labels = feature_distance(panel, labels=True)["label"].to_list()
    listing = tmp_path_factory.getbasetemp() / "labels.txt"
    listing.write_bytes("\n".join(labels).encode())
    assert len(labels) == 4
    again = {"select_file": listing, "strict": True}
    assert feature_distance(panel, labels=True, **again)["label"].to_list() == labels
    assert feature_distance(panel, **again).equals(feature_distance(panel))


@pytest.mark.parametrize("collapse", COLLAPSES)
@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_written_features_give_the_same_distances(fixtures, tmp_path, collapse, form):
    target, select = tmp_path / f"features.{form}", ["beta", "Sector", "PE:observed", "PE", "Cap"]
    first = feature_distance(
        fixtures / "panel.csv", select=select, collapse=collapse, features_output=target
    )
    again = feature_distance(target, collapse=collapse, scale="none")
    assert again.columns == first.columns
    np.testing.assert_allclose(again[:, 1:].to_numpy(), first[:, 1:].to_numpy(), rtol=1e-13)


@pytest.mark.parametrize("collapse", ["last", "distances"])
@pytest.mark.parametrize("fill", ["auto", "ffill"])
def test_memory_does_not_grow_with_the_dates(rng, collapse, fill):
    def peak(n_dates):
        history = rng.normal(size=(n_dates, 150, 60))
        history[:, :, 0][rng.random((n_dates, 150)) < 0.1] = np.nan
        tracemalloc.start()
        feature_distance(history, collapse=collapse, fill=fill, threads=1)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    peak(2)  # loads the kernels
    assert peak(240) < 1.15 * peak(30)
