"""Every measure, pattern, query, constraint and strategy against brute force."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from codep_cli import detect
from codep_cli.runtime.resources import Resources
from codep_cli.search.anchors import quadratic as lookahead
from codep_cli.search.anchors import quadratic_grower, spaces
from codep_cli.search.anchors.entropies import ENTROPY_ERROR
from codep_cli.search.anchors.jumps import JumpWalk
from codep_cli.search.query import Query, Shape
from codep_cli.search.scores.measure import prepare_measure
from codep_cli.series.standardise import unit_vectors
from tests.oracle.search import brute_force
from tests.search.cases import ONE_SIDED, TWO_SIDED, assert_exact, made_up, rows_found, tables

PATTERNS = {
    True: [(1, 1), (1, 2), (2, 1), (1, 3), (2, 2), (1, 4), (2, 3), (3, 3)],
    False: [(2,), (3,), (4,), (5,)],
}


@st.composite
def queries(draw, measure, series):
    pattern = draw(st.sampled_from(PATTERNS[measure in TWO_SIDED]))
    query = {"measure": measure}
    if measure in ("euclidean", "manhattan"):
        query["combine"] = draw(st.sampled_from(["mean", "sum"]))
    if measure == "total-correlation":
        query["bins"] = draw(st.sampled_from([2, 4, 10]))
    taus = [0, 0.3, 0.6, 0.9, 0.999, 1] + [-1, -0.4] * (measure in ("pearson", "spearman"))
    taus = [tau * np.log(2) for tau in taus] if measure == "total-correlation" else taus
    kind = draw(st.sampled_from(["threshold", "top", "both"]))
    if kind != "top":
        query["tau"] = draw(st.sampled_from(taus))
        query["irreducible"] = draw(st.sampled_from([False, False, True]))
    if kind != "threshold":
        query["top_k"] = draw(st.sampled_from([1, 3, 10, 5000]))
    query["min_jump"] = draw(st.sampled_from([None, None, 0, 0.01, 0.1]))
    query["min_size"] = draw(st.integers(2, min(3, sum(pattern))))
    oracle, one = {}, st.integers(0, len(series) - 1)
    if max(pattern) + 1 >= query["min_size"] and draw(st.integers(0, 3)) == 0:
        oracle["targets"] = draw(st.sets(one, min_size=1, max_size=3))
        query["target"] = [f"s{target}" for target in oracle["targets"]]
    if draw(st.integers(0, 3)) == 0:
        groups = [draw(one) for _ in series]
        oracle["barred"] = lambda a, b: groups[a] == groups[b]
        query["groups"] = {f"s{i}": f"g{group}" for i, group in enumerate(groups)}
    return pattern, query, oracle


@pytest.mark.parametrize("measure", TWO_SIDED + ONE_SIDED)
@given(data=st.data())
def test_any_query_on_awkward_series(measure, data):
    series = data.draw(tables(most=7))
    pattern, query, oracle = data.draw(queries(measure, series))
    assert_exact(series, pattern, oracle=oracle, **query)


@pytest.mark.parametrize("kind", ["factors", "walks"])
@pytest.mark.parametrize(
    ("measure", "pattern", "count"),
    [
        *[(measure, (1, 2), 24) for measure in TWO_SIDED],
        *[(measure, (2, 2), 13) for measure in TWO_SIDED],
        ("pearson", (1, 4), 12),
        ("euclidean", (2, 3), 11),
        ("multipole", (4,), 16),
        ("total-correlation", (4,), 13),
    ],
)
def test_enough_series_for_a_tree(measure, pattern, count, kind):
    series = made_up(kind, count, 12, seed=1)
    query = {"measure": measure} | ({"bins": 10} if measure == "total-correlation" else {})
    best = assert_exact(series, pattern, top_k=60, **query)
    found = rows_found(series, pattern=pattern, tau=best[-1][2], **query)
    assert found[:60] == best


@pytest.fixture
def flattenings(monkeypatch):
    """Flatten whatever it costs, and count how often that happened."""
    monkeypatch.setattr(spaces, "_SCANS_PER_CELL", -1)
    monkeypatch.setattr(spaces, "_WORTHWHILE_SHRINK", 0)
    monkeypatch.setattr(quadratic_grower, "_quickest", lambda growers, *_: growers[-1])
    calls, shrunk = [], spaces.Factors.shrunk
    monkeypatch.setattr(spaces.Factors, "shrunk", lambda *a: calls.append(1) or shrunk(*a))
    return calls


@pytest.mark.parametrize("measure", ["pearson", "euclidean", "multipole"])
def test_flattening_loses_nothing(measure, flattenings):
    @given(data=st.data())
    def check(data):
        series = data.draw(tables(most=7))
        pattern, query, oracle = data.draw(queries(measure, series))
        assert_exact(series, pattern, ["anchors"], oracle, **query)

    check()
    assert len(flattenings) > 5


@pytest.mark.parametrize("kind", ["noise", "factors", "walks", "near twins", "counts"])
@pytest.mark.parametrize(
    ("measure", "pattern", "count"),
    [
        ("pearson", (1, 2), 300),
        ("pearson", (1, 3), 70),
        ("pearson", (2, 3), 30),
        ("euclidean", (2, 2), 60),
        ("manhattan", (1, 2), 130),
        ("multipole", (4,), 40),
        ("total-correlation", (3,), 70),
    ],
)
def test_strategies_agree_past_the_reach_of_brute_force(measure, pattern, count, kind):
    series = made_up(kind, count, 30, seed=2)
    query = {"measure": measure, "pattern": pattern, "min_size": 3}
    best = rows_found(series, top_k=500, strategy="clusters", threads=1, **query)
    assert len(best) == 500
    assert rows_found(series, top_k=500, threads=3, **query) == best
    assert rows_found(series, tau=best[-1][2], threads=2, **query)[:500] == best


@pytest.mark.parametrize(("bins", "n_rows"), [(2, 14), (10, 16), (10, 700), (100, 300), (255, 600)])
def test_counted_pairs_have_their_exact_entropy(bins, n_rows):
    """Over several blocks and planes, with cells of few rows and of more than a byte counts."""
    series = made_up("noise", 140, n_rows, seed=3) ** np.arange(1, 8).repeat(20)[:, None]
    query = Query("total-correlation", Shape(2, 0), bins=bins)
    measure = prepare_measure(series, query, None, Resources.of())
    pairs = np.stack(np.triu_indices(140, 1), axis=1).astype(np.int32)
    a, b = pairs.T
    counted = measure.own[a] + measure.own[b] - measure.pairs[a, b]
    assert counted == pytest.approx(measure.score(pairs, query.pattern), abs=ENTROPY_ERROR / 3)


def test_total_correlation_across_blocks_and_long_cells():
    series = made_up("counts", 300, 900, seed=3)
    series[[7, 290]] = series[[150, 20]] + series[[299, 280]]
    found = rows_found(series, measure="total-correlation", tau=0.9, bins=5)
    assert [row[0] for row in sorted(found)] == [(7, 150, 299), (20, 280, 290)]
    for members, _, score, _ in found:
        expected = brute_force(series[list(members)], (3,), "total-correlation", top_k=1, bins=5)
        assert score == pytest.approx(expected[0][2], abs=1e-12)


@pytest.mark.parametrize("measure", ["pearson", "euclidean", "manhattan", "multipole"])
def test_long_series(measure):
    pattern = (1, 2) if measure in TWO_SIDED else (3,)
    assert_exact(made_up("factors", 4, 4500, seed=4), pattern, measure=measure, top_k=9)


def test_the_largest_pattern():
    assert_exact(made_up("factors", 7, 20, seed=5), (10, 10), top_k=50)
    assert_exact(made_up("factors", 11, 20, seed=5), (1, 10), top_k=5, min_size=11)


def test_tau_one_finds_duplicates():
    series = made_up("walks", 6, 50, seed=6)
    series[4] = 3 * series[1] + 7
    assert [row[:3] for row in assert_exact(series, (1, 1), tau=1)] == [
        ((1,), (4,), pytest.approx(1))
    ]


def test_ties_at_the_last_place_go_to_fewer_members_then_lower_positions():
    series = np.tile(made_up("noise", 1, 20, seed=7), (40, 1))
    found = rows_found(series, pattern=(1, 3), top_k=41)
    assert [row[:2] for row in found] == [((0,), (b,)) for b in range(1, 40)] + [
        ((1,), (2,)),
        ((1,), (3,)),
    ]


def test_a_side_that_cancels_has_no_score_but_one_that_nearly_does_has():
    a, b = made_up("noise", 2, 50, seed=8)
    assert ((2,), (0, 1)) not in [
        row[:2] for row in assert_exact(np.array([a, -a, b]), (1, 2), tau=-1)
    ]
    for pattern, series in (
        ((1, 2), [a, 1e-3 * b - a, b]),
        ((2, 2), [a, 1e-3 * b - a, b, b + a / 9]),
    ):
        found = assert_exact(np.array(series), pattern, tau=0.9, min_size=sum(pattern))
        assert any((0, 1) in row[:2] for row in found)


@pytest.mark.parametrize("measure", ["pearson", "euclidean"])
def test_looking_ahead_and_the_tied_form_lose_nothing(measure, flattenings, monkeypatch):
    chosen = []

    def quickest(growers, *_):
        chosen.extend([growers[1].setting.tied] * (growers[1].form.n_right > 2))
        return growers[1]

    monkeypatch.setattr(quadratic_grower, "_quickest", quickest)

    @given(data=st.data())
    def check(data):
        series = data.draw(tables(most=9))
        _, query, oracle = data.draw(queries(measure, series))
        pattern = data.draw(st.sampled_from([(1, 3), (1, 4), (2, 3)]))
        assert_exact(series, pattern, ["anchors"], oracle, **query)

    check()
    assert measure != "pearson" or (chosen and all(chosen))


@pytest.mark.parametrize("kind", ["factors", "walks", "near twins", "counts"])
@pytest.mark.parametrize("tied", [True, False])
@pytest.mark.parametrize(
    ("pattern", "count", "signed"), [((1, 3), 50, False), ((1, 4), 24, False), ((3, 3), 10, True)]
)
def test_each_form_gives_the_rows_of_clusters(
    monkeypatch, flattenings, kind, tied, pattern, count, signed
):
    series = made_up(kind, count, 30, seed=9)
    monkeypatch.setattr(quadratic_grower, "_quickest", lambda growers, *_: growers[2 - tied])
    # A table with room for only a few rows.
    monkeypatch.setattr(lookahead, "_TABLE_BYTES", 256 * 20)
    query = {"pattern": pattern, "min_size": sum(pattern), "signed": signed}
    best = rows_found(series, top_k=300, strategy="clusters", **query)
    assert rows_found(series, tau=best[-1][2], **query)[:300] == best
    assert flattenings


@pytest.mark.parametrize("measure", ["pearson", "multipole"])
def test_a_jump_that_nothing_makes_needs_no_search_of_low_scores(measure):
    series = 3 * made_up("noise", 1, 200, seed=1) + made_up("noise", 30, 200, seed=2)
    found = detect(series.T, measure=measure, min_jump=0.1, min_size=3)
    assert (len(found), found.stats["strategy"]) == (0, "anchors")


@given(
    series=tables(most=7),
    size=st.integers(2, 4),
    signed=st.booleans(),
    query=st.sampled_from([{"top_k": 3}, {"tau": 0}, {"tau": 0.9}, {"top_k": 9, "min_size": 3}]),
    jump=st.sampled_from([0.001, 0.05, 0.3, 1, 1.5]),
    target=st.booleans(),
)
def test_right_sides_first_lose_no_jump(series, size, signed, query, jump, target):
    query = query | {"min_jump": jump, "signed": signed} | ({"target": "s1"} if target else {})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(JumpWalk, "cost", lambda *_: 0)
        patch.setattr("codep_cli.search.problem.JUMPS_FROM", 0)
        assert_exact(series, (1, size), ["anchors"], {"targets": [1] * target}, **query)


@pytest.mark.parametrize("kind", ["noise", "factors", "walks", "totals"])
@pytest.mark.parametrize("measure", ["pearson", "euclidean", "multipole", "r2"])
def test_floors_that_are_tried_on_some_roots_lose_nothing(measure, kind):
    series, query = made_up(kind, 280, 30, seed=5), {"min_jump": 0.02, "min_size": 3}
    best = rows_found(series, measure=measure, top_k=40, **query)
    every = rows_found(series, measure=measure, tau=best[-1][2] if len(best) == 40 else 0, **query)
    assert best == every[:40]


@pytest.mark.parametrize("measure", ["pearson", "euclidean"])
def test_ties_among_copies_go_by_position(measure):
    series = made_up("noise", 12, 20, seed=6)
    series[3:] = series[3]
    assert_exact(series, (1, 3), measure=measure, min_size=4, top_k=70)


@pytest.mark.parametrize("signed", [False, True])
def test_products_about_the_middle_keep_within_their_errors(signed):
    units = unit_vectors(made_up("totals", 60, 3000, seed=7))
    made = spaces.Spaces(units, Resources.of(), signed=signed, units=True)
    errors, missed = made.product_errors(), np.abs(made.plain.pairs - made.vectors @ made.vectors.T)
    assert (missed <= errors + errors[:, None]).all()
    assert np.median(errors) < made.usual_error / 100
