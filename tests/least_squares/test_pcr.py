import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jaxreg import Status, ols, pcr
from tests import reference
from tests.problems import BASE_X as X
from tests.problems import BASE_Y as Y
from tests.problems import WIDE_X, WIDE_Y, assert_derivative_matches_differences


def with_singular_values(X, values):
    U, _, Vt = np.linalg.svd(X - X.mean(0), full_matrices=False)
    return U[:, : len(values)] * values @ Vt[: len(values)]


def by_svd(X, y, k):
    U, d, Vt = np.linalg.svd(X, full_matrices=False)
    return Vt[:k].T @ (y @ U[:, :k] / d[:k])


@pytest.mark.parametrize("spec", reference.files("pcr"))
def test_matches_r(spec):
    X, y = reference.design(spec)
    for case in spec["cases"]:
        fit, answer = pcr(X, y, case["params"]["n_components"]), case["answer"]
        assert_allclose(fit.coef, answer["coef"], atol=1e-9 * np.abs(answer["coef"]).max())
        assert_allclose(fit.intercept, answer["intercept"])


@pytest.mark.parametrize("scales", [np.ones(5), np.array([1e8, 1, 1, 1, 1e-8])])
def test_all_components_give_least_squares(scales):
    assert_allclose(pcr(X * scales, Y, 5).coef * scales, ols(X, Y).coef)


def test_each_number_of_components_under_vmap():
    fits = jax.vmap(lambda k: pcr(WIDE_X, WIDE_Y, k))(np.arange(-1, 22))
    coef = np.asarray(fits.coef)
    for k in range(20):
        assert_allclose(coef[k + 1], by_svd(WIDE_X - WIDE_X.mean(0), WIDE_Y, k), atol=1e-12)
    assert_array_equal(coef[21], coef[20])
    assert fits.info.status.tolist() == [Status.INVALID_INPUT, *[0] * 21, Status.INVALID_INPUT]
    assert np.isnan(coef[[0, 22]]).all()


def test_whole_weights_repeat_rows_and_standardising_keeps_the_units():
    counts = np.arange(50) % 3
    design = np.column_stack([X[:, :4] * [1, 10, 100, 1e7], np.full(50, 0.1)])
    repeated, y = design[:, :4].repeat(counts, axis=0), Y.repeat(counts)
    slopes = by_svd((repeated - repeated.mean(0)) / repeated.std(0), y, 2) / repeated.std(0)
    fit = pcr(design, Y, 2, weights=counts, standardize=True)
    assert_allclose(fit.coef, [*slopes, 0])
    assert_allclose(fit.intercept, y.mean() - repeated.mean(0) @ slopes)


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match=r"n_components must be from 0 to min\(n, p\) = 5"):
        pcr(X, Y, 6)
    with pytest.raises(TypeError, match="n_components must be an integer"):
        pcr(X, Y, 0.9)
    with pytest.raises(ValueError, match="X must be finite"):
        pcr(np.where(X > 2, np.inf, X), Y, 2)


def test_float32(float32):
    expected = by_svd(X - X.mean(0), Y, 3)
    for size in (1.0, 1e20, 1e-25):
        assert_allclose(
            pcr(np.float32(X * size), np.float32(Y), 3).coef * size, expected, atol=3e-5
        )


@pytest.mark.slow
def test_second_derivatives_with_ties_on_each_side_of_the_cut():
    def value_and_slope(X, y, weights):
        def coef(X):
            return pcr(X, y, 2, weights=weights).coef

        return jax.numpy.hstack(jax.jvp(coef, (X,), (WIDE_X[8:14, :7],)))

    tied = with_singular_values(WIDE_X[:6, :7], [3, 3, 1, 1])
    assert_derivative_matches_differences(value_and_slope, tied, WIDE_Y[:6], np.ones(6))


def test_gradient_at_zero_weights_and_across_a_tie():
    def total(X, weights):
        return pcr(X, Y, 2, weights=weights).coef.sum()

    both = jax.jit(jax.value_and_grad(total, (0, 1)))
    weights, last = np.where(np.arange(50) < 30, 1.0, 0.0), np.eye(50)[49]
    design = X * [1, 1, 1, 0, 0]
    value, (_, slopes) = both(design, weights)
    assert_allclose(slopes[49], (both(design, weights + 1e-7 * last)[0] - value) / 1e-7, rtol=1e-5)

    value, (slopes, _) = both(with_singular_values(X, [4, 2, 2, 1, 1]), np.ones(50))
    assert np.isfinite(value)
    assert np.isnan(slopes).all()
