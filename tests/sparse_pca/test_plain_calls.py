"""Padded rows and `standardize=` change no answer, and a new number of rows compiles nothing."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxreg
from jaxreg import kernels
from tests.problems import no_compilation
from tests.sparse_pca import spiked

X, _ = spiked.draw(np.random.default_rng(0), 90, 50)
UNITS = np.geomspace(1e-3, 1e3, 50)


def standardised(rows):
    return (rows - rows.mean(0)) / rows.std(0)


@pytest.mark.slow
@pytest.mark.parametrize(
    "estimator", [pytest.param(jaxreg.spca, marks=pytest.mark.slow), jaxreg.sas_pca, jaxreg.gas_pca]
)
def test_tables_of_any_length_and_units_get_their_own_best_knot(estimator):
    estimator(X, 2, standardize=True)
    for n in (25, 61):
        Z = standardised(X[:n])
        with no_compilation():
            fit = jax.device_get(estimator(X[:n] * UNITS + 7, 2, standardize=True))
        omegas, charge = [Z.T @ Z / n] * 2, np.log(n) / n
        if estimator is jaxreg.gas_pca:
            omegas, charge = spiked.factor_kernels(Z, 2), np.log(n * 50) / n
        for j, omega in enumerate(omegas):
            beta, score = spiked.best_knot(omega, fit.A[:, j], charge, estimator is not jaxreg.spca)
            assert_allclose(fit.B[:, j], beta, atol=1e-8)
            assert fit.score[j] == pytest.approx(score)
        assert_allclose(fit.transform(X[:20] * UNITS + 7), Z[:20] @ fit.loadings, atol=1e-9)


def test_moments_pca_and_the_factor_kernel_count_only_the_real_rows():
    def everything(rows):
        kernel = kernels.factor(rows * UNITS, 2, standardize=True)
        return jaxreg.moments(rows), jaxreg.pca(rows, 2), kernel.dense()

    everything(X)
    for n in (25, 61):
        with no_compilation():
            summary, fit, kernel = everything(X[:n])
        cov = np.cov(X[:n].T, bias=True)
        assert summary.n == n
        assert_allclose(summary.cov, cov, atol=1e-12)
        assert_allclose(fit.variance, np.linalg.eigvalsh(cov)[:-3:-1])
        assert_allclose(kernel, spiked.factor_kernels(standardised(X[:n]), 2), atol=1e-9)
    assert_array_equal(np.asarray(jaxreg.pca(X[:2], 2).variance) > 0, [True, False])


def test_a_standardised_bootstrap_is_that_of_the_standardised_rows():
    def cov(rows):
        return kernels.bootstrap(
            jax.random.key(0), rows, 2, n_replicates=20, resample="rows", standardize=True
        ).dense()

    rows = X[:, 8:13]
    assert_allclose(cov(rows * UNITS[::10]), cov(standardised(rows)), atol=1e-10)
