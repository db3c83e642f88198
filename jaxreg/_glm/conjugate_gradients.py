"""Solve with the objective's Hessian on the free coefficients, without forming it.

Source: Hestenes and Stiefel (1952), with Jacobi's preconditioner.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.linalg import epsilon, nonzero_or_one
from jaxreg._glm.designs import Design
from jaxreg._glm.lanes import reduce_lanes
from jaxreg._glm.penalties import Penalty
from jaxreg._glm.problem import Problem

# In exact arithmetic one step for each unknown would do. Collinear columns need several.
_STEPS_PER_UNKNOWN = 10
_MOST_STEPS = 5000
# Summing a gradient costs about this many rounding units of a row's mean slope.
_SUM_ROUNDING = 2


class Hessian(NamedTuple):
    """A Hessian in each lane.

    Attributes:
        times_on: Given the free entries, its product with a step that moves only those.
        diagonal: Roughly its diagonal.
        noise: The rounding error of a gradient at the same point.
    """

    times_on: Callable[[Array], Callable[[Array], Array]]
    diagonal: Array
    noise: Array


def exact_hessian(
    problem: Problem, penalty: Penalty, coef: Array, eta: Array, damping: Array | float = 0.0
) -> Hessian:
    """The Hessian of loss plus penalty at `coef`, with `damping` added to each row's curvature."""
    slope, row_curvature = jax.linearize(problem.slope, eta)

    def times(design: Design, step: Array) -> Array:
        moved = design.times(step)
        by_row = row_curvature(moved) + damping * problem.weights * moved
        return design.transposed_times(by_row) + jax.jvp(penalty.gradient, (coef,), (step,))[1]

    def times_on(free: Array) -> Callable[[Array], Array]:
        return functools.partial(times, problem.design.only(free))

    is_first = lax.broadcasted_iota(jnp.int32, eta.shape, 1) == 0
    curvature = jnp.where(is_first, row_curvature(is_first.astype(eta.dtype)), 0)
    typical, total_slope = reduce_lanes(sums=[curvature, jnp.abs(slope)])
    noise = _SUM_ROUNDING * epsilon(eta) * total_slope
    typical += damping
    diagonal = problem.squares * jnp.where(typical > 0, typical, 1)
    return Hessian(times_on, nonzero_or_one(diagonal + penalty.curvature(coef)), noise)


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
    is_too_far: Callable[[Array], Array] = jnp.isnan,
) -> tuple[Array, Array]:
    """Solve on the `free` entries of each lane. Also return the relative residual that is left.

    A lane stops when its residual has fallen by `rtol`, or to `noise` in each entry, or when an
    entry of its solution `is_too_far`.
    """
    times, inverse = hessian.times_on(free), jnp.where(free, 1 / hessian.diagonal, 0)
    first_size, total_inverse, n_unknowns = reduce_lanes(
        sums=[rhs * rhs * inverse, inverse, free.astype(jnp.int32)]
    )
    goal = jnp.maximum(rtol**2 * first_size, noise**2 * total_inverse)
    most_steps = jnp.minimum(_STEPS_PER_UNKNOWN * (n_unknowns + 2), _MOST_STEPS)

    def step(search: _Search) -> _Search:
        product = times(search.direction)
        curvature, on_diagonal = reduce_lanes(
            sums=[search.direction * product, search.direction**2 * hessian.diagonal]
        )
        # A flat direction must be followed, even if rounding makes its curvature negative.
        curvature = jnp.maximum(curvature, epsilon(rhs) * on_diagonal)
        moves = search.is_running & (curvature > 0)
        length = jnp.where(moves, search.size / curvature, 0)
        solution = search.solution + length * search.direction
        residual = search.residual - length * product
        size, has_gone_too_far = reduce_lanes(
            sums=[residual * residual * inverse], maxima=[is_too_far(solution)]
        )
        direction = residual * inverse + jnp.where(moves, size / search.size, 0) * search.direction
        is_running = moves & (size > goal) & ~has_gone_too_far & (search.n_steps < most_steps)
        return _Search(solution, residual, direction, size, is_running, search.n_steps + 1)

    zero = jnp.zeros((), jnp.int32)
    start = _Search(jnp.zeros_like(rhs), rhs, rhs * inverse, first_size, first_size > goal, zero)
    end = lax.while_loop(lambda search: search.is_running.any(), step, start)
    return end.solution, jnp.sqrt(end.size / nonzero_or_one(first_size))
