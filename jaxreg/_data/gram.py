"""Positive semidefinite matrices G, held whole or as the rows whose products make them."""

import functools
from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.linalg import block_diag

from jaxreg._core.factorisations import (
    cholesky,
    cholesky_solve,
)
from jaxreg._core.linalg import mirror, nonzero_or_one
from jaxreg._core.loops import overlapping_block
from jaxreg._core.results import result, static

Inverse = Callable[[Array], Array]

_LARGE_ORDER = 400
_N_STRIPS = 6
_BAND_ROWS = 500
_LEAST_BUCKETED = 128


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
        return jnp.isfinite(cholesky(lifted)[-1, -1])

    def inverse_on(self, active: Array, shift: Array) -> Inverse:
        """Solve with G + diag(shift) on the active entries, and with the identity elsewhere."""
        factor = _masked_cholesky(self.matrix, active, shift)
        return lambda rhs: cholesky_solve(factor, rhs)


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
        return self.share @ self.matrix**2

    def times(self, coef: Array) -> Array:
        """G applied to the last axis of `coef`."""
        fitted = jnp.einsum("...p,np->...n", coef, self.matrix)
        return (fitted * jnp.broadcast_to(self.share, fitted.shape)) @ self.matrix

    def columns(self, ids: Array) -> Array:
        """Some columns of √share · X, as rows."""
        return jnp.take(self.matrix, ids, axis=1, mode="clip").T * jnp.sqrt(self.share)[None]

    def to_gram(self, unit: Array) -> Gram:
        """G for the columns of X over `unit`, shape (p,), without a scaled copy of X."""
        n, p = self.matrix.shape
        if p < _LARGE_ORDER:
            products = _product(self.matrix, self.share, unit, self.matrix)
            return Gram(matrix=products / unit[None])
        # Strips of the upper triangle halve the work, and bands of rows keep it in the cache.
        edges = [(p * i // _N_STRIPS, p * (i + 1) // _N_STRIPS) for i in range(_N_STRIPS)]
        n_bands = -(-n // _BAND_ROWS)
        height = -(-n // n_bands)

        def add_band(i: Array, strips: list[Array]) -> list[Array]:
            start, unseen = overlapping_block(i, height, n)
            X, share = (
                lax.dynamic_slice_in_dim(x, start, height) for x in (self.matrix, self.share)
            )
            share = jnp.where(unseen, share, 0)
            products = (_product(X[:, a:b], share, unit[a:b], X[:, a:]) for a, b in edges)
            return [strip + product for strip, product in zip(strips, products, strict=True)]

        blank = [jnp.zeros((b - a, p - a), self.matrix.dtype) for a, b in edges]
        strips = lax.fori_loop(0, n_bands, add_band, blank)
        padded = [jnp.pad(strip, ((0, 0), (p - strip.shape[1], 0))) for strip in strips]
        return Gram(matrix=mirror(jnp.concatenate(padded) / unit[None]))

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

        def active_block(size: int) -> Array:
            columns, shifts = self.columns(first[:size]), shift.at[first[:size]].get(mode="clip")
            factor = _masked_cholesky(columns @ columns.T, used[:size], shifts)
            return block_diag(factor, jnp.eye(n - size, dtype=factor.dtype))

        def add_columns(i: Array, total: Array) -> Array:
            chunk = lax.dynamic_slice_in_dim(ids, i * n, n)
            scaled = jnp.take(self.matrix, chunk, axis=1, mode="clip") * root[:, None]
            scaled *= jnp.sqrt(reach.at[chunk].get(mode="fill", fill_value=0))[None]
            return total + scaled @ scaled.T

        def woodbury_block() -> Array:
            total = lax.fori_loop(0, -(-count // n), add_columns, jnp.eye(n, dtype=shift.dtype))
            return cholesky(total)

        # A small support need not pay for a block of full size.
        sizes = [n] if n < _LEAST_BUCKETED else [n // 4, n // 2, 3 * n // 4, n]
        blocks = [functools.partial(active_block, size) for size in sizes]
        bucket = (count > jnp.asarray(sizes, jnp.int32)).sum(dtype=jnp.int32)
        factor = lax.switch(bucket, [*blocks, woodbury_block])

        def directly(rhs: Array) -> Array:
            solved = cholesky_solve(factor, rhs.at[first].get(mode="fill", fill_value=0))
            return rhs.at[first].set(solved, mode="drop")

        def by_woodbury(rhs: Array) -> Array:
            solved = cholesky_solve(factor, root * (self.matrix @ (reach * rhs)))
            return jnp.where(active, reach * (rhs - (root * solved) @ self.matrix), rhs)

        return lambda rhs: lax.cond(count <= n, directly, by_woodbury, rhs)


Quadratic = Gram | Rows


def cheapest_form(rows: Rows) -> Quadratic:
    """Form G unless it would be larger than the rows themselves."""
    n, p = rows.matrix.shape
    return rows if p > n else rows.to_gram(jnp.ones_like(rows.matrix[0]))


def _product(left: Array, share: Array, unit: Array, right: Array) -> Array:
    # On a CPU, XLA multiplies up to three times faster when the left factor is not transposed.
    return lax.optimization_barrier((left / unit[None] * share[:, None]).T) @ right


def _masked_cholesky(matrix: Array, active: Array, shift: Array) -> Array:
    block = jnp.where(active[:, None] & active[None], matrix, 0)
    padded = block + jnp.diag(jnp.where(active, shift, 1))
    return cholesky(padded)


def _positions(mask: Array, size: int) -> Array:
    """The indices at which `mask` holds, in order, padded with an index out of range."""
    p = len(mask)
    slot = jnp.where(mask, jnp.cumsum(mask, dtype=jnp.int32) - 1, size)
    return jnp.full(size, p, jnp.int32).at[slot].set(jnp.arange(p, dtype=jnp.int32), mode="drop")
