"""The conversions in docs/migrating.md. The calls to R are in tests/r_answers."""

import numpy as np
import pytest
from sklearn import (
    covariance,
    cross_decomposition,
    decomposition,
    linear_model,
    metrics,
    model_selection,
)

import jaxreg
from jaxreg.sklearn import GLMRegressor
from tests.problems import BASE_X as X
from tests.problems import BASE_Y as Y
from tests.r_answers import answers, tables, weights

N, P = X.shape
S = np.cov(X.T, bias=True)
TIGHT = {"tol": 1e-13, "max_iter": 10**5}


def on_tables(*others):
    """Each further table needs programs of its own, so those are in the slow set."""
    slow = [pytest.param(name, marks=pytest.mark.slow) for name in others]
    return pytest.mark.parametrize("table", ["base", *slow])


def assert_fit_is(fit, expected):
    np.testing.assert_allclose([fit.intercept, *fit.coef], expected, rtol=1e-7, atol=1e-8)


def assert_loadings_are(fit, expected):
    signs = np.sign(np.sum(np.asarray(fit.loadings).T * expected, axis=1, keepdims=True))
    np.testing.assert_allclose(signs * np.asarray(fit.loadings).T, expected, atol=1e-6)


def std(values, w):
    return np.average((values - np.average(values, 0, w)) ** 2, 0, w) ** 0.5


@on_tables("diabetes", "wine", "wide")
def test_glmnets_lasso_has_the_same_penalty_and_weights_but_rescales_penalty_factors(table):
    (X, y), theirs = tables()[table], answers()["glmnet"][table]
    (n, p), factors = X.shape, np.arange(X.shape[1])
    for case, w, v in [
        ("lasso", np.ones(n), np.ones(p)),
        ("weighted_lasso", weights(n), np.ones(p)),
        ("factors", np.ones(n), factors / factors.mean()),
    ]:
        fit = jaxreg.lasso(X, y, 0.1, weights=w, penalty_weights=v, standardize=True)
        assert_fit_is(fit, theirs[case])


def test_glmnet_counts_an_infinite_penalty_factor_as_one_when_it_rescales():
    f = np.array([0, 2, np.inf, 3, np.inf])
    v = f / np.where(np.isinf(f), 1, f).mean()
    fit = jaxreg.lasso(X, Y, 0.1, penalty_weights=v, standardize=True)
    assert_fit_is(fit, answers("selection")["excluded"])


def test_cv_glmnet_weights_each_fold_by_its_total_weight():
    w, folds = weights(N), np.repeat([0, 1, 2], [5, 10, 35])
    cv = jaxreg.lasso_cv(None, X, Y, [1, 0.1, 0.01], folds=folds, weights=w, standardize=True)
    cvm = np.average(cv.fold_mse, axis=0, weights=np.bincount(folds, w))
    np.testing.assert_allclose(cvm, answers("selection")["cvm"])


def test_penalty_weights_act_on_the_l1_part_alone():
    theirs = linear_model.Ridge(N * 0.5 * (1 - 0.3)).fit(X, Y)
    fit = jaxreg.elastic_net(X, Y, 0.5, 0.3, penalty_weights=np.zeros(P))
    assert_fit_is(fit, [theirs.intercept_, *theirs.coef_])


@on_tables("diabetes", "wine", "wide")
def test_glmnet_divides_the_ridge_part_by_the_weighted_spread_of_y(table):
    (X, y), theirs = tables()[table], answers()["glmnet"][table]
    for prefix, w in [("", np.ones(len(y))), ("weighted_", weights(len(y)))]:
        options = {"weights": w, "standardize": True}
        l1, l2 = 0.5 * 0.5, 0.5 * (1 - 0.5) / std(y, w)
        net = jaxreg.elastic_net(X, y, l1 + l2, l1 / (l1 + l2), **options)
        assert_fit_is(net, theirs[f"{prefix}net"])
        assert_fit_is(jaxreg.ridge(X, y, w.sum() / std(y, w), **options), theirs[f"{prefix}ridge"])


@on_tables("diabetes", "wine")
def test_without_an_intercept_glmnet_scales_x_about_its_mean_and_y_about_zero(table):
    (X, y), theirs = tables()[table], answers()["glmnet"][table]
    scale = X.std(axis=0)
    coef = np.asarray(jaxreg.lasso(X / scale, y, 0.1, intercept=False).coef) / scale
    np.testing.assert_allclose([0, *coef], theirs["lasso_no_intercept"], rtol=1e-6)

    w = weights(len(y))
    scale, s = std(X, w), np.average(y**2, weights=w) ** 0.5
    fit = jaxreg.ridge(X / scale, y, w.sum() / s, weights=w, intercept=False)
    np.testing.assert_allclose([0, *np.asarray(fit.coef) / scale], theirs["ridge_no_intercept"])


@on_tables("diabetes", "wide")
def test_glmnets_grid_starts_at_the_same_penalty_but_runs_lower_on_tall_data(table):
    (X, y), theirs = tables()[table], answers()["glmnet"][table]["grid"]
    tall = X.shape[0] >= X.shape[1]
    default = np.asarray(jaxreg.lasso_lams(X, y, standardize=True))
    assert default[-1] / default[0] == pytest.approx(1e-3 if tall else 1e-2)
    lams = jaxreg.lasso_lams(X, y, min_ratio=1e-4 if tall else 1e-2, standardize=True)
    np.testing.assert_allclose(np.asarray(lams)[:2], [theirs["first"], theirs["second"]])
    assert default[0] == pytest.approx(theirs["first"])
    assert (theirs["length"] < len(lams)) == tall  # On the wide table the fit keeps improving.


@on_tables("diabetes")
def test_elasticnets_naive_enet_penalises_the_plain_sum_of_squares(table):
    X, y = tables()[table]
    l1, l2 = 20 / (2 * len(y)), 5 / len(y)
    fit = jaxreg.elastic_net(X, y, l1 + l2, l1 / (l1 + l2))
    np.testing.assert_allclose(fit.coef, answers()["enet"][table], atol=1e-8)


@pytest.mark.parametrize("kind", ["predictor", "Gram"])
def test_elasticnets_spca_penalties_are_divided_by_n_only_for_data(kind):
    data = X if kind == "predictor" else jaxreg.Moments(cov=S, n=N)
    fit = jaxreg.spca(data, 2, np.array([10, 5]) / N, ridge=2 / N)
    assert_loadings_are(fit, answers()["spca"]["base"][kind])


def test_elasticnets_varnum_is_a_limit_on_non_zeros_with_no_charge_for_them():
    fit = jaxreg.spca(X, 2, criterion=0, max_nonzero=[3, 2], n_rounds=10 + 1)
    assert_loadings_are(fit, answers()["spca"]["base"]["varnum"])


def test_r_penalises_the_diagonal_of_the_precision_and_scikit_learn_does_not():
    for table, theirs in answers()["glassoFast"].items():
        rows = tables()[table][0].T
        for kind, matrix in [
            ("covariance", np.cov(rows, bias=True)),
            ("correlation", np.corrcoef(rows)),
        ]:
            ours = jaxreg.glasso(matrix, 0.1)
            np.testing.assert_allclose(ours.precision, theirs[kind], atol=1e-7)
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


@pytest.mark.parametrize("w", [np.ones(N), weights(N) + 1], ids=["unweighted", "weighted"])
def test_scikit_learns_ridge_cv_scores_minus_the_leave_one_out_error_times_the_mean_weight(w):
    theirs = linear_model.RidgeCV([3.0]).fit(X, Y, w)
    assert jaxreg.ridge(X, Y, 3.0, weights=w).loo * w.mean() == pytest.approx(-theirs.best_score_)


@pytest.mark.slow
def test_the_poisson_adapter_scores_r2_and_poisson_regressor_scores_deviance():
    counts = np.abs(Y).round()
    ours = GLMRegressor(0.1, family="poisson", l1_ratio=0.0).fit(X, counts)
    theirs = linear_model.PoissonRegressor(alpha=0.1, tol=1e-10).fit(X, counts)
    assert ours.score(X, counts) == pytest.approx(metrics.r2_score(counts, theirs.predict(X)))
    explained = metrics.d2_tweedie_score(counts, ours.predict(X), power=1)
    assert explained == pytest.approx(theirs.score(X, counts))


def test_scikit_learns_pca_has_components_in_rows_and_divides_by_n_minus_one():
    ours, theirs = jaxreg.pca(X, 2), decomposition.PCA(2).fit(X)
    np.testing.assert_allclose(ours.loadings.T, theirs.components_)
    np.testing.assert_allclose(ours.variance * N / (N - 1), theirs.explained_variance_)


def test_a_grid_search_of_pls_over_repeated_folds():
    counts, splits = [1, 2, 3, 4], model_selection.RepeatedKFold(n_repeats=2, random_state=0)
    search = model_selection.GridSearchCV(
        cross_decomposition.PLSRegression(),
        {"n_components": counts},
        scoring="neg_mean_squared_error",
        cv=splits,
    ).fit(X, Y)

    def error(train, test, k):
        fit = jaxreg.pls(X[train], Y[train], k, standardize=True)
        return metrics.mean_squared_error(Y[test], fit.predict(X[test]))

    errors = np.array([[error(*split, k) for k in counts] for split in splits.split(X)])
    np.testing.assert_allclose(errors.mean(axis=0), -search.cv_results_["mean_test_score"])
    assert int(jaxreg.select(errors.reshape(2, 5, 4), repeated=True)) == search.best_index_
