"""Solve elastic nets from the largest penalty down, each by Newton's method from the one before.

Source: Friedman, Hastie and Tibshirani (2010), "Regularization paths for generalized linear models
via coordinate descent", section 2.5.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.linalg import epsilon
from jaxreg._l1.indexing import entry, with_entry
from jaxreg._l1.newton import newton
from jaxreg._l1.problem import LassoProblem

# From a solution at a far larger penalty, nearly every variable looks active, and with p > n
# Newton's method then sheds them slowly. So the L1 penalty falls by at most this factor at a time.
_LONGEST_STRIDE = 10


class _Solved(NamedTuple):
    """A solution, and the sum of its two penalties; ∞ before there is one."""

    coef: Array
    strength: Array


class _Descent(NamedTuple):
    """The state of `newton_path`.

    Attributes:
        coef: The answers, shape (m, p).
        n_iter: The steps spent on each, with those at the penalties put in before it.
        waiting: Which are still to be found.
        l1: The last L1 penalty solved for.
        last: Its solution.
        earlier: The solution before that.
    """

    coef: Array
    n_iter: Array
    waiting: Array
    l1: Array
    last: _Solved
    earlier: _Solved


def newton_path(
    problem: LassoProblem,
    l1: Array,
    l2: Array,
    wanted: Array,
    coef: Array,
    n_iter: Array,
    tol: Array,
    max_steps: Array,
) -> tuple[Array, Array]:
    """Replace the `wanted` rows of `coef` and `n_iter`, taking at most `max_steps` for each."""
    strength = l1 + l2
    penalised = problem.allowed & (problem.l1_weights > 0)
    entering = jnp.abs(problem.target) / problem.l1_weights
    top = jnp.where(penalised, entering, 0).max()

    def solve_next(now: _Descent) -> _Descent:
        i = lax.argmax(jnp.where(now.waiting, strength, -1), 0, jnp.int32)
        goal, spent = entry(l1, i), entry(now.n_iter, i)
        # No stop on the way helps toward a penalty that is lost in rounding.
        stop = now.l1 / _LONGEST_STRIDE
        arrives = (stop <= goal) | (goal <= epsilon(goal) * top) | (2 * spent >= max_steps)
        factor = jnp.where(arrives, 1, stop / goal)
        here = factor * entry(strength, i)
        start = _extrapolated(now.earlier, now.last, here)
        new = newton(problem, factor * goal, factor * entry(l2, i), start, tol, max_steps - spent)
        repeats = here == now.last.strength
        return _Descent(
            coef=with_entry(now.coef, new.coef, i),
            n_iter=with_entry(now.n_iter, spent + new.n_iter, i),
            waiting=with_entry(now.waiting, ~arrives, i),
            l1=jnp.minimum(factor * goal, top),
            last=_Solved(jnp.where(jnp.isfinite(new.coef), new.coef, 0), here),
            earlier=_Solved(
                *(jnp.where(repeats, *x) for x in zip(now.earlier, now.last, strict=True))
            ),
        )

    none = _Solved(jnp.zeros_like(problem.target), jnp.full((), jnp.inf, l1.dtype))
    first = _Descent(coef, n_iter, wanted, top, none, none)
    end = lax.while_loop(lambda now: now.waiting.any(), solve_next, first)
    return end.coef, end.n_iter


def _extrapolated(earlier: _Solved, last: _Solved, strength: Array) -> Array:
    """Extend the line through two solutions, by at most their distance, and change no sign."""
    fraction = (last.strength - strength) / (earlier.strength - last.strength)
    guess = last.coef + jnp.fmin(fraction, 1) * (last.coef - earlier.coef)
    return jnp.where(guess * jnp.sign(last.coef) > 0, guess, 0)
