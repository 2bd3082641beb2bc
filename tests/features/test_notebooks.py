"""What only Python can give `feature_distance`, or get from it."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from codep_cli import CodepError, feature_distance

HISTORY = np.random.default_rng(0).normal(size=(6, 5, 3))
RETURNS = pd.DataFrame(np.random.default_rng(1).normal(size=(40, 4)), columns=list("wxyz"))
RATINGS = ["AAA", "BB", "B", "D"]


@pytest.mark.parametrize("collapse", ["last", "distances"])
def test_the_features_in_memory_are_those_of_the_file(codep, fixtures, collapse):
    panel = fixtures / "panel.csv"
    feature_distance(panel, collapse=collapse, features_output="beside.parquet")
    codep("feature-distance", panel, "--collapse", collapse, "--features", "-o", "only.parquet")
    found = feature_distance(panel, collapse=collapse, features=True)
    assert found.equals(pl.read_parquet("beside.parquet"))
    assert found.equals(pl.read_parquet("only.parquet"))
    again = feature_distance(found, collapse=collapse, scale="none")
    assert_frame_equal(again, feature_distance(panel, collapse=collapse))


def test_a_function_for_the_weights_gets_the_dates():
    found = feature_distance(HISTORY, collapse="mean", weights=lambda dates: dates**2)
    assert found.equals(feature_distance(HISTORY, collapse="mean", weights=np.arange(6) ** 2))


def test_a_function_for_the_similarity_gets_the_whole_square(tmp_path, monkeypatch):
    monkeypatch.setattr("codep_cli.features.metrics._LONGEST_SIDE", 2)
    distances = feature_distance(HISTORY)[:, 1:].to_numpy()
    expected, options = 1 - distances / distances.max(), {"similarity": lambda d: 1 - d / d.max()}
    np.testing.assert_array_equal(feature_distance(HISTORY, **options)[:, 1:], expected)
    for a, _, b, value in feature_distance(HISTORY, neighbours=2, **options).iter_rows():
        assert value == expected[int(a), int(b)]
    for a, b, value, _ in feature_distance(HISTORY, against="3", **options).iter_rows():
        assert value == expected[int(a), int(b)]
    feature_distance(HISTORY, order="cluster", similarity_output=tmp_path / "s.parquet", **options)
    saved = pl.read_parquet(tmp_path / "s.parquet")
    order = saved["name"].cast(int).to_numpy()
    np.testing.assert_array_equal(saved[:, 1:], expected[np.ix_(order, order)])


def test_a_function_as_the_producer():
    def moments(returns):
        return {"mean": returns.mean(axis=0), "risk": returns.std(axis=0, ddof=1)}

    found = feature_distance(produce=moments, returns=RETURNS, features=True, scale="none")
    assert found.columns == ["asset", "produced=mean", "produced=risk"]
    np.testing.assert_allclose(found[:, 1:], RETURNS.agg(["mean", "std"]).T)

    def slopes(returns, factors):
        return np.linalg.lstsq(np.c_[factors, np.ones(40)], returns)[0][:-1].T

    inputs = {"returns": RETURNS, "factors": np.random.default_rng(2).normal(size=(40, 2))}
    assert_frame_equal(
        feature_distance(produce=slopes, **inputs), feature_distance(produce="loadings", **inputs)
    )


@pytest.mark.parametrize("library", ["polars", "pandas"])
def test_declared_levels_keep_their_order_used_or_not(library):
    cells = ["B", "AAA", None, "BB"]
    if library == "polars":
        panel = pl.DataFrame(
            {"asset": list("wxyz"), "rating": pl.Series(cells, dtype=pl.Enum(RATINGS))}
        )
    else:
        panel = pd.DataFrame({"asset": list("wxyz"), "rating": pd.Categorical(cells, RATINGS)})
    found = feature_distance(panel, features=True, fill="constant:A")
    assert found.columns == ["asset", *(f"rating={level}" for level in [*RATINGS, "A"])]
    assert found[:, 1:].to_numpy().argmax(axis=1).tolist() == [2, 0, 4, 1]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"weights": lambda dates: dates[1:], "collapse": "mean"}, "one weight for each"),
        ({"weights": lambda dates: -dates, "collapse": "mean"}, "give 0 or more"),
        ({"weights": lambda dates: 1 / 0, "collapse": "mean"}, "failed with ZeroDivisionError"),
        ({"similarity": np.triu}, "symmetric square"),
        ({"similarity": lambda distances: "near"}, "real numbers"),
        ({"similarity": lambda distances: distances + np.inf}, "infinite"),
        ({"produce": np.cov, "returns": RETURNS}, "Give assets × features"),
        ({"produce": np.cov}, "needs `returns`"),
        ({"features": True, "top_k": 2}, "gives no pairs"),
        ({"clusters": 2, "similarity": "auto"}, "gives no pairs"),
    ],
)
def test_bad_functions_and_requests(options, words):
    with pytest.raises(CodepError, match=words):
        feature_distance(HISTORY, **options)
