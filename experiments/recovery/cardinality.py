"""Check `cardinality_pca` against exhaustive search, and against scikit-learn at equal counts."""

import itertools
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pandas as pd
from sklearn import datasets

import jaxreg
from experiments.recovery import methods
from experiments.recovery.held_out import Table, split
from experiments.tables import Layout, TableError, read_table

PUBLIC_FILES = ("colon.csv.gz", "gasoline.csv", "sachs.csv.gz", "pitprops.csv")
SIZES = (5, 20, 100)
_PITPROPS_ROWS = 180
_BISECTIONS = 7
# On columns of at most unit variance, a penalty of √n empties every component.
_ALPHA_RANGE = (1e-3, 1.0)


def bundled() -> tuple[dict[str, Table], dict[str, jaxreg.Moments]]:
    """The tables that ship with scikit-learn, and a matrix small enough for exhaustive search."""
    wine = datasets.load_wine().data
    tables = {
        "wine": Table(wine, 100, standardize=True),
        "breast cancer": Table(datasets.load_breast_cancer().data, 100, standardize=True),
        "digits": Table(datasets.load_digits().data, 40, standardize=False),
    }
    return tables, {"wine": jaxreg.Moments(cov=np.corrcoef(wine.T), n=len(wine))}


def public(folder: Path) -> tuple[dict[str, Table], dict[str, jaxreg.Moments]]:
    """The same, from a folder that holds `PUBLIC_FILES`."""

    def read(name: str, *drop: str) -> np.ndarray:
        try:
            return read_table(folder / name, Layout(), drop=drop).to_numpy()
        except TableError as error:
            raise SystemExit(f"error: {folder / name}: {error.cause}") from None

    colon, gasoline, sachs, pitprops = PUBLIC_FILES
    tables = {
        "colon": Table(read(colon, "tumour"), 41, standardize=False),
        "gasoline": Table(read(gasoline, "octane"), 40, standardize=False),
        "log sachs": Table(np.log(read(sachs)), 100, standardize=True),
    }
    return tables, {"pitprops": jaxreg.Moments(cov=jnp.asarray(read(pitprops)), n=_PITPROPS_ROWS)}


def against_exhaustive_search(name: str, moments: jaxreg.Moments) -> pd.DataFrame:
    """For one component and every count, the variance found and the most that is possible."""
    rows, cov = [], np.asarray(moments.cov)
    for m in range(1, len(cov) + 1):
        subsets = np.array(list(itertools.combinations(range(len(cov)), m)))
        best = np.linalg.eigvalsh(cov[subsets[:, :, None], subsets[:, None, :]]).max()
        found = jaxreg.cardinality_pca(moments, 1, m).variance.item()
        rows.append({"table": name, "m": m, "found": found, "best": best})
    return pd.DataFrame(rows)


def against_scikit_learn(name: str, table: Table, k: int, seed: int, splits: int) -> pd.DataFrame:
    """For each size and split, both methods' adjusted variance in per cent.

    scikit-learn's penalty is set on the first split, to give about m non-zeros a component. Its
    components are put in their best order, and ours get its count in each of them.
    """
    parts = [split(table, seed, index)[:2] for index in range(splits)]
    rows = []
    for m in (size for size in SIZES if size < table.rows.shape[1]):
        alpha = alpha_for(parts[0][0], k, k * m)
        for index, (train, test) in enumerate(parts):
            theirs = _in_best_order(peer_loadings(train, k, alpha), train)
            counts = np.count_nonzero(theirs, axis=0)
            ours = np.zeros_like(theirs)
            if used := int(np.count_nonzero(counts)):
                ours[:, :used] = jaxreg.cardinality_pca(train, used, counts[counts > 0]).loadings
            row = {"table": name, "k": k, "m": m, "split": index, "nonzeros": counts.sum()}
            for method, loadings in (("sklearn", theirs), ("jaxreg", ours)):
                row[f"train_{method}"] = adjusted_per_cent(loadings, train)
                row[f"test_{method}"] = adjusted_per_cent(loadings, test)
            rows.append(row)
    return pd.DataFrame(rows)


def adjusted_per_cent(loadings: np.ndarray, rows: np.ndarray) -> float:
    """Zou's adjusted variance of unit loadings, over the rows' whole sum of squares."""
    triangle = np.linalg.qr(rows @ loadings[:, loadings.any(axis=0)]).R
    return 100 * np.sum(np.diag(triangle) ** 2) / np.sum(rows**2)


def peer_loadings(train: np.ndarray, k: int, alpha: float) -> np.ndarray:
    """scikit-learn's loadings, where `alpha` is a fraction of a penalty that empties them."""
    scaled = train / train.std(axis=0).max()
    return methods.scikit_learn("", scaled[None], k, alpha * len(train) ** 0.5).loadings[0]


def alpha_for(train: np.ndarray, k: int, n_nonzero: int) -> float:
    """An `alpha` for `peer_loadings` that gives about so many non-zeros in all."""
    low, high = _ALPHA_RANGE
    for _ in range(_BISECTIONS):
        alpha = (low * high) ** 0.5
        too_many = np.count_nonzero(peer_loadings(train, k, alpha)) > n_nonzero
        low, high = (alpha, high) if too_many else (low, alpha)
    return (low * high) ** 0.5


def _in_best_order(loadings: np.ndarray, train: np.ndarray) -> np.ndarray:
    orders = (loadings[:, order] for order in itertools.permutations(range(loadings.shape[1])))
    return max(orders, key=lambda candidate: adjusted_per_cent(candidate, train))
