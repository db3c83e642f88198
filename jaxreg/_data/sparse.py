"""SciPy's sparse matrices, in a form that compiled code can multiply by.

Each column's stored entries are cut into segments of one width. A product runs over chunks of
segments, so that it needs little memory, and costs only as much as the columns that are in use.
"""

import sys
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import DTypeLike

from jaxreg._core.results import result, static
from jaxreg._core.sums import is_long, two_sum

T = TypeVar("T")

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
        n_entries: How many of each segment's entries are not padding.
        in_use: After `take`, the segments to multiply by, and how many chunks they fill.
        shape: The numbers of rows and columns.
    """

    rows: Array
    values: Array
    columns: Array
    n_entries: Array
    in_use: tuple[Array, Array] | None
    shape: tuple[int, int] = static()

    def times(self, coef: Array, magnitudes: bool = False) -> Array:
        """The product of the matrix, or of its entries' `magnitudes`, with `coef` (p, ...)."""

        def add(sums: Array, rows: Array, values: Array, columns: Array) -> Array:
            values = jnp.expand_dims(abs(values) if magnitudes else values, range(2, coef.ndim + 1))
            terms = values * coef.at[columns].get(**_IN_BOUNDS)[:, None]
            return sums.at[rows].add(terms, **_IN_BOUNDS)

        return self._over_chunks(add, jnp.zeros((self.shape[0], *coef.shape[1:]), coef.dtype))

    def transposed_times(self, by_row: Array, power: int | None = None) -> Array:
        """The product of the transpose, or of its magnitudes to a `power`, with `by_row`."""

        def by_segment(rows: Array, values: Array) -> Array:
            values = values if power is None else abs(values) ** power
            values = jnp.expand_dims(values, range(2, by_row.ndim + 1))
            entries = range(rows.shape[1])
            first, *rest = (values[:, i] * by_row.at[rows[:, i]].get(**_IN_BOUNDS) for i in entries)
            return sum(rest, first)

        def add(sums: Array, rows: Array, values: Array, columns: Array) -> Array:
            return sums.at[columns].add(by_segment(rows, values), **_IN_BOUNDS)

        def add_with_care(state: Any, rows: Array, values: Array, columns: Array) -> Any:
            # A long column fills chunk after chunk, and is the first in all but one of them.
            (sums, rounding), terms, first = state, by_segment(rows, values), columns[0]
            is_first = jnp.expand_dims(columns == first, range(1, terms.ndim))
            new, lost = two_sum(sums[first], jnp.where(is_first, terms, 0).sum(axis=0))
            sums = (
                sums.at[first].set(new).at[columns].add(jnp.where(is_first, 0, terms), **_IN_BOUNDS)
            )
            return sums, rounding.at[first].add(lost)

        zeros = jnp.zeros((self.shape[1], *by_row.shape[1:]), by_row.dtype)
        if not is_long(by_row, _CHUNK_ENTRIES):
            return self._over_chunks(add, zeros)
        sums, rounding = self._over_chunks(add_with_care, (zeros, zeros))
        return sums + rounding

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

    def _over_chunks(self, add: Callable[..., T], start: T) -> T:
        arrays, size = (self.rows, lax.stop_gradient(self.values), self.columns), self._chunk

        def add_chunk(i: Array, state: T) -> T:
            if self.in_use is None:
                rows, values, columns = (
                    lax.dynamic_slice_in_dim(a, i * size, size) for a in arrays
                )
            else:
                segments = lax.dynamic_slice_in_dim(self.in_use[0], i * size, size)
                rows, values, columns = (
                    jnp.asarray(a).at[segments].get(**_IN_BOUNDS) for a in arrays
                )
            return add(state, rows, values, columns)

        n_chunks = len(self.rows) // size if self.in_use is None else self.in_use[1]
        return lax.fori_loop(0, n_chunks, add_chunk, start)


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
    """Lay out the matrix that `stored_values` gives, on the host.

    A column that is over half full is stored whole, zeros and all. It can then be centred entry by
    entry, whereas subtracting its mean after a product would cancel most of the digits.
    """
    (n, p), nnz = map(int, by_column.shape), by_column.nnz
    given, row_of_entry = np.diff(by_column.indptr), by_column.indices[:nnz]
    is_whole = 2 * given.astype(np.int64) > n
    counts = np.where(is_whole, n, given)
    # Padding then adds at most a quarter to a column of typical length.
    typical = int(counts.sum()) // max(int(np.count_nonzero(counts)), 1)
    width = min(1 << max(typical.bit_length() - 2, 0), _WIDEST_SEGMENT)
    per_column = -(-counts // width)
    needed, chunk = int(per_column.sum()), _CHUNK_ENTRIES // width
    n_segments = (needed // chunk + 1) * chunk
    starts = (np.cumsum(per_column) - per_column) * width

    columns: Any = np.zeros(n_segments, np.int32)
    columns[:needed] = np.repeat(np.arange(p), per_column)
    before = np.arange(n_segments) * width - starts[columns]  # The column's earlier entries.
    n_entries: Any = np.clip(counts[columns] - before, 0, width).astype(np.int32)
    is_entry = np.arange(width) < n_entries[:, None]
    rows: Any = np.where(is_entry, before[:, None] + np.arange(width), 0).astype(np.int32)
    values: Any = np.zeros((n_segments, width), dtype)
    in_order = np.arange(nnz) - np.repeat(by_column.indptr[:-1], given)
    places = np.repeat(starts, given) + np.where(np.repeat(is_whole, given), row_of_entry, in_order)
    with np.errstate(over="ignore"):
        rows.ravel()[places], values.ravel()[places] = row_of_entry, by_column.data[:nnz]
    return SparseMatrix(
        rows=rows, values=values, columns=columns, n_entries=n_entries, in_use=None, shape=(n, p)
    )
