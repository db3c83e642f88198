"""Robust covariances against statsmodels, and inference that would be only rounding."""

import re
import warnings

import jax
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from statsmodels.datasets import grunfeld

from jaxreg import Status, ols, ols_diagnostics
from tests.problems import BASE_X as X
from tests.problems import BASE_Y as Y
from tests.problems import assert_derivative_matches_differences, no_compilation

GROUPS = np.arange(50) % 8
WEIGHTS = np.random.default_rng(2).uniform(0.5, 2, 50) * (np.arange(50) % 7 > 0)
KEPT = WEIGHTS > 0
FIRST_ROWS = np.column_stack([X[:, :2], np.eye(50)[:, :3]])  # Three rows have leverage 1.


def by_statsmodels(X, y, weights, cov_type, **settings):
    model = sm.WLS(y, sm.add_constant(X), weights)
    return model.fit(cov_type=cov_type, cov_kwds=settings, use_t=True)


def clustered(labels, X=X, y=Y, **options):
    return ols(X, y, cov_type="cluster", clusters=labels, **options)


def assert_same_inference(fit, theirs, rows):
    test, joint = fit.t_test(), fit.f_test()
    assert_allclose(fit.cov, theirs.cov_params(), rtol=1e-9)
    assert_allclose(test.p_value, theirs.pvalues, rtol=1e-8)
    assert_allclose(test.interval(), theirs.conf_int(), rtol=1e-8)
    assert_allclose([joint.statistic, joint.p_value], [theirs.fvalue, theirs.f_pvalue], rtol=1e-8)
    at_rows = theirs.t_test(np.column_stack([np.ones(len(rows)), rows]))
    assert_allclose(fit.interval(rows), at_rows.conf_int(), rtol=1e-8)


def test_grunfelds_firms_equal_statsmodels():
    panel = grunfeld.load_pandas().data
    rows, firms = panel[["value", "capital"]], pd.factorize(panel.firm)[0]
    fit = clustered(panel.firm, rows, panel.invest)
    theirs = by_statsmodels(rows, panel.invest, 1.0, "cluster", groups=firms)
    assert_same_inference(fit, theirs, rows[:3])
    assert (fit.df_resid, fit.t_test().df_resid, fit.f_test().df_resid) == (217, 10, 10)
    assert "11 clusters, so tests have 10 degrees of freedom" in fit.summary()


def test_a_deleted_row_needs_no_cluster_and_a_deleted_cluster_does_not_count():
    weights = WEIGHTS * (GROUPS != 3)
    kept = weights > 0
    fit = clustered(np.where(kept, GROUPS, np.nan), weights=weights)
    theirs = by_statsmodels(X[kept], Y[kept], weights[kept], "cluster", groups=GROUPS[kept])
    assert_same_inference(fit, theirs, X[:3])


def test_two_way_clusters_equal_statsmodels():
    panel = grunfeld.load_pandas().data
    rows, labels = panel[["value", "capital"]], panel[["firm", "year"]]
    codes = labels.apply(lambda column: pd.factorize(column)[0]).to_numpy()
    fit = clustered(labels, rows, panel.invest)
    theirs = by_statsmodels(rows, panel.invest, 1.0, "cluster", groups=codes)
    assert_same_inference(fit, theirs, rows[:3])
    assert (fit.n_obs, fit.t_test().df_resid) == (220, 10)


@pytest.mark.slow
def test_two_way_clusters_may_be_any_table_and_deleted_rows_need_none():
    codes = np.c_[GROUPS, np.arange(50) // 4 % 7]  # Some rows share both labels.
    rows, y = X[:, :2] + codes, Y + np.sin(codes).sum(axis=1) * 5
    theirs = by_statsmodels(rows[KEPT], y[KEPT], WEIGHTS[KEPT], "cluster", groups=codes[KEPT])

    def fit(labels):
        return clustered(labels, rows, y, weights=WEIGHTS)

    with_gaps = np.where(KEPT[:, None], codes, np.nan)
    for labels in (with_gaps, codes.astype(str).tolist(), pl.DataFrame(codes)):
        assert_allclose(fit(labels).cov, theirs.cov_params(), rtol=1e-9)
    lanes = np.stack([with_gaps, with_gaps * [1, 0], np.roll(with_gaps, 1, axis=0)])
    traced = jax.device_get(jax.jit(jax.vmap(fit))(lanes))
    assert_allclose(traced.cov[0], theirs.cov_params(), rtol=1e-9)
    assert traced.info.status.tolist() == [Status.OK, *[Status.INVALID_INPUT] * 2]
    assert traced.n_obs.tolist() == [KEPT.sum(), 0, 0]


def test_a_negative_two_way_variance_is_nan():
    codes = np.c_[np.arange(48) % 4, np.arange(48) // 12]
    # On a chessboard the residuals cancel along rows and along columns, but not within a square.
    y = (-1.0) ** codes.sum(axis=1) + X[:48, 2] / 100
    with pytest.warns(UserWarning, match="two-way clusters negative"):
        fit = clustered(codes, X[:48, :2], y)
    variances = np.diag(by_statsmodels(X[:48, :2], y, 1.0, "cluster", groups=codes).cov_params())
    assert_array_equal(np.isnan(fit.stderr), variances < 0)


def test_tests_have_names_and_a_frame():
    fit = ols(pd.DataFrame(X, columns=list("abcde")), Y)
    theirs = by_statsmodels(X, Y, 1.0, "nonrobust")
    frame = fit.t_test().to_frame(level=0.9)
    assert list(frame.index) == ["intercept", *"abcde"]
    assert_allclose(
        frame,
        np.c_[theirs.params, theirs.bse, theirs.tvalues, theirs.pvalues, theirs.conf_int(0.1)],
    )
    assert_allclose(fit.t_test("b").to_frame(level=0.9).loc["b"], frame.loc["b"])
    assert fit.t_test(["e", "a"]).names == ("e", "a")
    assert fit.t_test(np.eye(6)[:2]).names == ("contrast 0", "contrast 1")
    batch = jax.tree.map(lambda leaf: np.stack([leaf] * 6), fit.t_test())
    with pytest.raises(TypeError, match="pick one"):
        batch.to_frame()


@pytest.mark.parametrize("lags", [0, 1, 4, 41])
def test_newey_west_equals_statsmodels_once_deleted_rows_are_closed_up(lags):
    fit = ols(X, Y, weights=WEIGHTS, cov_type="HAC", lags=lags)
    theirs = by_statsmodels(X[KEPT], Y[KEPT], WEIGHTS[KEPT], "HAC", maxlags=lags)
    assert_same_inference(fit, theirs, X[:3])


def test_clusters_may_be_any_labels_and_new_ones_compile_nothing():
    expected, text = clustered(GROUPS), [f"firm {g}" for g in GROUPS]
    days = np.datetime64("2020-01-01") + GROUPS
    pairs = [(g // 2, "ab"[g % 2]) for g in GROUPS]
    with no_compilation():
        for labels in (text, pd.Categorical(text), pl.Series(text), days, pairs, -1e18 * GROUPS):
            assert_allclose(clustered(labels).cov, expected.cov)
        clustered(GROUPS[:47], X[:47], Y[:47])


@pytest.mark.slow
def test_traced_clusters_and_lags_equal_plain_ones_and_bad_ones_spoil_their_lane():
    @jax.jit
    @jax.vmap
    def both(labels, lags):
        return clustered(labels), ols(X, Y, cov_type="HAC", lags=lags)

    labels = np.stack([GROUPS * -2.5, np.ones(50), np.where(KEPT, GROUPS, np.nan)])
    by_cluster, by_lag = jax.device_get(both(labels, np.array([3, -1, 0])))
    assert_allclose(by_cluster.cov[0], clustered(GROUPS).cov)
    assert_allclose(by_lag.cov[0], ols(X, Y, cov_type="HAC", lags=3).cov)
    assert by_cluster.info.status.tolist() == [Status.OK, *[Status.INVALID_INPUT] * 2]
    assert by_lag.info.status.tolist() == [Status.OK, Status.INVALID_INPUT, Status.OK]
    assert np.isnan([by_cluster.stderr[1], by_lag.stderr[1]]).all()
    failed = by_cluster[2]
    test = failed.t_test()
    assert np.isnan([test.estimate, test.stderr, test.p_value]).all()
    assert np.isnan([failed.f_test().p_value, *failed.interval(X[:3])[0]]).all()


def test_too_few_clusters_are_reported():
    with pytest.warns(UserWarning, match="4 clusters are too few to test all 5 slopes"):
        fit = clustered(GROUPS % 4)
    assert_allclose(fit.stderr, by_statsmodels(X, Y, 1.0, "cluster", groups=GROUPS % 4).bse)
    assert np.isnan(fit.f_test().p_value)
    assert np.isfinite(fit.f_test(np.eye(6)[1:3]).p_value)


def clusters_of_leverage_one(X, labels, weights):
    """By the eigenvalues of each cluster's block of the hat matrix."""
    rows = np.sqrt(weights)[:, None] * sm.add_constant(X)
    hat = rows @ np.linalg.pinv(rows)
    blocks = (hat[np.ix_(labels == g, labels == g)] for g in np.unique(labels))
    return sum(np.linalg.eigvalsh(block)[-1] > 0.99 for block in blocks)


TREATED, LATE = 1.0 * (GROUPS == 2), np.arange(50) > 20


@pytest.mark.parametrize("dtype", [np.float64, pytest.param(np.float32, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("columns", "count"),
    [
        ((TREATED, X[:, 4]), 1),
        ((7 - 3 * TREATED * X[:, 3], X[:, 4]), 1),
        ((TREATED * LATE, LATE), 1),
        ((X[:, 4] + TREATED, X[:, 4]), 1),
        ((TREATED + X[:, 3] / 1000, X[:, 4]), 1),
        ((TREATED, GROUPS == 5), 2),
        ((GROUPS < 2, X[:, 4]), 0),
        ((TREATED + X[:, 3] / 10, X[:, 4]), 0),
    ],
    ids=["dummy", "slope", "late", "combination", "nearly", "two", "shared", "noisy"],
)
def test_a_column_that_varies_in_one_cluster_only_is_announced(columns, count, dtype):
    rows = np.column_stack([X[:, :3], *columns])
    assert clusters_of_leverage_one(rows, GROUPS, WEIGHTS) == count
    with warnings.catch_warnings(record=True, action="always") as caught:
        fit = clustered(GROUPS, dtype(rows), dtype(Y), weights=WEIGHTS)
    assert len(caught) == (count > 0)
    for text in (*(str(warning.message) for warning in caught), fit.summary()):
        assert bool(re.search(f"{count} clusters? ha(s|ve) leverage 1", text)) == (count > 0)
    theirs = by_statsmodels(rows[KEPT], Y[KEPT], WEIGHTS[KEPT], "cluster", groups=GROUPS[KEPT])
    assert_allclose(fit.stderr, theirs.bse, rtol=1e-3)


def test_newey_west_errors_announce_a_row_of_leverage_one():
    with pytest.warns(UserWarning, match="3 rows have leverage 1.* HAC errors"):
        ols(FIRST_ROWS, Y, cov_type="HAC", lags=2)


def test_bad_clusters_and_lags_are_named():
    for message, call in {
        "at least 2 clusters": lambda: clustered(KEPT, weights=WEIGHTS),
        "no label in row 0": lambda: clustered([None, *GROUPS[1:]]),
        r"clusters must have shape \(50,\)": lambda: clustered(GROUPS[1:], weights=WEIGHTS),
        "to cluster two ways": lambda: clustered(np.c_[GROUPS, GROUPS, GROUPS]),
        "all rows that count are in one": lambda: clustered(np.c_[GROUPS, 0 * GROUPS]),
        "needs clusters=": lambda: clustered(None),
        'only used with cov_type="cluster"': lambda: ols(X, Y, clusters=GROUPS),
        "needs lags=": lambda: ols(X, Y, cov_type="HAC"),
        "lags must be at least 0": lambda: ols(X, Y, cov_type="HAC", lags=-1),
    }.items():
        with no_compilation(), pytest.raises(ValueError, match=message):
            call()


@pytest.mark.slow
def test_time_and_memory_are_linear_in_the_rows():
    def errors(X, y, labels, lags):
        return clustered(labels, X, y).stderr, ols(X, y, cov_type="HAC", lags=lags).stderr

    def costs(n):
        program = jax.jit(errors).lower(np.ones((n, 3)), np.ones(n), np.arange(n), 4).compile()
        return program.cost_analysis()["flops"], program.memory_analysis().temp_size_in_bytes

    assert (np.divide(costs(100_000), costs(10_000)) < 13).all()


@pytest.mark.slow
def test_robust_errors_are_differentiable():
    def errors(X, y):
        fits = clustered(GROUPS, X, y), ols(X, y, cov_type="HAC", lags=2)
        return jax.numpy.stack([fit.stderr for fit in fits])

    assert_derivative_matches_differences(errors, X, Y)


@pytest.mark.slow
def test_robust_errors_of_a_long_series_in_float32(float32):
    rng = np.random.default_rng(0)
    X, noise = np.float32(rng.normal(5, size=(200_000, 2))), rng.standard_normal(200_001)
    y, groups = np.float32(X[:, 0] + noise[1:] + noise[:-1]), np.arange(200_000) // 20_000
    exact = X.astype(float), y.astype(float), 1.0
    theirs = by_statsmodels(*exact, "HAC", maxlags=4)
    assert_allclose(ols(X, y, cov_type="HAC", lags=4).stderr, theirs.bse, rtol=1e-3)
    theirs = by_statsmodels(*exact, "cluster", groups=groups)
    assert_allclose(clustered(groups, X, y).stderr, theirs.bse, rtol=1e-3)


IN_BOTH_TYPES = pytest.mark.parametrize(
    "dtype", [np.float64, pytest.param(np.float32, marks=pytest.mark.slow)]
)


@IN_BOTH_TYPES
def test_a_row_of_leverage_one_spoils_only_the_errors_that_depend_on_it(dtype):
    with pytest.warns(UserWarning, match="3 rows have leverage 1"):
        fit = ols(dtype(FIRST_ROWS), dtype(Y), cov_type="HC3")
    without = by_statsmodels(X[3:, :2], Y[3:], 1.0, "HC3")
    assert_allclose(fit.stderr, [*without.bse, *[np.nan] * 3], rtol=1e-4)
    assert_allclose(fit.f_test(np.eye(6)[1:3]).statistic, without.fvalue, rtol=1e-4)
    assert np.isnan(fit.f_test().p_value)


@pytest.mark.slow
@IN_BOTH_TYPES
@pytest.mark.parametrize("options", [{"cov_type": "HC1"}, {"cov_type": "HAC", "lags": 2}])
def test_a_test_with_a_singular_robust_covariance_is_nan(options, dtype):
    for y in np.random.default_rng(0).normal(3, size=(20, 50)):
        with warnings.catch_warnings(action="ignore"):
            fit = ols(dtype(FIRST_ROWS), dtype(y), **options)
        # Three dummies vary only through three other parameters, so any four are dependent.
        assert np.isnan(fit.f_test(np.eye(6)[2:]).p_value)
        assert np.isnan(fit.t_test(np.array([[1, *FIRST_ROWS[0]]])).p_value)
        assert np.isfinite(fit.f_test(np.eye(6)[1:3]).p_value)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kind", ["HC1", "cluster"])
def test_a_singular_covariance_is_found_whatever_the_data(kind, dtype):
    @jax.jit
    @jax.vmap
    def p_values(x, y):
        rows = jax.numpy.hstack([x, dtype(np.eye(40)[:, :3])])
        fit = ols(rows, y, cov_type=kind, clusters=GROUPS[:40] if kind == "cluster" else None)
        # The three dummies vary only through the other two parameters.
        return fit.f_test(np.eye(5)[2:]).p_value, fit.f_test(np.eye(5)[1:3]).p_value

    x, y = dtype(np.random.default_rng(0).standard_normal((2, 3000, 40)))
    singular, regular = p_values(x[..., None], y)
    assert np.isnan(singular).all()
    assert np.isfinite(regular).all()


@IN_BOTH_TYPES
def test_the_means_of_clusters_have_no_clustered_error(dtype):
    labels = np.arange(50) % 6
    with (
        pytest.warns(UserWarning, match="6 clusters have leverage 1"),
        pytest.warns(UserWarning, match="would be only rounding"),
    ):
        fit = clustered(labels, dtype(np.eye(6)[labels, 1:]), dtype(Y))
    assert np.isnan([*fit.stderr, *fit.t_test().p_value, fit.f_test().p_value]).all()


@IN_BOTH_TYPES
def test_a_perfect_fit_says_so_and_a_nearly_perfect_one_keeps_its_tests(dtype):
    for offset in (0, 1000):
        rows = dtype(X + offset)
        y = dtype(3 + rows[:, 0].astype(float) / 3)
        fit = ols(rows, y)
        assert fit.perfect_fit
        assert "perfect fit" in fit.summary()
        assert np.isnan([*fit.t_test().p_value, fit.f_test().p_value]).all()
        assert np.isnan(ols_diagnostics(fit, rows, y).studentized).all()
        noisy = ols(rows, y + dtype(100 * np.finfo(dtype).eps * y.max() * np.sin(np.arange(50))))
        assert not noisy.perfect_fit
        assert np.isfinite(noisy.t_test().p_value).all()


def test_deleted_rows_may_hold_anything_in_robust_errors_and_diagnostics():
    def results(X, y):
        fit = ols(X, y, weights=WEIGHTS, cov_type="HC3")
        rows = jax.device_get(ols_diagnostics(fit, X, y, weights=WEIGHTS))
        return np.r_[fit.stderr, rows.leverage, rows.studentized, rows.residuals[KEPT]]

    for code in (np.nan, np.inf, -1e300):
        spoiled = results(np.where(KEPT[:, None], X, code), np.where(KEPT, Y, code))
        assert np.isfinite(spoiled).all()
        assert_array_equal(spoiled, results(X, Y))
