import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold

import jaxreg
from jaxreg import bootstrap, cross_validate, replicate
from jaxreg import sklearn as adapters
from jaxreg._core.results import make_info
from jaxreg._resampling.folds import fold_of_each_row

KEY = jax.random.key(0)
ROWS = np.arange(11.0)
ROOT = Path(__file__).resolve().parents[2]


def draw(key):
    return jax.random.uniform(key, (2,))


@pytest.fixture
def compilations(caplog):
    """A function that counts the programs compiled so far."""
    with jax.log_compiles():
        yield lambda: sum("Finished XLA compilation" in line for line in caplog.messages)


@pytest.mark.parametrize(("count", "batch_size"), [(7, None), (7, 1), (11, 4)])
def test_replicate_i_uses_the_key_folded_with_i(count, batch_size):
    expected = [draw(jax.random.fold_in(KEY, i)) for i in range(count)]
    assert_array_equal(replicate(KEY, draw, count, batch_size=batch_size), expected)


def test_bootstrap_draws_whole_rows_uniformly_with_replacement():
    data = {"frame": pd.DataFrame({"a": ROWS, "b": ROWS > 4}), "label": list(range(11))}
    drawn = jax.tree.map(np.asarray, bootstrap(KEY, lambda rows: rows, data, 2000))
    assert drawn["label"].dtype == np.int64
    assert_array_equal(drawn["frame"][..., 0], drawn["label"])
    assert_allclose(np.bincount(drawn["label"].ravel()), 2000, rtol=0.1)
    assert_allclose(drawn["label"].mean(axis=1).var(), ROWS.var() / 11, rtol=0.1)


def test_integers_that_jax_would_wrap_become_floats(float32):
    with pytest.warns(jaxreg.RoundingWarning):
        drawn = bootstrap(KEY, lambda rows: rows, 1_700_000_000_000 + np.arange(11), 1)
    assert_allclose(drawn, 1.7e12, rtol=1e-6)


@pytest.mark.parametrize("key", [None, KEY], ids=["contiguous", "shuffled"])
def test_folds_partition_the_rows(key):
    def members(train, test):
        return [jnp.zeros(11).at[rows].add(1) for rows in (train, test)]

    train, test = map(np.asarray, cross_validate(key, members, np.arange(11), 4))
    assert_array_equal(train + test, 1)
    assert_array_equal(test.sum(axis=1), [3, 3, 3, 2])
    assert_array_equal(test, np.eye(4)[np.asarray(fold_of_each_row(key, 11, 4))].T)
    in_order = [np.isin(ROWS, rows) for _, rows in KFold(4).split(ROWS)]
    assert np.array_equal(test, in_order) == (key is None)


def test_a_repeated_call_is_not_compiled_again_and_is_never_stale(compilations):
    state = {"array": np.ones(2, np.float32), "number": 1.0, "function": jnp.sin}

    def run():
        def lane(key):
            looped = jax.lax.fori_loop(0, 2, lambda _, x: x * state["number"], draw(key))
            return jax.nn.relu(state["function"](looped)) + jnp.asarray(state["array"], float)

        return np.asarray(replicate(KEY, lane, 5, batch_size=2))

    base = np.asarray(replicate(KEY, draw, 5))
    assert_allclose(run(), np.sin(base) + 1)
    before = compilations()
    state["array"] += 1
    assert_allclose(run(), np.sin(base) + 2)
    assert compilations() == before
    state["number"] = 0.5
    assert_allclose(run(), np.sin(base / 4) + 2)
    state["function"] = jnp.cos
    assert_allclose(run(), np.cos(base / 4) + 2)
    assert compilations() == before + 2


def test_a_new_number_compiles_nothing_and_a_new_setting_is_heeded(compilations):
    def scaled_sums(scale, shift):
        def validated(rows):
            return cross_validate(None, lambda _, test: scale * test.sum() + shift, rows, 2).sum()

        return np.asarray(bootstrap(KEY, validated, ROWS, 5))

    sums, before = scaled_sums(1.0, 0), compilations()
    assert_allclose(scaled_sums(2.5, 3), 2.5 * sums + 6)
    assert compilations() == before
    replicate(KEY, draw, 5)
    with jax.threefry_partitionable(False):
        assert_array_equal(replicate(KEY, draw, 5)[3], draw(jax.random.fold_in(KEY, 3)))


def test_a_progress_bar_changes_no_draw(capsys):
    def with_key(key):
        return key, draw(key)

    keys, draws = replicate(KEY, with_key, 203, progress=True)
    assert "203/203" in capsys.readouterr().err
    assert_array_equal(draws, replicate(KEY, draw, 203))
    assert keys[202] == jax.random.fold_in(KEY, 202)
    slope = jax.grad(lambda a: replicate(KEY, lambda k: a * draw(k), 203, progress=True).sum())
    assert_allclose(slope(1.0), np.sum(draws))
    assert capsys.readouterr().err == ""


def test_fits_are_picked_from_a_batch_as_from_an_array():
    error = np.arange(6.0).reshape(2, 3)
    fits = jaxreg.LinearFit(
        coef=error[..., None] * np.ones(3),
        intercept=error,
        info=jax.device_get(make_info(error=error, valid=True)),
    )
    for index in (1, (-1, 2), (..., 0), (0, slice(1, None)), error > 2, [1, 1]):
        assert_array_equal(fits[index].coef, error[index][..., None] * np.ones(3))
    assert jax.device_put(fits)[1][2].info.error == 5
    assert [fit.intercept.shape for fit in fits] == [(3,)] * 2
    with pytest.raises(IndexError):
        fits[0, 3]
    with pytest.raises(TypeError, match="one result"):
        fits[0, 0][0]


def test_nested_calls_under_jit_vmap_and_grad():
    def score(scale):
        def validated(rows):
            return cross_validate(None, lambda _, test: scale**2 * test.sum(), rows, 3).sum()

        return bootstrap(KEY, validated, ROWS, 5, batch_size=2).sum()

    total, scales = bootstrap(KEY, jnp.sum, ROWS, 5).sum(), np.array([1.0, 3.0])
    values, slopes = jax.jit(jax.vmap(jax.value_and_grad(score)))(scales)
    assert_allclose([values, slopes], [total * scales**2, 2 * total * scales])


def test_failed_lanes_are_counted_in_warnings_and_spoil_no_other():
    def fit(key):
        x = draw(key)[0]
        return {"x": x, "fits": [make_info(error=x, valid=x > 0.3, converged=x < 0.8)]}

    x = np.asarray(replicate(KEY, draw, 40))[:, 0]
    bad, slow = (x <= 0.3).sum(), (x >= 0.8).sum()
    message = rf"{bad + slow} of 40 fits are not OK \({bad} INVALID_INPUT, {slow} NOT_CONVERGED\)"
    with (
        pytest.warns(jaxreg.FailedFitWarning, match=f"{bad} of 40 fits failed"),
        pytest.warns(jaxreg.ConvergenceWarning, match=message) as caught,
    ):
        result = replicate(KEY, fit, 40, batch_size=7)
    assert [warning.filename for warning in caught] == [__file__] * 2
    assert_array_equal(result["fits"][0].error, np.where(x > 0.3, x, np.nan))


def test_nan_is_announced_whatever_the_function_returns():
    def spoiled(test):
        return {
            "count": len(test),
            "values": (test.sum(), jnp.where(test < 9, test, jnp.nan).sum()),
        }

    def predicted(_, test):
        return jnp.where(test < 9, test, jnp.nan)

    for message, call in {
        "1 of 4 folds, first at index 3": lambda: cross_validate(
            None, lambda _, test: spoiled(test), ROWS, 4
        ),
        "2 of 11 rows, first at index 9": lambda: jaxreg.cross_predict(KEY, predicted, ROWS, 4),
        "3 of 3 replicates": lambda: bootstrap(KEY, spoiled, ROWS + 9, 3, progress=True),
        "2 of 2 replicates": lambda: replicate(KEY, lambda key: (key, spoiled(ROWS)), 2),
    }.items():
        with pytest.warns(jaxreg.FailedFitWarning, match=message) as caught:
            call()
        assert [warning.filename for warning in caught] == [__file__]
    jax.jit(lambda key: bootstrap(key, spoiled, ROWS + 9, 3))(KEY)


@pytest.mark.slow
def test_the_fits_in_a_result_take_the_names_of_the_frame_that_they_fit():
    def fits(data, *_):
        X = data["X"]
        ridge = jaxreg.ridge(X[:, :1], X[:, 1], 1.0)
        path = jax.vmap(lambda lam: jaxreg.ridge(X, data["y"], lam))(np.arange(1.0, 4))
        return {"moments": jaxreg.moments(X), "narrower": ridge, "path": path}

    for frame in (pd.DataFrame, pl.DataFrame):
        data = {"X": frame({"a": ROWS, "b": ROWS**2}), "y": ROWS}
        result = bootstrap(KEY, fits, data, 3)
        assert result["moments"].names == result["path"].names == ("a", "b")
        assert list(result["path"][0].to_frame().index) == ["a", "b"]
        assert result["narrower"].names is None

    def summarise(train, _):
        return jaxreg.moments(train["X"])

    assert cross_validate(KEY, summarise, data, 11).names == ("a", "b")
    assert cross_validate(KEY, summarise, data | {"Y": np.eye(11, 2)}, 11).names is None


def test_a_function_that_cannot_be_traced_is_told_so():
    data = pd.DataFrame({"a": ROWS}), ROWS
    for fn in (
        lambda rows, *_: LinearRegression().fit(*rows).coef_,
        lambda rows, *_: adapters.Ridge().fit(*rows).coef_,
        lambda rows, *_: np.median(rows[1]),
        lambda rows, *_: 1 if rows[1].sum() > 0 else 0,
        lambda rows, *_: rows[1][rows[1] > 0].sum(),
    ):
        for resample in (bootstrap, cross_validate, jaxreg.cross_predict):
            with pytest.raises(TypeError, match=r"fn cannot be traced.*scikit-learn"):
                resample(KEY, fn, data, 2)
    with pytest.raises(AttributeError, match="while JAX traced fn"):
        bootstrap(KEY, lambda rows: rows[0].iloc[0], data, 2)


def test_default_batches_bound_memory():
    def resampled_gram(X):
        return bootstrap(KEY, lambda rows: (rows.T @ rows)[0], X, 10_000)

    program = jax.jit(resampled_gram).lower(jax.ShapeDtypeStruct((1000, 100), float)).compile()
    assert program.memory_analysis().temp_size_in_bytes < 50e6


def test_bad_arguments_are_named():
    device = jax.devices()[0]
    for message, call in {
        "key must be": lambda: replicate(0, draw, 3),
        "n_replicates must be at least 1": lambda: replicate(KEY, draw, 0),
        "batch_size must be": lambda: replicate(KEY, draw, 3, batch_size=0),
        "devices must be a list": lambda: replicate(KEY, draw, 3, devices="cpu"),
        "twice": lambda: replicate(KEY, draw, 3, devices=[device, device]),
        "number of rows": lambda: bootstrap(KEY, len, (ROWS, ROWS[1:]), 3),
        "real numbers": lambda: bootstrap(KEY, len, np.array(["a", "b"]), 3),
        "between 2 and 11": lambda: cross_validate(KEY, max, ROWS, 12),
        "fold's size": lambda: cross_validate(KEY, lambda _, test: test, ROWS, 3),
    }.items():
        with pytest.raises((TypeError, ValueError), match=message):
            call()


@pytest.mark.slow
@pytest.mark.parametrize("role", ["host", "rows"])
def test_four_host_devices(role):
    command = [sys.executable, "-m", "tests.sharded_run", role]
    subprocess.run(command, cwd=ROOT, check=True, timeout=600)


@pytest.mark.slow
def test_bootstraps_in_several_threads_do_not_hang():
    subprocess.run(
        [sys.executable, "-m", "tests.sharded_run", "threads"], cwd=ROOT, check=True, timeout=300
    )


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_ctrl_c_ends_a_run_with_a_progress_bar():
    script = (
        "import jax, jaxreg\n"
        "slow = lambda key: jax.lax.fori_loop(0, 10**5, lambda _, x: jax.numpy.sin(x), "
        "jax.random.normal(key))\n"
        "jaxreg.replicate(jax.random.key(0), slow, 10**7, progress=True)"
    )
    with subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.PIPE, text=True) as run:
        try:
            next(line for line in run.stderr if re.search(r" [1-9]\d*/10000000", line))
            run.send_signal(signal.SIGINT)
            assert "KeyboardInterrupt" in run.communicate(timeout=60)[1]
        finally:
            run.kill()


@pytest.mark.slow
def test_two_processes_on_a_private_loopback():
    isolated = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && "$@"', "-"]
    if not shutil.which("unshare") or subprocess.run([*isolated, "true"]).returncode:
        pytest.skip("needs unshare and ip, to keep the traffic in a private network namespace")
    command = [*isolated, sys.executable, "-m", "tests.sharded_run", "launch"]
    subprocess.run(command, cwd=ROOT, check=True, timeout=600)
