"""Products with the centred and scaled columns of X, dense or sparse, and with their Hessians."""

from dataclasses import replace

import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.bands import sum_over_bands
from jaxreg._core.linalg import mirror
from jaxreg._core.results import result
from jaxreg._core.sums import block_product, is_long, row_blocks, rows_of_blocks
from jaxreg._data.sparse import SparseMatrix
from jaxreg._families.curvature import Curvature
from jaxreg._prox.lanes import multiply, pick, row_sum

# Past this order, or this many entries in a temporary array, a Hessian is applied but not formed.
_LARGEST_FORMED_ORDER = 2048
_LARGEST_TEMPORARY = 2**26
# From this many columns on, skipping the lower triangle repays the extra kernels.
_LEAST_ORDER_FOR_STRIPS = 256
_N_STRIPS = 3
# The rows in one block of a long float32 sum. With one lane, a product adds them nearly one by one.
_BLOCK_ROWS = 2048


@result
class Dense:
    """X, and the transposes of its `row_blocks`: XLA:CPU is slow on a transposed left factor."""

    rows: Array
    columns: Array

    def times(self, coef: Array) -> Array:
        """Xβ."""
        return multiply(self.rows, coef)

    def transposed_times(self, by_row: Array) -> Array:
        """Xᵀr."""
        return _product(self.columns, by_row)

    def size_by_row(self, coef: Array) -> Array:
        """|X||β|, the size of the terms of Xβ."""
        return multiply(jnp.abs(self.rows), jnp.abs(coef))

    def size_by_column(self, by_row: Array, power: int) -> Array:
        """|X|ᵀ|r|, with the entries of X raised to `power`."""
        if not is_long(self.rows):
            return _product(jnp.abs(self.columns) ** power, jnp.abs(by_row))

        # XLA would keep each power of a long table in memory, beside the table itself.
        def of_band(rows: Array, by_row: Array) -> Array:
            return jnp.tensordot(jnp.abs(rows) ** power, jnp.abs(by_row), (0, 0))

        return sum_over_bands(of_band, self.rows, by_row)

    def only(self, entries: Array) -> "Dense":
        """A design that is right in the columns of the non-zero `entries`: here, in all."""
        return self

    def take(self, ids: Array, wanted: Array) -> "Dense":
        """The columns `ids`. Those that are not `wanted` cost nothing more, so they stay."""
        columns = pick(self.columns, ids, axis=1)
        rows = rows_of_blocks(columns.mT, len(self.rows), _BLOCK_ROWS)
        return Dense(rows=lax.optimization_barrier(rows), columns=columns)

    def hessian(self, curvature: Curvature) -> Array | None:
        """XᵀWX for a curvature W with one lane, if it is worth forming; of order pK."""
        (n, p), K = self.rows.shape, curvature.diagonal.shape[1]
        if p * K > _LARGEST_FORMED_ORDER or (K > 1 and n * p * K * K > _LARGEST_TEMPORARY):
            return None
        if K == 1 and p >= _LEAST_ORDER_FOR_STRIPS:
            return self._by_strips(curvature)
        # How η moves with each coefficient, one to a lane.
        moves = self.rows[:, None, :, None] * jnp.eye(K, dtype=self.rows.dtype)[None, :, None]
        return self.transposed_times(curvature.times(moves.reshape(n, K, p * K))).reshape(p * K, -1)

    def _by_strips(self, curvature: Curvature) -> Array:
        p = self.rows.shape[1]
        edges = [(p * i // _N_STRIPS, p * (i + 1) // _N_STRIPS) for i in range(_N_STRIPS)]
        strips = [
            _product(self.columns[:, a:], curvature.times(self.rows[:, None, a:b]))[:, 0]
            for a, b in edges
        ]
        lower = jnp.concatenate([jnp.pad(s, ((p - len(s), 0), (0, 0))) for s in strips], axis=1)
        return mirror(lower.T)


def as_dense(rows: Array) -> Dense:
    """Store a design both ways."""
    return Dense(rows=rows, columns=lax.optimization_barrier(row_blocks(rows, _BLOCK_ROWS).mT))


@result
class Narrowed:
    """A wide design, and a copy of its columns `ids`, which serves if it `has_all` that count."""

    whole: Dense
    part: Dense
    ids: Array
    has_all: Array

    def times(self, coef: Array) -> Array:
        """Xβ."""
        return lax.cond(
            self.has_all, lambda coef: self.part.times(pick(coef, self.ids)), self.whole.times, coef
        )

    def transposed_times(self, by_row: Array) -> Array:
        """Xᵀr, in the columns that count."""

        def in_part(by_row: Array) -> Array:
            zeros = jnp.zeros((self.whole.rows.shape[1], *by_row.shape[1:]), by_row.dtype)
            return zeros.at[self.ids].set(self.part.transposed_times(by_row))

        return lax.cond(self.has_all, in_part, self.whole.transposed_times, by_row)


def narrowed(design: Dense, entries: Array, size: int) -> Narrowed:
    """A design that is right in the columns of the true `entries`, and quick up to `size` such."""
    counts = entries.any(axis=(1, 2))
    _, ids = lax.top_k(counts.astype(jnp.float32), size)
    part = design.take(ids, counts[ids])
    return Narrowed(whole=design, part=part, ids=ids, has_all=counts.sum() <= size)


def _product(columns: Array, by_row: Array) -> Array:
    blocks = row_blocks(by_row.reshape(len(by_row), -1), _BLOCK_ROWS)
    return block_product(columns, blocks).reshape(-1, *by_row.shape[1:])


@result
class Sparse:
    """The matrix (stored − 1·centreᵀ)·diag(factor). The intercept's column has centre −1.

    Attributes:
        stored: The entries that are not zero.
        centre: What is subtracted from each column, shape (p, 1, 1).
        factor: What each column is then multiplied by, shape (p, 1, 1).
    """

    stored: SparseMatrix
    centre: Array
    factor: Array

    def times(self, coef: Array) -> Array:
        """Xβ."""
        scaled = coef * self.factor
        return self.stored.times(scaled) - multiply(self.centre.reshape(1, -1), scaled)

    def transposed_times(self, by_row: Array) -> Array:
        """Xᵀr."""
        return (self.stored.transposed_times(by_row) - self.centre * row_sum(by_row)) * self.factor

    def size_by_row(self, coef: Array) -> Array:
        """The size of the terms of Xβ."""
        scaled = jnp.abs(coef) * self.factor
        of_centres = multiply(jnp.abs(self.centre).reshape(1, -1), scaled)
        return self.stored.times(scaled, magnitudes=True) + of_centres

    def size_by_column(self, by_row: Array, power: int) -> Array:
        """The size of the terms of Xᵀr, with the entries of X raised to `power`."""
        of_entries = self.stored.transposed_times(jnp.abs(by_row), power)
        of_centre = jnp.abs(self.centre) ** power * row_sum(jnp.abs(by_row))
        return (of_entries + of_centre) * self.factor**power

    def only(self, entries: Array) -> "Sparse":
        """A design that is right in the columns of the non-zero `entries`, and skips the others."""
        p = len(entries)
        ids = jnp.where(entries.any(axis=(1, 2)), jnp.arange(p, dtype=jnp.int32), p)
        return replace(self, stored=self.stored.take(ids))

    def take(self, ids: Array, wanted: Array) -> "Sparse":
        """The columns `ids`, with zeros in place of those that are not `wanted`."""
        ids = jnp.where(wanted, ids, len(self.centre))
        centre, factor = pick(self.centre, ids), pick(self.factor, ids)
        return replace(self, stored=self.stored.take(ids), centre=centre, factor=factor)

    def hessian(self, curvature: Curvature) -> None:
        """It would be dense, so it is never formed."""


Design = Dense | Sparse
