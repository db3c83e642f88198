"""What the adapters share."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from jaxreg._core.frames import warn_of_categories
from jaxreg._data.labels import column_names, warn_if_options_differ

FLOATS = [np.float64, np.float32]
SPARSE = ("csc", "csr")


def options_of(estimator: BaseEstimator, *names: str) -> dict[str, Any]:
    return {name: getattr(estimator, name) for name in names}


def training_data(estimator: BaseEstimator, X: Any, *y: Any, **requirements: Any) -> Any:
    """scikit-learn's validation, and jaxreg's warnings about the labels that it removes."""
    arrays = validate_data(estimator, X, *y, dtype=FLOATS, **requirements)
    warn_of_categories("X", X)
    warn_if_options_differ("X", column_names(X), estimator.get_params())
    return arrays
