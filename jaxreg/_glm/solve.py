"""Solve a path of penalties: first the null model, then blocks of λ from the largest down.

Each block starts from a linear prediction in log λ. The null model goes through the same loop, so
that a program holds one copy of the solver.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.batching import map_lanes
from jaxreg._glm.block import solve_block
from jaxreg._glm.grid import Grid
from jaxreg._glm.newton import Iterate
from jaxreg._glm.penalties import Penalty
from jaxreg._glm.problem import Problem
from jaxreg._glm.rounds import Rounds, empty_workspace
from jaxreg._glm.yardstick import Yardstick, default_tol

DEFAULT_MAX_ITER = 1000
# Eight lanes cost about twice as much as one. Four or sixteen make a slower path.
_LANES = 8
# Strengths that hold a coefficient at zero, and that do not overflow in float32.
_HUGE_L1, _HUGE_L2 = 1e30, 1e15
# Penalties closer than this in log λ say too little about the path's direction.
_LEAST_GAP = 1e-3


class Solution(NamedTuple):
    """A solved path. The last axis of `coef`, and the only one of the next six, is over λ.

    Attributes:
        coef: Shape (p, K, m).
        excess: Half the mean deviance.
        has_no_minimum: Whether the objective falls for ever.
        is_convex: Whether no negative curvature was seen.
        is_finite: Whether the loss and its slope are finite.
        null_coef: The null model, shape (p, K, 1).
    """

    coef: Array
    excess: Array
    error: Array
    n_iter: Array
    has_no_minimum: Array
    is_convex: Array
    is_finite: Array
    null_coef: Array
    lam_max: Array
    null_has_no_minimum: Array
    null_is_convex: Array
    null_is_finite: Array


def null_penalty(problem: Problem) -> Penalty:
    """The penalty that leaves only the intercept, and any columns of weight 0, free to move."""
    return problem.penalty.scaled(*_null_strengths(problem))


def _null_strengths(problem: Problem) -> tuple[Array, Array]:
    # With a ridge part, columns of weight 0 may separate the classes although every λ has a fit.
    ridge = 0.0 if problem.loss.is_quadratic else _HUGE_L2
    one = jnp.ones((1, 1, 1), problem.y.dtype)
    return _HUGE_L1 * one, jnp.where(problem.l1_ratio < 1, ridge * one, 0)


@jax.custom_batching.custom_vmap
def solve_path(problem: Problem, grid: Grid, tol: Array, max_iter: Array) -> Solution:
    """Solve at each penalty of the grid. It must not be differentiated."""
    return _solve(problem, grid, tol, max_iter)


@solve_path.def_vmap
def _solve_lanes(n_lanes: int, batched: list[Any], *args: Any) -> tuple[Solution, Solution]:
    """Lanes that differ only in λ are one longer path. On a CPU, others run in turn."""
    problem, grid, tol, max_iter = args
    others = jax.tree.leaves([batched[0], batched[2:]])
    if n_lanes == 0 or any(others) or grid.is_relative:
        solution = map_lanes(_solve, n_lanes, batched, *args, on_cpu=solve_path)
        return solution, jax.tree.map(lambda _: True, solution)
    path = solve_path(problem, replace(grid, values=grid.values.ravel()), tol, max_iter)
    by_lam = Solution._fields[: Solution._fields.index("null_coef")]

    def split(array: Array) -> Array:
        return jnp.moveaxis(array.reshape(*array.shape[:-1], *grid.values.shape), -2, 0)

    solution = path._replace(**{name: split(getattr(path, name)) for name in by_lam})
    return solution, Solution._make(name in by_lam for name in Solution._fields)


class _Carry(NamedTuple):
    rounds: Rounds
    log_lams: Array
    null_excess: Array
    null_has_no_minimum: Array


def _solve(problem: Problem, grid: Grid, tol: Array, max_iter: Array) -> Solution:
    m = len(grid.values)
    n_lanes = min(max(m, 1), _LANES)
    n_blocks = -(-m // n_lanes)
    # The null model takes the first block, and the least penalty fills up the last.
    if m > 1 and not grid.is_relative:
        order = jnp.argsort(-grid.values)
        falling, places = (
            grid.values[order],
            jnp.zeros_like(order).at[order].set(jnp.arange(m, dtype=order.dtype)),
        )
    else:
        falling, places = grid.values, None
    padding = (n_lanes, n_blocks * n_lanes - m)
    blocks = jnp.pad(falling, padding, mode="edge" if m else "constant").reshape(-1, 1, 1, n_lanes)

    def next_block(carry: _Carry, inputs: tuple[Array, Array]) -> tuple[_Carry, Any]:
        values, is_null = inputs
        previous = carry.rounds
        lams = replace(grid, values=values).penalties(previous.yardstick.lam_max, problem.l1_ratio)
        strengths = (lams * problem.l1_ratio, lams * (1 - problem.l1_ratio))
        pairs = zip(_null_strengths(problem), strengths, strict=True)
        penalty = problem.penalty.scaled(*(jnp.where(is_null, a, b) for a, b in pairs))
        log_lams = jnp.log(lams + jnp.finfo(lams.dtype).tiny)
        coef = _predict(problem.penalty, previous.iterate.coef, carry.log_lams, log_lams)
        start = previous._replace(
            iterate=previous.iterate._replace(coef=coef), n_steps=jnp.zeros((), jnp.int32)
        )
        # λmax and the yardstick must not depend on how roughly the user wants the path.
        block_tol = jnp.where(is_null, default_tol(tol), tol)
        most = jnp.where(
            is_null, DEFAULT_MAX_ITER, jnp.where(carry.null_has_no_minimum, 0, max_iter)
        )
        block = solve_block(problem, penalty, start, carry.null_excess, is_null, block_tol, most)
        rounds = block.rounds
        has_no_minimum = block.has_no_minimum | carry.null_has_no_minimum
        is_finite = jnp.isfinite(block.excess) & jnp.isfinite(rounds.iterate.error)
        by_lane = [block.excess, block.error, rounds.n_steps]
        by_lane += [has_no_minimum, rounds.is_convex, is_finite]
        # As one array, these cost a few kernels in place of a few each.
        report = jnp.concatenate(
            [jnp.broadcast_to(a, lams.shape).astype(tol.dtype) for a in by_lane]
        )
        carry = _Carry(
            rounds=rounds,
            log_lams=log_lams,
            null_excess=jnp.where(is_null, block.excess, carry.null_excess),
            null_has_no_minimum=jnp.where(
                is_null, has_no_minimum[0, 0, 0], carry.null_has_no_minimum
            ),
        )
        return carry, (rounds.iterate.coef, report)

    is_null = jnp.arange(n_blocks + 1) == 0
    end, (coef, reports) = lax.scan(next_block, _first_carry(problem, n_lanes), (blocks, is_null))

    def along_path(array: Array) -> Array:
        joined = jnp.moveaxis(array[1:], 0, 2).reshape(*array.shape[1:3], n_blocks * n_lanes)
        return joined[..., :m] if places is None else joined[..., places]

    excess, error, n_steps, has_no_minimum, is_convex, is_finite = along_path(reports)[:, 0]
    *_, null_is_convex, null_is_finite = reports[0, :, 0, 0]
    return Solution(
        coef=along_path(coef),
        excess=excess,
        error=error,
        n_iter=n_steps.astype(jnp.int32),
        has_no_minimum=has_no_minimum > 0,
        is_convex=is_convex > 0,
        is_finite=is_finite > 0,
        null_coef=coef[0, ..., :1],
        lam_max=end.rounds.yardstick.lam_max,
        null_has_no_minimum=end.null_has_no_minimum,
        null_is_convex=null_is_convex > 0,
        null_is_finite=null_is_finite > 0,
    )


def _first_carry(problem: Problem, n_lanes: int) -> _Carry:
    (n, K, _), p, dtype = problem.y.shape, len(problem.squares), problem.y.dtype
    coef = jnp.broadcast_to(problem.first_coef(), (p, K, n_lanes))
    by_lane, unknown = jnp.zeros((1, 1, n_lanes), dtype), jnp.zeros((1, 1, 1), dtype)
    zero, no = jnp.zeros((), jnp.int32), jnp.asarray(False)
    rounds = Rounds(
        iterate=Iterate(coef, jnp.zeros((n, K, n_lanes), dtype), coef, by_lane),
        violation=jnp.zeros((p, 1, n_lanes), dtype),
        yardstick=Yardstick(unknown, unknown, jnp.zeros((p, 1, 1), dtype)),
        workspace=empty_workspace(problem),
        n_steps=zero,
        n_fista_steps=zero,
        n_rounds=zero,
        is_convex=~no,
        is_finished=no,
    )
    return _Carry(rounds, by_lane, by_lane, no)


def _predict(penalty: Penalty, coef: Array, old_logs: Array, new_logs: Array) -> Array:
    """Extend the line through the last two solutions, and stop each group at zero."""
    if coef.shape[-1] == 1:
        return coef
    last, before = coef[..., -1:], coef[..., -2:-1]
    gap = jnp.maximum(old_logs[..., -2:-1] - old_logs[..., -1:], _LEAST_GAP)
    n_gaps = jnp.clip((old_logs[..., -1:] - new_logs) / gap, 0, _LANES)
    guess = last + n_gaps * (last - before)
    keeps_direction = (penalty.group_sum(guess * last) > 0) | (penalty.l1 == 0)
    return penalty.clip(jnp.where(keeps_direction, guess, 0))
