"""Pictures of fits. This module needs matplotlib: the extra `plot`.

Each function draws on `ax`, or on a new figure, and returns the axes. Names are shown as they are
written: a `$` starts no formula.
"""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from jaxreg._components.pca import PCAFit
from jaxreg._covariance.precision import PrecisionFit
from jaxreg._regression.design import LinearFit
from jaxreg._regression.diagnostics import Diagnostics
from jaxreg._regression.selection import LassoCV

__all__ = ["cv", "loadings", "path", "precision", "residuals"]

_MOST_TICKS = 40
_MOST_LEGEND_ENTRIES = 10
_NAMED_ROWS = 3


def path(result: LinearFit, *, names: Sequence[str] | None = None, ax: Axes | None = None) -> Axes:
    """Draw each coefficient along a sweep.

    Args:
        result: Fits with one leading axis, from `lasso_path` or a `jax.vmap`. They are drawn
            against λ, or against their position if they have none, as those of `pcr`.
        names: One for each variable. The legend names the ten that grow largest.
        ax: Where to draw.
    """
    coef = _values(result, LinearFit, "coef", 2, "a sweep, from lasso_path or one jax.vmap")
    labels = _labels(names, coef.shape[1])
    ax = _axes(ax)
    if hasattr(result, "lam"):
        x = np.asarray(result.lam)
        _penalty_axis(ax, x)
    else:
        x = np.arange(len(coef))
        ax.set_xlabel("Position in the sweep")
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    order = np.argsort(x)
    size = np.abs(np.nan_to_num(coef)).max(axis=0)
    largest = np.sort(np.argsort(-size, kind="stable")[:_MOST_LEGEND_ENTRIES])
    others = np.setdiff1d(np.flatnonzero(size), largest)
    ax.plot(x[order], coef[order][:, others], color="0.75", linewidth=0.6)
    lines = ax.plot(x[order], coef[order][:, largest], linewidth=1.3)
    if labels is not None:
        ax.legend(lines, [labels[j] for j in largest], fontsize="small", ncols=2)
    ax.set_ylabel("Coefficient")
    return ax


def cv(result: LassoCV, *, names: Sequence[str] | None = None, ax: Axes | None = None) -> Axes:
    """Draw the mean test error over folds with its standard error, and the two chosen penalties.

    Args:
        result: One result of `lasso_cv`.
        names: One for each variable. If given, the title lists those that the fit keeps.
        ax: Where to draw.
    """
    fold_mse = _values(result, LassoCV, "fold_mse", 2, "one result of lasso_cv")
    labels = _labels(names, len(result.fit.coef))
    order = np.argsort(np.asarray(result.lams))
    lams, errors = np.asarray(result.lams)[order], fold_mse[~np.isnan(fold_mse).all(axis=1)]
    mean = errors.mean(axis=0)[order]
    stderr = errors.std(axis=0, ddof=1)[order] / np.sqrt(len(errors))
    ax = _axes(ax)
    ax.plot(lams, mean, label="Mean over folds")
    ax.fill_between(lams, mean - stderr, mean + stderr, alpha=0.2, label="± 1 standard error")
    ax.axvline(float(result.lam_min), color="0.3", linestyle="--", label="Least error")
    ax.axvline(float(result.lam_1se), color="0.3", linestyle=":", label="One-standard-error rule")
    _penalty_axis(ax, lams)
    ax.set_ylabel("Mean squared test error")
    ax.legend(fontsize="small", loc="upper center")
    if labels is not None:
        kept = [labels[j] for j in np.flatnonzero(np.asarray(result.fit.coef))]
        more = len(kept) - _MOST_LEGEND_ENTRIES
        listed = ", ".join(kept[:_MOST_LEGEND_ENTRIES]) + (f" and {more} more" if more > 0 else "")
        ax.set_title(f"Kept: {listed or 'none'}", fontsize="small")
    return ax


def residuals(
    result: Diagnostics, *, names: Sequence[str] | None = None, ax: Axes | None = None
) -> Axes:
    """Draw residuals against fitted values.

    Args:
        result: One result of `ols_diagnostics`.
        names: One for each row. The three with the largest Cook's distances are named.
        ax: Where to draw.
    """
    errors = _values(result, Diagnostics, "residuals", 1, "one result of ols_diagnostics")
    fitted, labels = np.asarray(result.fitted), _labels(names, len(errors))
    ax = _axes(ax)
    ax.scatter(fitted, errors, s=12 if len(errors) < 500 else 4, alpha=0.7, linewidths=0)
    ax.axhline(0, color="0.3", linewidth=0.8)
    if labels is not None:
        for i in np.argsort(-np.asarray(result.cooks_distance))[:_NAMED_ROWS]:
            point = fitted[i], errors[i]
            ax.annotate(labels[i], point, (3, 3), textcoords="offset points", fontsize="small")
    ax.set(xlabel="Fitted value", ylabel="Residual")
    return ax


def loadings(result: PCAFit, *, names: Sequence[str] | None = None, ax: Axes | None = None) -> Axes:
    """Draw each non-zero loading as a stem, one colour to a component. A zero leaves no mark.

    Args:
        result: One result of `pca`, `spca`, `sas_pca` or `gas_pca`.
        names: One for each variable. Of more than 40, a few are shown at even steps.
        ax: Where to draw.
    """
    values = _values(result, PCAFit, "loadings", 2, "one fit of PCA or sparse PCA")
    p, k = values.shape
    labels = _labels(names, p)
    ax = _axes(ax)
    for j, column in enumerate(values.T):
        kept = np.flatnonzero(column)
        x = kept + 0.7 * (j - (k - 1) / 2) / k
        crowded = len(kept) > 2 * _MOST_TICKS
        if not crowded:
            ax.vlines(x, 0, column[kept], color=f"C{j}", linewidth=1)
        label = f"Component {j + 1} ({len(kept)} non-zero)"
        ax.plot(x, column[kept], "o", color=f"C{j}", markersize=1.2 if crowded else 3, label=label)
    ax.axhline(0, color="0.3", linewidth=0.6)
    margin = max(0.6, 0.01 * p)
    ax.set(xlim=(-margin, p - 1 + margin), xlabel="Variable", ylabel="Loading")
    _name_ticks(ax.xaxis, labels, rotation=90)
    ax.legend(fontsize="small")
    return ax


def precision(
    result: PrecisionFit, *, names: Sequence[str] | None = None, ax: Axes | None = None
) -> Axes:
    """Draw the non-zero entries of a precision matrix, by the sign of their partial correlation.

    Args:
        result: One result of `glasso` or `quic`.
        names: One for each variable. Of more than 40, a few are shown at even steps.
        ax: Where to draw.
    """
    matrix = _values(result, PrecisionFit, "precision", 2, "one result of glasso or quic")
    labels = _labels(names, len(matrix))
    ax = _axes(ax)
    negative, positive = "#2166ac", "#b2182b"
    signs = np.where(np.eye(len(matrix), dtype=bool), 2, -np.sign(matrix))
    colours = ListedColormap([negative, "white", positive, "0.7"])
    ax.imshow(signs, cmap=colours, vmin=-1.5, vmax=2.5, interpolation="nearest")
    _name_ticks(ax.xaxis, labels, rotation=90)
    _name_ticks(ax.yaxis, labels)
    key = [Patch(color=positive, label="Positive"), Patch(color=negative, label="Negative")]
    ax.legend(handles=key, title="Partial correlation", loc="upper left", bbox_to_anchor=(1, 1))
    ax.set_title(f"Edges: {int(result.n_edges)}")
    return ax


def _values(result: Any, kind: type, field: str, ndim: int, wanted: str) -> np.ndarray:
    if not isinstance(result, kind):
        raise TypeError(f"result must be {wanted}, not {type(result).__name__}")
    values = np.asarray(getattr(result, field))
    if values.ndim != ndim:
        raise ValueError(f"result must be {wanted}, but its {field} has shape {values.shape}")
    if np.isnan(values).all():
        raise ValueError("the fit failed, so there is nothing to draw; jaxreg.check says why")
    return values


def _labels(names: Sequence[str] | None, count: int) -> list[str] | None:
    if names is None:
        return None
    if len(names) != count:
        raise ValueError(f"names must have {count} entries, not {len(names)}")
    return [str(name).replace("$", r"\$") for name in names]


def _axes(ax: Axes | None) -> Axes:
    return plt.subplots(layout="constrained")[1] if ax is None else ax


def _penalty_axis(ax: Axes, lams: np.ndarray) -> None:
    ax.set(xlabel="Penalty λ", xscale="linear" if (lams == 0).any() else "log")


def _name_ticks(axis: Axis, labels: list[str] | None, rotation: float = 0) -> None:
    if labels is None:
        axis.set_major_locator(MaxNLocator(integer=True))
        return
    step = 1 if len(labels) <= _MOST_TICKS else 2 * len(labels) // _MOST_TICKS
    axis.set_ticks(range(0, len(labels), step), labels[::step], rotation=rotation, fontsize="small")
