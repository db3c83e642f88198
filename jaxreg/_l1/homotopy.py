"""The exact lasso path, walked from λ = ∞ downward while a rule picks points from it.

Source: Osborne, Presnell and Turlach (2000), "A new approach to variable selection in least squares
problems".
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.results import result
from jaxreg._data.gram import Gram
from jaxreg._l1.problem import LassoProblem
from jaxreg._l1.tableau import (
    Line,
    Pieces,
    Variables,
    apply_pivots,
    as_pieces,
    coef_at,
    empty_line,
    jitter,
    knots_per_block,
    noise_level,
    sweep_block,
)
from jaxreg._l1.working_sets import OverWorkingSets


@result
class Pick:
    """For each of a rule's answers: whether to replace it, and by which point of which piece."""

    take: Array
    piece: Array
    lam: Array


class PathRule(Protocol):
    """Picks points from a path."""

    def start(self) -> tuple[int, Any]:
        """How many points are wanted, and the rule's initial memory."""

    def visit(self, memory: Any, pieces: Pieces) -> tuple[Any, Pick, Array]:
        """New memory, the pick among these pieces, and whether the walk may stop."""


@result
class Points:
    """Points of a path: coefficients (m, p), their λ, and the knots passed to reach them."""

    coef: Array
    lam: Array
    n_knots: Array


class _Walk(NamedTuple):
    """The state of `walk`.

    Attributes:
        position: Where the route has got to.
        memory: The rule's.
        points: The rule's picks so far. On working sets each holds only the coefficients of its
            own set, since writing all p after every block would cost more than the block.
        ids: The variables of each point's working set; None if there are no working sets.
        complete: Whether the rule is satisfied or the path has ended.
        continues: False once the walk is complete or out of knots.
    """

    position: Any
    memory: Any
    points: Points
    ids: Array | None
    complete: Array
    continues: Array


def walk(
    problem: LassoProblem, l2: Array, rule: PathRule, max_knots: Array
) -> tuple[Points, Array]:
    """Follow the path in the L1 penalty, at a fixed L2 penalty, until `rule` is satisfied.

    The flag is false if `max_knots` ran out first.
    """
    route, (n_points, memory) = _route(problem, l2, max_knots), rule.start()

    def visit(now: _Walk) -> _Walk:
        position, pieces = route.advance(now.position)
        memory, pick, satisfied = rule.visit(now.memory, pieces)
        points, ids = _take(now.points, pick, pieces), now.ids
        if ids is not None:
            ids = jnp.where(pick.take[:, None], pieces.ids[None], ids)
        complete = satisfied | (pieces.end == 0)
        return _Walk(position, memory, points, ids, complete, ~complete & ~pieces.stalled)

    blank = jnp.zeros((n_points, route.width), problem.target.dtype)
    first = _Walk(
        position=route.start(),
        memory=memory,
        points=Points(coef=blank, lam=blank[:, 0], n_knots=jnp.zeros(n_points, jnp.int32)),
        ids=jnp.zeros(blank.shape, jnp.int32) if isinstance(route, OverWorkingSets) else None,
        complete=jnp.asarray(False),
        continues=jnp.asarray(True),
    )
    end = lax.while_loop(lambda now: now.continues, visit, first)
    if end.ids is None:
        return end.points, end.complete
    spread = jax.vmap(lambda coef, ids: jnp.zeros_like(problem.target).at[ids].add(coef))
    return replace(end.points, coef=spread(end.points.coef, end.ids)), end.complete


def _take(points: Points, pick: Pick, pieces: Pieces) -> Points:
    lines = jax.tree.map(lambda x: x.at[pick.piece].get(mode="clip"), pieces.lines)
    coef = coef_at(lines, pick.lam, pieces.free)
    return Points(
        coef=jnp.where(pick.take[:, None], coef, points.coef),
        lam=jnp.where(pick.take, pick.lam, points.lam),
        n_knots=jnp.where(pick.take, lines.n_knots, points.n_knots),
    )


@dataclass(frozen=True)
class _OverAllVariables:
    """The route for a G that is held whole: its position is the full tableau and the last piece."""

    gram: Gram
    target: Array
    shift: Array
    variables: Variables
    max_knots: Array

    @property
    def width(self) -> int:
        return len(self.target)

    def start(self) -> tuple[Array, Line]:
        return self.gram.matrix + jnp.diag(self.shift), empty_line(self.target)

    def advance(self, position: tuple[Array, Line]) -> tuple[tuple[Array, Line], Pieces]:
        (tableau, line), n_steps = position, knots_per_block(self.width)
        block = sweep_block(tableau, line, self.variables, n_steps, self.max_knots, self.width)
        position = apply_pivots(tableau, block, n_steps), jax.tree.map(lambda x: x[-1], block.lines)
        ids = jnp.arange(self.width, dtype=jnp.int32)
        return position, as_pieces(block.lines, n_steps, ids, self.variables.weights)


def _route(problem: LassoProblem, l2: Array, max_knots: Array) -> Any:
    quadratic, target = problem.quadratic, problem.target
    variables, shift = variables_of(problem), diagonal_shift(problem, l2)
    if isinstance(quadratic, Gram):
        return _OverAllVariables(quadratic, target, shift, variables, max_knots)
    return OverWorkingSets(quadratic, target, shift, variables, max_knots)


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
