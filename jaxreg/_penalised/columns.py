"""Centre and measure the columns of a model's X, dense or sparse."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.derivatives import finite_or_zero
from jaxreg._core.linalg import centre, root_mean_square, safe_sqrt
from jaxreg._core.sums import nearest_power_of_two, total, totals_by_label
from jaxreg._data.design import FILL_VALUE_RATIO
from jaxreg._data.sparse import SparseMatrix
from jaxreg._penalised.model import Model
from jaxreg._prox.designs import Design, Sparse, as_dense

# A mean this many times the width of a column's bulk away from it would cost the bulk two digits.
_FAR = 100


class Columns(NamedTuple):
    """What is known of each column.

    Attributes:
        centre: What is subtracted from it; 0 without an intercept.
        spread: Its root mean square about its mean, or about 0 without an intercept. That of a
            constant column is exactly zero.
        design: Given a factor for the intercept and for each column, the design that they scale.
    """

    centre: Array
    spread: Array
    design: Callable[[Array], Design]


def measure_columns(model: Model) -> Columns:
    """The columns under the model's row weights."""
    share = model.row_weights / total(model.row_weights)
    measure = _sparse if isinstance(model.X, SparseMatrix) else _dense
    return measure(model, share)


def _centre_of_bulk(mean: Array, low: Array, high: Array) -> Array:
    """The mean, unless some far rows drag it away from the others, which lie from `low` to `high`.

    Outside least squares a far row can be fitted so well that it no longer counts. The answer then
    depends on digits of the other rows, which subtracting the mean would round away.
    """
    middle = (low + high) / 2
    is_far = (high > low) & (jnp.abs(mean - middle) > _FAR * (high - low))
    return lax.stop_gradient(jnp.where(is_far, middle, mean))


def _dense(model: Model, share: Array) -> Columns:
    X = model.usable(model.X)
    centred, middle = centre(X, share) if model.intercept else (X, jnp.zeros_like(X[0]))
    spread = root_mean_square(centred, share)
    if model.intercept and not model.family.is_quadratic:
        in_bulk = (jnp.abs(centred) <= spread[None]) & (share[:, None] > 0)
        low, high = (
            X.min(0, initial=jnp.inf, where=in_bulk),
            X.max(0, initial=-jnp.inf, where=in_bulk),
        )
        middle = _centre_of_bulk(middle, low, high)
        centred = X - middle[None]

    def design(factor: Array) -> Design:
        return as_dense(jnp.pad(centred, ((0, 0), (1, 0)), constant_values=1) * factor[None])

    return Columns(middle, spread, design)


class _Entries(NamedTuple):
    """Sums and extremes, by column, of any array that is laid out like a sparse X's values.

    Attributes:
        is_stored: Which places hold an entry, and not padding.
        weights: The share of each entry's row, and 0 for padding.
    """

    X: SparseMatrix
    is_stored: Array
    weights: Array

    def of_column(self, by_column: Array) -> Array:
        """For each entry, the value that belongs to its column."""
        return by_column[self.X.columns][:, None]

    def how_many(self, mask: Array) -> Array:
        by_segment = mask.sum(axis=1, dtype=jnp.int32)
        return jnp.zeros(self.X.shape[1], jnp.int32).at[self.X.columns].add(by_segment)

    def mean(self, terms: Array) -> Array:
        return totals_by_label((self.weights * terms).sum(axis=1), self.X.columns, self.X.shape[1])

    def extent(self, values: Array, counts: Array, zeros_count: Array) -> tuple[Array, Array]:
        """The least and the largest of the entries that count, and of the zeros if they do."""
        start, columns = jnp.where(zeros_count, 0, jnp.inf).astype(values.dtype), self.X.columns
        low = start.at[columns].min(values.min(1, initial=jnp.inf, where=counts))
        return low, (-start).at[columns].max(values.max(1, initial=-jnp.inf, where=counts))


def _sparse(model: Model, share: Array) -> Columns:
    # A jitted function closes over X, and XLA would work through its entries while compiling.
    X: SparseMatrix = lax.optimization_barrier(model.X)
    is_stored = jnp.arange(X.values.shape[1], dtype=jnp.int32)[None] < X.n_entries[:, None]
    entries = _Entries(X, is_stored, jnp.where(is_stored, share[X.rows], 0))
    is_kept, given = entries.weights > 0, finite_or_zero(X.values)
    has_zeros = entries.how_many(is_kept) < (share > 0).sum(dtype=jnp.int32)
    low, high = entries.extent(given, is_kept, has_zeros)
    # In units near its largest entry, a column's squares cannot overflow.
    unit = nearest_power_of_two(jnp.maximum(-low, high))
    # A deleted row's entries matter only to the derivative in its weight, unless they are codes.
    is_code = abs(given) / FILL_VALUE_RATIO > entries.of_column(unit)
    values = jnp.where(is_code, 0, given) / entries.of_column(unit)

    mean = entries.mean(values) if model.intercept else jnp.zeros_like(unit)
    share_of_zeros = 1 - entries.mean(jnp.ones_like(values))
    share_of_zeros -= lax.stop_gradient(
        jnp.where(has_zeros, jnp.minimum(share_of_zeros, 0), share_of_zeros)
    )
    deviations = values - entries.of_column(mean)
    spread = safe_sqrt(entries.mean(deviations**2) + share_of_zeros * mean**2)
    middle = lax.stop_gradient(mean)
    if model.intercept:
        spread = jnp.where(low == high, 0, spread)
    if model.intercept and not model.family.is_quadratic:
        in_bulk = is_kept & (abs(deviations) <= entries.of_column(spread))
        zeros_in_bulk = has_zeros & (abs(mean) <= spread)
        middle = _centre_of_bulk(mean, *entries.extent(values, in_bulk, zeros_in_bulk))
    return Columns(middle * unit, spread * unit, _sparse_design(entries, values, middle, unit))


def _sparse_design(
    entries: _Entries, values: Array, middle: Array, unit: Array
) -> Callable[[Array], Design]:
    """A column that is stored whole is centred now, and the others inside each product."""
    X, (n, p) = entries.X, entries.X.shape
    is_whole = entries.how_many(entries.is_stored) == n
    centred = values - entries.of_column(jnp.where(is_whole, middle, 0))
    stored = replace(
        X, values=jnp.where(entries.is_stored, centred, 0), columns=X.columns + 1, shape=(n, p + 1)
    )
    pending = jnp.pad(jnp.where(is_whole, 0, middle), (1, 0), constant_values=-1)

    def design(factor: Array) -> Design:
        factor *= jnp.pad(unit, (1, 0), constant_values=1)
        return Sparse(stored=stored, centre=pending[:, None, None], factor=factor[:, None, None])

    return design
