"""A user's first call waits about 30 ms for each fused kernel, so their numbers may not creep up.

`python -m tests.contract.test_kernel_counts` prints today's numbers.
"""

import jax
import numpy as np
import pytest

from experiments.benchmarks.first_calls import PROGRAMS
from tests.contract.estimators import ALL
from tests.problems import BASE_X

# Each estimator on a small table, and the benchmarked ones at sizes that take their shortcuts.
CASES = {estimator.name: (BASE_X.shape, estimator) for estimator in ALL}
CASES |= {f"large {name}": case for name, case in PROGRAMS.items()}

COUNTS = {}
# Versions of XLA fuse a little differently.
LEEWAY = 1.1


def count_kernels(name):
    (n, p), function = CASES[name]
    return jax.jit(function).lower(np.eye(n, p), np.ones(n)).compile().as_text().count(" fusion(")


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_the_number_of_kernels_has_not_grown(name):
    # The lower bound makes a gain be recorded, and shows that kernels are still being counted.
    assert COUNTS[name] / 1.5 < count_kernels(name) <= LEEWAY * COUNTS[name]


if __name__ == "__main__":
    import conftest  # noqa: F401

    for name in CASES:
        print(f'    "{name}": {count_kernels(name)},', flush=True)
