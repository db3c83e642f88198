"""Eigenpairs of a covariance, from the matrix or from its rows, and how they move with it."""

import functools

import jax.numpy as jnp
from jax import Array

from jaxreg._core.factorisations import eigh, qr, svd
from jaxreg._core.linalg import epsilon, nonzero_or_one, root_mean_square, safe_sqrt
from jaxreg._core.loops import unless
from jaxreg._core.platforms import by_platform
from jaxreg._core.results import result
from jaxreg._core.sums import nearest_power_of_two, row_product
from jaxreg._core.tall import is_tall, square_factor

# Rounding moves a singular value by about ε·√size times the largest. This is the safety factor.
_NOISE_ULPS = 4
# Within this ratio of eigenvalues, squaring the rows costs a vector under a digit.
_NEAR_THE_LARGEST = 64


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
    by_gram_matrix = functools.partial(_by_gram_matrix_or_svd, X, jnp.minimum(n - 1, p), n_vectors)
    # Centred rows are dependent, which would cost a very wide table's SVD one more pass.
    on_cpu = by_gram_matrix if is_tall(X.T) else functools.partial(_by_svd, X)
    singular, right = by_platform(cpu=on_cpu, accelerator=by_gram_matrix)
    vectors = right[:n_vectors].T
    if length < p:
        vectors = by_platform((vectors.T @ X).T, cpu=_by_qr, accelerator=_by_scaling_or_qr)
    deviation = singular / jnp.sqrt(n)
    noise = _NOISE_ULPS * epsilon(X) * jnp.sqrt(jnp.maximum(n, p)) * deviation[0]
    return Spectrum(
        values=deviation**2,
        vectors=vectors,
        resolution=noise * (deviation + noise),
        is_nonzero=singular[0] > 0,
    )


def _upright(X: Array) -> Array:
    return X if len(X) >= X.shape[1] else X.T


def _by_svd(X: Array) -> tuple[Array, Array]:
    """The singular values, and as rows the singular vectors on the shorter side."""
    return svd(square_factor(_upright(X)))[1:]


def _by_gram_matrix_or_svd(X: Array, most_rank: Array, n_vectors: int) -> tuple[Array, Array]:
    """A GPU batches a symmetric eigenproblem, and takes SVDs one lane at a time.

    The Gram matrix serves if it leaves no doubt of the rank, and if the vectors that are wanted
    have eigenvalues near the largest, beside which it rounds them all.
    """
    unit = nearest_power_of_two(jnp.abs(X).max())
    tall = _upright(X / unit)
    values, vectors = eigh(row_product(tall, tall))
    values, right = values[::-1], vectors.T[::-1]
    is_possible = jnp.arange(len(values), dtype=most_rank.dtype) < jnp.round(most_rank)
    is_resolved = (~is_possible | (values > epsilon(tall) ** 0.5 * values[0])).all()
    suffices = is_resolved & (_NEAR_THE_LARGEST * values[n_vectors - 1] > values[0])
    quick = unit * safe_sqrt(jnp.where(is_possible, values, 0)), right
    return unless(suffices, lambda: _by_svd(X), quick)


def _by_qr(columns: Array) -> Array:
    """Make nearly orthogonal columns orthonormal, and complete the basis where one is zero."""
    return qr(columns)[0]


def _by_scaling_or_qr(columns: Array) -> Array:
    """A GPU forms Q one lane at a time, and scaling the columns is usually enough."""
    scaled = columns / nonzero_or_one(root_mean_square(columns, jnp.ones_like(columns[:, 0])))[None]
    error = row_product(scaled, scaled) - jnp.eye(scaled.shape[1], dtype=scaled.dtype)
    suffices = (jnp.abs(error) <= _NEAR_THE_LARGEST * epsilon(scaled)).all()
    return unless(suffices, lambda: _by_qr(columns), scaled)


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
