"""Tests after the lasso. Each package has its own estimator, so only times are compared."""

import jax
import numpy as np

import jaxreg
from experiments.benchmarks import datasets
from experiments.benchmarks.cases import Case, Peer, Run, Workload


def all_slopes() -> Case:
    X, y = datasets.regression(100, 200)
    runs = [Run("lasso_test", jaxreg.lasso_test, (X, y))]
    return Case(runs, shared={"X": X, "y": y}, peers=[Peer("econml DebiasedLasso", warm_up=True)])


def one_treatment() -> Case:
    def test(X: jax.Array, y: jax.Array) -> jaxreg.TTest:
        return jaxreg.lasso_test(X, y, columns=[0], cov_type="HC3")

    return Case([Run("lasso_test", test, datasets.regression(100, 20000))])


def many_responses() -> Case:
    """Each response has ten slopes of its own."""
    rng, (X, _) = np.random.default_rng(1), datasets.regression(100, 200)
    slopes = rng.permuted(np.pad(rng.standard_normal((200, 10)), ((0, 0), (0, 190))), axis=1)
    Y = slopes @ X.T + rng.standard_normal((200, 100))
    every = Run("vmap of lasso_test", jax.vmap(jaxreg.lasso_test, (None, 0)), (X, Y))
    return Case([every, Run("one response", jaxreg.lasso_test, (X, Y[0]))])


def edges() -> Case:
    return Case([Run("edge_test", jaxreg.edge_test, (datasets.correlated_rows(200, 200),))])


WORKLOADS = [
    Workload("tests-of-all-slopes", "All slopes, 100 × 200", all_slopes, 50),
    Workload("tests-of-responses", "The same for 200 responses", many_responses, own_goal=0.1),
    Workload("test-of-a-treatment", "One slope, 100 × 20000", one_treatment),
    Workload("tests-of-edges", "All edges, 200 × 200", edges),
]
