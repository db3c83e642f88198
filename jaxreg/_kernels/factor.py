"""The default kernel of GAS-PCA, in closed form from the leading eigenpairs.

For Gaussian rows, n·Cov(vⱼ) tends to Σₗ dⱼdₗ/(dⱼ − dₗ)² vₗvₗᵀ over l ≠ j (Anderson, 1963,
"Asymptotic theory for principal component analysis"). The terms among the leading k are kept, and
the rest, which n < p cannot estimate, are replaced by a diagonal.
"""

import jax.numpy as jnp
from jax import Array

from jaxreg._core.results import make_info
from jaxreg._core.sums import row_product
from jaxreg._data.gram import Rows
from jaxreg._kernels.forms import Factored, Kernel, make_kernel
from jaxreg._pca.components import Decomposition, tie_ratio

# No variable's noise counts as less than this part of the mean, or a variable that the components
# happen to explain exactly would get an infinite weight.
_LEAST_RELATIVE_NOISE = 1e-3


def factor_kernel(parts: Decomposition) -> Kernel:
    """Anderson's covariance of each eigenvector among the leading k, and independent noise beyond.

    Each 1/gap² is capped where the gap is within sampling error, so that ties stay finite.
    """
    k, p = parts.vectors.shape
    solvable = parts.next_value > 0
    # Only ratios of variances matter; a failed kernel gets harmless stand-ins.
    unit = jnp.where(solvable, parts.values[0], 1)
    values = jnp.where(solvable, parts.values / unit, 1)
    noise = jnp.where(solvable, _residual_variances(parts) / unit, 1)
    mean_noise = noise.sum() / (p - k)

    def inverse_gap_squared(a: Array, b: Array) -> Array:
        return 1 / jnp.maximum((a - b) ** 2, 2 * a * b / parts.n)

    diagonal = (values * inverse_gap_squared(values, mean_noise))[:, None] * noise[None]
    diagonal = jnp.maximum(diagonal, _LEAST_RELATIVE_NOISE * diagonal.mean(axis=1, keepdims=True))
    own, other = values[:, None], values[None]
    spread = jnp.sqrt(own * other * inverse_gap_squared(own, other))
    factors = jnp.where(jnp.eye(k, dtype=bool), 0, spread)[:, :, None] * parts.vectors[None]
    # The formula depends on each eigenvector, and float32 cannot tell nearly tied ones apart.
    distinct = unit.dtype == jnp.float64 or (tie_ratio(parts) <= 1).all()
    info = make_info(
        error=jnp.zeros_like(unit), valid=parts.valid, solvable=solvable, converged=distinct
    )
    return make_kernel(Factored(diagonal=diagonal, factors=factors), info, parts.cov, "ebic")


def _residual_variances(parts: Decomposition) -> Array:
    """What the leading components leave of each variable's variance."""
    if isinstance(parts.cov, Rows):
        X = parts.cov.matrix
        return row_product(parts.cov.share, (X - (X @ parts.vectors.T) @ parts.vectors) ** 2)
    return jnp.maximum(parts.variances - parts.values @ parts.vectors**2, 0)
