"""Data with two sparse spikes, and a slow, plain sparse PCA to compare with."""

import numpy as np
from sklearn.linear_model import lars_path_gram


def draw(rng, n, p, smallest=1.0):
    """Rows from I + 20·u₁u₁ᵀ + 10·u₂u₂ᵀ, and (u₁, u₂): ten entries each, falling to `smallest`."""
    truth = np.zeros((p, 2))
    truth[:10, 0] = truth[10:20, 1] = np.linspace(1, smallest, 10)
    truth /= np.linalg.norm(truth, axis=0)
    signal = rng.standard_normal((n, 2)) * np.sqrt([20, 10])
    return signal @ truth.T + rng.standard_normal((n, p)), truth


def best_knot(kernel, alpha, charge, adaptive, max_nonzero=np.inf):
    """Score every knot of scikit-learn's LARS path."""
    scale = np.abs(alpha) if adaptive else np.ones_like(alpha)
    # LARS stops at an absolute threshold, so give it large numbers.
    gram, target = kernel * np.outer(scale, scale), 1e8 * scale * (kernel @ alpha)
    # Past the kernel's rank it would follow rounding noise, so stop just above zero.
    path = lars_path_gram(target, gram, n_samples=1, method="lasso", eps=1e-16, alpha_min=1e-4)
    knots = path[2].T * scale / 1e8
    knots[np.abs(knots) < 1e-14] = 0
    df = np.count_nonzero(knots, axis=1)
    scores = np.einsum("mi,ij,mj->m", alpha - knots, kernel, alpha - knots) + charge * df
    best = np.argmin(np.where(df <= max_nonzero, scores, np.inf))
    return knots[best], scores[best]
