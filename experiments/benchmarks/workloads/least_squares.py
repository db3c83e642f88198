"""Ridge and its relatives, tuned along a grid."""

from operator import attrgetter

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


WORKLOADS = [
    Workload(
        "ridge-leave-one-out", "Ridge, leave-one-out for 100 λ, 5000 × 500", ridge_leave_one_out, 5
    ),
]
