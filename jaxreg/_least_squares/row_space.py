"""Algebra with fixed shapes for designs whose rank is only known when the program runs."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.derivatives import again
from jaxreg._core.linalg import nonzero_or_one
from jaxreg._core.platforms import precise


def following_row_space(basis: Array, X: Array, weights: Array, deficient: Array) -> Array:
    """Let a fixed basis of a deficient design's row space turn with X, as minimum-norm fits do.

    The columns of X·basis must be orthogonal under the weights, or zero.
    """
    scores = lax.stop_gradient(X @ basis)
    weighted = lax.stop_gradient(weights)[:, None] * scores
    mixture = weighted / nonzero_or_one((weighted * scores).sum(axis=0))[None] @ (basis.T @ basis)
    return _as_mixture_of_rows(basis, X, jnp.where(deficient, mixture, 0))


@jax.custom_jvp
def _as_mixture_of_rows(basis: Array, X: Array, mixture: Array) -> Array:
    """Xᵀ·mixture, whose value is already known more accurately."""
    return basis


@_as_mixture_of_rows.defjvp
@precise
def _as_mixture_of_rows_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    (_, _, mixture), (_, moved_X, _) = primals, tangents
    return again(_as_mixture_of_rows)(*primals), moved_X.T @ mixture
