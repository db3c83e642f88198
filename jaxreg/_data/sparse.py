"""SciPy's sparse matrices, in a form that compiled code can multiply by.

Each column's stored entries are cut into segments of one width. A product runs over chunks of
segments, so that it needs little memory, and costs only as much as the columns that are in use.
"""

import sys
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import DTypeLike

from jaxreg._core.results import result, static

# The entries in one step of a product: few enough for the cache, and enough to hide the loop.
_CHUNK_ENTRIES = 4096
# A product is unrolled over a segment, and a column's last segment is padded with zeros.
_WIDEST_SEGMENT = 8
_IN_BOUNDS: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}


def is_sparse(X: Any) -> bool:
    """Whether X is a SciPy sparse matrix or array. Nobody has one before SciPy is imported."""
    module = sys.modules.get("scipy.sparse")
    return module is not None and bool(module.issparse(X))


@result
class SparseMatrix:
    """A matrix by its stored entries, which have no derivative.

    Attributes:
        rows: The row of each entry, shape (segments, width).
        values: The entries, and zeros as padding. The last segment is all padding.
        columns: The column of each segment.
        in_use: After `take`, the segments to multiply by, and how many chunks they fill.
        shape: The numbers of rows and columns.
    """

    rows: Array
    values: Array
    columns: Array
    in_use: tuple[Array, Array] | None
    shape: tuple[int, int] = static()

    def times(self, coef: Array) -> Array:
        """The product with `coef`, of shape (p, ...)."""

        def add(total: Array, rows: Array, values: Array, columns: Array) -> Array:
            terms = values * coef.at[columns].get(**_IN_BOUNDS)[:, None]
            return total.at[rows].add(terms, **_IN_BOUNDS)

        return self._over_chunks(add, jnp.zeros((self.shape[0], *coef.shape[1:]), coef.dtype))

    def transposed_times(self, by_row: Array, power: int = 1) -> Array:
        """The product of the transpose, its entries raised to `power`, with `by_row` (n, ...)."""

        def add(total: Array, rows: Array, values: Array, columns: Array) -> Array:
            terms = (
                values[:, i] ** power * by_row.at[rows[:, i]].get(**_IN_BOUNDS)
                for i in range(rows.shape[1])
            )
            return total.at[columns].add(sum(terms), **_IN_BOUNDS)

        return self._over_chunks(add, jnp.zeros((self.shape[1], *by_row.shape[1:]), by_row.dtype))

    def take(self, ids: Array) -> "SparseMatrix":
        """The columns `ids`, in that order. An id out of range gives a column of zeros."""
        n_segments, (n, p) = len(self.columns), self.shape
        slots = jnp.arange(len(ids), dtype=jnp.int32)
        columns = jnp.full(p, -1, jnp.int32).at[ids].set(slots, mode="drop")[self.columns]
        counts = jnp.cumsum(columns >= 0, dtype=jnp.int32)
        places = jnp.where(columns >= 0, counts - 1, n_segments)
        every = jnp.arange(n_segments, dtype=jnp.int32)
        segments = jnp.full_like(every, n_segments - 1).at[places].set(every, mode="drop")
        in_use = segments, -(-counts[-1] // self._chunk)
        return replace(self, columns=jnp.maximum(columns, 0), in_use=in_use, shape=(n, len(ids)))

    def without_rows(self, is_deleted: Array) -> "SparseMatrix":
        """The matrix with zeros in some rows, whatever they held."""
        return replace(self, values=jnp.where(is_deleted[self.rows], 0, self.values))

    @property
    def _chunk(self) -> int:
        return min(_CHUNK_ENTRIES // self.rows.shape[1], len(self.rows))

    def _over_chunks(self, add: Callable[..., Array], total: Array) -> Array:
        arrays, size = (self.rows, lax.stop_gradient(self.values), self.columns), self._chunk

        def add_chunk(i: Array, total: Array) -> Array:
            if self.in_use is None:
                rows, values, columns = (
                    lax.dynamic_slice_in_dim(a, i * size, size) for a in arrays
                )
            else:
                segments = lax.dynamic_slice_in_dim(self.in_use[0], i * size, size)
                rows, values, columns = (
                    jnp.asarray(a).at[segments].get(**_IN_BOUNDS) for a in arrays
                )
            return add(total, rows, jnp.expand_dims(values, range(2, total.ndim + 1)), columns)

        n_chunks = len(self.rows) // size if self.in_use is None else self.in_use[1]
        return lax.fori_loop(0, n_chunks, add_chunk, total)


def stored_values(name: str, X: Any) -> tuple[Any, np.ndarray]:
    """A SciPy matrix by columns, with no entry stored twice, and its entries."""
    if X.ndim != 2 or 0 in X.shape:
        raise ValueError(f"{name} must have shape (any, any), not {X.shape}")
    by_column = X.tocsc()
    if not by_column.has_canonical_format:
        by_column = by_column.copy()
        by_column.sum_duplicates()
    return by_column, by_column.data[: by_column.nnz]


def as_sparse(by_column: Any, dtype: DTypeLike) -> SparseMatrix:
    """Lay out the matrix that `stored_values` gives, on the host."""
    counts, nnz = np.diff(by_column.indptr), by_column.nnz
    # Padding then adds at most a quarter to a column of typical length.
    typical = nnz // max(int(np.count_nonzero(counts)), 1)
    width = min(1 << max(typical.bit_length() - 2, 0), _WIDEST_SEGMENT)
    per_column = -(-counts // width)
    needed, chunk = int(per_column.sum()), _CHUNK_ENTRIES // width
    n_segments = (needed // chunk + 1) * chunk
    starts = (np.cumsum(per_column) - per_column) * width
    places = np.arange(nnz) + np.repeat(starts - by_column.indptr[:-1], counts)
    rows: Any = np.zeros((n_segments, width), np.int32)
    values: Any = np.zeros((n_segments, width), dtype)
    columns: Any = np.zeros(n_segments, np.int32)
    with np.errstate(over="ignore"):
        rows.ravel()[places], values.ravel()[places] = by_column.indices[:nnz], by_column.data[:nnz]
    columns[:needed] = np.repeat(np.arange(len(counts)), per_column)
    n, p = map(int, by_column.shape)
    return SparseMatrix(rows=rows, values=values, columns=columns, in_use=None, shape=(n, p))
