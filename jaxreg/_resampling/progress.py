"""Run compiled programs a few indices at a time, and show a progress bar in between."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax import Array


def in_steps(
    programs: Sequence[Callable[[np.ndarray], Any]], indices: Sequence[np.ndarray], size: int
) -> list[Any]:
    """Stack each program's results over its own indices. A program takes exactly `size` of them."""
    from tqdm.auto import tqdm

    stacks = []
    with tqdm(total=sum(map(len, indices))) as bar:
        for program, own in zip(programs, indices, strict=True):
            parts = []
            for step in np.split(own, range(size, len(own), size)):
                # The last step repeats an index to fill the program, and `_join` drops the repeats.
                part = program(np.pad(step, (0, size - len(step)), mode="edge"))
                parts.append(jax.block_until_ready(part))
                bar.update(len(step))
            stacks.append(jax.tree.map(functools.partial(_join, len(own)), *parts))
    return stacks


def _join(count: int, *parts: Array) -> Array:
    """The first `count` entries of the parts. On the host, joining them compiles nothing."""
    if jax.dtypes.issubdtype(parts[0].dtype, jax.dtypes.prng_key):
        bits = _join(count, *map(jax.random.key_data, parts))
        return jax.random.wrap_key_data(bits, impl=jax.random.key_impl(parts[0]))
    return jax.device_put(np.concatenate(parts)[:count])
