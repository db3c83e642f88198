"""Arrays that the user has spread over several devices. XLA's partitioner does all the work."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
from jax.sharding import NamedSharding, PartitionSpec

T = TypeVar("T")


def is_spread(value: Any) -> bool:
    """Whether this is a concrete array of which no one device holds the whole."""
    is_concrete = isinstance(value, jax.Array) and not isinstance(value, jax.core.Tracer)
    return is_concrete and not value.is_fully_replicated


def spans_processes(*values: Any) -> bool:
    """Whether other processes hold part of some array, so that this one cannot read it."""
    return any(is_spread(value) and not value.is_fully_addressable for value in values)


def has_explicit_sharding(array: Any) -> bool:
    """Whether its type says how it is sharded, as on the meshes that `jax.make_mesh` makes."""
    return any(axis is not None for axis in jax.typeof(array).sharding.spec)


def partitioned(function: Callable[..., T]) -> Callable[..., T]:
    """Let the compiler shard each step, and give every device the whole result.

    On a mesh with explicit axes, JAX would instead ask each sum over rows where its result goes.
    """

    @functools.wraps(function)
    def call(*args: Any, **static: Any) -> T:
        sharded = next(filter(has_explicit_sharding, jax.tree.leaves(args)), None)
        if sharded is None:
            return function(*args, **static)
        whole = NamedSharding(jax.typeof(sharded).sharding.mesh, PartitionSpec())
        automatic = jax.sharding.auto_axes(
            functools.partial(function, **static), out_sharding=whole
        )
        return automatic(*args)

    return call
