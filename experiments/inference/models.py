"""Draws from linear models and Gaussian graphs whose truth is known."""

import numpy as np
from scipy import linalg

import jaxreg

N_ROWS, N_COLUMNS = 100, 200
EFFECT = 0.5
CLUSTER_SIZE = 5

# For each signal, the number of slopes that are not zero, and the range of their sizes.
SIGNALS = {
    "none": (0, 0, 0),
    "3 slopes": (3, 0.5, 1.5),
    "10 slopes": (10, 0.5, 1.5),
    "25 weak slopes": (25, 0.15, 0.45),
}
CORRELATIONS = {
    "Toeplitz 0.5": linalg.toeplitz(0.5 ** np.arange(N_COLUMNS)),
    "Toeplitz 0.9": linalg.toeplitz(0.9 ** np.arange(N_COLUMNS)),
    "equicorrelated 0.8": 0.8 + 0.2 * np.eye(N_COLUMNS),
}

_PLACES = np.arange(1.0, N_COLUMNS)
_SPARSE = 1 / _PLACES**2
# For each kind of confounding, the design, and each control's effect on treatment and response.
CONFOUNDING = {
    "effects fall as 1/j²": ("Toeplitz 0.5", _SPARSE),
    "unequal variances": ("Toeplitz 0.5", _SPARSE),
    "binary treatment": ("Toeplitz 0.5", _SPARSE),
    "20 clusters of 5": ("Toeplitz 0.5", _SPARSE),
    "equicorrelated 0.8": ("equicorrelated 0.8", _SPARSE),
    "colon": ("colon", _SPARSE),
    "ten weak confounders": ("Toeplitz 0.5", 0.2 * (_PLACES % 20 == 1)),
    "effects fall as 1/√j": ("Toeplitz 0.5", 0.3 / np.sqrt(_PLACES)),
}
GRAPHS = ("band", "chain", "random", "hubs", "dense blocks", "colon")


def design(rng: np.random.Generator, name: str, colon: np.ndarray | None) -> np.ndarray:
    """Columns of variance 1: Gaussian, or the real table's."""
    if name == "colon":
        assert colon is not None
        return colon
    return gaussian_rows(rng, CORRELATIONS[name], N_ROWS)


def gaussian_rows(rng: np.random.Generator, cov: np.ndarray, n: int) -> np.ndarray:
    """Independent rows with this covariance."""
    return rng.standard_normal((n, len(cov))) @ np.linalg.cholesky(cov).T


def slopes(rng: np.random.Generator, signal: str) -> np.ndarray:
    """Slopes with random places, signs and sizes."""
    count, least, most = SIGNALS[signal]
    sizes = rng.uniform(least, most, count) * rng.choice([-1, 1], count)
    return rng.permutation(np.pad(sizes, (0, N_COLUMNS - count)))


def treated(
    rng: np.random.Generator, kind: str, colon: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """X, whose first column is a treatment with effect `EFFECT`, and y."""
    name, effects = CONFOUNDING[kind]
    controls = design(rng, name, colon)[:, 1:]
    driver, n = controls @ effects, len(controls)
    chance, noise = rng.standard_normal((2, n))
    if kind == "20 clusters of 5":
        shared = rng.standard_normal((2, n // CLUSTER_SIZE)).repeat(CLUSTER_SIZE, axis=1)
        chance, noise = (np.array([chance, noise]) + shared) / np.sqrt(2)
    treatment = 1.0 * (driver + chance > 0) if kind == "binary treatment" else driver + chance
    if kind == "unequal variances":
        spread = np.abs(1 + treatment)
        noise *= spread / np.sqrt(np.mean(spread**2))
    return np.column_stack([treatment, controls]), EFFECT * treatment + driver + noise


def precision(rng: np.random.Generator, graph: str, colon: np.ndarray | None) -> np.ndarray:
    """A positive definite matrix whose zeros are the graph's absent edges."""
    p = N_COLUMNS
    if graph == "colon":
        assert colon is not None
        return np.asarray(jaxreg.glasso(np.corrcoef(colon.T), 0.3).precision)
    if graph in ("band", "chain"):
        near = [1, 0.6, 0.3] if graph == "band" else [1, 0.4]
        return np.asarray(linalg.toeplitz(np.pad(near, (0, p - len(near)))))
    if graph == "dense blocks":
        return np.kron(np.eye(p // 20), 0.2 + 0.8 * np.eye(20))
    if graph == "hubs":
        edges = np.zeros((p, p))
        edges[np.arange(p) // 10 * 10, np.arange(p)] = 0.5
    else:
        edges = rng.uniform(0.4, 0.8, (p, p)) * (rng.random((p, p)) < 3 / p)
    edges = np.triu(edges, 1) + np.triu(edges, 1).T
    return edges + (0.1 - np.linalg.eigvalsh(edges)[0]) * np.eye(p)
