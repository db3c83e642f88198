"""The layout of the solver's arrays.

A batch of penalties is solved as a vmap would solve it, one to a lane, but with a shared Hessian.
Coefficients have shape (columns, responses, lanes) and linear predictors (rows, responses, lanes),
so that every product is of two matrices. A number for each lane has shape (1, 1, lanes). Column 0
is the intercept.
"""

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxreg._core.reductions import peak
from jaxreg._core.sums import row_product

IN_LANE = (0, 1)


def multiply(matrix: Array, array: Array) -> Array:
    """Apply a matrix to the first axis of `array`, or to its first two if it is that wide."""
    return (matrix @ array.reshape(matrix.shape[1], -1)).reshape(-1, *array.shape[1:])


def row_sum(array: Array) -> Array:
    """The sum over rows, as a product: accurate over many rows, and cheap to differentiate."""
    return row_product(jnp.ones(len(array), array.dtype), array)[None]


def lane_sum(array: Array) -> Array:
    """The sum in each lane."""
    return row_sum(array).sum(axis=1, keepdims=True)


def lane_any(mask: Array) -> Array:
    """Whether any entry is true in each lane."""
    return mask.any(axis=IN_LANE, keepdims=True)


def reduce_lanes(*, sums: Sequence[Array] = (), maxima: Sequence[Array] = ()) -> list[Array]:
    """Sums and then maxima over the columns in each lane, in one pass, for the inner loops.

    The maxima are as `peak` gives them: at least 0, and ∞ where there is a NaN.
    """
    maxima = [jnp.where(jnp.isnan(array), jnp.inf, array) for array in maxima]
    arrays = jnp.broadcast_arrays(*sums, *maxima)
    operations = [lax.add] * len(sums) + [lax.max] * len(maxima)

    def combine(left: list[Array], right: list[Array]) -> list[Array]:
        return [operation(a, b) for operation, a, b in zip(operations, left, right, strict=True)]

    zeros = [np.zeros((), array.dtype) for array in arrays]
    return [total[None, None] for total in lax.reduce(list(arrays), zeros, combine, IN_LANE)]


def lane_peak(array: Array) -> Array:
    """The `peak` of each lane."""
    return peak(array, IN_LANE)[None, None]


def pick(array: Array, ids: Array, axis: int = 0) -> Array:
    """Some entries of an axis, with zeros for an id past its end."""
    return jnp.take(array, ids, axis, mode="fill", fill_value=0)
