"""How cross-validation scores a classifier other than by its deviance.

Each function takes η (n, K, penalties), y (n, K) and the weights (n,) of the rows that are tested,
and gives a number for each penalty. They are step functions of η, so their derivative in it is 0.
"""

import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.arguments import require_option
from jaxreg._core.linalg import nonzero_or_one
from jaxreg._core.sums import nearest_power_of_two, total
from jaxreg._families.curvature import is_likeliest
from jaxreg._families.family import Family
from jaxreg._families.running import sum_before

_FAMILIES_OF = {"auc": ("binomial",), "error": ("binomial", "multinomial")}


def require_measure(measure: str, family: Family) -> None:
    """Insist on a measure that the family has."""
    require_option("measure", measure, ("deviance", *_FAMILIES_OF))
    if measure != "deviance" and family.name not in _FAMILIES_OF[measure]:
        wanted = " or ".join(_FAMILIES_OF[measure])
        raise ValueError(f"measure={measure!r} needs the {wanted} family, not {family.name!r}")


def classification_loss(measure: str, eta: Array, y: Array, weights: Array) -> Array:
    """1 − AUC, or the share of the rows that is misclassified."""
    # Whole weights then add up without rounding, so that equally good penalties tie exactly.
    weights = (weights / nearest_power_of_two(weights.max()))[:, None]
    eta = lax.stop_gradient(eta)
    return _misranked(eta[:, 0], y, weights) if measure == "auc" else _wrong(eta, y, weights)


def _wrong(eta: Array, y: Array, weights: Array) -> Array:
    """Each row is given its likeliest class, or the first of several."""
    if y.shape[1] == 1:
        missed = jnp.where(eta[:, 0] > 0, 1 - y, y)
    else:
        missed = jnp.where(is_likeliest(eta), 0, y[..., None]).sum(axis=1)
    return total(weights * missed) / nonzero_or_one(total(weights))


def _misranked(eta: Array, y: Array, weights: Array) -> Array:
    """The share of the pairs of a 1 and a 0 in which the 0 has the higher η. A tie counts half."""
    ones, zeros = weights * y, weights * (1 - y)
    n_pairs = total(ones) * total(zeros)
    rising, order = lax.sort_key_val(eta, lax.broadcasted_iota(jnp.int32, eta.shape, 0), 0)
    ones, zeros = ones[order, 0], zeros[order, 0]
    is_tied = jnp.pad(rising[:-1] == rising[1:], ((1, 1), (0, 0))).astype(eta.dtype)
    before = sum_before(ones, jnp.ones_like(ones))
    tied_before = sum_before(ones, is_tied[1:])
    tied_after = sum_before(ones, is_tied[:-1], reverse=True)
    ones_below = before - tied_before + (tied_before + ones + tied_after) / 2
    return total(zeros * ones_below) / nonzero_or_one(n_pairs)
