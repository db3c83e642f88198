"""What the public functions share, from a `Call` to its result."""

from typing import Any

import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core.accuracy import DEFAULT_TOL
from jaxreg._core.arguments import as_parameter, as_static_count, as_stopping, require_affordable
from jaxreg._core.reporting import with_fallback_if_needed
from jaxreg._core.results import is_concrete
from jaxreg._data.grid import N_LAMS
from jaxreg._penalised.arguments import Call
from jaxreg._penalised.fit import fit_model, penalty_grid, solver_for
from jaxreg._penalised.messages import reported
from jaxreg._penalised.model import Limits, Model
from jaxreg._penalised.results import keep_responses
from jaxreg._prox.doubt import doubts_every_fit


def fit_at(call: Call, lam: ArrayLike, tol: Any, max_iter: Any) -> Any:
    """The fit at one penalty."""
    return _fit(call, "lam", as_parameter("lam", lam, call.model.y.dtype), tol, max_iter)


def fit_path(call: Call, lams: ArrayLike | None, tol: Any, max_iter: Any) -> Any:
    """The fits at several penalties, or at the default ones."""
    return _fit(call, "lams", as_lams(call.model, lams), tol, max_iter)


def grid_for(call: Call, n_lams: int, min_ratio: Any) -> Array:
    """The default grid."""
    if min_ratio is not None:
        min_ratio = as_parameter("min_ratio", min_ratio, call.model.y.dtype)
    model, n_lams = call.model.padded(min_ratio), as_static_count("n_lams", n_lams)

    def compute() -> Any:
        expected = expects_fallback(model, None)
        return with_fallback_if_needed(
            penalty_grid, model, min_ratio, n_lams=n_lams, expected=expected
        )

    return reported(call, compute, min_ratio=min_ratio)


def as_lams(model: Model, lams: ArrayLike | None) -> Array | None:
    """The penalties of a path, if any were given."""
    grid = None if lams is None else as_parameter("lams", lams, model.y.dtype, (None,))
    shape = (N_LAMS if grid is None else len(grid), model.X.shape[1] * model.y.shape[1])
    require_affordable("the path", shape, "pass fewer lams at a time")
    return grid


def as_limits(model: Model, tol: Any, max_iter: Any) -> Limits:
    """`tol` and `max_iter` with their defaults, for a model that has been padded if it will be."""
    most = solver_for(model).default_max_iter(model)
    return Limits(
        *as_stopping(tol, max_iter, model.y.dtype, default_tol=DEFAULT_TOL, default_max_iter=most)
    )


def checks_rank(model: Model, lams: Array | None) -> bool:
    """Whether this may be a GLM with no penalty at all. The lasso at 0 is the limit of its path."""
    may_be_free = any(map(_may_have_zero, (lams, model.penalty_weights, model.ridge_weights)))
    return model.is_glm and model.X.shape[1] > 0 and may_be_free


def expects_fallback(model: Model, lams: Array | None) -> bool:
    """Whether some column has no penalty, so that a program without exact steps cannot do."""
    if model.is_least_squares:
        return model.is_glm and _has_zero(lams)
    lacks_l1 = _has_zero(model.penalty_weights)
    lacks_both = _has_zero(model.l1_ratio) and _has_zero(model.ridge_weights)
    return _has_zero(lams) or lacks_l1 or lacks_both or doubts_every_fit(model.X)


def _may_have_zero(values: Array | None) -> bool:
    return values is not None and (not is_concrete(values) or _has_zero(values))


def _has_zero(values: Array | None) -> bool:
    return values is not None and is_concrete(values) and bool((np.asarray(values) == 0).any())


def _fit(call: Call, name: str, lam: Array | None, tol: Any, max_iter: Any) -> Any:
    model = call.model.padded(lam, tol, max_iter)
    limits = as_limits(model, tol, max_iter)

    def compute() -> Any:
        options = {"checks_rank": checks_rank(model, lam), "expected": expects_fallback(model, lam)}
        return with_fallback_if_needed(fit_model, model, lam, limits, **options)

    fit = reported(call, compute, **{name: lam}, **limits._asdict())
    keep_responses(fit, call.responses)
    return fit
