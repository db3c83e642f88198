"""Leave out the variables that the penalty isolates.

If |Cᵢⱼ| ≤ Λᵢⱼ for all j ≠ i, row i of both Θ and W is that of the identity (Witten, Friedman and
Simon, 2011; Mazumder and Hastie, 2012).
"""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

from jaxreg._glasso.problem import Outcome, Problem, identity_like

Solver = Callable[[Problem, Array | None], Outcome]

# Screening compiles the solver twice. Below this order it saves a few milliseconds at most.
_SCREENED_ORDER = 256


def screened(solve: Solver, problem: Problem, start: Array | None) -> Outcome:
    """Call `solve` on a quarter of the variables, at 1/64 of the cost, if the rest are isolated."""
    corr, penalty = problem.corr, problem.penalty
    if len(corr) < _SCREENED_ORDER:
        return solve(problem, start)
    order = len(corr) // 4
    connected = (jnp.abs(corr - identity_like(corr)) > penalty).any(axis=1)

    def solve_part() -> Outcome:
        chosen = jnp.argsort(~connected)[:order]
        block = jnp.ix_(chosen, chosen)
        smaller = problem._replace(corr=corr[block], penalty=penalty[block])
        outcome = solve(smaller, None if start is None else start[block])
        part, identity = outcome.estimate, identity_like(corr)
        whole = part._replace(
            precision=identity.at[block].set(part.precision), cov=identity.at[block].set(part.cov)
        )
        return outcome._replace(estimate=whole)

    return lax.cond(connected.sum() <= order, solve_part, lambda: solve(problem, start))
