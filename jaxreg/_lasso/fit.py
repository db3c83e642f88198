"""The compiled cores of the lasso family: from a sample to a certified fit."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg._core.compiling import core
from jaxreg._core.derivatives import nan_where
from jaxreg._core.linalg import nonzero_or_one
from jaxreg._core.reductions import count
from jaxreg._core.results import has_failed, make_info, result, static
from jaxreg._core.validity import all_valid, valid_entries
from jaxreg._data.design import Design, Sample, make_design
from jaxreg._l1.problem import Solution
from jaxreg._l1.solve import solve_constrained, solve_free_variables, solve_path, usable_penalties
from jaxreg._lasso.results import LassoFit
from jaxreg._lasso.scaling import Scaled, scale_problem

N_LAMS = 100
# Ridge has no largest useful penalty, so its grid starts where this L1 ratio's would, as in glmnet.
_LEAST_L1_RATIO = 1e-3


@result
class Settings:
    """A call's arguments, other than its data and penalties.

    Attributes:
        l1_ratio: None if it is known to be 1.
        penalty_weights: None for ones.
        tol: The error that certifies an answer.
        max_iter: Bound on knots and Newton steps.
        may_be_lasso: Whether `l1_ratio` is 1, or is traced and so could be.
    """

    l1_ratio: Array | None
    penalty_weights: Array | None
    tol: Array
    max_iter: Array
    may_be_lasso: bool = static()

    @property
    def arrays(self) -> dict[str, Array | None]:
        """The arrays by argument name, for validation and error messages."""
        names = ("l1_ratio", "penalty_weights", "tol", "max_iter")
        return {name: getattr(self, name) for name in names}


@core
def fit_penalised(
    sample: Sample, lam: Array | None, settings: Settings, *, refine: bool
) -> LassoFit:
    """Fit at one λ, at a vector, or on the default grid. `solve_path` describes `refine`."""
    design, scaled = _pose(sample, settings)
    inputs = (sample, lam, settings.l1_ratio, settings.penalty_weights)
    if lam is None:
        lam = _grid(design, scaled, settings, None, N_LAMS, inputs)
    l1, l2, is_lasso = usable_penalties(lam).ravel(), None, None
    if settings.l1_ratio is not None:
        ratio = jnp.where(all_valid(l1_ratio=settings.l1_ratio), settings.l1_ratio, 0.5)
        l1, l2 = l1 * ratio, l1 * (1 - ratio)
        is_lasso = ratio == 1 if settings.may_be_lasso else None
    solution = solve_path(
        scaled.problem,
        scaled.penalty(l1),
        l2,
        settings.tol,
        settings.max_iter,
        is_lasso=is_lasso,
        yardstick=scaled.yardstick,
        table=scaled.table,
        refine=refine,
    )
    solution = jax.tree.map(lambda x: x.reshape(lam.shape + x.shape[1:]), solution)
    return _package(design, scaled, solution, lam, valid_entries("lam", lam), settings, inputs)


@core
def fit_constrained(sample: Sample, bound: Array, settings: Settings) -> LassoFit:
    """Fit subject to a bound on the L1 norm."""
    design, scaled = _pose(sample, settings)
    valid = all_valid(bound=bound)
    solution, lam = solve_constrained(
        scaled.problem,
        scaled.penalty(jnp.where(valid, bound, 0)),
        settings.tol,
        settings.max_iter,
        yardstick=scaled.yardstick,
        table=scaled.table,
    )
    fit = _package(design, scaled, solution, lam * scaled.y_unit, valid, settings, (sample, bound))
    return replace(fit, lam=nan_where(has_failed(fit.info.status), fit.lam, (sample, bound)))


@core
def penalty_grid(
    sample: Sample, settings: Settings, min_ratio: Array | None, *, n_lams: int
) -> Array:
    """A geometric grid down from the smallest λ at which every penalised coefficient is zero."""
    inputs = (sample, settings.l1_ratio, min_ratio, settings.penalty_weights)
    return _grid(*_pose(sample, settings), settings, min_ratio, n_lams, inputs)


def adaptive_weights(pilot: Array, gamma: Array) -> Array:
    """|pilot|^−γ, with a finite derivative where the pilot is 0."""
    size = jnp.abs(pilot)
    at_zero = jnp.where(gamma > 0, jnp.inf, jnp.ones_like(gamma))
    return jnp.where(size > 0, jnp.where(size > 0, size, 1) ** -gamma, at_zero)


def _pose(sample: Sample, settings: Settings) -> tuple[Design, Scaled]:
    design = make_design(sample)
    return design, scale_problem(
        design,
        settings.penalty_weights,
        intercept=sample.intercept,
        by_homotopy=settings.may_be_lasso,
    )


def _grid(
    design: Design,
    scaled: Scaled,
    settings: Settings,
    min_ratio: Array | None,
    n_lams: int,
    inputs: Any,
) -> Array:
    problem = scaled.problem
    gradient, weights = problem.target, problem.l1_weights
    if settings.penalty_weights is not None:
        gradient = problem.negative_gradient(solve_free_variables(problem), jnp.zeros_like(weights))
    enters_at = jnp.where(
        problem.allowed & (weights > 0), abs(gradient) / nonzero_or_one(weights), 0
    )
    # With nothing to explain, every λ gives the same fit and any grid will do.
    top = nonzero_or_one(enters_at[jnp.argmax(enters_at)] * scaled.y_unit)
    if settings.l1_ratio is not None:
        top /= jnp.maximum(settings.l1_ratio, _LEAST_L1_RATIO)
    valid = design.valid & all_valid(min_ratio=min_ratio, **settings.arrays)
    if min_ratio is None:
        is_tall = count(design.weights > 0) > len(gradient)
        min_ratio = jnp.where(is_tall, 1e-3, 1e-2).astype(top.dtype)
    lams = top * min_ratio ** np.linspace(0, 1, n_lams, dtype=top.dtype)
    return nan_where(~valid, lams, inputs)


def _package(
    design: Design,
    scaled: Scaled,
    solution: Solution,
    lam: Array,
    valid: Array,
    settings: Settings,
    inputs: Any,
) -> LassoFit:
    info = make_info(
        error=solution.error,
        n_iter=solution.n_iter,
        valid=valid & design.valid & all_valid(**settings.arrays),
        converged=solution.error <= settings.tol,
    )
    slopes = scaled.slopes(solution.coef)[..., : design.X.shape[1]]
    coef, intercept = nan_where(has_failed(info.status), design.in_original_units(slopes), inputs)
    # NaN is not counted, so a failed fit has no non-zeros.
    df = count(jnp.abs(coef) > 0, coef.ndim - 1)
    return LassoFit(coef=coef, intercept=intercept, info=info, lam=lam, df=df)
