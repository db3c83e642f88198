"""A plain call compiles one program, with options that follow its size, and nothing comes after."""

import contextlib

import jax
import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import jaxreg
from jaxreg import plot
from jaxreg._core import compiling
from tests.contract.estimators import ALL, each
from tests.problems import BASE_X, BASE_Y, compilations, no_compilation

LEVEL = "xla_backend_optimization_level"


@pytest.fixture
def options_used(monkeypatch):
    """The compiler options of each `jax.jit` that is made and called from now on."""
    monkeypatch.setattr(compiling, "_QUICK_WORK", 100_000)
    used, jit = [], jax.jit

    def recording(function, **settings):
        def call(*args, **kwargs):
            used.append(settings.get("compiler_options"))
            return jit(function, **settings)(*args, **kwargs)

        call.lower = jit(function, **settings).lower
        return call

    monkeypatch.setattr(jax, "jit", recording)
    return used


def test_the_options_follow_the_work_and_a_users_program_gets_none(options_used):
    double = compiling.iterative_core(1000)(lambda x: 2 * x)
    double(np.ones(10))
    double(np.ones(10_000))
    jax.vmap(double)(np.ones((2, 10)))
    assert [(options or {}).get(LEVEL) for options in options_used[:2]] == [0, None]
    assert set(options_used[2:]) == {None}


@pytest.mark.parametrize(("work", "level"), [(10, 0), (2**24, 1), (2**30, None)])
def test_a_batch_of_middling_work_is_optimised_lightly(options_used, work, level):
    compiling.jit_for_work(lambda x: 2 * x, lambda _: work, is_batch=True)(np.ones(3))
    assert (options_used[0] or {}).get(LEVEL) == level


def test_an_option_that_is_refused_is_dropped(monkeypatch, options_used):
    monkeypatch.setattr(compiling, "_QUICK", compiling._QUICK | {"xla_no_such_option": True})
    monkeypatch.setattr(compiling, "_refused_options", set())
    assert_array_equal(compiling.core(lambda x: 2 * x)(np.ones(3)), 2)
    assert "xla_no_such_option" in options_used[0]
    assert options_used[-1][LEVEL] == 0


@pytest.mark.slow
@each(ALL, without=["gas_pca_inverse", "glm_inference", "glasso_weighted"])  # These make two calls.
def test_a_first_call_compiles_its_own_program_and_at_most_its_fallback(estimator):
    with compilations() as names:
        estimator(BASE_X[:, :4], BASE_Y)
    assert len(set(names)) <= 1 and len(names) <= 2, names


@each(ALL, quick=["ols", "lasso", "glasso"])
def test_reading_a_result_compiles_nothing(estimator):
    result = estimator(BASE_X, BASE_Y)
    fit = getattr(result, "fit", result)
    with no_compilation():
        repr(result), fit.to_frame(), fit.info.ok
        for method in {"predict", "linear_predictor", "transform"} & set(dir(fit)):
            getattr(fit, method)(BASE_X[:37])
        for method in {"summary", "t_test", "f_test"} & set(dir(fit)):
            getattr(fit, method)()
        for field in {"partial_corr", "n_nonzero"} & set(dir(type(fit))):
            getattr(fit, field)
        if fit.info.status.ndim:
            fit[1], fit[:2]
        for draw in (
            plot.path,
            plot.cv,
            plot.loadings,
            plot.precision,
            plot.graph,
            plot.variance,
            plot.criterion,
            plot.estimates,
        ):
            # Each picture takes only some kinds of result.
            with contextlib.suppress(TypeError, ValueError, AttributeError):
                draw(result, ax=Figure().subplots())


@pytest.mark.parametrize("n", [2, 50, 1700, 70_000])
def test_folds_are_shuffled_as_jax_would_but_on_the_host(n):
    key = jax.random.key(n)
    expected = np.asarray(jax.random.permutation(key, jaxreg.make_folds(None, n, 2)))
    with no_compilation():
        assert_array_equal(jaxreg.make_folds(key, n, 2), expected)


@pytest.mark.slow
@pytest.mark.parametrize("cov_type", ["classical", "HC3"])
def test_tests_on_the_host_equal_those_under_jit(cov_type):
    def tests(fit):
        return fit.t_test(value=np.arange(6.0)), fit.t_test().interval(0.9), fit.f_test()

    fit = jaxreg.ols(BASE_X, BASE_Y, cov_type=cov_type)
    for found, expected in zip(
        *map(jax.tree.leaves, (tests(fit), jax.jit(tests)(fit))), strict=True
    ):
        assert found.dtype == expected.dtype
        assert_allclose(found, expected, rtol=1e-10)
