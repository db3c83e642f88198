"""Derivatives of lasso solutions, from their optimality conditions on a fixed support."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.derivatives import implicit
from jaxreg._l1.problem import LassoProblem


class _Penalised(NamedTuple):
    problem: LassoProblem
    sign: Array
    l1: Array
    l2: Array


class _Constrained(NamedTuple):
    problem: LassoProblem
    coef: Array
    bound: Array
    binds: Array


def differentiable(problem: LassoProblem, coef: Array, l1: Array, l2: Array) -> Array:
    """Attach derivatives to one solution, holding its support fixed."""
    given = _Penalised(problem, lax.stop_gradient(jnp.sign(coef)), l1, l2)
    return implicit(_stationarity, _invert_stationarity, coef, given)


def differentiable_multiplier(
    problem: LassoProblem, coef: Array, lam: Array, bound: Array
) -> Array:
    """Attach derivatives to the penalty at which the solution's weighted L1 norm is `bound`."""
    return implicit(_slack, _invert_slack, lam, _Constrained(problem, coef, bound, lam > 0))


def _stationarity(coef: Array, given: _Penalised) -> Array:
    problem, active = given.problem, given.sign != 0
    gradient = problem.negative_gradient(jnp.where(active, coef, 0), given.l2)
    return jnp.where(active, given.l1 * problem.l1_weights * given.sign - gradient, coef)


def _invert_stationarity(coef: Array, given: _Penalised) -> Callable[[Array], Array]:
    return given.problem.quadratic.inverse_on(given.sign != 0, given.l2 * given.problem.l2_weights)


def _slack(lam: Array, given: _Constrained) -> Array:
    moving = differentiable(given.problem, given.coef, lam, jnp.zeros_like(lam))
    slack = given.bound - (jnp.sign(given.coef) * given.problem.l1_weights) @ moving
    return jnp.where(given.binds & given.coef.any(), slack, lam)


def _invert_slack(lam: Array, given: _Constrained) -> Callable[[Array], Array]:
    _, rate = jax.jvp(lambda lam: _slack(lam, given), (lam,), (jnp.ones_like(lam),))
    return lambda rhs: rhs / rate
