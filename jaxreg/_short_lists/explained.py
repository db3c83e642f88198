"""The variance that several components explain together, by either measure, and its gradient.

Throughout, the covariance is S = RᵀR for a root R, and loadings are the unit rows of V.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.linalg import epsilon, nonzero_or_one

MEASURES = ("adjusted", "span")

# Gram–Schmidt leaves a dependent vector with this many rounding units of its length, at most.
DEPENDENT_ULPS = 64


class Orthogonalised(NamedTuple):
    """Vectors less their projections on the earlier ones. A dependent vector leaves zeros.

    Attributes:
        residuals: Orthogonal rows, shape (k, length).
        weights: The lower triangle W with residuals = W @ vectors.
        squares: The squared length of each residual.
    """

    residuals: Array
    weights: Array
    squares: Array


class Explained(NamedTuple):
    """A measure of explained variance at V.

    Attributes:
        total: Its value.
        step: Its gradient along the unit sphere of each row, scaled as by the power method: with
            one component, v + step is Sv/vᵀSv. It is free of units, and zero at an eigenvector.
    """

    total: Array
    step: Array


def orthogonalise(vectors: Array) -> Orthogonalised:
    """Modified Gram–Schmidt on the rows, in order."""
    k, length = vectors.shape
    noise = (DEPENDENT_ULPS * epsilon(vectors)) ** 2 * (vectors * vectors).sum(axis=1)
    index = jnp.arange(k, dtype=jnp.int32)

    def take_out(rows: Array, j: Array) -> tuple[Array, Array]:
        products = rows[:, :length] @ rows[j, :length]
        independent = products[j] > noise[j]
        slopes = jnp.where(independent & (index > j), products / nonzero_or_one(products[j]), 0)
        # A dependent row is subtracted from itself.
        slopes = jnp.where(~independent & (index == j), 1, slopes)
        return rows - slopes[:, None] * rows[j][None], jnp.where(independent, products[j], 0)

    # The identity at the side records the row operations.
    rows, squares = lax.scan(take_out, jnp.hstack([vectors, jnp.eye(k, dtype=noise.dtype)]), index)
    return Orthogonalised(rows[:, :length], rows[:, length:], squares)


def explained_variance(root: Array, V: Array, measure: str) -> Explained:
    """Zou's adjusted variance, or the variance of the projection on the span of the loadings."""
    return _adjusted(root, V) if measure == "adjusted" else _span(root, V)


def _adjusted(root: Array, V: Array) -> Explained:
    # Each residual is shortest at its own weights, so their movement adds nothing to the gradient.
    scores = orthogonalise(V @ root.T)
    half_gradient = (scores.weights.T @ scores.residuals) @ root
    variances = scores.squares[:, None]
    step = jnp.where(variances > 0, half_gradient / nonzero_or_one(variances) - V, 0)
    return Explained(scores.squares.sum(), step)


def _span(root: Array, V: Array) -> Explained:
    # With the least-squares scores U = (VVᵀ)⁻¹VRᵀ, this is descent on ‖R − UᵀV‖² for a fixed U.
    basis = orthogonalise(V)
    products = basis.residuals @ root.T
    coordinates = products / nonzero_or_one(basis.squares)[:, None]
    scores = basis.weights.T @ coordinates
    overlaps = scores @ scores.T
    half_gradient = scores @ root - overlaps @ V
    step = half_gradient / nonzero_or_one(jnp.diagonal(overlaps))[:, None]
    return Explained((products * coordinates).sum(), step)
