"""The problem of `low_rank` with no factors: Ω = D⁻¹, and the whole path has a closed form.

Variable m is non-zero below its own knot tₘ = |αₘ|/(wₘDₘ), where βₘ = αₘ(1 − λ/tₘ). This is the
non-negative garrote (Breiman, 1995, "Better subset regression using the nonnegative garrote").
"""

import jax.numpy as jnp
from jax import Array, lax

from jaxreg._l1.tableau import noise_level
from jaxreg._sparse_pca.low_rank import FactorProblem
from jaxreg._sparse_pca.low_rank_search import PathPoint


def diagonal_solution(problem: FactorProblem, lam: Array) -> PathPoint:
    """The solution at one penalty."""
    alpha, knots = problem.alpha, _knots(problem)
    active = knots * (1 - noise_level(alpha)) > lam
    shrinkage = jnp.where(active, alpha * (lam / knots), alpha)
    gradient = shrinkage / problem.diagonal
    return PathPoint(lam, shrinkage @ gradient, alpha - shrinkage, gradient, jnp.asarray(True))


def best_diagonal_knot(problem: FactorProblem, charge: Array, max_nonzero: Array) -> Array:
    """The penalty with at most `max_nonzero` non-zeros that minimises loss + charge·df.

    A variable adds tₘ to the loss when it is zero, and λ²/tₘ otherwise. With the knots in order,
    two running sums therefore give the loss at them all. Ties go to the larger penalty.
    """
    lams = jnp.append(lax.sort(_knots(problem))[::-1], jnp.zeros_like(charge))
    # A knot's own variable is zero, but adds the same by either formula.
    from_active = lams * (lams * lax.cumsum(jnp.where(lams > 0, 1 / lams, 0)))
    from_zeros = lax.cumsum(jnp.pad(lams[1:], (0, 1)), reverse=True)
    df = jnp.arange(len(lams), dtype=jnp.int32)
    scores = from_active + from_zeros + charge * df.astype(lams.dtype)
    best = lax.argmin(jnp.where(df <= max_nonzero, scores, jnp.inf), 0, jnp.int32)
    return jnp.where(df == best, lams, 0).max()


def _knots(problem: FactorProblem) -> Array:
    return jnp.abs(problem.alpha) / (problem.weights * problem.diagonal)
