"""Bring a batch of penalties to the optimality conditions.

Each round measures every column's violation from the data, chooses the columns to work on, and
takes proximal Newton steps on them. The last round only measures.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.linalg import epsilon
from jaxreg._families.curvature import Curvature, damped
from jaxreg._prox.certificate import gap_per_error
from jaxreg._prox.designs import Sparse
from jaxreg._prox.lanes import lane_peak, pick
from jaxreg._prox.newton import MOST_FISTA_STEPS, Progress, Quadratic, make_quadratic, newton_steps
from jaxreg._prox.null_scale import NullScale, null_scale
from jaxreg._prox.penalties import Penalty
from jaxreg._prox.problem import Point, Problem

# A Hessian on all the columns is kept until the rows' curvatures have moved by this fraction.
_DRIFT = 0.25
# A zero whose gradient is within this fraction of its threshold may soon enter.
_MARGIN = 0.03
# This fraction of the largest violation is added to each row's curvature, which may be zero.
DAMPING = 0.1
# An ordinary batch takes two or three rounds. After this many that do not halve the error, exact
# Newton steps take over. A round in which FISTA used all its steps counts as half of them.
_PATIENCE = 6
# The quick duality gap is at most about this many times the worst violation times Σ|β|.
_GAP_PER_VIOLATION = 3
# What an unpenalised column lacks is passed on to the others, magnified up to this many times.
_PASSED_ON = 8
# The steps can be relied on to bring a violation down to this many rounding errors.
_ATTAINABLE = 2
# Most of a sparse path needs far less than the full working set. From this size on, it repays
# compiling the steps again for a set this many times smaller.
_LEAST_SIZE_FOR_TWO_SETS, _SMALLER_SET = 4096, 4


class PenaltyBatch(NamedTuple):
    """A batch of penalties to solve at.

    Attributes:
        is_null: Whether every lane is the null model, from which the scale of errors is taken.
        least_objective: A lower bound on each lane's optimum.
    """

    problem: Problem
    penalty: Penalty
    is_null: Array
    least_objective: Array
    tol: Array
    max_iter: Array


class Workspace(NamedTuple):
    """The last Hessian, and the columns that it covers."""

    quadratic: Quadratic
    ids: Array


class Rounds(NamedTuple):
    """The state of the loop over rounds.

    Attributes:
        point: The coefficients. The rest of it is true of them once `is_finished`.
        n_steps: The Newton steps that the batch has taken.
        n_fista_steps: The most FISTA steps in one Newton step of the last round.
        least_error: The worst lane's error, when it was last halved.
        n_idle_rounds: The rounds since then.
        is_convex: Whether no negative curvature has been seen.
    """

    point: Point
    scale: NullScale
    workspace: Workspace
    n_steps: Array
    n_fista_steps: Array
    least_error: Array
    n_idle_rounds: Array
    is_convex: Array
    is_finished: Array


class _Violations(NamedTuple):
    """Each column's violation, the weight that makes it an error, and each lane's largest error."""

    by_column: Array
    weights: Array
    error: Array


def empty_workspace(problem: Problem) -> Workspace:
    """A workspace whose Hessian is zero, so that the first round replaces it."""
    ids = jnp.arange(problem.working_size, dtype=jnp.int32)

    def any_quadratic() -> Quadratic:
        eta = problem.predictor(problem.first_coef())
        design, penalty = problem.design.take(ids, ids >= 0), problem.penalty.take(ids)
        return make_quadratic(design, penalty, damped(problem.curvature(eta), problem.weights))

    blank = jax.tree.map(lambda x: jnp.zeros(x.shape, x.dtype), jax.eval_shape(any_quadratic))
    return Workspace(blank, ids)


def proximal_newton(
    batch: PenaltyBatch, coef: Array, scale: NullScale, workspace: Workspace
) -> Rounds:
    """Run rounds from `coef`, given the scale and the workspace that the last batch left."""
    problem = batch.problem

    def one_round(state: Rounds) -> Rounds:
        point = problem.at(state.point.coef)
        scale = lax.cond(batch.is_null, lambda: null_scale(problem, point), lambda: state.scale)
        violations = _violations(batch, scale, point)
        worst = violations.error.max()
        is_halved = worst < state.least_error / 2
        idle = jnp.where(state.n_fista_steps < MOST_FISTA_STEPS, 1, _PATIENCE // 2)
        n_idle_rounds = jnp.where(is_halved, 0, state.n_idle_rounds + idle)
        goes_on = (worst > batch.tol) & (state.n_steps < batch.max_iter) & state.is_convex
        goes_on &= (n_idle_rounds < _PATIENCE) & jnp.isfinite(worst)
        measured = state._replace(
            point=point,
            scale=scale,
            least_error=jnp.where(is_halved, worst, state.least_error),
            n_idle_rounds=n_idle_rounds,
            is_finished=~goes_on,
        )
        return lax.cond(goes_on, lambda: _improve(batch, measured, violations), lambda: measured)

    zero = jnp.zeros((), jnp.int32)
    first = Rounds(
        point=Point(coef, jnp.zeros((len(problem.weights), *coef.shape[1:]), coef.dtype), coef),
        scale=scale,
        workspace=workspace,
        n_steps=zero,
        n_fista_steps=zero,
        least_error=jnp.full((), jnp.inf, coef.dtype),
        n_idle_rounds=zero,
        is_convex=jnp.asarray(True),
        is_finished=jnp.asarray(False),
    )
    return lax.while_loop(lambda state: ~state.is_finished, one_round, first)


def _violations(batch: PenaltyBatch, scale: NullScale, point: Point) -> _Violations:
    """The weights ask for more than the optimality conditions do, if the duality gap will."""
    by_column = batch.penalty.violation(point.gradient, point.coef)
    # The last lane has the least penalty, and so needs the most.
    last_lane = (batch.penalty, point, batch.least_objective)
    last_lane = jax.tree.map(lambda x: x[..., -1:] if x.ndim == 3 else x, last_lane)
    enough = _enough_for_the_gap(batch, scale, *last_lane)
    weights = jnp.maximum(scale.error_weights, batch.tol / enough)
    return _Violations(by_column, weights, lane_peak(by_column * weights))


def _enough_for_the_gap(
    batch: PenaltyBatch, scale: NullScale, penalty: Penalty, point: Point, least_objective: Array
) -> Array:
    """For each column, a violation that the quick certificate can be expected to accept."""
    value = penalty.value(point.coef)
    objective = jnp.maximum(least_objective, value)
    allowed = gap_per_error(value) * batch.tol * objective / _GAP_PER_VIOLATION
    # Shrinking the dual point by a fraction costs it of the penalty, and its square of the loss.
    fraction = jnp.fmin(allowed / value, jnp.sqrt(allowed / objective) / 2)
    enough = jnp.where(value > 0, fraction, 1) * penalty.l1
    if penalty.l2 is not None:
        enough = jnp.maximum(enough, jnp.sqrt(allowed * penalty.l2 / len(enough)))
    if_unpenalised = jnp.where(enough > 0, enough, jnp.inf).min() / _PASSED_ON
    noise = batch.problem.typical_noise(point.eta) + epsilon(value) * scale.gradient
    return jnp.maximum(jnp.where(enough > 0, enough, if_unpenalised), _ATTAINABLE * noise)


def _improve(batch: PenaltyBatch, state: Rounds, violations: _Violations) -> Rounds:
    on_columns = functools.partial(_improve_on, batch, state, violations)
    size = batch.problem.working_size
    if not isinstance(batch.problem.design, Sparse) or size < _LEAST_SIZE_FOR_TWO_SETS:
        return on_columns(size)
    smaller = size // _SMALLER_SET
    fits = (_nearness(batch.penalty, violations.by_column) > -_MARGIN).sum() <= smaller
    return lax.cond(fits, lambda: on_columns(smaller), lambda: on_columns(size))


def _improve_on(batch: PenaltyBatch, state: Rounds, violations: _Violations, size: int) -> Rounds:
    """Take Newton steps on a working set of `size` columns."""
    problem, penalty, design = batch.problem, batch.penalty, batch.problem.design
    point, weights, (quadratic, ids) = state.point, violations.weights, state.workspace
    curvature, is_convex = _shared_curvature(batch, point.eta, violations)
    uses_all_columns = size == len(point.coef) and not isinstance(design, Sparse)
    if uses_all_columns:
        drift = jnp.abs(curvature.diagonal - quadratic.curvature.diagonal).sum()
        is_current = drift < _DRIFT * curvature.diagonal.sum()
        is_current &= (state.n_steps == 0) | problem.family.is_quadratic
        quadratic = lax.cond(
            is_current,
            lambda: state.workspace.quadratic,
            lambda: make_quadratic(design, penalty, curvature),
        )
    else:
        ids, wanted = _working_set(penalty, violations.by_column, size)
        design, penalty, weights = design.take(ids, wanted), penalty.take(ids), pick(weights, ids)
        quadratic = make_quadratic(design, penalty, curvature)
        point = Point(pick(point.coef, ids), point.eta, pick(point.gradient, ids))
    start = Progress(
        point=point,
        error=violations.error,
        scale=jnp.ones_like(violations.error),
        step=quadratic.step,
        n_steps=state.n_steps,
        n_fista_steps=jnp.zeros((), jnp.int32),
    )
    end = newton_steps(
        problem, design, penalty, quadratic, start, weights, batch.tol, batch.max_iter
    )
    coef, workspace = end.point.coef, Workspace(quadratic._replace(step=end.step), ids)
    if not uses_all_columns:
        coef = state.point.coef.at[ids].set(coef, mode="drop")
    if size < problem.working_size:  # A Hessian that is not formed is known by its curvatures.
        quadratic = state.workspace.quadratic._replace(curvature=curvature)
        workspace = state.workspace._replace(quadratic=quadratic)
    return state._replace(
        point=state.point._replace(coef=coef),
        workspace=workspace,
        n_steps=end.n_steps,
        n_fista_steps=end.n_fista_steps,
        is_convex=is_convex,
    )


def _shared_curvature(
    batch: PenaltyBatch, eta: Array, violations: _Violations
) -> tuple[Curvature, Array]:
    """The damped curvature at the mean η of the open lanes, and whether it is convex."""
    problem, is_open = batch.problem, violations.error > batch.tol
    if problem.family.is_quadratic:
        return problem.curvature(eta), jnp.asarray(True)
    mean_eta = jnp.where(is_open, eta, 0).sum(axis=2, keepdims=True) / is_open.sum(dtype=eta.dtype)
    damping = DAMPING * jnp.where(is_open, violations.by_column, 0).max() * problem.weights
    is_convex = problem.family.is_convex_at(mean_eta, problem.response)
    return damped(problem.curvature(mean_eta), damping), is_convex


def _nearness(penalty: Penalty, violation: Array) -> Array:
    """Each column's worst violation, or else minus the least fraction of its threshold to spare."""
    return jnp.where(violation >= 0, violation, violation / penalty.l1).max(axis=(1, 2))


def _working_set(penalty: Penalty, violation: Array, size: int) -> tuple[Array, Array]:
    """The `size` columns of largest violation, and which of them are likely to be non-zero.

    Non-zeros and violators rank first. If they do not all fit, the rounds become a greedy block
    descent, which is slower and as well certified.
    """
    p, nearness = len(violation), _nearness(penalty, violation)
    if size == p:
        return jnp.arange(p, dtype=jnp.int32), nearness > -_MARGIN
    # XLA has a fast selection for float32 only.
    nearness, ids = lax.top_k(nearness.astype(jnp.float32), size)
    if penalty.groups is not None:
        is_left_out = jnp.ones_like(violation[:, :, :1]).at[ids].set(0)
        is_cut = penalty.group_sum(is_left_out)[ids, 0, 0] > 0
        ids = jnp.where(is_cut, p, ids)
    return ids, nearness > -_MARGIN
