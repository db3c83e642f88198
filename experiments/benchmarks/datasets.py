"""Seeded problems, and real tables."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse, special

from experiments.benchmarks.accuracy import spreads


class Table(NamedTuple):
    file: str
    response: str | None


TABLES = {
    "colon": Table("colon.csv.gz", "tumour"),
    "gasoline": Table("gasoline.csv", "octane"),
    "sachs": Table("sachs.csv.gz", None),
}


def correlated_rows(n: int, p: int, rng: np.random.Generator | None = None) -> np.ndarray:
    """Gaussian rows in which variables i and j have correlation 0.5^|i − j|."""
    X = (rng or np.random.default_rng(0)).standard_normal((n, p))
    for column in range(1, p):
        X[:, column] = 0.5 * X[:, column - 1] + np.sqrt(0.75) * X[:, column]
    return X


def standardized(X: np.ndarray) -> np.ndarray:
    """Columns with mean 0 and variance 1."""
    return (X - X.mean(0)) / X.std(0)


def regression(n: int, p: int) -> tuple[np.ndarray, np.ndarray]:
    """Standardised data with 20 evenly spaced effects, and noise a third as large as the signal."""
    rng = np.random.default_rng(0)
    X = standardized(correlated_rows(n, p, rng))
    signal = X[:, np.linspace(0, p - 1, 20).astype(int)] @ rng.standard_normal(20)
    return X, standardized(signal + signal.std() / 3 * rng.standard_normal(n))


def spectra(n: int, p: int) -> tuple[np.ndarray, np.ndarray]:
    """Noisy mixtures of 30 overlapping absorption bands, and the amount of the first."""
    rng = np.random.default_rng(0)
    bands = np.exp(-(((np.linspace(0, 1, p) - rng.uniform(size=(30, 1))) / 0.08) ** 2))
    amounts = rng.uniform(size=(n, 30))
    X = amounts @ bands + 1e-3 * rng.standard_normal((n, p))
    return X, amounts[:, 0] + 0.02 * rng.standard_normal(n)


def responses(n: int, p: int, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """One X, `count` responses like that of `regression`, and a grid that suits them all."""
    rng = np.random.default_rng(0)
    X = standardized(correlated_rows(n, p, rng))
    signals = X[:, np.linspace(0, p - 1, 20).astype(int)] @ rng.standard_normal((20, count))
    Y = standardized(signals + signals.std(0) / 3 * rng.standard_normal((n, count))).T
    return X, np.ascontiguousarray(Y), penalty_grid(X, Y)


def row_weights(count: int, n: int) -> np.ndarray:
    """The weights of a Bayesian bootstrap, none of which is zero."""
    return np.random.default_rng(1).exponential(size=(count, n))


def glm_problem(
    family: str, n: int, p: int, group_size: int = 1, density: float = 1.0
) -> dict[str, Any]:
    """20 true effects. The linear predictor's standard deviation is 2, or 0.7 for counts."""
    rng = np.random.default_rng(0)
    if density < 1:
        X = sparse.random(n, p, density, "csc", random_state=rng, data_rvs=rng.standard_normal)
    else:
        X = standardized(correlated_rows(n, p, rng))
    coef, n_true = np.zeros((p // group_size, group_size)), 20 // group_size
    true = np.linspace(0, len(coef) - 1, n_true).astype(int)
    coef[true] = rng.standard_normal((n_true, group_size))
    signal = X @ (coef.ravel() / spreads(X))
    signal /= signal.std()
    problem = {"family": family, "X": X, "group_size": group_size}
    if family == "binomial":
        return problem | {"y": 1.0 * (rng.random(n) < special.expit(2 * signal))}
    if family == "poisson":
        offset = np.log(rng.uniform(0.5, 2, n))
        return problem | {"y": 1.0 * rng.poisson(np.exp(0.7 * signal + offset)), "offset": offset}
    if family == "cox":  # About 30% of the times are censored.
        time, end = rng.exponential(np.exp(-2 * signal)), rng.exponential(4, n)
        return problem | {"y": np.c_[np.minimum(time, end), time <= end]}
    return problem | {"y": signal + rng.standard_normal(n) / 3}


def penalty_grid(X: np.ndarray, y: np.ndarray, n_lams: int = 100) -> np.ndarray:
    """Geometric penalties, down from the least that gives the lasso no coefficients."""
    n, p = X.shape
    return np.abs(y @ X).max() / n * np.geomspace(1, 1e-3 if n > p else 1e-2, n_lams)


def gram_problems(condition: float, count: int = 500, p: int = 50) -> dict[str, np.ndarray]:
    """Adaptively weighted lassos like GAS-PCA's, with an X and y for peers that need them."""
    rng = np.random.default_rng(0)
    rotation = np.linalg.qr(rng.standard_normal((count, p, p)))[0]
    root = (rotation * np.geomspace(1, 1 / condition, p) ** 0.5).mT
    pilot = rng.standard_normal((count, p)) * np.where(np.arange(p) < 10, 1, 0.1)
    pilot /= np.linalg.norm(pilot, axis=1, keepdims=True)
    gram = root.mT @ root
    target = np.einsum("bij,bj->bi", gram, pilot)
    return {
        "gram": gram,
        "target": target,
        "penalty_weights": 1 / np.abs(pilot),
        "lams": np.abs(target * pilot).max(1, keepdims=True) * np.geomspace(1, 1e-6, 30),
        "X": np.sqrt(p) * root,
        "y": np.sqrt(p) * np.einsum("bij,bj->bi", root, pilot),
    }


def correlations(count: int, n: int, p: int) -> np.ndarray:
    """Sample correlation matrices of correlated rows."""
    rng = np.random.default_rng(0)
    return np.stack([np.corrcoef(correlated_rows(n, p, rng).T) for _ in range(count)])


def loading_covariances(count: int, n: int = 40, p: int = 50) -> np.ndarray:
    """Covariances of the first loading over 100 parametric resamples, as GAS-PCA builds them."""
    rng = np.random.default_rng(0)

    def draw() -> np.ndarray:
        X = correlated_rows(n, p, rng)
        resamples = rng.standard_normal((100, n, n)) @ X
        loadings = np.linalg.eigh(resamples.mT @ resamples)[1][..., -1]
        first = np.linalg.eigh(X.T @ X)[1][:, -1:]
        return np.cov((loadings * np.sign(loadings @ first)).T)

    return np.stack([draw() for _ in range(count)])


def spiked_rows(n: int, p: int) -> np.ndarray:
    """White noise plus two strong components, each on a hundredth of the variables or on ten."""
    rng = np.random.default_rng(0)
    X, width = rng.standard_normal((n, p)), max(10, p // 100)
    X[:, :width] += 2 * rng.standard_normal((n, 1))
    X[:, width : 2 * width] += 1.5 * rng.standard_normal((n, 1))
    return X


def read(name: str, folder: Path) -> tuple[np.ndarray, np.ndarray]:
    """The X and y of one of `TABLES`; y is empty if it has no response."""
    file, response = TABLES[name]
    frame = pd.read_csv(folder / file)
    y = frame.pop(response).to_numpy(float) if response else np.zeros(0)
    return np.ascontiguousarray(frame.to_numpy(float)), y
