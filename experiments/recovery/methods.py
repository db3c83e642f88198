"""The methods under comparison, each run on a stack of data sets of shape (draws, n, p)."""

import math
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.decomposition import SparsePCA
from sklearn.exceptions import ConvergenceWarning

import jaxreg
from experiments import estimators
from experiments.repetitions import Timed, repeat, timed
from jaxreg import kernels

DEFAULT = "GAS-PCA factor (default)"
RHO = 0.01
MOST_DENSE_VARIABLES = 200


@dataclass(frozen=True)
class Outcome:
    """One method's loadings, shape (draws, p, k), its time for them all, and other columns."""

    method: str
    loadings: np.ndarray
    time: Timed
    details: dict[str, Any]


def build_kernels(seeds: np.ndarray, X: np.ndarray, k: int) -> dict[str, Timed]:
    """Each bootstrap kernel that suits the shape. Each one's time includes the shared bootstrap."""
    count, n, p = X.shape
    boot = repeat(estimators.bootstrap, seeds, X, k=k, n_replicates=2000 if p < 50 else 300)
    built = {"diagonal": repeat(kernels.diagonal, boot.value)}
    if p <= MOST_DENSE_VARIABLES:
        if n > p:
            built["inverse"] = repeat(kernels.inverse, boot.value)
        built["pinv"] = repeat(kernels.pinv, boot.value)
        built["glasso"] = repeat(kernels.glasso, boot.value, np.full(count, RHO))
        built["quic"] = repeat(kernels.quic, boot.value, np.full(count, RHO))
    return {name: kernel.after(boot) for name, kernel in built.items()}


def sparse_fits(
    X: np.ndarray, k: int, built: dict[str, Timed], size: int | None = None
) -> Iterator[Outcome]:
    """jaxreg's methods: with `size` non-zeros in each component, or else each by its criterion.

    That is EBIC for the default, and the papers' BIC, c = log n, for the others.
    """
    count, n, p = X.shape

    def fit(estimator: Any, c: float, **more: Any) -> Timed:
        options = {
            "criterion": np.full(count, 0.0 if size else c),
            "max_nonzero": np.full(count, size or p),
        }
        return repeat(estimators.sparse_pca, X, options | more, estimator=estimator, k=k)

    yield _outcome("SPCA", fit(jaxreg.spca, math.log(n)))
    yield _outcome("SAS-PCA", fit(jaxreg.sas_pca, math.log(n)))
    yield _outcome(DEFAULT, fit(jaxreg.gas_pca, math.log(n * p)))
    if size is None:
        yield _outcome("GAS-PCA factor, strict", fit(jaxreg.gas_pca, math.log(n * p * p)))
    for name, kernel in built.items():
        run = fit(jaxreg.gas_pca, math.log(n), kernel=kernel.value).after(kernel)
        edges = 0 if name == "diagonal" else estimators.count_edges(kernel.value.dense())
        yield _outcome(f"GAS-PCA {name}", run, edges=edges)


def pca(X: np.ndarray, k: int) -> Outcome:
    """Plain PCA."""
    return _outcome("PCA", repeat(jaxreg.pca, X, n_components=k))


def thresholded(plain: Outcome, size: int) -> Outcome:
    """PCA with all but the `size` largest loadings of each component set to zero."""
    ranks = np.argsort(np.argsort(-np.abs(plain.loadings), axis=1), axis=1)
    loadings = np.where(ranks < size, plain.loadings, 0)
    return replace(plain, method="Thresholded PCA", loadings=loadings)


def scikit_learn(method: str, X: np.ndarray, k: int, alpha: float) -> Outcome:
    """SparsePCA by coordinate descent, which is many times faster than its default, LARS."""

    def fit(rows: np.ndarray) -> SparsePCA:
        peer = SparsePCA(k, alpha=alpha, method="cd", tol=1e-5, max_iter=200, random_state=0)
        return peer.fit(rows)

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        run = timed(lambda: [fit(rows) for rows in X])
    status = ["OK" if peer.n_iter_ < peer.max_iter else "NOT_CONVERGED" for peer in run.value]
    loadings = np.stack([peer.components_.T for peer in run.value])
    return Outcome(method, loadings, run, {"status": status})


def _outcome(method: str, run: Timed, **details: Any) -> Outcome:
    status = estimators.status_names(run.value.info)
    return Outcome(method, np.asarray(run.value.loadings, float), run, {"status": status} | details)
