"""Bound the distance from an answer's objective to the optimum's: the gap.

A small gradient does not do that. Along a direction in which G is nearly flat, or beside a column
that dwarfs the others, it leaves room for a much better fit. Let eⱼ bound variable j's violation of
the optimality conditions, rounding included, and let tⱼ be its L1 penalty. Two arguments bound what
such violations can cost, and each variable takes the better.

- Curvature. Where the smooth part's eigenvalues are at least μ, they cost at most Σ eⱼ²/2μ.
- Duality. With ρ = max eⱼ/tⱼ, the residual over 1 + ρ is a feasible dual point, and its duality gap
  is at most ρ²·loss + 2ρ·penalty. This needs no curvature, but says nothing of a free variable.

There are three certificates, by how much is known of the problem: `ByConditions`, `ByGram` and
`ByRows`. The problem must be scaled so that its response is of order 1, or these squares could
overflow.

Source: Boyd and Vandenberghe (2004), "Convex Optimization", sections 5.5.1 and 9.1.2.
"""

from dataclasses import replace
from typing import NamedTuple, Self

import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.accuracy import GAP_PER_ERROR, NEAR_ZERO
from jaxreg._core.linalg import epsilon, l1_violation, nonzero_or_one
from jaxreg._core.results import result
from jaxreg._core.sums import row_product, total
from jaxreg._data.gram import Quadratic, Rows
from jaxreg._l1.problem import LassoProblem

# The least eigenvalue of the correlation matrix that a float32 fit tests for. Most tall tables
# pass, and it is large enough that gradients rounded to float32 then certify a path.
TESTED_CURVATURE = 3e-3
# Float64 takes this curvature for granted. In effect, columns that are dependent to nine digits
# count as exactly dependent, so that a duplicate column or a full set of dummies is no failure.
ASSUMED_CURVATURE = 1e-12
# A sum of products is off by about this many rounding units of its terms' total size.
_ROUNDING_UNITS = 2


class Evaluation(NamedTuple):
    """A point, with its penalties, and the objective and its gradient there.

    Attributes:
        l2: None for the lasso.
        gradient: The negative gradient of the smooth part.
        noise: How far rounding may have moved the gradient of a column of unit size.
        loss: The smooth part, ridge included. Without a response it lacks its constant.
        penalty: The L1 part.
        size: Σ √Gⱼⱼ·|βⱼ|, plus the size of the response: it bounds the terms of a residual.
    """

    coef: Array
    l1: Array
    l2: Array | None
    gradient: Array
    noise: Array
    loss: Array
    penalty: Array
    size: Array


class NewtonStep(NamedTuple):
    """What a Newton step on the support tells of the point that it starts from.

    Attributes:
        at_end: The evaluation at β, but with the gradient at β + δ and that gradient's noise.
        gain: The slope along δ. It is about twice the fall of the objective.
        curvature: For each variable, a lower bound that holds on the support, and 0 off it.
    """

    at_end: Evaluation
    gain: Array
    curvature: Array


@result
class ByConditions:
    """The weakest certificate: the violation of the optimality conditions, and no gap."""

    def evaluate(
        self, problem: LassoProblem, coef: Array, l1: Array, l2: Array | None
    ) -> Evaluation:
        """Evaluate from G."""
        gradient = (
            problem.target - problem.quadratic.times(coef) - _ridge_gradient(problem, coef, l2)
        )
        loss = -((problem.target + gradient) * coef).sum() / 2
        norm, size = _norm_and_size(problem, coef)
        return Evaluation(coef, l1, l2, gradient, _rounding(coef) * size, loss, l1 * norm, size)

    def first_error(self, problem: LassoProblem, at: Evaluation) -> Array:
        """The error of a first answer, which costs no factorisation."""
        return problem.error_given(at.gradient, at.coef, at.l1)

    def error(
        self, problem: LassoProblem, at: Evaluation, step: NewtonStep, bound: Array | None
    ) -> Array:
        """The sharper error that a Newton step allows, in the constrained form if given a bound."""
        return problem.error_given(at.gradient, at.coef, step.at_end.l1)

    def is_lost(self, objective: Array, at: Evaluation) -> Array:
        """Whether the point is NaN or clearly worse than β = 0, which is then the better start."""
        return ~(objective <= at.noise * at.size)

    def for_first_answers(self, problem: LassoProblem) -> Self:
        """The certificate without what only refining needs."""
        return self


@result
class ByGram(ByConditions):
    """The gap, where only G and c are known.

    Attributes:
        curvature: A lower bound on the eigenvalues of G scaled to a unit diagonal; it may be 0.
    """

    curvature: Array

    def evaluate(
        self, problem: LassoProblem, coef: Array, l1: Array, l2: Array | None
    ) -> Evaluation:
        at = super().evaluate(problem, coef, l1, l2)
        if not is_single(coef):
            return at
        # A G that the user gave is exact, so only the terms of this one product are rounded.
        terms = jnp.abs(problem.quadratic.matrix) @ jnp.abs(coef) + jnp.abs(problem.target)
        return at._replace(noise=_rounding(coef) * problem.worst(terms / problem.norms))

    def first_error(self, problem: LassoProblem, at: Evaluation) -> Array:
        """It makes no allowance for an optimum near zero, so that such an answer is refined."""
        gaps = self._gaps(problem, at, self.curvature, None) + self._rounding_gap(at)
        return _error_of(problem, at, gaps, self._objective(at, None), None)

    def error(
        self, problem: LassoProblem, at: Evaluation, step: NewtonStep, bound: Array | None
    ) -> Array:
        gaps = step.gain + self._gaps(
            problem, step.at_end, jnp.maximum(self.curvature, step.curvature), bound
        )
        gaps, objective = self._near_zero(at, gaps, self._objective(at, bound))
        return _error_of(problem, at._replace(l1=step.at_end.l1), gaps, objective, bound)

    def _gaps(
        self, problem: LassoProblem, at: Evaluation, curvature: Array, bound: Array | None
    ) -> Array:
        """One number for each variable, the largest of which bounds the gap.

        The gap is at most C + D, for the variables that take each of the two arguments, and so at
        most max(4C, 4D/3). That needs only one reduction, and favours D, which has less to spare.
        """
        threshold, noise = at.l1 * problem.l1_weights, at.noise * problem.norms
        outside = jnp.maximum(jnp.abs(at.gradient) + noise - threshold, 0)
        on_support = jnp.abs(at.gradient - threshold * jnp.sign(at.coef)) + noise
        violation = jnp.where(at.coef == 0, outside, on_support)
        curvature *= problem.norms**2
        curvature += 0 if at.l2 is None else at.l2 * problem.l2_weights
        by_curvature = violation**2 * (len(at.coef) / 2 / curvature)
        if bound is None:
            ratio = violation / threshold
            by_duality = ratio * (ratio * self._loss(at) + 2 * at.penalty)
        else:
            # Neither this answer nor the best one has a weighted norm above the bound.
            by_duality = 2 * bound * violation / problem.l1_weights
        return jnp.where(violation == 0, 0, jnp.fmin(4 * by_curvature, 4 / 3 * by_duality))

    def _objective(self, at: Evaluation, bound: Array | None) -> Array:
        """What the gap is a fraction of.

        Without its constant the objective starts at 0. The best single variable can lower it by ½.
        """
        return jnp.maximum(jnp.abs(at.loss if bound is not None else at.loss + at.penalty), 0.5)

    def _loss(self, at: Evaluation) -> Array:
        return self._objective(at, None)

    def _rounding_gap(self, at: Evaluation) -> Array | float:
        return 0.0

    def _near_zero(self, at: Evaluation, gaps: Array, objective: Array) -> tuple[Array, Array]:
        return gaps, objective


@result
class Table:
    """Rows whose columns, over `norms`, make G, with their weights and the centred response."""

    X: Array
    share: Array
    norms: Array
    response: Array


@result
class ByRows(ByGram):
    """The gap of a regression, whose loss is known in full.

    Attributes:
        table: The data; None where G is enough.
        null_loss: The loss of the null model.
        x_mean: The size of each column's mean, which sets the rounding of the intercept.
        y_mean: Likewise for the response.
    """

    table: Table | None
    null_loss: Array
    x_mean: Array
    y_mean: Array

    def evaluate(
        self, problem: LassoProblem, coef: Array, l1: Array, l2: Array | None
    ) -> Evaluation:
        """From the residual if the rows are at hand, since rounding is then relative to it.

        From G it is relative to the fitted values, which can be thousands of times larger.
        """
        if self.table is None:
            at = ByConditions.evaluate(self, problem, coef, l1, l2)
            # This difference cancels for a close fit, so take the least that it can stand for.
            return at._replace(loss=jnp.maximum(self.null_loss + at.loss - at.noise * at.size, 0))
        table, ridge = self.table, _ridge_gradient(problem, coef, l2)
        residual = table.response - table.X @ (coef / table.norms)
        gradient = row_product(table.share * residual, table.X) / table.norms - ridge
        squares = total(table.share * residual * residual)
        loss = (squares if l2 is None else squares + total(ridge * coef)) / 2
        norm, size = _norm_and_size(problem, coef)
        noise = _rounding(coef) * jnp.sqrt(squares)
        return Evaluation(coef, l1, l2, gradient, noise, loss, l1 * norm, size)

    def is_lost(self, objective: Array, at: Evaluation) -> Array:
        return ~(objective <= 2 * self.null_loss)

    def for_first_answers(self, problem: LassoProblem) -> Self:
        return self if isinstance(problem.quadratic, Rows) else replace(self, table=None)

    def _objective(self, at: Evaluation, bound: Array | None) -> Array:
        return at.loss if bound is not None else at.loss + at.penalty

    def _loss(self, at: Evaluation) -> Array:
        return at.loss

    def _rounding_gap(self, at: Evaluation) -> Array | float:
        """What rounding the residual and the intercept, in proportion to their terms, can cost."""
        if not is_single(at.coef):
            return 0.0
        terms = at.size + self.y_mean + self.x_mean @ jnp.abs(at.coef)
        # A constant response is its own intercept, with nothing rounded.
        return jnp.where(self.null_loss == 0, 0, (_rounding(at.coef) * terms) ** 2 / 2)

    def _near_zero(self, at: Evaluation, gaps: Array, objective: Array) -> tuple[Array, Array]:
        """No objective is below zero, and one near it is measured against the null model's."""
        gaps = jnp.fmin(gaps, objective) + self._rounding_gap(at)
        return gaps, jnp.maximum(objective, NEAR_ZERO * self.null_loss)


Certificate = ByConditions | ByGram | ByRows


def is_single(x: Array) -> bool:
    """Whether an array is in float32."""
    return x.dtype == jnp.float32


def known_curvature(quadratic: Quadratic, could_have_full_rank: bool = True) -> Array:
    """A lower bound on the eigenvalues of G at a unit diagonal."""
    dtype = quadratic.matrix.dtype
    if not is_single(quadratic.matrix):
        return jnp.asarray(ASSUMED_CURVATURE, dtype)
    if isinstance(quadratic, Rows) or not could_have_full_rank:
        return jnp.zeros((), dtype)
    passes = lax.stop_gradient(quadratic).eigenvalues_exceed(TESTED_CURVATURE)
    return passes.astype(dtype) * TESTED_CURVATURE


def _rounding(x: Array) -> float:
    return _ROUNDING_UNITS * epsilon(x)


def _ridge_gradient(problem: LassoProblem, coef: Array, l2: Array | None) -> Array:
    return jnp.zeros_like(coef) if l2 is None else l2 * problem.l2_weights * coef


def _norm_and_size(problem: LassoProblem, coef: Array) -> tuple[Array, Array]:
    norm, size = jnp.stack([problem.l1_weights, problem.norms]) @ jnp.abs(coef)
    return norm, size + problem.target_size


def _error_of(
    problem: LassoProblem, at: Evaluation, gaps: Array, objective: Array, bound: Array | None
) -> Array:
    """The largest of the relative gap and the violations of the optimality conditions."""
    coef, l1 = at.coef, at.l1
    violation = l1_violation(at.gradient, coef, l1 * problem.l1_weights) / problem.gradient_unit
    if bound is not None:
        excess = jnp.abs(coef) @ problem.l1_weights - bound
        gaps += jnp.where(l1 > 0, l1 * jnp.abs(excess), 0)
        excess /= nonzero_or_one(bound)
        violation = jnp.maximum(violation, jnp.where(l1 > 0, jnp.abs(excess), excess))
    relative = jnp.where(gaps == 0, 0, gaps / (GAP_PER_ERROR * objective))
    return problem.worst(jnp.maximum(violation, relative))
