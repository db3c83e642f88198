"""Leave out the variables that the penalty isolates.

If |Cᵢⱼ| ≤ Λᵢⱼ for all j ≠ i, row i of both Θ and W is that of the identity (Witten, Friedman and
Simon, 2011; Mazumder and Hastie, 2012).
"""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

from jaxreg._glasso.problem import LARGE_ORDER, Solution

Solver = Callable[[Array, Array], tuple[Solution, Array]]


def screened(solve: Solver, corr: Array, penalty: Array) -> tuple[Solution, Array]:
    """Call `solve` on a quarter of the variables, at 1/64 of the cost, if the rest are isolated.

    `solve(corr, penalty)` returns a solution and its point W − C of the box.
    """
    if len(corr) < LARGE_ORDER:
        return solve(corr, penalty)
    order = len(corr) // 4
    diagonal = jnp.eye(len(corr), dtype=bool)
    connected = ((jnp.abs(corr) > penalty) & ~diagonal).any(axis=1)

    def solve_part(corr: Array, penalty: Array) -> tuple[Solution, Array]:
        chosen = jnp.argsort(~connected)[:order]
        block = jnp.ix_(chosen, chosen)
        part, offset = solve(corr[block], penalty[block])
        identity = diagonal.astype(corr.dtype)
        whole = part._replace(
            precision=identity.at[block].set(part.precision), cov=identity.at[block].set(part.cov)
        )
        return whole, (identity - corr).at[block].set(offset)

    return lax.cond(connected.sum() <= order, solve_part, solve, corr, penalty)
