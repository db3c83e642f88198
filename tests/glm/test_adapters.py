"""The scikit-learn adapters against scikit-learn's own models. test_sklearn.py has its checks."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression, PoissonRegressor

from jaxreg.sklearn import GLMClassifier, GLMRegressor
from tests.glm.problems import LABELS, WEIGHTS, X, Y

pytestmark = pytest.mark.slow
TIGHT = {"tol": 1e-12, "solver": "newton-cholesky"}


@pytest.mark.parametrize("codes", [LABELS % 2, LABELS], ids=["two", "three"])
def test_the_classifier_with_a_ridge_penalty_is_logistic_regression(codes):
    labels = np.array(["b", "a", "c"])[codes]
    ours = GLMClassifier(0.1, l1_ratio=0.0).fit(X, labels, WEIGHTS)
    theirs = LogisticRegression(C=1 / (WEIGHTS.sum() * 0.1), **TIGHT).fit(X, labels, WEIGHTS)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-6)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-6)
    assert_array_equal(ours.predict(X), theirs.predict(X))


def test_the_regressor_with_a_ridge_penalty_is_poisson_regression():
    ours = GLMRegressor(0.1, family="poisson", l1_ratio=0.0).fit(X, Y["poisson"])
    theirs = PoissonRegressor(alpha=0.1, **TIGHT).fit(X, Y["poisson"])
    assert_allclose(ours.predict(X), theirs.predict(X), rtol=1e-6)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_a_class_of_weight_zero_keeps_its_column_as_in_logistic_regression(fit_intercept):
    weights = WEIGHTS * (LABELS != 1)
    ours = GLMClassifier(0.1, l1_ratio=0.0, fit_intercept=fit_intercept).fit(X, LABELS, weights)
    options = {"fit_intercept": fit_intercept, "tol": 1e-12, "max_iter": 10**4}
    theirs = LogisticRegression(C=1 / (weights.sum() * 0.1), **options).fit(X, LABELS, weights)
    assert_array_equal(ours.classes_, theirs.classes_)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-6)
    assert_array_equal(ours.predict(X), theirs.predict(X))
    assert np.isfinite(ours.decision_function(X)).all()
