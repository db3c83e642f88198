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

# On JAX 0.10 with its older emitters, which compile several times faster and leave about a sixth
# fewer kernels than users get, and on later versions.
COUNTS = {
    "ols": (110, 129),
    "ridge": (81, 104),
    "ridge_constrained": (97, 120),
    "pcr": (63, 74),
    "lasso": (112, 138),
    "elastic_net": (132, 153),
    "adaptive_lasso": (179, 214),
    "lasso_constrained": (127, 151),
    "lasso_path": (120, 146),
    "lasso_cv": (179, 231),
    "glm": (153, 202),
    "glm_path": (173, 220),
    "glm_cv": (243, 321),
    "pca": (24, 27),
    "spca": (170, 218),
    "spca_selected": (78, 99),
    "sas_pca": (161, 206),
    "gas_pca": (151, 199),
    "gas_pca_inverse": (139, 175),
    "cardinality_pca": (124, 196),
    "gram_lasso": (94, 115),
    "glasso": (118, 141),
    "quic": (92, 117),
    "glasso_path": (122, 150),
    "glasso_select": (191, 248),
    "large ols": (122, 134),
    "large lasso_path": (133, 161),
    "large lasso_cv": (304, 400),
    "large glasso": (177, 251),
    "large gas_pca": (169, 231),
}
IS_LATER = jax.__version_info__ >= (0, 11)
OPTIONS = {} if IS_LATER else {"xla_cpu_use_fusion_emitters": False}
# Versions of XLA fuse a little differently.
LEEWAY = 1.1


def count_kernels(name):
    (n, p), function = CASES[name]
    with jax.default_device(jax.devices("cpu")[0]):
        lowered = jax.jit(function).lower(np.eye(n, p), np.ones(n))
    return lowered.compile(OPTIONS).as_text().count(" fusion(")


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_the_number_of_kernels_has_not_grown(name):
    # The lower bound makes a gain be recorded, and shows that kernels are still being counted.
    pinned = COUNTS[name][IS_LATER]
    assert pinned / 1.5 < count_kernels(name) <= LEEWAY * pinned


if __name__ == "__main__":
    import conftest  # noqa: F401

    for name in CASES:
        print(f"{name}: {count_kernels(name)}", flush=True)
