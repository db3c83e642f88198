"""ols and pcr against R's lm and prcomp. tests/test_conversions.py has the other packages."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxreg
from tests.r_answers import answers, tables, weights

SLOW = pytest.mark.slow


@pytest.mark.parametrize("table", ["base", pytest.param("wine", marks=SLOW), "diabetes"])
@pytest.mark.parametrize("case", ["plain", "weighted", pytest.param("no_intercept", marks=SLOW)])
def test_ols_equals_lm(table, case):
    (X, y), theirs = tables()[table], answers()["lm"][table][case]
    w = weights(len(y)) if case == "weighted" else np.ones(len(y))
    fit = jaxreg.ols(X, y, weights=w, intercept=case != "no_intercept")
    joint, rows = fit.f_test(), jax.device_get(jaxreg.ols_diagnostics(fit, X, y, weights=w))
    assert_allclose(fit.to_frame(), theirs["table"], rtol=1e-8)
    assert_allclose([fit.r2, np.sqrt(fit.sigma2)], [theirs["r2"], theirs["sigma"]], rtol=1e-10)
    assert_allclose([joint.statistic, joint.df_num, joint.df_resid], theirs["f"], rtol=1e-10)
    assert f"adjusted {theirs['adjusted']:.4f}" in fit.summary()
    for name in ("leverage", "studentized", "cooks_distance"):
        assert_allclose(getattr(rows, name)[w > 0][:5], theirs[name], rtol=1e-8)


@SLOW
@pytest.mark.parametrize("table", ["diabetes", "wine"])
def test_ols_in_float32_is_within_a_thousandth_of_lms_standard_errors(table, float32):
    fit = jaxreg.ols(*tables()[table])
    params, stderr = np.transpose(answers()["lm"][table]["plain"]["table"])[:2]
    assert (np.abs(fit.params - params) < 1e-3 * stderr).all()
    assert_allclose(fit.stderr, stderr, rtol=1e-4)


@pytest.mark.parametrize(
    "table", ["base", *(pytest.param(name, marks=SLOW) for name in ("wide", "diabetes", "wine"))]
)
def test_pcr_equals_lm_on_prcomps_scores(table):
    assert_allclose(jaxreg.pcr(*tables()[table], 3).coef, answers()["pcr"][table], rtol=1e-8)
