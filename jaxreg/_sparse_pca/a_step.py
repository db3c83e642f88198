"""The A-step of sparse PCA: the orthonormal targets nearest to BS. Components are rows here.

This is the reduced-rank Procrustes rotation of Zou, Hastie and Tibshirani (2006), theorem 4. Row j
of BS is about as long as component j's variance, so rows can differ by many orders of magnitude.
That rules out the eigenvectors of their k × k Gram matrix, which would square the spread.
"""

import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.derivatives import finite_or_zero
from jaxreg._core.factorisations import svd
from jaxreg._core.linalg import epsilon, nonzero_or_one
from jaxreg._core.loops import unless
from jaxreg._core.platforms import by_platform
from jaxreg._data.gram import Quadratic

# A singular value within this many rounding units of the rows that it mixes is zero.
_NULL_ULPS = 16


def a_step(cov: Quadratic, A: Array, B: Array, keep_empty: bool = True) -> Array:
    """The polar factor of BS: the orthonormal rows nearest to it.

    Where rows are zero or dependent, an SVD picks the missing directions arbitrarily. With
    `keep_empty` they come from the old targets instead, made orthogonal to the rest.
    """
    if not keep_empty:
        return _polar(cov.times(B))
    left, values, right = _thin_svd(cov.times(B))
    n_nonempty = ((B * B).sum(axis=1) > 0).sum(dtype=jnp.int32)
    # Judged against the rows that it mixes, so that a component of small variance is not lost.
    mixed = (jnp.abs(right) * values[:, None]).sum(axis=0, keepdims=True)
    rounding = _NULL_ULPS * epsilon(values) * (jnp.abs(right) * mixed).sum(axis=1)
    genuine = (jnp.arange(len(B), dtype=jnp.int32) < n_nonempty) & (values > rounding)
    moved = jnp.where(genuine[None], right.T, 0) @ left.T

    def completed() -> Array:
        spare = jnp.where(genuine[None], 0, right.T) @ right @ A
        return _polar(moved + spare - spare @ moved.T @ moved)

    return unless(genuine.all(), completed, moved)


def reorthonormalised(rows: Array) -> Array:
    """The polar factor of rows that are nearly orthonormal, by two Newton–Schulz steps.

    Each step squares the distance of their Gram matrix from the identity, if that is below 1.
    """
    for _ in range(2):
        rows = 1.5 * rows - 0.5 * (rows @ rows.T) @ rows
    return rows


def svd_by_reflections(rows: Array) -> tuple[Array, Array, Array]:
    """`svd(rows.T)`, with a factorisation of only a k × k triangle.

    Householder's reflections reduce the rows to that triangle (Golub and Van Loan, "Matrix
    Computations", section 5.2). Written as products, they take all the lanes of a vmap at once.
    """
    k, p = rows.shape
    place = jnp.arange(p, dtype=jnp.int32)

    def reflected(rows: Array, normal: Array) -> Array:
        return rows - 2 * (rows @ normal)[:, None] * normal[None]

    def clear_row(rows: Array, j: Array) -> tuple[Array, Array]:
        tail = jnp.where(place >= j, rows[j], 0)
        tail /= nonzero_or_one(jnp.abs(tail).max())  # Its squares could overflow.
        normal = tail + jnp.where(place == j, jnp.copysign(jnp.linalg.norm(tail), tail[j]), 0)
        normal /= nonzero_or_one(jnp.linalg.norm(normal))
        return reflected(rows, normal), normal

    reduced, normals = lax.scan(clear_row, rows, jnp.arange(k, dtype=jnp.int32))
    left, values, right = svd(jnp.triu(reduced[:, :k].T))
    left, _ = lax.scan(
        lambda rows, normal: (reflected(rows, normal), None),
        jnp.pad(left.T, ((0, 0), (0, p - k))),
        normals,
        reverse=True,
    )
    return left.T, values, right


def _thin_svd(rows: Array) -> tuple[Array, Array, Array]:
    """The SVD of the rows' transpose, by a route that never loops over lanes on the host."""
    return by_platform(
        finite_or_zero(rows), cpu=lambda rows: svd(rows.T), accelerator=svd_by_reflections
    )


def _polar(rows: Array) -> Array:
    left, _, right = _thin_svd(rows)
    return right.T @ left.T
