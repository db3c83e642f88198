import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from jaxreg._glasso.sparse_product import (
    SPARSE_ORDER,
    blank_pattern,
    congruence_by,
    pattern_of,
    sparse_times,
)

# Not a whole number of words, so that the masks are padded.
ORDER = SPARSE_ORDER + 22
# The most non-zeros that a row's list holds. A fuller row takes the dense route.
ROOM = blank_pattern(ORDER).columns[..., 0].size


@jax.jit
def both_products(matrix, dense):
    return sparse_times(matrix, pattern_of(matrix != 0), dense), congruence_by(matrix)(dense)


@pytest.mark.parametrize("fullest", [0, 1, 8, 9, ROOM, ROOM + 1, ORDER])
def test_products_are_exact_however_full_the_fullest_row(fullest):
    rng = np.random.default_rng(fullest)
    matrix, dense = np.zeros((ORDER, ORDER)), rng.standard_normal((ORDER, ORDER))
    hub = np.r_[ORDER - 1, rng.permutation(ORDER - 1)][:fullest]
    matrix[-1, hub] = matrix[hub, -1] = rng.standard_normal(fullest)
    matrix[hub, hub] = 2
    product, congruence = both_products(matrix, dense)
    assert_allclose(product, matrix @ dense, atol=1e-12)
    assert_allclose(congruence, matrix @ dense @ matrix, atol=1e-11)


def test_listing_the_non_zeros_takes_memory_in_proportion_to_the_matrix():
    support = jax.ShapeDtypeStruct((10_000, 10_000), bool)
    memory = jax.jit(pattern_of).lower(support).compile().memory_analysis()
    assert memory.temp_size_in_bytes < 4 * 4 * support.size
