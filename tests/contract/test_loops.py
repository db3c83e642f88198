"""First and second derivatives survive every loop of the library, and a user's own loops too."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxreg
from tests.contract.estimators import ALL, each
from tests.problems import BASE_X, BASE_Y

KEY = jax.random.key(0)
TILT = np.random.default_rng(3).standard_normal(BASE_X.shape)
slow = pytest.mark.slow


def assert_derivatives_match_differences(function, at, second=True):
    """Reverse mode is what a loop can spoil, and reverse over reverse most of all."""
    slope = jax.jit(jax.value_and_grad(function))
    (below, slope_below), (_, first), (above, slope_above) = (
        slope(at + h) for h in (-1e-5, 0, 1e-5)
    )
    assert_allclose(first, (above - below) / 2e-5, rtol=1e-3)
    if second:
        found = jax.jit(jax.grad(jax.grad(function)))(at)
        assert abs(found) > 1e-6
        assert_allclose(found, (slope_above - slope_below) / 2e-5, rtol=1e-3)


def error_of_net(lam):
    def error(train, test=(BASE_X, BASE_Y)):
        return (jaxreg.elastic_net(*train, lam, 0.5).predict(test[0]) - test[1]) ** 2

    return error


DATA = (BASE_X[:48], BASE_Y[:48])
LOOPS = {
    "lasso_cv": lambda lam: jaxreg.lasso_cv(None, *DATA, lam[None], n_folds=3).fold_mse,
    "lasso_cv's grids": lambda a: jaxreg.lasso_cv(None, *DATA, l1_ratio=a, n_folds=3).scores[40],
    "glm_cv": lambda lam: (
        jaxreg.glm_cv(None, DATA[0], DATA[1] > 1, lam[None] / 9, family="binomial").scores
    ),
    "bootstrap": lambda lam: jaxreg.bootstrap(KEY, error_of_net(lam), DATA, 3, batch_size=1),
    "bootstrap in groups": lambda lam: jaxreg.bootstrap(
        KEY, error_of_net(lam), DATA, 5, batch_size=2
    ),
    "bootstrap on devices": lambda lam: jaxreg.bootstrap(
        KEY, error_of_net(lam), DATA, 3, batch_size=1, devices=jax.devices()
    ),
    "replicate": lambda lam: jaxreg.replicate(
        KEY,
        lambda key: error_of_net(lam)((DATA[0], DATA[1] + jax.random.normal(key, (48,)))),
        3,
        batch_size=2,
    ),
    "cross_validate": lambda lam: jaxreg.cross_validate(
        None, error_of_net(lam), DATA, 3, batch_size=1
    ),
    "cross_predict": lambda lam: jaxreg.cross_predict(
        None, error_of_net(lam), DATA, 3, batch_size=2
    ),
}


@slow
@pytest.mark.parametrize("name", LOOPS)
def test_the_librarys_loops(name):
    assert_derivatives_match_differences(lambda x: LOOPS[name](jnp.asarray(x)).mean(), 0.2)


SECOND_ORDER = ("ols", "ridge", "lasso", "elastic_net", "glm", "gram_lasso", "adaptive")


# These two add no derivative rule to those of glm, ols and lasso_test.
@each([e for e in ALL if e.differentiable], without=["glm_inference", "edge_test"], quick=["ridge"])
def test_each_estimator_inside_a_loop(estimator):
    def answer(tilt):
        def fit(scale):
            return (estimator.value(estimator(BASE_X + scale * tilt * TILT, BASE_Y)) ** 4).sum()

        return jax.lax.map(fit, jnp.array([1.0, -0.5])).sum()

    assert_derivatives_match_differences(answer, 0.1, estimator.name.startswith(SECOND_ORDER))


@slow
def test_batch_size_bounds_the_memory_of_a_first_derivative():
    table = np.random.default_rng(0).standard_normal((2000, 21))

    def scratch(batch_size, n_replicates=64):
        def error(lam):
            def fit(rows):
                return (jaxreg.lasso(rows[:, 1:], rows[:, 0], lam).coef ** 2).sum()

            return jaxreg.bootstrap(KEY, fit, table, n_replicates, batch_size=batch_size).mean()

        return jax.jit(jax.grad(error)).lower(0.01).compile().memory_analysis().temp_size_in_bytes

    assert scratch(2) < scratch(64) / 8
