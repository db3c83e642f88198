"""The graphical lasso in standard form, and the certificate that both of its solvers meet.

The solvers minimise −log det Θ + tr(CΘ) + Σ Λᵢⱼ|Θᵢⱼ|, where C (`corr`) has a unit diagonal and
Λ (`penalty`) a zero one. The dual maximises log det W over the box |W − C| ≤ Λ, and W = Θ⁻¹.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.linalg import epsilon, l1_violation, mirror

# Rounding has taken over once this many checks near the optimum bring no improvement.
PATIENCE = 4


class Solution(NamedTuple):
    """A precision matrix with its inverse and its optimality error."""

    precision: Array
    cov: Array
    error: Array
    unbounded: Array
    n_iter: Array


def times_transpose(left: Array, right: Array) -> Array:
    """left · rightᵀ, the layout that the CPU multiplies fastest."""
    return lax.dot_general(left, right, (((1,), (1,)), ((), ())))


def sandwich(outer: Array, inner: Array) -> Array:
    """outer · inner · outer, for symmetric matrices."""
    return times_transpose(times_transpose(outer, inner), outer)


def invert(matrix: Array) -> tuple[Array, Array]:
    """The inverse and log determinant of a symmetric matrix; NaN unless it is positive definite."""
    factor = lax.linalg.cholesky(matrix, symmetrize_input=False)
    identity = jnp.eye(len(matrix), dtype=matrix.dtype)
    root = lax.linalg.triangular_solve(factor, identity, left_side=True, lower=True).T
    return mirror(times_transpose(root, root)), 2 * jnp.log(jnp.diagonal(factor)).sum()


def linear_terms(corr: Array, penalty: Array, precision: Array) -> Array:
    """tr(CΘ) + Σ Λᵢⱼ|Θᵢⱼ|, which is p at the optimum."""
    return (corr * precision + penalty * jnp.abs(precision)).sum()


def optimality_error(corr: Array, penalty: Array, precision: Array, cov: Array) -> Array:
    """The larger of the worst subgradient violation and the duality gap per variable.

    The gap is needed because the violation also vanishes as Θ runs off to infinity on a problem
    with no solution. A precision that is not positive definite has an infinite error.
    """
    violation = l1_violation(cov - corr, precision, penalty).max()
    gap = jnp.abs(linear_terms(corr, penalty, precision) / len(corr) - 1)
    return jnp.where(jnp.isnan(jnp.trace(cov)), jnp.inf, jnp.maximum(violation, gap))


def proves_unbounded(corr: Array, penalty: Array, precision: Array) -> Array:
    """Whether a positive definite Θ shows every W in the box to be singular within rounding.

    For each such W, λmin(W) tr Θ ≤ tr(WΘ) ≤ tr(CΘ) + Σ Λᵢⱼ|Θᵢⱼ|.
    """
    floor = 4 * len(corr) * epsilon(corr)
    return linear_terms(corr, penalty, precision) <= floor * jnp.trace(precision)


def log_det_noise(precision: Array) -> Array:
    """How far rounding may move the log determinant of a matrix with this inverse."""
    return 16 * epsilon(precision) * jnp.trace(precision)
