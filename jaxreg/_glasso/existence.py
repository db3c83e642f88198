"""Proofs that a graphical lasso has no solution: its box holds no positive definite matrix."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.factorisations import cholesky
from jaxreg._core.linalg import epsilon
from jaxreg._glasso.problem import GraphProblem, identity_like


class _Clique(NamedTuple):
    """A set of variables with no penalty among them.

    Attributes:
        members: Which variables are in it.
        degrees: For each variable that could join, how many unpenalised partners it has; else 0.
        chosen: The variable with the highest degree, which joins next.
    """

    members: Array
    degrees: Array
    chosen: Array


def proves_unbounded(linear: Array, trace: Array, p: int) -> Array:
    """Whether a positive definite Θ shows every W in the box to be singular within rounding.

    For each such W, λmin(W) tr Θ ≤ tr(WΘ) ≤ tr(CΘ) + Σ Λᵢⱼ|Θᵢⱼ|, which is `linear`.
    """
    return linear <= _least_eigenvalue(p, trace) * trace


def is_unpenalised(penalty: Array) -> Array:
    """Which penalties in standard form are zero within rounding."""
    return penalty <= epsilon(penalty)


def has_singular_clique(problem: GraphProblem) -> Array:
    """Whether C is singular on a large set of variables with no penalty among them.

    W equals C there. Such a problem is only just unbounded, so Newton's method would lose its
    accuracy before Θ grew enough for `proves_unbounded`. The set is grown greedily.
    """
    corr, penalty = problem.corr, problem.penalty

    def grow(clique: _Clique) -> _Clique:
        is_chosen = jnp.arange(len(corr)) == clique.chosen
        still_fits = is_unpenalised(penalty[clique.chosen]) & ~is_chosen
        degrees = jnp.where(still_fits, clique.degrees, 0)
        return _Clique(clique.members | is_chosen, degrees, jnp.argmax(degrees))

    def can_grow(clique: _Clique) -> Array:
        return clique.degrees[clique.chosen] > 0

    def search() -> Array:
        degrees = is_unpenalised(penalty).astype(corr.dtype) @ jnp.ones_like(corr[0])
        empty = _Clique(jnp.zeros(len(corr), bool), degrees, jnp.argmax(degrees))
        members = lax.while_loop(can_grow, grow, empty).members
        identity = identity_like(corr)
        submatrix = jnp.where(members[:, None] & members[None, :], corr, identity)
        lowered = submatrix - _least_eigenvalue(len(corr), corr) * identity
        return jnp.isnan(cholesky(lowered.T)[-1, -1])

    return lax.cond(problem.has_free_pair, search, lambda: jnp.asarray(False))


def _least_eigenvalue(p: int, like: Array) -> float:
    """The least eigenvalue of a correlation matrix that rounding alone cannot explain."""
    return 4 * p * epsilon(like)
