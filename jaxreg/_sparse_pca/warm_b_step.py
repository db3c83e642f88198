"""SPCA's B-step at given penalties, from the last round's loadings. Components are rows here.

In most rounds no loading changes sign. One Newton step is then exact, and its matrix is the same as
in the round before. For a small S each component's inverse is kept, so that such a round takes a
few products and no factorisation.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.linalg import epsilon
from jaxreg._core.loops import unless
from jaxreg._data.gram import Gram, Quadratic
from jaxreg._l1.problem import column_norms, make_problem
from jaxreg._l1.solve import solve_from, solve_from_zero

# With more variables, signs change in so many rounds that inverting costs more than it saves.
_MOST_INVERTED = 64
# A step with a kept inverse stands if its error is this part of `tol`, or at rounding level.
_PART_OF_TOL = 0.01
_ROUNDING_ULPS = 16
# The diagonal grows by ε to this power before inverting. That is well above rounding, so copies of
# a variable do not trade loadings at random, and it leaves no bias, as each step corrects the last.
_DAMPING_POWER = 0.6


class Loadings(NamedTuple):
    """B, its optimality error, and for a small S the inverse of S + ridge on each row's support."""

    B: Array
    error: Array
    inverses: Array | None


def first_loadings(cov: Quadratic, A: Array, lam: Array, ridge: Array) -> Loadings:
    """The B-step with no earlier answer to start from."""

    def solve(alpha: Array, lam: Array) -> Array:
        return solve_from_zero(make_problem(cov, cov.times(alpha)), lam / 2, ridge)

    k, p = A.shape
    is_small = isinstance(cov, Gram) and p <= _MOST_INVERTED
    inverses = jnp.zeros((k, p, p), A.dtype) if is_small else None
    return Loadings(jax.vmap(solve)(A, lam), jnp.full((), jnp.inf, A.dtype), inverses)


def next_loadings(
    cov: Quadratic, A: Array, lam: Array, ridge: Array, tol: Array, last: Loadings
) -> Loadings:
    """The B-step for targets near those that gave `last`."""
    norms, unpenalised = column_norms(cov), (lam == 0) & (ridge == 0)

    def by_newton(component: tuple[Array, Array, Array, Array]) -> Loadings:
        alpha, beta, lam, unpenalised = component
        problem = make_problem(cov, cov.times(alpha), norms=norms)
        start = jnp.where(unpenalised, alpha, beta)
        solution = solve_from(problem, lam / 2, ridge, start, tol, ~unpenalised)
        inverse = None if last.inverses is None else _inverse(cov, solution.coef != 0, ridge)
        return Loadings(solution.coef, solution.error, inverse)

    def all_by_newton() -> Loadings:
        each = lax.map(by_newton, (A, last.B, lam, unpenalised))
        return each._replace(error=each.error.max())

    if last.inverses is None:
        return all_by_newton()

    def by_inverse(alpha: Array, beta: Array, lam: Array, inverse: Array) -> tuple[Array, Array]:
        target = cov.times(alpha)
        defect = target - cov.times(beta) - ridge * beta - lam / 2 * jnp.sign(beta)
        beta = jnp.where((lam == 0) & (ridge == 0), alpha, beta + inverse @ defect)
        return beta, make_problem(cov, target, norms=norms).error(beta, lam / 2, ridge)

    B, errors = jax.vmap(by_inverse)(A, last.B, lam, last.inverses)
    stands = errors.max() <= jnp.maximum(_PART_OF_TOL * tol, _ROUNDING_ULPS * epsilon(A))
    return unless(stands, all_by_newton, Loadings(B, errors.max(), last.inverses))


def _inverse(cov: Quadratic, support: Array, ridge: Array) -> Array:
    """The inverse of S + ridge on the support, with zeros elsewhere."""
    diagonal = cov.diagonal()
    shift = ridge + epsilon(diagonal) ** _DAMPING_POWER * diagonal
    return cov.inverse_on(support, shift)(jnp.diag(support.astype(diagonal.dtype)))
