"""Running sums and maxima down the rows, in time and memory that are linear in their number.

A CPU is quickest taking the rows in turn. An accelerator combines them in a tree (Blelloch, 1990).
"""

import functools

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.platforms import by_platform
from jaxreg._core.sums import two_sum

_Pair = tuple[Array, Array]


@functools.partial(jax.jit, static_argnames="reverse")
def sum_before(terms: Array, decay: Array, *, reverse: bool = False) -> Array:
    """For each row, the sum of the terms before it, or after it if `reverse`.

    The sum is multiplied by a row's `decay` as it leaves that row. A decay of 0 starts it afresh.
    """
    return by_platform(
        terms,
        decay,
        cpu=functools.partial(_sum_in_turn, reverse=reverse),
        accelerator=functools.partial(_sum_in_a_tree, reverse=reverse),
    )


@jax.jit
def running_max(values: Array) -> Array:
    """For each row, the largest value up to and including its own."""

    def in_turn(values: Array) -> Array:
        return lax.scan(lambda most, row: (jnp.maximum(most, row),) * 2, values[0], values)[1]

    return by_platform(values, cpu=in_turn, accelerator=lax.cummax)


def _sum_in_turn(terms: Array, decay: Array, reverse: bool) -> Array:
    """A float32 sum would drift, so what rounding takes from it joins the next term (Kahan)."""

    def add(so_far: _Pair, row: _Pair) -> tuple[_Pair, Array]:
        (before, rounding), (term, factor) = so_far, row
        if terms.dtype == jnp.float64:
            return (factor * (before + term), rounding), before
        after, rounding = two_sum(before, term + rounding)
        return (factor * after, factor * lax.stop_gradient(rounding)), before

    zero = jnp.zeros_like(terms[0])
    return lax.scan(add, (zero, zero), (terms, decay), reverse=reverse)[1]


def _sum_in_a_tree(terms: Array, decay: Array, reverse: bool) -> Array:
    def join(first: _Pair, second: _Pair) -> _Pair:
        return first[0] * second[1] + second[0], first[1] * second[1]

    leaving, _ = lax.associative_scan(join, (terms * decay, decay), reverse=reverse)
    zero = jnp.zeros_like(leaving[:1])
    return jnp.concatenate([leaving[1:], zero] if reverse else [zero, leaving[:-1]])
