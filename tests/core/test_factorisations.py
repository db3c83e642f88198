"""The factorisations keep JAX's values and derivatives, and never hand LAPACK a batch."""

import re
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxreg
from jaxreg._core import factorisations as ours

rng = np.random.default_rng(0)
TALL = rng.standard_normal((2, 3, 6, 4))


def symmetric(a):
    return a.T @ a + jnp.eye(4)


def by(cholesky, solve_lower, solve, eigh, qr, triangle, svd):
    def everything(a):
        root = cholesky(symmetric(a))
        solved = solve_lower(root, a[0]), solve(a[:4], a[4:].T)
        # Squares remove the signs that a decomposition is free to choose.
        parts = eigh(symmetric(a)), qr(a), triangle(a), svd(a), svd(a.T)
        return root, solved, jax.tree.map(jnp.square, parts)

    return lambda a: jnp.concatenate([x.ravel() for x in jax.tree.leaves(everything(a))])


OURS = by(
    ours.cholesky, ours.solve_lower, ours.solve, ours.eigh, ours.qr, ours.qr_triangle, ours.svd
)
THEIRS = by(
    jnp.linalg.cholesky,
    lambda root, b: jax.scipy.linalg.solve_triangular(root, b, lower=True),
    jnp.linalg.solve,
    jnp.linalg.eigh,
    jnp.linalg.qr,
    lambda a: jnp.linalg.qr(a, mode="r"),
    lambda a: jnp.linalg.svd(a, full_matrices=False),
)


def with_two_derivatives(function):
    def total(a):
        return jnp.sin(function(a)).sum()

    return lambda a: (function(a), *jax.jvp(jax.grad(total), (a,), (TALL[0, 0],)))


def batched_lapack_calls(function, *args):
    text = jax.jit(function).trace(*args).lower(lowering_platforms=("cpu",)).as_text()
    calls = re.findall(r"custom_call @lapack.*? : \(tensor<([\dx]+)x[fi]\d+>", text)
    assert calls
    return [shape for shape in calls if shape.count("x") > 1]


@pytest.mark.slow
def test_values_and_two_derivatives_equal_jaxs_own():
    actual = jax.jit(jax.vmap(with_two_derivatives(OURS)))(TALL[1])
    reference = jax.jit(with_two_derivatives(THEIRS))
    for lane, a in enumerate(TALL[1]):
        for ours_, theirs in zip(actual, reference(a), strict=True):
            assert_allclose(ours_[lane], theirs, atol=1e-8 * np.abs(theirs).max())


@pytest.mark.slow
def test_only_versions_that_are_safe_get_batches():
    assert batched_lapack_calls(jax.vmap(THEIRS), TALL[0])
    nested = jax.vmap(jax.vmap(lambda a: (with_two_derivatives(OURS)(a), jax.jacfwd(OURS)(a))))
    assert bool(batched_lapack_calls(nested, TALL)) != ours.BATCHES_CAN_HANG


def test_no_other_module_factorises():
    call = re.compile(r"(jnp|lax)\.linalg\.(?!norm)\w+|jax\.scipy\.linalg import (?!block_diag\n)")
    files = Path(jaxreg.__file__).parent.rglob("*.py")
    assert [path.name for path in files if call.search(path.read_text("utf-8"))] == [
        "factorisations.py"
    ]


@pytest.mark.parametrize("shape", [(50, 3), (3, 50)])
def test_an_accelerators_svd_is_of_a_small_triangle(shape, accelerator_route):
    a = rng.standard_normal(shape)
    U, d, Vt = jax.jit(ours.svd)(a)
    assert_allclose(d, np.linalg.svd(a, compute_uv=False))
    assert_allclose(np.asarray(U) * np.asarray(d) @ Vt, a, atol=1e-13)
    assert re.search(r"gesv?dd?j?_.*: \(tensor<3x3x", jax.jit(ours.svd).lower(a).as_text())


def test_only_a_users_own_factorisations_keep_cpu_devices_from_batching():
    def could_hang(function):
        return ours.could_hang_in_a_batch(jax.make_jaxpr(function)(np.eye(3)).jaxpr)

    assert not could_hang(ours.svd)
    assert could_hang(jnp.linalg.inv) == ours.BATCHES_CAN_HANG
