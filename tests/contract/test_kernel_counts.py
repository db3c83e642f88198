"""An alarm for the five largest programs: compiling takes time for each of their fused kernels.

`python -m tests.contract.test_kernel_counts` prints today's numbers.
"""

import jax
import numpy as np
import pytest

import jaxreg

# The shape of the table, the call, and its kernels on JAX 0.10 with the older emitters and later.
PROGRAMS = {
    "glm_cv": (
        (200, 20),
        lambda X, y: jaxreg.glm_cv(None, X, y > 0, family="binomial"),
        (471, 662),
    ),
    "lasso_cv": ((200, 2000), lambda X, y: jaxreg.lasso_cv(None, X, y), (310, 440)),
    "glasso_select": (
        (200, 40),
        lambda X, _: jaxreg.glasso_select(None, X, criterion="cv"),
        (275, 447),
    ),
    "spca": ((100, 200), lambda X, _: jaxreg.spca(X, 2, 0.1), (280, 406)),
    "gas_pca": ((62, 2000), lambda X, _: jaxreg.gas_pca(X, 3), (169, 233)),
}
IS_LATER = jax.__version_info__ >= (0, 11)
OPTIONS = {} if IS_LATER else {"xla_cpu_use_fusion_emitters": False}
LEEWAY = 1.25


def count_kernels(name):
    (n, p), function, _ = PROGRAMS[name]
    with jax.default_device(jax.devices("cpu")[0]):
        lowered = jax.jit(function).lower(np.eye(n, p), np.ones(n))
    return lowered.compile(OPTIONS).as_text().count(" fusion(")


@pytest.mark.slow
@pytest.mark.parametrize("name", PROGRAMS)
def test_the_number_of_kernels_has_not_grown(name):
    # The lower bound shows that kernels are still being counted.
    pinned = PROGRAMS[name][2][IS_LATER]
    assert pinned / 2 < count_kernels(name) <= LEEWAY * pinned


if __name__ == "__main__":
    import conftest  # noqa: F401

    for name in PROGRAMS:
        print(f"{name}: {count_kernels(name)}", flush=True)
