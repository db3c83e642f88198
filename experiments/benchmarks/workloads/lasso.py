"""The lasso and the elastic net, on given grids and without an intercept."""

from functools import partial
from operator import attrgetter
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxreg
from experiments.benchmarks import accuracy, datasets
from experiments.benchmarks.cases import Case, Peer, Run, Workload

_COEF = attrgetter("coef")
_GLMNET, _LARS, _CD = "glmnet lasso", "scikit-learn LARS", "scikit-learn CD"


def path(X: np.ndarray, y: np.ndarray, *, l1_ratio: float = 1.0, vmap: bool = False) -> Case:
    """A path of 100 penalties; with `vmap`, also as a plain vmap over single fits."""
    lams = datasets.penalty_grid(X, y) / l1_ratio
    whole = partial(jaxreg.lasso_path, l1_ratio=l1_ratio, intercept=False)
    mapped = jax.vmap(partial(jaxreg.lasso, intercept=False), (None, None, 0))
    runs = [Run("lasso_path", whole, (X, y, lams), _COEF)]
    runs += [Run("vmap of lasso", mapped, (X, y, lams), _COEF)] if vmap else []
    lars = [Peer(_LARS)] if l1_ratio == 1 else []
    return Case(
        runs,
        shared={"X": X, "y": y, "lams": lams, "l1_ratio": l1_ratio},
        violation=accuracy.lasso_violation,
        peers=[Peer(_GLMNET, -12 if len(X) > X.shape[1] else -13), *lars, Peer(_CD, -6)],
    )


def simulated_path(n: int, p: int) -> Case:
    return path(*datasets.regression(n, p), vmap=n * p < 1e6)


def real_path(X: np.ndarray, y: np.ndarray) -> Case:
    return path(datasets.standardized(X), datasets.standardized(y))


def bootstrap_paths() -> Case:
    """Paths of 50 penalties on 200 row resamples. Resampling is timed."""
    X, y = datasets.regression(500, 50)
    lams, key = datasets.penalty_grid(X, y, 50), jax.random.key(1)

    def paths(key: Any, X: Any, y: Any, lams: Any) -> Any:
        def path(data: Any) -> Any:
            return jaxreg.lasso_path(data[0], data[1], lams, intercept=False)

        return jaxreg.bootstrap(key, path, (X, y), 200)

    return Case(
        [Run("bootstrap of lasso_path", paths, (key, X, y, lams), _COEF)],
        shared={"X": X, "y": y, "lams": lams},
        batched={
            "rows": np.asarray(jaxreg.bootstrap(key, lambda rows: rows, jnp.arange(500), 200))
        },
        violation=accuracy.lasso_violation,
        peers=[Peer(_GLMNET, -13), Peer(_LARS, None, 40), Peer(_CD, -6, 40)],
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
        peers=[Peer(_GLMNET, -13, few), Peer(_LARS, None, 50), Peer(_CD, exponent, few)],
    )


_GOALS = {(1000, 100): 5, (200, 2000): 4, (100, 10000): 4, (5000, 1000): 2, (1000, 5000): 2}

WORKLOADS = [
    *(
        Workload(
            f"lasso-path-{n}x{p}", f"Lasso path, {n} × {p}", partial(simulated_path, n, p), goal
        )
        for (n, p), goal in _GOALS.items()
    ),
    Workload("lasso-path-40x60", "Lasso path, 40 × 60", lambda: path(*datasets.regression(40, 60))),
    Workload(
        "elastic-net-path-40x60",
        "Elastic-net path, 40 × 60",
        lambda: path(*datasets.regression(40, 60), l1_ratio=0.5),
    ),
    Workload("lasso-path-colon", "Lasso path on colon, 62 × 2000", real_path, table="colon"),
    Workload(
        "lasso-path-gasoline", "Lasso path on gasoline, 60 × 401", real_path, table="gasoline"
    ),
    Workload(
        "elastic-net-path-200x2000",
        "Elastic-net path, 200 × 2000",
        lambda: path(*datasets.regression(200, 2000), l1_ratio=0.5),
        goal=3,
    ),
    Workload("lasso-bootstrap", "200 bootstrap lasso paths of 50 λ, 500 × 50", bootstrap_paths, 25),
    Workload(
        "gram-paths-well-conditioned",
        "500 paths of 30 λ from 50 × 50 Gram matrices, condition number 10²",
        lambda: gram_paths(1e2),
        goal=1.5,
    ),
    Workload(
        "gram-paths-ill-conditioned",
        "500 paths of 30 λ from 50 × 50 Gram matrices, condition number 10⁶",
        lambda: gram_paths(1e6),
        goal=1.5,
    ),
]
