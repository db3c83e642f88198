"""A basis in which a least-squares problem is perfectly conditioned.

The basis is held fixed. Least squares in it is plain, well-conditioned algebra, so it repairs the
factorisation's rounding and has derivatives of every order, also at tied singular values.
"""

import math

import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.linalg import solve_triangular

from jaxreg._core.derivatives import finite_or_zero
from jaxreg._core.linalg import centre, epsilon, nonzero_or_one
from jaxreg._regression.design import Design, Sample
from jaxreg._regression.factors import Factors, following_row_space, identity_outside, unless


def whiten(sample: Sample, design: Design, factors: Factors, scale: Array) -> tuple[Array, Array]:
    """A basis of the minimum-norm slopes, and the centred X times it, nearly orthonormal.

    Args:
        sample: The data as given.
        design: The centred data in their own units.
        factors: The factors of `design.X / scale`.
        scale: Fixed column scales.
    """
    deficient = factors.rank < len(scale)
    V = jnp.where(factors.kept[None], factors.V, 0)
    V = unless(~deficient, lambda: _least_norm_dual(V, factors, scale), V)
    in_scaled_units = V / nonzero_or_one(factors.d)[None] * jnp.sqrt(design.weights.sum())
    fixed = lax.stop_gradient(in_scaled_units / scale[:, None])
    basis = following_row_space(fixed, design.X, design.share, deficient)
    scores = design.X @ basis

    # These products cancel by as much as the condition number.
    well_conditioned = factors.d[0] <= 16 * jnp.where(factors.kept, factors.d, jnp.inf).min()
    rounded = lax.stop_gradient(scores)
    given, share = lax.stop_gradient((sample, design.share))
    exact = unless(well_conditioned, lambda: _exact_scores(given, share, fixed), rounded)
    return basis, jnp.where(share[:, None] > 0, exact, rounded) + (scores - rounded)


def _least_norm_dual(V: Array, factors: Factors, scale: Array) -> Array:
    """The solution B of VᵀB = I that is shortest in the units of X, where it is B/scale."""
    identified = 1 - (V * V).sum(axis=1) <= 16 * factors.accuracy
    # An identified coefficient is the same in any metric. Leaving its scale out keeps the large
    # coefficient of a tiny column from leaking, by rounding, into the others.
    shared = ~identified & (factors.spread > 0)
    relative = scale / nonzero_or_one(jnp.where(shared, scale, 0).max())
    metric = jnp.where(shared, jnp.maximum(relative, epsilon(V) ** 0.5), 1)[:, None]
    order = jnp.argsort(~factors.kept, stable=True)
    Q, R = jnp.linalg.qr((metric * V)[:, order])
    dual = metric * solve_triangular(identity_outside(factors.kept[order], R), Q.T).T
    dual = jnp.zeros_like(V).at[:, order].set(dual)
    return jnp.where((factors.spread > 0)[:, None] & factors.kept[None], dual, 0)


def _exact_scores(sample: Sample, share: Array, basis: Array) -> Array:
    """Centred X times the basis, with about half as many digits again as the float type has.

    Each factor is split into small integers, whose product has no rounding, and a remainder.
    """
    X = finite_or_zero(sample.X)
    bits = (jnp.finfo(X.dtype).nmant - math.ceil(math.log2(X.shape[1]))) // 2
    origin = X[jnp.argmax(share)] if sample.intercept else jnp.zeros_like(X[0])
    X = jnp.where(share[:, None] > 0, X, origin[None])
    column_step = _grid_step(X - origin[None], bits)
    X, origin = X / column_step[None], origin / column_step
    whole_X = jnp.round(X) - jnp.round(origin)[None]
    rest_X = (X - jnp.round(X)) - (origin - jnp.round(origin))[None]

    basis = basis * column_step[:, None]
    basis_step = _grid_step(basis, bits)[None]
    whole_basis = jnp.round(basis / basis_step) * basis_step
    scores = whole_X @ whole_basis + (whole_X @ (basis - whole_basis) + rest_X @ basis)
    return centre(scores, share)[0] if sample.intercept else scores


def _grid_step(matrix: Array, bits: int) -> Array:
    """For each column, a power of two in units of which its entries are below 2**bits."""
    return power_of_two_above(jnp.abs(matrix).max(axis=0)) * 2.0**-bits


def power_of_two_above(size: Array) -> Array:
    """A fixed unit by which numbers of this size can be divided without rounding."""
    size = nonzero_or_one(lax.stop_gradient(size))
    return size / jnp.frexp(size)[0]
