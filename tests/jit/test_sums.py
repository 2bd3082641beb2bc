"""Sums in a fixed order are right, and the same to the bit compiled and in NumPy."""

import math

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from codep_cli.jit import dot
from codep_cli.search.scores.products import Products, _fresh_product
from codep_cli.series.standardise import deviations


@given(st.integers(1, 300), st.integers(0, 99), st.integers(0, 3), st.sampled_from("CF"))
def test_a_product(count, seed, offset, order):
    random = np.random.default_rng(seed)
    cells = random.standard_normal(2 * count + offset) * 10.0 ** random.integers(-9, 9)
    x, y = vectors = cells[offset:].reshape((2, count), order=order)
    compiled = _fresh_product.compiled(Products(vectors, np.empty(0), False), 0, 1)
    assert compiled == dot(x, y)
    assert abs(compiled - math.fsum(x * y)) <= 1e-14 * np.abs(x * y).sum()


@given(st.lists(st.floats(allow_infinity=False) | st.just(np.nan), max_size=70))
def test_several_sums_with_gaps(values):
    with np.errstate(all="ignore"):
        interpreted = deviations.interpreted(np.array(values))
    np.testing.assert_equal(interpreted, deviations.compiled(np.array(values)))
