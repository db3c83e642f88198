"""On seeded degenerate problems, an answer with status OK is close to the float64 optimum.

JAXREG_PROBLEMS sets how many problems are drawn in all; `pytest -s` prints the counts.
"""

import functools
import os
from dataclasses import dataclass

import jax
import numpy as np
import pytest

import jaxreg
from tests.lasso import exact
from tests.lasso.designs import HARD_CASES, WIDE_P

pytestmark = pytest.mark.slow

N_PROBLEMS = int(os.environ.get("JAXREG_PROBLEMS", "1500"))
TALL, SMALL_WIDE, WIDE = (40, 10), (12, 25), (14, WIDE_P)
# For each case, the percentage of problems that are not certified in float32 and in float64.
NOT_OK = {
    ("lasso", TALL): (6, 0),
    ("lasso", SMALL_WIDE): (11, 1),
    ("lasso", WIDE): (11, 1),
    ("elastic_net", TALL): (7, 0),
    ("elastic_net", SMALL_WIDE): (14, 1),
    ("elastic_net", WIDE): (21, 1),
    ("lasso_constrained", TALL): (4, 0),
    ("lasso_constrained", SMALL_WIDE): (6, 0),
    ("lasso_constrained", WIDE): (12, 1),
    ("gram_lasso", TALL): (13, 1),
}
CASES = list(NOT_OK)
# Another compiler or processor rounds otherwise, which moves a few problems across the line.
SPARE_PERCENT = 4
# The default `tol`, and what OK then promises of the objective, as docs/methods/lasso.md has it.
TOL = {np.float32: 1e-4, np.float64: 1e-8}
PROMISE = {np.float32: (1e-3, 1e-6), np.float64: (1e-7, 1e-10)}
QUIRKS = (
    *("low rank", "powers", "spectra", "ties", "twins", "constant", "repeated rows"),
    *("close fit", "one large column", "units", "offsets", "row weights", "penalty weights"),
)


@dataclass
class Problem:
    """Data that float32 holds exactly, so that both precisions see the same problem."""

    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    penalty_weights: np.ndarray
    lam: float
    l1_ratio: float
    quirks: set

    def centred(self, values):
        share = self.weights / self.weights.sum()
        shifted = values - values[share.argmax()]
        return ((shifted - share @ shifted).T * np.sqrt(share)).T

    def loss(self, coef, intercept=None):
        """With the given intercept, or else with the best one."""
        squares = np.sum((self.centred(self.y) - self.centred(self.X) @ coef) ** 2)
        if intercept is not None:
            squares += np.average(self.y - self.X @ coef - intercept, weights=self.weights) ** 2
        return squares / 2

    def norm(self, coef):
        return np.abs(coef[coef != 0]) @ self.penalty_weights[coef != 0]

    def penalty(self, coef):
        return self.lam * (self.l1_ratio * self.norm(coef) + (1 - self.l1_ratio) * coef @ coef / 2)

    @functools.cached_property
    def optimum(self):
        v = self.penalty_weights
        l1 = np.where(np.isinf(v), v, self.lam * self.l1_ratio * np.where(np.isinf(v), 0, v))
        l2 = self.lam * (1 - self.l1_ratio)
        return exact.minimise(self.centred(self.X), self.centred(self.y), l1, l2)


def single(x):
    return np.asarray(x, np.float32).astype(float)


def draw_table(rng, shape, quirks):
    (n, p), X = shape, rng.standard_normal(shape)
    if "low rank" in quirks:
        rank = rng.integers(1, 6)
        X = X[:, :rank] @ rng.standard_normal((rank, p))
    if "spectra" in quirks:
        X = X.cumsum(axis=1).cumsum(axis=1) / p
    y = X[:, 0] - X[:, 2] + rng.standard_normal(n) * (1e-3 if "close fit" in quirks else 1)
    if "powers" in quirks:
        x = rng.uniform(0, 10, n)
        X[:, 3:9], y = x[:, None] ** np.arange(1, 7), y + 3 * np.sin(x)
    if "ties" in quirks:
        X, y = np.round(X), np.round(y)
    if "twins" in quirks:
        X[:, 1] = X[:, 0] + rng.choice([0, 1e-6, 1e-4, 1e-2]) * X[:, 1]
    if "constant" in quirks:
        X[:, -1] = 0.1
    if "one large column" in quirks:
        X[:, 0] *= 1000
        y = y + rng.integers(2) * X[:, 0]
    if "offsets" in quirks:
        X, y = X + 10.0 ** rng.integers(0, 5, p), y + 1e3
    if "units" in quirks:
        X, y = X * 10.0 ** rng.integers(-4, 5, p), y * 10.0 ** rng.integers(-8, 9)
    rows = rng.integers(n, size=n) if "repeated rows" in quirks else slice(None)
    return single(X[rows]), single(y[rows])


@functools.cache
def draw(estimator, shape, seed):
    rng, (n, p) = np.random.default_rng([seed, CASES.index((estimator, shape))]), shape
    quirks = set(rng.choice(QUIRKS, rng.integers(4)).tolist())
    problem = Problem(*draw_table(rng, shape, quirks), np.ones(n), np.ones(p), 0, 1, quirks)
    if "row weights" in quirks:
        problem.weights = single(rng.exponential(size=n) ** 3 * (np.arange(n) % 5 > 0))
    if "penalty weights" in quirks:
        problem.penalty_weights = rng.choice([0, 1 / 64, 1, 64, np.inf], p, p=[0.04, *[0.24] * 4])
    if estimator == "elastic_net":
        problem.l1_ratio = float(single(rng.choice([0, 0.1, 0.5, 0.99, 0.999])))
    top = np.abs(problem.centred(problem.y) @ problem.centred(problem.X)).max()
    fraction = 10 ** rng.uniform(-8 if quirks else -3, 0.1) * (not quirks or rng.random() > 0.05)
    problem.lam = float(single(top * fraction))
    return problem


@functools.cache
def compiled(estimator):
    """Under jit a fit reports through its status alone."""
    return jax.jit(getattr(jaxreg, estimator))


def solve(estimator, problem, best, dtype):
    """Whether the fit is OK, its objective, and the objective at the reference `best`."""
    X, y, lam, weights, v = (
        np.asarray(x, dtype)
        for x in (problem.X, problem.y, problem.lam, problem.weights, problem.penalty_weights)
    )
    if estimator == "gram_lasso":
        return solve_from_gram(problem, lam, v)
    if estimator == "lasso_constrained":
        bound = dtype(problem.norm(best))
        fit = compiled(estimator)(X, y, bound, weights=weights, penalty_weights=v)
        coef = np.asarray(fit.coef, float)
        assert not fit.info.ok or problem.norm(coef) <= bound * (1 + 1.1 * TOL[dtype])
        # Rounding may have put the reference just outside the bound.
        shrinkage = min(float(bound) / max(problem.norm(best), 1e-300), 1)
        best = best * np.where(problem.penalty_weights > 0, shrinkage, 1)
        return bool(fit.info.ok), problem.loss(coef, float(fit.intercept)), problem.loss(best)
    ratio = [dtype(problem.l1_ratio)] * (estimator == "elastic_net")
    fit = compiled(estimator)(X, y, lam, *ratio, weights=weights, penalty_weights=v)
    coef = np.asarray(fit.coef, float)
    found = problem.loss(coef, float(fit.intercept)) + problem.penalty(coef)
    return bool(fit.info.ok), found, problem.loss(best) + problem.penalty(best)


def solve_from_gram(problem, lam, v):
    """The objective has no constant here, so it is judged by the size of its fall from 0."""
    X, y, best = problem.centred(problem.X), problem.centred(problem.y), problem.optimum
    gram, target = (np.asarray(x, lam.dtype) for x in (X.T @ X, y @ X))
    fit = compiled("gram_lasso")(gram, target, lam, penalty_weights=v)
    found, least = (
        coef @ gram @ coef / 2 - target @ coef + problem.penalty(coef)
        for coef in (np.asarray(fit.coef, float), best)
    )
    return bool(fit.info.ok), found - 2 * least, -least


def test_the_rounding_of_an_intercept_far_from_the_data_is_counted(float32):
    table, v = single(HARD_CASES["far_intercept"]), HARD_CASES["far_intercept_penalty_weights"]
    problem = Problem(table[:, :-1], table[:, -1], np.ones(12), v, 0.0016697016544640064, 0, set())
    ok, found, least = solve("elastic_net", problem, problem.optimum, np.float32)
    assert not ok or found <= 1.001 * least


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("estimator", "shape"), CASES, ids=str)
def test_ok_means_near_the_optimum(estimator, shape, dtype):
    of_optimum, of_null = PROMISE[dtype]
    count, wrong, not_ok, ordinary_not_ok, confirmed = N_PROBLEMS // len(CASES), [], [], [], 0
    for seed in range(count):
        problem = draw(estimator, shape, seed)
        with jax.enable_x64(dtype == np.float64):
            ok, found, least = solve(estimator, problem, problem.optimum, dtype)
        slack = max(of_optimum * least, of_null * problem.loss(np.zeros(shape[1])))
        wrong += [seed] * int(ok and not found <= least + slack)
        not_ok += [seed] * (not ok)
        ordinary_not_ok += [seed] * (not ok and not problem.quirks)
        confirmed += least <= found + slack
    print(f"\n{estimator} {shape} {dtype.__name__}: {len(not_ok)} of {count} are not OK")
    assert not wrong
    assert not ordinary_not_ok
    usual = NOT_OK[estimator, shape][dtype == np.float64]
    assert 100 * len(not_ok) <= (usual + SPARE_PERCENT) * count
    assert confirmed > 0.97 * count, "the reference must be as good as the answers that it judges"
