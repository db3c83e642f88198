"""A SciPy sparse X gives the answers of the dense one, which another solver finds."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import jaxreg
from tests.problems import BASE_X, BASE_Y

DENSE = np.where(BASE_X > 0.3, BASE_X, 0) * [1, 10, 1, 0.1, 1]
OPTIONS = {"weights": np.arange(50.0) % 3, "standardize": True}
CALLS = {
    "lasso": lambda X: jaxreg.lasso(X, BASE_Y, 0.1, penalty_weights=[0, 1, 2, 1, 1], **OPTIONS),
    "adaptive": lambda X: jaxreg.adaptive_lasso(X, BASE_Y, 0.1, pilot=[3, 1, 0, 2, 1], **OPTIONS),
    "net": lambda X: jaxreg.elastic_net(X=X, y=BASE_Y, lam=0.1, l1_ratio=0.5),
    "path": lambda X: jaxreg.lasso_path(X, BASE_Y, jaxreg.lasso_lams(X, BASE_Y, n_lams=7)),
}


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[pytest.mark.slow] * (name != "lasso")) for name in CALLS],
)
def test_fits_and_predictions_equal_the_dense_ones(name):
    X = sparse.csr_array(DENSE)
    fit, dense = CALLS[name](X), CALLS[name](DENSE)
    assert type(fit) is jaxreg.LassoFit
    assert_allclose(fit.lam, dense.lam)
    assert_allclose(fit.coef, dense.coef, atol=1e-6)
    assert_allclose(fit.predict(X), dense.predict(DENSE), atol=1e-6)


@pytest.mark.slow
def test_cross_validation_under_jit_equals_the_dense_one():
    key, X = jax.random.key(0), sparse.coo_matrix(DENSE)
    cv = jax.jit(lambda y: jaxreg.lasso_cv(key, X, y))(BASE_Y)
    dense = jaxreg.lasso_cv(key, DENSE, BASE_Y)
    assert_allclose(cv.fold_mse, dense.fold_mse, rtol=1e-6)
    assert_allclose([cv.lam_min, cv.lam_1se], [dense.lam_min, dense.lam_1se])


def test_what_cannot_be_done_is_refused_by_name():
    X = sparse.csc_array(DENSE)
    with pytest.raises(TypeError, match="lasso_constrained needs a dense X"):
        jaxreg.lasso_constrained(X, BASE_Y, 1.0)
    with pytest.raises(ValueError, match="pass pilot="):
        jaxreg.adaptive_lasso(X, BASE_Y, 0.1)
    with pytest.raises(ValueError, match=r"y must have shape \(50,\)"):
        jaxreg.lasso(X, BASE_X, 0.1)
    with pytest.raises(ValueError, match="lasso_path: X must be finite"):
        jaxreg.lasso_path(X * np.nan, BASE_Y)
    with pytest.raises(TypeError, match="family"):
        jaxreg.lasso(X, BASE_Y, 0.1, family="poisson")
