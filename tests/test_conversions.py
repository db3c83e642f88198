"""The conversions in docs/migrating.md.

R's values come from glmnet 4.1-8 (with thresh=1e-20), elasticnet 1.3 and glassoFast 1.0.1, on
X = BASE_X and y = BASE_Y, with w = (0:49) %% 4 and S = cov(X) * 49 / 50.
"""

import numpy as np
import pytest
from sklearn import covariance, decomposition, linear_model

import jaxreg
from tests.problems import BASE_X as X
from tests.problems import BASE_Y as Y

N, P = X.shape
S = np.cov(X.T, bias=True)
TIGHT = {"tol": 1e-13, "max_iter": 10**5}


def assert_fit_is(fit, expected):
    np.testing.assert_allclose([fit.intercept, *fit.coef], expected, atol=1e-8)


def assert_loadings_are(fit, expected):
    signs = np.sign(np.sum(np.asarray(fit.loadings).T * expected, axis=1, keepdims=True))
    np.testing.assert_allclose(signs * np.asarray(fit.loadings).T, expected, atol=1e-6)


def standardised_lasso(weights=(1.0,) * N, penalty_weights=(1.0,) * P):
    return jaxreg.lasso(
        X, Y, 0.1, weights=weights, penalty_weights=penalty_weights, standardize=True
    )


def test_glmnets_lasso_has_the_same_penalty_and_standardises():
    # coef(glmnet(X, y, lambda=0.1))
    assert_fit_is(standardised_lasso(), [0.904398376, 2.816943195, -1.855398487, 0, 0, 0.950383564])
    # glmnet(X, y)$lambda[1]
    assert jaxreg.lasso_lams(X, Y, standardize=True)[0] == pytest.approx(2.110806119)


def test_glmnets_weights_are_the_same():
    # coef(glmnet(X, y, lambda=0.1, weights=w))
    expected = [0.898965271, 2.855733763, -1.968244591, 0, 0, 0.968730592]
    assert_fit_is(standardised_lasso(weights=np.arange(N) % 4), expected)


def test_glmnet_rescales_penalty_factors_to_a_mean_of_one():
    # coef(glmnet(X, y, lambda=0.1, penalty.factor=0:4))
    expected = [0.932754318, 2.979640088, -1.915579444, 0, 0, 0.853839046]
    factors = np.arange(P)
    assert_fit_is(standardised_lasso(penalty_weights=factors / factors.mean()), expected)


def test_glmnet_divides_the_ridge_part_of_the_elastic_net_by_the_spread_of_y():
    # coef(glmnet(X, y, lambda=0.5, alpha=0.5))
    l1, l2 = 0.5 * 0.5, 0.5 * (1 - 0.5) / Y.std()
    fit = jaxreg.elastic_net(X, Y, l1 + l2, l1 / (l1 + l2), standardize=True)
    assert_fit_is(fit, [0.907773244, 2.389846177, -1.513305378, 0, 0, 0.771921113])


def test_glmnets_ridge_penalty_is_multiplied_by_n_over_the_spread_of_y():
    # coef(glmnet(X, y, lambda=1, alpha=0))
    expected = [0.858110046, 2.145676966, -1.379748987, -0.062398761, -0.160355747, 0.813724929]
    assert_fit_is(jaxreg.ridge(X, Y, N / Y.std(), standardize=True), expected)


def test_elasticnets_naive_enet_penalises_the_plain_sum_of_squares():
    # predict(enet(X, y, lambda=5, normalize=FALSE), s=20, mode="penalty", type="coefficients",
    #         naive=TRUE)
    l1, l2 = 20 / (2 * N), 5 / N
    fit = jaxreg.elastic_net(X, Y, l1 + l2, l1 / (l1 + l2))
    np.testing.assert_allclose(fit.coef, [2.201761923, -1.531597771, 0, 0, 0.856637132], atol=1e-8)


@pytest.mark.parametrize("data", [X, jaxreg.Moments(cov=S, n=N)], ids=["predictor", "Gram"])
def test_elasticnets_spca_penalties_are_divided_by_n_only_for_data(data):
    # Both of these, with sparse="penalty", eps.conv=1e-12 and max.iter=5000:
    # spca(X, 2, para=c(10, 5), lambda=2, type="predictor")
    # spca(S, 2, para=c(0.2, 0.1), lambda=0.04, type="Gram")
    expected = [[0, 0, 0, 0, 1], [0, 0.815455059, 0.281467396, 0.505775792, 0]]
    assert_loadings_are(jaxreg.spca(data, 2, np.array([10, 5]) / N, ridge=2 / N), expected)


def test_elasticnets_varnum_is_a_limit_on_non_zeros_with_no_charge_for_them():
    # spca(X, 2, para=c(3, 2), lambda=0, sparse="varnum", eps.conv=1e-12, max.iter=10)
    expected = [[0.0055869, 0, 0, 0.1439202, 0.9895735], [0, 0.999992, 0.0040006, 0, 0]]
    fit = jaxreg.spca(X, 2, criterion=0, max_nonzero=[3, 2], n_rounds=10 + 1)
    assert_loadings_are(fit, expected)


def test_r_penalises_the_diagonal_of_the_precision_and_scikit_learn_does_not():
    # glassoFast(S, 0.1, thr=1e-12)$wi[1, ]
    expected = [1.404633102, -0.059842353, 0, 0.018744965, -0.028790866]
    np.testing.assert_allclose(jaxreg.glasso(S, 0.1).precision[0], expected, atol=1e-7)
    _, precision = covariance.graphical_lasso(S, 0.1, tol=1e-12, enet_tol=1e-12)
    ours = jaxreg.glasso(S, 0.1, penalize_diagonal=False)
    np.testing.assert_allclose(ours.precision, precision, atol=1e-7)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (lambda: jaxreg.ridge(X, Y, 3.0), linear_model.Ridge(3.0)),
        (lambda: jaxreg.lasso(X, Y, 0.1), linear_model.Lasso(0.1, **TIGHT)),
        (
            lambda: jaxreg.elastic_net(X, Y, 0.5, 0.3),
            linear_model.ElasticNet(0.5, l1_ratio=0.3, **TIGHT),
        ),
    ],
    ids=["Ridge", "Lasso", "ElasticNet"],
)
def test_scikit_learns_alpha_is_lam(ours, theirs):
    theirs.fit(X, Y)
    assert_fit_is(ours(), [theirs.intercept_, *theirs.coef_])


def test_scikit_learns_lasso_cv_is_lasso_cv_without_a_key():
    ours, theirs = jaxreg.lasso_cv(None, X, Y), linear_model.LassoCV(**TIGHT).fit(X, Y)
    np.testing.assert_allclose(ours.lams, theirs.alphas_)
    np.testing.assert_allclose(ours.fold_mse, theirs.mse_path_.T)
    assert ours.lam_min == pytest.approx(theirs.alpha_)


def test_scikit_learns_ridge_cv_scores_minus_the_leave_one_out_error():
    theirs = linear_model.RidgeCV([3.0]).fit(X, Y)
    assert jaxreg.ridge(X, Y, 3.0).loo == pytest.approx(-theirs.best_score_)


def test_scikit_learns_pca_has_components_in_rows_and_divides_by_n_minus_one():
    ours, theirs = jaxreg.pca(X, 2), decomposition.PCA(2).fit(X)
    np.testing.assert_allclose(ours.loadings.T, theirs.components_)
    np.testing.assert_allclose(ours.variance * N / (N - 1), theirs.explained_variance_)
