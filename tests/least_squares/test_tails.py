import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from jaxreg._inference.tails import f_tail, t_critical, t_tails

DFS = [1, 2, 3, 5, 7, 19, 20, 100, 1e4, 1e6, 1e7, np.inf]


def grid(dtype, *axes):
    return [axis.astype(dtype) for axis in np.meshgrid(*axes)]


@pytest.mark.parametrize(("dtype", "rtol"), [(np.float64, 1e-10), (np.float32, 1e-5)])
def test_t_tails(dtype, rtol):
    t, df = grid(dtype, [0, 1e-3, 0.5, 1, 1.7, 1.75, -1.96, 3, 8, 1e3, np.inf], DFS)
    expected = 2 * stats.t.sf(np.abs(t).astype(float), df.astype(float))
    found = jax.jit(t_tails)(t, df)
    assert found.dtype == dtype
    assert_allclose(found, expected, rtol=rtol, atol=1e-35)


@pytest.mark.parametrize(("dtype", "rtol"), [(np.float64, 1e-9), (np.float32, 1e-4)])
def test_f_tail(dtype, rtol):
    arguments = grid(dtype, [0, 1e-9, 0.5, 0.99, 1, 1.01, 2, 5, 1e5], [1, 2, 5, 30, 1000], DFS)
    f, df_num, df_den = (argument.astype(float) for argument in arguments)
    in_the_limit = stats.chi2.sf(f * df_num, df_num)
    expected = np.where(np.isinf(df_den), in_the_limit, stats.f.sf(f, df_num, df_den))
    assert_allclose(f_tail(*arguments), expected, rtol=rtol, atol=1e-35)
    assert_allclose(jax.jit(f_tail)(*arguments), expected, rtol=rtol, atol=1e-35)


@pytest.mark.parametrize(("dtype", "rtol"), [(np.float64, 1e-10), (np.float32, 1e-5)])
def test_t_critical_and_its_slope(dtype, rtol):
    alpha, df = grid(dtype, [0.9, 0.5, 0.05, 1e-3, 1e-7], DFS)
    expected = stats.t.isf(alpha.astype(float) / 2, df.astype(float))
    found, slope = jax.jit(jax.jvp, static_argnums=0)(t_critical, (alpha, df), (alpha, 0 * alpha))
    assert_allclose(found, expected, rtol=rtol)
    assert_allclose(slope, -alpha / (2 * stats.t.pdf(expected, df.astype(float))), rtol=10 * rtol)


def test_slope_of_the_tails_is_the_density_and_finite_at_zero():
    t = np.array([-2.0, 0.0, 1e-3, 1.96, 50.0])
    slope = jax.jit(jax.grad(lambda t: t_tails(t, 9).sum()))(t)
    assert_allclose(slope, -2 * np.sign(t) * stats.t.pdf(t, 9), equal_nan=False)


def test_undefined_arguments_give_nan():
    values, df = np.array([np.nan, 0.5, 0.0, 0.5]), np.array([3, 0, 0, -1])
    assert_array_equal(jax.jit(t_tails)(values, df), np.nan)
    assert_array_equal(jax.jit(t_critical)(np.r_[values, 0, 1.5], np.r_[df, 3, 3]), np.nan)
