"""A family made from a user's function `loss(eta, y)` of one row, by automatic differentiation."""

import dataclasses
from collections.abc import Callable, Hashable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from jaxreg._core.arguments import require_shape
from jaxreg._core.linalg import epsilon
from jaxreg._core.results import is_concrete, result, static
from jaxreg._core.tracing import Program, operations, trace
from jaxreg._families.curvature import WithinRows
from jaxreg._families.family import Family, Response

# With no formula for it, the curvature is relied on over moves this small beside η and y.
_TRUSTED_FRACTION = 0.01


@dataclasses.dataclass(frozen=True)
class _Code:
    """A traced loss. Two are equal, and so share compiled code, if their `fingerprint` is."""

    fingerprint: Hashable
    program: Program = dataclasses.field(compare=False)


@result
class UsersLoss(Family):
    """A user's function, together with the numbers and arrays that it closes over."""

    constants: tuple[Array, ...]
    code: _Code = static()

    name = "custom"
    is_built_in = False

    def has_response_axis(self, y: Array, n: int) -> bool:
        require_shape("y", y, (n, None) if y.ndim == 2 else (n,))
        return y.ndim == 2

    def response(self, y: Array, weights: Array) -> Response:
        """The loss may be NaN at a deleted row's y, which then gives way to a kept row's."""
        given, at_zero = super().response(y, jnp.ones_like(weights)), jnp.zeros_like(y[..., None])
        trial = self.half_deviance(at_zero, given) + self.slope(at_zero, given)
        is_usable = (weights[:, None] > 0) | jnp.isfinite(trial).all(axis=1)
        return super().response(jnp.where(is_usable, y, y[jnp.argmax(weights)][None]), weights)

    def half_deviance(self, eta: Array, response: Response) -> Array:
        """The loss itself, since its least value is unknown."""
        return response.weights * _by_row_and_lane(self._of_row, eta, response.y)[:, None]

    def slope(self, eta: Array, response: Response) -> Array:
        return response.weights * _by_row_and_lane(jax.grad(self._of_row), eta, response.y)

    def curvature(self, eta: Array, response: Response) -> WithinRows:
        second = _by_row_and_lane(jax.hessian(self._of_row), eta, response.y)
        blocks = response.weights[..., None] * second
        return WithinRows(diagonal=jnp.diagonal(blocks, axis1=1, axis2=2).mT, blocks=blocks)

    def rises(self, eta: Array, move: Array, slack: Array, response: Response) -> Array:
        move = jnp.where(jnp.abs(move) > slack, move, 0)
        far_slope = self.slope(eta + move / epsilon(eta), response)
        by_response = far_slope * move
        cancelled = epsilon(eta) ** 0.4 * jnp.abs(by_response).sum(axis=1, keepdims=True)
        rate = by_response.sum(axis=1, keepdims=True)
        return (rate > cancelled) | (rate == jnp.inf)

    def trusts(self, eta: Array, move: Array, response: Response) -> Array:
        size = jnp.abs(eta) + jnp.abs(response.y)
        typical = jnp.exp((response.weights * jnp.log1p(size)).sum(axis=0, keepdims=True)) - 1
        return jnp.abs(move) <= _TRUSTED_FRACTION * (size + typical)

    def shrinkage_cost(self, eta: Array, fraction: Array, response: Response) -> Array:
        """Only an estimate: what it would be if the loss were a square."""
        return 2 * fraction**2 * jnp.abs(self.half_deviance(eta, response))

    def is_convex_at(self, eta: Array, response: Response) -> Array:
        """Whether no row's second derivatives have a negative minor of order 1 or 2."""
        curvature = self.curvature(eta, response)
        # Autodiff can round a curvature of zero to a slightly negative one.
        rounding = epsilon(eta) ** 0.5 * jnp.abs(curvature.diagonal).max(axis=(0, 1), keepdims=True)
        root = jnp.sqrt(jnp.maximum(curvature.diagonal, 0) + rounding)
        too_large = jnp.abs(curvature.blocks) > root[:, :, None] * root[:, None] + rounding[None]
        return ~((curvature.diagonal < -rounding).any() | too_large.any())

    def _of_row(self, eta: Array, y: Array) -> Array:
        return self.code.program(self.constants, eta, y)


def as_users_loss(loss: Callable[..., Any], row_shape: tuple[int, ...], dtype: DTypeLike) -> Family:
    """Trace a user's function now, so that a value that it closes over may change or be traced."""

    def on_vectors(eta: Array, y: Array) -> Array:
        value = jnp.asarray(loss(eta.reshape(row_shape), y.reshape(row_shape)))
        if value.shape != () or not jnp.issubdtype(value.dtype, jnp.floating):
            raise TypeError(
                f"the loss must return one float for a row whose eta and y have shape {row_shape}, "
                f"not {value.dtype} of shape {value.shape}"
            )
        return value.astype(dtype)

    row = jax.ShapeDtypeStruct(row_shape or (1,), dtype)
    program, constants = trace(on_vectors, row, row)
    return UsersLoss(
        constants=constants, code=_Code(_fingerprint(program, constants, row), program)
    )


def _fingerprint(program: Program, constants: tuple[Array, ...], row: Any) -> Hashable:
    """The operations of the loss and of its two derivatives, which a rule of its own may change."""

    def with_derivatives(constants: Any, eta: Array, y: Array) -> Any:
        value_and_slope = jax.value_and_grad(program, argnums=1)
        return jax.jvp(lambda eta: value_and_slope(constants, eta, y), (eta,), (eta,))

    traced = jax.make_jaxpr(with_derivatives)(constants, row, row)
    # Arrays that only a rule closes over stay inside the compiled code.
    held = tuple(np.asarray(x).tobytes() if is_concrete(x) else object() for x in traced.consts)
    return operations(traced.jaxpr), held


def _by_row_and_lane(function: Callable[[Array, Array], Array], eta: Array, y: Array) -> Array:
    return jax.vmap(jax.vmap(function, (1, None), -1))(eta, y[..., 0])
