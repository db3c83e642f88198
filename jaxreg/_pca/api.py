"""Principal component analysis."""

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core.arguments import as_floats, as_static_count, require_option, require_shape
from jaxreg._core.compiling import core
from jaxreg._core.derivatives import blank_if_failed
from jaxreg._core.linalg import epsilon, nonzero_or_one
from jaxreg._core.platforms import precise
from jaxreg._core.reporting import checked
from jaxreg._core.results import Info, Status, bookkeeping, make_info, result
from jaxreg._data.labels import (
    Named,
    as_frame,
    on_host_for_frame,
    reads_labels,
    variable_names,
    warn_if_columns_differ,
)
from jaxreg._data.moments import (
    CoreData,
    Data,
    Moments,
    as_data,
    data_arrays,
    data_dtype,
    data_shape,
    out_of_range,
    padded,
)
from jaxreg._pca.components import NEGATIVE_EIGENVALUE_LIMIT, decompose, fit_fields, orientation

if TYPE_CHECKING:
    import pandas as pd


@result
class PCAFit(Named):
    """Principal components.

    Attributes:
        loadings: Unit columns, each with its largest entry positive; shape (p, k).
        mean: The column means, shape (p,); zeros for `Moments` without one.
        variance: Each component's variance, with divisor n; shape (k,).
        variance_ratio: Its share of the total variance.
        info: Status and diagnostics.
        scale: With `standardize=True`, each column's standard deviation (divisor n), or 1 for a
            constant column; the loadings and variances are then those of the scaled columns.
            Otherwise None.
    """

    loadings: Array
    mean: Array
    variance: Array
    variance_ratio: Array
    info: Info
    scale: Array | None = dataclasses.field(default=None)

    @precise
    def transform(self, X: ArrayLike) -> Array:
        """The scores of some rows, shape (m, k). A batch of fits gives (..., m, k).

        Args:
            X: Rows in the data's own units, shape (m, p). They are centred and scaled here.
        """
        warn_if_columns_differ(self, X)
        (rows,) = as_floats(X=X)
        require_shape("X", rows, (None, self.mean.shape[-1]))
        return bookkeeping(_scores, self, rows)

    def to_frame(self, names: Sequence[str] | None = None) -> "pd.DataFrame":
        """A pandas frame of the loadings: a row for each variable, and columns PC1, PC2, …

        Args:
            names: One for each variable; by default those that the fit remembers.
        """
        columns = {
            f"PC{j + 1}": column
            for j, column in enumerate(np.moveaxis(on_host_for_frame(self.loadings), -1, 0))
        }
        return as_frame(columns, variable_names(self, names, self.loadings.shape[-2]))


def _scores(xp: Any, fit: PCAFit, rows: Array) -> Array:
    rows = xp.asarray(rows, fit.mean.dtype)[(None,) * (fit.mean.ndim - 1)] - fit.mean[..., None, :]
    return (rows if fit.scale is None else rows / fit.scale[..., None, :]) @ fit.loadings


@reads_labels
def pca(data: ArrayLike | Moments, n_components: int, *, standardize: bool = False) -> PCAFit:
    """The orthonormal directions of greatest variance. No p × p array is formed when p > n.

    Args:
        data: Observations in rows, shape (n, p), or their `Moments`.
        n_components: k, at most min(n, p) (static).
        standardize: Whether to give each variable variance 1 first, which analyses the
            correlations (static).

    Returns:
        A `PCAFit`. Components past the rank have variance 0; with one row it is NaN.

    Examples:
        >>> import jaxreg
        >>> print(jaxreg.pca([[3, 4], [-3, -4], [0, 0]], 1).loadings.T.round(6))
        [[0.6 0.8]]
    """
    data = as_data(data)
    k, standardize = as_component_count(data, n_components), as_standardize(standardize)
    return checked(
        "pca",
        lambda: _pca(padded(data), k=k, standardize=standardize),
        {Status.INVALID_INPUT: lambda _: why_invalid(data, standardize)},
        **data_arrays(data),
    )


def as_component_count(data: Data, n_components: int) -> int:
    """Check that the data can give so many components."""
    return as_static_count("n_components", n_components, most=min(data_shape(data)))


def as_standardize(standardize: Any) -> bool:
    """Check the option, and make it a plain boolean."""
    require_option("standardize", standardize, (True, False))
    return bool(standardize)


def why_invalid(data: Data, standardize: bool = False) -> str:
    """Why `decompose` refused concrete data whose entries are all acceptable."""
    if isinstance(data, Moments):
        matrix = np.asarray(data.corr if standardize else data.cov, np.float64)
        values = np.linalg.eigvalsh(matrix)
        if values[0] < -NEGATIVE_EIGENVALUE_LIMIT / 2 * values[-1]:
            which = "its correlation matrix" if standardize else "it"
            return (
                f"cov must be positive semidefinite, but {which} "
                f"has an eigenvalue of {values[0]:.2g}. Rounding a printed matrix, or using "
                "different rows for different pairs, can cause this"
            )
    return out_of_range(data_dtype(data))


@core
def _pca(data: CoreData, *, k: int, standardize: bool) -> PCAFit:
    parts = decompose(data, k, standardize)
    vectors = parts.vectors * orientation(parts.vectors)
    residual = parts.cov.times(vectors) - parts.values[:, None] * vectors
    error = jnp.abs(residual).max() / nonzero_or_one(parts.values[0])
    info = make_info(error=error, valid=parts.valid, converged=error <= epsilon(error) ** 0.4)
    fields = fit_fields(parts, vectors, parts.values)
    return PCAFit(**blank_if_failed(info, fields, data), info=info)
