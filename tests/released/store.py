"""Pickle a release's results, with the numbers that a user could read from them.

With that release installed: `python tests/released/store.py tests/released/VERSION`.
"""

import pickle
import sys
from pathlib import Path

import jax
import numpy as np
import pandas as pd

import jaxreg
from jaxreg import kernels
from jaxreg import sklearn as adapters

rng = np.random.default_rng(0)
X = rng.standard_normal((50, 5))
X[:, :2] += 2 * rng.standard_normal((50, 1))
Y = X[:, 0] - X[:, 3] + rng.standard_normal(50)
FRAME = pd.DataFrame(X, columns=list("abcde"))
LABELS = np.array(["low", "middle", "high"])[np.digitize(Y, [-1, 1])]
EXPOSURE = np.linspace(1, 3, 50)
LAMS = [1.0, 0.1, 0.01]


def results():
    """One of every class that is, or sits inside, a result."""
    key = jax.random.key(0)
    ols, boot = jaxreg.ols(FRAME, Y, cov_type="HC1"), kernels.bootstrap(key, X, 1)
    counts = {"y": np.abs(Y).round(), "family": "poisson", "offset": np.log(EXPOSURE)}
    return {
        "ols": ols,
        "ols_hc3": jaxreg.ols(X, Y, cov_type="HC3"),
        "ols_clustered": jaxreg.ols(X, Y, cov_type="cluster", clusters=np.arange(50) % 10),
        "t_test": ols.t_test(),
        "f_test": ols.f_test(),
        "diagnostics": jaxreg.ols_diagnostics(ols, X, Y),
        "ridge": jaxreg.ridge(FRAME, Y, 1.0),
        "risk": jaxreg.ridge_risk([1.0], [1.0], 1.0, 1.0),
        "pcr": jaxreg.pcr(FRAME, Y, 2),
        "lasso_cv": jaxreg.lasso_cv(None, FRAME, Y, LAMS),
        "gram_lasso": jaxreg.gram_lasso(np.eye(2), [2.0, 0.5], 1.0),
        "multinomial": jaxreg.glm(FRAME, LABELS, 0.05, family="multinomial"),
        "poisson_path": jaxreg.glm_path(X, lams=LAMS, **counts),
        "glm_cv": jaxreg.glm_cv(key, FRAME, LABELS, LAMS, family="multinomial"),
        "moments": jaxreg.moments(FRAME),
        "glasso": jaxreg.glasso(np.cov(X.T), 0.1),
        "glasso_path": jaxreg.glasso_path(jaxreg.moments(FRAME), LAMS),
        "glasso_select": jaxreg.glasso_select(None, FRAME, LAMS),
        "pca": jaxreg.pca(FRAME, 2, standardize=True),
        "gas_pca": jaxreg.gas_pca(FRAME, 1),
        "cardinality_pca": jaxreg.cardinality_pca(FRAME, 2, 2),
        "component_test": jaxreg.component_test(key, X, 2),
        "stability": jaxreg.stability(key, lambda data: jaxreg.lasso(*data, 0.3), (FRAME, Y)),
        "loading_cov": boot,
        "dense_kernel": kernels.inverse(boot),
        "factor_kernel": kernels.factor(X, 1),
    }


def fitted_adapters():
    """Every adapter, at its defaults."""
    responses = {name: LABELS if name == "GLMClassifier" else Y for name in adapters.__all__}
    return {
        f"adapter_{name}": getattr(adapters, name)().fit(FRAME, y) for name, y in responses.items()
    }


def readings(value):
    """Every public array and label of a result or of the results in it, and what methods give."""
    fields = {name: x for name, x in vars(value).items() if isinstance(x, jax.Array | np.ndarray)}
    for inner in ("fit", "info"):
        if vars(value).get(inner) is not None:
            fields |= {f"{inner}.{name}": x for name, x in readings(vars(value)[inner]).items()}
    rows = FRAME if hasattr(value, "feature_names_in_") else X
    for method in ("predict", "predict_proba", "transform", "mahalanobis"):
        if hasattr(value, method):
            fields[method] = getattr(value, method)(rows)
    if hasattr(value, "dense"):
        fields["dense"] = value.dense()
    if hasattr(value, "t_test"):
        fields["p_value"] = value.t_test().p_value
    for labels in ("names", "classes"):
        if getattr(value, labels, None) is not None:
            fields[labels] = getattr(value, labels)
    return {name: np.asarray(x) for name, x in fields.items() if not name.startswith("_")}


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    for name, value in (results() | fitted_adapters()).items():
        Path(sys.argv[1], f"{name}.pickle").write_bytes(pickle.dumps((value, readings(value))))
