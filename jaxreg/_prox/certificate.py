"""Bound the distance from an answer's objective to the optimum's by a duality gap.

Nothing here knows how the answer was found. Any slopes u, one for each entry of η, give a lower
bound on the optimum, and the gap to it is a sum of Fenchel–Young gaps: the loss's between η and u,
and the penalty's between β and −Xᵀu. The loss's own slopes at the answer need two repairs first.

- An unpenalised column needs xᵀu = 0. So u follows a Newton step on such columns, to first order.
  That costs the step's squared length in the curvature, and is possible only if no row's η moves
  far. A point that waits on one far row, or that is on its way to infinity, fails here.
- A penalised column needs |xᵀu| within its threshold. So u shrinks by a small fraction.

For a user's loss the conjugate is unknown, and the same sums are only an estimate.

Sources: Boyd and Vandenberghe (2004), "Convex Optimization", section 5.5.1; Ndiaye, Fercoq,
Gramfort and Salmon (2017), "Gap safe screening rules for sparsity enforcing penalties".
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg._core.accuracy import GAP_PER_ERROR
from jaxreg._core.linalg import epsilon, nonzero_or_one
from jaxreg._families.curvature import Curvature
from jaxreg._prox.conjugate_gradients import Hessian, exact_hessian, solve_on
from jaxreg._prox.designs import Sparse
from jaxreg._prox.lanes import lane_any, lane_peak, lane_sum, reduce_lanes, row_sum
from jaxreg._prox.null_scale import NullScale
from jaxreg._prox.penalties import Penalty
from jaxreg._prox.problem import Point, Problem

# The quick gap grows with the violation and the true one with its square, so float64 can ask less.
_GAP_PER_ERROR_IN_FLOAT64 = 100
# A violation of this many rounding errors cannot be told from none.
_HIDDEN = 3
# A direction is flat if its curvature is this far below a column's own.
_FLAT = 1e-6


class Verdict(NamedTuple):
    """What is known of the answer in each lane.

    Attributes:
        violation: The worst violation of the optimality conditions, free of units.
        error: That, or the relative duality gap over `gap_per_error` if it is larger.
        is_flat: Whether columns with no L1 penalty may be nearly dependent. Rounding could then
            hide a gain that `error` does not count.
    """

    violation: Array
    error: Array
    half_deviance: Array
    is_flat: Array


class _DualPoint(NamedTuple):
    """The loss's slopes after a `move` of η has made a `change` to them, to first order.

    Attributes:
        curvature: What turned the one into the other.
        gradient: Their product with Xᵀ, to within `margin` in each group.
        is_solved: Which columns the move makes optimal to within rounding. That counts as exactly.
    """

    curvature: Curvature
    move: Array
    change: Array
    gradient: Array
    margin: Array
    is_solved: Array


def gap_per_error(coef: Array) -> float:
    """The relative gap that counts as an error of 1. The default tol allows 8e-4, or 1e-6."""
    return GAP_PER_ERROR if coef.dtype == jnp.float32 else _GAP_PER_ERROR_IN_FLOAT64


def certify(problem: Problem, penalty: Penalty, scale: NullScale, point: Point) -> Verdict:
    """The quick certificate. It serves where every slope has a penalty well above rounding."""
    curvature, noise = problem.curvature(point.eta), problem.typical_noise(point.eta)
    move = jnp.broadcast_to(_intercept_step(problem, point, curvature, noise), point.eta.shape)
    change = curvature.times(move)
    is_solved = lane_peak(abs(point.gradient[:1] + row_sum(change))) <= _HIDDEN * noise
    is_intercept = jnp.arange(len(point.coef))[:, None, None] == 0
    # By Cauchy and Schwarz, the gradient of a column of unit size changes by at most this.
    shift = jnp.sqrt(lane_sum(change * (change / nonzero_or_one(problem.weights))))
    margin = (noise + shift) * jnp.sqrt(penalty.group_sizes)
    dual = _DualPoint(curvature, move, change, point.gradient, margin, is_intercept & is_solved)
    return _verdict(problem, penalty, scale, point, dual, jnp.zeros(noise.shape, bool), 0.0)


def certify_exactly(
    problem: Problem, penalty: Penalty, scale: NullScale, point: Point, thorough: Array, tol: Array
) -> Verdict:
    """The certificate from a Newton step on the weakly penalised columns.

    In `thorough` lanes the step is on the whole support, which is slower and gives a sharper bound.
    """
    coef, curvature, noise = point.coef, problem.curvature(point.eta), problem.noise(point.eta)
    value = penalty.value(coef)
    objective = objective_size(problem, scale, coef, problem.half_deviance(point.eta), value)
    # A penalty is weak if the shrinkage that its column's rounding calls for would cost too much.
    # Shrinking by a fraction costs it of the penalty, and its square of the loss.
    least_ratio = jnp.maximum(_HIDDEN / jnp.sqrt(tol), value / (tol * objective))
    is_weak = (penalty.l1 <= least_ratio * noise) & problem.is_used

    hessian, free = exact_hessian(problem, penalty, coef, curvature), penalty.is_free(coef)
    unknowns = free & problem.is_used & (is_weak | thorough)
    descent = -point.gradient - penalty.gradient(coef)
    step, _ = solve_on(unknowns, hessian, descent, epsilon(coef), noise)
    move = problem.design.times(step)
    change = curvature.times(move)
    gradient = point.gradient + problem.design.transposed_times(change)

    is_in_play = free | (penalty.violation(point.gradient, coef) > -_HIDDEN * noise)
    is_pressed = penalty.feasible_part(point.gradient, coef) != point.gradient
    is_flat = _is_flat(problem, point, hessian, is_weak & is_in_play & ~is_pressed, noise)
    # Along a flat direction rounding could hide a gain, which only a penalty can bound.
    is_solved = is_weak & (penalty.violation(gradient, coef) <= _HIDDEN * penalty.norm(noise))
    is_solved &= ~is_flat | (penalty.l1 == 0) | (coef.dtype == jnp.float64)
    is_flat &= lane_any((problem.is_used & (penalty.l1 == 0))[1:])
    dual = _DualPoint(curvature, move, change, gradient, penalty.norm(noise), is_solved)
    unavoidable = jnp.where(thorough, penalty.norm(_resolution(problem, coef, curvature)), 0)
    return _verdict(problem, penalty, scale, point, dual, is_flat, unavoidable)


def _resolution(problem: Problem, coef: Array, curvature: Curvature) -> Array:
    """How far each column's gradient can move when the coefficients are merely rounded.

    Collinear columns have huge coefficients, so that no floats may meet the conditions to `tol`.
    The duality gap must still be met.
    """
    of_eta = epsilon(coef) / 2 * problem.design.size_by_row(coef)
    return problem.design.size_by_column(curvature.diagonal * of_eta, 1).sum(1, keepdims=True)


def objective_size(
    problem: Problem, scale: NullScale, coef: Array, half_deviance: Array, penalty_value: Array
) -> Array:
    """What a gap is a fraction of."""
    loss, least = half_deviance, scale.least_objective
    if not problem.family.is_built_in:
        # A constant in the loss must not loosen the test. The gain over the null model has none.
        gain = scale.gradient * lane_peak(jnp.abs(coef))
        gain = jnp.where(gain > 0, gain, jnp.inf)
        loss, least = jnp.minimum(jnp.abs(loss), gain), jnp.minimum(least, gain)
    return nonzero_or_one(jnp.maximum(loss + penalty_value, least))


def is_trusted(problem: Problem, eta: Array, curvature: Curvature, move: Array) -> Array:
    """Whether the curvature may be relied on over a move of η, in all rows that have any."""
    trusted = problem.family.trusts(eta, move, problem.response)
    return ~lane_any(~trusted & (curvature.diagonal > 0))


def _verdict(
    problem: Problem,
    penalty: Penalty,
    scale: NullScale,
    point: Point,
    dual: _DualPoint,
    is_flat: Array,
    unavoidable: Array | float,
) -> Verdict:
    coef, half_deviance = point.coef, problem.half_deviance(point.eta)
    value, centred, violation = reduce_lanes(
        sums=[penalty.terms(coef), problem.centres * jnp.abs(coef).sum(axis=1, keepdims=True)],
        maxima=[(penalty.violation(point.gradient, coef) - unavoidable) * scale.error_weights],
    )
    gap = _duality_gap(problem, penalty, point, dual)
    if problem.family.is_built_in:  # No deviance is below zero.
        gap = jnp.fmin(gap, half_deviance + value)
    # Undoing the centring rounds the intercept.
    gap += (epsilon(coef) * centred) ** 2 * lane_sum(dual.curvature.diagonal)
    least_optimum = objective_size(problem, scale, coef, half_deviance, value) - gap
    relative = jnp.where(gap == 0, 0, gap / jnp.fmax(least_optimum, scale.least_objective))
    error = jnp.maximum(violation, lane_peak(relative / gap_per_error(coef)))
    return Verdict(violation, error, half_deviance, is_flat)


def _duality_gap(problem: Problem, penalty: Penalty, point: Point, dual: _DualPoint) -> Array:
    """The gap at a dual point, once that is shrunk toward zero until it is feasible."""
    coef, eta, gradient, margin = point.coef, point.eta, dual.gradient, dual.margin
    is_exact = dual.is_solved | ~problem.is_used
    # A ridge part or a bound lets a column pay for its excess, which may be cheaper than shrinking.
    excess = penalty.excess(gradient, margin)
    needed = excess / (penalty.l1 + excess)
    must_shrink = ~is_exact & (excess > 0) & (penalty.l1 > 0)
    if penalty.l2 is not None or penalty.bounds is not None:
        must_shrink &= ~(
            penalty.fenchel_gap(coef, gradient, margin) <= needed * penalty.value(coef)
        )
    fraction = lane_peak(jnp.where(must_shrink, needed + 4 * epsilon(coef), 0))
    at_shrunk = penalty.fenchel_gap(coef, (1 - fraction) * gradient, (1 - fraction) * margin)
    of_penalty = lane_sum(jnp.where(is_exact, fraction * penalty.terms(coef), at_shrunk))

    # The slopes lie midway between twice the one repair and twice the other, and gaps are convex.
    of_shrinking = problem.family.shrinkage_cost(eta, 2 * fraction, problem.response)
    of_loss = lane_sum(of_shrinking / 2 + 2 * (dual.move * dual.change).sum(1, keepdims=True))
    is_feasible = is_trusted(problem, eta, dual.curvature, dual.move) & (fraction <= 0.5)
    return jnp.where(is_feasible, of_loss + of_penalty, jnp.inf)


def _intercept_step(problem: Problem, point: Point, curvature: Curvature, noise: Array) -> Array:
    """Newton's step in the intercept alone, whose column is all ones if it is used."""
    descent, diagonal = -point.gradient[:1], nonzero_or_one(row_sum(curvature.diagonal))
    if descent.shape[1] == 1:
        return descent / diagonal
    if problem.family.has_classes:  # Along a shift of all classes there is only rounding.
        descent -= descent.mean(axis=1, keepdims=True)

    def times(step: Array) -> Array:
        return row_sum(curvature.times(jnp.broadcast_to(step, point.eta.shape)))

    hessian = Hessian(lambda _: times, diagonal.mean(axis=1, keepdims=True))
    free = jnp.broadcast_to(problem.is_used[:1], descent.shape)
    return solve_on(free, hessian, descent, epsilon(descent), noise)[0]


def _is_flat(
    problem: Problem, point: Point, hessian: Hessian, columns: Array, noise: Array
) -> Array:
    """Whether these coefficients have a flat direction: a random gradient's step is then huge.

    Float64 has digits to spare, and asks only about a sparse X, whose rank nothing else tells.
    """
    dtype = hessian.diagonal.dtype
    if dtype == jnp.float64 and not isinstance(problem.design, Sparse):
        return jnp.zeros((1, 1, columns.shape[-1]), bool)
    draws = np.random.default_rng(0).normal(size=(*columns.shape[:2], 1))
    if problem.family.has_classes:  # A shift of all classes is flat, and gains nothing.
        draws -= draws.mean(axis=1, keepdims=True)
    root, rtol = jnp.sqrt(hessian.diagonal), epsilon(hessian.diagonal) ** 0.4
    flat = _FLAT if dtype == jnp.float32 else _FLAT**2
    probe = root * jnp.asarray(draws, dtype)
    step, left = solve_on(
        columns, hessian, probe, rtol, 0.0, lambda x: jnp.abs(x) * root > 1 / flat
    )
    # So is one in which a gradient as small as rounding would move some row's η far. Two far rows
    # of different classes hide a third class's gain in this way.
    hidden = _HIDDEN * lane_peak(jnp.where(columns, noise / root, 0))
    move = hidden * problem.design.times(step)
    return ~(left <= rtol) | ~is_trusted(problem, point.eta, problem.curvature(point.eta), move)
