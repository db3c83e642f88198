"""Solve with the objective's Hessian on the free coefficients, without forming it.

Source: Hestenes and Stiefel (1952), with Jacobi's preconditioner.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.linalg import nonzero_or_one
from jaxreg._glm.lanes import lane_sum
from jaxreg._glm.penalties import Penalty
from jaxreg._glm.problem import Problem

# In exact arithmetic one step for each unknown would do. Collinear columns need several.
_STEPS_PER_UNKNOWN = 10
_MOST_STEPS = 5000


class Hessian(NamedTuple):
    """A Hessian in each lane: its product with a step, and roughly its diagonal."""

    times: Callable[[Array], Array]
    diagonal: Array


def exact_hessian(
    problem: Problem, penalty: Penalty, coef: Array, eta: Array, damping: Array | float = 0.0
) -> Hessian:
    """The Hessian of loss plus penalty at `coef`, with `damping` added to each row's curvature."""
    _, row_curvature = jax.linearize(problem.slope, eta)

    def times(step: Array) -> Array:
        moved = problem.design.times(step)
        by_row = row_curvature(moved) + damping * problem.weights * moved
        return (
            problem.design.transposed_times(by_row) + jax.jvp(penalty.gradient, (coef,), (step,))[1]
        )

    first_response = jnp.zeros_like(eta).at[:, 0].set(1)
    typical = lane_sum(first_response * row_curvature(first_response)) + damping
    diagonal = problem.squares * jnp.where(typical > 0, typical, 1)
    if penalty.l2 is not None:
        diagonal += penalty.l2
    return Hessian(times, nonzero_or_one(diagonal))


class _Search(NamedTuple):
    solution: Array
    residual: Array
    direction: Array
    size: Array  # The residual's squared norm, in the preconditioner's metric.
    is_running: Array
    n_steps: Array


def solve_on(
    free: Array,
    hessian: Hessian,
    rhs: Array,
    rtol: float,
    noise: Array | float = 0.0,
    has_gone_too_far: Callable[[Array], Array] | None = None,
) -> tuple[Array, Array]:
    """Solve on the `free` entries of each lane. Also return the relative residual that is left.

    A lane stops when its residual has fallen by `rtol`, or to `noise` in each entry, or when the
    caller finds that its solution has gone too far.
    """
    inverse = jnp.where(free, 1 / hessian.diagonal, 0)
    first_size = lane_sum(rhs * rhs * inverse)
    goal = jnp.maximum(rtol**2 * first_size, noise**2 * lane_sum(inverse))
    n_unknowns = lane_sum(free.astype(rhs.dtype)).max()
    most_steps = jnp.minimum(_STEPS_PER_UNKNOWN * (n_unknowns + 2), _MOST_STEPS)

    def step(search: _Search) -> _Search:
        product = hessian.times(search.direction)
        curvature = lane_sum(search.direction * product)
        moves = search.is_running & (curvature > 0)
        length = jnp.where(moves, search.size / curvature, 0)
        solution = search.solution + length * search.direction
        residual = search.residual - length * product
        size = lane_sum(residual * residual * inverse)
        direction = residual * inverse + jnp.where(moves, size / search.size, 0) * search.direction
        is_running = moves & (size > goal)
        if has_gone_too_far is not None:
            is_running &= ~has_gone_too_far(solution)
        return _Search(solution, residual, direction, size, is_running, search.n_steps + 1)

    def unfinished(search: _Search) -> Array:
        return search.is_running.any() & (search.n_steps < most_steps)

    zero = jnp.zeros((), rhs.dtype)
    start = _Search(jnp.zeros_like(rhs), rhs, rhs * inverse, first_size, first_size > goal, zero)
    end = lax.while_loop(unfinished, step, start)
    return end.solution, jnp.sqrt(end.size / nonzero_or_one(first_size))
