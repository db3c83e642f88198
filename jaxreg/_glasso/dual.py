"""The graphical lasso by moving the covariance W within the box, and reading Θ off it.

A cheap fixed-point iteration settles most problems. Projected Newton ascent on log det W finishes
the others. Its systems hold only the entries where Θ is zero, so they shrink as the penalty falls.

If no positive definite W is at hand, the ascent starts from W + sI and lowers the shift s to zero,
as in the first phase of a barrier method (Boyd and Vandenberghe, 2004, section 11.4).
"""

import functools
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxreg._core.linalg import epsilon, mirror
from jaxreg._core.loops import backtrack, packed_while
from jaxreg._glasso.box_step import PRODUCTS_PER_ITERATION, box_step
from jaxreg._glasso.certificate import better_of, certify, diagonal_estimate
from jaxreg._glasso.existence import proves_unbounded
from jaxreg._glasso.fixed_point import guess_solution
from jaxreg._glasso.fusion import reduce_together
from jaxreg._glasso.problem import (
    IMPROVEMENT,
    PATIENCE,
    Estimate,
    Outcome,
    Problem,
    into_box,
    inverse_and_pivots,
    linear_terms,
    log_det_noise,
    on_diagonal,
    sandwich,
)

# The first shift to try, about √ε in float32. Each later one is eight times as large.
_FIRST_SHIFT = 3e-4
# The shift falls only once the squared Newton decrement is below this. An eigenvalue of W that is
# far too small adds 1 to it, and lowering the shift then would jam the ascent at the boundary.
_CENTRED = 0.25
# The shift falls by this fraction of an estimate of the least eigenvalue, to stay just inside.
_SHIFT_FRACTION = 0.9
# If a step this short still seems to lose, the slope itself is rounding, and the search ends.
_SHORTEST_STRICT = 1 / 64


class _Point(NamedTuple):
    """W = C + offset + shift·I. `log_det` is NaN until a positive definite W has been found."""

    offset: Array
    shift: Array
    inverse: Array
    log_det: Array


class _Move(NamedTuple):
    """A change of offset and a fall in shift. Changes of log det W below `noise` mean nothing."""

    step: Array
    shift_fall: Array
    noise: Array


class _Ascent(NamedTuple):
    """The state of the ascent.

    Attributes:
        point: Where the ascent stands.
        move: The Newton step from there. The first line search does not read it.
        candidate: The sparse Θ that goes with that step; at first, the fixed-point iteration's.
        is_certified: Whether `best` and `setbacks` take account of the candidate.
        stalled: Whether the last move gained no more than rounding.
        setbacks: How many steps in a row stalled without improving the error.
        unbounded: Whether the problem is proved to have no solution.
        n_iter: Iterations so far.
    """

    point: _Point
    move: _Move
    candidate: Array
    is_certified: Array
    stalled: Array
    setbacks: Array
    unbounded: Array
    n_iter: Array
    best: Estimate


def solve_dual(problem: Problem, start: Array | None) -> Outcome:
    """Solve a problem, from the fixed-point iteration's `start` if there is one."""
    dtype = problem.corr.dtype

    def unfinished(state: _Ascent) -> Array:
        may_go_on = ~state.unbounded & (state.setbacks < PATIENCE)
        may_go_on &= state.n_iter < problem.max_iter
        return (state.best.error > problem.tol) & (may_go_on | ~state.is_certified)

    def iterate(state: _Ascent) -> _Ascent:
        # The first turn only certifies the guess, so that the certificate is compiled once. This
        # inner loop turns once after that. Unlike a cond, it is also skipped under vmap.
        newton_step = functools.partial(_newton_step, problem)
        state = packed_while(lambda state: state.is_certified, newton_step, state, dtype)
        return _certify_candidate(problem, state)

    diagonal = diagonal_estimate(problem)
    guess = guess_solution(problem, start, problem.tol / 2, needed=diagonal.error > problem.tol)
    zero, no = jnp.zeros((), dtype), jnp.asarray(False)
    first = _Ascent(
        point=_Point(guess.offset, zero, problem.corr, zero + jnp.nan),
        move=_Move(guess.offset, zero, zero),
        candidate=guess.precision,
        is_certified=no,
        stalled=no,
        setbacks=jnp.int32(0),
        unbounded=no,
        n_iter=guess.n_iter,
        best=diagonal,
    )
    last = packed_while(unfinished, iterate, first, dtype)
    return Outcome(last.best, last.unbounded, last.n_iter)


def _certify_candidate(problem: Problem, state: _Ascent) -> _Ascent:
    estimate, _ = certify(problem, state.candidate)
    setback = state.stalled & ~(estimate.error < IMPROVEMENT * state.best.error)
    return state._replace(
        best=better_of(state.best, estimate),
        is_certified=jnp.asarray(True),
        setbacks=jnp.where(setback, state.setbacks + 1, 0),
    )


def _newton_step(problem: Problem, state: _Ascent) -> _Ascent:
    """Make the pending move, and find the next one with its candidate for Θ."""
    old = state.point
    point = _line_search(problem, old, state.move, strict=state.setbacks > 0)
    inverse = point.inverse

    # The system is solved to one or two digits. What a rough step leaves on the zeros of Θ is
    # magnified in W, so each setback asks for half a digit more.
    reduction = jnp.clip(state.best.error, 0.01, 0.1) / 3.0 ** state.setbacks.astype(inverse.dtype)
    curvature = functools.partial(sandwich, inverse)
    newton = box_step(inverse, curvature, inverse, point.offset, problem.penalty, reduction)

    trace, sum_of_squares, decrement, linear = reduce_together(
        sums=(
            jnp.where(on_diagonal(inverse), inverse, 0),
            inverse * inverse,
            inverse * newton.step,
            linear_terms(problem, inverse),
        )
    )
    fall = jnp.minimum(point.shift, _SHIFT_FRACTION * trace / sum_of_squares)
    return state._replace(
        point=point,
        move=_Move(newton.step, jnp.where(decrement < _CENTRED, fall, 0), log_det_noise(trace)),
        candidate=mirror(jnp.where(newton.held, newton.slope, 0)),
        is_certified=jnp.asarray(False),
        stalled=(point.log_det < old.log_det + state.move.noise) & (point.shift == old.shift),
        unbounded=proves_unbounded(linear, trace, len(inverse)),
        n_iter=state.n_iter + 1 + newton.n_products // PRODUCTS_PER_ITERATION,
    )


def _line_search(problem: Problem, point: _Point, move: _Move, *, strict: Array) -> _Point:
    """Backtrack along the clipped move until W is positive definite and log det W has not fallen.

    The first search has no point to move from, and takes the first safe `_starting_point` instead.

    Clipped steps can go round a cycle whose losses pass for rounding in log det W. A `strict`
    search also measures the gain by the trapezium rule on the slope W⁻¹, which does not cancel.
    """
    is_first = jnp.isnan(point.log_det)
    least = jnp.where(is_first | (move.shift_fall > 0), -jnp.inf, point.log_det - move.noise)
    shrinkage = _shrinkage(problem)

    def attempt(length: Array) -> tuple[Array, _Point]:
        first_offset, first_shift, margin = _starting_point(problem, point, shrinkage, length)
        offset = jnp.where(is_first, first_offset, point.offset + length * move.step)
        offset = into_box(offset, problem.penalty)
        shift = jnp.where(is_first, first_shift, point.shift - length * move.shift_fall)
        matrix = problem.corr + offset + jnp.where(on_diagonal(offset), shift, 0)
        inverse, log_pivots = inverse_and_pivots(matrix)
        log_det, risk = reduce_together(
            sums=(log_pivots,), maxima=(jnp.diagonal(inverse) * margin,)
        )
        gain = jnp.vdot(point.inverse + inverse, offset - point.offset)
        loses = strict & (gain < 0) & (length > _SHORTEST_STRICT) & (move.shift_fall == 0)
        accepted = (log_det > least) & ~loses & ((risk <= 1) | ~is_first)
        return accepted, _Point(offset, shift, inverse, log_det)

    _, trial = backtrack(attempt, point, point.offset.dtype)
    return trial


def _shrinkage(problem: Problem) -> Array:
    """For each variable, the fraction by which the box lets all of its correlations shrink."""
    size = jnp.where(on_diagonal(problem.corr), 0, jnp.abs(problem.corr))
    return jnp.where(size > problem.penalty, problem.penalty / size, 1).min(axis=1)


def _starting_point(
    problem: Problem, guess: _Point, shrinkage: Array, length: Array
) -> tuple[Array, Array, Array]:
    """An offset and a shift for each of the lengths 1, ½, ¼, …, and the margin that makes it safe.

    First comes the guess. Next is DCD + I − D², with D² = 1 − shrinkage, which lies in the box. If
    C is positive semidefinite, each variable then has a conditional variance of at least its
    shrinkage. Last come growing shifts, which serve for any C. A point is safe if the conditional
    variances 1/Θᵢᵢ reach the margin: half of what the next choice promises, and above rounding.
    """
    kept = jnp.sqrt(1 - shrinkage)
    shrunk = (1 - kept[:, None] * kept[None, :]) * -problem.corr
    shift = jnp.where(length < 0.5, _FIRST_SHIFT / (4 * length) ** 3, 0)
    margin = jnp.maximum(jnp.where(length == 1, shrinkage, shift) / 2, 32 * epsilon(shrinkage))
    return jnp.where(length == 1, guess.offset, shrunk), shift, margin
