"""Optimality checks in NumPy, outside both jaxreg and its peers. Answers arrive flat."""

from typing import Any

import numpy as np
from scipy import sparse, special

from experiments.benchmarks.cases import Problem

_MEANS: dict[str, Any] = {"gaussian": np.asarray, "binomial": special.expit, "poisson": np.exp}


def resampled(problem: Problem) -> tuple[Any, np.ndarray]:
    """X and y, at the problem's `rows` if it has any."""
    if "rows" not in problem:
        return problem["X"], problem["y"]
    rows = problem["rows"].astype(int)
    return problem["X"][rows], problem["y"][rows]


def spreads(X: Any) -> np.ndarray:
    """The standard deviations of dense or sparse columns."""
    if not sparse.issparse(X):
        return X.std(0)
    return np.sqrt(np.ravel(X.power(2).mean(0)) - np.ravel(X.mean(0)) ** 2)


def lasso_violation(problem: Problem, answer: np.ndarray) -> float:
    """The worst KKT violation along a lasso or elastic-net path, relative to max |Xᵀy|/n."""
    (X, y), lams = resampled(problem), problem["lams"][:, None]
    l1_ratio, weights = problem.get("l1_ratio", 1.0), problem.get("penalty_weights", 1.0)
    coef = answer.reshape(len(lams), -1)
    descent = (y - coef @ X.T) @ X / len(y) - (1 - l1_ratio) * lams * coef
    return _l1_violation(descent, coef, l1_ratio * lams * weights) / np.abs(y @ X / len(y)).max()


def weighted_violation(problem: Problem, answer: np.ndarray) -> float:
    """The worst KKT violation over λmax of an L1-penalised GLM, with any row `weights`.

    Each of the given penalties has an intercept and then the slopes.
    """
    X, y, lams = problem["X"], problem["y"], problem["lams"][:, None]
    weights = problem.get("weights", np.ones_like(y))
    shares, fits = weights / weights.sum(), answer.reshape(len(lams), -1)
    intercept, coef = fits[:, :1], fits[:, 1:]
    residuals = shares * (y - _MEANS[problem["family"]](intercept + coef @ X.T))
    worst = np.max([_l1_violation(residuals @ X, coef, lams), np.abs(residuals.sum(1)).max()])
    return worst / np.abs(shares * (y - shares @ y) @ X).max()


def glm_violation(problem: Problem, answer: np.ndarray) -> float:
    """The worst KKT violation over λmax, along a default path on standardised columns.

    Each λ has an intercept and then the slopes. Groups are runs of adjacent columns.
    """
    (X, y), size = resampled(problem), problem["group_size"]
    offset = problem.get("offset", np.zeros_like(y))
    units, means = spreads(X), np.ravel(X.mean(0))

    def gradient(fitted: np.ndarray) -> tuple[np.ndarray, float]:
        slope = (fitted - y) / len(y)
        return ((X.T @ slope - means * slope.sum()) / units).reshape(-1, size), slope.sum()

    def norms(by_group: np.ndarray) -> np.ndarray:
        return np.linalg.norm(by_group, axis=1, keepdims=True) / np.sqrt(size)

    lam_max = norms(gradient(np.exp(offset) * y.sum() / np.exp(offset).sum())[0]).max()
    lams, worst = lam_max * np.geomspace(1, problem["min_ratio"], 100), []
    for lam, fit in zip(lams, answer.reshape(100, -1), strict=True):
        by_group, of_intercept = gradient(_MEANS[problem["family"]](X @ fit[1:] + fit[0] + offset))
        coef = (fit[1:] * units).reshape(-1, size)
        is_zero = norms(coef) == 0
        violations = norms(by_group + lam * coef / (norms(coef) + is_zero)) - lam * is_zero
        worst += [violations.max(), abs(of_intercept)]
    return np.max(worst) / lam_max


def cox_gradient(X: np.ndarray, y: np.ndarray, coef: np.ndarray) -> np.ndarray:
    """That of minus the mean log partial likelihood, for times with no ties."""
    order = np.argsort(y[:, 0])
    X, events = X[order], y[order, 1]
    risks = np.exp(X @ coef)
    hazard = np.cumsum(events / np.cumsum(risks[::-1])[::-1])
    return (risks * hazard - events) @ X / len(y)


def cox_penalties(problem: Problem) -> np.ndarray:
    """The default grid for standardised columns."""
    X, y = problem["X"], problem["y"]
    lam_max = np.abs(cox_gradient(X, y, np.zeros(X.shape[1])) / spreads(X)).max()
    return lam_max * np.geomspace(1, problem["min_ratio"], 100)


def cox_violation(problem: Problem, answer: np.ndarray) -> float:
    """As `glm_violation`, for the Cox model, which has no intercept."""
    if answer.size != 100 * problem["X"].shape[1]:  # glmnet may give up before the path's end.
        return np.inf
    X, lams, path = problem["X"], cox_penalties(problem), answer.reshape(100, -1)
    gradients = np.array([cox_gradient(X, problem["y"], coef) for coef in path]) / spreads(X)
    return _l1_violation(-gradients, path, lams[:, None]) / lams[0]


def glasso_violation(problem: Problem, answer: np.ndarray) -> float:
    """The worst KKT violation in Θ⁻¹ − S at any of the penalties, with the diagonal penalised."""
    cov, lams = problem["cov"], problem["lams"][:, None, None]
    precisions = answer.reshape(len(lams), *cov.shape)
    if not np.isfinite(precisions).all() or np.linalg.eigvalsh(precisions).min() <= 0:
        return np.inf
    return _l1_violation(np.linalg.inv(precisions) - cov, precisions, lams)


def relative_error(problem: Problem, answer: np.ndarray) -> float:
    """The worst relative error, for a problem that holds its `expected` answer."""
    return np.abs(answer / problem["expected"].ravel() - 1).max()


def pls_fold_errors(X: np.ndarray, y: np.ndarray, k: int, n_folds: int) -> np.ndarray:
    """Mean squared errors of NIPALS with 1 to k components, in each of some contiguous folds."""
    errors = np.zeros((n_folds, k))
    for fold, test in enumerate(np.array_split(np.arange(len(y)), n_folds)):
        is_train = ~np.isin(np.arange(len(y)), test)
        rows, residuals = X - X[is_train].mean(0), y - y[is_train].mean()
        for count in range(k):
            scores = rows @ (is_train * residuals @ rows)
            projector = is_train * scores / (is_train * scores @ scores)
            rows -= np.outer(scores, projector @ rows)
            residuals -= scores * (projector @ residuals)
            errors[fold, count] = np.mean(residuals[test] ** 2)
    return errors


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
