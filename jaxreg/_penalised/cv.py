"""Choose a penalty by cross-validation. A fold is a set of row weights."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxreg._core.arguments import require_option
from jaxreg._core.compiling import core, iterative_core
from jaxreg._core.derivatives import finite_or_zero, nan_where
from jaxreg._core.linalg import nonzero_or_one
from jaxreg._core.reporting import FailedFitWarning, warn, with_fallback_if_needed
from jaxreg._core.results import (
    Info,
    Status,
    combine_infos,
    has_failed,
    is_concrete,
    is_on_host,
    is_plain,
    make_info,
)
from jaxreg._core.sharding import spans_processes
from jaxreg._data.grid import N_LAMS
from jaxreg._data.padding import pad_rows
from jaxreg._penalised.arguments import Call
from jaxreg._penalised.calls import as_lams, as_limits, checks_rank, expects_fallback
from jaxreg._penalised.fit import Outcome, cost_of_path, fit_model, penalty_grid
from jaxreg._penalised.held_out import mean_deviance
from jaxreg._penalised.measures import classification_loss, require_measure
from jaxreg._penalised.messages import reported, why_no_solution
from jaxreg._penalised.model import Limits, Model, needed_outcomes
from jaxreg._penalised.posing import pose
from jaxreg._penalised.results import GLMCV, LassoCV, keep_responses
from jaxreg._penalised.solved import Causes
from jaxreg._resampling.folds import as_folds, folds_are_valid
from jaxreg._resampling.selection import (
    RULES,
    Choice,
    choose,
    chosen_fit,
    fold_shares,
    on_a_long_enough_grid,
    stretched,
    warn_if_grid_ends_early,
)

# A ridge penalty below this fraction of a column's variance hardly shrinks it.
_SLIGHT_RIDGE = 1e-3
_ONE_FOLD = (
    "no row can be held out: all the rows with positive weight fall in one fold, or all those of "
    "each class do"
)
_NO_PAIRS = "no fold holds both classes, so none has an AUC; use fewer folds, or another measure"


class _Task(NamedTuple):
    model: Model
    folds: Array
    lams: Any  # None for the default grid, until that is known.
    limits: Limits
    prefer_sparse: bool
    has_default_grid: bool


class _Plan(NamedTuple):
    """What is static in a cross-validation."""

    n_folds: int
    checks_rank: bool
    measure: str


class _Selected(NamedTuple):
    """The result, how its grid ended, and at which penalties each fold's other rows had no fit."""

    cv: Any
    choice: Choice
    has_no_fit: Array


def cross_validated(
    call: Call,
    key: Array | None,
    lams: ArrayLike | None,
    n_folds: int | None,
    folds: ArrayLike | None,
    rule: str,
    tol: ArrayLike | None,
    max_iter: ArrayLike | None,
    progress: bool,
    measure: str = "deviance",
) -> Any:
    """A `LassoCV` or a `GLMCV`."""
    require_option("rule", rule, RULES)
    require_option("progress", progress, (True, False))
    function, given, _ = call
    require_measure(measure, given.family)
    grid = as_lams(given, lams)
    model = given.padded(key, folds, grid, tol, max_iter)
    limits = as_limits(model, tol, max_iter)

    shows_bar = progress and is_plain((key, model, folds, grid, limits))

    def compute() -> Outcome:
        row_folds, count = as_folds(key, len(given.y), n_folds, folds, strata=_strata(given))
        padded = row_folds if model is given else pad_rows(row_folds, len(model.y))
        plan = _Plan(count, checks_rank(model, grid), measure)
        if is_on_host(model, padded):
            _check_folds(function, model, padded, plan)
        outcome = with_fallback_if_needed(
            functools.partial(_over_grids, _with_progress) if shows_bar else _cross_validate,
            _Task(model, padded, grid, limits, rule == "1se", grid is None),
            plan=plan,
            expected=expects_fallback(model, grid),
        )
        cv = replace(outcome.value.cv, folds=jax.device_put(row_folds))
        return outcome._replace(value=outcome.value._replace(cv=cv))

    advice = {Status.NO_SOLUTION: _why_no_choice}
    selected = reported(call, compute, advice, lams=grid, **limits._asdict())
    _warn_of_folds_without_fit(function, selected.has_no_fit)
    warn_if_grid_ends_early(function, selected.choice)
    keep_responses(selected.cv.fit, call.responses)
    return selected.cv


def _check_folds(function: str, model: Model, folds: Any, plan: _Plan) -> None:
    """Refuse folds of which none can be tested, and say which have no AUC."""
    can_be_spared = _folds_to_spare(model, folds, plan.n_folds)
    if (can_be_spared < 0).all():
        raise ValueError(f"{function}: {_ONE_FOLD}")
    tested = _tested_folds(model, folds, plan)
    if (tested < 0).all():
        raise ValueError(f"{function}: {_NO_PAIRS}")
    if left_out := np.unique(can_be_spared[can_be_spared != tested]).tolist():
        warn(f"{function}: folds {left_out} hold one class and have no AUC", UserWarning)


def _why_no_choice(outcome: Outcome) -> str:
    if outcome.causes.has_null_model and np.asarray(outcome.value.has_no_fit).any(axis=0).all():
        return "whichever fold is held out, the other rows have no fit; " + why_no_solution(outcome)
    return why_no_solution(outcome)


def _warn_of_folds_without_fit(function: str, has_no_fit: Any) -> None:
    if not is_concrete(has_no_fit):
        return
    has_no_fit = np.asarray(has_no_fit)
    for fold in np.flatnonzero(has_no_fit.any(axis=1)):
        where, remedy = "at any penalty", "that fold is left out"
        if not has_no_fit[fold].all():
            where, remedy = f"at {has_no_fit[fold].sum()} of the penalties", "those are not chosen"
        warn(
            f"{function}: without fold {fold} the rows have no fit {where}, as when an unpenalised "
            f"column separates their classes, so {remedy}",
            FailedFitWarning,
        )


def _strata(model: Model) -> Any:
    """What the family wants spread over the folds, or −1 in a deleted row; None if nothing."""
    by_row = model.y, model.weights
    xp: Any = np if is_concrete(by_row) and not spans_processes(*by_row) else jnp
    strata = model.family.strata(xp.asarray(model.y))
    if strata is None or model.weights is None:
        return strata
    return xp.where(xp.asarray(model.weights) > 0, strata, -1)


def _tested_folds(model: Model, folds: Any, plan: _Plan) -> Any:
    """Each row's fold, or −1 for a row that is never tested. Takes NumPy or JAX arrays."""
    xp: Any = np if is_concrete((model, folds)) else jnp
    folds = _folds_to_spare(model, folds, plan.n_folds)
    if plan.measure != "auc":
        return folds
    in_fold = folds[:, None] == xp.arange(plan.n_folds, dtype=folds.dtype)[None]
    has_both = (in_fold[..., None] & model.family.outcomes(model.y)[:, None]).any(0).all(1)
    return xp.where((in_fold & has_both[None]).any(axis=1), folds, -1)


def _folds_to_spare(model: Model, folds: Any, n_folds: int) -> Any:
    """Each row's fold, or −1 for a row that no fit can do without.

    A fit needs some rows, and an intercept needs every class, as the Cox model needs an event.
    """
    xp: Any = np if is_concrete((model, folds)) else jnp
    is_kept = xp.ones(len(folds), bool) if model.weights is None else model.weights > 0
    members = needed_outcomes(model)
    members = is_kept[:, None] if members is None else members
    first = xp.where(members, folds[:, None], n_folds).min(axis=0, keepdims=True)
    last = xp.where(members, folds[:, None], -1).max(axis=0, keepdims=True)
    return xp.where(is_kept & ~(members & (first == last)).any(axis=1), folds, -1)


def _cost(task: _Task, *_: Any, plan: _Plan, **__: Any) -> float:
    return cost_of_path(task.model, task.lams) * (plan.n_folds + 1)


@iterative_core(_cost)
def _cross_validate(task: _Task, *, plan: _Plan, fallback: bool) -> Outcome:
    # Under jit the folds may be a constant, which XLA would count row by row while compiling.
    task = task._replace(folds=lax.optimization_barrier(task.folds))
    return _over_grids(_in_one_loop, task, plan=plan, fallback=fallback)


def _over_grids(
    on_grid: Callable[..., Outcome], task: _Task, *, plan: _Plan, fallback: bool
) -> Outcome:
    """Cross-validate on the given grid, or else on default ones until one is long enough."""
    if task.lams is not None:
        return on_grid(task, plan=plan, fallback=fallback)

    def validate(task: _Task, stretch: Array) -> tuple[Outcome, Choice]:
        outcome = on_grid(
            task._replace(lams=stretched(task.lams, stretch)), plan=plan, fallback=fallback
        )
        return outcome, outcome.value.choice

    lams, natural_stretch = _first_grid(task.model, fallback=fallback)
    return on_a_long_enough_grid(validate, task._replace(lams=lams), natural_stretch)[0]


class _Tested(NamedTuple):
    """The status of a path without some fold, and its mean loss on that fold."""

    info: Info
    causes: Causes
    loss: Array


@core
def _in_one_loop(task: _Task, *, plan: _Plan, fallback: bool) -> Outcome:
    """Folds take turns in memory. One more, with no rows, comes last: the fit to all the data."""
    without = _fold_tester(task, plan, fallback)
    every_fold = jnp.arange(plan.n_folds + 1, dtype=jnp.int32)
    shapes, _ = jax.eval_shape(without, every_fold[0])
    blank = jax.tree.map(lambda leaf: jnp.zeros(leaf.shape, leaf.dtype), shapes)
    return _select(task, *lax.scan(lambda _, fold: without(fold), blank, every_fold), plan=plan)


def _with_progress(task: _Task, *, plan: _Plan, fallback: bool) -> Outcome:
    """The same, with a call for each fold and a bar that moves in between."""
    from tqdm.auto import trange

    by_fold = []
    for fold in trange(plan.n_folds + 1):
        path, tested = _without(task, np.int32(fold), plan=plan, fallback=fallback)
        by_fold.append(jax.device_get(tested))
    return _select(task, path, jax.tree.map(lambda *leaves: np.stack(leaves), *by_fold), plan=plan)


@iterative_core(_cost)
def _without(task: _Task, fold: Any, *, plan: _Plan, fallback: bool) -> tuple[Any, _Tested]:
    return _fold_tester(task, plan, fallback)(fold)


def _fold_tester(
    task: _Task, plan: _Plan, fallback: bool
) -> Callable[[Array], tuple[Any, _Tested]]:
    """A function from a fold to the path without it, and to how that path does on it."""
    model, (problem, units) = task.model, pose(task.model)
    folds = _tested_folds(model, task.folds, plan)

    def without(fold: Array) -> tuple[Any, _Tested]:
        training = replace(model, weights=jnp.where(folds == fold, 0, model.row_weights))
        path, info, causes = fit_model(
            training, task.lams, task.limits, checks_rank=plan.checks_rank, fallback=fallback
        )
        coef = finite_or_zero(units.reduce(path.coef, path.intercept))
        if plan.measure == "deviance":
            return path, _Tested(info, causes, mean_deviance(problem, coef, folds == fold))
        eta, weights = problem.predictor(coef), jnp.where(folds == fold, model.row_weights, 0)
        loss = classification_loss(plan.measure, eta, model.usable(model.y), weights)
        return path, _Tested(info, causes, loss)

    return without


@core
def _select(task: _Task, path: Any, tested: _Tested, *, plan: _Plan) -> Outcome:
    """Choose from the path on all rows. A fold without which there is no fit has no say."""
    model, lams, n_folds = task.model, task.lams, plan.n_folds
    folds, y_unit = _tested_folds(model, task.folds, plan), pose(model)[1].y_unit
    has_no_fit = has_failed(tested.info.status[:-1])
    shares = fold_shares(folds, model.row_weights, n_folds)
    has_rows, shares = shares > 0, jnp.where(has_no_fit.all(axis=1), 0, shares)
    fold_loss = jnp.where(has_no_fit | (shares[:, None] == 0), jnp.nan, tested.loss[:-1])
    choice = choose(fold_loss, shares, lams)

    # The failures of folds are dealt with above, and a fold's rank is of no interest.
    of_folds = jax.tree.map(lambda leaf: jnp.where(has_no_fit, 0, leaf[:-1]), tested.info)
    own = make_info(
        error=of_folds.error.max(),
        n_iter=of_folds.n_iter.max(),
        valid=model.is_valid() & folds_are_valid(task.folds, n_folds) & has_rows.any(),
        solvable=(shares > 0).any(),
        converged=(of_folds.status != Status.NOT_CONVERGED.value).all(),
    )
    info, inputs = combine_infos(path.info, own), (model, lams)
    counted = jnp.where(shares[:, None] > 0, fold_loss, 0)
    values = {
        "fold_loss" if model.is_glm else "fold_mse": fold_loss * y_unit * y_unit,
        "scores": shares / nonzero_or_one(shares.sum()) @ counted * y_unit * y_unit,
        "lam_min": lams[choice.best],
        "lam_1se": lams[choice.one_se],
    }
    cv = (functools.partial(GLMCV, measure=plan.measure) if model.is_glm else LassoCV)(
        **nan_where(has_failed(info.status), values, inputs),
        fit=chosen_fit(
            path, jnp.where(task.prefer_sparse, choice.one_se, choice.best), info, inputs
        ),
        lams=nan_where(has_failed(info.status) & task.has_default_grid, lams, model),
        info=info,
    )
    causes = jax.tree.map(lambda by_fold: by_fold[-1], tested.causes)
    return Outcome(_Selected(cv, choice, has_no_fit & has_rows[:, None]), info, causes)


@core
def _first_grid(model: Model, *, fallback: bool) -> tuple[Array, Array]:
    """The default grid, and how much lower it must end for a penalty that is slight everywhere.

    The grid's start follows the largest column and the units of y. The L1 penalty on a column is
    slight in proportion to its own size, and the ridge penalty in proportion to its variance.
    """
    # Without a null model there is no grid. The fits at any penalty then tell why.
    lams = penalty_grid(model, None, n_lams=N_LAMS, fallback=fallback).value
    lams, sizes = jnp.where(jnp.isnan(lams), 1, lams), pose(model)[1].sizes
    smallest = jnp.where(sizes > 0, sizes, jnp.inf).min(initial=jnp.inf)
    stretch = smallest / nonzero_or_one(sizes.max(initial=0))
    if model.l1_ratio is not None:
        last_ridge = lams[-1] * (1 - model.l1_ratio)
        if model.ridge_factors is not None:
            last_ridge *= model.ridge_factors.max(initial=0)
        stretch = jnp.minimum(stretch, _SLIGHT_RIDGE * smallest / last_ridge * smallest)
    return lams, jnp.clip(stretch, float(jnp.finfo(sizes.dtype).tiny) ** 0.9, 1)
