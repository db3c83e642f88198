"""Seeded tables of one shape, so that the tests share their programs."""

import jax
import numpy as np

KEY = jax.random.key(0)
N, P = 40, 12
NAMES = [f"v{j}" for j in range(P)]
TRUTH = np.zeros((P, 2))
TRUTH[:4, 0] = TRUTH[4:8, 1] = 0.5


def spiked(seed, spikes=(30, 12), n=N):
    """Noise plus one component on variables 0–3 and one on 4–7."""
    rng = np.random.default_rng(seed)
    return rng.standard_normal((n, 2)) * np.sqrt(spikes) @ TRUTH.T + rng.standard_normal((n, P))


def correlated(seed):
    """Every pair of variables is correlated, so that no support is obvious."""
    rng = np.random.default_rng(seed)
    return rng.standard_normal((N, P)) @ rng.standard_normal((P, P)) + 5


def adjusted_variance(X, loadings):
    return np.diag(np.linalg.qr((X - X.mean(0)) @ loadings).R) ** 2 / len(X)


def span_variance(X, loadings):
    return np.sum(((X - X.mean(0)) @ np.linalg.qr(loadings).Q) ** 2) / len(X)
