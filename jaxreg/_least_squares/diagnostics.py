"""How much each row matters to a least-squares fit."""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core.arguments import as_parameter
from jaxreg._core.compiling import core
from jaxreg._core.derivatives import nan_where
from jaxreg._core.linalg import epsilon, root_mean_square, safe_sqrt
from jaxreg._core.reporting import report
from jaxreg._core.results import Info, Status, has_failed, make_info, result
from jaxreg._core.validity import all_valid
from jaxreg._data.design import Sample, as_sample
from jaxreg._least_squares.ols import one_minus_leverage
from jaxreg._least_squares.ols_fit import OLSFit


@result
class Diagnostics:
    """Values for each row, shape (n,). The last three are 0 for a row of weight 0.

    Attributes:
        fitted: The fitted values.
        residuals: y minus the fitted values, unweighted.
        leverage: The diagonal of the hat matrix.
        studentized: Each residual over its standard error from a fit without that row, as R's
            `rstudent`. NaN at leverage 1.
        cooks_distance: How far the estimates move without the row. NaN at leverage 1.
    """

    fitted: Array
    residuals: Array
    leverage: Array
    studentized: Array
    cooks_distance: Array


def ols_diagnostics(
    fit: OLSFit, X: ArrayLike, y: ArrayLike, *, weights: ArrayLike | None = None
) -> Diagnostics:
    """Leverage, studentised residuals and Cook's distances, under the classical covariance.

    Args:
        fit: One result of `ols`; use `jax.vmap` for a batch.
        X: The predictors that it was fitted to, shape (n, p).
        y: The response that it was fitted to, shape (n,).
        weights: The weights that it was fitted with.

    Example:
        >>> import jaxreg
        >>> X, y = [[0], [1], [2], [3]], [1, 3, 4, 8]
        >>> print(jaxreg.ols_diagnostics(jaxreg.ols(X, y), X, y).leverage.round(2))
        [0.7 0.3 0.3 0.7]
    """
    if not isinstance(fit, OLSFit) or fit.rss.ndim:
        raise TypeError("fit must be one result of ols; use jax.vmap for a batch of fits")
    X = as_parameter("X", X, fit.coef.dtype, (None, len(fit.coef)))
    y = as_parameter("y", y, fit.coef.dtype, (len(X),))
    sample = as_sample(X, y, weights, fit._sampling.intercept)
    advice = {Status.INVALID_INPUT: "X, y and weights must be those that gave this fit"}
    return report(_diagnose(fit, sample), "ols_diagnostics", advice, **sample.arrays)[0]


@core
def _diagnose(fit: OLSFit, sample: Sample) -> tuple[Diagnostics, Info]:
    sampling, y = fit._sampling, sample.y
    weights = jnp.ones_like(y) if sample.weights is None else sample.weights
    share, contrasts = weights / weights.sum(), sampling.at_rows(sample.X)
    orthonormal, fitted = contrasts @ sampling.basis, sampling.estimate(contrasts)
    leverage, slack = share * (orthonormal**2).sum(axis=1), one_minus_leverage(orthonormal, share)
    rank, df = sampling.kept.sum(dtype=jnp.int32), fit.df_resid.astype(y.dtype)
    standardized = safe_sqrt(weights) * (y - fitted) / sampling.sigma / jnp.sqrt(slack)
    variance_without = jnp.maximum(df - standardized**2, 0) / jnp.where(df > 1, df - 1, jnp.nan)
    diagnostics = Diagnostics(
        fitted=fitted,
        residuals=y - fitted,
        leverage=leverage,
        studentized=standardized / jnp.sqrt(variance_without),
        cooks_distance=standardized**2 * leverage / slack / rank.astype(y.dtype),
    )

    # Other data, or forgotten weights, show in the count of rows or in the residuals.
    expected = sampling.sigma * jnp.sqrt(df / weights.sum())
    rounding = 64 * epsilon(y) * (jnp.abs(y) + jnp.abs(sample.X) @ jnp.abs(fit.coef)).max()
    differs = jnp.abs(root_mean_square(y - fitted, share) - expected) > 1e-3 * expected + rounding
    same_rows = (weights > 0).sum(dtype=jnp.int32) == fit.df_resid + rank
    valid = all_valid(**sample.arrays) & same_rows & ~differs & ~has_failed(fit.info.status)
    info = make_info(error=jnp.zeros_like(df), valid=valid)
    return nan_where(~valid, diagnostics, (fit, sample)), info
