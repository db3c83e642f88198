"""Judge whether a small violation of the optimality conditions means an accurate answer.

With a violation r and a least curvature μ on the support, the coefficients are within r/μ of the
optimum and the objective within r²/2μ. Collinear columns make μ small.
"""

import jax.numpy as jnp
from jax import Array

from jaxreg._core.factorisations import cholesky
from jaxreg._core.linalg import epsilon, nonzero_or_one
from jaxreg._glm.lanes import lane_max, lane_sum, pick
from jaxreg._glm.losses import CUSTOM
from jaxreg._glm.penalties import Penalty
from jaxreg._glm.problem import Problem
from jaxreg._glm.rounds import Rounds

# Coefficients should be within this many tolerances of the optimum, relative to the largest.
DISTANCE_PER_TOL = 1e3
# A column that the others explain but for this part of its variance is collinear. The least pivot
# may then be far above the least eigenvalue.
_COLLINEAR = 1e-3
# An estimate of the objective's gap is multiplied by this, and a bound on it is not.
_SAFETY = 10
# Near an optimum of 0, gaps are compared with this part of the null model's objective.
_PART_OF_NULL = 1e-3
# The rounds can be relied on to bring a violation down to this many rounding errors.
_ATTAINABLE = 25


def working_tol(penalty: Penalty, state: Rounds, is_null: Array, tol: Array) -> Array:
    """The violation that the rounds aim for: below `tol` where a bound must certify the gap."""
    if not _needs_a_bound(state):
        return tol
    thresholds = penalty.l1 * state.yardstick.error_weights
    least = jnp.where(thresholds > 0, thresholds, jnp.inf).min(axis=0, keepdims=True)
    # The bound is about twice the violation over the threshold.
    enough = jnp.maximum(tol * _SAFETY * least / 3, _ATTAINABLE * epsilon(tol))
    return jnp.where(is_null, tol, jnp.minimum(tol, enough))


def _needs_a_bound(state: Rounds) -> bool:
    return state.workspace.quadratic.matrix is None and state.violation.dtype == jnp.float32


def objective_size(
    problem: Problem, penalty: Penalty, state: Rounds, excess: Array, null_excess: Array
) -> Array:
    """What a gap in the objective is relative to."""
    if problem.loss.family == CUSTOM:
        # A constant in the loss must not loosen the test. The gain over the null model has none.
        gain = state.yardstick.gradient * lane_max(jnp.abs(state.iterate.coef))
        gain = jnp.where(gain > 0, gain, jnp.inf)
        excess = jnp.minimum(jnp.abs(excess), gain)
        null_excess = jnp.minimum(jnp.abs(null_excess), gain)
    return excess + penalty.value(state.iterate.coef) + _PART_OF_NULL * null_excess


def estimate_gap(
    problem: Problem, penalty: Penalty, state: Rounds, size: Array, tol: Array
) -> tuple[Array, Array]:
    """Each lane's relative gap in the objective, and whether its coefficients are in doubt."""
    coef, excess_violation = state.iterate.coef, jnp.maximum(state.violation, 0)
    curvature = _least_curvature(problem, state)
    if penalty.l2 is not None:
        curvature = jnp.maximum(curvature, penalty.l2[1:].min(axis=0, keepdims=True))
    squared = lane_sum(excess_violation**2)
    distance = jnp.sqrt(squared) / curvature
    in_doubt = ~(distance <= DISTANCE_PER_TOL * tol * lane_max(jnp.abs(coef))) & (squared > 0)
    gap = jnp.where(squared == 0, 0, _SAFETY * squared / (curvature * size))
    if _needs_a_bound(state):
        gap = _bound_from_thresholds(penalty, excess_violation, coef, size)
    # A penalty that holds every slope at zero leaves nothing to be collinear.
    is_empty = ~penalty.is_free(coef)[1:].any(axis=(0, 1), keepdims=True)
    return jnp.where(is_empty, 0, gap), in_doubt & ~is_empty


def _bound_from_thresholds(penalty: Penalty, violation: Array, coef: Array, size: Array) -> Array:
    """The duality gap when no violation exceeds a fraction f of its threshold: f·penalty + f²·loss.

    FISTA's pace cannot reveal a flat direction whose gradient is already below tol. In float32 such
    a direction can hide much of the objective, so without a Hessian only a bound will do.
    """
    fraction = lane_max(jnp.where(violation > 0, violation / penalty.l1, 0)[1:])
    bound = fraction * (2 * penalty.value(coef) / nonzero_or_one(size) + fraction)
    if penalty.l2 is not None:
        bound = jnp.fmin(bound, lane_sum((violation**2 / penalty.l2)[1:]) / (2 * size))
    return jnp.where(jnp.isnan(bound), jnp.inf, bound / _SAFETY)


def _least_curvature(problem: Problem, state: Rounds) -> Array:
    """Roughly the least eigenvalue of the last Hessian on the block's support; 0 if collinear."""
    quadratic, ids = state.workspace
    if quadratic.matrix is None:
        # FISTA takes about twice the root of the condition number in steps.
        n_steps = jnp.maximum(state.n_fista_steps, 2).astype(quadratic.step.dtype)
        return (2 / n_steps) ** 2 * quadratic.curvature[:, 0, 0].sum()
    near = -DISTANCE_PER_TOL * epsilon(state.violation) * state.yardstick.gradient
    in_support = ((state.violation > near) & (problem.squares > 0)).any(axis=(1, 2))
    covered = pick(in_support, ids)
    # Summing over the responses leaves the columns' collinearity alone.
    K = len(quadratic.matrix) // len(ids)
    matrix = jnp.trace(quadratic.matrix.reshape(len(ids), K, len(ids), K), axis1=1, axis2=3) / K
    identity = jnp.eye(len(ids), dtype=matrix.dtype)
    pivots = (
        jnp.diagonal(cholesky(jnp.where(covered[:, None] & covered[None], matrix, identity))) ** 2
    )
    trusted = jnp.where(pivots > _COLLINEAR * jnp.diagonal(matrix), pivots, 0)
    least = jnp.where(covered, trusted, jnp.inf).min()
    if len(ids) == len(in_support):
        return least
    return jnp.where(covered.sum() == in_support.sum(), least, 0)
