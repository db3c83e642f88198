"""The graphical lasso by proximal Newton descent on the precision matrix.

This is QUIC (Hsieh, Sustik, Dhillon and Ravikumar, 2011): minimise a quadratic model of the smooth
part plus the penalty, then backtrack until Θ is positive definite and the objective has fallen.
The model is minimised by matrix products on its dual, a quadratic over the box, where the authors
use coordinate descent, which stalls on strongly correlated data.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.linalg import mirror
from jaxreg._solvers.glasso_newton import box_step, curvature
from jaxreg._solvers.glasso_problem import (
    PATIENCE,
    Solution,
    invert,
    linear_terms,
    log_det_noise,
    optimality_error,
    proves_unbounded,
    sandwich,
)

_SHORTEST_STEP = 1e-9
_MAX_ROUNDS = 30


class _State(NamedTuple):
    fit: Solution
    objective: Array
    offset: Array
    setbacks: Array


def solve_quic(corr: Array, penalty: Array, tol: Array, max_iter: Array) -> Solution:
    """Solve a problem in standard form. An iteration is one Newton step."""

    def unfinished(state: _State) -> Array:
        fit = state.fit
        hopeful = ~fit.unbounded & (state.setbacks < PATIENCE)
        return (fit.error > tol) & (fit.n_iter < max_iter) & hopeful

    def iterate(state: _State) -> _State:
        fit = state.fit
        target, offset = _minimise_model(corr, penalty, fit, state.offset)
        noise = log_det_noise(fit.precision)
        precision, cov, objective = _backtrack(corr, penalty, fit, target, state.objective + noise)
        error = optimality_error(corr, penalty, precision, cov)
        stalled = (objective > state.objective - noise) & (error > 0.9 * fit.error)
        unbounded = proves_unbounded(corr, penalty, precision)
        fit = Solution(precision, cov, error, unbounded, fit.n_iter + 1)
        return _State(fit, objective, offset, state.setbacks + stalled.astype(jnp.int32))

    identity = jnp.eye(len(corr), dtype=corr.dtype)
    error = optimality_error(corr, penalty, identity, identity)
    diagonal = Solution(identity, identity, error, jnp.asarray(False), jnp.int32(0))
    start = _State(diagonal, jnp.trace(corr), jnp.clip(-corr, -penalty, penalty), jnp.int32(0))
    return lax.while_loop(unfinished, iterate, start).fit


def _minimise_model(
    corr: Array, penalty: Array, fit: Solution, offset: Array
) -> tuple[Array, Array]:
    """The model's sparse minimiser, and the point of the box that goes with it."""
    precision, cov = fit.precision, fit.cov

    def slope_at(offset: Array) -> Array:
        return mirror(precision - sandwich(precision, corr - cov + offset))

    def sparse(offset: Array, slope: Array) -> Array:
        return jnp.where((jnp.abs(offset) >= penalty) & (offset * slope >= 0), slope, 0)

    def rough(state: tuple[Array, Array, Array]) -> Array:
        offset, slope, count = state
        # The gap between the model and its dual, against the decrease that the model promises.
        dropped = slope - sparse(offset, slope)
        gap = jnp.vdot(dropped, sandwich(cov, dropped))
        decrement = jnp.vdot(corr - cov + offset, precision - slope)
        return (gap > jnp.minimum(0.1, decrement) * decrement) & (count < _MAX_ROUNDS)

    def refine(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        offset, slope, count = state
        step, _, _ = box_step(precision, slope, offset, penalty, 0.1)

        def rejected(trial: tuple[Array, Array, Array]) -> Array:
            length, moved, moved_slope = trial
            return ~(jnp.vdot(moved - offset, slope + moved_slope) > 0) & (length > 1e-3)

        def attempt(trial: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            moved = jnp.clip(offset + trial[0] / 2 * step, -penalty, penalty)
            return trial[0] / 2, moved, slope - mirror(sandwich(precision, moved - offset))

        untried = (jnp.asarray(2, corr.dtype), offset, slope)
        return *lax.while_loop(rejected, attempt, untried)[1:], count + 1

    offset, slope, _ = lax.while_loop(rough, refine, (offset, slope_at(offset), jnp.int32(0)))
    return sparse(offset, slope), offset


def _backtrack(
    corr: Array, penalty: Array, fit: Solution, target: Array, most: Array
) -> tuple[Array, ...]:
    """The first of the halved steps toward `target` whose objective is at most `most`."""

    def attempt(trial: tuple[Array, ...]) -> tuple[Array, ...]:
        length = jnp.where(trial[0] > _SHORTEST_STEP, trial[0] / 2, 0)
        precision = (1 - length) * fit.precision + length * target
        cov, log_det = invert(precision)
        return length, precision, cov, linear_terms(corr, penalty, precision) - log_det

    untried: tuple[Array, ...] = (jnp.full_like(most, 2), fit.precision, fit.cov, most + jnp.inf)
    return lax.while_loop(lambda trial: ~(trial[3] <= most) & (trial[0] > 0), attempt, untried)[1:]
