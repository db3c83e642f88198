"""A maximum that no NaN slips through."""

import jax.numpy as jnp
from jax import Array, lax


def peak(values: Array, axis: int | tuple[int, ...] | None = None) -> Array:
    """The largest entry, at least 0, and ∞ if there is a NaN. It has no derivative.

    XLA's own maximum may skip a NaN, and an error that is NaN must never pass for a small one.
    """
    values = lax.stop_gradient(values)
    return jnp.where(jnp.isnan(values), jnp.inf, values).max(axis, initial=0)
