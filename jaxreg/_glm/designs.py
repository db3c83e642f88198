"""Products with the centred and scaled columns of X, dense or sparse, and with their Hessians."""

from dataclasses import replace

import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.derivatives import finite_or_zero
from jaxreg._core.linalg import mirror, nonzero_or_one, safe_sqrt
from jaxreg._core.results import result
from jaxreg._data.design import _FILL_VALUE_RATIO
from jaxreg._data.sparse import SparseMatrix
from jaxreg._glm.lanes import diagonal_of, multiply, pick

# Past this order, or this many entries in a temporary array, a Hessian is applied but not formed.
_LARGEST_FORMED_ORDER = 2048
_LARGEST_TEMPORARY = 2**26
# From this many columns on, skipping the lower triangle repays the extra kernels.
_LEAST_ORDER_FOR_STRIPS = 256
_N_STRIPS = 3


@result
class Dense:
    """X and Xᵀ. Both are stored, since XLA:CPU is slow on a transposed left factor."""

    rows: Array
    columns: Array

    def times(self, coef: Array) -> Array:
        """Xβ."""
        return multiply(self.rows, coef)

    def only(self, entries: Array) -> "Dense":
        """A design that is right in the columns of the non-zero `entries`: here, in all."""
        return self

    def transposed_times(self, by_row: Array) -> Array:
        """Xᵀr."""
        return multiply(self.columns, by_row)

    def take(self, ids: Array, wanted: Array) -> "Dense":
        """The columns `ids`. Those that are not `wanted` cost nothing more, so they stay."""
        columns = pick(self.columns, ids)
        return Dense(rows=lax.optimization_barrier(columns.T), columns=columns)

    def hessian(self, curvature: Array) -> tuple[Array | None, Array]:
        """XᵀWX, if it is worth forming, and its diagonal (p, K, 1), for W of shape (n, K, K)."""
        (n, p), K = self.rows.shape, curvature.shape[-1]
        if p * K > _LARGEST_FORMED_ORDER or (K > 1 and n * p * K * K > _LARGEST_TEMPORARY):
            return None, multiply(self.columns**2, _row_diagonals(curvature))
        if K == 1 and p >= _LEAST_ORDER_FOR_STRIPS:
            matrix = self._by_strips(curvature[:, 0])
        else:
            blocks = multiply(self.columns, self.rows[:, :, None, None] * curvature[:, None])
            matrix = blocks.transpose(0, 2, 1, 3).reshape(p * K, p * K)
        return matrix, diagonal_of(matrix).reshape(p, K, 1)

    def _by_strips(self, curvature: Array) -> Array:
        p = len(self.columns)
        edges = [(p * i // _N_STRIPS, p * (i + 1) // _N_STRIPS) for i in range(_N_STRIPS)]
        strips = [self.columns[a:] @ (self.rows[:, a:b] * curvature) for a, b in edges]
        lower = jnp.concatenate([jnp.pad(s, ((p - len(s), 0), (0, 0))) for s in strips], axis=1)
        return mirror(lower.T)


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

    def only(self, entries: Array) -> "Sparse":
        """A design that is right in the columns of the non-zero `entries`, and skips the others."""
        p = len(entries)
        ids = jnp.where(entries.any(axis=(1, 2)), jnp.arange(p, dtype=jnp.int32), p)
        return replace(self, stored=self.stored.take(ids))

    def transposed_times(self, by_row: Array) -> Array:
        """Xᵀr."""
        total = multiply(jnp.ones((1, len(by_row)), by_row.dtype), by_row)
        return (self.stored.transposed_times(by_row) - self.centre * total) * self.factor

    def take(self, ids: Array, wanted: Array) -> "Sparse":
        """The columns `ids`, with zeros in place of those that are not `wanted`."""
        ids = jnp.where(wanted, ids, len(self.centre))
        centre, factor = pick(self.centre, ids), pick(self.factor, ids)
        return replace(self, stored=self.stored.take(ids), centre=centre, factor=factor)

    def hessian(self, curvature: Array) -> tuple[None, Array]:
        """No matrix, and a diagonal that is good enough to precondition with."""
        weights = _row_diagonals(curvature)
        squares = self.stored.transposed_times(weights, power=2)
        total = weights.sum(axis=0, keepdims=True)
        # Where the mean outweighs the spread the sum would cancel. Columns have unit spread.
        mostly_mean = jnp.abs(self.centre * self.factor) > 1
        return None, jnp.where(
            mostly_mean, total, (squares + self.centre**2 * total) * self.factor**2
        )


Design = Dense | Sparse


def _row_diagonals(curvature: Array) -> Array:
    return jnp.diagonal(curvature, axis1=1, axis2=2)[..., None]


def dense_design(centred: Array, factor: Array) -> Dense:
    """Put a column of ones before the others, and multiply each column by its factor."""
    rows = jnp.pad(centred, ((0, 0), (1, 0)), constant_values=1) * factor[None]
    return Dense(rows=rows, columns=lax.optimization_barrier(rows.T))


def centre_sparse(X: SparseMatrix, weights: Array, intercept: bool) -> tuple[Sparse, Array, Array]:
    """The centred design with an intercept's column, and the means and spreads of X's columns.

    `weights` sum to one. A constant column has a spread of exactly zero.
    """
    # A jitted function closes over X, and XLA would work through its entries while compiling.
    X = lax.optimization_barrier(X)
    n, p = X.shape
    n_kept = (weights > 0).sum(dtype=jnp.int32)

    def column_sum(by_entry: Array) -> Array:
        return jnp.zeros(p, by_entry.dtype).at[X.columns].add(by_entry.sum(1, by_entry.dtype))

    # In units of its largest entry, a column's squares cannot overflow.
    given = finite_or_zero(X.values)
    kept = jnp.where(weights[X.rows] > 0, given, 0)
    largest = jnp.zeros(p, kept.dtype).at[X.columns].max(jnp.abs(kept).max(axis=1))
    unit = nonzero_or_one(largest)
    entry_unit = unit[X.columns][:, None]
    # A deleted row's entries matter only to the derivative in its weight, unless they are codes.
    values = jnp.where(jnp.abs(given) / _FILL_VALUE_RATIO <= entry_unit, given, 0) / entry_unit
    entry_weights = jnp.where(values != 0, weights[X.rows], 0)
    mean = column_sum(entry_weights * values) if intercept else jnp.zeros_like(unit)
    is_full = column_sum((kept != 0).astype(jnp.int32)) == n_kept
    weight_of_zeros = 1 - column_sum(entry_weights)
    weight_of_zeros -= jnp.where(is_full, lax.stop_gradient(weight_of_zeros), 0)  # Its rounding.
    deviations = values - mean[X.columns][:, None]
    variance = column_sum(entry_weights * deviations**2) + weight_of_zeros * mean**2
    if intercept:
        # In a constant column, every kept entry is as large as the largest, and of one sign.
        signs = jnp.where(jnp.abs(kept) == entry_unit, jnp.sign(kept), 0).astype(jnp.int32)
        variance = jnp.where(jnp.abs(column_sum(signs)) == n_kept, 0, variance)
    design = Sparse(
        stored=replace(X, values=values, columns=X.columns + 1, shape=(n, p + 1)),
        centre=jnp.pad(mean, (1, 0), constant_values=-1)[:, None, None],
        factor=jnp.pad(unit, (1, 0), constant_values=1)[:, None, None],
    )
    return design, mean * unit, safe_sqrt(variance) * unit
