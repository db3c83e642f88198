"""Compare PCA and every sparse PCA on one table, then list the variables of its components."""

import argparse
import functools
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import jax
import numpy as np
import pandas as pd
from sklearn.datasets import load_wine

import jaxreg
from experiments import answer, figures
from experiments.chains import Chain, Outcome, run_chains
from experiments.flags import at_least
from experiments.runtime import DEVICES, select_device
from experiments.tables import Layout, TableError, read_table, write_csv
from jaxreg import kernels, plot

MOST_DENSE_VARIABLES = 500
# On a table this small, optimising the programs takes far longer than it could ever save.
_FEW_VARIABLES, _FEW_ENTRIES = 32, 20_000
# Up to this many variables, `plot.loadings` gives every panel the same axis.
_MOST_ON_ONE_AXIS = 40

_SPARSE_KERNELS = ("GAS-PCA glasso", "GAS-PCA quic")


def main(argv: Sequence[str] | None = None) -> None:
    """Print the comparison and the answer, and write their tables and figures."""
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

    names, rows = list(table), table.to_numpy()
    question = answer.Question.about(len(names), flags.components, flags.max_nonzero, flags.seed)
    compared = methods(table.shape, flags) | {answer.METHOD: question.method()}
    optimize = flags.device != "cpu" or len(names) > _FEW_VARIABLES or rows.size > _FEW_ENTRIES
    outcomes = run_chains(compared | question.other_chains(), rows, optimize=optimize)
    summary = summarise({name: outcomes[name] for name in compared})
    print(f"\n{as_text(summary)}\n")
    fits = {name: outcomes[name].results[-1] for name in compared if outcomes[name].results}
    if not fits:
        raise SystemExit("error: no method gave a fit")
    print("Times leave out compilation; those of bootstrap kernels include the bootstrap.")
    if not optimize:
        print("A table this small gets unoptimised programs, which start sooner but run slower.")
    write_csv(summary, flags.out / "summary.csv")
    write_csv(named_loadings(fits, names), flags.out / "loadings.csv")
    write_csv(scores(fits, table), flags.out / "scores.csv")
    draw(fits, names, flags.out / "loadings.png")
    text, more_files = answer.write(question, outcomes, names, flags.out)
    files = ", ".join(["summary.csv", "loadings.csv", "scores.csv", "loadings.png", *more_files])
    print(f"\n{text}\n\nWrote {files} to {flags.out}")


def parser() -> argparse.ArgumentParser:
    """The command line."""
    flags = argparse.ArgumentParser("python -m experiments.compare", description=__doc__)
    add = flags.add_argument
    add("--data", type=Path, metavar="FILE", help="a CSV or TSV file (default: the wine table)")
    add("--components", type=at_least(1), default=3, metavar="K", help="default: 3")
    add("--drop", nargs="+", action="extend", default=[], metavar="COLUMN", help="leave these out")
    add("--standardize", action="store_true", help="scale each column to unit variance")
    add(
        "--max-nonzero",
        type=at_least(1),
        metavar="M",
        help=f"most loadings in a component (default: no limit, but {answer.METHOD} takes "
        f"{answer.LONGEST_DEFAULT_LIST}, or the number of columns over K if that is less)",
    )
    add("--rho", type=at_least(0.0), default=0.01, metavar="R", help="for glasso and quic (0.01)")
    add("--replicates", type=at_least(2), default=2000, metavar="B", help="of the bootstrap (2000)")
    add("--seed", type=at_least(0), default=0, help="of the bootstrap, flips and halves (0)")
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
        table = table.drop(columns=flags.drop).set_axis(table.index + 1)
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
    """PCA and every penalised method by name: its steps, or the reason why it does not apply."""
    (n, p), k, most = shape, flags.components, flags.max_nonzero

    def bootstrap(X: jax.Array, _: None) -> jaxreg.LoadingCov:
        return kernels.bootstrap(jax.random.key(flags.seed), X, k, n_replicates=flags.replicates)

    def gas_pca(X: jax.Array, kernel: jaxreg.Kernel | None) -> jaxreg.SparsePCAFit:
        return jaxreg.gas_pca(X, k, kernel=kernel, max_nonzero=most)

    def with_kernel(invert: Callable[[jaxreg.LoadingCov], jaxreg.Kernel]) -> Chain:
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


def scores(fits: dict[str, jaxreg.PCAFit], table: pd.DataFrame) -> pd.DataFrame:
    """One row for each method and data row, and one column for each component."""
    frames, centred = [], (table - table.mean()).to_numpy()
    for method, fit in fits.items():
        values = centred @ np.asarray(fit.loadings)
        columns = {f"component_{j}": t for j, t in enumerate(values.T, start=1)}
        frames.append(pd.DataFrame({"method": method, "row": table.index, **columns}))
    return pd.concat(frames)


def draw(fits: dict[str, jaxreg.PCAFit], names: list[str], path: Path) -> None:
    """One panel of loadings for each method."""
    one_axis = len(names) <= _MOST_ON_ONE_AXIS
    size = (10, 1.35 * len(fits) + 1.5) if one_axis else (13, 2.3 * len(fits))
    figure, axes = figures.grid(len(fits), 1, size=size, sharex=one_axis)
    for ax, (method, fit) in zip(axes.flat, fits.items(), strict=True):
        plot.loadings(fit, names=names, ax=ax)
        share = np.asarray(fit.variance_ratio).sum()
        ax.set_title(f"{method}: {share:.1%} of the variance", loc="left")
        ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), fontsize="small")
        if one_axis:
            ax.label_outer()
    figure.align_ylabels()
    figures.save(figure, path)


def _listed(counts: np.ndarray) -> str:
    return " + ".join(map(str, counts))


if __name__ == "__main__":
    # A console that lacks a letter of some name should not end the run.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    main()
