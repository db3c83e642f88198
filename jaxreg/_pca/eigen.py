"""Eigenpairs of a covariance, from the matrix or from its rows, and how they move with it."""

import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.factorisations import eigh, qr, qr_triangle, svd
from jaxreg._core.linalg import epsilon, nonzero_or_one
from jaxreg._core.loops import overlapping_block
from jaxreg._core.results import result

# A block of this many entries stays in one core's second-level cache.
_QR_BLOCK_ENTRIES = 100_000
# Rounding moves a singular value by about ε·√size times the largest. This is the safety factor.
_NOISE_ULPS = 4


@result
class Spectrum:
    """Eigenvalues in falling order, with the leading eigenvectors.

    Attributes:
        values: All min(n, p) eigenvalues.
        vectors: Orthonormal columns, as many as were asked for.
        resolution: How far rounding may have moved each eigenvalue.
        is_nonzero: Whether the covariance is not zero, even if all its eigenvalues underflow.
    """

    values: Array
    vectors: Array
    resolution: Array
    is_nonzero: Array

    @property
    def resolved(self) -> Array:
        """Which eigenvalues are distinguishable from zero."""
        return self.values > self.resolution


def spectrum_of_matrix(cov: Array, n_vectors: int) -> Spectrum:
    """Decompose a finite symmetric matrix."""
    values, vectors = eigh(cov)
    norm = jnp.maximum(values[-1], -values[0])
    noise = _NOISE_ULPS * epsilon(cov) * len(cov) ** 0.5 * norm
    return Spectrum(
        values=values[::-1],
        vectors=vectors[:, ::-1][:, :n_vectors],
        resolution=jnp.full_like(values, noise),
        is_nonzero=norm > 0,
    )


def spectrum_of_rows(X: Array, n: Array, n_vectors: int) -> Spectrum:
    """Decompose XᵀX/n for finite X, without squaring it and without a p × p array if X is wide.

    Rows of X past the n-th are zero.
    """
    length, p = X.shape
    _, singular, right = svd(_triangular_factor(X if length >= p else X.T))
    vectors = right[:n_vectors].T
    if length < p:
        # QR normalises, and completes the basis where a singular value is zero.
        vectors = qr((vectors.T @ X).T)[0]
    deviation = singular / jnp.sqrt(n)
    noise = _NOISE_ULPS * epsilon(X) * jnp.sqrt(jnp.maximum(n, p)) * deviation[0]
    return Spectrum(
        values=deviation**2,
        vectors=vectors,
        resolution=noise * (deviation + noise),
        is_nonzero=singular[0] > 0,
    )


def eigen_tangents(spectrum: Spectrum, moved_product: Array) -> tuple[Array, Array]:
    """Tangents of the leading k eigenvalues and vectors, given dS·V[:, :k] and all the vectors.

    Tied leading vectors do not turn into each other, which gives their span its right derivative.
    A tie across the cut leaves that span undefined, and gives NaN.
    """
    values, vectors = spectrum.values, spectrum.vectors
    k = moved_product.shape[1]
    coupling = vectors.T @ moved_product
    gap = values[None, :k] - values[:, None]
    tied = jnp.abs(gap) <= 4 * spectrum.resolution[None, :k]
    undefined = tied[k:].any(axis=0)
    moved = vectors @ (jnp.where(tied, 0, 1 / jnp.where(tied, 1, gap)) * coupling)
    if vectors.shape[1] < len(vectors):
        # The directions that a thin decomposition leaves out all have eigenvalue zero.
        moved += (moved_product - vectors @ coupling) / nonzero_or_one(values[None, :k])
        undefined |= ~spectrum.resolved[:k]
    spoil = jnp.where(undefined, jnp.nan, jnp.ones_like(values[:k]))
    return jnp.diagonal(coupling) * spoil, moved * spoil[None]


def _triangular_factor(tall: Array) -> Array:
    """R of a QR decomposition, taken in row blocks that stay in cache."""
    length, width = tall.shape
    block = max(_QR_BLOCK_ENTRIES // width, 8 * width)
    if length <= 2 * block:
        return qr_triangle(tall)

    def absorb(i: Array, factor: Array) -> Array:
        start, unseen = overlapping_block(i, block, length)
        rows = jnp.where(unseen[:, None], lax.dynamic_slice_in_dim(tall, start, block), 0)
        return qr_triangle(jnp.concatenate([factor, rows]))

    return lax.fori_loop(0, -(-length // block), absorb, jnp.zeros((width, width), tall.dtype))
