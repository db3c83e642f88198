"""The sampling distribution of least-squares estimates, and the tests that follow from it."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike, DTypeLike

from jaxreg._core.arguments import as_parameter
from jaxreg._core.compiling import core
from jaxreg._core.factorisations import (
    cholesky,
    qr_triangle,
    solve_lower,
)
from jaxreg._core.linalg import epsilon, nonzero_or_one, safe_sqrt
from jaxreg._core.results import is_concrete, result, static
from jaxreg._least_squares.svd import identity_outside
from jaxreg._least_squares.tails import f_tail, t_critical, t_tails


@result
class TTest:
    """Two-sided t tests of contrasts aᵀβ = value. All but `estimate` are NaN if not estimable.

    Attributes:
        estimate: aᵀβ.
        stderr: Its standard error.
        statistic: (estimate − value)/stderr.
        p_value: The probability of a statistic at least as large in size.
        df_resid: The degrees of freedom.
    """

    estimate: Array
    stderr: Array
    statistic: Array
    p_value: Array
    df_resid: Array

    def interval(self, level: ArrayLike = 0.95) -> Array:
        """Confidence limits for each contrast, with lower and upper on a new last axis."""
        level = as_level(level, self.estimate.dtype)
        return limits(self.estimate, self.stderr, self.df_resid, level)


@result
class FTest:
    """An F test of several contrasts at once.

    Attributes:
        statistic: The Wald statistic over `df_num`.
        p_value: The probability of a statistic at least as large.
        df_num: The number of contrasts.
        df_resid: The degrees of freedom of the denominator.
    """

    statistic: Array
    p_value: Array
    df_num: Array
    df_resid: Array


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

    def at_rows(self, X: Array) -> Array:
        """The centred contrasts that give the fitted values at the rows of X."""
        if not self.intercept:
            return X
        return jnp.concatenate([jnp.ones_like(X[:, :1]), X - self.x_mean[None]], axis=1)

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
        return jnp.abs(outside).max(axis=1) <= epsilon(slopes) ** 0.5

    def stderr(self, centred: Array) -> Array:
        """Standard errors of centred contrasts; NaN where they are not estimable."""
        directions = centred @ self.basis
        size = _row_sizes(directions)
        directions /= size[:, None]
        stderr = safe_sqrt(((directions @ self.cov) * directions).sum(axis=1)) * size * self.unit
        return jnp.where(self.estimable(centred), stderr, jnp.nan)

    def estimate(self, centred: Array) -> Array:
        """The estimates of centred contrasts."""
        return centred @ (self.basis @ self.coordinates) * self.unit


def as_level(level: ArrayLike, dtype: DTypeLike) -> Array:
    """A confidence level. A traced one that is out of range gives NaN limits instead."""
    checked = as_parameter("level", level, dtype)
    if is_concrete(checked) and not 0 < np.asarray(checked) < 1:
        raise ValueError(f"level must be between 0 and 1, such as 0.95, not {level}")
    return checked


@core
def limits(estimate: Array, stderr: Array, df: Array, level: Array) -> Array:
    """Stack estimate ∓ t·stderr on a last axis. `df` lines up with the leading axes."""
    critical = t_critical(1 - level, df)
    margin = stderr * jnp.expand_dims(critical, range(df.ndim, stderr.ndim))
    return jnp.stack([estimate - margin, estimate + margin], axis=-1)


def t_test(sampling: Sampling, df: Array, contrasts: Array, value: Array) -> TTest:
    """Test one contrast, shape (q,), or each row of several."""
    centred = sampling.centred(jnp.atleast_2d(contrasts))
    estimate = sampling.estimate(centred).reshape(contrasts.shape[:-1])
    stderr = sampling.stderr(centred).reshape(contrasts.shape[:-1])
    # Dividing by a NaN would spoil the reverse derivatives of the other contrasts.
    undefined = jnp.isnan(stderr)
    statistic = (estimate - value) / jnp.where(undefined, 1, stderr)
    return TTest(
        estimate=estimate,
        stderr=stderr,
        statistic=jnp.where(undefined, jnp.nan, statistic),
        p_value=jnp.where(undefined, jnp.nan, t_tails(statistic, df)),
        df_resid=df,
    )


def f_test(sampling: Sampling, df: Array, contrasts: Array, value: Array) -> FTest:
    """Test the rows of `contrasts` together. NaN unless they are independent and estimable."""
    centred = sampling.centred(contrasts)
    directions = centred @ sampling.basis
    size = _row_sizes(directions)
    directions /= size[:, None]
    distance = (sampling.estimate(centred) - value) / sampling.unit / size
    # Any equivalent contrasts give the same test, and orthonormal ones give it accurately.
    padded = jnp.pad(lax.stop_gradient(directions).T, ((0, len(contrasts)), (0, 0)))
    R = qr_triangle(padded)
    independent = jnp.abs(jnp.diagonal(R)) > 16 * len(padded) ** 0.5 * epsilon(R)
    directions, distance = (solve_lower(R.T, x) for x in (directions, distance))
    testable = (independent & sampling.estimable(centred)).all()
    cov = jnp.where(testable, directions @ sampling.cov @ directions.T, jnp.nan)
    return _wald_test(distance, cov, jnp.asarray(len(contrasts), jnp.int32), df)


def f_test_of_all_slopes(sampling: Sampling, df: Array) -> FTest:
    """Test that the predictors explain nothing, on as many degrees of freedom as their rank."""
    tested = sampling.kept.at[: int(sampling.intercept)].set(False)
    distance = jnp.where(tested, sampling.coordinates, 0)
    cov = jnp.where(tested[:, None] & tested[None], sampling.cov, 0)
    return _wald_test(distance, cov, tested.sum(dtype=jnp.int32), df, tested)


def _wald_test(
    distance: Array, cov: Array, df_num: Array, df: Array, tested: Array | bool = True
) -> FTest:
    tested = jnp.broadcast_to(tested, distance.shape)
    size = jnp.diagonal(cov).max()
    exact_fit = size == 0
    root = cholesky(identity_outside(tested & ~exact_fit, cov / nonzero_or_one(size)))
    whitened = solve_lower(root, distance)
    statistic = whitened @ whitened / size / df_num.astype(size.dtype)
    # A robust covariance is singular when too few rows carry its residuals.
    regular = (jnp.diagonal(root) ** 2 > 4 * len(root) * epsilon(root)).all()
    statistic = statistic * jnp.where(regular, jnp.ones_like(size), jnp.nan)
    p_value = f_tail(statistic, df_num, df)
    return FTest(statistic=statistic, p_value=p_value, df_num=df_num, df_resid=df)


def _row_sizes(matrix: Array) -> Array:
    return nonzero_or_one(lax.stop_gradient(jnp.abs(matrix).max(axis=1)))
