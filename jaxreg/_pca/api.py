"""Principal component analysis."""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core.arguments import as_floats, as_static_count, require_shape
from jaxreg._core.compiling import core, precise
from jaxreg._core.derivatives import nan_where
from jaxreg._core.linalg import epsilon, nonzero_or_one
from jaxreg._core.reporting import report
from jaxreg._core.results import Info, Status, has_failed, make_info, result
from jaxreg._data.moments import Data, Moments, as_data, data_arrays, data_shape
from jaxreg._pca.components import INVALID_DATA, decompose, orientation


@result
class PCAFit:
    """Principal components.

    Attributes:
        loadings: Unit columns, each with its largest entry positive; shape (p, k).
        mean: The column means, shape (p,); zeros for `Moments` without one.
        variance: Each component's variance, with divisor n; shape (k,).
        variance_ratio: Its share of the total variance.
        info: Status and diagnostics.
    """

    loadings: Array
    mean: Array
    variance: Array
    variance_ratio: Array
    info: Info

    @precise
    def transform(self, X: ArrayLike) -> Array:
        """The scores of the rows of `X`, shape (m, p). A batch of fits gives (..., m, k)."""
        (rows,) = as_floats(X=X)
        require_shape("X", rows, (None, self.mean.shape[-1]))
        rows = jnp.expand_dims(rows.astype(self.mean.dtype), range(self.mean.ndim - 1))
        return jnp.einsum("...mp,...pk->...mk", rows - self.mean[..., None, :], self.loadings)


def pca(data: ArrayLike | Moments, n_components: int) -> PCAFit:
    """The orthonormal directions of greatest variance. No p × p array is formed when p > n.

    Args:
        data: Observations in rows, shape (n, p), or their `Moments`.
        n_components: k, at most min(n, p) (static).

    Returns:
        A `PCAFit`. Components past the rank have variance 0; with one row it is NaN.

    Example:
        >>> import jaxreg
        >>> print(jaxreg.pca([[3, 4], [-3, -4], [0, 0]], 1).loadings.T.round(6))
        [[0.6 0.8]]
    """
    data = as_data(data)
    fit = _pca(data, k=as_component_count(data, n_components))
    return report(fit, "pca", {Status.INVALID_INPUT: INVALID_DATA}, **data_arrays(data))


def as_component_count(data: Data, n_components: int) -> int:
    """Check that the data can give so many components."""
    return as_static_count("n_components", n_components, most=min(data_shape(data)))


def variance_shares(data: Data, variance: Array, total: Array) -> tuple[Array, Array]:
    """Variances and their shares of the total. One row says nothing about either."""
    if data_shape(data)[0] == 1:
        variance = variance * jnp.nan
    return variance, variance / nonzero_or_one(total)


@core
def _pca(data: Data, *, k: int) -> PCAFit:
    parts = decompose(data, k)
    vectors = parts.vectors * orientation(parts.vectors)
    residual = parts.cov.times(vectors) - parts.values[:, None] * vectors
    error = jnp.abs(residual).max() / nonzero_or_one(parts.values[0])
    info = make_info(error=error, valid=parts.valid, converged=error <= epsilon(error) ** 0.4)
    variance, ratio = variance_shares(data, parts.values, parts.variances.sum())
    values = {"loadings": vectors.T, "mean": parts.mean, "variance": variance}
    values = nan_where(has_failed(info.status), {**values, "variance_ratio": ratio}, data)
    return PCAFit(**values, info=info)
