"""Two labels for the binomial family, and cross-validation by AUC or by error rate."""

import json
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import roc_auc_score, zero_one_loss

import jaxreg
from jaxreg import plot
from jaxreg._penalised.measures import classification_loss
from jaxreg.sklearn import GLMRegressor
from tests.glm.problems import LABELS, WEIGHTS, N, X, Y
from tests.problems import no_compilation

R = json.loads((Path(__file__).parent / "answers" / "measures.json").read_text())
IS_ILL = Y["binomial"] > 0
TEXT = np.where(IS_ILL, "ill", "healthy")
FOLDS = np.arange(N) % 5
slow = pytest.mark.slow
pytestmark = pytest.mark.filterwarnings("ignore:.*last point of the grid")


def logistic_path(y, **options):
    return jaxreg.glm_path(X, y, [0.2, 0.05, 0.01], family="binomial", standardize=True, **options)


def cross_validated(measure, family="binomial", folds=FOLDS):
    options = {"folds": folds, "measure": measure, "family": family, "standardize": True}
    return jaxreg.glm_cv(None, X, Y[family], R["lams"], **options)


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (TEXT, ["healthy", "ill"]),
        (TEXT.tolist(), ["healthy", "ill"]),
        (pd.DataFrame({"state": TEXT}), ["healthy", "ill"]),
        (pd.Series(pd.Categorical(TEXT, ["ill", "unseen", "healthy"])), ["healthy", "ill"]),
        (pl.Series(TEXT), ["healthy", "ill"]),
        (2 * IS_ILL - 1, [-1, 1]),
        (IS_ILL + 1.0, [1, 2]),
    ],
)
def test_the_later_of_two_labels_is_1(labels, classes):
    path, expected = logistic_path(labels), logistic_path(IS_ILL)
    assert_array_equal(path.coef, expected.coef)
    assert path[1].classes.tolist() == classes
    assert expected.classes is None


def test_two_shares_are_not_labels_and_a_deleted_row_needs_none():
    shares = np.where(IS_ILL, 0.75, 0.25)
    assert_allclose(np.mean(logistic_path(shares).predict(X), axis=1), shares.mean())
    found = logistic_path(np.where(WEIGHTS > 0, TEXT, None), weights=WEIGHTS)
    assert_array_equal(found.coef, logistic_path(IS_ILL, weights=WEIGHTS).coef)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: logistic_path(np.r_[["Ill"], TEXT[1:]]), "3 classes.*multinomial"),
        (lambda: logistic_path(["ill"] * N), "single class, 'ill'"),
        (lambda: logistic_path([np.nan, *TEXT[1:]]), "no label in row 0"),
        (lambda: logistic_path(np.where(IS_ILL, 2, np.nan)), "between 0 and 1"),
        (lambda: GLMRegressor(family="binomial").fit(X, 2 * IS_ILL), "between 0 and 1"),
        (lambda: cross_validated("AUC"), "measure must be one of"),
        (lambda: cross_validated("auc", "multinomial"), "needs the binomial family"),
        (lambda: cross_validated("error", "poisson"), "needs the binomial or multinomial"),
        (lambda: cross_validated("auc", folds=np.arange(N)), "no fold holds both classes"),
    ],
)
def test_what_is_refused(call, cause):
    with no_compilation(), pytest.raises(ValueError, match=cause):
        call()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_measures_with_ties_and_weights_match_scikit_learn(dtype):
    eta = np.c_[X[:, 0], X[:, 0].round(), np.zeros(N)]
    arrays = (a.astype(dtype) for a in (eta[:, None], IS_ILL[:, None], WEIGHTS / 7))
    auc, error = jax.jit(lambda *a: [classification_loss(m, *a) for m in ("auc", "error")])(*arrays)
    expected = [1 - roc_auc_score(IS_ILL, e, sample_weight=WEIGHTS) for e in eta.T]
    assert_allclose(auc, expected, rtol=1e-6)
    expected = [zero_one_loss(IS_ILL, e > 0, sample_weight=WEIGHTS) for e in eta.T]
    assert_allclose(error, expected, rtol=1e-6)


def test_the_error_rate_of_several_classes():
    found = jax.jit(classification_loss, static_argnums=0)(
        "error", X[:, :3, None], Y["multinomial"], WEIGHTS
    )
    assert_allclose(found, zero_one_loss(LABELS, X[:, :3].argmax(axis=1), sample_weight=WEIGHTS))


@slow
def test_the_auc_curve_matches_glmnet_and_leaves_out_a_fold_with_one_class():
    cv, expected = cross_validated("auc"), np.array(R["auc"])
    assert_allclose(1 - np.asarray(cv.scores), expected, atol=1e-10)
    assert cv.lam == R["lams"][expected.argmax()]
    assert "AUC" in plot.cv(cv, ax=Figure().subplots()).get_ylabel()
    with pytest.warns(UserWarning, match=r"folds \[4\] hold one class"):
        cv = cross_validated("auc", folds=np.where(IS_ILL, FOLDS, FOLDS % 4))
    assert_array_equal(np.isnan(cv.fold_loss).any(axis=1), [False] * 4 + [True])
    assert_allclose(cv.scores, np.nanmean(cv.fold_loss, axis=0))


@slow
def test_error_rates_match_glmnet():
    assert_allclose(cross_validated("error").scores, R["error"], atol=1e-10)
