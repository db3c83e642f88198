"""A sparse X gives the answers of its dense copy, and is never made dense."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import jaxreg
from tests.glm.problems import GROUPS, WEIGHTS, Objective, X, Y
from tests.optimality import subgradient_gap

# A full column far from zero, an empty one, and three with many zeros.
DENSE = np.c_[X[:, 0] + 100, np.where(abs(X[:, 1:3]) > 0.6, X[:, 1:3], 0), 0 * X[:, 3], X[:, 4] > 1]
LAMS = [0.2, 0.05, 0.01]


@pytest.mark.slow
def test_every_format_gives_the_dense_answer():
    options = {"family": "binomial", "standardize": True, "weights": WEIGHTS}
    expected = jaxreg.glm_path(DENSE, Y["binomial"], LAMS, **options)
    halves = sparse.coo_array(DENSE / 2)
    repeated = sparse.coo_array((np.tile(halves.data, 2), np.tile(halves.coords, 2)), DENSE.shape)
    for matrix in (sparse.csc_array(DENSE), sparse.csr_matrix(DENSE), repeated):
        path = jaxreg.glm_path(matrix, Y["binomial"], LAMS, **options)
        assert_allclose(path.coef, expected.coef, atol=1e-6)
        assert_allclose(path.predict(matrix), expected.predict(DENSE), atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"family": "multinomial", "groups": GROUPS, "l1_ratio": 0.8},
        {"family": "gaussian", "intercept": False, "lower": 0.0},
    ],
    ids=["multinomial", "gaussian"],
)
def test_a_jitted_function_may_close_over_it(options):
    matrix, y = sparse.csr_array(DENSE), Y[options["family"]]
    path = jax.jit(lambda y: jaxreg.glm_path(matrix, y, LAMS, **options))(y)
    assert path.info.ok.all()
    assert Objective(DENSE, y, **options).worst_violation(path) < 1e-6


@pytest.mark.slow
def test_cross_validation_equals_that_of_the_dense_copy():
    options = {"family": "binomial", "standardize": True, "folds": np.arange(50) % 5}
    found, expected = (
        jaxreg.glm_cv(None, table, Y["binomial"], 0.3 * 0.7 ** np.arange(12), **options)
        for table in (sparse.csr_array(DENSE), DENSE)
    )
    assert_allclose(found.fold_loss, expected.fold_loss, atol=1e-6)


@pytest.mark.slow
def test_a_path_that_outgrows_the_smaller_working_set():
    rng = np.random.default_rng(0)
    matrix = sparse.random(4200, 4200, 0.002, "csr", random_state=rng)
    y = rng.standard_normal(4200)
    lams = np.asarray(jaxreg.glm_lams(matrix, y, n_lams=16, min_ratio=0.1))
    path = jax.device_get(jaxreg.glm_path(matrix, y, lams))
    assert path.df[7] < 500 < 1050 < path.df[-1]
    gradient = matrix.T @ (y[:, None] - matrix @ path.coef.T - path.intercept) / 4200
    for fit, descent in zip(map(path.__getitem__, range(16)), gradient.T, strict=True):
        assert subgradient_gap(descent, fit.coef, fit.lam) < 1e-8 * lams[0]


@pytest.mark.slow
def test_twin_columns_get_accurate_coefficients_at_a_loose_tolerance():
    rng = np.random.default_rng(3)
    table = rng.standard_normal((600, 200)) * (rng.random((600, 200)) < 0.1)
    table[:, 1] = table[:, 0] * (1 + 1e-3 * rng.standard_normal(600))
    y = table @ rng.standard_normal(200) + 1e-3 * rng.standard_normal(600)
    lams = np.geomspace(0.3, 1e-5, 24)
    path = jaxreg.glm_path(sparse.csc_array(table), y, lams, tol=1e-6)
    assert_allclose(path.coef, jaxreg.lasso_path(table, y, lams).coef, atol=1e-4)


@pytest.mark.slow
def test_memory_follows_the_stored_entries():
    n, p, rng = 20_000, 200_000, np.random.default_rng(0)
    places = rng.integers(0, n, 2 * p), np.repeat(np.arange(p), 2)
    matrix = sparse.coo_array((np.ones(2 * p), places), (n, p))
    fit = jax.jit(lambda y: jaxreg.glm(matrix, y, 0.01, family="binomial", standardize=True))
    memory = fit.lower(np.ones(n)).compile().memory_analysis()
    assert 0 < memory.temp_size_in_bytes < 100 * 8 * matrix.nnz
