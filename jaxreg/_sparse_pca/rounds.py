"""Alternate between sparse loadings B and orthonormal targets A. Components are rows here."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.derivatives import finite_or_zero
from jaxreg._core.factorisations import (
    svd,
)
from jaxreg._core.linalg import epsilon, nonzero_or_one, safe_sqrt
from jaxreg._core.results import result
from jaxreg._data.gram import Quadratic
from jaxreg._sparse_pca.b_step import Step

_SETTLED = 1e-4
_NULL_ULPS = 16


@result
class Rounds:
    """The last B-step, the targets it was given, and the rounds run."""

    A: Array
    step: Step
    count: Array


def alternate(
    cov: Quadratic, start: Array, b_step: Callable[[Array], Step], n_rounds: Array, keep_empty: bool
) -> Rounds:
    """Run `n_rounds` rounds, or fewer if the normalised loadings stop moving."""

    def run(state: tuple[Rounds, Array]) -> tuple[Rounds, Array]:
        last, _ = state
        first = last.count == 0
        A = jnp.where(first, last.A, a_step(cov, last.A, last.step.B, keep_empty))
        step = b_step(A)
        change = jnp.abs(unit_rows(step.B) - unit_rows(last.step.B)).max()
        return Rounds(A=A, step=step, count=last.count + 1), first | (change >= _SETTLED)

    column = jnp.zeros_like(start[:, 0])
    blank = Step(B=start, lam=column, loss=column, error=column, complete=column != 0)
    state = Rounds(A=start, step=blank, count=jnp.zeros((), jnp.int32)), jnp.asarray(True)
    return lax.while_loop(lambda state: state[1] & (state[0].count < n_rounds), run, state)[0]


def a_step(cov: Quadratic, A: Array, B: Array, keep_empty: bool = True) -> Array:
    """The orthonormal rows nearest to BS.

    Where rows are zero or dependent, an SVD picks the missing directions arbitrarily. With
    `keep_empty` they come from the old targets instead, made orthogonal to the rest.
    """
    if not keep_empty:
        return polar(cov.times(B))
    left, values, right = svd(finite_or_zero(cov.times(B)).T)
    live = jnp.arange(len(B), dtype=jnp.int32) < B.any(axis=1).sum(dtype=jnp.int32)
    # Judged against the rows that it mixes, so that a component of small variance is not lost.
    rounding = _NULL_ULPS * epsilon(values) * (jnp.abs(right) @ (values @ jnp.abs(right)))
    genuine = live & (values > rounding)
    moved = (jnp.where(genuine[None], left, 0) @ right).T

    def completed() -> Array:
        spare = A - moved @ moved.T @ A
        return polar(moved + spare - spare @ moved.T @ moved)

    return lax.cond(genuine.all(), lambda: moved, completed)


def polar(rows: Array) -> Array:
    """The orthonormal rows nearest to these."""
    left, _, right = svd(finite_or_zero(rows).T)
    return (left @ right).T


def unit_rows(B: Array) -> Array:
    """Rows of unit length; a zero row stays zero, with a finite derivative."""
    return B / nonzero_or_one(safe_sqrt((B * B).sum(axis=1, keepdims=True)))
