"""Compile a user's function without trusting it to stay the same from call to call.

`jax.jit` keys its cache on the function object, so it misses a fresh lambda and goes stale when a
variable that the function reads has changed. Here the function is traced on every call, the arrays
that it closes over become arguments, and the cache is keyed on the traced operations.
"""

import functools
from collections.abc import Callable, Hashable
from typing import Any

import jax
import numpy as np
from jax.extend.core import Jaxpr, jaxpr_as_fun

from jaxreg._core.compiling import jit_for_work
from jaxreg._core.results import is_concrete
from jaxreg._core.tracing import all_steps, operations, repeated_size

# About how many operations one estimator's program has.
_STEPS_OF_A_CORE = 3000


def cached_program(
    function: Callable[..., Any], *examples: Any, sharding: jax.sharding.Sharding | None = None
) -> tuple[Callable[..., Any], bool]:
    """`function` as one compiled program, for arrays like `examples`.

    Args:
        function: What to compile.
        *examples: Concrete arrays with the shapes and types of its arguments.
        sharding: Where to place the arrays that it closes over.

    Returns:
        The program, and whether all that it closes over is concrete.
    """
    traced, shapes = jax.make_jaxpr(lambda *args: function(*args), return_shape=True)(*examples)
    inputs = traced.consts if sharding is None else [_place(x, sharding) for x in traced.consts]

    def evaluate(*arrays: Any) -> list[jax.Array]:
        return jax.core.eval_jaxpr(traced.jaxpr, arrays[: len(inputs)], *arrays[len(inputs) :])

    run: Callable[..., Any] = evaluate
    # The cache ignores derivative rules, which traced inputs may need.
    if is_concrete(inputs):
        slot = _slot_for(operations(traced.jaxpr))
        if not slot:
            # Tracing once more leaves a program that holds none of this call's arrays. Kept alive,
            # they would waste memory, and JAX would reuse its copy of one that has since changed.
            program, work = jax.make_jaxpr(evaluate)(*inputs, *examples), _work(traced.jaxpr)
            slot.append(jit_for_work(jaxpr_as_fun(program), lambda *_: work, is_batch=True))
        run = slot[0]
    structure = jax.tree.structure(shapes)
    return lambda *args: jax.tree.unflatten(structure, run(*inputs, *args)), is_concrete(inputs)


def _work(jaxpr: Jaxpr) -> float:
    """Work in the units of a core's. A longer program has more to gain from compiling quickly."""
    return repeated_size(jaxpr) * _STEPS_OF_A_CORE / max(sum(1 for _ in all_steps(jaxpr)), 1)


def _place(array: Any, sharding: jax.sharding.Sharding) -> jax.Array:
    """`jax.device_put`, which takes local arrays to other processes' devices only from the host."""
    local = isinstance(array, jax.Array) and is_concrete(array) and array.is_fully_addressable
    if local and not sharding.is_fully_addressable:
        if jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key):
            bits = _place(jax.random.key_data(array), sharding)
            return jax.random.wrap_key_data(bits, impl=jax.random.key_impl(array))
        array = np.asarray(array)
    return jax.device_put(array, sharding)


@functools.lru_cache(maxsize=64)
def _slot_for(key: Hashable) -> list[Callable[..., Any]]:
    """Where the compiled form of the operations with this key is kept; empty on first use."""
    return []
