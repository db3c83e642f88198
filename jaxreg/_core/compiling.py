"""How numerical code is compiled: at full precision, and for a plain call with the least wait.

A small fit takes milliseconds and optimising its program takes seconds. So a plain call on a CPU
asks XLA for less optimisation, by an amount that depends on the call's shapes alone. Inside a
user's `jit` or `vmap` a core is part of their program, and is optimised in full.
"""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, TypeVar

import jax
import numpy as np

from jaxreg._core.platforms import precise
from jaxreg._core.results import is_plain
from jaxreg._core.sharding import partitioned
from jaxreg._core.sweeps import sweepable

P = ParamSpec("P")
T = TypeVar("T")

# Unoptimised code compiles two or three times as soon as optimised code, and runs several times
# slower. Up to this much work, counted in entries of a least-squares fit, twenty calls lose less
# than the compiling saves.
_QUICK_WORK = 2**19
# The older emitters, which later versions of XLA lack, compile far sooner and run as fast.
_OPTIMISED: dict[str, Any] = {"xla_cpu_use_fusion_emitters": False}
_QUICK = _OPTIMISED | {
    "xla_backend_optimization_level": 0,
    "xla_cpu_parallel_codegen_split_count": 1,
}
# In a batch of small fits LLVM spends long unrolling short loops. Its lowest level of optimisation
# does not: it compiles such a batch about a third sooner, and runs under a tenth slower. A single
# large fit gains less and can lose more, so only batches get it, up to this much work.
_LIGHT_WORK = 2**29
_LIGHT = _OPTIMISED | {"xla_backend_optimization_level": 1}
# An option that XLA refuses is dropped. Knowing of one beforehand only spares a failed attempt.
_refused_options = {"xla_cpu_use_fusion_emitters"} if jax.__version_info__ >= (0, 12) else set()


def core(function: Callable[P, T]) -> Callable[P, T]:
    """Compile at full precision. Keyword-only arguments are static and the rest are traced."""
    return iterative_core(1)(function)


def iterative_core(
    cost: float | Callable[..., float],
) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """`core`, for a function that takes `cost` times as long as least squares on as many entries.

    `cost` may be a function of the call's arguments, of which it may read only what is static.
    """

    def decorate(function: Callable[P, T]) -> Callable[P, T]:
        parameters = inspect.signature(function).parameters.values()
        static = [p.name for p in parameters if p.kind is inspect.Parameter.KEYWORD_ONLY]

        def work(*args: Any, **kwargs: Any) -> float:
            entries = sum(getattr(leaf, "size", 1) for leaf in jax.tree.leaves(args))
            return entries * (cost(*args, **kwargs) if callable(cost) else cost)

        plainly = jit_for_work(partitioned(precise(function)), work, static)

        @functools.partial(jax.jit, static_argnames=static)
        @functools.wraps(function)
        @partitioned
        def as_part_of_a_program(*args: Any, **kwargs: Any) -> T:
            return sweepable(precise(functools.partial(function, **kwargs)))(*args)

        @functools.wraps(function)
        def call(*args: P.args, **kwargs: P.kwargs) -> T:
            route = plainly if is_plain((args, kwargs)) else as_part_of_a_program
            return route(*args, **kwargs)

        return call

    return decorate


def jit_for_work(
    function: Callable[..., T],
    work: Callable[..., float],
    static: Sequence[str] = (),
    *,
    is_batch: bool = False,
) -> Callable[..., T]:
    """`jax.jit`, with the options that suit a plain call's `work`, a function of its arguments."""

    @functools.cache
    def jitted(**options: Any) -> Callable[..., T]:
        return jax.jit(function, static_argnames=static, compiler_options=options or None)

    def call(*args: Any, **kwargs: Any) -> T:
        if not (is_plain((args, kwargs)) and _runs_on_cpu(args)):
            return jitted()(*args, **kwargs)
        wanted = _options_for(work(*args, **kwargs), is_batch)
        options = {name: wanted[name] for name in wanted if name not in _refused_options}
        try:
            return jitted(**options)(*args, **kwargs)
        except jax.errors.JaxRuntimeError:
            refused = {name for name in options if _is_refused(name, options[name])}
            if not refused:
                raise
            _refused_options.update(refused)
        return call(*args, **kwargs)

    return call


def _options_for(work: float, is_batch: bool) -> dict[str, Any]:
    if work <= _QUICK_WORK:
        return _QUICK
    return _LIGHT if is_batch and work <= _LIGHT_WORK else _OPTIMISED


def _runs_on_cpu(args: Any) -> bool:
    placed = [leaf for leaf in jax.tree.leaves(args) if isinstance(leaf, jax.Array)]
    arrays = placed or [jax.device_put(np.int32(0))]
    return all(device.platform == "cpu" for array in arrays for device in array.devices())


def _is_refused(option: str, value: Any) -> bool:
    try:
        jax.jit(lambda: 0).lower().compile({option: value})
    except jax.errors.JaxRuntimeError:
        return True
    return False
