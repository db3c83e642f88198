"""Work through a long table one band of rows at a time, so that no step copies the whole of it.

A band takes some rows from each of the parts that devices may hold, and so stays sharded.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.loops import overlapping_block
from jaxreg._core.sums import MOST_DEVICES

T = TypeVar("T")

# A band of about this many rows stays in the cache.
_BAND_ROWS = 500
# Over more bands than this a running sum would drift, so a longer table has taller ones.
_MOST_BANDS = 64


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
    return _Bands(n_parts, -(-n_rows // (n_parts * height)), height)


def sum_over_bands(products: Callable[[Array, Array], T], X: Array, weights: Array) -> T:
    """`products(X, weights)`, each of which is a weighted sum over the rows."""
    bands = _cut(len(X))

    def add_band(i: Array, sums: T) -> T:
        start, unseen = overlapping_block(i, bands.height, len(X) // bands.n_parts)
        is_new = jnp.expand_dims(jnp.tile(unseen, bands.n_parts), range(1, weights.ndim))
        counted = jnp.where(is_new, bands.take(weights, start), 0)
        return jax.tree.map(jnp.add, sums, products(bands.take(X, start), counted))

    blanks = jax.tree.map(jnp.zeros_like, jax.eval_shape(products, X, weights))
    return lax.fori_loop(0, bands.n_bands, add_band, blanks)


def map_over_bands(by_row: Callable[[Array], Array], X: Array) -> Array:
    """`by_row(X)`, which turns each row into another as long."""
    bands = _cut(len(X))

    def add_band(i: Array, done: Array) -> Array:
        start, _ = overlapping_block(i, bands.height, len(X) // bands.n_parts)
        new = bands.parts(by_row(bands.take(X, start)))
        return lax.dynamic_update_slice_in_dim(done, new, start, axis=1)

    blank = jnp.zeros_like(bands.parts(X))
    return lax.fori_loop(0, bands.n_bands, add_band, blank).reshape(X.shape)
