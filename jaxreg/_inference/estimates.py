"""What every result with standard errors offers: tests by name, a frame and a summary."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core.arguments import as_parameter
from jaxreg._core.compiling import core
from jaxreg._core.frames import has_index, is_frame
from jaxreg._core.reporting import warn
from jaxreg._core.results import Info, Status, bookkeeping, has_failed, is_concrete, is_on_host
from jaxreg._data.labels import Named, variable_names, warn_if_order_differs, with_names
from jaxreg._inference import wald
from jaxreg._inference.sampling import Sampling
from jaxreg._inference.summary import (
    cautions,
    coefficient_table,
    describe_covariance,
    describe_f_test,
)
from jaxreg._inference.wald import FTest, TTest

if TYPE_CHECKING:
    import pandas as pd

Contrasts = ArrayLike | str | Sequence[str]

_PERFECT = "This is a perfect fit: the residuals are only rounding, so there are no tests."


class Estimates(Named):
    """The methods of a result that declares these fields, and defines `_describe_fit`."""

    params: Array
    stderr: Array
    estimable: Array
    df_resid: Array
    cov_type: str
    info: Info
    _sampling: Sampling

    @property
    def n_obs(self) -> Array:
        """The number of rows of positive weight; 0 if the fit failed."""
        return bookkeeping(_count_rows, self._sampling.kept, self.df_resid, self.info.status)

    def t_test(self, a: Contrasts | None = None, value: ArrayLike = 0) -> TTest:
        """Test aᵀ·params = value against a two-sided alternative.

        Args:
            a: One contrast, shape (q,), or one in each row, (m, q); or the name of a parameter as
                `summary` shows it, or a list of names. `None` tests each parameter.
            value: The hypothesised value: one for all contrasts, or one each.
        """
        if a is None:
            value = as_parameter("value", value, self.params.dtype, (), self.params.shape[-1:])
            value = value if np.ndim(value) == 0 else value[(None,) * self.df_resid.ndim]
            df = self._sampling.df_of_tests(self.df_resid)
            tests = bookkeeping(wald.tests_of, self.params, self.stderr, df, value)
            return with_names(tests, tuple(self._labels()))
        contrasts = self._as_contrasts("a", a)
        value = as_parameter("value", value, self.params.dtype, (), contrasts.shape[:-1])
        tests = self._for_each_fit(wald.t_test, contrasts, value)
        return with_names(tests, _names_of(a, len(contrasts) if contrasts.ndim > 1 else 1))

    def f_test(self, R: Contrasts | None = None, value: ArrayLike = 0) -> FTest:
        """Test R·params = value. The result is NaN if a row of `R` is not estimable.

        Args:
            R: Linearly independent contrasts, shape (m, q) or (q,); or a list of parameters'
                names, as `summary` shows them. `None` tests all the slopes.
            value: The hypothesised value: one for all contrasts, or one each.
        """
        p, q = self._n_columns, self.params.shape[-1]
        if R is None and (p == 0 or (is_concrete(value) and np.array_equal(value, 0))):
            if self.df_resid.ndim or not is_on_host(self):
                return self._for_each_fit(wald.f_test_of_all_slopes)
            df = self._sampling.df_of_tests(self.df_resid)
            return bookkeeping(
                lambda _, *args: wald.f_test_of_all_slopes(*args), self._sampling, df
            )
        contrasts = self._as_contrasts("R", np.eye(q)[-p:] if R is None else R).reshape(-1, q)
        value = as_parameter("value", value, self.params.dtype, (), (len(contrasts),))
        if is_concrete(contrasts) and _has_dependent_rows(np.asarray(contrasts)):
            raise ValueError("the rows of R must be linearly independent; drop the redundant ones")
        return self._for_each_fit(wald.f_test, contrasts, value)

    def summary(self, names: Sequence[str] | None = None) -> str:
        """A table of estimates, tests and 95% limits for one concrete fit.

        Args:
            names: One for each column of X; by default those that the fit remembers.
        """
        self._require_one_concrete_fit("summary")
        tests = self.t_test()
        labels, columns = tests._table(self._labels(names), 0.95)
        table = coefficient_table(labels, columns, self.estimable, bool(np.isinf(tests.df_resid)))
        covariance = describe_covariance(self._sampling, self.cov_type)
        figures = [
            *self._describe_fit(),
            *describe_f_test(self.f_test()),
            f"Covariance {covariance}, status {Status(int(self.info.status)).name}",
        ]
        notes = (
            [_PERFECT]
            if self._sampling.perfect
            else [f"Note: {text}." for text in self._cautions()]
        )
        return "\n".join([*table, "", *figures, *notes])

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
        return self.t_test().to_frame(self._labels(names), level=level)

    def _describe_fit(self) -> list[str]:
        """The lines of `summary` that belong to the model, such as its R²."""
        raise NotImplementedError

    @property
    def _n_columns(self) -> int:
        return self.params.shape[-1] - self._sampling.intercept

    def _cautions(self) -> list[str]:
        if int(self.df_resid) == 0 or self._sampling.perfect:
            return []
        is_lost = np.isnan(np.asarray(self.stderr)) & np.asarray(self.estimable)
        return cautions(self._sampling, self.cov_type, int(is_lost.sum()))

    def _require_one_concrete_fit(self, method: str) -> None:
        if not is_concrete(self) or self.df_resid.ndim:
            raise TypeError(
                f"{method} needs one concrete fit: call it outside jit, and pick one from a batch "
                "with fits[i]"
            )

    def _labels(self, names: Sequence[str] | None = None) -> list[str]:
        slopes = variable_names(self, names, self._n_columns)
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


def warn_of_weak_errors(function: str, fit: Estimates) -> None:
    """In a plain call, say what limits the robust errors of one fit, as its summary does."""
    if fit.cov_type != "classical" and is_concrete(fit):
        for caution in fit._cautions():
            warn(f"{function}: {caution}", UserWarning)


@core
def _over_batch(
    sampling: Sampling, df: Array, arguments: Any, *, method: Callable[..., Any]
) -> Any:
    def apply(sampling: Sampling, df: Array) -> Any:
        return method(sampling, sampling.df_of_tests(df), *arguments)

    for _ in range(df.ndim):
        apply = jax.vmap(apply)
    return apply(sampling, df)


def _count_rows(xp: Any, kept: Array, df_resid: Array, status: Array) -> Array:
    return xp.where(has_failed(status), 0, df_resid + kept.sum(axis=-1, dtype=np.int32))


def _names_of(contrasts: Any, count: int) -> tuple[str, ...]:
    if isinstance(contrasts, str):
        return (contrasts,)
    if _are_names(contrasts):
        return tuple(contrasts)
    return tuple(f"contrast {i}" for i in range(count))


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
