"""Sparse principal components."""

from operator import attrgetter
from typing import Any

import numpy as np
from sklearn.datasets import load_breast_cancer

import jaxreg
from experiments.benchmarks import accuracy
from experiments.benchmarks.cases import Case, Peer, Run, Workload
from experiments.benchmarks.datasets import correlated_rows, spiked_rows, standardized


def spca(X: np.ndarray, n_components: int, lam: float) -> Case:
    """SPCA at a given penalty, and at elasticnet's default ridge and tolerance.

    That stops short of a stationary point. The stopping rules differ, so jaxreg gets a tolerance
    that ends closer to one.
    """
    X, ridge = X - X.mean(0), 1e-6 / len(X)

    def fit(X: Any, lam: Any, ridge: Any) -> Any:
        return jaxreg.spca(X, n_components, lam, ridge=ridge, tol=2e-4)

    return Case(
        [Run("spca", fit, (X, lam, ridge), attrgetter("loadings"))],
        shared={"X": X, "lam": lam, "ridge": ridge, "k": n_components},
        violation=accuracy.spca_violation,
        peers=[Peer("elasticnet", limit=120)],
        accuracy=np.finfo(float).max,
    )


def at_equal_counts(X: np.ndarray, _: np.ndarray) -> Case:
    """Three components, with the counts that scikit-learn finds at about 60 non-zeros in all."""
    # Imported late, so that the study's plotting does not count in any workload's peak memory.
    from experiments.recovery import cardinality

    X = X - X.mean(0)
    alpha = cardinality.alpha_for(X, 3, 60)
    counts = np.count_nonzero(cardinality.peer_loadings(X, 3, alpha), axis=0)
    return Case(
        [Run("cardinality_pca", lambda X: jaxreg.cardinality_pca(X, 3, counts), (X,))],
        shared={"X": X, "k": 3, "alpha": alpha},
        peers=[Peer("scikit-learn SparsePCA")],
    )


def alone(name: str, X: np.ndarray, *settings: int) -> Case:
    return Case([Run(name, lambda X: getattr(jaxreg, name)(X, *settings), (X,))])


WORKLOADS = [
    Workload(
        "spca-100x200",
        "`spca`, five components, 100 × 200",
        lambda: spca(correlated_rows(100, 200), 5, 0.2),
        goal=40,
    ),
    Workload(
        "spca-breast-cancer",
        "`spca` on breast cancer, 569 × 20",
        lambda: spca(standardized(load_breast_cancer().data[:, :20]), 3, 0.2),
        goal=60,
    ),
    Workload(
        "spca-by-bic-breast-cancer",
        "`spca` choosing its penalties on breast cancer, 569 × 30",
        lambda: alone("spca", standardized(load_breast_cancer().data), 3),
    ),
    Workload("cardinality-pca-colon", "`cardinality_pca` on colon", at_equal_counts, table="colon"),
    Workload(
        "cardinality-pca-100x200000",
        "`cardinality_pca`, 100 × 200000",
        lambda: alone("cardinality_pca", spiked_rows(100, 200_000), 3, 20),
    ),
    Workload(
        "gas-pca-colon", "`gas_pca` on colon", lambda X, _: alone("gas_pca", X, 3), table="colon"
    ),
    Workload(
        "gas-pca-100x20000",
        "`gas_pca`, 100 × 20000",
        lambda: alone("gas_pca", spiked_rows(100, 20_000), 2),
    ),
    Workload(
        "gas-pca-100x200000",
        "`gas_pca`, 100 × 200000",
        lambda: alone("gas_pca", spiked_rows(100, 200_000), 2),
    ),
]
