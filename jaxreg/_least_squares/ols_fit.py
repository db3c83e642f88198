"""The result of ordinary least squares, with its tests and intervals."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core.arguments import as_floats, as_parameter, require_option, require_shape
from jaxreg._core.compiling import core
from jaxreg._core.frames import has_index, is_frame
from jaxreg._core.results import is_concrete, result, static
from jaxreg._data.design import LinearFit
from jaxreg._data.labels import (
    as_frame,
    variable_names,
    warn_if_columns_differ,
    warn_if_order_differs,
)
from jaxreg._data.padding import can_pad, cut, pad_rows, padded_length
from jaxreg._least_squares import inference
from jaxreg._least_squares.inference import FTest, Sampling, TTest
from jaxreg._least_squares.summary import coefficient_columns, summary_text

if TYPE_CHECKING:
    import pandas as pd

Contrasts = ArrayLike | str | Sequence[str]


@result
class OLSFit(LinearFit):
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
        perfect = self._sampling.perfect
        return self.sigma2 == 0 if perfect is None else perfect

    def t_test(self, a: Contrasts | None = None, value: ArrayLike = 0) -> TTest:
        """Test aᵀ·params = value against a two-sided alternative.

        Args:
            a: One contrast, shape (q,), or one in each row, (m, q); or the name of a parameter as
                `summary` shows it, or a list of names. `None` tests each parameter.
            value: The hypothesised value: one for all contrasts, or one each.
        """
        contrasts = self._as_contrasts("a", np.eye(self.params.shape[-1]) if a is None else a)
        value = as_parameter("value", value, self.params.dtype, (), contrasts.shape[:-1])
        return self._for_each_fit(inference.t_test, contrasts, value)

    def f_test(self, R: Contrasts | None = None, value: ArrayLike = 0) -> FTest:
        """Test R·params = value. The result is NaN if a row of `R` is not estimable.

        Args:
            R: Linearly independent contrasts, shape (m, q) or (q,); or a list of parameters'
                names, as `summary` shows them. `None` tests all the slopes.
            value: The hypothesised value: one for all contrasts, or one each.
        """
        p, q = self.coef.shape[-1], self.params.shape[-1]
        if R is None and (p == 0 or (is_concrete(value) and np.array_equal(value, 0))):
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
        warn_if_columns_differ(self, X)
        (rows,) = as_floats(X=X)
        require_shape("X", rows, (None, self.coef.shape[-1]))
        level = inference.as_level(level, self.params.dtype)
        rows = rows.astype(self.params.dtype)
        noisy = kind == "prediction"
        if not can_pad(self, rows, level):
            return self._for_each_fit(_limits_at_rows, rows, level, noisy)
        padded = pad_rows(rows, padded_length(*rows.shape))
        return cut(self._for_each_fit(_limits_at_rows, padded, level, noisy), len(rows), axis=-2)

    def summary(self, names: Sequence[str] | None = None) -> str:
        """A table of estimates, tests and 95% limits for one concrete fit.

        Args:
            names: One for each column of X; by default those that the fit remembers.
        """
        self._require_one_concrete_fit("summary")
        return summary_text(self, self._labels(names))

    def to_frame(
        self, names: Sequence[str] | None = None, *, level: float = 0.95
    ) -> "pd.DataFrame":
        """A pandas frame with a row for each parameter, the intercept first.

        Its columns are estimate, stderr, t, p, and the confidence limits lower and upper.

        Args:
            names: One for each column of X; by default those that the fit remembers.
            level: The probability that the limits cover.
        """
        self._require_one_concrete_fit("to_frame")
        return as_frame(coefficient_columns(self, level), self._labels(names))

    def _require_one_concrete_fit(self, method: str) -> None:
        if not is_concrete(self) or self.rss.ndim:
            raise TypeError(
                f"{method} needs one concrete fit: call it outside jit, and pick one from a batch "
                "with fits[i]"
            )

    def _labels(self, names: Sequence[str] | None = None) -> list[str]:
        slopes = variable_names(self, names, self.coef.shape[-1])
        return ["intercept"] * self._sampling.intercept + slopes

    def _as_contrasts(self, argument: str, contrasts: Any) -> Array:
        q = self.params.shape[-1]
        if isinstance(contrasts, str):
            contrasts = np.eye(q)[self._position_of(contrasts)]
        elif _are_names(contrasts):
            contrasts = np.eye(q)[[self._position_of(name) for name in contrasts]]
        elif is_frame(contrasts):
            warn_if_order_differs("the fit", self._labels(), argument, contrasts.columns)
        elif has_index(contrasts):
            warn_if_order_differs("the fit", self._labels(), argument, contrasts.index)
        return as_parameter(argument, contrasts, self.params.dtype, (q,), (None, q))

    def _position_of(self, name: str) -> int:
        labels = self._labels()
        if labels.count(name) > 1:
            raise ValueError(f"several parameters are named {name!r}; pass a contrast instead")
        if name not in labels:
            shown = ", ".join(map(repr, labels[:20])) + ", …" * (len(labels) > 20)
            hint = "" if self.names else ". Only a plain call on a frame remembers its columns"
            raise ValueError(f"no parameter is named {name!r}; the names are {shown}{hint}")
        return labels.index(name)

    def _for_each_fit(self, method: Callable[..., Any], *arguments: Any) -> Any:
        return _over_batch(self._sampling, self.df_resid, arguments, method=method)


@core
def _over_batch(
    sampling: Sampling, df: Array, arguments: Any, *, method: Callable[..., Any]
) -> Any:
    def apply(sampling: Sampling, df: Array) -> Any:
        return method(sampling, sampling.df_of_tests(df), *arguments)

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


def _are_names(contrasts: Any) -> bool:
    if isinstance(contrasts, Array) or is_frame(contrasts) or np.isscalar(contrasts):
        return False
    is_list = getattr(contrasts, "ndim", 1) == 1 and len(contrasts) > 0
    return is_list and all(isinstance(entry, str) for entry in contrasts)
