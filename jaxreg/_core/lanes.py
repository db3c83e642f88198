"""Run the lanes of a vmap in groups that stay in a CPU's cache."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxreg._core.compiling import by_platform

_CACHE_BYTES = 400_000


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

    @jax.jit
    @jax.vmap
    def together(lanes: list[jax.Array]) -> Any:
        supply = iter(lanes)
        merged = [next(supply) if flag else x for x, flag in zip(leaves, has_lanes, strict=True)]
        return function(*structure.unflatten(merged))

    lane_bytes = sum(
        leaf.size * leaf.dtype.itemsize // (n_lanes if flag else 1)
        for leaf, flag in zip(leaves, has_lanes, strict=True)
    )
    n_groups = -(-n_lanes // max(_CACHE_BYTES // lane_bytes, 1))
    if n_groups <= 1:
        return together(lanes)
    size = -(-n_lanes // n_groups)

    def in_groups(lanes: list[jax.Array]) -> Any:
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
