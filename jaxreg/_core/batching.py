"""Run the lanes of a vmap (its copies of one computation) together, in groups, or in turn.

An accelerator takes all lanes at once. A CPU is fastest on a group that stays in its cache, and a
loop then waits only for the slowest lane of its own group.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import lax

from jaxreg._core.compiling import by_platform
from jaxreg._core.loops import overlapping_block

T = TypeVar("T")

# About what one core's second-level cache holds.
_CACHE_BYTES = 600_000


def map_in_groups(function: Callable[[Any], T], lanes: Any, most: int) -> T:
    """`jax.vmap(function)(lanes)`, with at most `most` lanes at a time."""
    n_lanes = len(jax.tree.leaves(lanes)[0])
    if n_lanes == 0:
        return jax.tree.map(lambda x: jnp.zeros(x.shape, x.dtype), _shapes(function, lanes))
    if most == 1:  # Without vmap, a cond runs only the branch that it needs.
        return lax.map(function, lanes)
    if n_lanes <= most:
        return jax.vmap(function)(lanes)
    n_groups = -(-n_lanes // most)
    size = -(-n_lanes // n_groups)
    example = jax.tree.map(lambda x: x[:size], lanes)
    # Traced once, for its shapes and for the loop. A jit would keep what it closes over for good.
    traced, shapes = jax.make_jaxpr(jax.vmap(function), return_shape=True)(example)
    blanks = [jnp.zeros((n_lanes, *x.shape[1:]), x.dtype) for x in jax.tree.leaves(shapes)]

    def run_group(i: jax.Array, results: list[jax.Array]) -> list[jax.Array]:
        start, _ = overlapping_block(i, size, n_lanes)
        group = [lax.dynamic_slice_in_dim(x, start, size) for x in jax.tree.leaves(lanes)]
        pairs = zip(results, jax.core.eval_jaxpr(traced.jaxpr, traced.consts, *group), strict=True)
        return [lax.dynamic_update_slice_in_dim(whole, new, start, 0) for whole, new in pairs]

    results = lax.fori_loop(0, n_groups, run_group, blanks)
    return jax.tree.unflatten(jax.tree.structure(shapes), results)


def map_lanes(
    function: Callable[..., T],
    n_lanes: int,
    batched: Sequence[Any],
    *args: Any,
    on_cpu: Callable[..., T] | None = None,
) -> T:
    """`jax.vmap`, for a `custom_vmap` rule: `batched` marks the leaves that have a lane axis.

    A CPU runs groups that fit its cache, or, if `on_cpu` is given, calls that for each lane.
    """
    leaves, structure = jax.tree.flatten(args)
    has_lanes = jax.tree.leaves(list(batched))
    lanes = [leaf for leaf, flag in zip(leaves, has_lanes, strict=True) if flag]

    def on_lanes(function: Callable[..., T], most: int) -> Callable[[list[jax.Array]], T]:
        def alone(lane: list[jax.Array]) -> T:
            supply = iter(lane)
            pairs = zip(leaves, has_lanes, strict=True)
            merged = [next(supply) if flag else leaf for leaf, flag in pairs]
            return function(*jax.tree.unflatten(structure, merged))

        return lambda lanes: map_in_groups(alone, lanes, most)

    together = on_lanes(function, max(n_lanes, 2))
    if n_lanes == 0:
        return together(lanes)
    if on_cpu is not None:
        return by_platform(lanes, cpu=on_lanes(on_cpu, 1), accelerator=together)
    lane_bytes = sum(
        leaf.size * leaf.dtype.itemsize // (n_lanes if flag else 1)
        for leaf, flag in zip(leaves, has_lanes, strict=True)
    )
    most = max(_CACHE_BYTES // max(lane_bytes, 1), 1)
    if n_lanes <= most:
        return together(lanes)
    return by_platform(lanes, cpu=on_lanes(function, most), accelerator=together)


def grouped(function: Callable[..., T]) -> Callable[..., T]:
    """Make a CPU run a vmap over `function` in groups. It must not be differentiated."""
    return _with_rule(function, in_turn=False)


def in_turn_on_cpu(function: Callable[..., T]) -> Callable[..., T]:
    """Make a CPU run any nest of vmaps over `function` as loops. It must not be differentiated."""
    return _with_rule(function, in_turn=True)


def _with_rule(function: Callable[..., T], *, in_turn: bool) -> Callable[..., T]:
    wrapped = jax.custom_batching.custom_vmap(function)

    @wrapped.def_vmap
    def over_lanes(n_lanes: int, batched: list[Any], *args: Any) -> tuple[T, Any]:
        # The loop calls the wrapped function, so that an outer vmap meets this rule again.
        results = map_lanes(function, n_lanes, batched, *args, on_cpu=wrapped if in_turn else None)
        return results, jax.tree.map(lambda _: True, results)

    return wrapped


def _shapes(function: Callable[[Any], Any], lanes: Any) -> Any:
    """The shapes of `jax.vmap(function)(lanes)` when there are no lanes."""
    lane = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape[1:], x.dtype), lanes)
    results = jax.eval_shape(function, lane)
    return jax.tree.map(lambda x: jax.ShapeDtypeStruct((0, *x.shape), x.dtype), results)
