"""The compiled cores: from a model to a certified fit, or to a grid of penalties."""

from dataclasses import replace
from types import ModuleType
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg._core.compiling import core, iterative_core
from jaxreg._core.derivatives import blank_if_failed, nan_where
from jaxreg._core.results import Info, has_failed, make_info
from jaxreg._core.validity import all_valid, valid_entries
from jaxreg._data.grid import N_LAMS, Grid, default_grid, given_grid
from jaxreg._data.linear_fit import n_nonzero
from jaxreg._penalised import by_homotopy, by_proximal_newton
from jaxreg._penalised.model import Limits, Model
from jaxreg._penalised.results import GLMFit, LassoFit
from jaxreg._penalised.solved import Causes, Solved
from jaxreg._penalised.unpenalised import is_unpenalised, with_least_norm


class Outcome(NamedTuple):
    """What the user gets, its status, and what explains a failure."""

    value: Any
    info: Info
    causes: Causes


def solver_for(model: Model) -> ModuleType:
    """The problem picks its solver. Each has `solve`, `start` and `default_max_iter`."""
    return by_homotopy if model.is_least_squares else by_proximal_newton


def cost_of_path(model: Model, lam: Array | None) -> float:
    """Roughly its time, over that of least squares on the same table."""
    if model.is_least_squares:
        return 2 if model.l1_ratio is None else 4
    return 2 + (N_LAMS if lam is None else lam.size) / 16


@iterative_core(lambda model, lam, *_, **__: cost_of_path(model, lam))
def fit_model(
    model: Model, lam: Array | None, limits: Limits, *, checks_rank: bool, fallback: bool
) -> Outcome:
    """The fit at one λ, at a vector of them, or, for None, on the default grid.

    Args:
        model: The data and options.
        lam: The penalties.
        limits: When to stop.
        checks_rank: Whether to look for fits that have no penalty and dependent columns.
        fallback: Whether to compile the exact steps that few fits need, and that look.
    """
    valid = model.is_valid() & all_valid(**limits._asdict())
    grid = _default_grid(model, None, N_LAMS) if lam is None else given_grid(lam)
    if not model.is_least_squares:
        limits = limits._replace(max_iter=jnp.where(valid, limits.max_iter, 0))
    solved = solver_for(model).solve(model, grid, limits, fallback)
    full_rank: Any = True
    if checks_rank and fallback:
        solved, full_rank = with_least_norm(model, solved)
    elif checks_rank:
        solved = solved._replace(
            error=jnp.where(is_unpenalised(model, solved.lams), jnp.inf, solved.error)
        )
    if lam is not None:
        valid &= valid_entries("lam", lam).ravel()
    fit = _as_fit(model, solved, valid, full_rank, limits.tol, (model, lam))
    if lam is not None:
        fit = replace(fit, lam=lam.ravel())
        fit = fit if lam.ndim else jax.tree.map(lambda leaf: leaf[0], fit)
    return Outcome(fit, fit.info, solved.causes)


@iterative_core(2)
def fit_within(model: Model, bound: Array, limits: Limits) -> Outcome:
    """The lasso subject to a bound on its weighted L1 norm."""
    is_bound = all_valid(bound=bound)
    solved = by_homotopy.solve_within(model, jnp.where(is_bound, bound, 0), limits)
    valid = model.is_valid() & all_valid(**limits._asdict()) & is_bound
    path = _as_fit(model, solved, valid, True, limits.tol, (model, bound))
    fit = jax.tree.map(lambda leaf: leaf[0], path)
    return Outcome(fit, fit.info, solved.causes)


@core
def penalty_grid(model: Model, min_ratio: Array | None, *, n_lams: int, fallback: bool) -> Outcome:
    """The default grid."""
    start = solver_for(model).start(model, fallback)
    info = make_info(
        error=jnp.zeros_like(start.lam_max),
        valid=model.is_valid() & all_valid(min_ratio=min_ratio) & (start.is_sound | (not fallback)),
        solvable=start.causes.has_null_model,
        converged=start.is_sound,
    )
    lams = _default_grid(model, min_ratio, n_lams).penalties(start.lam_max, model.l1_ratio)
    return Outcome(blank_if_failed(info, lams, (model, min_ratio)), info, start.causes)


def _default_grid(model: Model, min_ratio: Array | None, n_lams: int) -> Grid:
    is_tall = (model.row_weights > 0).sum(dtype=jnp.int32) > model.X.shape[1]
    return default_grid(is_tall, min_ratio, n_lams, model.y.dtype)


def _as_fit(
    model: Model, solved: Solved, valid: Array, full_rank: Any, tol: Array, inputs: Any
) -> LassoFit | GLMFit:
    error, is_deficient = solved.error, ~jnp.asarray(full_rank)
    converged = error <= tol
    if error.dtype == jnp.float32:
        # Rounding can hide a gain along a flat direction, unless that is one which the rank drops.
        error = jnp.where(solved.is_flat & ~is_deficient, jnp.inf, error)
        converged = (error <= tol) | is_deficient & model.is_least_squares & jnp.isfinite(error)
    info = make_info(
        error=error,
        n_iter=solved.n_iter,
        valid=valid & solved.is_sound,
        solvable=~jnp.asarray(solved.has_no_minimum),
        converged=converged,
        full_rank=full_rank,
    )
    level = solved.intercept if model.family.has_intercept else jnp.zeros_like(solved.intercept)
    estimates: Any = (solved.coef, level, solved.lams, solved.deviance)
    coef, intercept, lams, deviance = nan_where(has_failed(info.status), estimates, inputs)
    fields = {"df": n_nonzero(coef), "info": info, "lam": lams}
    if not model.has_response_axis:
        coef, intercept = coef[..., 0], intercept[..., 0]
    if not model.is_glm:
        return LassoFit(coef=coef, intercept=intercept, **fields)
    return GLMFit(
        coef=coef,
        intercept=intercept,
        **fields,
        deviance=deviance,
        family=model.family.name,
        _has_offset=model.offset is not None,
        _has_intercept=model.fits_intercept,
        _total_weight=jnp.broadcast_to(jax.lax.stop_gradient(model.row_weights).sum(), lams.shape),
    )
