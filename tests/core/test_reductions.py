"""The reductions equal NumPy's."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jaxreg._core.reductions import peak
from jaxreg._core.sums import total

TERMS = np.random.default_rng(0).uniform(size=(100, 40))


def test_a_total_equals_numpys_on_both_axes_and_keeps_nan():
    @jax.jit
    def reduced(terms):
        return total(terms), total(terms, 1)

    for terms in (TERMS, np.where(TERMS[7, 0] == TERMS, np.nan, TERMS)):
        expected = terms.sum(0), terms.sum(1)
        for ours, theirs in zip(reduced(terms), expected, strict=True):
            assert_allclose(ours, theirs, rtol=1e-14)


def test_a_long_total_in_float32_does_not_drift_and_has_slope_one():
    terms = np.full(100_000, 0.1, np.float32)
    value, slope = jax.jit(jax.value_and_grad(total))(terms)
    assert_allclose(value, 10_000, rtol=1e-6)
    assert np.cumsum(terms)[-1] != pytest.approx(10_000, rel=1e-4)
    assert_array_equal(slope, 1)


@pytest.mark.parametrize("length", [5, 100])
def test_peak_misses_no_entry(length):
    marked = np.eye(length + 1, length, dtype=bool)
    assert jax.vmap(peak)(np.where(marked, 2.0, -1.0)).tolist() == [2] * length + [0]
    assert jax.vmap(peak)(np.where(marked, np.nan, 1.0)).tolist() == [np.inf] * length + [1]
