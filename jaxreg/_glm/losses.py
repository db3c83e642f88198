"""The loss of one row: a built-in family's in closed form, and a user's by autodiff.

Linear predictors have shape (n, K, lanes), and responses (n, K, 1).
"""

import dataclasses
import functools
from collections.abc import Callable, Hashable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from jaxreg._core.results import result, static
from jaxreg._resampling.program_cache import _operations

FAMILIES = ("gaussian", "binomial", "poisson", "multinomial")
CUSTOM = "custom"


@dataclasses.dataclass(frozen=True)
class _Program:
    """A traced loss. Two are equal if they do the same operations, so they share compiled code."""

    operations: Hashable
    jaxpr: Any = dataclasses.field(compare=False)


@result
class Loss:
    """A family, or a user's function together with the arrays that it closes over."""

    constants: tuple[Array, ...]
    family: str = static()
    program: _Program | None = static()

    @property
    def is_quadratic(self) -> bool:
        """Whether the curvature is 1 everywhere."""
        return self.family == "gaussian"

    def excess(self, eta: Array, y: Array) -> Array:
        """Half of each row's deviance, shape (n, 1, lanes). For a user's loss, the loss itself."""
        if self.family == CUSTOM:
            return _for_each_row_and_lane(self._of_one_row, eta, y)
        return _HALF_DEVIANCE[self.family](eta, y).sum(axis=1, keepdims=True)

    def slope(self, eta: Array, y: Array) -> Array:
        """The derivative in η."""
        if self.family == CUSTOM:
            return _for_each_row_and_lane(jax.grad(lambda *row: self._of_one_row(*row)[0]), eta, y)
        if self.family == "binomial":
            # The smaller of the two probabilities is never rounded away.
            smaller = jax.nn.sigmoid(jnp.where(eta > 0, -eta, eta))
            return jnp.where(eta > 0, (1 - y) - smaller, smaller - y)
        return mean_of(self.family, eta, axis=1) - y

    def curvature(self, eta: Array, y: Array) -> Array:
        """The second derivatives in one lane: shape (n, K, K), or (n, 1, 1) if quadratic."""
        if self.is_quadratic:
            return jnp.ones((len(eta), 1, 1), eta.dtype)
        n, K, _ = eta.shape
        axes = jnp.broadcast_to(jnp.eye(K, dtype=eta.dtype), (n, K, K))
        return jax.jvp(lambda at: self.slope(at, y), (jnp.broadcast_to(eta, axes.shape),), (axes,))[
            1
        ]

    def _of_one_row(self, eta: Array, y: Array) -> Array:
        assert self.program is not None
        return jax.core.eval_jaxpr(self.program.jaxpr, self.constants, eta, y)[0]


def as_loss(family: Any, row_shape: tuple[int, ...], dtype: DTypeLike) -> Loss:
    """Trace a user's function now, so that a value it closes over may change or be traced."""
    if not callable(family):
        return Loss(constants=(), family=family, program=None)

    def on_vectors(eta: Array, y: Array) -> Array:
        value = jnp.asarray(family(eta.reshape(row_shape), y.reshape(row_shape)))
        if value.shape != () or not jnp.issubdtype(value.dtype, jnp.floating):
            raise TypeError(
                f"the loss must return one float for a row whose eta and y have shape {row_shape}, "
                f"not {value.dtype} of shape {value.shape}"
            )
        return value.astype(dtype)[None]

    row = jax.ShapeDtypeStruct(row_shape or (1,), dtype)
    traced = jax.make_jaxpr(on_vectors)(row, row)
    program = _Program(_operations(traced.jaxpr), traced.jaxpr)
    return Loss(constants=tuple(traced.consts), family=CUSTOM, program=program)


def mean_of(family: str, eta: Array, axis: int) -> Array:
    """The inverse link, with classes along `axis`. For a user's loss, η itself."""
    links: dict[str, Callable[[Array], Array]] = {
        "binomial": jax.nn.sigmoid,
        "poisson": jnp.exp,
        "multinomial": functools.partial(jax.nn.softmax, axis=axis),
    }
    return links[family](eta) if family in links else eta


def is_convex(curvature: Array) -> Array:
    """Whether no row's second derivatives (n, K, K) have a negative minor of order 1 or 2."""
    diagonal = jnp.diagonal(curvature, axis1=1, axis2=2)
    # Autodiff can round a curvature of zero to a slightly negative one.
    rounding = float(jnp.finfo(curvature.dtype).eps) ** 0.5 * jnp.abs(diagonal).max()
    root = jnp.sqrt(jnp.maximum(diagonal, 0) + rounding)
    too_large = jnp.abs(curvature) > root[:, :, None] * root[:, None] + rounding
    return ~((diagonal < -rounding).any() | too_large.any())


def _for_each_row_and_lane(function: Callable[..., Array], eta: Array, y: Array) -> Array:
    return jax.vmap(jax.vmap(function, (1, None), 1))(eta, y[..., 0])


def _safe_log(y: Array) -> Array:
    return jnp.log(jnp.where(y > 0, y, 1))


def _binomial(eta: Array, y: Array) -> Array:
    entropy = -y * _safe_log(y) - (1 - y) * _safe_log(1 - y)
    linear_part = jnp.where(eta > 0, 1 - y, -y) * eta
    return jnp.log1p(jnp.exp(jnp.where(eta > 0, -eta, eta))) + linear_part - entropy


def _poisson(eta: Array, y: Array) -> Array:
    # Written in log(μ/y), large counts do not cancel.
    log_ratio = eta - _safe_log(y)
    return jnp.where(y > 0, y * (jnp.expm1(log_ratio) - log_ratio), jnp.exp(log_ratio))


_HALF_DEVIANCE: dict[str, Callable[[Array, Array], Array]] = {
    "gaussian": lambda eta, y: (eta - y) ** 2 / 2,
    "binomial": _binomial,
    "poisson": _poisson,
    "multinomial": lambda eta, y: y * (_safe_log(y) - jax.nn.log_softmax(eta, axis=1)),
}
