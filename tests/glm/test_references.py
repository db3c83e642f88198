"""Answers from glmnet and CVXPY, which answers/make.py stored, and the conversions to them."""

import json
from pathlib import Path

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxreg
from tests.glm import problems
from tests.glm.problems import GROUPS, OFFSET, SEVERAL, WEIGHTS, X, Y

_ANSWERS = Path(__file__).parent / "answers"
GLMNET = json.loads((_ANSWERS / "glmnet.json").read_text())
CVXPY = json.loads((_ANSWERS / "cvxpy.json").read_text())
slow = pytest.mark.slow


def with_intercept(path):
    return np.concatenate([np.asarray(path.intercept)[:, None], path.coef], axis=1)


def assert_agrees_with_glmnet(name, X, y, atol=1e-6, **options):
    expected = GLMNET[name]
    path = jaxreg.glm_path(X, y, expected["lams"], standardize=True, **options)
    assert_allclose(with_intercept(path), np.swapaxes(expected["coef"], 0, 1), atol=atol, rtol=0)
    assert_allclose(path.deviance, expected["deviance"], rtol=1e-6)
    return path


def test_the_logistic_lasso_and_its_grid():
    assert_agrees_with_glmnet("binomial", X, Y["binomial"], family="binomial")
    lams = jaxreg.glm_lams(X, Y["binomial"], family="binomial", standardize=True)
    assert np.asarray(lams)[0] == pytest.approx(GLMNET["lam_max"])


@slow
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("elastic_net", {"l1_ratio": 0.4, "weights": WEIGHTS}),
        ("factors", {"penalty_weights": np.arange(5) / np.arange(5).mean()}),
        ("limits", {"lower": -0.3, "upper": 0.5}),
    ],
)
def test_glmnets_options(name, options):
    assert_agrees_with_glmnet(name, X, Y["binomial"], family="binomial", **options)


def test_poisson_with_an_offset():
    path = assert_agrees_with_glmnet("poisson", X, Y["poisson"], family="poisson", offset=OFFSET)
    # With an intercept, the fitted counts add up to the observed ones.
    assert_allclose(np.sum(path.predict(X, offset=OFFSET), axis=1), Y["poisson"].sum())


def test_multinomial_labels():
    labels = np.array(["ash", "beech", "cedar"])[problems.LABELS]
    path = assert_agrees_with_glmnet("multinomial", X, labels, family="multinomial")
    assert list(path[1].classes) == list(path[1].to_frame()) == ["ash", "beech", "cedar"]
    assert_allclose(np.mean(path.predict(X), axis=1), [Y["multinomial"].mean(axis=0)] * 3)


@slow
def test_several_responses():
    assert_agrees_with_glmnet("mgaussian", X, SEVERAL)


@slow
def test_a_real_table_of_counts():
    assert_agrees_with_glmnet("visits", *problems.doctor_visits(), family="poisson")


@slow
def test_cross_validation_on_the_same_folds():
    expected, folds = GLMNET["cv"], np.arange(50) % 5
    options = {"folds": folds, "family": "binomial", "standardize": True}
    cv = jaxreg.glm_cv(None, X, Y["binomial"], expected["lams"], **options)
    assert_allclose(np.mean(cv.fold_loss, axis=0), expected["mean"], rtol=1e-6)
    assert_allclose([cv.lam_min, cv.lam_1se], [expected["lam_min"], expected["lam_1se"]])


@pytest.mark.parametrize("case", [CVXPY[0], *(pytest.param(c, marks=slow) for c in CVXPY[1:])])
def test_groups_of_unequal_sizes_in_any_order(case):
    options = {"l1_ratio": case.get("l1_ratio", 1.0), "lower": 0.0 if "nonneg" in case else None}
    family = case["family"]
    path = jaxreg.glm_path(X, Y[family], case["lams"], family=family, groups=GROUPS, **options)
    assert_allclose(with_intercept(path), case["coef"], atol=1e-5, rtol=0)


@pytest.mark.shared
def test_colon():
    assert_agrees_with_glmnet("colon", *problems.colon(), atol=1e-5, family="binomial")


@pytest.mark.shared
def test_colon_gives_a_classifier_with_a_short_stable_list():
    (genes, tumour), key = problems.colon(), jax.random.key(0)
    options = {"family": "binomial", "standardize": True}
    cv = jaxreg.glm_cv(key, genes, tumour, rule="1se", **options)
    stable = jaxreg.stability(
        key, lambda half: jaxreg.glm(*half, cv.lam_1se, **options), (genes, tumour)
    )
    null_deviance = -2 * np.mean(np.log(np.where(tumour, tumour.mean(), 1 - tumour.mean())))
    assert np.mean(cv.fold_loss, axis=0).min() < 0.75 * null_deviance
    assert np.mean((np.asarray(cv.fit.predict(genes)) > 0.5) == tumour) > 0.85
    kept, often = np.asarray(cv.fit.coef) != 0, np.asarray(stable.frequency) >= 0.4
    assert 1 <= often.sum() <= kept.sum() <= 15
    assert kept[often].all()
