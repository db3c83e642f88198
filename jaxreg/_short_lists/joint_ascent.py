"""Improve all the components together: first their supports, then the loadings on those.

The covariance is S = RᵀR for a root R, and loadings are the unit rows of V.

Source: Barzilai and Borwein (1988) for the step lengths; Zhang and Hager (2004) for their test.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.linalg import epsilon, nonzero_or_one
from jaxreg._short_lists.explained import explained_variance
from jaxreg._short_lists.support_search import MOST_STEPS, VERY_WIDE, working_set
from jaxreg._short_lists.truncation import keep_largest
from jaxreg._sparse_pca.rounds import unit_rows

# No support changes once the loadings move this little, and gradient ascent is faster from there.
_SETTLED = 1e-4
# A step must beat a running mean of the past totals, in which the old mean has this weight.
_MEMORY = 0.85
# A total is known to about this many rounding units, so a smaller loss is no reason to refuse.
_ROUNDING_ULPS = 32
# No loading moves further in one step, as the sphere is far from flat beyond.
_LONGEST_MOVE = 0.5


class _Exchange(NamedTuple):
    V: Array
    best: Array
    best_total: Array
    movement: Array
    n_steps: Array


class Ascent(NamedTuple):
    """Loadings, and the state of the gradient ascent that reached them.

    Attributes:
        step: The `Explained.step` at V, restricted to the supports.
        error: Its largest entry in size: the distance from stationarity.
        length: The multiple of `step` to try next.
        to_beat: The total that the next trial must reach.
        n_steps: The number of trials so far.
    """

    V: Array
    step: Array
    error: Array
    length: Array
    to_beat: Array
    n_steps: Array


def exchange_variables(root: Array, V: Array, counts: Array, measure: str) -> Array:
    """Take truncated gradient steps on the total. They can lose variance, so keep the best."""
    # Moved one at a time, the components of a span never lose variance.
    n_turns = len(V) if measure == "span" else 1
    turn = jnp.arange(len(V), dtype=jnp.int32)[:, None] % n_turns

    def step(state: _Exchange) -> _Exchange:
        here = explained_variance(root, state.V, measure)
        moved = keep_largest(state.V + here.step, counts, state.V != 0)
        better = here.total > state.best_total
        return _Exchange(
            V=jnp.where(turn == state.n_steps % n_turns, moved, state.V),
            best=jnp.where(better, state.V, state.best),
            best_total=jnp.where(better, here.total, state.best_total),
            movement=jnp.abs(moved - state.V).max(),
            n_steps=state.n_steps + 1,
        )

    def is_moving(state: _Exchange) -> Array:
        return (state.movement > _SETTLED) & (state.n_steps < MOST_STEPS * n_turns)

    zero = jnp.zeros((), root.dtype)
    return lax.while_loop(is_moving, step, _Exchange(V, V, zero, zero + 1, jnp.int32(0))).best


def ascend_on_supports(root: Array, V: Array, measure: str, tol: Array, max_iter: Array) -> Ascent:
    """Climb to a stationary point on the supports of V. No variance is lost, but for rounding."""
    n_earlier = jnp.int32(0)
    if root.shape[1] >= VERY_WIDE:
        columns, fits = working_set(V, jnp.zeros_like(V[0]))
        limit = jnp.where(fits, max_iter, 0)
        narrow = _ascend(root[:, columns], V[:, columns], measure, tol, n_earlier, limit)
        V = jnp.where(fits, V.at[:, columns].set(narrow.V), V)
        n_earlier = narrow.n_steps
    return _ascend(root, V, measure, tol, n_earlier, max_iter)


def _ascend(
    root: Array, V: Array, measure: str, tol: Array, n_earlier: Array, max_iter: Array
) -> Ascent:
    support = V != 0
    slack = 1 - _ROUNDING_ULPS * epsilon(root)

    def attempt(state: Ascent) -> Ascent:
        trial = unit_rows(state.V + state.length * state.step)
        total, step = explained_variance(root, trial, measure)
        step = jnp.where(support, step, 0)
        error = jnp.abs(step).max()
        moved = trial - state.V
        curvature = (moved * (state.step - step)).sum()
        # Where the total is not concave along the move, a longer step gains more.
        length = jnp.where(
            curvature > 0, (moved * moved).sum() / nonzero_or_one(curvature), 2 * state.length
        )
        length = jnp.minimum(length, _LONGEST_MOVE / nonzero_or_one(error))
        to_beat = jnp.where(
            state.n_steps < n_earlier, total, _MEMORY * state.to_beat + (1 - _MEMORY) * total
        )
        accepted = Ascent(trial, step, error, length, to_beat, state.n_steps + 1)
        refused = state._replace(length=state.length / 4, n_steps=state.n_steps + 1)
        is_gain = total >= slack * state.to_beat
        return Ascent(*(jnp.where(is_gain, *pair) for pair in zip(accepted, refused, strict=True)))

    def is_unfinished(state: Ascent) -> Array:
        return (state.n_steps < n_earlier) | ((state.error > tol) & (state.n_steps < max_iter))

    # A first, uncounted trial with no step evaluates V, so the measure is compiled only once.
    zero = jnp.zeros((), root.dtype)
    start = Ascent(V, jnp.zeros_like(V), zero, zero + 0.5, zero, n_earlier - 1)
    return lax.while_loop(is_unfinished, attempt, start)
