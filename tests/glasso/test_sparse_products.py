import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from jaxreg._glasso.sparse_product import pattern_of, sandwicher, sparse_times

ORDER = 150


@jax.jit
def both_products(matrix, dense):
    return sparse_times(matrix, pattern_of(matrix != 0), dense), sandwicher(matrix)(dense)


# Lists hold up to 24 non-zeros a row at this order; a fuller row takes the dense route.
@pytest.mark.parametrize("fullest", [0, 1, 8, 9, 24, 25, ORDER])
def test_products_are_exact_however_full_the_fullest_row(fullest):
    rng = np.random.default_rng(fullest)
    matrix, dense = np.zeros((ORDER, ORDER)), rng.standard_normal((ORDER, ORDER))
    hub = np.r_[ORDER - 1, rng.permutation(ORDER - 1)][:fullest]
    matrix[-1, hub] = matrix[hub, -1] = rng.standard_normal(fullest)
    matrix[hub, hub] = 2
    product, sandwich = both_products(matrix, dense)
    assert_allclose(product, matrix @ dense, atol=1e-12)
    assert_allclose(sandwich, matrix @ dense @ matrix, atol=1e-11)


def test_listing_the_non_zeros_takes_memory_in_proportion_to_the_matrix():
    support = jax.ShapeDtypeStruct((10_000, 10_000), bool)
    memory = jax.jit(pattern_of).lower(support).compile().memory_analysis()
    assert memory.temp_size_in_bytes < 4 * 4 * support.size
