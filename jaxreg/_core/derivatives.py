"""Derivative rules that the estimators share."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero

from jaxreg._core.platforms import precise
from jaxreg._core.results import Info, has_failed

T = TypeVar("T")


def with_derivatives_of(function: Callable[..., T], route: Callable[..., T]) -> Callable[..., T]:
    """`function`, whose value comes by an equivalent `route` unless it is differentiated."""
    joined = jax.custom_jvp(route)

    @functools.partial(joined.defjvp, symbolic_zeros=True)
    def differentiate(primals: Any, tangents: Any) -> Any:
        leaves, structure = jax.tree.flatten(primals)
        moves = {
            i: t for i, t in enumerate(jax.tree.leaves(tangents)) if type(t) is not SymbolicZero
        }

        def of_moving(moving: dict[int, Array]) -> T:
            merged = [moving.get(i, leaf) for i, leaf in enumerate(leaves)]
            return function(*jax.tree.unflatten(structure, merged))

        return jax.jvp(of_moving, ({i: leaves[i] for i in moves},), (moves,))

    return joined


def again(function: Callable[..., T], *static: Any) -> Callable[..., T]:
    """How a derivative rule calls its own function, so that second derivatives meet the rule too.

    When JAX 0.10 differentiates a `scan` in reverse, it strips the outermost rule from each call in
    the body, and a second derivative then misses it without a sign. It does not look inside a
    checkpoint, so here it strips a wrapper and leaves the rule.
    """
    function = functools.partial(function, *static)
    return with_derivatives_of(function, jax.checkpoint(function, prevent_cse=False))


def implicit(
    condition: Callable[[Array, Any], Array],
    invert: Callable[[Array, Any], Callable[[Array], Array]],
    solution: Array,
    parameters: Any,
) -> Array:
    """Give a solution the derivatives, of any order, that its optimality condition implies.

    Neither function may close over a traced value. Neither runs unless the result is
    differentiated.

    Args:
        condition: `condition(solution, parameters)` is zero, and its Jacobian in the solution is
            symmetric.
        invert: `invert(solution, parameters)` returns a function that applies the inverse of that
            Jacobian. It is never differentiated or transposed, so it may loop.
        solution: The answer, found under `stop_gradient`.
        parameters: A pytree of the arrays that the condition depends on.
    """
    return _solution(condition, invert, lax.stop_gradient(solution), parameters)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def _solution(condition: Any, invert: Any, solution: Array, parameters: Any) -> Array:
    return solution


@_solution.defjvp
@precise
def _solution_jvp(condition: Any, invert: Any, primals: Any, tangents: Any) -> tuple[Array, Array]:
    # Going through the rule again is what makes second derivatives right.
    solution, parameters = again(_solution, condition, invert)(*primals), primals[1]
    push = jax.jvp(lambda moved: condition(solution, moved), (parameters,), (tangents[1],))[1]
    inverse = invert(*lax.stop_gradient((solution, parameters)))

    def jacobian(step: Array) -> Array:
        return jax.jvp(lambda moved: condition(moved, parameters), (solution,), (step,))[1]

    step = lax.custom_linear_solve(jacobian, push, lambda _, rhs: inverse(rhs), symmetric=True)
    return solution, -step


def nan_where(failed: Array, values: T, inputs: Any) -> T:
    """Make float leaves NaN where a fit failed, and their derivatives in all `inputs` too.

    `failed` lines up with the leading axes of each leaf. A plain `where` would give gradients of
    zero, which look like an answer.
    """
    floats = [leaf for leaf in jax.tree.leaves(inputs) if jnp.issubdtype(leaf.dtype, jnp.floating)]

    def spoil(leaf: Array) -> Array:
        if not jnp.issubdtype(leaf.dtype, jnp.floating):
            return leaf
        return _spoil(jnp.expand_dims(failed, range(failed.ndim, leaf.ndim)), leaf, floats)

    return jax.tree.map(spoil, values)


def blank_if_failed(info: Info, values: T, inputs: Any) -> T:
    """The last step of a core: where the fit failed, make its floats NaN and its counts zero."""
    failed = has_failed(info.status)

    def zero_count(leaf: Array) -> Array:
        if jnp.issubdtype(leaf.dtype, jnp.floating):
            return leaf
        where = jnp.expand_dims(failed, range(failed.ndim, leaf.ndim))
        return jnp.where(where, jnp.zeros_like(leaf), leaf)

    return jax.tree.map(zero_count, nan_where(failed, values, inputs))


@jax.custom_jvp
def _spoil(failed: Array, value: Array, inputs: list[Array]) -> Array:
    return jnp.where(failed, jnp.nan, value)


@_spoil.defjvp
def _spoil_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    failed, value, _ = primals
    _, moved, moved_inputs = tangents
    link = sum((tangent.sum().astype(value.dtype) for tangent in moved_inputs), start=0.0)
    # The slope is itself spoiled, so that higher derivatives are NaN as well.
    slope = again(_spoil)(failed, jnp.zeros(failed.shape, value.dtype), primals[2])
    return _spoil(*primals), moved + slope * link


def finite_or_zero(x: Array) -> Array:
    """Blank NaN and inf, on which LAPACK can loop for ever. The status still reports them."""
    return jnp.where(jnp.isfinite(x), x, 0)


def not_differentiable(reason: str, tree: T) -> T:
    """Pass arrays through, and raise `NotImplementedError` if they are differentiated."""
    return _undifferentiated(reason, tree)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _undifferentiated(reason: str, tree: Any) -> Any:
    return tree


@_undifferentiated.defjvp
def _refuse(reason: str, primals: Any, tangents: Any) -> Any:
    raise NotImplementedError(reason)
