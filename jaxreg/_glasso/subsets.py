"""Covariances of subsets of the rows: folds for cross-validation, and subsamples for StARS."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.compiling import core
from jaxreg._core.linalg import centre, mirror, nonzero_or_one, safe_sqrt
from jaxreg._core.sums import row_product
from jaxreg._data.moments import Moments, PaddedRows, in_range
from jaxreg._resampling.folds import folds_are_valid

Table = Array | PaddedRows


class Subsets(NamedTuple):
    """The folds or subsamples on which a criterion refits the graph.

    A variable that is constant in a subset has no edges there, and no variance to fit. It keeps the
    variance that it has in all the rows, so that it neither ends the fit nor sways the choice.

    Attributes:
        training: Their covariances, shape (s, p, p).
        test: For folds, the covariances of the other rows about the training mean; NaN for an
            empty fold.
        is_constant: Which variables are constant in a subset but not in all rows, shape (s, p).
    """

    training: Array
    test: Array | None
    is_constant: Array


@core
def whole_covariance(data: Table | Moments, standardize: bool) -> Array:
    """The covariance or correlation matrix of all the rows; NaN if they are not valid."""
    if isinstance(data, Moments):
        # Standardising would hide a negative variance.
        usable = standardize & (jnp.diagonal(data.cov) >= 0).all()
        return _in_units(data.cov, _deviations(data.cov, usable))
    rows, is_real = _unpadded(data)
    return _covariances(rows, is_real, is_real, standardize)[0]


@core
def fold_covariances(
    data: Table, whole: Array, folds: Array, standardize: bool, *, n_folds: int
) -> Subsets:
    """The rows without each fold in turn, and that fold's own."""
    rows, is_real = _unpadded(data)

    def of_fold(fold: Array) -> tuple[Array, Array]:
        return _covariances(rows, is_real & (folds != fold), is_real & (folds == fold), standardize)

    training, test = lax.map(of_fold, jnp.arange(n_folds, dtype=jnp.int32))
    return _subsets(whole, jnp.where(folds_are_valid(folds, n_folds), training, jnp.nan), test)


def subsample_size(n: int) -> int:
    """Liu, Roeder and Wasserman's 10√n; for small n, where that is too many, R's huge's 0.8n."""
    return math.isqrt(100 * n) if n > 144 else 4 * n // 5


@core
def subsample_covariances(
    key: Array, data: Table, whole: Array, size: int, standardize: bool, *, n_subsamples: int
) -> Subsets:
    """Subsamples of `size` rows, drawn without replacement."""
    rows, is_real = _unpadded(data)

    def draws_for(row: Array) -> Array:
        return jax.random.bits(jax.random.fold_in(key, row), (n_subsamples,), jnp.uint32)

    def of_subsample(draws: Array) -> Array:
        draws = jnp.where(is_real, draws, jnp.uint32(2**32 - 1))
        chosen = is_real & (draws <= jnp.sort(draws)[size - 1])
        return _covariances(rows, chosen, chosen, standardize)[0]

    # Each row has a key of its own, so that padding changes no draw.
    draws = jax.vmap(draws_for, out_axes=1)(jnp.arange(len(rows)))
    return _subsets(whole, lax.map(of_subsample, draws), None)


def _subsets(whole: Array, training: Array, test: Array | None) -> Subsets:
    variances = jnp.diagonal(whole)
    is_constant = (jnp.diagonal(training, axis1=1, axis2=2) == 0) & (variances > 0)[None]

    def isolated(covs: Array) -> Array:
        involved = is_constant[:, :, None] | is_constant[:, None, :]
        return jnp.where(involved, jnp.diag(variances)[None], covs)

    return Subsets(isolated(training), None if test is None else isolated(test), is_constant)


def _unpadded(data: Table) -> tuple[Array, Array]:
    if isinstance(data, PaddedRows):
        return data.rows, jnp.arange(len(data.rows), dtype=jnp.int32) < data.n
    return data, jnp.ones(len(data), bool)


def _covariances(
    rows: Array, training: Array, test: Array, standardize: bool
) -> tuple[Array, Array]:
    """Second moments of two sets of rows, in the centre and the units of the first."""

    def second_moments(members: Array) -> Array:
        kept = jnp.where(members[:, None], centred, 0)
        return mirror(row_product(kept, kept)) / members.sum(dtype=rows.dtype)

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
