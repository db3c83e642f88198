"""The graphical lasso by proximal Newton descent on the precision matrix.

This is QUIC (Hsieh, Sustik, Dhillon and Ravikumar, 2011): minimise a quadratic model of the smooth
part plus the penalty, then backtrack until Θ is positive definite and the objective has fallen.
The model is minimised by matrix products on its dual, a quadratic over the box, where the authors
use coordinate descent, which stalls on strongly correlated data. A rough guess from the
fixed-point iteration replaces the first, heavily damped steps.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.linalg import mirror
from jaxreg._glasso.box_step import SHORTEST_STEP, box_step
from jaxreg._glasso.existence import proves_unbounded
from jaxreg._glasso.problem import (
    PATIENCE,
    Solution,
    assess,
    diagonal_solution,
    into_box,
    log_det_noise,
    times_transpose,
)
from jaxreg._glasso.sparse_product import sandwicher
from jaxreg._glasso.warm_start import guess_solution

_MAX_ROUNDS = 30
_GUESS_RESIDUAL = 1e-5


class _State(NamedTuple):
    fit: Solution
    objective: Array
    target: Array
    offset: Array
    setbacks: Array


def solve_quic(corr: Array, penalty: Array, tol: Array, max_iter: Array) -> Solution:
    """Solve a problem in standard form. Fixed-point and Newton steps both count as iterations."""

    def unfinished(state: _State) -> Array:
        fit = state.fit
        hopeful = ~fit.unbounded & (state.setbacks < PATIENCE)
        return (fit.error > tol) & (fit.n_iter < max_iter) & hopeful

    def iterate(state: _State) -> _State:
        old = state.fit
        noise = log_det_noise(old.precision)
        fit, objective = _backtrack(corr, penalty, old, state.target, state.objective + noise)
        fit = fit._replace(unbounded=proves_unbounded(corr, penalty, fit.precision))
        target, offset = _minimise_model(corr, penalty, fit, state.offset, tol)
        stalled = (objective > state.objective - noise) & (fit.error > 0.9 * old.error)
        return _State(fit, objective, target, offset, state.setbacks + stalled.astype(jnp.int32))

    diagonal = diagonal_solution(corr, penalty, jnp.int32(0))
    rough = jnp.maximum(tol, _GUESS_RESIDUAL)
    guess = guess_solution(corr, penalty, rough, jnp.where(diagonal.error > tol, max_iter // 2, 0))
    start = _State(
        diagonal._replace(n_iter=guess.n_iter),
        jnp.trace(corr),
        guess.precision,
        guess.offset,
        jnp.int32(0),
    )
    return lax.while_loop(unfinished, iterate, start).fit


def _minimise_model(
    corr: Array, penalty: Array, fit: Solution, offset: Array, tol: Array
) -> tuple[Array, Array]:
    """The model's sparse minimiser, and the point of the box that goes with it."""
    precision, cov, needed = fit.precision, fit.cov, fit.error > tol
    curvature = sandwicher(precision)

    def sparse(offset: Array, slope: Array) -> Array:
        return jnp.where((jnp.abs(offset) >= penalty) & (offset * slope >= 0), slope, 0)

    def refine(state: tuple[Array, ...]) -> tuple[Array, ...]:
        _, offset, slope, count = state
        step, _, _ = box_step(precision, curvature, slope, offset, penalty, 0.1)

        def attempt(trial: tuple[Array, ...]) -> tuple[Array, ...]:
            length = trial[1]
            moved = into_box(offset + length * step, penalty)
            moved_slope = slope - mirror(curvature(moved - offset))
            gain = jnp.vdot(moved - offset, slope + moved_slope)
            return (gain < 0) & (length > 1e-3), length / 2, moved, moved_slope

        untried: tuple[Array, ...] = (needed, jnp.ones((), corr.dtype), offset, slope)
        _, _, moved, moved_slope = lax.while_loop(lambda trial: trial[0], attempt, untried)
        # The gap between the model and its dual, against the decrease that the model promises.
        # Its root also bounds what the dropped entries cost in the optimality error.
        dropped = times_transpose(cov, moved_slope - sparse(moved, moved_slope))
        gap = jnp.vdot(dropped, dropped.T)
        decrement = jnp.vdot(corr - cov + moved, precision - moved_slope)
        rough = gap > jnp.maximum(jnp.clip(decrement, 1e-4, 0.1) * decrement, tol**2)
        return rough & (count < _MAX_ROUNDS), moved, moved_slope, count + 1

    slope = mirror(precision - curvature(corr - cov + offset))
    start: tuple[Array, ...] = (needed, offset, slope, jnp.int32(1))
    _, offset, slope, _ = lax.while_loop(lambda state: state[0], refine, start)
    return sparse(offset, slope), offset


def _backtrack(
    corr: Array, penalty: Array, fit: Solution, target: Array, most: Array
) -> tuple[Solution, Array]:
    """The first of the halved steps toward `target` whose objective is at most `most`."""

    def attempt(
        state: tuple[Array, Array, Solution, Array],
    ) -> tuple[Array, Array, Solution, Array]:
        length = state[1]
        moved = mirror((1 - length) * fit.precision + length * target)
        precision = jnp.where(length > SHORTEST_STEP, moved, fit.precision)
        trial, objective = assess(corr, penalty, precision, fit.n_iter + 1)
        return ~(objective <= most) & (length > SHORTEST_STEP), length / 2, trial, objective

    untried = (jnp.asarray(True), jnp.ones_like(most), fit, most)
    return lax.while_loop(lambda state: state[0], attempt, untried)[2:]
