"""Run PCA, SPCA, SAS-PCA and GAS-PCA with each kernel on one table, and compare the loadings."""

import argparse
import functools
import os
import time
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import jax
import numpy as np
import pandas as pd
from sklearn.datasets import load_wine

import jaxreg
from experiments import figures
from experiments.flags import at_least
from experiments.runtime import DEVICES, select_device
from experiments.tables import Layout, TableError, read_table, write_csv
from jaxreg import kernels, plot

MOST_DENSE_VARIABLES = 500


@dataclass(frozen=True)
class Outcome:
    """A method's fit, or the reason why there is none."""

    status: str
    note: str = ""
    fit: jaxreg.PCAFit | None = None
    seconds: float = np.nan


Method = Callable[[], Outcome]


def main(argv: Sequence[str] | None = None) -> None:
    """Print the comparison, and write it with the loadings to the output folder."""
    flags = _parser().parse_args(argv)
    select_device(flags.device)
    source = str(flags.data or "scikit-learn's wine table")
    try:
        table = load(flags)
        flags.out.mkdir(parents=True, exist_ok=True)
    except TableError as error:
        raise SystemExit(f"error: {source}: {error}") from None
    except OSError as error:
        raise SystemExit(f"error: cannot write to {flags.out}: {error.strerror}") from None
    scale = "standardised" if flags.standardize or flags.data is None else "not standardised"
    print(f"{source}: {len(table)} rows × {table.shape[1]} variables, {scale}", flush=True)

    outcomes = run_all(methods(table.to_numpy(), flags))
    summary = summarise(outcomes)
    print(f"\n{as_text(summary)}\n")
    fits = {name: outcome.fit for name, outcome in outcomes.items() if outcome.fit is not None}
    if not fits:
        raise SystemExit("error: no method gave a fit")
    write_csv(summary, flags.out / "summary.csv")
    write_csv(named_loadings(fits, list(table)), flags.out / "loadings.csv")
    draw(fits, list(table), flags.out / "loadings.png")
    print("Times leave out compilation; those of bootstrap kernels include the bootstrap.")
    print(f"Wrote summary.csv, loadings.csv and loadings.png to {flags.out}")


def load(flags: argparse.Namespace) -> pd.DataFrame:
    """The table that the flags describe. The built-in one mixes units, so it is standardised."""
    if flags.data is None:
        table = load_wine(as_frame=True).data
        if unknown := set(flags.drop) - set(table):
            raise TableError(f"there is no column {min(unknown)!r}")
        table = table.drop(columns=flags.drop)
    else:
        table = read_table(flags.data, Layout.from_flags(flags), drop=flags.drop)
    n, p = table.shape
    if flags.components > min(n - 1, p):
        raise TableError(f"{n} rows and {p} columns are too few for --components {flags.components}")
    if flags.standardize or flags.data is None:
        constant = table.columns[table.min() == table.max()]
        if len(constant):
            raise TableError(f"column {constant[0]!r} is constant; --drop it to standardise")
        table = (table - table.mean()) / table.std(ddof=0)
    return table


def methods(X: np.ndarray, flags: argparse.Namespace) -> dict[str, Method]:
    """Every method by name, ready to call."""
    (n, p), k = X.shape, flags.components

    def direct(estimator: Callable[..., jaxreg.PCAFit], **options: int | None) -> Method:
        return lambda: _describe(estimator(X, k, **options))

    def bootstrapped(invert: Callable[[jaxreg.LoadingCov], jaxreg.Kernel], sparse: bool) -> Outcome:
        key = jax.random.key(flags.seed)
        kernel = invert(kernels.bootstrap(key, X, k, n_replicates=flags.replicates))
        fit = jaxreg.gas_pca(X, k, kernel=kernel, max_nonzero=flags.max_nonzero)
        if not sparse:
            return _describe(fit)
        edges = np.count_nonzero(np.triu(np.asarray(kernel.dense()), 1), axis=(1, 2))
        return _describe(fit, f"kernel edges: {_listed(edges)}")

    def dense(invert: Callable[[jaxreg.LoadingCov], jaxreg.Kernel], sparse: bool = False) -> Method:
        if invert is kernels.inverse and n <= p:
            return lambda: Outcome("skipped", "needs more rows than variables")
        if p > MOST_DENSE_VARIABLES:
            return lambda: Outcome("skipped", f"a p × p kernel, with p > {MOST_DENSE_VARIABLES}")
        return functools.partial(bootstrapped, invert, sparse)

    return {
        "PCA": direct(jaxreg.pca),
        "SPCA": direct(jaxreg.spca, max_nonzero=flags.max_nonzero),
        "SAS-PCA": direct(jaxreg.sas_pca, max_nonzero=flags.max_nonzero),
        "GAS-PCA factor": direct(jaxreg.gas_pca, max_nonzero=flags.max_nonzero),
        "GAS-PCA diagonal": functools.partial(bootstrapped, kernels.diagonal, False),
        "GAS-PCA inverse": dense(kernels.inverse),
        "GAS-PCA pinv": dense(kernels.pinv),
        "GAS-PCA glasso": dense(lambda boot: kernels.glasso(boot, flags.rho), sparse=True),
        "GAS-PCA quic": dense(lambda boot: kernels.quic(boot, flags.rho), sparse=True),
    }


def run_all(by_name: dict[str, Method]) -> dict[str, Outcome]:
    """Call each method twice: side by side to compile them, then alone to time it."""
    with warnings.catch_warnings():
        for reported_as_status in (jaxreg.ConvergenceWarning, jaxreg.EmptyComponentWarning):
            warnings.simplefilter("ignore", reported_as_status)
        with ThreadPoolExecutor(min(os.cpu_count() or 1, 4)) as pool:
            first = dict(zip(by_name, pool.map(_attempt, by_name.values()), strict=True))
        return {
            name: outcome if outcome.fit is None else _attempt(by_name[name])
            for name, outcome in first.items()
        }


def summarise(outcomes: dict[str, Outcome]) -> pd.DataFrame:
    """One row for each method."""
    rows = []
    for name, outcome in outcomes.items():
        row: dict[str, object] = {"method": name, "status": outcome.status, "note": outcome.note}
        if outcome.fit is not None:
            counts = np.count_nonzero(np.asarray(outcome.fit.loadings), axis=0)
            row["nonzeros"], row["seconds"] = _listed(counts), outcome.seconds
            row["adjusted_variance"] = np.asarray(outcome.fit.variance_ratio).sum()
        rows.append(row)
    order = ["method", "nonzeros", "adjusted_variance", "status", "seconds", "note"]
    return pd.DataFrame(rows, columns=order)


def as_text(summary: pd.DataFrame) -> str:
    """The summary in aligned columns."""
    shown = summary.assign(
        adjusted_variance=summary.adjusted_variance.map("{:.1%}".format, na_action="ignore"),
        seconds=summary.seconds.map("{:.3f}".format, na_action="ignore"),
    ).fillna("")
    rows = [["method", "non-zeros", "adj. variance", "status", "seconds", "note"], *shown.to_numpy()]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def named_loadings(fits: dict[str, jaxreg.PCAFit], names: list[str]) -> pd.DataFrame:
    """One row for each method and variable, and one column for each component."""
    frames = []
    for method, fit in fits.items():
        columns = {f"component_{j}": q for j, q in enumerate(np.asarray(fit.loadings).T, start=1)}
        frames.append(pd.DataFrame({"method": method, "variable": names, **columns}))
    return pd.concat(frames)


def draw(fits: dict[str, jaxreg.PCAFit], names: list[str], path: Path) -> None:
    """One panel of loadings for each method."""
    figure, axes = figures.grid(len(fits), 1, size=(10, 1.35 * len(fits) + 1.5), sharex=True)
    for ax, (method, fit) in zip(axes.flat, fits.items(), strict=True):
        plot.loadings(fit, names=names, ax=ax)
        share = np.asarray(fit.variance_ratio).sum()
        ax.set_title(f"{method}: {share:.1%} of the variance", loc="left")
        ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), fontsize="small")
        ax.label_outer()
    figures.save(figure, path)


def _attempt(method: Method) -> Outcome:
    start = time.perf_counter()
    try:
        outcome = method()
    except Exception as error:  # Whatever stops one method, the others still have answers.
        return Outcome("failed", str(error).partition("\n")[0] or type(error).__name__)
    return Outcome(outcome.status, outcome.note, outcome.fit, time.perf_counter() - start)


def _describe(fit: jaxreg.PCAFit, note: str = "") -> Outcome:
    return Outcome(jaxreg.Status(int(fit.info.status)).name.lower().replace("_", " "), note, fit)


def _listed(counts: np.ndarray) -> str:
    return " + ".join(map(str, counts))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m experiments.compare", description=__doc__)
    add = parser.add_argument
    add("--data", type=Path, metavar="FILE", help="a CSV file (default: the wine table)")
    add("--components", type=at_least(1), default=3, metavar="K", help="default: 3")
    add("--drop", nargs="+", action="extend", default=[], metavar="COLUMN", help="leave these out")
    add("--standardize", action="store_true", help="scale each column to unit variance")
    add("--max-nonzero", type=at_least(1), metavar="M", help="most loadings in a component")
    add("--rho", type=at_least(0.0), default=0.01, metavar="R", help="for glasso and quic (0.01)")
    add("--replicates", type=at_least(2), default=2000, metavar="B", help="of the bootstrap (2000)")
    add("--seed", type=at_least(0), default=0, help="of the bootstrap (0)")
    add("--device", choices=DEVICES, default="cpu")
    add("--out", type=Path, default=Path("results/compare"), metavar="DIR", help="results/compare")
    Layout.add_flags(parser)
    return parser


if __name__ == "__main__":
    main()
