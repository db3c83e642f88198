"""Sums over rows that stay accurate in float32, for any number of rows in any order.

A running float32 sum drifts once it dwarfs its terms. The drift does not average out when the terms
are alike, as they are in a table sorted by a dummy. So long sums are taken in blocks of rows, and
the blocks' totals are added with their rounding carried along. Float64 has digits to spare.
"""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.derivatives import again

# A plain sum of this many terms is as accurate as its terms.
FEW_TERMS = 32
# Up to this many terms, the sum of the rounding errors does not itself drift.
_MOST_COMPENSATED = 4096
# The rows in a block. A product with a vector adds them one by one, whereas a product of two
# matrices already works in panels.
VECTOR_BLOCK, _MATRIX_BLOCK = 256, 8192
# Up to this many blocks' worth of rows, a sum is left in one piece.
_FEW_BLOCKS = 4
# Rows stay sharded on a power of two of devices, up to this many.
MOST_DEVICES = 64

_Pair = tuple[Array, Array]


def two_sum(a: Array, b: Array) -> _Pair:
    """a + b, and exactly what rounding took from it (Knuth, TAOCP volume 2, section 4.2.2)."""
    rounded = a + b
    part_of_b = rounded - a
    return rounded, (a - (rounded - part_of_b)) + (b - part_of_b)


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def total(terms: Array, axis: int = 0) -> Array:
    """The sum of finite floats. It carries its rounding along, to add it back."""
    if terms.shape[axis] <= FEW_TERMS:
        return terms.sum(axis)
    if terms.shape[axis] > _FEW_BLOCKS * _MOST_COMPENSATED and terms.dtype == jnp.float32:
        return total(total(row_blocks(jnp.moveaxis(terms, axis, 0), _MOST_COMPENSATED), 1))

    def add(left: _Pair, right: _Pair) -> _Pair:
        rounded, rounding = two_sum(left[0], right[0])
        return rounded, left[1] + right[1] + rounding

    zero = jnp.zeros((), terms.dtype)
    rounded, rounding = lax.reduce((terms, jnp.zeros_like(terms)), (zero, zero), add, (axis,))
    return rounded + rounding


@total.defjvp
def _total_jvp(axis: int, primals: Any, tangents: Any) -> tuple[Array, Array]:
    return again(lambda terms: total(terms, axis))(*primals), tangents[0].sum(axis)


def row_product(left: Array, right: Array, block_size: int | None = None) -> Array:
    """`left.T @ right`, for vectors or matrices that have the same rows."""
    n_columns = min(math.prod(left.shape[1:]), math.prod(right.shape[1:]))
    size = block_size or (_MATRIX_BLOCK if n_columns > 1 else VECTOR_BLOCK)
    if not is_long(left, size):
        return jnp.tensordot(left, right, (0, 0))
    within_blocks = (((1,), (1,)), ((0,), (0,)))
    return total(lax.dot_general(row_blocks(left, size), row_blocks(right, size), within_blocks))


def block_product(columns: Array, rows: Array) -> Array:
    """`row_product`, given the `row_blocks` of its factors, the left one's transposed."""
    return columns[0] @ rows[0] if len(rows) == 1 else total(columns @ rows)


def is_long(rows: Array, block_size: int = _MATRIX_BLOCK) -> bool:
    """Whether a sum over these rows must be taken in blocks of that size."""
    return rows.dtype == jnp.float32 and len(rows) > _FEW_BLOCKS * block_size


def row_blocks(rows: Array, most: int = _MATRIX_BLOCK) -> Array:
    """The rows in equal blocks of at most `most`, shape (blocks, rows in a block, ...).

    A sum that is not long gets one block. No block lies across two of the parts that devices may
    hold. Rows of zeros fill up each part, at the cost of a copy, if no size near `most` divides it.
    """
    if not is_long(rows, most):
        return rows[None]
    n_parts = _n_parts(len(rows), most)
    length = len(rows) // n_parts
    parts = rows.reshape(n_parts, length, *rows.shape[1:])
    divisors = (size for size in range(most, most // 4, -1) if length % size == 0)
    size = next(divisors, math.ceil(length / math.ceil(length / most)))
    if length % size:
        parts = jnp.pad(parts, [(0, 0), (0, -length % size)] + [(0, 0)] * (rows.ndim - 1))
    return parts.reshape(n_parts * parts.shape[1] // size, size, *rows.shape[1:])


def rows_of_blocks(blocks: Array, n_rows: int, most: int) -> Array:
    """The inverse of `row_blocks`."""
    n_parts = _n_parts(n_rows, most) if len(blocks) > 1 else 1
    parts = blocks.reshape(n_parts, -1, *blocks.shape[2:])
    return lax.collapse(parts[:, : n_rows // n_parts], 0, 2)


def _n_parts(n_rows: int, most: int) -> int:
    """The most devices that could share the rows evenly, each with over a quarter of a block."""
    count = math.gcd(n_rows, MOST_DEVICES)
    while n_rows // count <= most // 4:
        count //= 2
    return count


@functools.partial(jax.custom_jvp, nondiff_argnums=(2,))
def totals_by_label(terms: Array, labels: Array, n_labels: int) -> Array:
    """For each label from 0, the sum of the rows of `terms` that have it."""
    by_label = functools.partial(jax.ops.segment_sum, segment_ids=labels, num_segments=n_labels)
    if not is_long(terms, VECTOR_BLOCK):
        return by_label(terms)
    # Integers add without rounding. So each term is counted in a unit that lets its label's total
    # fit in an int32, and what is left of it is counted again, in a far smaller unit.
    sums = jnp.zeros((n_labels, *terms.shape[1:]), terms.dtype)
    for _ in range(3):
        size = nearest_power_of_two(by_label(jnp.abs(terms)))
        unit = jnp.maximum(size * 2.0**-28, float(jnp.finfo(terms.dtype).tiny))
        counts = jnp.round(terms / unit[labels])
        sums += by_label(counts.astype(jnp.int32)).astype(terms.dtype) * unit
        terms -= counts * unit[labels]
    return sums


@totals_by_label.defjvp
def _totals_by_label_jvp(n_labels: int, primals: Any, tangents: Any) -> tuple[Array, Array]:
    sums = again(lambda *rows: totals_by_label(*rows, n_labels))(*primals)
    return sums, jax.ops.segment_sum(tangents[0], primals[1], n_labels)


def nearest_power_of_two(size: Array) -> Array:
    """A fixed unit by which numbers of this size can be divided without rounding."""
    size = lax.stop_gradient(jnp.where(size == 0, 1, size))
    return lax.reduce_precision(size, jnp.finfo(size.dtype).nexp, mantissa_bits=0)
