"""The singular value decomposition of a weighted design, and the rank that it reveals.

Nothing here carries a derivative. Sources: Demmel and Veselić (1992), "Jacobi's method is more
accurate than QR", for errors that are relative to each column; Golub and Van Loan, "Matrix
Computations", section 5.4, for the numerical rank.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.derivatives import finite_or_zero
from jaxreg._core.factorisations import eigh, svd
from jaxreg._core.linalg import epsilon, nonzero_or_one, root_mean_square, safe_sqrt
from jaxreg._core.loops import in_every_lane, unless
from jaxreg._core.platforms import by_platform
from jaxreg._core.results import result
from jaxreg._core.sums import row_product, total
from jaxreg._core.tall import is_tall, orthogonalised, square_factor
from jaxreg._data.design import Design

# From this order on, LAPACK's divide and conquer is several times faster than its QR iteration.
_LARGE_ORDER = 128
# Each route makes the scaled rows for itself, so that no copy of the table waits for a fallback.
_Rows = Callable[[], Array]


@result
class DesignSVD:
    """√W X = U diag(d) Vᵀ with min(n, p) columns.

    Attributes:
        U: Left singular vectors; zero where d is.
        d: Singular values in falling order; exactly zero beyond the numerical rank.
        V: Right singular vectors. Unless X is wide they are a complete basis.
        spread: Each column's weighted root mean square.
        accuracy: How far the columns of U and V may be from orthonormal.
        max_rank: The number of rows that count, less one for an intercept.
        possible: Which singular values the numbers of rows and of varying columns allow.
    """

    U: Array
    d: Array
    V: Array
    spread: Array
    accuracy: Array
    max_rank: Array
    possible: Array

    @property
    def kept(self) -> Array:
        """Which directions lie within the numerical rank."""
        return self.d > 0

    @property
    def rank(self) -> Array:
        """The numerical rank, as int32."""
        return self.kept.sum(dtype=jnp.int32)


class _UnrankedSVD(NamedTuple):
    """An SVD before its rank is decided, and the factor by which its method magnifies rounding."""

    U: Array
    d: Array
    V: Array
    magnification: Array


def svd_in_given_units(design: Design, intercept: bool) -> DesignSVD:
    """The SVD that ridge and PCR need, whose answers depend on the units of the columns."""
    design = lax.stop_gradient(design)
    spread = root_mean_square(design.X, design.share)
    unit = nonzero_or_one(spread.max())
    found = _ranked_svd(design, intercept, spread, unit, _by_gram_matrix_or_graded_svd)
    return replace(found, d=found.d * unit * jnp.sqrt(design.weights.sum()))


def svd_of_unit_columns(design: Design, intercept: bool) -> DesignSVD:
    """The SVD once each weighted column has length 1. U has no rows: least squares needs none."""
    design = lax.stop_gradient(design)
    spread = root_mean_square(design.X, design.share)
    return _ranked_svd(design, intercept, spread, nonzero_or_one(spread), _without_left_vectors)


def _ranked_svd(
    design: Design,
    intercept: bool,
    spread: Array,
    unit: Array,
    method: Callable[[_Rows, Array, Array], _UnrankedSVD],
) -> DesignSVD:
    """Decompose X/unit, with weights that sum to 1, and zero the directions that are rounding.

    Each direction is judged against the rounding in the columns that make it up, so the rank does
    not depend on their units.
    """
    unit, varies = jnp.broadcast_to(unit, spread.shape), spread > 0
    n_rows = (design.weights > 0).sum(dtype=jnp.int32)
    max_rank = n_rows - int(intercept)
    most = jnp.minimum(max_rank, varies.sum(dtype=jnp.int32))
    possible = jnp.arange(min(design.X.shape), dtype=jnp.int32) < most

    def rows() -> Array:
        return jnp.sqrt(design.share)[:, None] * (design.X / unit[None])

    U, d, V, magnification = method(rows, spread, possible)

    # A factorisation's error grows like the root of each side. The entries themselves were rounded
    # together with their column's mean, which centring does not undo.
    growth = 4 + jnp.sqrt(n_rows.astype(d.dtype)) + len(V) ** 0.5
    mean = jnp.where(varies, jnp.abs(design.x_mean / design.scale), 0)
    rounding = epsilon(d) * (growth * spread + 2 * mean) / unit
    relative = V * rounding[:, None] / nonzero_or_one(d)[None]
    kept = possible & (d > 0) & (total(relative * relative) < 1)
    return DesignSVD(
        # After the test for finite values, XLA keeps one copy.
        U=finite_or_zero(jnp.where(kept[None], U, 0)),
        d=jnp.where(kept, d, 0),
        V=jnp.where(~varies[:, None] & kept[None], 0, V),
        spread=spread,
        accuracy=epsilon(d) * (jnp.sqrt(most.astype(d.dtype)) + magnification),
        max_rank=max_rank,
        possible=possible,
    )


def _without_left_vectors(rows: _Rows, spread: Array, possible: Array) -> _UnrankedSVD:
    """Least squares repairs a rough basis, but not a rough choice of directions to drop."""

    def by_square_factor() -> _UnrankedSVD:
        U, d, Vt = svd(square_factor(rows()))
        return _UnrankedSVD(U[:0], d, Vt.T, jnp.ones((), d.dtype))

    if len(possible) < len(spread):
        return by_square_factor()
    quick = _by_gram_matrix(rows(), possible)
    suffices = _keeps_most_digits(quick) & possible.all()
    return unless(suffices, by_square_factor, quick._replace(U=quick.U[:0]))


def _by_gram_matrix_or_graded_svd(rows: _Rows, spread: Array, possible: Array) -> _UnrankedSVD:
    quick = _by_gram_matrix(rows(), possible)
    suffices = _keeps_most_digits(quick)
    if not is_tall(quick.U):
        return unless(suffices, lambda: _by_graded_svd(rows(), spread), quick)
    # A tall U is as large as the table, so it is formed only by the route that is taken.
    return lax.cond(
        in_every_lane(suffices),
        lambda: quick._replace(U=_other_side(rows(), quick.V, quick.d, possible)),
        lambda: _by_graded_svd(rows(), spread),
    )


def _keeps_most_digits(quick: _UnrankedSVD) -> Array:
    """The Gram matrix is several times faster, and a GPU batches it. It must keep two thirds."""
    return quick.magnification < epsilon(quick.d) ** (-1 / 3)


def _by_gram_matrix(rows: Array, possible: Array) -> _UnrankedSVD:
    """Take eigenvectors on the shorter side of the table, and multiply to get the other side's."""
    wide = rows.shape[0] < rows.shape[1]
    # Products that contract the last axes of both factors are over twice as fast on a CPU.
    short_by_long = rows if wide else lax.optimization_barrier(rows.T)
    values, vectors = eigh(row_product(short_by_long.T, short_by_long.T))
    d, vectors = safe_sqrt(values[::-1]), vectors[:, ::-1]
    others = _other_side(rows.T if wide else rows, vectors, d, possible)
    U, V = (vectors, others) if wide else (others, vectors)
    squared_condition = jnp.maximum((d[0] / jnp.where(possible, d, jnp.inf).min()) ** 2, 1)
    return _UnrankedSVD(U, d, V, squared_condition)


def _other_side(matrix: Array, right: Array, d: Array, possible: Array) -> Array:
    """A matrix's left singular vectors, from its right ones."""
    return matrix @ jnp.where(possible[None], right / nonzero_or_one(d)[None], 0)


def _by_graded_svd(rows: Array, spread: Array) -> _UnrankedSVD:
    """QR iteration on columns in falling order of size keeps small singular values accurate."""
    if is_tall(rows):
        rotated = orthogonalised(rows)
        of_square = _by_graded_svd(rotated.R, spread)
        return of_square._replace(U=rotated.times_q(of_square.U))
    order = jnp.argsort(-spread)

    def by_qr_iteration(rows: Array) -> tuple[Array, Array, Array]:
        return svd(rows, True)

    def on_cpu(rows: Array) -> tuple[Array, Array, Array]:
        if min(rows.shape) < _LARGE_ORDER:
            return by_qr_iteration(rows)
        # Divide and conquer is as accurate on columns of one size.
        graded = ((spread > 0) & (2 * spread < spread.max())).any()
        return lax.cond(graded, by_qr_iteration, svd, rows)

    U, d, Vt = by_platform(rows[:, order], cpu=on_cpu, accelerator=svd)
    return _UnrankedSVD(U, d, jnp.zeros_like(Vt.T).at[order].set(Vt.T), jnp.ones((), d.dtype))
