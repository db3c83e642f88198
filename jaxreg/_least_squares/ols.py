"""Ordinary and weighted least squares."""

from typing import Any

import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.linalg import block_diag
from jax.typing import ArrayLike

from jaxreg._core.arguments import require_affordable, require_option
from jaxreg._core.compiling import core
from jaxreg._core.derivatives import nan_where
from jaxreg._core.factorisations import (
    cholesky,
    solve_lower,
)
from jaxreg._core.linalg import epsilon, mirror, nonzero_or_one, root_mean_square, safe_sqrt
from jaxreg._core.reporting import X64_ADVICE, report
from jaxreg._core.results import Status, make_info
from jaxreg._data.design import Design, Sample, as_sample, make_design
from jaxreg._least_squares.inference import Sampling
from jaxreg._least_squares.ols_fit import OLSFit
from jaxreg._least_squares.svd import (
    UNRESOLVED_ADVICE,
    factorise_scaled,
    identity_outside,
    optimality_error,
)
from jaxreg._least_squares.whitening import power_of_two_above, whiten

_COV_TYPES = ("classical", "HC0", "HC1", "HC2", "HC3")


def ols(
    X: ArrayLike,
    y: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    intercept: bool = True,
    cov_type: str = "classical",
) -> OLSFit:
    """Minimise Σ wᵢ(yᵢ − b − xᵢᵀβ)², with the covariance of the estimates.

    The rank is decided after centring and scaling, so it does not depend on the units of X. A
    deficient design gets the slopes of least norm, with NaN inference where not `estimable`.

    Args:
        X: Predictors, shape (n, p).
        y: Response, shape (n,).
        weights: Precision weights w ≥ 0, shape (n,), as in R's `lm`. Weight 0 drops the row.
        intercept: Static. Whether to fit b.
        cov_type: Static. "classical", or "HC0" to "HC3" to allow for unequal variances. HC2 and
            HC3 are NaN if a row has leverage 1.

    Example:
        >>> import jaxreg
        >>> fit = jaxreg.ols([[0], [1], [2], [3]], [1, 3, 4, 8])
        >>> print(fit.params.round(2), fit.t_test().p_value.round(3))
        [0.7 2.2] [0.471 0.035]
    """
    sample = as_sample(X, y, weights, intercept)
    require_option("cov_type", cov_type, _COV_TYPES)
    p = sample.X.shape[1]
    require_affordable("the covariance", (p, p), "ridge at lam=0 gives the same fit without it")
    advice = {Status.NOT_CONVERGED: UNRESOLVED_ADVICE}
    if sample.y.dtype == jnp.float32:
        advice[Status.RANK_DEFICIENT] = (
            "the design is rank deficient in float32, so this is the minimum-norm fit. "
            f"If its columns are only nearly dependent, {X64_ADVICE}"
        )
    return report(_ols(sample, cov_type=cov_type), "ols", advice, **sample.arrays)


@core
def _ols(sample: Sample, *, cov_type: str) -> OLSFit:
    design = make_design(sample)
    spread = lax.stop_gradient(root_mean_square(design.X, design.share))
    scale = jnp.where(spread > 0, spread, nonzero_or_one(lax.stop_gradient(jnp.abs(design.x_mean))))
    d, V, max_rank = factorise_scaled(design, spread, sample.intercept)
    basis, scores = whiten(sample, design, d, V, scale)
    kept, rank = d > 0, (d > 0).sum(dtype=jnp.int32)

    # One Cholesky factor makes the scores orthonormal to rounding, and moves with the data.
    gram = identity_outside(kept, scores.T @ (design.share[:, None] * scores))
    root = cholesky(gram)
    polish = solve_lower(root, jnp.diag(kept.astype(gram.dtype))).T
    basis, orthonormal = basis @ polish, scores @ polish

    unit = power_of_two_above(design.share @ jnp.abs(design.y))
    y = design.y / unit
    coordinates = (design.share * y) @ orthonormal
    residual = y - orthonormal @ coordinates
    coef, intercept = design.in_original_units(basis @ coordinates * unit)
    params = coef
    if sample.intercept:
        params = jnp.concatenate([intercept[None], coef])
        basis = block_diag(jnp.ones_like(unit), basis)
        kept = jnp.pad(kept, (1, 0), constant_values=True)
        coordinates = jnp.concatenate([design.y_mean[None] / unit, coordinates])
        orthonormal = jnp.pad(orthonormal, ((0, 0), (1, 0)), constant_values=1)

    df = max_rank - rank
    mean_square, total_square = design.share @ residual**2, design.share @ y**2
    noise = _divide_or_nan(mean_square, df.astype(y.dtype))
    sampling = Sampling(
        basis=basis,
        coordinates=coordinates,
        cov=_coordinate_cov(cov_type, design, orthonormal, residual, kept, noise, df),
        unit=unit,
        sigma=safe_sqrt(noise * design.weights.sum()) * unit,
        kept=kept,
        x_mean=design.x_mean,
        scale=scale,
        row_space=V,
        intercept=sample.intercept,
    )
    each_param = sampling.centred(jnp.eye(len(params), dtype=y.dtype))
    estimable, directions = sampling.estimable(each_param), each_param @ basis * unit
    cov = mirror(directions @ sampling.cov @ directions.T)
    values: dict[str, Any] = {
        "coef": coef,
        "intercept": intercept,
        "params": params,
        "cov": jnp.where(estimable[:, None] & estimable[None], cov, jnp.nan),
        "stderr": sampling.stderr(each_param),
        "sigma2": sampling.sigma**2,
        "rss": mean_square * design.weights.sum() * unit**2,
        "r2": 1 - _divide_or_nan(mean_square, total_square),
        "_sampling": sampling,
    }
    error, full_rank = optimality_error(design, spread, coef, 0.0), rank == len(coef)
    converged = (error <= epsilon(y) ** 0.5) | (~full_rank & jnp.isfinite(error))
    return OLSFit(
        **nan_where(~design.valid, values, sample),
        estimable=estimable & design.valid,
        df_resid=df,
        cov_type=cov_type,
        info=make_info(error=error, valid=design.valid, converged=converged, full_rank=full_rank),
    )


def _coordinate_cov(
    cov_type: str,
    design: Design,
    orthonormal: Array,
    residual: Array,
    kept: Array,
    noise: Array,
    df: Array,
) -> Array:
    """The covariance of the coefficients of columns that are orthonormal under `design.share`."""
    if cov_type == "classical":
        return noise * jnp.diag(kept.astype(noise.dtype))
    slack = one_minus_leverage(orthonormal, design.share)
    n_rows = (design.weights > 0).sum(dtype=noise.dtype)
    spare = df.astype(noise.dtype) / n_rows
    discount = {"HC0": jnp.ones_like(spare), "HC1": spare, "HC2": slack, "HC3": slack**2}
    variances = (design.share * residual) ** 2 / discount[cov_type]
    return jnp.where(df > 0, orthonormal.T @ (variances[:, None] * orthonormal), jnp.nan)


def one_minus_leverage(orthonormal: Array, share: Array) -> Array:
    """1 − hᵢᵢ, given columns that are orthonormal under `share`; NaN where it is only rounding."""
    slack = 1 - share * (orthonormal**2).sum(axis=1)
    return jnp.where(slack > 16 * orthonormal.shape[1] ** 0.5 * epsilon(slack), slack, jnp.nan)


def _divide_or_nan(top: Array, bottom: Array) -> Array:
    return jnp.where(bottom > 0, top / nonzero_or_one(bottom), jnp.nan)
