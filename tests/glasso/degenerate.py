"""Seeded problems that are singular, collinear or badly scaled, and their true duality gap."""

import numpy as np

ORDER = 24


def degenerate_problem(seed, p=ORDER):
    """A covariance and a matrix of penalties, both exact in float32."""
    rng = np.random.default_rng(seed)
    X = _rows(rng, rng.choice([3, p // 3, p, 5 * p]), p)
    X = X * 10 ** (rng.choice([0, 0.5, 1.5]) * rng.uniform(-1, 1, p))
    cov = np.cov(X.T, bias=True)
    lam = np.full((p, p), 10 ** rng.uniform(-3.5, 0) * np.median(np.diag(cov)))
    if rng.random() < 0.3:
        factors = np.triu(rng.choice([0, 1, 5, np.inf], (p, p), p=[0.03, 0.6, 0.2, 0.17]), 1)
        lam = lam * (factors + factors.T + np.eye(p))
    if rng.random() < 0.5:
        np.fill_diagonal(lam, 0)
    return ((cov + cov.T) / 2).astype(np.float32), lam.astype(np.float32)


def _rows(rng, n, p):
    noise = rng.standard_normal((n, p))
    match rng.choice(["independent", "factors", "smooth", "twins", "powers"]):
        case "factors":
            signal = rng.standard_normal((n, 2)) @ rng.standard_normal((2, p))
            return signal + 10 ** rng.uniform(-3, 0) * noise
        case "smooth":
            return noise.cumsum(axis=1).cumsum(axis=1) / np.arange(1, p + 1) ** 1.5
        case "twins":
            return noise[:, np.arange(p) // 2] + rng.choice([0, 1e-3]) * noise[:, ::-1]
        case "powers":
            return rng.uniform(0.5, 1, (n, 1)) ** np.arange(1, p + 1)
    return noise


def duality_gap(precision, cov, lam, best_cov=None):
    """A bound, in float64, on how far the objective at `precision` lies above its minimum.

    Every positive definite W within `lam` of `cov` gives the lower bound log det W + p. The
    float64 answer's `best_cov` makes that bound tight.
    """
    precision, cov, lam = (np.asarray(x, float) for x in (precision, cov, lam))
    support = precision != 0
    offset = np.clip(np.linalg.inv(precision) - cov, -lam, lam)
    on_faces = np.where(support, np.copysign(lam, precision), offset)
    linear = np.vdot(cov, precision) + np.abs(precision[support]) @ lam[support]
    offsets = [offset, on_faces]
    if best_cov is not None and np.isfinite(best_cov).all():
        offsets.append(np.clip(np.asarray(best_cov) - cov, -lam, lam))
    dual = max(_log_det(cov + each) for each in offsets) + len(cov)
    return linear - _log_det(precision) - dual


def _log_det(matrix):
    try:
        return 2 * np.log(np.diag(np.linalg.cholesky(matrix))).sum()
    except np.linalg.LinAlgError:
        return -np.inf
