"""Small cases whose answers were worked out apart from this code."""

import numpy as np
import polars as pl
import pytest

from codep_cli import UsageError, feature_distance

TWO_ROWS = [[1, 2, 0, 4], [3, 2, 0, 1]]
THREE_DATES = (
    "date,asset,x,y|2024-01-01,A,1,0|2024-01-01,B,1,1|2024-01-02,A,0,0|2024-01-02,B,2,1"
    "|2024-01-03,A,3,4|2024-01-03,B,0,2"
)
ONE_LEAVES = THREE_DATES + "|2024-01-01,C,0,1|2024-01-02,C,1,1"
COMPANIES = "asset,Cap,PE,Sector|A,3e12,30,Tech|B,2e9,10,Energy|C,5e11,20,Tech"


def near(expected):
    return pytest.approx(expected, rel=1e-12, abs=0)


@pytest.mark.parametrize(
    ("metric", "expected"),
    [
        ("angular", 0.27829872921436816),
        ("cosine", 0.35846697212821527),
        ("correlation", 0.9244071053981545),
        ("euclidean", 3.605551275463989),
        ("minkowski:2", 3.605551275463989),
        ("minkowski:3", 3.2710663101885897),
        ("jaccard", 5 / 9),
        ("braycurtis", 5 / 13),
        ("chisq", 2.8),
        ("hellinger", 0.33989021498008437),
    ],
)
def test_metrics(square, metric, expected):
    assert square(TWO_ROWS, metric=metric)[0, 1] == near(expected)


@pytest.mark.parametrize(
    ("metric", "expected"),
    [("sqeuclidean", 13), ("cityblock", 5), ("minkowski:1", 5), ("chebyshev", 3), ("hamming", 2)],
)
def test_whole_numbers_stay_whole(square, metric, expected):
    assert square(TWO_ROWS, metric=metric)[0, 1] == expected


@pytest.mark.parametrize(
    ("metric", "similarity", "expected", "own"),
    [
        ("angular", "auto", 0.6415330278717848, 1),
        ("cosine", "auto", 0.6415330278717848, 1),
        ("euclidean", "complement", -2.605551275463989, 1),
        ("euclidean", "exponential", 0.027172461172235554, 1),
        ("euclidean", "exponential:0.5,2", 0.0015034391929775724, 1),
        ("chisq", "max-distance", 8 - 2.8**2, 8),
    ],
)
def test_similarities(square, metric, similarity, expected, own):
    assert square(TWO_ROWS, metric=metric, similarity=similarity)[0] == near([own, expected])


@pytest.mark.parametrize(
    ("metric", "rows", "expected"),
    [
        ("angular", [[1, 0], [1, 1e-9]], 3.183098861837907e-10),
        ("cosine", [[1, 0], [1, 1e-9]], 5e-19),
        ("angular", [[1, 0], [-1, 1e-9]], 0.9999999996816901),
        ("angular", [[1, 0], [1, 1e-200]], 1e-200 / np.pi),
        ("angular", [[1e200, 1e200], [1e-200, 0]], 0.25),
        ("euclidean", [[3e200, 0], [0, 4e200]], 5e200),
        ("euclidean", [[3e-200, 0], [0, 4e-200], [1, 1]], 5e-200),
        ("euclidean", [[1e9 + 3, 0], [1e9, 4], [0, 0], [0, 0], [0, 0]], 5),
        ("braycurtis", [[1.5e308, 1.5e308], [1.5e308, 0]], 1 / 3),
    ],
)
def test_extremes(square, metric, rows, expected):
    assert square(rows, metric=metric)[0, 1] == near(expected)


@pytest.mark.parametrize(
    "metric", ["angular", "cosine", "correlation", "jaccard", "braycurtis", "hellinger"]
)
def test_zero_rule(square, metric):
    assert square([[0, 0], [0, 0], [3, 4]], metric=metric).tolist() == [
        [0, 0, 1],
        [0, 0, 1],
        [1, 1, 0],
    ]


def test_zero_rule_replaces_only_what_is_undefined(square):
    rows = [[0, 0], [0, 0], [3, 4]]
    assert square(rows, metric="euclidean")[0].tolist() == [0, 0, 5]
    assert square(rows, similarity="auto")[0].tolist() == [1, 1, -1]
    assert square(rows, metric=lambda a, b: np.nan)[0].tolist() == [0, 0, 1]
    assert square(rows, metric=lambda a, b: 7)[0].tolist() == [0, 7, 7]
    assert square([[0, 0], [2, 2]], metric="correlation")[0, 1] == 1


@pytest.mark.parametrize(
    ("values", "weights", "expected"),
    [
        ([0, 1, 2, 3], [1, 2, 3, 4], 11 / 6),
        ([0, 1, 2, 3], [4, 3, 2, 1], 1),
        ([0, 1, 2, 3], None, 1.5),
        ([0, 1, 2, 3], [0.3] * 4, 1.5),
        ([0, 1, 2, 3], [0, 0, 5, 0], 2),
        ([1, 1, 2, 3], [3, 1, 1, 4], 2),
    ],
)
def test_weighted_median(square, values, weights, expected):
    history = [[[value], [0]] for value in values]
    found = square(history, metric="cityblock", collapse="median", weights=weights)
    assert found[0, 1] == near(expected)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"collapse": "last"}, 0.20483276469913345),
        ({"collapse": "mean"}, 0.04516723530086655),
        ({"collapse": "median"}, 0.25),
        ({"collapse": "stack"}, 0.3213725245794717),
        ({"collapse": "distances"}, 0.48494425489971116),
        ({"collapse": "distances", "similarity": "auto"}, 0.047281383969494176),
    ],
)
def test_collapses(square, saved, options, expected):
    assert square(saved(THREE_DATES), **options)[0, 1] == near(expected)


@pytest.mark.parametrize(
    ("collapse", "expected"),
    [
        ("mean", 0.08138835614340535),
        ("median", 0.08475065946143209),
        ("distances", 0.43847586554236195),
    ],
)
def test_weights_in_every_form(square, saved, collapse, expected):
    dated = saved("date,weight|2024-01-03,4|2023-12-31,9|2024-01-02,2|2024-01-01,1", "dated.csv")
    given = [[1, 2, 4], dated, saved("weight|1|2|4", "headed.csv"), saved("1|2|4", "bare.csv")]
    for options in [{"half_life": 1}, *({"weights": weights} for weights in given)]:
        assert square(saved(THREE_DATES), collapse=collapse, **options)[0, 1] == near(expected)


@pytest.mark.parametrize(
    ("collapse", "fill", "expected"),
    [
        ("last", "drop", []),
        ("stack", "drop", []),
        ("last", "ffill", [(near(0.04516723530086655), 1)]),
        ("mean", "drop", [(near(0.10241638234956672), 2)]),
        ("distances", "drop", [(near(0.75), 2)]),
    ],
)
def test_an_asset_that_leaves(saved, collapse, fill, expected):
    pairs = feature_distance(saved(ONE_LEAVES), collapse=collapse, fill=fill, long=True)
    assert pairs.filter(a="A", b="C").select("value", "n").rows() == expected


def test_scales(square, saved):
    panel = saved(COMPANIES)
    unscaled = pytest.approx([1.5963201157603284e-09, 9.56402180102303e-12], abs=1e-15)
    assert square(panel)[0, 1:] == unscaled
    assert square(panel, scale="zscore")[0, 1:] == near([0.754181542216457, 0.4610127152209309])
    for scale in ("rank", "auto"):
        assert square(panel, scale=scale)[0, 1:] == near([0.444030778513278, 0.08011148948040425])


def test_selection(saved, caplog):
    panel, select = saved(COMPANIES), ["Sector=Tech,Oil", "PE:observed", "Cap"]
    labels = feature_distance(panel, select=select, labels=True)
    assert labels["label"].to_list() == ["Sector=Tech", "PE:observed", "Cap"]
    assert "no level 'Oil'" in caplog.text
    with pytest.raises(UsageError, match="no level 'Oil'"):
        feature_distance(panel, select=select, strict=True)
    with pytest.raises(UsageError, match="'Sector=Tech' twice"):
        feature_distance(panel, select=["Sector", "Sector=Tech"])


@pytest.mark.parametrize(
    ("produce", "rows", "expected"),
    [
        ("loadings", [[85 / 39, 8 / 39], [6 / 13, 44 / 13]], 0.4269896030751329),
        ("stepwise", [[2.2, 0], [0, 3.5]], 0.5),
    ],
)
def test_loadings(square, features_of, produce, rows, expected):
    factors = pl.DataFrame({"F": [1, -1, 2, 0, -2, 0], "G": [0, 1, 1, -1, 0, -1]})
    returns = pl.DataFrame({"A": [3, -1, 5, 0, -4, 1], "B": [1, 3, 4, -3, -1, -4]})
    options = {"produce": produce, "returns": returns, "factors": factors}
    features = features_of(**options)
    assert features.columns == ["asset", "loadings=F", "loadings=G"]
    assert features[:, 1:].to_numpy() == near(np.array(rows))
    assert square(**options)[0, 1] == near(expected)


@pytest.mark.parametrize(
    ("options", "first_row", "expected"),
    [
        ({"produce": "proximity"}, (2, 1, 0), [0.23938179519646016, 0.4359057831510251]),
        (
            {"produce": "proximity", "separation": "hops:2"},
            (3, 2, 1),
            [0.1379994025834149, 0.24675171442884986],
        ),
        ({"produce": "clusters:2"}, (1, 1, 0), [0, 0.5]),
    ],
)
def test_proximity(square, features_of, options, first_row, expected):
    returns = pl.DataFrame({"X": [1, 2, 3, 4, 5], "Y": [1, 3, 2, 4, 5], "Z": [2, 4, 1, 3, 5]})
    assert features_of(returns=returns, **options).row(0) == ("X", *first_row)
    assert square(returns=returns, **options)[0, 1:] == near(expected)
