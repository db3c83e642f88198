"""The exact lasso path, walked from λ = ∞ downward while a rule picks points from it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Protocol

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.linalg import epsilon, nonzero_or_one
from jaxreg._core.results import result
from jaxreg._data.gram import Gram, Rows
from jaxreg._l1.problem import LassoProblem
from jaxreg._l1.tableau import (
    Line,
    Variables,
    apply_pivots,
    coef_at,
    jitter,
    next_knots,
    noise_level,
    sweep_block,
)


@result
class Stretch:
    """Consecutive pieces of the path, over the variables `ids`.

    Attributes:
        lines: The pieces; only the first `count` are real.
        bottom: The λ at which each piece ends.
        free: Which of the variables are unpenalised.
        stalled: Whether the walk ran out of knots to pass.
    """

    lines: Line
    bottom: Array
    count: Array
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


@result
class Choice:
    """For each of a rule's answers: whether to replace it, and by which point of which piece."""

    take: Array
    piece: Array
    lam: Array


class Rule(Protocol):
    """Picks points from a path."""

    def start(self) -> tuple[int, Any]:
        """How many points are wanted, and the rule's initial memory."""

    def visit(self, memory: Any, stretch: Stretch) -> tuple[Any, Choice, Array]:
        """New memory, the choice among these pieces, and whether the walk may stop."""


@result
class Points:
    """Points of a path: coefficients (m, p), their λ, and the knots passed to reach them."""

    coef: Array
    lam: Array
    n_knots: Array


_Advance = Callable[[Any], tuple[Any, Stretch]]


def walk(problem: LassoProblem, l2: Array, rule: Rule, max_knots: Array) -> tuple[Points, Array]:
    """Follow the path in the L1 penalty, at a fixed L2 penalty, until `rule` is satisfied.

    The flag is false if `max_knots` ran out first.
    """
    quadratic, target = problem.quadratic, problem.target
    variables, shift = variables_of(problem), diagonal_shift(problem, l2)
    if isinstance(quadratic, Gram):
        position, advance = _over_all_variables(quadratic, target, shift, variables, max_knots)
    else:
        position, advance = _over_working_sets(quadratic, target, shift, variables, max_knots)
    n_points, memory = rule.start()

    def visit(state: Any) -> Any:
        position, memory, points, ids, _, _ = state
        position, stretch = advance(position)
        memory, choice, satisfied = rule.visit(memory, stretch)
        lines = jax.tree.map(lambda x: x.at[choice.piece].get(mode="clip"), stretch.lines)
        # Room for a path's non-zeros is all that a wide problem stores.
        coef = coef_at(lines, choice.lam, stretch.free)
        points = Points(
            coef=jnp.where(choice.take[:, None], coef, points.coef),
            lam=jnp.where(choice.take, choice.lam, points.lam),
            n_knots=jnp.where(choice.take, lines.n_knots, points.n_knots),
        )
        if ids is not None:
            ids = jnp.where(choice.take[:, None], stretch.ids[None], ids)
        complete = satisfied | (stretch.end == 0)
        return position, memory, points, ids, complete, ~complete & ~stretch.stalled

    is_wide = isinstance(quadratic, Rows)
    width = quadratic.max_active + (_block_sizes(quadratic)[1] if is_wide else 0)
    blank = jnp.zeros((n_points, width), target.dtype)
    points = Points(coef=blank, lam=blank[:, 0], n_knots=jnp.zeros(n_points, jnp.int32))
    ids = jnp.zeros(blank.shape, jnp.int32) if is_wide else None
    state = position, memory, points, ids, jnp.asarray(False), jnp.asarray(True)
    _, _, points, ids, complete, _ = lax.while_loop(lambda state: state[-1], visit, state)
    if ids is None:
        return points, complete
    spread = jax.vmap(lambda coef, ids: jnp.zeros_like(target).at[ids].add(coef))
    return replace(points, coef=spread(points.coef, ids)), complete


def variables_of(problem: LassoProblem) -> Variables:
    """The weights, and the sizes below which a variable's gradient or coefficient is rounding."""
    floor = noise_level(problem.target) * problem.gradient_unit
    return Variables(
        weights=problem.l1_weights,
        enter_floor=jnp.where(problem.allowed, floor, jnp.inf),
        leave_floor=jnp.where(problem.l1_weights > 0, floor / problem.norms**2, jnp.inf),
    )


def diagonal_shift(problem: LassoProblem, l2: Array) -> Array:
    """What the tableau adds to the diagonal of G: the ridge, and the `jitter`."""
    return l2 * problem.l2_weights + jitter(problem.target) * problem.norms**2


def _block_sizes(quadratic: Gram | Rows) -> tuple[int, int]:
    """Knots per block, and how many candidates join the working set for them."""
    size = quadratic.max_active
    n_steps = min(size + 1, 12) if size < 80 else 16 if size < 300 else 32 if size < 700 else 64
    # A missed newcomer wastes a pass over all p variables; a candidate costs products of this size.
    p = quadratic.matrix.shape[-1]
    return n_steps, min(n_steps * min(max(p // (3 * size), 2), 5), p)


def _empty_line(base: Array) -> Line:
    zeros = jnp.zeros_like(base)
    top = jnp.full((), jnp.inf, base.dtype)
    return Line(base=base, slope=zeros, sign=zeros, top=top, n_knots=jnp.zeros((), jnp.int32))


def _stretch(lines: Line, count: Array, ids: Array, weights: Array) -> Stretch:
    return Stretch(
        lines=jax.tree.map(lambda x: x[:-1], lines),
        bottom=lines.top[1:],
        count=count,
        ids=ids,
        free=weights == 0,
        stalled=lines.n_knots[count] == lines.n_knots[count - 1],
    )


def _over_all_variables(
    gram: Gram, target: Array, shift: Array, variables: Variables, max_knots: Array
) -> tuple[Any, _Advance]:
    p = len(target)
    n_steps, _ = _block_sizes(gram)

    def advance(position: tuple[Array, Line]) -> tuple[tuple[Array, Line], Stretch]:
        tableau, line = position
        block = sweep_block(tableau, line, variables, n_steps, max_knots, p)
        position = apply_pivots(tableau, block, n_steps), jax.tree.map(lambda x: x[-1], block.lines)
        count, ids = jnp.asarray(n_steps, jnp.int32), jnp.arange(p, dtype=jnp.int32)
        return position, _stretch(block.lines, count, ids, variables.weights)

    return (gram.matrix + jnp.diag(shift), _empty_line(target)), advance


@result
class _ActiveSet:
    """The active variables of a wide problem, in slots; a vacant slot has sign 0."""

    ids: Array
    columns: Array
    tableau: Array
    line: Line


def _over_working_sets(
    rows: Rows, target: Array, shift: Array, variables: Variables, max_knots: Array
) -> tuple[Any, _Advance]:
    """Sweep the active variables and the likeliest newcomers, then check the rest in one product.

    Knots after the first at which an outsider should have entered are thrown away. The next
    newcomer is always among the candidates, so every block passes at least one knot.
    """
    n_steps, n_candidates = _block_sizes(rows)
    n_slots, (n, p) = rows.max_active, rows.matrix.shape
    root = jnp.sqrt(rows.share)[None]

    def advance(active: _ActiveSet) -> tuple[_ActiveSet, Stretch]:
        line, occupied = active.line, active.line.sign != 0
        inside = jnp.zeros(p, bool).at[jnp.where(occupied, active.ids, p)].set(True, mode="drop")
        pushed = (jnp.stack([line.base, line.slope]) @ active.columns * root) @ rows.matrix
        outside = replace(
            line, base=target - pushed[0], slope=-pushed[1], sign=jnp.zeros_like(shift)
        )
        new = _likeliest_newcomers(outside, variables, inside, n_candidates)

        ids = jnp.concatenate([active.ids, new])
        usable = jnp.concatenate([occupied, ~inside[new]])
        working = jax.tree.map(lambda x: x[ids], variables)
        working = replace(working, enter_floor=jnp.where(usable, working.enter_floor, jnp.inf))
        columns = jnp.concatenate([active.columns, rows.columns(new)])
        tableau = _bordered(active.tableau, columns, shift[ids])
        start = jax.tree.map(
            lambda held, other: jnp.concatenate([held, other[new]]) if held.ndim else held,
            line,
            outside,
        )
        block = sweep_block(tableau, start, working, n_steps, max_knots, n_slots)

        stretch = _stretch(block.lines, jnp.asarray(n_steps, jnp.int32), ids, working.weights)
        coef, lams = stretch.coef_at_knots()[1:], stretch.bottom[1:, None]
        descent = target[None] - (coef @ columns * root) @ rows.matrix
        slack = jnp.where(variables.weights[None] > 0, lams * variables.weights[None], 0)
        floor = jnp.where(inside.at[new].set(True), jnp.inf, variables.enter_floor)
        missed = (jnp.abs(descent) > slack + floor[None]).any(axis=1)
        count = jnp.where(missed.any(), 1 + lax.argmax(missed, 0, jnp.int32), n_steps)

        line = jax.tree.map(lambda x: x[count], block.lines)
        kept = jnp.argsort(line.sign == 0, stable=True)[:n_slots]
        occupied = line.sign[kept] != 0
        tableau = apply_pivots(tableau, block, count)[kept][:, kept]
        active = _ActiveSet(
            ids=ids[kept],
            columns=columns[kept],
            tableau=jnp.where(occupied[:, None] & occupied[None], tableau, 0),
            line=jax.tree.map(lambda x: jnp.where(occupied, x[kept], 0) if x.ndim else x, line),
        )
        return active, _stretch(block.lines, count, ids, working.weights)

    empty = _ActiveSet(
        ids=jnp.zeros(n_slots, jnp.int32),
        columns=jnp.zeros((n_slots, n), target.dtype),
        tableau=jnp.zeros((n_slots, n_slots), target.dtype),
        line=_empty_line(jnp.zeros(n_slots, target.dtype)),
    )
    return empty, advance


def _likeliest_newcomers(line: Line, variables: Variables, inside: Array, count: int) -> Array:
    """Rank by the λ of entry if the path ran straight on, or if the gradient stood still."""
    knots = jnp.where(inside, 0, next_knots(line, variables))
    gradient = jnp.abs(line.base - jnp.where(jnp.isinf(line.top), 0, line.top) * line.slope)
    score = jnp.maximum(knots, gradient / nonzero_or_one(variables.weights))
    score = jnp.where(inside | jnp.isinf(variables.enter_floor), -1, score)
    score /= nonzero_or_one(jnp.where(jnp.isinf(score), 0, score).max())
    score = jnp.where(variables.weights == 0, jnp.where(knots > 0, 2, score), score)
    # top_k is fast only in float32, whose ties must not push out the very next newcomer.
    return lax.top_k(score.astype(jnp.float32).at[jnp.argmax(knots)].set(3), count)[1]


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
