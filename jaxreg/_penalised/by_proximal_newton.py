"""Solve a model by proximal Newton."""

import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.accuracy import default_tol
from jaxreg._core.linalg import epsilon
from jaxreg._core.sums import total
from jaxreg._data.grid import Grid
from jaxreg._penalised.model import Limits, Model
from jaxreg._penalised.posing import pose
from jaxreg._penalised.solved import Causes, Solved, Start
from jaxreg._prox.batch import Fits
from jaxreg._prox.derivatives import as_value_of, class_shift, with_derivatives
from jaxreg._prox.null_scale import entry_penalties
from jaxreg._prox.path import DEFAULT_MAX_ITER, Path, null_penalty, proximal_path
from jaxreg._prox.problem import Problem


def default_max_iter(model: Model) -> int:
    """The Newton steps that a batch of penalties may take."""
    return DEFAULT_MAX_ITER


def solve(model: Model, grid: Grid, limits: Limits, fallback: bool) -> Solved:
    """The fits at a grid's penalties, with their derivatives."""
    problem, units = pose(model)
    path = proximal_path(problem, grid, *limits, fallback=fallback)
    fits, lams = path.fits, grid.values
    if grid.is_relative:
        lams = grid.penalties(_differentiable_lam_max(problem, path), problem.l1_ratio)
    penalty = problem.penalty_at(lams[None, None])
    coef = with_derivatives(fits.coef - class_shift(fits.coef, problem, penalty), problem, penalty)
    half_deviance = as_value_of(_half_deviance, fits.verdict.half_deviance, problem, coef).ravel()
    slopes, intercept = units.restore(coef)
    for bound in (model.lower, model.upper):
        slopes = slopes if bound is None else _snap_to(bound, slopes)
    error = fits.verdict.error.ravel()
    if not fallback:  # Every fit is measured against the null model, which may need it too.
        error = jnp.where(jnp.isinf(path.null.verdict.error).any(), jnp.inf, error)
    # If a positive λ has no minimum, the fault lies with columns that it does not reach.
    is_hopeless = path.null.has_no_minimum.any() | (fits.has_no_minimum.ravel() & (lams > 0)).any()
    return Solved(
        lams=lams,
        coef=slopes,
        intercept=intercept,
        deviance=2 * half_deviance * total(model.row_weights) * units.y_unit * units.y_unit,
        error=error,
        n_iter=fits.n_iter.ravel(),
        is_sound=_is_sound(fits) | (not fallback),
        has_no_minimum=fits.has_no_minimum.ravel(),
        is_flat=fits.verdict.is_flat.ravel(),
        causes=Causes(fits.is_convex.all(), ~is_hopeless),
    )


def start(model: Model, fallback: bool) -> Start:
    """Where the default grid starts. Only a null model with no closed form needs the solver."""
    problem, _ = pose(model)
    if _has_explicit_null_model(model):
        return Start(_lam_max(problem, problem.first_coef()))
    no_penalties = Grid(values=jnp.zeros(0, model.y.dtype), is_relative=False)
    tol, steps = jnp.asarray(default_tol(model.y), model.y.dtype), jnp.int32(DEFAULT_MAX_ITER)
    path = proximal_path(problem, no_penalties, tol, steps, fallback=fallback)
    null = path.null
    is_sound = _is_sound(null) if fallback else jnp.isfinite(null.verdict.error)
    causes = Causes(null.is_convex.all(), ~null.has_no_minimum.any())
    return Start(_differentiable_lam_max(problem, path), is_sound.all(), causes)


def _has_explicit_null_model(model: Model) -> bool:
    if model.penalty_weights is not None or not model.family.is_built_in:
        return False
    return model.offset is None or model.family.offset_shifts_intercept or not model.fits_intercept


def _is_sound(fits: Fits) -> Array:
    is_finite = jnp.isfinite(fits.verdict.half_deviance) & jnp.isfinite(fits.verdict.violation)
    return (fits.is_convex & is_finite | fits.has_no_minimum).ravel()


def _lam_max(problem: Problem, null_coef: Array) -> Array:
    return entry_penalties(problem.penalty, problem.gradient(null_coef), null_coef).max()


def _differentiable_lam_max(problem: Problem, path: Path) -> Array:
    null_coef = with_derivatives(path.null.coef, problem, null_penalty(problem))
    return as_value_of(_lam_max, path.lam_max.reshape(()), problem, null_coef)


def _half_deviance(problem: Problem, coef: Array) -> Array:
    return problem.half_deviance(problem.predictor(coef))


def _snap_to(bound: Array, slopes: Array) -> Array:
    """Undo the rounding of a change of units, which can move a slope off its bound or past it."""
    distance = lax.stop_gradient(bound.reshape(1, -1, 1) - slopes)
    return slopes + jnp.where(
        jnp.abs(distance) < 8 * epsilon(slopes) * jnp.abs(slopes), distance, 0
    )
