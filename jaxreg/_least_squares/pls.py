"""Partial least squares regression of one response."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxreg._core.arguments import as_traced_count
from jaxreg._core.compiling import core
from jaxreg._core.derivatives import nan_where
from jaxreg._core.linalg import epsilon, nonzero_or_one
from jaxreg._core.loops import unless
from jaxreg._core.reporting import checked, with_fallback_if_needed
from jaxreg._core.results import Status, make_info
from jaxreg._core.sums import row_product
from jaxreg._data.design import Design, Sample, as_sample, make_design
from jaxreg._data.labels import reads_labels
from jaxreg._data.linear_fit import LinearFit
from jaxreg._least_squares.bidiagonal import ROUNDING_UNITS, Table, components
from jaxreg._least_squares.certificate import (
    UNRESOLVED,
    Residuals,
    needs_objective_check,
    residuals_at,
    rounding_advice,
)
from jaxreg._least_squares.pcr import on_all_components

# Each step reads all the room there is for components, so the usual few get no more than this.
_FEW_COMPONENTS = 32

_UNRESOLVED_COMPONENTS = (
    f"{UNRESOLVED}. Or the last components are too small beside the first to be told from "
    "rounding; then lower n_components, or standardize columns that differ greatly in size"
)


@reads_labels
def pls(
    X: ArrayLike,
    y: ArrayLike,
    n_components: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    intercept: bool = True,
    standardize: bool = False,
) -> LinearFit:
    """Partial least squares: regress y on the components of X that covary most with it.

    With k components, this minimises Σ wᵢ(yᵢ − b − xᵢᵀβ)² over β in the span of s, Ss, …, Sᵏ⁻¹s,
    where S is the covariance of X and s its covariance with y. NIPALS and SIMPLS give the same fit.

    Args:
        X: Predictors, shape (n, p).
        y: Response, shape (n,).
        n_components: k ≥ 0. From the rank of X on, the fit is least squares of minimum norm. It may
            be traced; `jax.vmap` over it costs one fit, at the largest.
        weights: Row weights w ≥ 0, shape (n,). They also weight the components. Weight 0 deletes
            the row, whatever it holds.
        intercept: Static. Whether to centre the data and fit b.
        standardize: Static. Whether to take the components of columns scaled to unit variance.
            `coef` is in the units of X either way.

    Returns:
        A `LinearFit`.

    Examples:
        >>> import jaxreg
        >>> X = [[2, 0], [-2, 0], [0, 1], [0, -1]]
        >>> print(jaxreg.pls(X, [2, -2, 1, -1], 1).coef.round(3))
        [1.046 0.262]

    Source: Wold, Ruhe, Wold and Dunn (1984).
    """
    sample = as_sample(X, y, weights, intercept, standardize, no_columns_ok=bool(intercept))
    count = as_traced_count("n_components", n_components)
    return checked(
        "pls",
        lambda: with_fallback_if_needed(_pls, sample.padded(count), count),
        {**rounding_advice("lower n_components"), Status.NOT_CONVERGED: _UNRESOLVED_COMPONENTS},
        **sample.arrays,
        n_components=count,
    )


class _Projection(NamedTuple):
    """y projected on the scores wanted, or on as many as were found, and the slopes for that."""

    fitted: Array
    coef: Array
    n_found: Array


@core
def _pls(sample: Sample, n_components: Array, *, fallback: bool) -> LinearFit:
    """Once the components run out the fit is least squares, whose rank is for the SVD to judge."""
    design = make_design(sample)
    projection = _project(design, n_components)
    n_rows = (design.weights > 0).sum(dtype=jnp.int32)
    wants_all = n_components >= jnp.minimum(n_rows - int(sample.intercept), sample.X.shape[1])
    runs_out = wants_all | (n_components > projection.n_found)

    valid = design.valid & (n_components >= 0)
    coef, intercept = nan_where(~valid, design.in_original_units(projection.coef), sample)
    error, is_accurate = _certify(*lax.stop_gradient((design, projection)))
    info = make_info(error=error, valid=valid, converged=is_accurate & ~runs_out)
    fit = LinearFit(coef=coef, intercept=intercept, info=info)

    def least_squares() -> LinearFit:
        # If it fits much better, the components were lost in rounding, and the fit lies in between.
        full = on_all_components(sample)
        residuals, gap = _distance(design, full.coef * design.scale, projection.fitted)
        is_right = wants_all | residuals.allows(gap)
        return jax.tree.map(lambda a, b: jnp.where(is_right, a, b), full, fit)

    return unless(~(runs_out & valid), least_squares, fit) if fallback else fit


def _project(design: Design, n_components: Array) -> _Projection:
    fixed, spread = lax.stop_gradient(design), _spread(design)
    x_unit = nonzero_or_one(spread.max(initial=0))
    y_unit = nonzero_or_one(row_product(fixed.share, jnp.abs(fixed.y)))
    # The entries were rounded together with their column's mean, which centring does not undo.
    mean = jnp.where(spread > 0, jnp.abs(fixed.x_mean / fixed.scale), 0)
    rounding = epsilon(spread) * (ROUNDING_UNITS * spread + mean) / x_unit
    table = Table(X=design.X, unit=x_unit, y=design.y / y_unit, share=design.share)
    wanted, most = _largest_lane(n_components), max(min(design.X.shape), 1)

    def with_room(room: int) -> _Projection:
        found, n_found = components(table, rounding, wanted, room)
        loadings = jnp.where(jnp.arange(room, dtype=jnp.int32) < n_components, found.y_loading, 0)
        fitted, coef = loadings @ found.score, loadings @ found.rotation
        return _Projection(fitted * y_unit, coef * (y_unit / x_unit), n_found)

    if most <= _FEW_COMPONENTS:
        return with_room(most)
    return lax.cond(
        wanted <= _FEW_COMPONENTS, lambda: with_room(_FEW_COMPONENTS), lambda: with_room(most)
    )


def _certify(design: Design, projection: _Projection) -> tuple[Array, Array]:
    """The distance from Xβ to the projection, relative to its terms, and whether all is well."""
    coef = projection.coef
    residuals, gap = _distance(design, coef, projection.fitted)
    is_accurate = gap <= epsilon(gap)
    if needs_objective_check(coef):
        # Rounding in the products with X turns the components, and so moves the RSS.
        noise = epsilon(gap) * jnp.linalg.norm(_spread(design) * coef / residuals.size)
        is_accurate &= residuals.allows(gap + noise * jnp.sqrt(residuals.rss))
    return jnp.sqrt(gap), is_accurate


def _distance(design: Design, coef: Array, fitted: Array) -> tuple[Residuals, Array]:
    """The residuals of some slopes, and in their unit the mean square of Xβ − `fitted`."""
    design, coef, fitted = lax.stop_gradient((design, coef, fitted))
    residuals = residuals_at(design, _spread(design), coef)
    difference = (design.X @ coef - fitted) / residuals.size
    return residuals, row_product(design.share * difference, difference)


def _spread(design: Design) -> Array:
    """Each column's mean absolute deviation, which takes one pass and cannot overflow."""
    return lax.stop_gradient(row_product(design.share, jnp.abs(design.X)))


@jax.custom_batching.custom_vmap
def _largest_lane(count: Array) -> Array:
    """Under vmap, the largest count of all. The components then do not depend on the lane."""
    return count


@_largest_lane.def_vmap
def _over_lanes(_: int, batched: list[bool], count: Array) -> tuple[Array, bool]:
    return _largest_lane(count.max(initial=0)), False
