"""Run one function over many repetitions: vmapped, spread over the devices, and timed."""

import functools
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from threadpoolctl import threadpool_limits

_AXIS = "repetitions"
_CPU_BATCH = 10


@dataclass(frozen=True)
class Timed:
    """A value, and the wall-clock and CPU seconds that it took."""

    value: Any
    seconds: float
    cpu_seconds: float

    def after(self, earlier: "Timed") -> "Timed":
        """The same value, charged also with the time of a step that it needed."""
        return Timed(
            self.value, self.seconds + earlier.seconds, self.cpu_seconds + earlier.cpu_seconds
        )


def timed(work: Callable[[], Any]) -> Timed:
    """Time `work()`, with one BLAS thread: on matrices this small, more threads only spin."""
    with threadpool_limits(1):
        start, cpu_start = time.perf_counter(), time.process_time()
        value = work()
        return Timed(value, time.perf_counter() - start, time.process_time() - cpu_start)


def batches(count: int, device: str) -> list[range]:
    """The repetitions that run together: all on an accelerator, and a few at a time on a CPU."""
    size = _CPU_BATCH if device == "cpu" else count
    return [range(start, min(start + size, count)) for start in range(0, count, size)]


def repeat(function: Callable[..., Any], *inputs: Any, **static: Hashable) -> Timed:
    """Stack `function(*inputs[i], **static)` over the leading axis, as NumPy arrays.

    The time leaves out compilation, which happens once for each function and set of shapes.
    """
    count = len(jax.tree.leaves(inputs)[0])
    (default,) = jax.numpy.zeros(()).devices()
    devices = jax.devices(default.platform)[:count]
    sharding = NamedSharding(Mesh(np.array(devices), (_AXIS,)), PartitionSpec(_AXIS))
    # Every device needs an equal share, so the first repetitions may run twice.
    padded = np.arange(count + -count % len(devices)) % count
    shares = jax.device_put(jax.tree.map(lambda leaf: leaf[padded], inputs), sharding)
    leaves, structure = jax.tree.flatten(shares)
    shapes = tuple(jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding) for x in leaves)
    program = _compile(function, structure, shapes, **static)
    return timed(lambda: select(jax.device_get(program(*shares)), slice(count)))


def select(stacked: Any, index: int | slice) -> Any:
    """Some repetitions of a stacked result."""
    return jax.tree.map(lambda leaf: leaf[index], stacked)


@functools.cache
def _compile(
    function: Callable[..., Any], structure: Any, shapes: tuple[Any, ...], **static: Hashable
) -> Callable[..., Any]:
    spread = jax.shard_map(
        jax.vmap(functools.partial(function, **static)),
        mesh=shapes[0].sharding.mesh,
        in_specs=PartitionSpec(_AXIS),
        out_specs=PartitionSpec(_AXIS),
        check_vma=False,
    )
    return jax.jit(spread).lower(*structure.unflatten(shapes)).compile()
