"""A basis in which a least-squares problem is perfectly conditioned.

The basis is held fixed. Least squares in it is plain, well-conditioned algebra, so it repairs the
factorisation's rounding and has derivatives of every order, also at tied singular values.
"""

import math

import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.factorisations import (
    qr,
    solve_lower,
)
from jaxreg._core.linalg import epsilon, nonzero_or_one
from jaxreg._core.loops import unless
from jaxreg._data.design import Design, Sample
from jaxreg._least_squares.svd import following_row_space


def whiten(sample: Sample, design: Design, d: Array, V: Array, scale: Array) -> tuple[Array, Array]:
    """A basis of the minimum-norm slopes, and the centred X times it, nearly orthonormal.

    Args:
        sample: The data as given.
        design: The centred data in their own units.
        d: The singular values of the scaled design.
        V: Its right singular vectors.
        scale: Fixed column scales.
    """
    kept = d > 0
    deficient = ~kept.all() | (len(d) < len(V))
    dual = unless(~deficient, lambda: _least_norm_dual(V, kept, scale), V)
    fixed = dual / nonzero_or_one(d)[None] / scale[:, None]
    basis = following_row_space(fixed, design.X, design.share, deficient)
    scores = design.X @ basis

    # These products cancel by as much as the condition number.
    well_conditioned = (~kept | (16 * d >= d[0])).all()
    given, means, rounded = lax.stop_gradient((sample, design, scores))
    exact = unless(well_conditioned, lambda: _exact_scores(given, means, scale, fixed), rounded)
    return basis, exact + (scores - rounded)


def _least_norm_dual(V: Array, kept: Array, scale: Array) -> Array:
    """The solution B of VᵀB = I that is shortest in the units of X, where it is B/scale."""
    # A coefficient that the data determine is the same in any metric. Leaving its scale out keeps
    # the large coefficient of a tiny column from leaking, by rounding, into the others.
    determined = (V * V).sum(axis=1)
    shared = (determined > 0) & (determined < 1 - 16 * len(V) ** 0.5 * epsilon(V))
    relative = scale / nonzero_or_one(jnp.where(shared, scale, 0).max())
    metric = jnp.where(shared, jnp.maximum(relative, epsilon(V) ** 0.5), 1)[:, None]
    Q, R = qr(jnp.vstack([metric * V, jnp.diag((~kept).astype(V.dtype))]))
    dual = metric * solve_lower(R.T, Q[: len(V)].T, transposed=True).T
    return jnp.where((determined > 0)[:, None] & kept[None], dual, 0)


def _exact_scores(sample: Sample, design: Design, scale: Array, basis: Array) -> Array:
    """Centred X times the basis, with about half as many digits again as the float type has.

    Each factor is split into small integers, whose product has no rounding, and a remainder.
    """
    grid = 2.0 ** -((jnp.finfo(basis.dtype).nmant - math.ceil(math.log2(len(basis))) - 2) // 2)
    step = power_of_two_above(scale) * grid
    X, mean = design.given_X / step[None], design.x_mean / step
    whole_X = jnp.round(X) - jnp.round(mean)[None]
    rest_X = (X - jnp.round(X)) - (mean - jnp.round(mean))[None]

    basis = basis * step[:, None]
    step = power_of_two_above(jnp.abs(basis).max(axis=0))[None] * grid
    whole_basis = jnp.round(basis / step) * step
    rest = jnp.hstack([whole_X, rest_X]) @ jnp.vstack([basis - whole_basis, basis])
    scores = whole_X @ whole_basis + rest
    return scores - (design.share @ scores)[None] if sample.intercept else scores


def power_of_two_above(size: Array) -> Array:
    """A fixed unit by which numbers of this size can be divided without rounding."""
    size = nonzero_or_one(lax.stop_gradient(size))
    return size / jnp.frexp(size)[0]
