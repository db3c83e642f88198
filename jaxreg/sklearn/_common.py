"""What the adapters share."""

from typing import Any

import numpy as np
from sklearn.base import (
    BaseEstimator,
)

FLOATS = [np.float64, np.float32]


def options_of(estimator: BaseEstimator, *names: str) -> dict[str, Any]:
    return {name: getattr(estimator, name) for name in names}
