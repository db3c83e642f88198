"""SPCA's B-step at given penalties, from the last round's loadings. Components are rows here.

In most rounds no loading changes sign. One Newton step is then exact, and its matrix is the same as
in the round before. For a small S each component's inverse is kept, so that such a round takes a
few products and no factorisation. Float32 always factorises: there a kept inverse lags along weak
directions, and the alternation can come to rest degrees away from its stationary point.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.linalg import epsilon
from jaxreg._data.gram import Gram, Quadratic
from jaxreg._l1.problem import column_norms, make_problem
from jaxreg._l1.solve import solve_from, solve_from_zero

# With more variables, signs change in so many rounds that inverting costs more than it saves.
MOST_INVERTED = 64
# A step with a kept inverse stands if its error is this part of `tol`, or at rounding level.
_PART_OF_TOL = 0.01
_ROUNDING_ULPS = 16
# The diagonal grows by ε to this power before inverting. That is well above rounding, so copies of
# a variable do not trade loadings at random, and it leaves no bias, as each step corrects the last.
_DAMPING_POWER = 0.6


class Loadings(NamedTuple):
    """B, each row's optimality error, and for a small S the inverse of S + ridge on its support."""

    B: Array
    errors: Array
    inverses: Array | None


class _Unsettled(NamedTuple):
    """Loadings whose `pending` rows still need Newton's method."""

    loadings: Loadings
    pending: Array


def first_loadings(cov: Quadratic, A: Array, lam: Array, ridge: Array) -> Loadings:
    """The B-step with no earlier answer to start from."""

    def solve(alpha: Array, lam: Array) -> Array:
        return solve_from_zero(make_problem(cov, cov.times(alpha)), lam / 2, ridge)

    k, p = A.shape
    keeps_inverses = isinstance(cov, Gram) and p <= MOST_INVERTED and A.dtype == jnp.float64
    inverses = jnp.zeros((k, p, p), A.dtype) if keeps_inverses else None
    return Loadings(jax.vmap(solve)(A, lam), jnp.full(k, jnp.inf, A.dtype), inverses)


def next_loadings(
    cov: Quadratic, A: Array, lam: Array, ridge: Array, tol: Array, last: Loadings
) -> Loadings:
    """The B-step for targets near those that gave `last`."""
    norms, targets, unpenalised = column_norms(cov), cov.times(A), (lam == 0) & (ridge == 0)

    def error_of(target: Array, beta: Array, lam: Array) -> Array:
        return make_problem(cov, target, norms=norms).error(beta, lam / 2, ridge)

    def by_newton(now: _Unsettled) -> _Unsettled:
        j, (B, errors, inverses) = lax.argmax(now.pending, 0, jnp.int32), now.loadings
        is_j = jnp.arange(len(A), dtype=jnp.int32) == j
        problem = make_problem(cov, targets[j], norms=norms)
        solution = solve_from(problem, lam[j] / 2, ridge, B[j], tol, ~unpenalised[j])
        if inverses is not None:
            inverse = _inverse(cov, solution.coef != 0, ridge)
            inverses = jnp.where(is_j[:, None, None], inverse[None], inverses)
        B = jnp.where(is_j[:, None], solution.coef[None], B)
        errors = jnp.where(is_j, solution.error, errors)
        return _Unsettled(Loadings(B, errors, inverses), now.pending & ~is_j)

    B = last.B if last.inverses is None else _with_same_signs(cov, targets, lam, ridge, last)
    B = jnp.where(unpenalised[:, None], A, B)
    errors, pending = last.errors, jnp.ones(len(A), bool)
    if last.inverses is not None:
        errors = jax.vmap(error_of)(targets, B, lam)
        pending = errors > jnp.maximum(_PART_OF_TOL * tol, _ROUNDING_ULPS * epsilon(A))
    first = _Unsettled(Loadings(B, errors, last.inverses), pending)
    return lax.while_loop(lambda now: now.pending.any(), by_newton, first).loadings


def _with_same_signs(
    cov: Quadratic, targets: Array, lam: Array, ridge: Array, last: Loadings
) -> Array:
    """A Newton step with the kept inverses. A loading that it would take past zero stops there."""
    assert last.inverses is not None
    sign = jnp.sign(last.B)
    defect = targets - cov.times(last.B) - ridge * last.B - lam[:, None] / 2 * sign
    B = last.B + (last.inverses * defect[:, None]).sum(axis=2)
    return jnp.where(B * sign > 0, B, 0)


def _inverse(cov: Quadratic, support: Array, ridge: Array) -> Array:
    """The inverse of S + ridge on the support, with zeros elsewhere."""
    diagonal = cov.diagonal()
    shift = ridge + epsilon(diagonal) ** _DAMPING_POWER * diagonal
    return cov.inverse_on(support, shift)(jnp.diag(support.astype(diagonal.dtype)))
