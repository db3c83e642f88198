"""This family's estimators, for the contract suite."""

import numpy as np

import jaxreg
from tests.contract.entry import Estimator


def _cardinality_pca(X, y, n_nonzero):
    return jaxreg.cardinality_pca(X, min(2, *np.shape(X)) or 1, n_nonzero)


ENTRIES = [
    Estimator(
        "cardinality_pca",
        _cardinality_pca,
        (2, 3),
        "loadings",
        float32=2e-3,
        differentiable=False,
        takes_y=False,
    )
]
