"""What the programs for CUDA and TPU show without being run."""

import math
import re

import jax
import numpy as np
import pytest

import jaxreg
from jaxreg import kernels
from tests.contract.estimators import ALL, each
from tests.problems import BASE_X, BASE_Y, WIDE_X, WIDE_Y

pytestmark = pytest.mark.slow

# cuSOLVER batches an SVD only up to order 32, and never the forming of a QR's Q. Since its version
# 11.7.1 it batches symmetric eigenproblems of any order.
SMALL_ORDER, SMALL_ONLY, NEVER_BATCHED = 32, "gesvd", "orgqr"
LOOP, CASE = "stablehlo.while", "stablehlo.case"


@each(ALL)
@pytest.mark.parametrize("data", [(BASE_X, BASE_Y), (WIDE_X, WIDE_Y)], ids=["tall", "wide"])
def test_accelerator_programs_are_pure_and_ask_for_full_precision(estimator, data, float32):
    def total(X, y):
        return estimator.value(estimator(X, y)).sum()

    function = jax.value_and_grad(total) if estimator.differentiable else total
    assert_fit_for_accelerators(function, *data)


def test_so_are_the_other_kernels_and_the_methods_of_results(float32):
    def everything(X, y):
        boot, fit = kernels.bootstrap(jax.random.key(0), X, 2), jaxreg.ols(X, y, cov_type="HC3")
        built = [kernels.pinv(boot), kernels.diagonal(boot), kernels.factor(X, 2)]
        built += [kernels.glasso(boot, 0.01), kernels.quic(boot, 0.01)]
        inference = fit.t_test(), fit.f_test(), fit.interval(X), jaxreg.ols_diagnostics(fit, X, y)
        scores = jaxreg.pca(jaxreg.moments(X), 2).transform(X)
        return [x.dense() for x in (boot, *built)], inference, fit.predict(X), scores

    assert_fit_for_accelerators(everything, BASE_X, BASE_Y)


def assert_fit_for_accelerators(function, *args):
    program = jax.jit(function).trace(*args).lower(lowering_platforms=("cuda", "tpu")).as_text()
    assert not re.search("callback|lapack|f64", program)
    products = re.findall(r"stablehlo\.dot_general.*", program)
    assert products
    assert [line for line in products if "[HIGHEST, HIGHEST]" not in line] == []


def for_cuda(function, *args):
    return jax.jit(function).trace(*args).lower(lowering_platforms=("cuda",))


def lane_by_lane_calls(lowered):
    """For each factorisation that CUDA would make one lane at a time, the steps that enclose it."""
    functions = {op.name.value: op for op in lowered.compiler_ir().body.operations}

    def calls(op, enclosing):
        kind = op.operation.name
        if kind == "func.call":
            yield from calls(functions[op.attributes["callee"].value], enclosing)
        if kind == "stablehlo.custom_call":
            yield op.attributes["call_target_name"].value, op.operands[0].type.shape, enclosing
        # A choice of platform is a `case` with one branch.
        enclosing = enclosing if kind == CASE and len(op.regions) == 1 else enclosing | {kind}
        for block in (block for region in op.regions for block in region):
            for inner in block.operations:
                yield from calls(inner, enclosing)

    return [
        enclosing
        for name, shape, enclosing in calls(functions["main"], set())
        if re.search(NEVER_BATCHED, name)
        or (re.search(SMALL_ONLY, name) and max(shape[-2:]) > SMALL_ORDER)
    ]


def batch_of(fit, shape):
    return for_cuda(jax.vmap(fit, (0, None)), np.ones((2, *shape)), np.ones(shape[0]))


@each(ALL, without=["gas_pca_inverse"])
def test_no_iteration_factorises_lane_by_lane(estimator, float32):
    assert not any(LOOP in steps for steps in lane_by_lane_calls(batch_of(estimator, WIDE_X.shape)))


@each(ALL, without=["gas_pca_inverse"])
def test_a_tall_batch_factorises_lane_by_lane_only_if_some_lane_needs_it(estimator, float32):
    assert all(CASE in steps for steps in lane_by_lane_calls(batch_of(estimator, (100, 40))))


def test_such_factorisations_would_be_found(float32):
    def iterate(X, _):
        return jax.lax.fori_loop(0, 3, lambda _, X: X + jax.numpy.linalg.svdvals(X)[0], X)

    (in_loop,) = lane_by_lane_calls(batch_of(iterate, (100, 40)))
    assert LOOP in in_loop
    assert not all(CASE in steps for steps in lane_by_lane_calls(batch_of(jaxreg.ols, (40, 100))))


@pytest.mark.parametrize("shape", [(1000, 3), (20, 1000)], ids=["tall", "wide"])
def test_a_bootstrap_keeps_its_arrays_within_the_batch_limit(shape, monkeypatch, float32):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")

    def fits(data):
        return jaxreg.ridge(*data, 1.0).coef[0], jaxreg.gas_pca(data[0], 1).variance

    def resampled(X, y):
        return jaxreg.bootstrap(jax.random.key(0), fits, (X, y), 100_000)

    program = for_cuda(resampled, np.ones(shape), np.ones(shape[0])).as_text()
    shapes = set(re.findall(r"tensor<([\dx]+)xf32>", program))
    largest = max(math.prod(map(int, shape.split("x"))) for shape in shapes)
    assert 2**26 < 4 * largest <= 2**28
