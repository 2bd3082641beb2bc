"""The fast paths against the definitions, and against SciPy at sizes that the oracle cannot do."""

from itertools import combinations, combinations_with_replacement
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.spatial.distance import squareform

from codep_cli import matrix, pairwise
from codep_cli.pairs.measures.table import MEASURES
from tests.oracle import measures as oracle

# A t statistic has no bound to measure errors by, so test_cointegration.py has its own.
BOUNDED = [name for name in MEASURES if not MEASURES[name].for_levels]
NAMES = [*BOUNDED, "gerber:0.9", "lower-tail:0.3"]


def square(series, name, **options):
    return (
        matrix(np.array(series).T, measure=name, min_rows=2, **options)
        .to_numpy()[:, 1:]
        .astype(float)
    )


def assert_as_defined(series, name, **options):
    found = square(series, name, **options)
    for i, j in combinations_with_replacement(range(len(series)), 2):
        expected = oracle.cell(name, series[i], series[j], **options)
        # A root near 0 magnifies the last bit of what is under it.
        slack = 1e-7 if name == "dcor" and expected < 1e-3 else 1e-12
        assert found[i, j] == pytest.approx(expected, abs=slack, nan_ok=True), (i, j)
    np.testing.assert_array_equal(found, found.T)


@st.composite
def small_tables(draw):
    """Short series with ties and gaps, at awkward scales and offsets."""
    rows = draw(st.integers(2, 12))
    value = st.one_of(
        st.integers(-3, 3), st.integers(-999, 999), *[st.just(np.nan)] * draw(st.booleans())
    )
    forms = st.sampled_from([(1, 0), (0.37, 0), (1e200, 0), (1e-200, 0), (1, 1e9)])
    series = [np.arange(rows, dtype=float)]
    for _ in range(3):
        scale, offset = draw(forms)
        series.append(
            np.array(draw(st.lists(value, min_size=rows, max_size=rows))) * scale + offset
        )
    return series


def returns_with_gaps(count, rows, seed=0):
    random = np.random.default_rng(seed)
    series = np.round(random.standard_t(3, (count, rows)) + random.standard_t(3, rows), 1)
    series[1::3][random.random(series[1::3].shape) < 0.2] = np.nan
    series[2::3, : rows // 3] = np.nan
    return series


@pytest.mark.parametrize("name", NAMES)
@settings(max_examples=settings.default.max_examples // 4)
@given(small_tables())
def test_small_tables(name, series):
    assert_as_defined(series, name, seed=3)


@pytest.mark.parametrize("name", ["kendall", "dcor", "dcor2-corrected"])
@settings(max_examples=settings.default.max_examples // 4)
@given(small_tables())
def test_small_tables_by_products_of_row_pairs(name, series):
    with patch.multiple("codep_cli.pairs.measures.row_pairs", _FEWEST_SERIES=1, _PAIRS_AT_ONCE=7):
        assert_as_defined(series, name)


@pytest.mark.parametrize("name", NAMES)
def test_longer_series(name):
    series = returns_with_gaps(5, 45)
    series[4] = np.where(np.isnan(series[1]), np.nan, series[3])  # two with the same gaps
    assert_as_defined(series, name)


@pytest.mark.parametrize("name", ["pearson", "spearman", "gerber", "lower-tail"])
def test_products_in_stretches(name):
    series = returns_with_gaps(4, 45)
    with (
        patch.multiple(
            "codep_cli.pairs.measures.pearson", _MOST_ROWS_HELD=8, STRETCH=8, _CELLS_AT_ONCE=8
        ),
        patch("codep_cli.pairs.measures.scorer.STRETCH", 8),
    ):
        assert_as_defined(series, name)


def test_a_value_on_the_gerber_bar_of_the_shared_rows_is_marked():
    x = np.array([1, -1, 1, -1, 1, -1, 1, -1, 4, -4, 0.3])  # σ is 2 without the last
    assert_as_defined([x, [3, 2, -1, 0, 5, -4, 1, 1, 2, -2, np.nan]], "gerber")


@pytest.mark.parametrize("bins", [2, 5, 6, 300])
def test_fixed_bins_with_few_and_with_many_cells(bins):
    assert_as_defined(returns_with_gaps(4, 45), "nvi", bins=bins)


@pytest.mark.parametrize("name", NAMES)
def test_rows_outside_a_pair_do_not_count(name):
    x, y = np.random.default_rng(1).normal(size=(2, 15))
    wild, both_ways, y[[0, 7]] = x.copy(), x.copy(), np.nan
    wild[7], both_ways[[0, 7]] = 1e200, (-1e9, 1e9)
    found = square([y, x, wild, both_ways], name)[0, 1:]
    assert found == pytest.approx([oracle.cell(name, y, x)] * 3, abs=1e-12)


@pytest.mark.parametrize("name", ["angular", "absolute-angular", "squared-angular"])
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("gaps", [0, 3])
def test_nearly_equal_series_keep_their_digits(name, sign, gaps):
    x, noise = np.random.default_rng(2).normal(size=(2, 50))
    y = sign * x + 1e-9 * noise
    y[:gaps] = np.nan
    assert square([x, y], name)[0, 1] == pytest.approx(oracle.measure(name, x, y), rel=1e-6, abs=0)


def test_a_lone_outlier_does_not_swamp_the_corrected_dcor():
    x, y = np.random.default_rng(3).normal(size=(2, 20))
    x[4], y[9] = 1e15, -1e200
    assert_as_defined([x, y], "dcor2-corrected")


@pytest.mark.parametrize("name", MEASURES)
def test_a_cell_equals_pairwise_across_blocks(name, monkeypatch):
    series = returns_with_gaps(7, 80)
    monkeypatch.setattr("codep_cli.pairs.measures.blocks.block_side", lambda *_: 3)
    found = square(series, name, threads=2)
    np.testing.assert_array_equal(found, square(series, name, threads=1))
    for i, j in combinations(range(7), 2):
        directions = [[i, j], [j, i]] if name == "xi" else [[i, j]]
        expected = max(pairwise(series[two].T, measure=name)["value"][0] for two in directions)
        assert found[i, j] == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("rows", [257, 4096, 4097, 70_000])
def test_scipy_agrees(rows):
    random = np.random.default_rng(rows)
    x = random.normal(size=rows)
    y = np.round(x * np.abs(x) + random.normal(size=rows), 1)
    names = ["pearson", "spearman", "kendall", "xi", "mi"]
    found = pairwise(np.c_[x, y], measure=names)
    counts = np.histogram2d(x, y, found["bins"][-1])[0]
    entropies = [stats.entropy(part) for part in (counts.sum(0), counts.sum(1), counts.ravel())]
    peers = (stats.pearsonr, stats.spearmanr, stats.kendalltau, stats.chatterjeexi)
    expected = [*(peer(x, y).statistic for peer in peers), np.dot(entropies, [1, 1, -1])]
    assert found["value"].to_list() == pytest.approx(expected, abs=1e-12)


def test_dcor_on_a_deeper_tree():
    """Repeating every row changes no V-statistic, so a short pair is the oracle of a long one."""
    pair = np.random.default_rng(4).normal(size=(30, 2))
    found = pairwise(np.tile(pair, (700, 1)), measure="dcor")["value"][0]
    assert found == pytest.approx(oracle.measure("dcor", *pair.T), abs=1e-11)


@pytest.mark.parametrize("name", [name for name in MEASURES if MEASURES[name].kind == "distance"])
def test_distances_are_metrics(name):
    random = np.random.default_rng(5)
    series = random.normal(size=(25, 3)) @ random.normal(size=(3, 200))
    found = square(series, name, bins="shared")
    assert squareform(found).min() > 0
    assert (found[:, None, :] <= found[:, :, None] + found[None] + 1e-12).all()


@pytest.mark.parametrize("digits", [0, 3])
def test_ranks_of_few_values_and_of_many_after_them(digits):
    series = np.round(np.random.default_rng(6).normal(size=(3, 90)), digits)
    series[0] = np.round(series[0])
    assert_as_defined(series, "spearman")


@pytest.mark.parametrize("name", ["gerber", "lower-tail:0.3"])
@pytest.mark.parametrize("rows", [63, 64, 65, 200])
def test_marks_that_span_several_words(name, rows):
    assert_as_defined(np.random.default_rng(rows).normal(size=(3, rows)), name)
