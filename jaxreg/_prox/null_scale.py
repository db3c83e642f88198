"""The sizes, taken at the null model, against which errors are measured."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxreg._core.accuracy import NEAR_ZERO, default_tol
from jaxreg._core.linalg import epsilon, nonzero_or_one
from jaxreg._prox.lanes import lane_peak, lane_sum
from jaxreg._prox.penalties import Penalty
from jaxreg._prox.problem import Point, Problem

# When no column explains anything, gradients are compared with this part of a row's mean slope.
_LEAST_CORRELATION = 1e-2
# The default tolerance is never less than this many rounding errors.
_ROUNDING_ERRORS = 30


class NullScale(NamedTuple):
    """Sizes at the null model.

    Attributes:
        lam_max: The least λ at which the lasso keeps the null model.
        gradient: The largest gradient of a column of unit size.
        error_weights: What turns each column's violation into a unit-free error. The error is
            relative both to `gradient` and, in the units of the penalty, to `lam_max`.
        least_objective: What a gap is measured against where the optimum is near zero.
    """

    lam_max: Array
    gradient: Array
    error_weights: Array
    least_objective: Array


def entry_penalties(penalty: Penalty, gradient: Array, coef: Array) -> Array:
    """The λ at which each column would enter the null model, given the loss's gradient there."""
    norm = penalty.norm(penalty.feasible_part(gradient, coef))
    return jnp.where(penalty.l1 > 0, norm / nonzero_or_one(penalty.l1), 0)


def null_scale(problem: Problem, point: Point) -> NullScale:
    """The sizes that hold if the first lane of `point` is the null model."""
    coef, eta, gradient = (array[..., :1] for array in point)
    # Gaussian responses are centred and of unit size, or else exactly zero.
    rounding = 0.0 if problem.family.is_quadratic else epsilon(eta) * (jnp.abs(eta) + 1)
    slope_rounding = problem.curvature(eta).diagonal * rounding / default_tol(eta)
    least = _LEAST_CORRELATION * jnp.abs(problem.slope(eta)) + _ROUNDING_ERRORS * slope_rounding
    size = nonzero_or_one(jnp.maximum(lane_peak(jnp.abs(gradient)), lane_sum(least)))

    lam_max = lane_peak(entry_penalties(problem.penalty, gradient, coef))
    in_lam_max = jnp.where(lam_max > 0, lam_max / problem.gradient_unit, size)
    resolution = _ROUNDING_ERRORS * epsilon(eta) / default_tol(eta)
    near_zero = NEAR_ZERO * jnp.abs(problem.half_deviance(eta))
    return NullScale(
        lam_max=lam_max,
        gradient=size,
        error_weights=1 / jnp.clip(in_lam_max, resolution * size, size),
        least_objective=jnp.maximum(near_zero, lane_sum(slope_rounding * rounding)),
    )
