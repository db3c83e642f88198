"""The routes for tall tables, against NumPy."""

from fractions import Fraction

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxreg
from jaxreg._core.tall import orthogonalised
from jaxreg._data.gram import Rows

pytestmark = pytest.mark.truth
N, P = 4100, 6


def awkward_table(seed, dtype):
    """Any conditioning, with twins, dummies that add up, empty columns and far-apart scales."""
    rng = np.random.default_rng(seed)
    spectrum = np.finfo(dtype).eps ** (rng.random() * rng.random(P) * 1.2)
    X = rng.standard_normal((N, P)) * spectrum @ np.linalg.qr(rng.standard_normal((P, P)))[0]
    if seed % 3 == 0:
        X[:, :3] = np.eye(3)[np.sort(rng.integers(0, 3, N))] - 1 / 3
    if seed % 4 == 0:
        X[:, 4] = X[:, 0]
    X[:, 5] *= seed % 5 > 0
    return (X * 2.0 ** rng.integers(-40, 40, P)).astype(dtype)


def gram_schmidt(X):
    """R in extended precision. Over sorted rows LAPACK is itself off by 40 rounding units."""
    columns, R = X.T.astype(np.longdouble), np.zeros((P, P))
    for j, column in enumerate(columns):
        unit = column / (np.sqrt((column * column).sum()) or 1)
        R[j, j:] = along = (columns[j:] * unit).sum(axis=1)
        columns[j:] -= np.outer(along, unit)
    return R


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_each_singular_value_is_right_to_the_rounding_of_each_column(dtype):
    factor, eps = jax.jit(lambda X: orthogonalised(X).R), np.finfo(dtype).eps
    for seed in range(60):
        X = awkward_table(seed, dtype)
        norms = np.maximum(np.linalg.norm(X.astype(float), axis=0), 1e-300)
        found, expected = (
            np.linalg.svdvals(np.asarray(R) / norms) for R in (factor(X), gram_schmidt(X))
        )
        assert_allclose(found, expected, atol=8 * eps, rtol=100 * eps, err_msg=str(seed))


@pytest.mark.parametrize("n", [3001, 4100, 40_000])
def test_bands_count_each_row_once(n):
    rng = np.random.default_rng(n)
    X, share, unit = rng.random((n, 180)), rng.random(n), 1 + rng.random(180)
    gram = jax.jit(lambda *a: Rows(matrix=a[0], share=a[1], max_active=1).to_gram(a[2]).matrix)
    assert_allclose(gram(X, share, unit), (X / unit).T * share @ (X / unit))


@pytest.fixture(scope="module")
def collinear():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((N, P))
    X[:, 1], X[:, 5] = X[:, 0] + 1e-5 * X[:, 1], X[:, 4]
    X = X * [1, 1, 1e3, 1e-3, 1, 1] + 3
    return X, X[:, 0] + X[:, 4] + rng.standard_normal(N)


def exact_slopes(X, y, ridge):
    """By elimination in fractions. NumPy's SVD can miss a small slope in its sixth digit."""
    table = np.vectorize(Fraction, otypes=[object])(np.c_[X, y])
    table -= table.sum(axis=0) / len(table)
    equations = table[:, :-1].T @ table
    for j in range(len(equations)):
        equations[j, j] += Fraction(ridge)
    for j in range(len(equations)):
        pivot_row = equations[j] / equations[j, j]
        equations -= np.outer(equations[:, j], pivot_row)
        equations[j] = pivot_row
    return equations[:, -1].astype(float)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::jaxreg.ConvergenceWarning")
@pytest.mark.filterwarnings("ignore:.*rank deficient")
def test_least_squares_ridge_and_pca_of_collinear_columns(collinear):
    (X, y), centred = collinear, collinear[0] - collinear[0].mean(axis=0)
    U, d, _ = np.linalg.svd(centred, full_matrices=False)
    U, d, projection = U[:, :5], d[:5], (y - y.mean()) @ U[:, :5]
    # The fit of least norm is the limit of ridge's as the penalty vanishes.
    assert_allclose(jaxreg.ols(X, y).coef, exact_slopes(X, y, 1e-40), rtol=1e-6)
    ridge, shrinkage = jaxreg.ridge(X, y, 1e-4), d**2 / (d**2 + 1e-4)
    assert_allclose(ridge.coef, exact_slopes(X, y, 1e-4), rtol=1e-6)
    residual = y - y.mean() - U @ (shrinkage * projection)
    assert_allclose(ridge.loo, np.mean((residual / (1 - 1 / N - U**2 @ shrinkage)) ** 2))
    assert_allclose(jaxreg.pca(X, 5).variance, d**2 / N, rtol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("twin", [1, 1e-4], ids=["from the Gram matrix", "row by row"])
def test_held_out_errors_of_a_close_fit(twin):
    rng, folds = np.random.default_rng(1), np.arange(N) % 3
    X = rng.standard_normal((N, P))
    y = X[:, 0] + X[:, 1] + 1e-3 * rng.standard_normal(N)
    X[:, 1] = X[:, 0] + twin * X[:, 1]
    lams = [10, 1e-2, 1e-9]
    cv = jax.jit(lambda X, y: jaxreg.lasso_cv(None, X, y, lams, folds=folds))(X, y)
    path = jax.jit(lambda w: jaxreg.lasso_path(X, y, lams, weights=w))(1.0 * (folds != 0))
    expected = np.mean((path.predict(X[folds == 0]) - y[folds == 0][None]) ** 2, axis=1)
    assert_allclose(cv.fold_mse[0], expected, rtol=1e-8)
