"""The loading bootstrap and the kernels built from it."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxreg
from jaxreg import kernels
from tests.problems import no_compilation
from tests.sparse_pca import spiked

KEY = jax.random.key(0)
WIDE = spiked.draw(np.random.default_rng(0), 40, 50)[0]
TALL = np.random.default_rng(0).standard_normal((2000, 4)) * [4, 2, 1, 0.5]


@pytest.fixture(scope="module")
def wide_boot():
    return kernels.bootstrap(KEY, WIDE, 2, n_replicates=200)


@pytest.mark.parametrize("resample", ["parametric", "rows"])
def test_the_bootstrap_matches_andersons_formula_and_can_be_inverted(resample):
    boot = kernels.bootstrap(KEY, TALL, 1, resample=resample)
    values, vectors = np.linalg.eigh(np.cov(TALL.T))
    expected = values[-1] * values[:-1] / (values[-1] - values[:-1]) ** 2
    cov = 2000 * np.asarray(boot.dense()[0])
    assert_allclose(np.diag(vectors.T @ cov @ vectors)[:-1], expected, rtol=0.15)
    assert_allclose(kernels.inverse(boot).dense()[0] @ cov, np.eye(4), atol=1e-9)


def test_a_progress_bar_changes_no_draw(wide_boot, capsys):
    shown = kernels.bootstrap(KEY, WIDE, 2, n_replicates=200, progress=True)
    assert "200/200" in capsys.readouterr().err
    assert_allclose(shown.dense(), wide_boot.dense(), atol=1e-12)


def test_replicates_are_aligned_and_span_only_the_data():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((40, 50))
    X[:, -5:] += np.sqrt(2) * rng.standard_normal((40, 1))
    cov = np.asarray(kernels.bootstrap(KEY, X, 2, n_replicates=200).dense()[0])
    assert np.trace(cov) < 0.2, "unaligned signs give a trace near 1"
    assert np.linalg.matrix_rank(cov) == 39


def test_each_kernel_has_its_formula(wide_boot):
    cov = np.asarray(wide_boot.dense())
    pseudo = np.linalg.pinv(40 * cov, rtol=1.5e-8, hermitian=True)
    assert_allclose(kernels.pinv(wide_boot).dense(), pseudo, atol=1e-9 * pseudo.max())
    assert_allclose(kernels.diagonal(wide_boot).dense()[1], np.diag(1 / np.diag(40 * cov[1])))
    for kernel in (kernels.glasso, kernels.quic):
        precision = 40 * np.asarray(kernel(wide_boot, 1e-3).dense())
        slack = np.linalg.inv(precision) - cov
        assert np.count_nonzero(precision) > 100
        assert np.abs(slack).max() < 1e-3 + 1e-9
        assert_allclose(slack[precision != 0], 1e-3 * np.sign(precision[precision != 0]), atol=1e-9)


def test_the_factor_kernel_has_its_formula():
    cov = np.cov(WIDE.T, bias=True)
    values, vectors = (x[..., ::-1][..., :2] for x in np.linalg.eigh(cov))
    noise = np.diag(cov) - vectors**2 @ values
    (top, second), level = values, noise.sum() / 48
    diagonal = noise * top / max((top - level) ** 2, 2 * top * level / 40)
    coupling = top * second / max((top - second) ** 2, 2 * top * second / 40)
    expected = np.linalg.inv(np.diag(diagonal) + coupling * np.outer(vectors[:, 1], vectors[:, 1]))
    for data in (WIDE, jaxreg.Moments(cov=cov, n=40)):
        assert_allclose(kernels.factor(data, 2).dense()[0], expected, atol=1e-9)


def test_a_singular_inverse_says_what_to_use_and_fails_the_fit(wide_boot):
    with pytest.raises(np.linalg.LinAlgError, match=r"kernels\.pinv"):
        kernels.inverse(wide_boot)
    with pytest.raises(np.linalg.LinAlgError, match="kernel has no solution"):
        jaxreg.gas_pca(WIDE, 2, kernel=jax.jit(kernels.inverse)(wide_boot))


def test_a_singular_kernel_keeps_no_more_loadings_than_its_rank(wide_boot):
    fit = jaxreg.gas_pca(WIDE, 2, kernel=kernels.pinv(wide_boot), criterion=0.0, n_rounds=1)
    assert (fit.n_nonzero == 39).all()


def test_float32_says_when_it_cannot_resolve_a_kernel(float32):
    boot = kernels.bootstrap(KEY, TALL * [1e3, 1, 1, 1], 1)
    with pytest.warns(jaxreg.ConvergenceWarning, match="jax_enable_x64"):
        kernels.inverse(boot)


@pytest.mark.slow
def test_a_vmap_over_rho_is_a_loop_compiled_once(wide_boot):
    def fit(rho):
        return jaxreg.gas_pca(WIDE, 2, kernel=kernels.glasso(wide_boot, rho), criterion="aic").B

    sweep = jax.jit(jax.vmap(fit))
    assert_allclose(sweep(np.array([1e-3, 2e-3])), [fit(1e-3), fit(2e-3)], atol=1e-7)
    with no_compilation():
        assert_allclose(sweep(np.array([3e-3, 5e-4])), [fit(3e-3), fit(5e-4)], atol=1e-7)


def test_a_kernel_too_large_to_hold_is_refused_before_any_work():
    def build(X):
        return kernels.pinv(kernels.bootstrap(KEY, X, 2))

    with pytest.raises(ValueError, match=r"past the limit.*factor kernel"):
        jax.eval_shape(build, jax.ShapeDtypeStruct((20, 200_000), float))


@pytest.mark.parametrize(
    ("call", "shape"),
    [
        (lambda X: kernels.bootstrap(KEY, X, 1000), (1500, 1500)),
        (lambda X: kernels.glasso(kernels.bootstrap(KEY, X, 3), 0.01), (60, 15000)),
        (lambda X: jaxreg.gas_pca(X, 400), (500, 10000)),
        (lambda X: jaxreg.spca(X, 1000), (1500, 1500)),
        (lambda X: jaxreg.sas_pca(X, 900), (1000, 3000)),
    ],
)
def test_a_small_table_cannot_ask_for_tens_of_gigabytes(call, shape):
    with pytest.raises(ValueError, match=r"would hold .* GB .*components"):
        jax.eval_shape(call, jax.ShapeDtypeStruct(shape, float))
