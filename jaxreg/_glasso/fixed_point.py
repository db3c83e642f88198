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
from jaxreg._glasso.fusion import packed_while
from jaxreg._glasso.problem import Problem, identity_like, into_box
from jaxreg._glasso.sparse_product import multiplier

# At any slower rate of convergence, Newton's method finishes first.
_SLOWEST_RATE = 0.95
# The residual is not monotone, so the least so far may trail that rate by this factor.
_MOST_LAG = 4
# The first residual is about 1, and one this large does not come back.
_DIVERGED = 100
# Below this order a step costs no less in float32, so a second loop would not repay compiling.
_MIXED_PRECISION_ORDER = 24


class Guess(NamedTuple):
    """A sparse Θ and a point W − C of the box. Neither matrix need be positive definite."""

    precision: Array
    offset: Array
    n_iter: Array


class _Iterate(NamedTuple):
    """Z with the step from it.

    Attributes:
        joint: Z.
        direction: The scaled residual at Z.
        length: How far to go in that direction.
        residual: The largest entry of `direction`.
        noise: The residual below which a step is lost in rounding.
        lag: The least residual so far, over what the slowest acceptable rate would give by now.
        n_iter: Steps so far.
    """

    joint: Array
    direction: Array
    length: Array
    residual: Array
    noise: Array
    lag: Array
    n_iter: Array


def cold_start(corr: Array) -> Array:
    """The Z that is right to first order in the correlations."""
    return 2 * identity_like(corr) - corr


def guess_solution(problem: Problem, start: Array | None, tol: Array, *, needed: Array) -> Guess:
    """Iterate from Z = `start` until WΘ is within `tol` of the identity, or progress is too slow.

    The steps are taken in float32, at twice the speed, for as long as its rounding allows.
    """
    corr, penalty = problem.corr, problem.penalty
    first_type = jnp.dtype("float32") if len(corr) >= _MIXED_PRECISION_ORDER else corr.dtype
    joint = (cold_start(corr) if start is None else start).astype(first_type)
    # By Gershgorin's bound on the largest eigenvalue of W, a step of this length is stable.
    stable = 1 / (jnp.abs(corr - into_box(corr, penalty)) @ jnp.ones_like(corr[0])).max()
    one, max_iter = jnp.ones_like(stable), jnp.where(needed, problem.max_iter, 0)
    state = _Iterate(joint, jnp.zeros_like(joint), stable, one, 0 * one, one, jnp.int32(0))
    for dtype in dict.fromkeys([first_type, corr.dtype]):
        state = state._replace(residual=jnp.maximum(state.residual, state.noise), noise=0 * one)
        given = (corr, penalty, tol, stable, max_iter, state)
        state = _iterate(*jax.tree.map(functools.partial(_as_float, dtype), given))
    # Nothing is fused into a loop's result, so here the average is exactly symmetric.
    joint = (state.joint + state.joint.T) / 2
    offset = into_box(joint, penalty)
    return Guess(joint - offset, offset, state.n_iter)


def _as_float(dtype: jnp.dtype, array: Array) -> Array:
    return array.astype(dtype) if jnp.issubdtype(array.dtype, jnp.floating) else array


def _iterate(
    corr: Array, penalty: Array, tol: Array, stable: Array, max_iter: Array, start: _Iterate
) -> _Iterate:
    def promising(state: _Iterate) -> Array:
        unfinished = state.residual > jnp.maximum(tol, state.noise)
        sound = (state.residual < _DIVERGED) & (state.length < jnp.inf) & (state.lag < _MOST_LAG)
        return unfinished & sound & (state.n_iter < max_iter)

    def step(state: _Iterate) -> _Iterate:
        joint = state.joint + state.length * state.direction
        offset = into_box(joint, penalty)
        precision = joint - offset
        product = multiplier(precision, precision != 0)(corr + offset)
        # The residual's slope is Wᵢᵢ = 1 in an entry of Θ, and about Θᵢᵢ in an entry of W.
        diagonal = jnp.maximum(jnp.diagonal(joint), 1)
        slope = jnp.where(jnp.abs(joint) < penalty, diagonal[:, None] + diagonal[None, :], 2)
        direction = (2 * identity_like(corr) - (product + product.T)) / slope
        overlap, change, residual = _measure(state.direction, direction)
        pace = _SLOWEST_RATE ** state.n_iter.astype(corr.dtype)
        return _Iterate(
            joint=joint,
            direction=direction,
            length=state.length * jnp.where(overlap == 0, 1, jnp.abs(overlap / change)),
            residual=residual,
            # Below this residual, a stable step is lost in the rounding of Θ.
            noise=1.5 * epsilon(corr) * diagonal.max() / stable,
            lag=jnp.minimum(state.lag / _SLOWEST_RATE, residual / pace),
            n_iter=state.n_iter + 1,
        )

    return packed_while(promising, step, start, corr.dtype)


class _Measures(NamedTuple):
    overlap: Array
    change: Array
    largest: Array


def _measure(old: Array, new: Array) -> _Measures:
    """⟨old, old − new⟩, ‖old − new‖² and max |new| in one pass: three would outlast the product.

    Four blocks of rows are merged first, which shortens the chain of dependent additions. Where
    they overlap a row counts twice, which matters neither to a step length nor to a maximum.
    """

    def merge(a: _Measures, b: _Measures) -> _Measures:
        largest = lax.select(a.largest > b.largest, a.largest, b.largest)
        return _Measures(a.overlap + b.overlap, a.change + b.change, largest)

    height = -(-len(new) // 4)

    def terms(block: int) -> _Measures:
        rows = slice(start := min(block * height, len(new) - height), start + height)
        change = old[rows] - new[rows]
        return _Measures(old[rows] * change, change * change, jnp.abs(new[rows]))

    zero = jnp.zeros((), new.dtype)
    merged = functools.reduce(merge, map(terms, range(4)))
    return lax.reduce(merged, _Measures(zero, zero, zero), merge, (0, 1))
