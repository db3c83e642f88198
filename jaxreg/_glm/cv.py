"""Choose a GLM's penalty by cross-validation. A fold is a set of row weights."""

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
from jaxreg._core.compiling import core, precise
from jaxreg._core.derivatives import blank_if_failed, finite_or_zero, nan_where
from jaxreg._core.linalg import nonzero_or_one
from jaxreg._core.results import Info, combine_infos, has_failed, is_concrete, make_info, result
from jaxreg._data.labels import Named, reads_labels
from jaxreg._data.padding import can_pad, pad_rows
from jaxreg._glm.api import as_lams, as_limits
from jaxreg._glm.arguments import as_model
from jaxreg._glm.fit import Outcome, fit_model, penalty_grid
from jaxreg._glm.grid import N_LAMS
from jaxreg._glm.lanes import lane_sum
from jaxreg._glm.messages import explained, require_sound
from jaxreg._glm.model import Model, class_members
from jaxreg._glm.problem import pose, row_weights
from jaxreg._glm.result import GLMFit, keep_classes
from jaxreg._resampling.folds import as_folds, folds_are_valid
from jaxreg._resampling.selection import (
    RULES,
    Choice,
    choose,
    fold_shares,
    on_a_long_enough_grid,
    stretched,
    warn_if_grid_ends_early,
)

# A ridge penalty below this fraction of a column's variance hardly shrinks it.
_SLIGHT_RIDGE = 1e-3


@result
class GLMCV(Named):
    """A cross-validated GLM.

    Attributes:
        fit: The fit to all rows at the chosen penalty.
        lams: The penalties tried, shape (m,).
        fold_loss: Each fold's weighted mean test deviance, shape (n_folds, m): the squared error
            if Gaussian, and twice the loss for a user's. NaN for a fold with no row to test.
        lam_min: The penalty with the least mean loss over folds. A fold counts in proportion to
            the mean of its positive row weights.
        lam_1se: The largest penalty whose mean loss is within a standard error of that.
        info: The worst status, and the largest error, of all the fits made.
    """

    fit: GLMFit
    lams: Array
    fold_loss: Array
    lam_min: Array
    lam_1se: Array
    info: Info


class _Task(NamedTuple):
    model: Model
    folds: Array
    lams: Any
    limits: dict[str, Array]
    prefer_sparse: bool


@reads_labels
def glm_cv(
    key: Array | None,
    X: Any,
    y: ArrayLike,
    lams: ArrayLike | None = None,
    *,
    n_folds: int | None = None,
    folds: ArrayLike | None = None,
    rule: str = "min",
    family: str | Callable[[Array, Array], Array] = "gaussian",
    l1_ratio: ArrayLike = 1.0,
    offset: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    lower: ArrayLike | None = None,
    upper: ArrayLike | None = None,
    penalty_weights: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    intercept: bool = True,
    standardize: bool = False,
    tol: ArrayLike | None = None,
    max_iter: ArrayLike | None = None,
) -> GLMCV:
    """Fit `glm_path` without each fold in turn, and keep the penalty of least test deviance.

    Centring and standardising are redone inside each fold. If all the rows of a class fall in one
    fold, they are always fitted and never tested. A plain call warns if the best penalty is the
    smallest, and the loss is still clearly falling there.

    Args:
        key: A random key, which gives the folds of `make_folds`, with the classes as strata for
            the binomial and multinomial families. None keeps neighbouring rows together.
        X: Predictors, shape (n, p): an array, a frame or a SciPy sparse matrix.
        y: The response, as for `glm`.
        lams: Penalties, shape (m,), in any order. By default those of `glm_lams`; where that grid
            ends too soon, as many points from the same start to a lower end.
        n_folds: How many folds (static); by default 5, or as many as `folds` has.
        folds: Each row's fold, from 0, in place of the random split. Traced folds cannot be
            counted, so they need `n_folds` unless there are 5.
        rule: "min" keeps `lam_min`, and "1se" the sparser `lam_1se` (static).
        family: "gaussian", "binomial", "poisson", "multinomial", or a function `loss(eta, y)`.
        l1_ratio: The elastic net's share of L1 in the penalty; 1 is the lasso.
        offset: A known part of η, shaped like the response.
        groups: An integer label for each column, for the group lasso (concrete).
        lower: Lower bounds ≤ 0 on the slopes, shape () or (p,).
        upper: Upper bounds ≥ 0 on the slopes, shape () or (p,).
        penalty_weights: Each column's factor in the L1 penalty; 0 frees it and inf excludes it.
        weights: Row weights w ≥ 0, shape (n,).
        intercept: Whether to fit an unpenalised constant (static).
        standardize: Whether the penalty acts on columns of unit variance (static).
        tol: Bound on each fit's unit-free optimality error; 1e-8, or 1e-4 in float32.
        max_iter: Bound on the Newton steps at each penalty; 1000.

    Returns:
        A `GLMCV`.

    Examples:
        >>> import jax, jaxreg, numpy as np
        >>> X, noise = np.split(np.random.default_rng(0).normal(size=(80, 4)), [3], axis=1)
        >>> y = 2 * X[:, 0] > noise[:, 0]
        >>> cv = jaxreg.glm_cv(jax.random.key(0), X, y, family="binomial", rule="1se")
        >>> print(cv.fit.coef != 0)
        [ True False False]
    """
    model, classes = as_model(
        X,
        y,
        family=family,
        l1_ratio=l1_ratio,
        offset=offset,
        groups=groups,
        lower=lower,
        upper=upper,
        penalty_weights=penalty_weights,
        weights=weights,
        intercept=intercept,
        standardize=standardize,
    )
    require_option("rule", rule, RULES)
    cv = cross_validated("glm_cv", key, model, lams, n_folds, folds, rule, tol, max_iter)
    keep_classes(cv.fit, classes)
    return cv


def cross_validated(
    function: str,
    key: Array | None,
    model: Model,
    lams: ArrayLike | None,
    n_folds: int | None,
    folds: ArrayLike | None,
    rule: str,
    tol: ArrayLike | None,
    max_iter: ArrayLike | None,
) -> GLMCV:
    """Cross-validate a model, and report in the name of `function`."""
    grid, limits = as_lams(model, lams), as_limits(model, tol, max_iter)
    require_sound(function, model, lams=grid, **limits)
    row_folds, n_folds = as_folds(key, len(model.y), n_folds, folds, strata=_strata(model))
    padded = model.padded(row_folds, grid, limits)
    if padded is not model:
        row_folds = pad_rows(row_folds, len(padded.y))
    if can_pad(padded, row_folds) and (_tested_folds(padded, row_folds, n_folds) < 0).all():
        raise ValueError(
            f"{function}: no row can be held out, since the rows of positive weight, or those of "
            "each class, all fall in one fold"
        )
    task = _Task(padded, row_folds, grid, limits, rule == "1se")
    cv, choice = explained(
        function, model, lambda: _cross_validate(task, n_folds=n_folds), lams=grid, **limits
    )
    warn_if_grid_ends_early(function, choice)
    return cv


def _strata(model: Model) -> Any:
    """Each row's likeliest class, or −1 if the row is deleted. None if there are no classes."""
    if model.loss.family not in ("binomial", "multinomial"):
        return None
    xp: Any = np if is_concrete((model.y, model.weights)) else jnp
    y = xp.asarray(model.y)
    classes = y.argmax(axis=1) if y.shape[1] > 1 else (y[:, 0] > 0.5).astype(np.int32)
    return (
        classes if model.weights is None else xp.where(xp.asarray(model.weights) > 0, classes, -1)
    )


def _tested_folds(model: Model, folds: Any, n_folds: int) -> Any:
    """Each row's fold, or −1 for a row that no fit can do without. Takes NumPy or JAX arrays.

    A fit needs some rows, and an intercept needs every class.
    """
    xp: Any = np if is_concrete((model, folds)) else jnp
    is_kept = xp.ones(len(folds), bool) if model.weights is None else model.weights > 0
    members = class_members(model)
    members = is_kept[:, None] if members is None else members
    first = xp.where(members, folds[:, None], n_folds).min(axis=0, keepdims=True)
    last = xp.where(members, folds[:, None], -1).max(axis=0, keepdims=True)
    return xp.where(is_kept & ~(members & (first == last)).any(axis=1), folds, -1)


@core
def _cross_validate(task: _Task, *, n_folds: int) -> Outcome:
    if task.lams is not None:
        outcome, choice = _on_grid(task, n_folds=n_folds)
    else:

        def validate(task: _Task, stretch: Array) -> tuple[Outcome, Choice]:
            return _on_grid(task._replace(lams=stretched(task.lams, stretch)), n_folds=n_folds)

        # Without a null model there is no grid. The fits at any penalty then tell why.
        lams = penalty_grid(task.model, None, n_lams=N_LAMS).value
        task = task._replace(lams=jnp.where(jnp.isnan(lams), 1, lams))
        outcome, choice = on_a_long_enough_grid(validate, task, _natural_stretch(task))
        lams = nan_where(jnp.isnan(lams), outcome.value.lams, task.model)
        outcome = outcome._replace(value=replace(outcome.value, lams=lams))
    return outcome._replace(value=(outcome.value, choice))


@core
def _on_grid(task: _Task, *, n_folds: int) -> tuple[Outcome, Choice]:
    model, lams = task.model, task.lams
    y_unit = pose(model)[1].y_unit
    weights, folds = row_weights(model), _tested_folds(model, task.folds, n_folds)
    path, outcomes, losses = _fit_folds(n_folds, task._replace(folds=folds))
    shares = fold_shares(folds, weights, n_folds)
    choice = choose(losses[:-1], shares, lams)

    valid = model.is_valid() & folds_are_valid(task.folds, n_folds) & (shares > 0).any()
    info = combine_infos(outcomes.info, make_info(error=0 * y_unit, valid=valid))
    failed, inputs = has_failed(info.status), (model, lams)
    chosen = jnp.where(task.prefer_sparse, choice.one_se, choice.best)
    fit = jax.tree.map(lambda leaf: leaf[chosen], path)
    fit_info = jax.tree.map(lambda a, b: jnp.where(failed, a, b), info, fit.info)
    fit = replace(blank_if_failed(info, fit, inputs), info=fit_info)
    fold_loss = losses[:-1] * y_unit * y_unit
    values = {
        "fold_loss": jnp.where(shares[:, None] > 0, fold_loss, jnp.nan),
        "lam_min": lams[choice.best],
        "lam_1se": lams[choice.one_se],
    }
    cv = GLMCV(**nan_where(failed, values, inputs), fit=fit, lams=lams, info=info)
    return Outcome(cv, info, outcomes.is_convex.all(), outcomes.has_null_model.all()), choice


def _fold_tester(task: _Task) -> Callable[[Array], tuple[GLMFit, Outcome, Array]]:
    """A function from a fold to the path without it, that path's outcome, and its test loss."""
    problem, units = pose(task.model)
    weights = row_weights(task.model)

    def test(fold: Array) -> tuple[GLMFit, Outcome, Array]:
        training = replace(task.model, weights=jnp.where(task.folds == fold, 0, weights))
        outcome = fit_model(training, task.lams, **task.limits)
        path = outcome.value
        # In the problem's units, squared errors neither overflow nor underflow.
        eta = problem.predictor(finite_or_zero(units.reduce(path.coef, path.intercept)))
        held_out = jnp.where((task.folds == fold)[:, None, None], problem.weights, 0)
        excess = problem.loss.excess(jnp.where(held_out > 0, eta, problem.start), problem.y)
        loss = lane_sum(held_out * excess).ravel() / nonzero_or_one(held_out.sum())
        return path, outcome._replace(value=None), 2 * loss

    return test


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _fit_folds(n_folds: int, task: _Task) -> tuple[GLMFit, Outcome, Array]:
    """The path on all rows, and each fold's outcome and test loss. Folds take turns in memory.

    One more fold, with no rows, is the fit to all the data. It comes last.
    """
    test, every_fold = _fold_tester(task), jnp.arange(n_folds + 1, dtype=jnp.int32)

    def keep_last_path(_: GLMFit, fold: Array) -> tuple[GLMFit, tuple[Outcome, Array]]:
        path, outcome, loss = test(fold)
        return path, (outcome, loss)

    shapes, *_ = jax.eval_shape(test, every_fold[0])
    blank = jax.tree.map(lambda leaf: jnp.zeros(leaf.shape, leaf.dtype), shapes)
    path, by_fold = lax.scan(keep_last_path, blank, every_fold)
    return path, *by_fold


@_fit_folds.defjvp
@precise
def _fit_folds_jvp(n_folds: int, primals: Any, tangents: Any) -> Any:
    # JAX drops derivative rules inside a scan that it has differentiated once, which would make
    # second derivatives wrong.
    def together(task: _Task) -> tuple[GLMFit, Outcome, Array]:
        every_fold = jnp.arange(n_folds + 1, dtype=jnp.int32)
        paths, outcomes, losses = jax.vmap(_fold_tester(task))(every_fold)
        return jax.tree.map(lambda leaf: leaf[-1], paths), outcomes, losses

    return jax.jvp(together, primals, tangents)


def _natural_stretch(task: _Task) -> Array:
    """How much lower the grid must end for its last penalty to be slight for every column."""
    problem, units = pose(task.model)
    size = (problem.gradient_unit * jnp.sqrt(problem.squares))[1:] / units.y_unit
    smallest = jnp.where(size > 0, size, jnp.inf).min()
    stretch = smallest / nonzero_or_one(size.max())
    if task.model.l1_ratio is not None:
        last_ridge = task.lams[-1] * (1 - problem.l1_ratio)
        stretch = jnp.minimum(stretch, _SLIGHT_RIDGE * smallest / last_ridge * smallest)
    return jnp.clip(stretch, float(jnp.finfo(size.dtype).tiny) ** 0.9, 1)
