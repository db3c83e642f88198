"""Solve one block of lanes: rounds of proximal Newton steps, and a polish where it is needed."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.linalg import nonzero_or_one
from jaxreg._glm.accuracy import estimate_gap, objective_size, working_tol
from jaxreg._glm.lanes import lane_max, lane_sum
from jaxreg._glm.losses import CUSTOM, is_convex
from jaxreg._glm.penalties import Penalty
from jaxreg._glm.polish import polish
from jaxreg._glm.problem import Problem
from jaxreg._glm.rounds import Rounds, run_rounds

# The solver has stalled when this many passes in a row fail to halve the block's least error.
_MOST_STALLED_PASSES = 4


class Block(NamedTuple):
    """The state of the loop over passes. When it ends, it describes `rounds.iterate.coef`.

    Attributes:
        error: Each lane's certificate: its violation, or its relative gap if that is larger.
        excess: Each lane's half mean deviance.
        polished_gap: The gap that the polish left in a lane; NaN if the lane has moved since.
        has_no_minimum: Which lanes the polish found to fall for ever.
        least_error: The least that the sum of the lanes' errors has been.
    """

    rounds: Rounds
    error: Array
    excess: Array
    polished_gap: Array
    has_no_minimum: Array
    least_error: Array
    n_stalled_passes: Array
    is_finished: Array


def solve_block(
    problem: Problem,
    penalty: Penalty,
    start: Rounds,
    null_excess: Array,
    is_null: Array,
    tol: Array,
    max_iter: Array,
) -> Block:
    """Solve from `start.iterate.coef`. For the null model, all the lanes are alike."""
    lanes = jnp.arange(start.iterate.error.size, dtype=jnp.int32)[None, None]

    def one_pass(block: Block) -> Block:
        # A lane with no minimum is left where it is.
        lane_tol = working_tol(penalty, block.rounds, is_null, tol)
        lane_tol = jnp.where(block.has_no_minimum, jnp.inf, lane_tol)
        rounds = run_rounds(problem, penalty, block.rounds, is_null, lane_tol, max_iter)
        coef, excess = rounds.iterate.coef, problem.excess(rounds.iterate.eta)
        size = objective_size(problem, penalty, rounds, excess, jnp.where(is_null, 0, null_excess))
        gap, in_doubt = estimate_gap(problem, penalty, rounds, size, tol)
        has_moved = lane_sum(jnp.abs(coef - block.rounds.iterate.coef)) > 0
        polished_gap = jnp.where(has_moved, jnp.nan, block.polished_gap)
        is_polished = ~jnp.isnan(polished_gap)
        gap = jnp.where(is_polished, polished_gap / nonzero_or_one(size), gap)
        if problem.loss.family != CUSTOM:  # A deviance cannot fall below zero.
            gap = jnp.fmin(gap, (excess + penalty.value(coef)) / nonzero_or_one(size))
        error = jnp.maximum(rounds.iterate.error, gap)

        in_doubt |= _may_have_no_minimum(problem, penalty, is_null)
        needs_polish = ((error > tol) | in_doubt & ~is_polished) & ~block.has_no_minimum
        needs_polish &= ~is_null | (lanes == 0)
        total_error = jnp.where(needs_polish, error, 0).sum()
        has_progressed = total_error < block.least_error / 2
        n_stalled_passes = jnp.where(has_progressed, 0, block.n_stalled_passes + 1)
        can_go_on = (
            (rounds.n_steps < max_iter)
            & (n_stalled_passes < _MOST_STALLED_PASSES)
            & rounds.is_convex
        )
        needs_polish &= can_go_on
        assessed = block._replace(
            rounds=rounds,
            error=error,
            excess=excess,
            polished_gap=polished_gap,
            least_error=jnp.minimum(total_error, block.least_error),
            n_stalled_passes=n_stalled_passes,
            is_finished=~needs_polish.any(),
        )
        return _polish_lanes(problem, penalty, assessed, needs_polish, size, is_null, tol, max_iter)

    blank = jnp.full_like(start.iterate.error, jnp.nan)
    first = Block(
        rounds=start,
        error=blank,
        excess=blank,
        polished_gap=blank,
        has_no_minimum=jnp.zeros(blank.shape, bool),
        least_error=jnp.full((), jnp.inf, blank.dtype),
        n_stalled_passes=jnp.zeros((), jnp.int32),
        is_finished=jnp.asarray(False),
    )
    block = lax.while_loop(lambda block: ~block.is_finished, one_pass, first)
    if problem.loss.family != CUSTOM:
        return block
    convex = block.rounds.is_convex & _is_convex_at(problem, block.rounds.iterate.eta)
    return block._replace(rounds=block.rounds._replace(is_convex=convex))


def _may_have_no_minimum(problem: Problem, penalty: Penalty, is_null: Array) -> Array:
    """Only the polish can tell separated classes from solved ones, so it sees every such lane."""
    if problem.loss.is_quadratic:
        return jnp.asarray(False)
    is_unpenalised = penalty.is_unpenalised() & (problem.squares > 0)
    # The null model answers for the columns that no λ penalises. A built-in family's intercept is
    # finite if every class occurs.
    counts = (is_null | (problem.penalty.l1 > 0)) & is_unpenalised
    return lane_max(counts if problem.loss.family == CUSTOM else counts[1:])


def _is_convex_at(problem: Problem, eta: Array) -> Array:
    def in_lane(eta: Array) -> Array:
        return is_convex(problem.weights * problem.loss.curvature(eta[..., None], problem.y))

    return jax.vmap(in_lane, 2)(eta).all()


class _Polishing(NamedTuple):
    coef: Array
    gap: Array
    has_no_minimum: Array
    pending: Array
    n_steps: Array


def _polish_lanes(
    problem: Problem,
    penalty: Penalty,
    block: Block,
    pending: Array,
    size: Array,
    is_null: Array,
    tol: Array,
    max_iter: Array,
) -> Block:
    rounds, lanes = block.rounds, jnp.arange(pending.size, dtype=jnp.int32)[None, None]

    def polish_next(state: _Polishing) -> _Polishing:
        lane = lax.argmax(state.pending.ravel(), 0, jnp.int32)
        coef, steps_left = state.coef[..., lane, None], max_iter - rounds.n_steps
        found = polish(problem, penalty.in_lane(lane), coef, size[0, 0, lane], tol, steps_left)
        here = is_null | (lanes == lane)
        return _Polishing(
            coef=jnp.where(here, found.coef, state.coef),
            gap=jnp.where(here, jnp.where(jnp.isnan(found.gap), jnp.inf, found.gap), state.gap),
            has_no_minimum=state.has_no_minimum | here & found.has_no_minimum,
            pending=state.pending & ~here,
            n_steps=jnp.maximum(state.n_steps, rounds.n_steps + found.n_steps),
        )

    start = _Polishing(
        rounds.iterate.coef, block.polished_gap, block.has_no_minimum, pending, rounds.n_steps
    )
    end = lax.while_loop(lambda state: state.pending.any(), polish_next, start)
    rounds = rounds._replace(iterate=rounds.iterate._replace(coef=end.coef), n_steps=end.n_steps)
    return block._replace(rounds=rounds, polished_gap=end.gap, has_no_minimum=end.has_no_minimum)
