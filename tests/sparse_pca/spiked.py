"""Data with two sparse spikes, and a slow, plain sparse PCA to compare with."""

import numpy as np
from scipy.optimize import lsq_linear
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


def b_step(kernel, alpha, penalties):
    """Minimise (α−β)ᵀΩ(α−β) + Σ penaltiesₘ|βₘ|, by SciPy's bounded least squares on the dual."""
    scale = np.sqrt(np.where(np.diag(kernel) > 0, np.diag(kernel), 1))
    values, vectors = np.linalg.eigh(kernel / np.outer(scale, scale))
    inverse_root = (vectors / np.sqrt(np.maximum(values, 1e-11))).T
    root, bound = np.linalg.inv(inverse_root).T, np.maximum(penalties / scale / 2, 1e-200)
    dual = lsq_linear(inverse_root, root @ (alpha * scale), (-bound, bound), "bvls", tol=1e-15)
    beta = alpha - inverse_root.T @ (inverse_root @ dual.x) / scale
    return np.where(dual.active_mask != 0, beta, 0)


def factor_kernels(X, k):
    """The default kernel of GAS-PCA, from its formula."""
    (n, p), centred = X.shape, np.float64(X) - np.float64(X).mean(0)
    _, singular, right = np.linalg.svd(centred, full_matrices=False)
    values, vectors = singular[:k] ** 2 / n, right[:k]
    noise = (centred - centred @ vectors.T @ vectors).var(0)

    def gap(a, b):
        return np.maximum((a - b) ** 2, 2 * a * b / n)

    kernels = []
    for j, value in enumerate(values):
        diagonal = noise * value / gap(value, noise.sum() / (p - k))
        coupling = np.where(np.arange(k) == j, 0, value * values / gap(value, values))
        floored = np.maximum(diagonal, 1e-3 * diagonal.mean())
        root = np.vstack([np.sqrt(coupling)[:, None] * vectors, np.diag(np.sqrt(floored))])
        inverse_root = np.linalg.inv(np.linalg.qr(root, mode="r"))
        kernels.append(inverse_root @ inverse_root.T)
    return kernels
