"""Principal components regression."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core.arguments import as_traced_count
from jaxreg._core.compiling import core
from jaxreg._core.derivatives import implicit, nan_where
from jaxreg._core.factorisations import (
    cholesky,
    cholesky_solve,
    solve,
)
from jaxreg._core.linalg import epsilon, nonzero_or_one, root_mean_square
from jaxreg._core.reporting import report
from jaxreg._core.results import Status, make_info
from jaxreg._data.design import LinearFit, Sample, as_sample, make_design
from jaxreg._least_squares.svd import UNRESOLVED_ADVICE, identity_outside
from jaxreg._least_squares.svd_derivative import Decomposed, decompose, evaluate


def pcr(
    X: ArrayLike,
    y: ArrayLike,
    n_components: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    intercept: bool = True,
    standardize: bool = False,
) -> LinearFit:
    """Minimise Σ wᵢ(yᵢ − b − xᵢᵀβ)² over β in the span of the leading principal directions.

    Components of zero variance change nothing. The derivative is NaN if the last component kept
    ties with the first one left out, since their span is then not defined.

    Args:
        X: Predictors, shape (n, p).
        y: Response, shape (n,).
        n_components: From 0 to min(n, p). It may be traced; `jax.vmap` over it factorises X once.
        weights: Row weights w ≥ 0, shape (n,). They also weight the components.
        intercept: Static. Whether to centre the data and fit b.
        standardize: Static. Whether to take the components of columns scaled to unit variance.
            `coef` is in the units of X either way.

    Example:
        >>> import jaxreg
        >>> X = [[2, 0], [-2, 0], [0, 1], [0, -1]]
        >>> print(abs(jaxreg.pcr(X, [2, -2, 1, -1], 1).coef).round(3))
        [1. 0.]
    """
    sample = as_sample(X, y, weights, intercept, standardize)
    advice = {
        Status.INVALID_INPUT: f"n_components must be from 0 to min(n, p) = {min(sample.X.shape)}",
        Status.NOT_CONVERGED: UNRESOLVED_ADVICE,
    }
    fit = _pcr(sample, as_traced_count("n_components", n_components))
    return report(fit, "pcr", advice, **sample.arrays)


@core
def _pcr(sample: Sample, n_components: Array) -> LinearFit:
    data = decompose(make_design(sample), sample.intercept)
    scaled_coef = evaluate(_from_svd, _from_moving_subspace, data, n_components)
    error = _optimality_error(data, n_components, scaled_coef)
    valid = data.design.valid & (n_components >= 0) & (n_components <= min(sample.X.shape))
    coef, intercept = nan_where(~valid, data.design.in_original_units(scaled_coef), sample)
    info = make_info(error=error, valid=valid, converged=error <= epsilon(error) ** 0.5)
    return LinearFit(coef=coef, intercept=intercept, info=info)


def _leading(data: Decomposed, n_components: Array) -> Array:
    kept = data.factors.kept
    return kept & (jnp.cumsum(kept, dtype=jnp.int32) <= n_components)


def _from_svd(data: Decomposed, n_components: Array) -> Array:
    factors = data.factors
    coordinates = data.root_weighted_y @ factors.U / nonzero_or_one(factors.d)
    return factors.V @ jnp.where(_leading(data, n_components), coordinates, 0)


def _optimality_error(data: Decomposed, n_components: Array, coef: Array) -> Array:
    """The residual's largest correlation with a component, relative to the terms that form it."""
    design, factors = data.design, data.factors
    size = nonzero_or_one(design.share @ jnp.abs(design.y) + factors.spread @ jnp.abs(coef))
    pull = (design.share * (design.y - design.X @ coef) / size) @ design.X @ factors.V
    reach = root_mean_square(factors.spread[:, None] * factors.V, jnp.ones_like(coef))
    return jnp.where(_leading(data, n_components), jnp.abs(pull) / nonzero_or_one(reach), 0).max()


def _from_moving_subspace(data: Decomposed, n_components: Array) -> Array:
    """Regress on V + tilt, where the tilt, zero here, keeps that span the leading subspace.

    Only the span moves, so ties within it or outside it do no harm.
    """
    leading = _leading(data, n_components)
    tilt = jnp.zeros_like(data.factors.V)
    tilt = implicit(jax.grad(_captured_variance), _invert_curvature, tilt, (data, leading))
    basis, scores, gram = _span(tilt, data, leading)
    root = cholesky(identity_outside(leading, gram))
    return basis @ cholesky_solve(root, (data.design.weights * data.design.y) @ scores)


def _outward(tilt: Array, data: Decomposed, leading: Array) -> Array:
    """The part of a tilt that turns leading directions out of their span."""
    inside = jnp.where(leading[None], data.factors.V, 0)
    return jnp.where(leading[None], tilt - inside @ (inside.T @ tilt), 0)


def _span(tilt: Array, data: Decomposed, leading: Array) -> tuple[Array, Array, Array]:
    basis = jnp.where(leading[None], data.factors.V, 0) + _outward(tilt, data, leading)
    scores = data.design.X @ basis
    return basis, scores, scores.T @ (data.design.weights[:, None] * scores)


def _captured_variance(tilt: Array, parameters: tuple[Decomposed, Array]) -> Array:
    """Half the sum of squares within the tilted span; it is stationary at the leading subspace."""
    data, leading = parameters
    basis, _, gram = _span(tilt, data, leading)
    return jnp.trace(solve(identity_outside(leading, basis.T @ basis), gram)) / 2


def _invert_curvature(_: Array, parameters: tuple[Decomposed, Array]) -> Callable[[Array], Array]:
    data, leading = parameters
    V, d = data.factors.V, data.factors.d
    crossing = ~leading[:, None] & leading[None]
    tied = crossing & (jnp.abs(d[:, None] - d[None]) <= 16 * data.factors.accuracy * d[None])
    gap = jnp.where(tied, jnp.nan, d[:, None] ** 2 - d[None] ** 2)

    def inverse(push: Array) -> Array:
        within = V.T @ push
        step = V @ jnp.where(crossing, within / gap, 0)
        if len(V) > len(d):  # The directions that a thin SVD leaves out have variance zero.
            step -= jnp.where(leading[None], (push - V @ within) / d[None] ** 2, 0)
        return step

    return inverse
