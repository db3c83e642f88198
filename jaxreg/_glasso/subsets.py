"""Covariances of subsets of the rows: folds for cross-validation, and subsamples for StARS.

Only these small programs depend on the number of rows. The solver sees covariances alone.
"""

import math

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.compiling import core
from jaxreg._core.linalg import centre, mirror, nonzero_or_one, safe_sqrt
from jaxreg._data.moments import Moments, PaddedRows, in_range
from jaxreg._resampling.folds import folds_are_valid

Rows = Array | PaddedRows


@core
def whole_covariance(data: Rows | Moments, standardize: bool) -> Array:
    """The covariance or correlation matrix of all the rows; NaN if they are not valid."""
    if isinstance(data, Moments):
        # Standardising would hide a negative variance.
        usable = standardize & (jnp.diagonal(data.cov) >= 0).all()
        return _in_units(data.cov, _deviations(data.cov, usable))
    rows, is_real = _unpadded(data)
    return _covariances(rows, is_real, is_real, standardize)[0]


@core
def fold_covariances(
    data: Rows, folds: Array, standardize: bool, *, n_folds: int
) -> tuple[Array, Array]:
    """Each fold's training covariance, and its test rows' about the training mean.

    Both have shape (n_folds, p, p). The test covariance of an empty fold is NaN.
    """
    rows, is_real = _unpadded(data)

    def of_fold(fold: Array) -> tuple[Array, Array]:
        return _covariances(rows, is_real & (folds != fold), is_real & (folds == fold), standardize)

    training, test = lax.map(of_fold, jnp.arange(n_folds, dtype=jnp.int32))
    return jnp.where(folds_are_valid(folds, n_folds), training, jnp.nan), test


def subsample_size(n: int) -> int:
    """Liu, Roeder and Wasserman's 10√n; for small n, where that is too many, R's huge's 0.8n."""
    return math.isqrt(100 * n) if n > 144 else 4 * n // 5


@core
def subsample_covariances(
    key: Array, data: Rows, size: int, standardize: bool, *, n_subsamples: int
) -> Array:
    """Covariances of `size` rows drawn without replacement, shape (n_subsamples, p, p)."""
    rows, is_real = _unpadded(data)

    def draws_for(row: Array) -> Array:
        return jax.random.bits(jax.random.fold_in(key, row), (n_subsamples,), jnp.uint32)

    def of_subsample(draws: Array) -> Array:
        draws = jnp.where(is_real, draws, jnp.uint32(2**32 - 1))
        chosen = is_real & (draws <= jnp.sort(draws)[size - 1])
        return _covariances(rows, chosen, chosen, standardize)[0]

    # Each row has a key of its own, so that padding changes no draw.
    return lax.map(of_subsample, jax.vmap(draws_for, out_axes=1)(jnp.arange(len(rows))))


def _unpadded(data: Rows) -> tuple[Array, Array]:
    if isinstance(data, PaddedRows):
        return data.rows, jnp.arange(len(data.rows), dtype=jnp.int32) < data.n
    return data, jnp.ones(len(data), bool)


def _covariances(
    rows: Array, training: Array, test: Array, standardize: bool
) -> tuple[Array, Array]:
    """Second moments of two sets of rows, in the centre and the units of the first."""

    def second_moments(members: Array) -> Array:
        kept = jnp.where(members[:, None], centred, 0)
        return mirror(kept.T @ kept) / members.sum(dtype=rows.dtype)

    centred, _ = centre(rows, training.astype(rows.dtype) / training.sum(dtype=rows.dtype))
    cov = second_moments(training)
    sound = in_range(jnp.diagonal(cov), (training[:, None] & (centred != 0)).any(axis=0))
    deviations = _deviations(cov, standardize)
    return (
        jnp.where(sound, _in_units(cov, deviations), jnp.nan),
        _in_units(second_moments(test), deviations),
    )


def _deviations(cov: Array, standardize: Array | bool) -> Array:
    return jnp.where(standardize, nonzero_or_one(safe_sqrt(jnp.diagonal(cov))), 1)


def _in_units(cov: Array, deviations: Array) -> Array:
    return cov / (deviations[:, None] * deviations[None, :])
