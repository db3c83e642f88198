"""Alternate between sparse loadings B and orthonormal targets A. Components are rows here."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

from jaxreg._components.b_step import Step
from jaxreg._core.derivatives import finite_or_zero
from jaxreg._core.linalg import nonzero_or_one, safe_sqrt
from jaxreg._core.results import result
from jaxreg._solvers.quadratic import Quadratic

_SETTLED = 1e-4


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

    An SVD gives an all-zero row an arbitrary direction. With `keep_empty` that row keeps its old
    target instead, made orthogonal to the others.
    """
    if not keep_empty:
        return polar(cov.times(B), jnp.ones(len(B), bool))
    live = B.any(axis=1)
    moved = polar(cov.times(B), live)
    return lax.cond(
        live.all(), lambda: moved, lambda: moved + polar(A - A @ moved.T @ moved, ~live)
    )


def polar(rows: Array, chosen: Array) -> Array:
    """The orthonormal rows nearest to the chosen ones; zeros for the others."""
    kept = jnp.where(chosen[:, None], finite_or_zero(rows), 0)
    left, _, right = jnp.linalg.svd(kept.T, full_matrices=False)
    genuine = jnp.arange(len(rows), dtype=jnp.int32) < chosen.sum(dtype=jnp.int32)
    return jnp.where(chosen[:, None], (jnp.where(genuine[None], left, 0) @ right).T, 0)


def unit_rows(B: Array) -> Array:
    """Rows of unit length; a zero row stays zero, with a finite derivative."""
    return B / nonzero_or_one(safe_sqrt((B * B).sum(axis=1, keepdims=True)))
