"""The result of ordinary least squares, with its tests and intervals."""

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core.arguments import as_floats, require_option, require_shape
from jaxreg._core.results import is_on_host, result, static
from jaxreg._data.labels import warn_if_columns_differ
from jaxreg._data.linear_fit import LinearFit
from jaxreg._data.padding import cut, pad_rows, padded_length
from jaxreg._inference.estimates import Estimates
from jaxreg._inference.sampling import Sampling
from jaxreg._inference.wald import as_level, limits


@result
class OLSFit(Estimates, LinearFit):  # type: ignore[misc]  # Its frame always has the intercept.
    """A least-squares fit: `coef`, `intercept`, `info` and `predict`, and the following.

    Attributes:
        params: The intercept, if one was fitted, then the slopes; shape (q,).
        cov: The covariance of `params`, shape (q, q); NaN where `stderr` is.
        stderr: The standard errors of `params`; NaN where they are not estimable, or where a robust
            error would be only rounding. They are 0 for a perfect fit.
        estimable: Which of `params` the data determine. A constant column counts as dropped.
        sigma2: The residual variance, `rss / df_resid`; NaN for an exact fit with no rows to spare.
        rss: The weighted residual sum of squares.
        r2: The share of the sum of squares explained, about the mean if there is an intercept.
        df_resid: The number of rows of positive weight, less the rank.
        cov_type: Static. The kind of covariance, which all tests and intervals use.
    """

    params: Array
    cov: Array
    stderr: Array
    estimable: Array
    sigma2: Array
    rss: Array
    r2: Array
    df_resid: Array
    cov_type: str = static()
    _sampling: Sampling

    @property
    def perfect_fit(self) -> Array:
        """Whether there are rows to spare, yet the residuals are only rounding. Tests are NaN."""
        perfect = self._sampling.perfect  # The pickles of release 0.1.0 have none.
        return self.sigma2 == 0 if perfect is None else perfect

    def interval(self, X: ArrayLike, *, level: ArrayLike = 0.95, kind: str = "mean") -> Array:
        """Limits at the rows of `X`, shape (m, p); NaN where the prediction is not estimable.

        Args:
            X: The rows at which to predict.
            level: The probability of coverage.
            kind: Static. "mean" covers the regression function, and "prediction" a new
                observation of weight 1.

        Returns:
            Lower and upper limits, shape (..., m, 2).
        """
        require_option("kind", kind, ("mean", "prediction"))
        warn_if_columns_differ(self, X)
        (rows,) = as_floats(X=X)
        require_shape("X", rows, (None, self.coef.shape[-1]))
        level = as_level(level, self.params.dtype)
        rows = rows.astype(self.params.dtype)
        noisy = kind == "prediction"
        if not is_on_host(self, rows, level):
            return self._for_each_fit(_limits_at_rows, rows, level, noisy)
        padded = pad_rows(rows, padded_length(*rows.shape))
        return cut(self._for_each_fit(_limits_at_rows, padded, level, noisy), len(rows), axis=-2)

    def _describe_fit(self) -> list[str]:
        df, r2, sampling = int(self.df_resid), float(self.r2), self._sampling
        adjusted = 1 - (1 - r2) * (df + sampling.count_slopes()) / df if df else np.nan
        about_zero = "" if sampling.intercept else " (uncentred, as the model has no intercept)"
        return [
            f"Residual standard error {float(sampling.sigma):.4g} on {df} degrees of freedom",
            f"R-squared {r2:.4f}, adjusted {adjusted:.4f}{about_zero}",
        ]


def _limits_at_rows(sampling: Sampling, df: Array, X: Array, level: Array, noisy: Array) -> Array:
    contrasts = sampling.at_rows(X)
    stderr = jnp.hypot(sampling.stderr(contrasts), jnp.where(noisy, sampling.sigma, 0))
    return limits(sampling.estimate(contrasts), stderr, df, level)
