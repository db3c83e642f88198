"""Reductions that compile to one kernel.

XLA turns an ordinary long reduction into three kernels: the terms, partial results, and the result.
It keeps a reduction that carries two numbers in one piece, together with its terms. Such a
reduction runs term by term, so products with a matrix are left to `@`.
"""

import jax.numpy as jnp
from jax import Array, lax

# XLA keeps an ordinary reduction of up to this many terms in one piece.
_FEW_TERMS = 32

_Pair = tuple[Array, Array]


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


def peak(values: Array, axis: int | tuple[int, ...] | None = None) -> Array:
    """The largest entry, at least 0, and ∞ if there is a NaN. It has no derivative.

    XLA's own maximum may skip a NaN, and an error that is NaN must never pass for a small one.
    """
    values = lax.stop_gradient(values)
    return jnp.where(jnp.isnan(values), jnp.inf, values).max(axis, initial=0)
