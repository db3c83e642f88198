"""Solve a dense least-squares model: the lasso by its homotopy, and the elastic net by Newton."""

import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.linalg import epsilon
from jaxreg._core.loops import unless
from jaxreg._core.sums import total
from jaxreg._core.validity import all_valid
from jaxreg._data.design import Design, Sample, make_design
from jaxreg._data.gram import Gram
from jaxreg._data.grid import Grid
from jaxreg._l1.problem import Solution
from jaxreg._l1.problem import default_max_iter as room_for_a_path
from jaxreg._l1.solve import largest_penalty, solve_constrained, solve_path
from jaxreg._penalised.model import Limits, Model
from jaxreg._penalised.scaling import Scaled, forms_gram, scale_problem
from jaxreg._penalised.solved import Solved, Start


def default_max_iter(model: Model) -> int:
    """Room for the knots of a whole path, and for Newton steps after them."""
    n, p = model.X.shape
    return room_for_a_path(p if forms_gram(n, p, by_homotopy=model.may_be_lasso) else n)


def solve(model: Model, grid: Grid, limits: Limits, fallback: bool) -> Solved:
    """The fits at a grid's penalties, with their derivatives."""
    design, scaled = _pose(model)
    lams, ratio, max_iter = grid.values, model.l1_ratio, limits.max_iter
    if ratio is not None:
        ratio = jnp.where(all_valid(l1_ratio=ratio), ratio, 0.5)
    if grid.is_relative:
        lams = grid.penalties(_lam_max(model, scaled), ratio)
    if model.is_glm:  # A GLM's max_iter counts Newton steps alone, so its knots come on top.
        max_iter = jnp.minimum(max_iter, 2**30) + default_max_iter(model)
    solution = solve_path(
        scaled.problem,
        scaled.certificate,
        scaled.penalty(lams if ratio is None else lams * ratio),
        None if ratio is None else lams * (1 - ratio),
        limits.tol,
        max_iter,
        is_lasso=ratio == 1 if ratio is not None and model.may_be_lasso else None,
        fallback=fallback,
    )
    return _in_given_units(model, design, scaled, solution, lams)


def solve_within(model: Model, bound: Array, limits: Limits) -> Solved:
    """The fit whose weighted L1 norm is at most `bound`, as a path of one."""
    design, scaled = _pose(model)
    solution, lam = solve_constrained(
        scaled.problem, scaled.certificate, scaled.penalty(bound), *limits
    )
    path = Solution(
        coef=solution.coef[None], error=solution.error[None], n_iter=solution.n_iter[None]
    )
    return _in_given_units(model, design, scaled, path, lam[None] * scaled.y_unit)


def start(model: Model, fallback: bool) -> Start:
    """Where the default grid starts."""
    return Start(_lam_max(model, _pose(model)[1]))


def as_design(model: Model, *, standardize: bool) -> Design:
    """A dense model's columns, with its first response less any offset."""
    y = model.y if model.offset is None else model.y - model.offset
    return make_design(
        Sample(
            X=model.X,
            y=y[:, 0],
            weights=model.weights,
            intercept=model.intercept,
            standardize=standardize,
        )
    )


def _pose(model: Model) -> tuple[Design, Scaled]:
    design = as_design(model, standardize=model.standardize)
    return design, scale_problem(
        design,
        model.l1_factors,
        model.ridge_factors,
        intercept=model.intercept,
        by_homotopy=model.may_be_lasso,
    )


def _lam_max(model: Model, scaled: Scaled) -> Array:
    has_free = model.penalty_weights is not None
    return largest_penalty(scaled.problem, has_free_variables=has_free) * scaled.y_unit


def _in_given_units(
    model: Model, design: Design, scaled: Scaled, path: Solution, lams: Array
) -> Solved:
    slopes = scaled.slopes(path.coef)[:, : design.X.shape[1]]
    coef, intercept = design.in_original_units(slopes)
    deviance = None
    if model.is_glm:
        mean_square = _mean_square(design, scaled, path.coef, slopes)
        deviance = mean_square * total(design.weights) * scaled.y_unit * scaled.y_unit
    return Solved(lams, coef[..., None], intercept[:, None], deviance, path.error, path.n_iter)


def _mean_square(design: Design, scaled: Scaled, coef: Array, slopes: Array) -> Array:
    """Each fit's mean squared residual over `y_unit`², from G unless that would cancel."""
    problem, y = scaled.problem, design.y / scaled.y_unit

    def from_residuals() -> Array:
        residuals = y[:, None] - design.X @ (slopes.T / scaled.y_unit)
        return total(design.share[:, None] * residuals * residuals)

    if not isinstance(problem.quadratic, Gram):
        return from_residuals()
    explained = (coef * (2 * problem.target[None] - problem.quadratic.times(coef))).sum(axis=1)
    from_gram = total(design.share * y * y) - explained
    terms = lax.stop_gradient(1 + jnp.abs(coef).sum(axis=1) ** 2)
    return unless((from_gram > epsilon(y) ** 0.35 * terms).all(), from_residuals, from_gram)
