"""Ordinary data are certified in float32, and the answers are near the float64 optimum."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_breast_cancer, load_diabetes

import jaxreg
from tests.lasso.test_truth import Problem, single

pytestmark = pytest.mark.usefixtures("float32")
slow = pytest.mark.slow


def assert_near_the_optimum(X, y, coef, lam, l1_ratio):
    problem = Problem(X, y, np.ones(len(y)), np.ones(len(coef)), float(lam), l1_ratio, set())
    found, least = (
        problem.loss(b) + problem.penalty(b) for b in (np.asarray(coef, float), problem.optimum)
    )
    assert found <= 1.001 * least


def table(name):
    if name == "diabetes":
        return load_diabetes(return_X_y=True, scaled=False)
    if name == "cancer":
        return load_breast_cancer(return_X_y=True)
    rng = np.random.default_rng(0)
    Z = rng.standard_normal((442, 10) if name == "tall" else (40, 300))
    y = Z[:, 0] + Z[:, 1] - Z[:, -1] + 0.5 * rng.standard_normal(len(Z))
    return Z * np.geomspace(1, 1000, Z.shape[1]), y


@pytest.mark.parametrize("l1_ratio", [1.0, 0.5])
@pytest.mark.parametrize(
    "name", ["diabetes", "tall", *(pytest.param(name, marks=slow) for name in ("cancer", "wide"))]
)
def test_columns_that_differ_a_thousandfold(name, l1_ratio):
    X, y = map(single, table(name))
    top = np.abs((y - y.mean()) @ X).max() / len(y) / l1_ratio
    lams = top * np.geomspace(1, 1e-4 if name == "wide" else 1e-6, 20)
    path = jaxreg.lasso_path(X, y, lams, l1_ratio=l1_ratio)
    assert path.info.ok.all()
    for coef, lam in zip(np.asarray(path.coef), lams, strict=True):
        assert_near_the_optimum(X, y, coef, lam, l1_ratio)


def test_a_constant_response_and_a_table_with_no_columns():
    X, y = map(single, table("tall"))
    flat = jaxreg.lasso_path(X, np.full(442, 0.1), np.linspace(1, 0, 20))
    assert flat.info.ok.all()
    assert not flat.coef.any()
    assert_allclose(jaxreg.lasso(X[:, :0], y, 0.1).intercept, y.mean(), atol=1e-6)


@slow
def test_bounds_on_wide_resamples():
    rng, fit = np.random.default_rng(0), jax.jit(jaxreg.lasso_constrained)
    for _ in range(100):
        X, rows = rng.standard_normal((30, 80)), rng.integers(30, size=30)
        y = X[:, :4].sum(1) + 0.01 * rng.standard_normal(30)
        assert all(fit(X[rows], y[rows], bound).info.ok for bound in (2.0, 500.0))
        assert not fit(X[rows], y[rows], 0.0).coef.any()


@pytest.mark.parametrize("bound", [0.0, 1e-20, 1e-8])
def test_a_bound_below_rounding_goes_to_the_first_variable(bound):
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X, y = rng.standard_normal((12, 25)), rng.standard_normal(12)
        slopes = (y - y.mean()) @ X / 12
        fit = jaxreg.lasso_constrained(X, y, bound)
        assert_allclose(
            fit.coef, bound * np.sign(slopes) * (abs(slopes) == abs(slopes).max()), 1e-4
        )
        assert_allclose(fit.lam, abs(slopes).max(), 1e-4)
