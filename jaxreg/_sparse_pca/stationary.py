"""SPCA at given penalties: descend to a stationary point, and differentiate through it."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.sparse.linalg import gmres

from jaxreg._core.linalg import epsilon, nonzero_or_one
from jaxreg._core.results import result
from jaxreg._data.gram import Quadratic
from jaxreg._l1.problem import column_norms, make_problem
from jaxreg._l1.solve import differentiable, solve_from, solve_from_zero
from jaxreg._sparse_pca.b_step import Step, Tuning
from jaxreg._sparse_pca.rounds import Rounds, a_step, polar

MAX_ROUNDS = 20_000

_Linear = Callable[[Array], Array]


@result
class _Descent:
    """Targets, their best loadings, and the targets that those loadings ask for in turn."""

    A: Array
    B: Array
    wanted: Array
    next_A: Array
    momentum_age: Array
    error: Array
    count: Array


def stationary_point(cov: Quadratic, start: Array, tuning: Tuning) -> Rounds:
    """Alternate until neither step moves the answer by more than `tuning.tol`."""
    assert tuning.lam is not None
    lam = tuning.lam
    ridge = jnp.zeros_like(tuning.charge) if tuning.ridge is None else tuning.ridge
    found = _descend(*lax.stop_gradient((cov, start, lam, ridge, tuning.tol, tuning.max_iter)))

    def loadings(A: Array) -> Array:
        def one(alpha: Array, beta: Array, lam: Array) -> Array:
            return differentiable(make_problem(cov, cov.times(alpha)), beta, lam / 2, ridge)

        return jax.vmap(one)(A, found.B, lam)

    live = found.B.any(axis=1, keepdims=True)
    size = nonzero_or_one(lax.stop_gradient((cov.times(found.B) * found.A).sum(1, keepdims=True)))

    def optimality(A: Array) -> Array:
        # BS = ΛA with Λ symmetric says that A is orthonormal and the polar factor of BS.
        pulled, A_live = cov.times(loadings(A)), jnp.where(live, A, 0)
        multipliers = (pulled @ A_live.T + A_live @ pulled.T) / 2
        return jnp.where(live, (multipliers @ A_live - pulled) / size, A - found.A)

    # Two components with no L1 penalty can turn into each other freely.
    isolated = (lam == 0).sum() < 2
    A = lax.custom_root(
        optimality, found.A, lambda _, A: A, lambda jacobian, b: _solve(jacobian, b, isolated)
    )
    B = loadings(A)
    loss = ((A - B) * cov.times(A - B)).sum(axis=1)
    error = jnp.broadcast_to(found.error, lam.shape)
    step = Step(B=B, lam=lam, loss=loss, error=error, complete=jnp.ones(lam.shape, bool))
    return Rounds(A=A, step=step, count=found.count)


def _descend(
    cov: Quadratic, start: Array, lam: Array, ridge: Array, tol: Array, max_rounds: Array
) -> _Descent:
    norms = column_norms(cov)
    unpenalised = (lam == 0) & (ridge == 0)

    def from_scratch(alpha: Array, lam: Array) -> Array:
        problem = make_problem(cov, cov.times(alpha), norms=norms)
        return solve_from_zero(problem, lam / 2, ridge)

    def from_last(component: Any) -> tuple[Array, Array]:
        alpha, beta, lam, unpenalised = component
        problem = make_problem(cov, cov.times(alpha), norms=norms)
        start = jnp.where(unpenalised, alpha, beta)
        solution = solve_from(problem, lam / 2, ridge, start, tol, ~unpenalised)
        return solution.coef, solution.error

    def run(last: _Descent) -> _Descent:
        A = last.next_A
        B, errors = lax.map(from_last, (A, last.B, lam, unpenalised))
        wanted = a_step(cov, A, B)
        # Plain alternation turns the components very slowly. Momentum builds up only while the
        # supports hold and progress keeps its direction, so the same valley is followed.
        steady = (jnp.sign(B) == jnp.sign(last.B)).all()
        steady &= ((wanted - A) * (wanted - last.wanted)).sum() > 0
        age = jnp.where(steady, last.momentum_age + 1, 0)
        ahead = wanted + age / (age + 3) * (wanted - last.wanted)
        return _Descent(
            A=A,
            B=B,
            wanted=wanted,
            next_A=polar(ahead),
            momentum_age=age,
            error=jnp.maximum(errors.max(), jnp.abs(wanted - A).max()),
            count=last.count + 1,
        )

    first = _Descent(
        A=start,
        B=jax.vmap(from_scratch)(start, lam),
        wanted=start,
        next_A=start,
        momentum_age=jnp.zeros_like(tol),
        error=jnp.full_like(tol, jnp.inf),
        count=jnp.zeros((), jnp.int32),
    )
    return lax.while_loop(lambda now: (now.error > tol) & (now.count < max_rounds), run, first)


def _solve(jacobian: _Linear, rhs: Array, isolated: Array) -> Array:
    """Invert the optimality condition by GMRES; NaN where that fails."""
    accuracy = epsilon(rhs) ** 0.7
    # The slow directions are the k² ways to mix the components; one cycle should hold them all.
    restart = min(rhs.size, 40 + len(rhs) ** 2)

    def iterate(apply: _Linear, b: Array) -> Array:
        size = nonzero_or_one(jnp.abs(b).max())
        x, _ = gmres(
            apply, b / size, tol=accuracy, restart=restart, maxiter=20, solve_method="incremental"
        )
        solved = jnp.abs(apply(x) - b / size).max() <= accuracy**0.5
        return jnp.where(solved & isolated, x * size, jnp.nan)

    return lax.custom_linear_solve(jacobian, rhs, iterate, iterate)
