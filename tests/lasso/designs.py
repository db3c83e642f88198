"""Stored hard cases, and a width at which the lasso forms no Gram matrix."""

from pathlib import Path

import numpy as np

from jaxreg._penalised.scaling import _SMALL_FOR_HOMOTOPY

# In each table, the last column is the response.
HARD_CASES = dict(np.load(Path(__file__).with_name("hard_cases.npz")))
WIDE_P = _SMALL_FOR_HOMOTOPY + 10
