"""Solve with the objective's Hessian on the free coefficients, without forming it.

Source: Hestenes and Stiefel (1952), with Jacobi's preconditioner.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.linalg import epsilon, nonzero_or_one
from jaxreg._families.curvature import Curvature
from jaxreg._prox.lanes import reduce_lanes
from jaxreg._prox.penalties import Penalty
from jaxreg._prox.problem import Problem

# In exact arithmetic one step for each unknown would do. Collinear columns need several.
_STEPS_PER_UNKNOWN = 10
_MOST_STEPS = 5000


class Hessian(NamedTuple):
    """A Hessian in each lane.

    Attributes:
        times_on: Given the free entries, its product with a step that moves only those.
        diagonal: Roughly its diagonal. It is alike for all classes, and positive.
    """

    times_on: Callable[[Array], Callable[[Array], Array]]
    diagonal: Array


def exact_hessian(problem: Problem, penalty: Penalty, coef: Array, curvature: Curvature) -> Hessian:
    """The Hessian of loss plus penalty at `coef`, where the loss has this curvature in η."""

    def times_on(free: Array) -> Callable[[Array], Array]:
        design = problem.design_on(free)

        def times(step: Array) -> Array:
            of_loss = design.transposed_times(curvature.times(design.times(step)))
            return of_loss + jax.jvp(penalty.gradient, (coef,), (step,))[1]

        return times

    of_loss = problem.design.size_by_column(curvature.diagonal.mean(axis=1, keepdims=True), 2)
    diagonal = nonzero_or_one(of_loss + penalty.curvature(coef))
    return Hessian(times_on, jnp.broadcast_to(diagonal, coef[:, :1].shape))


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

    def measure(residual: Array, solution: Array) -> tuple[Array, Array]:
        size, most_left, too_far = reduce_lanes(
            sums=[residual * (residual * inverse)],
            maxima=[
                jnp.where(free, jnp.abs(residual) - noise, 0),
                is_too_far(solution).astype(rhs.dtype),
            ],
        )
        return size, (most_left > 0) & (too_far == 0)

    n_unknowns = free.sum(axis=(0, 1), keepdims=True, dtype=jnp.int32)
    most_steps = jnp.minimum(_STEPS_PER_UNKNOWN * (n_unknowns + 2), _MOST_STEPS)
    first_size, is_unsolved = measure(rhs, jnp.zeros_like(rhs))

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
        size, goes_on = measure(residual, solution)
        direction = residual * inverse + jnp.where(moves, size / search.size, 0) * search.direction
        goes_on &= moves & (size > rtol**2 * first_size) & (search.n_steps < most_steps)
        return _Search(solution, residual, direction, size, goes_on, search.n_steps + 1)

    zero = jnp.zeros((), jnp.int32)
    start = _Search(jnp.zeros_like(rhs), rhs, rhs * inverse, first_size, is_unsolved, zero)
    end = lax.while_loop(lambda search: search.is_running.any(), step, start)
    return end.solution, jnp.sqrt(end.size / nonzero_or_one(first_size))
