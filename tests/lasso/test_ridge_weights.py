"""Each column's own factor in the ridge part, in both solvers."""

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jaxreg
from jaxreg import Status, objectives
from jaxreg._l1.uneven_ridge import RowsForUnevenRidge
from tests.glm.problems import GROUPS, Objective, Y
from tests.problems import BASE_X, BASE_Y, assert_derivative_matches_differences
from tests.r_answers import answers, tables

slow = pytest.mark.slow
FACTORS = np.array([0, 2, 0, 0.5, 2])

# Too wide for G to be formed, even if l1_ratio is traced.
_rng = np.random.default_rng(0)
X = _rng.standard_normal((20, 210)) + _rng.standard_normal((20, 1))
y = X[:, :4] @ [2, -1, 1, 1] + _rng.standard_normal(20)
FREE_THREE = np.r_[0, 0, 0, _rng.uniform(0.5, 2, 207)]


@pytest.mark.parametrize(
    ("table", "family"), [("base", "gaussian"), pytest.param("wide", "binomial", marks=slow)]
)
def test_equal_weights_in_both_parts_are_glmnets_penalty_factor(table, family):
    X, y = tables()[table]
    y = y / y.std() if family == "gaussian" else y > np.median(y)
    f = np.r_[0, 2, np.inf, 3, np.full(X.shape[1] - 4, 0.5)]
    f /= np.where(np.isinf(f), 1, f).mean()
    options = {"penalty_weights": f, "ridge_weights": f, "standardize": True}
    fit = jaxreg.glm(X, y, 0.2, family=family, l1_ratio=0.1, **options)
    assert_allclose([fit.intercept, *fit.coef], answers("factors")[table][family], atol=2e-7)


@slow
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_wide_path_with_free_columns_is_certified_and_starts_where_a_variable_enters(dtype):
    @jax.jit
    def fit(X, y, options):
        return jaxreg.lasso_path(X, y, jaxreg.lasso_lams(X, y, n_lams=20, **options), **options)

    for ratio, v in [(0.0, FREE_THREE), (0.1, np.ones(210)), (0.9, FREE_THREE), (0.1, FREE_THREE)]:
        options = {"l1_ratio": ratio, "penalty_weights": v, "ridge_weights": FREE_THREE}
        path = fit(X.astype(dtype), y.astype(dtype), options)
        assert path.info.ok.all()
        violation = Objective(X, y, **options).worst_violation(path)
        assert violation < (1e-9 if dtype == np.float64 else 1e-4)
    assert np.abs(np.asarray(path.coef)[0, 3:]).max() < 100 * np.finfo(dtype).eps
    assert np.asarray(path.df)[1] > 3
    assert np.asarray(path.df).max() > len(X)


@pytest.mark.slow
def test_derivatives_in_the_weights_of_a_wide_ridge_fit_with_free_columns():
    def coef(log_weights, y):
        u = FREE_THREE * jax.numpy.exp(log_weights)
        return jaxreg.elastic_net(X, y, 0.3, 0.0, ridge_weights=u).coef

    assert_derivative_matches_differences(coef, np.zeros(210), y, step=1e-4)


@slow
def test_derivatives_in_the_weights_of_a_logistic_fit():
    def coef(u):
        options = {"family": "binomial", "l1_ratio": 0.3, "ridge_weights": u, "tol": 1e-12}
        return jaxreg.glm(BASE_X, Y["binomial"], 0.05, **options).coef

    assert_derivative_matches_differences(coef, FACTORS + 0.1, step=1e-4)


@slow
@pytest.mark.parametrize("n_active", [10, 100])
def test_the_wide_factorisation_solves_and_bounds_its_least_eigenvalue(n_active):
    Z, share, active = (
        X / np.sqrt((X**2).mean(axis=0)),
        np.full(20, 0.05),
        np.arange(210) < n_active,
    )
    matrix = (Z.T @ Z / 20 + np.diag(FREE_THREE))[active][:, active]
    rows = RowsForUnevenRidge(matrix=jax.numpy.asarray(Z), share=share, max_active=20)

    @jax.jit
    def use(active, shift, rhs):
        block = rows.factorise_on(active, shift)
        return block.solve(rhs), block.least_eigenvalue()

    solved, bound = use(active, FREE_THREE, X[0])
    assert_allclose(solved, np.r_[np.linalg.solve(matrix, X[0, active]), X[0, ~active]])
    least = np.linalg.eigvalsh(matrix / np.sqrt(np.outer(*[np.diag(matrix)] * 2)))[0]
    assert least / 100 < bound <= least


@slow
def test_proximal_newton_meets_the_optimality_conditions_with_groups_and_classes():
    response, options = Y["multinomial"], {"family": "multinomial", "groups": GROUPS}
    options |= {"l1_ratio": 0.3, "penalty_weights": FACTORS, "ridge_weights": FACTORS}
    path = jaxreg.glm_path(BASE_X, response, **options)
    assert path.info.ok.all()
    assert Objective(BASE_X, response, **options).worst_violation(path) < 1e-7
    assert np.abs(np.asarray(path.coef)[0, FACTORS > 0]).max() < 1e-7
    assert np.asarray(path.df)[1] > 2


@slow
def test_cross_validation_fits_each_fold_with_the_weights():
    folds, options = np.arange(50) % 5, {"l1_ratio": 0.2, "ridge_weights": FACTORS}
    cv = jaxreg.lasso_cv(None, BASE_X, BASE_Y, [1.0, 0.01, 0.001], folds=folds, **options)
    path = jaxreg.lasso_path(BASE_X[folds > 0], BASE_Y[folds > 0], cv.lams, **options)
    errors = (path.predict(BASE_X[folds == 0]) - BASE_Y[None, folds == 0]) ** 2
    assert_allclose(cv.fold_mse[0], errors.mean(axis=1))


@slow
def test_columns_that_no_penalty_reaches_can_separate_the_classes_or_be_dependent():
    options = {"family": "binomial", "l1_ratio": 0.0}
    with pytest.raises(np.linalg.LinAlgError, match="no lam helps"):
        jaxreg.glm(BASE_X, BASE_X[:, 0] > 0, 0.1, ridge_weights=FACTORS, **options)
    with pytest.warns(UserWarning, match="rank deficient"):
        fit = jaxreg.glm(
            BASE_X[:, [0, 0, 1, 2, 3]], Y["binomial"], 0.1, ridge_weights=np.zeros(5), **options
        )
    assert fit.info.status == Status.RANK_DEFICIENT
    assert_allclose(fit.coef[0], fit.coef[1])


def test_the_objectives_count_the_weights_and_bar_an_excluded_column():
    coef, u = np.array([1, -2, 0, 0.5, 0]), np.array([0, 2, np.inf, 0.5, 2])
    expected = Objective(BASE_X, BASE_Y, l1_ratio=0.3, ridge_weights=FACTORS)(coef, 1.0, 0.7)
    for objective in (objectives.elastic_net, objectives.glm):
        options = {"l1_ratio": 0.3, "ridge_weights": u}
        assert_allclose(objective(coef, 1.0, BASE_X, BASE_Y, 0.7, **options), expected)
        assert objective(coef + 1, 1.0, BASE_X, BASE_Y, 0.7, **options) == np.inf


def test_bad_weights_are_named():
    with pytest.raises(ValueError, match=r"ridge_weights\[1\] is -2"):
        jaxreg.elastic_net(BASE_X, BASE_Y, 0.1, 0.5, ridge_weights=-FACTORS)
    with pytest.raises(ValueError, match="ridge_weights must be equal within a group"):
        jaxreg.glm(BASE_X, BASE_Y, 0.1, l1_ratio=0.5, groups=GROUPS, ridge_weights=range(5))
    frame, swapped = pd.DataFrame(BASE_X, columns=[*"abcde"]), pd.Series(FACTORS, [*"bacde"])
    with pytest.raises(jaxreg.LabelWarning, match="'b' in ridge_weights"):
        jaxreg.elastic_net(frame, BASE_Y, 0.1, 0.5, ridge_weights=swapped)
