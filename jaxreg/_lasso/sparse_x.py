"""The lasso family on a SciPy sparse X, by the GLM solver, which never makes it dense."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ParamSpec, TypeVar

import jax.numpy as jnp
from jax import Array

from jaxreg._core.arguments import as_parameter, as_static_count, require_option
from jaxreg._core.compiling import core
from jaxreg._core.linalg import nonzero_or_one
from jaxreg._core.reporting import require_valid
from jaxreg._core.validity import all_valid
from jaxreg._data.sparse import is_sparse
from jaxreg._glm.api import as_lams, fit_at, grid_for
from jaxreg._glm.arguments import as_model
from jaxreg._glm.cv import cross_validated
from jaxreg._glm.designs import centre_sparse
from jaxreg._glm.model import Model
from jaxreg._glm.problem import row_weights
from jaxreg._glm.result import GLMFit
from jaxreg._lasso.fit import adaptive_weights
from jaxreg._lasso.results import LassoCV, LassoFit
from jaxreg._resampling.selection import RULES

P = ParamSpec("P")
T = TypeVar("T")


def if_sparse(route: Callable[..., T]) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Send calls with a sparse X to `route`, with the function's name and all its arguments."""

    def decorate(function: Callable[P, T]) -> Callable[P, T]:
        signature = inspect.signature(function)
        place = list(signature.parameters).index("X")

        @functools.wraps(function)
        def routed(*args: P.args, **kwargs: P.kwargs) -> T:
            if not is_sparse(args[place] if len(args) > place else kwargs.get("X")):
                return function(*args, **kwargs)
            call = signature.bind(*args, **kwargs)
            call.apply_defaults()
            return route(function.__name__, **call.arguments)

        return routed

    return decorate


def fit(function: str, lam: Any, tol: Any, max_iter: Any, **data: Any) -> LassoFit:
    """`lasso` and `elastic_net`."""
    model = _as_model(**data)
    lam = as_parameter("lam", lam, model.y.dtype)
    return _as_lasso_fit(fit_at(function, model, lam, tol, max_iter))


def path(function: str, lams: Any, tol: Any, max_iter: Any, **data: Any) -> LassoFit:
    """`lasso_path`."""
    model = _as_model(**data)
    return _as_lasso_fit(fit_at(function, model, as_lams(model, lams), tol, max_iter))


def grid(function: str, n_lams: int, min_ratio: Any, **data: Any) -> Array:
    """`lasso_lams`."""
    model = _as_model(**data)
    if min_ratio is not None:
        min_ratio = as_parameter("min_ratio", min_ratio, model.y.dtype)
    return grid_for(function, model, min_ratio, as_static_count("n_lams", n_lams))


def cv(
    function: str,
    key: Any,
    lams: Any,
    n_folds: int | None,
    folds: Any,
    rule: str,
    tol: Any,
    max_iter: Any,
    **data: Any,
) -> LassoCV:
    """`lasso_cv`."""
    require_option("rule", rule, RULES)
    model = _as_model(**data)
    chosen = cross_validated(function, key, model, lams, n_folds, folds, rule, tol, max_iter)
    return LassoCV(
        fit=_as_lasso_fit(chosen.fit),
        lams=chosen.lams,
        fold_mse=chosen.fold_loss,
        lam_min=chosen.lam_min,
        lam_1se=chosen.lam_1se,
        info=chosen.info,
    )


def adaptive(
    function: str, lam: Any, pilot: Any, gamma: Any, tol: Any, max_iter: Any, **data: Any
) -> LassoFit:
    """`adaptive_lasso`."""
    if pilot is None:
        raise ValueError(
            f"{function}: the default pilot is least squares, which needs a dense X; "
            "pass pilot=, for example the coefficients of elastic_net(X, y, lam, 0.0)"
        )
    model = _as_model(**data)
    dtype, p = model.y.dtype, model.X.shape[1]
    pilot, gamma = as_parameter("pilot", pilot, dtype, (p,)), as_parameter("gamma", gamma, dtype)
    require_valid(function, pilot=pilot, gamma=gamma)
    model = replace(model, penalty_weights=_penalty_weights(model, pilot, gamma))
    return _as_lasso_fit(fit_at(function, model, as_parameter("lam", lam, dtype), tol, max_iter))


def constrained(function: str, **_: Any) -> LassoFit:
    """`lasso_constrained`, which only the homotopy solves."""
    raise TypeError(
        f"{function} needs a dense X; pass X.toarray(), or fit lasso_path, which takes a sparse "
        "one, and keep the last fit within the bound"
    )


@core
def _penalty_weights(model: Model, pilot: Array, gamma: Array) -> Array:
    """The adaptive weights. They are NaN for invalid settings, so that the fit is invalid too."""
    if model.standardize:
        weights = row_weights(model)
        *_, spread = centre_sparse(model.X, weights / weights.sum(), model.intercept)
        pilot *= nonzero_or_one(spread)
    return jnp.where(all_valid(pilot=pilot, gamma=gamma), adaptive_weights(pilot, gamma), jnp.nan)


def _as_model(**data: Any) -> Model:
    model, _ = as_model(**data)
    if model.has_response_axis:
        raise ValueError(
            f"y must have shape ({len(model.y)},), not {model.y.shape}; glm fits several responses"
        )
    return model


def _as_lasso_fit(fit: GLMFit) -> LassoFit:
    return LassoFit(coef=fit.coef, intercept=fit.intercept, info=fit.info, lam=fit.lam, df=fit.df)
