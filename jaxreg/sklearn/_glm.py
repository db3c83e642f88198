"""Adapters for generalised linear models."""

import numbers
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import jax
import numpy as np
from jax.typing import ArrayLike
from scipy.special import expit, softmax
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

import jaxreg
from jaxreg._core.arguments import as_parameter
from jaxreg._core.reporting import require_valid
from jaxreg.sklearn._common import FLOATS, options_of

_TABLE: dict[str, Any] = {"dtype": FLOATS, "accept_sparse": ["csc", "csr"]}
_OPTIONS = ("l1_ratio", "groups", "lower", "upper", "penalty_weights", "standardize")


@dataclass(eq=False, repr=False)
class _GLM(BaseEstimator):
    alpha: float = 0.01
    _: KW_ONLY
    l1_ratio: float = 1.0
    groups: ArrayLike | None = None
    lower: ArrayLike | None = None
    upper: ArrayLike | None = None
    penalty_weights: ArrayLike | None = None
    fit_intercept: bool = True
    standardize: bool = False
    tol: float | None = None
    max_iter: int | None = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _solve(self, X: Any, y: np.ndarray, family: Any, weights: np.ndarray) -> jaxreg.GLMFit:
        options = options_of(self, *_OPTIONS, "tol", "max_iter")
        options |= {"family": family, "weights": weights, "intercept": self.fit_intercept}
        # An adapter is never traced, so this scope holds a whole computation, as JAX requires.
        with jax.enable_x64(True):
            fit = jaxreg.glm(X, y.astype(X.dtype), self.alpha, **options)
            fit = jax.tree.map(np.array, fit)
        # scikit-learn counts the pass that finds the start already optimal.
        self.n_iter_ = max(int(fit.info.n_iter), 1)
        return fit

    def _linear_predictor(self: Any, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        return validate_data(self, X, reset=False, **_TABLE) @ self.coef_.T + self.intercept_


def _row_weights(sample_weight: Any, n: int) -> np.ndarray:
    if sample_weight is None or isinstance(sample_weight, numbers.Real):
        sample_weight = np.full(n, 1.0 if sample_weight is None else sample_weight)
    weights = as_parameter("weights", sample_weight, np.float64, (n,))
    require_valid("glm", weights=weights)
    return np.asarray(weights)


@dataclass(eq=False, repr=False)
class GLMClassifier(ClassifierMixin, _GLM):
    """`jaxreg.glm` for labels: binomial for two classes, and multinomial for more.

    It minimises the mean log loss plus alpha times the penalty, so that `LogisticRegression`'s C
    is 1/(n·alpha). With more than two classes, a variable enters for all of them together.
    """

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Set `classes_`, `coef_`, `intercept_` and `n_iter_`, shaped as in scikit-learn."""
        rows, labels = validate_data(self, X, y, **_TABLE)
        check_classification_targets(labels)
        weights = _row_weights(sample_weight, len(labels))
        self.classes_ = np.unique(labels[weights > 0])
        if len(self.classes_) == 1:
            raise ValueError("y has only one class among the rows of positive weight")
        indicators = labels[:, None] == self.classes_[None]
        if len(self.classes_) == 2:
            fit = self._solve(rows, indicators[:, 1], "binomial", weights)
        else:
            fit = self._solve(rows, indicators, "multinomial", weights)
        self.coef_, self.intercept_ = np.atleast_2d(fit.coef.T), np.atleast_1d(fit.intercept)
        return self

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """The log odds of the second of two classes, or else a score for each class."""
        eta = self._linear_predictor(X)
        return eta[:, 0] if len(self.classes_) == 2 else eta

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """The probability of each of `classes_`, shape (m, K)."""
        eta = self.decision_function(X)
        return expit(np.c_[-eta, eta]) if eta.ndim == 1 else softmax(eta, axis=1)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The likeliest class of each row."""
        eta = self.decision_function(X)
        return self.classes_[(eta > 0).astype(int) if eta.ndim == 1 else eta.argmax(axis=1)]


@dataclass(kw_only=True, eq=False, repr=False)
class GLMRegressor(RegressorMixin, _GLM):
    """`jaxreg.glm` for one numeric response.

    `family` is "gaussian", "poisson", "binomial" (for proportions) or a function `loss(eta, y)`.
    """

    family: str | Callable[[jax.Array, jax.Array], jax.Array] = "gaussian"

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.family in ("poisson", "binomial")
        return tags

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Set `coef_`, `intercept_` and `n_iter_`."""
        if self.family == "multinomial":
            raise ValueError("the multinomial family predicts classes, so use GLMClassifier")
        rows, response = validate_data(self, X, y, y_numeric=True, **_TABLE)
        fit = self._solve(rows, response, self.family, _row_weights(sample_weight, len(response)))
        self.coef_, self.intercept_ = fit.coef, fit.intercept[()]
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The mean response at the rows of X. For a user's loss, the linear predictor."""
        eta = self._linear_predictor(X)
        if self.family == "poisson":
            return np.exp(eta)
        return expit(eta) if self.family == "binomial" else eta
