"""The layout of the solver's arrays.

Several penalties are solved together, one to a lane. Coefficients have shape (columns, responses,
lanes) and linear predictors (rows, responses, lanes), so that every product is of two matrices. A
number for each lane has shape (1, 1, lanes). Column 0 is the intercept.
"""

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array, lax


def multiply(matrix: Array, array: Array) -> Array:
    """Apply a matrix to the first axis of `array`, or to its first two if it is that wide."""
    return (matrix @ array.reshape(matrix.shape[1], -1)).reshape(-1, *array.shape[1:])


def lane_sum(array: Array) -> Array:
    """The sum in each lane, as a product: accurate over many rows, and cheap to differentiate."""
    flat = array.reshape(-1, array.shape[-1])
    return (jnp.ones(len(flat), array.dtype) @ flat)[None, None]


def reduce_lanes(*, sums: Sequence[Array] = (), maxima: Sequence[Array] = ()) -> list[Array]:
    """Sums and then maxima in each lane, of arrays that broadcast together.

    XLA:CPU makes three kernels of a reduction of one array, and one kernel of a reduction of
    several. The maximum of booleans says whether any is true.
    """
    arrays = jnp.broadcast_arrays(*sums, *maxima)
    if len(arrays) == 1:
        # One array is reduced twice over, and both results are used so that XLA keeps both.
        return [lax.max(*reduce_lanes(sums=[*sums] * 2, maxima=[*maxima] * 2))]
    operations = [lax.add] * len(sums) + [lax.max] * len(maxima)
    starts = [
        np.array(0 if operation is lax.add or array.dtype == bool else -np.inf, array.dtype)
        for operation, array in zip(operations, arrays, strict=True)
    ]

    def combine(left: list[Array], right: list[Array]) -> list[Array]:
        return [operation(a, b) for operation, a, b in zip(operations, left, right, strict=True)]

    return [total[None, None] for total in lax.reduce(list(arrays), starts, combine, (0, 1))]


def lane_max(array: Array) -> Array:
    """The largest entry in each lane."""
    return reduce_lanes(maxima=[array])[0]


def diagonal_of(matrix: Array) -> Array:
    """The diagonal as a slice, which needs no kernels to make indices."""
    return lax.slice(matrix.ravel(), (0,), (matrix.size,), (len(matrix) + 1,))


def pick(array: Array, ids: Array) -> Array:
    """Some entries of the first axis, with zeros for an id past its end."""
    return array.at[ids].get(mode="fill", fill_value=0, wrap_negative_indices=False)
