"""The compiled part of ordinary least squares."""

from dataclasses import replace
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.compiling import core
from jaxreg._core.derivatives import blank_if_failed, finite_or_zero
from jaxreg._core.factorisations import cholesky, solve_lower
from jaxreg._core.linalg import epsilon, identity_outside, nonzero_or_one, safe_sqrt
from jaxreg._core.results import Info, make_info
from jaxreg._core.sums import nearest_power_of_two, row_product, total
from jaxreg._data.design import Design, Sample, make_design
from jaxreg._inference.cov_type import CovType
from jaxreg._inference.sampling import Sampling
from jaxreg._inference.sandwich import FittedRows, Rounding, with_sandwich
from jaxreg._least_squares.certificate import needs_objective_check, residuals_at
from jaxreg._least_squares.ols_fit import OLSFit
from jaxreg._least_squares.whitening import Whitened, whiten


class Orthonormal(NamedTuple):
    """`columns @ correction` is orthonormal, and is the centred design times `basis`."""

    basis: Array
    columns: Array
    correction: Array
    kept: Array


class _Projection(NamedTuple):
    """The centred y, in multiples of `unit`, on columns that are orthonormal under the weights.

    With an intercept, the first column is constant. `basis @ coordinates` holds the centred
    parameters: the fitted value of the centred y at the column means, and then the slopes.
    """

    basis: Array
    orthonormal: Array
    kept: Array
    unit: Array
    coordinates: Array
    residual: Array
    mean_square: Array
    total_square: Array


@core
def fit_ols(sample: Sample, cov_type: CovType, *, fallback: bool) -> OLSFit:
    """Project y on the columns, and describe the sampling distribution of the result."""
    design = make_design(sample)
    whitened = whiten(design, sample.intercept, fallback)
    projection = _project(design, whitened, sample.intercept)
    params = total(projection.basis * projection.coordinates[None], 1) * projection.unit
    coef, intercept = params[int(sample.intercept) :], design.y_mean
    if sample.intercept:
        intercept += params[0] - total(design.x_mean * coef)
        params = jnp.concatenate([intercept[None], coef])

    rank = whitened.kept.sum(dtype=jnp.int32)
    df = whitened.max_rank - rank
    rounding = _rounding_of_exact_fit(design, whitened, projection, coef)
    sampling = _classical_sampling(design, whitened, projection, rounding, df, sample.intercept)
    if cov_type.name != "classical":
        sampling = with_sandwich(sampling, cov_type, _fitted_rows(design, projection, df), rounding)
    valid = design.valid & cov_type.is_valid(design.weights)
    info = _certify(design, whitened, coef, valid, full_rank=rank == len(coef), fallback=fallback)
    values = {
        "coef": coef,
        "intercept": intercept,
        "params": params,
        **sampling.parameter_errors()._asdict(),
        "sigma2": sampling.sigma**2,
        "rss": projection.mean_square * design.weights.sum() * projection.unit**2,
        "r2": 1 - _divide_or_nan(projection.mean_square, projection.total_square),
        "df_resid": df,
    }
    # Only bad input fails. Blanking by that spares the certificate when `info` is not read.
    input_info = make_info(error=info.error, valid=valid)
    values, spoiled = blank_if_failed(input_info, (values, sampling.essentials()), sample)
    return OLSFit(
        **values, _sampling=replace(sampling, **spoiled), cov_type=cov_type.name, info=info
    )


def orthonormalise(design: Design, whitened: Whitened, intercept: bool) -> Orthonormal:
    """Put the intercept's column first, and make the columns orthonormal under the weights."""
    basis, columns, kept = whitened.basis, whitened.columns, whitened.kept
    if intercept:
        basis = jnp.pad(basis, ((1, 0), (1, 0)))
        first_row, first_column = (jnp.arange(size) == 0 for size in basis.shape)
        basis = jnp.where(first_row[:, None] & first_column[None], 1, basis)
        columns = jnp.pad(columns, ((0, 0), (1, 0)), constant_values=1)
        kept = jnp.pad(kept, (1, 0), constant_values=True)

    # One Cholesky factor makes the columns orthonormal to rounding, and moves with the data.
    columns = finite_or_zero(columns)  # XLA then stores them once, not for each shape of blocks.
    root = cholesky(identity_outside(kept, row_product(columns, design.share[:, None] * columns)))
    inverse_root = solve_lower(root, jnp.diag(kept.astype(root.dtype))).T
    return Orthonormal(basis @ inverse_root, columns, inverse_root, kept)


def _project(design: Design, whitened: Whitened, intercept: bool) -> _Projection:
    basis, columns, inverse_root, kept = orthonormalise(design, whitened, intercept)

    # Projecting twice removes the rounding of the first long sums, which would pass for noise.
    unit = nearest_power_of_two(total(design.share * jnp.abs(design.y)))
    y = design.y / unit
    residual, coordinates = y, jnp.zeros(len(kept), y.dtype)
    for _ in range(2):
        step = total(row_product(design.share * residual, columns)[:, None] * inverse_root)
        residual -= columns @ total(inverse_root * step[None], 1)
        coordinates += step
    return _Projection(
        basis=basis,
        orthonormal=columns @ inverse_root,
        kept=kept,
        unit=unit,
        coordinates=coordinates,
        residual=residual,
        mean_square=total(design.share * residual * residual),
        total_square=total(design.share * y * y),
    )


def _classical_sampling(
    design: Design,
    whitened: Whitened,
    projection: _Projection,
    rounding: Rounding,
    df: Array,
    intercept: bool,
) -> Sampling:
    """With equal variances, coordinates on orthonormal columns are uncorrelated and alike."""
    variance = _divide_or_nan(projection.mean_square, df.astype(projection.unit.dtype))
    cov = variance * jnp.diag(projection.kept.astype(variance.dtype))
    perfect = (df > 0) & (projection.mean_square <= rounding.from_arithmetic + rounding.from_means)
    coordinates = projection.coordinates
    if intercept:
        mean = design.y_mean / projection.unit / projection.basis[0, 0]
        coordinates += jnp.where(jnp.arange(len(coordinates)) == 0, mean, 0)
    return Sampling(
        basis=projection.basis,
        coordinates=coordinates,
        cov=jnp.where(perfect, 0, cov),
        unit=projection.unit,
        sigma=safe_sqrt(variance * design.weights.sum()) * projection.unit,
        kept=projection.kept,
        x_mean=design.x_mean,
        scale=whitened.scale,
        row_space=whitened.row_space,
        intercept=intercept,
        perfect=perfect,
    )


def _fitted_rows(design: Design, projection: _Projection, df: Array) -> FittedRows:
    scores = (design.share * projection.residual)[:, None] * projection.orthonormal
    return FittedRows(scores, projection.orthonormal, design.share, design.weights > 0, df)


def _rounding_of_exact_fit(
    design: Design, whitened: Whitened, projection: _Projection, coef: Array
) -> Rounding:
    """Bound the mean square that the residuals would have if y were exactly linear in X.

    One rounding moves a number by about a quarter of epsilon. Data are rounded once or twice with
    their means, while the centred terms pass through sums over the columns.
    """
    design, projection, coef = lax.stop_gradient((design, projection, coef))
    terms = whitened.spread * coef / projection.unit
    means = design.x_mean * coef / projection.unit
    centred = (8 + len(coef) / 2) * (projection.total_square + total(terms**2))
    uncentred = (1 + len(coef) / 8) * ((design.y_mean / projection.unit) ** 2 + total(means**2))
    return Rounding(epsilon(coef) ** 2 * centred, epsilon(coef) ** 2 * uncentred)


def _certify(
    design: Design,
    whitened: Whitened,
    coef: Array,
    valid: Array,
    *,
    full_rank: Array,
    fallback: bool,
) -> Info:
    residuals = residuals_at(design, whitened.spread, coef)
    accurate = residuals.error <= epsilon(coef) ** 0.5
    if needs_objective_check(coef):
        # The basis makes the Hessian the identity.
        basis = whitened.spread[:, None] * lax.stop_gradient(whitened.basis)
        slopes = total(residuals.gradient[:, None] * basis)
        accurate &= residuals.allows(total(slopes**2))
    # The gradient need not vanish along a direction that was dropped, and the status reports those.
    converged = accurate | (~full_rank & jnp.isfinite(residuals.error))
    converged &= full_rank | fallback
    return make_info(error=residuals.error, valid=valid, converged=converged, full_rank=full_rank)


def _divide_or_nan(top: Array, bottom: Array) -> Array:
    return jnp.where(bottom > 0, top / nonzero_or_one(bottom), jnp.nan)
