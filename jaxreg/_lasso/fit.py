"""The compiled cores of the lasso family: from a sample to a certified fit."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.compiling import core
from jaxreg._core.derivatives import nan_where
from jaxreg._core.linalg import nonzero_or_one, root_mean_square
from jaxreg._core.results import has_failed, make_info, result
from jaxreg._core.validity import all_valid, valid_entries
from jaxreg._data.design import Design, LinearFit, Sample, make_design
from jaxreg._data.gram import Gram, Quadratic, Rows
from jaxreg._l1.homotopy import walk
from jaxreg._l1.newton import Solution
from jaxreg._l1.path_rules import AtPenalties
from jaxreg._l1.problem import LassoProblem, column_norms, make_problem
from jaxreg._l1.solve import differentiable, solve_constrained, solve_path, usable_penalties

_LEAST_L1_RATIO = 1e-3


@result
class LassoFit(LinearFit):
    """A fit of the lasso family: a `LinearFit` whose coefficients have exact zeros.

    Attributes:
        lam: The penalty; for a constrained fit, the equivalent one.
        df: The number of non-zero coefficients.
    """

    lam: Array
    df: Array


@core
def fit_penalised(
    sample: Sample,
    lam: Array,
    l1_ratio: Array | None,
    penalty_weights: Array | None,
    tol: Array,
    max_iter: Array,
    *,
    mend: bool,
) -> LassoFit:
    """Fit at one λ or at a vector. `l1_ratio=None` is the lasso, and `mend` its safety net."""
    design = make_design(sample)
    problem, norms = _pose(sample, design, penalty_weights)
    l1, l2 = usable_penalties(lam).ravel(), None
    if l1_ratio is not None:
        share = jnp.where(all_valid(l1_ratio=l1_ratio), l1_ratio, 0.5)
        l1, l2 = l1 * share, l1 * (1 - share)
    solution = solve_path(problem, l1, l2, tol if mend or l2 is not None else None, max_iter)
    solution = jax.tree.map(lambda x: x.reshape(lam.shape + x.shape[1:]), solution)
    valid = all_valid(l1_ratio=l1_ratio, penalty_weights=penalty_weights, max_iter=max_iter)
    inputs = (sample, lam, l1_ratio, penalty_weights)
    return _package(design, norms, solution, lam, valid & valid_entries("lam", lam), tol, inputs)


@core
def fit_constrained(sample: Sample, bound: Array, tol: Array, max_iter: Array) -> LassoFit:
    """Fit subject to a bound on the L1 norm."""
    design = make_design(sample)
    problem, norms = _pose(sample, design, None)
    usable = jnp.where(bound >= 0, jnp.minimum(bound, jnp.finfo(bound.dtype).max), 0)
    solution, lam = solve_constrained(problem, usable, max_iter)
    valid = all_valid(bound=bound, max_iter=max_iter)
    lam = nan_where(~(valid & design.valid), lam, (sample, bound))
    return _package(design, norms, solution, lam, valid, tol, (sample, bound))


@core
def penalty_grid(
    sample: Sample,
    l1_ratio: Array | None,
    min_ratio: Array | None,
    penalty_weights: Array | None,
    *,
    n_lams: int,
) -> Array:
    """A geometric grid down from the smallest λ at which every penalised coefficient is zero."""
    design = make_design(sample)
    problem, _ = _pose(sample, design, penalty_weights)
    penalised = problem.allowed & (problem.l1_weights > 0)
    descent = problem.target if penalty_weights is None else _descent_after_free_fit(problem)
    entry = jnp.where(penalised, jnp.abs(descent) / nonzero_or_one(problem.l1_weights), 0)
    # With nothing to explain, every λ gives the same fit and any grid will do.
    top = nonzero_or_one(entry.max())
    if l1_ratio is not None:
        top /= jnp.maximum(l1_ratio, _LEAST_L1_RATIO)
    if min_ratio is None:
        is_tall = jnp.count_nonzero(design.weights) > len(entry)
        min_ratio = jnp.where(is_tall, 1e-3, 1e-2).astype(top.dtype)
    lams = top * min_ratio ** jnp.linspace(0, 1, n_lams, dtype=top.dtype)
    valid = all_valid(l1_ratio=l1_ratio, min_ratio=min_ratio, penalty_weights=penalty_weights)
    return nan_where(~(valid & design.valid), lams, (sample, l1_ratio, min_ratio, penalty_weights))


def _descent_after_free_fit(problem: LassoProblem) -> Array:
    free = problem.allowed & (problem.l1_weights == 0)
    only_free = replace(problem, allowed=free)
    zero = jnp.zeros_like(problem.target[0])
    limit = jnp.asarray(len(free), jnp.int32)
    fit, _ = walk(lax.stop_gradient(only_free), zero, AtPenalties(lams=zero[None]), limit)
    return problem.descent(differentiable(problem, fit.coef[0], zero, zero), zero)


def _pose(
    sample: Sample, design: Design, penalty_weights: Array | None
) -> tuple[LassoProblem, Array]:
    """The problem in columns of unit size, whose squares cannot overflow, and their true sizes."""
    X, share, (n, p) = design.X, design.share, design.X.shape
    rows = Rows(matrix=X, share=share, max_active=max(n - sample.intercept, 1))
    quadratic: Quadratic
    if p > n:
        norms = nonzero_or_one(lax.stop_gradient(root_mean_square(X, share)))
        quadratic = replace(rows, matrix=X / norms[None])
    else:
        # A rough unit is enough to form G, whose diagonal then spares two passes over X.
        # Under vmap the 0·y batches both factors; otherwise XLA would transpose the whole batch.
        rough = nonzero_or_one(lax.stop_gradient((share + 0 * design.y) @ jnp.abs(X)))
        gram = rows.to_gram(rough)
        rest = lax.stop_gradient(column_norms(gram))
        quadratic, norms = Gram(matrix=gram.matrix / jnp.outer(rest, rest)), rough * rest
    y_unit = nonzero_or_one(lax.stop_gradient(share @ jnp.abs(design.y)))
    target = (share * (design.y / y_unit)) @ X / norms * y_unit
    problem = make_problem(quadratic, target, penalty_weights, jnp.ones_like(norms))
    largest = float(jnp.finfo(norms.dtype).max) ** 0.75
    l2_weights = jnp.minimum(norms**-2, largest)
    return replace(problem, l1_weights=problem.l1_weights / norms, l2_weights=l2_weights), norms


def _package(
    design: Design,
    norms: Array,
    solution: Solution,
    lam: Array,
    valid: Array,
    tol: Array,
    inputs: Any,
) -> LassoFit:
    info = make_info(
        error=solution.error,
        n_iter=solution.n_iter,
        valid=valid & design.valid & all_valid(tol=tol),
        converged=solution.error <= tol,
    )
    coef, intercept = design.in_original_units(
        solution.coef / jnp.broadcast_to(norms, solution.coef.shape)
    )
    coef, intercept = nan_where(has_failed(info.status), (coef, intercept), inputs)
    df = (jnp.abs(coef) > 0).sum(axis=-1, dtype=jnp.int32)
    return LassoFit(coef=coef, intercept=intercept, info=info, lam=lam, df=df)
