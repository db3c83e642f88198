"""Derivatives of a recurrence whose length is known only when the program runs.

JAX cannot differentiate a `while` loop in reverse. But if term i is a function of the terms before
it, their tangents solve a triangular system, which substitution solves in either direction.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.derivatives import again
from jaxreg._core.platforms import precise

T = TypeVar("T")


def as_recurrence(step: Callable[[Array, T, Any], T], terms: T, length: Array, data: Any) -> T:
    """Give terms that were found under `stop_gradient` their derivatives in `data`, of any order.

    Args:
        step: `step(i, terms, data)` is term i, and reads only the terms before it. It may not
            close over a traced value.
        terms: A pytree of arrays with a row for each term, and zeros from row `length` on.
        length: How many terms there are.
        data: A pytree of float arrays.
    """
    return _terms(step, lax.stop_gradient(terms), length, data)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _terms(step: Any, terms: T, length: Array, data: Any) -> T:
    return terms


@_terms.defjvp
@precise
def _terms_jvp(step: Any, primals: Any, tangents: Any) -> Any:
    terms, (_, length, data) = again(_terms, step)(*primals), primals
    fixed_terms, fixed_data = lax.stop_gradient((terms, data))

    def every_step(terms: Any, data: Any) -> Any:
        def term_or_zero(i: Array) -> Any:
            # A step past the end could overflow, which no mask would hide from the derivative.
            term = step(jnp.where(i < length, i, 0), terms, data)
            return jax.tree.map(lambda x: jnp.where(i < length, x, 0), term)

        return jax.vmap(term_or_zero)(jnp.arange(len(jax.tree.leaves(terms)[0]), dtype=jnp.int32))

    def jacobian(moves: Any) -> Any:
        passed_on = jax.jvp(lambda terms: every_step(terms, data), (terms,), (moves,))[1]
        return jax.tree.map(jnp.subtract, moves, passed_on)

    def forward(i: Array, moves: Any) -> Any:
        move = jax.jvp(lambda terms: step(i, terms, fixed_data), (fixed_terms,), (moves,))[1]
        return jax.tree.map(lambda rows, row: rows.at[i].add(row), moves, move)

    def backward(n_done: Array, slopes: Any) -> Any:
        i = length - 1 - n_done
        _, pull_back = jax.vjp(lambda terms: step(i, terms, fixed_data), fixed_terms)
        (passed_back,) = pull_back(jax.tree.map(lambda rows: rows[i], slopes))
        return jax.tree.map(jnp.add, slopes, passed_back)

    push = jax.jvp(lambda data: every_step(terms, data), (data,), (tangents[2],))[1]
    return terms, lax.custom_linear_solve(
        jacobian,
        push,
        solve=lambda _, rhs: lax.fori_loop(0, length, forward, rhs),
        transpose_solve=lambda _, rhs: lax.fori_loop(0, length, backward, rhs),
    )
