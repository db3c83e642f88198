"""Proximal Newton steps for a block of lanes that share one Hessian.

Each step minimises the penalty plus a quadratic model of the loss, roughly, by FISTA. In place of a
line search, each lane compares the model's curvature along its step with the loss's own, rejects
a step on which the model was far too flat, and rescales its model.

Sources: Lee, Sun and Saunders (2014); Beck and Teboulle (2009); O'Donoghue and Candès (2015).
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxreg._glm.designs import Design
from jaxreg._glm.lanes import multiply, reduce_lanes
from jaxreg._glm.penalties import Penalty
from jaxreg._glm.problem import Problem

# FISTA cuts the error by this factor. A shared model deserves no more, unless it is exact.
_FORCING = 0.15
_EXACT_FORCING = 1e-3
# FISTA steps in one Newton step. Needing them all is a sign of collinear columns.
MOST_FISTA_STEPS = 500
# After this many Newton steps, the Hessian and the working set are worth renewing.
_MOST_NEWTON_STEPS = 8
# Enough to find the largest eigenvalue within the third that FISTA tolerates.
_POWER_STEPS = 6
# A step still descends if the true curvature is below twice the model's. This leaves a margin.
_CURVATURE_MARGIN = 1.5
# One secant may raise the model's scale, or lower it, by at most these factors.
_MOST_RISE, _MOST_FALL = 16, 4


class Quadratic(NamedTuple):
    """A model of the loss's curvature on some columns.

    Attributes:
        curvature: Each row's second derivatives times its weight, shape (n, K, K) or (n, 1, 1).
        matrix: The Hessian, if it was formed.
        step: A safe gradient step for each column, equal within a group.
    """

    curvature: Array
    matrix: Array | None
    step: Array


def make_quadratic(design: Design, penalty: Penalty, curvature: Array) -> Quadratic:
    """Form the Hessian, and find its largest eigenvalue after scaling by its diagonal."""
    matrix, diagonal = design.hessian(curvature)
    scale = penalty.group_sum(diagonal) / penalty.group_sum(jnp.ones_like(diagonal))
    scale = jnp.where(scale > 0, scale, 1)
    unscaled = Quadratic(curvature, matrix, 1 / scale)

    def power_step(_: Array, pair: tuple[Array, Array]) -> tuple[Array, Array]:
        vector, norm = pair
        image = _times(design, unscaled, vector) / (norm * scale)
        return image, jnp.sqrt(reduce_lanes(sums=[image * image * scale])[0])

    vector = jnp.asarray(np.random.default_rng(0).normal(size=diagonal.shape), diagonal.dtype)
    _, largest = lax.fori_loop(0, _POWER_STEPS, power_step, (vector, jnp.ones_like(scale[:1])))
    return Quadratic(curvature, matrix, 1 / (largest * scale))


def _times(design: Design, quadratic: Quadratic, step: Array) -> Array:
    if quadratic.matrix is not None:
        return multiply(quadratic.matrix, step)
    moved = design.times(step)
    if quadratic.curvature.shape[-1] == 1:
        return design.transposed_times(quadratic.curvature * moved)
    return design.transposed_times((quadratic.curvature[..., None] * moved[:, None]).sum(axis=2))


class Iterate(NamedTuple):
    """Coefficients, with their η, the loss's gradient and each lane's optimality error."""

    coef: Array
    eta: Array
    gradient: Array
    error: Array


class Progress(NamedTuple):
    """The state of the Newton loop.

    Attributes:
        scale: What each lane multiplies the shared Hessian by.
        n_steps: The Newton steps that the block has taken.
        n_fista_steps: The most that one Newton step has needed.
    """

    iterate: Iterate
    scale: Array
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
    forcing = _EXACT_FORCING if problem.loss.is_quadratic else _FORCING

    def step(progress: Progress) -> Progress:
        old, scale = progress.iterate, progress.scale
        is_open = old.error > tol
        goal = jnp.where(is_open, jnp.maximum(forcing * old.error, 2 * _FORCING * tol), jnp.inf)
        found = _fista(design, penalty, quadratic, old, scale, error_weights, goal)
        move = found.coef - old.coef
        eta = old.eta + design.times(move)
        gradient = design.transposed_times(problem.slope(eta))
        true_curvature, model_curvature, error = reduce_lanes(
            sums=[(gradient - old.gradient) * move, found.product * move],
            maxima=[penalty.violation(gradient, found.coef) * error_weights],
        )
        secant = true_curvature / model_curvature
        accepted = is_open & (secant <= _CURVATURE_MARGIN * scale)
        new = Iterate(found.coef, eta, gradient, error)
        return Progress(
            iterate=Iterate(*(jnp.where(accepted, a, b) for a, b in zip(new, old, strict=True))),
            # After an overflow the secant is NaN, which fmin takes as a large one.
            scale=jnp.maximum(jnp.fmin(secant, _MOST_RISE * scale), scale / _MOST_FALL),
            n_steps=progress.n_steps + 1,
            n_fista_steps=jnp.maximum(progress.n_fista_steps, found.n_steps),
        )

    def unfinished(progress: Progress) -> Array:
        has_steps_left = progress.n_steps < jnp.minimum(
            max_iter, start.n_steps + _MOST_NEWTON_STEPS
        )
        is_efficient = progress.n_fista_steps < MOST_FISTA_STEPS
        return (progress.iterate.error > tol).any() & has_steps_left & is_efficient

    return lax.while_loop(unfinished, step, start)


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
    start: Iterate,
    scale: Array,
    error_weights: Array,
    goal: Array,
) -> _Fista:
    length = quadratic.step / scale

    def step(state: _Fista) -> _Fista:
        coef = penalty.prox(state.extrapolated, length)
        product = _times(design, quadratic, coef - start.coef)
        stepped = coef - length * start.gradient - quadratic.step * product
        subgradient = (state.extrapolated - stepped) / length
        rise, error = reduce_lanes(
            sums=[subgradient * (coef - state.coef)], maxima=[jnp.abs(subgradient) * error_weights]
        )
        # The momentum is 1 while the objective falls, and 0 for a restart.
        extrapolated = stepped + jnp.where(rise <= 0, stepped - state.stepped, 0)
        return _Fista(coef, product, stepped, extrapolated, error, state.n_steps + 1)

    def unfinished(state: _Fista) -> Array:
        return (state.error > goal).any() & (state.n_steps < MOST_FISTA_STEPS)

    stepped = start.coef - length * start.gradient
    first = _Fista(start.coef, start.coef, stepped, stepped, start.error, jnp.zeros((), jnp.int32))
    return lax.while_loop(unfinished, step, first)
