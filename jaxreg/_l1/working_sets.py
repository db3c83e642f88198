"""Walk the lasso path of a wide problem, whose p × p tableau is too large to hold.

Each block of knots is swept on a working set: the active variables, and the candidates most likely
to enter next. One product with X then checks all the other variables, and the knots after the first
at which one of them should have entered are thrown away. The very next variable to enter is always
a candidate, so every block passes at least one knot.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.linalg import epsilon, nonzero_or_one
from jaxreg._core.reductions import peak
from jaxreg._data.gram import Rows
from jaxreg._l1.tableau import (
    Block,
    Line,
    Pieces,
    Variables,
    apply_pivots,
    as_pieces,
    empty_line,
    knots_per_block,
    next_knots,
    sweep_block,
)


class _Slots(NamedTuple):
    """Some of the variables, one in each slot.

    Attributes:
        ids: Which variable each slot holds.
        columns: Its column of √share · X, as a row.
        tableau: G + diag(shift) on these variables, swept on the active ones.
        line: The current piece of the path on them.
    """

    ids: Array
    columns: Array
    tableau: Array
    line: Line


@dataclass(frozen=True)
class OverWorkingSets:
    """The route for a G that is held as rows.

    Between blocks its position is `rows.max_active` slots that hold the active variables and no
    others. A vacant slot has sign 0, and zeros in the line and the tableau.
    """

    rows: Rows
    target: Array
    shift: Array
    variables: Variables
    max_knots: Array

    @property
    def n_steps(self) -> int:
        """The knots in a block."""
        return knots_per_block(self.rows.max_active)

    @property
    def n_candidates(self) -> int:
        """Two to five for each knot: more where a missed variable wastes a longer pass over X."""
        p = len(self.target)
        return min(self.n_steps * min(max(p // (3 * self.rows.max_active), 2), 5), p)

    @property
    def width(self) -> int:
        """The size of a working set."""
        return self.rows.max_active + self.n_candidates

    def start(self) -> _Slots:
        """All slots vacant, at λ = ∞."""
        n_slots, dtype = self.rows.max_active, self.target.dtype
        return _Slots(
            ids=jnp.zeros(n_slots, jnp.int32),
            columns=jnp.zeros((n_slots, len(self.rows.share)), dtype),
            tableau=jnp.zeros((n_slots, n_slots), dtype),
            line=empty_line(jnp.zeros(n_slots, dtype)),
        )

    def advance(self, active: _Slots) -> tuple[_Slots, Pieces]:
        """Pass up to `n_steps` knots, and return the new position with the pieces passed."""
        working, variables, left_out = self._add_candidates(active)
        n_steps, n_slots = self.n_steps, self.rows.max_active
        block = sweep_block(
            working.tableau, working.line, variables, n_steps, self.max_knots, n_slots
        )
        swept = as_pieces(block.lines, n_steps, working.ids, variables.weights)
        count = self._count_sound_pieces(swept, working.columns, left_out)
        sound = as_pieces(block.lines, count, working.ids, variables.weights)
        return _keep_active(working, block, count, n_slots), sound

    def _fitted(self, coef: Array, columns: Array) -> Array:
        """Weighted fitted values for each row of `coef`. Their product with X is Gβ."""
        return coef @ columns * jnp.sqrt(self.rows.share)[None]

    def _add_candidates(self, active: _Slots) -> tuple[_Slots, Variables, Array]:
        """The working set, what is fixed about its variables, and a mask of those left out."""
        line, occupied, p = active.line, active.line.sign != 0, len(self.target)
        is_active = jnp.zeros(p, bool).at[jnp.where(occupied, active.ids, p)].set(True, mode="drop")
        fitted = self._fitted(jnp.stack([line.base, line.slope]), active.columns)
        of_base, of_slope = fitted @ self.rows.matrix
        gradients = replace(
            line, base=self.target - of_base, slope=-of_slope, sign=jnp.zeros_like(self.target)
        )
        new = _likeliest_to_enter(gradients, self.variables, is_active, self.n_candidates)

        ids = jnp.concatenate([active.ids, new])
        columns = jnp.concatenate([active.columns, self.rows.columns(new)])
        line = jax.tree.map(
            lambda held, other: jnp.concatenate([held, other[new]]) if held.ndim else held,
            line,
            gradients,
        )
        working = _Slots(ids, columns, _bordered(active.tableau, columns, self.shift[ids]), line)
        # Neither a vacant slot nor a second copy of an active variable may enter.
        usable = jnp.concatenate([occupied, ~is_active[new]])
        variables = jax.tree.map(lambda x: x[ids], self.variables)
        variables = replace(
            variables, enter_floor=jnp.where(usable, variables.enter_floor, jnp.inf)
        )
        return working, variables, ~is_active.at[new].set(True)

    def _count_sound_pieces(self, swept: Pieces, columns: Array, left_out: Array) -> Array:
        """How many pieces come before the first on which a variable left out should enter.

        Gradients are linear on a piece, so its lower end is the only place to look. The first
        piece is sound by the pick of candidates.
        """
        weights, lams = self.variables.weights[None], swept.bottom[1:, None]
        fitted = self._fitted(swept.coef_at_knots()[1:], columns)
        floor = jnp.where(left_out, self.variables.enter_floor, jnp.inf)[None]
        gradients = self.target[None] - fitted @ self.rows.matrix
        missed = (jnp.abs(gradients) > jnp.where(weights > 0, lams * weights, 0) + floor).any(
            axis=1
        )
        return 1 + lax.argmax(jnp.append(missed, True), 0, jnp.int32)


def _keep_active(working: _Slots, block: Block, count: Array, n_slots: int) -> _Slots:
    """Move the variables that are active after `count` knots into the first slots."""
    line = jax.tree.map(lambda x: x[count], block.lines)
    kept = jnp.argsort(line.sign == 0, stable=True)[:n_slots]
    occupied = line.sign[kept] != 0
    tableau = apply_pivots(working.tableau, block, count)[kept][:, kept]
    return _Slots(
        ids=working.ids[kept],
        columns=working.columns[kept],
        tableau=jnp.where(occupied[:, None] & occupied[None], tableau, 0),
        line=jax.tree.map(lambda x: jnp.where(occupied, x[kept], 0) if x.ndim else x, line),
    )


def _likeliest_to_enter(line: Line, variables: Variables, is_active: Array, count: int) -> Array:
    """Rank by the λ of entry if the path ran straight on, or if the gradient stood still.

    Scores are scaled to at most 1. Above them come free variables that are due to enter (2) and
    the very next variable to enter (3), which ties in float32 must not push out.
    """
    knots = jnp.where(is_active, 0, next_knots(line, variables))
    gradient = jnp.abs(line.base - jnp.where(jnp.isinf(line.top), 0, line.top) * line.slope)
    score = jnp.maximum(knots, gradient / nonzero_or_one(variables.weights))
    score = jnp.where(is_active | jnp.isinf(variables.enter_floor), -1, score)
    score /= nonzero_or_one(peak(jnp.where(jnp.isinf(score), 0, score)))
    score = jnp.where(variables.weights == 0, jnp.where(knots > 0, 2, score), score)
    is_next = jnp.arange(len(knots), dtype=jnp.int32) == lax.argmax(knots, 0, jnp.int32)
    # top_k is fast only in float32.
    return lax.top_k(jnp.where(is_next, 3, score).astype(jnp.float32), count)[1]


def _bordered(tableau: Array, columns: Array, shift: Array) -> Array:
    """Extend a swept tableau by the variables whose columns follow those of its own."""
    size = len(tableau)
    old, new = columns[:size], columns[size:]
    border = -(new @ old.T) @ tableau
    if epsilon(tableau) > 1e-10:
        # An explicit inverse in float32 is too coarse for collinear data without a second pass.
        border -= ((new - border @ old) @ old.T - border * shift[None, :size]) @ tableau
    # As a sum of squares the Schur complement stays positive, however rounding has worn the
    # tableau. A negative pivot would make its variable enter and leave for ever.
    rest = jnp.concatenate([new - border @ old, border * jnp.sqrt(shift[None, :size])], axis=1)
    corner = rest @ rest.T + jnp.diag(shift[size:])
    return jnp.block([[tableau, border.T], [border, corner]])
