"""The vmap rule of every estimator: what its lanes share is done once, and memory is bounded.

A plain vmap gives each lane its own copy of every array that depends on the lane. For a sweep over
row weights that is several copies of the table. So the rule traces the plain vmap to see what it
would hold, and if that is too much, runs the lanes in groups.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
from jax import Array

from jaxreg._core.batching import Lanes, map_in_groups, n_bytes
from jaxreg._core.derivatives import with_derivatives_of
from jaxreg._core.platforms import by_platform
from jaxreg._core.sharding import has_explicit_sharding
from jaxreg._core.tracing import largest_array

T = TypeVar("T")

# The bytes in a group's largest array, of which a fit holds up to eight at once. A CPU is fastest
# on what its last cache holds, and an accelerator needs many lanes to be busy.
_CPU_BYTES, _ACCELERATOR_BYTES = 2**24, 2**27


def sweepable(function: Callable[..., T]) -> Callable[..., T]:
    """`function`, with the rule. A rule has no reverse derivative, so derivatives go around it."""
    traced_once = jax.jit(function, inline=True)
    return with_derivatives_of(traced_once, _with_rule(traced_once))


def _with_rule(function: Callable[..., T]) -> Callable[..., T]:
    wrapped = jax.custom_batching.custom_vmap(function)

    @wrapped.def_vmap
    def over_lanes(n_lanes: int, batched: list[Any], *args: Any) -> tuple[T, Any]:
        varies, on_cpu, on_accelerator = _survey(function, Lanes(args, batched), n_lanes)
        if any(map(has_explicit_sharding, Lanes(args, batched).own)):
            on_cpu = on_accelerator = n_lanes  # A group would take its lanes from one device.

        def sweep(*args: Any) -> T:
            lanes = Lanes(args, batched)
            in_groups = functools.partial(_in_groups, lanes.for_one(function), varies)
            if on_cpu == on_accelerator:
                return in_groups(on_cpu, lanes.own)
            return by_platform(
                lanes.own,
                cpu=functools.partial(in_groups, on_cpu),
                accelerator=functools.partial(in_groups, on_accelerator),
            )

        # To an outer vmap the whole sweep is one lane, and it meets this rule again.
        return _with_rule(jax.jit(sweep, inline=True))(*args), varies

    return wrapped


def _survey(function: Callable[..., Any], lanes: Lanes, n_lanes: int) -> tuple[Any, int, int]:
    """Which results differ between lanes, and a group's size on a CPU and on an accelerator."""
    alone, seen = lanes.for_one(function), []
    watch = jax.custom_batching.custom_vmap(lambda results, _: results)

    @watch.def_vmap
    def note_lanes(_: int, batched: list[Any], results: Any, __: Any) -> tuple[Any, Any]:
        seen.append(batched[0])
        return results, batched[0]

    all_at_once = jax.make_jaxpr(jax.vmap(lambda own: watch(alone(own), own)))(lanes.own).jaxpr
    one = jax.make_jaxpr(alone)([jax.ShapeDtypeStruct(x.shape[1:], x.dtype) for x in lanes.own])

    def group_size(platform: str, *allowances: int) -> int:
        # A group may be as large as what one fit needs anyway.
        allowed = max(largest_array(one.jaxpr, platform), *allowances)
        needed = largest_array(all_at_once, platform)
        return n_lanes if needed <= allowed else max(n_lanes * allowed // needed, 1)

    # An accelerator's lanes are not split for being about as large as the arrays that it was given.
    given = 2 * max(map(n_bytes, lanes.own))
    return seen[-1], group_size("cpu", _CPU_BYTES), group_size("cuda", _ACCELERATOR_BYTES, given)


def _in_groups(alone: Callable[[Any], T], varies: Any, most: int, own: list[Array]) -> T:
    """The results, with an axis over the lanes only where they differ."""
    if most >= len(own[0]):
        return jax.vmap(alone, out_axes=jax.tree.map(lambda v: 0 if v else None, varies))(own)
    stacked = map_in_groups(alone, own, most)
    return jax.tree.map(lambda v, leaf: leaf if v else leaf[0], varies, stacked)
