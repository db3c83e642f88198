"""Semismooth Newton for one elastic net: exact on the right support, and fast from a warm start.

With a ridge τ > 0 the dual is smooth. In terms of a point z it is
ψ(z) = ½zᵀGz + Σ soft(c − Gz, l1)²/2τ, and its Newton step solves the problem on the variables
whose gradient exceeds l1. Where the problem's own ridge is too weak, a proximal term supplies the
rest; it is re-centred and relaxed each time the support settles, so that it leaves no bias.
"""

import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.linalg import epsilon, soft_threshold
from jaxreg._core.results import result
from jaxreg._l1.problem import LassoProblem

_MAX_DAMPING = 0.1
_SHORT_STEP = 0.1
_SHORTEST_STEP = 1e-9
_POLISHES = 3


@result
class Solution:
    """Coefficients, their optimality error, and the iterations used."""

    coef: Array
    error: Array
    n_iter: Array


@result
class _Iterate:
    """A dual point z with Gz, the proximal term, and the best primal point so far."""

    z: Array
    pushed: Array
    sign: Array
    anchor: Array
    damping: Array
    best: Solution
    polishes_left: Array


def newton(
    problem: LassoProblem, l1: Array, l2: Array, start: Array, tol: Array, max_iter: Array
) -> Solution:
    """Solve at one pair of penalties, from `start`."""
    quadratic, diagonal = problem.quadratic, problem.norms**2
    threshold, ridge = l1 * problem.l1_weights, l2 * problem.l2_weights
    least_damping = epsilon(start) ** 0.6
    unit = problem.gradient_unit[0] / problem.norms[0]

    def excess(gradient: Array) -> Array:
        return jnp.where(problem.allowed, soft_threshold(gradient, threshold), 0)

    def step(now: _Iterate) -> _Iterate:
        shift = jnp.maximum(ridge, now.damping * diagonal)
        target = problem.target + (shift - ridge) * now.anchor
        active = now.sign != 0
        solve = quadratic.inverse_on(active, shift)
        # Solving for the change from the anchor refines the answer as the anchor settles.
        kept = jnp.where(active, now.anchor, 0)
        residual = target - quadratic.times(kept) - shift * kept - threshold * now.sign
        full = kept + solve(jnp.where(active, residual, 0))
        full_pushed = quadratic.times(full)

        def toward(length: Array) -> tuple[Array, Array]:
            z = (1 - length) * now.z + length * full
            return z, (1 - length) * now.pushed + length * full_pushed

        def dual(length: Array) -> Array:
            z, pushed = toward(length)
            over = excess(target - pushed) / unit
            return ((z / unit) * (pushed / unit) + over * over / shift).sum()

        one = jnp.ones((), start.dtype)
        # The first step only turns the starting support into a dual point.
        before = jnp.where(now.best.n_iter == 0, jnp.inf, dual(0 * one))
        ceiling = before * (1 + 8 * epsilon(start))
        length = lax.while_loop(
            lambda length: (dual(length) > ceiling) & (length > _SHORTEST_STEP),
            lambda length: length / 2,
            one,
        )
        z, pushed = toward(length)
        sign = jnp.sign(excess(target - pushed))

        error = problem.error_given(problem.target - full_pushed - ridge * full, full, l1)
        # Rounding decides the sign of a variable whose share of its gradient is this small.
        descent = target - full_pushed - shift * full
        subproblem_error = problem.error_given(descent, full, l1)
        settled = (subproblem_error <= 0.1 * error) | ((sign == now.sign).all() & (length == 1))
        improved = (error < now.best.error) | (now.best.n_iter == 0)
        best = Solution(
            coef=jnp.where(improved, full, now.best.coef),
            error=jnp.where(improved, error, now.best.error),
            n_iter=now.best.n_iter + 1,
        )
        exact = settled & ((shift == ridge) | ~active).all() | (error <= 1e-4 * tol)
        polishes_left = jnp.where(exact, 0, now.polishes_left - 1)
        stiffer = jnp.minimum(10 * (shift / diagonal).min(), _MAX_DAMPING)
        # Steps whose gain is lost in rounding can go round in a cycle.
        stuck = (length < _SHORT_STEP) | (dual(length) >= before)
        damping = jnp.where(stuck, jnp.maximum(stiffer, now.damping), now.damping)
        return _Iterate(
            z=jnp.where(settled, full, z),
            pushed=jnp.where(settled, full_pushed, pushed),
            sign=jnp.where(settled, jnp.sign(full), sign),
            anchor=jnp.where(settled, full, now.anchor),
            damping=jnp.where(settled, jnp.maximum(now.damping / 10, least_damping), damping),
            best=best,
            polishes_left=jnp.where(best.error <= tol, polishes_left, _POLISHES),
        )

    pushed = quadratic.times(start)
    descent = problem.target - pushed - ridge * start
    first = _Iterate(
        z=start,
        pushed=pushed,
        sign=jnp.sign(jnp.where(start != 0, start, excess(descent))),
        anchor=start,
        damping=jnp.full((), least_damping, start.dtype),
        best=Solution(
            coef=start,
            error=problem.error_given(descent, start, l1),
            n_iter=jnp.zeros((), jnp.int32),
        ),
        polishes_left=jnp.asarray(_POLISHES, jnp.int32),
    )

    def unfinished(now: _Iterate) -> Array:
        return (now.polishes_left > 0) & (now.best.n_iter < max_iter)

    return lax.while_loop(unfinished, step, first).best
