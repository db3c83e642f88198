"""Alternate between sparse loadings B and orthonormal targets A. Components are rows here.

Source: Leng and Wang (2009), whose algorithm chooses each λ afresh in every round.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.linalg import nonzero_or_one, safe_sqrt
from jaxreg._core.results import result
from jaxreg._data.gram import Quadratic
from jaxreg._sparse_pca.a_step import a_step
from jaxreg._sparse_pca.b_step import BStep

# The rounds end early once no loading moves by this much, which is past the digits that are read.
_SETTLED = 1e-4


@result
class Alternation:
    """The last B-step, the targets it was given, its rows at unit length, and the rounds run."""

    A: Array
    step: BStep
    loadings: Array
    count: Array


class _State(NamedTuple):
    last: Alternation
    change: Array


def alternate(
    cov: Quadratic,
    start: Array,
    b_step: Callable[[Array], BStep],
    n_rounds: Array,
    keep_empty: bool,
) -> Alternation:
    """Run `n_rounds` rounds, or fewer if the loadings stop moving."""

    def run(state: _State) -> _State:
        last = state.last
        A = jnp.where(last.count == 0, last.A, a_step(cov, last.A, last.step.B, keep_empty))
        step = b_step(A)
        now = Alternation(A=A, step=step, loadings=unit_rows(step.B), count=last.count + 1)
        return _State(now, jnp.abs(now.loadings - last.loadings).max())

    def unfinished(state: _State) -> Array:
        count = state.last.count
        return ((count < 2) | (state.change >= _SETTLED)) & (count < n_rounds)

    column = jnp.zeros_like(start[:, 0])
    blank = BStep(B=start, lam=column, loss=column, error=column, complete=column != 0)
    before = Alternation(A=start, step=blank, loadings=start, count=jnp.zeros((), jnp.int32))
    return lax.while_loop(unfinished, run, _State(before, column[0])).last


def unit_rows(B: Array) -> Array:
    """Rows of unit length; a zero row stays zero, with a finite derivative."""
    return B / nonzero_or_one(safe_sqrt((B * B).sum(axis=1, keepdims=True)))
