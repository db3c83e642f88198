"""Cross-validation, and the pictures of its results."""

import jax
import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss

import jaxreg
from jaxreg import plot
from tests.glm.problems import LABELS, WEIGHTS, X, Y

LOGISTIC = {"family": "binomial", "standardize": True}
LAMS = np.array([0.2, 0.05, 0.002])
KEY = jax.random.key(0)


def test_each_fold_is_a_fit_to_the_other_rows():
    folds, y = np.arange(50) % 5, Y["binomial"]
    cv = jaxreg.glm_cv(None, X, y, LAMS, folds=folds, weights=WEIGHTS, **LOGISTIC)
    for fold, losses in enumerate(np.asarray(cv.fold_loss)):
        test = folds == fold
        path = jaxreg.glm_path(X[~test], y[~test], LAMS, weights=WEIGHTS[~test], **LOGISTIC)
        predictions = np.asarray(path.predict(X[test]))
        expected = [2 * log_loss(y[test], p, sample_weight=WEIGHTS[test]) for p in predictions]
        assert_allclose(losses, expected, rtol=1e-6)
    whole = jax.device_get(jaxreg.glm_path(X, y, LAMS, weights=WEIGHTS, **LOGISTIC))
    assert_allclose(cv.fit.coef, whole.coef[np.asarray(cv.lam_min) == LAMS][0], atol=1e-7)


@pytest.mark.parametrize("count", [1, 2, 3])
@pytest.mark.parametrize("key", [None, KEY], ids=["in order", "random"])
def test_a_rare_class_does_not_break_it(key, count):
    cv = jaxreg.glm_cv(key, X, np.arange(50) < count, LAMS, **LOGISTIC)
    assert cv.info.ok
    assert np.isfinite(cv.fold_loss).all()


def test_folds_that_leave_nothing_to_test_are_refused():
    with pytest.raises(ValueError, match="no row can be held out"):
        jaxreg.glm_cv(None, X, Y["binomial"], LAMS, folds=Y["binomial"].astype(int), **LOGISTIC)


@pytest.mark.slow
def test_labels_with_a_rare_class_on_the_default_grid():
    labels = np.r_[9, LABELS[1:]]
    cv = jaxreg.glm_cv(KEY, X, labels, family="multinomial", rule="1se")
    assert_array_equal(cv.fit.classes, [0, 1, 2, 9])
    assert cv.fit.lam == cv.lam_1se >= cv.lam_min
    assert_allclose(np.asarray(cv.lams)[0], jaxreg.glm_lams(X, labels, family="multinomial")[0])
    title = plot.cv(cv, names=list("abcde"), ax=Figure().subplots()).get_title()
    kept = np.array(list("abcde"))[np.any(cv.fit.coef, axis=1)]
    assert title == f"Kept: {', '.join(kept) or 'none'}"


def test_the_picture_shows_the_mean_deviance():
    cv = jaxreg.glm_cv(KEY, X, Y["binomial"], LAMS, **LOGISTIC)
    ax = plot.cv(cv, ax=Figure().subplots())
    assert_allclose(ax.lines[0].get_ydata(), np.mean(cv.fold_loss, axis=0)[::-1])
    assert "deviance" in ax.get_ylabel()


@pytest.mark.slow
def test_a_multinomial_path_is_drawn_by_its_norms():
    path = jaxreg.glm_path(X, LABELS, LAMS, family="multinomial", standardize=True)
    lines = plot.path(path, ax=Figure().subplots()).lines
    norms = np.linalg.norm(path.coef, axis=2)
    assert_allclose([line.get_ydata() for line in lines], norms[::-1].T)
    with pytest.raises(ValueError, match="must be a sweep"):
        plot.path(path[0])


@pytest.mark.slow
def test_a_fold_without_which_there_is_no_fit_is_left_out():
    # The free dummy marks one success, and otherwise only failures.
    y, folds, table = Y["binomial"], np.arange(50) % 5, X.copy()
    success = np.flatnonzero(y == 1)[0]
    table[:, 4] = np.isin(np.arange(50), [success, *np.flatnonzero(y == 0)[:8]])
    options = {"penalty_weights": [1, 1, 1, 1, 0], "folds": folds, **LOGISTIC}
    with pytest.warns(jaxreg.FailedFitWarning, match=f"without fold {folds[success]} .* left out"):
        cv = jaxreg.glm_cv(None, table, y, LAMS, **options)
    assert cv.info.ok
    assert_array_equal(np.isnan(cv.fold_loss).all(axis=1), np.arange(5) == folds[success])
    assert_allclose(cv.scores, np.nanmean(cv.fold_loss, axis=0))
    assert cv.lam == LAMS[np.argmin(cv.scores)]
    assert_array_equal(cv.folds, folds)


@pytest.mark.slow
def test_a_progress_bar_changes_nothing(capsys):
    shown, plain = (
        jaxreg.glm_cv(KEY, X, Y["binomial"], progress=p, **LOGISTIC) for p in (True, False)
    )
    assert "6/6" in capsys.readouterr().err
    for a, b in zip(*map(jax.tree.leaves, (shown, plain)), strict=True):
        assert_allclose(a, b, rtol=1e-6, atol=1e-8)
