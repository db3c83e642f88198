"""Certified, differentiable solutions of a quadratic plus an L1 penalty, and their budgets."""

from dataclasses import replace

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.linalg import nonzero_or_one
from jaxreg._data.gram import Gram
from jaxreg._l1.active_set import ActiveSet, Refined
from jaxreg._l1.certificate import Certificate
from jaxreg._l1.derivative import differentiable, differentiable_multiplier
from jaxreg._l1.homotopy import walk
from jaxreg._l1.newton import newton
from jaxreg._l1.path import Penalties, Task, knot_budget, solve_penalties
from jaxreg._l1.path_rules import AtBestKnot, AtBound, AtPenalties
from jaxreg._l1.problem import MAX_NEWTON_STEPS, LassoProblem, Solution, most_knots
from jaxreg._l1.small_path import MOST_SWEPT_WHOLE, best_knot_of_small


def solve_path(
    problem: LassoProblem,
    certificate: Certificate,
    l1: Array,
    l2: Array | None,
    tol: Array,
    max_iter: Array,
    *,
    is_lasso: Array | None = None,
    fallback: bool = True,
) -> Solution:
    """Solve at each of the penalties, in any order.

    Args:
        problem: What to minimise.
        certificate: What judges the answers.
        l1: The L1 penalties, shape (m,).
        l2: The L2 penalties, or None for the lasso.
        tol: The error that certifies an answer.
        max_iter: Bound on the knots and Newton steps for any one answer.
        is_lasso: Whether `l2` is there only because it was not known, while tracing, to be zero.
        fallback: Whether to compile the active-set method, for answers that are not certified.
    """
    task = Task(
        problem=problem, certificate=certificate, tol=tol, max_iter=max_iter, fallback=fallback
    )
    penalties = Penalties(
        l1, l2, None if is_lasso is None else jnp.broadcast_to(is_lasso, l1.shape)
    )
    solution = solve_penalties(*lax.stop_gradient((task, penalties)))
    attach = jax.vmap(differentiable, in_axes=(None, 0, 0, 0))
    coef = attach(problem, solution.coef, l1, jnp.zeros_like(l1) if l2 is None else l2)
    return replace(solution, coef=coef)


def solve_constrained(
    problem: LassoProblem, certificate: Certificate, bound: Array, tol: Array, max_iter: Array
) -> tuple[Solution, Array]:
    """Solve subject to Σ vⱼ|βⱼ| ≤ bound, and return the equivalent penalty too.

    The homotopy's answer is always refined. A loose bound ends deep in the path, where the tableau
    has gathered the most rounding.
    """
    fixed, certificate, limit = lax.stop_gradient((problem, certificate, bound))
    no_ridge = jnp.zeros_like(limit)
    rule = AtBound(bound=limit, l1_weights=fixed.l1_weights)
    point, _ = walk(fixed, no_ridge, rule, knot_budget(fixed, max_iter))
    first = Solution(coef=point.coef[0], error=no_ridge + jnp.inf, n_iter=point.n_knots[0])
    method = ActiveSet(fixed, certificate, None, limit, lax.stop_gradient(tol))
    # A bound below the homotopy's rounding leaves it at zero.
    start = jnp.where(first.coef.any(), first.coef, _first_corner(fixed, limit))
    solution, lam = method.refine(Refined(first, point.lam[0]), start, max_iter)
    lam = differentiable_multiplier(problem, solution.coef, lam, bound)
    return replace(solution, coef=differentiable(problem, solution.coef, lam, no_ridge)), lam


def _first_corner(problem: LassoProblem, bound: Array) -> Array:
    """The point that spends the whole bound on the first variable to enter the path."""
    enters_at = _entry_penalties(problem, problem.target)
    is_first = jnp.arange(len(enters_at), dtype=jnp.int32) == lax.argmax(enters_at, 0, jnp.int32)
    return jnp.where(
        is_first & (enters_at > 0), bound * jnp.sign(problem.target) / problem.l1_weights, 0
    )


def largest_penalty(problem: LassoProblem, *, has_free_variables: bool) -> Array:
    """The least L1 penalty at which every penalised variable is zero."""
    gradient = problem.target
    if has_free_variables:
        gradient = problem.negative_gradient(
            _solve_free_variables(problem), jnp.zeros_like(gradient)
        )
    enters_at = _entry_penalties(problem, gradient)
    return enters_at[jnp.argmax(enters_at)]


def _entry_penalties(problem: LassoProblem, gradient: Array) -> Array:
    is_penalised = problem.allowed & (problem.l1_weights > 0)
    return jnp.where(is_penalised, jnp.abs(gradient) / nonzero_or_one(problem.l1_weights), 0)


def _solve_free_variables(problem: LassoProblem) -> Array:
    """The differentiable solution at an infinite penalty: least squares on the free variables."""
    only_free = replace(problem, allowed=problem.allowed & (problem.l1_weights == 0))
    zero = jnp.zeros((), problem.target.dtype)
    return differentiable(
        problem, solve_from_zero(lax.stop_gradient(only_free), zero, zero), zero, zero
    )


def solve_from_zero(problem: LassoProblem, l1: Array, l2: Array) -> Array:
    """The coefficients at one pair of penalties, by the homotopy alone and with no derivative."""
    limit = jnp.asarray(most_knots(problem.quadratic.max_active), jnp.int32)
    points, _ = walk(problem, l2, AtPenalties(lams=l1[None]), limit)
    return points.coef[0]


def solve_from(
    problem: LassoProblem, l1: Array, l2: Array, start: Array, tol: Array, needed: Array
) -> Solution:
    """Newton's method from a nearby solution, with no derivative; `start` itself if not needed."""
    steps = jnp.where(needed, jnp.asarray(MAX_NEWTON_STEPS, jnp.int32), 0)
    return newton(problem, l1, l2, start, tol, steps)


def solve_at_best_knot(
    problem: LassoProblem,
    l2: Array,
    empty_loss: Array,
    charge: Array,
    max_nonzero: Array,
    max_knots: Array,
) -> tuple[Array, Array, Array]:
    """The coefficients and L1 penalty that `AtBestKnot` picks, and whether the pick is sure."""
    rule = AtBestKnot(
        problem=problem, l2=l2, empty_loss=empty_loss, charge=charge, max_nonzero=max_nonzero
    )
    if isinstance(problem.quadratic, Gram) and len(problem.target) <= MOST_SWEPT_WHOLE:
        coef, l1, complete = best_knot_of_small(rule, max_knots)
    else:
        point, complete = walk(problem, l2, rule, max_knots)
        coef, l1 = point.coef[0], point.lam[0]
    return coef, l1, complete & ((rule.resolution <= charge) | (charge == 0))
