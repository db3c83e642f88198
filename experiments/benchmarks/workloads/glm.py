"""Default paths of GLMs. Both sides standardise the columns and find λmax in the timed call."""

from functools import partial
from typing import Any

import jax
import numpy as np
from scipy import sparse

import jaxreg
from experiments.benchmarks import accuracy, datasets
from experiments.benchmarks.cases import ACCURACY, Case, Peer, Problem, Run, Workload


def path(problem: Problem, resamples: np.ndarray | None = None) -> Case:
    """One path, or one for each row of `resamples`."""
    X, y, group_size = problem["X"], problem["y"], problem["group_size"]
    fit = partial(
        jaxreg.glm_path,
        family=problem["family"],
        offset=problem.get("offset"),
        groups=np.arange(X.shape[1]) // group_size,
        standardize=True,
        tol=ACCURACY,
    )

    def paths(X: Any, y: Any, resamples: Any) -> Any:
        return jax.vmap(lambda rows: fit(X[rows], y[rows]))(resamples)

    if resamples is not None:
        run = Run("vmap of glm_path", paths, (X, y, resamples), intercepts_and_slopes)
    elif sparse.issparse(X):
        run = Run("glm_path", partial(fit, X), (y,), intercepts_and_slopes)
    else:
        run = Run("glm_path", fit, (X, y), intercepts_and_slopes)
    # glmnet has no group lasso.
    glmnet = [Peer("glmnet GLM", -13, 20)] if group_size == 1 else []
    return Case(
        [run],
        shared={**problem, "min_ratio": 1e-3 if X.shape[0] > X.shape[1] else 1e-2},
        batched={} if resamples is None else {"rows": resamples},
        violation=accuracy.glm_violation,
        peers=[Peer("adelie", -12, 20, warm_up=True), *glmnet],
    )


def simulated(name: str, title: str, goal: float, *design: Any, **options: Any) -> Workload:
    return Workload(name, title, lambda: path(datasets.glm_problem(*design, **options)), goal)


def cox_path(n: int, p: int) -> Case:
    problem = datasets.glm_problem("cox", n, p)
    fit = partial(jaxreg.glm_path, family="cox", standardize=True, tol=ACCURACY)
    return Case(
        [Run("glm_path", fit, (problem["X"], problem["y"]), lambda path: path.coef)],
        shared={**problem, "min_ratio": 1e-3 if n > p else 1e-2},
        violation=accuracy.cox_violation,
        peers=[
            Peer("adelie Cox", -12, warm_up=True),
            Peer("glmnet Cox", -13),
            Peer("skglm Cox", -6, warm_up=True),
        ],
    )


def colon(levels: np.ndarray, tumour: np.ndarray) -> Case:
    return path({"family": "binomial", "X": np.log10(levels), "y": tumour, "group_size": 1})


def bootstrap_paths() -> Case:
    resamples = np.random.default_rng(1).integers(0, 500, (200, 500))
    return path(datasets.glm_problem("binomial", 500, 50), resamples)


def multinomial_path() -> Case:
    """Three classes, cut from a Gaussian response. Only the statuses judge the answer."""
    X, y = datasets.regression(300, 1000)
    classes = np.eye(3)[np.digitize(y, [-0.5, 0.5])]
    fit = partial(jaxreg.glm_path, family="multinomial", standardize=True, tol=ACCURACY)
    return Case([Run("glm_path", fit, (X, classes))])


def intercepts_and_slopes(fit: jaxreg.GLMFit | jaxreg.LassoFit) -> np.ndarray:
    return np.concatenate([np.asarray(fit.intercept)[..., None], fit.coef], axis=-1)


_SPARSE = "sparse 10000 × 20000 (0.2% non-zero)"
_SPARSE_DESIGN = {"n": 10000, "p": 20000, "density": 0.002}

WORKLOADS = [
    simulated("logistic-path-1000x100", "Logistic path, 1000 × 100", 4, "binomial", 1000, 100),
    simulated("logistic-path-5000x500", "Logistic path, 5000 × 500", 4, "binomial", 5000, 500),
    simulated("logistic-path-200x2000", "Logistic path, 200 × 2000", 3, "binomial", 200, 2000),
    simulated("poisson-path-1000x100", "Poisson path, 1000 × 100", 3, "poisson", 1000, 100),
    Workload("cox-path-1000x100", "Cox path, 1000 × 100", partial(cox_path, 1000, 100), 2),
    Workload("cox-path-200x2000", "Cox path, 200 × 2000", partial(cox_path, 200, 2000), 2),
    Workload("logistic-path-colon", "Logistic path on colon", colon, 1.5, table="colon"),
    Workload("logistic-bootstrap", "200 bootstrap logistic paths, 500 × 50", bootstrap_paths, 5),
    Workload("multinomial-path-300x1000", "Multinomial path, 300 × 1000", multinomial_path),
    Workload(
        "logistic-path-small-sparse",
        "Logistic path, sparse 1000 × 200 (5% non-zero)",
        lambda: path(datasets.glm_problem("binomial", 1000, 200, density=0.05)),
    ),
    simulated("group-lasso-path", "Group-lasso path, 1000 × 500", 2, "gaussian", 1000, 500, 5),
    simulated("logistic-path-sparse", f"Logistic path, {_SPARSE}", 3, "binomial", **_SPARSE_DESIGN),
    simulated("lasso-path-sparse", f"Lasso path, {_SPARSE}", 0.5, "gaussian", **_SPARSE_DESIGN),
]
