"""What the lasso family and the GLMs return."""

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core.frames import is_frame
from jaxreg._core.reporting import warn
from jaxreg._core.results import Info, is_concrete, result, static
from jaxreg._data.labels import (
    Named,
    Names,
    as_frame,
    on_host_for_frame,
    variable_names,
    warn_if_indexes_differ,
    warn_if_order_differs,
)
from jaxreg._data.linear_fit import LinearFit, with_intercept
from jaxreg._families.built_in import FAMILIES

if TYPE_CHECKING:
    import pandas as pd

_OFFSET_LEFT_OUT = (
    "the model was fitted with an offset, and this prediction has none; pass the offset of these "
    "rows, or offset=0 if that is meant, as for a rate per unit of exposure"
)


class ResponseLabels(NamedTuple):
    """The sorted classes if y held labels, and its columns' names if it was a frame."""

    classes: np.ndarray | None
    names: Names | None

    @property
    def titles(self) -> Any:
        """Whichever of the two is known."""
        return self.names if self.classes is None else self.classes


@result
class LassoFit(LinearFit):
    """A fit of the lasso family: a `LinearFit` whose coefficients have exact zeros.

    Attributes:
        lam: The penalty; for a constrained fit, the equivalent one.
        df: The number of non-zero coefficients.
    """

    lam: Array
    df: Array


@result
class GLMFit(LinearFit):
    """A penalised generalised linear model.

    Attributes:
        coef: Slopes in the units of X, shape (p,), or (p, K) for K responses or classes.
        intercept: The constant, shape () or (K,); 0 if none was fitted.
        info: Status and diagnostics. `n_iter` counts the Newton steps that this penalty shared
            with up to seven others, or the knots passed where the problem is the lasso's.
        lam: The penalty.
        df: The number of variables with a non-zero coefficient.
        deviance: 2 Σ wᵢ(ℓᵢ − the least that ℓᵢ can be); the RSS for the Gaussian family. For a
            user's loss, whose least value is unknown, 2 Σ wᵢℓᵢ.
        family: The family's name, or "custom" for a user's loss (static).
    """

    lam: Array
    df: Array
    deviance: Array
    family: str = static()
    _has_offset: bool = dataclasses.field(default=False, metadata={"static": True})
    _has_intercept: bool = dataclasses.field(default=True, metadata={"static": True})
    _total_weight: Array | None = None

    @property
    def classes(self) -> np.ndarray | None:
        """The sorted labels of a plain call on labels, or None. `jit` drops them."""
        return vars(self).get("_classes")

    @property
    def responses(self) -> Names | None:
        """The columns of a frame of responses that was given to a plain call, or None."""
        return vars(self).get("_responses")

    def __getitem__(self, index: Any) -> Self:
        picked = super().__getitem__(index)
        keep_responses(picked, self._labels)
        return picked

    def predict(self, X: Any, *, offset: ArrayLike | None = None) -> Array:
        """The mean response, such as a probability, at the rows of X.

        For the Cox family it is the relative hazard exp η, and for a user's loss η itself.

        Args:
            X: Predictors, shape (m, p), dense or sparse.
            offset: What to add to η for these rows; shape (), (m,) or (m, K). If the fit had an
                offset, leaving this out gives a warning, and 0 says that it is meant.

        Returns:
            Shape (m,) or (m, K), after any leading axes of the fit.
        """
        self._check_offset(X, offset)
        family = FAMILIES.get(self.family)
        return self._predict(X, offset, None if family is None else family.mean)

    def linear_predictor(self, X: Any, *, offset: ArrayLike | None = None) -> Array:
        """η = intercept + Xβ + offset, shaped as `predict` shapes the mean.

        Args:
            X: Predictors, shape (m, p), dense or sparse.
            offset: What to add to η for these rows, as in `predict`.
        """
        self._check_offset(X, offset)
        return self._predict(X, offset)

    def to_frame(
        self, names: Sequence[str] | None = None, *, intercept: bool = False
    ) -> "pd.DataFrame":
        """A pandas frame with a row for each variable, and a column for each λ or each response.

        Args:
            names: One for each column of X; by default those that the fit remembers.
            intercept: Whether the first row is the intercept.
        """
        if not self._has_response_axis:
            return super().to_frame(names, intercept=intercept)
        (p, K), titles = self.coef.shape[-2:], self._labels.titles
        by_response, rows = with_intercept(
            on_host_for_frame(self.coef).mT,
            variable_names(self, names, p),
            self.intercept if intercept else None,
        )
        titles = range(K) if titles is None else titles
        frame = as_frame({k: by_response[..., k, :] for k in range(K)}, rows)
        return frame.set_axis(list(titles), axis=1)

    @property
    def _labels(self) -> ResponseLabels:
        return ResponseLabels(self.classes, self.responses)

    @property
    def _has_response_axis(self) -> bool:
        return np.ndim(self.intercept) > np.ndim(self.lam)

    def _check_offset(self, X: Any, offset: Any) -> None:
        warn_if_indexes_differ({"X": X, "offset": offset})
        warn_if_responses_differ("the fit", self._labels, offset)
        if offset is None and self._has_offset:
            warn(_OFFSET_LEFT_OUT, UserWarning)


@result
class LassoCV(Named):
    """A cross-validated lasso or elastic net.

    Attributes:
        fit: The fit to all rows at the chosen penalty.
        lams: The penalties tried, shape (m,).
        fold_mse: Each fold's weighted mean squared test error, shape (n_folds, m); NaN for a fold
            with no row to test.
        lam_min: The penalty with the least of the `scores`.
        lam_1se: The largest penalty whose score is within a standard error of that.
        info: The worst status, and the largest error, of all the fits made.
        scores: The mean error over folds, shape (m,). A fold counts in proportion to the mean of
            its positive row weights.
        folds: Each row's fold, shape (n,).
    """

    fit: LassoFit
    lams: Array
    fold_mse: Array
    lam_min: Array
    lam_1se: Array
    info: Info
    scores: Array | None = None
    folds: Array | None = None

    @property
    def lam(self) -> Array:
        """The chosen penalty."""
        return self.fit.lam

    @property
    def fold_loss(self) -> Array:
        """`fold_mse`, by the name that every selection shares."""
        return self.fold_mse


@result
class GLMCV(Named):
    """A cross-validated GLM.

    Attributes:
        fit: The fit to all rows at the chosen penalty.
        lams: The penalties tried, shape (m,).
        fold_loss: Each fold's weighted mean test loss, shape (n_folds, m). A deviance is the
            squared error if Gaussian, and twice the loss for a user's. NaN for a fold with no row
            to test, and where the other rows have no fit.
        lam_min: The penalty with the least of the `scores`.
        lam_1se: The largest penalty whose score is within a standard error of that.
        info: The worst status, and the largest error, of all the fits that count.
        scores: The mean loss over folds, shape (m,). A fold counts in proportion to the mean of
            its positive row weights.
        folds: Each row's fold, shape (n,).
        measure: What the loss is: "deviance", "auc" for 1 − AUC, or "error" (static).
    """

    fit: GLMFit
    lams: Array
    fold_loss: Array
    lam_min: Array
    lam_1se: Array
    info: Info
    scores: Array | None = None
    folds: Array | None = None
    measure: str = dataclasses.field(default="deviance", metadata={"static": True})

    @property
    def lam(self) -> Array:
        """The chosen penalty."""
        return self.fit.lam


def warn_if_responses_differ(owner: str, responses: ResponseLabels, offset: Any) -> None:
    """Compare the columns of a frame of offsets with the classes or responses, if known."""
    if responses.titles is not None and is_frame(offset):
        warn_if_order_differs(owner, tuple(map(str, responses.titles)), "offset", offset.columns)


def keep_responses(fit: LinearFit, responses: ResponseLabels) -> None:
    """Give their labels to a new, concrete GLM. Like names, they are no part of the pytree."""
    if isinstance(fit, GLMFit) and is_concrete(fit):
        vars(fit).update(_classes=responses.classes, _responses=responses.names)
