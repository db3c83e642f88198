"""Held-out explained variance against the number of non-zeros, on real tables."""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn import datasets

from experiments.recovery import methods
from experiments.tables import Layout, TableError, read_table

COMPONENTS = 2
_N_SIZES = 8
_ALPHA_SHARES = (0.03, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8)


@dataclass(frozen=True)
class Table:
    """Rows to split at random, and how to analyse them."""

    rows: np.ndarray
    n_train: int
    standardize: bool
    k: int = COMPONENTS


def bundled_tables() -> dict[str, Table]:
    """Tables that ship with scikit-learn. Those that mix units are standardised.

    Two have the training shape of a model, and so need no programs of their own.
    """
    pixels = datasets.load_digits().data
    busiest = np.sort(np.argsort(pixels.var(axis=0), kind="stable")[-50:])
    return {
        "diabetes": Table(datasets.load_diabetes().data, 100, standardize=True),
        "breast cancer": Table(datasets.load_breast_cancer().data, 100, standardize=True),
        "digits": Table(pixels[:, busiest], 40, standardize=False),
    }


def users_table(flags: argparse.Namespace) -> dict[str, Table]:
    """The table that `--data` names, of which half is held out."""
    try:
        rows = read_table(flags.data, Layout.from_flags(flags), drop=flags.drop).to_numpy()
    except TableError as error:
        raise SystemExit(f"error: {flags.data}: {error}") from None
    n, p = len(rows), int(np.count_nonzero(np.ptp(rows, axis=0)))
    most = max(min(n // 2 - 1, p) - 1, 0)
    if flags.components > most:
        raise SystemExit(
            f"error: {flags.data}: half of {n} rows and {p} varying columns allow at most {most} "
            f"components, not {flags.components}"
        )
    return {flags.data.name: Table(rows, n // 2, flags.standardize, flags.components)}


def split(table: Table, seed: int, index: int) -> tuple[np.ndarray, ...]:
    """Training and test rows, both centred and scaled as the first; and a bootstrap seed."""
    rng = np.random.default_rng([seed, index])
    train, test = np.split(rng.permutation(table.rows), [table.n_train])
    centre = train.mean(axis=0)
    scale = np.where(table.standardize & (np.ptp(train, axis=0) > 0), train.std(axis=0), 1)
    return (train - centre) / scale, (test - centre) / scale, rng.integers(2**31, size=())


def explained(loadings: np.ndarray, test: np.ndarray) -> dict[str, float]:
    """The share of the test rows' sum of squares that the loadings span, and their sparsity."""
    if not np.isfinite(loadings).all():
        return {}
    projected = test @ loadings @ np.linalg.pinv(loadings)
    return {
        "nonzeros": np.count_nonzero(loadings) / loadings.shape[1],
        "explained": np.sum(projected**2) / np.sum(test**2),
    }


def evaluate(name: str, table: Table, seed: int, splits: Sequence[int]) -> pd.DataFrame:
    """One row for each method, setting and split.

    The setting is a limit on each component's non-zeros, 0 where the method chooses by itself; for
    scikit-learn it is a share of the largest useful penalty.
    """
    train, test, seeds = map(np.stack, zip(*(split(table, seed, i) for i in splits), strict=True))
    (_, n, p), k = train.shape, table.k
    built, plain = methods.build_kernels(seeds, train, k), methods.pca(train, k)
    runs: list[tuple[float, methods.Outcome]] = [(0, plain)]
    runs += [(0, outcome) for outcome in methods.sparse_fits(train, k, built)]
    for size in np.unique(np.geomspace(1, p, _N_SIZES).round().astype(int)).tolist():
        runs.append((size, methods.thresholded(plain, size)))
        runs += [(size, outcome) for outcome in methods.sparse_fits(train, k, built, size)]
    spread = 1 if table.standardize else table.rows.std(axis=0).max()
    for share in _ALPHA_SHARES:
        # On columns of at most unit variance, a penalty of √n empties every component.
        runs.append(
            (share, methods.scikit_learn("scikit-learn", train / spread, k, share * n**0.5))
        )
    return pd.concat(
        pd.DataFrame(map(explained, outcome.loadings, test)).assign(
            table=f"{name} ({n} × {p})",
            method=outcome.method,
            setting=setting,
            split=splits,
            **outcome.details,
        )
        for setting, outcome in runs
    )
