"""Optimality checks in NumPy, outside both jaxreg and its peers. Answers arrive flat."""

import numpy as np

from experiments.benchmarks.cases import Problem


def lasso_violation(problem: Problem, answer: np.ndarray) -> float:
    """The worst KKT violation along a lasso or elastic-net path, relative to max |Xᵀy|/n."""
    X, y, lams = problem["X"], problem["y"], problem["lams"][:, None]
    if "rows" in problem:
        X, y = X[problem["rows"]], y[problem["rows"]]
    l1_ratio, weights = problem.get("l1_ratio", 1.0), problem.get("penalty_weights", 1.0)
    coef = answer.reshape(len(lams), -1)
    descent = (y - coef @ X.T) @ X / len(y) - (1 - l1_ratio) * lams * coef
    return _l1_violation(descent, coef, l1_ratio * lams * weights) / np.abs(y @ X / len(y)).max()


def glasso_violation(problem: Problem, answer: np.ndarray) -> float:
    """The worst KKT violation in Θ⁻¹ − S, with the diagonal penalised."""
    precision = answer.reshape(problem["cov"].shape)
    if not np.isfinite(precision).all() or np.linalg.eigvalsh(precision)[0] <= 0:
        return np.inf
    return _l1_violation(np.linalg.inv(precision) - problem["cov"], precision, problem["lam"])


def loo_violation(problem: Problem, answer: np.ndarray) -> float:
    """The worst relative error in ridge's leave-one-out mean squared errors."""
    return np.abs(answer / problem["loo"] - 1).max()


def ridge_loo(X: np.ndarray, y: np.ndarray, lams: np.ndarray) -> np.ndarray:
    """Leave-one-out mean squared errors of ridge with an intercept, from the hat matrix."""
    basis, singular, _ = np.linalg.svd(X - X.mean(0), full_matrices=False)
    shrinkage = singular**2 / (singular**2 + lams[:, None])
    residuals = y - y.mean() - (shrinkage * (y @ basis)) @ basis.T
    return np.mean((residuals / (1 - 1 / len(y) - shrinkage @ (basis**2).T)) ** 2, axis=1)


def spca_violation(problem: Problem, answer: np.ndarray) -> float:
    """The worst KKT violation of B given A, relative to max |2SA|.

    elasticnet returns only unit loadings, so their best lengths and A are recovered first.
    """
    X, lam, ridge = problem["X"], problem["lam"], problem["ridge"]
    loadings, cov = answer.reshape(X.shape[1], -1), X.T @ X / len(X)
    image, lengths = cov @ loadings, np.ones(loadings.shape[1])
    for _ in range(1000):
        left, _, right = np.linalg.svd(image * lengths, full_matrices=False)
        pull = (image * (left @ right)).sum(0) - lam / 2 * np.abs(loadings).sum(0)
        lengths = pull / ((image * loadings).sum(0) + ridge)
    target, coef = 2 * cov @ left @ right, loadings * lengths
    return _l1_violation(target - 2 * (cov @ coef + ridge * coef), coef, lam) / np.abs(target).max()


def _l1_violation(descent: np.ndarray, coef: np.ndarray, penalty: np.ndarray) -> float:
    outside = np.maximum(np.abs(descent) - penalty, 0)
    return np.where(coef == 0, outside, np.abs(descent - penalty * np.sign(coef))).max()
