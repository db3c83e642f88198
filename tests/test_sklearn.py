import pickle

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import covariance, linear_model
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

import jaxreg
from jaxreg import sklearn as adapters
from tests.problems import BASE_X, BASE_Y

FRAME = pd.DataFrame(BASE_X, columns=list("abcde"))
WEIGHTS = np.arange(50) % 4.0
SPIKED = FRAME.assign(b=FRAME.a + FRAME.b / 3, d=FRAME.c + FRAME.d / 2) * [3, 3, 1, 1, 0.5]
TIGHT = {"tol": 1e-13, "max_iter": 10**5}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::jaxreg.RankWarning", "ignore::jaxreg.EmptyComponentWarning")
@pytest.mark.parametrize("name", adapters.__all__)
def test_scikit_learns_own_checks_pass_with_jax_at_its_default_precision(name, float32):
    estimator = getattr(adapters, name)()
    results = estimator_checks.check_estimator(estimator, on_skip=None)
    skipped = {result["check_name"] for result in results if result["status"] != "passed"}
    assert skipped <= {"check_array_api_input"}
    estimator_checks.check_dataframe_column_names_consistency(name, estimator)


@pytest.mark.parametrize("name", adapters.__all__)
def test_parameters_survive_cloning_and_show_in_the_repr(name):
    estimator = getattr(adapters, name)()
    assert repr(estimator) == f"{name}()"
    changed = dict.fromkeys(estimator.get_params(), 7)
    assert clone(estimator.set_params(**changed)).get_params() == changed


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (adapters.OLS(), linear_model.LinearRegression()),
        (adapters.Ridge(3.0, fit_intercept=False), linear_model.Ridge(3.0, fit_intercept=False)),
        (adapters.Lasso(0.1), linear_model.Lasso(0.1, **TIGHT)),
        (
            adapters.ElasticNet(0.5, l1_ratio=0.3),
            linear_model.ElasticNet(0.5, l1_ratio=0.3, **TIGHT),
        ),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_regressors_replace_scikit_learns_in_float64_even_with_jax_in_float32(
    ours, theirs, float32
):
    ours = pickle.loads(pickle.dumps(ours.fit(FRAME, BASE_Y, sample_weight=WEIGHTS)))
    theirs.fit(FRAME, BASE_Y, sample_weight=WEIGHTS)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-10)
    np.testing.assert_allclose(ours.predict(FRAME), theirs.predict(FRAME), atol=1e-10)
    assert list(ours.feature_names_in_) == list("abcde")
    with pytest.raises(ValueError, match="feature names"):
        ours.predict(FRAME[list("edcba")])
    assert not jax.config.jax_enable_x64


@pytest.mark.slow
@pytest.mark.parametrize("name", ["Lasso", "ElasticNet"])
def test_the_lassos_take_a_sparse_table_as_scikit_learns_do(name):
    rows = sparse.coo_array(BASE_X * (BASE_X > 0))
    ours = getattr(adapters, name)(0.1).fit(rows, BASE_Y, WEIGHTS)
    theirs = getattr(linear_model, name)(0.1, **TIGHT).fit(rows, BASE_Y, WEIGHTS)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-7)
    np.testing.assert_allclose(ours.predict(rows), theirs.predict(rows), atol=1e-6)


def test_a_search_over_pcr_scores_as_one_over_pca_and_least_squares():
    counts = [1, 3, 5]
    theirs = make_pipeline(StandardScaler(), PCA(), linear_model.LinearRegression())
    theirs = GridSearchCV(theirs, {"pca__n_components": counts}).fit(FRAME, BASE_Y)
    ours = GridSearchCV(adapters.PCR(standardize=True), {"n_components": counts}, refit=False)
    scores = [s.cv_results_["mean_test_score"] for s in (ours.fit(FRAME, BASE_Y), theirs)]
    np.testing.assert_allclose(*scores, atol=1e-10)


def test_graphical_lasso_replaces_scikit_learns():
    ours = adapters.GraphicalLasso(0.1).fit(SPIKED)
    theirs = covariance.GraphicalLasso(0.1, tol=1e-12, enet_tol=1e-12).fit(SPIKED)
    np.testing.assert_allclose(ours.precision_, theirs.precision_, atol=1e-6)
    np.testing.assert_allclose(ours.covariance_, theirs.covariance_, atol=1e-6)
    assert ours.score(SPIKED[:9]) == pytest.approx(theirs.score(SPIKED[:9]))


def test_spca_without_a_penalty_is_pca():
    ours, theirs = adapters.SPCA(2, alpha=0.0).fit(SPIKED), PCA(2).fit(SPIKED)
    np.testing.assert_allclose(ours.transform(SPIKED), theirs.transform(SPIKED), atol=1e-8)
    np.testing.assert_allclose(ours.explained_variance_ratio_, theirs.explained_variance_ratio_)


def test_gas_pca_finds_the_two_pairs_and_names_its_scores_in_a_pipeline():
    pipeline = make_pipeline(StandardScaler(), adapters.GASPCA(2, max_nonzero=2))
    scores = pipeline.set_output(transform="pandas").fit_transform(SPIKED)
    assert list(scores) == ["gaspca0", "gaspca1"]
    fit = pipeline[-1]
    assert {"".join(fit.feature_names_in_[row != 0]) for row in fit.components_} == {"ab", "cd"}
    assert scores.gaspca0.var(ddof=0) == pytest.approx(fit.explained_variance_[0])


def test_cardinality_pca_standardises_raw_rows_as_a_pipeline_would():
    ours = adapters.CardinalityPCA(2, n_nonzero=2, standardize=True).fit(SPIKED)
    assert {"".join(ours.feature_names_in_[row != 0]) for row in ours.components_} == {"ab", "cd"}
    expected = StandardScaler().fit_transform(SPIKED) @ ours.components_.T
    np.testing.assert_allclose(ours.transform(SPIKED), expected, atol=1e-12)
    assert expected[:, 0].var() == pytest.approx(ours.explained_variance_[0])


@pytest.mark.slow
@pytest.mark.parametrize("kernel", ["diagonal", "inverse", "pinv", "glasso", "quic"])
def test_a_named_kernel_is_built_on_a_seeded_bootstrap(kernel):
    ours = adapters.GASPCA(2, kernel=kernel, rho=0.002, n_replicates=100, random_state=3)
    key = jax.random.key(np.random.RandomState(3).randint(2**31 - 1))
    boot = jaxreg.kernels.bootstrap(key, SPIKED, 2, n_replicates=100)
    built = getattr(jaxreg.kernels, kernel)(boot, *[0.002] * (kernel in ("glasso", "quic")))
    expected = jaxreg.gas_pca(SPIKED, 2, kernel=built)
    np.testing.assert_array_equal(ours.fit(SPIKED).components_, expected.loadings.T)
    np.testing.assert_array_equal(ours.alpha_, expected.lam)


def test_an_unknown_kernel_is_named():
    with pytest.raises(ValueError, match=r"kernel must be one of 'factor'.*not 'bootstrap'"):
        adapters.GASPCA(kernel="bootstrap").fit(SPIKED)
