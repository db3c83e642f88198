"""Positive semidefinite matrices G, held whole or as the rows whose products make them."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.linalg import cho_solve

from jaxreg._core.linalg import nonzero_or_one
from jaxreg._core.results import result, static

Inverse = Callable[[Array], Array]


@result
class Gram:
    """G as a symmetric (p, p) matrix."""

    matrix: Array

    @property
    def max_active(self) -> int:
        """The most non-zeros that a lasso path needs room for."""
        return self.matrix.shape[-1]

    def diagonal(self) -> Array:
        """The diagonal of G."""
        return jnp.diagonal(self.matrix)

    def times(self, coef: Array) -> Array:
        """G applied to the last axis of `coef`."""
        return jnp.einsum("...j,ij->...i", coef, self.matrix)

    def is_semidefinite(self) -> Array:
        """Whether G has no negative eigenvalue beyond what single-precision rounding explains."""
        diagonal = self.diagonal()
        lifted = self.matrix + jnp.diag(jnp.where(diagonal > 0, 1e-4 * diagonal, 1))
        return jnp.isfinite(jnp.linalg.cholesky(lifted, symmetrize_input=False)[-1, -1])

    def inverse_on(self, active: Array, shift: Array) -> Inverse:
        """Solve with G + diag(shift) on the active entries, and with the identity elsewhere."""
        factor = _masked_cholesky(self.matrix, active, shift)
        return lambda rhs: cho_solve((factor, True), rhs)


@result
class Rows:
    """G = Xᵀ diag(share) X, which is never formed.

    Attributes:
        matrix: X, shape (n, p).
        share: Row weights, shape (n,).
        max_active: The most non-zeros that a lasso path needs room for.
    """

    matrix: Array
    share: Array
    max_active: int = static()

    def diagonal(self) -> Array:
        """The diagonal of G."""
        return (self.share[:, None] * self.matrix**2).sum(axis=0)

    def times(self, coef: Array) -> Array:
        """G applied to the last axis of `coef`."""
        fitted = jnp.einsum("...p,np->...n", coef, self.matrix)
        return (fitted * jnp.broadcast_to(self.share, fitted.shape)) @ self.matrix

    def columns(self, ids: Array) -> Array:
        """Some columns of √share · X, as rows."""
        return jnp.take(self.matrix, ids, axis=1, mode="clip").T * jnp.sqrt(self.share)[None]

    def to_gram(self) -> Gram:
        """G itself."""
        weighted = self.matrix * self.share[:, None]
        # On a CPU, XLA multiplies nearly three times faster when the left factor is not transposed.
        return Gram(matrix=lax.optimization_barrier(weighted.T) @ self.matrix)

    def inverse_on(self, active: Array, shift: Array) -> Inverse:
        """Solve with G + diag(shift) on the active entries, and with the identity elsewhere.

        Either way the system is n × n: the active block itself if it fits, else its Woodbury
        form, which needs a positive shift.
        """
        n, p = self.matrix.shape
        count = active.sum(dtype=jnp.int32)
        ids = _positions(active, -(-p // n) * n)
        first, used = ids[:n], jnp.arange(n, dtype=jnp.int32) < count
        reach = jnp.where(active, 1 / nonzero_or_one(shift), 0)
        root = jnp.sqrt(self.share)

        def active_block() -> Array:
            columns = self.columns(first)
            return _masked_cholesky(columns @ columns.T, used, shift.at[first].get(mode="clip"))

        def add_columns(i: Array, total: Array) -> Array:
            chunk = lax.dynamic_slice_in_dim(ids, i * n, n)
            scaled = jnp.take(self.matrix, chunk, axis=1, mode="clip") * root[:, None]
            scaled *= jnp.sqrt(reach.at[chunk].get(mode="fill", fill_value=0))[None]
            return total + scaled @ scaled.T

        def woodbury_block() -> Array:
            total = lax.fori_loop(0, -(-count // n), add_columns, jnp.eye(n, dtype=shift.dtype))
            return jnp.linalg.cholesky(total, symmetrize_input=False)

        factor = lax.cond(count <= n, active_block, woodbury_block)

        def directly(rhs: Array) -> Array:
            solved = cho_solve((factor, True), rhs.at[first].get(mode="fill", fill_value=0))
            return rhs.at[first].set(solved, mode="drop")

        def by_woodbury(rhs: Array) -> Array:
            solved = cho_solve((factor, True), root * (self.matrix @ (reach * rhs)))
            return jnp.where(active, reach * (rhs - (root * solved) @ self.matrix), rhs)

        return lambda rhs: lax.cond(count <= n, directly, by_woodbury, rhs)


Quadratic = Gram | Rows


def cheapest_form(rows: Rows) -> Quadratic:
    """Form G unless it would be larger than the rows themselves."""
    n, p = rows.matrix.shape
    return rows if p > n else rows.to_gram()


def _masked_cholesky(matrix: Array, active: Array, shift: Array) -> Array:
    block = jnp.where(active[:, None] & active[None], matrix, 0)
    padded = block + jnp.diag(jnp.where(active, shift, 1))
    return jnp.linalg.cholesky(padded, symmetrize_input=False)


def _positions(mask: Array, size: int) -> Array:
    """The indices at which `mask` holds, in order, padded with an index out of range."""
    p = len(mask)
    slot = jnp.where(mask, jnp.cumsum(mask, dtype=jnp.int32) - 1, size)
    return jnp.full(size, p, jnp.int32).at[slot].set(jnp.arange(p, dtype=jnp.int32), mode="drop")
