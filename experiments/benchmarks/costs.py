"""Cases that measure jaxreg alone: gradients, growth with size, memory and cores."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxreg
from experiments.benchmarks import datasets
from experiments.benchmarks.cases import Case, Run

_SIZES = ((1000, 100), (10000, 100), (1000, 1000))

REGRESSIONS: dict[str, Callable[[Any, Any], Any]] = {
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
DECOMPOSITIONS: dict[str, Callable[[Any], Any]] = {
    "pca": lambda X: jaxreg.pca(X, 2),
    "spca": lambda X: jaxreg.spca(X, 2),
    "sas_pca": lambda X: jaxreg.sas_pca(X, 2),
    "gas_pca": lambda X: jaxreg.gas_pca(X, 2),
}
SQUARE: dict[str, Callable[[Any], Any]] = {
    "glasso": lambda X: jaxreg.glasso(jaxreg.moments(X).cov, 0.2),
    "quic": lambda X: jaxreg.quic(jaxreg.moments(X).cov, 0.2),
    "bootstrap-kernel": lambda X: jaxreg.kernels.glasso(
        jaxreg.kernels.bootstrap(jax.random.key(0), X, 2, n_replicates=20), 0.01
    ),
}


def growth(name: str) -> Case:
    """One estimator at a base size, at ten times n, and at ten times p."""

    def run(n: int, p: int) -> Run:
        if name in REGRESSIONS:
            return Run(f"{n} × {p}", REGRESSIONS[name], datasets.regression(n, p))
        if name in DECOMPOSITIONS:
            return Run(f"{n} × {p}", DECOMPOSITIONS[name], (datasets.spiked_rows(n, p),))
        return Run(f"{n} × {p // 2}", SQUARE[name], (datasets.correlated_rows(n, p // 2),))

    return Case([run(n, p) for n, p in _SIZES])


def lasso_gradient() -> Case:
    """One lasso at 200 × 2000, differentiated in X, y and λ."""
    X, y = datasets.regression(200, 2000)
    return _gradient(jaxreg.lasso, "coef", X, y, datasets.penalty_grid(X, y)[50])


def glasso_gradient() -> Case:
    """One graphical lasso of order 200, differentiated in the covariance and λ."""
    return _gradient(jaxreg.glasso, "precision", datasets.correlations(1, 400, 200)[0], 0.1)


def _gradient(estimator: Callable[..., Any], field: str, *args: Any) -> Case:
    def loss(*args: Any) -> tuple[Any, Any]:
        fit = estimator(*args)
        return jnp.square(getattr(fit, field)).sum(), fit.info

    both = jax.value_and_grad(loss, range(len(args)), has_aux=True)
    return Case([Run("fit", estimator, args), Run("value and gradient", both, args, at_most=3)])


def default_gas_pca(X: np.ndarray, n_components: int) -> Case:
    """GAS-PCA with no options."""
    return Case([Run("gas_pca", lambda X: jaxreg.gas_pca(X, n_components), (X,))])


def resampled(estimator: str, n_replicates: int, *, sharded: bool = False) -> Case:
    """A bootstrap of 500 × 50 data, of "paths" of 50 penalties or of "glasso" fits."""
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

        return Run(f"{n_replicates} replicates{label}", replicates, (X, y))

    if not sharded:
        return Case([run("", None)])
    # One device spreads batched products over the cores, but it fits graphs one after another.
    unsharded = [run(" on one device", None)] if estimator == "paths" else []
    return Case([run(" on two devices", jax.devices("cpu")), *unsharded])
