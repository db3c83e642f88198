"""Wald tests and confidence limits for linear contrasts of the parameters."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike, DTypeLike

from jaxreg._core.arguments import as_parameter
from jaxreg._core.compiling import core
from jaxreg._core.factorisations import cholesky, qr_triangle, solve_lower
from jaxreg._core.linalg import epsilon, identity_outside, nonzero_or_one
from jaxreg._core.results import Batchable, is_concrete, result
from jaxreg._inference.sampling import Sampling
from jaxreg._inference.tails import f_tail, t_critical, t_tails


@result
class TTest(Batchable):
    """Two-sided t tests of contrasts aᵀβ = value.

    All but `estimate` are NaN for a contrast that is not estimable, or whose robust variance is
    only rounding. A perfect fit has `stderr` 0, and no statistic.

    Attributes:
        estimate: aᵀβ.
        stderr: Its standard error.
        statistic: (estimate − value)/stderr.
        p_value: The probability of a statistic at least as large in size.
        df_resid: The degrees of freedom; with clusters, one fewer than their number.
    """

    estimate: Array
    stderr: Array
    statistic: Array
    p_value: Array
    df_resid: Array

    def interval(self, level: ArrayLike = 0.95) -> Array:
        """Confidence limits for each contrast, with lower and upper on a new last axis.

        Args:
            level: The probability of coverage.
        """
        return _limits_of_tests(self, as_level(level, self.estimate.dtype))


@result
class FTest(Batchable):
    """An F test of several contrasts at once. It is NaN if their covariance is singular.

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


def as_level(level: ArrayLike, dtype: DTypeLike) -> Array:
    """A confidence level. A traced one that is out of range gives NaN limits instead."""
    checked = as_parameter("level", level, dtype)
    if is_concrete(checked) and not 0 < np.asarray(checked) < 1:
        raise ValueError(f"level must be between 0 and 1, such as 0.95, not {level}")
    return checked


def limits(estimate: Array, stderr: Array, df: Array, level: Array) -> Array:
    """Stack estimate ∓ t·stderr on a last axis. `df` lines up with the leading axes."""
    critical = t_critical(1 - level, df)
    margin = stderr * jnp.expand_dims(critical, range(df.ndim, stderr.ndim))
    return jnp.stack([estimate - margin, estimate + margin], axis=-1)


@core
def _limits_of_tests(test: TTest, level: Array) -> Array:
    # Limits of no width around an estimate that is only rounding would exclude zero.
    stderr = jnp.where(test.stderr == 0, jnp.nan, test.stderr)
    return limits(test.estimate, stderr, test.df_resid, level)


def t_test(sampling: Sampling, df: Array, contrasts: Array, value: Array) -> TTest:
    """Test one contrast, shape (q,), or each row of several."""
    centred = sampling.centred(jnp.atleast_2d(contrasts))
    estimate = sampling.estimate(centred).reshape(contrasts.shape[:-1])
    stderr = sampling.stderr(centred).reshape(contrasts.shape[:-1])
    # Dividing by a NaN would spoil the reverse derivatives of the other contrasts.
    undefined = ~(stderr > 0)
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
    directions, size = sampling.directions(centred)
    distance = (sampling.estimate(centred) - value) / size
    # Any equivalent contrasts give the same test, and orthonormal ones give it accurately.
    padded = jnp.pad(lax.stop_gradient(directions).T, ((0, len(contrasts)), (0, 0)))
    R = qr_triangle(padded)
    independent = jnp.abs(jnp.diagonal(R)) > 16 * len(padded) ** 0.5 * epsilon(R)
    directions, distance = (solve_lower(R.T, x) for x in (directions, distance))
    testable = (independent & sampling.estimable(centred)).all()
    tested = jnp.ones(len(contrasts), bool)
    return _wald_test(sampling, df, directions, jnp.where(testable, distance, jnp.nan), tested)


def f_test_of_all_slopes(sampling: Sampling, df: Array) -> FTest:
    """Test that the predictors explain nothing, on as many degrees of freedom as their rank."""
    tested = sampling.kept.at[: int(sampling.intercept)].set(False)
    directions = jnp.diag(tested.astype(sampling.cov.dtype))
    return _wald_test(sampling, df, directions, jnp.where(tested, sampling.coordinates, 0), tested)


def _wald_test(
    sampling: Sampling, df: Array, directions: Array, distance: Array, tested: Array
) -> FTest:
    """Test orthonormal `directions`. Rows that are not `tested` are zero, as is their distance."""
    cov = directions @ sampling.cov @ directions.T
    size = nonzero_or_one(lax.stop_gradient(jnp.diagonal(cov).max()))
    # The factor is NaN for a perfect fit, whose covariance is zero.
    whitened = solve_lower(cholesky(identity_outside(tested, cov / size)), distance)
    df_num = tested.sum(dtype=jnp.int32)
    statistic = whitened @ whitened / size / df_num.astype(size.dtype)

    regular = sampling.avoids_leverage_one(directions).all()
    if sampling.cov_rounding is not None:
        # Every combination of the contrasts must have more variance than rounding could give it.
        # That is the rounding of the coordinates' covariance, and then of the contrasts' own.
        rounding = (directions * sampling.cov_rounding[None]) @ directions.T
        margin = cov - rounding - jnp.diag(jnp.diagonal(rounding))
        root = cholesky(identity_outside(tested, lax.stop_gradient(margin) / size))
        regular &= (jnp.diagonal(root) > 0).all()
    if sampling.cluster_df is not None:
        regular &= df_num <= sampling.cluster_df
    statistic = statistic * jnp.where(regular, jnp.ones_like(size), jnp.nan)
    p_value = f_tail(statistic, df_num, df)
    return FTest(statistic=statistic, p_value=p_value, df_num=df_num, df_resid=df)
