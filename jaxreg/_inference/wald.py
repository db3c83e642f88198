"""Wald tests and confidence limits for linear contrasts of the parameters."""

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike, DTypeLike

from jaxreg._core.arguments import as_parameter
from jaxreg._core.factorisations import cholesky, qr_triangle, solve_lower
from jaxreg._core.linalg import epsilon
from jaxreg._core.results import Batchable, Info, bookkeeping, is_concrete, result
from jaxreg._data.labels import Named, as_frame, on_host_for_frame, variable_names
from jaxreg._inference.sampling import Sampling
from jaxreg._inference.tails import f_tail, t_critical, t_tails

if TYPE_CHECKING:
    import pandas as pd

COLUMNS = ("estimate", "stderr", "t", "p", "lower", "upper")


@result
class TTest(Named):
    """Two-sided t tests of contrasts aᵀβ = value.

    All but `estimate` are NaN for a contrast that is not estimable, or whose robust variance is
    only rounding. A perfect fit has `stderr` 0, and no statistic.

    Attributes:
        estimate: aᵀβ.
        stderr: Its standard error.
        statistic: (estimate − value)/stderr.
        p_value: The probability of a statistic at least as large in size.
        df_resid: The degrees of freedom; with clusters, one fewer than their number. They are
            infinite for a z test.
        info: The status of `lasso_test` or `edge_test`. None for the tests of a fit, which has
            its own.
    """

    estimate: Array
    stderr: Array
    statistic: Array
    p_value: Array
    df_resid: Array
    info: Info | None = None
    _is_of_edges: bool = dataclasses.field(default=False, metadata={"static": True})

    def interval(self, level: ArrayLike = 0.95) -> Array:
        """Confidence limits for each contrast, with lower and upper on a new last axis.

        Args:
            level: The probability of coverage.
        """
        return bookkeeping(_limits_of_tests, self, as_level(level, self.estimate.dtype))

    def to_frame(
        self, names: Sequence[str] | None = None, *, level: float = 0.95
    ) -> "pd.DataFrame":
        """A pandas frame with a row for each test.

        Its columns are estimate, stderr, t, p, and the confidence limits lower and upper. The rows
        of `loading_test` are pairs of a variable and a component. Those of `edge_test` are pairs
        of variables, each pair once.

        Args:
            names: One for each test, or for each variable of the pairs; by default those that the
                result remembers.
            level: The probability that the limits cover.
        """
        rows, columns = self._table(names, level)
        if np.ndim(self.estimate) < 2:
            return as_frame(columns, rows)
        frame = as_frame(columns, [variable for variable, _ in rows])
        frame["neighbour" if self._is_of_edges else "component"] = [second for _, second in rows]
        return frame.set_index(frame.columns[-1], append=True)

    def _table(
        self, names: Sequence[str] | None, level: float
    ) -> tuple[list[Any], dict[str, np.ndarray]]:
        """The name of each test, or its pair of names, and the columns of `to_frame`."""
        on_host = on_host_for_frame(self)
        if self._batch_shape():
            raise TypeError("this is a batch of results; pick one with tests[i]")
        lower, upper = np.moveaxis(np.asarray(on_host.interval(level)), -1, 0)
        fields = (on_host.estimate, on_host.stderr, on_host.statistic, on_host.p_value)
        columns = dict(zip(COLUMNS, np.atleast_1d(*fields, lower, upper), strict=True))
        shape = columns["estimate"].shape
        labels = variable_names(self, names, shape[0])
        if len(shape) == 1:
            return labels, columns
        if self._is_of_edges:
            (first, second), others = np.triu_indices(shape[0], 1), labels
        else:
            first, second = np.indices(shape).reshape(2, -1)
            others = [f"PC{j + 1}" for j in range(shape[1])]
        pairs = [(labels[i], others[j]) for i, j in zip(first, second, strict=True)]
        return pairs, {title: column[first, second] for title, column in columns.items()}


@result
class FTest(Batchable):
    """An F test of several contrasts at once. It is NaN if their covariance is singular.

    Attributes:
        statistic: The Wald statistic over `df_num`.
        p_value: The probability of a statistic at least as large.
        df_num: The number of contrasts.
        df_resid: The degrees of freedom of the denominator. If they are infinite, this is the χ²
            test of `statistic`·`df_num`.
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
    margin = stderr * critical.reshape(df.shape + (1,) * (stderr.ndim - df.ndim))
    return margin.__array_namespace__().stack([estimate - margin, estimate + margin], axis=-1)


def _limits_of_tests(xp: Any, test: TTest, level: Array) -> Array:
    # Limits of no width around an estimate that is only rounding would exclude zero.
    stderr = xp.where(test.stderr == 0, xp.nan, test.stderr)
    return limits(test.estimate, stderr, test.df_resid, xp.asarray(level))


def t_test(sampling: Sampling, df: Array, contrasts: Array, value: Array) -> TTest:
    """Test one contrast, shape (q,), or each row of several."""
    centred = sampling.centred(jnp.atleast_2d(contrasts))
    estimate = sampling.estimate(centred).reshape(contrasts.shape[:-1])
    stderr = sampling.stderr(centred).reshape(contrasts.shape[:-1])
    return tests_of(jnp, estimate, stderr, df, value)


def tests_of(xp: Any, estimate: Array, stderr: Array, df: Array, value: Any = 0) -> TTest:
    """Test estimates whose errors are known, in NumPy or JAX. `df` lines up with leading axes."""
    # Dividing by a NaN would spoil the reverse derivatives of the other contrasts.
    undefined = ~(stderr > 0)
    statistic = (estimate - value) / xp.where(undefined, 1, stderr)
    p_value = t_tails(statistic, df.reshape(df.shape + (1,) * (stderr.ndim - df.ndim)))
    return TTest(
        estimate=estimate,
        stderr=stderr,
        statistic=xp.where(undefined, xp.nan, statistic),
        p_value=xp.where(undefined, xp.nan, p_value),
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
    xp = sampling.cov.__array_namespace__()
    tested = sampling.kept & (xp.arange(len(sampling.kept)) >= int(sampling.intercept))
    directions = xp.diag(tested.astype(sampling.cov.dtype))
    return _wald_test(sampling, df, directions, xp.where(tested, sampling.coordinates, 0), tested)


def _wald_test(
    sampling: Sampling, df: Array, directions: Array, distance: Array, tested: Array
) -> FTest:
    """Test orthonormal `directions`. Rows that are not `tested` are zero, as is their distance."""
    xp = directions.__array_namespace__()
    cov = directions @ sampling.cov @ directions.T
    size = xp.where(xp.diagonal(cov).max() > 0, xp.diagonal(cov).max(), 1)

    def squared_length(matrix: Array) -> Array:
        scaled = xp.where(
            tested[:, None] & tested[None], matrix / size, xp.eye(len(cov), dtype=cov.dtype)
        )
        return _squared_length(scaled, distance) / size

    # It is NaN for a perfect fit, whose covariance is zero.
    df_num = tested.sum(dtype=np.int32)
    statistic = squared_length(cov) / df_num.astype(size.dtype)
    regular = sampling.avoids_leverage_one(directions).all()
    if sampling.cov_rounding is not None:
        # Every combination of the contrasts must have more variance than rounding could give it.
        # That is the rounding of the coordinates' covariance, and then of the contrasts' own.
        rounding = (directions * sampling.cov_rounding[None]) @ directions.T
        regular &= ~xp.isnan(squared_length(cov - rounding - xp.diag(xp.diagonal(rounding))))
    if sampling.cluster_df is not None:
        regular &= df_num <= sampling.cluster_df
    statistic = statistic * xp.where(regular, xp.ones_like(size), xp.nan)
    p_value = f_tail(statistic, df_num, df)
    return FTest(statistic=statistic, p_value=p_value, df_num=df_num, df_resid=df)


def _squared_length(cov: Any, vector: Any) -> Any:
    """vᵀC⁻¹v; NaN unless C is positive definite."""
    if not isinstance(cov, np.ndarray):
        whitened: Any = solve_lower(cholesky(cov), vector)
        return whitened @ whitened
    try:
        whitened = np.linalg.solve(np.linalg.cholesky(cov), vector)
    except np.linalg.LinAlgError:
        return cov.dtype.type(np.nan)
    return whitened @ whitened
