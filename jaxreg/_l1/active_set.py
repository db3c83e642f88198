"""Refine an answer that its first certificate rejects, by a primal active-set method.

Each step takes the gradient from the residual, solves for the best point with the current signs,
and goes toward it until a coefficient reaches zero. After a whole step the worst violator enters.
The objective never rises, so the method ends from any start. G only preconditions the step, so as
in iterative refinement its rounding slows the method but does not move the answer.

The step δ also gives a sharper certificate. The residual at β + δ is a dual point that meets the
optimality conditions on the support, although β + δ itself cannot be stored without rounding.

Source: Osborne, Presnell and Turlach (2000), "On the LASSO and its dual".
"""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.linalg import epsilon, nonzero_or_one
from jaxreg._data.gram import Factorisation
from jaxreg._l1.certificate import Certificate, Evaluation, NewtonStep, is_single
from jaxreg._l1.indexing import entry
from jaxreg._l1.problem import LassoProblem, Solution
from jaxreg._l1.tableau import jitter

# The method has stalled after this many steps with no new least objective. That leaves room to
# raise the damping a few times, or to pass a few coefficients that are zero but for rounding.
_PATIENCE = 8
# After a step that would not lower the objective, the damping grows by this factor.
_DAMPING_FACTOR = 10


class Refined(NamedTuple):
    """An answer with its L1 penalty, which the method finds if it is given a bound."""

    solution: Solution
    l1: Array


class _Iterate(NamedTuple):
    """The state of `refine`.

    Attributes:
        coef: The current point, which keeps within any bound.
        sign: Its signs, and the sign of a variable that is about to enter.
        l1: The current L1 penalty.
        damping: What is added to the active block, as a fraction of its diagonal.
        least: The least objective so far.
        idle_steps: The steps since it last fell.
        whole_steps: How many steps in a row have changed no sign.
        best: The last certified point, or failing that the lowest, and the steps taken.
    """

    coef: Array
    sign: Array
    l1: Array
    damping: Array
    least: Array
    idle_steps: Array
    whole_steps: Array
    best: Refined


class _Step(NamedTuple):
    """A Newton step on the support.

    Attributes:
        change: δ; zero unless it `descends`.
        gain: The slope along δ. It is about twice the fall of the objective.
        at_end: The evaluation at β, but with the gradient at β + δ, its noise, and the L1
            penalty that the step aims for.
        descends: Whether δ lowers the objective, which a spoiled factorisation prevents.
    """

    change: Array
    gain: Array
    at_end: Evaluation
    descends: Array


@dataclass(frozen=True)
class ActiveSet:
    """The problem to refine on. `l2=None` is the lasso; with a `bound`, its constrained form."""

    problem: LassoProblem
    certificate: Certificate
    l2: Array | None
    bound: Array | None
    tol: Array

    def refine(self, start: Refined, coef: Array, max_iter: Array) -> Refined:
        """Improve on `start` by steps from `coef`, until certified, stalled or out of steps."""
        coef, none = self._within_bound(coef), jnp.zeros((), jnp.int32)
        damping, least = (jnp.full((), x, coef.dtype) for x in (jitter(coef), jnp.inf))
        first = _Iterate(coef, jnp.sign(coef), start.l1, damping, least, none, none, start)

        def unfinished(now: _Iterate) -> Array:
            # A step certifies the point that it starts from, so it takes two to settle.
            settled = (now.whole_steps >= 2) & (now.best.solution.error <= self.tol)
            return ~settled & (now.idle_steps < _PATIENCE) & (now.best.solution.n_iter < max_iter)

        return lax.while_loop(unfinished, self._advance, first).best

    @property
    def _ridge(self) -> Array:
        weights = self.problem.l2_weights
        return jnp.zeros_like(weights) if self.l2 is None else self.l2 * weights

    def _within_bound(self, coef: Array) -> Array:
        if self.bound is None:
            return coef
        # A free variable takes up none of the bound, so it is not shrunk.
        weights = self.problem.l1_weights
        shrinkage = jnp.minimum(self.bound / nonzero_or_one(jnp.abs(coef) @ weights), 1)
        return jnp.where(weights > 0, shrinkage * coef, coef)

    def _advance(self, now: _Iterate) -> _Iterate:
        problem = self.problem
        at = self.certificate.evaluate(problem, now.coef, now.l1, self.l2)
        shift = self._ridge + now.damping * problem.norms**2
        block = problem.quadratic.factorise_on(now.sign != 0, shift, few=self.l2 is None)
        step = self._newton_step(now, at, block)
        coef, sign = self._move(now, step)

        objective = at.loss + (at.penalty if self.bound is None else 0)
        lost = self.certificate.is_lost(objective, at)
        error = self._error(now, at, step, block)
        fell = objective < now.least
        whole = step.descends & (sign == now.sign).all() & ~lost
        return _Iterate(
            coef=jnp.where(lost, 0, self._within_bound(coef)),
            sign=jnp.where(lost, 0, sign),
            l1=jnp.where(lost, now.l1, step.at_end.l1),
            damping=jnp.where(step.descends | lost, now.damping, _DAMPING_FACTOR * now.damping),
            least=jnp.where(fell, objective, now.least),
            idle_steps=jnp.where(fell, 0, now.idle_steps + 1),
            whole_steps=jnp.where(whole, now.whole_steps + 1, 0),
            best=self._keep_better(now, step.at_end.l1, error, fell),
        )

    def _newton_step(self, now: _Iterate, at: Evaluation, block: Factorisation) -> _Step:
        problem, l1 = self.problem, now.l1
        normal = problem.l1_weights * now.sign
        slope = jnp.where(now.sign != 0, at.gradient - l1 * normal, 0)
        change = block.solve(slope)
        if self.bound is not None:
            # Raising the penalty by 1 moves the step by −`drift`. Raise it until the step ends on
            # the bound, or lower it, though not below zero.
            drift = block.solve(normal)
            rise = jnp.fmax((normal @ (now.coef + change) - self.bound) / (normal @ drift), -l1)
            rise = jnp.where(self.bound > 0, rise, 0)  # A bound of 0 leaves nothing to move.
            change, slope, l1 = change - rise * drift, slope - rise * normal, l1 + rise
        product = problem.quadratic.times(change) + self._ridge * change
        gain, bend, length = jnp.stack([slope, product, problem.norms * jnp.sign(change)]) @ change
        descends = bend <= 2 * gain
        at_end = at._replace(
            gradient=at.gradient - jnp.where(descends, product, 0),
            noise=at.noise + jnp.where(descends, epsilon(change) * length, 0),
        )
        change, l1 = jnp.where(descends, change, 0), jnp.where(descends, l1, now.l1)
        return _Step(change, jnp.where(descends, gain, 0), at_end._replace(l1=l1), descends)

    def _move(self, now: _Iterate, step: _Step) -> tuple[Array, Array]:
        """Go to the first zero on the way and drop that variable, or go all the way and add one."""
        problem, gradient = self.problem, step.at_end.gradient
        threshold, noise = step.at_end.l1 * problem.l1_weights, step.at_end.noise * problem.norms
        # A variable whose penalty is lost in rounding may change its sign freely.
        free = (threshold <= noise) & (self.bound is None)
        crosses = (now.sign * (now.coef + step.change) < 0) & ~free
        zero_at = jnp.where(crosses, -now.coef / step.change, jnp.inf)
        length = jnp.minimum(entry(zero_at, lax.argmin(zero_at, 0, jnp.int32)), 1)
        leaves = zero_at <= length
        coef = jnp.where(leaves, 0, now.coef + length * step.change)

        excess = (jnp.abs(gradient) - threshold - noise) / problem.norms
        excess = jnp.where(problem.allowed & (now.sign == 0), excess, 0)
        worst = jnp.arange(len(coef), dtype=jnp.int32) == lax.argmax(excess, 0, jnp.int32)
        enters = worst & (excess > 0) & (length == 1) & step.descends
        sign = jnp.where(leaves, 0, jnp.where(coef == 0, now.sign, jnp.sign(coef)))
        return coef, jnp.where(enters, jnp.sign(gradient), sign)

    def _error(self, now: _Iterate, at: Evaluation, step: _Step, block: Factorisation) -> Array:
        """The error of the point that the step starts from."""
        curvature = jnp.zeros_like(now.coef)
        if is_single(now.coef):
            # Beside the damping, the block holds G's rounding, which is about as large.
            on_support = jnp.fmax(block.least_eigenvalue() - 3 * now.damping, 0)
            curvature = jnp.where(now.sign != 0, on_support, 0)
        told = NewtonStep(step.at_end, step.gain, curvature)
        return self.certificate.error(self.problem, at, told, self.bound)

    def _keep_better(self, now: _Iterate, l1: Array, error: Array, fell: Array) -> Refined:
        best = now.best.solution
        better = (error <= self.tol) | (fell & (best.error > self.tol))
        new = Refined(Solution(coef=now.coef, error=error, n_iter=best.n_iter), l1)
        kept, l1 = jax.tree.map(lambda a, b: jnp.where(better, a, b), new, now.best)
        return Refined(Solution(coef=kept.coef, error=kept.error, n_iter=best.n_iter + 1), l1)
