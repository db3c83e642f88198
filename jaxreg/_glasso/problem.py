"""The graphical lasso in standard form, and the certificate that both of its solvers meet.

The solvers minimise −log det Θ + tr(CΘ) + Σ Λᵢⱼ|Θᵢⱼ|, where C (`corr`) has a unit diagonal and
Λ (`penalty`) a zero one. The dual maximises log det W over the box |W − C| ≤ Λ, and W = Θ⁻¹.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.factorisations import (
    cholesky,
    inverse_transpose,
)
from jaxreg._core.linalg import epsilon, l1_violation

# Rounding has taken over once this many Newton steps bring no improvement.
PATIENCE = 8
# From this order on, products cost enough to repay compiling shortcuts.
LARGE_ORDER = 128


class Solution(NamedTuple):
    """A precision matrix with its inverse and its optimality error."""

    precision: Array
    cov: Array
    error: Array
    unbounded: Array
    n_iter: Array


def into_box(offset: Array, penalty: Array) -> Array:
    """Clip to ±`penalty`. The CPU selects many times faster than it takes a minimum."""
    return jnp.where(jnp.abs(offset) < penalty, offset, jnp.where(offset < 0, -penalty, penalty))


def times_transpose(left: Array, right: Array) -> Array:
    """left · rightᵀ, the layout that the CPU multiplies fastest."""
    return lax.dot_general(left, right, (((1,), (1,)), ((), ())))


def sandwich(outer: Array, inner: Array) -> Array:
    """outer · inner · outer, for symmetric matrices."""
    return times_transpose(times_transpose(outer, inner), outer)


def invert(matrix: Array) -> tuple[Array, Array]:
    """The inverse and log determinant of a symmetric matrix; NaN unless it is positive definite."""
    # The transpose spares a copy into LAPACK's layout.
    factor = cholesky(matrix.T)
    root = inverse_transpose(factor)
    return times_transpose(root, root), 2 * jnp.log(jnp.diagonal(factor)).sum()


def linear_terms(corr: Array, penalty: Array, precision: Array) -> Array:
    """tr(CΘ) + Σ Λᵢⱼ|Θᵢⱼ|, which is p at the optimum."""
    return (corr * precision + penalty * jnp.abs(precision)).sum()


def assess(corr: Array, penalty: Array, precision: Array, n_iter: Array) -> tuple[Solution, Array]:
    """Certify a precision matrix from itself alone, and return its objective too.

    The error is the larger of the worst subgradient violation and the duality gap per variable. The
    gap is needed because the violation also vanishes as Θ runs off to infinity on a problem with no
    solution. A matrix that is not positive definite has an infinite error.
    """
    cov, log_det = invert(precision)
    linear = linear_terms(corr, penalty, precision)
    violation = l1_violation(cov - corr, precision, penalty).max()
    error = jnp.maximum(violation, jnp.abs(linear / len(corr) - 1))
    error = jnp.where(jnp.isnan(log_det + error), jnp.inf, error)
    return Solution(precision, cov, error, jnp.asarray(False), n_iter), linear - log_det


def diagonal_solution(corr: Array, penalty: Array, n_iter: Array) -> Solution:
    """The best diagonal Θ, which is the answer when the penalty covers every correlation."""
    identity = jnp.eye(len(corr), dtype=corr.dtype)
    error = (jnp.abs(corr - identity) - penalty).max()
    return Solution(identity, identity, error, jnp.asarray(False), n_iter)


def log_det_noise(precision: Array) -> Array:
    """How far rounding may move the log determinant of a matrix with this inverse."""
    return 4 * epsilon(precision) * jnp.trace(precision)
