"""The part of the study that checks short lists, counts of components and their uncertainty.

It has a folder and a record of its own, so that it can be added to any earlier run.
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from experiments.recovery import cardinality, uncertainty
from experiments.store import Store
from experiments.tables import write_csv

_SPIKED = ("Iso", "Overlap", "Decay", "Tie")
_NOISES = ("Gaussian", "t5", "unequal")
_SPLITS, _QUICK_SPLITS, _QUICK_DRAWS = 5, 1, 4
# Variances that agree this closely, relatively, are equal even in float32.
_EQUAL = 1e-5


class Check(NamedTuple):
    """A simulation: its cases are a model with a kind of rows, and a quick run takes a few."""

    title: str
    run: Callable[[str, str, int, int, str], pd.DataFrame]
    draws: int
    cases: list[tuple[str, str]]
    quick_cases: list[tuple[str, str]]


CHECKS = {
    "detection": Check(
        "component_test at level 0.05: per cent of draws",
        uncertainty.detection,
        1000,
        [("Noise", rows) for rows in uncertainty.ROWS] + [(name, "Gaussian") for name in _SPIKED],
        [("Noise", "Gaussian"), ("Iso", "Gaussian")],
    ),
    "capping": Check(
        "gas_pca with and without cap_rows: true and false positives in per cent",
        uncertainty.capping,
        300,
        [(name, rows) for name in ("Iso", "Decay") for rows in ("Gaussian", "t5")],
        [("Iso", "Gaussian"), ("Iso", "t5")],
    ),
    "intervals": Check(
        "loading_test at 95% and discoveries at 10%, after cap_rows(X, cap=1): per cent",
        uncertainty.intervals,
        300,
        [(name, "Gaussian") for name in (*_SPIKED, "Noise")] + [("Iso", "t5")],
        [("Iso", "Gaussian")],
    ),
    "stability": Check(
        f"gas_pca alone, and with stability ≥ {uncertainty.STABLE}: false selections in a "
        "component, and true positives in per cent",
        uncertainty.selection,
        30,
        [("Iso", "Gaussian"), ("Overlap", "Gaussian"), ("Noise", "Gaussian")],
        [],
    ),
}


def run(flags: argparse.Namespace, folder: Path, public: Path | None) -> str:
    """Run what is not yet done in `folder`, write its tables, and return them as text."""
    tables, matrices = cardinality.bundled()
    if flags.quick:
        tables = {"wine": tables["wine"]}
    if public:
        more_tables, more_matrices = cardinality.public(public)
        tables, matrices = tables | more_tables, matrices | more_matrices
    splits = _QUICK_SPLITS if flags.quick else _SPLITS
    draws = {name: _QUICK_DRAWS if flags.quick else check.draws for name, check in CHECKS.items()}
    settings = {name: getattr(flags, name) for name in ("study", "quick", "seed", "device")}
    store = Store.open(argparse.Namespace(**settings, out=folder), draws=draws, splits=splits)

    # A unit's name starts with that of its table. Public tables can be added to a finished run.
    units: dict[str, Callable[[], pd.DataFrame]] = {
        f"{name}-{model}-{rows}": partial(_simulate, check, model, rows, flags, draws[name])
        for name, check in CHECKS.items()
        for model, rows in (check.quick_cases if flags.quick else check.cases)
    }
    for name, moments in matrices.items():
        units[f"exhaustive-{name}"] = partial(cardinality.against_exhaustive_search, name, moments)
    for name, table in tables.items():
        for k in (1,) if flags.quick else (1, 3):
            compare = partial(cardinality.against_scikit_learn, name, table, k, flags.seed, splits)
            units[f"variance-{name.replace(' ', '_')}-{k}"] = compare
    done: dict[str, list[pd.DataFrame]] = {}
    for unit, frame in store.run(units).items():
        done.setdefault(unit.partition("-")[0], []).append(frame)
    return _write({name: pd.concat(frames) for name, frames in done.items()}, folder)


def judge(summaries: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """One row for each claim and case: the figure, its bound, and whether it keeps to that."""
    rows = []

    def add(claim: str, case: str, measured: float, sign: str, bound: float) -> None:
        holds = {"≤": measured <= bound, "≥": measured >= bound, ">": measured > bound}[sign]
        rows.append((claim, case, measured, f"{sign} {bound:g}", holds))

    for row in summaries["detection"].itertuples():
        if row.model == "Noise" and row.rows in _NOISES:
            add("false detections, %", f"{row.rows} noise", row.too_many, "≤", 7)
        elif row.model in _SPIKED:
            add("true count, %", row.model, row.right, "≥", 90)
    for model, by_rows in summaries["capping"].set_index("rows").groupby("model", sort=False):
        gaussian = by_rows.fpr_raw["Gaussian"]
        ratio = by_rows.fpr_capped["t5"] / gaussian if gaussian else np.nan
        add("false positives, capped t5 over Gaussian", model, ratio, "≤", 1.5)
    for row in summaries["intervals"].query("model != 'Noise' and rows == 'Gaussian'").itertuples():
        add("coverage of non-zeros, %", row.model, row.covered_nonzero, "≥", 90)
        add("coverage of zeros, %", row.model, row.covered_zero, "≥", 90)
    for table, sizes in summaries["exhaustive"].groupby("table", sort=False):
        misses = (abs(sizes.found / sizes.best - 1) > _EQUAL).sum()
        add("counts that miss exhaustive search", table, misses, "≤", 0)
    for table, cells in summaries["variance"].groupby("table", sort=False):
        for part in ("train", "test"):
            lead = (cells[f"{part}_jaxreg"] - cells[f"{part}_sklearn"]).min()
            add(f"least lead over scikit-learn, {part}, points", table, lead, ">", 0)
    return pd.DataFrame(rows, columns=["claim", "case", "measured", "bound", "holds"])


def _simulate(
    check: Check, model: str, rows: str, flags: argparse.Namespace, draws: int
) -> pd.DataFrame:
    return check.run(model, rows, flags.seed, draws, flags.device).assign(model=model, rows=rows)


def _write(results: dict[str, pd.DataFrame], folder: Path) -> str:
    summaries, titles = {}, {}
    for name in (name for name in CHECKS if name in results):
        cases = results[name].groupby(["model", "rows"], sort=False)
        summaries[name] = cases.mean().assign(draws=cases.size()).reset_index()
        titles[name] = CHECKS[name].title
    cells = results["variance"].drop(columns="split").groupby(["table", "k", "m"], sort=False)
    summaries["variance"] = cells.mean().reset_index()
    summaries["exhaustive"] = results["exhaustive"]
    summaries["claims"] = judge(summaries)
    titles["variance"] = "Adjusted variance in per cent at equal counts: means over the splits"
    titles["claims"] = "The claims"
    for name, summary in summaries.items():
        write_csv(summary, folder / f"{name}.csv")
    text = "\n\n".join(
        f"{title}\n{summaries[name].round(2).to_string(index=False, na_rep='')}"
        for name, title in titles.items()
    )
    (folder / "tables.txt").write_text(text + "\n", encoding="utf-8")
    return text
