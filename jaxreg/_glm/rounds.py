"""Bring a block of lanes to the optimality conditions.

Each round measures every column's violation from the data, chooses the columns to work on, and
takes proximal Newton steps on them. The last round only measures, so its error is a certificate.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxreg._glm.designs import Sparse
from jaxreg._glm.lanes import lane_max, pick, reduce_lanes
from jaxreg._glm.losses import CUSTOM, is_convex
from jaxreg._glm.newton import (
    MOST_FISTA_STEPS,
    Iterate,
    Progress,
    Quadratic,
    make_quadratic,
    newton_steps,
)
from jaxreg._glm.penalties import Penalty
from jaxreg._glm.problem import Problem
from jaxreg._glm.yardstick import Yardstick, measure

# A Hessian on all the columns is kept until the rows' curvatures have moved by this fraction.
_DRIFT = 0.25
# A zero whose gradient is within this fraction of its threshold may soon enter.
_MARGIN = 0.03
# This fraction of the error is added to each row's curvature, which may be zero.
DAMPING = 0.1
# An ordinary block takes two or three rounds. After this many, exact Newton steps get a turn.
_MOST_ROUNDS = 12
# Most of a sparse path needs far less than the full working set. From this size on, it repays
# compiling the steps again for a set this many times smaller.
_LEAST_SIZE_FOR_TWO_SETS, _SMALLER_SET = 4096, 4


class Workspace(NamedTuple):
    """The last Hessian, and the columns that it covers."""

    quadratic: Quadratic
    ids: Array


class Rounds(NamedTuple):
    """The state of the loop over rounds.

    Attributes:
        iterate: The coefficients. The rest of it is true of them once `is_finished`.
        violation: Each column's, shape (p, 1, lanes).
        n_steps: The Newton steps that the block has taken.
        n_fista_steps: The most FISTA steps in one Newton step of these rounds.
        is_convex: Whether no negative curvature has been seen.
    """

    iterate: Iterate
    violation: Array
    yardstick: Yardstick
    workspace: Workspace
    n_steps: Array
    n_fista_steps: Array
    n_rounds: Array
    is_convex: Array
    is_finished: Array


def empty_workspace(problem: Problem) -> Workspace:
    """A workspace whose Hessian is zero, so that the first round replaces it."""
    ids = jnp.arange(problem.working_size, dtype=jnp.int32)

    def any_quadratic() -> Quadratic:
        curvature = problem.loss.curvature(problem.y, problem.y)
        design, penalty = problem.design.take(ids, ids >= 0), problem.penalty.take(ids)
        return make_quadratic(design, penalty, curvature)

    blank = jax.tree.map(lambda x: jnp.zeros(x.shape, x.dtype), jax.eval_shape(any_quadratic))
    return Workspace(blank, ids)


def run_rounds(
    problem: Problem, penalty: Penalty, start: Rounds, is_null: Array, tol: Array, max_iter: Array
) -> Rounds:
    """Run rounds from `start.iterate.coef`. The null model also renews the yardstick."""

    def one_round(state: Rounds) -> Rounds:
        coef = state.iterate.coef
        eta = problem.with_offset(problem.design.only(coef).times(coef))
        gradient = problem.design.transposed_times(problem.slope(eta))
        yardstick = lax.cond(
            is_null, lambda: measure(problem, coef, eta, gradient), lambda: state.yardstick
        )
        violation = penalty.violation(gradient, coef)
        error = lane_max(violation * yardstick.error_weights)
        goes_on = (
            (error > tol).any()
            & (state.n_steps < max_iter)
            & (state.n_rounds < _MOST_ROUNDS)
            & (state.n_fista_steps < MOST_FISTA_STEPS)
            & state.is_convex
        )
        measured = state._replace(
            iterate=Iterate(coef, eta, gradient, error),
            violation=violation,
            yardstick=yardstick,
            is_finished=~goes_on,
        )
        return lax.cond(goes_on, improve, lambda state: state, measured)

    def improve(state: Rounds) -> Rounds:
        on_columns = functools.partial(_improve, problem, penalty, state, tol, max_iter)
        size = problem.working_size
        if not isinstance(problem.design, Sparse) or size < _LEAST_SIZE_FOR_TWO_SETS:
            return on_columns(size)
        smaller = size // _SMALLER_SET
        fits = (_nearness(penalty, state.violation) > -_MARGIN).sum() <= smaller
        return lax.cond(fits, lambda: on_columns(smaller), lambda: on_columns(size))

    zero = jnp.zeros((), jnp.int32)
    first = start._replace(n_rounds=zero, n_fista_steps=zero, is_finished=jnp.asarray(False))
    return lax.while_loop(lambda state: ~state.is_finished, one_round, first)


def _improve(
    problem: Problem, penalty: Penalty, state: Rounds, tol: Array, max_iter: Array, size: int
) -> Rounds:
    """Take Newton steps on a working set of `size` columns."""
    iterate, design, (quadratic, ids) = state.iterate, problem.design, state.workspace
    error_weights = state.yardstick.error_weights
    curvature, convex = _shared_curvature(problem, state, tol)
    uses_all_columns = size == len(iterate.coef) and not isinstance(design, Sparse)
    if uses_all_columns:
        drift = jnp.abs(curvature - quadratic.curvature) - _DRIFT * jnp.abs(curvature)
        (total,) = reduce_lanes(sums=[drift.reshape(-1, 1, 1)])
        is_current = (total.reshape(()) < 0) & ((state.n_rounds == 0) | problem.loss.is_quadratic)
        quadratic = lax.cond(
            is_current,
            lambda: state.workspace.quadratic,
            lambda: make_quadratic(design, penalty, curvature),
        )
    else:
        ids, wanted = _working_set(penalty, state.violation, size)
        design, penalty = design.take(ids, wanted), penalty.take(ids)
        quadratic = make_quadratic(design, penalty, curvature)
        error_weights = pick(error_weights, ids)
        iterate = iterate._replace(
            coef=pick(iterate.coef, ids), gradient=pick(iterate.gradient, ids)
        )
    start = Progress(iterate, jnp.ones_like(iterate.error), state.n_steps, state.n_fista_steps)
    progress = newton_steps(
        problem, design, penalty, quadratic, start, error_weights, tol, max_iter
    )
    coef = progress.iterate.coef
    if not uses_all_columns:
        coef = state.iterate.coef.at[ids].set(coef, mode="drop")
    if size < problem.working_size:  # A Hessian that is not formed is known by its curvatures.
        quadratic = state.workspace.quadratic._replace(curvature=curvature)
        ids = state.workspace.ids
    return state._replace(
        iterate=state.iterate._replace(coef=coef),
        workspace=Workspace(quadratic, ids),
        n_steps=progress.n_steps,
        n_fista_steps=progress.n_fista_steps,
        n_rounds=state.n_rounds + 1,
        is_convex=convex,
    )


def _shared_curvature(problem: Problem, state: Rounds, tol: Array) -> tuple[Array, Array]:
    """The weighted curvatures at the mean η of the open lanes, and whether they are convex."""
    eta, error = state.iterate.eta, state.iterate.error
    if problem.loss.is_quadratic:
        return problem.weights, state.is_convex
    is_open = error > tol
    n_open, largest_error = reduce_lanes(
        sums=[is_open.astype(eta.dtype).T], maxima=[jnp.where(is_open, error, 0).T]
    )
    mean_eta = jnp.where(is_open, eta, 0).sum(axis=2, keepdims=True) / n_open
    curvature = problem.weights * problem.loss.curvature(mean_eta, problem.y)
    convex = is_convex(curvature) if problem.loss.family == CUSTOM else state.is_convex
    damping = DAMPING * largest_error * state.yardstick.gradient
    identity = jnp.eye(curvature.shape[-1], dtype=eta.dtype)[None]
    return curvature + damping * problem.weights * identity, convex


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
