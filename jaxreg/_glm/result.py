"""What `glm` and `glm_path` return."""

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core.arguments import as_floats, as_parameter, require_shape
from jaxreg._core.compiling import core
from jaxreg._core.frames import is_frame
from jaxreg._core.reporting import warn
from jaxreg._core.results import is_concrete, result, static
from jaxreg._data.design import LinearFit
from jaxreg._data.labels import (
    as_frame,
    variable_names,
    warn_if_columns_differ,
    warn_if_indexes_differ,
    warn_if_order_differs,
)
from jaxreg._data.sparse import SparseMatrix, as_sparse, is_sparse, stored_values
from jaxreg._glm.losses import mean_of

if TYPE_CHECKING:
    import pandas as pd

_OFFSET_LEFT_OUT = (
    "the model was fitted with an offset, and this prediction has none; pass the offset of these "
    "rows, or offset=0 if that is meant, as for a rate per unit of exposure"
)


@result
class GLMFit(LinearFit):
    """A penalised generalised linear model.

    Attributes:
        coef: Slopes in the units of X, shape (p,), or (p, K) for K responses or classes.
        intercept: The constant, shape () or (K,); 0 if none was fitted.
        info: Status and diagnostics. `n_iter` counts Newton steps.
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

    @property
    def classes(self) -> np.ndarray | None:
        """The sorted labels of a plain multinomial call on labels, or None. `jit` drops them."""
        return vars(self).get("_classes")

    def __getitem__(self, index: Any) -> Self:
        picked = super().__getitem__(index)
        keep_classes(picked, self.classes)
        return picked

    def predict(self, X: Any, *, offset: ArrayLike | None = None) -> Array:
        """The mean response, such as a probability, at the rows of X. For a user's loss, η.

        Args:
            X: Predictors, shape (m, p), dense or sparse.
            offset: What to add to η for these rows; shape (), (m,) or (m, K). If the fit had an
                offset, leaving this out gives a warning, and 0 says that it is meant.

        Returns:
            Shape (m,) or (m, K), after any leading axes of the fit.
        """
        return self._predict(X, offset, self.family)

    def linear_predictor(self, X: Any, *, offset: ArrayLike | None = None) -> Array:
        """η = intercept + Xβ + offset, shaped as `predict` shapes the mean.

        Args:
            X: Predictors, shape (m, p), dense or sparse.
            offset: What to add to η for these rows, as in `predict`.
        """
        return self._predict(X, offset, "gaussian")

    def to_frame(self, names: Sequence[str] | None = None) -> "pd.DataFrame":
        """A pandas frame with a row for each variable, and a column for each λ or each response.

        Args:
            names: One for each column of X; by default those that the fit remembers.
        """
        if not self._has_response_axis:
            return super().to_frame(names)
        p, K = self.coef.shape[-2:]
        titles = range(K) if self.classes is None else self.classes
        columns = {title: self.coef[..., k] for k, title in enumerate(titles)}
        return as_frame(columns, variable_names(self, names, p))

    @property
    def _has_response_axis(self) -> bool:
        return np.ndim(self.intercept) > np.ndim(self.lam)

    def _predict(self, X: Any, offset: ArrayLike | None, family: str) -> Array:
        warn_if_columns_differ(self, X)
        warn_if_indexes_differ({"X": X, "offset": offset})
        warn_if_responses_differ("the fit", self.classes, offset)
        if offset is None and self._has_offset:
            warn(_OFFSET_LEFT_OUT, UserWarning)
        dtype, several = self.coef.dtype, self._has_response_axis
        p = self.coef.shape[-1 - several]
        rows: Any = (
            as_sparse(stored_values("X", X)[0], dtype) if is_sparse(X) else as_floats(X=X)[0]
        )
        require_shape("X", X if is_sparse(X) else rows, (None, p))
        if offset is not None:
            m = rows.shape[0]
            shapes = [(), (m,), *[(m, self.coef.shape[-1])] * several]
            offset = as_parameter("offset", offset, dtype, *shapes)
        return _mean(self.coef, self.intercept, rows, offset, family=family, several=several)


def warn_if_responses_differ(owner: str, responses: Any, offset: Any) -> None:
    """Compare the columns of a frame of offsets with the classes or responses, if known."""
    if responses is not None and is_frame(offset):
        warn_if_order_differs(owner, tuple(map(str, responses)), "offset", offset.columns)


def keep_classes(fit: GLMFit, classes: np.ndarray | None) -> None:
    """Give its labels to a new, concrete fit. Like names, they are no part of the pytree."""
    if classes is not None and is_concrete(fit):
        vars(fit)["_classes"] = classes


@core
def _mean(
    coef: Array, intercept: Array, X: Any, offset: Array | None, *, family: str, several: bool
) -> Array:
    if not several:
        coef, intercept = coef[..., None], intercept[..., None]
    if isinstance(X, SparseMatrix):
        eta = jnp.moveaxis(X.times(jnp.moveaxis(coef, -2, 0)), 0, -2)
    else:
        eta = jnp.einsum("...pk,mp->...mk", coef, X.astype(coef.dtype))
    eta += intercept[..., None, :]
    if offset is not None:
        eta += jnp.broadcast_to(offset[:, None] if offset.ndim == 1 else offset, eta.shape)
    mean = mean_of(family, eta, axis=-1)
    return mean if several else mean[..., 0]
