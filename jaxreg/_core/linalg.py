"""Small array operations that keep their accuracy on awkward data."""

import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.bands import column_means
from jaxreg._core.sums import total


def epsilon(x: Array) -> float:
    """The rounding unit of an array's type, as a Python number that promotes nothing."""
    return float(jnp.finfo(x.dtype).eps)


def nonzero_or_one(x: Array) -> Array:
    """A safe divisor for quantities that are zero together with their numerator."""
    return jnp.where(x == 0, 1, x)


def safe_sqrt(x: Array) -> Array:
    """The square root, with value and slope 0 at or below zero. NaN stays NaN."""
    return jnp.where(x <= 0, 0, jnp.sqrt(jnp.where(x <= 0, 1, x)))


def soft_threshold(x: Array, threshold: Array) -> Array:
    """Move `x` toward zero by `threshold`, stopping at exactly zero."""
    return x - jnp.clip(x, -threshold, threshold)


def l1_violation(descent: Array, coef: Array, penalty: Array) -> Array:
    """Entrywise distance from a negative gradient to the subdifferential of penalty·|coef|."""
    outside = jnp.maximum(jnp.abs(descent) - penalty, 0)
    return jnp.where(coef == 0, outside, jnp.abs(descent - penalty * jnp.sign(coef)))


def mirror(matrix: Array) -> Array:
    """Copy the upper triangle onto the lower. Averaging is not exactly symmetric under jit."""
    upper = jnp.triu(jnp.ones(matrix.shape, bool))
    return jnp.where(upper, matrix, matrix.mT)


def identity_outside(kept: Array, matrix: Array) -> Array:
    """Replace the rows and columns that are not kept by those of the identity."""
    return jnp.where(kept[:, None] & kept[None], matrix, jnp.eye(len(kept), dtype=matrix.dtype))


def centre(X: Array, share: Array) -> tuple[Array, Array]:
    """Subtract the weighted mean over axis 0, given row weights that sum to one.

    Subtracting one row first makes a constant column exactly zero and a large offset harmless.
    """
    # Without the barrier XLA would evaluate constant weights while compiling, one row at a time.
    heaviest = jnp.argmax(lax.optimization_barrier(share))
    # Indexing would gather a sharded X on every device.
    is_anchor = (jnp.arange(len(X)) == heaviest).astype(X.dtype)
    anchor = jnp.tensordot(is_anchor, lax.stop_gradient(X), 1)
    shifted = X - anchor[None]
    offset = (
        column_means(share, jnp.subtract, X, anchor[None]) if X.ndim > 1 else total(share * shifted)
    )
    return shifted - offset[None], anchor + offset


def root_mean_square(X: Array, share: Array) -> Array:
    """The weighted root mean square over axis 0, without squaring huge or tiny numbers."""
    magnitude = nonzero_or_one(lax.stop_gradient(column_means(share, jnp.abs, X)))
    mean_square = column_means(share, lambda X, unit: (X / unit) ** 2, X, magnitude[None])
    return magnitude * safe_sqrt(mean_square)
