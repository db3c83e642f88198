"""The penalties of a path, which may be stated as fractions of one that is not yet known."""

import jax.numpy as jnp
from jax import Array

from jaxreg._core.linalg import nonzero_or_one
from jaxreg._core.results import result, static

N_LAMS = 100
# A pure ridge penalty never gives zeros, so its grid starts where this l1_ratio's would, as in
# glmnet. The ends of the grid for tall and for wide data are those of `lasso_lams`.
_LEAST_L1_RATIO = 1e-3
_TALL_RATIO, _WIDE_RATIO = 1e-3, 1e-2


@result
class Grid:
    """Penalties in any order, or, if `is_relative`, falling fractions of the largest useful one."""

    values: Array
    is_relative: bool = static()

    def penalties(self, lam_max: Array, l1_ratio: Array) -> Array:
        """The penalties themselves, given the lasso's λmax."""
        if not self.is_relative:
            return self.values
        # With nothing to explain, every λ gives the same fit and any grid will do.
        return self.values * (nonzero_or_one(lam_max) / jnp.maximum(l1_ratio, _LEAST_L1_RATIO))


def default_grid(is_tall: Array, min_ratio: Array | None, n_lams: int, dtype: jnp.dtype) -> Grid:
    """A geometric grid, falling from the least λ at which every penalised slope is zero."""
    if min_ratio is None:
        min_ratio = jnp.where(is_tall, _TALL_RATIO, _WIDE_RATIO).astype(dtype)
    return Grid(values=min_ratio ** jnp.linspace(0, 1, n_lams, dtype=dtype), is_relative=True)
