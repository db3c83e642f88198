"""The penalties of a path, which may be stated as fractions of one that is not yet known."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg._core.linalg import nonzero_or_one
from jaxreg._core.results import result, static
from jaxreg._core.validity import valid_entries

N_LAMS = 100
# Ridge alone never gives zeros, so its grid starts where this l1_ratio's would, as in glmnet.
_LEAST_L1_RATIO = 1e-3
# The last penalty over the first.
_TALL_RATIO, _WIDE_RATIO = 1e-3, 1e-2


@result
class Grid:
    """Penalties in any order, or, if `is_relative`, falling fractions of the largest useful one."""

    values: Array
    is_relative: bool = static()

    def penalties(self, lam_max: Array, l1_ratio: Array | None) -> Array:
        """The penalties themselves, given the lasso's λmax."""
        if not self.is_relative:
            return self.values
        # With nothing to explain, every λ gives the same fit and any grid will do.
        top = nonzero_or_one(lam_max)
        top = top if l1_ratio is None else top / jnp.maximum(l1_ratio, _LEAST_L1_RATIO)
        return self.values * top


def given_grid(lams: Array) -> Grid:
    """The user's penalties."""
    return Grid(values=usable_penalties(lams).ravel(), is_relative=False)


def usable_penalties(lams: Array) -> Array:
    """Swap each invalid penalty for a huge one, which neither lengthens nor spoils the path."""
    return jnp.where(valid_entries("lam", lams), lams, float(jnp.finfo(lams.dtype).max) ** 0.5)


def default_grid(
    is_tall: Array | bool, min_ratio: Array | None, n_lams: int, dtype: jnp.dtype
) -> Grid:
    """A geometric grid, falling from the least λ at which every penalised slope is zero."""
    if min_ratio is None:
        min_ratio = jnp.where(is_tall, _TALL_RATIO, _WIDE_RATIO).astype(dtype)
    return Grid(values=min_ratio ** np.linspace(0, 1, n_lams, dtype=dtype), is_relative=True)
