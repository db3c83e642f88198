"""Judge whether a small violation of the optimality conditions means an accurate answer.

With a violation r and a least curvature μ on the support, the coefficients are within r/μ of the
optimum and the objective within r²/2μ. Collinear columns make μ small.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxreg._core.factorisations import cholesky
from jaxreg._core.linalg import epsilon, nonzero_or_one
from jaxreg._glm.designs import Sparse
from jaxreg._glm.lanes import diagonal_of, lane_max, lane_sum, pick, reduce_lanes
from jaxreg._glm.losses import CUSTOM
from jaxreg._glm.penalties import Penalty
from jaxreg._glm.problem import Problem
from jaxreg._glm.rounds import Rounds

# Coefficients should be within this many tolerances of the optimum, relative to the largest.
_DISTANCE_PER_TOL = 1e3
# A column that the others explain but for this part of its variance is collinear. The least pivot
# may then be far above the least eigenvalue.
_COLLINEAR = 1e-3
# An estimate of the objective's gap is multiplied by this, and a bound on it is not.
_SAFETY = 10
# Near an optimum of 0, gaps are compared with this part of the null model's objective.
_PART_OF_NULL = 1e-3
# The rounds can be relied on to bring a violation down to this many rounding errors.
_ATTAINABLE = 25
# FISTA's pace can miss a flat direction. Up to this many stored entries, the polish is cheap enough
# to look for one in every fit.
_MOST_ENTRIES_TO_DOUBT = 100_000


class Sizes(NamedTuple):
    """Sizes in each lane.

    Attributes:
        objective: What a gap in the objective is relative to.
        penalty: The penalty's value.
        coef: The largest coefficient.
        squared_violation: The sum of the squared violations.
        has_slopes: Whether any coefficient but the intercept is free to move.
    """

    objective: Array
    penalty: Array
    coef: Array
    squared_violation: Array
    has_slopes: Array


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


def measure_sizes(
    problem: Problem, penalty: Penalty, state: Rounds, excess: Array, null_excess: Array
) -> Sizes:
    """The sizes at `state`, whose half mean deviance is `excess`."""
    coef = state.iterate.coef
    is_slope = jnp.arange(len(coef), dtype=jnp.int32)[:, None, None] > 0
    penalty_value, squared_violation, largest, has_slopes = reduce_lanes(
        sums=[penalty.terms(coef), jnp.maximum(state.violation, 0) ** 2],
        maxima=[
            jnp.abs(coef).max(axis=1, keepdims=True),
            (penalty.is_free(coef) & is_slope).any(axis=1, keepdims=True),
        ],
    )
    if problem.loss.family == CUSTOM:
        # A constant in the loss must not loosen the test. The gain over the null model has none.
        gain = state.yardstick.gradient * largest
        gain = jnp.where(gain > 0, gain, jnp.inf)
        excess = jnp.minimum(jnp.abs(excess), gain)
        null_excess = jnp.minimum(jnp.abs(null_excess), gain)
    objective = nonzero_or_one(excess + penalty_value + _PART_OF_NULL * null_excess)
    return Sizes(objective, penalty_value, largest, squared_violation, has_slopes)


def estimate_gap(
    problem: Problem, penalty: Penalty, state: Rounds, sizes: Sizes, tol: Array
) -> tuple[Array, Array]:
    """Each lane's gap in the objective, and whether its coefficients are in doubt."""
    squared, curvature = sizes.squared_violation, _least_curvature(problem, state)
    if problem.loss.family == "multinomial":
        # Along a shift of all classes the loss is flat, and only a group's norm curves.
        norm = penalty.norm(state.iterate.coef)
        of_norms = jnp.where((norm > 0) & (penalty.l1 > 0), penalty.l1 / norm, jnp.inf)
        curvature = jnp.minimum(curvature, -lane_max(-of_norms))
    if penalty.l2 is not None:
        curvature = jnp.maximum(curvature, -lane_max(-penalty.l2[1:]))
    reach = _DISTANCE_PER_TOL * tol * sizes.coef * curvature
    is_near = _violation_along_flattest(problem, state, sizes) <= reach
    gap = jnp.where(squared == 0, 0, _SAFETY * squared / curvature)
    if _needs_a_bound(state):
        gap = _bound_from_thresholds(penalty, jnp.maximum(state.violation, 0), sizes)
    # A penalty that holds every slope at zero leaves nothing to be collinear.
    return jnp.where(sizes.has_slopes, gap, 0), sizes.has_slopes & ~is_near


def _violation_along_flattest(problem: Problem, state: Rounds, sizes: Sizes) -> Array:
    """The violation that, over the least curvature, tells how far a coefficient may be off."""
    whole = jnp.sqrt(sizes.squared_violation)
    if state.workspace.quadratic.matrix is not None or _needs_a_bound(state):
        return whole
    design = problem.design
    if isinstance(design, Sparse) and design.stored.values.size <= _MOST_ENTRIES_TO_DOUBT:
        return jnp.full_like(whole, jnp.inf)
    # A support of thousands has as many violations, which do not add up in any one coefficient.
    return lane_max(jnp.maximum(state.violation, 0))


def _bound_from_thresholds(penalty: Penalty, violation: Array, sizes: Sizes) -> Array:
    """The duality gap when no violation exceeds a fraction f of its threshold: f·penalty + f²·loss.

    FISTA's pace cannot reveal a flat direction whose gradient is already below tol. In float32 such
    a direction can hide much of the objective, so without a Hessian only a bound will do.
    """
    fraction = lane_max(jnp.where(violation > 0, violation / penalty.l1, 0)[1:])
    bound = fraction * (2 * sizes.penalty + fraction * sizes.objective)
    if penalty.l2 is not None:
        bound = jnp.fmin(bound, lane_sum((violation**2 / penalty.l2)[1:]) / 2)
    return jnp.where(jnp.isnan(bound), jnp.inf, bound / _SAFETY)


def _least_curvature(problem: Problem, state: Rounds) -> Array:
    """Roughly the least eigenvalue of the last Hessian on the block's support; 0 if collinear."""
    quadratic, ids = state.workspace
    if quadratic.matrix is None:
        # FISTA takes about twice the root of the condition number in steps.
        n_steps = jnp.maximum(state.n_fista_steps, 2).astype(quadratic.step.dtype)
        return (2 / n_steps) ** 2 * quadratic.curvature[:, 0, 0].sum()
    near = -_DISTANCE_PER_TOL * epsilon(state.violation) * state.yardstick.gradient
    in_support = ((state.violation > near) & (problem.squares > 0)).any(axis=(1, 2))
    covered = in_support if len(ids) == len(in_support) else pick(in_support, ids)
    # Summing over the responses leaves the columns' collinearity alone.
    k, K = len(ids), len(quadratic.matrix) // len(ids)
    blocks = quadratic.matrix.reshape(k, K, k, K)
    matrix = sum((blocks[:, j, :, j] for j in range(1, K)), start=blocks[:, 0, :, 0]) / K
    identity = jnp.eye(k, dtype=matrix.dtype)
    factor = cholesky(jnp.where(covered[:, None] & covered[None], matrix, identity))
    pivots = diagonal_of(factor) ** 2
    trusted = jnp.where(pivots > _COLLINEAR * diagonal_of(matrix), pivots, 0)
    least = -lane_max(jnp.where(covered, -trusted, -jnp.inf)[:, None, None])
    if len(ids) == len(in_support):
        return least
    return jnp.where(lane_max(in_support.at[ids].set(False, mode="drop")[:, None, None]), 0, least)
