"""Ridge regression in its penalised and constrained forms, and its risk.

Sources: Hoerl and Kennard (1970); Moré and Sorensen (1983) for the penalty that meets a bound.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxreg._core.arguments import as_floats, as_parameter, as_stopping, require_shape
from jaxreg._core.compiling import core
from jaxreg._core.derivatives import blank_if_failed, implicit, nan_where
from jaxreg._core.linalg import epsilon, nonzero_or_one, root_mean_square
from jaxreg._core.reporting import checked
from jaxreg._core.results import Batchable, Info, Status, is_concrete, make_info, result
from jaxreg._core.sums import row_product
from jaxreg._core.validity import all_valid
from jaxreg._data.design import Sample, as_sample
from jaxreg._data.labels import reads_labels
from jaxreg._data.linear_fit import LinearFit
from jaxreg._data.padding import cut
from jaxreg._least_squares.certificate import (
    UNRESOLVED,
    gap_by_direction,
    needs_objective_check,
    residuals_at,
    rounding_advice,
)
from jaxreg._least_squares.ridge_formulas import ridge_values, singular_values
from jaxreg._least_squares.svd_derivative import DesignWithSVD, with_svd


@result
class RidgeFit(LinearFit):
    """A ridge fit: `coef`, `intercept`, `info` and `predict`, and the following.

    Attributes:
        lam: The penalty.
        df: Effective degrees of freedom, the sum of `shrinkage`; the intercept is not counted.
        singular_values: Those of the centred, weighted and (if asked) standardised design, shape
            (min(n, p),). They are exactly zero beyond its numerical rank.
        shrinkage: d²/(d² + λ) for each singular value d.
        loo: The weighted mean squared error of predicting each row from a fit without it. Column
            scales, if standardising, are those of all the rows.
        gcv: `loo` with each leverage replaced by the mean over the rows of positive weight.
    """

    lam: Array
    df: Array
    singular_values: Array
    shrinkage: Array
    loo: Array
    gcv: Array


@result
class RidgeRisk(Batchable):
    """The expected squared error of each ridge coefficient in the principal basis.

    Attributes:
        bias2: The squared bias, β²λ²/(d² + λ)².
        variance: σ²d²/(d² + λ)².
        mse: Their sum.
        ratio: `mse` over σ²/d², that of least squares. Below 1, shrinkage helps.
    """

    bias2: Array
    variance: Array
    mse: Array
    ratio: Array


@reads_labels
def ridge(
    X: ArrayLike,
    y: ArrayLike,
    lam: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    intercept: bool = True,
    standardize: bool = False,
) -> RidgeFit:
    """Minimise Σ wᵢ(yᵢ − b − xᵢᵀβ)² + λ‖β‖², with exact leave-one-out error.

    `jax.vmap` over `lam` factorises X once. At λ = 0 this is the minimum-norm least-squares fit.

    Args:
        X: Predictors, shape (n, p).
        y: Response, shape (n,).
        lam: The penalty λ ≥ 0, on the scale of scikit-learn's `Ridge`.
        weights: Row weights w ≥ 0, shape (n,). Weight 0 deletes the row, whatever it holds.
        intercept: Static. Whether to fit the unpenalised b.
        standardize: Static. Whether to penalise the coefficients of columns scaled to unit
            variance. `coef` is in the units of X either way.

    Returns:
        A `RidgeFit`.

    Examples:
        >>> import jaxreg
        >>> print(jaxreg.ridge([[0], [1], [2]], [0, 2, 4], 2.0).coef.round(3))
        [1.]
    """
    sample = as_sample(X, y, weights, intercept, standardize, no_columns_ok=bool(intercept))
    lam = as_parameter("lam", lam, sample.y.dtype)
    advice = rounding_advice("raise lam")
    fit = checked(
        "ridge", lambda: _ridge(sample.padded(lam), lam), advice, **sample.arrays, lam=lam
    )
    return _without_padding(fit, sample)


@reads_labels
def ridge_constrained(
    X: ArrayLike,
    y: ArrayLike,
    bound: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    intercept: bool = True,
    standardize: bool = False,
    tol: ArrayLike | None = None,
    max_iter: ArrayLike | None = None,
) -> RidgeFit:
    """Minimise Σ wᵢ(yᵢ − b − xᵢᵀβ)² subject to Σβⱼ² ≤ `bound`.

    Args:
        X: Predictors, shape (n, p).
        y: Response, shape (n,).
        bound: The largest allowed sum of squared coefficients.
        weights: Row weights w ≥ 0, shape (n,). Weight 0 deletes the row, whatever it holds.
        intercept: Static. Whether to fit the unconstrained b.
        standardize: Static. Whether the bound is on the coefficients of columns scaled to unit
            variance. `coef` is in the units of X either way.
        tol: The allowed relative error in ‖β‖; by default 1e-10, or 1e-5 in float32.
        max_iter: The most Newton steps on λ; by default 100.

    Returns:
        The ridge fit at the equivalent penalty `lam`: 0 if the bound is slack, inf if it is 0.

    Examples:
        >>> import jaxreg
        >>> print(jaxreg.ridge_constrained([[0], [1], [2]], [0, 2, 4], 1.0).lam.round(3))
        2.0
    """
    sample = as_sample(X, y, weights, intercept, standardize, no_columns_ok=bool(intercept))
    bound = as_parameter("bound", bound, sample.y.dtype)
    tol, max_iter = as_stopping(
        tol, max_iter, sample.y.dtype, default_tol=(1e-5, 1e-10), default_max_iter=100
    )
    settings = {"bound": bound, "tol": tol, "max_iter": max_iter}

    def why_not_converged(fit: RidgeFit) -> str:
        error = float(fit.info.error)
        if float(tol) < 8 * epsilon(bound) and float(tol) < error < 8 * epsilon(bound):
            return "tol is below the rounding of this float type; raise it"
        if int(fit.info.n_iter) >= int(max_iter) and error > float(tol):
            return f"the bound was not met in max_iter = {int(max_iter)} steps; raise max_iter"
        return UNRESOLVED

    fit = checked(
        "ridge_constrained",
        lambda: _ridge_constrained(sample.padded(settings), bound, tol, max_iter),
        {**rounding_advice("lower the bound"), Status.NOT_CONVERGED: why_not_converged},
        **sample.arrays,
        **settings,
    )
    return _without_padding(fit, sample)


def ridge_risk(
    singular_values: ArrayLike, coef: ArrayLike, sigma2: ArrayLike, lam: ArrayLike
) -> RidgeRisk:
    """Bias and variance of ridge regression along each principal direction, under a true model.

    Args:
        singular_values: The design's singular values d, shape (k,) or ().
        coef: The true coefficients β in the principal basis: one each, or one for all.
        sigma2: The noise variance σ².
        lam: The penalty λ.

    Returns:
        A `RidgeRisk`.

    Examples:
        >>> import jaxreg
        >>> print(jaxreg.ridge_risk([1.0], [1.0], 1.0, 1.0).ratio)
        [0.5]
    """
    (d,) = as_floats(singular_values=singular_values)
    require_shape("singular_values", d, (None,), ())
    arrays = {
        "singular_values": d,
        "coef": as_parameter("coef", coef, d.dtype, d.shape, ()),
        "sigma2": as_parameter("sigma2", sigma2, d.dtype),
        "lam": as_parameter("lam", lam, d.dtype),
    }
    risk, _ = checked("ridge_risk", lambda: _ridge_risk(arrays), **arrays)
    return risk


def _without_padding(fit: RidgeFit, sample: Sample) -> RidgeFit:
    """Drop the zero singular values that rows of padding add to a wide design."""
    count = min(sample.X.shape)
    if not is_concrete(fit) or len(fit.shrinkage) == count:
        return fit
    return replace(
        fit, singular_values=cut(fit.singular_values, count), shrinkage=cut(fit.shrinkage, count)
    )


class _Verdict(NamedTuple):
    """The error in the gradient, and whether rounding allows the status OK.

    `accurate` speaks of the directions within the numerical rank, and `determined` of the others.
    """

    error: Array
    accurate: Array
    determined: Array | bool


@core
def _ridge(sample: Sample, lam: Array) -> RidgeFit:
    data = with_svd(sample)
    fields, coef = _fit_at(data, sample, lam)
    verdict = _judge(data, coef, lam, penalised=True)
    valid = data.design.valid & all_valid(lam=lam)
    info = make_info(
        error=verdict.error,
        valid=valid,
        converged=verdict.accurate,
        full_rank=verdict.determined,
    )
    # Only bad input fails. Blanking by that spares the certificate when `info` is not read.
    return RidgeFit(**nan_where(~valid, fields, (sample, lam)), info=info)


@core
def _ridge_constrained(sample: Sample, bound: Array, tol: Array, max_iter: Array) -> RidgeFit:
    data = with_svd(sample)
    # Under a bound of zero λ is infinite. Solve for a slack one, then shrink that fit to nothing.
    radius = jnp.sqrt(jnp.where((bound > 0) & jnp.isfinite(bound), bound, 1))
    radius = jnp.where((bound > 0) & jnp.isfinite(bound), radius, jnp.inf)
    lam, n_iter = _penalty_for(*lax.stop_gradient((data, radius, tol)), max_iter)
    lam = implicit(_bound_condition, _invert_bound_condition, lam, (data, radius))
    beyond_rounding = (data.svd.d[0] / epsilon(lam)) ** 2
    finite_lam = jnp.where(bound == 0, beyond_rounding, lam)
    fields, coef = _fit_at(data, sample, finite_lam, infinite=bound == 0)
    verdict = _judge(data, coef, finite_lam, penalised=False)

    overshoot = _length(coef) / radius - 1
    infeasibility = jnp.where(lam > 0, jnp.abs(overshoot), jnp.maximum(overshoot, 0))
    valid = data.design.valid & all_valid(bound=bound, tol=tol, max_iter=max_iter)
    info = make_info(
        error=jnp.maximum(infeasibility, verdict.error),
        valid=valid,
        n_iter=n_iter,
        converged=(infeasibility <= tol) & verdict.accurate,
        full_rank=verdict.determined,
    )
    return RidgeFit(**nan_where(~valid, fields, (sample, bound)), info=info)


def _fit_at(
    data: DesignWithSVD, sample: Sample, lam: Array, infinite: Array | bool = False
) -> tuple[dict[str, Array], Array]:
    """The fields of a `RidgeFit`, and the slopes in the design's units. λ may stand for ∞."""
    values = ridge_values(data, lam)
    coef, intercept = data.design.in_original_units(jnp.where(infinite, 0, values.coef))
    d = singular_values(data)[: min(sample.X.shape)]
    fields = {
        "coef": coef[: sample.X.shape[1]],
        "intercept": intercept,
        "lam": jnp.where(infinite, jnp.inf, lam),
        "df": jnp.where(infinite, 0, values.df),
        "singular_values": d,
        "shrinkage": jnp.where(infinite, 0, _shrinkage(d, lam)),
        "loo": values.loo,
        "gcv": values.gcv,
    }
    return fields, values.coef


def _judge(data: DesignWithSVD, coef: Array, lam: Array, *, penalised: bool) -> _Verdict:
    residuals = residuals_at(data.design, data.svd.spread, coef, lam)
    small_gradient = residuals.error <= epsilon(coef) ** 0.5
    if not needs_objective_check(coef):
        return _Verdict(residuals.error, small_gradient, True)
    gaps = gap_by_direction(residuals, data.design, data.svd, lam)
    within_rank = jnp.where(data.svd.kept, gaps, 0).sum()
    accurate = small_gradient & residuals.allows(within_rank, penalised=penalised)
    return _Verdict(residuals.error, accurate, residuals.allows(gaps.sum(), penalised=penalised))


def _shrinkage(d: Array, lam: Array) -> Array:
    return d / (nonzero_or_one(d) + lam / nonzero_or_one(d))


def _length(coef: Array) -> Array:
    return root_mean_square(coef, jnp.ones_like(coef))


class _PenaltySearch(NamedTuple):
    lam: Array
    overshoot: Array  # How far ‖β‖ was above the radius before the last step, relative to it.
    n_steps: Array


def _penalty_for(
    data: DesignWithSVD, radius: Array, tol: Array, max_iter: Array
) -> tuple[Array, Array]:
    """Newton's method on 1/‖β(λ)‖, which is concave, so λ rises from 0 to the root."""
    d, projection = nonzero_or_one(data.svd.d), row_product(data.root_weighted_y, data.svd.U)

    def unfinished(search: _PenaltySearch) -> Array:
        return (search.overshoot > tol) & (search.n_steps < max_iter)

    def newton_step(search: _PenaltySearch) -> _PenaltySearch:
        lam = search.lam
        coef = projection / (d + lam / d)
        length = _length(coef)
        overshoot = jnp.maximum(length / radius - 1, 0)
        rate = ((coef / nonzero_or_one(length)) ** 2 / d / (d + lam / d)).sum()
        return _PenaltySearch(lam + overshoot / nonzero_or_one(rate), overshoot, search.n_steps + 1)

    start = _PenaltySearch(
        jnp.zeros_like(radius), jnp.full_like(radius, jnp.inf), jnp.zeros_like(max_iter)
    )
    end = lax.while_loop(unfinished, newton_step, start)
    return end.lam, end.n_steps


def _bound_condition(lam: Array, parameters: tuple[DesignWithSVD, Array]) -> Array:
    """Zero at the equivalent penalty: the bound is met exactly, or else λ is zero."""
    data, radius = parameters
    binding = lam > 0
    stand_in = nonzero_or_one(data.svd.d[0]) ** 2
    coef = ridge_values(data, jnp.where(binding, lam, stand_in)).coef
    return jnp.where(binding, _length(coef) - radius, lam)


def _invert_bound_condition(lam: Array, parameters: Any) -> Callable[[Array], Array]:
    slope = jax.jacfwd(_bound_condition)(lam, parameters)
    return lambda change: change / slope


@core
def _ridge_risk(arrays: dict[str, Array]) -> tuple[RidgeRisk, Info]:
    d, coef, sigma2, lam = (arrays[name] for name in ("singular_values", "coef", "sigma2", "lam"))
    shrinkage = _shrinkage(d, lam)
    lost = jnp.where(d > 0, lam / nonzero_or_one(d**2 + lam), 1)
    bias2, variance = (lost * coef) ** 2, sigma2 * (shrinkage / nonzero_or_one(d)) ** 2
    ratio = shrinkage**2 + bias2 * d**2 / sigma2
    risk = RidgeRisk(bias2=bias2, variance=variance, mse=bias2 + variance, ratio=ratio)
    info = make_info(error=jnp.zeros_like(lam), valid=all_valid(**arrays))
    return blank_if_failed(info, risk, arrays), info
