"""Work through a long table one band of rows at a time, so that no step copies the whole of it.

A CPU stores each factor of a product before it multiplies, and a band's copy stays in the cache.
A band takes some rows from each of the parts that devices may hold, and so stays sharded.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.derivatives import with_derivatives_of
from jaxreg._core.loops import overlapping_block
from jaxreg._core.platforms import by_platform, precise
from jaxreg._core.sums import FEW_TERMS, MOST_DEVICES, VECTOR_BLOCK, is_long, row_product, two_sum

T = TypeVar("T")

# A band of about this many rows stays in the cache.
_BAND_ROWS = 500
# A longer table has taller bands, and no more than this many.
_MOST_BANDS = 64
# A table with no more entries than this stays in the cache whole.
_CACHED_ENTRIES = 2**19


class _Bands(NamedTuple):
    """How a table is cut: into equal parts, of each of which a band takes `height` rows."""

    n_parts: int
    n_bands: int
    height: int

    def parts(self, rows: Array) -> Array:
        return rows.reshape(self.n_parts, len(rows) // self.n_parts, *rows.shape[1:])

    def take(self, rows: Array, start: Array) -> Array:
        return lax.collapse(lax.dynamic_slice_in_dim(self.parts(rows), start, self.height, 1), 0, 2)


def _cut(n_rows: int) -> _Bands:
    n_parts, n_bands = math.gcd(n_rows, MOST_DEVICES), min(-(-n_rows // _BAND_ROWS), _MOST_BANDS)
    height = -(-n_rows // (n_parts * n_bands))
    if height > VECTOR_BLOCK:  # A sum within a band can then be split into whole blocks.
        height = min(height + -height % VECTOR_BLOCK, n_rows // n_parts)
    return _Bands(n_parts, -(-n_rows // (n_parts * height)), height)


def sum_over_bands(products: Callable[..., T], X: Array, weights: Array, *others: Any) -> T:
    """`products(X, weights, *others)`, each of which is a weighted sum over the rows.

    An accelerator takes all rows at once. So does a derivative, which would otherwise write a whole
    table for each band.
    """
    if X.size <= _CACHED_ENTRIES or len(X) <= _BAND_ROWS:
        return products(X, weights, *others)
    bands = _cut(len(X))

    def in_turn(X: Array, weights: Array, *others: Any) -> T:
        def add_band(i: Array, before: tuple[T, T]) -> tuple[T, T]:
            start, unseen = overlapping_block(i, bands.height, len(X) // bands.n_parts)
            is_new = jnp.expand_dims(jnp.tile(unseen, bands.n_parts), range(1, weights.ndim))
            counted = jnp.where(is_new, bands.take(weights, start), 0)
            (sums, lost), new = before, products(bands.take(X, start), counted, *others)
            if is_long(X):  # What rounding takes from the running sums is added back at the end.
                lost = jax.tree.map(lambda old, a, b: old + two_sum(a, b)[1], lost, sums, new)
            return jax.tree.map(jnp.add, sums, new), lost

        blanks = jax.tree.map(jnp.zeros_like, jax.eval_shape(products, X, weights, *others))
        return jax.tree.map(jnp.add, *lax.fori_loop(0, bands.n_bands, add_band, (blanks, blanks)))

    route = functools.partial(by_platform, cpu=in_turn, accelerator=products)
    return with_derivatives_of(precise(products), route)(X, weights, *others)


def column_means(share: Array, term: Callable[..., Array], X: Array, *by_column: Array) -> Array:
    """`share @ term(X, *by_column)`, for a `term` that acts on each row alone."""

    # Among millions of rows, a rare value moves the mean by less than a full block rounds it.
    block_size = FEW_TERMS if is_long(X) else None

    def means(X: Array, share: Array, *by_column: Array) -> Array:
        return row_product(share, term(X, *by_column), block_size)

    return sum_over_bands(means, X, share, *by_column)


def map_over_bands(by_row: Callable[[Array], Array], X: Array) -> Array:
    """`by_row(X)`, which turns each row into another as long."""
    bands = _cut(len(X))

    def add_band(i: Array, done: Array) -> Array:
        start, _ = overlapping_block(i, bands.height, len(X) // bands.n_parts)
        new = bands.parts(by_row(bands.take(X, start)))
        return lax.dynamic_update_slice_in_dim(done, new, start, axis=1)

    blank = jnp.zeros_like(bands.parts(X))
    return lax.fori_loop(0, bands.n_bands, add_band, blank).reshape(X.shape)
