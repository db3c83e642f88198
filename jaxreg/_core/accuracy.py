"""What the status OK promises of a regression, stated once.

In float32 the objective is within 0.1% of the optimum, or within 1e-6 of the null model's where
the optimum is near zero.
"""

import numpy as np
from jax import Array

# The default `tol` in float32 and in float64.
DEFAULT_TOL = (1e-4, 1e-8)
# The relative gap in the objective that OK allows in float32.
PROMISED_GAP = 1e-3
# An answer's error is at least its relative gap in the objective over this. At float32's default
# tol, that keeps the promise with a margin.
GAP_PER_ERROR = 8
# An optimum below this fraction of the null model's objective is near zero, and its gap is measured
# against that fraction.
NEAR_ZERO = 1e-3


def default_tol(array: Array) -> float:
    """The default `tol` for an array's float type."""
    return DEFAULT_TOL[array.dtype == np.float64]
