"""Solve one block of lanes: rounds of proximal Newton steps, and a polish where it is needed."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxreg._glm.accuracy import estimate_gap, measure_sizes, working_tol
from jaxreg._glm.lanes import lane_max
from jaxreg._glm.losses import CUSTOM, is_convex
from jaxreg._glm.penalties import Penalty
from jaxreg._glm.polish import Polished, polish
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
        least_error: The least that the sum of the open lanes' violations has been.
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
    may_have_no_minimum = _may_have_no_minimum(problem, penalty, is_null)
    null_excess = jnp.where(is_null, 0, null_excess)

    def one_pass(block: Block) -> Block:
        # A lane with no minimum is left where it is.
        lane_tol = working_tol(penalty, block.rounds, is_null, tol)
        lane_tol = jnp.where(block.has_no_minimum, jnp.inf, lane_tol)
        rounds = run_rounds(problem, penalty, block.rounds, is_null, lane_tol, max_iter)
        coef, excess = rounds.iterate.coef, problem.excess(rounds.iterate.eta)
        sizes = measure_sizes(problem, penalty, rounds, excess, null_excess)
        gap, in_doubt = estimate_gap(problem, penalty, rounds, sizes, tol)
        is_polished = ~jnp.isnan(block.polished_gap) & ~lane_max(coef != block.rounds.iterate.coef)
        gap = jnp.where(is_polished, block.polished_gap, gap)
        if problem.loss.family != CUSTOM:  # A deviance cannot fall below zero.
            gap = jnp.fmin(gap, excess + sizes.penalty)
        error = jnp.maximum(rounds.iterate.error, gap / sizes.objective)

        is_open = (error > tol) | (in_doubt | may_have_no_minimum) & ~is_polished
        is_open &= ~block.has_no_minimum
        total_error = jnp.where(is_open, rounds.iterate.error, 0).sum()
        has_progressed = total_error < block.least_error / 2
        n_stalled_passes = jnp.where(has_progressed, 0, block.n_stalled_passes + 1)
        is_open &= (rounds.n_steps < max_iter) & (n_stalled_passes < _MOST_STALLED_PASSES)
        is_open &= rounds.is_convex
        unpolished = Polished(
            coef=coef,
            gap=jnp.where(is_polished, block.polished_gap, jnp.nan),
            n_idle_steps=jnp.zeros(error.shape, jnp.int32),
            n_receding_steps=jnp.zeros(error.shape, jnp.int32),
            is_solved=jnp.zeros(error.shape, bool),
            is_running=is_open,
            has_no_minimum=block.has_no_minimum,
            n_steps=rounds.n_steps,
        )
        polished = polish(problem, penalty, unpolished, sizes, tol, max_iter)
        iterate = rounds.iterate._replace(coef=polished.coef)
        return Block(
            rounds=rounds._replace(iterate=iterate, n_steps=polished.n_steps),
            error=error,
            excess=excess,
            polished_gap=polished.gap,
            has_no_minimum=polished.has_no_minimum,
            least_error=jnp.minimum(total_error, block.least_error),
            n_stalled_passes=n_stalled_passes,
            is_finished=~is_open.any(),
        )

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
