"""A fitted linear predictor: its predictions, and its coefficients as a frame."""

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg._core.arguments import as_floats, as_parameter, require_shape
from jaxreg._core.platforms import precise
from jaxreg._core.results import Info, is_on_host, result
from jaxreg._data.labels import (
    Named,
    as_frame,
    on_host_for_frame,
    variable_names,
    warn_if_columns_differ,
)
from jaxreg._data.sparse import as_sparse, is_sparse, stored_values

if TYPE_CHECKING:
    import pandas as pd


@result
class LinearFit(Named):
    """A fitted linear predictor.

    Attributes:
        coef: Slopes in the units of X, shape (p,).
        intercept: The constant term; 0 if none was fitted.
        info: Status and diagnostics.
    """

    coef: Array
    intercept: Array
    info: Info

    @property
    def n_nonzero(self) -> Array:
        """The number of variables with a non-zero coefficient."""
        return n_nonzero(self._by_response()[0])

    def predict(self, X: Any) -> Array:
        """Predict at the rows of `X` (m, p), dense or sparse. A batch of fits gives (..., m)."""
        return self._predict(X)

    def to_frame(
        self, names: Sequence[str] | None = None, *, intercept: bool = False
    ) -> "pd.DataFrame":
        """A pandas frame with a row for each variable, and a column for each fit of a path.

        Args:
            names: One for each column of X; by default those that the fit remembers.
            intercept: Whether the first row is the intercept.
        """
        return coefficient_frame(self, names, self.intercept if intercept else None)

    @property
    def _has_response_axis(self) -> bool:
        return False

    def _by_response(self) -> tuple[Any, Any]:
        """Slopes (..., p, K) and intercepts (..., K), in NumPy if they are on the host."""
        arrays: Any = (self.coef, self.intercept)
        arrays = jax.device_get(arrays) if is_on_host(self) else arrays
        return arrays if self._has_response_axis else tuple(x[..., None] for x in arrays)

    @precise
    def _predict(
        self, X: Any, offset: Any = None, mean: Callable[[Any], Any] | None = None
    ) -> Array:
        warn_if_columns_differ(self, X)
        coef, intercept = self._by_response()
        rows: Any = stored_values("X", X)[0] if is_sparse(X) else as_floats(X=X)[0]
        require_shape("X", rows, (None, coef.shape[-2]))
        m, several = rows.shape[0], self._has_response_axis
        if offset is not None:
            shapes = [(), (m,), *[(m, coef.shape[-1])] * several]
            offset = as_parameter("offset", offset, coef.dtype, *shapes)
        # On the host, NumPy and SciPy spare a compilation for each number of rows.
        on_host = is_on_host(self, rows, offset)
        xp: Any = np if on_host else jnp
        with np.errstate(all="ignore"):
            eta = _product(rows, coef, on_host) + intercept[..., None, :]
            if offset is not None:
                offset = xp.asarray(offset)
                eta += xp.broadcast_to(offset[:, None] if offset.ndim == 1 else offset, eta.shape)
            values = eta if mean is None else mean(eta)
        values = values if several else values[..., 0]
        return jax.device_put(values) if on_host else values


def _product(rows: Any, coef: Any, on_host: bool) -> Any:
    """Xβ of shape (..., m, K), for slopes (..., p, K)."""
    xp: Any = np if on_host else jnp
    by_column = xp.moveaxis(coef, -2, 0)
    flat = by_column.reshape(len(by_column), math.prod(by_column.shape[1:]))
    if not is_sparse(rows):
        product = xp.asarray(rows, coef.dtype) @ flat
    elif on_host:
        product = rows.astype(coef.dtype) @ flat
    else:
        product = as_sparse(rows, coef.dtype).times(jnp.asarray(flat))
    return xp.moveaxis(product.reshape(len(product), *by_column.shape[1:]), 0, -2)


def n_nonzero(coef: Any) -> Any:
    """How many variables count in slopes (..., p, K). NaN does not, so a failed fit has none."""
    return (abs(coef) > 0).any(axis=-1).sum(axis=-1, dtype=np.int32)


def coefficient_frame(
    fit: Any, names: Sequence[str] | None, intercept: Array | None = None
) -> "pd.DataFrame":
    """The `coef` of a fit as one column, or those of a path as a column for each penalty."""
    coef, rows = with_intercept(fit.coef, variable_names(fit, names, fit.coef.shape[-1]), intercept)
    if coef.ndim != 2:
        return as_frame({"coef": coef}, rows)
    frame = as_frame(dict(enumerate(coef)), rows)
    if hasattr(fit, "lam"):
        frame = frame.set_axis(np.asarray(fit.lam), axis=1).rename_axis(columns="lam")
    return frame


def with_intercept(coef: Any, rows: list[str], intercept: Any) -> tuple[np.ndarray, list[str]]:
    """Slopes (..., p) and their names on the host, after an intercept (...) if one is given."""
    coef, intercept = on_host_for_frame((coef, intercept))
    if intercept is None:
        return coef, rows
    return np.concatenate([intercept[..., None], coef], axis=-1), ["intercept", *rows]
