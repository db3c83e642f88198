"""Choose the tests to report, at a given false discovery rate.

Source: Benjamini and Hochberg (1995).
"""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core.arguments import as_floats, as_parameter, as_static_count
from jaxreg._core.compiling import core
from jaxreg._core.linalg import epsilon
from jaxreg._core.reporting import require_valid
from jaxreg._core.validity import Rule, all_valid, valid_entries

_RULES = {
    "p_value": Rule(lambda p: ~((p < 0) | (p > 1)), "between 0 and 1, or NaN"),
    "rate": Rule(lambda rate: (rate >= 0) & (rate <= 1), "between 0 and 1, such as 0.1"),
}


def discoveries(p_value: ArrayLike, rate: ArrayLike = 0.1, *, axis: int) -> Array:
    """Benjamini and Hochberg's selection: the i least p-values, for the last p₍ᵢ₎ ≤ rate·i/m.

    Args:
        p_value: Any shape. A NaN counts among the m tests, and is never selected.
        rate: The false discovery rate.
        axis: The axis that holds one family of m tests (static): -2 for the `p_value` of
            `loading_test`, which gives a list for each component, and -1 for that of `ols`.

    Returns:
        Booleans, shaped like `p_value`. Under `jit`, bad input selects nothing in its family.

    Examples:
        >>> import jaxreg
        >>> print(jaxreg.discoveries([0.04, 0.6, 0.03, 0.2], 0.1, axis=-1))
        [ True False  True False]
    """
    (values,) = as_floats(p_value=p_value)
    if values.ndim == 0:
        raise ValueError("p_value must have an axis of tests, not be a single number")
    axis = as_static_count("axis", axis, least=-values.ndim, most=values.ndim - 1)
    level = as_parameter("rate", rate, values.dtype)
    require_valid("discoveries", _RULES, p_value=values, rate=level)
    return _discoveries(values, level, axis=axis)


@core
def _discoveries(p_value: Array, rate: Array, *, axis: int) -> Array:
    tests = jnp.moveaxis(p_value, axis, -1)
    m, ordered = tests.shape[-1], jnp.sort(tests, axis=-1)
    ranks = jnp.broadcast_to(jnp.arange(1, m + 1, dtype=tests.dtype), tests.shape)
    # P-values that are counts often lie on the line itself, and rounding must not put them above.
    passes = ordered * m <= rate * ranks * (1 + 4 * epsilon(tests))
    largest = jnp.where(passes, ordered, -1).max(axis=-1, keepdims=True, initial=-1)
    valid = valid_entries("p_value", tests, _RULES).all(axis=-1, keepdims=True)
    valid &= all_valid(_RULES, rate=rate)
    return jnp.moveaxis((tests <= largest) & valid, -1, axis)
