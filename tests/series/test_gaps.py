from itertools import groupby

import numpy as np
import pytest

from codep_cli import DataError
from codep_cli.series.gaps import Preparation, _carried, block_of
from codep_cli.series.split import Split
from codep_cli.series.table import SeriesTable
from codep_cli.series.transforms import parse_transforms


def block(gaps, transform=None, **how):
    """Of four series of squares, 20 rows long, with gaps at these places."""
    values = (np.arange(20.0) + np.arange(1, 5)[:, None]) ** 2
    for place in gaps:
        values[place] = np.nan
    table = SeriesTable(tuple("abcd"), values, np.arange(20), np.arange(4), "in.csv")
    transforms = parse_transforms(transform)
    block = block_of(table, Preparation(transforms, **how))
    return Split.at(block, block.n_rows, transforms).searched


def test_auto_bridges_five_gaps_but_not_six_and_only_for_a_transform_over_time():
    gaps = [np.s_[0, 3:8], np.s_[1, 3:9]]
    kept = block(gaps, "diff")
    assert kept.names == ("a", "c", "d")
    assert kept.values[0, 1:9].tolist() == [5, 0, 0, 0, 0, 0, 72, 19]
    assert [(o.kind, o.names) for o in kept.omissions] == [("filled", ["a"]), ("series", ["b"])]
    assert block(gaps).names == ("c", "d")


def test_auto_drops_a_row_that_most_series_lack():
    kept = block([np.s_[:3, 5], np.s_[:2, 9]])
    assert kept.names == ("c", "d")
    assert 5 not in kept.index
    assert 9 in kept.index


def test_no_return_spans_a_gap():
    kept = block([(0, 5)], "diff", missing="drop-rows")
    assert kept.index[3:5].tolist() == [4, 7]
    assert kept.values[0, 3:5].tolist() == [9, 15]


def test_the_other_policies():
    assert block([np.s_[1, 2:15], (2, 0)], missing="ffill").names == ("a", "b", "d")
    assert block([np.s_[:2, 5]], "diff", missing="drop-series").names == ("c", "d")
    with pytest.raises(DataError, match="'b' has a gap at row 7"):
        block([(1, 7)], missing="error")


def test_too_little_left_says_what_the_other_policies_keep():
    with pytest.raises(
        DataError, match=r"keeps 1 series.*drop-rows would keep 4 series by 17 rows"
    ):
        block([(0, 1), (1, 2), (2, 3)], missing="drop-series")


def test_auto_gives_up_rows_where_it_would_lose_most_of_the_series():
    assert block([(0, 1), (1, 2), (2, 3)]).values.shape == (4, 17)


def test_the_block_is_cut_after_gaps_and_before_whole_series_transforms():
    kept = block([(0, 0)], ["rank", "diff"], n_vectors=2, n_dimensions=4, partition=2)
    assert (kept.names, kept.positions.tolist()) == (("b", "c"), [1, 2])
    assert (kept.index.tolist(), kept.values[0].tolist()) == ([9, 10, 11, 12], [1, 2, 3, 4])
    with pytest.raises(DataError, match="20 rows make 2 of 8"):
        block([], n_dimensions=8, partition=2)


@pytest.mark.parametrize("longest", [1, 5, 30])
def test_carrying_equals_a_walk_along_each_series(longest):
    values = np.random.default_rng(longest).normal(size=(200, 30))
    values[np.random.default_rng(0).random(values.shape) < np.linspace(0, 1, 200)[:, None]] = np.nan
    expected = values.copy()
    for series in expected:
        row = 0
        for is_gap, run in groupby(np.isnan(series).tolist()):
            length = len(list(run))
            if is_gap and row and length <= longest:
                series[row : row + length] = series[row - 1]
            row += length
    names = tuple(map(str, range(200)))
    found = _carried(SeriesTable(names, values, np.arange(30), np.arange(200), "x"), longest)
    np.testing.assert_array_equal(found.values, expected)
    changed = np.flatnonzero((np.isnan(values) != np.isnan(expected)).any(axis=1))
    assert found.omissions[0].names == [names[i] for i in changed]
