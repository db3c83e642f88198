"""Choose each component's variables in turn, by the truncated power method from many starts.

The covariance is S = RᵀR for a root R, and loadings are unit rows.

Source: Yuan and Zhang (2013) for the iteration; Mackey (2009) for the deflation.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.factorisations import eigh
from jaxreg._core.linalg import epsilon, nonzero_or_one
from jaxreg._core.loops import unless
from jaxreg._short_lists.explained import DEPENDENT_ULPS, orthogonalise
from jaxreg._short_lists.truncation import keep_largest
from jaxreg._sparse_pca.rounds import unit_rows

# The first principal component alone can end at half of the best variance on expression data.
_N_COLUMN_STARTS = 16
# The search only chooses among supports. The loadings on the winner are improved later.
_SETTLED = 1e-3
MOST_STEPS = 100
# Variances this many rounding units apart count as equal.
_TIE_ULPS = 64
# On a very wide table most steps use only this many columns, which stay in a CPU's cache.
WORKING_SET = 2048
# From this many variables on, gathering a working set costs less than the passes that it saves.
VERY_WIDE = 8 * WORKING_SET


class _Power(NamedTuple):
    V: Array
    scores: Array
    movement: Array
    n_steps: Array


class _Deflation(NamedTuple):
    """`rest` is a root of what the components in `V` leave. Later rows of `V` are zero."""

    rest: Array
    V: Array


def choose_in_turn(root: Array, counts: Array, measure: str) -> Array:
    """Loadings, shape (k, p), each the best that was found given those before it.

    A component for which only rounding error is left to explain is zero.
    """
    noise = (DEPENDENT_ULPS * epsilon(root)) ** 2 * (root * root).sum(axis=0)

    def add_component(j: Array, state: _Deflation) -> _Deflation:
        v = _best_of_many_starts(state.rest, counts[j])
        score = state.rest @ v
        v = jnp.where(score @ score > noise @ (v * v), v, 0)
        V = state.V.at[j].set(v)
        if measure == "adjusted":
            u = unit_rows(jnp.where(v.any(), score, 0)[None])
            return _Deflation(state.rest - u.T * (u @ state.rest), V)
        direction = unit_rows(orthogonalise(V).residuals[j][None])
        return _Deflation(state.rest - (state.rest @ direction.T) * direction, V)

    start = _Deflation(root, jnp.zeros((len(counts), root.shape[1]), root.dtype))
    return lax.fori_loop(0, len(counts), add_component, start).V


def working_set(V: Array, promise: Array) -> tuple[Array, Array]:
    """The columns that V uses, then those of most `promise`; and whether all the former fit."""
    used = V.any(axis=0)
    columns = largest_entries(jnp.where(used, jnp.inf, promise), WORKING_SET)
    return columns, used.sum() <= WORKING_SET


def largest_entries(values: Array, count: int) -> Array:
    """The positions of the largest values. XLA's quick way to find them needs float32."""
    return lax.top_k(values.astype(jnp.float32), count)[1]


def _best_of_many_starts(root: Array, count: Array) -> Array:
    scores = _starting_scores(root)
    counts = jnp.full(len(scores), count)
    V = _truncated_power(root, scores, counts)
    variances = ((V @ root.T) ** 2).sum(axis=1)
    # Single standardised variables all tie, and rounding should not choose among them.
    return V[jnp.argmax(variances >= (1 - _TIE_ULPS * epsilon(root)) * variances.max())]


def _starting_scores(root: Array) -> Array:
    """As rows: the first principal score, and the variables that start the other runs.

    They are those with the longest columns of S, and the one with the most variance. No step loses
    variance, so the last ensures that the answer is at least as good as the best single variable.
    """
    gram = root @ root.T
    # Deflation can leave a tiny root, whose fourth powers would underflow. Scaling the root itself
    # would take a copy of the table.
    size = nonzero_or_one(jnp.trace(gram))
    gram = gram / size
    lengths = (root * (gram @ root)).sum(axis=0) / size
    longest = largest_entries(lengths, min(_N_COLUMN_STARTS, len(lengths)))
    most_variable = jnp.argmax((root * root).sum(axis=0)).astype(longest.dtype)
    _, eigenvectors = eigh(gram)
    return jnp.hstack([eigenvectors[:, -1:], root[:, jnp.append(longest, most_variable)]]).T


def _truncated_power(root: Array, scores: Array, counts: Array) -> Array:
    """Repeat v ← the largest entries of Sv, for each start. The first step uses its score."""

    def step(state: _Power) -> _Power:
        products = state.scores @ root
        moved = keep_largest(products, counts, state.V != 0)
        movement = jnp.abs(moved - state.V).max()
        if root.shape[1] >= VERY_WIDE:
            moved = _settle_on_working_set(root, moved, products, counts)
        return _Power(moved, moved @ root.T, movement, state.n_steps + 1)

    def is_moving(state: _Power) -> Array:
        return (state.movement > _SETTLED) & (state.n_steps < MOST_STEPS)

    nothing = jnp.zeros((len(scores), root.shape[1]), root.dtype)
    start = _Power(nothing, scores, jnp.ones((), root.dtype), jnp.int32(0))
    return lax.while_loop(is_moving, step, start).V


def _settle_on_working_set(root: Array, V: Array, products: Array, counts: Array) -> Array:
    columns, fits = working_set(V, jnp.abs(unit_rows(products)).max(axis=0))

    def settle() -> Array:
        narrow = root[:, columns]
        settled = _truncated_power(narrow, V[:, columns] @ narrow.T, counts)
        return jnp.zeros_like(V).at[:, columns].set(settled)

    return unless(~fits | (counts.max() > WORKING_SET), settle, V)
