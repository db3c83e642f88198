"""The graphical lasso by moving the covariance W within the box, and reading Θ off it.

A cheap fixed-point iteration settles most problems. Projected Newton ascent on log det W finishes
the others. Its systems hold only the entries where Θ is zero, so they shrink as the penalty falls.
"""

import functools
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.linalg import mirror
from jaxreg._core.loops import backtrack, unless
from jaxreg._glasso.box_step import PRODUCTS_PER_ITERATION, BoxStep, box_step
from jaxreg._glasso.certificate import better_of, certify, diagonal_estimate
from jaxreg._glasso.existence import proves_unbounded
from jaxreg._glasso.feasible import DualPoint, dual_point, feasible_start
from jaxreg._glasso.fixed_point import guess_solution
from jaxreg._glasso.problem import (
    IMPROVEMENT,
    PATIENCE,
    Estimate,
    GraphProblem,
    GraphSolution,
    congruence,
    linear_part,
    log_det_noise,
)

# The shift falls only once the squared Newton decrement is below this. An eigenvalue of W that is
# far too small adds 1 to it, and lowering the shift then would jam the ascent at the boundary.
_CENTRED = 0.25
# The shift falls by this fraction of an estimate of the least eigenvalue, to stay just inside.
_SHIFT_FRACTION = 0.9
# If a step this short still seems to lose, the slope itself is rounding, and the search ends.
_SHORTEST_STRICT = 1 / 64


class _DualAscent(NamedTuple):
    """The state of the ascent.

    Attributes:
        point: Where it stands.
        stalled: Whether the move to that point gained no more than rounding.
        setbacks: How many steps in a row stalled without improving the error.
        found: The best Θ so far.
    """

    point: DualPoint
    stalled: Array
    setbacks: Array
    found: GraphSolution


def solve_dual(problem: GraphProblem, *, fallback: bool) -> GraphSolution:
    """Try the diagonal Θ, then the fixed-point iteration's, then as a `fallback` Newton's."""
    diagonal = diagonal_estimate(problem)
    has_edges = diagonal.error > problem.tol
    guess = guess_solution(problem, problem.tol / 2, needed=has_edges)

    def certified_guess() -> Estimate:
        return better_of(diagonal, certify(problem, guess.precision)[0])

    def by_newton() -> GraphSolution:
        return _ascend(problem, feasible_start(problem, guess.offset), found)

    found = GraphSolution(
        unless(~has_edges, certified_guess, diagonal), jnp.asarray(False), guess.n_iter
    )
    return unless(~_is_open(problem, found), by_newton, found) if fallback else found


def _is_open(problem: GraphProblem, found: GraphSolution) -> Array:
    has_time = found.n_iter < problem.max_iter
    return (found.estimate.error > problem.tol) & ~found.unbounded & has_time


def _ascend(problem: GraphProblem, start: DualPoint, found: GraphSolution) -> GraphSolution:
    def unfinished(state: _DualAscent) -> Array:
        return _is_open(problem, state.found) & (state.setbacks < PATIENCE)

    def step(state: _DualAscent) -> _DualAscent:
        old, best = state.point, state.found.estimate
        newton = _newton_step(problem, state)
        estimate, _ = certify(problem, mirror(jnp.where(newton.held, newton.slope, 0)))
        setback = state.stalled & ~(estimate.error < IMPROVEMENT * best.error)
        trace = jnp.diagonal(old.inverse).sum()
        found = GraphSolution(
            estimate=better_of(best, estimate),
            unbounded=proves_unbounded(linear_part(problem, old.inverse), trace, len(old.inverse)),
            n_iter=state.found.n_iter + 1 + newton.n_products // PRODUCTS_PER_ITERATION,
        )
        state = state._replace(found=found, setbacks=jnp.where(setback, state.setbacks + 1, 0))

        noise = log_det_noise(trace)
        new = _line_search(problem, state, newton.step, noise, needed=unfinished(state))
        stalled = (new.log_det < old.log_det + noise) & (new.shift == old.shift)
        return state._replace(point=new, stalled=stalled)

    first = _DualAscent(start, stalled=jnp.asarray(False), setbacks=jnp.int32(0), found=found)
    return lax.while_loop(unfinished, step, first).found


def _newton_step(problem: GraphProblem, state: _DualAscent) -> BoxStep:
    """A step for W. The slope after it, on the entries held at a face, estimates Θ."""
    inverse, error = state.point.inverse, state.found.estimate.error
    # The system is solved to one or two digits. What a rough step leaves on the zeros of Θ is
    # magnified in W, so each setback asks for half a digit more.
    reduction = jnp.clip(error, 0.01, 0.1) / 3.0 ** state.setbacks.astype(inverse.dtype)
    curvature = functools.partial(congruence, inverse)
    return box_step(inverse, curvature, inverse, state.point.offset, problem.penalty, reduction)


def _line_search(
    problem: GraphProblem, state: _DualAscent, step: Array, noise: Array, *, needed: Array
) -> DualPoint:
    """Backtrack along the clipped step until W is positive definite and log det W has not fallen.

    Clipped steps can go round a cycle whose losses pass for `noise` in log det W. So after a
    setback the gain is also measured by the trapezium rule on the slope W⁻¹, which does not cancel.
    While the shift falls, log det W may fall too.
    """
    point = state.point
    fall = _shift_fall(point, step)
    least = jnp.where(fall > 0, -jnp.inf, point.log_det - noise)
    is_strict = (state.setbacks > 0) & (fall == 0)

    def attempt(length: Array) -> tuple[Array, DualPoint]:
        new = dual_point(problem, point.offset + length * step, point.shift - length * fall)
        gain = jnp.vdot(point.inverse + new.inverse, new.offset - point.offset)
        loses = is_strict & (gain < 0) & (length > _SHORTEST_STRICT)
        return (new.log_det > least) & ~loses, new

    _, accepted = backtrack(attempt, point, step.dtype, needed=needed)
    return accepted


def _shift_fall(point: DualPoint, step: Array) -> Array:
    """How far to lower the shift along with a Newton step."""
    inverse = point.inverse
    least_eigenvalue = jnp.diagonal(inverse).sum() / jnp.vdot(inverse, inverse)
    fall = jnp.minimum(point.shift, _SHIFT_FRACTION * least_eigenvalue)
    return jnp.where(jnp.vdot(inverse, step) < _CENTRED, fall, 0)
