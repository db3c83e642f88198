"""Draw Torres's data, fit every method to it, and score the three readings of his predictor."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax.numpy as jnp
import numpy as np
import pandas as pd

import jaxreg
from experiments import estimators
from experiments.repetitions import repeat
from jaxreg import kernels

P = 50
TEST_ROWS = 1000
RHOS = (0.01, 0.03, 0.05)
READINGS = ("pad", "proj", "pcr")
BASELINE = "baseline"
VARIANTS = {
    "S": "empty components keep their targets",
    "P": "a plain SVD fills empty components",
    "L": "the literal scale of the criterion",
    "R": "control: P, variables in reverse order",
}
AIC_METHOD = f"glasso {RHOS[0]} AIC"


@dataclass(frozen=True)
class Design:
    """The sizes of a run."""

    sample_sizes: tuple[int, ...] = (40, 30, 1000)
    components: tuple[int, ...] = (5, 10, 20)
    draws: int = 50
    replicates: int = 400


@dataclass(frozen=True)
class Sample:
    """Training and test rows for a batch of draws of Σ, and the one β that they share."""

    draws: Sequence[int]
    beta: np.ndarray
    X: np.ndarray
    y: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray
    bootstrap_seeds: np.ndarray


@dataclass(frozen=True)
class Fits:
    """One method's loadings, shape (draws, p, k), what else it reports, and its fits if any."""

    variant: str
    method: str
    loadings: np.ndarray
    details: dict[str, Any]
    fit: jaxreg.PCAFit | None = None

    @classmethod
    def of(cls, variant: str, method: str, fit: jaxreg.PCAFit, **details: Any) -> "Fits":
        """From a batch of fits."""
        details["status"] = estimators.status_names(fit.info)
        return cls(variant, method, np.asarray(fit.loadings, float), details, fit)

    @property
    def k(self) -> int:
        """The number of components."""
        return self.loadings.shape[2]


def draw_sample(seed: int, n: int, draws: Sequence[int]) -> Sample:
    """Σ = GᵀG/p and y = Xβ + N(0, 1). A draw has the same Σ and test rows at every n."""
    beta = np.random.default_rng([seed, 0]).standard_normal(P)

    def one(draw: int) -> tuple[np.ndarray, ...]:
        rng = np.random.default_rng([seed, 1, draw])
        root = rng.standard_normal((P, P)) / math.sqrt(P)
        X_test = rng.standard_normal((TEST_ROWS, P)) @ root
        y_test = X_test @ beta + rng.standard_normal(TEST_ROWS)
        rng = np.random.default_rng([seed, 2, draw, n])
        X = rng.standard_normal((n, P)) @ root
        y = X @ beta + rng.standard_normal(n)
        return X, y, X_test, y_test, rng.integers(2**31, size=())

    return Sample(draws, beta, *map(np.stack, zip(*map(one, draws), strict=True)))


def simulate(design: Design, seed: int, n: int, draws: Sequence[int]) -> pd.DataFrame:
    """One row for each number of components, variant, method and draw."""
    sample = draw_sample(seed, n, draws)
    return pd.concat(_score(sample, fits) for fits in fit_all(design, sample))


def fit_all(design: Design, sample: Sample) -> Iterator[Fits]:
    """Every method at every number of components."""
    n = sample.X.shape[1]
    by_name = _kernels(design, sample)
    centred = sample.X - sample.X.mean(axis=1, keepdims=True)
    cov = centred.mT @ centred / n
    gas_methods = [(name, name, math.log(n)) for name in by_name]
    gas_methods.append((AIC_METHOD, f"glasso {RHOS[0]}", 2.0))
    for k in design.components:
        yield from _baselines(sample.X, cov, k)
        for variant in VARIANTS:
            for method, kernel_name, c in gas_methods:
                matrices, status = by_name[kernel_name]
                charge = c / n**2 if variant == "L" else c / n
                fit = _gas_pca(variant, cov, matrices[:, :k], charge)
                edges = estimators.count_edges(matrices[:, :k])
                yield Fits.of(variant, method, fit, kernel_status=status, edges=edges)


def coefficients(
    Q: np.ndarray, beta: np.ndarray, X: np.ndarray, y: np.ndarray
) -> dict[str, np.ndarray]:
    """The b in Ŷ = Xb under each reading of "Ŷ = XQβ", for one p × k matrix Q."""
    first_nonzero = Q[(Q != 0).argmax(axis=0), np.arange(Q.shape[1])]
    Q = Q * np.sign(first_nonzero)  # The paper's sign convention, on which "pad" depends.
    return {
        "pad": Q @ beta[: Q.shape[1]],
        "proj": Q @ (Q.T @ beta),
        "pcr": Q @ np.linalg.lstsq(X @ Q, y)[0],
    }


def _kernels(design: Design, sample: Sample) -> dict[str, tuple[np.ndarray, list[str]]]:
    """Each kernel's matrices and status. A component's matrix does not depend on k."""
    count, n, _ = sample.X.shape
    sizes = {"k": max(design.components), "n_replicates": design.replicates}
    boot = repeat(estimators.bootstrap, sample.bootstrap_seeds, sample.X, **sizes).value
    ordinary = kernels.inverse if n > P else kernels.pinv
    built = {ordinary.__name__: repeat(ordinary, boot).value}
    for solver in (kernels.glasso, kernels.quic):
        for rho in RHOS:
            built[f"{solver.__name__} {rho}"] = repeat(solver, boot, np.full(count, rho)).value
    return {
        name: (np.asarray(kernel.dense()), estimators.status_names(kernel.info))
        for name, kernel in built.items()
    }


def _baselines(X: np.ndarray, cov: np.ndarray, k: int) -> Iterator[Fits]:
    count, n, _ = X.shape
    fits = {
        "SPCA": _from_covariance(jaxreg.spca, cov, k, math.log(n) / n, {}),
        "SAS-PCA": _from_covariance(jaxreg.sas_pca, cov, k, math.log(n) / n, {}),
        "default GAS-PCA": repeat(jaxreg.gas_pca, X, n_components=k).value,
        "PCA": repeat(jaxreg.pca, X, n_components=k).value,
    }
    for method, fit in fits.items():
        yield Fits.of(BASELINE, method, fit)
    for method, Q in {"zero": np.zeros((P, k)), "first axes": np.eye(P, k)}.items():
        yield Fits(BASELINE, method, np.broadcast_to(Q, (count, P, k)), {"status": "OK"})


def _gas_pca(
    variant: str, cov: np.ndarray, matrices: np.ndarray, charge: float
) -> jaxreg.SparsePCAFit:
    order = slice(None, None, -1 if variant == "R" else 1)
    fit = _from_covariance(
        jaxreg.gas_pca,
        cov[:, order, order],
        matrices.shape[1],
        charge,
        {"kernel": matrices[..., order, order]},
        keep_empty=variant in ("S", "L"),
    )
    return replace(fit, loadings=fit.loadings[:, order])


def _from_covariance(
    estimator: Any, cov: np.ndarray, k: int, charge: float, options: dict[str, Any], **static: Any
) -> jaxreg.SparsePCAFit:
    """These fits see n only through the charge c/n, so a nominal n lets every n share a program."""
    nominal = 2 * P
    options = options | {"criterion": np.full(len(cov), charge * nominal)}
    data = jaxreg.Moments(cov=jnp.asarray(cov), n=nominal)
    return repeat(estimators.sparse_pca, data, options, estimator=estimator, k=k, **static).value


def _score(sample: Sample, fits: Fits) -> pd.DataFrame:
    n, k = sample.X.shape[1], fits.k
    rows = []
    for i, Q in enumerate(fits.loadings):
        row = {"n": n, "k": k, "variant": fits.variant, "method": fits.method}
        row["draw"] = sample.draws[i]
        if np.isfinite(Q).all():
            for reading, b in coefficients(Q, sample.beta, sample.X[i], sample.y[i]).items():
                row[reading] = np.mean((sample.y_test[i] - sample.X_test[i] @ b) ** 2)
            row["nonzeros"] = np.count_nonzero(Q)
            row["empty"] = np.mean(~Q.any(axis=0))
            row["own_axis"] = np.mean(((Q != 0) == np.eye(P, k, dtype=bool)).all(axis=0))
        rows.append(row)
    return pd.DataFrame(rows).assign(**fits.details)
