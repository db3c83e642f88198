"""Adapters for scikit-learn's pipelines and searches, installed by the extra `sklearn`.

They take and return NumPy arrays, and use scikit-learn's names: `alpha` is jaxreg's `lam` and
`sample_weight` its `weights`. Like scikit-learn, and whatever JAX's 64-bit setting, they compute in
float64 unless X is float32. Each new shape of X compiles once.

    >>> from jaxreg.sklearn import Ridge
    >>> print(Ridge(alpha=2.0).fit([[0], [1], [2]], [0, 2, 4]).predict([[3]]).round(3))
    [4.]
"""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import jax
import numpy as np
from jax.typing import ArrayLike
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    RegressorMixin,
    TransformerMixin,
)
from sklearn.covariance import EmpiricalCovariance
from sklearn.utils.validation import check_is_fitted, check_random_state, validate_data

import jaxreg
from jaxreg import kernels
from jaxreg._core.boundary import require_option

__all__ = ["GASPCA", "OLS", "PCR", "SPCA", "ElasticNet", "GraphicalLasso", "Lasso", "Ridge"]

_FLOATS = [np.float64, np.float32]
_KERNELS = ("factor", "diagonal", "inverse", "pinv", "glasso", "quic")


class _Regressor(RegressorMixin, BaseEstimator):
    fit_intercept: bool

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Set `coef_`, `intercept_` and `n_iter_`."""
        rows, response = validate_data(self, X, y, dtype=_FLOATS, y_numeric=True)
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
        return validate_data(self, X, dtype=_FLOATS, reset=False) @ self.coef_ + self.intercept_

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

    def _solve(self, X: np.ndarray, y: np.ndarray, **data: Any) -> jaxreg.LinearFit:
        options = _options(self, "standardize", "tol", "max_iter")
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

    def _solve(self, X: np.ndarray, y: np.ndarray, **data: Any) -> jaxreg.LinearFit:
        options = _options(self, "standardize", "tol", "max_iter")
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


@dataclass(eq=False, repr=False)
class GraphicalLasso(EmpiricalCovariance):
    """`jaxreg.glasso` of the covariance of X. As in scikit-learn, the diagonal is free by default.

    `score`, the Gaussian log-likelihood, and `mahalanobis` are scikit-learn's.
    """

    alpha: float = 0.01
    _: KW_ONLY
    penalize_diagonal: bool = False
    tol: float | None = None
    max_iter: int | None = None

    store_precision = True

    def fit(self, X: ArrayLike, y: None = None) -> Self:
        """Set `location_`, `covariance_`, `precision_` and `n_iter_`."""
        rows = validate_data(self, X, dtype=_FLOATS, ensure_min_samples=2)
        with jax.enable_x64(True):
            moments = jaxreg.moments(rows)
            options = _options(self, "penalize_diagonal", "tol", "max_iter")
            fit = jaxreg.glasso(moments.cov, self.alpha, **options)
            self.location_ = np.array(moments.mean)
            self.covariance_, self.precision_ = np.array(fit.cov), np.array(fit.precision)
        self.n_iter_ = int(fit.info.n_iter)
        return self


class _SparseComponents(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    _least_shape = (2, 1)

    def fit(self, X: ArrayLike, y: None = None) -> Self:
        """Set `components_`, shape (k, p), `mean_`, `alpha_`, `n_iter_` and adjusted variances."""
        n, p = self._least_shape
        rows = validate_data(self, X, dtype=_FLOATS, ensure_min_samples=n, ensure_min_features=p)
        options = _options(self, "criterion", "max_nonzero", "n_rounds", "tol", "max_iter")
        with jax.enable_x64(True):
            fit = jax.tree.map(np.array, self._solve(rows, **options))
        self.components_, self.mean_, self.alpha_ = fit.loadings.T, fit.mean, fit.lam
        self.explained_variance_, self.explained_variance_ratio_ = fit.variance, fit.variance_ratio
        self.n_iter_, self._n_features_out = int(fit.info.n_iter), len(self.components_)
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """The scores: the centred rows of X times the loadings."""
        check_is_fitted(self)
        rows = validate_data(self, X, dtype=_FLOATS, reset=False)
        return (rows - self.mean_) @ self.components_.T

    def _solve(self, X: np.ndarray, **options: Any) -> jaxreg.SparsePCAFit:
        raise NotImplementedError


@dataclass(eq=False, repr=False)
class SPCA(_SparseComponents):
    """`jaxreg.spca`. With `alpha=None` each component's penalty is selected by `criterion`."""

    n_components: int = 1
    _: KW_ONLY
    alpha: ArrayLike | None = None
    ridge: float = 0.0
    criterion: str | float | None = None
    max_nonzero: ArrayLike | None = None
    n_rounds: int = 10
    tol: float | None = None
    max_iter: int | None = None

    def _solve(self, X: np.ndarray, **options: Any) -> jaxreg.SparsePCAFit:
        return jaxreg.spca(X, self.n_components, self.alpha, ridge=self.ridge, **options)


@dataclass(eq=False, repr=False)
class GASPCA(_SparseComponents):
    """`jaxreg.gas_pca`. With `alpha=None` each component's penalty is selected by `criterion`.

    Attributes:
        kernel: The name of a function in `jaxreg.kernels`. All but "factor" are built on a
            bootstrap, with `n_replicates` and `random_state`.
        rho: The penalty of the "glasso" and "quic" kernels.
    """

    n_components: int = 1
    _: KW_ONLY
    alpha: ArrayLike | None = None
    kernel: str = "factor"
    rho: float = 0.01
    n_replicates: int = 2000
    random_state: int | np.random.RandomState | None = None
    criterion: str | float | None = None
    max_nonzero: ArrayLike | None = None
    n_rounds: int = 10
    tol: float | None = None
    max_iter: int | None = None

    _least_shape = (3, 2)

    def _solve(self, X: np.ndarray, **options: Any) -> jaxreg.SparsePCAFit:
        return jaxreg.gas_pca(X, self.n_components, self.alpha, kernel=self._kernel(X), **options)

    def _kernel(self, X: np.ndarray) -> jaxreg.Kernel | None:
        require_option("kernel", self.kernel, _KERNELS)
        if self.kernel == "factor":
            return None
        key = jax.random.key(check_random_state(self.random_state).randint(2**31 - 1))
        boot = kernels.bootstrap(key, X, self.n_components, n_replicates=self.n_replicates)
        build = getattr(kernels, self.kernel)
        return build(boot, self.rho) if self.kernel in ("glasso", "quic") else build(boot)


def _options(estimator: BaseEstimator, *names: str) -> dict[str, Any]:
    return {name: getattr(estimator, name) for name in names}
