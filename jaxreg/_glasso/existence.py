"""Proofs that a graphical lasso has no solution: its box holds no positive definite matrix."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.factorisations import cholesky
from jaxreg._core.linalg import epsilon
from jaxreg._glasso.problem import Problem, identity_like


class _Clique(NamedTuple):
    """Variables with no penalty among them, and the degrees of those that could join; else 0."""

    members: Array
    candidates: Array


def proves_unbounded(linear: Array, trace: Array, p: int) -> Array:
    """Whether a positive definite Θ shows every W in the box to be singular within rounding.

    For each such W, λmin(W) tr Θ ≤ tr(WΘ) ≤ tr(CΘ) + Σ Λᵢⱼ|Θᵢⱼ|, which is `linear`.
    """
    return linear <= _least_eigenvalue(p, trace) * trace


def is_unpenalised(penalty: Array) -> Array:
    """Which penalties in standard form are zero within rounding."""
    return penalty <= epsilon(penalty)


def has_singular_clique(problem: Problem) -> Array:
    """Whether C is singular on a large set of variables with no penalty among them.

    W equals C there. Such a problem is only just unbounded, so Newton's method would lose its
    accuracy before Θ grew enough for `proves_unbounded`. The set is grown greedily.
    """
    corr, penalty = problem.corr, problem.penalty

    def grow(clique: _Clique) -> _Clique:
        chosen = jnp.argmax(clique.candidates)
        is_chosen = jnp.arange(len(corr)) == chosen
        still_fits = is_unpenalised(penalty[chosen]) & ~is_chosen
        return _Clique(clique.members | is_chosen, jnp.where(still_fits, clique.candidates, 0))

    def can_grow(clique: _Clique) -> Array:
        return clique.candidates @ clique.candidates > 0

    def search() -> Array:
        degrees = is_unpenalised(penalty).astype(corr.dtype) @ jnp.ones_like(corr[0])
        members = lax.while_loop(
            can_grow, grow, _Clique(jnp.zeros(len(corr), bool), degrees)
        ).members
        identity = identity_like(corr)
        block = jnp.where(members[:, None] & members[None, :], corr, identity)
        lowered = block - _least_eigenvalue(len(corr), corr) * identity
        return jnp.isnan(cholesky(lowered.T)[-1, -1])

    return lax.cond(problem.has_free_pair, search, lambda: jnp.asarray(False))


def _least_eigenvalue(p: int, like: Array) -> float:
    """The least eigenvalue of a correlation matrix that rounding alone cannot explain."""
    return 4 * p * epsilon(like)
