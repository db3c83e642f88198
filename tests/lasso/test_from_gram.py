"""The homotopy and the refinement of its answers, on inputs that break naive versions."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import enet_path

import jaxreg
from jaxreg._data.gram import Gram
from jaxreg._l1.active_set import ActiveSet, Refined
from jaxreg._l1.certificate import ByConditions
from jaxreg._l1.problem import Solution, make_problem
from tests.optimality import gram_violation
from tests.problems import BASE_X, BASE_Y, assert_derivative_matches_differences

P, COUNT = 30, 60
GRID = np.geomspace(1, 1e-4, 20)


@jax.jit
@jax.vmap
def paths(gram, target, lams, weights):
    return jaxreg.gram_lasso_path(gram, target, lams, penalty_weights=weights)


def from_data(X, y):
    return X.mT @ X / X.shape[1], np.einsum("bnp,bn->bp", X, y) / X.shape[1], np.ones((COUNT, P))


def conditioned(rng, condition):
    basis = np.linalg.qr(rng.standard_normal((COUNT, P, P)))[0]
    gram = (basis * np.geomspace(1, 1 / condition, P)) @ basis.mT
    truth = rng.standard_normal((COUNT, P))
    return gram, np.einsum("bij,bj->bi", gram, truth), 1 / np.abs(truth)


def awkward(kind):
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((COUNT, 120, P)), rng.standard_normal((COUNT, 120))
    twins = np.tile(X[:, :, : P // 2], 2)
    name, _, size = kind.partition(" ")
    levels = np.eye(5)[rng.integers(0, 5, (COUNT, 120, P // 5))].reshape(X.shape)
    repeats = rng.integers(0, 25, 25)
    return {
        "condition": lambda: conditioned(rng, float(size)),
        "singular": lambda: from_data(X[:, repeats], y[:, repeats]),
        "twins": lambda: from_data(twins + float(size) * rng.standard_normal(X.shape), y),
        "binary": lambda: from_data(1.0 * (X[:, :20] > 0.8), 1.0 * (y[:, :20] > -0.5)),
        "ties": lambda: from_data(np.tile(np.eye(P), (COUNT, 1, 1)), np.ceil(y[:, :P]) + 0.5),
        "one-hot": lambda: from_data(levels - levels.mean(1, keepdims=True), y),
        "scales": lambda: from_data(X * np.geomspace(1e-4, 1e4, P), y),
    }[name]()


def solve_and_check(kind, bound):
    gram, target, weights = awkward(kind)
    lams = np.abs(target / weights).max(1, keepdims=True) * GRID
    fits = paths(gram, target, lams, weights)
    assert fits.info.ok.all()
    for problem in zip(gram, target, np.asarray(fits.coef), lams, weights, strict=True):
        assert gram_violation(*problem) < bound


KINDS = ["condition 1e2", "condition 1e6", "singular", "twins 0", "binary", "ties", "one-hot"]
KINDS += ["scales", "condition 1e14", *(f"twins 1e-{power}" for power in (4, 6, 7, 8, 9, 10))]


@pytest.mark.parametrize("kind", KINDS)
def test_degenerate_problems_are_solved(kind):
    solve_and_check(kind, 1e-7)


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS[:8])
def test_float32_solves_them_too(kind, float32):
    solve_and_check(kind, 2e-4)


@pytest.mark.slow
def test_the_accelerator_route_agrees(accelerator_route):
    solve_and_check("singular", 1e-7)


@jax.jit
def refined_from_zero(gram, target, lam, weights):
    problem, zero = make_problem(Gram(matrix=gram), target, weights), 0 * target
    nothing = Refined(Solution(coef=zero, error=lam + np.inf, n_iter=np.int32(0)), lam)
    return (
        ActiveSet(problem, ByConditions(), None, None, 1e-8)
        .refine(nothing, zero, 700)
        .solution.coef
    )


@pytest.mark.parametrize("kind", ["singular", "condition 1e6", "twins 0"])
def test_the_active_set_method_needs_no_help_from_the_homotopy(kind):
    gram, target, weights = (x[0] for x in awkward(kind))
    lams = np.abs(target / weights).max() * GRID
    coef = np.array([refined_from_zero(gram, target, lam, weights) for lam in lams])
    assert gram_violation(gram, target, coef, lams, weights) < 1e-7


@pytest.mark.parametrize("l1_ratio", [1.0, 0.3])
def test_the_default_path_is_that_of_scikit_learn(l1_ratio):
    path = jaxreg.gram_lasso_path(BASE_X.T @ BASE_X / 50, BASE_Y @ BASE_X / 50, l1_ratio=l1_ratio)
    lams, coef, _ = enet_path(BASE_X, BASE_Y, l1_ratio=l1_ratio, tol=1e-14)
    assert_allclose(path.lam, lams)
    assert_allclose(path.coef, coef.T, atol=1e-6)
    assert_array_equal(np.asarray(path.n_nonzero)[1:], np.count_nonzero(coef, axis=0)[1:])


def test_the_default_grid_starts_where_the_first_penalised_variable_enters():
    gram, target, v = BASE_X.T @ BASE_X / 50, BASE_Y @ BASE_X / 50, np.array([0, np.inf, 1, 1, 2])
    path = jax.device_get(jaxreg.gram_lasso_path(gram, target, penalty_weights=v))
    after_the_free = target - gram[0] * target[0] / gram[0, 0]
    assert path.lam[0] == pytest.approx(np.abs(after_the_free[1:] / v[1:]).max())
    assert_array_equal(path.n_nonzero[:2], [1, 2])


def test_running_out_of_knots_warns_and_keeps_the_last_one():
    with pytest.warns(jaxreg.ConvergenceWarning, match="max_iter"):
        fit = jaxreg.gram_lasso(np.eye(3), [3.0, 2.0, 1.0], 0.1, max_iter=1)
    np.testing.assert_allclose(fit.coef, [1, 0, 0])


def test_a_matrix_that_is_no_gram_matrix_is_refused():
    indefinite = np.array([[1, 2, 0], [2, 1, 0], [0, 0, 1.0]])
    with pytest.raises(np.linalg.LinAlgError, match="positive semidefinite"):
        jaxreg.gram_lasso(indefinite, np.ones(3), 0.1)
    with pytest.raises(ValueError, match="gram must be finite and symmetric"):
        jaxreg.gram_lasso(np.triu(indefinite), np.ones(3), 0.1)


def test_an_unbounded_problem_is_not_called_solved():
    with pytest.warns(jaxreg.ConvergenceWarning):
        jaxreg.gram_lasso(np.diag([1.0, 0.0, 1.0]), np.ones(3), 0.1)


def test_derivatives():
    gram, target, weights = (x[0] for x in awkward("condition 1e2"))
    assert_derivative_matches_differences(
        lambda G, c, lam, v: jaxreg.gram_lasso(G, c, lam, penalty_weights=v).coef,
        *(gram, target, 0.02, weights),
        symmetric=(0,),
    )


def test_eight_variables_in_float64_compile():
    """This size can abort an optimising compiler: see `apply_pivots`."""
    X = np.random.default_rng(0).standard_normal((30, 8))
    gram, target, lam = X.T @ X / 30, X.T @ X.sum(axis=1) / 30, 1e-3
    fit = jax.jit(jaxreg.gram_lasso)(gram, target, lam)
    # So small a penalty leaves every coefficient near 1, and the signs give the exact answer.
    np.testing.assert_allclose(fit.coef, np.linalg.solve(gram, target - lam), rtol=1e-10)
