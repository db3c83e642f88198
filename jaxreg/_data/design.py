"""Check, centre and scale regression data, and carry coefficients back to their units."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero
from jax.typing import ArrayLike

from jaxreg._core.arguments import as_floats, as_parameter, require_option, require_shape
from jaxreg._core.compiling import precise
from jaxreg._core.derivatives import finite_or_zero
from jaxreg._core.frames import single_column
from jaxreg._core.linalg import centre, nonzero_or_one, root_mean_square
from jaxreg._core.reductions import total
from jaxreg._core.results import Info, result, static
from jaxreg._core.validity import all_valid
from jaxreg._data.labels import Named, as_frame, variable_names, warn_if_columns_differ
from jaxreg._data.padding import can_pad, pad_rows, padded_length
from jaxreg._data.sparse import SparseMatrix, as_sparse, is_sparse, stored_values

if TYPE_CHECKING:
    import pandas as pd

# A deleted row with an entry this many times the kept rows' largest holds a code, not a datum.
_FILL_VALUE_RATIO = 1e3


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

    @precise
    def predict(self, X: Any) -> Array:
        """Predict at the rows of `X` (m, p), dense or sparse. A batch of fits gives (..., m)."""
        warn_if_columns_differ(self, X)
        if is_sparse(X):
            require_shape("X", X, (None, self.coef.shape[-1]))
            matrix = as_sparse(stored_values("X", X)[0], self.coef.dtype)
            return _predict_sparse(self.coef, self.intercept, matrix)
        (rows,) = as_floats(X=X)
        require_shape("X", rows, (None, self.coef.shape[-1]))
        if can_pad(self, rows):
            # On the host, NumPy spares a compilation for each number of rows.
            coef, intercept = np.asarray(self.coef), np.asarray(self.intercept)
            with np.errstate(all="ignore"):
                return jax.device_put(coef @ np.asarray(rows, coef.dtype).T + intercept[..., None])
        slopes = jnp.einsum("...p,mp->...m", self.coef, rows.astype(self.coef.dtype))
        return slopes + self.intercept[..., None]

    def to_frame(self, names: Sequence[str] | None = None) -> "pd.DataFrame":
        """A pandas frame with a row for each variable, and a column for each fit of a path.

        Args:
            names: One for each column of X; by default those that the fit remembers.
        """
        return coefficient_frame(self, names)


@jax.jit
def _predict_sparse(coef: Array, intercept: Array, X: SparseMatrix) -> Array:
    return jnp.moveaxis(X.times(jnp.moveaxis(coef, -1, 0)), 0, -1) + intercept[..., None]


def coefficient_frame(fit: Any, names: Sequence[str] | None) -> "pd.DataFrame":
    """The `coef` of a fit as one column, or those of a path as a column for each penalty."""
    rows = variable_names(fit, names, fit.coef.shape[-1])
    if fit.coef.ndim != 2:
        return as_frame({"coef": fit.coef}, rows)
    frame = as_frame(dict(enumerate(fit.coef)), rows)
    if hasattr(fit, "lam"):
        frame = frame.set_axis(np.asarray(fit.lam), axis=1).rename_axis(columns="lam")
    return frame


@result
class Sample:
    """Regression data as given, with the options that say how to read them."""

    X: Array
    y: Array
    weights: Array | None
    intercept: bool = static()
    standardize: bool = static()

    @property
    def arrays(self) -> dict[str, Array | None]:
        """The arrays by argument name, for validation and error messages."""
        return {"X": self.X, "y": self.y, "weights": self.weights}

    def padded(self, *other_arguments: Any) -> "Sample":
        """In a plain call, the same sample with rows of weight 0 added, to share a program."""
        if not can_pad(self, other_arguments):
            return self
        length = padded_length(*self.X.shape)
        weights = np.ones(len(self.y), self.y.dtype) if self.weights is None else self.weights
        X, y, weights = (pad_rows(array, length) for array in (self.X, self.y, weights))
        return replace(self, X=X, y=y, weights=weights)


def as_sample(
    X: ArrayLike,
    y: ArrayLike,
    weights: ArrayLike | None,
    intercept: bool,
    standardize: bool = False,
    *,
    no_columns_ok: bool = False,
) -> Sample:
    """Coerce a public call's data and check their shapes."""
    predictors, response = as_floats(weights, X=X, y=single_column(y))
    require_shape("X", predictors, (None, None), *[(None, 0)] * no_columns_ok)
    rows = (len(predictors),)
    require_shape("y", response, rows)
    require_option("intercept", intercept, (True, False))
    require_option("standardize", standardize, (True, False))
    return Sample(
        X=predictors,
        y=response,
        weights=None if weights is None else as_parameter("weights", weights, response.dtype, rows),
        intercept=bool(intercept),
        standardize=bool(standardize),
    )


@result
class Design:
    """Centred data, finite whatever came in. Rows are not multiplied by √w, whose slope at 0 is ∞.

    Attributes:
        X: Predictors minus `x_mean`, over `scale`. A constant column is exactly zero.
        given_X: Predictors as given, but for zeros in deleted rows and in place of NaN or inf.
        y: The response minus `y_mean`.
        weights: Row weights; ones if none were given.
        share: The weights over their sum.
        x_mean: Weighted column means, or zeros without an intercept.
        y_mean: The weighted mean response, or zero without an intercept.
        scale: Each column's root mean square after centring if standardising, otherwise ones.
        valid: Whether the data and weights were acceptable.
    """

    X: Array
    given_X: Array
    y: Array
    weights: Array
    share: Array
    x_mean: Array
    y_mean: Array
    scale: Array
    valid: Array

    def in_original_units(self, coef: Array) -> tuple[Array, Array]:
        """Slopes (..., p) and intercepts (...) for the data as they were given."""
        slopes = coef / jnp.broadcast_to(self.scale, coef.shape)
        return slopes, self.y_mean - slopes @ self.x_mean


def make_design(sample: Sample) -> Design:
    """Centre and scale a sample as its options say."""
    # XLA would evaluate sums over constant weights while compiling, one row at a time.
    weights = lax.optimization_barrier(jnp.ones_like(sample.y))
    if sample.weights is not None:
        weights = jnp.where(all_valid(weights=sample.weights), sample.weights, weights)
    X, y = finite_or_zero(sample.X), finite_or_zero(sample.y)
    if sample.weights is not None:
        X, y = blank_deleted_rows(X, weights), blank_deleted_rows(y, weights)
    given_X, share = X, weights / total(weights)
    x_mean, y_mean, scale = jnp.zeros_like(X[0]), jnp.zeros_like(y[0]), jnp.ones_like(X[0])
    if sample.intercept:
        (X, x_mean), (y, y_mean) = centre(X, share), centre(y, share)
    if sample.standardize:
        scale = nonzero_or_one(root_mean_square(X, share))
        X = X / scale[None]
    return Design(
        X=X,
        given_X=given_X,
        y=y,
        weights=weights,
        share=share,
        x_mean=x_mean,
        y_mean=y_mean,
        scale=scale,
        valid=all_valid(**sample.arrays),
    )


@jax.custom_jvp
def blank_deleted_rows(values: Array, weights: Array) -> Array:
    """Put zeros in the rows of weight 0, where a fill value such as 1e20 could overflow."""
    return jnp.where(_for_each_entry(weights > 0, values), values, 0)


@functools.partial(blank_deleted_rows.defjvp, symbolic_zeros=True)
def _blank_deleted_rows_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    (values, weights), (moved, moved_weights) = primals, tangents
    kept = _for_each_entry(weights > 0, values)
    # A deleted row changes no fit, but the derivative in its weight needs its real entries.
    size = lax.stop_gradient(jnp.where(kept, jnp.abs(values), 0)).max(axis=0, keepdims=True)
    shown = kept
    if not isinstance(moved_weights, SymbolicZero):
        shown = jnp.abs(values) / _FILL_VALUE_RATIO <= size
    moved = jnp.zeros_like(values) if isinstance(moved, SymbolicZero) else moved
    return jnp.where(shown, values, 0), jnp.where(shown, moved, 0)


def _for_each_entry(by_row: Array, values: Array) -> Array:
    return jnp.expand_dims(by_row, range(1, values.ndim))
