"""Proximal Newton steps for a batch of penalties that share one Hessian.

Each step minimises the penalty plus a quadratic model of the loss, roughly, by FISTA. That is only
a proposal: it is accepted if convexity proves that the objective is lower there. In place of a line
search, each lane then rescales its model to the curvature that the loss showed along the step.

Sources: Lee, Sun and Saunders (2014); Beck and Teboulle (2009); O'Donoghue and Candès (2015).
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxreg._core.loops import unless
from jaxreg._families.curvature import Curvature
from jaxreg._prox.designs import Design
from jaxreg._prox.lanes import lane_sum, multiply, reduce_lanes
from jaxreg._prox.penalties import Penalty
from jaxreg._prox.problem import Point, Problem

# FISTA cuts the error by this factor. A shared model deserves no more, unless it is exact.
_FORCING = 0.15
_EXACT_FORCING = 1e-3
# FISTA steps in one Newton step. Needing them all is a sign of collinear columns.
MOST_FISTA_STEPS = 500
# An error that has grown this many times shows that FISTA's steps are too long.
_DIVERGED = 100
# After this many Newton steps, the Hessian and the working set are worth renewing.
_MOST_NEWTON_STEPS = 8
# Nearly always enough to find the largest eigenvalue within the third that FISTA tolerates.
_POWER_STEPS = 6
# A rejected step raises the model's scale by at least the first factor. One step may raise it, or
# lower it, by at most the others.
_LEAST_RISE, _MOST_RISE, _MOST_FALL = 1.5, 16, 4


class Quadratic(NamedTuple):
    """A model of the loss's curvature on some columns.

    Attributes:
        curvature: The second derivative in η, with one lane.
        matrix: The Hessian, if it was formed.
        step: The length of a gradient step for each column, equal within a group.
    """

    curvature: Curvature
    matrix: Array | None
    step: Array

    def times(self, design: Design, move: Array) -> Array:
        """The Hessian times a move of the coefficients."""
        if self.matrix is not None:
            return multiply(self.matrix, move)
        return design.transposed_times(self.curvature.times(design.times(move)))


def make_quadratic(design: Design, penalty: Penalty, curvature: Curvature) -> Quadratic:
    """Form the Hessian, and estimate its largest eigenvalue after scaling by its diagonal."""
    matrix = design.hessian(curvature)
    if matrix is None:
        diagonal = design.size_by_column(curvature.diagonal, 2)
    else:
        diagonal = jnp.diagonal(matrix).reshape(len(penalty.l1), -1, 1)
    scale = penalty.group_sum(diagonal) / penalty.group_sum(jnp.ones_like(diagonal))
    scale = jnp.where(scale > 0, scale, 1)
    unscaled = Quadratic(curvature, matrix, 1 / scale)

    def power_step(_: Array, pair: tuple[Array, Array]) -> tuple[Array, Array]:
        vector, norm = pair
        image = unscaled.times(design, vector) / (norm * scale)
        return image, jnp.sqrt(lane_sum(image * image * scale))

    vector = jnp.asarray(np.random.default_rng(0).normal(size=diagonal.shape), diagonal.dtype)
    _, largest = lax.fori_loop(0, _POWER_STEPS, power_step, (vector, jnp.ones_like(scale[:1])))
    return Quadratic(curvature, matrix, 1 / (largest * scale))


class Progress(NamedTuple):
    """The state of the Newton loop.

    Attributes:
        error: Each lane's largest violation, times its column's weight.
        scale: What each lane multiplies the shared Hessian by.
        step: The length of FISTA's steps, which is halved if they diverge.
        n_steps: The Newton steps that the batch has taken.
        n_fista_steps: The most that one Newton step has needed.
    """

    point: Point
    error: Array
    scale: Array
    step: Array
    n_steps: Array
    n_fista_steps: Array


def newton_steps(
    problem: Problem,
    design: Design,
    penalty: Penalty,
    quadratic: Quadratic,
    start: Progress,
    error_weights: Array,
    tol: Array,
    max_iter: Array,
) -> Progress:
    """Improve the lanes whose error is above `tol`, on the columns of `design`."""
    forcing = _EXACT_FORCING if problem.family.is_quadratic else _FORCING

    def step(now: Progress) -> Progress:
        old, is_open = now.point, now.error > tol
        goal = jnp.where(is_open, jnp.maximum(forcing * now.error, 2 * _FORCING * tol), jnp.inf)
        proposal = _fista(design, penalty, quadratic, now, error_weights, goal)
        move = proposal.coef - old.coef
        eta_move = design.times(move)
        eta = old.eta + eta_move
        new = Point(proposal.coef, eta, design.transposed_times(problem.slope(eta)))
        rate_at_end, bend, model_bend, of_penalty, error = reduce_lanes(
            sums=[
                new.gradient * move,
                (new.gradient - old.gradient) * move,
                proposal.product * move,
                penalty.change(old.coef, move),
            ],
            maxima=[penalty.violation(new.gradient, new.coef) * error_weights],
        )
        of_loss = _most_rise(problem, old.eta, eta_move, rate_at_end, bend)
        accepted = is_open & (of_loss + of_penalty <= 0)
        has_diverged = (is_open & ~(proposal.error < _DIVERGED * now.error)).any()
        point, error = jax.tree.map(
            lambda a, b: jnp.where(accepted, a, b), (new, error), (old, now.error)
        )
        return Progress(
            point=point,
            error=error,
            scale=_rescaled(now.scale, bend / model_bend, is_open & ~accepted),
            step=jnp.where(has_diverged, now.step / 2, now.step),
            n_steps=now.n_steps + 1,
            n_fista_steps=jnp.maximum(now.n_fista_steps, proposal.n_steps),
        )

    def unfinished(now: Progress) -> Array:
        has_steps_left = now.n_steps < jnp.minimum(max_iter, start.n_steps + _MOST_NEWTON_STEPS)
        return (now.error > tol).any() & has_steps_left & (now.n_fista_steps < MOST_FISTA_STEPS)

    return lax.while_loop(unfinished, step, start)


def _most_rise(problem: Problem, eta: Array, move: Array, rate_at_end: Array, bend: Array) -> Array:
    """A bound on the change in the loss, whose derivative along the move has grown by `bend`.

    For a quadratic the change is rate_at_end − bend/2. Over a trusted move a built-in family's
    curvature changes too little to take that below bend/3, which spares evaluating it again.
    """
    if problem.family.is_quadratic:
        return rate_at_end - bend / 2
    by_convexity = functools.partial(problem.most_rise, eta, move, rate_at_end)
    if not problem.family.is_built_in:
        return by_convexity()
    is_short = problem.family.trusts(eta, move, problem.response).all()
    return unless(is_short, by_convexity, rate_at_end - bend / 3)


def _rescaled(scale: Array, secant: Array, is_rejected: Array) -> Array:
    """The next scale, given the loss's curvature along the last step over the shared Hessian's."""
    least = jnp.where(is_rejected, _LEAST_RISE * scale, scale / _MOST_FALL)
    # After an overflow the secant is NaN, which fmin takes as a large one.
    return jnp.maximum(jnp.fmin(secant, _MOST_RISE * scale), least)


class _Fista(NamedTuple):
    """A gradient step is linear, so momentum is applied after it. That saves a product.

    Attributes:
        coef: The iterate.
        product: The shared Hessian times the iterate's move from the start.
        stepped: The iterate after a gradient step on the model.
        extrapolated: `stepped` with momentum, to which the proximal map is applied next.
        error: Each lane's optimality error in the model.
    """

    coef: Array
    product: Array
    stepped: Array
    extrapolated: Array
    error: Array
    n_steps: Array


def _fista(
    design: Design,
    penalty: Penalty,
    quadratic: Quadratic,
    progress: Progress,
    error_weights: Array,
    goal: Array,
) -> _Fista:
    start, length = progress.point, progress.step / progress.scale

    def step(state: _Fista) -> _Fista:
        coef = penalty.prox(state.extrapolated, length)
        product = quadratic.times(design, coef - start.coef)
        stepped = coef - length * start.gradient - progress.step * product
        subgradient = (state.extrapolated - stepped) / length
        rise, error = reduce_lanes(
            sums=[subgradient * (coef - state.coef)], maxima=[jnp.abs(subgradient) * error_weights]
        )
        # The momentum is 1 while the objective falls, and 0 for a restart.
        extrapolated = stepped + jnp.where(rise <= 0, stepped - state.stepped, 0)
        return _Fista(coef, product, stepped, extrapolated, error, state.n_steps + 1)

    def unfinished(state: _Fista) -> Array:
        is_open = (state.error > goal) & (state.error < _DIVERGED * progress.error)
        return is_open.any() & (state.n_steps < MOST_FISTA_STEPS)

    stepped, zero = start.coef - length * start.gradient, jnp.zeros((), jnp.int32)
    first = _Fista(start.coef, start.coef, stepped, stepped, progress.error, zero)
    return lax.while_loop(unfinished, step, first)
