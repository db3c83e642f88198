"""What a plain script relies on: names, tables, the null model, and programs that are reused."""

import jax
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn import linear_model

import jaxreg
from jaxreg import LabelWarning, RankWarning, objectives, ols, ols_diagnostics, plot
from jaxreg import sklearn as adapters
from tests.problems import BASE_X as X
from tests.problems import BASE_Y as Y
from tests.problems import WIDE_X, WIDE_Y, no_compilation

FRAME = pd.DataFrame(X, columns=list("abcde"))


def test_tables_and_tests_use_the_names_of_a_frame():
    fit = ols(FRAME, pd.DataFrame({"y": Y}))
    test, table = jax.device_get(fit.t_test()), fit.to_frame(level=0.9)
    assert list(table.index) == ["intercept", *"abcde"]
    assert [line.split()[0] for line in fit.summary().splitlines()[1:7]] == list(table.index)
    columns = fit.params, fit.stderr, test.statistic, test.p_value, test.interval(0.9)
    assert_allclose(table[["estimate", "stderr", "t", "p", "lower", "upper"]], np.c_[columns])
    assert_allclose(fit.t_test("c").p_value, test.p_value[3])
    assert_array_equal(fit.f_test(["d", "b"]).p_value, fit.f_test(np.eye(6)[[4, 2]]).p_value)
    assert_array_equal(fit.f_test(FRAME.columns[:2]).p_value, fit.f_test(["a", "b"]).p_value)


def test_a_name_that_is_unknown_or_ambiguous_is_refused():
    with pytest.raises(ValueError, match="no parameter is named 'z'; the names are 'intercept'"):
        ols(FRAME, Y).f_test(["a", "z"])
    with pytest.raises(ValueError, match="Only a plain call on a frame"):
        ols(X, Y).t_test("a")
    with pytest.raises(ValueError, match="several parameters are named 'a'"):
        ols(FRAME.set_axis(list("aacde"), axis=1), Y).t_test("a")


def test_reordered_frames_get_a_warning():
    fit, swapped = ols(FRAME, Y), FRAME.set_axis(list("bacde"), axis=1)
    for call in (fit.predict, fit.interval, lambda rows: ols_diagnostics(fit, rows, Y)):
        with pytest.warns(LabelWarning, match="column 0 is 'a' in the fit but 'b' in X"):
            call(swapped)


def test_summary_names_an_uncentred_r_squared():
    assert "uncentred" in ols(X, Y, intercept=False).summary()
    assert "uncentred" not in ols(X, Y).summary()


def test_the_advice_on_a_deficient_design_names_its_cause():
    for cause, rows in {
        "column 'e' is constant": FRAME.assign(e=2.0),
        "column 'c' is all zero": FRAME.assign(c=0.0),
        r"more parameters \(6\) than rows \(4\)": FRAME[:4],
        "fit.estimable marks": FRAME.assign(e=FRAME.a),
    }.items():
        with pytest.warns(RankWarning, match=cause) as caught:
            ols(rows, Y[: len(rows)])
        assert "float64" not in str(caught[0].message)


def test_ols_with_only_an_intercept_is_the_t_test_of_one_sample():
    fit, theirs = ols(X[:, :0], Y), stats.ttest_1samp(Y, 0)
    assert_allclose(fit.to_frame().loc["intercept", ["t", "p"]], [theirs.statistic, theirs.pvalue])
    assert_allclose(fit.interval(X[:1, :0])[0], theirs.confidence_interval())
    assert_allclose(ols_diagnostics(fit, X[:, :0], Y).leverage, 1 / 50)
    assert_allclose(objectives.ridge([], fit.intercept, X[:, :0], Y, 1.0), fit.rss)
    with pytest.raises(ValueError, match="empty"):
        ols(X[:, :0], Y, intercept=False)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ridge", "ridge_constrained", "pcr"])
def test_the_other_estimators_with_only_an_intercept_give_the_mean(name):
    fit = getattr(jaxreg, name)(X[:, :0], Y, 0 if name == "pcr" else 1.0)
    assert fit.coef.shape == (0,)
    assert_allclose(fit.predict(X[:2, :0]), Y.mean())


def test_the_residual_plot_leaves_out_deleted_rows():
    kept = np.arange(50) != 3
    y = np.where(kept, Y, 1e20)
    rows = ols_diagnostics(ols(X, y, weights=kept), X, y, weights=kept)
    points = plot.residuals(rows, ax=Figure().subplots()).collections[0].get_offsets()
    assert_allclose(points.sum(axis=1), Y[kept])


def test_a_script_compiles_nothing_for_a_new_number_of_rows():
    def script(X, y):
        fit = ols(X, y)
        fit.summary()
        for adapter in (adapters.OLS(), adapters.Ridge(), adapters.PCR(2)):
            adapter.fit(X, y).score(X, y)
        return fit.predict(X), fit.interval(X), ols_diagnostics(fit, X, y).leverage

    script(X, Y)
    with no_compilation():
        results = script(X[:41], Y[:41])
    assert [result.shape for result in results] == [(41,), (41, 2), (41,)]


def test_padding_leaves_a_wide_fit_as_it_is_under_jit():
    plain, traced = (f(WIDE_X, WIDE_Y, 1.0) for f in (jaxreg.ridge, jax.jit(jaxreg.ridge)))
    for field in ("coef", "singular_values", "shrinkage", "df", "loo", "gcv"):
        assert_allclose(getattr(plain, field), getattr(traced, field), atol=1e-12, strict=True)


@pytest.mark.parametrize("weight", [2, np.float32(0.5), np.array(3.0)])
def test_an_adapter_takes_one_weight_for_all_rows(weight):
    theirs = linear_model.Ridge().fit(X, Y, sample_weight=float(weight))
    assert_allclose(adapters.Ridge().fit(X, Y, sample_weight=weight).coef_, theirs.coef_)
