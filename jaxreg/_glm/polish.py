"""Finish one lane by an active-set method with exact Newton steps.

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
from jaxreg._core.loops import backtrack
from jaxreg._glm.conjugate_gradients import exact_hessian, solve_on
from jaxreg._glm.lanes import lane_sum
from jaxreg._glm.losses import CUSTOM
from jaxreg._glm.penalties import Penalty
from jaxreg._glm.problem import Problem
from jaxreg._glm.rounds import DAMPING

_MOST_STEPS = 60
# A step this many tolerances long, relative to the largest coefficient, solves the support.
_SHORT_STEP = 10
# So do this many steps in a row that gain nothing, since they only follow rounding.
_MOST_IDLE_STEPS = 4
# A gradient's rounding error, in rounding units of a row's mean slope.
_NOISE = 2
# A built-in loss that never rises along a direction has no minimum. A user's, such as the squared
# hinge, may become flat, so Newton's method must take that way several times running.
_RECEDING_STEPS, _RECEDING_STEPS_IF_CUSTOM = 1, 3
# On the way to infinity each step moves η by about 1. Steps toward a minimum soon fall below this.
_LONG_STEP = 0.1
# In float32, a penalty under this many rounding errors cannot settle a flat direction,
_WEAK_PENALTY = 30
# and a direction is flat if its curvature is this far below a column's own.
_FLAT = 1e-6
# A random vector's part along one direction is nearly always larger than this.
_PROBE_RTOL = 1e-3


class Polished(NamedTuple):
    """The state of the polish.

    Attributes:
        gap: The last Newton step's estimate of how far the objective is above its minimum.
        is_solved: Whether the last step left nothing to gain on the support.
        is_settled: Whether, after that, no other coefficient should move.
        has_no_minimum: Whether the objective falls for ever in some direction.
    """

    coef: Array
    gap: Array
    n_steps: Array
    n_idle_steps: Array
    n_receding_steps: Array
    is_solved: Array
    is_settled: Array
    has_no_minimum: Array


def polish(
    problem: Problem, penalty: Penalty, coef: Array, size: Array, tol: Array, most_steps: Array
) -> Polished:
    """Polish coefficients of shape (p, K, 1), whose objective is about `size`."""

    def step(state: Polished) -> Polished:
        coef = state.coef
        eta = problem.predictor(coef)
        slope = problem.slope(eta)
        loss_gradient = problem.design.transposed_times(slope)
        noise = _NOISE * epsilon(coef) * lane_sum(jnp.abs(slope))
        gradient, free = loss_gradient + penalty.gradient(coef), penalty.is_free(coef)
        # A user's loss may have no curvature where it is not yet near its minimum.
        is_custom = problem.loss.family == CUSTOM
        damping = DAMPING**2 * jnp.abs(jnp.where(free, gradient, 0)).max() if is_custom else 0.0
        hessian = exact_hessian(problem, penalty, coef, eta, damping)

        newton, _ = solve_on(
            free & ~state.is_solved,
            hessian,
            -gradient,
            epsilon(coef) ** 0.4,
            noise,
            lambda move: lane_sum((_room(penalty, coef, move) < 1).astype(coef.dtype)) > 0,
        )
        entry = _entering_move(penalty, coef, gradient, free, noise) / hessian.diagonal
        move = jnp.where(state.is_solved, entry, newton)
        eta_move = problem.design.times(move)
        room = _room(penalty, coef, move)
        # The derivative of the objective along the move. A group that enters adds its threshold.
        entering = jnp.where(penalty.norm(coef) > 0, 0, penalty.gradient(move) * move)
        rate = jnp.vdot(move, gradient) + entering.sum()
        longest = jnp.minimum(room.min(), 1)
        length = _search(problem, penalty, coef, eta, move, eta_move, longest, rate)

        is_unblocked = (longest == 1) | (length < longest)
        is_idle = ~state.is_solved & is_unblocked & (-rate <= tol * size)
        n_idle_steps = jnp.where(is_idle, state.n_idle_steps + 1, 0)
        is_short = (jnp.abs(move) <= _SHORT_STEP * tol * jnp.abs(coef).max()).all()
        recedes = _recedes(problem, penalty, move, eta, eta_move)
        n_receding_steps = jnp.where(recedes, state.n_receding_steps + 1, 0)
        return Polished(
            coef=_advance(penalty, coef, move, length, room),
            gap=jnp.where(state.is_solved, state.gap, jnp.abs(rate)),
            n_steps=state.n_steps + 1,
            n_idle_steps=n_idle_steps,
            n_receding_steps=n_receding_steps,
            is_solved=is_idle & (is_short | (n_idle_steps >= _MOST_IDLE_STEPS)),
            is_settled=state.is_solved & ~(rate < 0),
            has_no_minimum=n_receding_steps
            >= (_RECEDING_STEPS_IF_CUSTOM if is_custom else _RECEDING_STEPS),
        )

    def unfinished(state: Polished) -> Array:
        has_steps_left = state.n_steps < jnp.minimum(most_steps, _MOST_STEPS)
        return ~state.is_settled & ~state.has_no_minimum & has_steps_left

    zero, no = jnp.zeros((), jnp.int32), jnp.asarray(False)
    start = Polished(coef, jnp.full_like(size, jnp.inf), zero, zero, zero, no, no, no)
    end = lax.while_loop(unfinished, step, start)
    if coef.dtype == jnp.float64:
        return end
    return end._replace(gap=jnp.where(_hides_a_gain(problem, penalty, end.coef), jnp.inf, end.gap))


def _entering_move(
    penalty: Penalty, coef: Array, gradient: Array, free: Array, noise: Array
) -> Array:
    """The steepest descent of the worst violator among the coefficients that are not free."""
    feasible = jnp.where(free, 0, penalty.feasible_part(gradient, coef))
    norm = penalty.norm(feasible)
    violation = norm - jnp.where(penalty.norm(coef) > 0, 0, penalty.l1)
    enters = (violation == violation.max()) & (violation > noise)
    return jnp.where(enters, -feasible * violation / norm, 0)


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

    def attempt(fraction: Array) -> tuple[Array, None]:
        length = fraction * longest
        of_loss = jnp.vdot(problem.slope(eta + length * eta_move), eta_move)
        direction = jnp.where(penalty.norm(coef) > 0, short_of_kink * move, move)
        of_penalty = jnp.vdot(penalty.gradient(coef + length * direction), move)
        return of_loss + of_penalty <= -rate / 2, None

    return longest * backtrack(attempt, None, coef.dtype, needed=rate < 0)[0]


def _recedes(problem: Problem, penalty: Penalty, move: Array, eta: Array, eta_move: Array) -> Array:
    """Whether the move is long, and costs nothing in any row however far it is followed."""
    if problem.loss.is_quadratic:
        return jnp.asarray(False)
    negligible = epsilon(move) ** 0.4
    if problem.loss.family == "multinomial":
        eta_move -= eta_move.mean(axis=1, keepdims=True)
    eta_move = jnp.where(problem.weights > 0, eta_move, 0)
    longest = jnp.abs(eta_move).max()
    unit_move = jnp.where(jnp.abs(eta_move) > negligible * longest, eta_move / longest, 0)
    far_slope = problem.loss.slope(eta + unit_move / epsilon(move), problem.y)
    rises = (far_slope * unit_move).sum(axis=1) > (negligible if eta.shape[1] > 1 else 0)

    is_held = ~penalty.is_unpenalised()
    if penalty.bounds is not None:
        is_held |= jnp.isfinite(jnp.where(move < 0, *penalty.bounds))
    is_resisted = is_held & (jnp.abs(move) > negligible * longest)
    return (longest > _LONG_STEP) & ~rises.any() & ~is_resisted.any()


def _hides_a_gain(problem: Problem, penalty: Penalty, coef: Array) -> Array:
    """Whether rounding could hide a gain: along a flat direction of columns with hardly a penalty.

    A random right-hand side has a part along any such direction, which blows up the solution.
    """
    eta = problem.predictor(coef)
    noise = _NOISE * epsilon(coef) * lane_sum(jnp.abs(problem.slope(eta)))
    is_weak = (penalty.l1 <= _WEAK_PENALTY * noise) & (problem.squares > 0)
    probed = jnp.broadcast_to(is_weak, coef.shape)
    if penalty.bounds is not None:
        probed &= (coef > penalty.bounds[0]) & (coef < penalty.bounds[1])
    signs = np.random.default_rng(0).normal(size=coef.shape)
    if problem.loss.family == "multinomial":  # A shift of all classes is flat, and gains nothing.
        signs -= signs.mean(axis=1, keepdims=True)
    hessian = exact_hessian(problem, penalty, coef, eta)
    spread = jnp.sqrt(hessian.diagonal)

    def is_huge(solution: Array) -> Array:
        return lane_sum((jnp.abs(solution) * spread > 1 / _FLAT).astype(coef.dtype)) > 0

    rhs = spread * jnp.asarray(signs, coef.dtype)
    _, residual = solve_on(probed, hessian, rhs, _PROBE_RTOL, has_gone_too_far=is_huge)
    return ~(residual.reshape(()) <= _PROBE_RTOL)
