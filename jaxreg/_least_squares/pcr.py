"""Principal components regression."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxreg._core.arguments import as_traced_count
from jaxreg._core.compiling import core
from jaxreg._core.derivatives import implicit, nan_where
from jaxreg._core.factorisations import cholesky, cholesky_solve, solve
from jaxreg._core.linalg import epsilon, identity_outside, nonzero_or_one, root_mean_square
from jaxreg._core.reporting import checked
from jaxreg._core.results import Info, Status, make_info, result
from jaxreg._core.sums import row_product
from jaxreg._core.validity import Rule
from jaxreg._data.design import Sample, as_sample
from jaxreg._data.labels import reads_labels
from jaxreg._data.linear_fit import LinearFit
from jaxreg._least_squares.certificate import (
    UNRESOLVED,
    gap_by_direction,
    needs_objective_check,
    residuals_at,
    rounding_advice,
)
from jaxreg._least_squares.svd_derivative import DesignWithSVD, evaluate, with_svd

_UNRESOLVED_OR_TIED = (
    f"{UNRESOLVED}. Or the last component kept has nearly the variance of the next, so that "
    "rounding decides between them; then keep both or neither"
)


@result
class PCRFit(LinearFit):
    """A regression on principal components: `coef`, `intercept`, `info` and `predict`, and more.

    Attributes:
        n_components: The number of components that was asked for.
    """

    n_components: Array


@reads_labels
def pcr(
    X: ArrayLike,
    y: ArrayLike,
    n_components: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    intercept: bool = True,
    standardize: bool = False,
) -> PCRFit:
    """Minimise Σ wᵢ(yᵢ − b − xᵢᵀβ)² over β in the span of the leading principal directions.

    Components of zero variance change nothing. The derivative is NaN if the last component kept
    ties with the first one left out, since their span is then not defined.

    Args:
        X: Predictors, shape (n, p).
        y: Response, shape (n,).
        n_components: From 0 to min(n, p). It may be traced; `jax.vmap` over it factorises X once.
        weights: Row weights w ≥ 0, shape (n,). They also weight the components. Weight 0 deletes
            the row, whatever it holds.
        intercept: Static. Whether to centre the data and fit b.
        standardize: Static. Whether to take the components of columns scaled to unit variance.
            `coef` is in the units of X either way.

    Returns:
        A `PCRFit`.

    Examples:
        >>> import jaxreg
        >>> X = [[2, 0], [-2, 0], [0, 1], [0, -1]]
        >>> print(abs(jaxreg.pcr(X, [2, -2, 1, -1], 1).coef).round(3))
        [1. 0.]
    """
    sample = as_sample(X, y, weights, intercept, standardize, no_columns_ok=bool(intercept))
    count, most = as_traced_count("n_components", n_components), min(sample.X.shape)
    return checked(
        "pcr",
        lambda: _pcr(sample.padded(count), count, most),
        {**rounding_advice("lower n_components"), Status.NOT_CONVERGED: _UNRESOLVED_OR_TIED},
        {"n_components": Rule(lambda k: (k >= 0) & (k <= most), f"from 0 to min(n, p) = {most}")},
        **sample.arrays,
        n_components=count,
    )


def on_all_components(sample: Sample) -> LinearFit:
    """Least squares of minimum norm, inside a core."""
    most = min(sample.X.shape)
    fit = _pcr(sample, jnp.asarray(most, jnp.int32), most)
    return LinearFit(coef=fit.coef, intercept=fit.intercept, info=fit.info)


@core
def _pcr(sample: Sample, n_components: Array, most: Array | int) -> PCRFit:
    """`most` is min(n, p) before any padding."""
    data = with_svd(sample)
    scaled_coef = evaluate(_from_svd, _from_moving_subspace, data, n_components)
    valid = data.design.valid & (n_components >= 0) & (n_components <= most)
    info = _certify(*lax.stop_gradient((data, scaled_coef)), n_components, valid)
    coef, intercept = nan_where(~valid, data.design.in_original_units(scaled_coef), sample)
    coef = coef[: sample.X.shape[1]]
    return PCRFit(coef=coef, intercept=intercept, info=info, n_components=n_components)


def _leading(data: DesignWithSVD, n_components: Array) -> Array:
    kept = data.svd.kept
    return kept & (jnp.cumsum(kept, dtype=jnp.int32) <= n_components)


def _from_svd(data: DesignWithSVD, n_components: Array) -> Array:
    svd = data.svd
    coordinates = row_product(data.root_weighted_y, svd.U) / nonzero_or_one(svd.d)
    return svd.V @ jnp.where(_leading(data, n_components), coordinates, 0)


def _certify(data: DesignWithSVD, coef: Array, n_components: Array, valid: Array) -> Info:
    """The error is the residual's largest correlation with a component, relative to its terms."""
    svd, leading = data.svd, _leading(data, n_components)
    residuals = residuals_at(data.design, svd.spread, coef)
    lengths = root_mean_square(svd.spread[:, None] * svd.V, jnp.ones_like(coef))
    gradient = (residuals.gradient * svd.spread) @ svd.V
    error = jnp.where(leading, jnp.abs(gradient) / nonzero_or_one(lengths), 0).max()
    accurate, determined = error <= epsilon(error) ** 0.5, jnp.asarray(True)
    if needs_objective_check(coef):
        gaps = gap_by_direction(residuals, data.design, svd, 0.0)
        within_rank = jnp.where(leading, gaps, 0).sum()
        accurate &= residuals.allows(within_rank + _doubt(data, leading, lengths, residuals.size))
        # A component that was lost in rounding matters if it is one of those asked for.
        lost = svd.possible & ~svd.kept & (jnp.arange(len(svd.d), dtype=jnp.int32) < n_components)
        determined = ~lost.any() | residuals.allows(residuals.rss)
    return make_info(error=error, valid=valid, converged=accurate, full_rank=determined)


def _doubt(data: DesignWithSVD, leading: Array, lengths: Array, size: Array) -> Array:
    """How much of the RSS depends on how rounding mixed leading components with the others.

    A perturbation turns components i and j into each other by its size over dᵢ − dⱼ (Wedin, 1972).
    That angle moves the RSS by twice its product with the coordinates of y along the two.
    """
    svd, root_weight = data.svd, jnp.sqrt(data.design.weights.sum())
    d = svd.d / root_weight
    # A Gram matrix's rounding is relative to its largest eigenvalue, which `accuracy` holds over
    # the smallest. The graded SVD's is relative to the columns that make up each component.
    smallest = jnp.where(svd.kept, d, d[0]).min()
    rounding = 2 * epsilon(d) * lengths + svd.accuracy * smallest * (smallest / nonzero_or_one(d))
    gap = jnp.maximum(jnp.abs(d[:, None] - d[None]), rounding[:, None])
    angle = rounding[:, None] / nonzero_or_one(gap)
    unit = nonzero_or_one(data.design.share @ jnp.abs(data.design.y))
    coordinates = jnp.abs(data.root_weighted_y / unit @ svd.U) / root_weight
    first, second = coordinates[:, None], coordinates[None]
    change = angle * (2 * first * second + angle * jnp.abs(first**2 - second**2))
    others = (svd.kept & ~leading).astype(d.dtype)
    return jnp.sqrt(leading.astype(d.dtype) @ change**2 @ others) * (unit / size) ** 2


def _from_moving_subspace(data: DesignWithSVD, n_components: Array) -> Array:
    """Regress on V + tilt, where the tilt, zero here, keeps that span the leading subspace.

    Only the span moves, so ties within it or outside it do no harm.
    """
    leading = _leading(data, n_components)
    # Zeros for each lane: XLA's GPU compiler fails on the product with one matrix for all.
    tilt = 0 * data.svd.V
    tilt = implicit(jax.grad(_captured_variance), _invert_curvature, tilt, (data, leading))
    basis, scores, gram = _span(tilt, data, leading)
    root = cholesky(identity_outside(leading, gram))
    return basis @ cholesky_solve(root, row_product(data.design.weights * data.design.y, scores))


def _outward(tilt: Array, data: DesignWithSVD, leading: Array) -> Array:
    """The part of a tilt that turns leading directions out of their span."""
    inside = jnp.where(leading[None], data.svd.V, 0)
    return jnp.where(leading[None], tilt - inside @ (inside.T @ tilt), 0)


def _span(tilt: Array, data: DesignWithSVD, leading: Array) -> tuple[Array, Array, Array]:
    basis = jnp.where(leading[None], data.svd.V, 0) + _outward(tilt, data, leading)
    scores = data.design.X @ basis
    return basis, scores, row_product(scores, data.design.weights[:, None] * scores)


def _captured_variance(tilt: Array, parameters: tuple[DesignWithSVD, Array]) -> Array:
    """Half the sum of squares within the tilted span; it is stationary at the leading subspace."""
    data, leading = parameters
    basis, _, gram = _span(tilt, data, leading)
    return jnp.trace(solve(identity_outside(leading, basis.T @ basis), gram)) / 2


def _invert_curvature(
    _: Array, parameters: tuple[DesignWithSVD, Array]
) -> Callable[[Array], Array]:
    data, leading = parameters
    V, d = data.svd.V, data.svd.d
    crossing = ~leading[:, None] & leading[None]
    tied = crossing & (jnp.abs(d[:, None] - d[None]) <= 16 * data.svd.accuracy * d[None])
    gap = jnp.where(tied, jnp.nan, d[:, None] ** 2 - d[None] ** 2)

    def inverse(gradient: Array) -> Array:
        within = V.T @ gradient
        step = V @ jnp.where(crossing, within / gap, 0)
        if len(V) > len(d):  # The directions that a thin SVD leaves out have variance zero.
            step -= jnp.where(leading[None], (gradient - V @ within) / d[None] ** 2, 0)
        return step

    return inverse
