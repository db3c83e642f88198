"""Round a plain call's number of rows up to one of a few sizes, so that they share a program.

The extra rows have weight 0, which deletes them. Under `jit` or `vmap` nothing is padded, since the
caller's own program already depends on the number of rows.
"""

from typing import Any

import jax
import numpy as np

# Three sizes cover all small tables. Each is a multiple of 32, which suits vector units.
_SMALL_SIZES = (96, 160, 288)
# Up to this many entries a fit takes about a millisecond, and doubling its rows is not felt.
_FEW_ENTRIES = 2**15
# Past this many, arithmetic outlasts compiling within a few calls, so padding must stay slight.
_MANY_ENTRIES = 2**20
# A large table grows by at most one part in this many.
_STEPS_PER_DOUBLING = 16


def padded_length(n: int, p: int) -> int:
    """The number of rows that a plain call on an n × p table computes with."""
    small = next((size for size in _SMALL_SIZES if n <= size), None)
    if small is not None and small * p <= _MANY_ENTRIES:
        return small
    doubled = 1 << (n - 1).bit_length()
    if doubled * p <= _FEW_ENTRIES:
        return doubled
    step = max(doubled // 2 // _STEPS_PER_DOUBLING, 1)
    return -(-n // step) * step


def pad_rows(array: Any, length: int, fill: float = 0) -> Any:
    """Extend axis 0 of a concrete array, on the host."""
    host = np.asarray(array)
    if len(host) == length:
        return host
    padded = np.empty((length, *host.shape[1:]), host.dtype)
    padded[: len(host)], padded[len(host) :] = host, fill
    return padded


def cut(array: jax.Array, length: int, axis: int = 0) -> jax.Array:
    """The first entries of a result's axis. Slicing on the device would compile for each length."""
    if array.shape[axis] == length:
        return array
    return jax.device_put(np.take(np.asarray(array), range(length), axis))
