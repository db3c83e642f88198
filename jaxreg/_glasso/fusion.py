"""Loops and reductions that compile to few kernels.

XLA makes a kernel for each scalar of a loop's state, and about three for each sum over a matrix.
Each takes as long to compile as a large one, and at small orders about as long to run.
"""

from collections.abc import Callable, Sequence
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import DTypeLike

T = TypeVar("T")

# XLA computes up to this many scalars in the kernel that joins them.
_MOST_JOINED = 8


def packed_while(
    unfinished: Callable[[T], Array], step: Callable[[T], T], start: T, dtype: DTypeLike
) -> T:
    """`lax.while_loop`, with the state's scalars held in vectors of the float type `dtype`.

    Counts among them must stay below 2²⁴, up to which float32 holds integers exactly.
    """
    leaves, structure = jax.tree.flatten(start)

    def pack(state: T) -> tuple[list[Array], list[Array]]:
        values = jax.tree.leaves(state)
        scalars = [value.astype(dtype) for value in values if value.ndim == 0]
        firsts = range(0, len(scalars), _MOST_JOINED)
        vectors = [jnp.stack(scalars[first : first + _MOST_JOINED]) for first in firsts]
        return vectors, [value for value in values if value.ndim]

    def unpack(packed: tuple[list[Array], list[Array]]) -> T:
        vectors, arrays = packed
        scalars, others = (scalar for vector in vectors for scalar in vector), iter(arrays)
        return jax.tree.unflatten(
            structure,
            [next(others) if leaf.ndim else next(scalars).astype(leaf.dtype) for leaf in leaves],
        )

    return unpack(
        lax.while_loop(
            lambda x: unfinished(unpack(x)), lambda x: pack(step(unpack(x))), pack(start)
        )
    )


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
