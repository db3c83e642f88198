"""This family's estimators, for the contract suite."""

import jax
import numpy as np

import jaxreg
from tests.contract.entry import Estimator


def _grid(top):
    return [top, top / 2, top / 4]


def _path(X, y, top):
    with np.errstate(invalid="ignore"), jax.default_matmul_precision("highest"):
        cov = X.T @ X / len(X)
    return jaxreg.glasso_path(cov, _grid(top))


def _selected(X, y, top):
    return jaxreg.glasso_select(None, X, _grid(top), criterion="cv", n_folds=3)


_OPTIONS = {"answer": "precision", "float32": 5e-4, "takes_y": False}
ENTRIES = [
    Estimator("glasso_path", _path, (0.1, 0.2), takes_rows=False, **_OPTIONS),
    Estimator("glasso_select", _selected, (0.1, 0.2), **_OPTIONS),
]
