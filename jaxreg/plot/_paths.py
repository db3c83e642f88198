"""Pictures along a grid of penalties."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from jaxreg._data.linear_fit import LinearFit
from jaxreg._glasso.result import PrecisionFit
from jaxreg._penalised.results import GLMCV, GLMFit, LassoCV
from jaxreg._resampling.selection import RULES, select
from jaxreg.plot._common import (
    axes_or_new,
    labels_for,
    penalty_axis,
    values_of,
)

_MOST_LEGEND_ENTRIES = 10
_A_SWEEP = "a sweep, from lasso_path, glm_path, glasso_path or one jax.vmap"

# A column for each curve, the curves' names, and what they show.
_Curves = tuple[np.ndarray, list[str] | None, str]


def path(
    result: LinearFit | PrecisionFit, *, names: Sequence[str] | None = None, ax: Axes | None = None
) -> Axes:
    """Draw each coefficient along a sweep, or each edge's partial correlation along a graph's.

    With several responses, a variable's curve is the norm of its coefficients.

    Args:
        result: Fits with one leading axis, from a path or a `jax.vmap`. They are drawn against λ,
            or the number of components of `pcr`, or else their position.
        names: One for each variable. The legend names the ten curves that grow largest.
        ax: Where to draw.
    """
    read = _edge_curves if isinstance(result, PrecisionFit) else _coefficient_curves
    coef, labels, quantity = read(result, names)
    ax = axes_or_new(ax)
    if (x := np.asarray(getattr(result, "lam", None))).ndim == 1:
        penalty_axis(ax, x)
    else:
        has_counts = hasattr(result, "n_components")
        x = np.asarray(getattr(result, "n_components", range(len(coef))))
        _count_axis(ax, "Number of components" if has_counts else "Position in the sweep")
    order = np.argsort(x)
    size = np.abs(np.nan_to_num(coef)).max(axis=0)
    largest = np.sort(np.argsort(-size, kind="stable")[:_MOST_LEGEND_ENTRIES])
    others = np.setdiff1d(np.flatnonzero(size), largest)
    ax.plot(x[order], coef[order][:, others], color="0.75", linewidth=0.6)
    lines = ax.plot(x[order], coef[order][:, largest], linewidth=1.3)
    if labels is not None:
        ax.legend(lines, [labels[j] for j in largest], fontsize="small", ncols=2)
    ax.set_ylabel(quantity)
    return ax


def cv(
    result: LassoCV | GLMCV | ArrayLike,
    *,
    names: Sequence[str] | None = None,
    lams: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the mean test error over folds with its standard error, and the two chosen models.

    Args:
        result: One result of `lasso_cv` or `glm_cv`; or test errors, shape (n_folds, m), as from
            `cross_validate`.
        names: One for each variable. If given, the title lists those that the fit keeps.
        lams: The penalties of a table of errors, shape (m,). Without them its models are drawn by
            position, and must be in order from the simplest, as for `select`.
        ax: Where to draw.
    """
    if not isinstance(result, LassoCV | GLMCV):
        return _cv_of_table(result, lams, ax)
    if lams is not None:
        raise ValueError(f"lams is for a table of errors; a {type(result).__name__} has its own")
    kind, field = (GLMCV, "fold_loss") if isinstance(result, GLMCV) else (LassoCV, "fold_mse")
    by_fold = values_of(result, kind, field, 2, "one result of lasso_cv or glm_cv")
    labels = labels_for(result, names, len(result.fit.coef))
    ax = _draw_errors(ax, np.asarray(result.lams), by_fold, result.lam_min, result.lam_1se)
    penalty_axis(ax, np.asarray(result.lams))
    losses = {"deviance": "Mean test deviance", "auc": "1 − test AUC", "error": "Test error rate"}
    ax.set_ylabel(
        losses[result.measure] if isinstance(result, GLMCV) else "Mean squared test error"
    )
    if labels is not None:
        is_kept = np.asarray(result.fit.coef).reshape(len(labels), -1).any(axis=1)
        kept = [labels[j] for j in np.flatnonzero(is_kept)]
        more = len(kept) - _MOST_LEGEND_ENTRIES
        listed = ", ".join(kept[:_MOST_LEGEND_ENTRIES]) + (f" and {more} more" if more > 0 else "")
        ax.set_title(f"Kept: {listed or 'none'}", fontsize="small")
    return ax


def _coefficient_curves(result: Any, names: Sequence[str] | None) -> _Curves:
    several = isinstance(result, GLMFit) and np.ndim(result.intercept) > np.ndim(result.lam)
    coef = values_of(result, LinearFit, "coef", 3 if several else 2, _A_SWEEP)
    labels = labels_for(result, names, coef.shape[1])
    if several:
        return np.linalg.norm(coef, axis=2), labels, "Norm of the coefficients"
    return coef, labels, "Coefficient"


def _edge_curves(result: Any, names: Sequence[str] | None) -> _Curves:
    partial = values_of(result, PrecisionFit, "partial_corr", 3, _A_SWEEP)
    first, second = np.nonzero(np.triu((np.abs(partial) > 0).any(axis=0), 1))
    p = partial.shape[1]
    labels = labels_for(result, names, p) or [f"x{j}" for j in range(p)]
    edges = [f"{labels[i]} – {labels[j]}" for i, j in zip(first, second, strict=True)]
    return partial[:, first, second], edges or None, "Partial correlation"


def _cv_of_table(table: Any, lams: ArrayLike | None, ax: Axes | None) -> Axes:
    if not (isinstance(table, list) or hasattr(table, "shape")):
        raise TypeError(
            "result must be one result of lasso_cv or glm_cv, or one array of test errors, "
            f"not {type(table).__name__}"
        )
    errors = np.asarray(table, float)
    if errors.ndim != 2:
        raise ValueError(f"test errors must have shape (n_folds, m), not {errors.shape}")
    x = np.arange(errors.shape[1]) if lams is None else np.asarray(lams)
    if x.shape != errors.shape[1:]:
        raise ValueError(f"lams must have shape {errors.shape[1:]}, not {x.shape}")
    simplest_first = x if lams is None else np.argsort(-x, kind="stable")
    chosen = [x[simplest_first[select(errors[:, simplest_first], rule=rule)]] for rule in RULES]
    ax = _draw_errors(ax, x, errors, *chosen)
    if lams is None:
        _count_axis(ax, "Position of the model")
    else:
        penalty_axis(ax, x)
    ax.set_ylabel("Mean test error")
    return ax


def _draw_errors(ax: Axes | None, x: np.ndarray, by_fold: np.ndarray, *chosen: Any) -> Axes:
    """`chosen` holds the x of the least error, and that of the one-standard-error rule."""
    order = np.argsort(x)
    errors = by_fold[~np.isnan(by_fold).all(axis=1)][:, order]
    mean, stderr = errors.mean(axis=0), errors.std(axis=0, ddof=1) / np.sqrt(len(errors))
    least, sparse = map(float, chosen)
    ax = axes_or_new(ax)
    ax.plot(x[order], mean, label="Mean over folds")
    ax.fill_between(x[order], mean - stderr, mean + stderr, alpha=0.2, label="± 1 standard error")
    ax.axvline(least, color="0.3", linestyle="--", label="Least error")
    ax.axvline(sparse, color="0.3", linestyle=":", label="One-standard-error rule")
    ax.legend(fontsize="small", loc="upper center")
    return ax


def _count_axis(ax: Axes, label: str) -> None:
    ax.set_xlabel(label)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
