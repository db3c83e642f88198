"""Adapters for sparse PCA."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import jax
import numpy as np
from jax.typing import ArrayLike
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.utils.validation import check_is_fitted, check_random_state, validate_data

import jaxreg
from jaxreg import kernels
from jaxreg._core.arguments import require_option
from jaxreg.sklearn._common import FLOATS, options_of, training_data

_KERNELS = ("factor", "diagonal", "inverse", "pinv", "glasso", "quic")


class _SparseComponents(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    _least_shape = (2, 1)
    _options: tuple[str, ...] = ("criterion", "max_nonzero", "n_rounds")

    def fit(self, X: ArrayLike, y: None = None) -> Self:
        """Set `components_`, shape (k, p), `mean_`, `scale_`, `n_iter_` and adjusted variances.

        `scale_` is None unless `standardize` is set. A penalised method also sets `alpha_`.

        Args:
            X: Observations in rows, shape (n, p).
            y: Ignored.
        """
        n, p = self._least_shape
        rows = training_data(self, X, ensure_min_samples=n, ensure_min_features=p)
        options = options_of(self, "standardize", "tol", "max_iter", *self._options)
        with jax.enable_x64(True):
            fit = jax.tree.map(np.array, self._solve(rows, **options))
        self.components_, self.mean_, self.scale_ = fit.loadings.T, fit.mean, fit.scale
        self.explained_variance_, self.explained_variance_ratio_ = fit.variance, fit.variance_ratio
        # scikit-learn counts a pass that finds nothing left to do.
        self.n_iter_, self._n_features_out = max(int(fit.info.n_iter), 1), len(self.components_)
        if isinstance(fit, jaxreg.SparsePCAFit):
            self.alpha_ = fit.lam
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """The scores: the rows, centred and scaled as in the fit, times the loadings.

        Args:
            X: Rows in the data's own units, shape (m, p).
        """
        check_is_fitted(self)
        rows = validate_data(self, X, dtype=FLOATS, reset=False) - self.mean_
        # Estimators that were pickled before `standardize` existed have no `scale_`.
        scale = getattr(self, "scale_", None)
        return (rows if scale is None else rows / scale) @ self.components_.T

    def _solve(self, X: np.ndarray, **options: Any) -> jaxreg.PCAFit:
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
    standardize: bool = False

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
    standardize: bool = False

    _least_shape = (3, 2)

    def _solve(self, X: np.ndarray, **options: Any) -> jaxreg.SparsePCAFit:
        return jaxreg.gas_pca(X, self.n_components, self.alpha, kernel=self._kernel(X), **options)

    def _kernel(self, X: np.ndarray) -> jaxreg.Kernel | None:
        require_option("kernel", self.kernel, _KERNELS)
        if self.kernel == "factor":
            return None
        key = jax.random.key(check_random_state(self.random_state).randint(2**31 - 1))
        options = options_of(self, "n_replicates", "standardize")
        boot = kernels.bootstrap(key, X, self.n_components, **options)
        build = getattr(kernels, self.kernel)
        return build(boot, self.rho) if self.kernel in ("glasso", "quic") else build(boot)


@dataclass(eq=False, repr=False)
class CardinalityPCA(_SparseComponents):
    """`jaxreg.cardinality_pca`: the most variance with `n_nonzero` variables in each component."""

    n_components: int = 1
    _: KW_ONLY
    n_nonzero: ArrayLike = 10
    measure: str = "adjusted"
    tol: float | None = None
    max_iter: int | None = None
    standardize: bool = False

    _options = ("measure",)

    def _solve(self, X: np.ndarray, **options: Any) -> jaxreg.CardinalityFit:
        return jaxreg.cardinality_pca(X, self.n_components, self.n_nonzero, **options)
