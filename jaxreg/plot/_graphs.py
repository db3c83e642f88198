"""Pictures of precision matrices, their graphs, and the criteria that choose them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import ListedColormap, to_rgba
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from numpy.typing import ArrayLike

from jaxreg._data.labels import warn_if_options_differ
from jaxreg._glasso.result import GraphSelection, PrecisionFit
from jaxreg._short_lists.stability import Stability
from jaxreg.plot._common import (
    axes_or_new,
    labels_for,
    name_ticks,
    penalty_axis,
    values_of,
)

_NEGATIVE, _POSITIVE = "#2166ac", "#b2182b"
# An edge's width in points: the least that shows, and what the strongest edge adds to it.
_THINNEST, _WIDTH_RANGE = 0.4, 5.0
# Even an edge that no refit found must stay visible.
_FAINTEST = 0.1
# More names than this would overlap around the circle.
_MOST_NAMES = 80
_KEY: dict[str, Any] = {"fontsize": "small", "title_fontsize": "small", "frameon": False}
_SCORES = {
    "ebic": "EBIC",
    "cv": "Test deviance per row, tr SΘ − log det Θ",
    "stars": "Instability of the edges",
}


def precision(
    result: PrecisionFit | GraphSelection,
    *,
    names: Sequence[str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the non-zero entries of a precision matrix, by the sign of their partial correlation.

    Args:
        result: One result of `glasso`, `quic` or `glasso_select`.
        names: One for each variable. Of more than 40, a few are shown at even steps.
        ax: Where to draw.
    """
    fit = _one_graph(result)
    matrix = np.asarray(fit.precision)
    labels = labels_for(fit, names, len(matrix))
    ax = axes_or_new(ax)
    signs = np.where(np.eye(len(matrix), dtype=bool), 2, -np.sign(matrix))
    colours = ListedColormap([_NEGATIVE, "white", _POSITIVE, "0.7"])
    ax.imshow(signs, cmap=colours, vmin=-1.5, vmax=2.5, interpolation="nearest")
    name_ticks(ax.xaxis, labels, rotation=90)
    name_ticks(ax.yaxis, labels)
    key = [Patch(color=_POSITIVE, label="Positive"), Patch(color=_NEGATIVE, label="Negative")]
    ax.legend(handles=key, title="Partial correlation", loc="upper left", bbox_to_anchor=(1, 1))
    ax.set_title(f"Edges: {int(fit.n_edges)}")
    return ax


def graph(
    result: PrecisionFit | GraphSelection | Stability,
    *,
    names: Sequence[str] | None = None,
    frequency: ArrayLike | None = None,
    groups: Sequence[Any] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the variables on a circle, with a line for each edge.

    An edge's colour is the sign of its partial correlation, and its width shows the size.
    Strongly linked variables are placed side by side.

    Args:
        result: One result of `glasso`, `quic` or `glasso_select`, or the `stability` of one.
        names: One for each variable. Of more than 80, only the best connected are shown.
        frequency: How often each edge recurs in refits, shape (p, p); by default that of a
            `Stability`. It sets each edge's opacity.
        groups: A label for each variable. A group's nodes share a colour, and stand together.
        ax: Where to draw.
    """
    fit = _one_graph(result)
    p = len(fit.precision)
    labels = labels_for(result, names, p) or labels_for(fit, None, p) or [f"x{j}" for j in range(p)]
    if frequency is None and isinstance(result, Stability):
        frequency = result.frequency
    warn_if_options_differ("the fit", fit.names, {"groups": groups})
    node_colours, group_key = _colour_by_group(groups, p)
    opacity = _opacity(np.ones((p, p)) if frequency is None else _as_frequency(frequency, p))
    partial = np.asarray(fit.partial_corr) * (1 - np.eye(p))
    strength = np.abs(partial)
    order = sorted(_circular_order(strength), key=node_colours.__getitem__)
    angles = np.pi / 2 - 2 * np.pi * np.argsort(order) / p
    places = np.column_stack([np.cos(angles), np.sin(angles)])
    # The strongest edges are drawn last, on top.
    edges = sorted(map(tuple, np.argwhere(np.triu(strength))), key=strength.__getitem__)

    ax = axes_or_new(ax)
    lines = LineCollection(
        [_arc(places[i], places[j]) for i, j in edges],
        colors=[to_rgba(_POSITIVE if partial[e] > 0 else _NEGATIVE, opacity[e]) for e in edges],
        linewidths=[_width(strength[e] / strength.max()) for e in edges],
    )
    ax.add_collection(lines)
    x, y = places.T
    ax.scatter(x, y, s=min(60, 3000 / p), color=node_colours, edgecolors="0.2", zorder=3)
    named = np.sort(np.argsort(-strength.sum(axis=1), kind="stable")[:_MOST_NAMES])
    for j in named:
        _name_node(ax, labels[j], places[j], crowded=p > 16)
    ax.set(xlim=(-1.6, 1.6), ylim=(-1.45, 1.45), aspect="equal", title=f"Edges: {len(edges)}")
    ax.set_axis_off()
    if group_key:
        legend = ax.legend(handles=group_key, loc="upper right", bbox_to_anchor=(0, 1), **_KEY)
        # As an ordinary artist it outlasts the next legend, but would be cut off at the axes' edge.
        ax.add_artist(legend).set_clip_on(False)
    if edges:
        _add_key(ax, strength.max(), with_frequency=frequency is not None)
    return ax


def criterion(result: GraphSelection, *, ax: Axes | None = None) -> Axes:
    """Draw the criterion against the penalty, with the choice and the numbers of edges.

    Args:
        result: One result of `glasso_select`.
        ax: Where to draw.
    """
    scores = values_of(result, GraphSelection, "scores", 1, "one result of glasso_select")
    order = np.argsort(np.asarray(result.lams))
    lams, n_edges = np.asarray(result.lams)[order], np.asarray(result.n_edges)[order]
    ax = axes_or_new(ax)
    ax.plot(lams, scores[order], marker="o", markersize=3)
    choice = f"Chosen: λ = {float(result.lam):.3g}, edges: {int(result.fit.n_edges)}"
    ax.axvline(float(result.lam), color="0.3", linestyle="--", label=choice)
    penalty_axis(ax, lams)
    ax.set_ylabel(_SCORES[result.criterion])
    ax.legend(fontsize="small")
    top, marked = ax.secondary_xaxis("top"), np.linspace(0, len(lams) - 1, 8).round().astype(int)
    top.set_xticks(lams[marked], map(str, n_edges[marked]))
    top.tick_params(which="minor", top=False, labeltop=False)
    top.set_xlabel("Edges")
    return ax


def _one_graph(result: Any) -> PrecisionFit:
    while isinstance(result, GraphSelection | Stability):
        result = result.fit
    values_of(result, PrecisionFit, "precision", 2, "one result of glasso, quic or glasso_select")
    return result


def _colour_by_group(groups: Sequence[Any] | None, p: int) -> tuple[list[Any], list[Patch]]:
    """Each node's colour, and the entries of a legend."""
    if groups is None:
        return ["white"] * p, []
    labels = labels_for(None, np.asarray(groups, object).tolist(), p, "groups") or []
    distinct = list(dict.fromkeys(labels))
    palette = (
        colormaps["Set2"] if len(distinct) <= 8 else colormaps["turbo"].resampled(len(distinct))
    )
    colours = {label: palette(i) for i, label in enumerate(distinct)}
    key = [Patch(color=colour, label=label) for label, colour in colours.items()]
    return [colours[label] for label in labels], key


def _as_frequency(frequency: ArrayLike, p: int) -> np.ndarray:
    values = np.asarray(frequency, float)
    if values.shape != (p, p):
        raise ValueError(f"frequency must have shape {(p, p)}, not {values.shape}")
    if not ((values >= 0) & (values <= 1)).all():
        raise ValueError("frequency must lie between 0 and 1, with no NaN")
    return values


def _opacity(frequency: np.ndarray) -> np.ndarray:
    """Squared, since the differences that matter lie between one half and one."""
    return _FAINTEST + (1 - _FAINTEST) * frequency**2


def _width(relative_strength: float) -> float:
    return _THINNEST + _WIDTH_RANGE * relative_strength


def _circular_order(strength: np.ndarray) -> list[int]:
    """Join chains of variables end to end, by the strongest edges first."""
    chain_of = {j: [j] for j in range(len(strength))}
    for i, j in sorted(np.argwhere(np.triu(strength)).tolist(), key=lambda e: -strength[*e]):
        left, right = chain_of[i], chain_of[j]
        if left is not right and i in (left[0], left[-1]) and j in (right[0], right[-1]):
            joined = (left if left[-1] == i else left[::-1]) + (
                right if right[0] == j else right[::-1]
            )
            chain_of.update(dict.fromkeys(joined, joined))
    return [j for first, chain in chain_of.items() if chain[0] == first for j in chain]


def _arc(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """A curve that bends toward the centre, so that it clears the nodes between its ends."""
    t = np.linspace(0, 1, 24)[:, None]
    control = (start + end) / 2 * (1 - np.linalg.norm(end - start) / 2)
    return (1 - t) ** 2 * start + 2 * t * (1 - t) * control + t**2 * end


def _name_node(ax: Axes, label: str, place: np.ndarray, *, crowded: bool) -> None:
    """Write a name outside the circle: level, or along the radius where names are crowded."""
    x, y = place
    side = "left" if x >= 0 else "right"
    if crowded:
        turn = np.degrees(np.arctan2(y, x)) + (180 if x < 0 else 0)
        ax.text(
            1.06 * x,
            1.06 * y,
            label,
            ha=side,
            va="center",
            rotation=turn,
            rotation_mode="anchor",
            fontsize="xx-small",
        )
    else:
        side = "center" if abs(x) < 0.1 else side
        ax.text(1.09 * x, 1.12 * y, label, ha=side, va="center", fontsize="small")


def _add_key(ax: Axes, strongest: float, *, with_frequency: bool) -> None:
    key = [
        Line2D(
            [], [], color=colour, linewidth=_width(size), label=f"{sign * size * strongest:+.2g}"
        )
        for sign, size, colour in [
            (1, 1, _POSITIVE),
            (1, 0.25, _POSITIVE),
            (-1, 0.25, _NEGATIVE),
            (-1, 1, _NEGATIVE),
        ]
    ]
    title = "Partial correlation"
    if with_frequency:
        title += ",\nand frequency in refits"
        key += [
            Line2D([], [], color="0.1", linewidth=3, alpha=float(_opacity(f)), label=f"{f:.0%}")
            for f in np.array([1, 0.75, 0.5, 0.25])
        ]
    ax.legend(handles=key, title=title, loc="upper left", bbox_to_anchor=(1, 1), **_KEY)
