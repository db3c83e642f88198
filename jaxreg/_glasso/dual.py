"""The graphical lasso by moving the covariance W within the box, and reading Θ off it.

A cheap fixed-point iteration settles most problems. Projected Newton ascent on log det W finishes
the others. Its systems hold only the entries where Θ is zero, so they shrink as the penalty falls.
"""

import functools
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.linalg import epsilon, mirror
from jaxreg._glasso.box_step import SHORTEST_STEP, box_step
from jaxreg._glasso.existence import proves_unbounded
from jaxreg._glasso.problem import (
    PATIENCE,
    Solution,
    assess,
    diagonal_solution,
    into_box,
    invert,
    log_det_noise,
    sandwich,
)
from jaxreg._glasso.screening import screened
from jaxreg._glasso.warm_start import guess_solution


class _Point(NamedTuple):
    """W = C + offset + shift·I. The shift stays above zero until W is positive definite without."""

    offset: Array
    shift: Array
    inverse: Array
    log_det: Array


class _State(NamedTuple):
    point: _Point
    best: Solution
    setbacks: Array


def solve_dual(corr: Array, penalty: Array, tol: Array, max_iter: Array) -> Solution:
    """Solve a problem in standard form. Fixed-point and Newton steps both count as iterations."""

    def assess_guess(corr: Array, penalty: Array) -> tuple[Solution, Array]:
        guess = guess_solution(corr, penalty, tol / 2, max_iter)
        return assess(corr, penalty, guess.precision, guess.n_iter)[0], guess.offset

    guess, offset = screened(assess_guess, corr, penalty)
    return _ascend(corr, penalty, tol, max_iter, guess, offset)


def _ascend(
    corr: Array, penalty: Array, tol: Array, max_iter: Array, guess: Solution, offset: Array
) -> Solution:
    """Take Newton steps from a guess, and return the best precision seen.

    No loop turns for a guess that is good enough.
    """

    def unfinished(state: _State) -> Array:
        best = state.best
        hopeful = ~best.unbounded & (state.setbacks < PATIENCE)
        return (best.error > tol) & (best.n_iter < max_iter) & hopeful

    def iterate(state: _State) -> _State:
        old, inverse = state.point, state.point.inverse
        # What a rough step leaves on the zeros of Θ is magnified in W, so a setback tightens it.
        reduction = jnp.clip(state.best.error, 0.01, 0.1) / 3.0 ** state.setbacks.astype(corr.dtype)
        curvature = functools.partial(sandwich, inverse)
        step, slope, held = box_step(inverse, curvature, inverse, old.offset, penalty, reduction)
        precision = mirror(jnp.where(held, slope, 0))
        best = _better(state.best, assess(corr, penalty, precision, state.best.n_iter)[0])
        # Whole steps can go round a cycle whose losses are taken for rounding. Half a step ends it.
        step = jnp.where(state.setbacks % 2 == 1, step / 2, step)
        new = _advance(corr, penalty, old, step, needed=best.error > tol)
        stalled = (new.log_det < old.log_det + log_det_noise(inverse)) & (new.shift == old.shift)
        setback = stalled & (best.error > 0.9 * state.best.error)
        unbounded = proves_unbounded(corr, penalty, inverse)
        best = best._replace(unbounded=unbounded, n_iter=best.n_iter + 1)
        return _State(new, best, jnp.where(setback, state.setbacks + 1, 0))

    best = _better(guess, diagonal_solution(corr, penalty, guess.n_iter))
    start = _start(corr, penalty, offset, needed=best.error > tol)
    return lax.while_loop(unfinished, iterate, _State(start, best, jnp.int32(0))).best


def _better(old: Solution, new: Solution) -> Solution:
    return lax.cond(new.error < old.error, lambda: new, lambda: old)


def _evaluate(corr: Array, offset: Array, shift: Array) -> _Point:
    identity = jnp.eye(len(corr), dtype=corr.dtype)
    return _Point(offset, shift, *invert(corr + offset + shift * identity))


def _start(corr: Array, penalty: Array, guess: Array, *, needed: Array) -> _Point:
    """The first of three kinds of point that is safely positive definite.

    After the guess comes C shrunk toward the identity, which serves for any positive semidefinite C
    and positive penalty. Then comes a growing shift, which always serves.
    """

    def attempt(state: tuple[Array, Array, _Point]) -> tuple[Array, Array, _Point]:
        _, count, _ = state
        inward = jnp.eye(len(corr), dtype=corr.dtype) - corr
        shrinkage = jnp.where(jnp.abs(inward) > penalty, penalty / jnp.abs(inward), 1).min()
        offset = jnp.where(count == 0, guess, jnp.where(count == 1, shrinkage, 1) * inward)
        shift = jnp.where(count < 2, 0, 0.01 * 4**count)
        point = _evaluate(corr, into_box(offset, penalty), shift)
        margin = jnp.maximum(shrinkage / 2, epsilon(corr) ** 0.5)
        return ~(jnp.diagonal(point.inverse).max() * margin <= 1), count + 1, point

    zero = jnp.zeros((), corr.dtype)
    untried = (needed, zero, _Point(guess, zero, corr, zero))
    return lax.while_loop(lambda state: state[0], attempt, untried)[2]


def _advance(corr: Array, penalty: Array, point: _Point, step: Array, *, needed: Array) -> _Point:
    """Backtrack along the clipped step. Near a shifted problem's optimum, lower the shift too."""
    inverse = point.inverse
    least_eigenvalue = jnp.trace(inverse) / jnp.vdot(inverse, inverse)
    near_optimum = jnp.vdot(step, inverse) < 1
    drop = jnp.where(near_optimum, jnp.minimum(point.shift, 0.9 * least_eigenvalue), 0)
    least = jnp.where(drop > 0, -jnp.inf, point.log_det - log_det_noise(inverse))

    def attempt(state: tuple[Array, Array, _Point]) -> tuple[Array, Array, _Point]:
        length = jnp.where(state[1] > SHORTEST_STEP, state[1], 0)
        offset = into_box(point.offset + length * step, penalty)
        trial = _evaluate(corr, offset, point.shift - length * drop)
        return ~(trial.log_det > least) & (length > 0), length / 2, trial

    return lax.while_loop(lambda state: state[0], attempt, (needed, jnp.ones_like(drop), point))[2]
