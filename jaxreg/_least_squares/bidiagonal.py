"""The components of partial least squares, by Golub and Kahan's bidiagonalisation.

They are those of NIPALS, but X is never deflated, so each costs two products with X. Rounding would
soon spoil the two-term recurrence, so each new vector is also made orthogonal to all before it.

Source: Björck and Indahl (2017), "Fast and stable partial least squares modelling", Bidiag2.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.linalg import epsilon, nonzero_or_one, safe_sqrt
from jaxreg._core.sums import row_product
from jaxreg._least_squares.recurrence import as_recurrence

# A sum of products is off by about this many rounding units of its terms.
ROUNDING_UNITS = 4


class Table(NamedTuple):
    """A regression of y on X/unit, both of size about 1, with row weights that sum to 1."""

    X: Array
    unit: Array
    y: Array
    share: Array


class Components(NamedTuple):
    """One component, or a row for each.

    Attributes:
        weight: The direction in which the deflated X covaries most with y. These are orthonormal.
        score: The deflated X in that direction. These are orthonormal under the row weights.
        rotation: The slopes whose fitted values are the score.
        y_loading: The coefficient of y on the score.
    """

    weight: Array
    score: Array
    rotation: Array
    y_loading: Array


class _Progress(NamedTuple):
    found: Components
    n_found: Array
    coef: Array
    residual: Array
    is_exhausted: Array


def components(table: Table, rounding: Array, wanted: Array, room: int) -> tuple[Components, Array]:
    """The first components, in arrays of `room` rows that end in zeros, and how many there are.

    There are fewer than `wanted` if the next one's gain could come from rounding: that of y, or the
    `rounding` in each column of X/unit.
    """
    fixed, rounding = lax.stop_gradient((table, rounding))
    (n, p), eps = table.X.shape, epsilon(table.y)

    def add_one(now: _Progress) -> _Progress:
        new = _component(now.n_found, now.found, fixed)
        of_score = _length(now.residual, fixed.share) * jnp.linalg.norm(rounding * new.rotation)
        of_residual = ROUNDING_UNITS * eps + jnp.linalg.norm(rounding * now.coef)
        is_real = jnp.abs(new.y_loading) > of_score + of_residual
        found = jax.tree.map(
            lambda rows, row: rows.at[now.n_found].set(jnp.where(is_real, row, 0)), now.found, new
        )
        return _Progress(
            found=found,
            n_found=now.n_found + is_real.astype(jnp.int32),
            coef=now.coef + new.y_loading * new.rotation,
            residual=now.residual - new.y_loading * new.score,
            is_exhausted=~is_real,
        )

    def unfinished(now: _Progress) -> Array:
        return (now.n_found < jnp.minimum(wanted, room)) & ~now.is_exhausted

    blank = Components(*(jnp.zeros((room, *shape), table.y.dtype) for shape in ([p], [n], [p], [])))
    first = _Progress(
        blank, jnp.zeros((), jnp.int32), blank.rotation[0], fixed.y, jnp.asarray(False)
    )
    end = lax.while_loop(unfinished, add_one, first)
    return as_recurrence(_component, end.found, end.n_found, table), end.n_found


def _component(i: Array, found: Components, table: Table) -> Components:
    """Component i, from those before it."""
    X, unit, y, share = table
    is_earlier = jnp.arange(len(found.y_loading), dtype=jnp.int32) < i
    last = jax.tree.map(lambda rows: jnp.where(i > 0, rows[i - 1], 0), found)

    weight = row_product(share * jnp.where(i > 0, last.score, y), X) / unit
    weight -= (weight @ last.weight) * last.weight
    weight -= jnp.where(is_earlier, found.weight @ weight, 0) @ found.weight
    weight /= nonzero_or_one(safe_sqrt(weight @ weight))

    score = X @ weight / unit
    overlap = row_product(share * score, last.score)
    score -= overlap * last.score
    score -= jnp.where(is_earlier, row_product(found.score.T, share * score), 0) @ found.score
    length = nonzero_or_one(_length(score, share))

    # The residual gives the same loading as y would, with less rounding.
    residual = y - jnp.where(is_earlier, found.y_loading, 0) @ found.score
    return Components(
        weight=weight,
        score=score / length,
        rotation=(weight - overlap * last.rotation) / length,
        y_loading=row_product(share * residual, score) / length,
    )


def _length(values: Array, share: Array) -> Array:
    return safe_sqrt(row_product(share * values, values))
