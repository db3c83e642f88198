"""Cross-validation picks a good penalty, in any units and with any weights."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LassoCV
from sklearn.model_selection import PredefinedSplit

import jaxreg
from tests.problems import BASE_X, BASE_Y, BETA

FOLDS = np.random.default_rng(0).permutation(np.repeat(range(5), [6, 8, 10, 12, 14]))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("l1_ratio", "x_unit", "y_unit"),
    [(0.0, 1, 1), (0.5, 1, 1e3), (0.5, 1, 1e9), (0.5, 1e-4, 1), (0.9, 1, 1e20), (0.9, 1, 1e-25)],
)
def test_the_default_grid_reaches_the_best_penalty(l1_ratio, x_unit, y_unit, float32):
    cv = jaxreg.lasso_cv(None, BASE_X * x_unit, BASE_Y * y_unit, l1_ratio=l1_ratio)
    assert cv.lams.shape == (100,)
    assert_allclose(np.asarray(cv.fit.coef) * x_unit / y_unit, BETA, atol=0.25)


@pytest.mark.slow
def test_one_large_column_does_not_hide_the_others():
    units = np.array([1e5, 1, 1, 1, 1])
    assert_allclose(jaxreg.lasso_cv(None, BASE_X * units, BASE_Y).fit.coef * units, BETA, atol=0.25)


def test_given_folds_on_an_ordinary_grid_equal_scikit_learns():
    cv = jaxreg.lasso_cv(None, BASE_X, BASE_Y, folds=FOLDS)
    theirs = LassoCV(cv=PredefinedSplit(FOLDS), tol=1e-12).fit(BASE_X, BASE_Y)
    assert_allclose(cv.lams, theirs.alphas_)
    assert_allclose(cv.fold_mse, theirs.mse_path_.T, rtol=1e-6)
    assert_allclose(cv.lam_min, theirs.alpha_)


def test_a_grid_that_ends_while_the_error_falls_gets_a_warning():
    with pytest.warns(jaxreg.ConvergenceWarning, match="last point of the grid"):
        cv = jaxreg.lasso_cv(None, BASE_X, BASE_Y, [0.5, 2.0, 1.0], n_folds=3)
    assert cv.info.ok
    assert cv.lam_min == 0.5


def test_a_fold_counts_by_the_mean_of_its_weights_and_a_deleted_row_not_at_all():
    first = np.arange(50) < 10
    light = jaxreg.lasso_cv(None, BASE_X, BASE_Y + 30 * first, weights=np.where(first, 1e-12, 1))
    X = np.where(first[:, None], np.nan, BASE_X)
    gone = jaxreg.lasso_cv(None, X, np.where(first, 1e300, BASE_Y), weights=1.0 * ~first)
    assert_allclose([light.lam_min, light.lam_1se], [gone.lam_min, gone.lam_1se])
    assert_array_equal(np.isnan(gone.fold_mse).all(axis=1), np.arange(5) == 0)


@pytest.mark.slow
def test_traced_folds_are_checked_and_the_chosen_fit_has_a_derivative():
    def slope(y, folds):
        cv = jaxreg.lasso_cv(None, BASE_X, y, folds=folds, l1_ratio=0.5)
        return cv.fit.coef[0], cv.info.status

    both, y = jax.jit(jax.value_and_grad(slope, has_aux=True)), 1e3 * BASE_Y
    (_, status), gradient = both(y, FOLDS)
    step = 1e-5 * np.random.default_rng(0).standard_normal(50)
    (up, _), (down, _) = (both(y + sign * step, FOLDS)[0] for sign in (1, -1))
    assert status == jaxreg.Status.OK
    assert_allclose(gradient @ step, (up - down) / 2, rtol=1e-3)
    assert both(y, FOLDS + 1)[0][1] == jaxreg.Status.INVALID_INPUT
