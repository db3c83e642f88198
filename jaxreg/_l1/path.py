"""Solve at a list of penalties: find first answers, certify them, and refine those that fail.

First answers come from the homotopy for the lasso, and from Newton's method for the elastic net.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.batching import Lanes, map_lanes
from jaxreg._core.loops import unless
from jaxreg._core.platforms import precise
from jaxreg._core.results import result, static
from jaxreg._l1.active_set import ActiveSet, Refined
from jaxreg._l1.certificate import Certificate
from jaxreg._l1.continuation import newton_path
from jaxreg._l1.homotopy import walk
from jaxreg._l1.indexing import entry, with_entry
from jaxreg._l1.path_rules import AtPenalties
from jaxreg._l1.problem import MAX_NEWTON_STEPS, LassoProblem, Solution, most_knots


@result
class Task:
    """What all the penalties of a path share. `solve_path` describes the fields."""

    problem: LassoProblem
    certificate: Certificate
    tol: Array
    max_iter: Array
    fallback: bool = static()

    @property
    def for_first_answers(self) -> "Task":
        """The task without what only refining needs."""
        return replace(self, certificate=self.certificate.for_first_answers(self.problem))


class Penalties(NamedTuple):
    """One entry for each point of a path. `solve_path` describes the fields."""

    l1: Array
    l2: Array | None
    is_lasso: Array | None


@jax.custom_batching.custom_vmap
def solve_penalties(task: Task, penalties: Penalties) -> Solution:
    """The solutions, with no derivative."""
    path = _first_answers(task.for_first_answers, penalties)
    return _refined(task, penalties, path) if task.fallback else path


@solve_penalties.def_vmap
def _over_lanes(
    n_lanes: int, batched: list[Any], task: Task, penalties: Penalties
) -> tuple[Solution, Solution]:
    """Lanes that differ only in their penalties are one longer path."""
    if n_lanes == 0 or any(jax.tree.leaves(batched[0])):
        solution = _solve_each_lane(n_lanes, batched, task, penalties)
    else:
        shape = (n_lanes, penalties.l1.shape[-1])
        merged = jax.tree.map(lambda x: jnp.broadcast_to(x, shape).ravel(), penalties)
        path = solve_penalties(task, merged)
        solution = jax.tree.map(lambda x: x.reshape(shape + x.shape[1:]), path)
    return solution, jax.tree.map(lambda _: True, solution)


def _solve_each_lane(
    n_lanes: int, batched: list[Any], task: Task, penalties: Penalties
) -> Solution:
    """First answers need no rows, so many lanes fit in the cache. Few lanes need refining."""
    flags = [batched[0].for_first_answers, batched[1]]
    paths = map_lanes(_first_answers, Lanes((task.for_first_answers, penalties), flags))
    if not task.fallback or n_lanes == 0:
        return paths

    def refine() -> Solution:
        flags = [*batched, jax.tree.map(lambda _: True, paths)]
        return map_lanes(_refined, Lanes((task, penalties, paths), flags), on_cpu=_refined)

    return unless((paths.error <= task.tol.reshape(-1, 1)).all(), refine, paths)


def knot_budget(problem: LassoProblem, max_iter: Array) -> Array:
    """The most knots to pass. A path that goes in circles must leave some steps for refining."""
    enough = most_knots(problem.quadratic.max_active)
    return jnp.clip(enough, max_iter - MAX_NEWTON_STEPS, max_iter)


@jax.jit
@precise
def _first_answers(task: Task, penalties: Penalties) -> Solution:
    problem, (l1, l2, is_lasso) = task.problem, penalties
    coef, n_iter = jnp.zeros((len(l1), len(problem.target)), l1.dtype), jnp.zeros(len(l1), "int32")
    if l2 is None or is_lasso is not None:
        lams = l1 if is_lasso is None else jnp.where(is_lasso, l1, jnp.finfo(l1.dtype).max)
        no_ridge, max_knots = jnp.zeros((), l1.dtype), knot_budget(problem, task.max_iter)
        points, _ = walk(problem, no_ridge, AtPenalties(lams=lams), max_knots)
        coef, n_iter = points.coef, points.n_knots
    if l2 is not None:
        wanted = jnp.ones(len(l1), bool) if is_lasso is None else ~is_lasso
        # Newton's method takes few steps or none that help, so it leaves the rest for refining.
        spare = task.max_iter - most_knots(problem.quadratic.max_active)
        max_steps = jnp.clip(MAX_NEWTON_STEPS, spare, task.max_iter)
        coef, n_iter = newton_path(problem, l1, l2, wanted, coef, n_iter, task.tol, max_steps)

    def first_error(coef: Array, l1: Array, l2: Array | None) -> Array:
        return task.certificate.first_error(
            problem, task.certificate.evaluate(problem, coef, l1, l2)
        )

    return Solution(coef=coef, error=jax.vmap(first_error)(coef, l1, l2), n_iter=n_iter)


class _Refining(NamedTuple):
    """The state of `_refined`: the path, its points still to refine, and the last one refined."""

    path: Solution
    waiting: Array
    last: Array


@jax.jit
@precise
def _refined(task: Task, penalties: Penalties, path: Solution) -> Solution:
    """Refine each point that fails its certificate, the largest penalty first.

    As a loop and not a branch, this costs nothing under vmap when no lane needs it.
    """
    l1, l2, _ = penalties
    max_knots = knot_budget(task.problem, task.max_iter)

    def refine_next(now: _Refining) -> _Refining:
        i = lax.argmax(jnp.where(now.waiting, l1, -1), 0, jnp.int32)
        first = jax.tree.map(lambda x: entry(x, i), now.path)
        # If the homotopy never reached this point, the one before it is the better start.
        start = entry(
            now.path.coef, jnp.where((first.n_iter >= max_knots) & (now.last >= 0), now.last, i)
        )
        ridge = None if l2 is None else entry(l2, i)
        method = ActiveSet(task.problem, task.certificate, ridge, None, task.tol)
        better, _ = method.refine(Refined(first, entry(l1, i)), start, task.max_iter)
        path = jax.tree.map(lambda x, row: with_entry(x, row, i), now.path, better)
        return _Refining(path, now.waiting & (jnp.arange(len(l1), dtype=jnp.int32) != i), i)

    first = _Refining(path, path.error > task.tol, jnp.asarray(-1, jnp.int32))
    return lax.while_loop(lambda now: now.waiting.any(), refine_next, first).path
