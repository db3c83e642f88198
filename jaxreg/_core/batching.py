"""Run the lanes of a vmap (its copies of one computation) together, in groups, or in turn.

An accelerator takes all lanes at once. A CPU is fastest on a group that stays in its cache, and a
loop then waits only for the slowest lane of its own group.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.loops import overlapping_block
from jaxreg._core.platforms import by_platform
from jaxreg._core.tracing import with_shared_work_done

T = TypeVar("T")

# About what one core's second-level cache holds.
_CACHE_BYTES = 600_000


class Lanes(NamedTuple):
    """The arguments that a `custom_vmap` rule is given, and which of their leaves have lanes."""

    args: Sequence[Any]
    batched: Sequence[Any]

    @property
    def own(self) -> list[Array]:
        """The leaves that differ between lanes."""
        return [leaf for leaf, has_lanes in self._marked() if has_lanes]

    @property
    def shared(self) -> list[Array]:
        """The leaves that do not."""
        return [leaf for leaf, has_lanes in self._marked() if not has_lanes]

    def for_one(self, function: Callable[..., T]) -> Callable[[list[Array]], T]:
        """`function`, as a function of one lane's own leaves."""

        def alone(lane: list[Array]) -> T:
            supply = iter(lane)
            leaves = [next(supply) if has_lanes else leaf for leaf, has_lanes in self._marked()]
            return function(*jax.tree.unflatten(jax.tree.structure(list(self.args)), leaves))

        return alone

    def _marked(self) -> Iterator[tuple[Array, bool]]:
        return zip(*map(jax.tree.leaves, (list(self.args), list(self.batched))), strict=True)


def map_in_groups(function: Callable[[Any], T], lanes: Any, most: int) -> T:
    """`jax.vmap(function)(lanes)`, at most `most` lanes at a time. Shared work is done once."""
    n_lanes = len(jax.tree.leaves(lanes)[0])
    if n_lanes == 0:
        return jax.tree.map(lambda x: jnp.zeros(x.shape, x.dtype), _shapes(function, lanes))
    if most == 1:  # Without vmap, a cond runs only the branch that it needs.
        run_lane, _ = with_shared_work_done(function, jax.tree.map(lambda x: x[0], lanes))
        return lax.map(run_lane, lanes)
    if n_lanes <= most:
        return jax.vmap(function)(lanes)
    n_groups = -(-n_lanes // most)
    size = -(-n_lanes // n_groups)
    example = jax.tree.map(lambda x: x[:size], lanes)
    run_group, shapes = with_shared_work_done(jax.vmap(function), example)

    def add_group(i: Array, results: T) -> T:
        start, _ = overlapping_block(i, size, n_lanes)
        new = run_group(jax.tree.map(lambda x: lax.dynamic_slice_in_dim(x, start, size), lanes))
        return jax.tree.map(
            lambda a, b: lax.dynamic_update_slice_in_dim(a, b, start, 0), results, new
        )

    blanks = jax.tree.map(lambda x: jnp.zeros((n_lanes, *x.shape[1:]), x.dtype), shapes)
    return lax.fori_loop(0, n_groups, add_group, blanks)


def map_lanes(
    function: Callable[..., T], lanes: Lanes, on_cpu: Callable[..., T] | None = None
) -> T:
    """`jax.vmap`, for a `custom_vmap` rule.

    A CPU runs groups that fit its cache, or, if `on_cpu` is given, calls that for each lane.
    """
    n_lanes = len(lanes.own[0])

    def in_groups(function: Callable[..., T], most: int) -> Callable[[list[Array]], T]:
        return lambda own: map_in_groups(lanes.for_one(function), own, most)

    together = in_groups(function, max(n_lanes, 2))
    if n_lanes == 0:
        return together(lanes.own)
    if on_cpu is not None:
        return by_platform(lanes.own, cpu=in_groups(on_cpu, 1), accelerator=together)
    lane_bytes = sum(map(n_bytes, lanes.own)) // n_lanes + sum(map(n_bytes, lanes.shared))
    most = max(_CACHE_BYTES // max(lane_bytes, 1), 1)
    if n_lanes <= most:
        return together(lanes.own)
    return by_platform(lanes.own, cpu=in_groups(function, most), accelerator=together)


def n_bytes(array: Array) -> int:
    """The memory that an array takes, even if it is traced."""
    return array.size * array.dtype.itemsize


def grouped(function: Callable[..., T]) -> Callable[..., T]:
    """Make a CPU run a vmap over `function` in groups. It must not be differentiated."""
    return _with_rule(function, in_turn=False)


def in_turn_on_cpu(function: Callable[..., T]) -> Callable[..., T]:
    """Make a CPU run any nest of vmaps over `function` as loops. It must not be differentiated."""
    return _with_rule(function, in_turn=True)


def _with_rule(function: Callable[..., T], *, in_turn: bool) -> Callable[..., T]:
    wrapped = jax.custom_batching.custom_vmap(function)

    @wrapped.def_vmap
    def over_lanes(_: int, batched: list[Any], *args: Any) -> tuple[T, Any]:
        # The loop calls the wrapped function, so that an outer vmap meets this rule again.
        results = map_lanes(function, Lanes(args, batched), wrapped if in_turn else None)
        return results, jax.tree.map(lambda _: True, results)

    return wrapped


def _shapes(function: Callable[[Any], Any], lanes: Any) -> Any:
    """The shapes of `jax.vmap(function)(lanes)` when there are no lanes."""
    lane = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape[1:], x.dtype), lanes)
    results = jax.eval_shape(function, lane)
    return jax.tree.map(lambda x: jax.ShapeDtypeStruct((0, *x.shape), x.dtype), results)
