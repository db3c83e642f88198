"""Choose the lasso's penalty by cross-validation."""

from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxreg._core.arguments import require_option
from jaxreg._core.compiling import core
from jaxreg._core.derivatives import blank_if_failed, nan_where
from jaxreg._core.linalg import nonzero_or_one, root_mean_square
from jaxreg._core.reporting import checked, require_valid
from jaxreg._core.results import Info, Status, combine_infos, has_failed, make_info
from jaxreg._data.design import Sample, as_sample, make_design
from jaxreg._data.labels import reads_labels
from jaxreg._data.padding import pad_rows
from jaxreg._lasso import sparse_x
from jaxreg._lasso.calling import as_lams, as_settings, refined_if_needed, stopping_advice
from jaxreg._lasso.fit import N_LAMS, Settings, fit_penalised, penalty_grid
from jaxreg._lasso.results import LassoCV, LassoFit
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

_ONE_FOLD = "all the rows with positive weight fall in one fold"
# A ridge penalty below this fraction of a column's variance hardly shrinks it.
_SLIGHT_RIDGE = 1e-3


class _Task(NamedTuple):
    sample: Sample
    folds: Array
    lams: Any  # None for the default grid, until that is known.
    settings: Settings
    prefer_sparse: bool


class _Outcome(NamedTuple):
    cv: LassoCV
    choice: Choice

    @property
    def info(self) -> Info:
        return self.cv.info


@reads_labels
@sparse_x.if_sparse(sparse_x.cv)
def lasso_cv(
    key: Array | None,
    X: ArrayLike,
    y: ArrayLike,
    lams: ArrayLike | None = None,
    *,
    n_folds: int | None = None,
    folds: ArrayLike | None = None,
    rule: str = "min",
    l1_ratio: ArrayLike = 1.0,
    penalty_weights: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    intercept: bool = True,
    standardize: bool = False,
    tol: ArrayLike | None = None,
    max_iter: ArrayLike | None = None,
) -> LassoCV:
    """Fit `lasso_path` without each fold in turn, and keep the penalty that predicts best.

    Centring and standardising are redone inside each fold. A plain call warns if the best penalty
    is the smallest, and the error is still clearly falling there.

    Args:
        key: A random key, which gives the folds of `make_folds`; None for contiguous folds.
        X: Predictors, shape (n, p), dense or SciPy sparse; p may exceed n.
        y: Response, shape (n,).
        lams: Penalties, shape (m,), in any order. By default those of `lasso_lams`; where that grid
            ends too soon, as many points from the same start to a lower end.
        n_folds: How many folds (static); by default 5, or as many as `folds` has.
        folds: Each row's fold, from 0, in place of the random split. Traced folds cannot be
            counted, so they need `n_folds` unless there are 5.
        rule: "min" keeps `lam_min`, and "1se" the sparser `lam_1se` (static).
        l1_ratio: The L1 part of the penalty, as in `elastic_net`; 1 is the lasso.
        penalty_weights: Each column's factor in the L1 penalty; 0 frees it and inf excludes it.
        weights: Row weights w ≥ 0, shape (n,), for both fitting and testing.
        intercept: Whether to fit an unpenalised constant (static).
        standardize: Whether the penalty acts on columns of unit variance (static).
        tol: Bound on each fit's optimality error; 1e-8, or 1e-4 in float32.
        max_iter: Bound on each path's knots plus any Newton steps.

    Returns:
        A `LassoCV`.

    Examples:
        >>> import jax, jaxreg, numpy as np
        >>> X, noise = np.split(np.random.default_rng(0).normal(size=(50, 4)), [3], axis=1)
        >>> y = 3 * X[:, 0] + noise[:, 0]
        >>> print(jaxreg.lasso_cv(jax.random.key(0), X, y, rule="1se").fit.coef != 0)
        [ True False False]
    """
    given = as_sample(X, y, weights, intercept, standardize, no_columns_ok=True)
    require_option("rule", rule, RULES)
    grid = as_lams(given, lams)
    sample = given.padded(key, grid, folds, l1_ratio, penalty_weights, tol, max_iter)
    settings = as_settings(sample, l1_ratio, penalty_weights, tol, max_iter)
    arguments = {**given.arrays, **settings.arrays, "lams": grid}
    require_valid("lasso_cv", **arguments)
    row_folds, n_folds = as_folds(key, len(given.y), n_folds, folds)
    if sample is not given:
        row_folds = pad_rows(row_folds, len(sample.y))
    task = _Task(sample, row_folds, grid, settings, rule == "1se")
    outcome = checked(
        "lasso_cv",
        lambda: refined_if_needed(_cross_validate, task, n_folds=n_folds),
        {**stopping_advice(settings.max_iter), Status.INVALID_INPUT: _ONE_FOLD},
        **arguments,
    )
    warn_if_grid_ends_early("lasso_cv", outcome.choice)
    return outcome.cv


@core
def _cross_validate(task: _Task, *, n_folds: int, refine: bool) -> _Outcome:
    if task.lams is not None:
        return _Outcome(*_on_grid(task, n_folds=n_folds, refine=refine))
    task = task._replace(lams=penalty_grid(task.sample, task.settings, None, n_lams=N_LAMS))

    def validate(task: _Task, stretch: Array) -> tuple[LassoCV, Choice]:
        task = task._replace(lams=stretched(task.lams, stretch))
        return _on_grid(task, n_folds=n_folds, refine=refine)

    return _Outcome(*on_a_long_enough_grid(validate, task, _natural_stretch(task)))


@core
def _on_grid(task: _Task, *, n_folds: int, refine: bool) -> tuple[LassoCV, Choice]:
    sample, folds, lams = task.sample, task.folds, task.lams
    design = make_design(replace(sample, standardize=False))
    weights = design.weights
    # Errors are compared in this unit, so that their squares neither overflow nor underflow.
    unit = nonzero_or_one(lax.stop_gradient(design.share @ jnp.abs(design.y)))

    def without(fold: Array) -> tuple[LassoFit, Array]:
        training = replace(sample, weights=jnp.where(folds == fold, 0, weights))
        path = fit_penalised(training, lams, task.settings, refine=refine)
        level = path.intercept + path.coef @ design.x_mean - design.y_mean
        residuals = (path.coef @ design.X.T + level[:, None] - design.y[None]) / unit
        held_out = jnp.where(folds == fold, design.share, 0)
        weighted = residuals * (held_out / nonzero_or_one(held_out.sum()))[None]
        return path, (weighted * residuals).sum(axis=1)

    # One more fold, with no rows, is the fit to all the data and needs no program of its own.
    paths, errors = lax.map(without, jnp.arange(n_folds + 1, dtype=jnp.int32))
    shares = fold_shares(folds, weights, n_folds)
    choice = choose(errors[:-1], shares, lams)

    given = make_info(error=0 * unit, valid=design.valid & folds_are_valid(folds, n_folds))
    info = combine_infos(paths.info, given)
    chosen = jnp.where(task.prefer_sparse, choice.one_se, choice.best)
    fit = jax.tree.map(lambda x: x[-1, chosen], paths)
    failed = has_failed(info.status)
    fit_info = jax.tree.map(lambda a, b: jnp.where(failed, a, b), info, fit.info)
    fit = replace(blank_if_failed(info, fit, (sample, lams)), info=fit_info)
    values = {
        "fold_mse": jnp.where(shares[:, None] > 0, errors[:-1] * unit * unit, jnp.nan),
        "lam_min": lams[choice.best],
        "lam_1se": lams[choice.one_se],
    }
    cv = LassoCV(**nan_where(failed, values, (sample, lams)), fit=fit, lams=lams, info=info)
    return cv, choice


def _natural_stretch(task: _Task) -> Array:
    """How much lower the grid must end for its last penalty to be slight for every column.

    The grid's start follows the largest column and the units of y. The L1 penalty on a column is
    slight in proportion to its own size, and the ridge penalty in proportion to its variance.
    """
    design = make_design(task.sample)
    size = root_mean_square(design.X, design.share)
    smallest = jnp.where(size > 0, size, jnp.inf).min(initial=jnp.inf)
    stretch = smallest / nonzero_or_one(size.max(initial=0))
    if task.settings.l1_ratio is not None:
        last_ridge = task.lams[-1] * (1 - task.settings.l1_ratio)
        stretch = jnp.minimum(stretch, _SLIGHT_RIDGE * smallest / last_ridge * smallest)
    return jnp.clip(stretch, float(jnp.finfo(size.dtype).tiny) ** 0.9, 1)
