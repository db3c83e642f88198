"""The centred covariance of data or `Moments`, and its leading eigenpairs."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.compiling import precise
from jaxreg._core.derivatives import finite_or_zero
from jaxreg._core.linalg import centre
from jaxreg._core.results import result
from jaxreg._core.validity import all_valid
from jaxreg._data.gram import Gram, Quadratic, Rows
from jaxreg._data.moments import OUT_OF_RANGE, Data, Moments, data_arrays, in_range
from jaxreg._pca.eigen import Spectrum, eigen_tangents, spectrum_of_matrix, spectrum_of_rows

INVALID_DATA = f"either cov is not positive semidefinite, or {OUT_OF_RANGE}"

# Enough for a singular covariance that was rounded to single precision.
_NEGATIVE_SHARE = 1e-4


@result
class Decomposition:
    """A covariance S, finite whatever came in.

    Attributes:
        cov: S, as a matrix if given so and as centred rows otherwise.
        variances: Its diagonal.
        values: The leading eigenvalues, shape (k,).
        vectors: Their eigenvectors, as rows: shape (k, p).
        rank: The numerical rank of S.
        valid: Whether the input was acceptable.
    """

    cov: Quadratic
    mean: Array
    variances: Array
    values: Array
    vectors: Array
    rank: Array
    valid: Array


def decompose(data: Data, k: int) -> Decomposition:
    """Centre the data and find k eigenpairs, which are differentiable."""
    cov: Quadratic
    if isinstance(data, Moments):
        cov = Gram(matrix=finite_or_zero((data.cov + data.cov.T) / 2))
        mean = jnp.zeros_like(cov.matrix[0]) if data.mean is None else data.mean
    else:
        share = jnp.full(len(data), 1 / len(data), data.dtype)
        centred, mean = centre(data, share)
        cov = Rows(matrix=finite_or_zero(centred), share=share, max_active=max(len(data) - 1, 1))
    variances = cov.diagonal()
    values, vectors, rank, lowest = _eigenpairs(k, cov)
    valid = all_valid(**data_arrays(data)) & in_range(variances.sum(), cov.matrix.any())
    return Decomposition(
        cov=cov,
        mean=mean,
        variances=variances,
        values=jnp.where(jnp.arange(k, dtype=jnp.int32) < rank, values, 0),
        vectors=vectors,
        rank=rank.astype(jnp.int32),
        valid=valid & (lowest >= -_NEGATIVE_SHARE * values[0]),
    )


def orientation(vectors: Array) -> Array:
    """The sign, shape (k, 1), that makes each row's largest entry positive; the first, if tied."""
    size = jnp.abs(lax.stop_gradient(vectors))
    tie = float(jnp.finfo(vectors.dtype).eps) ** 0.5
    first = jnp.argmax(size >= (1 - tie) * size.max(axis=1, keepdims=True), axis=1, keepdims=True)
    flips = jnp.take_along_axis(vectors, first, axis=1) < 0
    return jnp.where(flips, -1, 1).astype(vectors.dtype)


def _spectrum(cov: Quadratic, n_vectors: int) -> Spectrum:
    of = spectrum_of_matrix if isinstance(cov, Gram) else spectrum_of_rows
    return of(cov.matrix, n_vectors)


def _leading(spectrum: Spectrum, k: int) -> tuple[Array, Array, Array, Array]:
    rank = spectrum.resolved.sum(dtype=jnp.int32)
    return spectrum.values[:k], spectrum.vectors[:, :k].T, rank, spectrum.values[-1]


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _eigenpairs(k: int, cov: Quadratic) -> tuple[Array, Array, Array, Array]:
    return _leading(_spectrum(cov, k), k)


@_eigenpairs.defjvp
@precise
def _eigenpairs_jvp(k: int, primals: Any, tangents: Any) -> Any:
    (cov,) = primals
    spectrum = _spectrum(cov, min(cov.matrix.shape))
    outputs = _, vectors, rank, lowest = _leading(spectrum, k)
    pushed = jax.jvp(lambda moved: moved.times(vectors), primals, tangents)[1]
    moved_values, moved_vectors = eigen_tangents(spectrum, pushed.T)
    unmoved = jax.custom_derivatives.zero_from_primal(rank)
    return outputs, (moved_values, moved_vectors.T, unmoved, jnp.zeros_like(lowest))
