"""Fit every method to draws from a model, and score each against the truth."""

import zlib
from collections.abc import Sequence

import numpy as np
import pandas as pd

from experiments.recovery import methods
from experiments.recovery.models import MODELS, score


def draw_stack(name: str, seed: int, draws: Sequence[int]) -> tuple[np.ndarray, ...]:
    """The rows, the true loadings and a bootstrap seed for each draw."""
    model = MODELS[name]

    def one(draw: int) -> tuple[np.ndarray, ...]:
        rng = np.random.default_rng([seed, zlib.crc32(name.encode()), draw])
        return *model.sample(rng, model.n, model.p), rng.integers(2**31, size=())

    return tuple(map(np.stack, zip(*map(one, draws), strict=True)))


def simulate(name: str, seed: int, draws: Sequence[int]) -> pd.DataFrame:
    """One row for each method and draw. A batch's time is shared equally among its draws."""
    X, truths, seeds = draw_stack(name, seed, draws)
    k = truths.shape[2]
    plain = methods.pca(X, k)
    outcomes = [
        plain,
        methods.thresholded(plain, size=int(np.count_nonzero(truths[0, :, 0]))),
        *methods.sparse_fits(X, k, methods.build_kernels(seeds, X, k)),
        methods.scikit_learn("scikit-learn, α = 1", X, k, 1.0),
        methods.scikit_learn("scikit-learn, tuned α", X, k, MODELS[name].tuned_alpha),
    ]
    return pd.concat(
        pd.DataFrame(map(score, outcome.loadings, truths)).assign(
            model=name,
            method=outcome.method,
            draw=draws,
            seconds=outcome.time.seconds / len(X),
            cpu_seconds=outcome.time.cpu_seconds / len(X),
            **outcome.details,
        )
        for outcome in outcomes
    )
