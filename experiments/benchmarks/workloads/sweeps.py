"""Many fits on one table, in float32: a `vmap` over responses or over row weights."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxreg
from experiments.benchmarks import accuracy, datasets
from experiments.benchmarks.cases import Case, Peer, Problem, Run, Workload
from experiments.benchmarks.workloads.glm import intercepts_and_slopes

_SIZE = (20000, 200, 200)  # Rows, columns and lanes.
_SHARING, _GLMNET = "scikit-learn CD with one Gram matrix", "glmnet at given penalties"


def lasso_responses(size: tuple[int, int, int] = _SIZE) -> Case:
    X, Y, grid = datasets.responses(*size)

    def by_gram(X: Any, Y: Any, lam: Any) -> Any:
        means = X.mean(0)
        centred = X - means
        gram, targets = centred.T @ centred / len(X), Y @ centred / len(X)
        fits = jax.vmap(jaxreg.gram_lasso, (None, 0, None))(gram, targets, lam)
        return Y.mean(1) - fits.coef @ means, fits

    args = (X, Y, grid[50])
    runs = [
        Run("vmap of lasso", jax.vmap(jaxreg.lasso, (None, 0, None)), args, intercepts_and_slopes),
        Run("XᵀX once, then vmap of gram_lasso", by_gram, args, lambda r: np.c_[r[0], r[1].coef]),
    ]
    return _case(runs, {"X": X, "lams": grid[50:51]}, {"y": Y}, [Peer(_SHARING, -4)])


def path_responses(size: tuple[int, int, int] = _SIZE) -> Case:
    X, Y, lams = datasets.responses(*size)
    runs = _mapped_and_looped(lambda y, X, lams: jaxreg.lasso_path(X, y, lams), Y, X, lams)
    peers = [Peer(_SHARING, -5, 50), Peer(_GLMNET, -8, 2)]
    return _case(runs, {"X": X, "lams": lams}, {"y": Y}, peers)


def cv_responses(size: tuple[int, int, int] = _SIZE) -> Case:
    """Five contiguous folds. The check is of the refit, at the penalty that was chosen."""
    X, Y, lams = datasets.responses(*size)

    def answer(fit: jaxreg.LassoFit) -> np.ndarray:
        return np.c_[fit.lam, intercepts_and_slopes(fit)]

    def violation(problem: Problem, answer: np.ndarray) -> float:
        return accuracy.weighted_violation({**problem, "lams": answer[:1]}, answer[1:])

    runs = _mapped_and_looped(
        lambda y, X, lams: jaxreg.lasso_cv(None, X, y, lams).fit, Y, X, lams, answer=answer
    )
    peers = [Peer("scikit-learn CD with a Gram matrix for each fold", -5, 40)]
    return _case(runs, {"X": X, "lams": lams}, {"y": Y}, peers, violation)


def path_weights(size: tuple[int, int, int] = _SIZE) -> Case:
    X, (y,), lams = datasets.responses(*size[:2], 1)
    W = datasets.row_weights(size[2], len(X))
    runs = _mapped_and_looped(
        lambda w, X, y, lams: jaxreg.lasso_path(X, y, lams, weights=w), W, X, y, lams
    )
    peers = [Peer("scikit-learn CD with weights", -5, 10), Peer(_GLMNET, -8, 2)]
    return _case(runs, {"X": X, "y": y, "lams": lams}, {"weights": W}, peers)


def logistic_weights(size: tuple[int, int, int] = _SIZE) -> Case:
    problem = datasets.glm_problem("binomial", *size[:2])
    X, y = problem["X"], problem["y"]
    W, lams = datasets.row_weights(size[2], len(X)), datasets.penalty_grid(X, y)[50:51]
    runs = _mapped_and_looped(
        lambda w, X, y, lam: jaxreg.glm(X, y, lam, family="binomial", weights=w), W, X, y, lams[0]
    )
    peers = [Peer("adelie at given penalties", -7, 10, warm_up=True), Peer(_GLMNET, -8, 4)]
    return _case(runs, {"family": "binomial", "X": X, "y": y, "lams": lams}, {"weights": W}, peers)


def _mapped_and_looped(
    fit: Callable[..., Any], *args: Any, answer: Callable[[Any], Any] = intercepts_and_slopes
) -> list[Run]:
    """`fit` for each row of its first argument, all at once and then one after another."""

    def mapped(lanes: Any, *shared: Any) -> Any:
        return jax.vmap(lambda lane: fit(lane, *shared))(lanes)

    def looped(lanes: Any, *shared: Any) -> Any:
        return jax.lax.map(lambda lane: fit(lane, *shared), lanes)

    return [Run("vmap", mapped, args, answer), Run("a compiled loop", looped, args, answer)]


def _case(
    runs: Sequence[Run],
    shared: Problem,
    batched: Problem,
    peers: Sequence[Peer],
    violation: Callable[[Problem, np.ndarray], float] = accuracy.weighted_violation,
) -> Case:
    shared = {"family": "gaussian", "dtype": jnp.zeros(()).dtype.name, **shared}
    # Checking a path takes longer than fitting it. The statuses of all lanes are still read.
    return Case(runs, shared, batched, violation, peers, accuracy=1e-4, n_checked=10)


_sweep = partial(Workload, float32=True)

WORKLOADS = [
    _sweep("lasso-responses", "`lasso`, 200 responses", lasso_responses, own_goal=0.4),
    _sweep("lasso-path-responses", "`lasso_path`, 200 responses", path_responses, 3),
    _sweep("lasso-cv-responses", "`lasso_cv`, 200 responses", cv_responses, 3),
    _sweep("lasso-path-weights", "`lasso_path`, 200 weightings", path_weights, 2, own_goal=1),
    _sweep("logistic-weights", "Logistic `glm`, 200 weightings", logistic_weights, 2, own_goal=1),
]
