"""What every estimator promises under jit and vmap, and in float32."""

import pickle
import re

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxreg
from tests.contract.estimators import ALL, ONE_OF_EACH_KIND, each
from tests.problems import BASE_X, BASE_Y, no_compilation


def assert_same(actual, expected, rtol=1e-6):
    """Equal fits; the iterations used and the size of a tiny error are private."""
    has_nan = getattr(expected, "_is_of_edges", False)  # On the diagonal.
    pairs = zip(jax.tree.leaves_with_path(actual), jax.tree.leaves(expected), strict=True)
    for (path, a), b in pairs:
        name = jax.tree_util.keystr(path)
        if not re.search(r"n_iter|error|\._", name):
            assert a.dtype == b.dtype, name
            assert_allclose(a, b, atol=rtol * np.nanmax(np.abs(b)), equal_nan=has_nan, err_msg=name)


def with_entry(array, value):
    spoiled = array.copy()
    spoiled.flat[3] = value
    return spoiled


@each(ALL, quick=ONE_OF_EACH_KIND)
def test_lanes_equal_plain_calls_and_a_bad_lane_spoils_no_other(estimator):
    Xs = np.stack([BASE_X, BASE_X[:, ::-1], with_entry(BASE_X, np.nan), with_entry(BASE_X, np.inf)])
    Xs = np.concatenate([Xs, BASE_X[None]])
    ys = np.stack([BASE_Y] * 4 + [with_entry(BASE_Y, np.nan)])
    # Five data sets, five settings and five columns: no mix-up of axes can show as a shape error.
    settings = np.array([*estimator.settings, -1, *estimator.settings])
    fits = jax.jit(jax.vmap(jax.vmap(estimator, (None, None, 0)), (0, 0, None)))(Xs, ys, settings)

    failed = np.zeros((5, 5), bool)
    failed[2:4], failed[4] = True, estimator.takes_y
    failed[:, 2] |= estimator.has_setting
    assert_array_equal(fits.info.status.reshape(5, 5, -1).max(2), np.where(failed, 2, 0))
    assert np.isnan(np.asarray(estimator.value(fits))[failed]).all()
    with pytest.raises(ValueError, match=r"check: in \d+ of \d+ fits"):
        jaxreg.check(fits)

    fits = jax.device_get(fits)
    for i, j in ((0, 0), (0, 1), (1, 1)):
        plain = estimator(Xs[i], ys[i], estimator.settings[j])
        assert_same(fits[i, j], plain)
    for method in {"predict", "transform"} & set(dir(fits)):
        batch, single = (getattr(fit, method)(BASE_X[:5]) for fit in (fits, plain))
        assert_allclose(np.asarray(batch)[1, 1], single, atol=1e-6)


@each(ALL, quick=ONE_OF_EACH_KIND)
def test_new_values_compile_nothing(estimator):
    estimator(BASE_X, BASE_Y)
    with no_compilation():
        estimator(BASE_X[::-1], -BASE_Y[::-1], estimator.settings[1])


def test_the_check_for_compilation_can_fail():
    with pytest.raises(AssertionError, match="compiled"), no_compilation():
        jax.jit(lambda x: x + 1)(1.0)


@each(ALL)
def test_results_print_and_survive_pickling(estimator):
    fit = estimator(BASE_X, BASE_Y)
    assert_same(pickle.loads(pickle.dumps(fit)), fit, rtol=0)
    assert "OK" in repr(fit)
    assert len(repr(fit)) < 1500
    assert type(fit).__name__ in repr(jax.tree.map(np.shape, fit))


@each(ALL, quick=ONE_OF_EACH_KIND)
def test_float32_converges_to_the_stated_accuracy(estimator):
    expected = np.asarray(estimator.value(estimator(BASE_X, BASE_Y)))
    with jax.enable_x64(False):
        fit = estimator(BASE_X, BASE_Y)
    assert {leaf.dtype.name for leaf in jax.tree.leaves(fit)} <= {"float32", "int32", "bool"}
    assert_allclose(
        estimator.value(fit), expected, atol=estimator.float32 * np.nanmax(np.abs(expected))
    )


@each(ALL, quick=ONE_OF_EACH_KIND)
def test_float32_data_are_not_promoted_in_64_bit_mode(estimator):
    shapes = jax.eval_shape(estimator, BASE_X.astype("float32"), BASE_Y.astype("float32"))
    assert "float64" not in {leaf.dtype.name for leaf in jax.tree.leaves(shapes)}


@each(ALL, quick=["lasso"])
def test_a_vmap_may_have_no_lanes(estimator):
    def sweeps(Xs, settings):
        by_data = jax.vmap(lambda X: estimator(X, BASE_Y))(Xs)
        return by_data, jax.vmap(lambda s: estimator(BASE_X, BASE_Y, s))(settings)

    fits = jax.eval_shape(sweeps, np.zeros((0, 50, 5)), np.array(estimator.settings)[:0])
    assert {leaf.shape[0] for leaf in jax.tree.leaves(fits)} == {0}
