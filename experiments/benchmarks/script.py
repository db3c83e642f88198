"""What a script waits for: eight plain calls on small tables, each made once in a fresh process.

The tables have the shapes of Hitters (263 × 19), of an expression study (120 × 200) and of five
years of daily returns (1257 × 40). This file uses only what every release has, so that it can be
run beside an older one: `PYTHONPATH=OLDER python -P experiments/benchmarks/script.py`.
"""

import json
import sys
import time
import warnings
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import pandas as pd

import jaxreg


def table(n: int, p: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Columns that share three factors, and a response to two of them."""
    rng = np.random.default_rng(0)
    loadings = rng.standard_normal((3, p)) * (rng.random((3, p)) < 0.3)
    X = rng.standard_normal((n, p)) + rng.standard_normal((n, 3)) @ loadings
    return pd.DataFrame(X).add_prefix("x"), X[:, 0] - X[:, 7] + 1.5 * rng.standard_normal(n)


def steps() -> dict[str, Callable[[], Any]]:
    """The five single fits, each ending in a frame, and then the three that refit many times."""
    key = jax.random.key(0)
    (players, pay), (genes, trait), (returns, _) = table(263, 19), table(120, 200), table(1257, 40)

    def classify(train: Any, test: Any) -> Any:
        return jaxreg.glm_cv(key, *train, family="binomial").fit.predict(test[0])

    return {
        "ols": lambda: jaxreg.ols(players, pay, cov_type="HC3").to_frame(),
        "lasso_cv": lambda: jaxreg.lasso_cv(key, genes, trait).fit.to_frame(),
        "glm_cv": lambda: jaxreg.glm_cv(key, players, pay > 0, family="binomial").fit.to_frame(),
        "glasso_select": lambda: jaxreg.glasso_select(
            key, returns, standardize=True
        ).fit.to_frame(),
        "gas_pca": lambda: jaxreg.gas_pca(genes, 2).to_frame(),
        "component_test": lambda: jaxreg.component_test(key, genes, 3).p_value,
        "stability": lambda: jaxreg.stability(
            key, lambda X: jaxreg.cardinality_pca(X, 2, 10), genes
        ).to_frame(),
        "cross_predict": lambda: jaxreg.cross_predict(key, classify, (players, pay > 0), 5),
    }


def time_steps() -> dict[str, tuple[float, float]]:
    """CPU seconds of each step's first call, and of its best later one."""

    def seconds(step: Callable[[], Any]) -> float:
        start = time.process_time()
        jax.block_until_ready(step())
        return time.process_time() - start

    calls = steps()
    with warnings.catch_warnings(action="ignore"):
        first = {name: seconds(step) for name, step in calls.items()}
        return {
            name: (first[name], min(seconds(step) for _ in range(3)))
            for name, step in calls.items()
        }


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_enable_compilation_cache", False)
    json.dump(time_steps(), sys.stdout)
