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
from jaxreg._core.arguments import as_parameter, require_affordable
from jaxreg._core.reporting import require_valid
from jaxreg._families.built_in import FAMILIES, Binomial
from jaxreg.sklearn._common import FLOATS, SPARSE, options_of, training_data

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
        rows = validate_data(self, X, reset=False, dtype=FLOATS, accept_sparse=SPARSE)
        return rows @ self.coef_.T + self.intercept_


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
    is 1/(n·alpha), where n is the sum of the sample weights. With more than two classes, a variable
    enters for all of them together. A class whose rows all have weight 0 stays in `classes_`.
    """

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Set `classes_`, `coef_`, `intercept_` and `n_iter_`, shaped as in scikit-learn."""
        rows, labels = training_data(self, X, y, accept_sparse=SPARSE)
        check_classification_targets(labels)
        weights = _row_weights(sample_weight, len(labels))
        self.classes_, codes = np.unique(labels, return_inverse=True)
        has_weight = np.bincount(codes, weights) > 0
        if has_weight.sum() == 1:
            raise ValueError("y has only one class among the rows of positive weight")
        if len(self.classes_) == 2:
            fit = self._solve(rows, codes, "binomial", weights)
            self.coef_, self.intercept_ = np.atleast_2d(fit.coef), np.atleast_1d(fit.intercept)
        else:
            self._fit_multinomial(rows, codes, weights, has_weight)
        return self

    def _fit_multinomial(
        self, X: Any, codes: np.ndarray, weights: np.ndarray, has_weight: np.ndarray
    ) -> None:
        """The best intercept for a class of weight 0 is −∞, which leaves the others as they are."""
        fitted = np.flatnonzero(has_weight | (not self.fit_intercept))
        shape = len(codes), len(fitted)
        require_affordable("the indicators of the classes", shape, "use GLMRegressor for numbers")
        fit = self._solve(X, codes[:, None] == fitted[None], "multinomial", weights)
        # In place of −∞, which scikit-learn's metrics refuse, the log of the least positive float.
        self.intercept_ = np.full(len(has_weight), np.log(np.finfo(X.dtype).tiny))
        self.coef_ = np.zeros((len(has_weight), X.shape[1]), X.dtype)
        self.coef_[fitted], self.intercept_[fitted] = fit.coef.T, fit.intercept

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
        if self.family == "cox":
            raise ValueError("the Cox family takes times and events, so use jaxreg.glm")
        rows, response = training_data(self, X, y, y_numeric=True, accept_sparse=SPARSE)
        weights = _row_weights(sample_weight, len(response))
        if self.family == "binomial":  # `glm` would take two other numbers as labels.
            require_valid("glm", {"y": Binomial.rule}, y=response, weights=weights)
        fit = self._solve(rows, response, self.family, weights)
        self.coef_, self.intercept_ = fit.coef, fit.intercept[()]
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The mean response at the rows of X. For a user's loss, the linear predictor."""
        eta = self._linear_predictor(X)
        return eta if callable(self.family) else FAMILIES[self.family].mean(eta)
