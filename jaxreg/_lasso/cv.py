"""Choose the lasso's penalty by cross-validation."""

import functools
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxreg._core.arguments import as_static_count, require_option
from jaxreg._core.compiling import core
from jaxreg._core.derivatives import nan_where
from jaxreg._core.linalg import nonzero_or_one, safe_sqrt
from jaxreg._core.reporting import report
from jaxreg._core.results import Info, Status, combine_infos, has_failed, result
from jaxreg._data.design import Sample, as_sample
from jaxreg._l1.solve import mending_on_demand
from jaxreg._lasso.api import as_grid, as_settings
from jaxreg._lasso.fit import LassoFit, fit_penalised
from jaxreg._resampling.replicates import fold_of_each_row

_ADVICE = {Status.INVALID_INPUT: "all the rows with positive weight fall in one fold"}


@result
class LassoCV:
    """A cross-validated lasso or elastic net.

    Attributes:
        fit: The fit to all rows at the chosen penalty.
        lams: The penalties tried, shape (m,).
        fold_mse: Each fold's weighted mean squared test error, shape (n_folds, m); NaN for a fold
            whose rows all have weight 0.
        lam_min: The penalty with the least mean error over folds.
        lam_1se: The largest penalty whose mean error is within a standard error of that.
        info: The worst status, and the largest error, of all the fits made.
    """

    fit: LassoFit
    lams: Array
    fold_mse: Array
    lam_min: Array
    lam_1se: Array
    info: Info


def lasso_cv(
    key: Array | None,
    X: ArrayLike,
    y: ArrayLike,
    lams: ArrayLike | None = None,
    *,
    n_folds: int = 5,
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

    Centring and standardising are redone inside each fold.

    Args:
        key: A random key, which gives the folds of `cross_validate`; None for contiguous folds.
        n_folds: How many folds (static).
        rule: "min" keeps `lam_min`, and "1se" the sparser `lam_1se` (static). The other arguments
            are those of `lasso_path`.

    Returns:
        A `LassoCV`.

    Example:
        >>> import jax, jaxreg, numpy as np
        >>> X, noise = np.split(np.random.default_rng(0).normal(size=(50, 4)), [3], axis=1)
        >>> y = 3 * X[:, 0] + noise[:, 0]
        >>> print(jaxreg.lasso_cv(jax.random.key(0), X, y, rule="1se").fit.coef != 0)
        [ True False False]
    """
    sample = as_sample(X, y, weights, intercept, standardize)
    n_folds = as_static_count("n_folds", n_folds, least=2, most=len(sample.y))
    require_option("rule", rule, ("min", "1se"))
    settings = as_settings(sample, l1_ratio, penalty_weights, tol, max_iter)
    grid = as_grid(sample, lams, settings)
    fit = functools.partial(_cross_validate, n_folds=n_folds)
    chosen = mending_on_demand(fit, key, sample, grid, settings, rule == "1se")
    return report(chosen, "lasso_cv", _ADVICE, **sample.arrays, **settings, lams=grid)


@core
def _cross_validate(
    key: Array | None,
    sample: Sample,
    lams: Array,
    settings: dict[str, Any],
    prefer_sparse: bool,
    *,
    n_folds: int,
    mend: bool,
) -> LassoCV:
    folds = fold_of_each_row(key, len(sample.y), n_folds)
    weights = jnp.ones_like(sample.y) if sample.weights is None else sample.weights

    def without(fold: Array) -> tuple[LassoFit, Array, Array]:
        held_out = jnp.where(folds == fold, weights, 0)
        training = replace(sample, weights=jnp.where(folds == fold, 0, weights))
        path = fit_penalised(training, lams, **settings, mend=mend)
        squares = (path.predict(sample.X) - sample.y[None]) ** 2
        return path, squares @ held_out / nonzero_or_one(held_out.sum()), held_out.any()

    # One more fold, with no rows, is the fit to all the data and needs no program of its own.
    paths, fold_mse, tested = lax.map(without, jnp.arange(n_folds + 1, dtype=jnp.int32))
    count = tested.sum().astype(lams.dtype)
    mean = fold_mse.sum(axis=0) / count
    best = jnp.argmax(jnp.where(mean == mean.min(), lams, -1))
    deviations = jnp.where(tested, fold_mse[:, best] - mean[best], 0)
    standard_error = safe_sqrt(deviations @ deviations / (count * (count - 1)))
    sparsest = jnp.argmax(jnp.where(mean <= mean[best] + standard_error, lams, -1))

    info = combine_infos(paths.info)
    fit = jax.tree.map(lambda x: x[-1, jnp.where(prefer_sparse, sparsest, best)], paths)
    fold_mse = jnp.where(tested[:-1, None], fold_mse[:-1], jnp.nan)
    failed = has_failed(info.status)
    fit = replace(fit, info=jax.tree.map(lambda a, b: jnp.where(failed, a, b), info, fit.info))
    values = {"fit": fit, "fold_mse": fold_mse, "lam_min": lams[best], "lam_1se": lams[sparsest]}
    return LassoCV(**nan_where(failed, values, (sample, lams)), lams=lams, info=info)
