"""Proofs that a graphical lasso has no solution: its box holds no positive definite matrix."""

import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.factorisations import (
    cholesky,
)
from jaxreg._core.linalg import epsilon
from jaxreg._glasso.problem import linear_terms


def proves_unbounded(corr: Array, penalty: Array, precision: Array) -> Array:
    """Whether a positive definite Θ shows every W in the box to be singular within rounding.

    For each such W, λmin(W) tr Θ ≤ tr(WΘ) ≤ tr(CΘ) + Σ Λᵢⱼ|Θᵢⱼ|.
    """
    return linear_terms(corr, penalty, precision) <= _least_eigenvalue(corr) * jnp.trace(precision)


def has_singular_clique(corr: Array, penalty: Array) -> Array:
    """Whether C is singular on a large set of variables with no penalty among them.

    W equals C there. Such a problem is only just unbounded, so Newton's method would lose its
    accuracy before Θ grew enough for `proves_unbounded`. The set is grown greedily.
    """
    unpenalised = penalty <= epsilon(corr)
    degree = unpenalised.sum(axis=1)

    def grow(state: tuple[Array, Array]) -> tuple[Array, Array]:
        members, candidates = state
        chosen = jnp.argmax(jnp.where(candidates, degree, 0))
        members = members | (jnp.arange(len(corr)) == chosen)
        return members, candidates & unpenalised[chosen] & ~members

    def search() -> Array:
        start = (jnp.zeros(len(corr), bool), degree > 1)
        members, _ = lax.while_loop(lambda state: state[1].any(), grow, start)
        identity = jnp.eye(len(corr), dtype=corr.dtype)
        block = jnp.where(members[:, None] & members[None, :], corr, identity)
        lowered = block - _least_eigenvalue(corr) * identity
        return jnp.isnan(cholesky(lowered.T)[-1, -1])

    return lax.cond(degree.max() > 1, search, lambda: jnp.asarray(False))


def _least_eigenvalue(corr: Array) -> float:
    """The least eigenvalue of a correlation matrix that rounding alone cannot explain."""
    return 4 * len(corr) * epsilon(corr)
