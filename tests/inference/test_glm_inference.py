"""The errors of GLMs, against statsmodels, R's sandwich package and `ols`."""

import dataclasses
import json

import jax
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import jaxreg
from jaxreg import Status, glm, glm_inference
from tests import reference
from tests.problems import BASE_X as X
from tests.problems import BASE_Y, assert_derivative_matches_differences, no_compilation
from tests.r_answers import answers

RESPONSES = {"binomial": 1.0 * (np.sin(3 * BASE_Y) + X[:, 0] > 0), "poisson": np.floor(abs(BASE_Y))}
COUNTS = RESPONSES["poisson"]
WEIGHTS, OFFSET, GROUPS = 1.0 + np.arange(50) % 4, np.cos(BASE_Y) / 2, np.arange(50) % 9
BY_ROW = {"weights": WEIGHTS, "offset": OFFSET}
slow = pytest.mark.slow
FAMILIES = pytest.mark.parametrize("family", ["poisson", pytest.param("binomial", marks=slow)])


def inference(family, X=X, weights=WEIGHTS, offset=OFFSET, intercept=True, **options):
    y, by_row = RESPONSES[family], {"weights": weights, "offset": offset}
    fit = glm(X, y, family=family, intercept=intercept, **by_row)
    return glm_inference(fit, X, y, **by_row, **options)


def by_statsmodels(family, design, rows=slice(None), **options):
    kind = {"binomial": sm.families.Binomial, "poisson": sm.families.Poisson}[family]()
    y, weights, offset = (values[rows] for values in (RESPONSES[family], WEIGHTS, OFFSET))
    model = sm.GLM(y, design[rows], kind, offset=offset, var_weights=weights)
    return model.fit(model.fit(tol=1e-13).params, **options)


@FAMILIES
@pytest.mark.filterwarnings("ignore:cov_type not fully supported")
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({}, {}),
        pytest.param({"cov_type": "HC0"}, {"cov_type": "HC0"}, marks=slow),
        pytest.param(
            {"cov_type": "cluster", "clusters": GROUPS},
            {"cov_type": "cluster", "cov_kwds": {"groups": GROUPS}, "use_t": True},
            marks=slow,
        ),
        pytest.param(
            {"cov_type": "HAC", "lags": 3},
            {"cov_type": "HAC", "cov_kwds": {"maxlags": 3}},
            marks=slow,
        ),
    ],
    ids=["classical", "HC0", "cluster", "HAC"],
)
def test_errors_and_tests_equal_statsmodels(family, ours, theirs):
    found, expected = (
        inference(family, **ours),
        by_statsmodels(family, sm.add_constant(X), **theirs),
    )
    assert_allclose(found.stderr, expected.bse, rtol=1e-8)
    assert_allclose(found.cov, expected.cov_params(), rtol=1e-7, atol=1e-10)
    assert_allclose(found.t_test().p_value, expected.pvalues, rtol=1e-6)
    assert_allclose(found.t_test().interval(), expected.conf_int(), atol=1e-8)
    joint = expected.wald_test(np.eye(6)[1:], scalar=True)
    assert_allclose(found.f_test().p_value, joint.pvalue, rtol=1e-6)
    assert (found.n_obs, found.df_resid) == (50, 44)


@FAMILIES
@pytest.mark.parametrize("kind", [*(pytest.param(k, marks=slow) for k in ("HC1", "HC2")), "HC3"])
def test_errors_that_use_leverages_equal_rs(family, kind):
    expected = answers("sandwich")[family][kind]
    assert_allclose(inference(family, cov_type=kind).stderr, expected, rtol=1e-8)


@pytest.mark.shared
@pytest.mark.parametrize("family", RESPONSES)
def test_errors_on_colon_equal_rs(family):
    stored = json.loads((reference.SHARED / "prototypes" / "inference.json").read_text())[family]
    genes = np.log(reference.table("colon.csv.gz")[["g0501", "g0502", "g0503"]])
    fit = glm(genes, stored["y"], family=family)
    for kind in ("classical", "HC0", "HC2", "HC3", "cluster"):
        clusters = np.arange(62) // 4 if kind == "cluster" else None
        found = glm_inference(fit, genes, stored["y"], cov_type=kind, clusters=clusters)
        assert_allclose(found.stderr, stored[kind], rtol=1e-8)


def test_the_frame_the_summary_and_contrasts_go_by_name():
    found = inference("poisson", pd.DataFrame(X, columns=list("abcde")))
    expected = by_statsmodels("poisson", sm.add_constant(X))
    with no_compilation():
        frame, summary = found.to_frame(level=0.9, exponentiate=True), found.summary()
    assert list(frame.index) == ["intercept", *"abcde"]
    ratios = np.exp(np.c_[expected.params, expected.conf_int(0.1)])
    assert_allclose(frame[["estimate", "lower", "upper"]], ratios, rtol=1e-8)
    assert_allclose(frame.stderr, expected.bse, rtol=1e-8)
    assert summary.split()[:3] == ["estimate", "stderr", "z"]
    assert f"deviance {expected.deviance:.6g} on 44" in summary
    contrast = np.array([1.0, 2, 0, -1, 0, 0])
    assert_allclose(found.t_test(contrast, 1).p_value, expected.t_test((contrast, 1)).pvalue, 1e-6)
    joint = expected.wald_test(np.eye(6)[[3, 4]], scalar=True)
    assert_allclose(found.f_test(["c", "d"]).p_value, joint.pvalue, rtol=1e-7)


def test_a_deleted_row_may_hold_anything():
    kept = np.arange(50) % 7 > 0
    rows, offset = np.where(kept[:, None], X, np.nan), np.where(kept, OFFSET, 1e300)
    found = inference("poisson", rows, WEIGHTS * kept, offset)
    assert_allclose(found.stderr, by_statsmodels("poisson", sm.add_constant(X), kept).bse, 1e-8)
    assert int(found.n_obs) == kept.sum()


def test_dependent_columns_are_not_estimable_and_spoil_no_others():
    with pytest.warns(jaxreg.RankWarning) as said:
        found = inference("poisson", X[:, [0, 1, 2, 3, 3]])
    assert "errors are NaN where" in str(said[-1].message)
    expected = by_statsmodels("poisson", sm.add_constant(X[:, :4]))
    assert_allclose(found.stderr, [*expected.bse[:4], np.nan, np.nan], rtol=1e-8)
    both = found.t_test(np.array([0.0, 0, 0, 0, 1, 1]))
    assert_allclose([both.estimate, both.stderr], [expected.params[4], expected.bse[4]], 1e-7)


def test_units_and_offsets_of_the_columns_change_no_test():
    moved = inference("poisson", X * [1e6, 1, 1e-6, 1, 1] + [0, 1e5, 0, 0, 0])
    assert_allclose(moved.t_test().statistic[1:], inference("poisson").t_test().statistic[1:], 1e-7)


def test_a_fit_that_is_not_the_maximum_for_these_data_is_refused():
    fit = glm(X, COUNTS, family="poisson", **BY_ROW)
    for cause, changes in [
        ("lam=0.1.*lasso_test", {"fit": dataclasses.replace(fit, lam=np.float64(0.1))}),
        ("does not maximise", {"y": COUNTS[::-1]}),
        ("does not maximise", {"weights": WEIGHTS[::-1]}),
        ("does not maximise", {"weights": 2 * WEIGHTS}),
        ("does not maximise", {"offset": 0 * OFFSET}),
        ("with an offset", {"offset": None}),
        (r"X must have shape \(\w+, 5\)", {"X": X[:, :4]}),
        (r"y must be finite and non-negative", {"y": -COUNTS}),
        ("X.toarray", {"X": sparse.csr_array(X)}),
        ("must come from glm", {"fit": None}),
        ("pick one", {"fit": jax.tree.map(lambda x: np.stack([x, x]), fit)}),
    ]:
        with pytest.raises((ValueError, TypeError), match=cause):
            glm_inference(**{"fit": fit, "X": X, "y": COUNTS, **BY_ROW, **changes})


@slow
def test_a_logistic_fit_with_many_columns_gets_a_warning_and_a_failed_one_nan():
    rows, y, by_row = X[:45], RESPONSES["binomial"][:45], {"offset": OFFSET[:45]}
    fit = jax.device_get(glm(rows, y, family="binomial", **by_row))
    with pytest.warns(UserWarning, match="5 columns are more than a tenth of the 45"):
        glm_inference(fit, rows, y, **by_row)

    separated = dataclasses.replace(fit.info, status=np.int32(Status.NO_SOLUTION), error=np.nan)
    others = ({"lam": 1e-7}, {"coef": np.nan * fit.coef, "info": separated})
    fits = jax.tree.map(
        lambda *x: np.stack(x), fit, *(dataclasses.replace(fit, **o) for o in others)
    )
    found = jax.jit(jax.vmap(lambda fit: glm_inference(fit, rows, y, **by_row)))(fits)
    assert found.info.status.tolist() == [Status.OK, Status.INVALID_INPUT, Status.NO_SOLUTION]
    assert_array_equal(np.isnan(found.t_test().p_value).sum(axis=1), [0, 6, 6])


@slow
def test_the_gaussian_family_equals_ols():
    options = {"cov_type": "cluster", "clusters": GROUPS}
    found = glm_inference(glm(X, BASE_Y, **BY_ROW), X, BASE_Y, **BY_ROW, **options)
    expected = jaxreg.ols(X, BASE_Y - OFFSET, weights=WEIGHTS, **options)
    assert_allclose(found.to_frame(), expected.to_frame(), rtol=1e-9)


@slow
def test_without_an_intercept():
    found = inference("poisson", intercept=False)
    assert_allclose(found.stderr, by_statsmodels("poisson", X).bse, rtol=1e-8)
    assert_allclose(found.t_test(np.eye(5)).estimate, found.params, rtol=1e-10)


@slow
def test_the_errors_have_derivatives():
    assert_derivative_matches_differences(
        lambda X, weights: inference("poisson", X, weights, cov_type="HC3").stderr, X, WEIGHTS
    )
