"""Guess whether an answer's coefficients are less accurate than its objective.

With a violation r and a least curvature μ on the support, they are within r/μ of the optimum.
Collinear columns make μ small. The guess only calls for exact Newton steps, and certifies nothing,
so it may use whatever the solver has left behind.
"""

import jax.numpy as jnp
from jax import Array

from jaxreg._core.factorisations import cholesky
from jaxreg._core.linalg import epsilon
from jaxreg._data.sparse import SparseMatrix
from jaxreg._prox.designs import Sparse
from jaxreg._prox.lanes import IN_LANE, pick, reduce_lanes
from jaxreg._prox.rounds import PenaltyBatch, Rounds

# Coefficients should be within this many tolerances of the optimum, relative to the largest.
_DISTANCE_PER_TOL = 1e3
# A column that the others explain but for this part of its variance is collinear. The least pivot
# may then be far above the least eigenvalue.
_COLLINEAR = 1e-3
# FISTA's pace can miss a flat direction. Up to this many stored entries, exact steps are cheap
# enough to look for one in every float64 fit.
_MOST_ENTRIES_TO_DOUBT = 100_000


def is_in_doubt(batch: PenaltyBatch, rounds: Rounds) -> Array:
    """For each lane, whether its coefficients may be far from the optimum."""
    penalty, (coef, _, gradient) = batch.penalty, rounds.point
    problem, violation = batch.problem, penalty.violation(gradient, coef)
    is_slope = jnp.arange(len(coef))[:, None, None] > 0
    squares, worst, largest, any_free = reduce_lanes(
        sums=[jnp.maximum(violation, 0) ** 2],
        maxima=[
            violation,
            abs(coef),
            (penalty.is_free(coef) & problem.is_used & is_slope).astype(coef.dtype),
        ],
    )
    # A penalty that holds every slope at zero leaves nothing to be collinear.
    has_slopes = any_free > 0
    if isinstance(problem.design, Sparse) and doubts_every_fit(problem.design.stored):
        return has_slopes
    if rounds.workspace.quadratic.matrix is None:
        # A support of thousands has as many violations, which do not add up in one coefficient.
        size, curvature = worst, _curvature_by_pace(rounds)
    else:
        size, curvature = jnp.sqrt(squares / coef.shape[1]), _least_pivot(batch, rounds, violation)
    if problem.family.has_classes:
        # Along a shift of all classes the loss is flat, and only a group's norm curves.
        norm = penalty.norm(coef)
        of_norms = jnp.where((norm > 0) & (penalty.l1 > 0), penalty.l1 / norm, jnp.inf)
        curvature = jnp.minimum(curvature, of_norms.min(IN_LANE, keepdims=True))
    if penalty.l2 is not None:
        curvature = jnp.maximum(curvature, penalty.l2[1:].min(IN_LANE, keepdims=True))
    return has_slopes & ~(size <= _DISTANCE_PER_TOL * batch.tol * largest * curvature)


def doubts_every_fit(X: object) -> bool:
    """Whether a matrix is sparse, small and in float64."""
    if not isinstance(X, SparseMatrix):
        return False
    return X.values.size <= _MOST_ENTRIES_TO_DOUBT and X.values.dtype == jnp.float64


def _curvature_by_pace(rounds: Rounds) -> Array:
    """FISTA takes about twice the root of the condition number in steps."""
    by_row = rounds.workspace.quadratic.curvature.diagonal[:, 0]
    return (2 / jnp.maximum(rounds.n_fista_steps, 2).astype(by_row.dtype)) ** 2 * by_row.sum()


def _least_pivot(batch: PenaltyBatch, rounds: Rounds, violation: Array) -> Array:
    """Roughly the least eigenvalue of the last Hessian on the batch's support; 0 if collinear."""
    (_, hessian, _), ids = rounds.workspace
    assert hessian is not None
    near = -_DISTANCE_PER_TOL * epsilon(violation) * rounds.scale.gradient
    in_support = ((violation > near) & batch.problem.is_used).any(axis=(1, 2))
    covered = in_support if len(ids) == len(in_support) else pick(in_support, ids)
    # A mean over the responses leaves the columns' collinearity alone.
    k, K = len(ids), len(hessian) // len(ids)
    matrix = jnp.trace(hessian.reshape(k, K, k, K), axis1=1, axis2=3) / K
    identity = jnp.eye(k, dtype=matrix.dtype)
    pivots = jnp.diagonal(cholesky(jnp.where(covered[:, None] & covered[None], matrix, identity)))
    trusted = jnp.where(pivots**2 > _COLLINEAR * jnp.diagonal(matrix), pivots**2, 0)
    covers_support = covered.sum() == in_support.sum()
    return jnp.where(covers_support, jnp.where(covered, trusted, jnp.inf).min(), 0)
