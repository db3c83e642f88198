"""`jax.random.permutation`, with the same draws, but in NumPy: a plain call compiles nothing.

JAX shuffles by sorting on random bits, and its default generator enciphers a counter to get them.

Source: Salmon, Moraes, Dror and Shaw (2011), "Parallel random numbers: as easy as 1, 2, 3".
"""

import math
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxreg._core.results import is_plain

# The constants of the cipher Threefry-2x32, whose twenty rounds come in five groups of four.
_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
_PARITY = np.uint32(0x1BD11BDA)


def shuffled(key: Array | None, values: np.ndarray) -> Any:
    """The values in a random order, or in their own if there is no key."""
    if key is None:
        return values
    if not (is_plain(key) and _uses_threefry(key)):
        return jax.random.permutation(key, values)
    words = np.asarray(key if key.dtype == np.uint32 else jax.random.key_data(key))
    # Enough sorts that ties among the 32-bit draws are unlikely to outlast them all.
    for _ in range(math.ceil(3 * math.log(len(values)) / math.log(2**32 - 1))):
        words, for_bits = _encipher(words, 2).T
        high, low = _encipher(for_bits, len(values))
        values = values[np.argsort(high ^ low, kind="stable")]
    return values


def _uses_threefry(key: Array) -> bool:
    is_default = "threefry2x32" in str(jax.random.key_impl(key))
    return is_default and jax.config.values["jax_threefry_partitionable"]


def _encipher(key: np.ndarray, count: int) -> np.ndarray:
    """The two words that a key makes of each counter below `count`, shape (2, count)."""
    schedule = [key[0], key[1], key[0] ^ key[1] ^ _PARITY]
    high, low = np.full(count, schedule[0]), np.arange(count, dtype=np.uint32) + schedule[1]
    for group in range(1, 6):
        for bits in _ROTATIONS[(group - 1) % 2]:
            high += low
            low = (low << bits | low >> (32 - bits)) ^ high
        high += schedule[group % 3]
        low = low + schedule[(group + 1) % 3] + group
    return np.stack([high, low])
