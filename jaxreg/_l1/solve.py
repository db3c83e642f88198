"""Certified, differentiable lasso and elastic-net solutions, by whichever algorithm suits."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxreg._core.batching import map_lanes
from jaxreg._core.compiling import precise
from jaxreg._core.derivatives import implicit
from jaxreg._core.linalg import nonzero_or_one
from jaxreg._core.results import Status, is_concrete
from jaxreg._core.validity import valid_entries
from jaxreg._data.gram import Gram
from jaxreg._l1.homotopy import walk
from jaxreg._l1.newton import Solution, newton
from jaxreg._l1.path_rules import AtBestKnot, AtBound, AtPenalties
from jaxreg._l1.problem import MAX_NEWTON_STEPS, LassoProblem, most_knots
from jaxreg._l1.small_path import MOST_SWEPT_WHOLE, best_knot_of_small

T = TypeVar("T")

# A path point with a larger error is a worse start than its neighbour's solution.
_USABLE_START = 1e-3


def solve_path(
    problem: LassoProblem, l1: Array, l2: Array | None, tol: Array | None, max_iter: Array
) -> Solution:
    """Solve at each of the penalties, shape (m,), in any order.

    `l2=None` is the lasso, for which `tol=None` leaves out the safety net.
    """
    solution = _solve_in_one_pass(*lax.stop_gradient((problem, l1, l2, tol, max_iter)))
    attach = jax.vmap(differentiable, in_axes=(None, 0, 0, 0))
    coef = attach(problem, solution.coef, l1, jnp.zeros_like(l1) if l2 is None else l2)
    return replace(solution, coef=coef)


def mending_on_demand(fit: Callable[..., T], *args: Any, **kwargs: Any) -> T:
    """Call `fit`, whose static `mend` turns on the safety net, with the net only if needed.

    The net doubles the time to compile. A plain call can wait and see whether its answer is
    certified without it; a traced call cannot.
    """
    if is_concrete((args, kwargs)):
        quick: Any = fit(*args, **kwargs, mend=False)
        if is_concrete(quick) and Status.NOT_CONVERGED not in np.asarray(quick.info.status):
            return quick
    return fit(*args, **kwargs, mend=True)


def solve_constrained(
    problem: LassoProblem, bound: Array, max_iter: Array
) -> tuple[Solution, Array]:
    """Solve subject to Σ vⱼ|βⱼ| ≤ bound, and return the equivalent penalty too."""
    fixed, fixed_bound = lax.stop_gradient((problem, bound))
    no_ridge = jnp.zeros_like(bound)
    point, _ = walk(
        fixed, no_ridge, AtBound(bound=fixed_bound, l1_weights=fixed.l1_weights), max_iter
    )
    coef, lam = point.coef[0], point.lam[0]
    gap = (jnp.abs(coef) @ fixed.l1_weights - fixed_bound) / nonzero_or_one(fixed_bound)
    error = jnp.maximum(fixed.error(coef, lam, no_ridge), jnp.where(lam > 0, jnp.abs(gap), gap))
    lam = implicit(_bound_gap, _invert_bound_gap, lam, (problem, coef, bound, lam > 0))
    coef = differentiable(problem, coef, lam, no_ridge)
    return Solution(coef=coef, error=error, n_iter=point.n_knots[0]), lam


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
    """The coefficients and L1 penalty that `AtBestKnot` picks, and whether the choice is sure."""
    rule = AtBestKnot(
        problem=problem, l2=l2, empty_loss=empty_loss, charge=charge, max_nonzero=max_nonzero
    )
    if isinstance(problem.quadratic, Gram) and len(problem.target) <= MOST_SWEPT_WHOLE:
        coef, l1, complete = best_knot_of_small(rule, max_knots)
    else:
        point, complete = walk(problem, l2, rule, max_knots)
        coef, l1 = point.coef[0], point.lam[0]
    return coef, l1, complete & ((rule.resolution <= charge) | (charge == 0))


def usable_penalties(lams: Array) -> Array:
    """Swap each invalid penalty for a huge one, which neither lengthens nor spoils the path."""
    return jnp.where(valid_entries("lam", lams), lams, float(jnp.finfo(lams.dtype).max) ** 0.5)


def differentiable(problem: LassoProblem, coef: Array, l1: Array, l2: Array) -> Array:
    """Attach derivatives to one solution, holding its support fixed."""
    sign = lax.stop_gradient(jnp.sign(coef))
    return implicit(_stationarity, _invert_stationarity, coef, (problem, sign, l1, l2))


def _stationarity(coef: Array, parameters: tuple[LassoProblem, Array, Array, Array]) -> Array:
    problem, sign, l1, l2 = parameters
    descent = problem.descent(jnp.where(sign != 0, coef, 0), l2)
    return jnp.where(sign != 0, l1 * problem.l1_weights * sign - descent, coef)


def _invert_stationarity(
    coef: Array, parameters: tuple[LassoProblem, Array, Array, Array]
) -> Callable[[Array], Array]:
    problem, sign, _, l2 = parameters
    return problem.quadratic.inverse_on(sign != 0, l2 * problem.l2_weights)


def _bound_gap(lam: Array, parameters: tuple[LassoProblem, Array, Array, Array]) -> Array:
    problem, coef, bound, binds = parameters
    moving = differentiable(problem, coef, lam, jnp.zeros_like(lam))
    gap = bound - (jnp.sign(coef) * problem.l1_weights) @ moving
    return jnp.where(binds & coef.any(), gap, lam)


def _invert_bound_gap(
    lam: Array, parameters: tuple[LassoProblem, Array, Array, Array]
) -> Callable[[Array], Array]:
    rate = jax.jvp(lambda lam: _bound_gap(lam, parameters), (lam,), (jnp.ones_like(lam),))[1]
    return lambda rhs: rhs / rate


@jax.jit
@precise
def _solve(
    problem: LassoProblem, l1: Array, l2: Array | None, tol: Array | None, max_iter: Array
) -> Solution:
    """The homotopy where the path is piecewise linear, and Newton for whatever is left."""
    if l2 is not None:
        assert tol is not None
        unsolved = Solution(
            coef=jnp.zeros((len(l1), len(problem.target)), l1.dtype),
            error=jnp.full_like(l1, jnp.inf),
            n_iter=jnp.zeros(len(l1), jnp.int32),
        )
        return _finish(problem, l1, l2, unsolved, tol, max_iter)
    l2 = jnp.zeros_like(l1)
    points, _ = walk(problem, l2[0], AtPenalties(lams=l1), _split_budget(problem, max_iter)[0])
    error = jax.vmap(problem.error)(points.coef, l1, l2)
    path = Solution(coef=points.coef, error=error, n_iter=points.n_knots)
    return path if tol is None else _finish(problem, l1, l2, path, tol, max_iter)


def _split_budget(problem: LassoProblem, max_iter: Array) -> tuple[Array, Array]:
    """The most knots and the most Newton steps, so that neither can use up the other's share."""
    knots = most_knots(problem.quadratic.max_active)
    spare = jnp.maximum(max_iter - knots - MAX_NEWTON_STEPS, 0)
    return jnp.minimum(knots + spare, max_iter), MAX_NEWTON_STEPS + spare


def _finish(
    problem: LassoProblem, l1: Array, l2: Array, path: Solution, tol: Array, max_iter: Array
) -> Solution:
    """Run Newton on each point that fails its certificate, the largest penalty first.

    As a loop and not a branch, this costs nothing under vmap when no lane needs it.
    """
    strength, (_, max_steps) = l1 + l2, _split_budget(problem, max_iter)

    def mend(state: tuple[Solution, Array]) -> tuple[Solution, Array]:
        path, waiting = state
        i = jnp.argmax(jnp.where(waiting, strength, -1))
        old = jax.tree.map(lambda x: x[i], path)
        neighbours = ~waiting & (strength >= strength[i]) & (path.error < _USABLE_START)
        start = _predict(path.coef, jnp.where(neighbours, strength, jnp.inf), strength[i])
        start = jnp.where(old.error < _USABLE_START, old.coef, start)
        new = newton(
            problem, l1[i], l2[i], start, tol, jnp.minimum(max_iter - old.n_iter, max_steps)
        )
        better = jax.tree.map(lambda a, b: jnp.where(new.error < old.error, a, b), new, old)
        better = replace(better, n_iter=old.n_iter + new.n_iter)
        return jax.tree.map(lambda x, row: x.at[i].set(row), path, better), waiting.at[i].set(False)

    return lax.while_loop(lambda state: state[1].any(), mend, (path, path.error > tol))[0]


def _predict(coef: Array, strengths: Array, wanted: Array) -> Array:
    """Extend the path through the two weakest finite strengths, without changing any sign."""
    last = jnp.argmin(strengths)
    earlier = jnp.where(strengths > strengths[last], strengths, jnp.inf)
    reach = (strengths[last] - wanted) / (earlier.min() - strengths[last])
    guess = coef[last] + jnp.minimum(reach, 1) * (coef[last] - coef[jnp.argmin(earlier)])
    guess = jnp.where(jnp.isfinite(earlier.min()), guess, coef[last])
    return jnp.where(jnp.isfinite(strengths[last]) & (guess * jnp.sign(coef[last]) > 0), guess, 0)


@jax.custom_batching.custom_vmap
def _solve_in_one_pass(
    problem: LassoProblem, l1: Array, l2: Array | None, tol: Array | None, max_iter: Array
) -> Solution:
    return _solve(problem, l1, l2, tol, max_iter)


@_solve_in_one_pass.def_vmap
def _solve_lanes(n_lanes: int, batched: list[Any], *args: Any) -> tuple[Solution, Solution]:
    """Lanes that differ only in their penalties are one longer path."""
    problem, l1, l2, tol, max_iter = args
    if n_lanes == 0 or any(jax.tree.leaves([batched[0], batched[3:]])):
        solution = map_lanes(_solve, n_lanes, batched, *args)
    else:
        shape = (n_lanes, l1.shape[-1])
        l1, l2 = jax.tree.map(lambda lams: jnp.broadcast_to(lams, shape).ravel(), (l1, l2))
        path = _solve_in_one_pass(problem, l1, l2, tol, max_iter)
        solution = jax.tree.map(lambda x: x.reshape(shape + x.shape[1:]), path)
    return solution, jax.tree.map(lambda _: True, solution)
