"""Ridge and its relatives, tuned along a grid."""

from operator import attrgetter, itemgetter
from typing import Any

import jax
import numpy as np

import jaxreg
from experiments.benchmarks import accuracy, datasets
from experiments.benchmarks.cases import Case, Peer, Run, Workload


def ridge_leave_one_out() -> Case:
    X, y = datasets.regression(5000, 500)
    lams = np.geomspace(1e-2, 1e4, 100)
    sweep = jax.vmap(jaxreg.ridge, (None, None, 0))
    return Case(
        [Run("vmap of ridge", sweep, (X, y, lams), attrgetter("loo"))],
        shared={"X": X, "y": y, "lams": lams, "expected": accuracy.ridge_loo(X, y, lams)},
        violation=accuracy.relative_error,
        peers=[Peer(f"scikit-learn RidgeCV {mode}") for mode in ("svd", "auto")],
    )


def cross_validated_pls(X: np.ndarray, y: np.ndarray) -> Case:
    k, n_folds = 20, 10

    def test_errors(train: Any, test: Any) -> Any:
        fits = jax.vmap(lambda count: jaxreg.pls(train[0], train[1], count))(np.arange(1, k + 1))
        return ((fits.predict(test[0]) - test[1][None]) ** 2).mean(axis=1), fits.info

    def validate(X: Any, y: Any) -> Any:
        return jaxreg.cross_validate(None, test_errors, (X, y), n_folds)

    expected = accuracy.pls_fold_errors(X, y, k, n_folds)
    return Case(
        [Run("cross_validate of a vmap of pls", validate, (X, y), itemgetter(0))],
        shared={"X": X, "y": y, "k": k, "n_folds": n_folds, "expected": expected},
        violation=accuracy.relative_error,
        peers=[Peer("scikit-learn PLSRegression")],
    )


WORKLOADS = [
    Workload(
        "ridge-leave-one-out", "Ridge, leave-one-out for 100 λ, 5000 × 500", ridge_leave_one_out, 5
    ),
    Workload(
        "pls-cv-gasoline",
        "PLS, 10 folds and 20 counts, gasoline 60 × 401",
        cross_validated_pls,
        5,
        table="gasoline",
    ),
    Workload(
        "pls-cv-large",
        "PLS, 10 folds and 20 counts, 1000 × 500",
        lambda: cross_validated_pls(*datasets.spectra(1000, 500)),
        5,
    ),
]
