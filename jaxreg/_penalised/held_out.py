"""The deviance of a path on the rows that it was not fitted to.

Coefficients are those of the posed problem, in whose units squares neither overflow nor underflow.
"""

import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.compiling import core
from jaxreg._core.linalg import epsilon, nonzero_or_one
from jaxreg._core.loops import unless
from jaxreg._core.sums import row_product, total
from jaxreg._core.tall import is_tall
from jaxreg._prox.designs import Dense
from jaxreg._prox.lanes import lane_sum
from jaxreg._prox.problem import Problem

# With up to this many columns for each penalty, a Gram matrix costs no more than the residuals.
_COLUMNS_PER_PENALTY = 4


def mean_deviance(problem: Problem, coef: Array, is_held_out: Array) -> Array:
    """One number for each penalty, given coefficients (p + 1, K, penalties) and a mask (n,)."""
    share = jnp.where(is_held_out, problem.weights.ravel(), 0)
    (p, n_responses, m), design = coef.shape, problem.design
    suits_gram = problem.family.is_quadratic and n_responses == 1 and p <= _COLUMNS_PER_PENALTY * m
    if suits_gram and isinstance(design, Dense) and is_tall(design.rows):
        squares, is_accurate = _from_gram(design, problem.response.y.ravel(), share, coef[:, 0])
        deviance = unless(is_accurate, lambda: _row_by_row(problem, coef, is_held_out), squares)
    else:
        deviance = _row_by_row(problem, coef, is_held_out)
    return deviance / nonzero_or_one(total(share))


@core
def _row_by_row(problem: Problem, coef: Array, is_held_out: Array) -> Array:
    """As a core, this takes a sweep's lanes a few at a time, and the fits can take many."""
    eta, rows = problem.predictor(coef), is_held_out[:, None, None]
    return 2 * lane_sum(problem.family.held_out_half_deviance(eta, problem.response, rows)).ravel()


def _from_gram(design: Dense, y: Array, share: Array, coef: Array) -> tuple[Array, Array]:
    """Σ w(y − Xβ)² by way of XᵀWX, which many responses can share, and whether it kept its digits.

    Each fit is taken as a move from the last, whose residuals are formed. So a good fit's sum is
    not a small difference of large terms.
    """
    X, last = design.rows, lax.stop_gradient(coef[:, -1])
    residual, move = y - X @ last, coef - last[:, None]
    gram, at_last = row_product(X, share[:, None] * X), total(share * residual * residual)
    slope = row_product(share * residual, X)
    squares = at_last + total(move * (gram @ move - 2 * slope[:, None]))
    terms = at_last + (jnp.sqrt(lax.stop_gradient(jnp.diagonal(gram))) @ jnp.abs(move)) ** 2
    return squares, lax.stop_gradient(squares >= epsilon(y) ** 0.35 * terms).all()
