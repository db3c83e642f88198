"""The compiled cores: from a model to a certified fit, or to a grid of penalties."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.compiling import core
from jaxreg._core.derivatives import blank_if_failed, nan_where
from jaxreg._core.linalg import epsilon
from jaxreg._core.results import Info, has_failed, make_info
from jaxreg._core.validity import all_valid, valid_entries
from jaxreg._glm.derivatives import as_value_of, class_shift, differentiable
from jaxreg._glm.grid import N_LAMS, Grid, default_grid
from jaxreg._glm.model import Model
from jaxreg._glm.problem import Problem, Units, pose
from jaxreg._glm.result import GLMFit
from jaxreg._glm.solve import DEFAULT_MAX_ITER, Solution, null_penalty, solve_path
from jaxreg._glm.yardstick import default_tol, entry_penalties


class Outcome(NamedTuple):
    """A core's result, with what a plain call needs in order to explain a failure.

    Attributes:
        value: What the user gets.
        is_convex: Whether the loss showed no negative curvature.
        has_null_model: Whether there is a minimum when the penalised slopes are held at zero.
    """

    value: Any
    info: Info
    is_convex: Array
    has_null_model: Array


@core
def fit_model(model: Model, lam: Array | None, tol: Array, max_iter: Array) -> Outcome:
    """A `GLMFit` at one λ, at a vector of them, or, for None, on the default grid."""
    problem, units = pose(model)
    valid = model.is_valid() & all_valid(tol=tol, max_iter=max_iter)
    if lam is None:
        grid = default_grid(units.n_kept > model.X.shape[1], None, N_LAMS, model.y.dtype)
    else:
        usable = jnp.where(valid_entries("lam", lam), lam, jnp.finfo(lam.dtype).max ** 0.5)
        grid = Grid(values=usable.ravel(), is_relative=False)
    steps = jnp.where(valid, max_iter, 0)
    solution = solve_path(*lax.stop_gradient((problem, grid, tol, steps)))
    lams = grid.values
    if lam is None:
        lams = grid.penalties(_differentiable_lam_max(problem, solution), problem.l1_ratio)
    else:
        valid &= valid_entries("lam", lam).ravel()
    info = make_info(
        error=solution.error,
        n_iter=solution.n_iter,
        valid=valid & (solution.is_convex & solution.is_finite | solution.has_no_minimum),
        solvable=~solution.has_no_minimum,
        converged=solution.error <= tol,
    )
    values = blank_if_failed(info, _estimates(model, problem, units, solution, lams), (model, lam))
    lams = nan_where(has_failed(info.status), lams, model) if lam is None else lam.ravel()
    fit = GLMFit(
        **values,
        info=info,
        lam=lams,
        family=model.loss.family,
        _has_offset=model.offset is not None,
    )
    if lam is not None and lam.ndim == 0:
        fit = jax.tree.map(lambda leaf: leaf[0], fit)
    return Outcome(fit, fit.info, solution.is_convex.all(), ~solution.null_has_no_minimum)


@core
def penalty_grid(model: Model, min_ratio: Array | None, *, n_lams: int) -> Outcome:
    """The default grid. Only a null model with no closed form needs the solver."""
    problem, units = pose(model)
    valid = model.is_valid() & all_valid(min_ratio=min_ratio)
    is_convex = has_null_model = jnp.asarray(True)
    if model.has_explicit_null_model:
        lam_max = _lam_max(problem, problem.first_coef())
    else:
        no_penalties = Grid(values=jnp.zeros(0, model.y.dtype), is_relative=False)
        tol, steps = jnp.asarray(default_tol(model.y), model.y.dtype), jnp.int32(DEFAULT_MAX_ITER)
        solution = solve_path(lax.stop_gradient(problem), no_penalties, tol, steps)
        lam_max = _differentiable_lam_max(problem, solution)
        is_convex, has_null_model = solution.null_is_convex, ~solution.null_has_no_minimum
        valid &= is_convex & solution.null_is_finite | ~has_null_model
    grid = default_grid(units.n_kept > model.X.shape[1], min_ratio, n_lams, model.y.dtype)
    info = make_info(error=jnp.zeros_like(lam_max), valid=valid, solvable=has_null_model)
    lams = blank_if_failed(info, grid.penalties(lam_max, problem.l1_ratio), (model, min_ratio))
    return Outcome(lams, info, is_convex, has_null_model)


def _lam_max(problem: Problem, null_coef: Array) -> Array:
    return entry_penalties(problem.penalty, problem.gradient(null_coef), null_coef).max()


def _differentiable_lam_max(problem: Problem, solution: Solution) -> Array:
    null_coef = differentiable(solution.null_coef, problem, null_penalty(problem))
    return as_value_of(_lam_max, solution.lam_max.reshape(()), problem, null_coef)


def _excess(problem: Problem, coef: Array) -> Array:
    return problem.excess(problem.predictor(coef)).ravel()


def _estimates(
    model: Model, problem: Problem, units: Units, solution: Solution, lams: Array
) -> dict[str, Array]:
    """The fields of a path that are estimated, in the units of the data."""
    penalty = problem.penalty_at(lams[None, None])
    coef = solution.coef - class_shift(solution.coef, problem, penalty)
    coef = differentiable(coef, problem, penalty)
    excess = as_value_of(_excess, solution.excess, problem, coef)
    slopes, intercept = units.restore(coef)
    for bound in (model.lower, model.upper):
        slopes = slopes if bound is None else _snap_to(bound, slopes)
    df = (slopes != 0).any(axis=2).sum(axis=1, dtype=jnp.int32)
    if not model.has_response_axis:
        slopes, intercept = slopes[..., 0], intercept[..., 0]
    deviance = 2 * excess * units.total_weight * units.y_unit * units.y_unit
    return {"coef": slopes, "intercept": intercept, "df": df, "deviance": deviance}


def _snap_to(bound: Array, slopes: Array) -> Array:
    """Undo the rounding of a change of units, which can move a slope off its bound or past it."""
    distance = lax.stop_gradient(bound.reshape(1, -1, 1) - slopes)
    return slopes + jnp.where(
        jnp.abs(distance) < 8 * epsilon(slopes) * jnp.abs(slopes), distance, 0
    )
