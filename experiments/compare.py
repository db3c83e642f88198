"""Run PCA, SPCA, SAS-PCA and GAS-PCA with each kernel on one table, and compare the loadings."""

import argparse
import functools
from collections.abc import Callable, Sequence
from pathlib import Path

import jax
import numpy as np
import pandas as pd
from sklearn.datasets import load_wine

import jaxreg
from experiments import figures
from experiments.chains import Chain, Outcome, Step, run_chains
from experiments.flags import at_least
from experiments.runtime import DEVICES, select_device
from experiments.tables import Layout, TableError, read_table, write_csv
from jaxreg import kernels, plot

MOST_DENSE_VARIABLES = 500

_SPARSE_KERNELS = ("GAS-PCA glasso", "GAS-PCA quic")


def main(argv: Sequence[str] | None = None) -> None:
    """Print the comparison, and write it with the loadings to the output folder."""
    flags = parser().parse_args(argv)
    select_device(flags.device)
    source = str(flags.data or "scikit-learn's wine table")
    try:
        _compare(load(flags), source, flags)
    except TableError as error:
        raise SystemExit(f"error: {source}: {error}") from None
    except OSError as error:
        raise SystemExit(f"error: cannot write {error.filename}: {error.strerror}") from None


def _compare(table: pd.DataFrame, source: str, flags: argparse.Namespace) -> None:
    flags.out.mkdir(parents=True, exist_ok=True)
    scale = "standardised" if flags.standardize or flags.data is None else "not standardised"
    print(f"{source}: {len(table)} rows × {table.shape[1]} variables, {scale}", flush=True)

    outcomes = run_chains(methods(table.shape, flags), table.to_numpy())
    summary = summarise(outcomes)
    print(f"\n{as_text(summary)}\n")
    fits = {name: outcome.results[-1] for name, outcome in outcomes.items() if outcome.results}
    if not fits:
        raise SystemExit("error: no method gave a fit")
    write_csv(summary, flags.out / "summary.csv")
    write_csv(named_loadings(fits, list(table)), flags.out / "loadings.csv")
    draw(fits, list(table), flags.out / "loadings.png")
    print("Times leave out compilation; those of bootstrap kernels include the bootstrap.")
    print(f"Wrote summary.csv, loadings.csv and loadings.png to {flags.out}")


def parser() -> argparse.ArgumentParser:
    """The command line."""
    flags = argparse.ArgumentParser("python -m experiments.compare", description=__doc__)
    add = flags.add_argument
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
    Layout.add_flags(flags)
    return flags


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
        raise TableError(
            f"{n} rows and {p} columns are too few for --components {flags.components}"
        )
    if flags.standardize or flags.data is None:
        constant = table.columns[table.min() == table.max()]
        if len(constant):
            raise TableError(f"column {constant[0]!r} is constant; --drop it to standardise")
        table = (table - table.mean()) / table.std(ddof=0)
    return table


def methods(shape: tuple[int, int], flags: argparse.Namespace) -> dict[str, Chain | str]:
    """Every method by name: its steps, or the reason why it does not apply."""
    (n, p), k, most = shape, flags.components, flags.max_nonzero

    def bootstrap(X: jax.Array, _: None) -> jaxreg.LoadingCov:
        return kernels.bootstrap(jax.random.key(flags.seed), X, k, n_replicates=flags.replicates)

    def gas_pca(X: jax.Array, kernel: jaxreg.Kernel | None) -> jaxreg.SparsePCAFit:
        return jaxreg.gas_pca(X, k, kernel=kernel, max_nonzero=most)

    def with_kernel(invert: Callable[[jaxreg.LoadingCov], jaxreg.Kernel]) -> tuple[Step, ...]:
        return bootstrap, lambda _, boot: invert(boot), gas_pca

    def with_dense(invert: Callable[[jaxreg.LoadingCov], jaxreg.Kernel]) -> Chain | str:
        if invert is kernels.inverse and n <= p:
            return "needs more rows than variables"
        if p > MOST_DENSE_VARIABLES:
            return f"a p × p kernel, with p > {MOST_DENSE_VARIABLES}"
        return with_kernel(invert)

    return {
        "PCA": (lambda X, _: jaxreg.pca(X, k),),
        "SPCA": (lambda X, _: jaxreg.spca(X, k, max_nonzero=most),),
        "SAS-PCA": (lambda X, _: jaxreg.sas_pca(X, k, max_nonzero=most),),
        "GAS-PCA factor": (gas_pca,),
        "GAS-PCA diagonal": with_kernel(kernels.diagonal),
        "GAS-PCA inverse": with_dense(kernels.inverse),
        "GAS-PCA pinv": with_dense(kernels.pinv),
        "GAS-PCA glasso": with_dense(functools.partial(kernels.glasso, lam=flags.rho)),
        "GAS-PCA quic": with_dense(functools.partial(kernels.quic, lam=flags.rho)),
    }


def summarise(outcomes: dict[str, Outcome]) -> pd.DataFrame:
    """One row for each method."""
    rows = []
    for name, outcome in outcomes.items():
        row: dict[str, object] = {"method": name, "status": outcome.status, "note": outcome.reason}
        if outcome.results:
            fit = outcome.results[-1]
            row["nonzeros"] = _listed(np.count_nonzero(np.asarray(fit.loadings), axis=0))
            row["adjusted_variance"] = np.asarray(fit.variance_ratio).sum()
            row["seconds"] = outcome.seconds
            if name in _SPARSE_KERNELS:
                upper = np.triu(np.asarray(outcome.results[-2].dense()), 1)
                row["note"] = f"kernel edges: {_listed(np.count_nonzero(upper, axis=(1, 2)))}"
        rows.append(row)
    order = ["method", "nonzeros", "adjusted_variance", "status", "seconds", "note"]
    return pd.DataFrame(rows, columns=order)


def as_text(summary: pd.DataFrame) -> str:
    """The summary in aligned columns."""
    shown = summary.assign(
        adjusted_variance=summary.adjusted_variance.map("{:.1%}".format, na_action="ignore"),
        seconds=summary.seconds.map("{:.3f}".format, na_action="ignore"),
    ).fillna("")
    rows = [
        ["method", "non-zeros", "adj. variance", "status", "seconds", "note"],
        *shown.to_numpy(),
    ]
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
    figure.align_ylabels()
    figures.save(figure, path)


def _listed(counts: np.ndarray) -> str:
    return " + ".join(map(str, counts))


if __name__ == "__main__":
    main()
