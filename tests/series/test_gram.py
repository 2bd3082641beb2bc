import numpy as np
import pytest

from codep_cli.series.gram import gram, gram_error


@pytest.mark.parametrize("shape", [(1, 3), (800, 50), (5, 9000)])
def test_products_are_symmetric_within_their_error_and_the_same_on_any_threads(shape):
    vectors = np.random.default_rng(0).random(shape)
    products = gram(vectors, np.float32, threads=1)
    lengths = np.linalg.norm(vectors, axis=1)
    allowed = gram_error(shape[1], np.float32) * np.outer(lengths, lengths)
    assert (np.abs(products - vectors @ vectors.T) <= allowed).all()
    assert np.array_equal(products, products.T)
    assert np.array_equal(products, gram(vectors, np.float32, threads=3))
