"""Run the lanes of a vmap in groups that stay in a CPU's cache."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import lax

from jaxreg._core.compiling import by_platform

T = TypeVar("T")

_CACHE_BYTES = 600_000


def grouped(function: Callable[..., T]) -> Callable[..., T]:
    """Make a vmap over `function`, which must not be differentiated, go through `map_lanes`."""
    wrapped = jax.custom_batching.custom_vmap(function)

    @wrapped.def_vmap
    def over_lanes(n_lanes: int, batched: list[Any], *args: Any) -> tuple[T, Any]:
        results = map_lanes(function, n_lanes, batched, *args)
        return results, jax.tree.map(lambda _: True, results)

    return wrapped


def map_lanes(
    function: Callable[..., Any], n_lanes: int, batched: Sequence[Any], *args: Any
) -> Any:
    """`jax.vmap`, for a `custom_vmap` rule: `batched` marks the leaves that have a lane axis.

    An accelerator takes all lanes at once. On a CPU a small group is faster, and a loop then
    waits only for the slowest lane of its own group.
    """
    leaves, structure = jax.tree.flatten(args)
    has_lanes = jax.tree.leaves(list(batched))
    lanes = [leaf for leaf, flag in zip(leaves, has_lanes, strict=True) if flag]

    def alone(lanes: list[jax.Array]) -> Any:
        supply = iter(lanes)
        merged = [next(supply) if flag else x for x, flag in zip(leaves, has_lanes, strict=True)]
        return function(*jax.tree.unflatten(structure, merged))

    together = jax.jit(jax.vmap(alone))
    lane_bytes = sum(
        leaf.size * leaf.dtype.itemsize // (n_lanes if flag else 1)
        for leaf, flag in zip(leaves, has_lanes, strict=True)
    )
    n_groups = -(-n_lanes // max(_CACHE_BYTES // lane_bytes, 1))
    if n_groups <= 1:
        return together(lanes)
    size = -(-n_lanes // n_groups)

    def in_groups(lanes: list[jax.Array]) -> Any:
        if size == 1:  # Without vmap, a cond runs only the branch that it needs.
            return lax.map(alone, lanes)

        # The last group overlaps the one before, so that all have one shape and nothing is copied.
        def run(group: jax.Array, results: Any) -> Any:
            start = jnp.minimum(group * size, n_lanes - size)
            part = together([lax.dynamic_slice_in_dim(leaf, start, size) for leaf in lanes])
            return jax.tree.map(
                lambda whole, new: lax.dynamic_update_slice_in_dim(whole, new, start, 0),
                results,
                part,
            )

        shapes = jax.eval_shape(together, lanes)
        blank = jax.tree.map(lambda shape: jnp.zeros(shape.shape, shape.dtype), shapes)
        return lax.fori_loop(0, n_groups, run, blank)

    return by_platform(lanes, cpu=in_groups, accelerator=together)
