import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxreg
from jaxreg import kernels, objectives
from tests import reference
from tests.problems import BASE_X as X
from tests.problems import BASE_Y as Y
from tests.problems import assert_derivative_matches_differences

WEIGHTS = np.random.default_rng(2).uniform(0.5, 2, 50)
COV = np.cov(X.T, bias=True)
A, B = np.linalg.qr(X[:5, :2])[0], X[5:10, :2]


def descend(loss, step, l1):
    """Proximal gradient descent on a loss of `coef` and `intercept`."""
    optimiser = optax.chain(
        optax.sgd(step), objectives.proximal_l1(step, {"coef": l1, "intercept": 0.0})
    )

    def advance(_, carry):
        params, state = carry
        updates, state = optimiser.update(jax.grad(lambda p: loss(**p))(params), state, params)
        return optax.apply_updates(params, updates), state

    start = {"coef": jnp.ones(5), "intercept": jnp.zeros(())}
    return jax.lax.fori_loop(0, 500, advance, (start, optimiser.init(start)))[0]


def assert_reaches(params, fit):
    assert_allclose(params["coef"], fit.coef, rtol=1e-8, atol=0)
    assert_allclose(params["intercept"], fit.intercept, rtol=1e-8)


@pytest.mark.parametrize("lam", [0.0, 5.0])
def test_optax_reaches_least_squares_and_ridge(lam):
    def loss(coef, intercept):
        return objectives.ridge(coef, intercept, X, Y, lam, weights=WEIGHTS)

    fit = jaxreg.ridge(X, Y, lam, weights=WEIGHTS) if lam else jaxreg.ols(X, Y, weights=WEIGHTS)
    assert_reaches(descend(loss, 0.004, 0.0), fit)


@pytest.mark.parametrize(
    ("l1_ratio", "penalty_weights"),
    [(1.0, np.ones(5)), (0.5, np.ones(5)), (1.0, np.array([0, 1, 1, 2, np.inf]))],
)
def test_optax_reaches_the_lasso_family_with_exact_zeros(l1_ratio, penalty_weights):
    def smooth(coef, intercept):
        l2 = 0.6 * (1 - l1_ratio)
        return objectives.elastic_net(coef, intercept, X, Y, l2, 0.0, weights=WEIGHTS)

    options = {"weights": WEIGHTS, "penalty_weights": penalty_weights}
    fit = jaxreg.elastic_net(X, Y, 0.6, l1_ratio, **options)
    assert 0 < np.count_nonzero(fit.coef) < 5
    assert_reaches(descend(smooth, 0.4, 0.6 * l1_ratio * penalty_weights), fit)


@pytest.mark.parametrize(
    ("estimator", "project", "radius"),
    [
        (jaxreg.ridge_constrained, optax.projections.projection_l2_ball, 2.0),
        (jaxreg.lasso_constrained, optax.projections.projection_l1_ball, 4.0),
    ],
)
def test_projected_descent_reaches_the_constrained_forms(estimator, project, radius):
    def advance(_, params):
        slopes = jax.grad(lambda p: objectives.ridge(**p, X=X, y=Y, lam=0.0))(params)
        params = optax.apply_updates(params, jax.tree.map(lambda slope: -0.004 * slope, slopes))
        return params | {"coef": project(params["coef"], radius)}

    with jax.numpy_dtype_promotion("standard"):  # optax's projections mix integers and floats.
        start = {"coef": jnp.ones(5), "intercept": jnp.zeros(())}
        params = jax.lax.fori_loop(0, 500, advance, start)
    assert_reaches(params, estimator(X, Y, 4.0))


@pytest.mark.parametrize("spec", reference.files("ridge", "elastic_net", "lasso")[::4])
def test_regression_values_match_r(spec):
    X, y = reference.design(spec)
    for case in spec["cases"]:
        answer, lam = case["answer"], case["params"]["lambda"]
        if spec["method"] == "ridge":
            value = objectives.ridge(answer["coef"], answer["intercept"], X, y, lam)
        else:
            point = reference.dense(answer["coef"]), answer["intercept"]
            value = objectives.elastic_net(*point, X, y, lam, case["params"]["alpha"])
        assert_allclose(value, answer["objective_value"], rtol=1e-9)


@pytest.mark.parametrize("spec", reference.files("graphical_lasso", "sparse_pca")[-3:])
def test_matrix_values_match_r(spec):
    cov = reference.covariance(spec)
    for case in spec["cases"]:
        answer, params = case["answer"], case["params"]
        if spec["method"] == "sparse_pca":
            point = answer["A"], answer["B"]
            value = objectives.spca(*point, cov, params["lambda1"], ridge=params["lambda2"])
        else:
            precision, diagonal = reference.dense(answer["precision"]), params["penalize_diagonal"]
            value = objectives.glasso(precision, cov, params["rho"], penalize_diagonal=diagonal)
        assert_allclose(value, answer["objective_value"], rtol=1e-9)


def test_lasso_value_slope_at_zero_and_excluded_columns():
    coef, weights = np.array([2.0, -1, 0, 0, 0]), np.array([1, 3, 1, np.inf, 0])
    residual = Y - 0.5 - X @ coef
    both = jax.jit(
        jax.value_and_grad(
            lambda coef, lam: objectives.lasso(coef, 0.5, X, Y, lam, penalty_weights=weights),
            (0, 1),
        )
    )
    value, (in_coef, in_lam) = both(coef, 0.1)
    assert_allclose([value, in_lam], [residual @ residual / 100 + 0.5, 5])
    assert_allclose(in_coef, -residual @ X / 50 + [0.1, -0.3, 0, 0, 0])
    assert both(coef + 1, 0.0)[0] == np.inf
    assert all(np.isnan(leaf).all() for leaf in jax.tree.leaves(both(coef, -1.0)))


def test_glasso_is_stationary_at_the_closed_form_and_infinite_outside_its_domain():
    cov, fitted = np.array([[1, 0.5], [0.5, 1]]), np.array([[1, 0.4], [0.4, 1]])
    both = jax.jit(
        jax.value_and_grad(lambda x: objectives.glasso(x, cov, 0.1, penalize_diagonal=False))
    )
    value, slope = both(np.linalg.inv(fitted))
    assert_allclose(value, np.log(0.84) + 2)
    assert_allclose(slope, 0, atol=1e-14)
    assert both(-np.eye(2))[0] == np.inf


def test_spca_is_the_reconstruction_error():
    centred = X - X.mean(0)
    error = ((centred - centred @ B @ A.T) ** 2).sum() / 50
    expected = error + np.abs(B).sum(axis=0) @ [0.1, 0.2] + 0.3 * (B**2).sum()
    assert_allclose(objectives.spca(A, B, COV, [0.1, 0.2], ridge=0.3), expected)
    assert_derivative_matches_differences(objectives.spca, A, B, COV, 0.1, symmetric=(2,))


def test_gas_pca_takes_a_kernel_or_its_matrices():
    kernel = kernels.factor(X, 2)
    matrices, weights = np.asarray(kernel.dense()), 1 / np.abs(A)
    expected = np.einsum("ik,kij,jk", A - B, matrices, A - B)
    expected += (weights * np.abs(B)).sum(axis=0) @ [0.1, 0.2]
    for given in (kernel, matrices):
        value = objectives.gas_pca(A, B, given, [0.1, 0.2], penalty_weights=weights)
        assert_allclose(value, expected)


def test_proximal_step_takes_a_prefix_a_schedule_and_float32():
    params = {"layer": [jnp.array([1.0, -0.3], jnp.float32), jnp.float32(-2)], "bias": jnp.ones(1)}
    step = objectives.proximal_l1(
        lambda count: 0.25 * count.astype(float), {"layer": 2.0, "bias": 0}
    )
    state, still = step.init(params), jax.tree.map(jnp.zeros_like, params)
    for _ in range(2):
        updates, state = jax.jit(step.update)(still, state, params)
        params = optax.apply_updates(params, updates)
    assert_array_equal(np.hstack(jax.tree.leaves(params)), [1, 0.5, 0, -1.5])
    assert updates["layer"][0].dtype == np.float32


def test_bad_arguments_are_named():
    for message, call in {
        "coef must have shape": lambda: objectives.lasso(np.ones(4), 0, X, Y, 0.1),
        "one-dimensional": lambda: objectives.ridge(np.ones(5), 0, X, Y[:, None], 0.1),
        "l1_ratio must be": lambda: objectives.elastic_net(np.ones(5), 0, X, Y, 0.1, 2),
        "B must have shape": lambda: objectives.spca(A, B.T, COV, 0.1),
        "lam must be non-negative": lambda: objectives.proximal_l1(0.1, {"a": -1.0}),
        "needs the parameters": lambda: objectives.proximal_l1(0.1, 1.0).update(Y, None),
    }.items():
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.slow
def test_importing_jaxreg_gives_the_objectives_without_loading_optax():
    program = "import sys, jaxreg; jaxreg.objectives.lasso; assert 'optax' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("code", [np.nan, np.inf, 1e200])
def test_a_deleted_row_changes_neither_value_nor_gradient(code):
    kept, coef = np.arange(50) != 3, X[0]
    spoiled = np.where(kept[:, None], X, code), np.where(kept, Y, code)
    value, slope = jax.value_and_grad(objectives.ridge)(coef, 0.0, *spoiled, 0.0, weights=kept)
    residual = Y[kept] - X[kept] @ coef
    assert_allclose(value, residual @ residual)
    assert_allclose(slope, -2 * residual @ X[kept])


def test_the_graphs_objective_takes_moments_and_an_infinite_penalty():
    forbidden = np.where(np.eye(5), 0, np.inf)
    assert_allclose(
        objectives.glasso(np.eye(5), jaxreg.Moments(cov=COV, n=50), forbidden), COV.trace()
    )
    assert objectives.glasso(np.linalg.inv(COV), COV, forbidden) == np.inf
