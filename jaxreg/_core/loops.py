"""Loops that several solvers share."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike, DTypeLike

T = TypeVar("T")

# Thirty halvings. A step that is still no good at this length is spoiled by rounding.
SHORTEST_STEP = 1e-9


class _Search(NamedTuple):
    rejected: Array
    next_length: Array
    trial: Any


def backtrack(
    attempt: Callable[[Array], tuple[Array, T]],
    untried: T,
    dtype: DTypeLike,
    *,
    needed: ArrayLike = True,
    shortest: float = SHORTEST_STEP,
) -> tuple[Array, T]:
    """Try steps of length 1, ½, ¼, …, and return the first acceptable length with its trial.

    If none down to `shortest` is acceptable, the last attempt has length 0. A test that allows for
    rounding can accept steps that go round in a cycle, so the caller must watch its own progress.

    Args:
        attempt: Given a length, returns whether to accept it and what was computed there.
        untried: Shaped like a trial. It is returned, with length 0, if no search is `needed`.
        dtype: The float type of the lengths.
        needed: Whether to search at all.
        shortest: The shortest positive length to try.
    """

    def usable(length: Array) -> Array:
        return jnp.where(length > shortest, length, 0)

    def halve(search: _Search) -> _Search:
        length = usable(search.next_length)
        accepted, trial = attempt(length)
        return _Search(~accepted & (length > 0), length / 2, trial)

    start = _Search(jnp.asarray(needed), jnp.ones((), dtype), untried)
    end = lax.while_loop(lambda search: search.rejected, halve, start)
    return jnp.where(needed, 2 * end.next_length, 0), end.trial


def unless(unneeded: Array, compute: Callable[[], T], otherwise: T) -> T:
    """Like `lax.cond`, but under vmap `compute` is skipped when no lane needs it."""

    def where_needed() -> T:
        return jax.tree.map(lambda old, new: jnp.where(unneeded, old, new), otherwise, compute())

    return lax.cond(in_every_lane(unneeded), lambda: otherwise, where_needed)


@jax.custom_batching.custom_vmap
def in_every_lane(holds: Array) -> Array:
    """One condition for all the lanes of a vmap, so that a `cond` on it still branches."""
    return holds


@in_every_lane.def_vmap
def _over_lanes(_: int, batched: list[bool], holds: Array) -> tuple[Array, bool]:
    return in_every_lane(holds.all()), False


def overlapping_block(i: Array, size: int, length: int) -> tuple[Array, Array]:
    """Where block i of an axis starts, and which of its entries no earlier block held.

    The last block overlaps the one before, so that all have one shape and nothing is padded.
    """
    start = jnp.minimum(i * size, length - size)
    return start, start + jnp.arange(size, dtype=start.dtype) >= i * size
