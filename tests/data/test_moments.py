import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jaxreg import Moments, moments
from tests.problems import BASE_X as X
from tests.problems import assert_derivative_matches_differences


def test_matches_numpy_with_divisor_n():
    found = moments(X)
    assert found.n == 50
    assert_allclose(found.mean, X.mean(0))
    assert_allclose(found.cov, np.cov(X.T, bias=True))
    assert_allclose(found.std, X.std(0))
    assert_allclose(found.corr, np.corrcoef(X.T))
    assert_array_equal(found.cov, found.cov.T)
    assert_array_equal(np.diag(found.corr), 1)


def test_an_offset_costs_only_the_rounding_of_the_data():
    assert_allclose(moments(X + 1e8).cov, np.cov(X.T, bias=True), atol=1e-8)


def test_a_constant_column_has_exactly_no_variance_and_no_correlation():
    found = moments(np.column_stack([X[:, :4], np.full(50, 0.1)]))
    assert_array_equal(found.cov[4], 0)
    assert_array_equal(found.corr[4], [0, 0, 0, 0, 1])
    assert_array_equal(moments(X[:1]).cov, 0)


@pytest.mark.parametrize(
    "table", [(40 * X).astype(np.int8), X > 0, pd.DataFrame(X).convert_dtypes()]
)
def test_integers_booleans_and_frames_equal_their_float_copies(table):
    assert_array_equal(moments(table).cov, moments(np.asarray(table, float)).cov)


def test_a_published_matrix_and_a_batch_have_correlations():
    assert_allclose(Moments(cov=[[4, 1], [1, 1]], n=10).corr, [[1, 0.5], [0.5, 1]])
    tables = np.stack([X, np.where(X > 2, np.nan, X), X**2])
    batch = jax.device_get(jax.vmap(moments)(tables))
    assert_allclose(batch[2].cov, np.cov(X.T**2, bias=True))
    assert_allclose(batch[::2].mean, [X.mean(0), (X**2).mean(0)])
    assert batch[2].n == 50
    with pytest.raises(TypeError, match="not a batch"):
        batch[2][0]
    corr = np.asarray(batch.corr)
    assert_allclose(corr[[0, 2]], [np.corrcoef(X.T), np.corrcoef(X.T**2)])
    assert np.isnan(corr[1]).all()


def test_float32_is_accurate_or_refuses(float32):
    shifted = np.float32(X + 1000)
    assert_allclose(moments(shifted).cov, np.cov(shifted.T, bias=True), atol=1e-6)
    for size in (1e20, 1e-25):
        with pytest.raises(ValueError, match=r"too large or small.*float64"):
            moments(np.float32(X * size))


def test_bad_arguments_are_named():
    for message, table in {
        "X must be finite": np.where(X > 2, np.inf, X),
        "must have shape": X[:, 0],
        "empty": X[:0],
        "pass X itself": np.zeros((2, 200_000)),
    }.items():
        with pytest.raises(ValueError, match=message):
            moments(table)


def test_derivative_of_the_correlations():
    assert_derivative_matches_differences(lambda X: moments(X).corr, X)


def test_whole_weights_repeat_rows_and_a_deleted_row_may_hold_anything():
    counts = np.arange(50) % 3
    found = moments(np.where(counts[:, None] > 0, X, [np.nan, np.inf, 1e300, 0, 0]), weights=counts)
    assert_allclose(found.cov, np.cov(X.T, fweights=counts, bias=True))
    assert_allclose(found.mean, np.average(X, axis=0, weights=counts))
    assert_array_equal(found.cov, found.cov.T)
    assert found.n == 33
    constant = np.where(counts[:, None] > 0, 0.1, X)
    assert_array_equal(moments(constant, weights=counts).cov, 0)
    with pytest.raises(ValueError, match=r"weights\[1\] is -1"):
        moments(X, weights=np.where(counts == 1, -1, counts))


def test_weights_under_transformations():
    counts = jax.numpy.arange(50.0) % 3
    assert jax.eval_shape(lambda X: moments(X, weights=counts), X).n == 33
    weights = np.stack([counts, -counts, 0 * counts])
    batch = jax.device_get(jax.vmap(lambda w: moments(X, weights=w))(weights))
    assert_allclose(batch.cov[0], np.cov(X.T, aweights=counts, bias=True))
    assert np.isnan(batch.cov[1:]).all()
    assert batch.n == 50
    assert_derivative_matches_differences(lambda X, w: moments(X, weights=w).cov, X, counts + 1)


def test_weights_in_float32_beside_an_offset(float32):
    shifted, weights = np.float32(X + 1000), np.float32(np.arange(50) % 3)
    expected = np.cov(shifted.T, aweights=weights, bias=True)
    assert_allclose(moments(shifted, weights=weights).cov, expected, atol=1e-6)
