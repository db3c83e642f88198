"""The best knot of a lasso path with few variables, by sweeping the whole tableau at every knot.

This is the path of `homotopy`, and the pick of `path_rules.AtBestKnot`. A small tableau stays in
the fastest cache, so nothing is gained by deferring its updates, and the plain loop compiles to a
quarter as many kernels.

Source: Goodnight (1979), "A tutorial on the SWEEP operator".
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxreg._l1.homotopy import diagonal_shift, variables_of
from jaxreg._l1.path_rules import AtBestKnot
from jaxreg._l1.tableau import Line, coef_at, next_knots

# Up to here a whole sweep costs no more than one deferred step of the homotopy.
MOST_SWEPT_WHOLE = 32

# The rows that follow the p rows of G in the tableau.
_BASE, _SLOPE, _SIGN, _WEIGHT = range(-4, 0)


class _Walk(NamedTuple):
    """The state at the top of a piece of the path.

    Invariant: `tableau` is swept on the piece's active variables, and no knot above `top` scores
    below `best_score`. The piece's `Line` and the L1 weights are the tableau's last four rows, so
    that one pass reads a pivot's entries and one pass updates them.
    """

    tableau: Array
    top: Array
    n_knots: Array
    best_score: Array
    best_lam: Array
    best_coef: Array
    complete: Array


def best_knot_of_small(rule: AtBestKnot, max_knots: Array) -> tuple[Array, Array, Array]:
    """The coefficients and penalty at the best knot, and whether `max_knots` was enough."""
    problem = rule.problem
    variables, zeros = variables_of(problem), jnp.zeros_like(problem.target)
    index = jnp.arange(len(zeros), dtype=jnp.int32)

    def pass_knot(now: _Walk) -> _Walk:
        base, slope, sign = (now.tableau[row] for row in (_BASE, _SLOPE, _SIGN))
        line = Line(base=base, slope=slope, sign=sign, top=now.top, n_knots=now.n_knots)
        knots = next_knots(line, variables)
        lam, pivot = knots.max(), lax.argmax(knots, 0, jnp.int32)
        coef = coef_at(jax.tree.map(lambda x: x[None], line), lam[None], zeros != 0)[0]
        # On the support Gβ = c − λ·v·sign(β) − l2·u·β, which gives the loss with no product by G.
        shrinkage = lam * problem.l1_weights * sign + rule.l2 * problem.l2_weights * coef
        loss = rule.empty_loss - ((problem.target + shrinkage) * coef).sum()
        df = (coef != 0).sum(dtype=jnp.int32)
        score = jnp.where(lam < now.top, rule.score(loss, df), jnp.inf)
        wins, best_score = score < now.best_score, jnp.minimum(score, now.best_score)
        return _Walk(
            tableau=_swept(now.tableau, index == pivot),
            top=lam,
            n_knots=now.n_knots + 1,
            best_score=best_score,
            best_lam=jnp.where(wins, lam, now.best_lam),
            best_coef=jnp.where(wins, coef, now.best_coef),
            complete=(lam == 0) | rule.may_stop(best_score, loss, df),
        )

    gram = problem.quadratic.matrix + jnp.diag(diagonal_shift(problem, rule.l2))
    infinite = jnp.full((), jnp.inf, zeros.dtype)
    first = _Walk(
        tableau=jnp.vstack([gram, problem.target, zeros, zeros, problem.l1_weights]),
        top=infinite,
        n_knots=jnp.zeros((), jnp.int32),
        best_score=infinite,
        best_lam=zeros[0],
        best_coef=zeros,
        complete=jnp.asarray(False),
    )
    end = lax.while_loop(lambda now: ~now.complete & (now.n_knots <= max_knots), pass_knot, first)
    return end.best_coef, end.best_lam, end.complete


def _swept(tableau: Array, is_pivot: Array) -> Array:
    """The tableau after the marked variable has entered or left.

    The penalty's gradient λ·v·sign joins the pivot's slope as it enters, and is taken out as it
    leaves. With ∓1 in the pivot's own place, one rank-one update also writes its row and column.
    """
    p = len(is_pivot)
    # Under vmap, indexing would be a gather with several kernels of bounds checks.
    column = jnp.where(is_pivot[None], tableau, 0).sum(axis=1)
    base, slope, old_sign, weight = column[p:]
    enters = old_sign == 0
    sign = jnp.where(enters, jnp.sign(base), old_sign)
    gain = 1 / jnp.where(is_pivot, column[:p], 0).sum()
    row = jnp.where(is_pivot, jnp.where(enters, -1.0, 1.0), column[:p])

    def updated(old: Array, at_pivot: Array | float, multiplier: Array) -> Array:
        return jnp.where(is_pivot, at_pivot, old) - multiplier * gain * row

    gram = jnp.where(is_pivot[:, None] | is_pivot[None], 0, tableau[:p])
    entering, leaving = jnp.where(enters, sign * weight, 0), jnp.where(enters, 0, sign * weight)
    return jnp.vstack(
        [
            gram - (gain * row)[:, None] * row[None],
            updated(tableau[_BASE], 0.0, base),
            updated(tableau[_SLOPE], -leaving, slope + entering),
            jnp.where(is_pivot, sign - old_sign, tableau[_SIGN]),
            tableau[_WEIGHT],
        ]
    )
