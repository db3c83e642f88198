"""The compiled part of ordinary least squares."""

from dataclasses import replace
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.compiling import core
from jaxreg._core.derivatives import blank_if_failed
from jaxreg._core.factorisations import cholesky, solve_lower
from jaxreg._core.linalg import epsilon, mirror, nonzero_or_one, safe_sqrt
from jaxreg._core.reductions import total
from jaxreg._core.results import Info, make_info
from jaxreg._data.design import Design, Sample, make_design
from jaxreg._least_squares import sandwich
from jaxreg._least_squares.certificate import needs_objective_check, residuals_at
from jaxreg._least_squares.clusters import MISSING
from jaxreg._least_squares.inference import Sampling
from jaxreg._least_squares.ols_fit import OLSFit
from jaxreg._least_squares.row_space import identity_outside
from jaxreg._least_squares.whitening import Whitened, nearest_power_of_two, whiten

# Every test and interval passes through one of these fields, so a failed fit blanks no others.
_BLANKED = ("coordinates", "unit", "sigma", "perfect")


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
def fit_ols(sample: Sample, clusters: Array | None, lags: Array | None, *, cov_type: str) -> OLSFit:
    """Fit, given `clusters` as codes or `lags` if the covariance needs them."""
    design = make_design(sample)
    whitened = whiten(design, sample.intercept)
    projection = _project(design, whitened, sample.intercept)
    params = total(projection.basis * projection.coordinates[None], 1) * projection.unit
    coef, intercept = params[int(sample.intercept) :], design.y_mean
    if sample.intercept:
        intercept += params[0] - total(design.x_mean * coef)
        params = jnp.concatenate([intercept[None], coef])

    rank = whitened.kept.sum(dtype=jnp.int32)
    df = whitened.max_rank - rank
    sampling = _sampling(
        design, whitened, projection, coef, df, clusters, lags, cov_type, sample.intercept
    )
    valid = design.valid
    if clusters is not None:
        valid &= ((clusters != MISSING) | (design.weights == 0)).all()
        valid &= sampling.df_of_tests(df) > 0
    if lags is not None:
        valid &= lags >= 0
    info = _certify(design, whitened, coef, valid, full_rank=rank == len(coef))
    values = {
        "coef": coef,
        "intercept": intercept,
        "params": params,
        **_errors_of_params(sampling),
        "sigma2": sampling.sigma**2,
        "rss": projection.mean_square * design.weights.sum() * projection.unit**2,
        "r2": 1 - _divide_or_nan(projection.mean_square, projection.total_square),
        "df_resid": df,
    }
    spoiled = {name: getattr(sampling, name) for name in _BLANKED}
    # Only bad input fails. Blanking by that spares the certificate when `info` is not read.
    input_info = make_info(error=info.error, valid=valid)
    values, spoiled = blank_if_failed(input_info, (values, spoiled), sample)
    return OLSFit(**values, _sampling=replace(sampling, **spoiled), cov_type=cov_type, info=info)


def _project(design: Design, whitened: Whitened, intercept: bool) -> _Projection:
    basis, scores, kept = whitened.basis, whitened.scores, whitened.kept
    if intercept:
        basis = jnp.pad(basis, ((1, 0), (1, 0)))
        first_row, first_column = (jnp.arange(size) == 0 for size in basis.shape)
        basis = jnp.where(first_row[:, None] & first_column[None], 1, basis)
        scores = jnp.pad(scores, ((0, 0), (1, 0)), constant_values=1)
        kept = jnp.pad(kept, (1, 0), constant_values=True)

    # One Cholesky factor makes the scores orthonormal to rounding, and moves with the data.
    weighted = design.share[:, None] * scores
    root = cholesky(identity_outside(kept, scores.T @ weighted))
    polish = solve_lower(root, jnp.diag(kept.astype(root.dtype))).T

    # Projecting twice removes the rounding of the first long sums, which would pass for noise.
    unit = nearest_power_of_two(total(design.share * jnp.abs(design.y)))
    y = design.y / unit
    residual, coordinates = y, jnp.zeros(len(kept), y.dtype)
    for _ in range(2):
        step = total((residual @ weighted)[:, None] * polish)
        residual -= scores @ total(polish * step[None], 1)
        coordinates += step
    return _Projection(
        basis=basis @ polish,
        orthonormal=scores @ polish,
        kept=kept,
        unit=unit,
        coordinates=coordinates,
        residual=residual,
        mean_square=total(design.share * residual * residual),
        total_square=total(design.share * y * y),
    )


def _sampling(
    design: Design,
    whitened: Whitened,
    projection: _Projection,
    coef: Array,
    df: Array,
    clusters: Array | None,
    lags: Array | None,
    cov_type: str,
    intercept: bool,
) -> Sampling:
    """The distribution of the coordinates, with what is needed to tell it from rounding."""
    spare = jnp.maximum(df, 1).astype(coef.dtype)
    variance = _divide_or_nan(projection.mean_square, df.astype(coef.dtype))
    from_arithmetic, from_means = _squared_rounding(design, whitened, projection, coef)
    perfect = (df > 0) & (projection.mean_square <= from_arithmetic + from_means)
    robust: dict[str, Any] = {}
    if cov_type == "classical":
        cov = variance * jnp.diag(projection.kept.astype(coef.dtype))
    else:
        robust = _sandwich(design, projection, spare, clusters, lags, cov_type)._asdict()
        cov = jnp.where(df > 0, robust.pop("cov"), jnp.nan)
        # Within a cluster the errors of arithmetic can all have one sign, and not average out.
        n_terms = spare if clusters is None else jnp.maximum(robust["cluster_df"], 1)
        floor = from_arithmetic / n_terms.astype(coef.dtype) + from_means / spare
        # A variance that cancels keeps the rounding of the entries that it was summed from.
        floor += (16 + 2 * len(cov) ** 0.5) * epsilon(cov) * lax.stop_gradient(jnp.diagonal(cov))
        robust["cov_rounding"] = jnp.where(perfect, 0, floor)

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
        **robust,
    )


def _squared_rounding(
    design: Design, whitened: Whitened, projection: _Projection, coef: Array
) -> tuple[Array, Array]:
    """The most that rounding leaves of an exact fit's mean square: by arithmetic, and by means.

    One rounding moves a number by about a quarter of epsilon. Data are rounded once or twice with
    their means, while the centred terms pass through sums over the columns.
    """
    design, projection, coef = lax.stop_gradient((design, projection, coef))
    terms = whitened.spread * coef / projection.unit
    means = design.x_mean * coef / projection.unit
    centred = (8 + len(coef) / 2) * (projection.total_square + total(terms**2))
    uncentred = (1 + len(coef) / 8) * ((design.y_mean / projection.unit) ** 2 + total(means**2))
    return epsilon(coef) ** 2 * centred, epsilon(coef) ** 2 * uncentred


def _sandwich(
    design: Design,
    projection: _Projection,
    df: Array,
    clusters: Array | None,
    lags: Array | None,
    cov_type: str,
) -> sandwich.Sandwich:
    orthonormal, residual = projection.orthonormal, projection.residual
    kept_rows = design.weights > 0
    n_rows = kept_rows.sum(dtype=jnp.int32).astype(df.dtype)
    scores = (design.share * residual)[:, None] * orthonormal
    if clusters is not None:
        lone = sandwich.count_clusters_of_leverage_one(orthonormal, design.share, clusters)
        return sandwich.clustered(scores, kept_rows, clusters, n_rows, df)._replace(
            n_leverage_one=lone
        )
    if lags is not None:
        lone = (sandwich.one_minus_leverage(orthonormal, design.share) == 0).sum(dtype=jnp.int32)
        return sandwich.newey_west(scores, kept_rows, jnp.maximum(lags, 0))._replace(
            n_leverage_one=lone
        )
    return sandwich.heteroscedastic(cov_type, orthonormal, design.share, residual, n_rows, df)


def _errors_of_params(sampling: Sampling) -> dict[str, Array]:
    each_param = sampling.centred(jnp.eye(len(sampling.basis), dtype=sampling.basis.dtype))
    estimable = sampling.estimable(each_param)
    directions, size = sampling.directions(each_param)
    relative = directions @ sampling.cov @ directions.T
    known = estimable & sampling.has_variance(directions, jnp.diagonal(relative))
    cov = mirror(relative * size[:, None] * size[None])
    return {
        "estimable": estimable,
        "stderr": jnp.where(known, safe_sqrt(jnp.diagonal(relative)) * size, jnp.nan),
        "cov": jnp.where(known[:, None] & known[None], cov, jnp.nan),
    }


def _certify(
    design: Design, whitened: Whitened, coef: Array, valid: Array, *, full_rank: Array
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
    return make_info(error=residuals.error, valid=valid, converged=converged, full_rank=full_rank)


def _divide_or_nan(top: Array, bottom: Array) -> Array:
    return jnp.where(bottom > 0, top / nonzero_or_one(bottom), jnp.nan)
