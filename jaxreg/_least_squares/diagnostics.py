"""How much each row matters to a least-squares fit."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core.arguments import as_parameter
from jaxreg._core.compiling import core
from jaxreg._core.derivatives import blank_if_failed, finite_or_zero
from jaxreg._core.frames import single_column
from jaxreg._core.linalg import epsilon, nonzero_or_one, root_mean_square, safe_sqrt
from jaxreg._core.reporting import checked
from jaxreg._core.results import Batchable, Info, Status, has_failed, is_concrete, make_info, result
from jaxreg._core.validity import all_valid
from jaxreg._data.design import Sample, as_sample
from jaxreg._data.labels import warn_if_columns_differ, warn_if_indexes_differ
from jaxreg._data.padding import cut
from jaxreg._inference.sandwich import one_minus_leverage
from jaxreg._least_squares.ols_fit import OLSFit


@result
class Diagnostics(Batchable):
    """Values for each row, shape (n,). The last three are 0 for a row of weight 0.

    Attributes:
        fitted: The fitted values. A row of weight 0 gets a prediction, or NaN if it lacks an entry.
        residuals: y minus the fitted values, unweighted.
        leverage: The diagonal of the hat matrix.
        studentized: Each residual over its standard error from a fit without that row, as R's
            `rstudent`. NaN at leverage 1, and for a perfect fit.
        cooks_distance: How far the estimates move without the row. NaN in the same cases.
    """

    fitted: Array
    residuals: Array
    leverage: Array
    studentized: Array
    cooks_distance: Array

    def _batch_shape(self) -> tuple[int, ...]:
        return self.fitted.shape[:-1]


def ols_diagnostics(
    fit: OLSFit, X: ArrayLike, y: ArrayLike, *, weights: ArrayLike | None = None
) -> Diagnostics:
    """Leverage, studentised residuals and Cook's distances, under the classical covariance.

    Args:
        fit: One result of `ols`; use `jax.vmap` for a batch.
        X: The predictors that it was fitted to, shape (n, p).
        y: The response that it was fitted to, shape (n,).
        weights: The weights that it was fitted with.

    Returns:
        `Diagnostics`.

    Examples:
        >>> import jaxreg
        >>> X, y = [[0], [1], [2], [3]], [1, 3, 4, 8]
        >>> print(jaxreg.ols_diagnostics(jaxreg.ols(X, y), X, y).leverage.round(2))
        [0.7 0.3 0.3 0.7]
    """
    if not isinstance(fit, OLSFit) or fit.rss.ndim:
        raise TypeError("fit must be one result of ols; use jax.vmap for a batch of fits")
    warn_if_columns_differ(fit, X)
    warn_if_indexes_differ({"X": X, "y": y, "weights": weights})
    X = as_parameter("X", X, fit.coef.dtype, (None, len(fit.coef)))
    y = as_parameter("y", single_column(y), fit.coef.dtype, (len(X),))
    sample = as_sample(X, y, weights, fit._sampling.intercept, no_columns_ok=True)

    def cause(_: object) -> str:
        if int(fit.info.status) == Status.INVALID_INPUT:
            return "the fit failed on its own input, so it has no diagnostics"
        return "X, y and weights must be those that gave this fit"

    diagnostics, _ = checked(
        "ols_diagnostics",
        lambda: _diagnose(fit, sample.padded(fit)),
        {Status.INVALID_INPUT: cause},
        **sample.arrays,
    )
    if not is_concrete(diagnostics):
        return diagnostics
    return jax.tree.map(lambda values: cut(values, len(y)), diagnostics)


@core
def _diagnose(fit: OLSFit, sample: Sample) -> tuple[Diagnostics, Info]:
    sampling, X, y = fit._sampling, finite_or_zero(sample.X), finite_or_zero(sample.y)
    weights = jnp.ones_like(y) if sample.weights is None else sample.weights
    share, counts = weights / weights.sum(), weights > 0
    fitted = sampling.estimate(sampling.at_rows(X))

    # Deleted rows are zeroed before anything is squared, since they may hold a fill value.
    residual = jnp.where(counts, y - fitted, 0)
    orthonormal = jnp.where(counts[:, None], sampling.at_rows(X), 0) @ sampling.basis
    leverage = share * (orthonormal**2).sum(axis=1)
    complement = one_minus_leverage(orthonormal, share)
    rank, df = sampling.kept.sum(dtype=jnp.int32), fit.df_resid.astype(y.dtype)
    standardized = (
        safe_sqrt(weights) * residual / sampling.sigma / jnp.sqrt(nonzero_or_one(complement))
    )
    variance_without = jnp.maximum(df - standardized**2, 0) / jnp.where(df > 1, df - 1, jnp.nan)
    cooks_distance = standardized**2 * leverage / nonzero_or_one(complement) / rank.astype(y.dtype)

    def where_defined(values: Array) -> Array:
        return jnp.where(counts, jnp.where((complement == 0) | fit.perfect_fit, jnp.nan, values), 0)

    complete = jnp.isfinite(sample.X).all(axis=1)
    diagnostics = Diagnostics(
        fitted=jnp.where(complete, fitted, jnp.nan),
        residuals=jnp.where(complete & jnp.isfinite(sample.y), y - fitted, jnp.nan),
        leverage=leverage,
        studentized=where_defined(standardized / jnp.sqrt(variance_without)),
        cooks_distance=where_defined(cooks_distance),
    )

    # Other data, or forgotten weights, show in the count of rows or in the residuals.
    expected = sampling.sigma * jnp.sqrt(df / weights.sum())
    terms = jnp.where(counts, jnp.abs(y) + jnp.abs(X) @ jnp.abs(fit.coef), 0)
    allowed = 1e-3 * expected + 64 * epsilon(y) * terms.max()
    differs = jnp.abs(root_mean_square(residual, share) - expected) > allowed
    same_rows = counts.sum(dtype=jnp.int32) == fit.df_resid + rank
    valid = all_valid(**sample.arrays) & same_rows & ~differs & ~has_failed(fit.info.status)
    info = make_info(error=jnp.zeros_like(df), valid=valid)
    return blank_if_failed(info, diagnostics, (fit, sample)), info
