"""On seeded degenerate problems, a float32 answer that says OK is near the float64 optimum.

JAXREG_PROBLEMS sets the number of problems; `pytest -s` shows the counts.
"""

import collections
import functools
import os

import jax
import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit, xlogy

import jaxreg
from jaxreg import Status
from tests.glm.problems import Objective, huber

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::jaxreg.ConvergenceWarning")]

N_PROBLEMS = int(os.environ.get("JAXREG_PROBLEMS", "210"))
# Each kind is compiled in both float types, so everything else that varies is traced.
KINDS = {
    "logistic": ("binomial", (40, 8), {}),
    "wide logistic": ("binomial", (16, 40), {}),
    "poisson groups": ("poisson", (40, 8), {"groups": np.array([0, 0, 1, 2, 1, 3, 1, 4])}),
    "wide squared": ("gaussian", (16, 40), {}),
    "huber": (huber, (40, 8), {}),
    "multinomial": ("multinomial", (40, 8), {}),
    "sparse logistic": ("binomial", (40, 8), {}),
}
FRACTIONS = np.array([0.5, 0.1, 1e-2, 1e-3, 1e-4])


def degenerate_columns(rng, n, p):
    X = rng.standard_normal((n, p))
    quirks = rng.choice(["low rank", "correlated", "twins", "ties", "outlier", "constant"], 2)
    if "low rank" in quirks:
        rank = rng.integers(1, 5)
        X = X[:, :rank] @ rng.standard_normal((rank, p)) + rng.choice([0, 1e-4, 1e-2]) * X
    if "correlated" in quirks:
        X = X[:, :1] + 10 ** rng.uniform(-3, -1) * X
    if "ties" in quirks:
        X = np.round(X)
    if "twins" in quirks:
        X[:, 1] = X[:, 0] + rng.choice([0, 1e-6, 1e-4, 1e-2]) * X[:, 1]
    if "outlier" in quirks:
        X[0] *= 30
    if "constant" in quirks:
        X[:, -1] = 0.1
    return X


def draw(family, shape, seed):
    """X, y and the traced options, rounded to float32 so that both types get one problem."""
    rng, (n, p) = np.random.default_rng(seed), shape
    X = degenerate_columns(rng, n, p)
    # A difference of near twins puts the signal where the objective is flattest.
    signal = X[:, 0] - X[:, rng.integers(1, 3)]
    signal = np.clip((signal - signal.mean()) / (signal.std() or 1), -3, 3)
    if family == "binomial":
        y = 1.0 * (rng.random(n) < expit(rng.choice([1, 30]) * signal - rng.choice([0, 3])))
        y[:2] = 0, 1
    elif family == "multinomial":
        scores = rng.choice([1, 30]) * np.outer(signal, [-1, 0, 1]) + rng.gumbel(size=(n, 3))
        y = np.eye(3)[np.r_[0:3, scores[3:].argmax(axis=1)]]
    elif family == "poisson":
        y = rng.poisson(np.exp(signal) * rng.choice([0.2, 3, 1e4])) + np.eye(n)[0]
    else:
        y = signal * rng.choice([1, 20]) + rng.choice([1e-3, 0.3]) * rng.standard_t(3, n)
    if rng.random() < 0.3:
        X = X + 10.0 ** rng.integers(0, 2, p)
    if rng.random() < 0.3:
        X = X * 10.0 ** rng.integers(-2, 3, p)
    options = {
        "weights": 10 ** rng.uniform(-2, 0, n) if rng.random() < 0.3 else np.ones(n),
        "l1_ratio": rng.choice([1, 1, 1, 0.5]),
        "lower": rng.choice([-np.inf, -np.inf, -np.inf, 0]),
    }
    return jax.tree.map(lambda array: np.asarray(array, np.float32), (X, y, options))


def least_mean_loss(family, y, weights):
    """That of the saturated model, which the deviance is measured from."""
    if family != "poisson":
        return 0.0
    return np.average(y - xlogy(y, y), weights=weights)


@functools.cache
def solver(kind):
    family, _, static = KINDS[kind]
    path = functools.partial(jaxreg.glm_path, family=family, **static)
    if kind.startswith("sparse"):
        return lambda X, *others, **options: path(sparse.csc_array(X), *others, **options)
    return jax.jit(path)  # A plain call would pad the rows, and so widen the working set.


def penalties(objective, family):
    """One that keeps the null model, and fractions of roughly λmax."""
    residual = objective.y - objective.weights @ objective.y
    slope = np.clip(residual, -0.5, 0.5) if family is huber else residual
    centred = objective.X - objective.weights @ objective.X
    return np.float32(np.r_[1e6, FRACTIONS] * abs(centred.T * objective.weights @ slope).max())


def verdicts(kind, seed):
    family, shape, static = KINDS[kind]
    single = draw(family, shape, seed)
    X, y, options = jax.tree.map(lambda array: array.astype(float), single)
    objective = Objective(X, y, family=family, **static, **options)
    lams = penalties(objective, family)
    exact = jax.device_get(solver(kind)(X, y, lams.astype(float), **options))
    rough = jax.device_get(solver(kind)(*single[:2], lams, **single[2]))
    floor = least_mean_loss(family, y, options["weights"])
    optimum, reached = (
        np.array([objective(*fit) for fit in zip(f.coef, f.intercept, lams, strict=True)]) - floor
        for f in (exact, rough)
    )
    for i in range(1, len(lams)):
        if exact.info.status[i] != Status.OK:
            yield "float64 not OK"
        elif optimum[i] - reached[i] > 1e-7 * optimum[0]:
            yield "float64 wrong"
        if rough.info.status[i] != Status.OK:
            yield "not OK"
        elif reached[i] - optimum[i] > max(1e-3 * optimum[i], 1e-6 * optimum[0]):
            yield "wrong"
        else:
            yield "right"


@pytest.mark.parametrize("kind", KINDS)
def test_ok_means_an_objective_within_a_thousandth_of_the_optimum(kind):
    seeds = collections.defaultdict(list)
    for seed in range(N_PROBLEMS // len(KINDS)):
        for verdict in verdicts(kind, seed):
            seeds[verdict].append(seed)
    print(kind, {verdict: len(found) for verdict, found in seeds.items()})
    assert seeds["wrong"] == seeds["float64 wrong"] == []
    n_fits = len(seeds["right"]) + len(seeds["not OK"])
    assert len(seeds["not OK"]) < 0.05 * n_fits
    assert len(seeds["float64 not OK"]) < 0.01 * n_fits
