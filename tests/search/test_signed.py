"""`--signed` against brute force."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.search.cases import assert_exact, made_up, rows_found, tables
from tests.search.test_exact import queries


@pytest.mark.parametrize("measure", ["pearson", "spearman"])
@settings(max_examples=settings().max_examples * 3 // 5)
@given(data=st.data())
def test_any_signed_query_on_awkward_series(measure, data):
    series = data.draw(tables(most=5))
    pattern, query, oracle = data.draw(queries(measure, series))
    assert_exact(series, pattern, oracle=oracle, signed=True, **query)


@pytest.mark.parametrize("kind", ["factors", "walks"])
@pytest.mark.parametrize(("pattern", "count"), [((1, 2), 14), ((2, 2), 8), ((1, 3), 8)])
def test_enough_series_for_a_tree(pattern, count, kind):
    series = made_up(kind, count, 12, seed=1)
    best = assert_exact(series, pattern, signed=True, top_k=60)
    assert rows_found(series, pattern=pattern, signed=True, tau=best[-1][2])[:60] == best


@pytest.mark.parametrize("kind", ["noise", "factors", "walks", "counts"])
@pytest.mark.parametrize(("pattern", "count"), [((1, 2), 120), ((1, 3), 30), ((2, 3), 13)])
def test_strategies_agree_past_the_reach_of_brute_force(pattern, count, kind):
    series = made_up(kind, count, 30, seed=2)
    query = {"pattern": pattern, "signed": True, "min_size": 3}
    best = rows_found(series, top_k=300, strategy="clusters", threads=1, **query)
    assert len({row[:2] for row in best}) == 300
    assert rows_found(series, top_k=300, threads=3, **query) == best
    everything = rows_found(series, tau=best[-1][2], **query)
    assert everything[:300] == best
    assert rows_found(series, tau=best[-1][2], progressive=True, **query) == everything
