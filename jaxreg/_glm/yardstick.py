"""The sizes, taken at the null model, against which errors are measured."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg._core.linalg import epsilon, nonzero_or_one
from jaxreg._glm.lanes import reduce_lanes
from jaxreg._glm.penalties import Penalty
from jaxreg._glm.problem import Problem

DEFAULT_TOL = (1e-4, 1e-8)
# When no column explains anything, gradients are compared with this part of a row's mean slope.
_LEAST_CORRELATION = 1e-2
# The default tolerance is never less than this many rounding errors.
_ROUNDING_ERRORS = 30


class Yardstick(NamedTuple):
    """Sizes at the null model.

    Attributes:
        lam_max: The least λ at which the lasso keeps the null model.
        gradient: The largest gradient of a column of unit size.
        error_weights: What turns each column's violation into a unit-free error. The error is
            relative both to `gradient` and, in the units of the penalty, to `lam_max`.
    """

    lam_max: Array
    gradient: Array
    error_weights: Array


def default_tol(array: Array) -> float:
    """The default tolerance for an array's float type."""
    return DEFAULT_TOL[array.dtype == jnp.float64]


def entry_penalties(penalty: Penalty, gradient: Array, coef: Array) -> Array:
    """The λ at which each column would enter the null model, given the loss's gradient there."""
    norm = penalty.norm(penalty.feasible_part(gradient, coef))
    return jnp.where(penalty.l1 > 0, norm / nonzero_or_one(penalty.l1), 0)


def measure(problem: Problem, coef: Array, eta: Array, gradient: Array) -> Yardstick:
    """The yardstick that holds if the first lane of these arrays is the null model."""
    coef, eta, gradient = coef[..., :1], eta[..., :1], gradient[..., :1]
    resolution = _ROUNDING_ERRORS * epsilon(eta) / default_tol(eta)
    slope, rounding = jax.jvp(problem.slope, (eta,), (resolution * (jnp.abs(eta) + 1),))
    if problem.loss.is_quadratic:  # y is centred and of unit size, or else exactly zero.
        rounding = jnp.zeros_like(rounding)
    (least,) = reduce_lanes(sums=[_LEAST_CORRELATION * jnp.abs(slope) + jnp.abs(rounding)])
    largest, lam_max = reduce_lanes(
        maxima=[jnp.abs(gradient), entry_penalties(problem.penalty, gradient, coef)]
    )
    size = nonzero_or_one(jnp.maximum(largest, least))
    in_lam_max = jnp.where(lam_max > 0, lam_max / problem.gradient_unit, size)
    error_weights = 1 / jnp.clip(in_lam_max, resolution * size, size)
    return Yardstick(lam_max, size, error_weights)
