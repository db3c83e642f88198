"""jaxreg alone: first calls, gradients, memory, cores and growth with size."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxreg
from experiments.benchmarks import datasets, script
from experiments.benchmarks.cases import Case, Run, Workload

_REGRESSIONS: dict[str, Callable[[Any, Any], Any]] = {
    "ols": jaxreg.ols,
    "ridge": lambda X, y: jaxreg.ridge(X, y, 1.0),
    "ridge_constrained": lambda X, y: jaxreg.ridge_constrained(X, y, 0.1),
    "pcr": lambda X, y: jaxreg.pcr(X, y, 10),
    "lasso": lambda X, y: jaxreg.lasso(X, y, 0.02),
    "elastic_net": lambda X, y: jaxreg.elastic_net(X, y, 0.04, 0.5),
    "adaptive_lasso": lambda X, y: jaxreg.adaptive_lasso(X, y, 0.002, pilot=y @ X / len(y)),
    "lasso_constrained": lambda X, y: jaxreg.lasso_constrained(X, y, 2.0),
    "lasso_cv": lambda X, y: jaxreg.lasso_cv(jax.random.key(0), X, y, jnp.geomspace(0.5, 0.02, 30)),
}
_DECOMPOSITIONS = ("pca", "spca", "sas_pca", "gas_pca")
_SQUARE: dict[str, Callable[[Any], Any]] = {
    "glasso": lambda X: jaxreg.glasso(jaxreg.moments(X).cov, 0.2),
    "quic": lambda X: jaxreg.quic(jaxreg.moments(X).cov, 0.2),
    "bootstrap_kernel": lambda X: jaxreg.kernels.glasso(
        jaxreg.kernels.bootstrap(jax.random.key(0), X, 2, n_replicates=20), 0.01
    ),
}
_ON_ROWS: dict[str, Callable[[Any, Any], Any]] = {
    "ols": _REGRESSIONS["ols"],
    "ridge": _REGRESSIONS["ridge"],
    "lasso_cv": lambda X, y: jaxreg.lasso_cv(jax.random.key(0), X, y),
    "glm": lambda X, y: jaxreg.glm(X, y > 0, 0.05, family="binomial"),
    "gas_pca": lambda X, _: jaxreg.gas_pca(X, 1),
}


def first_calls() -> Case:
    return Case([Run(name, step, jit=False) for name, step in script.steps().items()])


def row_counts() -> Case:
    """Plain calls on twenty subsets of one table: the smallest, and then the other nineteen."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((260, 20))
    X[:, :5] += 2 * rng.standard_normal((260, 1))
    y = X[:, 0] - X[:, 7] + rng.standard_normal(260)
    first, *others = np.linspace(60, 260, 20, dtype=int)

    def fits(name: str, counts: list[int]) -> Any:
        return [_ON_ROWS[name](X[:n], y[:n]) for n in counts]

    return Case(
        [
            Run(f"{name}, {label}", fits, (name, counts), jit=False)
            for name in _ON_ROWS
            for label, counts in [("60 rows", [first]), ("19 more counts", others)]
        ]
    )


def lasso_gradient() -> Case:
    X, y = datasets.regression(200, 2000)
    return gradient(jaxreg.lasso, "coef", X, y, datasets.penalty_grid(X, y)[50])


def gradient(estimator: Callable[..., Any], field: str, *args: Any) -> Case:
    """A fit alone, and then differentiated in all its arguments."""

    def loss(*args: Any) -> tuple[Any, Any]:
        fit = estimator(*args)
        return jnp.square(getattr(fit, field)).sum(), fit.info

    both = jax.value_and_grad(loss, range(len(args)), has_aux=True)
    return Case([Run("fit", estimator, args), Run("value and gradient", both, args)])


def bootstrap(estimator: str, n_replicates: int, *, sharded: bool = False) -> Case:
    """A bootstrap of 500 × 50 data, of "paths" of 50 penalties or of "graphs"."""
    X, y = datasets.regression(500, 50)
    lams = datasets.penalty_grid(X, y, 50)

    def fit(data: Any) -> Any:
        X, y = data
        if estimator == "paths":
            return jaxreg.lasso_path(X, y, lams, intercept=False)
        return jaxreg.glasso(jaxreg.moments(X).cov, 0.05)

    def run(label: str, devices: Any) -> Run:
        def replicates(X: Any, y: Any) -> Any:
            return jaxreg.bootstrap(jax.random.key(1), fit, (X, y), n_replicates, devices=devices)

        return Run(label, replicates, (X, y))

    two = [run("two devices", jax.devices("cpu"))] if sharded else []
    return Case([*two, run("one device", None)])


def on_one_and_two_cores(estimator: str, count: int) -> list[Workload]:
    one, two = f"{estimator}-on-one-core", f"{estimator}-on-two-cores"
    title, build = f"{count} bootstrap {estimator}", partial(bootstrap, estimator, count)
    return [
        Workload(one, f"{title} on one core", build, cores=1),
        Workload(
            two, f"{title} on two cores", partial(build, sharded=True), 1.6, baseline=one, cores=2
        ),
    ]


def growth(name: str) -> Case:
    """One estimator at a base size, at ten times n, and at ten times p."""

    def run(n: int, p: int) -> Run:
        if name in _REGRESSIONS:
            return Run(f"{n} × {p}", _REGRESSIONS[name], datasets.regression(n, p))
        if name in _DECOMPOSITIONS:
            fit = getattr(jaxreg, name)
            return Run(f"{n} × {p}", lambda X: fit(X, 2), (datasets.spiked_rows(n, p),))
        return Run(f"{n} × {p // 2}", _SQUARE[name], (datasets.correlated_rows(n, p // 2),))

    return Case([run(1000, 100), run(10000, 100), run(1000, 1000)])


FIRST_CALLS = [
    Workload(f"first-calls-jax-{series}", f"JAX {series}", first_calls, jax_series=series)
    for series in ("0.10", "0.12")
]
WORKLOADS = [
    Workload("row-counts", "Plain calls on 60 to 260 rows", row_counts),
    Workload("gradient-of-lasso", "`lasso`, 200 × 2000", lasso_gradient),
    Workload(
        "gradient-of-glasso",
        "`glasso`, 200 variables",
        lambda: gradient(jaxreg.glasso, "precision", datasets.correlations(1, 400, 200)[0], 0.1),
    ),
    Workload("many-paths", "10000 bootstrap paths", lambda: bootstrap("paths", 10000)),
    *on_one_and_two_cores("paths", 2000),
    *on_one_and_two_cores("graphs", 500),
]
GROWTH = [
    Workload(f"growth-of-{name.replace('_', '-')}", f"`{name}`", partial(growth, name))
    for name in (*_REGRESSIONS, *_DECOMPOSITIONS, *_SQUARE)
]
