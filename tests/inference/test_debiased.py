"""`lasso_test` and `edge_test`, against their formulas on scikit-learn's exact lasso paths."""

import json

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.linear_model import lars_path

import jaxreg
from jaxreg import Status, edge_test, lasso_test
from jaxreg._core.tracing import largest_array
from tests import reference
from tests.problems import BASE_X, BASE_Y, assert_derivative_matches_differences, no_compilation

# Correlated columns in many units, which make variables leave the paths as well as enter.
_rng = np.random.default_rng(4)
_NORMAL = _rng.standard_normal((40, 300))
VERY_WIDE = (_NORMAL + np.roll(_NORMAL, 1, axis=1) + _NORMAL[:, :1] / 2) * np.geomspace(1, 50, 300)
X = VERY_WIDE[:, :50]
Y = 3 + X[:, [3, 10, 20]] @ [2, -1.5, 1] + _rng.standard_normal(40)
GROUPS = np.arange(40) % 11
FRAME = pd.DataFrame(BASE_X, columns=list("abcde"))
slow = pytest.mark.slow


def standardised(X):
    return (X - X.mean(axis=0)) / X.std(axis=0)


def lassos(X, y, lams):
    knots, _, coef = lars_path(X, y, method="lasso", alpha_min=lams[-1] / 2)
    coef = np.array([np.interp(-lams, -knots, row) for row in coef]).T
    return np.where(abs(coef) > 1e-14, coef, 0)


def square_root_lasso(X, j):
    level, others = np.sqrt(np.log(X.shape[1]) / len(X)), np.delete(X, j, axis=1)
    lams = level * np.geomspace(1, 0.02, 24)
    path = lassos(others, X[:, j], lams)
    is_small = lams <= level * (X[:, j] - path @ others.T).std(axis=1) * (1 + 1e-12)
    return np.insert(path[is_small.argmax()], j, 0)


def residual(v, columns):
    return v - columns @ np.linalg.lstsq(columns, v)[0]


def by_the_formulas(X, y, columns, refit=True, cov_type="classical", clusters=None):
    """The estimates, their errors and the degrees of freedom."""
    scale, X, y, n = X.std(axis=0), standardised(X), y - y.mean(), len(y)
    path = lassos(X, y, y.std() * np.geomspace(1, 1e-4, 80))
    path = path[np.maximum.accumulate((path != 0).sum(axis=1)) <= (n - 1) / 2]
    coef = min(path, key=lambda b: (y - X @ b).var() / (1 - 1.2 * (b != 0).sum() / (n - 1)) ** 2)
    r, df, found = y - X @ coef, n - 1 - (coef != 0).sum(), []
    members = np.eye(n) if clusters is None else np.unique(clusters)[:, None] == clusters
    for j in columns:
        slopes = square_root_lasso(X, j)
        z = residual(X[:, j], X[:, slopes != 0]) if refit else X[:, j] - X @ slopes
        u = residual(z, X[:, (coef != 0) & (np.arange(len(coef)) != j)])
        leverage = members @ u**2 / (u @ u) * (coef[j] != 0)
        robust = n * ((members @ (u * r) / (1 - leverage)) ** 2).sum()
        variance = ((u @ u) * (r @ r) if cov_type == "classical" else robust) / df
        found.append([coef[j] + z @ r / (u @ X[:, j]), variance**0.5 / abs(u @ X[:, j])] / scale[j])
    return *np.transpose(found), df if clusters is None else len(members) - 1


def assert_follows_the_formulas(X, y, columns, **options):
    tests = lasso_test(X, y, columns=columns, **options)
    estimate, stderr, df = by_the_formulas(X, y, columns, **options)
    assert_allclose([tests.estimate, tests.stderr], [estimate, stderr], rtol=1e-8)
    assert_allclose(tests.p_value, 2 * stats.t.sf(abs(estimate / stderr), df), rtol=1e-7)


@slow
@pytest.mark.parametrize(
    "options",
    [{"cov_type": "cluster", "clusters": GROUPS}, {"cov_type": "HC3", "refit": False}],
    ids=["cluster", "HC3"],
)
def test_all_slopes_of_a_wide_table(options):
    assert_follows_the_formulas(X, Y, range(50), **options)


@pytest.mark.slow
def test_a_tall_table_and_some_slopes_of_a_wide_one():
    assert_follows_the_formulas(X, Y, [10, 11])
    assert_follows_the_formulas(BASE_X, BASE_Y, range(5))


@slow
def test_a_few_columns_of_a_very_wide_table_need_no_square_array():
    assert_follows_the_formulas(VERY_WIDE, Y, [3, 299, 11])
    table = jax.ShapeDtypeStruct((40, 20_000), float)
    program = jax.make_jaxpr(lambda X: lasso_test(X, Y, columns=[0, 1]))(table)
    assert largest_array(program.jaxpr) <= 4 * 8 * 40 * 20_000


@pytest.mark.parametrize("rows", [BASE_X.cumsum(axis=1), pytest.param(X, marks=slow)], ids=len)
def test_edges_follow_lius_formula(rows):
    unit, (n, p) = standardised(rows), rows.shape
    slopes = np.array([square_root_lasso(unit, j) for j in range(p)])
    e = unit - unit @ slopes.T
    v, blank = e.var(axis=0), np.where(np.eye(p), np.nan, 1)
    estimate = blank * (e.T @ e / n + slopes * v + (slopes * v).T) / np.outer(v, v) ** 0.5
    stderr = blank * np.sqrt(np.maximum((e**2).T @ e**2 / n / np.outer(v, v), 1) / n)
    tests = edge_test(rows)
    assert_allclose([tests.estimate, tests.stderr], [estimate, stderr], rtol=1e-8)
    assert_allclose(tests.p_value, 2 * stats.t.sf(abs(estimate / stderr), n - 1), rtol=1e-7)
    assert_array_equal(tests.p_value, np.transpose(tests.p_value))


def test_results_have_names_and_frames():
    every, edges = lasso_test(FRAME, BASE_Y).to_frame(), edge_test(FRAME)
    with no_compilation():
        mixed = lasso_test(FRAME, BASE_Y, columns=["e", 0, -2, "b", 2]).to_frame()
        pairs = edges.to_frame()
    assert list(mixed.index) == list("eadbc")
    assert_allclose(mixed, every.loc[mixed.index], rtol=1e-12)
    assert lasso_test(BASE_X, BASE_Y, columns=np.arange(5)[::-1]).names[0] == "x4"
    assert len(pairs) == 10
    assert pairs.p["b", "d"] == np.asarray(edges.p_value)[1, 3]


def test_units_and_offsets_change_no_statistic():
    moved = BASE_X * [1e8, 1, 1e-8, 1, -1] + [0, 1e4, 0, 0, 0]
    found, expected = lasso_test(moved, 1e-6 * BASE_Y + 1e-3), lasso_test(BASE_X, BASE_Y)
    assert_allclose(np.abs(found.statistic), np.abs(expected.statistic), atol=1e-8)
    assert_allclose(edge_test(moved).p_value, edge_test(BASE_X).p_value, atol=1e-8)


def test_a_test_that_cannot_be_made_is_nan_and_says_why():
    for table, lost, cause in [
        (FRAME.assign(c=0.1), "c", "'c' are NaN: it is constant"),
        (FRAME.assign(d=1 - 3 * FRAME.b), "bd", "'b' are NaN, as .* 1 more: it is a copy of 'd'"),
    ]:
        is_lost = FRAME.columns.isin(list(lost))
        with pytest.warns(jaxreg.RankWarning, match=cause):
            assert_array_equal(np.isnan(lasso_test(table, BASE_Y).p_value), is_lost)
        with pytest.warns(jaxreg.RankWarning, match=cause):
            is_nan = np.isnan(edge_test(table).p_value)
        assert_array_equal(is_nan, is_lost[:, None] | is_lost | np.eye(5, dtype=bool))
    dummies = np.c_[BASE_X[:, :2], np.eye(3)[np.arange(50) % 3]]
    with pytest.warns(jaxreg.RankWarning, match="combination of the others"):
        assert_array_equal(np.isnan(lasso_test(dummies, BASE_Y).estimate), [0, 0, 1, 1, 1])
    constant = lasso_test(BASE_X, np.full(50, 0.1))
    assert np.isnan(constant.p_value).all() and not np.any(np.asarray(constant.estimate))


def test_bad_options_are_named():
    for cause, options in [
        ("no columns named 'z'", {"columns": "z"}),
        ("X is not a frame", {"X": BASE_X, "columns": ["a"]}),
        ("position 5", {"columns": [5]}),
        ("flatnonzero", {"columns": np.ones(5, bool)}),
        ("one or more", {"columns": []}),
        ("cov_type must be", {"cov_type": "HAC"}),
        ("needs clusters=", {"cov_type": "cluster"}),
        ("one way only", {"cov_type": "cluster", "clusters": BASE_X[:, :2] > 0}),
        ("at least 2 clusters", {"cov_type": "cluster", "clusters": np.zeros(50)}),
        ("at least 3 rows", {"X": BASE_X[:2], "y": BASE_Y[:2]}),
    ]:
        with no_compilation(), pytest.raises((ValueError, TypeError), match=cause):
            lasso_test(**{"X": FRAME, "y": BASE_Y, **options})


@slow
def test_lanes_of_responses_and_columns_in_float32():
    expected = by_the_formulas(X, Y, range(50))

    def test_one(y, column):
        return lasso_test(X, y, columns=column)

    with jax.enable_x64(False):
        by_column = jax.vmap(test_one, (None, 0))
        tests = jax.jit(jax.vmap(by_column, (0, None)))(np.stack([Y, -Y]), np.arange(51))
    statistic = np.asarray(tests.statistic)[:, :50, 0]
    assert_allclose(statistic, np.outer([1, -1], expected[0] / expected[1]), atol=1e-3)
    assert_array_equal(tests.info.status[0], [Status.OK] * 50 + [Status.INVALID_INPUT])


@slow
def test_derivatives():
    def statistics(X, y):
        return jax.numpy.append(lasso_test(X, y).statistic, edge_test(X).statistic[0, 1:])

    assert_derivative_matches_differences(statistics, BASE_X.cumsum(axis=1), BASE_Y)


@pytest.mark.shared
def test_colon_agrees_with_hdi_and_hdm():
    stored = json.loads((reference.SHARED / "prototypes" / "inference.json").read_text())
    genes = np.log(reference.table("colon.csv.gz").loc[:, "g0501":"g0570"])
    tests, hdi, hdm = lasso_test(genes, stored["y"]).to_frame(), stored["hdi"], stored["hdm"]
    assert (abs(tests.estimate - hdi["estimate"]) < 2 * tests.stderr).all()
    some = tests.iloc[hdm["columns"]]
    assert (abs(some.estimate - hdm["estimate"]) < some.stderr).all()
    assert np.flatnonzero(tests.p < 0.05 / 70).tolist() == [4, 24, 44]
