"""Input that would be read as something else gets a warning, or advice that works."""

import formulaic
import jax
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import jaxreg
from jaxreg import LabelWarning, kernels, objectives
from jaxreg import sklearn as adapters
from tests.contract.estimators import COMPONENTS, REGRESSIONS, each
from tests.problems import BASE_X as X
from tests.problems import BASE_Y as Y

KEY = jax.random.key(0)
NAMES = list("abcde")
FRAME = pd.DataFrame(X, columns=NAMES)
POLARS = pl.DataFrame(X, NAMES)
CODES = np.arange(50) % 10
JOBS = FRAME.assign(e=pd.Categorical(CODES % 3))


def stops_with(message, category=LabelWarning):
    """Warnings are errors in this suite, so a call that warns stops before it compiles."""
    return pytest.raises(category, match=message)


@each(REGRESSIONS + COMPONENTS)
def test_categories_with_integer_codes_are_announced(estimator):
    with stops_with(r"categorical columns \('e'\)"):
        estimator(JOBS, Y)
    if estimator.takes_y:
        with stops_with("y is categorical"):
            estimator(X, JOBS.e)


def test_categories_are_announced_wherever_a_frame_is_read():
    for call in (
        lambda: jaxreg.moments(JOBS),
        lambda: jaxreg.polynomial_basis(JOBS, 2),
        lambda: jaxreg.ols(FRAME, Y).predict(JOBS),
        lambda: jaxreg.bootstrap(KEY, len, (JOBS, Y), 2),
        *(
            lambda name=name: getattr(adapters, name)().fit(JOBS, Y > 0)
            for name in adapters.__all__
        ),
    ):
        with stops_with(r"categorical columns \('e'\)"):
            call()
    with pytest.raises(TypeError, match="not text"):
        jaxreg.ols(POLARS.with_columns(e=pl.Series(CODES.astype(str), dtype=pl.Categorical)), Y)


def test_categories_still_give_the_fit_to_their_codes_and_a_dummy_needs_no_warning():
    with pytest.warns(LabelWarning):
        assert_array_equal(jaxreg.ols(JOBS, Y).coef, jaxreg.ols(JOBS.astype(float), Y).coef)
    jaxreg.ols(FRAME.assign(d=pd.Categorical(CODES > 4), e=pd.Categorical(CODES % 2)), Y)


@each(REGRESSIONS)
def test_the_response_may_be_a_frame_with_one_column(estimator):
    expected = estimator.value(estimator(X, Y))
    by_formula = formulaic.model_matrix("y ~ a", FRAME.assign(y=Y)).lhs
    for y in (by_formula, pl.DataFrame({"y": Y})):
        assert_array_equal(estimator.value(estimator(X, y)), expected)


def test_a_frame_with_one_column_may_hold_classes_clusters_or_folds():
    column = pd.DataFrame({"label": CODES % 3})
    expected = jaxreg.make_folds(KEY, 50, 2, clusters=CODES % 3)
    assert_array_equal(jaxreg.make_folds(KEY, 50, 2, clusters=column), expected)
    sizes = jaxreg.cross_validate(None, lambda _, test: len(test), Y, 3, folds=column)
    assert_array_equal(sizes, [20, 15, 15])
    point = np.zeros((5, 3)), np.zeros(3)
    assert_allclose(objectives.glm(*point, X, column, 0.0, family="multinomial"), np.log(3))


@pytest.mark.parametrize("name", ["nnz", "_mask", "schema", "dtype", "columns", "index", "shape"])
def test_a_label_is_never_taken_for_an_attribute(name):
    rows, columns = [name, *range(49)], [name, *"bcde"]
    fit = jaxreg.ols(pd.DataFrame(X, rows, columns), pd.Series(Y, rows))
    assert_array_equal(fit.coef, jaxreg.ols(X, Y).coef)
    assert fit.names == tuple(columns)


def test_a_sparse_table_from_a_formula_is_still_known_to_be_sparse():
    with pytest.raises(TypeError, match="is sparse"):
        jaxreg.ols(formulaic.model_matrix("a + b", FRAME, output="sparse"), Y)


@pytest.mark.parametrize("table", [FRAME, POLARS], ids=["pandas", "polars"])
def test_options_for_each_column_are_compared_with_the_columns(table):
    order = list("abdce")
    ones, cov = pd.Series(1, order), FRAME.cov()
    matrix = pd.DataFrame(0.1, order, order)
    fit = jaxreg.ols(table, Y, intercept=False)
    for option, call in [
        ("penalty_weights", lambda: jaxreg.lasso(table, Y, 0.1, penalty_weights=ones)),
        ("penalty_weights", lambda: jaxreg.lasso_cv(None, table, Y, penalty_weights=ones)),
        ("pilot", lambda: jaxreg.adaptive_lasso(table, Y, 0.1, pilot=ones)),
        ("lower", lambda: jaxreg.glm(table, Y, 0.1, lower=-ones)),
        ("upper", lambda: jaxreg.glm_path(table, Y, upper=ones)),
        ("groups", lambda: jaxreg.glm_cv(None, table, Y, groups=ones)),
        ("groups", lambda: adapters.GLMRegressor(groups=ones).fit(table, Y)),
        ("target", lambda: jaxreg.gram_lasso(cov, ones, 0.1)),
        ("lam", lambda: jaxreg.glasso(jaxreg.moments(table), matrix)),
        ("lam", lambda: jaxreg.quic(cov, pl.DataFrame(np.eye(5), order))),
        ("kernel", lambda: jaxreg.gas_pca(table, 1, kernel=matrix)),
        ("mean", lambda: jaxreg.pca(jaxreg.Moments(cov=cov, n=50, mean=ones), 1)),
        ("coef", lambda: objectives.lasso(ones, 0.0, table, Y, 0.1)),
        ("coef", lambda: objectives.glm(ones, 0.0, table, Y, 0.1)),
        ("a", lambda: fit.t_test(ones)),
        ("R", lambda: fit.f_test(matrix[:1])),
        ("reference", lambda: jaxreg.align(jaxreg.pca(table, 2), matrix[["a", "b"]])),
    ]:
        with stops_with(f"column 2 is 'c' in .* but 'd' in {option}"):
            call()


def test_options_in_the_same_order_or_without_names_need_no_warning():
    values = np.arange(5.0)
    expected = jaxreg.lasso(X, Y, 0.1, penalty_weights=values).coef
    for option in (pd.Series(values, NAMES), pd.Series(values), pl.Series(values)):
        assert_array_equal(jaxreg.lasso(FRAME, Y, 0.1, penalty_weights=option).coef, expected)


def test_indexes_are_compared_in_resampling():
    backwards = pd.Series(CODES % 2, range(50)[::-1])
    for name, call in {
        "strata": lambda: jaxreg.bootstrap(KEY, len, (FRAME, Y), 2, strata=backwards),
        "folds": lambda: jaxreg.cross_predict(KEY, max, (FRAME, Y), 2, folds=backwards),
        "clusters": lambda: jaxreg.make_folds(KEY, 50, 2, strata=JOBS.e, clusters=backwards),
    }.items():
        with stops_with(f"row 0 is 0 in .* but 49 in {name}"):
            call()


@pytest.mark.parametrize(
    "matrix",
    [FRAME.corr(), FRAME.corr().round(2), POLARS.corr(), np.cov((X * [1, 1e4, 1, 0, 1e-3]).T)],
    ids=["pandas", "printed", "polars", "covariance"],
)
def test_a_covariance_given_as_rows_is_announced(matrix):
    for call in (
        *(lambda estimator=estimator: estimator(matrix, None) for estimator in COMPONENTS),
        lambda: jaxreg.moments(matrix),
        lambda: jaxreg.glasso_select(None, matrix),
        lambda: jaxreg.component_test(KEY, matrix, 2),
        lambda: kernels.factor(matrix, 1),
        lambda: adapters.GraphicalLasso().fit(matrix),
    ):
        with stops_with(r"read as 5 rows.*Moments\(cov="):
            call()


def test_other_square_tables_need_no_warning():
    distances = np.abs(Y[:5, None] - Y[None, :5]) * 10
    for table in (X[:5], np.abs(X[:5]) + 9, np.eye(5), np.ones((5, 5)), distances):
        jaxreg.moments(table)


LONG_IDS = 6_000_000_000 + 11_000_000_000 * (CODES // 5) + 20 * (CODES % 5)
EIGHT_DIGITS = 30_000_000 + 9_000_000 * (CODES // 5) + CODES % 5


@pytest.mark.parametrize(
    "ids",
    [
        LONG_IDS,
        LONG_IDS.tolist(),
        pl.Series(LONG_IDS),
        pd.Series(LONG_IDS, dtype="category"),
        1.0 * EIGHT_DIGITS,
        FRAME.assign(e=EIGHT_DIGITS),
        POLARS.with_columns(e=EIGHT_DIGITS),
    ],
    ids=["array", "list", "series", "categories", "floats", "pandas", "polars"],
)
def test_ids_that_merge_in_resampling_are_announced(ids, float32):
    for call in (
        lambda: jaxreg.bootstrap(KEY, len, (Y, ids), 2),
        lambda: jaxreg.cross_validate(KEY, max, (Y, ids), 2),
        lambda: jaxreg.stability(KEY, max, (Y, ids)),
    ):
        with stops_with(r"10 distinct whole numbers in .*data\[1\]", jaxreg.RoundingWarning):
            call()


def test_ids_beside_floats_can_merge_even_in_float64():
    with stops_with("column 4 of data into 2", jaxreg.RoundingWarning):
        jaxreg.bootstrap(KEY, len, FRAME.assign(e=2**60 * (1 + CODES // 5) + CODES % 5), 2)


def test_ids_that_stay_distinct_and_large_measurements_need_no_warning(float32):
    measured = 3e7 * (1 + CODES // 5) + CODES % 5 / 8
    jaxreg.bootstrap(KEY, len, (EIGHT_DIGITS, 10**10 * CODES, measured, JOBS.e), 2)


@pytest.mark.parametrize("gap", [None, np.nan, pd.NA, pd.NaT, ("x", None)], ids=repr)
def test_a_missing_part_of_a_label_is_announced(gap):
    pairs = [("school", gap if row == 7 else code) for row, code in enumerate(CODES)]
    for call in (
        lambda: jaxreg.ols(X, Y, cov_type="cluster", clusters=pairs),
        lambda: jaxreg.make_folds(KEY, 50, 2, clusters=pd.Series(pairs)),
        lambda: jaxreg.bootstrap(KEY, len, Y, 2, strata=pd.MultiIndex.from_tuples(pairs)),
    ):
        with stops_with("in row 7 of (clusters|strata) is missing"):
            call()
    jaxreg.ols(X, Y, weights=np.arange(50) != 7, cov_type="cluster", clusters=pairs)


def test_the_advice_on_several_columns_fits_the_argument():
    two = np.c_[CODES, CODES % 2]
    for advice, call in [
        ("not two-way clustering", lambda: jaxreg.make_folds(KEY, 50, 2, clusters=two)),
        (r"list\(zip\(a, b\)\)", lambda: jaxreg.make_folds(KEY, 50, 2, strata=pl.DataFrame(two))),
        ("weights=trials", lambda: jaxreg.glm(X, two, 0.1, family="binomial")),
        ("one call for each", lambda: jaxreg.cross_validate(KEY, max, Y, 2, folds=two)),
        ("a single group", lambda: jaxreg.glm(X, Y, 0.1, groups=two[:5])),
        ("so use jax.vmap", lambda: jaxreg.ridge(X, two, 1.0)),
        ("so ravel it", lambda: jaxreg.glm(X, two[:, 1:], 0.1, family="binomial")),
    ]:
        with pytest.raises(ValueError, match=advice):
            call()


@pytest.mark.slow
def test_the_advice_on_successes_and_failures_gives_statsmodels_fit():
    successes, trials = CODES % 4, 4 + CODES
    fit = jaxreg.glm(X, successes / trials, 0.0, family="binomial", weights=trials)
    counts = np.c_[successes, trials - successes]
    theirs = sm.GLM(counts, sm.add_constant(X), sm.families.Binomial()).fit(tol=1e-12)
    assert_allclose([fit.intercept, *fit.coef], theirs.params, atol=1e-6)


def test_a_prediction_without_the_fitted_offset_is_announced():
    offset = pd.Series(np.linspace(1, 2, 50))
    fit = jaxreg.glm(FRAME, Y, 0.1, offset=offset)
    for call in (fit.predict, fit.linear_predictor, lambda X: jax.jit(type(fit).predict)(fit, X)):
        with stops_with("fitted with an offset", UserWarning):
            call(X)
    with stops_with("row 0 is 0 in X but 49 in offset"):
        fit.predict(FRAME, offset=offset[::-1])
    plain = X @ np.asarray(fit.coef) + float(fit.intercept)
    assert_allclose(fit.predict(X, offset=0), plain)
    assert_allclose(fit.predict(sparse.csr_array(X), offset=2.0), plain + 2)
    assert_allclose(fit.predict(FRAME, offset=offset), plain + offset)


def test_offsets_for_several_classes_are_compared_with_the_classes():
    offset = pd.DataFrame(X[:, :3], columns=[0, 2, 1])
    for y in (CODES % 3, pd.get_dummies(CODES % 3)):
        with stops_with("column 1 is '1' in y but '2' in offset"):
            jaxreg.glm(X, y, 0.1, family="multinomial", offset=offset)
