"""SPCA, SAS-PCA and GAS-PCA against R, a plain reimplementation and known truths."""

import json
import re
from pathlib import Path

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxreg
from jaxreg._data.gram import Gram
from jaxreg._l1.small_path import MOST_SWEPT_WHOLE
from jaxreg._sparse_pca.a_step import a_step, svd_by_reflections
from jaxreg._sparse_pca.warm_b_step import MOST_INVERTED
from tests import reference
from tests.optimality import subgradient_gap
from tests.problems import assert_derivative_matches_differences
from tests.sparse_pca import spiked

WIDE, _ = spiked.draw(np.random.default_rng(0), 40, 50)
WIDE_COV = np.cov(WIDE.T, bias=True)
BIC = np.log(40) / 40


@pytest.fixture(autouse=True)
def unpadded(monkeypatch):
    """Padding would make these small wide tables tall, and leave the wide algorithms untested."""
    monkeypatch.setattr("jaxreg._data.moments.is_on_host", lambda *_: False)


def assert_b_is_the_best_knot(fit, kernels, charge, adaptive, max_nonzero=(np.inf, np.inf)):
    for j, kernel in enumerate(kernels):
        alpha = np.asarray(fit.A[:, j])
        beta, score = spiked.best_knot(kernel, alpha, charge, adaptive, max_nonzero[j])
        assert_allclose(fit.B[:, j], beta, atol=1e-8)
        assert int(fit.n_nonzero[j]) == np.count_nonzero(beta)
        assert fit.score[j] == pytest.approx(score)


@pytest.mark.parametrize("spec", reference.files("sparse_pca"))
def test_spca_reaches_the_converged_answer_of_r(spec):
    settings, answer = spec["cases"][1]["params"], spec["cases"][1]["answer"]
    data = jaxreg.Moments(cov=reference.covariance(spec), n=180)
    fit = jaxreg.spca(data, 6, settings["lambda1"], ridge=settings["lambda2"])
    sign = np.sign((np.asarray(fit.loadings) * answer["loadings"]).sum(0))
    for name in ("loadings", "A", "B"):
        assert_allclose(np.asarray(getattr(fit, name)) * sign, answer[name], atol=1e-6)
    assert_array_equal(fit.n_nonzero, [7, 4, 4, 1, 1, 1])
    assert_allclose(fit.variance_ratio, answer["adjusted_variance_ratio"], atol=1e-7)


def test_spca_reaches_the_answer_of_elasticnet_on_seeded_data():
    for case in json.loads(Path(__file__).with_name("elasticnet.json").read_text()):
        fit = jaxreg.spca(WIDE, 2, case["lam"], ridge=case["ridge"])
        sign = np.sign((np.asarray(fit.loadings) * case["loadings"]).sum(0))
        assert_allclose(np.asarray(fit.loadings) * sign, case["loadings"], atol=1e-6)
        assert_allclose(fit.variance_ratio, case["variance_ratio"], atol=1e-6)


@pytest.mark.shared
def test_the_default_on_pitprops():
    fit = jaxreg.gas_pca(jaxreg.Moments(cov=reference.table("pitprops.csv"), n=180), 3)
    first = [0.4324, 0.4472, 0, 0, -0.1071, 0.0799, 0.2918, 0.3738, 0.4017, 0.4241, 0, -0.1703, 0]
    assert_array_equal(fit.n_nonzero, [9, 10, 5])
    assert_allclose(fit.loadings[:, 0], first, atol=6e-5)


@pytest.mark.parametrize(("estimator", "adaptive"), [(jaxreg.spca, False), (jaxreg.sas_pca, True)])
def test_selection_from_wide_data_is_the_best_knot_in_any_units(estimator, adaptive):
    fit = estimator(WIDE, 2)
    assert_b_is_the_best_knot(fit, [WIDE_COV] * 2, BIC * WIDE.var(0).mean(), adaptive)
    assert_allclose(estimator(WIDE * 1e-6 + 1, 2).loadings, fit.loadings, atol=1e-7)
    assert_b_is_the_best_knot(estimator(WIDE, 2, criterion=2.0), [WIDE_COV] * 2, 2 / 40, adaptive)


@pytest.mark.parametrize(("estimator", "adaptive"), [(jaxreg.spca, False), (jaxreg.sas_pca, True)])
def test_selection_among_few_variables_is_the_best_knot(estimator, adaptive):
    rng = np.random.default_rng(0)
    for _ in range(10):  # Correlated enough for variables to leave the path.
        X = rng.standard_normal((40, 12)) @ rng.standard_normal((12, 12))
        assert X.shape[1] <= MOST_SWEPT_WHOLE < WIDE.shape[1]
        cov = np.cov(X.T, bias=True)
        for criterion, most in ((2.0, [12, 12]), (0.0, [10, 3])):
            fit = estimator(X, 2, criterion=criterion, max_nonzero=most)
            assert_b_is_the_best_knot(fit, [cov] * 2, criterion / 40, adaptive, most)


def test_a_diagonal_kernel_gets_its_best_knot():
    boot = jaxreg.kernels.bootstrap(jax.random.key(0), WIDE, 2, n_replicates=200)
    kernel = jaxreg.kernels.diagonal(boot)
    for criterion, most in ((np.log(40), [50, 50]), (0.0, [7, 30])):
        fit = jaxreg.gas_pca(WIDE, 2, kernel=kernel, criterion=criterion, max_nonzero=most)
        assert_b_is_the_best_knot(fit, np.asarray(kernel.dense()), criterion / 40, True, most)


@pytest.mark.slow
@pytest.mark.parametrize("estimator", [jaxreg.spca, jaxreg.sas_pca])
def test_float32_follows_the_path_on_collinear_spectra(estimator):
    rng = np.random.default_rng(0)
    for _ in range(5):
        X = rng.standard_normal((40, 50)).cumsum(axis=1) + 0.1 * rng.standard_normal((40, 50))
        expected = np.asarray(estimator(X, 2).variance_ratio)
        with jax.enable_x64(False):
            assert_allclose(estimator(X, 2).variance_ratio, expected, atol=1e-3)


@pytest.mark.shared
def test_float32_selects_on_the_gasoline_spectra(float32):
    assert jaxreg.spca(reference.table("gasoline.csv").drop(columns="octane"), 3).info.ok


def test_a_round_moves_the_targets_to_the_polar_factor():
    first, second = (jaxreg.sas_pca(WIDE, 2, n_rounds=rounds) for rounds in (1, 2))
    left, _, right = np.linalg.svd(WIDE_COV @ first.B, full_matrices=False)
    assert_allclose(np.abs(second.A), np.abs(left @ right), atol=1e-12)
    assert (first.info.n_iter, second.info.n_iter) == (1, 2)


@pytest.mark.slow
def test_the_factor_search_finds_the_best_knot():
    rng = np.random.default_rng(1)
    for trial in range(30):
        X = spiked.draw(rng, 40, 50, 0.2)[0] @ (
            np.eye(50) + trial / 100 * rng.normal(size=(50, 50))
        )
        kernels = np.asarray(jaxreg.kernels.factor(X, 2).dense())
        assert_b_is_the_best_knot(jaxreg.gas_pca(X, 2), kernels, np.log(40 * 50) / 40, True)
        capped = jaxreg.gas_pca(X, 2, criterion=0.0, max_nonzero=[7, 30])
        assert_b_is_the_best_knot(capped, kernels, 0.0, True, (7, 30))


@pytest.mark.shared
def test_the_factor_search_allows_for_variables_that_leave():
    X = reference.table("gasoline.csv").drop(columns="octane")
    fit = jaxreg.gas_pca(X, 3, n_rounds=5)
    kernels = np.asarray(jaxreg.kernels.factor(X, 3).dense())
    assert_b_is_the_best_knot(fit, kernels, np.log(60 * 401) / 60, True, [np.inf] * 3)


@pytest.mark.slow
def test_a_factored_kernel_and_its_dense_form_agree():
    kernel = jaxreg.kernels.factor(WIDE, 2)
    selected = jaxreg.gas_pca(WIDE, 2, kernel=kernel.dense(), criterion="ebic")
    assert_allclose(selected.B, jaxreg.gas_pca(WIDE, 2).B, atol=1e-10)
    for lam in (0.05, 0.0):
        factored, dense = (jaxreg.gas_pca(WIDE, 2, lam, kernel=k) for k in (kernel, kernel.dense()))
        assert_allclose(factored.B, dense.B, atol=1e-10)
    assert_allclose(factored.loadings, jaxreg.pca(WIDE, 2).loadings, atol=1e-10)


@pytest.mark.slow
def test_a_ridge_lets_more_loadings_than_rows_be_kept():
    fit = jaxreg.spca(WIDE, 2, ridge=0.5, criterion=0.0, max_nonzero=[45, 3])
    assert_array_equal(fit.n_nonzero, [45, 3])
    B = np.asarray(fit.B)
    assert subgradient_gap(2 * WIDE_COV @ (fit.A - B) - B, B, np.asarray(fit.lam)) < 1e-9


@pytest.mark.parametrize(("lam", "ridge"), [(0.3, 1e-9), (0.01, 1e-9), (0.01, 0.5)])
def test_spca_at_a_given_penalty_is_stationary(lam, ridge):
    fit = jaxreg.spca(WIDE, 2, lam, ridge=ridge)
    A, B = np.asarray(fit.A), np.asarray(fit.B)
    assert subgradient_gap(2 * WIDE_COV @ (A - B) - 2 * ridge * B, B, lam) < 1e-7
    left, _, right = np.linalg.svd(WIDE_COV @ B, full_matrices=False)
    assert_allclose(A, left @ right, atol=2e-8)
    scores = (WIDE - WIDE.mean(0)) @ fit.loadings
    assert_allclose(fit.variance, np.diag(np.linalg.qr(scores)[1]) ** 2 / 40)


@pytest.mark.slow
def test_spca_with_kept_inverses_is_stationary():
    X = WIDE[:, :20]
    assert X.shape[1] <= min(len(X), MOST_INVERTED)
    cov = np.cov(X.T, bias=True)
    for lam, ridge in (([0.3, 0.3], 1e-9), ([0.01, 0.02], 0.5), ([0.0, 0.1], 1e-9)):
        fit = jaxreg.spca(X, 2, lam, ridge=ridge)
        A, B = np.asarray(fit.A), np.asarray(fit.B)
        assert subgradient_gap(2 * cov @ (A - B) - 2 * ridge * B, B, np.array(lam)) < 1e-7
        left, _, right = np.linalg.svd(cov @ B, full_matrices=False)
        assert_allclose(A, left @ right, atol=2e-8)


def test_no_penalty_is_pca():
    assert_allclose(
        jaxreg.spca(WIDE, 2, [0.0, 0.0]).loadings, jaxreg.pca(WIDE, 2).loadings, atol=1e-10
    )


def test_an_empty_component_takes_nothing_from_the_other():
    with pytest.warns(jaxreg.EmptyComponentWarning):
        fit = jaxreg.spca(WIDE, 2, [1e4, 0.1])
    assert not fit.loadings[:, 0].any()
    assert_allclose(fit.variance, [0, np.var(WIDE @ fit.loadings[:, 1])])
    assert_allclose(fit.A.T @ fit.A, np.eye(2), atol=1e-12)
    with pytest.warns(jaxreg.EmptyComponentWarning):
        assert not jaxreg.spca(WIDE, 2, [1e4, 1e4]).variance_ratio.any()


def test_without_keep_empty_the_svd_invents_coordinate_axes():
    fit = jaxreg.gas_pca(WIDE[:, ::-1], 2, kernel=0.5 * np.eye(50), keep_empty=False)
    assert_allclose(fit.loadings, np.eye(50, 2))


def test_a_search_cut_short_says_so():
    for estimator in (jaxreg.spca, jaxreg.gas_pca):
        with pytest.warns(jaxreg.ConvergenceWarning, match="raise max_iter"):
            estimator(WIDE, 2, max_iter=3)
    with pytest.warns(jaxreg.ConvergenceWarning, match="after 3 rounds; raise max_iter"):
        jaxreg.spca(WIDE, 2, [0.3, 0.3], max_iter=3)


def test_advice_names_the_cause():
    for call in (
        lambda **tol: jaxreg.spca(WIDE, 2, [2.0, 2.0], **tol),
        lambda **tol: jaxreg.gas_pca(WIDE, 2, **tol),
    ):
        with pytest.warns(jaxreg.ConvergenceWarning, match="below what rounding allows") as said:
            assert call(tol=1e-18).info.n_iter < 1000, "a stalled alternation stops"
        assert "max_iter" not in str(said[0].message)
        assert "float64" not in str(said[0].message)
    with pytest.warns(jaxreg.ConvergenceWarning, match="hides the best knot"):
        jaxreg.spca(WIDE, 2, criterion=1e-15)
    with pytest.warns(jaxreg.EmptyComponentWarning, match="lower criterion"):
        jaxreg.gas_pca(WIDE, 2, criterion=1e6)
    with pytest.warns(jaxreg.EmptyComponentWarning, match="its max_nonzero is 0"):
        jaxreg.gas_pca(WIDE, 2, max_nonzero=[3, 0])


@pytest.mark.parametrize("option", [{"criterion": "aic"}, {"n_rounds": 3}])
def test_an_option_that_a_given_penalty_leaves_unused_is_named(option):
    with pytest.warns(UserWarning, match=f"{next(iter(option))} does not affect the fit"):
        fit = jaxreg.spca(WIDE, 2, [2.0, 2.0], **option)
    assert_array_equal(fit.B, jaxreg.spca(WIDE, 2, [2.0, 2.0]).B)


def test_requests_that_make_no_sense_are_refused():
    with pytest.raises(ValueError, match="one or the other"):
        jaxreg.spca(WIDE, 2, 0.1, max_nonzero=3)
    with pytest.raises(ValueError, match="criterion must be one of"):
        jaxreg.spca(WIDE, 2, criterion="cv")
    with pytest.raises(ValueError, match="below the rank"):
        jaxreg.gas_pca(WIDE, 39)
    with pytest.raises(np.linalg.LinAlgError, match="below the rank"):
        jaxreg.gas_pca(np.tile(WIDE[:, :2], 25), 2)
    with pytest.raises(ValueError, match="kernel must be built for"):
        jaxreg.gas_pca(WIDE, 3, kernel=jaxreg.kernels.factor(WIDE, 2))
    with pytest.raises(ValueError, match="positive semidefinite"):
        jaxreg.gas_pca(WIDE, 2, kernel=1 - np.eye(50))


def forms_a_square_array(fit):
    return "777,777" in str(jax.make_jaxpr(fit)(np.zeros((10, 777))))


def test_a_square_array_inside_a_fit_would_be_noticed():
    def with_a_dense_kernel(X):
        return jaxreg.gas_pca(X, 2, kernel=jaxreg.kernels.factor(X, 2).dense()).loadings

    assert forms_a_square_array(with_a_dense_kernel)


@pytest.mark.slow
@pytest.mark.parametrize("estimator", [jaxreg.spca, jaxreg.sas_pca, jaxreg.gas_pca])
@pytest.mark.parametrize("lam", [None, 0.1])
def test_wide_data_form_no_square_array(estimator, lam):
    assert not forms_a_square_array(lambda X: estimator(X, 2, lam))


@pytest.mark.parametrize(
    ("n", "p", "smallest", "limit"),
    [(40, 50, 1, 12.5), pytest.param(50, 200, 0.2, 14.5, marks=pytest.mark.slow)],
)
def test_the_default_recovers_sparse_spikes(n, p, smallest, limit):
    rng, angles = np.random.default_rng(0), []
    for _ in range(200):
        X, truth = spiked.draw(rng, n, p, smallest)
        cosines = np.abs(truth.T @ jaxreg.gas_pca(X, 2).loadings)
        matched = max(np.diag(cosines), np.diag(cosines[::-1]), key=np.sum)
        angles.append(np.degrees(np.arccos(matched)).mean())
    assert np.mean(angles) <= limit


@pytest.mark.slow
def test_spca_derivatives_under_vmap_and_with_an_empty_component():
    def summary(X, lam, ridge):
        def one(lam):
            fit = jaxreg.spca(X, 2, lam, ridge=ridge, tol=1e-13)
            return fit.loadings * fit.variance[None]

        return jax.vmap(one)(lam)

    lams = [[0.3, 0.5], [1e4, 0.3]]
    assert_derivative_matches_differences(summary, WIDE[:15, :24], lams, 0.01, step=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    "fit",
    [
        lambda X: jaxreg.spca(X, 2).B,
        lambda X: jaxreg.sas_pca(X, 2, 0.1).B,
        lambda X: jaxreg.gas_pca(X, 2).B,
        lambda X: jaxreg.kernels.bootstrap(jax.random.key(0), X, 2).dense(),
    ],
)
def test_what_has_no_derivative_raises(fit):
    with pytest.raises(NotImplementedError, match="no derivative"):
        jax.grad(lambda X: fit(X).sum())(WIDE)


@pytest.mark.slow
def test_the_default_converges_with_nearly_as_many_components_as_rows():
    rng = np.random.default_rng(0)
    for _ in range(3):
        X = rng.standard_normal((30, 50)) @ rng.standard_normal((50, 50))
        kernel = jaxreg.kernels.factor(X, 24)
        factored, dense = (
            jaxreg.gas_pca(X, 24, kernel=form, criterion="ebic", n_rounds=1)
            for form in (kernel, kernel.dense())
        )
        assert factored.info.ok
        assert_allclose(factored.B, dense.B, atol=1e-7)


def test_components_on_one_variable_do_not_let_rounding_choose_their_targets():
    kernel = np.eye(50)
    kernel[0, 0] = 1e6

    def targets(order):
        fit = jaxreg.gas_pca(
            WIDE[:, order], 2, kernel=kernel[order][:, order], max_nonzero=1, n_rounds=2
        )
        assert_array_equal(np.flatnonzero(fit.B.any(axis=1)), np.flatnonzero(order == 0))
        assert_array_equal(fit.n_nonzero, [1, 1])
        return np.asarray(fit.A)[np.argsort(order)]

    A = targets(np.arange(50))
    assert_allclose(A.T @ A, np.eye(2), atol=1e-12)
    assert_allclose(targets(np.arange(50)[::-1]), A, atol=1e-9)


def test_a_component_of_tiny_variance_still_moves_its_target():
    X = np.hstack([1e8 * WIDE[:, :1], WIDE[:, 10:20]])
    cov = np.cov(X.T, bias=True)
    B = np.zeros((2, 11))
    B[0, 0], B[1, 1] = 1, 1
    cov[0, 1:] = cov[1:, 0] = 0
    A = a_step(Gram(matrix=jax.numpy.asarray(cov)), np.eye(2, 11), B)
    assert_allclose(A[1], cov[1] / np.linalg.norm(cov[1]), atol=1e-12)


def test_the_accelerators_svd_keeps_small_and_empty_components():
    rng = np.random.default_rng(0)
    sizes = np.array([[1, 1, 1], [1e16, 1, 1e-8], [1e200, 1e190, 1e180], [2, 0, 1]])
    rows = sizes[:, :, None] * rng.standard_normal((4, 3, 40))
    left, values, right = map(np.asarray, jax.jit(jax.vmap(svd_by_reflections))(rows))
    assert_allclose(left.mT @ left, [np.eye(3)] * 4, atol=1e-14)
    U, exact, Vt = np.linalg.svd(rows.mT, full_matrices=False)
    assert_allclose(values[:3], exact[:3], rtol=1e-12)
    assert_allclose(values[3], exact[3], atol=1e-13)
    assert_allclose((left @ right)[:3], (U @ Vt)[:3], atol=1e-13)


@pytest.mark.parametrize("keep_empty", [True, False])
def test_on_cuda_the_a_step_factorises_only_a_small_triangle(keep_empty):
    def factorised(function):
        lanes = jax.jit(jax.vmap(function)).trace(np.zeros((5, 2, 50)))
        text = lanes.lower(lowering_platforms=("cuda",)).as_text()
        return set(re.findall(r"custom_call @cu\w+.* : \(tensor<(\w+)xf64>", text))

    cov = Gram(matrix=WIDE_COV)
    assert factorised(lambda B: a_step(cov, B, B, keep_empty)) == {"5x2x2"}
    assert factorised(lambda B: jax.numpy.linalg.svd(B.T, full_matrices=False)) == {"5x50x2"}
