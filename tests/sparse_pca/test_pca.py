"""Moments and PCA."""

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jaxreg
from tests import reference
from tests.problems import BASE_X, WIDE_X, assert_derivative_matches_differences


def aligned(loadings, expected):
    return np.asarray(loadings) * np.sign((np.asarray(loadings) * expected).sum(0))


@pytest.mark.parametrize("spec", reference.files("pca"))
def test_reference_answers(spec):
    X, _ = reference.design(spec)
    data = jaxreg.Moments(cov=X, n=spec["data"]["n"]) if spec["data"]["kind"] == "matrix" else X
    for case in spec["cases"]:
        k, answer = case["params"]["n_components"], case["answer"]
        fit = jaxreg.pca(data, k)
        assert_allclose(fit.variance, answer["eigenvalues"][:k], rtol=1e-10)
        assert_allclose(fit.variance_ratio, answer["variance_ratio"][:k], rtol=1e-10)
        assert_allclose(aligned(fit.loadings, answer["loadings"]), answer["loadings"], atol=1e-10)


def test_moments_are_centred_before_any_product():
    summary = jaxreg.moments(BASE_X + 1e8)
    assert_allclose(summary.cov, np.cov(BASE_X.T, bias=True), atol=1e-7)
    assert_allclose(summary.corr, np.corrcoef(BASE_X.T), atol=1e-7)
    assert_allclose(summary.std, BASE_X.std(0), atol=1e-7)
    assert_allclose(jaxreg.moments(BASE_X * [0, 1, 1, 1, 1] + 0.1).corr[0], [1, 0, 0, 0, 0])
    with pytest.raises(ValueError, match="X must be finite"):
        jaxreg.moments(BASE_X * [np.inf, 1, 1, 1, 1])


def test_data_and_their_moments_give_the_same_components():
    direct, summarised = jaxreg.pca(BASE_X, 2), jaxreg.pca(jaxreg.moments(BASE_X), 2)
    assert_allclose(direct.transform(BASE_X), summarised.transform(BASE_X), atol=1e-12)
    assert_allclose(np.var(direct.transform(BASE_X), axis=0), direct.variance)
    assert (direct.loadings.max(0) == np.abs(direct.loadings).max(0)).all()


@pytest.mark.parametrize("shape", [(8, 30_011), (30_011, 8)])
def test_a_long_side_is_reduced_in_blocks(shape):
    X = np.random.default_rng(0).standard_normal(shape) * np.geomspace(1, 1e-3, shape[1])
    _, singular, right = np.linalg.svd(X - X.mean(0), full_matrices=False)
    fit = jaxreg.pca(X, 3)
    assert_allclose(fit.variance, singular[:3] ** 2 / len(X))
    assert_allclose(aligned(fit.loadings, right[:3].T), right[:3].T, atol=1e-11)


def test_components_past_the_rank_have_no_variance():
    fit = jaxreg.pca(WIDE_X, 20)
    assert fit.variance[-1] == 0 < fit.variance[-2]
    assert_allclose(fit.loadings.T @ fit.loadings, np.eye(20), atol=1e-12)
    constant = jaxreg.pca(np.full((50, 5), 0.1), 2)
    assert not constant.variance.any()
    assert not constant.variance_ratio.any()
    assert np.isnan(jaxreg.pca(BASE_X[:1], 1).variance).all()
    with pytest.raises(ValueError, match="n_components must be between 1 and 20"):
        jaxreg.pca(WIDE_X, 21)


def test_signs_do_not_depend_on_row_order():
    X = BASE_X[:, :2] / BASE_X[:, :2].std(0)
    rng = np.random.default_rng(0)
    assert all((jaxreg.pca(rng.permutation(X), 2).loadings[0] > 0).all() for _ in range(100))


@pytest.mark.parametrize("unit", [1e20, 1e-25])
def test_variances_outside_float32_are_refused(unit, float32):
    for estimator in (jaxreg.moments, lambda X: jaxreg.pca(X, 2)):
        with pytest.raises(ValueError, match="jax_enable_x64"):
            estimator(BASE_X * unit)


def test_an_indefinite_covariance_is_refused():
    with pytest.raises(ValueError, match=r"semidefinite.*eigenvalue of -0\.5") as error:
        jaxreg.pca(jaxreg.Moments(cov=np.ones((5, 5)) - 0.5 * np.eye(5), n=50), 2)
    assert "float" not in str(error.value)
    with pytest.raises(ValueError, match=r"too large or small for float64; rescale the data$"):
        jaxreg.pca(BASE_X * 1e200, 2)


def test_standardising_analyses_the_correlations_and_transform_takes_raw_rows():
    X = BASE_X * [1e-100, 1, 0, 1e4, 1e100] + [0, 5, 0.1, 0, 0]
    scale = np.where(np.ptp(X, axis=0) > 0, X.std(0), 1)
    Z = (X - X.mean(0)) / scale
    values, vectors = (x[..., ::-1][..., :2] for x in np.linalg.eigh(Z.T @ Z / 50))
    for data in (X, jaxreg.moments(X)):
        fit = jaxreg.pca(data, 2, standardize=True)
        assert_allclose(fit.scale, scale)
        assert_allclose(fit.variance_ratio, values / 4)
        assert_allclose(aligned(fit.loadings, vectors), vectors, atol=1e-12)
        assert_allclose(fit.transform(X), Z @ fit.loadings, atol=1e-12)
    assert jaxreg.pca(BASE_X, 2).scale is None


def test_names_pass_from_a_frame_or_its_moments_to_the_loadings():
    frame = pd.DataFrame(BASE_X, columns=list("abcde"))
    published = jaxreg.Moments(cov=frame.cov(ddof=0), n=50)
    for data in (frame, jaxreg.moments(frame), published):
        fit = jaxreg.pca(data, 2)
        table = fit.to_frame()
        assert (list(table.index), list(table.columns)) == (list("abcde"), ["PC1", "PC2"])
        assert_allclose(table, fit.loadings)
    with pytest.warns(jaxreg.LabelWarning, match="column 0 is 'a' in the fit but 'e'"):
        fit.transform(frame.iloc[:, ::-1])


@pytest.mark.parametrize("X", [WIDE_X, np.c_[BASE_X, np.zeros((50, 2))]], ids=["wide", "tied"])
def test_derivatives(X):
    def components(X):
        fit = jaxreg.pca(X, 2)
        return fit.loadings * fit.variance_ratio[None]

    assert_derivative_matches_differences(components, X)


def test_derivatives_at_tied_eigenvalues():
    def slope(diagonal, k, entry):
        nudge = np.zeros((3, 3))
        nudge[0, entry] = nudge[entry, 0] = 1

        def projection(t):
            loadings = jaxreg.pca(
                jaxreg.Moments(cov=np.diag(diagonal) + t * nudge, n=9), k
            ).loadings
            return loadings[0] @ loadings[entry]

        return jax.jit(jax.grad(projection))(0.0)

    assert slope([4.0, 1, 1], 1, 1) == pytest.approx(1 / 3)
    assert slope([4.0, 4, 1], 2, 2) == pytest.approx(1 / 3)
    assert np.isnan(slope([4.0, 4, 1], 1, 1))


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(40, 8), (8, 40)])
def test_an_accelerators_lanes_are_as_accurate_as_an_svd(shape, dtype, accelerator_route):
    """The first batch is served by Gram matrices. In the others one lane needs its SVD."""
    rng, eps = np.random.default_rng(0), np.finfo(dtype).eps
    noise = rng.normal(size=shape)
    left, _, right = np.linalg.svd(noise - noise.mean(0), full_matrices=False)
    mild = np.geomspace(1, 0.3, 8)
    mapped = jax.jit(jax.vmap(lambda X: jaxreg.pca(X, 3)))
    for spectrum in (mild, np.r_[1, 0.02, 0.01, mild[3:] / 100], np.r_[mild[:3], np.zeros(5)]):
        tables = np.stack([(left * singular) @ right for singular in (mild, spectrum)]).astype(
            dtype
        )
        for X, fit in zip(tables, mapped(tables), strict=True):
            _, singular, vectors = np.linalg.svd(X - X.mean(0, dtype=float), full_matrices=False)
            error = 50 * eps * singular[0] / singular[2]
            assert_allclose(fit.variance, singular[:3] ** 2 / len(X), rtol=error)
            assert_allclose(aligned(fit.loadings, vectors[:3].T), vectors[:3].T, atol=error)
