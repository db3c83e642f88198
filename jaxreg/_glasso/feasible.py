"""Points of the dual's domain: positive definite matrices W in the box, or near it.

If no positive definite W is at hand, the ascent starts from W + sI and lowers the shift s to zero,
as in the first phase of a barrier method (Boyd and Vandenberghe, 2004, section 11.4).
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.linalg import epsilon
from jaxreg._glasso.problem import GraphProblem, into_box, inverse_and_log_det, on_diagonal

# The first shift to try, about √ε in float32, and how much larger each later one is.
_FIRST_SHIFT, _SHIFT_GROWTH = 3e-4, 8


class DualPoint(NamedTuple):
    """W = C + offset + shift·I. Its inverse and log determinant are NaN unless it is definite."""

    offset: Array
    shift: Array
    inverse: Array
    log_det: Array


class _StartSearch(NamedTuple):
    """The last point tried, and the offset, shift and margin to try next if that was not safe."""

    point: DualPoint
    is_safe: Array
    offset: Array
    shift: Array
    margin: Array
    later_shift: Array


def dual_point(problem: GraphProblem, offset: Array, shift: Array) -> DualPoint:
    """The point with this shift, and this offset clipped to the box."""
    offset = into_box(offset, problem.penalty)
    matrix = problem.corr + offset + jnp.where(on_diagonal(offset), shift, 0)
    return DualPoint(offset, shift, *inverse_and_log_det(matrix))


def feasible_start(problem: GraphProblem, guess: Array) -> DualPoint:
    """The first of these points that is safely positive definite.

    1. The offset `guess`.
    2. DCD + I − D², where 1 − D² is the fraction by which the box lets each variable's correlations
       shrink. If C is positive semidefinite, the conditional variances are at least that fraction.
    3. The same, with growing shifts, which serve for any C.

    A point is safe if its conditional variances 1/Θᵢᵢ reach a margin that is above rounding. For
    the guess that is half of what the second point promises, and otherwise half of the shift.
    """
    size = jnp.where(on_diagonal(guess), 0, jnp.abs(problem.corr))
    fraction = jnp.where(size > problem.penalty, problem.penalty / size, 1).min(axis=1)
    kept = jnp.sqrt(1 - fraction)
    shrunk = (1 - kept[:, None] * kept[None, :]) * -problem.corr

    def try_next(search: _StartSearch) -> _StartSearch:
        point = dual_point(problem, search.offset, search.shift)
        margin = jnp.maximum(search.margin, 32 * epsilon(guess))
        return _StartSearch(
            point=point,
            is_safe=(jnp.diagonal(point.inverse) * margin <= 1).all(),
            offset=shrunk,
            shift=search.later_shift,
            margin=jnp.full_like(margin, search.later_shift / 2),
            later_shift=jnp.maximum(_SHIFT_GROWTH * search.later_shift, _FIRST_SHIFT),
        )

    def unfinished(search: _StartSearch) -> Array:
        return ~search.is_safe & (search.shift < jnp.inf)

    zero = jnp.zeros((), guess.dtype)
    untried = DualPoint(guess, zero, guess, zero)
    first = _StartSearch(untried, jnp.asarray(False), guess, zero, fraction / 2, later_shift=zero)
    return lax.while_loop(unfinished, try_next, first).point
