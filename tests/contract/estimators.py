"""Every estimator behind one signature, `fit(X, y, setting, **options)`."""

from dataclasses import replace
from functools import partial

import jax
import numpy as np
import pytest

import jaxreg
from jaxreg import kernels
from tests.contract.entry import Estimator


def _gram(X, y):
    with np.errstate(invalid="ignore"), jax.default_matmul_precision("highest"):
        return X.T @ X / len(X), y @ X / len(X)


def _path(function):
    def fit(X, y, top, **options):
        return function(X, y, [top, top / 100, top / 1000], **options)

    return fit


def _cross_validated(function):
    return _path(partial(function, None, n_folds=3))


def _uneven_ridge(X, y, lam, **options):
    factors = np.arange(np.shape(X)[-1]) % 3
    return jaxreg.elastic_net(X, y, lam, 0.5, ridge_weights=factors, **options)


def _cox_path(X, y, top):
    """The size of y is a time. The first column has no penalty, so exact steps are compiled too."""
    n, p = X.shape
    times = jax.numpy.stack if isinstance(y, jax.Array) else np.stack
    path = jaxreg.glm_path(
        X,
        times([abs(y), (y > -1).astype(y.dtype)], axis=1),
        [top, top / 2, top / 4, top / 8],
        family="cox",
        weights=np.ones(n),
        offset=np.zeros(n),
        penalty_weights=np.minimum(np.arange(p), 1),
        standardize=True,
    )
    return replace(path, _has_offset=False)  # So that `predict` asks for none.


def _graph_path(X, y, top):
    return jaxreg.glasso_path(_gram(X, y)[0], [top, top / 2, top / 4])


def _weighted_graph(X, y, lam):
    return jaxreg.glasso(jaxreg.moments(X, weights=np.arange(len(X)) % 3 + 1).cov, lam)


def _selected_graph(X, y, top):
    return jaxreg.glasso_select(None, X, [top, top / 2, top / 4], criterion="cv", n_folds=3)


_GRAPH = {"answer": "precision", "float32": 5e-4, "takes_y": False}


def _precision(solver):
    def fit(X, y, lam):
        return solver(_gram(X, y)[0], lam)

    return Estimator(solver.__name__, fit, (0.05, 0.1), takes_rows=False, **_GRAPH)


def _components(name, fit, settings, float32=1e-4, differentiable=False, **options):
    def on_rows(X, y, setting):
        return fit(X, min(2, *np.shape(X)) or 1, setting)

    options |= {"float32": float32, "differentiable": differentiable, "takes_y": False}
    return Estimator(name, on_rows, settings, "loadings", **options)


def _with_bootstrap(build):
    def fit(X, k, criterion):
        boot = kernels.bootstrap(jax.random.key(0), X, k, n_replicates=50, resample="rows")
        return jaxreg.gas_pca(X, k, kernel=build(boot), criterion=criterion)

    return fit


REGRESSIONS = [
    Estimator("ols", lambda X, y, _, **o: jaxreg.ols(X, y, **o), (0.0, 0.0), has_setting=False),
    Estimator("ridge", jaxreg.ridge, (1.0, 20.0)),
    Estimator("ridge_constrained", jaxreg.ridge_constrained, (4.0, 9.0), float32=1e-4),
    Estimator("pcr", jaxreg.pcr, (2, 3), float32=1e-4),
    Estimator("pls", jaxreg.pls, (2, 3)),
    Estimator("lasso", jaxreg.lasso, (0.1, 0.5)),
    Estimator(
        "elastic_net", lambda X, y, s, **o: jaxreg.elastic_net(X, y, s, 0.5, **o), (0.1, 0.5)
    ),
    Estimator("elastic_net_uneven", _uneven_ridge, (0.1, 0.5)),
    Estimator("adaptive_lasso", jaxreg.adaptive_lasso, (0.1, 0.5)),
    Estimator("lasso_constrained", jaxreg.lasso_constrained, (2.0, 4.0)),
    Estimator("lasso_path", _path(jaxreg.lasso_path), (1.0, 2.0)),
    Estimator("lasso_cv", _cross_validated(jaxreg.lasso_cv), (1.0, 2.0)),
    Estimator("glm", jaxreg.glm, (0.1, 0.5), float32=2e-4),
    Estimator("glm_path", _path(jaxreg.glm_path), (1.0, 2.0), float32=2e-4),
    Estimator("glm_cv", _cross_validated(jaxreg.glm_cv), (1.0, 2.0), float32=2e-4),
]
COMPONENTS = [
    _components("pca", lambda X, k, _: jaxreg.pca(X, k), (0.0, 0.0), 1e-5, True, has_setting=False),
    _components("spca", jaxreg.spca, (0.1, 0.3), 1e-3, True),
    _components("spca_selected", lambda X, k, c: jaxreg.spca(X, k, criterion=c), (2.0, 4.0)),
    _components("sas_pca", jaxreg.sas_pca, (0.01, 0.05)),
    _components("gas_pca", lambda X, k, c: jaxreg.gas_pca(X, k, criterion=c), (0.1, 0.5)),
    _components("gas_pca_inverse", _with_bootstrap(kernels.inverse), (0.01, 0.1)),
    _components("cardinality_pca", jaxreg.cardinality_pca, (2, 3), 2e-3),
]
ON_MATRICES = [
    Estimator(
        "gram_lasso",
        lambda X, y, s: jaxreg.gram_lasso(*_gram(X, y), s),
        (0.1, 0.5),
        takes_rows=False,
    ),
    _precision(jaxreg.glasso),
    _precision(jaxreg.quic),
    Estimator("glasso_weighted", _weighted_graph, (0.05, 0.1), takes_rows=False, **_GRAPH),
    Estimator("glasso_path", _graph_path, (0.1, 0.2), takes_rows=False, **_GRAPH),
    Estimator("glasso_select", _selected_graph, (0.1, 0.2), **_GRAPH),
]


def _errors_of_poisson_fit(X, y, _):
    data = {"X": X, "y": abs(y), "offset": np.linspace(0, 1, len(y), dtype="float32")}
    return jaxreg.glm_inference(jaxreg.glm(**data, family="poisson"), **data, cov_type="HC3")


_TESTS = {"settings": (0.0, 0.0), "answer": "stderr", "float32": 1e-3, "has_setting": False}
DEBIASED = [
    Estimator("lasso_test", lambda X, y, _: jaxreg.lasso_test(X, y), **_TESTS),
    Estimator("edge_test", lambda X, y, _: jaxreg.edge_test(X), takes_y=False, **_TESTS),
]
SURVIVAL = [Estimator("cox_glm", _cox_path, (0.05, 0.1), float32=1e-3)]
INFERENCE = [Estimator("glm_inference", _errors_of_poisson_fit, **_TESTS), *DEBIASED]
ALL = REGRESSIONS + SURVIVAL + COMPONENTS + ON_MATRICES + INFERENCE


# One estimator for each solver. The others are the same solver behind another door.
ONE_OF_EACH_KIND = ("ols", "ridge", "lasso", "glasso", "gas_pca", "glm", "cardinality_pca")


def each(estimators, without=(), quick=None):
    """Run a test once for each estimator. If `quick` names some, the others are in the slow set."""
    chosen = [
        pytest.param(e, id=e.name, marks=[] if e.name in (quick or [e.name]) else pytest.mark.slow)
        for e in estimators
        if e.name not in without
    ]
    return pytest.mark.parametrize("estimator", chosen)
