"""Semismooth Newton for one elastic net: exact on the right support, and fast from a warm start.

With a ridge τ > 0 the dual is smooth. In terms of a point z it is
ψ(z) = ½zᵀGz + Σ soft(c − Gz, l1)²/2τ, and its Newton step solves the problem on the variables
whose gradient exceeds l1. Where the problem's own ridge is too weak, a proximal term supplies the
rest; it is re-centred and relaxed each time its subproblem is solved, so that it leaves no bias.

Source: Li, Sun and Toh (2018), "A highly efficient semismooth Newton augmented Lagrangian method
for solving Lasso problems".
"""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.linalg import epsilon, soft_threshold
from jaxreg._core.loops import backtrack, unless
from jaxreg._data.gram import Rows
from jaxreg._l1.problem import LassoProblem, Solution

# Damping is the proximal ridge as a fraction of G's diagonal. Its least value is ε to this power:
# far enough above ε that a singular block can be factorised, yet below √ε, so that two steps leave
# a bias below rounding.
_LEAST_DAMPING_POWER = 0.6
# More damping than this would slow even the best-conditioned directions.
_MAX_DAMPING = 0.1
# Damping rises or falls by this factor, and so crosses its range in about ten steps.
_DAMPING_FACTOR = 10
# A step cut shorter than this shows that the support changes too fast for so little damping.
_SHORT_STEP = 0.1
# A subproblem is solved well enough once its error is this fraction of the true problem's.
_INNER_ACCURACY = 0.1
# The dual is a sum of positive terms, so a rise within this many rounding units means nothing.
_DUAL_ROUNDING = 8
# On collinear data an error of tol leaves the coefficients far off, so up to this many more steps
# follow, unless the error is already below `_NEGLIGIBLE` × tol.
_EXTRA_STEPS = 3
_NEGLIGIBLE = 1e-4


class _Point(NamedTuple):
    """A vector z with its product Gz."""

    z: Array
    product: Array

    def toward(self, other: "_Point", length: Array) -> "_Point":
        return jax.tree.map(lambda a, b: (1 - length) * a + length * b, self, other)


class _Iterate(NamedTuple):
    """The state of `newton`.

    Attributes:
        point: The dual point. ψ never rises while the centre and the damping stay the same.
        sign: The signs on the support that the next step solves on, and 0 off it.
        centre: Where the proximal term is zero.
        damping: The least ridge in the subproblem, as a fraction of G's diagonal.
        best: The primal point with the least error so far, and the number of steps taken.
        extra_steps_left: How many more steps to take once the error is within tol.
    """

    point: _Point
    sign: Array
    centre: _Point
    damping: Array
    best: Solution
    extra_steps_left: Array


@dataclass(frozen=True)
class _Subproblem:
    """The elastic net plus a proximal term: itself an elastic net, with this target and ridge."""

    problem: LassoProblem
    l1: Array
    target: Array
    ridge: Array

    def excess(self, product: Array) -> Array:
        """By how much each gradient exceeds its L1 penalty, given Gz."""
        excess = soft_threshold(self.target - product, self.l1 * self.problem.l1_weights)
        return jnp.where(self.problem.allowed, excess, 0)

    def dual(self, point: _Point) -> Array:
        """2ψ, in a unit that keeps its squares from overflowing."""
        unit = self.problem.target_size
        excess = self.excess(point.product) / unit
        return ((point.z / unit) * (point.product / unit) + excess * excess / self.ridge).sum()

    def solve_on(self, sign: Array, near: _Point) -> _Point:
        """The Newton point: the minimiser if these signs are right.

        Solving for the change from a point `near` it refines the answer as that point settles.
        """
        quadratic, active = self.problem.quadratic, sign != 0
        start = jnp.where(active, near.z, 0)
        if isinstance(quadratic, Rows):  # A product reads X twice, and is often known already.
            product = unless((start == near.z).all(), lambda: quadratic.times(start), near.product)
        else:
            product = quadratic.times(start)
        residual = self.target - product - self.ridge * start
        residual -= self.l1 * self.problem.l1_weights * sign
        coef = start + quadratic.inverse_on(active, self.ridge)(jnp.where(active, residual, 0))
        return _Point(coef, quadratic.times(coef))

    def error(self, point: _Point) -> Array:
        """The worst violation of the optimality conditions at a primal point."""
        gradient = self.target - point.product - self.ridge * point.z
        return self.problem.error_given(gradient, point.z, self.l1)


def newton(
    problem: LassoProblem, l1: Array, l2: Array, start: Array, tol: Array, max_iter: Array
) -> Solution:
    """Solve at one pair of penalties, from `start`."""
    exact = _Subproblem(problem, l1, problem.target, l2 * problem.l2_weights)
    point = _Point(start, problem.quadratic.times(start))
    first = _Iterate(
        point=point,
        sign=jnp.sign(jnp.where(start != 0, start, exact.excess(point.product))),
        centre=point,
        damping=jnp.full((), epsilon(start) ** _LEAST_DAMPING_POWER, start.dtype),
        best=Solution(coef=start, error=exact.error(point), n_iter=jnp.zeros((), jnp.int32)),
        extra_steps_left=jnp.asarray(_EXTRA_STEPS, jnp.int32),
    )

    def unfinished(now: _Iterate) -> Array:
        return (now.extra_steps_left > 0) & (now.best.n_iter < max_iter)

    return lax.while_loop(unfinished, lambda now: _step(exact, now, tol), first).best


def _step(exact: _Subproblem, now: _Iterate, tol: Array) -> _Iterate:
    """Take one Newton step on the subproblem, and re-centre it if that solves it."""
    ridge = jnp.maximum(exact.ridge, now.damping * exact.problem.norms**2)
    target = exact.target + (ridge - exact.ridge) * now.centre.z
    damped = _Subproblem(exact.problem, exact.l1, target, ridge)
    full = damped.solve_on(now.sign, now.centre)
    length, stuck = _search(damped, now, full)
    point = now.point.toward(full, length)
    sign = jnp.sign(damped.excess(point.product))

    error = exact.error(full)
    # Rounding can flip the sign of a variable at its threshold for ever, so a small error counts
    # as well as a support that repeats.
    repeats = (sign == now.sign).all() & (length == 1)
    solved = repeats | (damped.error(full) <= _INNER_ACCURACY * error)
    undamped = ((ridge == exact.ridge) | (now.sign == 0)).all()
    finished = (solved & undamped) | (error <= _NEGLIGIBLE * tol)
    best = _keep_better(now.best, full.z, error)
    extra_steps_left = jnp.where(finished, 0, now.extra_steps_left - 1)
    return _Iterate(
        point=jax.tree.map(lambda a, b: jnp.where(solved, a, b), full, point),
        sign=jnp.where(solved, jnp.sign(full.z), sign),
        centre=jax.tree.map(lambda a, b: jnp.where(solved, a, b), full, now.centre),
        damping=_next_damping(damped, now.damping, solved, stuck),
        best=best,
        extra_steps_left=jnp.where(best.error <= tol, extra_steps_left, _EXTRA_STEPS),
    )


def _search(damped: _Subproblem, now: _Iterate, full: _Point) -> tuple[Array, Array]:
    """How far to go toward the Newton point, and whether that is too little progress."""
    # The first step only turns the starting support into a dual point, so it is taken whole.
    before = jnp.where(now.best.n_iter == 0, jnp.inf, damped.dual(now.point))
    ceiling = before * (1 + _DUAL_ROUNDING * epsilon(before))

    def attempt(length: Array) -> tuple[Array, Array]:
        value = damped.dual(now.point.toward(full, length))
        return ~(value > ceiling), value

    length, after = backtrack(attempt, before, before.dtype)
    # Steps whose gain is lost in rounding can go round in a cycle.
    return length, (length < _SHORT_STEP) | (after >= before)


def _next_damping(damped: _Subproblem, damping: Array, solved: Array, stuck: Array) -> Array:
    """Less after a subproblem is solved; when stuck, more than the ridge that was in force."""
    in_force = (damped.ridge / damped.problem.norms**2).min()
    more = jnp.maximum(jnp.minimum(_DAMPING_FACTOR * in_force, _MAX_DAMPING), damping)
    less = jnp.maximum(damping / _DAMPING_FACTOR, epsilon(damping) ** _LEAST_DAMPING_POWER)
    return jnp.where(solved, less, jnp.where(stuck, more, damping))


def _keep_better(best: Solution, coef: Array, error: Array) -> Solution:
    """Count a step. The first replaces the start, as only a Newton point is exact on a support."""
    improved = (error < best.error) | (best.n_iter == 0)
    return Solution(
        coef=jnp.where(improved, coef, best.coef),
        error=jnp.where(improved, error, best.error),
        n_iter=best.n_iter + 1,
    )
