"""Means and covariances, which can stand in for the data in PCA and sparse PCA."""

import dataclasses
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core.arguments import (
    as_floats,
    as_parameter,
    as_static_count,
    require_affordable,
    require_shape,
    require_square,
)
from jaxreg._core.compiling import core
from jaxreg._core.linalg import centre, mirror, nonzero_or_one, safe_sqrt
from jaxreg._core.reporting import X64_ADVICE
from jaxreg._core.results import is_concrete, result, static
from jaxreg._core.validity import describe_invalid

OUT_OF_RANGE = f"the variances are too large or small for this float type; rescale, or {X64_ADVICE}"


@result
class Moments:
    """A covariance matrix and the sample size behind it. Build one from a published matrix.

    Attributes:
        cov: The covariance with divisor n, or a correlation matrix; shape (p, p).
        n: The number of rows (static).
        mean: The column means, shape (p,), if known.
    """

    cov: Array
    n: int = static()
    mean: Array | None = dataclasses.field(default=None)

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


Data = Array | Moments


def moments(X: ArrayLike) -> Moments:
    """The column means and the covariance, with divisor n.

    Args:
        X: Observations in rows, shape (n, p).

    Returns:
        `Moments`; NaN under `jit` if X is not finite or its variances leave the float's range.

    Example:
        >>> import jaxreg
        >>> print(jaxreg.moments([[0, 1], [2, 5]]).cov)
        [[1. 2.]
         [2. 4.]]
    """
    (rows,) = as_floats(X=X)
    require_shape("X", rows, (None, None))
    shape = (rows.shape[1],) * 2
    require_affordable("the covariance", shape, "pass X itself to pca, spca or gas_pca")
    summary = _moments(rows)
    if is_concrete(summary) and np.isnan(np.asarray(summary.cov[0, 0])):
        raise ValueError(f"moments: {describe_invalid(X=rows) or OUT_OF_RANGE}")
    return summary


def as_data(data: Any) -> Data:
    """Coerce the `data` argument of PCA and its relatives."""
    if not isinstance(data, Moments):
        (rows,) = as_floats(data=data)
        require_shape("data", rows, (None, None))
        return rows
    (cov,) = as_floats(cov=data.cov)
    p = require_square("cov", cov)
    mean = None if data.mean is None else as_parameter("mean", data.mean, cov.dtype, (p,))
    return Moments(cov=cov, n=as_static_count("n", data.n), mean=mean)


def data_arrays(data: Data) -> dict[str, Any]:
    """The arrays by argument name, for validation and error messages."""
    return {"cov": data.cov, "mean": data.mean} if isinstance(data, Moments) else {"data": data}


def data_shape(data: Data) -> tuple[int, int]:
    """The numbers of rows and of variables."""
    return (data.n, len(data.cov)) if isinstance(data, Moments) else (len(data), data.shape[1])


def data_dtype(data: Data) -> np.dtype:
    """The float type to compute in."""
    return (data.cov if isinstance(data, Moments) else data).dtype


def in_range(variance: Array, varies: Array) -> Array:
    """Whether variances neither overflowed nor, where the data vary, underflowed."""
    limits = jnp.finfo(variance.dtype)
    return (jnp.isfinite(variance) & ((variance > float(limits.tiny / limits.eps)) | ~varies)).all()


@core
def _moments(X: Array) -> Moments:
    n = len(X)
    centred, mean = centre(X, jnp.full(n, 1 / n, X.dtype))
    cov = mirror(centred.T @ centred / n)
    sound = in_range(jnp.diagonal(cov), centred.any(axis=0))
    return Moments(cov=cov * jnp.where(sound, jnp.ones((), X.dtype), jnp.nan), n=n, mean=mean)
