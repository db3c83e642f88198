"""Finish some lanes by an active-set method with exact Newton steps.

FISTA is slow along the flat directions of collinear columns, and may not see them at all. Here a
Newton step on the support stops where a coefficient reaches zero or a bound. When the support is
solved, its worst violator joins. The same steps reveal an objective that has no minimum.

Sources: Osborne, Presnell and Turlach (2000); Albert and Anderson (1984) on separation.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxreg._core.linalg import epsilon
from jaxreg._core.loops import SHORTEST_STEP
from jaxreg._glm.accuracy import Sizes
from jaxreg._glm.conjugate_gradients import Hessian, exact_hessian, solve_on
from jaxreg._glm.lanes import lane_max, lane_sum, reduce_lanes
from jaxreg._glm.losses import CUSTOM
from jaxreg._glm.penalties import Penalty
from jaxreg._glm.problem import Problem
from jaxreg._glm.rounds import DAMPING

_MOST_STEPS = 60
# A step this many tolerances long, relative to the largest coefficient, solves the support.
_SHORT_STEP = 10
# So do this many steps in a row that gain nothing, since they only follow rounding.
_MOST_IDLE_STEPS = 4
# A built-in loss that never rises along a direction has no minimum. A user's, such as the squared
# hinge, may become flat, so Newton's method must take that way several times running.
_RECEDING_STEPS, _RECEDING_STEPS_IF_CUSTOM = 1, 3
# On the way to infinity each step moves η by about 1. Steps toward a minimum soon fall below this.
_LONG_STEP = 0.1
# In float32, a penalty under this many rounding errors cannot settle a flat direction,
_WEAK_PENALTY = 30
# and a direction is flat if its curvature is this far below a column's own.
_FLAT = 1e-6
# Rounding may hide a gain of this many tolerances, or a violation of this many rounding errors.
_HIDDEN = 3


class Polished(NamedTuple):
    """The state of the polish. All but `n_steps` have an entry for each lane.

    Attributes:
        gap: The last Newton step's estimate of how far the objective is above its minimum.
        is_solved: Whether the last step left nothing to gain on the support.
        is_running: Whether the lane has yet to settle, or to show that it has no minimum.
        has_no_minimum: Whether the objective falls for ever in some direction.
        n_steps: The Newton steps that the block has taken.
    """

    coef: Array
    gap: Array
    n_idle_steps: Array
    n_receding_steps: Array
    is_solved: Array
    is_running: Array
    has_no_minimum: Array
    n_steps: Array


def polish(
    problem: Problem, penalty: Penalty, start: Polished, sizes: Sizes, tol: Array, max_iter: Array
) -> Polished:
    """Polish the lanes that are running. One that does not settle is left an infinite gap."""
    is_custom = problem.loss.family == CUSTOM
    most_receding = _RECEDING_STEPS_IF_CUSTOM if is_custom else _RECEDING_STEPS

    def step(state: Polished) -> Polished:
        coef, eta = state.coef, problem.predictor(state.coef)
        gradient = problem.design.transposed_times(problem.slope(eta)) + penalty.gradient(coef)
        move, hides_a_gain = _next_move(problem, penalty, state, eta, gradient, sizes, tol)
        eta_move, room = problem.design.times(move), _room(penalty, coef, move)
        # The rate is the objective's derivative along the move. A group that enters adds its own.
        entering = jnp.where(penalty.norm(coef) > 0, 0, penalty.gradient(move))
        rate, minus_room, largest_move, resisted_move = reduce_lanes(
            sums=[move * (gradient + entering)],
            maxima=[-room, jnp.abs(move), _resisted(penalty, move)],
        )
        longest = jnp.minimum(-minus_room, 1)
        length = _search(problem, penalty, coef, eta, move, eta_move, longest, rate)

        # A step that met a kink or a bound was cut short, and says little about what is left.
        is_idle = ~state.is_solved & (longest == 1) & (-rate <= tol * sizes.objective)
        n_idle_steps = jnp.where(is_idle, state.n_idle_steps + 1, 0)
        is_short = largest_move <= _SHORT_STEP * tol * sizes.coef
        recedes = _recedes(problem, eta, eta_move, resisted_move)
        n_receding_steps = jnp.where(recedes, state.n_receding_steps + 1, 0)
        has_no_minimum = state.has_no_minimum | (n_receding_steps >= most_receding)
        is_settled = state.is_solved & ~(rate < 0)
        gap = jnp.where(state.is_running & ~state.is_solved, jnp.abs(rate), state.gap)
        return Polished(
            coef=_advance(penalty, coef, move, length, room),
            gap=jnp.where(hides_a_gain | state.is_running & jnp.isnan(rate), jnp.inf, gap),
            n_idle_steps=n_idle_steps,
            n_receding_steps=n_receding_steps,
            is_solved=is_idle & (is_short | (n_idle_steps >= _MOST_IDLE_STEPS)),
            is_running=state.is_running & ~is_settled & ~has_no_minimum,
            has_no_minimum=has_no_minimum,
            n_steps=state.n_steps + 1,
        )

    def unfinished(state: Polished) -> Array:
        has_steps_left = state.n_steps < jnp.minimum(max_iter, start.n_steps + _MOST_STEPS)
        return state.is_running.any() & has_steps_left

    end = lax.while_loop(unfinished, step, start)
    return end._replace(gap=jnp.where(end.is_running, jnp.inf, end.gap))


def _next_move(
    problem: Problem,
    penalty: Penalty,
    state: Polished,
    eta: Array,
    gradient: Array,
    sizes: Sizes,
    tol: Array,
) -> tuple[Array, Array]:
    """Newton's step on the support; once that is solved, the worst violator's steepest descent.

    If there is no violator either, also tell whether float32's rounding could hide a gain.
    """
    coef, free = state.coef, penalty.is_free(state.coef)
    feasible = jnp.where(free, 0, penalty.feasible_part(gradient, coef))
    norm = penalty.norm(feasible)
    violation = norm - jnp.where(penalty.norm(coef) > 0, 0, penalty.l1)
    worst, steepest = reduce_lanes(maxima=[violation, jnp.where(free, jnp.abs(gradient), 0)])
    # A user's loss may have no curvature where it is not yet near its minimum.
    damping = DAMPING**2 * steepest if problem.loss.family == CUSTOM else 0.0
    hessian = exact_hessian(problem, penalty, coef, eta, damping)
    # Kernels may round one formula differently, so the worst is not found by equality.
    enters = (violation >= worst * (1 - epsilon(coef) ** 0.5)) & (violation > hessian.noise)
    curvature = penalty.group_sum(hessian.diagonal)
    entry = jnp.where(enters, -feasible * violation / (norm * curvature), 0)

    unknowns, rhs, noise = free & ~state.is_solved, -gradient, hessian.noise
    is_probing = jnp.zeros_like(state.is_solved)
    if coef.dtype == jnp.float32:
        is_probing = state.is_running & state.is_solved & (worst <= noise)
        is_in_play = free | (violation > -_HIDDEN * noise) & (norm > 0)
        probed, probe = _probe(problem, penalty, hessian, sizes, tol)
        unknowns |= is_probing & is_in_play & probed
        rhs, noise = jnp.where(is_probing, probe, rhs), jnp.where(is_probing, 0, noise)

    def is_too_far(solution: Array) -> Array:
        is_huge = jnp.abs(solution) * jnp.sqrt(hessian.diagonal) > 1 / _FLAT
        return jnp.where(is_probing, is_huge, _room(penalty, coef, solution) < 1)

    rtol = epsilon(coef) ** 0.4
    newton, residual = solve_on(unknowns & state.is_running, hessian, rhs, rtol, noise, is_too_far)
    move = jnp.where(state.is_solved & state.is_running, entry, newton)
    return move, is_probing & ~(residual <= rtol)


def _probe(
    problem: Problem, penalty: Penalty, hessian: Hessian, sizes: Sizes, tol: Array
) -> tuple[Array, Array]:
    """The columns whose penalty is too weak to settle a flat direction, and a random gradient.

    Along such a direction, noise can hide a gain of noise/threshold times the penalty's value. The
    random gradient has a part along it, so that its Newton step is huge.
    """
    least_ratio = jnp.maximum(_WEAK_PENALTY, sizes.penalty / (_HIDDEN * tol * sizes.objective))
    is_weak = (penalty.l1 <= least_ratio * hessian.noise) & (problem.squares > 0)
    draws = np.random.default_rng(0).normal(size=(len(is_weak), problem.y.shape[1], 1))
    if problem.loss.family == "multinomial":  # A shift of all classes is flat, and gains nothing.
        draws -= draws.mean(axis=1, keepdims=True)
    return is_weak, jnp.sqrt(hessian.diagonal) * jnp.asarray(draws, tol.dtype)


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


def _search(
    problem: Problem,
    penalty: Penalty,
    coef: Array,
    eta: Array,
    move: Array,
    eta_move: Array,
    longest: Array,
    rate: Array,
) -> Array:
    """A length at which the objective rises at most half as fast as it fell at the start.

    By the trapezoid rule it is then lower. Slopes resolve far smaller gains than values do.
    """
    # Just short of the end, the penalty's slope is still that of this side of the kink.
    short_of_kink = 1 - epsilon(coef) ** 0.5
    direction = jnp.where(penalty.norm(coef) > 0, short_of_kink * move, move)

    def halve(search: tuple[Array, Array]) -> tuple[Array, Array]:
        length, is_rejected = search
        shorter = jnp.where(length > SHORTEST_STEP * longest, length / 2, 0)
        length = jnp.where(is_rejected, shorter, length)
        of_loss = lane_sum(problem.slope(eta + length * eta_move) * eta_move)
        of_penalty = lane_sum(penalty.gradient(coef + length * direction) * move)
        return length, is_rejected & (length > 0) & ~(of_loss + of_penalty <= -rate / 2)

    start = jnp.where(rate < 0, 2 * longest, 0), rate < 0
    return lax.while_loop(lambda search: search[1].any(), halve, start)[0]


def _resisted(penalty: Penalty, move: Array) -> Array:
    """The size of each entry of a move that a penalty or a bound would stop in the end."""
    is_held = ~penalty.is_unpenalised()
    if penalty.bounds is not None:
        is_held |= jnp.isfinite(jnp.where(move < 0, *penalty.bounds))
    return jnp.where(is_held, jnp.abs(move), 0)


def _recedes(problem: Problem, eta: Array, eta_move: Array, resisted_move: Array) -> Array:
    """Whether a move is long, and costs nothing in any row however far it is followed."""
    if problem.loss.is_quadratic:
        return jnp.asarray(False)
    negligible = epsilon(eta) ** 0.4
    if problem.loss.family == "multinomial":
        eta_move -= eta_move.mean(axis=1, keepdims=True)
    eta_move = jnp.where(problem.weights > 0, eta_move, 0)
    longest = lane_max(jnp.abs(eta_move))
    unit_move = jnp.where(jnp.abs(eta_move) > negligible * longest, eta_move / longest, 0)
    far_slope = problem.loss.slope(eta + unit_move / epsilon(eta), problem.y)
    far_rate = (far_slope * unit_move).sum(axis=1, keepdims=True)
    rises = lane_max(far_rate > (negligible if eta.shape[1] > 1 else 0))
    return (longest > _LONG_STEP) & ~rises & (resisted_move <= negligible * longest)
