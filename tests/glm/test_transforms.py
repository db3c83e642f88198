"""Derivatives against finite differences, and vmap against plain calls."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import jaxreg
from tests.glm.problems import GROUPS, OFFSET, WEIGHTS, X, Y
from tests.problems import assert_derivative_matches_differences

slow = pytest.mark.slow
TIGHT = {"tol": 1e-13}


def estimates(fit):
    return jnp.concatenate([leaf.ravel() for leaf in (fit.coef, fit.intercept, fit.deviance)])


def test_derivatives_in_the_data_the_weights_and_the_penalties():
    def fit(X, y, lam, l1_ratio, weights, offset, penalty_weights, upper):
        options = {"weights": weights, "offset": offset, "penalty_weights": penalty_weights}
        options |= {"l1_ratio": l1_ratio, "upper": upper, "standardize": True}
        return estimates(jaxreg.glm(X, y, lam, family="poisson", **options, **TIGHT))

    arguments = X, Y["poisson"] + 0.5, 0.1, 0.8, WEIGHTS + 1, OFFSET, np.ones(5), 0.1
    assert_derivative_matches_differences(fit, *arguments)


@slow
def test_derivatives_of_a_grouped_multinomial_path_on_its_default_grid():
    def path(X):
        fits = jaxreg.glm_path(X, Y["multinomial"], family="multinomial", groups=GROUPS, **TIGHT)
        return estimates(fits[10::30])

    assert_derivative_matches_differences(path, X)


@slow
def test_derivatives_in_a_parameter_of_the_loss_and_with_sparse_x():
    matrix = sparse.csr_array(np.where(abs(X) > 0.5, X, 0))

    def fit(width, weights):
        def loss(eta, y):
            return jnp.sqrt(width + (eta - y) ** 2)

        options = {"family": loss, "weights": weights, "standardize": True}
        return estimates(jaxreg.glm(matrix, Y["gaussian"], 0.05, **options, **TIGHT))

    assert_derivative_matches_differences(fit, 0.5, WEIGHTS + 1)


@slow
def test_second_derivatives_and_those_of_the_cross_validated_loss():
    def test_loss(lam):
        cv = jaxreg.glm_cv(None, X, Y["binomial"], lam[None], family="binomial", **TIGHT)
        return cv.fold_loss.mean() ** 2 + cv.fit.deviance

    assert_derivative_matches_differences(jax.grad(test_loss), 0.05)


@slow
def test_a_vmap_over_the_penalty_is_one_path():
    lams, options = np.array([0.05, 0.2, 0.01]), {"family": "binomial", "standardize": True}
    fits = jax.vmap(lambda lam: jaxreg.glm(X, Y["binomial"], lam, **options))(lams)
    path = jaxreg.glm_path(X, Y["binomial"], lams, **options)
    assert_allclose(fits.coef, path.coef, atol=1e-12)  # Separate fits would differ by about tol.


@slow
def test_the_lanes_of_an_accelerator_equal_plain_calls(accelerator_route):
    lams, options = [0.2, 0.05, 0.0], {"family": "binomial", "standardize": True}
    ys = np.array([Y["binomial"], Y["binomial"][::-1]])
    paths = jax.vmap(lambda y: jaxreg.glm_path(X, y, lams, **options))(ys)
    assert paths.info.ok.all()
    assert_allclose(paths.coef[1], jaxreg.glm_path(X, ys[1], lams, **options).coef, atol=1e-7)
