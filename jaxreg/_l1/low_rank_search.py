"""The best knot of a factor kernel's path, by branch and bound.

A path has about p knots and each costs O(p) to reach, so walking it is quadratic. But the loss
only grows with λ, and a variable with the same sign at two knots all but never vanishes between
them. No knot there can therefore score below the lower one's loss plus the charge for those
variables, and about 4√df probes rule out all knots but the best.
"""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.results import result
from jaxreg._l1.low_rank import FactorProblem, piece_at
from jaxreg._l1.tableau import noise_level

# Enough to finish the search for thousands of non-zeros. Past that, the knots left unvisited
# could improve the criterion by only a few parts in ten thousand.
MAX_PROBES = 256
_RETURNERS = 1
_DESCENT = 16


@result
class Knot:
    """A point of the path, or a table of them."""

    lam: Array
    loss: Array
    df: Array
    z: Array


def best_knot(
    problem: FactorProblem, charge: Array, max_nonzero: Array, max_probes: Array
) -> tuple[Knot, Array, Array]:
    """The knot that minimises loss + charge·df, its coefficients, and whether the search ended."""
    alpha = problem.alpha
    zero = jnp.zeros((), alpha.dtype)
    beyond_top = float(jnp.finfo(alpha.dtype).max) ** 0.25 / problem.diagonal.min()

    def score(loss: Array, df: Array) -> Array:
        value = loss + charge * df.astype(loss.dtype)
        return jnp.where((df <= max_nonzero) & ~jnp.isnan(value), value, jnp.inf)

    def floors(below: Knot, above: Knot) -> Array:
        is_open = above.lam > below.lam * (1 + 8 * noise_level(zero))
        floor = score(below.loss, above.df - _RETURNERS)
        return jnp.where(is_open, floor, jnp.inf)

    def promising(state: Any) -> Array:
        below, above, best, _, _ = state
        return floors(below, above).min() < score(best.loss, best.df)

    def probe(state: Any) -> Any:
        below, above, best, best_coef, count = state
        gap = jnp.argmin(floors(below, above))
        low, high = jax.tree.map(lambda x: x[gap], (below, above))
        lam = jnp.where(low.lam > 0, jnp.sqrt(low.lam) * jnp.sqrt(high.lam), high.lam / _DESCENT)
        lam = jnp.minimum(lam, beyond_top)
        piece = piece_at(
            problem, lam, low.z + (high.z - low.z) * (lam - low.lam) / (high.lam - low.lam)
        )
        bottom, top = piece.ends(problem)
        lams = jnp.stack([jnp.maximum(top, lam), jnp.minimum(bottom, lam)])
        ends = Knot(
            lam=lams,
            loss=jax.vmap(lambda lam: piece.loss(problem, lam))(lams),
            df=(jax.vmap(piece.coef)(lams) != 0).sum(axis=1, dtype=jnp.int32),
            z=jax.vmap(piece.z)(lams),
        )
        scores = jnp.where(jnp.isinf(lams), jnp.inf, score(ends.loss, ends.df))
        winner = jax.tree.map(lambda x: x[jnp.argmin(scores)], ends)
        held = score(best.loss, best.df)
        wins = (scores.min() < held) | ((scores.min() == held) & (winner.lam > best.lam))
        best = jax.tree.map(lambda new, old: jnp.where(wins, new, old), winner, best)
        best_coef = jnp.where(wins, piece.coef(winner.lam), best_coef)

        # The gap keeps its lower part, and its upper part takes a fresh slot. At the top of a gap,
        # df counts only the variables that have the same sign at both of its ends.
        lasting = [
            (problem.split(end.z, end.lam)[0] * piece.sign > 0).sum(dtype=jnp.int32)
            for end in (low, high)
        ]
        ends = replace(ends, df=jnp.minimum(ends.df, lasting[0]))
        high = replace(high, df=lasting[1])
        count += 1
        below = jax.tree.map(lambda table, end: table.at[count].set(end[0]), below, ends)
        above = jax.tree.map(
            lambda table, end, old: table.at[gap].set(end[1]).at[count].set(old), above, ends, high
        )
        return below, above, best, best_coef, count

    df = jnp.count_nonzero(alpha).astype(jnp.int32)
    unpenalised = Knot(lam=zero, loss=zero, df=df, z=jnp.zeros_like(problem.factors[:, 0]))
    below = jax.tree.map(lambda x: jnp.broadcast_to(x, (MAX_PROBES + 1, *x.shape)), unpenalised)
    above = replace(below, lam=below.lam.at[0].set(jnp.inf), df=jnp.zeros_like(below.df))
    limit = jnp.minimum(max_probes, MAX_PROBES)
    state = lax.while_loop(
        lambda state: promising(state) & (state[-1] < limit),
        probe,
        (below, above, unpenalised, alpha, jnp.zeros((), jnp.int32)),
    )
    _, _, best, coef, count = state
    return best, coef, (~promising(state) | (count == MAX_PROBES)) & (best.df <= max_nonzero)
