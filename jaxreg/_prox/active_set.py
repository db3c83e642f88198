"""Finish some lanes by an active-set method with exact Newton steps.

FISTA is slow along the flat directions of collinear columns, and may not see them at all. Here a
Newton step on the support stops where a coefficient reaches zero or a bound. When the support is
solved, its worst violator joins. The same steps reveal an objective that has no minimum.

Sources: Osborne, Presnell and Turlach (2000); Albert and Anderson (1984) on separation.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.linalg import epsilon
from jaxreg._core.loops import SHORTEST_STEP
from jaxreg._families.curvature import Curvature, damped
from jaxreg._prox.certificate import is_trusted, objective_size
from jaxreg._prox.conjugate_gradients import Hessian, exact_hessian, solve_on
from jaxreg._prox.lanes import IN_LANE, lane_any, lane_peak, lane_sum
from jaxreg._prox.null_scale import NullScale
from jaxreg._prox.penalties import Penalty
from jaxreg._prox.problem import Point, Problem
from jaxreg._prox.rounds import DAMPING, PenaltyBatch

# A lane is given up after this many slow steps.
_PATIENCE = 60
# A step this many tolerances long, relative to the largest coefficient, solves the support.
_SHORT_STEP = 10
# So do this many steps in a row that gain nothing, since they only follow rounding.
_MOST_IDLE_STEPS = 4
# A built-in loss that never rises along a direction has no minimum. A user's, such as the squared
# hinge, may become flat, so Newton's method must take that way several times running.
_RECEDING_STEPS, _RECEDING_STEPS_IF_CUSTOM = 1, 3
# On the way to infinity each step moves η by about 1. Steps toward a minimum soon fall below this.
_LONG_STEP = 0.1


class Descent(NamedTuple):
    """The state of the method. All but `n_steps` have an entry for each lane.

    Attributes:
        n_slow_steps: The steps that dropped no variable, since the objective fell by a part `tol`.
        n_idle_steps: How many steps in a row had no such gain in sight.
        n_receding_steps: How many in a row pointed along a ray on which nothing rises.
        is_solved: Whether the last step left nothing to gain on the support.
        is_running: Whether the lane has yet to settle, or to show that it has no minimum.
        has_no_minimum: Whether the objective falls for ever in some direction.
        n_steps: The Newton steps that the batch has taken.
    """

    coef: Array
    n_slow_steps: Array
    n_idle_steps: Array
    n_receding_steps: Array
    is_solved: Array
    is_running: Array
    has_no_minimum: Array
    n_steps: Array


def active_set(
    batch: PenaltyBatch, scale: NullScale, coef: Array, where: Array, n_steps: Array
) -> Descent:
    """Improve `coef` in some lanes, given the steps that the batch has taken so far."""
    zeros, no = jnp.zeros(where.shape, jnp.int32), jnp.zeros(where.shape, bool)
    return lax.while_loop(
        lambda now: now.is_running.any() & (now.n_steps < batch.max_iter),
        lambda now: _step(batch, scale, now),
        Descent(coef, zeros, zeros, zeros, no, where, no, n_steps),
    )


def _step(batch: PenaltyBatch, scale: NullScale, now: Descent) -> Descent:
    problem, penalty, coef = batch.problem, batch.penalty, now.coef
    point = problem.at(coef)
    gradient, curvature = point.gradient + penalty.gradient(coef), problem.curvature(point.eta)
    hessian = _hessian(problem, penalty, coef, gradient, curvature)
    move = _next_move(penalty, now, gradient, hessian, problem.noise(point.eta))
    eta_move, room = problem.design.times(move), _room(penalty, coef, move)
    # The rate is the objective's derivative along the move. A group that enters adds its own.
    entering = jnp.where(penalty.norm(coef) > 0, 0, penalty.gradient(move))
    rate = lane_sum(move * (gradient + entering))
    longest = jnp.minimum(room.min(IN_LANE, keepdims=True), 1)
    length = _search(problem, penalty, point, move, eta_move, jnp.where(rate < 0, longest, 0))

    half_deviance = problem.half_deviance(point.eta)
    size = objective_size(problem, scale, coef, half_deviance, penalty.value(coef))
    # A step that met a kink or a bound was cut short, and says little about what is left.
    is_idle = ~now.is_solved & (longest == 1) & (-rate <= batch.tol * size)
    is_idle &= is_trusted(problem, point.eta, curvature, eta_move)
    n_idle_steps = jnp.where(is_idle, now.n_idle_steps + 1, 0)
    unit = jnp.sqrt(hessian.diagonal)
    is_short = lane_peak(abs(move) * unit) <= _SHORT_STEP * batch.tol * lane_peak(abs(coef) * unit)
    is_settled = now.is_solved & ~(rate < 0)
    is_stuck = ~now.is_solved & ~is_idle & (length == 0) & (longest > 0)
    drops_variable = (length == longest) & (longest < 1)
    n_slow_steps = now.n_slow_steps + (~drops_variable).astype(jnp.int32)
    n_slow_steps = jnp.where(-rate * length > batch.tol * size, 0, n_slow_steps)

    recedes = now.is_running & _recedes(problem, penalty, point.eta, move)
    n_receding_steps = jnp.where(recedes, now.n_receding_steps + 1, 0)
    enough = _RECEDING_STEPS if problem.family.is_built_in else _RECEDING_STEPS_IF_CUSTOM
    has_no_minimum = now.has_no_minimum | (n_receding_steps >= enough)
    has_ended = is_settled | is_stuck | has_no_minimum | (n_slow_steps >= _PATIENCE)
    return Descent(
        coef=_advance(penalty, coef, move, length, room),
        n_slow_steps=n_slow_steps,
        n_idle_steps=n_idle_steps,
        n_receding_steps=n_receding_steps,
        is_solved=is_idle & (is_short | (n_idle_steps >= _MOST_IDLE_STEPS)),
        is_running=now.is_running & ~has_ended,
        has_no_minimum=has_no_minimum,
        n_steps=now.n_steps + 1,
    )


def _hessian(
    problem: Problem, penalty: Penalty, coef: Array, gradient: Array, curvature: Curvature
) -> Hessian:
    if not problem.family.is_built_in:
        # A user's loss may have no curvature where it is not yet near its minimum.
        steepest = lane_peak(jnp.where(penalty.is_free(coef), jnp.abs(gradient), 0))
        curvature = damped(curvature, DAMPING**2 * steepest * problem.weights)
    return exact_hessian(problem, penalty, coef, curvature)


def _next_move(
    penalty: Penalty, now: Descent, gradient: Array, hessian: Hessian, noise: Array
) -> Array:
    """Newton's step on the support; once that is solved, the worst violator's steepest descent."""
    coef, free = now.coef, penalty.is_free(now.coef)
    feasible = jnp.where(free, 0, penalty.feasible_part(gradient, coef))
    norm, curvature = penalty.norm(feasible), penalty.group_sum(hessian.diagonal)
    violation = norm - jnp.where(penalty.norm(coef) > 0, 0, penalty.l1)
    gain = jnp.where(violation > penalty.norm(noise), violation / jnp.sqrt(curvature), 0)
    # Kernels may round one formula differently, so the worst is not found by equality.
    enters = (gain > 0) & (gain >= lane_peak(gain) * (1 - epsilon(coef) ** 0.5))
    entry = jnp.where(enters, -feasible * violation / (norm * curvature), 0)

    def has_left_support(step: Array) -> Array:
        return _room(penalty, coef, step) < 1

    unknowns, rtol = free & now.is_running & ~now.is_solved, epsilon(coef) ** 0.4
    newton, _ = solve_on(unknowns, hessian, -gradient, rtol, noise, has_left_support)
    return jnp.where(now.is_solved & now.is_running, entry, newton)


def _room(penalty: Penalty, coef: Array, move: Array) -> Array:
    """For each coefficient, the multiple of `move` at which it meets a bound or its group is 0."""
    outward = penalty.group_sum(coef * move)
    shrinks = (outward < 0) & (penalty.l1 > 0)
    room = jnp.where(shrinks, -penalty.group_sum(coef * coef) / outward, jnp.inf)
    if penalty.bounds is None:
        return room
    to_bound = (jnp.where(move < 0, *penalty.bounds) - coef) / move
    return jnp.minimum(room, jnp.where(move != 0, to_bound, jnp.inf))


def _advance(penalty: Penalty, coef: Array, move: Array, length: Array, room: Array) -> Array:
    """Take a step, and put a coefficient that has used up its room exactly on its limit."""
    moved, limit = coef + length * move, jnp.zeros_like(coef)
    if penalty.bounds is not None:
        bound = jnp.where(move < 0, *penalty.bounds)
        meets_zero = (penalty.group_sum(coef * move) < 0) & (penalty.l1 > 0)
        is_bound_first = jnp.abs(bound - coef) <= jnp.abs(room * move) * (1 + 4 * epsilon(coef))
        limit = jnp.where(~meets_zero | is_bound_first, bound, 0)
    return penalty.clip(jnp.where(room <= length, limit, jnp.where(length > 0, moved, coef)))


class _Search(NamedTuple):
    length: Array
    is_rejected: Array


def _search(
    problem: Problem, penalty: Penalty, start: Point, move: Array, eta_move: Array, longest: Array
) -> Array:
    """Halve each lane's step from `longest` until the objective is provably lower, or to 0."""

    def halve(search: _Search) -> _Search:
        shorter = jnp.where(search.length > SHORTEST_STEP * longest, search.length / 2, 0)
        length = jnp.where(search.is_rejected, shorter, search.length)
        rate_at_end = lane_sum(problem.slope(start.eta + length * eta_move) * length * eta_move)
        rise = problem.most_rise(start.eta, length * eta_move, rate_at_end)
        rise += lane_sum(penalty.change(start.coef, length * move))
        return _Search(length, search.is_rejected & (length > 0) & ~(rise <= 0))

    first = _Search(2 * longest, longest > 0)
    return lax.while_loop(lambda search: search.is_rejected.any(), halve, first).length


def _recedes(problem: Problem, penalty: Penalty, eta: Array, move: Array) -> Array:
    """Whether a move shows a ray on which no penalty acts, and no row's loss ever rises.

    A row counts as unmoved only if its own terms cancel. That it moves little beside some far row
    says nothing, since along a ray it still moves for ever.
    """
    if problem.family.is_quadratic:
        return jnp.asarray(False)
    if problem.family.has_classes:
        move -= move.mean(axis=1, keepdims=True)
    is_held, negligible = ~penalty.is_unpenalised(), epsilon(eta) ** 0.5
    if penalty.bounds is not None:
        is_held |= jnp.isfinite(jnp.where(move < 0, *penalty.bounds))
    ray = jnp.where(is_held | (abs(move) <= negligible * lane_peak(abs(move))), 0, move)
    is_kept = problem.weights > 0
    eta_move, slack = problem.design.times(ray), negligible * problem.design.size_by_row(ray)
    is_long = lane_any(is_kept & (abs(eta_move) > _LONG_STEP + 100 * slack))
    rises = problem.family.rises(eta, eta_move, slack, problem.response)
    return is_long & ~lane_any(is_kept & rises)
