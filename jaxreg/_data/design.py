"""Check, centre and scale regression data, and carry coefficients back to their units."""

import functools
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero
from jax.typing import ArrayLike, DTypeLike

from jaxreg._core.arguments import as_floats, as_parameter, require_option, require_shape
from jaxreg._core.derivatives import finite_or_zero
from jaxreg._core.frames import single_column
from jaxreg._core.linalg import centre, nonzero_or_one, root_mean_square
from jaxreg._core.results import is_on_host, result, static
from jaxreg._core.sums import total
from jaxreg._core.validity import all_valid
from jaxreg._data.padding import pad_rows, padded_length

# A deleted row with an entry this many times the kept rows' largest holds a code, not a datum.
FILL_VALUE_RATIO = 1e3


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
        if not is_on_host(self, other_arguments):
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
        given_X: Predictors as given, but for zeros in deleted rows.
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
    weights = usable_weights(sample.weights, len(sample.y), sample.y.dtype)
    X, y = sample.X, finite_or_zero(sample.y)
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
        X=finite_or_zero(X),
        given_X=given_X,
        y=y,
        weights=weights,
        share=share,
        x_mean=finite_or_zero(x_mean),
        y_mean=y_mean,
        scale=scale,
        valid=all_valid(**sample.arrays),
    )


def usable_weights(weights: Array | None, n: int, dtype: DTypeLike) -> Array:
    """The row weights that were given; ones if none were, or if they are invalid."""
    # XLA would evaluate sums over constant weights while compiling, one row at a time.
    ones = lax.optimization_barrier(jnp.ones(n, dtype))
    return ones if weights is None else jnp.where(all_valid(weights=weights), weights, ones)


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
        shown = jnp.abs(values) / FILL_VALUE_RATIO <= size
    moved = jnp.zeros_like(values) if isinstance(moved, SymbolicZero) else moved
    return jnp.where(shown, values, 0), jnp.where(shown, moved, 0)


def _for_each_entry(by_row: Array, values: Array) -> Array:
    return jnp.expand_dims(by_row, range(1, values.ndim))
