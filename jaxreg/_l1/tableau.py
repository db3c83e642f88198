"""Follow the lasso path through a block of knots with the sweep operator.

Between knots the path is linear in λ. Sweeping G on the active set A gives the tableau
[[−G_AA⁻¹, G_AA⁻¹G_AI], [·, G_II − G_IA G_AA⁻¹G_AI]], and each knot changes it by rank one. Within a
block only the pivot's row is brought up to date; the rest waits for one matrix product, so the
O(p²) work runs at the speed of arithmetic and not of memory.

Sources: Goodnight (1979), "A tutorial on the SWEEP operator"; Osborne, Presnell and Turlach (2000),
"A new approach to variable selection in least squares problems".
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.results import result
from jaxreg._l1.indexing import entry, with_entry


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


@result
class Pieces:
    """Consecutive pieces of the path, over the variables `ids`.

    Attributes:
        lines: The pieces; only the first `count` are real.
        bottom: The λ at which each piece ends.
        free: Which of the variables are unpenalised.
        stalled: Whether the walk ran out of knots to pass.
    """

    lines: Line
    bottom: Array
    count: Array | int
    ids: Array
    free: Array
    stalled: Array

    @property
    def real(self) -> Array:
        """Which pieces are part of the path."""
        return jnp.arange(len(self.bottom), dtype=jnp.int32) < self.count

    @property
    def end(self) -> Array:
        """The λ that the walk has reached."""
        return self.bottom[self.count - 1]

    def coef_at_knots(self) -> Array:
        """The coefficients at the bottom of each piece."""
        return coef_at(self.lines, self.bottom, self.free)


def as_pieces(lines: Line, n_pieces: Array | int, ids: Array, weights: Array) -> Pieces:
    """The first `n_pieces` pieces of a block's `lines`."""
    return Pieces(
        lines=jax.tree.map(lambda x: x[:-1], lines),
        bottom=lines.top[1:],
        count=n_pieces,
        ids=ids,
        free=weights == 0,
        stalled=lines.n_knots[n_pieces] == lines.n_knots[n_pieces - 1],
    )


def empty_line(base: Array) -> Line:
    """The piece that starts at λ = ∞, where no variable is active."""
    zeros = jnp.zeros_like(base)
    top = jnp.full((), jnp.inf, base.dtype)
    return Line(base=base, slope=zeros, sign=zeros, top=top, n_knots=jnp.zeros((), jnp.int32))


def knots_per_block(max_active: int) -> int:
    """Longer blocks save passes over the tableau, but each knot rereads all its block's rows."""
    if max_active < 80:
        return min(max_active + 1, 12)
    return 16 if max_active < 300 else 32 if max_active < 700 else 64


def noise_level(x: Array) -> float:
    """The relative size below which a gradient, or a gap between knots, is taken for rounding."""
    return 1e-11 if x.dtype == jnp.float64 else 2e-6


def jitter(x: Array) -> float:
    """The fraction by which G's diagonal grows, so that a near-duplicate has a positive pivot."""
    return 1e-14 if x.dtype == jnp.float64 else 4e-7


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


class _Deferred(NamedTuple):
    """The rank-one updates that a block has not yet applied to its tableau T.

    A pivot overwrites its own row and column, so what came before no longer counts there. With
    s = max(last_pivot[i], last_pivot[j]), entry (i, j) of the true tableau is always

        (T[i, j] if s < 0 else 0) − Σ over steps t ≥ s of rows[t, i]·gains[t]·rows[t, j].

    Attributes:
        rows: As in `Block`; zero for steps not yet taken.
        gains: Likewise.
        last_pivot: The last step at which each variable was the pivot; −1 if it never was.
    """

    rows: Array
    gains: Array
    last_pivot: Array

    def row(self, tableau: Array, k: Array) -> Array:
        """Row k of the true tableau."""
        steps, own_last = jnp.arange(len(self.gains), dtype=jnp.int32), entry(self.last_pivot, k)
        multipliers = jnp.where(steps >= own_last, entry(self.rows, k, axis=1) * self.gains, 0)
        counts = steps[:, None] >= self.last_pivot[None]
        original = jnp.where((self.last_pivot < 0) & (own_last < 0), entry(tableau, k), 0)
        return original - jnp.where(counts, multipliers[:, None] * self.rows, 0).sum(axis=0)


class _Pivot(NamedTuple):
    """The variable that enters or leaves at the next knot.

    Attributes:
        variable: Its index.
        knot: The λ at which it does; 0 if the path has no more knots.
        happens: False once the path or the budget of knots has ended. The step is then idle.
        mask: True at `variable` alone, if it happens.
    """

    variable: Array
    knot: Array
    happens: Array
    mask: Array


def sweep_block(
    tableau: Array,
    start: Line,
    variables: Variables,
    n_steps: int,
    max_knots: Array,
    max_active: int,
) -> Block:
    """Pass `n_steps` knots. The count is fixed so that lanes of a vmap need no masking.

    `tableau` must be swept on the variables that are active in `start`. It is only read:
    `apply_pivots` brings it up to date afterwards.
    """
    size = len(tableau)

    def step(
        state: tuple[Line, _Deferred], t: Array
    ) -> tuple[tuple[Line, _Deferred], tuple[Line, Array]]:
        line, deferred = state
        has_room = max_active >= size or (line.sign != 0).sum() < max_active
        pivot = _next_pivot(line, variables, has_room, max_knots)
        line, row, gain = _sweep(
            line, pivot, deferred.row(tableau, pivot.variable), variables.weights
        )
        deferred = _Deferred(
            rows=with_entry(deferred.rows, row, t),
            gains=with_entry(deferred.gains, gain, t),
            last_pivot=jnp.where(pivot.mask, t, deferred.last_pivot),
        )
        return (line, deferred), (line, jnp.where(pivot.happens, pivot.variable, -1))

    blank = jnp.zeros((n_steps, size), tableau.dtype)
    nothing = _Deferred(rows=blank, gains=blank[:, 0], last_pivot=jnp.full(size, -1, jnp.int32))
    steps = jnp.arange(n_steps, dtype=jnp.int32)
    (_, deferred), (later, pivots) = lax.scan(step, (start, nothing), steps)
    lines = jax.tree.map(lambda first, rest: jnp.concatenate([first[None], rest]), start, later)
    return Block(lines=lines, pivots=pivots, rows=deferred.rows, gains=deferred.gains)


def _next_pivot(
    line: Line, variables: Variables, has_room: Array | bool, max_knots: Array
) -> _Pivot:
    knots = next_knots(line, variables, has_room)
    index = lax.argmax(knots, 0, jnp.int32)
    knot = entry(knots, index)
    happens = (knot > 0) & (line.n_knots < max_knots)
    mask = (jnp.arange(len(knots), dtype=jnp.int32) == index) & happens
    return _Pivot(variable=index, knot=knot, happens=happens, mask=mask)


def _sweep(line: Line, pivot: _Pivot, row: Array, weights: Array) -> tuple[Line, Array, Array]:
    """The next piece of the path, and the row and gain of the tableau's rank-one update.

    `base` and `slope` are two more columns of the tableau, and are swept like the others. The
    penalty's gradient λ·v·sign joins the pivot's slope as it enters, and is taken out as it leaves.
    """
    k, at_pivot = pivot.variable, pivot.mask
    base, old_sign = entry(line.base, k), entry(line.sign, k)
    enters = old_sign == 0
    sign = jnp.where(enters, jnp.sign(base), old_sign)
    penalty_slope = sign * entry(weights, k)
    slope = entry(line.slope, k) + jnp.where(enters, penalty_slope, 0)
    gain = jnp.where(pivot.happens, 1 / entry(row, k), 0)
    # With ∓1 in the pivot's own place, the same update also writes the pivot's row and column.
    row = jnp.where(at_pivot, jnp.where(enters, -1.0, 1.0), row)
    own_slope = jnp.where(enters, 0, -penalty_slope)
    after = Line(
        base=jnp.where(at_pivot, 0, line.base) - base * gain * row,
        slope=jnp.where(at_pivot, own_slope, line.slope) - slope * gain * row,
        sign=jnp.where(at_pivot, sign - old_sign, line.sign),
        top=pivot.knot,
        n_knots=line.n_knots + pivot.happens.astype(jnp.int32),
    )
    return after, row, gain


def apply_pivots(tableau: Array, block: Block, n_knots: Array | int) -> Array:
    """The tableau after the first `n_knots` knots of a block, by the formula in `_Deferred`."""
    taken = jnp.arange(len(block.pivots), dtype=jnp.int32)[:, None] < n_knots
    # Steps are numbered in the tableau's type. With AVX-512, JAX 0.12's compiler aborts the process
    # on an 8 × 8 float64 matrix that is masked by comparing a column of int32.
    steps = jnp.arange(len(block.pivots), dtype=tableau.dtype)[:, None]
    index = jnp.arange(len(tableau), dtype=jnp.int32)[None]
    last = jnp.where((block.pivots[:, None] == index) & taken, steps, -1).max(axis=0)
    rows = jnp.where((steps >= last[None]) & taken, block.rows, 0)
    scaled = jnp.where(taken, rows * block.gains[:, None], 0)
    untouched = (last[:, None] < 0) & (last[None] < 0)
    # On a CPU, XLA multiplies faster when the left factor is not transposed.
    return jnp.where(untouched, tableau, 0) - lax.optimization_barrier(scaled.T) @ rows
