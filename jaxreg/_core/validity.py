"""What each argument's values must satisfy.

The library has one vocabulary, so a rule is keyed by the argument's name. A plain call applies the
rules in NumPy, before anything is compiled. A compiled core turns the same rules into a status.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg._core.sharding import spans_processes


class Rule(NamedTuple):
    """A test of each entry, for NumPy and JAX arrays alike, and the words after "must be"."""

    holds: Callable[[Any], Any]
    wanted: str


Rules = Mapping[str, Rule]


def _finite(x: Any) -> Any:
    return x.__array_namespace__().isfinite(x)


def _non_negative(x: Any) -> Any:
    return _finite(x) & (x >= 0)


def _symmetric(x: Any) -> Any:
    if x.ndim < 2:
        return x == x
    xp = x.__array_namespace__()
    root = xp.sqrt(abs(xp.diagonal(x, axis1=-2, axis2=-1)))
    size = xp.maximum(root[..., :, None] * root[..., None, :], abs(x))
    # Loose enough for a matrix that was rounded to float32, or printed to six digits.
    return (x == x.mT) | (abs(x - x.mT) <= 1e-4 * size)


def _second_moments(x: Any) -> Any:
    negative_diagonal = (x.diagonal(axis1=-2, axis2=-1) < 0).any()
    return _finite(x) & _symmetric(x) & ~negative_diagonal


FINITE = Rule(_finite, "finite, with no NaN or inf")
PENALTY = Rule(_non_negative, "finite and non-negative")
NON_NEGATIVE = Rule(lambda x: x >= 0, "non-negative and not NaN")
_MATRIX = Rule(_second_moments, "finite and symmetric, with a non-negative diagonal")

_RULES: Rules = {
    **dict.fromkeys(["X", "y", "offset", "data", "target", "pilot", "mean", "coef"], FINITE),
    **dict.fromkeys(["lam", "lams", "ridge", "gamma", "criterion", "rtol"], PENALTY),
    **dict.fromkeys(["sigma2", "singular_values"], PENALTY),
    **dict.fromkeys(["penalty_weights", "ridge_weights", "bound", "tol", "max_iter"], NON_NEGATIVE),
    **dict.fromkeys(["max_nonzero", "n_components"], NON_NEGATIVE),
    **dict.fromkeys(["cov", "gram", "kernel"], _MATRIX),
    "weights": Rule(
        lambda x: _non_negative(x) & (x > 0).any(), "finite and non-negative, and not all zero"
    ),
    "n_rounds": Rule(lambda x: x >= 1, "at least 1"),
    "l1_ratio": Rule(lambda x: (x >= 0) & (x <= 1), "between 0 and 1"),
    "min_ratio": Rule(lambda x: (x > 0) & (x <= 1), "above 0 and at most 1"),
}
# A row of weight 0 is deleted, so in these arguments it may hold anything.
_BY_ROW = ("X", "y", "offset")


def valid_entries(name: str, value: Array, rules: Rules | None = None) -> Array:
    """Which entries of one argument meet its rule. `rules` add to, or replace, the usual ones."""
    return _rule(name, rules).holds(jax.lax.stop_gradient(jnp.asarray(value)))


def all_valid(rules: Rules | None = None, /, **arguments: Array | None) -> Array:
    """Whether every given argument meets its rule."""
    valid = jnp.asarray(True)
    for name, value in arguments.items():
        if value is not None:
            valid &= _excused(name, valid_entries(name, value, rules), arguments).all()
    return valid


def describe_invalid(rules: Rules | None = None, /, **arguments: Any) -> str | None:
    """Name the first concrete argument that breaks its rule, and the entry at fault."""
    if spans_processes(*arguments.values()):
        return "some value is not finite, or is out of range; other processes hold part of the data"
    arrays = {name: np.asarray(value) for name, value in arguments.items() if value is not None}
    # Bad weights come first, since they decide which rows count.
    for name in sorted(arrays, key=lambda name: name != "weights"):
        rule, value = _rule(name, rules), arrays[name]
        with np.errstate(all="ignore"):
            valid = np.asarray(rule.holds(value))
        if not valid.all() and not (valid := _excused(name, valid, arrays)).all():
            return f"{name} must be {rule.wanted}{_first_fault(name, value, valid)}"
    return None


def _rule(name: str, rules: Rules | None) -> Rule:
    return rules[name] if rules and name in rules else _RULES[name]


def _excused(name: str, valid: Any, arguments: Mapping[str, Any]) -> Any:
    weights = arguments.get("weights")
    if name not in _BY_ROW or weights is None:
        return valid
    return valid | (weights == 0).reshape(-1, *[1] * (valid.ndim - 1))


def _first_fault(name: str, value: np.ndarray, valid: np.ndarray) -> str:
    if value.ndim == 0:
        return f", not {value:g}"
    if not valid.any() or valid.shape != value.shape:
        return ""
    place = np.unravel_index(np.argmin(valid), valid.shape)
    return f"; {name}[{', '.join(map(str, place))}] is {value[place]:g}"
