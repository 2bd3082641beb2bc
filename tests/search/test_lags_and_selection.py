"""Fitted weights, Gaussian information, lags, gains and selections against brute force."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from codep_cli import detect
from codep_cli.search import selection
from codep_cli.search.anchors import tiles
from tests.oracle.search import brute_force, r2
from tests.search.cases import GAUSSIAN, ONE_SIDED, TWO_SIDED, assert_exact, made_up, rows_found

ENDS_AT_ONE = [*TWO_SIDED, "multipole", "r2"]
KINDS = ["noise", "factors", "walks"]


@st.composite
def cases(draw, measure):
    count, seed = draw(st.integers(3, 6)), draw(st.integers(0, 999))
    series = made_up(draw(st.sampled_from(KINDS)), count, draw(st.sampled_from([25, 60])), seed)
    two_sided, one = measure in (*TWO_SIDED, "r2"), st.integers(0, count - 1)
    if measure not in GAUSSIAN and draw(st.booleans()):  # a copy has too few digits for those
        series[0] = series[1] + series[2] * draw(st.sampled_from([0, 1]))
    patterns = [(1, 1), (1, 2), (1, 3)] + [(2, 2)] * (measure != "r2")
    pattern = draw(st.sampled_from(patterns if two_sided else [(3,), (4,)]))

    def maybe(*values):
        return draw(st.sampled_from([None, None, *values]))

    query = {
        "measure": measure,
        "lags": maybe((1,), (0, 2), (1, 3)),
        "tau": maybe(0, 0.05, 0.4),
        "top_k": maybe(1, 4, 30),
        "min_jump": maybe(0.01),
        "min_gain": maybe(0, 0.2) if measure in ENDS_AT_ONE else None,
        "per_target": maybe(1, 3) if two_sided else None,
        "distinct": maybe(0.5, 1),
        "max_per_series": maybe(1, 3),
        "signed": maybe(True) if measure == "pearson" and sum(pattern) < 4 else None,
        "bins": 3 if measure == "total-correlation" else None,
    }
    query = {key: value for key, value in query.items() if value is not None}
    assume({"tau", "top_k", "per_target"} & set(query))
    oracle = {}
    if maybe(True):
        oracle["targets"] = draw(st.sets(one, min_size=1, max_size=2))
        query["target"] = [f"s{target}" for target in oracle["targets"]]
    if maybe(True):
        groups = [draw(one) for _ in series]
        oracle["barred"] = lambda a, b: groups[a] == groups[b]
        query["groups"] = {f"s{i}": f"g{group}" for i, group in enumerate(groups)}
    return series, pattern, query, oracle


@pytest.mark.parametrize("measure", [*TWO_SIDED, *ONE_SIDED, "r2", *GAUSSIAN])
@given(data=st.data())
def test_any_query(measure, data):
    series, pattern, query, oracle = data.draw(cases(measure))
    assert_exact(series, pattern, oracle=oracle, **query)


@pytest.mark.parametrize("measure", ["pearson", "r2", "synergy"])
def test_a_selection_goes_on_from_search_to_search(measure, monkeypatch):
    monkeypatch.setattr(selection, "_FIRST_DEPTH", 1)

    @given(data=st.data())
    def check(data):
        series, pattern, query, oracle = data.draw(cases(measure))
        assume({"distinct", "max_per_series"} & set(query))
        assert_exact(series, pattern, ["anchors"], oracle, **query)

    check()


@pytest.mark.parametrize("kind", [*KINDS, "near twins"])
@pytest.mark.parametrize(("size", "count"), [(2, 400), (3, 120), (4, 45)])
def test_the_best_subsets_of_many_series(kind, size, count):
    count = count // 2 if kind == "near twins" else count  # among which little can be ruled out
    series = made_up(kind, count, 80, seed=2)
    correlations, subsets = np.corrcoef(series), np.array([*combinations(range(1, count), size)])
    squares, shared = correlations[subsets[:, :, None], subsets[:, None]], correlations[0, subsets]
    scores = np.vecdot(np.linalg.solve(squares, shared[..., None])[..., 0], shared)
    scores[np.diagonal(np.linalg.inv(squares), axis1=1, axis2=2).max(axis=1) > 1e6] = 0
    best = [tuple(subsets[at].tolist()) for at in np.argsort(-scores)[:3] if scores[at]]
    asked = {"pattern": (1, size), "measure": "r2", "min_gain": 0, "min_size": size + 1}
    for limit in ({"target": "s0", "top_k": 3}, {"per_target": 3}):
        found = [row for row in rows_found(series, **asked, **limit) if row[0] == (0,)]
        assert [row[1] for row in found] == best


@pytest.mark.parametrize("measure", GAUSSIAN)
@pytest.mark.parametrize("kind", KINDS)
def test_gaussian_scans_lose_nothing(measure, kind):
    series = made_up(kind, 40, 50, seed=3)
    asked = {"pattern": 4, "measure": measure, "top_k": 50}
    assert rows_found(series, **asked) == rows_found(series, strategy="clusters", **asked)


@pytest.mark.parametrize("lags", [(0,), (1, 2), (0, 1, 2)])
@pytest.mark.parametrize("targets", [(), (1,), (0, 2)])
@pytest.mark.parametrize(
    ("measure", "pattern"), [("pearson", (2, 2)), ("r2", (1, 2)), ("multipole", (3,))]
)
def test_candidates_are_counted(measure, pattern, targets, lags):
    series, asked = made_up("noise", 5, 20, 0), {"measure": measure, "lags": lags, "min_gain": 0}
    asked |= {"min_gain": None} if measure != "r2" else {}
    found = detect(series.T, pattern=pattern, target=[f"s{i}" for i in targets] or None, **asked)
    assert found.stats["nCandidates"] == len(brute_force(series, pattern, targets=targets, **asked))


def test_near_collinear_members_give_no_wild_weights():
    a, b, noise = made_up("noise", 3, 200, seed=0)
    series = np.array([noise + a, a, a + 1e-6 * noise, b])
    found = detect(series.T, measure="r2", target="s0", min_gain=0).results
    assert found["weights"].explode().abs().max() < 2
    assert found["similarity"][0] == pytest.approx(r2(series[0], series[[1, 3]]), abs=1e-5)


@pytest.mark.parametrize("measure", ["pearson", "spearman", "r2"])
@pytest.mark.parametrize("tile", [(96, 2048, 1 << 15), (2, 3, 8)])
def test_targets_need_no_stored_pairs(measure, tile, monkeypatch):
    monkeypatch.setattr("codep_cli.search.scores.measure.UNSTORED_FROM", 0)
    monkeypatch.setattr("codep_cli.search.scores.measure.Spaces", None)
    monkeypatch.setattr("codep_cli.search.scores.pearson.Spaces", None)
    for name, size in zip(("_BAND", "_WIDTH", "_ROOM"), tile, strict=True):
        monkeypatch.setattr(tiles, name, size)

    @given(data=st.data(), size=st.sampled_from([1, 2, 2]), irreducible=st.booleans())
    def check(data, size, irreducible):
        series, _, query, oracle = data.draw(cases(measure))
        query |= {"irreducible": True} if irreducible and "tau" in query else {}
        oracle, query = {"targets": [1]} | oracle, {"target": "s1"} | query
        assert_exact(series, (1, size), ["anchors"], oracle, **query)

    check()


@pytest.mark.parametrize("kind", [*KINDS, "near twins", "counts"])
@pytest.mark.parametrize("query", [{"measure": "r2", "null": 3}, {"signed": True, "tau": -0.5}])
def test_tiles_give_the_rows_of_stored_pairs(kind, query, monkeypatch, tmp_path):
    series, asked = made_up(kind, 150, 40, seed=4).T, {"target": "s7", "lags": "1:2", "top_k": 300}
    asked |= query | {"allow_levels": True}
    expected = detect(series, **asked).results
    monkeypatch.setattr("codep_cli.search.scores.measure.UNSTORED_FROM", 0)
    monkeypatch.setattr("codep_cli.search.passes._LONG_TURN", 0)
    assert not detect(series, checkpoint=tmp_path / "saved", time_limit=1e-9, **asked).complete
    assert detect(series, checkpoint=tmp_path / "saved", **asked).results.equals(expected)


def test_a_difference_of_near_twins_keeps_its_digits():
    a, b, noise = made_up("noise", 3, 200, seed=1)
    series = np.array([b + 1e-3 * noise, a, a + 3e-3 * b])
    (row,) = rows_found(series, measure="r2", target="s0", top_k=1)
    assert row[1:3] == ((1, 2), pytest.approx(r2(series[0], series[1:]), abs=1e-13))


@pytest.mark.parametrize("measure", TWO_SIDED)
@pytest.mark.parametrize(("pattern", "lags"), [((2, 2), (1, 3)), ((2, 3), (0, 1)), ((3, 3), (1,))])
def test_several_members_on_the_left_of_a_lag(measure, pattern, lags):
    assert_exact(made_up("factors", 6, 25, seed=9), pattern, measure=measure, lags=lags, tau=0.02)
