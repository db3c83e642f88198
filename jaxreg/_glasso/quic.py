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
from jaxreg._core.loops import backtrack
from jaxreg._glasso.box_step import PRODUCTS_PER_ITERATION, box_step
from jaxreg._glasso.certificate import certify, diagonal_estimate
from jaxreg._glasso.existence import proves_unbounded
from jaxreg._glasso.fixed_point import guess_solution
from jaxreg._glasso.problem import (
    IMPROVEMENT,
    PATIENCE,
    Estimate,
    GraphProblem,
    GraphSolution,
    into_box,
    linear_part,
    log_det_noise,
    times_transpose,
)
from jaxreg._glasso.sparse_product import congruence_by

# A model that this many rounds do not minimise is too poor to be worth more.
_MOST_ROUNDS = 30
# From a guess this close, one Newton step reaches the default tolerance.
_GUESS_RESIDUAL = 1e-5
# Each round solves its system to one digit, since the held entries may yet change.
_ROUND_REDUCTION = 0.1
# A round whose step must be cut further than this has nothing left to gain.
_SHORTEST_ROUND = 1e-3


class _Candidate(NamedTuple):
    estimate: Estimate
    objective: Array
    linear: Array


class _ProximalDescent(NamedTuple):
    """The current Θ, and the model's minimiser `target` with its point `offset` of the box."""

    current: _Candidate
    target: Array
    offset: Array
    setbacks: Array
    unbounded: Array
    n_iter: Array


class _ModelPoint(NamedTuple):
    """A point of the box and the slope of the model's dual there, which estimates the next Θ."""

    offset: Array
    slope: Array
    is_rough: Array
    n_rounds: Array
    n_products: Array


def solve_quic(problem: GraphProblem) -> GraphSolution:
    """Descend from the fixed-point iteration's guess until the error is within `tol`."""

    def unfinished(state: _ProximalDescent) -> Array:
        may_go_on = ~state.unbounded & (state.setbacks < PATIENCE)
        may_go_on &= state.n_iter < problem.max_iter
        return (state.current.estimate.error > problem.tol) & may_go_on

    def iterate(state: _ProximalDescent) -> _ProximalDescent:
        old = state.current
        noise = log_det_noise(jnp.trace(old.estimate.precision))
        new = _line_search(problem, old, state.target, noise)
        precision = new.estimate.precision
        model = _minimise_model(problem, new.estimate, state.offset, state.n_iter)
        improved = new.estimate.error <= IMPROVEMENT * old.estimate.error
        stalled = (new.objective > old.objective - noise) & ~improved
        return _ProximalDescent(
            current=new,
            target=_sparse_part(model.offset, model.slope, problem.penalty),
            offset=model.offset,
            setbacks=state.setbacks + stalled.astype(jnp.int32),
            unbounded=proves_unbounded(new.linear, jnp.trace(precision), len(precision)),
            n_iter=state.n_iter + 1 + model.n_products // PRODUCTS_PER_ITERATION,
        )

    diagonal, p = diagonal_estimate(problem), jnp.asarray(len(problem.corr), problem.corr.dtype)
    guess = guess_solution(
        problem._replace(max_iter=problem.max_iter // 2),
        jnp.maximum(problem.tol, _GUESS_RESIDUAL),
        needed=diagonal.error > problem.tol,
    )
    first = _ProximalDescent(
        current=_Candidate(diagonal, objective=p, linear=p),
        target=guess.precision,
        offset=guess.offset,
        setbacks=jnp.int32(0),
        unbounded=jnp.asarray(False),
        n_iter=guess.n_iter,
    )
    last = lax.while_loop(unfinished, iterate, first)
    return GraphSolution(last.current.estimate, last.unbounded, last.n_iter)


def _line_search(problem: GraphProblem, old: _Candidate, target: Array, noise: Array) -> _Candidate:
    """The first halved step toward `target` that raises the objective by at most `noise`."""
    origin = old.estimate.precision

    def attempt(length: Array) -> tuple[Array, _Candidate]:
        precision = jnp.where(length > 0, mirror((1 - length) * origin + length * target), origin)
        estimate, log_det = certify(problem, precision)
        linear = linear_part(problem, precision)
        trial = _Candidate(estimate, linear - log_det, linear)
        return trial.objective <= old.objective + noise, trial

    _, trial = backtrack(attempt, old, origin.dtype)
    return trial


def _sparse_part(offset: Array, slope: Array, penalty: Array) -> Array:
    """The slope where it presses the offset against a face of the box, and zero elsewhere."""
    return jnp.where((jnp.abs(offset) >= penalty) & (offset * slope >= 0), slope, 0)


def _minimise_model(
    problem: GraphProblem, estimate: Estimate, offset: Array, n_iter: Array
) -> _ModelPoint:
    """Take projected Newton steps on the model's dual, within the iterations that are left."""
    corr, penalty, (precision, cov, error) = problem.corr, problem.penalty, estimate
    curvature = congruence_by(precision)

    def refine(model: _ModelPoint) -> _ModelPoint:
        newton = box_step(
            precision, curvature, model.slope, model.offset, penalty, _ROUND_REDUCTION
        )

        def attempt(length: Array) -> tuple[Array, tuple[Array, Array]]:
            moved = into_box(model.offset + length * newton.step, penalty)
            slope = model.slope - mirror(curvature(moved - model.offset))
            return jnp.vdot(moved - model.offset, model.slope + slope) >= 0, (moved, slope)

        untried = (model.offset, model.slope)
        length, (moved, slope) = backtrack(attempt, untried, corr.dtype, shortest=_SHORTEST_ROUND)
        # The gap between the model and its dual, against the decrease that the model promises.
        # Its root also bounds what the dropped entries cost in the optimality error.
        dropped = times_transpose(cov, slope - _sparse_part(moved, slope, penalty))
        gap = jnp.vdot(dropped, dropped.T)
        decrement = jnp.vdot(corr - cov + moved, precision - slope)
        # The usual forcing term of an inexact Newton method: tighter as the optimum nears.
        enough = jnp.maximum(jnp.clip(decrement, 1e-4, 0.1) * decrement, problem.tol**2)
        n_products = model.n_products + newton.n_products
        return _ModelPoint(
            moved, slope, (gap > enough) & (length > 0), model.n_rounds + 1, n_products
        )

    def unfinished(model: _ModelPoint) -> Array:
        has_time = n_iter + model.n_products // PRODUCTS_PER_ITERATION < problem.max_iter
        return model.is_rough & (model.n_rounds < _MOST_ROUNDS) & has_time

    slope = mirror(precision - curvature(corr - cov + offset))
    first = _ModelPoint(offset, slope, error > problem.tol, jnp.int32(0), jnp.int32(0))
    return lax.while_loop(unfinished, refine, first)
