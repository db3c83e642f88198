"""Models whose leading eigenvectors are known, and how close a fit comes to them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.random import Generator
from scipy.optimize import linear_sum_assignment

Draw = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Model:
    """A source of data.

    Attributes:
        sample: Gives (n, p) rows and the true (p, k) loadings, from a generator, n and p.
        tuned_alpha: A penalty for scikit-learn that was picked with the truth in view.
    """

    sample: Callable[[Generator, int, int], Draw]
    n: int
    p: int
    draws: int
    tuned_alpha: float = 3.0


def leng_wang(rng: Generator, n: int, p: int) -> Draw:
    """Leng and Wang's example 1, case C: three blocks of two large and two small loadings."""
    truth = np.zeros((p, 3))
    truth[:4, 0], truth[4:8, 1], truth[8:, 2] = (1, 1, 0.2, 0.2), (1, 1, 0.1, 0.1), (1, 1, 0.3, 0.2)
    truth = unit_columns(truth)
    basis = np.linalg.qr(np.hstack([truth, rng.random((p, p - 3))])).Q
    variances = [100, 60, 30, 10, 10, 10, 5, 5, 5, 5, 2, 2]
    return rng.standard_normal((n, p)) * np.sqrt(variances) @ basis.T, truth


def three_factors(rng: Generator, n: int, p: int) -> Draw:
    """Zou, Hastie and Tibshirani's example. Its "truth" is two blocks, not the eigenvectors."""
    first, second = rng.standard_normal((2, n)) * np.sqrt([[290], [300]])
    third = -0.3 * first + 0.925 * second + rng.standard_normal(n)
    signal = np.repeat(np.column_stack([first, second, third]), [4, 4, 2], axis=1)
    truth = np.zeros((p, 2))
    truth[4:8, 0] = truth[:4, 1] = 0.5
    return signal + rng.standard_normal((n, p)), truth


def spiked(
    rng: Generator,
    n: int,
    p: int,
    *,
    spikes: tuple[float, float] = (20, 10),
    smallest: float = 1.0,
    overlap: bool = False,
) -> Draw:
    """Σ = I + Σⱼ spikeⱼ·uⱼuⱼᵀ, where each uⱼ has ten entries that fall from 1 to `smallest`."""
    truth = np.zeros((p, 2))
    truth[:10, 0] = entries = np.linspace(1, smallest, 10)
    if overlap:
        truth[4:14, 1] = entries * np.resize([1, -1], 10)
    else:
        truth[10:20, 1] = entries
    truth = unit_columns(truth)
    signal = rng.standard_normal((n, 2)) * np.sqrt(spikes) @ truth.T
    return signal + rng.standard_normal((n, p)), truth


def dense(rng: Generator, n: int, p: int) -> Draw:
    """The spiked model in a random basis, so that no loading is zero."""
    X, truth = spiked(rng, n, p)
    basis = np.linalg.qr(rng.standard_normal((p, p))).Q
    return X @ basis.T, basis @ truth


def heavy_tails(rng: Generator, n: int, p: int) -> Draw:
    """Multivariate t rows with 5 degrees of freedom and the spiked model's covariance."""
    X, truth = spiked(rng, n, p)
    return X * np.sqrt(3 / rng.chisquare(5, (n, 1))), truth


def noise(rng: Generator, n: int, p: int) -> Draw:
    """Σ = I. The right answer is two empty components."""
    return rng.standard_normal((n, p)), np.zeros((p, 2))


MODELS = {
    "LW-100": Model(leng_wang, 100, 12, draws=100, tuned_alpha=6.0),
    "LW-1000": Model(leng_wang, 1000, 12, draws=100, tuned_alpha=6.0),
    "Zou": Model(three_factors, 100, 10, draws=100, tuned_alpha=60.0),
    "Iso": Model(spiked, 40, 50, draws=100),
    "Overlap": Model(partial(spiked, overlap=True), 40, 50, draws=50),
    "Decay": Model(partial(spiked, smallest=0.2), 50, 200, draws=50),
    "Tie": Model(partial(spiked, spikes=(15, 14)), 50, 200, draws=50),
    "Decay-2000": Model(partial(spiked, spikes=(40, 20), smallest=0.2), 100, 2000, draws=10),
    "Dense": Model(dense, 40, 50, draws=50),
    "Heavy-tails": Model(heavy_tails, 40, 50, draws=50),
    "Noise": Model(noise, 40, 50, draws=50),
}


def score(loadings: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """Compare columns matched by assignment; an empty one is 90° from the truth.

    A measure is left out where it has no meaning, and all are for a failed fit.
    """
    if not np.isfinite(loadings).all():
        return {}
    cosines = np.abs(truth.T @ unit_columns(loadings))
    rows, columns = linear_sum_assignment(cosines, maximize=True)
    found, real = loadings[:, columns] != 0, truth != 0
    scores = {"exact": (found == real).all(axis=0).mean(), "empty": (~found.any(axis=0)).mean()}
    if real.any():
        scores["angle"] = np.degrees(np.arccos(cosines[rows, columns].clip(max=1))).mean()
        scores["tpr"] = found[real].mean()
    if not real.all():
        scores["fpr"] = found[~real].mean()
    return scores


def unit_columns(matrix: np.ndarray) -> np.ndarray:
    """Columns of length one; a zero column stays zero."""
    lengths = np.linalg.norm(matrix, axis=0)
    return matrix / np.where(lengths > 0, lengths, 1)
