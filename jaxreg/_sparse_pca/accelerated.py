"""The accelerated alternation of SPCA at given penalties. Components are rows here.

Without a penalty, turning the components into each other changes nothing. With a small one the
objective is therefore nearly flat in those directions, and the alternation of Zou, Hastie and
Tibshirani (2006) crawls. Nesterov's momentum speeds it up, restarted as in O'Donoghue and Candès
(2015), "Adaptive restart for accelerated gradient schemes".
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.accuracy import DEFAULT_TOL
from jaxreg._core.linalg import epsilon
from jaxreg._data.gram import Quadratic
from jaxreg._sparse_pca.a_step import a_step, reorthonormalised
from jaxreg._sparse_pca.accuracy import b_step_uncertainty, convergence_rates, is_saddle, turns
from jaxreg._sparse_pca.warm_b_step import Loadings, first_loadings, next_loadings

MAX_ROUNDS = 20_000

# In float32, OK needs an estimated angle to the stationary point below this: 1°, in radians.
_OK_DISTANCE = 0.017
# The rate behind that estimate is a guess, so the rounds aim much nearer if rounding allows.
_AIMED_DISTANCE = 2e-4
# Rounding can hold the targets on a saddle that float64 would leave. A saddle is trusted only if
# rounding is this much smaller still, as it is when symmetric data start on one.
_SADDLE_MARGIN = 100.0
# Progress has stalled once the targets have stayed within so many rounding units of one place for
# so many rounds. In that time momentum would turn steps of one rounding unit into a longer way.
_STANDSTILL_ULPS = 4000
_MAX_IDLE_ROUNDS = 300
# After this many of them the steps are mostly rounding, which also flips the signs of loadings near
# zero. Momentum then ignores signs, and lasts this long at least, so that any true drift adds up.
_AVERAGED_ROUNDS = 40
# A B-step that rounding keeps inaccurate spends hundreds of Newton steps. After this many such
# rounds the alternation gives up. An error within this part of `tol` is never counted.
_MAX_UNSOLVED_ROUNDS = 60
_SOLVED_PART_OF_TOL = 0.1
# No work is spent on an error below this many rounding units, whatever `tol` is.
_ROUNDING_ULPS = 16
# Momentum is dropped after a move of greater squared length, too long for `reorthonormalised`.
_LONGEST_MOVE = 0.25


class Settings(NamedTuple):
    """The penalties, the limits, S's rank and (k+1)-th eigenvalue, and each `tie_ratio`."""

    lam: Array
    ridge: Array
    tol: Array
    max_rounds: Array
    rank: Array
    next_variance: Array
    ties: Array


class Iterate(NamedTuple):
    """The state after a round.

    Attributes:
        A: The round's targets.
        loadings: Their best loadings.
        wanted: The A-step's answer to B. At a stationary point it is A.
        next_A: `wanted`, carried further by the momentum.
        age: The rounds since the momentum was last dropped.
        error: The optimality error of A and B together.
        distance: In float32, the estimated angle to the stationary point; otherwise 0.
        landmark: Where the targets were when they last left a standstill's range.
        idle_rounds: The rounds since then.
        unsolved_rounds: How many B-steps have ended with an error that would rule out OK.
        n_rounds: The rounds run.
    """

    A: Array
    loadings: Loadings
    wanted: Array
    next_A: Array
    age: Array
    error: Array
    distance: Array
    landmark: Array
    idle_rounds: Array
    unsolved_rounds: Array
    n_rounds: Array


def alternate_with_momentum(cov: Quadratic, start: Array, settings: Settings) -> Iterate:
    """Alternate from the targets `start` until the error is within `tol`, or progress stalls."""
    lam, ridge = settings.lam, settings.ridge
    tol = jnp.maximum(settings.tol, _ROUNDING_ULPS * epsilon(start))
    in_float32 = start.dtype == jnp.float32

    def run(last: Iterate) -> Iterate:
        A = last.next_A
        loadings = next_loadings(cov, A, lam, ridge, tol, last.loadings)
        B, b_error = loadings.B, loadings.errors.max()
        wanted = a_step(cov, A, B)
        step, move = wanted - A, wanted - last.wanted
        age = jnp.where(_keeps_momentum(last, B, step, move), last.age + 1, 0)
        distance, allowed_b_error = last.distance, tol
        if in_float32:
            rates = convergence_rates(cov.times(B), A, B, lam, settings.next_variance)
            distance = (turns(step, A) / rates).max()
            allowed_b_error = jnp.clip(_OK_DISTANCE * rates.min(), _SOLVED_PART_OF_TOL * tol, tol)
            # A short step means little while momentum carries the targets across a flat stretch.
            distance = jnp.maximum(distance, last.age * jnp.abs(move).max() / 2)
        travelled = jnp.abs(wanted - last.landmark).max() > _STANDSTILL_ULPS * epsilon(A)
        return Iterate(
            A=A,
            loadings=loadings,
            wanted=wanted,
            next_A=reorthonormalised(wanted + age / (age + 3) * move),
            age=age,
            error=jnp.maximum(b_error, jnp.abs(step).max()),
            distance=distance,
            landmark=jnp.where(travelled, wanted, last.landmark),
            idle_rounds=jnp.where(travelled, 0, last.idle_rounds + 1),
            unsolved_rounds=last.unsolved_rounds + (b_error > allowed_b_error).astype(jnp.int32),
            n_rounds=last.n_rounds + 1,
        )

    def unfinished(now: Iterate) -> Array:
        stalled = now.idle_rounds >= _MAX_IDLE_ROUNDS
        stalled |= now.unsolved_rounds >= _MAX_UNSOLVED_ROUNDS
        return (
            (_error_to_aim(now.error, now.distance, tol) > tol)
            & ~stalled
            & (now.n_rounds < settings.max_rounds)
        )

    unknown, none = jnp.full_like(tol, jnp.inf), jnp.zeros((), jnp.int32)
    first = Iterate(
        A=start,
        loadings=first_loadings(cov, start, lam, ridge),
        wanted=start,
        next_A=start,
        age=jnp.zeros_like(tol),
        error=unknown,
        distance=jnp.zeros_like(tol),
        landmark=start,
        idle_rounds=none,
        unsolved_rounds=none,
        n_rounds=none,
    )
    end = lax.while_loop(unfinished, run, first)
    return end._replace(error=_float32_error(cov, end, settings)) if in_float32 else end


def _keeps_momentum(last: Iterate, B: Array, step: Array, move: Array) -> Array:
    """Momentum builds up only while the supports hold and progress keeps its direction.

    It then follows the same valley as the plain alternation.
    """
    turned_back = (step * move).sum() <= 0
    same_signs = (jnp.sign(B) == jnp.sign(last.loadings.B)).all()
    return jnp.where(
        last.idle_rounds < _AVERAGED_ROUNDS,
        same_signs & ~turned_back & ((move * move).sum() < _LONGEST_MOVE),
        ~turned_back | (last.age < _AVERAGED_ROUNDS),
    )


def _error_to_aim(error: Array, distance: Array, tol: Array) -> Array:
    return jnp.maximum(error, _as_error(distance / _AIMED_DISTANCE, tol))


def _as_error(ratio: Array, tol: Array) -> Array:
    """An error that passes if `ratio` ≤ 1. A `tol` above the default relaxes that in proportion."""
    return jnp.minimum(tol, DEFAULT_TOL[0]) * ratio


def _float32_error(cov: Quadratic, end: Iterate, settings: Settings) -> Array:
    """The error, raised past `tol` if the loadings may not be those that float64 would reach."""
    A, B, lam = end.A, end.loadings.B, settings.lam
    # An error in B biases the A-step, and so moves the point at which that step vanishes.
    slowest = convergence_rates(cov.times(B), A, B, lam, settings.next_variance).min()
    hidden = jnp.maximum(end.loadings.errors.max(), epsilon(A)) / slowest
    rank = jnp.where(settings.ridge > 0, B.shape[1], settings.rank).astype(B.dtype)
    hidden *= jnp.where(is_saddle(B, lam, rank), _SADDLE_MARGIN, 1.0)
    distance = end.distance + hidden + b_step_uncertainty(cov, A, B, lam, settings.ridge)
    # From another start the alternation can reach another stationary point.
    nonempty = B.any(axis=1)
    ties = jnp.where(nonempty | jnp.append(nonempty[1:], False), settings.ties, 0)
    ratio = jnp.maximum(distance / _OK_DISTANCE, ties.max())
    # Only rounding excuses the alternation from reaching its aim; running out of rounds does not.
    missed = jnp.where(end.n_rounds < settings.max_rounds, 0, end.distance / _AIMED_DISTANCE)
    return jnp.maximum(end.error, _as_error(jnp.maximum(ratio, missed), settings.tol))
