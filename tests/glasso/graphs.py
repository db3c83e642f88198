"""Problems for the graphical lasso, and its optimality conditions in NumPy."""

from pathlib import Path

import numpy as np

# Problems in float32 on which the Newton steps once went round in a cycle.
HARD_CASES = dict(np.load(Path(__file__).with_name("hard_cases.npz")))
INDEFINITE = np.array([[1, 0.9, -0.9], [0.9, 1, 0.9], [-0.9, 0.9, 1]])


def sample_correlation(seed, n, p, neighbour):
    truth = neighbour ** np.abs(np.subtract.outer(np.arange(p), np.arange(p)))
    rows = np.random.default_rng(seed).standard_normal((n, p)) @ np.linalg.cholesky(truth).T
    return np.corrcoef(rows.T)


def padded(cov, p=50):
    whole = np.eye(p)
    whole[: len(cov), : len(cov)] = cov
    return whole


def assert_optimal(fit, cov, lam, tol=1e-7):
    precision = np.asarray(fit.precision, float)
    assert fit.info.ok
    np.testing.assert_array_equal(precision, precision.T)
    np.testing.assert_array_equal(fit.cov, fit.cov.T)
    assert np.linalg.eigvalsh(precision)[0] > 0
    assert int(fit.n_edges) == np.count_nonzero(np.triu(precision, 1))
    inverse = np.linalg.inv(precision)
    np.testing.assert_allclose(fit.cov, inverse, atol=tol)
    slack = inverse - cov
    violation = np.where(precision == 0, abs(slack) - lam, abs(slack - np.copysign(lam, precision)))
    assert violation.max() <= tol
