"""Keep the m largest entries of each row, for a traced m and without sorting.

XLA sorts slowly on a CPU, and `top_k` needs a static m. So the m-th largest size is found by
bisection on counts, from a bracket that the previous support makes narrow.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.linalg import nonzero_or_one
from jaxreg._core.loops import unless
from jaxreg._sparse_pca.rounds import unit_rows

# An entry must be this much larger, relatively, to displace one that is already kept. Rounding
# could otherwise swap two copies of a variable for ever. It is about 80 float32 rounding units.
_MARGIN = 1e-5


class _Bracket(NamedTuple):
    """At least m keys reach `low`. At most m reach `high`, and `n_high` is their number."""

    low: Array
    high: Array
    n_high: Array


def keep_largest(vectors: Array, counts: Array, kept: Array) -> Array:
    """Unit rows that keep only the `counts` largest entries in size; the first, if tied.

    Args:
        vectors: Finite, shape (r, p).
        counts: From 0 to p, shape (r,).
        kept: Which entries were kept before: at most `counts` in each row.
    """
    vectors = vectors / nonzero_or_one(jnp.abs(vectors).max(axis=1, keepdims=True))
    sizes = jnp.abs(vectors).astype(jnp.float32)
    # The bits of non-negative floats, read as integers, have the same order.
    keys = lax.bitcast_convert_type(jnp.where(kept, sizes * (1 + _MARGIN), sizes), jnp.int32)
    low, high, n_high = _bisect(keys, counts, kept)
    above, missing = keys >= high[:, None], jnp.where(low > 0, counts - n_high, 0)

    def with_first_ties() -> Array:
        tied = keys == low[:, None]
        return above | (tied & (jnp.cumsum(tied, axis=1, dtype=jnp.int32) <= missing[:, None]))

    return unit_rows(jnp.where(unless(~missing.any(), with_first_ties, above), vectors, 0))


def _bisect(keys: Array, counts: Array, kept: Array) -> _Bracket:
    """Narrow each row's bracket until exactly m keys reach its top, or the rest are tied."""

    def n_reaching(level: Array) -> Array:
        return (keys >= level[:, None]).sum(axis=1, dtype=jnp.int32)

    def is_open(bracket: _Bracket) -> Array:
        return (bracket.n_high < counts) & (bracket.high - bracket.low > 1)

    def halve(bracket: _Bracket) -> _Bracket:
        middle = bracket.low + (bracket.high - bracket.low) // 2
        n_middle = n_reaching(middle)
        is_high = n_middle <= counts
        return _Bracket(
            low=jnp.where(is_open(bracket) & ~is_high, middle, bracket.low),
            high=jnp.where(is_open(bracket) & is_high, middle, bracket.high),
            n_high=jnp.where(is_open(bracket) & is_high, n_middle, bracket.n_high),
        )

    # Only kept entries lie above all the others, and all m kept entries reach their own least.
    high = jnp.where(kept, 0, keys).max(axis=1) + 1
    least_kept = jnp.where(kept, keys, high[:, None]).min(axis=1)
    low = jnp.where(kept.sum(axis=1, dtype=jnp.int32) == counts, least_kept, 0)
    start = _Bracket(low, high, n_reaching(high))
    return lax.while_loop(lambda bracket: is_open(bracket).any(), halve, start)
