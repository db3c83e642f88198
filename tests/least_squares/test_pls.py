import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import hadamard
from sklearn.cross_decomposition import PLSRegression

from jaxreg import ConvergenceWarning, Status, pls
from tests.problems import BASE_X as X
from tests.problems import BASE_Y as Y
from tests.problems import WIDE_X, WIDE_Y, assert_derivative_matches_differences

slow = pytest.mark.slow
over_counts = jax.jit(jax.vmap(pls, (None, None, 0)))


def spectra(noise):
    """Sixty mixtures of thirty overlapping bands, and the amount of the first."""
    rng = np.random.default_rng(0)
    bands = np.exp(-(((np.linspace(0, 1, 200) - rng.uniform(size=(30, 1))) / 0.08) ** 2))
    amounts = rng.uniform(size=(60, 30))
    X = amounts @ bands + noise * rng.standard_normal((60, 200))
    return X, amounts[:, 0] + 0.02 * rng.standard_normal(60)


def by_nipals(X, y, k, scale=False):
    return PLSRegression(k, scale=scale).fit(X, y).coef_.ravel()


def least_norm(X, y):
    return np.linalg.pinv(X - X.mean(0), 1e-10) @ (y - y.mean())


def assert_near(found, expected, tolerance):
    assert_allclose(found, expected, atol=tolerance * np.abs(expected).max(), rtol=0)


def test_collinear_spectra_match_scikit_learn_and_end_in_least_squares():
    X, y = spectra(1e-5)
    for counts in ([1, 5, 20, 25], [0, 36, 59, 500]):
        fits = jax.device_get(over_counts(X, y, np.array(counts)))
        assert fits.info.ok.all()
        for k, coef in zip(counts, fits.coef, strict=True):
            expected = 0 * coef if k == 0 else by_nipals(X, y, k) if k < 59 else least_norm(X, y)
            assert_near(coef, expected, 1e-8)
        assert_allclose(fits.intercept, y.mean() - fits.coef @ X.mean(0))


@slow
def test_collinear_spectra_in_float32(float32):
    X, y = (np.float32(values) for values in spectra(1e-3))
    for size in (1.0, 2.0**66, 2.0**-80):
        fits = jax.device_get(over_counts(X * size, y, np.arange(1, 21)))
        assert fits.info.ok.all()
        for k in (1, 10, 20):
            assert_near(fits.coef[k - 1] * size, by_nipals(np.float64(X), np.float64(y), k), 2e-3)


@slow
def test_components_that_float32_cannot_resolve_are_not_ok(float32):
    X, y = (np.float32(values) for values in spectra(1e-4))
    fits = jax.device_get(over_counts(X, y, np.arange(16, 36)))
    assert fits.info.ok[0]
    assert fits.info.status[-1] == Status.NOT_CONVERGED
    for k, fit in zip(range(16, 36), fits, strict=False):
        if fit.info.ok:
            exact = PLSRegression(k, scale=False).fit(np.float64(X), np.float64(y))
            errors = [np.mean((model.predict(X) - y) ** 2) for model in (fit, exact)]
            assert_allclose(*errors, rtol=2e-3)
    with pytest.warns(ConvergenceWarning, match="lower n_components, or standardize"):
        pls(WIDE_X[:, :10] * np.geomspace(1, 1e14, 10), WIDE_Y, 9)


def test_a_count_beyond_the_rank_gives_least_squares():
    dependent = np.c_[X[:, :3], X[:, 0] - X[:, 1], X[:, 2] + 100]
    for k in (3, 4, 5, 80):
        assert_near(pls(dependent, Y, k).coef, least_norm(dependent, Y), 1e-12)
    scales = np.array([1e8, 1, 1, 1, 1e-8])
    assert_allclose(pls(X * scales, Y, 5).coef * scales, least_norm(X, Y))


def test_whole_weights_repeat_rows_and_standardising_keeps_the_units():
    counts, design = np.arange(50) % 3, X * [1, 10, 100, 1e7, 1]
    expected = PLSRegression(2).fit(design.repeat(counts, axis=0), Y.repeat(counts))
    fit = pls(design, Y, 2, weights=counts, standardize=True)
    assert_allclose(fit.predict(design), expected.predict(design))


@slow
def test_without_an_intercept_nothing_is_centred_and_no_columns_leave_the_mean():
    mirrored = by_nipals(np.r_[X + 1, -X - 1], np.r_[Y, -Y], 2)
    assert_allclose(pls(X + 1, Y, 2, intercept=False).coef, mirrored)
    assert_allclose(pls(X[:, :0], Y, 1).intercept, Y.mean())


def test_a_vmap_over_counts_finds_the_components_once():
    program = jax.make_jaxpr(over_counts)(X, Y, np.arange(7)).pretty_print()
    # Five components of fifty rows, with no axis over the seven counts.
    assert "f64[5,50]" in program
    assert "f64[7,5,50]" not in program


@slow
@pytest.mark.parametrize(
    ("X", "y", "counts"),
    [
        (*spectra(1e-2), [1, 20, 33, 60]),
        # In an orthogonal design one component gives least squares, but not once X has moved.
        (hadamard(8)[:, 1:5], Y[:8], [1, 3, 4]),
    ],
    ids=["spectra", "orthogonal"],
)
def test_derivatives_in_the_data_and_the_weights(X, y, counts):
    def coef(X, y, weights):
        return jax.vmap(lambda k: pls(X, y, k, weights=weights).coef)(np.array(counts))

    assert_derivative_matches_differences(coef, X, y, np.ones(len(y)), rtol=1e-4)


@slow
def test_the_derivative_in_a_weight_of_zero():
    both = jax.jit(jax.value_and_grad(lambda weights: pls(X, Y, 2, weights=weights).coef.sum()))
    weights, last = np.where(np.arange(50) < 30, 1.0, 0.0), np.eye(50)[49]
    value, slopes = both(weights)
    assert_allclose(slopes[49], (both(weights + 1e-7 * last)[0] - value) / 1e-7, rtol=1e-5)
