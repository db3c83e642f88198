"""Optimality conditions in plain NumPy, sharing no code with the solvers."""

import numpy as np


def subgradient_gap(descent, coef, penalty):
    """The largest distance from a negative gradient to the subdifferential of penalty·|coef|."""
    with np.errstate(invalid="ignore"):
        on_support = np.abs(descent - penalty * np.sign(coef))
    return np.where(coef != 0, on_support, np.maximum(np.abs(descent) - penalty, 0)).max()


def gram_violation(gram, target, coef, lams, weights=1.0):
    """The worst gap along a path (m, p), relative to the largest entry of the target."""
    coef, lams = np.asarray(coef, float), np.asarray(lams, float)
    gap = subgradient_gap(target - coef @ gram, coef, lams[:, None] * weights)
    return gap / np.abs(target).max()


def elastic_net_violation(X, y, fit, l1_ratio=1.0, weights=None):
    """The worst gap of a fit or a path, relative to the largest gradient at zero."""
    share = np.full(len(y), 1 / len(y)) if weights is None else weights / weights.sum()
    coef, lams = np.atleast_2d(np.asarray(fit.coef, float)), np.ravel(fit.lam)[:, None]
    residuals = y - coef @ X.T - np.ravel(fit.intercept)[:, None]
    descent = (residuals * share) @ X - lams * (1 - l1_ratio) * coef
    gap = subgradient_gap(descent, coef, lams * l1_ratio)
    return gap / np.abs((share * (y - share @ y)) @ X).max()
