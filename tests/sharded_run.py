"""Checks that need their own process, because devices are fixed when JAX starts."""

import os
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxreg
from tests import sharded_rows
from tests.problems import BASE_X, BASE_Y

# Only ever used inside a fresh network namespace, where every port is free.
COORDINATOR = "127.0.0.1:29500"


def check_against_one_device(devices):
    key, X = jax.random.key(0), jax.device_put(BASE_X, jax.local_devices()[-1])
    where = jaxreg.replicate(key, lambda _: jax.lax.axis_index("replicates"), 7, devices=devices)
    assert set(where.tolist()) == set(range(len(devices)))

    def fit(data):
        # The lanes whose first row has a small response get an invalid penalty.
        return jaxreg.ridge(*data, data[1][0])

    with pytest.warns((jaxreg.ConvergenceWarning, jaxreg.FailedFitWarning), match="of 7 fits"):
        fits = jaxreg.bootstrap(key, fit, (X, BASE_Y), 7, devices=devices)
    rows = np.asarray(jaxreg.bootstrap(key, lambda rows: rows, np.arange(50), 7))
    for coef, chosen in zip(np.asarray(fits.coef), rows, strict=True):
        centred, y = BASE_X[chosen] - BASE_X[chosen].mean(0), BASE_Y[chosen]
        expected = np.linalg.solve(centred.T @ centred + y[0] * np.eye(5), y @ centred)
        assert_allclose(coef, expected if y[0] >= 0 else np.nan)

    sums = jaxreg.cross_validate(None, lambda _, test: test.sum(), np.arange(7), 3, devices=devices)
    assert_array_equal(sums, [3, 7, 11])


def check_transformed_and_nested(devices):
    def total(scale, devices):
        def inner(key):
            draws = jaxreg.replicate(key, jax.random.normal, 3, devices=devices)
            return jnp.sin(scale * draws).sum()

        return jaxreg.replicate(jax.random.key(0), inner, 9, batch_size=2, devices=devices).sum()

    sharded, plain = (
        jax.jit(jax.vmap(jax.value_and_grad(lambda s, on=on: total(s, on))))(np.array([1.0, 2.0]))
        for on in (devices, None)
    )
    assert_allclose(sharded, plain)


def check_factorisations_on_every_device(devices):
    """Batched on as many CPU devices as there are threads, these would wait for each other."""

    def orthonormalise(key):
        start = jax.random.normal(key, (100, 60))
        return (jax.lax.fori_loop(0, 20, lambda _, x: jnp.linalg.qr(x + 1)[0], start) ** 2).sum()

    for seed in range(5):
        norms = jaxreg.replicate(jax.random.key(seed), orthonormalise, 20, devices=devices)
        assert_allclose(norms, 60)


def check_inside_a_users_mesh(devices):
    expected = jaxreg.replicate(jax.random.key(0), jax.random.normal, 7)

    def draws(key, **options):
        return jaxreg.replicate(key, jax.random.normal, 7, devices=devices, **options)

    with jax.set_mesh(jax.make_mesh((2, 2), ("x", "y"))):
        key = jax.random.key(0)
        results = [draws(key), draws(key, progress=True), jax.jit(draws)(key)]
        results.append(jaxreg.replicate(key, jax.random.normal, 7))
        one = jnp.ones(())
        results.append(
            jaxreg.replicate(key, lambda k: one * jax.random.normal(k), 7, devices=devices)
        )
        assert_allclose([np.asarray(x + jnp.zeros(7)) for x in results], [expected] * 5)
        where = jaxreg.replicate(
            key, lambda _: jax.lax.axis_index("replicates"), 7, devices=devices
        )
        assert set(where.tolist()) == set(range(len(devices)))
        slopes = jaxreg.bootstrap(key, lambda d: jaxreg.lasso(*d, 0.1).coef, (BASE_X, BASE_Y), 3)
        assert_allclose(slopes, [np.asarray(jaxreg.ridge(BASE_X, BASE_Y, 1.0).coef)] * 3, atol=0.5)


def check_many_threads():
    """This hangs jaxlib 0.10 if it is given whole batches of matrices."""
    rng = np.random.default_rng(0)
    data = rng.standard_normal((200, 40)), rng.standard_normal(200)

    def slopes(seed):
        key = jax.random.key(seed)
        return np.asarray(jaxreg.bootstrap(key, lambda d: jaxreg.ols(*d).coef, data, 200))

    expected = slopes(0)
    with ThreadPoolExecutor(4) as pool:
        assert_allclose(list(pool.map(slopes, [0] * 12)), [expected] * 12)


def launch_two_processes():
    environment = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
    command = [sys.executable, "-m", "tests.sharded_run"]
    workers = [subprocess.Popen([*command, rank], env=environment) for rank in "01"]
    try:
        assert [worker.wait(timeout=280) for worker in workers] == [0, 0]
    finally:
        for worker in workers:
            worker.kill()


def main(role):
    warnings.simplefilter("error")
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_enable_x64", True)
    if role == "launch":
        launch_two_processes()
    elif role == "threads":
        check_many_threads()
    elif role == "rows":
        jax.config.update("jax_num_cpu_devices", 4)
        sharded_rows.check_answers(sharded_rows.FITS | sharded_rows.OTHER_FITS)
        sharded_rows.check_bad_input()
        sharded_rows.check_memory(sharded_rows.FITS | sharded_rows.OTHER_FITS)
        sharded_rows.check_rows_that_divide_into_no_equal_blocks()
    elif role == "host":
        jax.config.update("jax_num_cpu_devices", 4)
        check_factorisations_on_every_device(jax.devices())
        check_inside_a_users_mesh(jax.devices())
        check_against_one_device(jax.devices())
        check_transformed_and_nested(jax.devices())
    else:
        jax.distributed.initialize(COORDINATOR, 2, int(role), coordinator_bind_address=COORDINATOR)
        assert jax.process_count() == 2
        sharded_rows.check_answers(sharded_rows.FITS)
        sharded_rows.check_bad_input()
        check_against_one_device(jax.devices())
        check_transformed_and_nested(jax.devices())


if __name__ == "__main__":
    main(sys.argv[1])
