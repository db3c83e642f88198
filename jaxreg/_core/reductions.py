"""Reductions that compile to one kernel.

XLA turns an ordinary long reduction into three kernels: the terms, partial results, and the result.
It keeps a reduction that carries two numbers in one piece, together with its terms. Such a
reduction runs term by term, so products with a matrix are left to `@`.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

# XLA keeps an ordinary reduction of up to this many terms in one piece.
_FEW_TERMS = 32
# Past this many terms, the speed of an ordinary maximum repays its longer program.
_MANY_TERMS = 4096

_Pair = tuple[Array, Array]


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def total(terms: Array, axis: int = 0) -> Array:
    """The sum of finite floats. It carries its rounding along (Knuth's two-sum), to add it back."""
    if terms.shape[axis] <= _FEW_TERMS:
        return terms.sum(axis)

    def add(left: _Pair, right: _Pair) -> _Pair:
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
    if mask.shape[axis] <= _FEW_TERMS:
        return mask.sum(axis, dtype=jnp.int32)

    def add(left: _Pair, right: _Pair) -> _Pair:
        return left[0] + right[0] + (left[1] & right[1]), left[1] | right[1]

    # The second number is always 0. It is there to keep the reduction in one piece.
    terms, zero = mask.astype(jnp.int32), jnp.zeros((), jnp.int32)
    return lax.reduce((terms, jnp.zeros_like(terms)), (zero, zero), add, (axis,))[0]


def every(mask: Array) -> Array:
    """Whether all entries are true."""
    if mask.size <= _FEW_TERMS:
        return mask.all()

    def both(left: _Pair, right: _Pair) -> _Pair:
        return left[0] & right[0] & (left[1] | right[1]), left[1] & right[1]

    # The second flag is always true. It is there to keep the reduction in one piece.
    true = jnp.ones((), bool)
    return lax.reduce((mask, jnp.ones_like(mask)), (true, true), both, range(mask.ndim))[0]


def largest(values: Array) -> Array:
    """The largest entry of a non-negative vector; NaN if it holds one, and 0 if it is empty."""
    return values.max(initial=0) if len(values) <= _FEW_TERMS else values[jnp.argmax(values)]


def peak(values: Array) -> Array:
    """The largest entry of a vector, at least 0, and ∞ if it holds NaN. It has no derivative."""
    values = lax.stop_gradient(values)
    if not _FEW_TERMS < len(values) <= _MANY_TERMS:
        # An ordinary maximum may skip NaN.
        return jnp.where(jnp.isnan(values), jnp.inf, values).max(initial=0)

    def larger(left: _Pair, right: _Pair) -> _Pair:
        return lax.select(left[0] > right[0], left[0], right[0]), left[1] | right[1]

    start = jnp.zeros((), values.dtype), jnp.zeros((), bool)
    largest, has_nan = lax.reduce((values, jnp.isnan(values)), start, larger, (0,))
    return jnp.where(has_nan, jnp.inf, largest)
