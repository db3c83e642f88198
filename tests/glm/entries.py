"""This family's estimators, for the contract suite, whose response suits the Gaussian family."""

import jaxreg
from tests.contract.entry import Estimator


def _path(X, y, top, **options):
    return jaxreg.glm_path(X, y, [top, top / 10, top / 100], **options)


def _cross_validated(X, y, top, **options):
    return jaxreg.glm_cv(None, X, y, [top, top / 10, top / 100], n_folds=3, **options)


ENTRIES = [
    Estimator("glm", jaxreg.glm, (0.1, 0.5), float32=2e-4),
    Estimator("glm_path", _path, (1.0, 2.0), float32=2e-4),
    Estimator("glm_cv", _cross_validated, (1.0, 2.0), float32=2e-4),
]
