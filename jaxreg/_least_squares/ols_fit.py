"""The result of ordinary least squares, with its tests and intervals."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core.arguments import as_floats, as_parameter, require_option, require_shape
from jaxreg._core.compiling import core
from jaxreg._core.results import Status, is_concrete, result, static
from jaxreg._data.design import LinearFit
from jaxreg._least_squares import inference
from jaxreg._least_squares.inference import FTest, Sampling, TTest


@result
class OLSFit(LinearFit):
    """A least-squares fit: `coef`, `intercept`, `info` and `predict`, and the following.

    Attributes:
        params: The intercept, if one was fitted, then the slopes; shape (q,).
        cov: The covariance of `params`, shape (q, q); NaN where they are not estimable.
        stderr: The standard errors of `params`.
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

    def t_test(self, a: ArrayLike | None = None, value: ArrayLike = 0) -> TTest:
        """Test aᵀ·params = value against a two-sided alternative.

        Args:
            a: One contrast, shape (q,), or one in each row, (m, q). `None` tests each parameter.
            value: The hypothesised value: one for all contrasts, or one each.
        """
        contrasts = self._as_contrasts("a", np.eye(self.params.shape[-1]) if a is None else a)
        value = as_parameter("value", value, self.params.dtype, (), contrasts.shape[:-1])
        return self._for_each_fit(inference.t_test, contrasts, value)

    def f_test(self, R: ArrayLike | None = None, value: ArrayLike = 0) -> FTest:
        """Test R·params = value. The result is NaN if a row of `R` is not estimable.

        Args:
            R: Linearly independent contrasts, shape (m, q) or (q,). `None` tests all the slopes.
            value: The hypothesised value: one for all contrasts, or one each.
        """
        p, q = self.coef.shape[-1], self.params.shape[-1]
        if R is None and is_concrete(value) and np.array_equal(value, 0):
            return self._for_each_fit(inference.f_test_of_all_slopes)
        contrasts = self._as_contrasts("R", np.eye(q)[-p:] if R is None else R).reshape(-1, q)
        value = as_parameter("value", value, self.params.dtype, (), (len(contrasts),))
        if is_concrete(contrasts) and _has_dependent_rows(np.asarray(contrasts)):
            raise ValueError("the rows of R must be linearly independent; drop the redundant ones")
        return self._for_each_fit(inference.f_test, contrasts, value)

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
        (rows,) = as_floats(X=X)
        require_shape("X", rows, (None, self.coef.shape[-1]))
        level = inference.as_level(level, self.params.dtype)
        rows = rows.astype(self.params.dtype)
        return self._for_each_fit(_limits_at_rows, rows, level, kind == "prediction")

    def summary(self, names: Sequence[str] | None = None) -> str:
        """A table of estimates, tests and 95% limits for one concrete fit.

        Args:
            names: One for each column of X.
        """
        if not is_concrete(self) or self.rss.ndim:
            raise TypeError("summary needs one concrete fit: call it outside jit, on a single lane")
        p = len(self.coef)
        labels = [f"x{j}" for j in range(p)] if names is None else [str(name) for name in names]
        if len(labels) != p or isinstance(names, str):
            raise ValueError(f"names must list one name for each of the {p} columns of X")
        labels = ["intercept"] * self._sampling.intercept + labels
        return "\n".join([*_coefficient_table(self, labels), "", *_overall_figures(self)])

    def _as_contrasts(self, name: str, contrasts: ArrayLike) -> Array:
        q = self.params.shape[-1]
        return as_parameter(name, contrasts, self.params.dtype, (q,), (None, q))

    def _for_each_fit(self, method: Callable[..., Any], *arguments: Any) -> Any:
        return _over_batch(self._sampling, self.df_resid, arguments, method=method)


@core
def _over_batch(
    sampling: Sampling, df: Array, arguments: Any, *, method: Callable[..., Any]
) -> Any:
    def apply(sampling: Sampling, df: Array) -> Any:
        return method(sampling, df, *arguments)

    for _ in range(df.ndim):
        apply = jax.vmap(apply)
    return apply(sampling, df)


def _limits_at_rows(sampling: Sampling, df: Array, X: Array, level: Array, noisy: Array) -> Array:
    contrasts = sampling.at_rows(X)
    stderr = jnp.hypot(sampling.stderr(contrasts), jnp.where(noisy, sampling.sigma, 0))
    return inference.limits(sampling.estimate(contrasts), stderr, df, level)


def _has_dependent_rows(matrix: np.ndarray) -> bool:
    if not np.isfinite(matrix).all():
        return False
    for axis in (0, 1):
        size = np.abs(matrix).max(axis=axis, keepdims=True)
        matrix = matrix / np.where(size == 0, 1, size)
    return bool(np.linalg.matrix_rank(matrix) < len(matrix))


def _coefficient_table(fit: OLSFit, labels: list[str]) -> list[str]:
    test = fit.t_test()
    lower, upper = np.asarray(test.interval()).T
    columns = {
        "estimate": (fit.params, ".6g"),
        "stderr": (test.stderr, ".4g"),
        "t": (test.statistic, ".4g"),
        "p": (test.p_value, ".3g"),
        "2.5%": (lower, ".4g"),
        "97.5%": (upper, ".4g"),
    }
    width = max(map(len, labels))
    lines = [label.ljust(width) for label in ["", *labels]]
    for title, (values, style) in columns.items():
        cells = [title, *(format(value, style) for value in values.tolist())]
        width = max(map(len, cells)) + 2
        lines = [line + cell.rjust(width) for line, cell in zip(lines, cells, strict=True)]
    notes = ["", *("" if known else "  not estimable" for known in fit.estimable.tolist())]
    return [line + note for line, note in zip(lines, notes, strict=True)]


def _overall_figures(fit: OLSFit) -> list[str]:
    test, df, r2 = fit.f_test(), int(fit.df_resid), float(fit.r2)
    adjusted = 1 - (1 - r2) * (df + int(test.df_num)) / df if df else np.nan
    return [
        f"Residual standard error {float(fit._sampling.sigma):.4g} on {df} degrees of freedom",
        f"R-squared {r2:.4f}, adjusted {adjusted:.4f}",
        f"F {float(test.statistic):.4g} on {int(test.df_num)} and {df} degrees of freedom, "
        f"p {float(test.p_value):.3g}",
        f"Covariance {fit.cov_type}, status {Status(int(fit.info.status)).name}",
    ]
