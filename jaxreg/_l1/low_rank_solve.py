"""Solve a stack of the problems in `low_rank`, each at a given penalty or at its best knot."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxreg._l1.low_rank import FactorProblem, piece_at
from jaxreg._l1.low_rank_diagonal import best_diagonal_knot, diagonal_solution
from jaxreg._l1.low_rank_search import Choice, best_knot


def solve_low_rank(
    problems: FactorProblem, l1: Array | None, charge: Array, max_nonzero: Array, max_probes: Array
) -> Choice:
    """The solutions at `l1`, or if that is None at the knots that minimise loss + charge·df.

    `problems`, `l1` and `max_nonzero` have one entry for each problem along axis 0.
    """

    def in_closed_form(problem: FactorProblem, l1: Array | None, max_nonzero: Array) -> Choice:
        l1 = best_diagonal_knot(problem, charge, max_nonzero) if l1 is None else l1
        return diagonal_solution(problem, l1)

    def by_newton(arguments: tuple[FactorProblem, Array | None, Array]) -> Choice:
        problem, l1, max_nonzero = arguments
        if l1 is None:
            return best_knot(problem, charge, max_nonzero, max_probes)
        piece = piece_at(problem, l1, jnp.zeros_like(problem.factors[:, 0]))
        point = piece.at(problem, l1[None])
        return Choice(l1, point.loss[0], point.coef[0], point.gradient[0], jnp.asarray(True))

    if problems.factors.size == 0:
        return jax.vmap(in_closed_form)(problems, l1, max_nonzero)
    # Searches differ in length, and each already fills the vector units.
    return lax.map(by_newton, (problems, l1, max_nonzero))
