"""Derivatives of the graphical lasso, from its optimality condition on the support.

There Θ⁻¹ = C + Λ∘sign Θ, so W dΘ W = −dC − dΛ∘sign Θ. Conjugate gradients solve this with p × p
products, and the Jacobian, which has p⁴ entries, is never formed.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.compiling import precise
from jaxreg._core.derivatives import implicit
from jaxreg._core.linalg import epsilon, nonzero_or_one
from jaxreg._glasso.box_step import conjugate_gradients
from jaxreg._glasso.problem import Solution
from jaxreg._glasso.sparse_product import multiplier, sandwicher

_MAX_PRODUCTS = 5000


class _Condition(NamedTuple):
    target: Array
    cov: Array
    support: Array


def differentiable(corr: Array, penalty: Array, solution: Solution) -> tuple[Array, Array]:
    """The precision and its inverse, with derivatives in `corr` and `penalty` attached."""
    # An unpenalised entry that happens to be zero is free to move.
    support = (solution.precision != 0) | (penalty == 0)
    target = corr + penalty * jnp.sign(solution.precision)
    condition = _Condition(target, solution.cov, support)
    precision = implicit(_residual, _invert_jacobian, solution.precision, condition)
    return precision, _known_inverse(precision, solution.cov)


def _residual(precision: Array, condition: _Condition) -> Array:
    target, cov, support = condition
    inverse = _known_inverse(jnp.where(support, precision, 0), cov)
    return jnp.where(support, target - inverse, precision)


def _invert_jacobian(precision: Array, condition: _Condition) -> Callable[[Array], Array]:
    _, cov, support = condition
    reduction = epsilon(precision) ** 0.5
    around_precision = sandwicher(precision)

    def solve(push: Array) -> Array:
        size = nonzero_or_one(jnp.abs(jnp.where(support, push, 0)).max())
        # With a full support, Θ · Θ would be the exact inverse of W · W.
        step, residual = conjugate_gradients(
            lambda direction: cov @ multiplier(direction, support)(cov),
            lambda residual: around_precision(residual.T),
            support,
            jnp.where(support, push / size, 0),
            reduction,
            _MAX_PRODUCTS,
        )
        solved = jnp.abs(jnp.where(support, residual, 0)).max() <= reduction**0.5
        return jnp.where(support, jnp.where(solved, size, jnp.nan) * step, push)

    return solve


@jax.custom_jvp
def _known_inverse(matrix: Array, inverse: Array) -> Array:
    """An inverse that is already at hand, with the derivative of one computed from `matrix`."""
    return inverse


@_known_inverse.defjvp
@precise
def _known_inverse_jvp(
    primals: tuple[Array, Array], tangents: tuple[Array, Array]
) -> tuple[Array, Array]:
    inverse = _known_inverse(primals[0], lax.stop_gradient(primals[1]))
    return inverse, -inverse @ tangents[0] @ inverse
