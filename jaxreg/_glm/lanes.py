"""The layout of the solver's arrays.

Several penalties are solved together, one to a lane. Coefficients have shape (columns, responses,
lanes) and linear predictors (rows, responses, lanes), so that every product is of two matrices. A
number for each lane has shape (1, 1, lanes). Column 0 is the intercept.
"""

import jax.numpy as jnp
from jax import Array


def multiply(matrix: Array, array: Array) -> Array:
    """Apply a matrix to the first axis of `array`, or to its first two if it is that wide."""
    return (matrix @ array.reshape(matrix.shape[1], -1)).reshape(-1, *array.shape[1:])


def lane_sum(array: Array) -> Array:
    """The sum in each lane. As a product it compiles to one kernel, and as a reduction to three."""
    flat = array.reshape(-1, array.shape[-1])
    return (jnp.ones(len(flat), array.dtype) @ flat)[None, None]


def lane_max(array: Array) -> Array:
    """The largest entry in each lane."""
    return array.max(axis=(0, 1), keepdims=True)


def pick(array: Array, ids: Array) -> Array:
    """Some entries of the first axis, with zeros for an id past its end."""
    return array.at[ids].get(mode="fill", fill_value=0, wrap_negative_indices=False)
