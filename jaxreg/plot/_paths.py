"""Pictures along a grid of penalties."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from jaxreg._data.linear_fit import LinearFit
from jaxreg._penalised.results import GLMCV, GLMFit, LassoCV
from jaxreg.plot._common import (
    axes_or_new,
    labels_for,
    penalty_axis,
    values_of,
)

_MOST_LEGEND_ENTRIES = 10


def path(result: LinearFit, *, names: Sequence[str] | None = None, ax: Axes | None = None) -> Axes:
    """Draw each coefficient along a sweep; with several responses, each variable's norm over them.

    Args:
        result: Fits with one leading axis, from `lasso_path`, `glm_path` or a `jax.vmap`. They
            are drawn against λ, or the number of components of `pcr`, or else their position.
        names: One for each variable. The legend names the ten that grow largest.
        ax: Where to draw.
    """
    several = isinstance(result, GLMFit) and np.ndim(result.intercept) > np.ndim(result.lam)
    wanted = "a sweep, from lasso_path, glm_path or one jax.vmap"
    coef = values_of(result, LinearFit, "coef", 3 if several else 2, wanted)
    if several:
        coef = np.linalg.norm(coef, axis=2)
    labels = labels_for(result, names, coef.shape[1])
    ax = axes_or_new(ax)
    if hasattr(result, "lam"):
        x = np.asarray(result.lam)
        penalty_axis(ax, x)
    else:
        has_counts = hasattr(result, "n_components")
        x = np.asarray(getattr(result, "n_components", range(len(coef))))
        ax.set_xlabel("Number of components" if has_counts else "Position in the sweep")
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    order = np.argsort(x)
    size = np.abs(np.nan_to_num(coef)).max(axis=0)
    largest = np.sort(np.argsort(-size, kind="stable")[:_MOST_LEGEND_ENTRIES])
    others = np.setdiff1d(np.flatnonzero(size), largest)
    ax.plot(x[order], coef[order][:, others], color="0.75", linewidth=0.6)
    lines = ax.plot(x[order], coef[order][:, largest], linewidth=1.3)
    if labels is not None:
        ax.legend(lines, [labels[j] for j in largest], fontsize="small", ncols=2)
    ax.set_ylabel("Norm of the coefficients" if several else "Coefficient")
    return ax


def cv(
    result: LassoCV | GLMCV, *, names: Sequence[str] | None = None, ax: Axes | None = None
) -> Axes:
    """Draw the mean test error over folds with its standard error, and the two chosen penalties.

    Args:
        result: One result of `lasso_cv` or `glm_cv`.
        names: One for each variable. If given, the title lists those that the fit keeps.
        ax: Where to draw.
    """
    kind, field = (GLMCV, "fold_loss") if isinstance(result, GLMCV) else (LassoCV, "fold_mse")
    by_fold = values_of(result, kind, field, 2, "one result of lasso_cv or glm_cv")
    labels = labels_for(result, names, len(result.fit.coef))
    order = np.argsort(np.asarray(result.lams))
    lams, errors = np.asarray(result.lams)[order], by_fold[~np.isnan(by_fold).all(axis=1)]
    mean = errors.mean(axis=0)[order]
    stderr = errors.std(axis=0, ddof=1)[order] / np.sqrt(len(errors))
    ax = axes_or_new(ax)
    ax.plot(lams, mean, label="Mean over folds")
    ax.fill_between(lams, mean - stderr, mean + stderr, alpha=0.2, label="± 1 standard error")
    ax.axvline(float(result.lam_min), color="0.3", linestyle="--", label="Least error")
    ax.axvline(float(result.lam_1se), color="0.3", linestyle=":", label="One-standard-error rule")
    penalty_axis(ax, lams)
    ax.set_ylabel("Mean test deviance" if kind is GLMCV else "Mean squared test error")
    ax.legend(fontsize="small", loc="upper center")
    if labels is not None:
        is_kept = np.asarray(result.fit.coef).reshape(len(labels), -1).any(axis=1)
        kept = [labels[j] for j in np.flatnonzero(is_kept)]
        more = len(kept) - _MOST_LEGEND_ENTRIES
        listed = ", ".join(kept[:_MOST_LEGEND_ENTRIES]) + (f" and {more} more" if more > 0 else "")
        ax.set_title(f"Kept: {listed or 'none'}", fontsize="small")
    return ax
