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

from jaxreg._core.platforms import by_platform
from jaxreg._glasso.problem import congruence

# From this order on, products cost enough to repay listing the non-zeros.
SPARSE_ORDER = 128
# The bits in one word of a mask.
_WORD = 32
# So many rows of the dense factor are added in one pass over the product.
_GROUP = 8
# A dense product is faster once the fullest row is denser than this.
_MOST_DENSITY = 1 / 6


class Pattern(NamedTuple):
    """Where the rows of a matrix may have non-zeros.

    Attributes:
        columns: Their columns, in groups: shape (groups, 8, p), with the row last. The value p
            fills the places that a row does not need.
        fullest: The most that any row has. If `columns` cannot hold them, products are dense.
    """

    columns: Array
    fullest: Array


def blank_pattern(order: int) -> Pattern | None:
    """The pattern of a zero matrix, or None at orders where products are always dense."""
    if order < SPARSE_ORDER:
        return None
    shape = (int(_MOST_DENSITY * order) // _GROUP, _GROUP, order)
    return Pattern(jnp.full(shape, order, jnp.uint32), jnp.uint32(0))


def pattern_of(support: Array) -> Pattern | None:
    """The pattern of a symmetric mask. An accelerator does not read it, and gets a blank."""
    blank = blank_pattern(len(support))
    if blank is None:
        return None
    return by_platform(support, blank, cpu=_list_columns, accelerator=lambda _, blank: blank)


def sparse_times(matrix: Array, pattern: Pattern | None, dense: Array) -> Array:
    """matrix · dense, for a matrix that is zero outside the pattern."""
    if pattern is None:
        return matrix @ dense
    return by_platform(
        matrix, pattern, dense, cpu=_by_density, accelerator=lambda matrix, _, dense: matrix @ dense
    )


def congruence_by(matrix: Array) -> Callable[[Array], Array]:
    """The function X ↦ matrix · X · matrix, for a symmetric matrix."""
    pattern = pattern_of(matrix != 0)
    if pattern is None:
        return functools.partial(congruence, matrix)
    times = functools.partial(sparse_times, matrix, pattern)
    return lambda inner: times(times(inner.T).T)


@jax.jit
def _list_columns(support: Array, blank: Pattern) -> Pattern:
    words = _pack(support)
    counts = jnp.cumsum(lax.population_count(words), axis=0, dtype=words.dtype)
    ranks = jnp.arange(len(blank.columns) * _GROUP, dtype=words.dtype)[:, None]
    columns = jnp.where(ranks < counts[-1][None], _locate(words, counts, ranks), len(support))
    return Pattern(columns.reshape(blank.columns.shape), counts[-1].max())


@jax.jit
def _by_density(matrix: Array, pattern: Pattern, dense: Array) -> Array:
    def add_group(state: tuple[Array, Array]) -> tuple[Array, Array]:
        n_done, total = state
        group = pattern.columns[n_done // _GROUP]
        entries = jnp.take_along_axis(matrix, group.T, 1, mode="clip").T
        entries = jnp.where(group < len(matrix), entries, 0)
        for columns, weights in zip(group, entries, strict=True):
            total += weights[:, None] * dense.at[columns].get(mode="clip")
        return n_done + _GROUP, total

    def unfinished(state: tuple[Array, Array]) -> Array:
        n_done, _ = state
        return n_done < pattern.fullest

    def by_rows() -> Array:
        _, total = lax.while_loop(unfinished, add_group, (jnp.uint32(0), jnp.zeros_like(dense)))
        return total

    fits = pattern.fullest <= len(pattern.columns) * _GROUP
    return lax.cond(fits, by_rows, lambda: matrix @ dense)


def _pack(support: Array) -> Array:
    """Each column of a mask as m words. Bit b of word w stands for row b·m + w."""
    padded = jnp.pad(support, ((0, -len(support) % _WORD), (0, 0))).astype(jnp.uint32)
    # A sum written out is vectorised, and a reduction is not.
    bits = [rows << b for b, rows in enumerate(jnp.split(padded, _WORD))]
    return sum(bits[1:], bits[0])


def _locate(words: Array, counts: Array, ranks: Array) -> Array:
    """The row of each rank's set bit in each column, given the running counts of set bits."""

    def pass_word(found: tuple[Array, Array], count: Array) -> tuple[tuple[Array, Array], None]:
        word, bits_before = found
        is_later = count[None] <= ranks
        bits_before = jnp.where(is_later, count[None], bits_before)
        return (word + is_later.astype(word.dtype), bits_before), None

    # Comparing all the words at once would take memory that grows as p³.
    none = jnp.zeros((len(ranks), words.shape[1]), words.dtype)
    (word, bits_before), _ = lax.scan(pass_word, (none, none), counts[:-1])
    bits = jnp.take_along_axis(words, word, axis=0, mode="promise_in_bounds")
    rank = ranks - bits_before
    place = jnp.zeros_like(word)
    for width in (16, 8, 4, 2, 1):
        below = lax.population_count(bits & ((1 << (place + width)) - 1))
        place += jnp.where(below <= rank, jnp.uint32(width), 0)
    return place * len(words) + word
