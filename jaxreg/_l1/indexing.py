"""Read and write at a traced index that is known to be in range.

`x[k]` would also compile the arithmetic that wraps a negative index, as a kernel of its own.
"""

from jax import Array, lax


def entry(x: Array, k: Array, axis: int = 0) -> Array:
    """Entry k along an axis."""
    return lax.dynamic_index_in_dim(x, k, axis, keepdims=False, allow_negative_indices=False)


def with_entry(x: Array, value: Array, k: Array) -> Array:
    """A copy of `x` whose entry k along the first axis is `value`."""
    return lax.dynamic_update_index_in_dim(x, value, k, 0, allow_negative_indices=False)
