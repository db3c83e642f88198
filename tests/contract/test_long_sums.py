"""In float32, sums over many sorted and skewed rows are as accurate as over a few.

JAXREG_ROWS sets the number of rows; the library is meant to be right up to 10000000.
"""

import os

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import Lasso, LogisticRegression

import jaxreg

pytestmark = [pytest.mark.truth, pytest.mark.usefixtures("float32")]

N = int(os.environ.get("JAXREG_ROWS", "400009"))
slow = pytest.mark.slow


@pytest.fixture(scope="module")
def table():
    """A dummy that is nearly always 1, one that the rows are sorted by, and a skewed column."""
    rng, row = np.random.default_rng(0), np.arange(N)
    X = np.c_[row >= 30, row < 0.3 * N, np.sort(rng.lognormal(size=N)), rng.random(N) < 0.05]
    X = X.astype(np.float32).astype(float)
    return X, (X @ [20, 1, 0.5, 0] + rng.normal(size=N)).astype(np.float32).astype(float)


def test_moments(table):
    X, found = table[0], jaxreg.moments(table[0])
    assert_allclose(found.mean, X.mean(axis=0), rtol=2e-6)
    assert_allclose(found.std, X.std(axis=0), rtol=1e-5)
    assert_allclose(found.corr, np.corrcoef(X.T), atol=2e-5)


@slow
def test_thirty_zeros_move_the_mean_of_five_million_ones():
    row = np.arange(5_000_000)
    found = jaxreg.moments(np.c_[row >= 30, row < 1_500_000])
    assert_allclose(found.mean, [1 - 6e-6, 0.3], rtol=1e-6)


@pytest.mark.parametrize("form", [np.asarray, pytest.param(sparse.csr_array, marks=slow)])
def test_lasso(table, form):
    (X, y), scale = table, table[0].std(axis=0)
    expected = Lasso(1e-3, tol=1e-13, precompute=True).fit((X - X.mean(axis=0)) / scale, y).coef_
    fit = jaxreg.lasso(form(X), y, 1e-3, standardize=True)
    assert_allclose(fit.coef * scale, expected, atol=2e-4 * abs(expected).max())


@slow
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_logistic_regression_on_rows_sorted_by_class(table, form):
    order = np.argsort(table[1] > 21)
    X, y = table[0][order, 1:], table[1][order] > 21
    expected = LogisticRegression(C=np.inf, tol=1e-12, solver="newton-cholesky").fit(X, y)
    assert_allclose(
        jaxreg.glm(form(X), y, 0.0, family="binomial").coef, expected.coef_[0], atol=1e-4
    )


@slow
@pytest.mark.parametrize(
    "field",
    [
        lambda X, y: jaxreg.ols(X, y).params,
        lambda X, y: jaxreg.ols(X, y, cov_type="HC1").stderr,
        lambda X, y: (
            jaxreg.ols(X[:, 1:], y, cov_type="cluster", clusters=np.arange(N) * 9 // N).stderr
        ),
        lambda X, y: jaxreg.ols(X, y, cov_type="HAC", lags=3).stderr,
        lambda X, y: jaxreg.ridge(X, y, 10.0, standardize=True).coef,
        lambda X, y: jaxreg.ridge(X, y, 10.0).loo,
        lambda X, y: jaxreg.pcr(X, y, 2).coef,
        lambda X, y: jaxreg.pls(X, y, 2).coef,
        lambda X, y: jaxreg.lasso_cv(jax.random.key(0), X[:, 1:], y, [0.1, 1e-4, 1e-5]).fold_mse,
        lambda X, y: jaxreg.pca(X, 2, standardize=True).variance,
        lambda X, y: jaxreg.pca(X, 2).loadings,
        lambda X, y: jaxreg.cardinality_pca(X, 1, 2).variance,
        lambda X, y: jaxreg.objectives.lasso(np.ones(4), 0.0, X, y, 0.1),
    ],
    ids=[
        "ols",
        "HC1",
        "cluster",
        "HAC",
        "ridge",
        "loo",
        "pcr",
        "pls",
        "lasso_cv",
        "pca",
        "loadings",
        "cardinality",
        "objective",
    ],
)
def test_float32_agrees_with_float64(table, field):
    found = np.asarray(field(*table))
    with jax.enable_x64(True):
        expected = np.asarray(field(*table))
    assert found.dtype == np.float32
    assert_allclose(found, expected, atol=2e-4 * abs(expected).max())
