"""On seeded ordinary tables every path is certified, and with far rows none is wrong with OK.

JAXREG_PROBLEMS sets the number of paths; `pytest -s` shows the counts.
"""

import collections
import functools
import os
from pathlib import Path

import jax
import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit, xlogy

import jaxreg
from jaxreg import Status
from tests.glm.problems import Objective, huber

pytestmark = [pytest.mark.slow, pytest.mark.truth]

FAMILIES = ["gaussian", "binomial", "poisson", "multinomial", huber]
SHAPES = {"small": (90, 8), "wide": (30, 60)}
N_EACH = max(int(os.environ.get("JAXREG_PROBLEMS", "200")) // (4 * len(FAMILIES)), 1)
FRACTIONS = np.array([0.3, 0.1, 0.03, 0.01, 3e-3, 1e-3])


def draw(family, shape, rng):
    """Correlated columns, a third of the time skewed. They are float32, so both types hold them."""
    n, p = shape
    X = rng.normal(size=shape) + rng.normal(size=(n, 1)) * rng.normal(size=p)
    signal = X[:, 0] + X[:, 1]
    signal *= rng.uniform(0.3, 2) / signal.std()
    if rng.random() < 1 / 3:
        X = np.exp(X / 2)
    if family == "binomial":
        y = np.r_[0, 1, (rng.random(n) < expit(signal))[2:]]
    elif family == "multinomial":
        scores = np.outer(signal, [-1, 0, 1]) + rng.gumbel(size=(n, 3))
        y = np.eye(3)[np.r_[0:3, scores[3:].argmax(axis=1)]]
    elif family == "poisson":
        y = rng.poisson(np.exp(signal / 2)) + np.eye(n)[0]
    else:
        y = signal + rng.normal(size=n)
    return X.astype(np.float32), y.astype(np.float32)


@functools.cache
def solver(family):
    # An infinite bound keeps the Gaussian family from the lasso's solver, which has its own tests.
    bounds = {"lower": -np.inf} if family == "gaussian" else {}
    return jax.jit(functools.partial(jaxreg.glm_path, family=family, **bounds))


def half_deviances(family, X, y, path):
    """Each fit's objective above the saturated model's, in NumPy."""
    objective = Objective(X, y, family=family)
    floor = np.mean(y - xlogy(y, y), dtype=float) if family == "poisson" else 0
    fits = zip(path.coef, path.intercept, path.lam, strict=True)
    with np.errstate(all="ignore"):
        return np.array([objective(*fit) for fit in fits]) - floor


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("family", FAMILIES)
def test_default_paths_descend_from_the_null_model(family, shape, dtype):
    counts = collections.Counter()
    for seed in range(N_EACH):
        X, y = draw(family, SHAPES[shape], np.random.default_rng([seed, dtype == np.float32]))
        path = jax.device_get(solver(family)(X.astype(dtype), y.astype(dtype)))
        reached = half_deviances(family, X, y, path)
        counts.update(paths=1, not_ok=int(not path.info.ok.all()))
        counts.update(worse_than_null=int(not (reached <= reached[0] * (1 + 1e-5)).all()))
    print(getattr(family, "__name__", family), shape, dtype.__name__, dict(counts))
    assert counts["worse_than_null"] == 0
    assert counts["not_ok"] <= (0 if dtype == np.float64 else 0.01 * N_EACH)


def with_far_rows(X, rng):
    """A code such as 999999 in one column or in all, of a few rows."""
    rows = rng.choice(len(X), rng.choice([1, 1, 2, 5]), replace=False)
    columns = rng.choice([0, 0, 1, 5]) if rng.random() < 0.8 else slice(None)
    X[rows, columns] = rng.choice([999, 99999, 999999, -999999, 1e8])
    return X


def in_both_precisions(family, X, y):
    """A path from the null model to no penalty, in float64 and in float32."""
    lams = np.float32(np.r_[1e12, 0.3 * FRACTIONS, 0])
    return (
        jax.device_get(solver(family)(*(a.astype(dtype) for a in (X, y, lams))))
        for dtype in (np.float64, np.float32)
    )


def improved(family, X, y, fit):
    """What Nelder and Mead's method gains on a fit, in its intercept and its farthest column."""
    objective, shape = Objective(X, y, family=family), fit.coef.shape
    far = np.abs(X).max(axis=0).argmax()

    def along_far_column(change):
        coef = fit.coef.copy()
        coef[far] += change[1:].reshape(shape[1:])
        return objective(coef, fit.intercept + change[0], fit.lam)

    start = np.zeros(1 + fit.coef[far].size)
    simplex = np.vstack([start, np.eye(len(start)) / 10])
    with np.errstate(all="ignore"):
        found = minimize(
            along_far_column,
            start,
            method="Nelder-Mead",
            options={"initial_simplex": simplex, "maxfev": 60},
        )
    return along_far_column(start) - found.fun


@pytest.mark.parametrize("family", FAMILIES)
def test_with_far_rows_ok_means_right(family):
    counts = collections.Counter()
    for seed in range(N_EACH):
        rng = np.random.default_rng([seed, 2])
        X, y = draw(family, SHAPES["small"], rng)
        X = with_far_rows(X, rng)
        exact, rough = in_both_precisions(family, X, y)
        best, reached = (half_deviances(family, X, y, path) for path in (exact, rough))
        for i in range(1, len(best)):
            if exact.info.status[i] != Status.OK:
                counts[f"float64 {Status(exact.info.status[i]).name}"] += 1
            elif max(best[i] - reached[i], improved(family, X, y, exact[i])) > 1e-6 * best[i]:
                counts["wrong"] += 1
            if rough.info.status[i] == Status.NO_SOLUTION != exact.info.status[i]:
                counts["falsely separated"] += 1
            elif rough.info.status[i] != Status.OK:
                counts["float32 not OK"] += 1
            else:
                counts["wrong" if reached[i] > 1.001 * best[i] else "float32 right"] += 1
    print(getattr(family, "__name__", family), dict(counts))
    assert counts["wrong"] == counts["falsely separated"] == 0
    assert counts["float32 right"] > counts["float32 not OK"]


@pytest.mark.parametrize("name", ["multinomial", "huber"])
def test_two_far_rows_that_hide_a_gain_from_float32(name):
    """Their rounding outweighs the gradient of all the other rows."""
    cases, family = (
        np.load(Path(__file__).parent / "cases" / "far_rows.npz"),
        {"huber": huber}.get(name, name),
    )
    X, y = cases[f"{name}_X"], cases[f"{name}_y"]
    exact, rough = in_both_precisions(family, X, y)
    best, reached = (half_deviances(family, X, y, path) for path in (exact, rough))
    assert (reached <= 1.001 * best)[rough.info.ok].all()
