"""The graphical lasso in standard form, and the matrix operations that its solvers share.

The solvers minimise −log det Θ + tr(CΘ) + Σ Λᵢⱼ|Θᵢⱼ|, where C (`corr`) has a unit diagonal and
Λ (`penalty`) a zero one. The dual maximises log det W over the box |W − C| ≤ Λ, and W = Θ⁻¹
(Banerjee, El Ghaoui and d'Aspremont, 2008). W − C is called the offset throughout.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.factorisations import cholesky, inverse_transpose
from jaxreg._core.linalg import epsilon

# Rounding has taken over once this many Newton steps bring no improvement.
PATIENCE = 8
# An error counts as improved when it falls below this fraction of what it was.
IMPROVEMENT = 0.9


class GraphProblem(NamedTuple):
    """A problem in standard form, with its stopping rule.

    Attributes:
        corr: C.
        penalty: Λ, finite.
        diagonal_violation: The most that a correlation exceeds its penalty; 0 if none does.
        has_free_pair: Whether some pair of variables has no penalty.
        tol: The bound on the optimality error.
        max_iter: The most iterations.
    """

    corr: Array
    penalty: Array
    diagonal_violation: Array
    has_free_pair: Array
    tol: Array
    max_iter: Array


class Estimate(NamedTuple):
    """A precision matrix with its inverse and its optimality error."""

    precision: Array
    cov: Array
    error: Array


class GraphSolution(NamedTuple):
    """What a solver returns: its best estimate, and whether it proved that there is no optimum."""

    estimate: Estimate
    unbounded: Array
    n_iter: Array


def identity_like(matrix: Array) -> Array:
    """The identity of the same order and type."""
    return jnp.eye(len(matrix), dtype=matrix.dtype)


def on_diagonal(matrix: Array) -> Array:
    """A mask of the diagonal."""
    return jnp.eye(len(matrix), dtype=bool)


def face(direction: Array, penalty: Array) -> Array:
    """The face of the box that lies in each entry's direction: ±`penalty`."""
    one = jnp.ones((), penalty.dtype)
    return jnp.where(direction < 0, -one, one) * penalty


def into_box(offset: Array, penalty: Array) -> Array:
    """Clip to ±`penalty`. The CPU selects many times faster than it takes a minimum."""
    return jnp.where(jnp.abs(offset) < penalty, offset, face(offset, penalty))


def times_transpose(left: Array, right: Array) -> Array:
    """left · rightᵀ, the layout that the CPU multiplies fastest."""
    return lax.dot_general(left, right, (((1,), (1,)), ((), ())))


def congruence(outer: Array, inner: Array) -> Array:
    """outer · inner · outer, for a symmetric `outer`.

    `inner` must not be transposed on the way. That would negate the antisymmetric part that
    rounding gives it, and conjugate gradients diverge on an operator with negative eigenvalues.
    """
    return times_transpose(outer, times_transpose(outer, inner))


def inverse_and_log_det(matrix: Array) -> tuple[Array, Array]:
    """Of a symmetric matrix. Both are NaN unless it is positive definite."""
    # The transpose spares a copy into LAPACK's layout.
    root = cholesky(matrix.T)
    inverse_root = inverse_transpose(root)
    return times_transpose(inverse_root, inverse_root), 2 * jnp.log(jnp.diagonal(root)).sum()


def linear_part(problem: GraphProblem, precision: Array) -> Array:
    """tr(CΘ) + Σ Λᵢⱼ|Θᵢⱼ|, which is p at the optimum."""
    return (problem.corr * precision + problem.penalty * jnp.abs(precision)).sum()


def log_det_noise(trace: Array) -> Array:
    """How far rounding may move log det W, given tr W⁻¹. Each entry of W is off by a few ε."""
    return 4 * epsilon(trace) * trace
