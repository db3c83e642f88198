"""The centred covariance of data or `Moments`, and its leading eigenpairs."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.derivatives import finite_or_zero
from jaxreg._core.linalg import epsilon, nonzero_or_one, root_mean_square, safe_sqrt
from jaxreg._core.platforms import precise
from jaxreg._core.results import result
from jaxreg._core.validity import all_valid
from jaxreg._data.gram import Gram, Quadratic, Rows
from jaxreg._data.moments import CoreData, Moments, centred_rows, in_range, row_count
from jaxreg._pca.eigen import Spectrum, eigen_tangents, spectrum_of_matrix, spectrum_of_rows

# How negative an eigenvalue may be, over the largest. It is enough for a singular covariance that
# was rounded to single precision.
NEGATIVE_EIGENVALUE_LIMIT = 1e-4
# Gram–Schmidt leaves a dependent score with this many rounding units of its variance, at most.
_DEPENDENT_ULPS = 64
# Turning eigenvectors by less than this angle all but never changes what sparse PCA makes of them.
_HARMLESS_TURN = 1e-3
# Up to this many components, straight-line code compiles to fewer kernels than a loop.
_MOST_UNROLLED = 3


@result
class Decomposition:
    """A covariance S, finite whatever came in. After standardising, S holds the correlations.

    Attributes:
        cov: S, as a matrix if given so and as centred rows otherwise. Padding rows are zero.
        n: The number of real rows, as a float.
        mean: The column means, in the data's units.
        scale: What each column was divided by; None without standardising.
        variances: The diagonal of S.
        total: Their sum. It alone is NaN or inf if the data are.
        values: The leading eigenvalues, shape (k,).
        next_value: The eigenvalue after them; 0 if there is none above rounding.
        vectors: Their eigenvectors, as rows: shape (k, p).
        rank: The numerical rank of S.
        valid: Whether the input was acceptable.
    """

    cov: Quadratic
    n: Array
    mean: Array
    scale: Array | None
    variances: Array
    total: Array
    values: Array
    next_value: Array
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
    # A NaN or inf in a column reaches its mean, so the rows need no check of their own.
    total = jnp.where(jnp.isfinite(mean), variances, jnp.nan).sum()
    values, vectors, rest = _eigenpairs(k, cov)
    valid = in_range(total, rest.is_nonzero)
    if isinstance(data, Moments):
        valid &= all_valid(cov=data.cov) & (rest.lowest >= -NEGATIVE_EIGENVALUE_LIMIT * values[0])
    return Decomposition(
        cov=cov,
        n=row_count(data, values.dtype),
        mean=mean,
        scale=scale,
        variances=variances,
        total=total,
        values=values,
        next_value=rest.next_value,
        vectors=vectors,
        rank=rest.rank,
        valid=valid,
    )


def tie_ratio(parts: Decomposition) -> Array:
    """For each leading eigenvalue, a number above 1 if it is too near the next one for float32.

    Rounding turns two eigenvectors into each other by about ε over their relative gap.
    """
    values = jnp.append(parts.values, parts.next_value)
    turn = epsilon(values) * values[:-1] / (values[:-1] - values[1:])
    return lax.stop_gradient(jnp.where(values[:-1] > 0, turn / _HARMLESS_TURN, 0))


def fit_fields(parts: Decomposition, loadings: Array, variance: Array) -> dict[str, Any]:
    """The fields of a `PCAFit` but `info`, given loadings as rows and their variances."""
    # One row says nothing about variances.
    variance = variance * jnp.where(parts.n > 1, jnp.ones_like(parts.n), jnp.nan)
    return {
        "loadings": loadings.T,
        "mean": parts.mean,
        "scale": parts.scale,
        "variance": variance,
        "variance_ratio": variance / nonzero_or_one(parts.total),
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

    k = len(score_cov)
    return lax.scan(take_out, score_cov, jnp.arange(k), unroll=k <= _MOST_UNROLLED)[1]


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
    centred, mean, weights = centred_rows(data)
    centred, scale = finite_or_zero(centred), None
    if standardize:
        scale = nonzero_or_one(root_mean_square(centred, weights))
        centred = centred / scale[None]
    return Rows(matrix=centred, share=weights, max_active=max(len(centred) - 1, 1)), mean, scale


def _spectrum(cov: Quadratic, n_vectors: int) -> Spectrum:
    if isinstance(cov, Gram):
        return spectrum_of_matrix(cov.matrix, n_vectors)
    return spectrum_of_rows(cov.matrix, 1 / cov.share[0], n_vectors)


class _Rest(NamedTuple):
    """Facts about the whole spectrum, which have no derivatives."""

    rank: Array
    next_value: Array
    lowest: Array
    is_nonzero: Array


def _leading(spectrum: Spectrum, k: int) -> tuple[Array, Array, _Rest]:
    values = jnp.where(spectrum.resolved, spectrum.values, 0)
    rest = _Rest(
        rank=spectrum.resolved.sum(dtype=jnp.int32),
        next_value=values[k] if k < len(values) else jnp.zeros_like(values[0]),
        lowest=spectrum.values[-1],
        is_nonzero=spectrum.is_nonzero,
    )
    return values[:k], spectrum.vectors[:, :k].T, rest


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _eigenpairs(k: int, cov: Quadratic) -> tuple[Array, Array, _Rest]:
    return _leading(_spectrum(cov, k), k)


@_eigenpairs.defjvp
@precise
def _eigenpairs_jvp(k: int, primals: Any, tangents: Any) -> Any:
    (cov,) = primals
    spectrum = _spectrum(cov, min(cov.matrix.shape))
    outputs = _, vectors, rest = _leading(spectrum, k)
    moved_product = jax.jvp(lambda moved: moved.times(vectors), primals, tangents)[1]
    moved_values, moved_vectors = eigen_tangents(spectrum, moved_product.T)
    moved_values = jnp.where(spectrum.resolved[:k], moved_values, 0)
    unmoved = jax.tree.map(jax.custom_derivatives.zero_from_primal, rest)
    return outputs, (moved_values, moved_vectors.T, unmoved)
