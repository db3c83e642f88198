"""The adaptive lasso: a lasso whose penalty weights come from a pilot fit."""

from dataclasses import replace

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core.arguments import as_parameter
from jaxreg._core.compiling import iterative_core
from jaxreg._core.derivatives import blank_if_failed
from jaxreg._core.linalg import nonzero_or_one
from jaxreg._core.reporting import with_fallback_if_needed
from jaxreg._core.results import Status, combine_infos, make_info
from jaxreg._core.validity import all_valid
from jaxreg._data.labels import reads_labels
from jaxreg._data.sparse import is_sparse
from jaxreg._least_squares.ols import ols
from jaxreg._penalised.arguments import as_call
from jaxreg._penalised.calls import as_limits, expects_fallback
from jaxreg._penalised.columns import measure_columns
from jaxreg._penalised.fit import Outcome, fit_model
from jaxreg._penalised.messages import reported
from jaxreg._penalised.model import Limits, Model
from jaxreg._penalised.results import LassoFit

_NO_PILOT = (
    "the default pilot is least squares, which needs a design of full rank; "
    "pass pilot=, for example the coefficients of a ridge fit"
)


@reads_labels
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
    call = as_call(
        "adaptive_lasso", X, y, weights=weights, intercept=intercept, standardize=standardize
    )
    dtype, p = call.model.y.dtype, call.model.X.shape[1]
    if pilot is None and is_sparse(X):
        raise ValueError(
            "adaptive_lasso: the default pilot is least squares, which needs a dense X; "
            "pass pilot=, for example the coefficients of elastic_net(X, y, lam, 0.0)"
        )
    lam, gamma = as_parameter("lam", lam, dtype), as_parameter("gamma", gamma, dtype)
    pilot = None if pilot is None else as_parameter("pilot", pilot, dtype, (p,))
    model = call.model.padded(lam, pilot, gamma, tol, max_iter)
    limits, expected = as_limits(model, tol, max_iter), expects_fallback(model, lam)
    return reported(
        call,
        lambda: with_fallback_if_needed(_fit, model, lam, pilot, gamma, limits, expected=expected),
        {Status.NO_SOLUTION: _NO_PILOT},
        lam=lam,
        pilot=pilot,
        gamma=gamma,
        **limits._asdict(),
    )


@iterative_core(3)
def _fit(
    model: Model, lam: Array, pilot: Array | None, gamma: Array, limits: Limits, *, fallback: bool
) -> Outcome:
    spread, inputs = measure_columns(model).spread, (model, lam, pilot, gamma)
    valid, has_pilot = all_valid(pilot=pilot, gamma=gamma), jnp.asarray(True)
    if pilot is None:
        pilot, has_pilot = _least_squares_pilot(model, spread)
    if model.standardize:
        pilot *= nonzero_or_one(spread)
    weighted = replace(model, penalty_weights=_adaptive_weights(pilot, gamma))
    fit, info, causes = fit_model(weighted, lam, limits, checks_rank=False, fallback=fallback)
    info = combine_infos(
        info, make_info(error=jnp.zeros_like(lam), valid=valid, solvable=has_pilot)
    )
    coef, intercept, df = blank_if_failed(info, (fit.coef, fit.intercept, fit.df), inputs)
    return Outcome(replace(fit, coef=coef, intercept=intercept, df=df, info=info), info, causes)


def _least_squares_pilot(model: Model, spread: Array) -> tuple[Array, Array]:
    """The slopes, and whether the data determine them."""
    n, p = model.X.shape
    if not 0 < p <= n:
        return jnp.zeros_like(spread), jnp.asarray(p == 0)
    fit = ols(model.X, model.y[:, 0], weights=model.weights, intercept=model.intercept)
    is_determined = (fit.estimable[int(model.intercept) :] | (spread == 0)).all()
    return fit.coef, is_determined


def _adaptive_weights(pilot: Array, gamma: Array) -> Array:
    """|pilot|^−γ, with a finite derivative where the pilot is 0."""
    size = jnp.abs(pilot)
    at_zero = jnp.where(gamma > 0, jnp.inf, jnp.ones_like(gamma))
    return jnp.where(size > 0, jnp.where(size > 0, size, 1) ** -gamma, at_zero)
