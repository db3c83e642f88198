"""Derivatives of the graphical lasso, from its optimality condition on the support.

There Θ⁻¹ = C + Λ∘sign Θ, so W dΘ W = −dC − dΛ∘sign Θ. Conjugate gradients solve this with p × p
products, and the Jacobian, which has p⁴ entries, is never formed.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.derivatives import again, implicit
from jaxreg._core.linalg import epsilon, nonzero_or_one
from jaxreg._core.platforms import precise
from jaxreg._glasso.box_step import conjugate_gradients
from jaxreg._glasso.problem import Estimate
from jaxreg._glasso.sparse_product import congruence_by, pattern_of, sparse_times

# A system that needs more is too ill-conditioned to trust, and its derivative is NaN.
_MOST_PRODUCTS = 5000


class _Condition(NamedTuple):
    target: Array
    cov: Array
    support: Array


def differentiable_precision(
    corr: Array, penalty: Array, estimate: Estimate
) -> tuple[Array, Array]:
    """The precision and its inverse, with derivatives in `corr` and `penalty` attached."""
    # An unpenalised entry that happens to be zero is free to move.
    support = (estimate.precision != 0) | (penalty == 0)
    target = corr + penalty * jnp.sign(estimate.precision)
    condition = _Condition(target, estimate.cov, support)
    precision = implicit(_residual, _invert_jacobian, estimate.precision, condition)
    return precision, _known_inverse(precision, estimate.cov)


def _residual(precision: Array, condition: _Condition) -> Array:
    target, cov, support = condition
    inverse = _known_inverse(jnp.where(support, precision, 0), cov)
    return jnp.where(support, target - inverse, precision)


def _invert_jacobian(precision: Array, condition: _Condition) -> Callable[[Array], Array]:
    _, cov, support = condition
    reduction = epsilon(precision) ** 0.5
    around_precision, pattern = congruence_by(precision), pattern_of(support)

    def solve(rhs: Array) -> Array:
        size = nonzero_or_one(jnp.abs(jnp.where(support, rhs, 0)).max())
        # With a full support, Θ · Θ would be the exact inverse of W · W.
        end = conjugate_gradients(
            lambda direction: cov @ sparse_times(direction, pattern, cov),
            around_precision,
            support,
            jnp.where(support, rhs / size, 0),
            reduction,
            _MOST_PRODUCTS,
        )
        solved = jnp.abs(jnp.where(support, end.residual, 0)).max() <= reduction**0.5
        return jnp.where(support, jnp.where(solved, size, jnp.nan) * end.solution, rhs)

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
    (matrix, known), (moved, _) = primals, tangents
    inverse = again(_known_inverse)(matrix, lax.stop_gradient(known))
    return inverse, -inverse @ moved @ inverse
