"""Pictures of principal components, and of how stable a selection is."""

import re
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter, PercentFormatter

from jaxreg._inference.wald import TTest
from jaxreg._pca.api import PCAFit
from jaxreg._short_lists.stability import Stability, chosen_model, count_variables, estimate_of
from jaxreg.plot._common import (
    MOST_TICKS,
    axes_or_new,
    labels_for,
    name_ticks,
    penalty_axis,
    values_of,
)

# A figure of twice the usual width has room for this many upright names.
_MOST_NAMED = 100
_INCHES_PER_NAME = 0.13
# Longer upright names would leave the axes no height.
_MOST_LETTERS = 30
_MOST_CURVES_NAMED = 10
# A variable that the full fit left out is worth showing once this many of the refits keep it.
_NOTABLE_FREQUENCY = 0.4


def loadings(
    result: PCAFit,
    *,
    names: Sequence[str] | None = None,
    intervals: TTest | None = None,
    level: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """Draw each non-zero loading as a stem, one colour to a component. A zero leaves no mark.

    Of more than 40 named variables, only the selected ones are shown, grouped by component. If
    over 100 are selected, all keep their places, and the largest loadings are named.

    Args:
        result: One result of `pca` or of any sparse PCA.
        names: One for each variable; by default those that the fit remembers.
        intervals: The result of `loading_test`. Beside each stem, a diamond and a band then show
            the variable's loading in the whole component, with no zeros imposed, and its
            confidence interval. A stem is longer if the fit leaves out much of that component.
        level: The confidence level of the intervals.
        ax: Where to draw.
    """
    values = values_of(result, PCAFit, "loadings", 2, "one fit of PCA or sparse PCA")
    p, k = values.shape
    labels = labels_for(result, names, p)
    limits = None if intervals is None else _limits(intervals, level, values.shape)
    shown, n_selected = np.arange(p), values.any(axis=1).sum()
    if labels is not None and p > MOST_TICKS and 0 < n_selected <= _MOST_NAMED:
        shown = _by_component(np.abs(values), np.flatnonzero(values.any(axis=1)))
    names_all = labels is not None and (p <= MOST_TICKS or len(shown) == n_selected <= _MOST_NAMED)
    ax = _axes_for(ax, len(shown) if names_all else 0)
    beside = 0 if intervals is None else 0.35 / k
    for j, column in enumerate(values[shown].T):
        kept = np.flatnonzero(column)
        x = kept + _offset(j, k) - beside / 2
        crowded = len(kept) > 2 * MOST_TICKS
        if not crowded:
            ax.vlines(x, 0, column[kept], color=f"C{j}", linewidth=1)
        if limits is not None:
            _draw_intervals(ax, x + beside, limits[shown[kept], j], f"C{j}")
        label = f"Component {j + 1} ({len(kept)} non-zero)"
        ax.plot(x, column[kept], "o", color=f"C{j}", markersize=1.2 if crowded else 3, label=label)
    ax.axhline(0, color="0.3", linewidth=0.6)
    margin = max(0.6, 0.01 * len(shown))
    xlabel = "Variable" if len(shown) == p else f"The {len(shown)} selected of {p} variables"
    ax.set(xlim=(-margin, len(shown) - 1 + margin), xlabel=xlabel, ylabel="Loading")
    if labels is None:
        name_ticks(ax.xaxis, None)
    else:
        ticks = np.arange(len(shown)) if names_all else _largest_apart(np.abs(values).max(axis=1))
        _name_upright(ax, ticks, [labels[i] for i in shown[ticks]])
    if limits is None:
        ax.legend(fontsize="small")
    else:
        label = f"Estimate in the dense component, with {100 * level:g}% limits"
        ax.plot([], [], "D", color="0.3", markerfacecolor="white", markersize=4, label=label)
        ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, fontsize="small", frameon=False)
    return ax


def variance(result: PCAFit, *, ax: Axes | None = None) -> Axes:
    """Draw the adjusted variance of a sweep of fits against their numbers of non-zeros.

    Args:
        result: A batch of sparse fits, such as `jax.vmap` of `cardinality_pca` over its count.
        ax: Where to draw.
    """
    values = values_of(result, PCAFit, "loadings", 3, "a sweep of sparse PCA fits")
    counts = np.count_nonzero(values, axis=1).mean(axis=1)
    ratios = np.asarray(result.variance_ratio)
    drawn = np.flatnonzero(np.isfinite(ratios).all(axis=1) & (counts > 0))
    drawn = drawn[np.argsort(counts[drawn], kind="stable")]
    counts, ratios = counts[drawn], ratios[drawn]
    ax = axes_or_new(ax)
    ax.plot(counts, ratios.sum(axis=1), "o-", color="0.1", markersize=4, label="Total")
    if ratios.shape[1] > 1:
        for j, column in enumerate(ratios.T):
            ax.plot(counts, column, ".-", color=f"C{j}", linewidth=1, label=f"Component {j + 1}")
        ax.legend(fontsize="small")
    ax.set(xscale="log", xlabel="Non-zero loadings in a component", ylabel="Adjusted variance")
    ax.set_ylim(bottom=0)
    ax.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), minor_formatter=NullFormatter())
    ax.xaxis.set_major_formatter("{x:g}")
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    return ax


def stability(
    result: Stability,
    *,
    names: Sequence[str] | None = None,
    threshold: float = 0.6,
    ax: Axes | None = None,
) -> Axes:
    """Draw how often the refits select each variable or edge; for a path, against λ.

    A mark is filled if the fit on all rows selects it too. Beyond 40 variables or edges, only those
    that this fit or many of the refits select are shown, up to the 100 most frequent.

    Args:
        result: One result of `jaxreg.stability`.
        names: One for each variable; by default those that the result remembers.
        threshold: Where to draw a line for reference.
        ax: Where to draw.
    """
    if not isinstance(result, Stability):
        raise TypeError(f"result must be one result of stability, not {type(result).__name__}")
    model = chosen_model(result.fit)
    is_path = hasattr(model, "coef") and hasattr(model, "lam") and model.info.status.ndim == 1
    if model.info.status.ndim > is_path:
        raise ValueError("result must be one result of stability; pick one from a batch with [i]")
    frequency = values_of(result, Stability, "frequency", result.frequency.ndim, "a Stability")
    p = count_variables(model)
    labels = labels_for(result, names, p) or [f"x{j}" for j in range(p)]
    selected = np.asarray(estimate_of(model)) != 0
    if is_path:
        ax = axes_or_new(ax)
        # A variable enters all the responses of a GLM together.
        by_variable = frequency.reshape(len(frequency), p, -1).max(axis=2)
        _draw_stability_path(ax, np.asarray(model.lam), by_variable, labels)
    elif hasattr(model, "precision"):
        pairs = np.nonzero(np.triu(selected | (frequency > 0), 1))
        labels = [f"{labels[i]} – {labels[j]}" for i, j in zip(*pairs, strict=True)]
        ax = _draw_frequencies(ax, frequency[pairs][:, None], selected[pairs][:, None], labels)
        ax.set_xlabel("Edge")
    else:
        series = "Component" if hasattr(model, "loadings") else "Response"
        ax = _draw_frequencies(
            ax, frequency.reshape(p, -1), selected.reshape(p, -1), labels, series
        )
    ax.axhline(threshold, color="0.5", linestyle=":", linewidth=1)
    ax.set(ylim=(-0.03, 1.03), ylabel="Selection frequency")
    return ax


def _draw_frequencies(
    ax: Axes | None,
    frequency: np.ndarray,
    selected: np.ndarray,
    labels: list[str],
    series: str = "",
) -> Axes:
    """Both arrays have a row for each variable or edge, and a column for each series."""
    count, k = frequency.shape
    marked = selected | (frequency >= _NOTABLE_FREQUENCY) | (count <= MOST_TICKS)
    most_frequent = np.argsort(-frequency.max(axis=1), kind="stable")
    candidates = most_frequent[marked.any(axis=1)[most_frequent]]
    shown = _by_component(np.where(marked, frequency, -1), candidates[:_MOST_NAMED])
    ax = _axes_for(ax, len(shown))
    for j in range(k):
        places = np.flatnonzero(marked[shown, j])
        x, y = places + _offset(j, k), frequency[shown[places], j]
        faces = np.where(selected[shown[places], j], f"C{j}", "white").tolist()
        ax.vlines(x, 0, y, color=f"C{j}", linewidth=1)
        ax.scatter(x, y, s=16, facecolors=faces, edgecolors=f"C{j}", zorder=3)
        if k > 1:
            ax.plot([], [], "o", color=f"C{j}", markersize=4, label=f"{series} {j + 1}")
    ax.plot([], [], "o", color="0.3", markerfacecolor="white", markersize=4, label="Not in the fit")
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=5, fontsize="small", frameon=False)
    cut = f" (the {len(shown)} most frequent of {len(candidates)})" * (len(shown) < len(candidates))
    ax.set(xlim=(-0.6, max(len(shown), 1) - 0.4), xlabel=f"Variable{cut}")
    _name_upright(ax, np.arange(len(shown)), [labels[i] for i in shown])
    return ax


def _draw_stability_path(
    ax: Axes, lams: np.ndarray, frequency: np.ndarray, labels: list[str]
) -> None:
    order, ranking = np.argsort(lams), np.argsort(-np.nansum(frequency, axis=0), kind="stable")
    named, others = np.split(ranking[frequency[:, ranking].any(axis=0)], [_MOST_CURVES_NAMED])
    ax.plot(lams[order], frequency[order][:, others], color="0.8", linewidth=0.6)
    lines = ax.plot(lams[order], frequency[order][:, named])
    ax.legend(lines, [labels[j] for j in named], fontsize="small")
    penalty_axis(ax, lams)


def _draw_intervals(ax: Axes, x: np.ndarray, limits: np.ndarray, colour: str) -> None:
    ax.vlines(x, *limits.T, color=colour, linewidth=4, alpha=0.35)
    ax.scatter(x, limits.mean(axis=1), s=12, marker="D", c="white", edgecolors=colour, zorder=3)


def _limits(intervals: TTest, level: float, shape: tuple[int, ...]) -> np.ndarray:
    if not isinstance(intervals, TTest):
        kind = type(intervals).__name__
        raise TypeError(f"intervals must be a result of loading_test, not {kind}")
    if intervals.estimate.shape != shape:
        raise ValueError(
            f"intervals must test loadings of shape {shape}, not {intervals.estimate.shape}"
        )
    return np.asarray(intervals.interval(level))


def _by_component(sizes: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The rows, grouped by the column in which each is largest, and then by falling size."""
    return rows[np.lexsort((-sizes[rows].max(axis=1), sizes[rows].argmax(axis=1)))]


def _largest_apart(sizes: np.ndarray) -> np.ndarray:
    """The places of the largest non-zero sizes whose names would not overlap."""
    gap, free, chosen = -(-len(sizes) // MOST_TICKS), sizes > 0, []
    while free.any():
        chosen.append(place := np.argmax(np.where(free, sizes, 0)))
        free[max(place - gap + 1, 0) : place + gap] = False
    return np.sort(np.array(chosen, int))


def _offset(j: int, k: int) -> float:
    """Keeps the stems of k components apart at one variable."""
    return 0.7 * (j - (k - 1) / 2) / k


def _axes_for(ax: Axes | None, n_names: int) -> Axes:
    """The axes given, or new ones that are wide enough for so many upright names."""
    if ax is not None:
        return ax
    ax = axes_or_new(None)
    figure = ax.figure.figure
    figure.set_figwidth(max(figure.get_figwidth(), 1 + _INCHES_PER_NAME * n_names))
    return ax


def _name_upright(ax: Axes, ticks: np.ndarray, labels: list[str]) -> None:
    points_each = 72 * ax.bbox.width / ax.figure.dpi / max(len(ticks), 1)
    shortened = [_shorten(label) for label in labels]
    ax.set_xticks(ticks, shortened, rotation=90, fontsize=np.clip(points_each, 4, 8))


def _shorten(label: str) -> str:
    """One line that keeps both ends of a long name, since names often differ only at the end."""
    # An escaped dollar sign is one letter: cut apart, it could start a formula.
    letters, half = re.findall(r"\\\$|.", " ".join(label.splitlines())), _MOST_LETTERS // 2
    if len(letters) > _MOST_LETTERS:
        letters[half:-half] = "…"
    return "".join(letters)
