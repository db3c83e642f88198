"""What can be read off a penalised fit: its frame, its names and its count of non-zeros."""

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxreg
from tests.glm.problems import SEVERAL, Y
from tests.problems import BASE_X, BASE_Y

TABLE = pd.DataFrame(BASE_X, columns=list("abcde"))


def test_a_frame_can_begin_with_the_intercept():
    fit = jaxreg.lasso(TABLE, BASE_Y, 0.1)
    assert list(fit.to_frame().index) == [*"abcde"]
    frame = fit.to_frame(intercept=True)
    assert list(frame.index) == ["intercept", *"abcde"]
    assert_array_equal(frame["coef"], np.r_[fit.intercept, fit.coef])

    path = jaxreg.lasso_path(TABLE, BASE_Y)
    frame = path.to_frame(list("vwxyz"), intercept=True)
    assert list(frame.index) == ["intercept", *"vwxyz"]
    assert_array_equal(frame.columns, path.lam)
    assert_array_equal(frame.T, np.c_[path.intercept, path.coef])


def test_a_frame_of_responses_names_the_columns_of_a_fit():
    responses = pd.DataFrame(SEVERAL, columns=["height", "weight", "noise"])
    fit = jaxreg.glm(TABLE, responses, 0.5)
    assert tuple(fit.responses) == ("height", "weight", "noise")
    frame = fit.to_frame(intercept=True)
    assert list(frame.columns) == list(responses.columns)
    assert list(frame.index) == ["intercept", *"abcde"]
    assert_array_equal(frame, np.vstack([fit.intercept, fit.coef]))
    assert fit.n_nonzero == 3 == np.count_nonzero(fit.coef) / 3, "variables count, not entries"
    with pytest.warns(UserWarning, match="offset"):
        fit.predict(TABLE, offset=responses.iloc[:, ::-1])
    assert jaxreg.glm(TABLE, SEVERAL, 0.5).responses is None


def test_non_zeros_are_counted_for_each_fit_and_a_failed_one_has_none():
    path = jaxreg.lasso_path(BASE_X, BASE_Y)
    assert_array_equal(path.n_nonzero, np.count_nonzero(np.asarray(path.coef), axis=1))
    assert set(path.n_nonzero.tolist()) >= {0, 3, 5}
    fits = jax.vmap(lambda lam: jaxreg.lasso(BASE_X, BASE_Y, lam))(np.array([0.5, -1.0]))
    assert_array_equal(fits.n_nonzero, [3, 0])


@pytest.mark.parametrize("family", ["gaussian", pytest.param("binomial", marks=pytest.mark.slow)])
def test_a_glm_with_no_columns_predicts_the_mean(family):
    fit = jaxreg.glm(BASE_X[:, :0], Y[family], 0.1, family=family)
    assert fit.info.ok
    assert fit.coef.shape == (0,)
    assert fit.n_nonzero == 0
    assert_allclose(fit.predict(BASE_X[:2, :0]), Y[family].mean())
