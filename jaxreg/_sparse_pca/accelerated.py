"""The accelerated alternation of SPCA at given penalties. Components are rows here.

Without a penalty, turning the components into each other changes nothing. With a small one the
objective is therefore nearly flat in those directions, and the alternation of Zou, Hastie and
Tibshirani (2006) crawls. Nesterov's momentum speeds it up, restarted as in O'Donoghue and Candès
(2015), "Adaptive restart for accelerated gradient schemes".
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.linalg import epsilon
from jaxreg._data.gram import Quadratic
from jaxreg._sparse_pca.a_step import a_step, reorthonormalised
from jaxreg._sparse_pca.doubts import OK_DISTANCE, convergence_rates, leeway, turns
from jaxreg._sparse_pca.warm_b_step import Loadings, first_loadings, next_loadings

MAX_ROUNDS = 20_000

# In float32 the distance from the stationary point rests on a guess at the rate of convergence, so
# the rounds aim much nearer than OK needs, if rounding allows.
_AIMED_DISTANCE = 2e-4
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


class RoundSettings(NamedTuple):
    """The penalties, the limits, and S's (k+1)-th eigenvalue."""

    lam: Array
    ridge: Array
    tol: Array
    max_rounds: Array
    next_variance: Array


class Round(NamedTuple):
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


def alternate_with_momentum(cov: Quadratic, start: Array, settings: RoundSettings) -> Round:
    """Alternate from the targets `start` until the error is within `tol`, or progress stalls."""
    lam, ridge = settings.lam, settings.ridge
    tol = jnp.maximum(settings.tol, _ROUNDING_ULPS * epsilon(start))
    in_float32 = start.dtype == jnp.float32

    def run(last: Round) -> Round:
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
            allowed_b_error = jnp.clip(OK_DISTANCE * rates.min(), _SOLVED_PART_OF_TOL * tol, tol)
            # A short step means little while momentum carries the targets across a plateau.
            distance = jnp.maximum(distance, last.age * jnp.abs(move).max() / 2)
        travelled = jnp.abs(wanted - last.landmark).max() > _STANDSTILL_ULPS * epsilon(A)
        return Round(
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

    def unfinished(now: Round) -> Array:
        stalled = now.idle_rounds >= _MAX_IDLE_ROUNDS
        stalled |= now.unsolved_rounds >= _MAX_UNSOLVED_ROUNDS
        is_open = (now.error > tol) | ~_is_near(now.distance, tol)
        return is_open & ~stalled & (now.n_rounds < settings.max_rounds)

    unknown, none = jnp.full_like(tol, jnp.inf), jnp.zeros((), jnp.int32)
    first = Round(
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
    return lax.while_loop(unfinished, run, first)


def _keeps_momentum(last: Round, B: Array, step: Array, move: Array) -> Array:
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


def _is_near(distance: Array, tol: Array) -> Array:
    return ~(distance > _AIMED_DISTANCE * leeway(tol))


def ran_out_of_rounds(end: Round, settings: RoundSettings) -> Array:
    """Only rounding excuses the alternation from reaching its aim; `max_rounds` does not."""
    return (end.n_rounds >= settings.max_rounds) & ~_is_near(end.distance, settings.tol)
