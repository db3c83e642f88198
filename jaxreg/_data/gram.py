"""Positive semidefinite matrices G, held whole or as the rows whose products make them."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.linalg import block_diag

from jaxreg._core.bands import sum_over_bands
from jaxreg._core.factorisations import cholesky, cholesky_solve, inverse_transpose
from jaxreg._core.linalg import mirror, nonzero_or_one
from jaxreg._core.results import result, static
from jaxreg._core.sums import block_product, row_blocks, row_product

Inverse = Callable[[Array], Array]

# From this order on, forming only G's upper triangle repays the longer program.
_LARGE_ORDER = 400
# Six strips cover the triangle with 7/12 of the square's products.
_N_STRIPS = 6
# Below this order a Cholesky factorisation is too quick to be worth compiling in several sizes.
_LEAST_BUCKETED = 128
# A matrix that was rounded to float32, or printed to six digits, can be this far from semidefinite.
_ROUNDING_OF_A_GRAM = 1e-4


class Factorisation(NamedTuple):
    """G + diag(shift), factorised on some active variables.

    Attributes:
        solve: Applies its inverse to the active entries, and the identity to the others.
        least_eigenvalue: Computes a lower bound on its eigenvalues, after scaling to a unit
            diagonal; 0 if none is known.
    """

    solve: Inverse
    least_eigenvalue: Callable[[], Array]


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
        return self.eigenvalues_exceed(-_ROUNDING_OF_A_GRAM)

    def eigenvalues_exceed(self, least: float) -> Array:
        """Whether those of G do, once it is scaled to a unit diagonal and rid of all-zero rows."""
        diagonal = self.diagonal()
        # A zero on the diagonal stays, and so fails, unless its whole row is zero.
        shift = jnp.where(self.matrix.any(axis=0), -least * diagonal, 1)
        return jnp.isfinite(cholesky(self.matrix + jnp.diag(shift))[-1, -1])

    def inverse_on(self, active: Array, shift: Array) -> Inverse:
        """Solve with G + diag(shift) on the active entries, and with the identity elsewhere."""
        return self.factorise_on(active, shift).solve

    def factorise_on(self, active: Array, shift: Array, *, few: bool = False) -> Factorisation:
        """Factorise the active block of G + diag(shift). `few` matters only to `Rows`."""
        root = _masked_cholesky(self.matrix, active, shift)
        return Factorisation(lambda rhs: cholesky_solve(root, rhs), lambda: _least_eigenvalue(root))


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
        return row_product(self.share, self.matrix**2)

    def times(self, coef: Array) -> Array:
        """G applied to the last axis of `coef`."""
        fitted = jnp.einsum("...p,np->...n", coef, self.matrix)
        weighted = fitted * jnp.broadcast_to(self.share, fitted.shape)
        return row_product(jnp.moveaxis(weighted, -1, 0), self.matrix)

    def columns(self, ids: Array) -> Array:
        """Some columns of √share · X, as rows."""
        return jnp.take(self.matrix, ids, axis=1, mode="clip").T * jnp.sqrt(self.share)[None]

    def to_gram(self, unit: Array) -> Gram:
        """G for the columns of X over `unit`, shape (p,), without a scaled copy of X."""
        X, p = self.matrix, self.matrix.shape[1]
        # Strips of the upper triangle halve the work.
        n_strips = 1 if p < _LARGE_ORDER else _N_STRIPS
        edges = [(p * i // n_strips, p * (i + 1) // n_strips) for i in range(n_strips)]

        def strips_of(X: Array, share: Array, unit: Array) -> list[Array]:
            # On a CPU, XLA multiplies up to three times faster by a left factor that is stored
            # transposed, and transposes quickest when it does nothing else.
            columns = lax.optimization_barrier(row_blocks(X).mT)
            scaled = row_blocks(X / unit[None] * share[:, None])
            return [block_product(columns[:, a:b], scaled[..., a:]) for a, b in edges]

        strips = sum_over_bands(strips_of, X, self.share, unit)
        padded = [jnp.pad(strip, ((0, 0), (p - strip.shape[1], 0))) for strip in strips]
        gram = jnp.concatenate(padded) / unit[:, None]
        return Gram(matrix=gram if n_strips == 1 else mirror(gram))

    def inverse_on(self, active: Array, shift: Array) -> Inverse:
        """Solve with G + diag(shift) on the active entries, and with the identity elsewhere."""
        return self.factorise_on(active, shift).solve

    def factorise_on(self, active: Array, shift: Array, *, few: bool = False) -> Factorisation:
        """Factorise the active block of G + diag(shift), through a matrix of order about n.

        That is the block itself if it fits, or else its Woodbury form, which needs a positive
        shift. `few` promises at most `max_active` + 1 active variables, as in a lasso, and gives
        a much shorter program.
        """
        n, p = self.matrix.shape
        if few:
            ids = _positions(active, self.max_active + 1)
            root = self._root_of_block(ids, shift)
            return Factorisation(
                functools.partial(_solve_at, root, ids), lambda: _least_eigenvalue(root)
            )
        count = active.sum(dtype=jnp.int32)
        ids = _positions(active, -(-p // n) * n)
        inverse_shift = jnp.where(active, 1 / nonzero_or_one(shift), 0)
        root_share = jnp.sqrt(self.share)

        def active_block(size: int) -> Array:
            root = self._root_of_block(ids[:size], shift)
            return block_diag(root, jnp.eye(n - size, dtype=root.dtype))

        def add_columns(i: Array, total: Array) -> Array:
            chunk = lax.dynamic_slice_in_dim(ids, i * n, n)
            scaled = jnp.take(self.matrix, chunk, axis=1, mode="clip") * root_share[:, None]
            scaled *= jnp.sqrt(inverse_shift.at[chunk].get(mode="fill", fill_value=0))[None]
            return total + scaled @ scaled.T

        def woodbury_block() -> Array:
            total = lax.fori_loop(0, -(-count // n), add_columns, jnp.eye(n, dtype=shift.dtype))
            return cholesky(total)

        # A small support need not pay for a block of full size.
        sizes = [n] if n < _LEAST_BUCKETED else [n // 4, n // 2, 3 * n // 4, n]
        blocks = [functools.partial(active_block, size) for size in sizes]
        bucket = (count > jnp.asarray(sizes, jnp.int32)).sum(dtype=jnp.int32)
        root = lax.switch(bucket, [*blocks, woodbury_block])

        def by_woodbury(rhs: Array) -> Array:
            solved = cholesky_solve(root, root_share * (self.matrix @ (inverse_shift * rhs)))
            explained = (root_share * solved) @ self.matrix
            return jnp.where(active, inverse_shift * (rhs - explained), rhs)

        directly = functools.partial(_solve_at, root, ids[:n])
        return Factorisation(
            lambda rhs: lax.cond(count <= n, directly, by_woodbury, rhs),
            lambda: jnp.where(count <= n, _least_eigenvalue(root), 0),
        )

    def _root_of_block(self, ids: Array, shift: Array) -> Array:
        """The Cholesky factor of G + diag(shift) at `ids`, of which any out of range are unused."""
        columns, used = self.columns(ids), ids < len(shift)
        return _masked_cholesky(columns @ columns.T, used, shift.at[ids].get(mode="clip"))


Quadratic = Gram | Rows


def cheapest_form(rows: Rows) -> Quadratic:
    """Form G unless it would be larger than the rows themselves."""
    n, p = rows.matrix.shape
    return rows if p > n else rows.to_gram(jnp.ones_like(rows.matrix[0]))


def _solve_at(root: Array, ids: Array, rhs: Array) -> Array:
    solved = cholesky_solve(root, rhs.at[ids].get(mode="fill", fill_value=0))
    return rhs.at[ids].set(solved, mode="drop")


def _least_eigenvalue(root: Array) -> Array:
    """One over the trace of the inverse of LLᵀ, scaled to a unit diagonal, is at most that."""
    diagonal = (root**2).sum(axis=1, keepdims=True)
    return 1 / (diagonal * inverse_transpose(root) ** 2).sum()


def _masked_cholesky(matrix: Array, active: Array, shift: Array) -> Array:
    block = jnp.where(active[:, None] & active[None], matrix, 0)
    padded = block + jnp.diag(jnp.where(active, shift, 1))
    return cholesky(padded)


def _positions(mask: Array, size: int) -> Array:
    """The indices at which `mask` holds, in order, padded with an index out of range."""
    p = len(mask)
    if size < p:  # A quarter as many kernels, but for all p it would be a slow sort.
        holds, ids = lax.top_k(mask.astype(jnp.float32), size)
        return jnp.where(holds > 0, ids, p)
    slot = jnp.where(mask, jnp.cumsum(mask, dtype=jnp.int32) - 1, size)
    return jnp.full(size, p, jnp.int32).at[slot].set(jnp.arange(p, dtype=jnp.int32), mode="drop")
