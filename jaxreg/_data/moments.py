"""Means and covariances, which can stand in for the data in PCA and sparse PCA."""

import dataclasses
from typing import Any, overload

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike, DTypeLike

from jaxreg._core.arguments import (
    as_floats,
    as_parameter,
    as_static_count,
    require_affordable,
    require_shape,
    require_square,
)
from jaxreg._core.compiling import core
from jaxreg._core.derivatives import finite_or_zero, nan_where
from jaxreg._core.linalg import centre, mirror, nonzero_or_one, safe_sqrt
from jaxreg._core.reporting import or_float64, require_valid
from jaxreg._core.results import is_concrete, is_on_host, result, static
from jaxreg._core.sums import row_product, total
from jaxreg._core.validity import all_valid, describe_invalid
from jaxreg._data.design import blank_deleted_rows, usable_weights
from jaxreg._data.labels import (
    Named,
    Names,
    column_names,
    reads_labels,
    warn_if_covariance,
    warn_if_options_differ,
)
from jaxreg._data.padding import pad_rows, padded_length


@result
class Moments(Named):
    """A covariance matrix and the sample size behind it. Build one from a published matrix.

    Attributes:
        cov: The covariance with divisor n, or a correlation matrix; shape (p, p).
        n: The number of rows, less any of weight 0 (static).
        mean: The column means, shape (p,), if known.
    """

    cov: Array
    n: int = static()
    mean: Array | None = dataclasses.field(default=None)

    @property
    def names(self) -> Names | None:
        """The columns of the frame that was summarised, or that was given as `cov`; else None."""
        return super().names or column_names(self.cov)

    @property
    def std(self) -> Array:
        """The standard deviations, shape (..., p)."""
        return safe_sqrt(jnp.diagonal(as_floats(cov=self.cov)[0], axis1=-2, axis2=-1))

    @property
    def corr(self) -> Array:
        """The correlation matrix. A constant variable is uncorrelated with the others."""
        (cov,), std = as_floats(cov=self.cov), nonzero_or_one(self.std)
        corr = cov / std[..., :, None] / std[..., None, :]
        diagonal = jnp.broadcast_to(jnp.eye(corr.shape[-1], dtype=bool), corr.shape)
        return mirror(jnp.where(diagonal & ~jnp.isnan(corr), 1, corr))

    def _batch_shape(self) -> tuple[int, ...]:
        return np.shape(self.cov)[:-2]


@result
class PaddedRows:
    """A table of `n` rows, followed by rows of zeros. `n` is traced, so tables share a program."""

    rows: Array
    n: Array


# What a user passes, and what a core takes.
Data = Array | Moments
CoreData = Data | PaddedRows


@reads_labels
def moments(X: ArrayLike, *, weights: ArrayLike | None = None) -> Moments:
    """The column means and the covariance, with divisor n, or Σ wᵢ if the rows have weights.

    Args:
        X: Observations in rows, shape (n, p).
        weights: Row weights w ≥ 0, shape (n,). Weight 0 deletes the row, whatever it holds, and
            the result's `n` counts the others. Traced weights cannot be counted, so `n` is then
            that of X; if a criterion or a test will use it, set it with `dataclasses.replace`.

    Returns:
        `Moments`; NaN under `jit` if the input is invalid or the variances leave the float's range.

    Examples:
        >>> import jaxreg
        >>> print(jaxreg.moments([[0, 1], [2, 5]]).cov)
        [[1. 2.]
         [2. 4.]]
    """
    (rows,) = as_floats(weights, X=X)
    require_shape("X", rows, (None, None))
    warn_if_covariance("X", rows)
    shape = (rows.shape[1],) * 2
    require_affordable("the covariance", shape, "pass X itself to pca, spca or gas_pca")
    w = None if weights is None else as_parameter("weights", weights, rows.dtype, (len(rows),))
    require_valid("moments", X=rows, weights=w)
    cov, mean = _moments(padded(rows)) if w is None else _weighted_moments(*_padded_with(rows, w))
    if is_concrete(cov) and np.isnan(np.asarray(cov)[0, 0]):
        cause = describe_invalid(X=rows, weights=w) or out_of_range(rows.dtype)
        raise ValueError(f"moments: {cause}")
    # Under jit, casting a JAX array that the caller closed over would make it traced.
    is_countable = weights is not None and is_concrete(weights)
    n = np.count_nonzero(np.asarray(weights, rows.dtype)) if is_countable else len(rows)
    return Moments(cov=cov, n=int(n), mean=mean)


def as_data(data: Any) -> Data:
    """Coerce the `data` argument of PCA and its relatives."""
    if not isinstance(data, Moments):
        (rows,) = as_floats(data=data)
        require_shape("data", rows, (None, None))
        warn_if_covariance("data", rows)
        return rows
    warn_if_options_differ("cov", data.names, {"mean": data.mean})
    (cov,) = as_floats(cov=data.cov)
    p = require_square("cov", cov)
    mean = None if data.mean is None else as_parameter("mean", data.mean, cov.dtype, (p,))
    return Moments(cov=cov, n=as_static_count("n", data.n), mean=mean)


@overload
def padded(data: Array, *other_arguments: Any) -> Array | PaddedRows: ...
@overload
def padded(data: Data, *other_arguments: Any) -> CoreData: ...
def padded(data: Data, *other_arguments: Any) -> CoreData:
    """What to hand to a core: in a plain call, rows are padded to one of a few lengths."""
    if isinstance(data, Moments) or not is_on_host(data, other_arguments):
        return data
    count: Any = np.asarray(len(data), np.int32)
    return PaddedRows(rows=pad_rows(data, padded_length(*data.shape)), n=count)


def _padded_with(rows: Array, weights: Array) -> tuple[Array, Array]:
    if not is_on_host(rows, weights):
        return rows, weights
    length = padded_length(*rows.shape)
    return pad_rows(rows, length), pad_rows(weights, length)


def data_arrays(data: CoreData) -> dict[str, Any]:
    """The arrays by argument name, for validation and error messages."""
    if isinstance(data, Moments):
        return {"cov": data.cov, "mean": data.mean}
    return {"data": data.rows if isinstance(data, PaddedRows) else data}


def data_shape(data: Data) -> tuple[int, int]:
    """The numbers of rows and of variables, before any padding."""
    return (data.n, len(data.cov)) if isinstance(data, Moments) else (len(data), data.shape[1])


def data_dtype(data: Data) -> np.dtype:
    """The float type to compute in."""
    return (data.cov if isinstance(data, Moments) else data).dtype


def row_count(data: CoreData, dtype: DTypeLike) -> Array:
    """The number of real rows, as a float."""
    return jnp.asarray(data.n if isinstance(data, Moments | PaddedRows) else len(data), dtype)


def centred_rows(data: Array | PaddedRows) -> tuple[Array, Array, Array]:
    """The rows minus their mean, that mean, and each row's weight 1/n. Padding stays zero."""
    if not isinstance(data, PaddedRows):
        weights = jnp.full(len(data), 1 / len(data), data.dtype)
        return *centre(data, weights), weights
    is_real = jnp.arange(len(data.rows), dtype=jnp.int32) < data.n
    weights = jnp.where(is_real, 1 / row_count(data, data.rows.dtype), 0)
    centred, mean = centre(data.rows, weights)
    return jnp.where(is_real[:, None], centred, 0), mean, weights


def out_of_range(dtype: DTypeLike) -> str:
    """The advice for variances that fail `in_range`."""
    return (
        f"the variances are too large or small for {np.dtype(dtype)}; "
        f"rescale the data{or_float64(dtype)}"
    )


def in_range(variance: Array, varies: Array) -> Array:
    """Whether variances neither overflowed nor, where the data vary, underflowed."""
    limits = jnp.finfo(variance.dtype)
    return (jnp.isfinite(variance) & ((variance > float(limits.tiny / limits.eps)) | ~varies)).all()


@core
def _moments(data: Array | PaddedRows) -> tuple[Array, Array]:
    centred, mean, _ = centred_rows(data)
    cov = mirror(row_product(centred, centred) / row_count(data, mean.dtype))
    sound = in_range(jnp.diagonal(cov), centred.any(axis=0))
    return cov * jnp.where(sound, jnp.ones((), cov.dtype), jnp.nan), mean


@core
def _weighted_moments(X: Array, weights: Array) -> tuple[Array, Array]:
    usable = usable_weights(weights, len(X), X.dtype)
    share = usable / total(usable)
    centred, mean = centre(blank_deleted_rows(finite_or_zero(X), usable), share)
    cov = mirror(row_product(share[:, None] * centred, centred))
    varies = ((centred != 0) & (share[:, None] > 0)).any(axis=0)
    sound = all_valid(X=X, weights=weights) & in_range(jnp.diagonal(cov), varies)
    return nan_where(~sound, (cov, mean), (X, weights))
