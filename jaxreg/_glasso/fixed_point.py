"""The graphical lasso as a fixed point, at one matrix product a step.

One symmetric matrix Z holds both unknowns. Its part inside the box is W − C and the rest is Θ, so
every Z meets the sign conditions, and all that is left to solve is WΘ = I. Column j of that
equation is the lasso that Friedman, Hastie and Tibshirani solve for variable j. Here all columns
move together along the symmetrised residual, with Barzilai and Borwein's step length.

The residual's Jacobian is conditioned like W, where the objective's Hessian is conditioned like W².
But no objective need fall, so the iteration gives up when it lags, and its answer is only a guess.
"""

import functools
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.linalg import epsilon
from jaxreg._glasso.problem import GraphProblem, into_box, on_diagonal
from jaxreg._glasso.sparse_product import Pattern, blank_pattern, pattern_of, sparse_times

T = TypeVar("T")

# At any slower rate of convergence, Newton's method finishes first.
_SLOWEST_RATE = 0.95
# The residual is not monotone, so the least so far may trail that rate by this factor.
_MOST_LAG = 4
# The first residual is about 1, and one this large does not come back.
_DIVERGED = 100
# Below this order a step costs no less in float32, so a second loop would not repay compiling.
MIXED_PRECISION_ORDER = 24
# Entries of Z this near to leaving the box are listed with the non-zeros of Θ. That lengthens the
# lists by a few percent, and keeps them valid until Z has moved so far.
_MARGIN = 0.005


class Guess(NamedTuple):
    """A sparse Θ and a point W − C of the box. Neither matrix need be positive definite."""

    precision: Array
    offset: Array
    n_iter: Array


class _Inputs(NamedTuple):
    """What stays fixed during the iteration. A step of length `stable` cannot overshoot."""

    corr: Array
    penalty: Array
    tol: Array
    stable: Array
    max_iter: Array


class _FixedPointState(NamedTuple):
    """Z with the step from it.

    Attributes:
        joint: Z.
        direction: The scaled residual at Z.
        length: How far to go in that direction.
        residual: The largest entry of `direction`.
        noise: The residual below which a step is lost in rounding.
        lag: The least residual so far, over what the slowest acceptable rate would give by now.
        n_iter: Steps so far.
        pattern: Where Θ may have non-zeros.
        drift: A bound on how far any entry of Z has moved since the pattern was listed.
    """

    joint: Array
    direction: Array
    length: Array
    residual: Array
    noise: Array
    lag: Array
    n_iter: Array
    pattern: Pattern | None
    drift: Array


def guess_solution(problem: GraphProblem, tol: Array, *, needed: Array) -> Guess:
    """Iterate until WΘ is within `tol` of the identity, or progress is too slow.

    The steps are taken in float32, at twice the speed, for as long as its rounding allows.
    """
    corr, penalty = problem.corr, problem.penalty
    first_type = jnp.dtype("float32") if len(corr) >= MIXED_PRECISION_ORDER else corr.dtype
    # This start is right to first order in the correlations.
    joint = jnp.where(on_diagonal(corr), 1, -corr).astype(first_type)
    # By Gershgorin's bound on the largest eigenvalue of W, a step of this length is stable.
    stable = 1 / jnp.abs(corr - into_box(corr, penalty)).sum(axis=1).max()
    one, max_iter = jnp.ones_like(stable), jnp.where(needed, problem.max_iter, 0)
    state = _FixedPointState(
        joint=joint,
        direction=jnp.zeros_like(joint),
        length=stable,
        residual=one,
        noise=0 * one,
        lag=one,
        n_iter=jnp.int32(0),
        pattern=blank_pattern(len(corr)),
        drift=one,
    )
    given = _Inputs(corr, penalty, tol, stable, max_iter)
    state = _iterate(*_in_type(first_type, (given, state)), relist=True)
    if first_type != corr.dtype:
        # A residual below float32's noise may be luck, so float64 takes at least one step from it.
        state = state._replace(residual=jnp.maximum(state.residual, state.noise), noise=0 * one)
        # Z now moves by far less than the margin, so the pattern stays valid.
        state = _iterate(given, _in_type(corr.dtype, state), relist=False)
    # Nothing is fused into a loop's result, so here the average is exactly symmetric.
    joint = (state.joint + state.joint.T) / 2
    offset = into_box(joint, penalty)
    return Guess(joint - offset, offset, state.n_iter)


def _in_type(dtype: jnp.dtype, tree: T) -> T:
    def convert(array: Array) -> Array:
        return array.astype(dtype) if jnp.issubdtype(array.dtype, jnp.floating) else array

    return jax.tree.map(convert, tree)


def _iterate(given: _Inputs, start: _FixedPointState, *, relist: bool) -> _FixedPointState:
    corr, penalty, tol, stable, max_iter = given

    def promising(state: _FixedPointState) -> Array:
        unfinished = state.residual > jnp.maximum(tol, state.noise)
        sound = (state.residual < _DIVERGED) & (state.length < jnp.inf) & (state.lag < _MOST_LAG)
        return unfinished & sound & (state.n_iter < max_iter)

    def step(state: _FixedPointState) -> _FixedPointState:
        joint = state.joint + state.length * state.direction
        offset = into_box(joint, penalty)
        precision = joint - offset
        if relist and state.pattern is not None:
            state = _with_valid_pattern(state, joint, penalty)
        product = sparse_times(precision, state.pattern, corr + offset)
        # The residual's slope is Wᵢᵢ = 1 in an entry of Θ, and about Θᵢᵢ in an entry of W.
        diagonal = jnp.maximum(jnp.diagonal(joint), 1)
        slope = jnp.where(jnp.abs(joint) < penalty, diagonal[:, None] + diagonal[None, :], 2)
        twice = product + product.T
        direction = jnp.where(on_diagonal(corr), 2 - twice, -twice) / slope
        overlap, change, residual = _measure(state.direction, direction)
        pace = _SLOWEST_RATE ** state.n_iter.astype(corr.dtype)
        return state._replace(
            joint=joint,
            direction=direction,
            length=state.length * jnp.where(overlap == 0, 1, jnp.abs(overlap / change)),
            residual=residual,
            # Below this residual, a stable step is lost in the rounding of Θ.
            noise=1.5 * epsilon(corr) * diagonal.max() / stable,
            lag=jnp.minimum(state.lag / _SLOWEST_RATE, residual / pace),
            n_iter=state.n_iter + 1,
        )

    return lax.while_loop(promising, step, start)


def _with_valid_pattern(state: _FixedPointState, joint: Array, penalty: Array) -> _FixedPointState:
    """List the pattern again if the step to `joint` may have left it."""
    drift = state.drift + state.length * state.residual
    stale = drift > _MARGIN
    pattern = lax.cond(
        stale, lambda: pattern_of(jnp.abs(joint) > penalty - _MARGIN), lambda: state.pattern
    )
    return state._replace(pattern=pattern, drift=jnp.where(stale, 0, drift))


class _Measures(NamedTuple):
    overlap: Array
    change: Array
    largest: Array


def _measure(old: Array, new: Array) -> _Measures:
    """⟨old, old − new⟩, ‖old − new‖² and max |new| in one pass: three would outlast the product.

    Four bands of rows are merged first, which shortens the chain of dependent additions. Where
    they overlap a row counts twice, which matters neither to a step length nor to a maximum.
    """

    def merge(a: _Measures, b: _Measures) -> _Measures:
        largest = lax.select(a.largest > b.largest, a.largest, b.largest)
        return _Measures(a.overlap + b.overlap, a.change + b.change, largest)

    height = -(-len(new) // 4)

    def terms(band: int) -> _Measures:
        rows = slice(start := min(band * height, len(new) - height), start + height)
        change = old[rows] - new[rows]
        return _Measures(old[rows] * change, change * change, jnp.abs(new[rows]))

    zero = jnp.zeros((), new.dtype)
    merged = functools.reduce(merge, map(terms, range(4)))
    return lax.reduce(merged, _Measures(zero, zero, zero), merge, (0, 1))
