"""Ridge regression in its penalised and constrained forms, and its risk."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxreg._core.arguments import as_floats, as_parameter, as_stopping, require_shape
from jaxreg._core.compiling import core
from jaxreg._core.derivatives import implicit, nan_where
from jaxreg._core.linalg import epsilon, nonzero_or_one, root_mean_square
from jaxreg._core.reporting import report
from jaxreg._core.results import Info, Status, make_info, result
from jaxreg._core.validity import all_valid
from jaxreg._data.design import LinearFit, Sample, as_sample, make_design
from jaxreg._least_squares.ridge_formulas import ridge_values, singular_values
from jaxreg._least_squares.svd import UNRESOLVED_ADVICE, optimality_error
from jaxreg._least_squares.svd_derivative import Decomposed, decompose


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
class RidgeRisk:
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
        weights: Row weights w ≥ 0, shape (n,).
        intercept: Static. Whether to fit the unpenalised b.
        standardize: Static. Whether to penalise the coefficients of columns scaled to unit
            variance. `coef` is in the units of X either way.

    Example:
        >>> import jaxreg
        >>> print(jaxreg.ridge([[0], [1], [2]], [0, 2, 4], 2.0).coef.round(3))
        [1.]
    """
    sample = as_sample(X, y, weights, intercept, standardize)
    lam = as_parameter("lam", lam, sample.y.dtype)
    advice = {Status.NOT_CONVERGED: UNRESOLVED_ADVICE}
    return report(_ridge(sample, lam), "ridge", advice, **sample.arrays, lam=lam)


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
        weights: Row weights w ≥ 0, shape (n,).
        intercept: Static. Whether to fit the unconstrained b.
        standardize: Static. Whether the bound is on the coefficients of columns scaled to unit
            variance. `coef` is in the units of X either way.
        tol: The allowed relative error in ‖β‖; by default 1e-10, or 1e-5 in float32.
        max_iter: The most Newton steps on λ; by default 100.

    Returns:
        The ridge fit at the equivalent penalty `lam`: 0 if the bound is slack, inf if it is 0.

    Example:
        >>> import jaxreg
        >>> print(jaxreg.ridge_constrained([[0], [1], [2]], [0, 2, 4], 1.0).lam.round(3))
        2.0
    """
    sample = as_sample(X, y, weights, intercept, standardize)
    bound = as_parameter("bound", bound, sample.y.dtype)
    tol, max_iter = as_stopping(
        tol, max_iter, sample.y.dtype, default_tol=(1e-5, 1e-10), default_max_iter=100
    )
    fit = _ridge_constrained(sample, bound, tol, max_iter)
    return report(
        fit, "ridge_constrained", **sample.arrays, bound=bound, tol=tol, max_iter=max_iter
    )


def ridge_risk(
    singular_values: ArrayLike, coef: ArrayLike, sigma2: ArrayLike, lam: ArrayLike
) -> RidgeRisk:
    """Bias and variance of ridge regression along each principal direction, under a true model.

    Args:
        singular_values: The design's singular values d, shape (k,) or ().
        coef: The true coefficients β in the principal basis: one each, or one for all.
        sigma2: The noise variance σ².
        lam: The penalty λ.

    Example:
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
    return report(_ridge_risk(arrays), "ridge_risk", **arrays)[0]


@core
def _ridge(sample: Sample, lam: Array) -> RidgeFit:
    data = decompose(make_design(sample), sample.intercept)
    fit, error = _fit_at(data, lam)
    valid = data.design.valid & all_valid(lam=lam)
    info = make_info(error=error, valid=valid, converged=error <= epsilon(lam) ** 0.5)
    return RidgeFit(**nan_where(~valid, fit, (sample, lam)), info=info)


@core
def _ridge_constrained(sample: Sample, bound: Array, tol: Array, max_iter: Array) -> RidgeFit:
    data = decompose(make_design(sample), sample.intercept)
    # Under a bound of zero λ is infinite. Solve for a slack one, then shrink that fit to nothing.
    radius = jnp.sqrt(jnp.where((bound > 0) & jnp.isfinite(bound), bound, 1))
    radius = jnp.where((bound > 0) & jnp.isfinite(bound), radius, jnp.inf)
    lam, n_iter = _penalty_for(*lax.stop_gradient((data, radius, tol)), max_iter)
    lam = implicit(_excess_length, _invert_excess_length, lam, (data, radius))
    beyond_rounding = (data.factors.d[0] / epsilon(lam)) ** 2
    fit, stationarity = _fit_at(data, jnp.where(bound == 0, beyond_rounding, lam), bound == 0)

    excess = _length(fit["coef"] * data.design.scale) / radius - 1
    infeasibility = jnp.where(lam > 0, jnp.abs(excess), jnp.maximum(excess, 0))
    valid = data.design.valid & all_valid(bound=bound, tol=tol, max_iter=max_iter)
    info = make_info(
        error=jnp.maximum(infeasibility, stationarity),
        valid=valid,
        n_iter=n_iter,
        converged=(infeasibility <= tol) & (stationarity <= epsilon(lam) ** 0.5),
    )
    return RidgeFit(**nan_where(~valid, fit, (sample, bound)), info=info)


def _fit_at(
    data: Decomposed, lam: Array, infinite: Array | bool = False
) -> tuple[dict[str, Array], Array]:
    """The fields of a `RidgeFit`, and its optimality error. If `infinite`, λ stands for ∞."""
    values = ridge_values(data, lam)
    coef, intercept = data.design.in_original_units(jnp.where(infinite, 0, values.coef))
    d = singular_values(data)
    fields = {
        "coef": coef,
        "intercept": intercept,
        "lam": jnp.where(infinite, jnp.inf, lam),
        "df": jnp.where(infinite, 0, values.df),
        "singular_values": d,
        "shrinkage": jnp.where(infinite, 0, _shrinkage(d, lam)),
        "loo": values.loo,
        "gcv": values.gcv,
    }
    return fields, optimality_error(data.design, data.factors.spread, values.coef, lam)


def _shrinkage(d: Array, lam: Array) -> Array:
    return d / (nonzero_or_one(d) + lam / nonzero_or_one(d))


def _length(coef: Array) -> Array:
    return root_mean_square(coef, jnp.ones_like(coef))


def _penalty_for(
    data: Decomposed, radius: Array, tol: Array, max_iter: Array
) -> tuple[Array, Array]:
    """Newton's method on 1/‖β(λ)‖, which is concave, so λ rises from 0 to the root."""
    d, projection = nonzero_or_one(data.factors.d), data.root_weighted_y @ data.factors.U

    def improve(state: Any) -> Any:
        lam, _, count = state
        coef = projection / (d + lam / d)
        length = _length(coef)
        excess = jnp.maximum(length / radius - 1, 0)
        rate = ((coef / nonzero_or_one(length)) ** 2 / d / (d + lam / d)).sum()
        return lam + excess / nonzero_or_one(rate), excess, count + 1

    start = (jnp.zeros_like(radius), jnp.full_like(radius, jnp.inf), jnp.zeros_like(max_iter))
    lam, _, n_iter = lax.while_loop(lambda s: (s[1] > tol) & (s[2] < max_iter), improve, start)
    return lam, n_iter


def _excess_length(lam: Array, parameters: tuple[Decomposed, Array]) -> Array:
    """Zero at the equivalent penalty: the bound is met exactly, or else λ is zero."""
    data, radius = parameters
    binding = lam > 0
    stand_in = nonzero_or_one(data.factors.d[0]) ** 2
    coef = ridge_values(data, jnp.where(binding, lam, stand_in)).coef
    return jnp.where(binding, _length(coef) - radius, lam)


def _invert_excess_length(lam: Array, parameters: Any) -> Callable[[Array], Array]:
    slope = jax.jacfwd(_excess_length)(lam, parameters)
    return lambda change: change / slope


@core
def _ridge_risk(arrays: dict[str, Array]) -> tuple[RidgeRisk, Info]:
    d, coef, sigma2, lam = (arrays[name] for name in ("singular_values", "coef", "sigma2", "lam"))
    kept = _shrinkage(d, lam)
    lost = jnp.where(d > 0, lam / nonzero_or_one(d**2 + lam), 1)
    bias2, variance = (lost * coef) ** 2, sigma2 * (kept / nonzero_or_one(d)) ** 2
    ratio = kept**2 + bias2 * d**2 / sigma2
    risk = RidgeRisk(bias2=bias2, variance=variance, mse=bias2 + variance, ratio=ratio)
    valid = all_valid(**arrays)
    return nan_where(~valid, risk, arrays), make_info(error=jnp.zeros_like(lam), valid=valid)
