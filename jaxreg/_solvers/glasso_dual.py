"""The graphical lasso by projected Newton ascent on its dual.

Like Friedman, Hastie and Tibshirani's algorithm it moves the covariance W within the box and reads
the precision off at the end, but it moves all columns at once. The answer may be far from well
conditioned and the Newton systems still are: they hold only the entries where Θ is zero.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.linalg import epsilon, mirror
from jaxreg._solvers.glasso_newton import box_step
from jaxreg._solvers.glasso_problem import (
    PATIENCE,
    Solution,
    invert,
    log_det_noise,
    optimality_error,
    proves_unbounded,
)

_SHORTEST_STEP = 1e-9


class _Point(NamedTuple):
    """W = C + offset + shift·I. The shift is zero once the box's positive definite part is found."""

    offset: Array
    shift: Array
    inverse: Array
    log_det: Array


class _State(NamedTuple):
    point: _Point
    best: Solution
    setbacks: Array


def solve_dual(corr: Array, penalty: Array, tol: Array, max_iter: Array) -> Solution:
    """Solve a problem in standard form. An iteration is one Newton step."""

    def unfinished(state: _State) -> Array:
        best = state.best
        hopeful = ~best.unbounded & (state.setbacks < PATIENCE)
        return (best.error > tol) & (best.n_iter < max_iter) & hopeful

    def iterate(state: _State) -> _State:
        point, best, setbacks = state
        inverse = point.inverse
        support = jnp.abs(point.offset + inverse * 1e-30) >= penalty
        rough = jnp.abs(jnp.where(support, 0, inverse)).max() / jnp.diagonal(inverse).max()
        reduction = jnp.clip(rough, 1e-3, 0.1)
        step, slope, held = box_step(inverse, inverse, point.offset, penalty, reduction)
        decrement = jnp.vdot(step, inverse)
        leftover = jnp.abs(jnp.where(held, 0, slope)).max()
        last = best.n_iter + 1 >= max_iter
        promising = (
            jnp.maximum(decrement * 0.1, leftover) <= jnp.maximum(tol, log_det_noise(inverse))
        ) & (point.shift == 0)

        def check() -> tuple[Solution, Array]:
            precision = mirror(jnp.where(held, slope, 0))
            cov, _ = invert(precision)
            error = optimality_error(corr, penalty, precision, cov)
            checked = best._replace(precision=precision, cov=cov, error=error)
            return lax.cond(error < best.error, lambda: checked, lambda: best), setbacks + (
                error > 0.9 * best.error
            ).astype(jnp.int32)

        best, setbacks = lax.cond(promising | last, check, lambda: (best, setbacks))
        unbounded = proves_unbounded(corr, penalty, inverse)
        point = _advance(corr, penalty, point, step, decrement, best.error > tol)
        return _State(point, best._replace(unbounded=unbounded, n_iter=best.n_iter + 1), setbacks)

    identity = jnp.eye(len(corr), dtype=corr.dtype)
    error = optimality_error(corr, penalty, identity, identity)
    diagonal = Solution(identity, identity, error, jnp.asarray(False), jnp.int32(0))
    start = _State(_start(corr, penalty, error > tol), diagonal, jnp.int32(0))
    return lax.while_loop(unfinished, iterate, start).best


def _evaluate(corr: Array, offset: Array, shift: Array) -> _Point:
    identity = jnp.eye(len(corr), dtype=corr.dtype)
    return _Point(offset, shift, *invert(corr + offset + shift * identity))


def _start(corr: Array, penalty: Array, needed: Array) -> _Point:
    """The first of three kinds of point that is safely positive definite.

    Soft thresholding C is nearly right when the answer is sparse. Shrinking C toward the identity
    works for any positive semidefinite C and positive penalty. A growing shift always works.
    """
    identity = jnp.eye(len(corr), dtype=corr.dtype)
    shrinkage = jnp.where(jnp.abs(corr - identity) > penalty, penalty / jnp.abs(corr), 1).min()
    margin = jnp.maximum(shrinkage / 2, epsilon(corr) ** 0.5)

    def unsafe(state: tuple[Array, _Point]) -> Array:
        return needed & ~(jnp.diagonal(state[1].inverse).max() * margin <= 1)

    def attempt(state: tuple[Array, _Point]) -> tuple[Array, _Point]:
        count = state[0]
        offset = jnp.where(count == 1, shrinkage * (identity - corr), -corr)
        shift = jnp.where(count < 2, 0, 0.01 * 4**count)
        return count + 1, _evaluate(corr, jnp.clip(offset, -penalty, penalty), shift)

    zero = jnp.zeros((), corr.dtype)
    return lax.while_loop(unsafe, attempt, (zero, _Point(corr, zero, corr * jnp.nan, zero)))[1]


def _advance(
    corr: Array, penalty: Array, point: _Point, step: Array, decrement: Array, needed: Array
) -> _Point:
    """Backtrack along the clipped step. Near a shifted problem's optimum, lower the shift too."""
    inverse = point.inverse
    smallest_eigenvalue = jnp.trace(inverse) / jnp.vdot(inverse, inverse)
    drop = jnp.where(decrement < 1, jnp.minimum(point.shift, 0.9 * smallest_eigenvalue), 0)
    least = jnp.where(drop > 0, -jnp.inf, point.log_det - log_det_noise(inverse))

    def rejected(state: tuple[Array, _Point]) -> Array:
        length, trial = state
        return needed & ~(trial.log_det > least) & (length > 0)

    def attempt(state: tuple[Array, _Point]) -> tuple[Array, _Point]:
        length = jnp.where(state[0] > _SHORTEST_STEP, state[0] / 2, 0)
        offset = jnp.clip(point.offset + length * step, -penalty, penalty)
        return length, _evaluate(corr, offset, point.shift - length * drop)

    untried = point._replace(log_det=jnp.full_like(drop, jnp.nan))
    return lax.while_loop(rejected, attempt, (jnp.full_like(drop, 2), untried))[1]
