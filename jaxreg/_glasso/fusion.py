"""Reductions that compile to few kernels.

XLA makes about three kernels for each sum over a matrix. Each takes as long to compile as a large
one, and at small orders about as long to run.
"""

from collections.abc import Sequence

import jax.numpy as jnp
from jax import Array, lax


def reduce_together(
    *, sums: Sequence[Array] = (), maxima: Sequence[Array] = ()
) -> tuple[Array, ...]:
    """The sums, then the maxima, of arrays of one shape, in one pass.

    A maximum is at least zero, and may pass over NaN.
    """

    def merge(left: tuple[Array, ...], right: tuple[Array, ...]) -> tuple[Array, ...]:
        pairs = enumerate(zip(left, right, strict=True))
        return tuple(a + b if i < len(sums) else lax.select(a > b, a, b) for i, (a, b) in pairs)

    terms = (*sums, *maxima)
    zeros = tuple(jnp.zeros((), term.dtype) for term in terms)
    return lax.reduce(terms, zeros, merge, range(terms[0].ndim))


def largest(values: Array) -> Array:
    """The maximum, as in `reduce_together`. XLA splits a reduction of one array, but not of two."""
    return jnp.maximum(*reduce_together(maxima=(values, values)))
