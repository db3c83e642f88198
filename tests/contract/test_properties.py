"""On random awkward problems, a fit that says OK is optimal, and ordinary problems are OK.

Shapes come from a short list because each one is compiled; everything else is drawn freely.
"""

import functools
from dataclasses import dataclass

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import jaxreg
from jaxreg import Status
from tests.optimality import subgradient_gap

pytestmark = pytest.mark.slow

SHAPES = [(30, 6), (12, 25)]
seeded = settings(max_examples=150, derandomize=True, deadline=None, database=None)
shares = st.floats(-4, 0.1).map(lambda power: 10.0**power)


@dataclass
class Problem:
    X: np.ndarray
    y: np.ndarray
    ordinary: bool
    rng: np.random.Generator

    @property
    def centred(self):
        # Twice, since the first mean of a column with a large offset is itself rounded.
        once = self.X - self.X.mean(0)
        return once - once.mean(0)

    @property
    def cov(self):
        return self.centred.T @ self.centred / len(self.X)


@st.composite
def problems(draw, plain=False):
    (n, p), rng = draw(st.sampled_from(SHAPES)), np.random.default_rng(draw(st.integers(0, 2**32)))
    kinds = ["low rank", "ties", "twins", "constant", "units", "offsets"]
    quirks = set() if plain else draw(st.sets(st.sampled_from(kinds), max_size=3))
    X = rng.standard_normal((n, p))
    if "low rank" in quirks:
        rank = draw(st.integers(1, 5))
        X = X[:, :rank] @ rng.standard_normal((rank, p))
    y = X[:, 0] - X[:, 2] + rng.standard_normal(n)
    if "ties" in quirks:
        X, y = np.round(X), np.round(y)
    if "twins" in quirks:
        X[:, 1] = X[:, 0] + draw(st.sampled_from([0, 1e-12, 1e-8, 1e-4])) * X[:, 1]
    if "constant" in quirks:
        X[:, -1] = 0.1
    if "offsets" in quirks:
        X, y = X + 10.0 ** rng.integers(0, 7, p), y + 1e4
    if "units" in quirks:
        X, y = X * 10.0 ** rng.integers(-4, 5, p), y * 10.0 ** rng.integers(-8, 9)
    return Problem(X, y, not quirks, rng)


@functools.cache
def compiled(name, *static):
    """Under jit a fit reports through its status alone."""
    return jax.jit(getattr(jaxreg, name), static_argnums=static)


def claims_success(fit, problem, also=()):
    status = Status(int(fit.info.status))
    assert status is not Status.INVALID_INPUT
    assert status in (Status.OK, *also) or not problem.ordinary
    return status in (Status.OK, *also)


def regression_gap(problem, coef, l1, l2):
    """The optimality gap in columns of unit size, relative to the size of the response."""
    X, y, coef = problem.centred, problem.y - problem.y.mean(), np.asarray(coef)
    size = np.where(np.ptp(X, axis=0) > 0, X.std(0), np.inf)
    descent = (y - X @ coef) @ X / len(y) - l2 * coef
    return subgradient_gap(descent / size, coef, l1 / size) / max(y.std(), 1e-300)


def top_penalty(problem):
    return np.abs((problem.y - problem.y.mean()) @ problem.centred).max() / len(problem.y)


@seeded
@given(problems(), shares)
def test_the_lasso_in_both_forms(problem, share):
    lam = share * top_penalty(problem)
    fit = compiled("lasso")(problem.X, problem.y, lam)
    if claims_success(fit, problem):
        assert regression_gap(problem, fit.coef, lam, 0) < 1e-7
    bound = np.abs(fit.coef).sum()
    fit = compiled("lasso_constrained")(problem.X, problem.y, bound)
    if claims_success(fit, problem):
        assert regression_gap(problem, fit.coef, float(fit.lam), 0) < 1e-7
        assert np.abs(fit.coef).sum() <= bound * (1 + 1e-7)


@seeded
@given(problems(), shares, st.sampled_from([0.0, 0.1, 0.5, 0.99, 1.0]))
def test_the_elastic_net(problem, share, l1_ratio):
    lam = share * top_penalty(problem)
    fit = compiled("elastic_net")(problem.X, problem.y, lam, l1_ratio)
    if claims_success(fit, problem):
        assert regression_gap(problem, fit.coef, lam * l1_ratio, lam * (1 - l1_ratio)) < 1e-7


@seeded
@given(problems(), shares)
def test_ridge(problem, share):
    lam = share * np.median(np.diag(problem.cov))
    fit = compiled("ridge")(problem.X, problem.y, lam * len(problem.y))
    if claims_success(fit, problem):
        assert regression_gap(problem, fit.coef, 0, lam) < 1e-6


@seeded
@given(problems())
def test_least_squares(problem):
    fit, (n, p) = compiled("ols")(problem.X, problem.y), problem.X.shape
    if claims_success(fit, problem, also=[Status.RANK_DEFICIENT] * (p >= n)):
        # Rounding the coefficients of near twins, which are huge, already moves the residual.
        rounding = 1e-14 * (np.abs(fit.coef) @ problem.X.std(0)) / problem.y.std()
        assert regression_gap(problem, fit.coef, 0, 0) < 1e-7 + rounding


@pytest.mark.parametrize("solver", ["glasso", "quic"])
@settings(seeded, max_examples=60)
@given(problems(), st.floats(0.003, 1))
def test_the_graphical_lasso(solver, problem, share):
    cov = problem.cov
    lam = share * np.median(np.diag(cov))
    fit = compiled(solver)(cov, lam)
    if claims_success(fit, problem):
        precision, size = np.asarray(fit.precision), np.sqrt(np.diag(cov) + lam)
        unit = np.outer(size, size)
        assert (precision == precision.T).all()
        assert np.linalg.eigvalsh(precision * unit)[0] > 0
        slack = np.linalg.inv(precision * unit) - cov / unit
        assert subgradient_gap(slack, precision, lam / unit) < 1e-7


@seeded
@given(problems())
def test_pca(problem):
    fit, cov = compiled("pca", 1)(problem.X, 2), problem.cov
    if claims_success(fit, problem):
        values, loadings = np.linalg.eigvalsh(cov)[::-1][:2], np.asarray(fit.loadings)
        assert_allclose(fit.variance, values, atol=1e-9 * values[0])
        assert_allclose(cov @ loadings, loadings * values, atol=1e-9 * values[0])


@pytest.mark.parametrize("name", ["spca", "sas_pca", "gas_pca"])
@settings(seeded, max_examples=60)
@given(problems())
def test_sparse_pca(name, problem):
    fit = compiled(name, 1)(problem.X, 2)
    if not claims_success(fit, problem, also=[Status.EMPTY_COMPONENT]):
        return
    A, B = np.asarray(fit.A).T, np.asarray(fit.B).T
    kernels = (
        jaxreg.kernels.factor(problem.X, 2).dense() if name == "gas_pca" else [problem.cov] * 2
    )
    assert np.sum(fit.variance_ratio) <= 1 + 1e-9
    for alpha, beta, kernel, lam in zip(A, B, np.asarray(kernels), fit.lam.tolist(), strict=True):
        weights = 1 if name == "spca" else 1 / np.maximum(np.abs(alpha), 1e-30)
        gap = subgradient_gap(2 * kernel @ (alpha - beta), beta, lam * weights)
        assert gap <= 1e-6 * np.abs(kernel).max() * np.abs(alpha).max()


@pytest.mark.parametrize(("name", "power"), [("lasso", 1), ("ridge", 2), ("lasso_constrained", -1)])
@settings(seeded, max_examples=30)
@given(problems(plain=True), st.integers(-9, 9), st.integers(-9, 9))
def test_regressions_follow_units_and_order(name, power, problem, x_power, y_power):
    x_unit, y_unit, setting = 10.0**x_power, 10.0**y_power, 0.2
    rows, columns = map(problem.rng.permutation, problem.X.shape)
    moved_setting = setting * x_unit**power * (1 if name == "ridge" else y_unit)
    fit = compiled(name)(problem.X, problem.y, setting)
    moved = compiled(name)(
        problem.X[rows][:, columns] * x_unit, problem.y[rows] * y_unit, moved_setting
    )
    assert_allclose(moved.coef * x_unit / y_unit, np.asarray(fit.coef)[columns], atol=1e-9)


@pytest.mark.parametrize("name", ["pca", "spca", "sas_pca", "gas_pca"])
@settings(seeded, max_examples=30)
@given(problems(plain=True), st.integers(-9, 9))
def test_components_follow_units_and_order(name, problem, power):
    rows, columns = map(problem.rng.permutation, problem.X.shape)
    fit = compiled(name, 1)(problem.X, 2)
    moved = compiled(name, 1)(problem.X[rows][:, columns] * 10.0**power, 2)
    assert_allclose(moved.loadings, np.asarray(fit.loadings)[columns], atol=1e-7)
    assert_allclose(moved.variance_ratio, fit.variance_ratio, atol=1e-7)


@pytest.mark.parametrize("solver", ["glasso", "quic"])
@settings(seeded, max_examples=20)
@given(problems(plain=True), st.integers(-9, 9))
def test_precisions_follow_units_and_order(solver, problem, power):
    order, unit = np.ix_(*[problem.rng.permutation(len(problem.cov))] * 2), 10.0**power
    fit = compiled(solver)(problem.cov, 0.1)
    moved = compiled(solver)(problem.cov[order] * unit, 0.1 * unit)
    assert_allclose(moved.precision * unit, np.asarray(fit.precision)[order], atol=1e-6)
