"""The steps that both sparse PCA studies repeat, each for one data set.

Penalties, criteria and kernels are arguments, so that one compiled program serves many methods.
"""

from typing import Any

import jax
import numpy as np
from jax import Array

import jaxreg
from jaxreg import kernels


def bootstrap(seed: Array, X: Array, *, k: int, n_replicates: int) -> jaxreg.LoadingCov:
    """The parametric bootstrap of the loadings."""
    return kernels.bootstrap(jax.random.key(seed), X, k, n_replicates=n_replicates)


def sparse_pca(
    data: Any, options: dict[str, Any], *, estimator: Any, k: int, **static: Any
) -> jaxreg.SparsePCAFit:
    """`spca`, `sas_pca` or `gas_pca`, with `options` as its traced keywords."""
    return estimator(data, k, **options, **static)


def count_edges(matrices: np.ndarray) -> np.ndarray:
    """The non-zeros above the diagonal of (..., k, p, p) kernels, averaged over the k."""
    return np.count_nonzero(np.triu(matrices, 1), axis=(-2, -1)).mean(axis=-1)


def status_names(info: jaxreg.Info) -> list[str]:
    """The status of each fit in a batch."""
    return [jaxreg.Status(code).name for code in np.asarray(info.status)]
