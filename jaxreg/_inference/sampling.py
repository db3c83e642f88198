"""The sampling distribution of one fit's estimates, in a basis in which nothing cancels."""

import dataclasses
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxreg._core.linalg import epsilon, mirror, nonzero_or_one, safe_sqrt
from jaxreg._core.results import result, static


class ParameterErrors(NamedTuple):
    """Which parameters the data determine, and their errors; NaN where those are unknown."""

    estimable: Array
    stderr: Array
    cov: Array


@result
class Sampling:
    """One fit's estimates as `basis @ coordinates`, for centred columns in which nothing cancels.

    The centred parameters are the fitted value at the column means (if there is an intercept) and
    the slopes. Variances taken from `OLSFit.cov` would lose digits to offsets and collinearity.

    Attributes:
        basis: Shape (q, k). Directions that are not kept are zero.
        coordinates: Shape (k,), in multiples of `unit`.
        cov: The covariance of the coordinates.
        unit: The size of the response.
        sigma: The residual standard deviation.
        kept: Which directions lie within the rank.
        x_mean: Column means.
        scale: Column scales.
        row_space: An orthonormal basis of the estimable contrasts of scaled slopes, or zeros.
        intercept: Static. Whether the first parameter is an intercept.
        perfect: Whether the residuals are only rounding. `cov` is then zero.
        cov_rounding: For a robust covariance, how much of each variance may be rounding.
        cluster_df: For a clustered covariance, the number of clusters less one; with two-way
            clusters, the smaller such number.
        normal_df: Infinity, if tests without clusters are z tests.
        n_leverage_one: For a robust covariance, the number of rows, or clusters, of leverage 1.
        leverage_one_span: For HC2 and HC3, the projector onto the directions that depend on them.
    """

    basis: Array
    coordinates: Array
    cov: Array
    unit: Array
    sigma: Array
    kept: Array
    x_mean: Array
    scale: Array
    row_space: Array
    intercept: bool = static()
    perfect: Array | None = dataclasses.field(default=None)
    cov_rounding: Array | None = dataclasses.field(default=None)
    cluster_df: Array | None = dataclasses.field(default=None)
    normal_df: Array | None = dataclasses.field(default=None)
    n_leverage_one: Array | None = dataclasses.field(default=None)
    leverage_one_span: Array | None = dataclasses.field(default=None)

    def essentials(self) -> dict[str, Any]:
        """The fields that a failed fit must blank. Every test and interval passes through one."""
        return {name: getattr(self, name) for name in ("coordinates", "unit", "sigma", "perfect")}

    def count_slopes(self) -> int:
        """How many slopes one concrete fit tells apart: its rank, less one for an intercept."""
        return int(np.asarray(self.kept).sum()) - self.intercept

    def df_of_tests(self, df_resid: Array) -> Array:
        """The degrees of freedom of tests and intervals."""
        return next(df for df in (self.cluster_df, self.normal_df, df_resid) if df is not None)

    def at_rows(self, X: Array) -> Array:
        """The centred contrasts that give the fitted values at the rows of X."""
        if not self.intercept:
            return X
        return jnp.pad(X - self.x_mean[None], ((0, 0), (1, 0)), constant_values=1)

    def centred(self, contrasts: Array) -> Array:
        """Rewrite contrasts of the parameters as contrasts of the centred parameters."""
        if not self.intercept:
            return contrasts
        first, slopes = contrasts[:, :1], contrasts[:, 1:]
        # A constant column counts as dropped, so it does not cost the intercept its inference.
        dropped = (self.row_space == 0).all(axis=1)[None] & (slopes == 0)
        return jnp.hstack([first, jnp.where(dropped, 0, slopes - first * self.x_mean[None])])

    def estimable(self, centred: Array) -> Array:
        """Which centred contrasts are the same for every least-squares solution."""
        offset = int(self.intercept)
        scaled = jnp.hstack([centred[:, :offset], centred[:, offset:] / self.scale[None]])
        slopes = (scaled / _row_sizes(scaled)[:, None])[:, offset:]
        outside = slopes - slopes @ self.row_space @ self.row_space.T
        return jnp.abs(outside).max(axis=1, initial=0) <= epsilon(slopes) ** 0.5

    def directions(self, centred: Array) -> tuple[Array, Array]:
        """Centred contrasts as rows of size 1 in the coordinates, and the factor taken out."""
        directions = centred @ self.basis
        size = _row_sizes(directions)
        return directions / size[:, None], size * self.unit

    def avoids_leverage_one(self, directions: Array) -> Array:
        """Which directions do not depend on a row that HC2 or HC3 had to leave out."""
        if self.leverage_one_span is None:
            return directions.__array_namespace__().ones(len(directions), dtype=bool)
        within = abs(directions @ self.leverage_one_span).max(axis=1)
        return within <= epsilon(directions) ** 0.5

    def has_variance(self, directions: Array, variance: Array) -> Array:
        """Which directions have a `variance` that the residuals determine, and not rounding."""
        known = self.avoids_leverage_one(directions)
        if self.cov_rounding is None:
            return known
        return known & (variance >= directions**2 @ self.cov_rounding)

    def stderr(self, centred: Array) -> Array:
        """Standard errors of centred contrasts; NaN where the data do not determine them."""
        directions, size = self.directions(centred)
        variance = ((directions @ self.cov) * directions).sum(axis=1)
        known = self.estimable(centred) & self.has_variance(directions, variance)
        return jnp.where(known, safe_sqrt(variance) * size, jnp.nan)

    def estimate(self, centred: Array) -> Array:
        """The estimates of centred contrasts."""
        return centred @ (self.basis @ self.coordinates) * self.unit

    def parameter_errors(self) -> ParameterErrors:
        """The errors of the parameters as the user knows them: not centred, and in their units."""
        each_param = self.centred(jnp.eye(len(self.basis), dtype=self.basis.dtype))
        estimable = self.estimable(each_param)
        directions, size = self.directions(each_param)
        relative = directions @ self.cov @ directions.T
        known = estimable & self.has_variance(directions, jnp.diagonal(relative))
        cov = mirror(relative * size[:, None] * size[None])
        return ParameterErrors(
            estimable=estimable,
            stderr=jnp.where(known, safe_sqrt(jnp.diagonal(relative)) * size, jnp.nan),
            cov=jnp.where(known[:, None] & known[None], cov, jnp.nan),
        )


def _row_sizes(matrix: Array) -> Array:
    return nonzero_or_one(lax.stop_gradient(jnp.abs(matrix).max(axis=1)))
