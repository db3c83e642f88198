"""The tables and figures of the recovery study."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.ticker import LogLocator, NullFormatter, PercentFormatter

import jaxreg
from experiments import figures
from experiments.recovery.methods import DEFAULT, Outcome
from experiments.recovery.models import MODELS
from experiments.repetitions import select
from experiments.tables import write_csv
from jaxreg import plot

_MEASURES = ["angle", "tpr", "fpr", "exact", "empty", "edges"]
_TIMES = ["seconds", "cpu_seconds"]
# Each method's colour and marker, in the order of the tables.
_STYLES = {
    "PCA": ("0.1", "x"),
    "Thresholded PCA": ("0.5", "+"),
    "SPCA": ("C0", "s"),
    "SAS-PCA": ("C9", "D"),
    DEFAULT: ("C3", "o"),
    "GAS-PCA factor, strict": ("C6", "o"),
    "GAS-PCA diagonal": ("C1", "^"),
    "GAS-PCA inverse": ("C5", "<"),
    "GAS-PCA pinv": ("C8", ">"),
    "GAS-PCA glasso": ("C4", "v"),
    "GAS-PCA quic": ("C4", "1"),
    "scikit-learn": ("C2", "p"),
    "scikit-learn, α = 1": ("C2", "p"),
    "scikit-learn, tuned α": ("C2", "*"),
}


def write_simulation(results: pd.DataFrame, folder: Path) -> str:
    """Write the tables and the figure of the models, and return the summary as text."""
    keys = ["model", "method"]
    groups = results.assign(troubled=_troubled(results)).groupby(keys, sort=False)
    counts = groups.agg(
        angle_stderr=("angle", "sem"), draws=("exact", "count"), troubled=("troubled", "sum")
    )
    summary = groups[_MEASURES].mean().join(counts).reset_index()
    # Times have a file of their own, so that the others repeat exactly.
    times = groups[_TIMES].mean().reset_index()
    write_csv(results[[*keys, "draw", *_MEASURES, "status"]], folder / "results.csv")
    write_csv(summary, folder / "summary.csv")
    write_csv(times, folder / "times.csv")
    _draw_angles(summary, folder / "angles.png")
    shown = summary.merge(times)
    shown[["tpr", "fpr", "exact", "empty"]] *= 100
    shown[["ms", "cpu_ms"]] = 1000 * shown[_TIMES]
    return "\n\n".join(
        f"{_title(model)}: angles in degrees, rates in per cent\n"
        + rows.drop(columns=["model", *_TIMES]).round(1).to_string(index=False, na_rep="")
        for model, rows in shown.groupby("model", sort=False)
    )


def write_held_out(results: pd.DataFrame, folder: Path) -> str:
    """Write the tables and the figure of the real tables, and return the summary as text."""
    marked = results.assign(troubled=_troubled(results))
    summary = marked.groupby(["table", "method", "setting"], sort=False, as_index=False).agg(
        nonzeros=("nonzeros", "mean"),
        explained=("explained", "mean"),
        explained_stderr=("explained", "sem"),
        edges=("edges", "mean"),
        splits=("explained", "count"),
        troubled=("troubled", "sum"),
    )
    write_csv(results, folder / "held_out.csv")
    write_csv(summary, folder / "held_out_summary.csv")
    _draw_held_out(summary, folder / "held_out.png")
    chosen = summary[summary.setting == 0].drop(columns="setting").round(3)
    title = "Held-out share of variance, where each method chooses its own non-zeros"
    return f"{title}\n{chosen.to_string(index=False, na_rep='')}"


def draw_example(outcomes: list[Outcome], path: Path) -> None:
    """The loadings that each method finds in the first draw."""
    size = (9, 1.3 * len(outcomes) + 0.5)
    figure, axes = figures.grid(len(outcomes), 1, size=size, sharex=True, sharey=True)
    for ax, outcome in zip(axes.flat, outcomes, strict=True):
        plot.loadings(select(outcome.time.value, 0), ax=ax)
        ax.set_title(outcome.method, loc="left")
        ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), fontsize="small")
        ax.label_outer()
    figure.suptitle("One draw from Iso, whose components are variables 0–9 and 10–19")
    figures.save(figure, path)


def _troubled(results: pd.DataFrame) -> pd.Series:
    return ~results.status.isin([jaxreg.Status.OK.name, jaxreg.Status.EMPTY_COMPONENT.name])


def _title(name: str) -> str:
    return f"{name} ({MODELS[name].n} × {MODELS[name].p})"


def _draw_angles(summary: pd.DataFrame, path: Path) -> None:
    by_model = summary.dropna(subset="angle").groupby("model", sort=False)
    methods = [method for method in _STYLES if method in set(summary.method)]
    columns = min(len(by_model), 5)
    rows = -(-len(by_model) // columns)
    size = (2.6 + 1.8 * columns, 0.4 + 3 * rows)
    figure, axes = figures.grid(rows, columns, size=size, sharex=True, sharey=True)
    for ax, (model, found) in zip(axes.flat, by_model, strict=False):
        y = [methods.index(method) for method in found.method]
        colours = np.where(found.method == DEFAULT, "C3", "0.7")
        bars = ax.barh(y, found.angle, xerr=found.angle_stderr, color=colours, ecolor="0.2")
        ax.bar_label(bars, fmt="%.1f", padding=2, fontsize="small")
        ax.set_title(_title(model), fontsize="medium")
    axes[0, 0].set_yticks(range(len(methods)), methods)
    axes[0, 0].set(ylim=(len(methods) - 0.4, -0.6), xlim=(0, 110), xticks=(0, 30, 60, 90))
    figure.supxlabel(
        "Mean angle to the true components in degrees, ± 1 standard error (lower is better)",
        fontsize="medium",
    )
    figures.save(figure, path)


def _draw_held_out(summary: pd.DataFrame, path: Path) -> None:
    by_table = summary.groupby("table", sort=False)
    figure, axes = figures.grid(1, len(by_table), size=(2.8 + 3.1 * len(by_table), 3.8))
    legend = {}
    for ax, (table, found) in zip(axes.flat, by_table, strict=True):
        for method, rows in found.groupby("method", sort=False):
            colour, marker = _STYLES[method]
            style = {"color": colour, "marker": marker, "zorder": 2 + (method == DEFAULT)}
            curve = rows[(rows.setting > 0) & (rows.nonzeros >= 1)].sort_values("nonzeros")
            if method == "PCA":
                legend[method] = ax.axhline(rows.explained.item(), color=colour, linestyle=":")
            elif len(curve):
                (legend[method],) = ax.plot(curve.nonzeros, curve.explained, ms=4, lw=1, **style)
        ax.set_title(table, parse_math=False)
        ax.set(xscale="log", xlabel="Non-zero loadings in a component")
        ax.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), minor_formatter=NullFormatter())
        ax.xaxis.set_major_formatter("{x:g}")
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    axes[0, 0].set_ylabel("Held-out variance explained")
    names = [method for method in _STYLES if method in legend]
    figure.legend([legend[name] for name in names], names, loc="outside right center")
    figures.save(figure, path)
