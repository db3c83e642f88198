"""The adaptive lasso: a lasso whose penalty weights come from a pilot fit."""

from dataclasses import replace

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core.arguments import as_parameter
from jaxreg._core.compiling import core
from jaxreg._core.derivatives import blank_if_failed
from jaxreg._core.reporting import checked
from jaxreg._core.results import Status, combine_infos, make_info
from jaxreg._core.validity import all_valid
from jaxreg._data.design import Sample, as_sample, make_design
from jaxreg._data.labels import reads_labels
from jaxreg._lasso import sparse_x
from jaxreg._lasso.calling import as_settings, refined_if_needed, stopping_advice
from jaxreg._lasso.fit import Settings, adaptive_weights, fit_penalised
from jaxreg._lasso.results import LassoFit
from jaxreg._least_squares.ols import ols

_NO_PILOT = (
    "the default pilot is least squares, which needs a design of full rank; "
    "pass pilot=, for example the coefficients of a ridge fit"
)


@reads_labels
@sparse_x.if_sparse(sparse_x.adaptive)
def adaptive_lasso(
    X: ArrayLike,
    y: ArrayLike,
    lam: ArrayLike,
    *,
    pilot: ArrayLike | None = None,
    gamma: ArrayLike = 1.0,
    weights: ArrayLike | None = None,
    intercept: bool = True,
    standardize: bool = False,
    tol: ArrayLike | None = None,
    max_iter: ArrayLike | None = None,
) -> LassoFit:
    """Minimise RSS/2n + λ Σ |βⱼ|/|pilotⱼ|^γ. A zero in the pilot excludes its column.

    Args:
        X: Predictors, shape (n, p), dense or SciPy sparse; p may exceed n.
        y: Response, shape (n,).
        lam: λ ≥ 0. A `jax.vmap` over it alone costs one path.
        pilot: First estimates in the units of X, shape (p,). None is least squares, which needs
            a dense X of full rank apart from constant columns.
        gamma: γ ≥ 0.
        weights: Row weights w ≥ 0, shape (n,). Weight 0 deletes a row.
        intercept: Whether to fit an unpenalised constant (static).
        standardize: Whether the penalty acts on columns of unit variance (static). The
            coefficients are in the units of X either way.
        tol: Bound on `info.error`, which covers the optimality conditions and the objective's
            relative distance from the optimum; 1e-8, or 1e-4 in float32.
        max_iter: Bound on the knots passed plus any Newton steps.

    Returns:
        A `LassoFit`.

    Examples:
        >>> import jaxreg
        >>> X, y = [[1, 1], [1, -1], [-1, 1], [-1, -1]], [3.5, 2.5, -2.5, -3.5]
        >>> print(jaxreg.adaptive_lasso(X, y, 0.3).coef.round(6))
        [2.9 0. ]

    Source: Zou (2006).
    """
    given = as_sample(X, y, weights, intercept, standardize, no_columns_ok=True)
    dtype, p = given.y.dtype, given.X.shape[1]
    lam, gamma = as_parameter("lam", lam, dtype), as_parameter("gamma", gamma, dtype)
    pilot = None if pilot is None else as_parameter("pilot", pilot, dtype, (p,))
    sample = given.padded(lam, pilot, gamma, tol, max_iter)
    settings = as_settings(sample, 1.0, None, tol, max_iter)
    return checked(
        "adaptive_lasso",
        lambda: refined_if_needed(_fit, sample, lam, pilot, gamma, settings),
        {**stopping_advice(settings.max_iter), Status.NO_SOLUTION: _NO_PILOT},
        **given.arrays,
        **settings.arrays,
        lam=lam,
        pilot=pilot,
        gamma=gamma,
    )


@core
def _fit(
    sample: Sample,
    lam: Array,
    pilot: Array | None,
    gamma: Array,
    settings: Settings,
    *,
    refine: bool,
) -> LassoFit:
    design, (n, p) = make_design(sample), sample.X.shape
    given = make_info(error=jnp.zeros_like(lam), valid=all_valid(pilot=pilot, gamma=gamma))
    inputs, has_pilot = (sample, lam, pilot, gamma), jnp.asarray(True)
    if pilot is None and not 0 < p <= n:
        pilot, has_pilot = 0 * design.X[0], jnp.asarray(p == 0)
    elif pilot is None:
        first = ols(sample.X, sample.y, weights=sample.weights, intercept=sample.intercept)
        constant = design.share @ jnp.abs(design.X) == 0
        pilot, has_pilot = first.coef, (first.estimable[int(sample.intercept) :] | constant).all()
    penalty_weights = adaptive_weights(pilot * design.scale, gamma)
    fit = fit_penalised(
        sample, lam, replace(settings, penalty_weights=penalty_weights), refine=refine
    )
    piloted = make_info(error=jnp.zeros_like(lam), valid=True, solvable=has_pilot)
    info = combine_infos(fit.info, given, piloted)
    coef, intercept, df = blank_if_failed(info, (fit.coef, fit.intercept, fit.df), inputs)
    return replace(fit, coef=coef, intercept=intercept, df=df, info=info)
