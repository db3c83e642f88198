"""Follow the lasso path through a block of knots with the sweep operator.

Between knots the path is linear in λ. Sweeping G on the active set A gives the tableau
[[−G_AA⁻¹, G_AA⁻¹G_AI], [·, G_II − G_IA G_AA⁻¹G_AI]], and each knot changes it by rank one. Within a
block only the pivot's row is brought up to date; the rest waits for one matrix product, so the
O(p²) work runs at the speed of arithmetic and not of memory.
"""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.linalg import epsilon
from jaxreg._core.results import result


@result
class Line:
    """The path below λ = `top`, or a stack of such pieces.

    base − λ·slope is the coefficient of an active variable and the negative gradient of any other.

    Attributes:
        sign: ±1 for active variables, 0 for the rest.
        n_knots: Knots passed so far.
    """

    base: Array
    slope: Array
    sign: Array
    top: Array
    n_knots: Array


@result
class Variables:
    """What is fixed about the variables in a tableau.

    Attributes:
        weights: Their L1 weights.
        enter_floor: A gradient this small is rounding noise; ∞ bars the variable.
        leave_floor: Likewise for a coefficient; ∞ for a free variable, which never leaves.
    """

    weights: Array
    enter_floor: Array
    leave_floor: Array


@result
class Block:
    """Consecutive pieces of the path, and the pivots between them.

    Attributes:
        lines: m + 1 pieces. Piece t ends where piece t + 1 starts.
        pivots: Which variable entered or left after piece t; −1 if the walk had stopped.
        rows: The pivots' rows; the tableau loses rows[t]·rows[t]ᵀ·gains[t] at knot t.
        gains: The pivots' reciprocals.
    """

    lines: Line
    pivots: Array
    rows: Array
    gains: Array


def noise_level(x: Array) -> float:
    """The relative size below which a gradient, or a gap between knots, is taken for rounding."""
    return 1e-11 if epsilon(x) < 1e-10 else 2e-6


def jitter(x: Array) -> float:
    """The share by which G's diagonal grows, so that a near-duplicate has a positive pivot."""
    return 1e-14 if epsilon(x) < 1e-10 else 4e-7


def next_knots(line: Line, variables: Variables, has_room: Array | bool = True) -> Array:
    """The λ at which each variable would enter or leave; 0 if it never would."""
    active = line.sign != 0
    side = jnp.where(active, -line.sign, jnp.sign(line.base))
    height = side * line.base
    rate = side * line.slope + jnp.where(active, 0, variables.weights)
    floor = jnp.where(has_room, variables.enter_floor, jnp.inf)
    knot = jnp.where(rate > 0, height / rate, jnp.inf)
    # Near-ties become exact, so that the lowest index goes first and the walk cannot cycle.
    knot = jnp.where(knot >= line.top * (1 - noise_level(knot)), line.top, knot)
    return jnp.where(height > jnp.where(active, variables.leave_floor, floor), knot, 0)


def coef_at(line: Line, lam: Array, free: Array) -> Array:
    """Coefficients on stacked pieces, one λ each, with exact zeros for what is only rounding."""
    coef = line.base - jnp.where(line.slope == 0, 0, lam[:, None] * line.slope)
    genuine = line.sign * coef > noise_level(coef) * jnp.abs(line.base)
    return jnp.where(genuine | (free[None] & (line.sign != 0)), coef, 0)


def sweep_block(
    tableau: Array,
    start: Line,
    variables: Variables,
    n_steps: int,
    max_knots: Array,
    max_active: int,
) -> Block:
    """Pass `n_steps` knots. The count is fixed so that lanes of a vmap need no masking."""
    size = len(tableau)
    index = jnp.arange(size, dtype=jnp.int32)
    steps = jnp.arange(n_steps, dtype=jnp.int32)

    def step(
        state: tuple[Line, Array, Array, Array], t: Array
    ) -> tuple[tuple[Line, Array, Array, Array], tuple[Line, Array]]:
        line, rows, gains, since = state
        has_room = max_active >= size or jnp.count_nonzero(line.sign) < max_active
        knots = next_knots(line, variables, has_room)
        k = lax.argmax(knots, 0, jnp.int32)
        knot = _at(knots, k)
        moves = (knot > 0) & (line.n_knots < max_knots)
        here = (index == k) & moves

        # A pivot overwrites its own row and column, so older terms no longer count there.
        pending = jnp.where(steps >= _at(since, k), _at(rows, k, axis=1) * gains, 0)
        current = steps[:, None] >= since[None]
        row = jnp.where((since < 0) & (_at(since, k) < 0), _at(tableau, k), 0)
        row -= jnp.where(current, pending[:, None] * rows, 0).sum(axis=0)

        base, old_sign = _at(line.base, k), _at(line.sign, k)
        enters = old_sign == 0
        sign = jnp.where(enters, jnp.sign(base), old_sign)
        pull = sign * _at(variables.weights, k)
        gain = jnp.where(moves, 1 / _at(row, k), 0)
        row = jnp.where(here, jnp.where(enters, -1.0, 1.0), row)
        slope = _at(line.slope, k) + jnp.where(enters, pull, 0)
        after = Line(
            base=jnp.where(here, 0, line.base) - base * gain * row,
            slope=jnp.where(here, jnp.where(enters, 0, -pull), line.slope) - slope * gain * row,
            sign=jnp.where(here, sign - old_sign, line.sign),
            top=knot,
            n_knots=line.n_knots + moves.astype(jnp.int32),
        )
        state = after, _put(rows, row, t), _put(gains, gain, t), jnp.where(here, t, since)
        return state, (after, jnp.where(moves, k, -1))

    blank = jnp.zeros((n_steps, size), tableau.dtype)
    state = start, blank, blank[:, 0], jnp.full(size, -1, jnp.int32)
    (_, rows, gains, _), (later, pivots) = lax.scan(step, state, steps)
    lines = jax.tree.map(lambda first, rest: jnp.concatenate([first[None], rest]), start, later)
    return Block(lines=lines, pivots=pivots, rows=rows, gains=gains)


def apply_pivots(tableau: Array, block: Block, count: Array | int) -> Array:
    """The tableau after the first `count` knots of a block."""
    steps = jnp.arange(len(block.pivots), dtype=jnp.int32)[:, None]
    index = jnp.arange(len(tableau), dtype=jnp.int32)[None]
    since = jnp.where((block.pivots[:, None] == index) & (steps < count), steps, -1).max(axis=0)
    rows = jnp.where((steps >= since[None]) & (steps < count), block.rows, 0)
    scaled = jnp.where(steps < count, rows * block.gains[:, None], 0)
    untouched = (since[:, None] < 0) & (since[None] < 0)
    return jnp.where(untouched, tableau, 0) - lax.optimization_barrier(scaled.T) @ rows


def _at(x: Array, k: Array, axis: int = 0) -> Array:
    return lax.dynamic_index_in_dim(x, k, axis, keepdims=False, allow_negative_indices=False)


def _put(x: Array, value: Array, k: Array) -> Array:
    return lax.dynamic_update_index_in_dim(x, value, k, 0, allow_negative_indices=False)
