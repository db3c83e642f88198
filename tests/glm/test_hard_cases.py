"""Tables on which a GLM solver is easily wrong, with answers from elsewhere."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.datasets import load_wine
from sklearn.linear_model import Lasso

import jaxreg
from jaxreg import Status
from jaxreg._prox import newton
from tests.glm.problems import Objective, X, Y
from tests.problems import no_compilation

BINOMIAL = {"family": "binomial"}
# Logistic tables, y last, on which a few power steps miss the Hessian's largest eigenvalue.
RUNAWAY = np.load(Path(__file__).parent / "cases" / "runaway.npz")["tables"]


@pytest.mark.parametrize("table", RUNAWAY, ids=range(len(RUNAWAY)))
def test_a_path_survives_a_step_bound_that_is_too_long(table):
    path = jax.device_get(jaxreg.glm_path(table[:, :-1], table[:, -1], **BINOMIAL))
    objective = Objective(table[:, :-1], table[:, -1], **BINOMIAL)
    assert objective.worst_violation(path) < 2e-8 * path.lam[0]


@pytest.mark.slow
def test_every_step_descends_even_with_no_estimate_of_the_step_bound(monkeypatch):
    monkeypatch.setattr(newton, "_POWER_STEPS", 0)
    table = X[:49] + 3 * X[:49, :1]  # No other test has this shape, so it is compiled afresh.
    fit = jax.jit(
        lambda steps: jaxreg.glm(table, Y["binomial"][:49], 0.01, max_iter=steps, **BINOMIAL)
    )
    fits, objective = (
        [fit(steps) for steps in range(40)],
        Objective(table, Y["binomial"][:49], **BINOMIAL),
    )
    values = [objective(fit.coef, fit.intercept, 0.01) for fit in fits]
    assert (np.diff(values) <= 1e-15).all()
    assert fits[-1].info.ok


@pytest.mark.truth
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "form", [np.asarray, pytest.param(sparse.csc_array, marks=pytest.mark.slow)]
)
@pytest.mark.parametrize("far", [999, 999_999])
def test_a_far_row_on_the_right_side_changes_nothing(far, form, dtype):
    table, y = X.copy(), Y["binomial"].copy()
    table[0, 0], y[0] = far, 1
    fit = jaxreg.glm(form(table.astype(dtype)), y.astype(dtype), 0.0, **BINOMIAL)
    expected = sm.Logit(y[1:], sm.add_constant(X[1:])).fit(disp=False).params
    assert_allclose(
        [fit.intercept, *fit.coef], expected, atol=1e-3 if dtype == np.float32 else 1e-7
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("family", ["binomial", "gaussian"])
def test_dependent_columns_without_a_penalty_give_the_fit_of_least_norm(family, dtype):
    table = np.c_[X[:, :2], np.eye(3)[np.arange(50) % 3] * [1, 2, 5]]
    with pytest.warns(jaxreg.RankWarning, match="minimum-norm"):
        fit = jaxreg.glm(table.astype(dtype), Y[family].astype(dtype), 0.0, family=family)
    link = sm.families.Binomial() if family == "binomial" else sm.families.Gaussian()
    eta = table @ sm.GLM(Y[family], table, link).fit(tol=1e-12).params
    shortest = np.linalg.lstsq(table - table.mean(axis=0), eta - eta.mean(), rcond=1e-10)[0]
    assert fit.info.status == Status.RANK_DEFICIENT
    assert_allclose(fit.coef, shortest, atol=1e-4)
    assert_allclose(fit.linear_predictor(table), eta, atol=1e-4)


@pytest.mark.slow
def test_dependent_sparse_columns_are_reported():
    table = sparse.csr_array(np.c_[X[:, :2], np.eye(3)[np.arange(50) % 3]])
    with pytest.warns(jaxreg.RankWarning, match="one of many"):
        jaxreg.glm(table, Y["binomial"], 0.0, **BINOMIAL)


@pytest.mark.slow
@pytest.mark.truth
def test_raw_wine_is_certified_in_float32(float32):
    assert jaxreg.glm_cv(
        jax.random.key(0), *load_wine(return_X_y=True), family="multinomial"
    ).info.ok


@pytest.mark.slow
def test_a_thousand_classes_need_memory_in_proportion():
    shares = jax.ShapeDtypeStruct((5000, 1000), np.float32)
    fit = jax.jit(lambda X, y: jaxreg.glm(X, y, 0.01, family="multinomial"))
    program = fit.lower(jax.ShapeDtypeStruct((5000, 5), np.float32), shares).compile()
    assert program.memory_analysis().temp_size_in_bytes < 50 * 4 * shares.size


def squared_loss(slip, scale=1.0):
    @jax.custom_jvp
    def loss(eta, y):
        return (eta - y) ** 2 / 2

    loss.defjvp(lambda p, t: ((p[0] - p[1]) ** 2 / 2, (slip * p[0] - p[1]) * t[0]))
    return lambda eta, y: jnp.where(scale > 0, scale * loss(eta, y), 0)


@pytest.mark.slow
def test_a_users_loss_is_known_by_its_derivative_rule_but_not_by_its_numbers():
    y = Y["gaussian"]
    slipped = jaxreg.glm(X, y, 0.1, family=squared_loss(slip=2.0))
    expected = Lasso(0.1, tol=1e-12).fit(X, y).coef_
    assert not np.allclose(slipped.coef, expected, atol=0.1)
    assert_allclose(jaxreg.glm(X, y, 0.1, family=squared_loss(slip=1.0)).coef, expected, atol=1e-6)
    with no_compilation():
        scaled = jaxreg.glm(X, y, 0.25, family=squared_loss(slip=1.0, scale=2.5))
    assert_allclose(scaled.coef, expected, atol=1e-6)
