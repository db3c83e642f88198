"""The graphical lasso as a fixed point, at one matrix product a step.

One symmetric matrix Z holds both unknowns. Its part inside the box is W − C and the rest is Θ, so
every Z meets the sign conditions, and all that is left to solve is WΘ = I. Column j of that
equation is the lasso that Friedman, Hastie and Tibshirani solve for variable j. Here all columns
move together along the symmetrised residual, with Barzilai and Borwein's step length.

The residual's Jacobian is conditioned like W, where the objective's Hessian is conditioned like W².
But no objective need fall, so the iteration gives up when it lags, and its answer is only a guess.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.linalg import epsilon, mirror
from jaxreg._solvers.glasso_problem import LARGE_ORDER, into_box, times_transpose

# At any slower rate of convergence, Newton's method finishes first.
_SLOWEST_RATE = 0.95
_MOST_LAG = 4
_DIVERGED = 100
_FIRST_LENGTH = 0.7


class Guess(NamedTuple):
    """A sparse Θ and a point W − C of the box. Neither matrix need be positive definite."""

    precision: Array
    offset: Array
    n_iter: Array


class _State(NamedTuple):
    joint: Array
    direction: Array
    length: Array
    residual: Array
    lag: Array
    n_iter: Array


def guess_solution(corr: Array, penalty: Array, tol: Array, max_iter: Array) -> Guess:
    """Iterate until WΘ is within `tol` of the identity, or progress is too slow."""
    joint = jnp.where(jnp.eye(len(corr), dtype=bool), 1, -corr)
    n_iter = jnp.int32(0)
    if len(corr) >= LARGE_ORDER and corr.dtype != jnp.float32:
        coarse = (x.astype(jnp.float32) for x in (corr, penalty, joint, tol))
        first = _iterate(*coarse, n_iter=n_iter, max_iter=max_iter)
        joint, n_iter = first.joint.astype(corr.dtype), first.n_iter
        # Only a tolerance beyond the reach of float32 needs the second pass.
        max_iter = jnp.where(first.residual.astype(tol.dtype) > tol, max_iter, 0)
    end = _iterate(corr, penalty, joint, tol, n_iter=n_iter, max_iter=max_iter)
    joint = mirror(end.joint)
    offset = into_box(joint, penalty)
    return Guess(joint - offset, offset, end.n_iter)


def _iterate(
    corr: Array, penalty: Array, joint: Array, tol: Array, *, n_iter: Array, max_iter: Array
) -> _State:
    identity = jnp.eye(len(corr), dtype=corr.dtype)

    def promising(state: _State) -> Array:
        unfinished = (state.residual > tol) & (state.residual > 2 * epsilon(corr))
        sound = (state.residual < _DIVERGED) & (state.length < jnp.inf) & (state.lag < _MOST_LAG)
        return unfinished & sound & (state.n_iter < max_iter)

    def step(state: _State) -> _State:
        joint = state.joint + state.length * state.direction
        offset = into_box(joint, penalty)
        product = times_transpose(corr + offset, joint - offset)
        # The residual's slope is Wᵢᵢ = 1 in an entry of Θ, and about Θᵢᵢ in an entry of W.
        diagonal = jnp.maximum(jnp.diagonal(joint), 1)
        slope = jnp.where(jnp.abs(joint) < penalty, diagonal[:, None] + diagonal[None, :], 2)
        direction = (2 * identity - (product + product.T)) / slope
        overlap, change, residual = _measure(state.direction, direction)
        length = jnp.where(overlap == 0, _FIRST_LENGTH, jnp.abs(state.length * overlap / change))
        # The residual is not monotone, so it is the least so far that must keep up the pace.
        pace = _SLOWEST_RATE ** state.n_iter.astype(corr.dtype)
        lag = jnp.minimum(state.lag / _SLOWEST_RATE, residual / pace)
        return _State(joint, direction, length, residual, lag, state.n_iter + 1)

    zero = jnp.zeros_like(tol)
    start = _State(joint, jnp.zeros_like(joint), zero, zero + 1, zero + 1, n_iter)
    return lax.while_loop(promising, step, start)


def _measure(old: Array, new: Array) -> tuple[Array, Array, Array]:
    """⟨old, old − new⟩, ‖old − new‖² and max |new| in one pass: three would outlast the product."""
    change, zero = old - new, jnp.zeros((), new.dtype)
    return lax.reduce(
        (old * change, change * change, jnp.abs(new)),
        (zero, zero, zero),
        lambda a, b: (a[0] + b[0], a[1] + b[1], lax.select(a[2] > b[2], a[2], b[2])),
        (0, 1),
    )
