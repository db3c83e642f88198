"""Differentiate a solution through its optimality conditions, with zeros and bounds held fixed."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.derivatives import implicit
from jaxreg._core.linalg import epsilon
from jaxreg._prox.conjugate_gradients import exact_hessian, solve_on
from jaxreg._prox.penalties import Penalty
from jaxreg._prox.problem import Problem


def with_derivatives(coef: Array, problem: Problem, penalty: Penalty) -> Array:
    """Give optimal coefficients their derivatives in everything that the problem holds."""
    return implicit(_condition, _inverse_hessian, coef, (problem, penalty))


def as_value_of(formula: Callable[..., Array], value: Array, *arguments: Any) -> Array:
    """Give a value that the solver has computed the derivatives of `formula(*arguments)`."""
    return implicit(
        lambda value, arguments: value - formula(*arguments),
        lambda *_: lambda step: step,
        value,
        arguments,
    )


def class_shift(coef: Array, problem: Problem, penalty: Penalty) -> Array | float:
    """The part of multinomial coefficients that changes nothing: unpenalised means over classes."""
    if not problem.family.has_classes:
        return 0.0
    is_arbitrary = penalty.is_unpenalised()
    if penalty.bounds is not None:
        is_arbitrary &= jnp.isinf(penalty.bounds[0]) & jnp.isinf(penalty.bounds[1])
    return jnp.where(is_arbitrary, coef.mean(axis=1, keepdims=True), 0)


def _condition(coef: Array, parameters: tuple[Problem, Penalty]) -> Array:
    problem, penalty = parameters
    solution = lax.stop_gradient(coef)
    free, limit = _free(solution, problem, penalty), _limits(solution, problem, penalty)
    point = jnp.where(free, coef, limit)
    gradient = problem.gradient(point) + penalty.gradient(point)
    return jnp.where(free, gradient + class_shift(point, problem, penalty), coef - limit)


def _free(coef: Array, problem: Problem, penalty: Penalty) -> Array:
    return penalty.is_free(coef) & problem.is_used


def _limits(coef: Array, problem: Problem, penalty: Penalty) -> Array | float:
    """What each coefficient that is not free is held at: zero, or a bound."""
    if penalty.bounds is None:
        return 0.0
    # A zero follows a bound of 0 only if the L1 penalty alone would not hold it.
    gradient = lax.stop_gradient(problem.gradient(coef))
    bound = jnp.where(jnp.where(coef == 0, gradient > 0, coef < 0), *penalty.bounds)
    is_pressed = (coef == bound) & ((coef != 0) | (jnp.abs(gradient) > penalty.l1))
    return jnp.where(is_pressed, bound, 0)


def _inverse_hessian(coef: Array, parameters: tuple[Problem, Penalty]) -> Callable[[Array], Array]:
    problem, penalty = parameters
    free, eps = _free(coef, problem, penalty), epsilon(coef)
    exact = exact_hessian(problem, penalty, coef, problem.curvature(problem.predictor(coef)))
    times = exact.times_on(free)
    hessian = exact._replace(
        times_on=lambda _: lambda step: times(step) + class_shift(step, problem, penalty)
    )

    def inverse(rhs: Array) -> Array:
        step, residual = solve_on(free, hessian, rhs, rtol=eps**0.8)
        # Where the solution is not unique, the system may have no solution.
        return jnp.where(free, jnp.where(residual <= eps**0.4, step, jnp.nan), rhs)

    return inverse
