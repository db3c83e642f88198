"""Reductions that compile to one kernel.

XLA turns an ordinary long sum into three kernels: the terms, partial sums, and their
sum. It keeps a reduction that carries two numbers in one piece, together with its terms. Such a
reduction runs term by term, so products with X itself are left to `@`.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

# XLA keeps an ordinary reduction of up to this many terms in one piece.
_FEW_TERMS = 32
# Float32 holds every integer up to this one.
_EXACT_IN_FLOAT32 = 2**24


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def total(terms: Array, axis: int = 0) -> Array:
    """The sum of finite floats. It carries its rounding along (Knuth's two-sum), to add it back."""
    if terms.shape[axis] <= _FEW_TERMS:
        return terms.sum(axis)

    def add(left: tuple[Array, Array], right: tuple[Array, Array]) -> tuple[Array, Array]:
        (a, a_rounding), (b, b_rounding) = left, right
        rounded = a + b
        part_of_b = rounded - a
        rounding = (a - (rounded - part_of_b)) + (b - part_of_b)
        return rounded, a_rounding + b_rounding + rounding

    zero = jnp.zeros((), terms.dtype)
    rounded, rounding = lax.reduce((terms, jnp.zeros_like(terms)), (zero, zero), add, (axis,))
    return rounded + rounding


@total.defjvp
def _total_jvp(axis: int, primals: Any, tangents: Any) -> tuple[Array, Array]:
    return total(primals[0], axis), tangents[0].sum(axis)


def count(mask: Array, axis: int = 0) -> Array:
    """The number of true entries, as int32."""
    if not _FEW_TERMS < mask.shape[axis] <= _EXACT_IN_FLOAT32:
        return mask.sum(axis, dtype=jnp.int32)
    return total(mask.astype(jnp.float32), axis).astype(jnp.int32)


def largest(values: Array) -> Array:
    """The largest entry of a non-negative vector; NaN if it holds one, and 0 if it is empty."""
    return values.max(initial=0) if len(values) <= _FEW_TERMS else values[jnp.argmax(values)]
