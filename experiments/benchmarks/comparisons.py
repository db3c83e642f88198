"""Cases in which jaxreg and its peers solve the same problems."""

from operator import attrgetter
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxreg
from experiments.benchmarks import accuracy, datasets
from experiments.benchmarks.cases import ACCURACY, Case, Peer, Run

_COEF = attrgetter("coef")


def lasso_path(X: np.ndarray, y: np.ndarray, *, l1_ratio: float = 1.0, vmap: bool = False) -> Case:
    """A path of 100 penalties; with `vmap`, also as a plain vmap over single fits."""
    lams = datasets.penalty_grid(X, y) / l1_ratio

    def path(X: Any, y: Any, lams: Any) -> Any:
        return jaxreg.lasso_path(X, y, lams, l1_ratio=l1_ratio, intercept=False)

    def mapped(X: Any, y: Any, lams: Any) -> Any:
        return jax.vmap(lambda lam: jaxreg.lasso(X, y, lam, intercept=False))(lams)

    runs = [Run("lasso_path", path, (X, y, lams), _COEF)]
    if vmap:
        runs.append(Run("vmap of lasso", mapped, (X, y, lams), _COEF, at_most=1.5))
    lars = [Peer("sklearn LARS")] if l1_ratio == 1 else []
    return Case(
        runs,
        shared={"X": X, "y": y, "lams": lams, "l1_ratio": np.asarray(l1_ratio)},
        violation=accuracy.lasso_violation,
        peers=[Peer("glmnet", -12 if len(X) > X.shape[1] else -13), *lars, Peer("sklearn CD", -6)],
    )


def bootstrap_paths(n_replicates: int) -> Case:
    """Paths of 50 penalties on row resamples of 500 × 50 data. Resampling is timed."""
    X, y = datasets.regression(500, 50)
    lams, key = datasets.penalty_grid(X, y, 50), jax.random.key(1)

    def paths(key: Any, X: Any, y: Any, lams: Any) -> Any:
        def path(data: Any) -> Any:
            return jaxreg.lasso_path(data[0], data[1], lams, intercept=False)

        return jaxreg.bootstrap(key, path, (X, y), n_replicates)

    rows = jaxreg.bootstrap(key, lambda rows: rows, jnp.arange(len(X)), n_replicates)
    return Case(
        [Run("bootstrap of lasso_path", paths, (key, X, y, lams), _COEF)],
        shared={"X": X, "y": y, "lams": lams},
        batched={"rows": np.asarray(rows).astype(int)},
        violation=accuracy.lasso_violation,
        peers=[Peer("glmnet", -13), Peer("sklearn LARS", None, 40), Peer("sklearn CD", -6, 40)],
    )


def gram_paths(condition: float) -> Case:
    """500 weighted lassos of order 50. Peers are handed the Gram matrix's factor, untimed."""
    problems = datasets.gram_problems(condition)

    def path(gram: Any, target: Any, lams: Any, weights: Any) -> Any:
        return jaxreg.gram_lasso_path(gram, target, lams, penalty_weights=weights)

    args = tuple(problems[name] for name in ("gram", "target", "lams", "penalty_weights"))
    few, exponent = (100, -9) if condition < 1e3 else (10, -7)
    return Case(
        [Run("vmap of gram_lasso_path", jax.vmap(path), args, _COEF)],
        batched={name: problems[name] for name in ("X", "y", "lams", "penalty_weights")},
        violation=accuracy.lasso_violation,
        peers=[
            Peer("glmnet", -13, few),
            Peer("sklearn LARS", None, 50),
            Peer("sklearn CD", exponent, few),
        ],
    )


def precision_matrices(covs: np.ndarray, lam: float, n_timed: int | None = None) -> Case:
    """Graphical lassos with the diagonal penalised, by both solvers."""

    def run(solve: Any, at_most: float | None) -> Run:
        def fit(cov: Any, lam: Any) -> Any:
            # tol is on the scale of correlations, and the check on that of the covariance.
            tol = ACCURACY / (jnp.diagonal(cov).max() + lam)
            return solve(cov, lam, tol=tol if cov.dtype == np.float64 else None)

        program, given = (jax.vmap(fit, (0, None)), covs) if len(covs) > 1 else (fit, covs[0])
        return Run(solve.__name__, program, (given, lam), attrgetter("precision"), at_most)

    return Case(
        [run(jaxreg.glasso, None), run(jaxreg.quic, 3)],
        shared={"lam": np.asarray(lam)},
        batched={"cov": covs},
        violation=accuracy.glasso_violation,
        peers=[Peer("glassoFast", -6, n_timed), Peer("sklearn glasso", -6, 1)],
    )


def ridge_leave_one_out() -> Case:
    """Exact leave-one-out errors for 100 penalties at 5000 × 500."""
    X, y = datasets.regression(5000, 500)
    lams = np.geomspace(1e-2, 1e4, 100)
    sweep = jax.vmap(jaxreg.ridge, (None, None, 0))
    return Case(
        [Run("vmap of ridge", sweep, (X, y, lams), attrgetter("loo"))],
        shared={"X": X, "y": y, "lams": lams, "loo": accuracy.ridge_loo(X, y, lams)},
        violation=accuracy.loo_violation,
        peers=[Peer(f"sklearn RidgeCV {mode}") for mode in ("svd", "auto")],
    )


def sparse_components(X: np.ndarray, n_components: int, lam: float) -> Case:
    """SPCA at a given penalty, and at elasticnet's default ridge and tolerance.

    That stops short of a stationary point. The stopping rules differ, so jaxreg gets a tolerance
    that ends closer to one.
    """
    X, ridge = X - X.mean(0), 1e-6 / len(X)
    settings = {"lam": lam, "ridge": ridge, "k": n_components}

    def fit(X: Any, lam: Any, ridge: Any) -> Any:
        return jaxreg.spca(X, n_components, lam, ridge=ridge, tol=2e-4)

    return Case(
        [Run("spca", fit, (X, lam, ridge), attrgetter("loadings"))],
        shared={"X": X, **{name: np.asarray(value) for name, value in settings.items()}},
        violation=accuracy.spca_violation,
        peers=[Peer("elasticnet", limit=120)],
        accuracy=np.finfo(float).max,
    )
