"""Adapters for regression with squared loss."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import jax
import numpy as np
from jax.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

import jaxreg
from jaxreg.sklearn._common import FLOATS, SPARSE, options_of, training_data


class _Regressor(RegressorMixin, BaseEstimator):
    fit_intercept: bool
    _accept_sparse: tuple[str, ...] | bool = False

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = bool(self._accept_sparse)
        return tags

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Set `coef_`, `intercept_` and `n_iter_`.

        Args:
            X: Predictors, shape (n, p). For `Lasso` and `ElasticNet` it may be sparse.
            y: Response, shape (n,).
            sample_weight: Row weights, shape (n,), or one weight for all rows.
        """
        rows, response = training_data(
            self, X, y, y_numeric=True, accept_sparse=self._accept_sparse
        )
        if sample_weight is not None and np.asarray(sample_weight).ndim == 0:
            sample_weight = np.full(len(response), sample_weight)
        # An adapter is never traced, so this scope holds a whole computation, as JAX requires.
        with jax.enable_x64(True):
            fit = self._solve(
                rows,
                response.astype(rows.dtype),
                weights=sample_weight,
                intercept=self.fit_intercept,
            )
            self.coef_, self.intercept_ = np.array(fit.coef), np.array(fit.intercept)[()]
        self.n_iter_ = int(fit.info.n_iter)
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The fitted values at the rows of X."""
        check_is_fitted(self)
        rows = validate_data(self, X, dtype=FLOATS, reset=False, accept_sparse=self._accept_sparse)
        return rows @ self.coef_ + self.intercept_

    def _solve(self, X: np.ndarray, y: np.ndarray, **data: Any) -> jaxreg.LinearFit:
        raise NotImplementedError


@dataclass(kw_only=True, eq=False, repr=False)
class OLS(_Regressor):
    """`jaxreg.ols`, in place of `LinearRegression`. For tests and intervals, call the function."""

    fit_intercept: bool = True

    def _solve(self, X: np.ndarray, y: np.ndarray, **data: Any) -> jaxreg.LinearFit:
        return jaxreg.ols(X, y, **data)


@dataclass(eq=False, repr=False)
class Ridge(_Regressor):
    """`jaxreg.ridge`: minimises RSS + alpha·‖β‖²."""

    alpha: float = 1.0
    _: KW_ONLY
    fit_intercept: bool = True
    standardize: bool = False

    def _solve(self, X: np.ndarray, y: np.ndarray, **data: Any) -> jaxreg.LinearFit:
        return jaxreg.ridge(X, y, self.alpha, standardize=self.standardize, **data)


@dataclass(eq=False, repr=False)
class Lasso(_Regressor):
    """`jaxreg.lasso`: minimises RSS/2n + alpha·‖β‖₁."""

    alpha: float = 1.0
    _: KW_ONLY
    fit_intercept: bool = True
    standardize: bool = False
    tol: float | None = None
    max_iter: int | None = None

    _accept_sparse = SPARSE

    def _solve(self, X: np.ndarray, y: np.ndarray, **data: Any) -> jaxreg.LinearFit:
        options = options_of(self, "standardize", "tol", "max_iter")
        return jaxreg.lasso(X, y, self.alpha, **options, **data)


@dataclass(eq=False, repr=False)
class ElasticNet(_Regressor):
    """`jaxreg.elastic_net`: minimises RSS/2n + alpha·(l1_ratio·‖β‖₁ + ½(1 − l1_ratio)‖β‖²)."""

    alpha: float = 1.0
    _: KW_ONLY
    l1_ratio: float = 0.5
    fit_intercept: bool = True
    standardize: bool = False
    tol: float | None = None
    max_iter: int | None = None

    _accept_sparse = SPARSE

    def _solve(self, X: np.ndarray, y: np.ndarray, **data: Any) -> jaxreg.LinearFit:
        options = options_of(self, "standardize", "tol", "max_iter")
        return jaxreg.elastic_net(X, y, self.alpha, self.l1_ratio, **options, **data)


@dataclass(eq=False, repr=False)
class PCR(_Regressor):
    """`jaxreg.pcr`: least squares on the leading principal components; by default, on all."""

    n_components: int | None = None
    _: KW_ONLY
    fit_intercept: bool = True
    standardize: bool = False

    def _solve(self, X: np.ndarray, y: np.ndarray, **data: Any) -> jaxreg.LinearFit:
        k = min(X.shape) if self.n_components is None else self.n_components
        return jaxreg.pcr(X, y, k, standardize=self.standardize, **data)
