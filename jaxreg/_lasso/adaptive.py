"""The adaptive lasso: a lasso whose penalty weights come from a pilot fit."""

from dataclasses import replace
from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core.arguments import as_parameter
from jaxreg._core.compiling import core
from jaxreg._core.derivatives import nan_where
from jaxreg._core.reporting import report
from jaxreg._core.results import Status, combine_infos, has_failed, make_info
from jaxreg._core.validity import all_valid
from jaxreg._data.design import Sample, as_sample, make_design
from jaxreg._l1.solve import mending_on_demand
from jaxreg._lasso.api import as_settings
from jaxreg._lasso.fit import LassoFit, fit_penalised
from jaxreg._least_squares.ols import ols

_NO_PILOT = (
    "the default pilot is least squares, which needs a design of full rank; "
    "pass pilot=, for example the coefficients of a ridge fit"
)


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
        pilot: First estimates in the units of X, shape (p,). None is least squares, which needs
            full rank apart from constant columns.
        gamma: γ ≥ 0. The other arguments are those of `lasso`.

    Returns:
        A `LassoFit`.

    Example:
        >>> import jaxreg
        >>> X, y = [[1, 1], [1, -1], [-1, 1], [-1, -1]], [3.5, 2.5, -2.5, -3.5]
        >>> print(jaxreg.adaptive_lasso(X, y, 0.3).coef.round(6))
        [2.9 0. ]

    Source: Zou (2006).
    """
    sample = as_sample(X, y, weights, intercept, standardize)
    dtype, settings = sample.y.dtype, as_settings(sample, 1.0, None, tol, max_iter)
    arguments: dict[str, Any] = {
        "lam": as_parameter("lam", lam, dtype),
        "pilot": None if pilot is None else as_parameter("pilot", pilot, dtype, sample.X.shape[1:]),
        "gamma": as_parameter("gamma", gamma, dtype),
        "tol": settings["tol"],
        "max_iter": settings["max_iter"],
    }
    fit = mending_on_demand(_fit, sample, **arguments)
    return report(
        fit, "adaptive_lasso", {Status.NO_SOLUTION: _NO_PILOT}, **sample.arrays, **arguments
    )


@core
def _fit(
    sample: Sample,
    lam: Array,
    pilot: Array | None,
    gamma: Array,
    tol: Array,
    max_iter: Array,
    *,
    mend: bool,
) -> LassoFit:
    design, (n, p) = make_design(sample), sample.X.shape
    given = make_info(error=jnp.zeros_like(lam), valid=all_valid(pilot=pilot, gamma=gamma))
    inputs, has_pilot = (sample, lam, pilot, gamma), jnp.asarray(True)
    if pilot is None and p > n:
        pilot, has_pilot = 0 * design.X[0], jnp.asarray(False)
    elif pilot is None:
        first = ols(sample.X, sample.y, weights=sample.weights, intercept=sample.intercept)
        constant = design.share @ jnp.abs(design.X) == 0
        pilot, has_pilot = first.coef, (first.estimable[-p:] | constant).all()
    size = jnp.abs(pilot * design.scale)
    at_zero = jnp.where(gamma > 0, jnp.inf, jnp.ones_like(gamma))
    penalty_weights = jnp.where(size > 0, jnp.where(size > 0, size, 1) ** -gamma, at_zero)
    fit = fit_penalised(sample, lam, None, penalty_weights, tol, max_iter, mend=mend)
    piloted = make_info(error=jnp.zeros_like(lam), valid=True, solvable=has_pilot)
    info = combine_infos(fit.info, given, piloted)
    failed = has_failed(info.status)
    coef, intercept = nan_where(failed, (fit.coef, fit.intercept), inputs)
    return replace(fit, coef=coef, intercept=intercept, df=jnp.where(failed, 0, fit.df), info=info)
