"""Pickle a release's results, with the numbers that a user could read from them.

With that release installed: `python tests/released/store.py tests/released/VERSION`.
"""

import pickle
import sys
from pathlib import Path

import jax
import numpy as np

import jaxreg
from jaxreg import kernels

rng = np.random.default_rng(0)
X = rng.standard_normal((50, 5))
X[:, :2] += 2 * rng.standard_normal((50, 1))
Y = X[:, 0] - X[:, 3] + rng.standard_normal(50)


def results():
    """One of every class that is, or sits inside, a result."""
    ols, boot = jaxreg.ols(X, Y, cov_type="HC1"), kernels.bootstrap(jax.random.key(0), X, 1)
    return {
        "ols": ols,
        "t_test": ols.t_test(),
        "f_test": ols.f_test(),
        "diagnostics": jaxreg.ols_diagnostics(ols, X, Y),
        "ridge": jaxreg.ridge(X, Y, 1.0),
        "risk": jaxreg.ridge_risk([1.0], [1.0], 1.0, 1.0),
        "pcr": jaxreg.pcr(X, Y, 2),
        "lasso_cv": jaxreg.lasso_cv(None, X, Y, [1.0, 0.1, 0.01]),
        "gram_lasso": jaxreg.gram_lasso(np.eye(2), [2.0, 0.5], 1.0),
        "moments": jaxreg.moments(X),
        "glasso": jaxreg.glasso(np.cov(X.T), 0.1),
        "pca": jaxreg.pca(X, 2),
        "gas_pca": jaxreg.gas_pca(X, 1),
        "loading_cov": boot,
        "dense_kernel": kernels.inverse(boot),
        "factor_kernel": kernels.factor(X, 1),
    }


def readings(value):
    """Every public array of a result, and what its methods give."""
    fields = {name: x for name, x in vars(value).items() if isinstance(x, jax.Array)}
    for method in ("predict", "transform"):
        if hasattr(value, method):
            fields[method] = getattr(value, method)(X)
    if hasattr(value, "dense"):
        fields["dense"] = value.dense()
    if hasattr(value, "t_test"):
        fields["p_value"] = value.t_test().p_value
    return {name: np.asarray(x) for name, x in fields.items() if not name.startswith("_")}


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    for name, value in results().items():
        Path(sys.argv[1], f"{name}.pickle").write_bytes(pickle.dumps((value, readings(value))))
