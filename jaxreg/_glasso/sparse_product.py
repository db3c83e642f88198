"""Products that skip the zeros of a large matrix, with fixed shapes.

Row j of the product is a weighted sum of as many rows of the dense factor as row j of the sparse
one has non-zeros. Their positions are read from bit masks, far faster than a sort finds them.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.compiling import by_platform
from jaxreg._glasso.problem import sandwich

# From this order on, products cost enough to repay listing the non-zeros.
_LARGE_ORDER = 128
# The bits in one word of a mask.
_WORD = 32
# So many rows of the dense factor are added in one pass over the product.
_GROUP = 8
# A dense product is faster once the fullest row is denser than this.
_MOST_DENSITY = 1 / 6


class _Lists(NamedTuple):
    """The non-zeros of each row in groups, shape (groups, 8, p); blank if they do not all fit."""

    columns: Array
    entries: Array
    n_groups: Array


def multiplier(matrix: Array, support: Array) -> Callable[[Array], Array]:
    """The function X ↦ matrix · X. The matrix is zero outside the symmetric mask `support`."""
    if len(matrix) < _LARGE_ORDER:
        return lambda dense: matrix @ dense
    return functools.partial(
        by_platform,
        matrix,
        _list_nonzeros(matrix, support),
        cpu=_by_density,
        accelerator=lambda matrix, _, dense: matrix @ dense,
    )


def sandwicher(matrix: Array) -> Callable[[Array], Array]:
    """The function X ↦ matrix · X · matrix, for a symmetric matrix."""
    if len(matrix) < _LARGE_ORDER:
        return functools.partial(sandwich, matrix)
    times = multiplier(matrix, matrix != 0)
    return lambda inner: times(times(inner.T).T)


@jax.jit
def _list_nonzeros(matrix: Array, support: Array) -> _Lists:
    shape = (int(_MOST_DENSITY * len(matrix)) // _GROUP, _GROUP, len(matrix))
    words = _pack(support)
    counts = jnp.cumsum(lax.population_count(words), axis=0, dtype=words.dtype)
    n_groups = (counts[-1].max() + _GROUP - 1) // _GROUP

    def fill(group: Array, lists: tuple[Array, Array]) -> tuple[Array, Array]:
        all_columns, all_entries = lists
        ranks = group * _GROUP + jnp.arange(_GROUP, dtype=words.dtype)[:, None]
        present = ranks < counts[-1][None]
        columns = all_columns.at[group].set(jnp.where(present, _locate(words, counts, ranks), 0))
        entries = jnp.take_along_axis(matrix, columns[group].T, 1, mode="promise_in_bounds").T
        return columns, all_entries.at[group].set(jnp.where(present, entries, 0))

    blank = jnp.zeros(shape, words.dtype), jnp.zeros(shape, matrix.dtype)
    used = jnp.where(n_groups <= shape[0], n_groups, 0)
    columns, entries = lax.fori_loop(jnp.zeros_like(used), used, fill, blank)
    return _Lists(columns, entries, n_groups)


@jax.jit
def _by_density(matrix: Array, lists: _Lists, dense: Array) -> Array:
    def add_group(group: Array, total: Array) -> Array:
        for columns, entries in zip(lists.columns[group], lists.entries[group], strict=True):
            total += entries[:, None] * dense.at[columns].get(mode="promise_in_bounds")
        return total

    def by_rows() -> Array:
        first = jnp.zeros_like(lists.n_groups)
        return lax.fori_loop(first, lists.n_groups, add_group, jnp.zeros_like(dense))

    return lax.cond(lists.n_groups <= len(lists.columns), by_rows, lambda: matrix @ dense)


def _pack(support: Array) -> Array:
    """Each column of a mask as m words. Bit b of word w stands for row b·m + w."""
    padded = jnp.pad(support, ((0, -len(support) % _WORD), (0, 0))).astype(jnp.uint32)
    # A sum written out is vectorised, and a reduction is not.
    bits = [rows << b for b, rows in enumerate(jnp.split(padded, _WORD))]
    return sum(bits[1:], bits[0])


def _locate(words: Array, counts: Array, ranks: Array) -> Array:
    """The row of each rank's set bit in each column, given the running counts of set bits."""
    passed = counts[:, None] <= ranks[None]
    word = passed[:-1].sum(axis=0, dtype=words.dtype)
    bits = jnp.take_along_axis(words, word, axis=0, mode="promise_in_bounds")
    rank = ranks - jnp.where(passed, counts[:, None], 0).max(axis=0)
    place = jnp.zeros_like(word)
    for width in (16, 8, 4, 2, 1):
        below = lax.population_count(bits & ((1 << (place + width)) - 1))
        place += jnp.where(below <= rank, jnp.uint32(width), 0)
    return place * len(words) + word
