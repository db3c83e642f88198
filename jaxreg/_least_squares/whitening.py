"""A basis in which a least-squares problem is perfectly conditioned.

The basis is held fixed. Least squares in it is plain, well-conditioned algebra, so it repairs the
factorisation's rounding and has derivatives of every order, also at tied singular values.

Source of the product without rounding: Ozaki, Ogita, Oishi and Rump (2012), "Error-free
transformations of matrix multiplication by using fast routines of matrix multiplication".
"""

import math
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.bands import map_over_bands
from jaxreg._core.factorisations import qr, solve_lower
from jaxreg._core.linalg import epsilon, nonzero_or_one
from jaxreg._core.loops import unless
from jaxreg._core.sums import nearest_power_of_two, total
from jaxreg._core.tall import is_tall
from jaxreg._data.design import Design
from jaxreg._least_squares.row_space import following_row_space
from jaxreg._least_squares.svd import svd_of_unit_columns

# Up to this condition number, a plain product loses about one digit to cancellation.
_WELL_CONDITIONED = 16


class Whitened(NamedTuple):
    """The slopes as `basis @ coordinates`, with k = min(n, p) coordinates.

    Attributes:
        basis: Shape (p, k). It spans the minimum-norm slopes, and is zero where not `kept`.
        columns: The centred X times the basis. Those that are kept are nearly orthonormal.
        kept: Which coordinates lie within the rank.
        row_space: An orthonormal basis of the rows of X/scale, and zero where not `kept`.
        spread: Each column's weighted root mean square.
        scale: `spread`, but positive: a constant column has the size of its value.
        max_rank: The number of rows that count, less one for an intercept.
    """

    basis: Array
    columns: Array
    kept: Array
    row_space: Array
    spread: Array
    scale: Array
    max_rank: Array


def whiten(design: Design, intercept: bool, fallback: bool = True) -> Whitened:
    """Find the basis for centred data in their own units. A deficient design needs the fallback."""
    if design.X.shape[1] == 0:
        vector, matrix = design.x_mean, design.X[:0]
        max_rank = (design.weights > 0).sum(dtype=jnp.int32) - int(intercept)
        return Whitened(matrix, design.X, vector > 0, matrix, vector, vector, max_rank)
    svd, fixed_design = svd_of_unit_columns(design, intercept), lax.stop_gradient(design)
    d, kept, V = svd.d, svd.kept, jnp.where(svd.kept[None], svd.V, 0)
    scale = jnp.where(svd.spread > 0, svd.spread, nonzero_or_one(jnp.abs(fixed_design.x_mean)))
    deficient = svd.rank < len(V)
    dual = unless(~deficient, lambda: _least_norm_dual(V, kept, scale), V) if fallback else V
    fixed = dual / nonzero_or_one(d)[None] / scale[:, None]
    basis = following_row_space(fixed, design.X, design.share, deficient)
    columns = design.X @ basis

    well_conditioned = _WELL_CONDITIONED * d[svd.rank - 1] >= d[0]
    rounded = lax.stop_gradient(columns)
    exact = unless(well_conditioned, lambda: _exact_columns(fixed_design, scale, fixed), rounded)
    return Whitened(basis, exact + (columns - rounded), kept, V, svd.spread, scale, svd.max_rank)


def least_norm(design: Design, intercept: bool, coef: Array) -> tuple[Array, Array]:
    """The shortest slopes (..., p) with the same fitted values as `coef`, and the design's rank."""
    svd = svd_of_unit_columns(design, intercept)
    V, scale = jnp.where(svd.kept[None], svd.V, 0), nonzero_or_one(svd.spread)
    dual = _least_norm_dual(V, svd.kept, scale) / scale[:, None]
    return coef @ (V * scale[:, None]) @ dual.T, svd.rank


def _least_norm_dual(V: Array, kept: Array, scale: Array) -> Array:
    """The solution B of VᵀB = I that is shortest in the units of X, where it is B/scale."""
    # A coefficient that the data determine is the same in any metric. Leaving its scale out keeps
    # the large coefficient of a tiny column from leaking, by rounding, into the others.
    determined = total(V * V, 1)
    shared = (determined > 0) & (determined < 1 - 16 * len(V) ** 0.5 * epsilon(V))
    relative = scale / nonzero_or_one(jnp.where(shared, scale, 0).max())
    metric = jnp.where(shared, jnp.maximum(relative, epsilon(V) ** 0.5), 1)[:, None]
    Q, R = qr(jnp.vstack([metric * V, jnp.diag((~kept).astype(V.dtype))]))
    dual = metric * solve_lower(R.T, Q[: len(V)].T, transposed=True).T
    return jnp.where((determined > 0)[:, None] & kept[None], dual, 0)


def _exact_columns(design: Design, scale: Array, basis: Array) -> Array:
    """(X − x_mean) times the basis, with about half as many digits again as the float type has.

    Each factor is split into small integers, whose product has no rounding, and a remainder.
    """
    grid = 2.0 ** -((jnp.finfo(basis.dtype).nmant - math.ceil(math.log2(len(basis))) - 3) // 2)
    step = nearest_power_of_two(scale) * grid
    mean, basis = design.x_mean / step, basis * step[:, None]
    basis_step = nearest_power_of_two(jnp.abs(basis).max(axis=0))[None] * grid
    whole_basis = jnp.round(basis / basis_step) * basis_step

    def product(rows: Array) -> Array:
        X = rows / step[None]
        whole_X = jnp.round(X) - jnp.round(mean)[None]
        rest_X = (X - jnp.round(X)) - (mean - jnp.round(mean))[None]
        return whole_X @ whole_basis + (whole_X @ (basis - whole_basis) + rest_X @ basis)

    X = design.given_X
    return map_over_bands(product, X) if is_tall(X) else product(X)
