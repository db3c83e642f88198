"""In float32, OK means an objective within 1e-3·p of the optimum that float64 finds.

JAXREG_PROBLEMS sets the number of degenerate problems; `pytest -s` shows the counts.
"""

import os
from collections import Counter

import jax
import numpy as np
import pytest

import jaxreg
from jaxreg import Status
from tests.glasso.degenerate import ORDER, degenerate_problem, duality_gap
from tests.glasso.graphs import HARD_CASES

N_PROBLEMS = int(os.environ.get("JAXREG_PROBLEMS", "100"))
SOLVERS = {"glasso": jax.jit(jaxreg.glasso), "quic": jax.jit(jaxreg.quic)}
# Rounding Θ to float32 moves its inverse by about ε times the sum of the variance inflation
# factors. Up to this sum that is well below the default tol, so the status should be OK.
RESOLVABLE = 500


def tally(name, count):
    counts = Counter(wrong=0, resolvable=0, missed=0)
    for seed in range(count):
        cov, lam = degenerate_problem(seed)
        fit = jax.device_get(SOLVERS[name](cov, lam))
        exact = jax.device_get(SOLVERS["glasso"](cov.astype(float), lam.astype(float)))
        counts[Status(int(fit.info.status)).name] += 1
        if fit.info.ok:
            counts["wrong"] += not duality_gap(fit.precision, cov, lam, exact.cov) < 1e-3 * ORDER
        if exact.info.ok and np.diag(exact.precision) @ np.diag(exact.cov) < RESOLVABLE:
            counts["resolvable"] += 1
            counts["missed"] += not fit.info.ok
        counts["not OK in float64"] += not exact.info.ok
    return counts


@pytest.mark.slow
@pytest.mark.parametrize("name", SOLVERS)
def test_ok_is_never_wrong_and_is_the_status_wherever_float32_suffices(name):
    counts = tally(name, N_PROBLEMS)
    print(f"{name}, {N_PROBLEMS} problems: {dict(counts)}")
    assert counts["wrong"] == 0
    assert counts["missed"] == 0
    assert counts["resolvable"] > N_PROBLEMS / 4


@pytest.mark.slow
def test_steps_whose_losses_pass_for_rounding_do_not_cycle():
    for cov, lam in zip(HARD_CASES["cycling_cov"], HARD_CASES["cycling_lam"], strict=True):
        assert SOLVERS["glasso"](cov, lam).info.ok


def test_the_gap_tells_the_optimum_from_a_matrix_near_it():
    cov, lam = np.array([[1, 0.5], [0.5, 1]]), 0.1 * (1 - np.eye(2))
    best = np.linalg.inv(cov - lam)
    assert duality_gap(best, cov, lam) == pytest.approx(0, abs=1e-12)
    excess = 2 * (0.1 - np.log(1.1))
    assert duality_gap(1.1 * best, cov, lam, cov - lam) == pytest.approx(excess)
