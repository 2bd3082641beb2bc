import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from codep_cli import UsageError, optimal_bins
from codep_cli.series.bins import bin_codes


def codes_of(values, bins):
    return bin_codes(np.array([values], float), bins)[0].tolist()


@given(
    st.lists(st.integers(-40, 40), min_size=2, max_size=40),
    st.sampled_from([0.1, 0.01, 1 / 3, 1.0, 1e200, 1e-200, 5e-324, 2**-52]),
    st.sampled_from([0.0, 1.0, -7.3]),
    st.sampled_from([2, 3, 4, 7, 10, 20, 255, 256, 300]),
)
def test_codes_follow_numpys_edges(steps, step, offset, bins):
    values = np.array(steps) * step + offset
    edges = np.linspace(values.min(), values.max(), bins + 1)
    assume((np.diff(edges) > 0).all())
    expected = np.minimum(np.searchsorted(edges, values, side="right") - 1, bins - 1)
    assert codes_of(values, bins) == expected.tolist()


@pytest.mark.parametrize(
    ("values", "bins", "expected"),
    [
        ([0.2, 0.3, 0.4, 0.6], 4, [0, 1, 2, 3]),
        ([0.3, 0.30000000000000004], 5, [0, 4]),
        ([-1.7e308, 1e307, 1.7e308], 4, [0, 2, 3]),
        ([0, 5e-324, 1e-323], 10, [0, 5, 9]),
        ([1, np.nan, 3], 2, [0, 2, 1]),
        ([1, np.nan, 3], 256, [0, 256, 255]),
        ([7, 7, np.nan], 3, [0, 0, 3]),
        ([np.nan, np.nan], 3, [3, 3]),
    ],
)
def test_awkward_ranges_and_gaps(values, bins, expected):
    assert codes_of(values, bins) == expected


@pytest.mark.parametrize(
    ("corr", "bins"), [(None, 15), (0.9, 13), (-0.9, 13), (0, 9), (1, 15), (-0.99995, 15)]
)
def test_optimal_bins(corr, bins):
    assert optimal_bins(1000, corr) == bins


@pytest.mark.parametrize("arguments", [(1,), (10.5,), (100, 1.5), (100, float("nan"))])
def test_optimal_bins_refuses_nonsense(arguments):
    with pytest.raises(UsageError):
        optimal_bins(*arguments)
