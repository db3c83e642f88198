"""The elastic net in NumPy float64, by feature-sign search, to judge answers against.

Source: Lee, Battle, Raina and Ng (2007), "Efficient sparse coding algorithms".
"""

import numpy as np

# Makes duplicate columns solvable, and moves no objective by as much as the tests can see.
_JITTER = 1e-14


def minimise(X, y, l1, l2):
    """Minimise ½‖y − Xβ‖² + Σ l1ⱼ|βⱼ| + ½·l2·‖β‖². An infinite l1ⱼ excludes its column."""
    size = np.linalg.norm(X, axis=0)
    usable, coef = (size > 0) & np.isfinite(l1), np.zeros(len(size))
    if usable.any():
        size = size[usable]
        Z, ridge = X[:, usable] / size, l2 / size**2 + _JITTER
        coef[usable] = _search(Z, y, l1[usable] / size, ridge) / size
    return coef


def _search(Z, y, l1, ridge):
    gram, coef = Z.T @ Z + np.diag(ridge), np.zeros(len(l1))
    sign, floor = np.zeros(len(l1)), 1e-13 * np.linalg.norm(y)
    for _ in range(20 * len(l1)):
        gradient = (y - Z @ coef) @ Z - ridge * coef
        on, step = sign != 0, np.zeros(len(l1))
        step[on] = np.linalg.solve(gram[np.ix_(on, on)], (gradient - l1 * sign)[on])
        crosses = (sign * (coef + step) < 0) & (l1 > 0)
        if crosses.any():
            lengths = np.where(crosses, -coef / np.where(crosses, step, 1), np.inf)
            coef += lengths.min() * step
            coef[lengths.argmin()] = sign[lengths.argmin()] = 0
            continue
        coef += step
        gradient = (y - Z @ coef) @ Z
        excess = np.where(on, 0, np.abs(gradient) - l1)
        if excess.max() <= floor:
            break
        sign[excess.argmax()] = np.sign(gradient[excess.argmax()])
    return coef
