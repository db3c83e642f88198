"""Implicit derivatives of the lasso family."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxreg
from tests.problems import BASE_X, BASE_Y, WIDE_X, WIDE_Y, assert_derivative_matches_differences

ROW_WEIGHTS = np.random.default_rng(0).uniform(0.5, 2, 50)


def parameters(fit):
    return jnp.concatenate([fit.coef.ravel(), fit.intercept.ravel(), fit.lam.ravel()])


@pytest.mark.slow
def test_a_vmapped_wide_lasso_in_everything():
    def fit(X, y, w, v, lams):
        sweep = jax.vmap(lambda lam: jaxreg.lasso(X, y, lam, weights=w, penalty_weights=v))
        return parameters(sweep(lams))

    assert_derivative_matches_differences(
        fit, WIDE_X, WIDE_Y, ROW_WEIGHTS[:20], ROW_WEIGHTS, [0.3, 0.02]
    )


@pytest.mark.slow
def test_an_elastic_net_with_more_non_zeros_than_rows():
    assert_derivative_matches_differences(
        lambda X, y, lam, a: parameters(jaxreg.elastic_net(X, y, lam, a, standardize=True)),
        *(WIDE_X, WIDE_Y, 0.1, 0.1),
    )


@pytest.mark.slow
def test_the_adaptive_lasso_through_its_pilot():
    assert_derivative_matches_differences(
        lambda X, y, lam, gamma: parameters(jaxreg.adaptive_lasso(X, y, lam, gamma=gamma)),
        *(BASE_X, BASE_Y, 0.1, 1.5),
    )


@pytest.mark.parametrize(
    ("estimator", "setting"),
    [(jaxreg.lasso, 0.1), pytest.param(jaxreg.lasso_constrained, 4.0, marks=pytest.mark.slow)],
)
def test_first_and_second_derivatives(estimator, setting):
    def value_and_gradients(X, w, setting):
        def loss(X, w, setting):
            return (parameters(estimator(X, BASE_Y, setting, weights=w)) ** 2).sum()

        value, gradients = jax.value_and_grad(loss, argnums=(0, 1, 2))(X, w, setting)
        return jnp.concatenate([x.ravel() for x in (value, *gradients)])

    assert_derivative_matches_differences(value_and_gradients, BASE_X, ROW_WEIGHTS, setting)


def test_the_slope_in_lam_has_its_closed_form():
    X, y = WIDE_X - WIDE_X.mean(0), WIDE_Y - WIDE_Y.mean()
    coef, slope = jax.jvp(lambda lam: jaxreg.lasso(X, y, lam).coef, (0.02,), (1.0,))
    active = np.flatnonzero(coef)
    expected = np.zeros(50)
    expected[active] = -20 * np.linalg.solve(X[:, active].T @ X[:, active], np.sign(coef[active]))
    assert_allclose(slope, expected, rtol=1e-9)
    assert slope[0] == pytest.approx(-3.3816, abs=6e-5)


def test_gradients_at_the_edges():
    @jax.jit
    def gradients(X, lam, w, v):
        def total(X, lam, w, v):
            return jaxreg.lasso(X, BASE_Y, lam, weights=w, penalty_weights=v).coef.sum()

        return jax.grad(total, argnums=(0, 1, 2, 3))(X, lam, w, v)

    w, v = 1.0 * (np.arange(50) < 30), np.array([0, 1, np.inf, 1, 1])
    assert all(np.isfinite(g).all() and g.any() for g in gradients(BASE_X, 0.1, w, v))
    assert not any(g.any() for g in gradients(BASE_X, 100.0, w, np.ones(5)))
    for X, lam in ((BASE_X, -1.0), (BASE_X * [np.nan, 1, 1, 1, 1], 0.1)):
        assert all(np.isnan(g).all() for g in gradients(X, lam, w, v))
