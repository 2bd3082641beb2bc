"""Every layout, on a source made from a plain array, against plain loops over that array."""

from itertools import combinations

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.spatial.distance import pdist, squareform

from codep_cli import DataError
from codep_cli.pairs.layout import LINKAGE_METHODS, PairLayout
from codep_cli.pairs.lists.against import Against
from codep_cli.pairs.output import Budget, arrange
from codep_cli.pairs.source import PairSource
from codep_cli.runtime.blocks import ignore_progress

AMPLE = Budget(threads=2, sorting_bytes=1e9)


def source_of(values, side=3, against=(), **traits):
    count, names = len(values), [f"s{i}" for i in range(len(values))]
    traits["against"] = chosen = Against.of([names[i] for i in against], names)
    order = chosen.order if chosen else np.arange(count)
    shared = np.add.outer(order, order).astype(np.int32)
    # What is below the diagonal must never be read.
    upper = np.where(np.tri(count, k=-1), -99, values[np.ix_(order, order)])

    def cells(rows, columns):
        return upper[rows, columns].copy(), shared[rows, columns]

    return PairSource([names[i] for i in order], "score", cells, side, 0, **traits)


def table(source, budget=AMPLE, **layout):
    frames = arrange(source, PairLayout(**layout), budget, ignore_progress).frames
    assert pl.concat(frames()).equals(pl.concat(frames()))
    return pl.concat(frames())


def rows_of(values, pairs):
    return [
        (f"s{i}", f"s{j}", None if np.isnan(values[i, j]) else values[i, j], i + j)
        for i, j in pairs
    ]


@st.composite
def squares(draw):
    """With ties, ties but for the last bit, and empty cells."""
    count = draw(st.integers(2, 9))
    value = st.sampled_from([-0.5, 0, 0.3, 0.1 + 0.2, 0.3 + 1e-11, 0.7, 1e300, np.nan])
    size = count * (count - 1) // 2
    return squareform(np.array(draw(st.lists(value, min_size=size, max_size=size)), float))


@given(squares(), st.integers(1, 10))
def test_square_and_long(values, side):
    source = source_of(values, side)
    np.testing.assert_array_equal(table(source).drop("name").to_numpy(), values)
    assert table(source, AMPLE._replace(by_strips=True)).equals(table(source))
    assert table(source, long=True).rows() == rows_of(values, combinations(range(len(values)), 2))


@given(
    squares(),
    st.integers(1, 4),
    st.booleans(),
    st.sampled_from([None, 1, 2, 5, 100]),
    st.sampled_from([None, 0, 0.3, 2]),
    st.sampled_from([None, 0, 1]),
    st.sampled_from([1, 600, 1e9]),
    st.booleans(),
)
def test_the_closest_pairs(values, side, largest_first, top_k, tau, against, room, any_size):
    pairs = list(combinations(range(len(values)), 2))
    if against is not None:
        pairs = [(against, other) for other in range(len(values)) if other != against]
    if top_k or tau is not None:
        sign = -1 if largest_first else 1
        key = {pair: sign * round(float(values[pair]), 12) for pair in pairs}
        bar = np.inf if tau is None else sign * tau
        pairs = sorted((pair for pair in pairs if key[pair] <= bar), key=key.get)[:top_k]
    chosen = [] if against is None else [against]
    source = source_of(values, side, chosen, largest_first=largest_first, any_size=any_size)
    name = None if against is None else f"s{against}"
    found = table(source, Budget(2, room), long=True, top_k=top_k, tau=tau, against=name)
    assert found.rows() == rows_of(values, pairs)


@given(squares(), st.integers(1, 4), st.data())
def test_several_against_the_rest(values, side, data):
    items = range(len(values))
    chosen = data.draw(st.lists(st.sampled_from(items), min_size=1, unique=True))
    pairs = [(a, b) for at, a in enumerate(chosen) for b in items if b not in chosen[: at + 1]]
    source, names = source_of(values, side, chosen), [f"s{i}" for i in chosen]
    assert table(source, against=names).rows() == rows_of(values, pairs)
    scan = arrange(source, PairLayout(against=names, top_k=1), AMPLE, ignore_progress).scan
    assert scan.tally.pairs == len(pairs)


@given(squares(), st.integers(1, 4), st.booleans(), st.integers(1, 9), st.sampled_from([[], [1]]))
def test_neighbours(values, side, largest_first, count, chosen):
    expected, sign = [], -1 if largest_first else 1
    for a in chosen or range(len(values)):
        others = [b for b in range(len(values)) if b != a and not np.isnan(values[a, b])]
        others.sort(key=lambda b: sign * round(float(values[a, b]), 12))
        ranked = enumerate(others[:count], 1)
        expected += [(f"s{a}", rank, f"s{b}", values[a, b], a + b) for rank, b in ranked]
    found = table(source_of(values, side, chosen, largest_first=largest_first), neighbours=count)
    assert found.columns == ["name", "rank", "neighbour", "value", "n"]
    assert found.rows() == expected


@given(squares())
def test_empty_pairs_are_counted_by_cause(values):
    source = source_of(values, min_shared=5)
    scan = arrange(source, PairLayout(top_k=1), AMPLE, ignore_progress).scan
    pairs = list(combinations(range(len(values)), 2))
    empty = [i + j < 5 for i, j in pairs if np.isnan(values[i, j])]
    assert scan.tally == (len(pairs), sum(empty), len(empty) - sum(empty))


@pytest.mark.parametrize("method", LINKAGE_METHODS)
def test_the_tree_is_scipys_and_orders_the_output(method):
    distances = pdist(np.random.default_rng(0).normal(size=(70, 3)))
    values, expected = squareform(distances), linkage(distances, method)
    source, layout = source_of(values, 16), {"order": "cluster", "linkage_method": method}
    frames, _, _, tree, *_ = arrange(source, PairLayout(**layout), AMPLE, ignore_progress)
    frames = frames()
    np.testing.assert_array_equal(tree.linkage, expected)
    order = leaves_list(expected)
    assert frames[0].columns[1:] == frames[0]["name"].to_list() == [f"s{i}" for i in order]
    np.testing.assert_array_equal(frames[0][:, 1:].to_numpy(), values[np.ix_(order, order)])
    assert table(source, long=True, **layout).rows() == rows_of(values, combinations(order, 2))


def test_the_emptiest_items_stay_out_of_the_tree_and_come_last(caplog):
    values = squareform(pdist(np.arange(6.0)[:, None] ** 2))
    values[0, [2, 3]] = values[[2, 3], 0] = values[4, 5] = values[5, 4] = np.nan
    assert table(source_of(values), order="cluster")["name"].to_list()[4:] == ["s0", "s5"]
    assert "s0, s5" in caplog.text


def test_a_square_without_a_pair_has_no_tree():
    with pytest.raises(DataError, match="nothing to cluster"):
        table(source_of(np.full((3, 3), np.nan)), order="cluster")
