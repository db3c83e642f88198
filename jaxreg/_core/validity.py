"""What each argument's values must satisfy.

The library has one vocabulary, so a rule is keyed by the argument's name. Compiled cores turn the
rules into a status; after a failed plain call the same rules name the argument at fault.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array


def _finite(x: Array) -> Array:
    return jnp.isfinite(x)


def _non_negative(x: Array) -> Array:
    return jnp.isfinite(x) & (x >= 0)


def _symmetric(x: Array) -> Array:
    if x.ndim < 2:
        return jnp.ones(x.shape, bool)
    root = jnp.sqrt(jnp.abs(jnp.diagonal(x, axis1=-2, axis2=-1)))
    size = jnp.maximum(root[..., :, None] * root[..., None, :], jnp.abs(x))
    # Loose enough for a matrix that was rounded to float32, or printed to six digits.
    return (x == x.mT) | (jnp.abs(x - x.mT) <= 1e-4 * size)


def _second_moments(x: Array) -> Array:
    negative_diagonal = (jnp.diagonal(x, axis1=-2, axis2=-1) < 0).any()
    return jnp.isfinite(x) & _symmetric(x) & ~negative_diagonal


_Rule = tuple[Callable[[Array], Array], str]
_FINITE: _Rule = (_finite, "finite, with no NaN or inf")
_PENALTY: _Rule = (_non_negative, "finite and non-negative")
_NON_NEGATIVE: _Rule = (lambda x: x >= 0, "non-negative and not NaN")
_MATRIX: _Rule = (_second_moments, "finite and symmetric, with a non-negative diagonal")

_RULES: dict[str, _Rule] = {
    **dict.fromkeys(["X", "y", "data", "target", "pilot", "mean", "coef"], _FINITE),
    **dict.fromkeys(["lam", "lams", "ridge", "gamma", "criterion", "rtol"], _PENALTY),
    **dict.fromkeys(["sigma2", "singular_values"], _PENALTY),
    **dict.fromkeys(["penalty_weights", "bound", "tol", "max_iter"], _NON_NEGATIVE),
    **dict.fromkeys(["max_nonzero", "n_components"], _NON_NEGATIVE),
    **dict.fromkeys(["cov", "gram", "kernel"], _MATRIX),
    "weights": (
        lambda x: _non_negative(x) & (x > 0).any(),
        "finite and non-negative, and not all zero",
    ),
    "n_rounds": (lambda x: x >= 1, "at least 1"),
    "l1_ratio": (lambda x: (x >= 0) & (x <= 1), "between 0 and 1"),
    "min_ratio": (lambda x: (x > 0) & (x <= 1), "above 0 and at most 1"),
}


def valid_entries(name: str, value: Array) -> Array:
    """Which entries of one argument meet its rule."""
    return _RULES[name][0](jax.lax.stop_gradient(jnp.asarray(value)))


def all_valid(**arguments: Array | None) -> Array:
    """Whether every given argument meets its rule."""
    valid = jnp.asarray(True)
    for name, value in arguments.items():
        if value is not None:
            valid &= valid_entries(name, value).all()
    return valid


def describe_invalid(**arguments: Any) -> str | None:
    """Name the first concrete argument that breaks its rule."""
    for name, value in arguments.items():
        if not all_valid(**{name: value}):
            return f"{name} must be {_RULES[name][1]}"
    return None
