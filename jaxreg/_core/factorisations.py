"""Every factorisation and triangular solve in jaxreg, for one matrix at a time. Use vmap for more.

Up to version 0.11.0, jaxlib shares a batch of matrices among the threads of the pool that the
program itself runs on, and waits for them. When all the threads wait, the program hangs; on a host
with very many cores the same code can corrupt the heap. On those versions a vmap over any function
here becomes a loop on the CPU. A vmap rule hides JAX's own derivatives, so they are restated here
(Giles, 2008, "An extended collection of matrix derivative results").
"""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import jaxlib.version
from jax import Array, lax
from jax.extend.core import Jaxpr, Primitive

from jaxreg._core.batching import in_turn_on_cpu
from jaxreg._core.derivatives import again
from jaxreg._core.linalg import nonzero_or_one
from jaxreg._core.platforms import by_platform, precise
from jaxreg._core.tracing import programs_in

T = TypeVar("T")

BATCHES_CAN_HANG = jaxlib.version.__version_info__ <= (0, 11, 0)


def _unbatched(function: Callable[..., T]) -> Callable[..., T]:
    return in_turn_on_cpu(function) if BATCHES_CAN_HANG else function


def could_hang_in_a_batch(program: Jaxpr) -> bool:
    """Whether a user's program calls LAPACK other than through the functions here."""
    routines = [value for value in vars(lax.linalg).values() if isinstance(value, Primitive)]
    return BATCHES_CAN_HANG and any(
        step.primitive in routines or any(map(could_hang_in_a_batch, programs_in(step, "cpu")))
        for step in program.eqns
        if step.primitive.name != "custom_vmap_call"
    )


@jax.custom_jvp
def cholesky(matrix: Array) -> Array:
    """L with LLᵀ = matrix, from its lower triangle alone; NaN unless it is positive definite."""
    return _unbatched(functools.partial(lax.linalg.cholesky, symmetrize_input=False))(matrix)


@cholesky.defjvp
@precise
def _cholesky_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    root = again(cholesky)(*primals)
    lower = jnp.tril(tangents[0])
    whitened = solve_lower(root, solve_lower(root, lower + jnp.tril(lower, -1).T).T)
    return root, root @ ((jnp.tril(whitened) + jnp.tril(whitened, -1)) / 2)


def solve_lower(lower: Array, rhs: Array, *, transposed: bool = False) -> Array:
    """Solve Lx = rhs, or Lᵀx = rhs, for a lower triangular L and one column or several."""

    @precise
    def times(x: Array) -> Array:
        return (jnp.tril(lower).T if transposed else jnp.tril(lower)) @ x

    return lax.custom_linear_solve(
        times,
        rhs,
        lambda _, b: _substitute(lower, b, transposed),
        lambda _, b: _substitute(lower, b, not transposed),
    )


def cholesky_solve(root: Array, rhs: Array) -> Array:
    """Solve LLᵀx = rhs, given L."""
    return solve_lower(root, solve_lower(root, rhs), transposed=True)


def inverse_transpose(lower: Array) -> Array:
    """L⁻ᵀ, by the route that is fastest in LAPACK's layout. It has no derivative."""

    def from_the_right(lower: Array) -> Array:
        identity = jnp.eye(len(lower), dtype=lower.dtype)
        return lax.linalg.triangular_solve(lower, identity, lower=True, transpose_a=True)

    return _unbatched(from_the_right)(lower)


def solve(matrix: Array, rhs: Array) -> Array:
    """Solve a square system by Gaussian elimination."""
    eliminate = _unbatched(jnp.linalg.solve)
    return lax.custom_linear_solve(
        precise(lambda x: matrix @ x),
        rhs,
        lambda _, b: eliminate(matrix, b),
        lambda _, b: eliminate(matrix.T, b),
    )


@jax.custom_jvp
def eigh(matrix: Array) -> tuple[Array, Array]:
    """Rising eigenvalues, and eigenvectors as columns, from a symmetric matrix's lower triangle."""
    return _unbatched(lambda a: tuple(jnp.linalg.eigh(a, symmetrize_input=False)))(matrix)


@eigh.defjvp
@precise
def _eigh_jvp(primals: Any, tangents: Any) -> Any:
    values, vectors = again(eigh)(*primals)
    coupling = vectors.T @ tangents[0] @ vectors
    turn = _inverse_gaps(values) * coupling
    return (values, vectors), (jnp.diagonal(coupling), vectors @ turn)


@jax.custom_jvp
def qr(matrix: Array) -> tuple[Array, Array]:
    """The thin decomposition QR. Derivatives need independent columns."""
    Q, R = _unbatched(lambda a: tuple(jnp.linalg.qr(a)))(matrix)
    return Q, R


@qr.defjvp
@precise
def _qr_jvp(primals: Any, tangents: Any) -> Any:
    Q, R = again(qr)(*primals)
    moved = solve_lower(R.T, tangents[0].T).T
    within = Q.T @ moved
    turn = jnp.tril(within, -1) - jnp.tril(within, -1).T
    return (Q, R), (moved + Q @ (turn - within), (within - turn) @ R)


@jax.custom_jvp
def qr_triangle(matrix: Array) -> Array:
    """The R of `qr`, without the cost of Q."""
    # Mode "r" would still put the routine that forms Q into the lowered program.
    reflected, _ = _unbatched(lambda a: tuple(jnp.linalg.qr(a, mode="raw")))(matrix)
    return jnp.triu(reflected.T[: min(matrix.shape)])


@qr_triangle.defjvp
def _qr_triangle_jvp(primals: Any, tangents: Any) -> Any:
    return jax.jvp(lambda matrix: qr(matrix)[1], primals, tangents)


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def svd(matrix: Array, graded: bool = False) -> tuple[Array, Array, Array]:
    """The thin decomposition U diag(d) Vᵀ, as (U, d, Vᵀ).

    `graded` asks a CPU for QR iteration. It is slower, but keeps small singular values accurate
    when the columns are in falling order of size.
    """
    algorithm = lax.linalg.SvdAlgorithm.QR if graded else None

    def by_lapack(matrix: Array) -> tuple[Array, Array, Array]:
        U, d, Vt = lax.linalg.svd(matrix, full_matrices=False, algorithm=algorithm)
        return U, d, Vt

    return by_platform(matrix, cpu=_unbatched(by_lapack), accelerator=_svd_of_triangle)


@svd.defjvp
@precise
def _svd_jvp(graded: bool, primals: Any, tangents: Any) -> Any:
    (U, d, Vt), (moved,) = again(lambda matrix: svd(matrix, graded))(*primals), tangents
    coupling, inverse_gaps = U.T @ moved @ Vt.T, _inverse_gaps(d**2)
    left, right = coupling * d[None], coupling.T * d[None]
    inverse = jnp.where(d > 0, 1 / nonzero_or_one(d), 0)[None]
    moved_U = U @ (inverse_gaps * (left + left.T)) + (moved @ Vt.T - U @ coupling) * inverse
    moved_V = (
        Vt.T @ (inverse_gaps * (right + right.T)) + (moved.T @ U - Vt.T @ coupling.T) * inverse
    )
    return (U, d, Vt), (moved_U, jnp.diagonal(coupling), moved_V.T)


def _svd_of_triangle(matrix: Array) -> tuple[Array, Array, Array]:
    """Take a QR first: asked for a thin SVD, CUDA builds the full square factor of every lane."""
    if matrix.shape[0] < matrix.shape[1]:
        V, d, Ut = _svd_of_triangle(matrix.T)
        return Ut.T, d, V.T
    if matrix.shape[0] > matrix.shape[1]:
        Q, R = jnp.linalg.qr(matrix)
        U, d, Vt = _svd_of_triangle(R)
        return jnp.matmul(Q, U, precision="highest"), d, Vt
    U, d, Vt = lax.linalg.svd(matrix, full_matrices=False)
    return U, d, Vt


def _inverse_gaps(values: Array) -> Array:
    """1/(valuesⱼ − valuesᵢ) at (i, j), and zero on the diagonal."""
    diagonal = jnp.eye(len(values), dtype=bool)
    return jnp.where(diagonal, 0, 1 / jnp.where(diagonal, 1, values[None] - values[:, None]))


def _substitute(lower: Array, rhs: Array, transposed: bool) -> Array:
    def by_lapack(lower: Array, rhs: Array) -> Array:
        columns = rhs.reshape(len(rhs), -1) if rhs.ndim == 1 else rhs
        return lax.linalg.triangular_solve(
            lower, columns, left_side=True, lower=True, transpose_a=transposed
        ).reshape(rhs.shape)

    if not BATCHES_CAN_HANG:
        return by_lapack(lower, rhs)
    substitute = jax.custom_batching.custom_vmap(by_lapack)

    @substitute.def_vmap
    def over_lanes(_: int, batched: list[bool], lower: Array, rhs: Array) -> tuple[Array, bool]:
        if batched[0] or rhs.size == 0:
            axes = [0 if has_lanes else None for has_lanes in batched]
            return jax.vmap(in_turn_on_cpu(by_lapack), axes)(lower, rhs), True
        # Lanes that share their matrix are more columns of one system.
        stacked = jnp.moveaxis(rhs, 0, 1)
        solved = substitute(lower, stacked.reshape(len(stacked), -1))
        return jnp.moveaxis(solved.reshape(stacked.shape), 1, 0), True

    return substitute(lower, rhs)
