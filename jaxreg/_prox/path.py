"""Solve a path of penalties: first the null model, then batches of λ from the largest down.

Each batch starts from a linear prediction in log λ. The null model goes through the same loop, so
that a program holds one copy of the solver.
"""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.accuracy import default_tol
from jaxreg._core.batching import Lanes, map_lanes
from jaxreg._core.derivatives import finite_or_zero
from jaxreg._core.platforms import precise
from jaxreg._data.grid import Grid
from jaxreg._prox.batch import Fits, solve_batch
from jaxreg._prox.certificate import Verdict
from jaxreg._prox.null_scale import NullScale
from jaxreg._prox.penalties import Penalty
from jaxreg._prox.problem import Problem
from jaxreg._prox.rounds import PenaltyBatch, Workspace, empty_workspace

DEFAULT_MAX_ITER = 1000
# Eight lanes cost about twice as much as one. Four or sixteen make a slower path.
_LANES = 8
# Strengths that hold a coefficient at zero, and that do not overflow in float32.
_HUGE_L1, _HUGE_L2 = 1e30, 1e15
# Penalties closer than this in log λ say too little about the path's direction.
_LEAST_GAP = 1e-3


class Path(NamedTuple):
    """The fits at a grid's penalties, the null model as one more fit, and the lasso's λmax."""

    fits: Fits
    null: Fits
    lam_max: Array


def null_penalty(problem: Problem) -> Penalty:
    """The penalty that leaves only the intercept, and any columns of weight 0, free to move."""
    penalty = problem.penalty.scaled(*_null_strengths(problem))
    # Its ridge part either holds a column at zero or frees it, with no slope in between.
    return replace(penalty, l2=lax.stop_gradient(penalty.l2))


def _null_strengths(problem: Problem) -> tuple[Array, Array]:
    # With a ridge part, columns of weight 0 may separate the classes although every λ has a fit.
    ridge = 0.0 if problem.family.is_quadratic else _HUGE_L2
    one = jnp.ones((1, 1, 1), problem.start.dtype)
    return _HUGE_L1 * one, jnp.where(problem.l1_ratio < 1, ridge * one, 0)


def proximal_path(
    problem: Problem, grid: Grid, tol: Array, max_iter: Array, *, fallback: bool = True
) -> Path:
    """Solve at each penalty of the grid, with no derivative. `solve_batch` describes `fallback`."""
    return _solver(fallback)(*lax.stop_gradient((problem, grid, tol, max_iter)))


@functools.cache
def _solver(fallback: bool) -> Callable[..., Path]:
    # The jit spares tracing the solver again for each route of the rule.
    solve = jax.jit(precise(functools.partial(_solve, fallback=fallback)), inline=True)
    solver = jax.custom_batching.custom_vmap(lambda *args: solve(*args))

    @solver.def_vmap
    def over_lanes(n_lanes: int, batched: list[Any], *args: Any) -> tuple[Path, Any]:
        """Copies that differ only in λ are one longer path. On a CPU, others run in turn."""
        problem, grid, tol, max_iter = args
        if n_lanes == 0 or any(jax.tree.leaves([batched[0], batched[2:]])) or grid.is_relative:
            paths = map_lanes(solve, Lanes(args, batched), on_cpu=solver)
            return paths, jax.tree.map(lambda _: True, paths)
        path = solver(problem, replace(grid, values=grid.values.ravel()), tol, max_iter)

        def split(array: Array) -> Array:
            return jnp.moveaxis(array.reshape(*array.shape[:-1], *grid.values.shape), -2, 0)

        is_split = jax.tree.map(lambda _: False, path)
        is_split = is_split._replace(fits=jax.tree.map(lambda _: True, path.fits))
        return path._replace(fits=jax.tree.map(split, path.fits)), is_split

    return solver


class _Last(NamedTuple):
    """What a batch passes on to the next. The null model's penalties count as λmax."""

    fits: Fits
    lams: Array
    scale: NullScale
    workspace: Workspace

    @property
    def lowest(self) -> Fits:
        """The fit at its least penalty. If that has no minimum, no smaller penalty has one."""
        return jax.tree.map(lambda array: array[..., -1:], self.fits)


def _solve(problem: Problem, grid: Grid, tol: Array, max_iter: Array, *, fallback: bool) -> Path:
    m = len(grid.values)
    n_lanes = min(max(m, 1), _LANES)
    n_batches = -(-m // n_lanes)
    order = None if m <= 1 or grid.is_relative else jnp.argsort(-grid.values)
    falling = grid.values if order is None else grid.values[order]
    # The null model takes the first batch, and the least penalty fills up the last.
    padding = (n_lanes, n_batches * n_lanes - m)
    batches = jnp.pad(falling, padding, mode="edge" if m else "constant").reshape(-1, 1, 1, n_lanes)

    def next_batch(last: _Last, inputs: tuple[Array, Array]) -> tuple[_Last, Fits]:
        values, is_null = inputs
        lams = replace(grid, values=values).penalties(last.scale.lam_max, problem.l1_ratio)
        batch = _penalty_batch(problem, last, lams, is_null, tol, max_iter)
        guess = _predict(problem.penalty, last, lams)
        fits, scale, workspace = solve_batch(
            batch, guess, last.lowest, last.scale, last.workspace, fallback
        )
        fits = fits._replace(has_no_minimum=fits.has_no_minimum | last.lowest.has_no_minimum)
        lams = jnp.where(is_null, scale.lam_max / problem.l1_ratio, lams)
        return _Last(fits, lams, scale, workspace), fits

    is_null = jnp.arange(n_batches + 1) == 0
    end, by_batch = lax.scan(next_batch, _before_null(problem, n_lanes), (batches, is_null))

    def along_path(array: Array) -> Array:
        joined = jnp.moveaxis(array[1:], 0, 2).reshape(*array.shape[1:3], n_batches * n_lanes)
        if order is None:
            return joined[..., :m]
        return joined[..., jnp.zeros_like(order).at[order].set(jnp.arange(m, dtype=order.dtype))]

    null = jax.tree.map(lambda array: array[0, ..., :1], by_batch)
    return Path(jax.tree.map(along_path, by_batch), null, end.scale.lam_max)


def _penalty_batch(
    problem: Problem, last: _Last, lams: Array, is_null: Array, tol: Array, max_iter: Array
) -> PenaltyBatch:
    strengths = (lams * problem.l1_ratio, lams * (1 - problem.l1_ratio))
    pairs = zip(_null_strengths(problem), strengths, strict=True)
    lowest, lowest_lam = last.lowest, last.lams[..., -1:]
    objective = lowest.verdict.half_deviance + problem.penalty_at(lowest_lam).value(lowest.coef)
    max_iter = jnp.where(lowest.has_no_minimum.any(), 0, max_iter)
    return PenaltyBatch(
        problem=problem,
        penalty=problem.penalty.scaled(*(jnp.where(is_null, a, b) for a, b in pairs)),
        is_null=is_null,
        # The optimum is concave in λ, and is not negative at 0.
        least_objective=finite_or_zero(objective) * jnp.fmin(lams / lowest_lam, 1),
        # λmax and the scale of errors must not depend on how roughly the user wants the path.
        tol=jnp.where(is_null, default_tol(tol), tol),
        max_iter=jnp.where(is_null, DEFAULT_MAX_ITER, max_iter),
    )


def _before_null(problem: Problem, n_lanes: int) -> _Last:
    first = problem.first_coef()
    unknown = jnp.zeros((1, 1, 1), first.dtype)
    zeros, no = jnp.zeros((1, 1, n_lanes), first.dtype), jnp.zeros((1, 1, n_lanes), bool)
    fits = Fits(first + zeros, Verdict(zeros, zeros, zeros, no), zeros.astype(jnp.int32), no, no)
    scale = NullScale(unknown, unknown, jnp.zeros_like(first[:, :1]), unknown)
    return _Last(fits, zeros, scale, empty_workspace(problem))


def _predict(penalty: Penalty, last: _Last, lams: Array) -> Array:
    """Extend the line through the last two solutions, and stop each group at zero."""
    if lams.shape[-1] == 1:
        return last.fits.coef
    newer, older = last.fits.coef[..., -1:], last.fits.coef[..., -2:-1]
    gap = jnp.fmax(jnp.log(last.lams[..., -2:-1] / last.lams[..., -1:]), _LEAST_GAP)
    n_gaps = jnp.fmin(jnp.fmax(jnp.log(last.lams[..., -1:] / lams) / gap, 0), _LANES)
    guess = newer + n_gaps * (newer - older)
    keeps_direction = (penalty.group_sum(guess * newer) > 0) | (penalty.l1 == 0)
    return penalty.clip(jnp.where(keeps_direction, guess, 0))
