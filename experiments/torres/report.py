"""The tables and figures of Torres's simulation."""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

import jaxreg
from experiments import figures
from experiments.repetitions import select
from experiments.tables import write_csv
from experiments.torres.simulation import BASELINE, READINGS, VARIANTS, Fits
from experiments.torres.verdicts import GLASSOS, MEASURES, judge, solver_agreement
from jaxreg import plot

_TITLES = {
    "pad": "Test MSE, pad",
    "proj": "Test MSE, proj",
    "pcr": "Test MSE, pcr",
    "nonzeros": "Non-zero loadings",
}
_MARKS = {"S": ("C0", "o"), "P": ("C1", "s"), "L": ("C2", "^"), BASELINE: ("0.2", "D")}


def write(results: pd.DataFrame, folder: Path) -> str:
    """Write every table and figure, and return the verdicts as text."""
    summary, (verdicts, contrasts) = summarise(results), judge(results)
    tables = {"results": results, "summary": summary, "verdicts": verdicts, "contrasts": contrasts}
    for name, table in tables.items():
        write_csv(table, folder / f"{name}.csv")
    for n, at_n in summary.groupby("n"):
        _draw_ranges(at_n, folder / f"n{n}.png")
    headline = "\n\n".join([_verdict_text(verdicts), _checks_text(results)])
    blocks = [_range_text(n, k, rows) for (n, k), rows in summary.groupby(["n", "k"], sort=False)]
    (folder / "tables.txt").write_text("\n\n".join([headline, *blocks]) + "\n", encoding="utf-8")
    return headline


def summarise(results: pd.DataFrame) -> pd.DataFrame:
    """Minimum, mean, maximum and standard error over the draws, and the fits that went wrong."""
    statistics = {
        f"{measure}_{name}": (measure, name)
        for measure, name in product(MEASURES, ("min", "mean", "max", "sem"))
    }
    statistics |= {name: (name, "mean") for name in ("empty", "own_axis", "edges")}
    marked = results.assign(troubled=_troubled(results))
    groups = marked.groupby(["n", "k", "variant", "method"], sort=False, as_index=False)
    return groups.agg(**statistics, troubled=("troubled", "sum"))


def draw_example(fits: list[Fits], path: Path) -> None:
    """The first draw's loadings under the largest ρ, which show where empty components go."""
    shown = [fit for fit in fits if fit.method in (GLASSOS[-1], "default GAS-PCA")]
    figure, axes = figures.grid(len(shown), 1, size=(9, 1.7 * len(shown)), sharex=True, sharey=True)
    for ax, fit in zip(axes.flat, shown, strict=True):
        plot.loadings(select(fit.fit, 0), ax=ax)
        variant = f", {fit.variant} ({VARIANTS[fit.variant]})" if fit.variant in VARIANTS else ""
        ax.set_title(fit.method + variant, loc="left")
        ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), fontsize="x-small")
        ax.label_outer()
    figures.save(figure, path)


def _troubled(results: pd.DataFrame) -> pd.Series:
    fine = [jaxreg.Status.OK.name, jaxreg.Status.EMPTY_COMPONENT.name]
    return ~(results.status.isin(fine) & results.kernel_status.fillna("OK").isin(fine))


def _verdict_text(verdicts: pd.DataFrame) -> str:
    cells = verdicts.assign(
        claim="(" + verdicts.claim + ") " + verdicts.text,
        cell=[f"{v.verdict} {v.difference:+.1f} ± {v.stderr:.1f}" for v in verdicts.itertuples()],
    )
    table = cells.pivot_table("cell", ["claim", "variant"], "measure", "first", sort=False)
    legend = [f"{variant}: {meaning}" for variant, meaning in VARIANTS.items()]
    title = "Verdicts, with the mean paired difference ± its standard error"
    return "\n".join([title, table.to_string(), *legend])


def _checks_text(results: pd.DataFrame) -> str:
    return (
        f"glasso against QUIC\n{solver_agreement(results).to_string()}\n\n"
        f"{_troubled(results).sum()} of {len(results)} fits failed or stopped short."
    )


def _range_text(n: int, k: int, rows: pd.DataFrame) -> str:
    table = rows[["variant", "method"]].copy()
    for measure in MEASURES:
        ranges = rows[[f"{measure}_{name}" for name in ("min", "mean", "max")]].to_numpy()
        table[measure] = ["{:.1f} / {:.1f} / {:.1f}".format(*values) for values in ranges]
    table[["empty", "own_axis", "edges"]] = rows[["empty", "own_axis", "edges"]].round(2)
    return f"n = {n}, k = {k}: min / mean / max\n{table.to_string(index=False, na_rep='')}"


def _draw_ranges(summary: pd.DataFrame, path: Path) -> None:
    """A row of panels for each k: every method's mean, and its range over the draws."""
    by_k, methods = summary.groupby("k"), list(summary.method.unique())
    size = (11, 3.6 * len(by_k) + 0.7)
    figure, axes = figures.grid(len(by_k), len(MEASURES), size=size, sharex="col", sharey=True)
    for row, (k, at_k) in zip(axes, by_k, strict=True):
        row[0].set_yticks(range(len(methods)), methods)
        row[0].set(ylabel=f"k = {k} components", ylim=(len(methods) - 0.4, -0.6))
        for ax, measure in zip(row, MEASURES, strict=True):
            for shift, (variant, (colour, marker)) in zip(
                (-0.25, 0, 0.25, 0), _MARKS.items(), strict=True
            ):
                rows = at_k[at_k.variant == variant]
                y = np.array([methods.index(method) for method in rows.method]) + shift
                ax.hlines(y, rows[f"{measure}_min"], rows[f"{measure}_max"], colour, linewidth=0.7)
                label = f"{variant}: {VARIANTS[variant]}" if variant in VARIANTS else "Baselines"
                ax.plot(rows[f"{measure}_mean"], y, marker, color=colour, ms=3.5, label=label)
            if measure in READINGS:
                zero = at_k[at_k.method == "zero"][f"{measure}_mean"].item()
                ax.axvline(zero, color="0.5", linestyle=":", linewidth=1, label="Predicting zero")
    for ax, measure in zip(axes[-1], MEASURES, strict=True):
        ax.set_xlabel(_TITLES[measure])
    axes[0, -1].set_xscale("symlog", linthresh=1, linscale=0.5)
    axes[0, -1].set_xlim(left=-0.3)
    figure.suptitle(f"n = {summary.n.iloc[0]}: mean and range over the draws of Σ")
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    figures.save(figure, path)
