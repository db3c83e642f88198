"""In float32, OK means a duality gap under 1e-3·p, as judged in float64.

`python -m tests.glasso.test_truth 2000` prints the counts for that many degenerate problems.
"""

import sys
from collections import Counter

import jax
import numpy as np
import pytest

import jaxreg
from jaxreg import Status
from tests.glasso.degenerate import ORDER, degenerate_problem, duality_gap

SOLVERS = {"glasso": jax.jit(jaxreg.glasso), "quic": jax.jit(jaxreg.quic)}


def tally(name, count):
    """How often each status occurs, how often OK is wrong, and what float64 makes of the rest."""
    counts = Counter(wrong=0)
    for seed in range(count):
        cov, lam = degenerate_problem(seed)
        fit = SOLVERS[name](cov, lam)
        status = Status(int(fit.info.status))
        counts[status.name] += 1
        if status is Status.OK and duality_gap(fit.precision, cov, lam) < 1e-3 * ORDER:
            continue
        exact = SOLVERS["glasso"](cov.astype(float), lam.astype(float))
        if status is Status.OK:
            counts["wrong"] += not duality_gap(fit.precision, cov, lam, exact.cov) < 1e-3 * ORDER
        else:
            counts[f"{status.name}, but OK in float64"] += bool(exact.info.ok)
    return counts


@pytest.mark.slow
@pytest.mark.parametrize("name", SOLVERS)
def test_ok_is_never_wrong_and_is_the_usual_status(name):
    counts = tally(name, 100)
    assert counts["wrong"] == 0
    assert counts["OK"] >= 75


def test_the_gap_tells_the_optimum_from_a_matrix_near_it():
    cov, lam = np.array([[1, 0.5], [0.5, 1]]), 0.1 * (1 - np.eye(2))
    best = np.linalg.inv(cov - lam)
    assert duality_gap(best, cov, lam) == pytest.approx(0, abs=1e-12)
    excess = 2 * (0.1 - np.log(1.1))
    assert duality_gap(1.1 * best, cov, lam, cov - lam) == pytest.approx(excess)


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    total = int(sys.argv[1])
    for solver in SOLVERS:
        found = tally(solver, total)
        print(f"{solver}: {found.pop('wrong')} of {total} wrong with status OK;", end=" ")
        print(f"{1 - found['OK'] / total:.1%} not OK; {dict(found)}", flush=True)
