"""A vmap over any one argument stores the table that its lanes share only a few times over."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxreg
from jaxreg._core import sweeps
from jaxreg._core.tracing import largest_array
from tests.contract.estimators import ALL, REGRESSIONS
from tests.problems import BASE_X, BASE_Y

N_LANES, N, P = 1000, 20_000, 200
QUICK = ["ols-weights"]


def lanes_of(estimator):
    """For each argument, a fit as a function of X, y and a lane's value, and that value's type."""
    kind = np.int32 if isinstance(estimator.settings[0], int) else np.float32
    if estimator.has_setting:
        yield "setting", estimator, (), kind
    if estimator.takes_y:
        yield "y", lambda X, _, y: estimator(X, y), (N,), np.float32
    if estimator in REGRESSIONS:
        yield "weights", lambda X, y, w: estimator(X, y, weights=w), (N,), np.float32
    if estimator.name in ("lasso", "glm"):
        yield "penalties", lambda X, y, v: estimator(X, y, penalty_weights=v), (P,), np.float32


def logistic(X, y, **options):
    return jaxreg.glm(X, y, 0.1, family="binomial", **options)


SWEEPS = {f"{e.name}-{name}": sweep for e in ALL for name, *sweep in lanes_of(e)} | {
    "logistic-y": (lambda X, _, y: logistic(X, y), (N,), np.float32),
    "logistic-weights": (lambda X, y, w: logistic(X, y, weights=w), (N,), np.float32),
    "logistic-penalties": (lambda X, y, v: logistic(X, y, penalty_weights=v), (P,), np.float32),
    "default_cv-y": (lambda X, _, y: jaxreg.lasso_cv(jax.random.key(0), X, y), (N,), np.float32),
    "wide_gas_pca-lam": (lambda X, _, lam: jaxreg.gas_pca(X.T, 2, lam), (), np.float32),
    "wide_cardinality-count": (lambda X, _, k: jaxreg.cardinality_pca(X.T, 2, k), (), np.int32),
    "nest": (
        lambda X, _, W: jax.vmap(lambda y: jaxreg.lasso(X, y, 0.1, weights=W[0]))(W[1:]),
        (4, N),
        np.float32,
    ),
}


COMMON_SWEEPS = [
    *("lasso-setting", "lasso-y", "lasso-penalties", "adaptive_lasso-setting", "nest"),
    *("lasso_path-weights", "ols-weights", "ols-y"),
    *(name for name in SWEEPS if name.startswith(("logistic", "default", "wide"))),
]


def traced_sweep(name, sharding=None):
    fit, shape, kind = SWEEPS[name]
    types = [((N, P), np.float32), ((N,), np.float32), ((N_LANES, *shape), kind)]
    arguments = [jax.ShapeDtypeStruct(*type_, sharding=sharding) for type_ in types]
    return jax.jit(jax.vmap(fit, (None, None, 0))).trace(*arguments)


def scratch_bytes(name, sharding=None):
    return traced_sweep(name, sharding).lower().compile().memory_analysis().temp_size_in_bytes


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[] if n in QUICK else pytest.mark.slow) for n in COMMON_SWEEPS]
)
def test_a_thousand_lanes_need_under_two_gigabytes(name, float32):
    assert scratch_bytes(name) < 2e9  # A copy of X for each lane would take 16.


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in SWEEPS if name not in COMMON_SWEEPS])
def test_no_other_sweep_makes_an_array_of_a_gigabyte(name, float32):
    assert largest_array(traced_sweep(name).jaxpr.jaxpr, "cpu") < 1e9


@pytest.mark.slow
def test_groups_change_neither_answers_nor_derivatives(monkeypatch):
    weights = np.random.default_rng(0).random((2, 5, len(BASE_Y)))
    weights[1, 2, 0] = -1

    def sweep():
        def fit(w):
            return jaxreg.ridge(BASE_X, BASE_Y, 1.0, weights=w).coef

        nest = jax.vmap(jax.vmap(fit))
        return jax.jit(lambda w: (nest(w), jax.grad(lambda w: nest(w).sum())(w)))(weights)

    expected, sizes = sweep(), []
    in_groups = sweeps.map_in_groups
    monkeypatch.setattr(sweeps, "_CPU_BYTES", 2 * BASE_X.nbytes)
    monkeypatch.setattr(sweeps, "map_in_groups", lambda *a: sizes.append(a[2]) or in_groups(*a))
    with jax.numpy_rank_promotion("warn"):  # JAX keys its caches on this setting.
        found = sweep()
    assert 2 in sizes
    for ours, theirs in zip(found, expected, strict=True):
        assert_allclose(ours, theirs, rtol=1e-9)
    assert np.isnan(found[0]).any(axis=2).sum() == 1
