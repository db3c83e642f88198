"""Awkward and bad inputs, for every estimator to which they apply."""

import warnings

import jax
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import jaxreg
from tests.contract.estimators import ALL, COMPONENTS, DEBIASED, REGRESSIONS, each
from tests.problems import BASE_X, BASE_Y, no_compilation

FITS = REGRESSIONS + COMPONENTS
ON_ROWS = FITS + DEBIASED
FIRST = np.eye(5)[0]


@each(ON_ROWS)
def test_lists_integers_booleans_and_frames_equal_their_float_copies(estimator):
    counts = (BASE_X * 40).astype(np.int8)
    mixed = pd.DataFrame(BASE_X).assign(flag=BASE_X[:, 4] > 0).drop(columns=4)
    nullable = (
        pd.DataFrame(BASE_X).astype("Float64").assign(n=pd.array(counts[:, 4] // 40, "Int64"))
    )
    y, others = pd.Series(BASE_Y), (BASE_X.astype(">f8"), BASE_X.astype(np.longdouble))
    for X in (BASE_X.tolist(), counts, BASE_X > 0, mixed, nullable.drop(columns=4), *others):
        with warnings.catch_warnings(action="ignore", category=jaxreg.EmptyComponentWarning):
            fit, expected = estimator(X, y), estimator(np.array(X, float), BASE_Y)
        assert_array_equal(estimator.value(fit), estimator.value(expected))


@each(FITS)
def test_a_frames_names_are_kept_and_compared_but_matching_is_by_position(estimator):
    frame, expected = pd.DataFrame(BASE_X, columns=list("abcde")), estimator(BASE_X, BASE_Y)
    assert expected.names is None
    for table in (pl.DataFrame(BASE_X, list("abcde")), frame):
        result = estimator(table, BASE_Y)
        assert result.names == tuple("abcde")
        assert jax.tree.structure(result) == jax.tree.structure(expected)
    fit = getattr(result, "fit", result)
    assert list(fit.to_frame().index[-5:]) == list("abcde")
    apply = getattr(fit, "predict", None) or fit.transform
    with pytest.warns(jaxreg.LabelWarning, match="column 1 is 'b' in the fit but 'c' in X"):
        assert_array_equal(apply(frame.set_axis(list("acbde"), axis=1)), apply(frame))
    if estimator.takes_y:
        with pytest.warns(jaxreg.LabelWarning, match="row 0 is 0 in X but 49 in y"):
            by_position = estimator(frame, pd.Series(BASE_Y, index=range(50)[::-1]))
        assert_array_equal(estimator.value(by_position), estimator.value(expected))


@each(ON_ROWS, without=["gas_pca_inverse"])
def test_a_new_number_of_rows_compiles_nothing(estimator):
    expected = estimator(BASE_X, BASE_Y)
    with no_compilation():
        fit = estimator(BASE_X[:47], BASE_Y[:47])
    shapes = [(47,) if x.shape == (50,) else x.shape for x in jax.tree.leaves(expected)]
    assert [x.shape for x in jax.tree.leaves(fit)] == shapes


@each(ON_ROWS, without=["gas_pca_inverse"])
def test_bad_values_are_refused_before_anything_is_compiled(estimator):
    X = np.ones((33, 17))
    X[4, 2] = np.nan
    with no_compilation(), pytest.raises(ValueError, match=r"(X|data)\[4, 2\] is nan"):
        estimator(X, BASE_Y[:33])


@each(REGRESSIONS)
def test_a_row_of_weight_zero_may_hold_anything(estimator):
    weights = 1.0 * (np.arange(50) % 7 > 0)
    expected = estimator(BASE_X, BASE_Y, weights=weights)
    for code in (np.nan, -np.inf, 1e300):
        X, y = np.where(weights[:, None] > 0, BASE_X, code), np.where(weights > 0, BASE_Y, code)
        assert_array_equal(
            estimator.value(estimator(X, y, weights=weights)), estimator.value(expected)
        )


@each(ALL)
def test_bad_values_raise_and_name_the_argument(estimator):
    for value in (np.nan, np.inf):
        with pytest.raises(ValueError, match=r"(X|data|gram|cov) must be finite"):
            estimator(np.where(BASE_X > 2, value, BASE_X), BASE_Y)
        if estimator.takes_y:
            with pytest.raises(ValueError, match=r"(y|target) must be finite"):
                estimator(BASE_X, np.where(BASE_Y > 5, value, BASE_Y))
    if estimator.has_setting:
        with pytest.raises(
            ValueError, match=r"(lams?|bound|n_components|n_nonzero|criterion) must be"
        ):
            estimator(BASE_X, BASE_Y, -estimator.settings[0])


@each(ON_ROWS)
def test_bad_shapes_and_types_raise(estimator):
    missing = pd.DataFrame(BASE_X).astype("Float64").mask(BASE_X > 2)
    for X, error, cause in (
        (BASE_X[:0], ValueError, "it is empty"),
        (BASE_X[:, 0], ValueError, "must have shape"),
        *[(sparse.csr_array(BASE_X), TypeError, "is sparse")] * (not estimator.takes_y),
        (BASE_X * 1j, TypeError, "real numbers"),
        (BASE_X.astype(str), TypeError, "not text"),
        (list(np.ma.masked_greater(BASE_X, 2)), ValueError, "masked"),
        (
            pl.DataFrame(BASE_X).with_columns(day=pl.date(2020, 1, 1)),
            TypeError,
            "'day' holds dates",
        ),
        (missing, (TypeError, ValueError), "missing|finite"),
    ):
        with pytest.raises(error, match=cause):
            estimator(X, BASE_Y)
    if estimator.takes_y:
        with pytest.raises(ValueError, match="one-dimensional"):
            estimator(BASE_X, BASE_Y[:, None])
        with pytest.raises(ValueError, match=r"y must have shape \(50,\)"):
            estimator(BASE_X, BASE_Y[1:])


@each(ON_ROWS)
def test_a_large_offset_changes_nothing(estimator):
    shifted = BASE_X + 1e8 * FIRST
    fit, expected = estimator(shifted, BASE_Y), estimator(shifted - 1e8 * FIRST, BASE_Y)
    assert_allclose(estimator.value(fit), estimator.value(expected), atol=1e-9)


@each(FITS, without=["gas_pca_inverse"])
def test_a_constant_column_gets_zero(estimator):
    with warnings.catch_warnings(action="ignore", category=jaxreg.RankWarning):
        fit, expected = (estimator(np.where(FIRST, c, BASE_X), BASE_Y) for c in (0.1, 0.0))
    values = np.asarray(estimator.value(fit))
    assert np.abs(values[0] if estimator.answer == "loadings" else values[..., 0]).max() < 1e-15
    assert_allclose(values, estimator.value(expected), atol=1e-12)


@each(ON_ROWS)
@pytest.mark.parametrize("column", [1.7e9 + np.arange(50.0), 1_700_000_000_000 + np.arange(50)])
def test_silent_narrowing_is_announced(estimator, column, float32):
    X = np.where(FIRST > 0, column[:, None], (40 * BASE_X).astype(int))
    # Warnings are errors here, so the call stops before any work.
    with pytest.raises(jaxreg.RoundingWarning, match=r"column 0 .*jax_enable_x64"):
        estimator(X, BASE_Y)


@each(REGRESSIONS)
def test_a_constant_response_gives_zero_slopes(estimator):
    fit = estimator(BASE_X, np.full(50, 0.1))
    assert not np.asarray(estimator.value(fit)).any()
    assert_allclose(getattr(fit, "fit", fit).intercept, 0.1)


@each(REGRESSIONS, without=["lasso_cv", "glm_cv"], quick=["ols", "ridge", "lasso", "glm"])
def test_weight_zero_deletes_a_row_and_units_cancel_when_standardising(estimator):
    options = {} if estimator.name == "ols" else {"standardize": True}
    weights, units = 1.0 * (np.arange(50) < 30), np.array([1e8, 1, 1e7, 1, 1e-8])
    X = np.where(weights[:, None] > 0, BASE_X, 1e6) * units
    fit = estimator(X, BASE_Y, weights=weights, **options)
    expected = estimator(BASE_X[:30], BASE_Y[:30], **options)
    assert_allclose(np.asarray(fit.coef) * units, expected.coef, atol=1e-8)
    assert_allclose(fit.intercept, expected.intercept, atol=1e-8)
    for bad in (0 * weights, np.r_[-1, weights[1:]]):
        with pytest.raises(ValueError, match="weights must be"):
            estimator(X, BASE_Y, weights=bad, **options)


@each(REGRESSIONS, without=["lasso_cv", "lasso_path", "glm_cv", "glm_path"], quick=["ols", "lasso"])
def test_one_row_and_one_column(estimator):
    setting = 1 if estimator.name in ("pcr", "pls") else None
    with warnings.catch_warnings(action="ignore", category=jaxreg.RankWarning):
        fit = estimator(BASE_X[:1, :1], BASE_Y[:1], setting)
    assert (fit.coef[0], fit.intercept) == (0, BASE_Y[0])


@each(COMPONENTS[:4])
def test_constant_data_have_no_variance(estimator):
    with warnings.catch_warnings(action="ignore", category=jaxreg.EmptyComponentWarning):
        fit = estimator(np.full((50, 5), 0.1), BASE_Y)
    assert_array_equal([fit.variance, fit.variance_ratio], 0)
    assert np.isfinite(fit.loadings).all()
