"""The graphical lasso as a fixed point, at one matrix product a step.

One symmetric matrix Z holds both unknowns. Its part inside the box is W − C and the rest is Θ, so
every Z meets the sign conditions, and all that is left to solve is WΘ = I. Column j of that
equation is the lasso that Friedman, Hastie and Tibshirani solve for variable j. Here all columns
move together along the symmetrised residual, with Barzilai and Borwein's step length.

The residual's Jacobian is conditioned like W, where the objective's Hessian is conditioned like W².
But no objective need fall, so the iteration gives up when it lags, and its answer is only a guess.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.linalg import epsilon
from jaxreg._glasso.problem import into_box
from jaxreg._glasso.sparse_product import multiplier

# At any slower rate of convergence, Newton's method finishes first.
_SLOWEST_RATE = 0.95
_MOST_LAG = 4
_DIVERGED = 100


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
    noise: Array
    lag: Array


def guess_solution(corr: Array, penalty: Array, tol: Array, max_iter: Array) -> Guess:
    """Iterate until WΘ is within `tol` of the identity, or progress is too slow.

    The steps are taken in float32, at twice the speed, for as long as its rounding allows.
    """
    joint = jnp.where(jnp.eye(len(corr), dtype=bool), 1, -corr).astype(jnp.float32)
    # By Gershgorin's bound on the largest eigenvalue of W, a step of this length is stable.
    stable = 1 / jnp.abs(corr - into_box(corr, penalty)).sum(axis=1).max()
    one = jnp.ones_like(stable)
    state = _State(joint, jnp.zeros_like(joint), stable, one, 0 * one, one)
    n_iter = jnp.int32(0)
    for dtype in dict.fromkeys([joint.dtype, corr.dtype]):
        state = state._replace(residual=jnp.maximum(state.residual, state.noise), noise=0 * one)
        given = (corr, penalty, tol, stable, state)
        cast = jax.tree.map(lambda x, dtype=dtype: x.astype(dtype), given)
        state, n_iter = _iterate(*cast, n_iter=n_iter, max_iter=max_iter)
    # Nothing is fused into a loop's result, so here the average is exactly symmetric.
    joint = (state.joint + state.joint.T) / 2
    offset = into_box(joint, penalty)
    return Guess(joint - offset, offset, n_iter)


def _iterate(
    corr: Array,
    penalty: Array,
    tol: Array,
    stable: Array,
    start: _State,
    *,
    n_iter: Array,
    max_iter: Array,
) -> tuple[_State, Array]:
    def promising(carry: tuple[_State, Array]) -> Array:
        state, n_iter = carry
        unfinished = state.residual > jnp.maximum(tol, state.noise)
        sound = (state.residual < _DIVERGED) & (state.length < jnp.inf) & (state.lag < _MOST_LAG)
        return unfinished & sound & (n_iter < max_iter)

    def step(carry: tuple[_State, Array]) -> tuple[_State, Array]:
        state, n_iter = carry
        joint = state.joint + state.length * state.direction
        offset = into_box(joint, penalty)
        precision = joint - offset
        product = multiplier(precision, precision != 0)(corr + offset)
        # The residual's slope is Wᵢᵢ = 1 in an entry of Θ, and about Θᵢᵢ in an entry of W.
        diagonal = jnp.maximum(jnp.diagonal(joint), 1)
        slope = jnp.where(jnp.abs(joint) < penalty, diagonal[:, None] + diagonal[None, :], 2)
        direction = (2 * jnp.eye(len(corr), dtype=corr.dtype) - (product + product.T)) / slope
        overlap, change, residual = _measure(state.direction, direction)
        length = state.length * jnp.where(overlap == 0, 1, jnp.abs(overlap / change))
        # The residual is not monotone, so it is the least so far that must keep up the pace.
        pace = _SLOWEST_RATE ** n_iter.astype(corr.dtype)
        lag = jnp.minimum(state.lag / _SLOWEST_RATE, residual / pace)
        # Below this residual, a stable step is lost in the rounding of Θ.
        noise = 1.5 * epsilon(corr) * diagonal.max() / stable
        return _State(joint, direction, length, residual, noise, lag), n_iter + 1

    return lax.while_loop(promising, step, (start, n_iter))


def _measure(old: Array, new: Array) -> tuple[Array, ...]:
    """⟨old, old − new⟩, ‖old − new‖² and max |new| in one pass: three would outlast the product.

    Four blocks of rows are merged first, which shortens the chain of dependent additions. Where
    they overlap a row counts twice, which matters neither to a step length nor to a maximum.
    """

    def merge(a: tuple[Array, ...], b: tuple[Array, ...]) -> tuple[Array, ...]:
        return a[0] + b[0], a[1] + b[1], lax.select(a[2] > b[2], a[2], b[2])

    height = -(-len(new) // 4)

    def terms(block: int) -> tuple[Array, ...]:
        rows = slice(start := min(block * height, len(new) - height), start + height)
        change = old[rows] - new[rows]
        return old[rows] * change, change * change, jnp.abs(new[rows])

    zeros = (jnp.zeros((), new.dtype),) * 3
    return lax.reduce(functools.reduce(merge, map(terms, range(4))), zeros, merge, (0, 1))
