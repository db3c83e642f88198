"""Seeded problems, and real tables."""

from pathlib import Path

import numpy as np
import pandas as pd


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


def read_table(path: Path, response: str | None = None) -> tuple[np.ndarray, np.ndarray]:
    """A table's other columns, and its `response` column (empty if there is none)."""
    frame = pd.read_csv(path)
    y = frame.pop(response).to_numpy(float) if response else np.zeros(0)
    return np.ascontiguousarray(frame.to_numpy(float)), y
