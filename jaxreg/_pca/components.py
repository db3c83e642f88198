"""The centred covariance of data or `Moments`, and its leading eigenpairs."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.compiling import precise
from jaxreg._core.derivatives import finite_or_zero
from jaxreg._core.linalg import epsilon, nonzero_or_one, root_mean_square, safe_sqrt
from jaxreg._core.results import result
from jaxreg._core.validity import all_valid
from jaxreg._data.gram import Gram, Quadratic, Rows
from jaxreg._data.moments import CoreData, Moments, centred_rows, data_arrays, in_range, row_count
from jaxreg._pca.eigen import Spectrum, eigen_tangents, spectrum_of_matrix, spectrum_of_rows

# How negative an eigenvalue may be, over the largest. It is enough for a singular covariance that
# was rounded to single precision.
NEGATIVE_EIGENVALUE_LIMIT = 1e-4
# Gram–Schmidt leaves a dependent score with this many rounding units of its variance, at most.
_DEPENDENT_ULPS = 64


@result
class Decomposition:
    """A covariance S, finite whatever came in. After standardising, S holds the correlations.

    Attributes:
        cov: S, as a matrix if given so and as centred rows otherwise. Padding rows are zero.
        n: The number of real rows, as a float.
        mean: The column means, in the data's units.
        scale: What each column was divided by; None without standardising.
        variances: The diagonal of S.
        values: The leading eigenvalues, shape (k,).
        vectors: Their eigenvectors, as rows: shape (k, p).
        rank: The numerical rank of S.
        valid: Whether the input was acceptable.
    """

    cov: Quadratic
    n: Array
    mean: Array
    scale: Array | None
    variances: Array
    values: Array
    vectors: Array
    rank: Array
    valid: Array


def decompose(data: CoreData, k: int, standardize: bool = False) -> Decomposition:
    """Centre the data, scale them if asked, and find k eigenpairs, which are differentiable."""
    if isinstance(data, Moments):
        cov, mean, scale = _covariance_of_moments(data, standardize)
    else:
        cov, mean, scale = _covariance_of_rows(data, standardize)
    variances = cov.diagonal()
    values, vectors, rank, lowest = _eigenpairs(k, cov)
    valid = all_valid(**data_arrays(data)) & in_range(variances.sum(), cov.matrix.any())
    return Decomposition(
        cov=cov,
        n=row_count(data, values.dtype),
        mean=mean,
        scale=scale,
        variances=variances,
        values=jnp.where(jnp.arange(k, dtype=jnp.int32) < rank, values, 0),
        vectors=vectors,
        rank=rank.astype(jnp.int32),
        valid=valid & (lowest >= -NEGATIVE_EIGENVALUE_LIMIT * values[0]),
    )


def fit_fields(parts: Decomposition, loadings: Array, variance: Array) -> dict[str, Any]:
    """The fields of a `PCAFit` but `info`, given loadings as rows and their variances."""
    # One row says nothing about variances.
    variance = variance * jnp.where(parts.n > 1, jnp.ones_like(parts.n), jnp.nan)
    return {
        "loadings": loadings.T,
        "mean": parts.mean,
        "scale": parts.scale,
        "variance": variance,
        "variance_ratio": variance / nonzero_or_one(parts.variances.sum()),
    }


def adjusted_variances(score_cov: Array) -> Array:
    """The variance of each score that the earlier ones leave unexplained, from their covariance.

    A zero or dependent score gets 0, and takes nothing from the others.

    Source: Zou, Hastie and Tibshirani (2006), section 3.4.
    """

    def take_out(rest: Array, j: Array) -> tuple[Array, Array]:
        row = rest[j]
        genuine = row[j] > _DEPENDENT_ULPS * epsilon(rest) * score_cov[j, j]
        slopes = jnp.where(genuine, row / jnp.where(genuine, row[j], 1), 0)
        return rest - slopes[:, None] * row[None], jnp.where(genuine, row[j], 0)

    return lax.scan(take_out, score_cov, jnp.arange(len(score_cov)))[1]


def orientation(vectors: Array) -> Array:
    """The sign, shape (k, 1), that makes each row's largest entry positive; the first, if tied."""
    size = jnp.abs(lax.stop_gradient(vectors))
    tie = float(jnp.finfo(vectors.dtype).eps) ** 0.5
    first = jnp.argmax(size >= (1 - tie) * size.max(axis=1, keepdims=True), axis=1, keepdims=True)
    flips = jnp.take_along_axis(vectors, first, axis=1) < 0
    return jnp.where(flips, -1, 1).astype(vectors.dtype)


def _covariance_of_moments(
    data: Moments, standardize: bool
) -> tuple[Quadratic, Array, Array | None]:
    matrix, scale = finite_or_zero((data.cov + data.cov.T) / 2), None
    mean = jnp.zeros_like(matrix[0]) if data.mean is None else data.mean
    if standardize:
        scale = nonzero_or_one(safe_sqrt(jnp.diagonal(matrix)))
        matrix = finite_or_zero(matrix / scale[:, None] / scale[None])
    return Gram(matrix=matrix), mean, scale


def _covariance_of_rows(data: Any, standardize: bool) -> tuple[Quadratic, Array, Array | None]:
    centred, mean, share = centred_rows(data)
    centred, scale = finite_or_zero(centred), None
    if standardize:
        scale = nonzero_or_one(root_mean_square(centred, share))
        centred = centred / scale[None]
    return Rows(matrix=centred, share=share, max_active=max(len(centred) - 1, 1)), mean, scale


def _spectrum(cov: Quadratic, n_vectors: int) -> Spectrum:
    if isinstance(cov, Gram):
        return spectrum_of_matrix(cov.matrix, n_vectors)
    return spectrum_of_rows(cov.matrix, 1 / cov.share[0], n_vectors)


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
    moved_product = jax.jvp(lambda moved: moved.times(vectors), primals, tangents)[1]
    moved_values, moved_vectors = eigen_tangents(spectrum, moved_product.T)
    unmoved = jax.custom_derivatives.zero_from_primal(rank)
    return outputs, (moved_values, moved_vectors.T, unmoved, jnp.zeros_like(lowest))
