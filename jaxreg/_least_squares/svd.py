"""The singular value decomposition of a weighted design, and the rank that it reveals."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.compiling import by_platform, precise
from jaxreg._core.factorisations import eigh, qr_triangle, svd
from jaxreg._core.linalg import epsilon, nonzero_or_one, root_mean_square, safe_sqrt
from jaxreg._core.loops import unless
from jaxreg._core.results import result
from jaxreg._data.design import Design

UNRESOLVED_ADVICE = "rounding hides part of the design; centre and rescale the columns of X"
_LARGE_ORDER = 128


@result
class Factors:
    """√W X = U diag(d) Vᵀ with min(n, p) columns. Nothing here carries a derivative.

    Attributes:
        U: Left singular vectors; zero where d is.
        d: Singular values in falling order; exactly zero beyond the numerical rank.
        V: Right singular vectors. Unless X is wide they are a complete basis.
        spread: Each column's weighted root mean square.
        accuracy: How far the columns of U and V may be from orthonormal.
        max_rank: The number of rows that count, less one for an intercept.
    """

    U: Array
    d: Array
    V: Array
    spread: Array
    accuracy: Array
    max_rank: Array

    @property
    def kept(self) -> Array:
        """Which directions lie within the numerical rank."""
        return self.d > 0

    @property
    def rank(self) -> Array:
        """The numerical rank, as int32."""
        return self.kept.sum(dtype=jnp.int32)


def factorise(design: Design, intercept: bool) -> Factors:
    """Decompose by the Gram matrix where that is accurate, and by a graded SVD elsewhere."""
    design = lax.stop_gradient(design)
    spread = root_mean_square(design.X, design.share)
    unit = nonzero_or_one(spread.max())
    rows = jnp.sqrt(design.share)[:, None] * (design.X / unit)
    max_rank, possible = _possible_rank(design, spread, intercept)

    U, d, V = _by_gram_matrix(rows, possible)
    smallest = jnp.where(possible, d, jnp.inf).min()
    squared_condition = jnp.maximum((d[0] / smallest) ** 2, 1)
    gram_suffices = squared_condition < epsilon(d) ** (-1 / 3)
    U, d, V = unless(gram_suffices, lambda: _by_graded_svd(rows, spread), (U, d, V))

    offset = design.x_mean / design.scale
    kept = possible & _above_rounding(d, V, spread / unit, offset / unit, len(rows))
    return Factors(
        U=jnp.where(kept[None], U, 0),
        d=jnp.where(kept, d, 0) * unit * jnp.sqrt(design.weights.sum()),
        V=jnp.where((spread == 0)[:, None] & kept[None], 0, V),
        spread=spread,
        accuracy=epsilon(d) * (len(d) ** 0.5 + jnp.where(gram_suffices, squared_condition, 1)),
        max_rank=max_rank,
    )


def factorise_scaled(design: Design, spread: Array, intercept: bool) -> tuple[Array, Array, Array]:
    """d, V and `max_rank` of √share X/spread, as in `Factors`; V is zero where d is."""
    design, varies = lax.stop_gradient(design), spread > 0
    scale = nonzero_or_one(spread)
    rows = jnp.sqrt(design.share)[:, None] * (design.X / scale[None])
    _, d, Vt = svd(qr_triangle(rows))
    max_rank, possible = _possible_rank(design, spread, intercept)
    kept = possible & _above_rounding(d, Vt.T, spread / scale, design.x_mean / scale, len(rows))
    return jnp.where(kept, d, 0), jnp.where(varies[:, None] & kept[None], Vt.T, 0), max_rank


def _possible_rank(design: Design, spread: Array, intercept: bool) -> tuple[Array, Array]:
    """The rank that the rows allow, and which singular values rows and columns both allow."""
    max_rank = (design.weights > 0).sum(dtype=jnp.int32) - int(intercept)
    most = jnp.minimum(max_rank, (spread > 0).sum(dtype=jnp.int32))
    return max_rank, jnp.arange(min(design.X.shape), dtype=jnp.int32) < most


def _above_rounding(d: Array, V: Array, spread: Array, offset: Array, n: int) -> Array:
    """Judge each direction against the rounding in the columns that make it up.

    The rank then does not depend on their units. Entries were rounded together with their offset.
    """
    rounding = (4 + n**0.5 + len(V) ** 0.5) * spread + 2 * jnp.where(spread > 0, jnp.abs(offset), 0)
    relative = V * (epsilon(d) * rounding)[:, None] / nonzero_or_one(d)[None]
    return (d > 0) & ((relative * relative).sum(axis=0) < 1)


def _by_gram_matrix(rows: Array, possible: Array) -> tuple[Array, Array, Array]:
    wide = rows.shape[0] < rows.shape[1]
    # Products that contract the last axes of both factors are over twice as fast on a CPU.
    flat = rows if wide else lax.optimization_barrier(rows.T)
    values, vectors = eigh(flat @ flat.T)
    d, short = safe_sqrt(values[::-1]), vectors[:, ::-1]
    long = (rows.T if wide else rows) @ jnp.where(
        possible[None], short / nonzero_or_one(d)[None], 0
    )
    return (short, d, long) if wide else (long, d, short)


def _by_graded_svd(rows: Array, spread: Array) -> tuple[Array, Array, Array]:
    """QR iteration on columns in falling order of size keeps small singular values accurate."""
    order = jnp.argsort(-spread)

    def by_qr_iteration(rows: Array) -> tuple[Array, Array, Array]:
        return svd(rows, True)

    def on_cpu(rows: Array) -> tuple[Array, Array, Array]:
        if min(rows.shape) < _LARGE_ORDER:
            return by_qr_iteration(rows)
        # Divide and conquer is several times faster, and as accurate on columns of one size.
        graded = ((spread > 0) & (2 * spread < spread.max())).any()
        return lax.cond(graded, by_qr_iteration, svd, rows)

    U, d, Vt = by_platform(rows[:, order], cpu=on_cpu, accelerator=svd)
    return U, d, jnp.zeros_like(Vt.T).at[order].set(Vt.T)


def optimality_error(design: Design, spread: Array, coef: Array, lam: Array | float) -> Array:
    """How far XᵀWr is from λβ in the worst column, relative to the terms that make them up."""
    design, coef, lam = lax.stop_gradient((design, coef, lam))
    size = nonzero_or_one(design.share @ jnp.abs(design.y) + spread @ jnp.abs(coef))
    residual = (design.y - design.X @ coef) / size
    spread = nonzero_or_one(spread)
    pull = (design.share * residual) @ design.X / spread
    push = lam / design.weights.sum() * (coef / size) / spread
    return jnp.abs(pull - push).max()


def following_row_space(basis: Array, X: Array, weights: Array, deficient: Array) -> Array:
    """Let a fixed basis of a deficient design's row space turn with X, as minimum-norm fits do.

    The columns of X·basis must be orthogonal under the weights, or zero.
    """
    scores = lax.stop_gradient(X @ basis)
    weighted = lax.stop_gradient(weights)[:, None] * scores
    mixture = weighted / nonzero_or_one((weighted * scores).sum(axis=0))[None] @ (basis.T @ basis)
    return _as_mixture_of_rows(basis, X, jnp.where(deficient, mixture, 0))


@jax.custom_jvp
def _as_mixture_of_rows(basis: Array, X: Array, mixture: Array) -> Array:
    """Xᵀ·mixture, whose value is already known more accurately."""
    return basis


@_as_mixture_of_rows.defjvp
@precise
def _as_mixture_of_rows_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    return _as_mixture_of_rows(*primals), tangents[1].T @ primals[2]


def identity_outside(kept: Array, matrix: Array) -> Array:
    """Replace the rows and columns that are not kept by those of the identity."""
    return jnp.where(kept[:, None] & kept[None], matrix, jnp.eye(len(kept), dtype=matrix.dtype))
