"""Judge float32 answers by float64 ones on the same numbers, over tables of awkward kinds.

JAXREG_PROBLEMS sets the number of problems.
"""

import os
import warnings

import jax
import numpy as np
import pytest

import jaxreg
from jaxreg import Status
from tests.short_lists.tables import KEY, adjusted_variance

N_PROBLEMS = int(os.environ.get("JAXREG_PROBLEMS", "40"))
SHAPES = ((40, 12), (16, 60))
# A search can end on other variables after a near tie, so it is judged by what it explains.
LIMITS = {"variance lost": 0.02, "variance misreported": 1e-4, "capped": 1e-4, "statistic": 1e-2}
# A flip that nearly ties with the data can fall on either side.
LIMITS["p_value"] = 0.025


def problem(seed):
    """Factors plus noise, with unequal scales, heavy tails, an offset or a repeated column."""
    rng = np.random.default_rng(seed)
    n, p = SHAPES[seed % len(SHAPES)]
    loadings = rng.standard_normal((3, p)) * (rng.random((3, p)) < rng.uniform(0.2, 1))
    X = rng.standard_normal((n, 3)) @ loadings + rng.choice([0.1, 1, 5]) * rng.normal(size=(n, p))
    X /= rng.chisquare(rng.choice([3, 100]), (n, 1)) ** 0.5
    X *= np.exp(rng.choice([0, 1, 2]) * rng.standard_normal(p))
    X[:, 1] = X[:, rng.choice([0, 1, 1])]
    X += rng.choice([0, 100]) * X.std(axis=0)
    return np.float32(X * 10.0 ** rng.integers(-12, 13)), rng.integers(1, p // 2, 2)


def errors(seed):
    single, counts = problem(seed)
    double = single.astype(float)
    with warnings.catch_warnings(action="ignore", category=jaxreg.ConvergenceWarning):
        fit, truth = (jaxreg.cardinality_pca(X, 2, counts) for X in (single, double))
    explained = adjusted_variance(double, np.asarray(fit.loadings, float)).sum()
    capped = np.asarray(jaxreg.cap_rows(double))
    same_fit = jax.tree.map(lambda x: np.asarray(x, float) if x.dtype == "f4" else x, fit)
    statistic = np.asarray(jaxreg.loading_test(same_fit, double).statistic)
    p_values = [np.asarray(jaxreg.component_test(KEY, X, 3).p_value) for X in (single, double)]
    return Status(int(fit.info.status)), {
        "variance lost": 1 - explained / np.sum(truth.variance),
        "variance misreported": abs(np.asarray(fit.variance).sum() / explained - 1),
        "capped": np.abs(np.asarray(jaxreg.cap_rows(single)) - capped).max() / abs(capped).max(),
        "statistic": np.max(
            np.abs(np.asarray(jaxreg.loading_test(fit, single).statistic) - statistic)
            / (1 + np.abs(statistic))
        ),
        "p_value": np.abs(p_values[0] - p_values[1]).max(),
    }


def faults(seed):
    status, found = errors(seed)
    beyond = {name: error for name, error in found.items() if not error <= LIMITS[name]}
    return beyond if status == Status.OK else {**beyond, "status": status.name}


@pytest.mark.slow
def test_float32_is_close_to_float64():
    assert {seed: found for seed in range(N_PROBLEMS) if (found := faults(seed))} == {}
