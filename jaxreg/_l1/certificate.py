"""Bound the distance from an answer's objective to the optimum's: the gap.

A small gradient does not do that. Along a direction in which G is nearly flat, or beside a column
that dwarfs the others, it leaves room for a much better fit. Let eⱼ bound variable j's violation of
the optimality conditions, rounding included, and let tⱼ be its L1 penalty. Two arguments bound what
such violations can cost, and each variable takes the better.

- Curvature. Where the smooth part's eigenvalues are at least μ, they cost at most Σ eⱼ²/2μ.
- Duality. With ρ = max eⱼ/tⱼ, the residual over 1 + ρ is a feasible dual point, and its duality gap
  is at most ρ²·loss + 2ρ·penalty. This needs no curvature, but says nothing of a free variable.

The problem must be scaled so that its response is of order 1, or these squares could overflow.

Source: Boyd and Vandenberghe (2004), "Convex Optimization", sections 5.5.1 and 9.1.2.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.linalg import epsilon, l1_violation, nonzero_or_one
from jaxreg._core.reductions import total
from jaxreg._core.results import result
from jaxreg._data.gram import Quadratic, Rows
from jaxreg._l1.problem import LassoProblem

# The error is at least the relative gap over this. At float32's default tol of 1e-4, the objective
# is then within 0.1% of the optimum with a margin.
GAP_PER_ERROR = 8
# An optimum below this fraction of the null model's loss is near zero, and the gap is measured
# against that fraction: 1e-6 of the null model's loss at float32's default tol.
NEAR_ZERO = 1e-3
# The least eigenvalue of the correlation matrix that a float32 fit tests for. Most tall tables
# pass, and it is large enough that gradients rounded to float32 then certify a path.
TESTED_CURVATURE = 3e-3
# Float64 takes this curvature for granted. In effect, columns that are dependent to nine digits
# count as exactly dependent, so that a duplicate column or a full set of dummies is no failure.
ASSUMED_CURVATURE = 1e-12
# A sum of products is off by about this many rounding units of its terms' total size.
_ROUNDING_UNITS = 2


@result
class Yardstick:
    """What the gap is measured by, beyond the problem itself.

    Attributes:
        curvature: A lower bound on the eigenvalues of G scaled to a unit diagonal; it may be 0.
        response: The centred y; None if only G and c are known, as are all the rest.
        null_loss: The loss of the null model.
        x_mean: The size of each column's mean, which sets the rounding of the intercept.
        y_mean: Likewise for the response.
    """

    curvature: Array
    response: Array | None = None
    null_loss: Array | None = None
    x_mean: Array | None = None
    y_mean: Array | None = None


@result
class Table:
    """The rows behind a G that is held whole: its columns are those of `X` over `norms`."""

    X: Array
    share: Array
    norms: Array


class Evaluation(NamedTuple):
    """The objective and its gradient at a point.

    Attributes:
        gradient: The negative gradient of the smooth part.
        noise: How far rounding may have moved the gradient of a column of unit size.
        loss: The smooth part, ridge included. Without a response it lacks its constant.
        penalty: The L1 part.
        size: Σ √Gⱼⱼ·|βⱼ|, plus the size of the response: it bounds the terms of a residual.
    """

    gradient: Array
    noise: Array
    loss: Array
    penalty: Array
    size: Array


def is_single(x: Array) -> bool:
    """Whether an array is in float32."""
    return x.dtype == jnp.float32


def known_curvature(quadratic: Quadratic, could_have_full_rank: bool = True) -> Array:
    """A lower bound on the eigenvalues of G at a unit diagonal, for a `Yardstick`."""
    dtype = quadratic.matrix.dtype
    if not is_single(quadratic.matrix):
        return jnp.asarray(ASSUMED_CURVATURE, dtype)
    if isinstance(quadratic, Rows) or not could_have_full_rank:
        return jnp.zeros((), dtype)
    passes = lax.stop_gradient(quadratic).eigenvalues_exceed(TESTED_CURVATURE)
    return passes.astype(dtype) * TESTED_CURVATURE


def evaluate(
    problem: LassoProblem,
    yardstick: Yardstick | None,
    table: Table | None,
    coef: Array,
    l1: Array,
    l2: Array | None,
) -> Evaluation:
    """Evaluate from the residual if the rows are at hand, and otherwise from G.

    From the residual, the gradient's rounding is relative to the residual. From G it is relative
    to the fitted values, which can be thousands of times larger.
    """
    quadratic, unit = problem.quadratic, _ROUNDING_UNITS * epsilon(coef)
    norm, size = jnp.stack([problem.l1_weights, problem.norms]) @ jnp.abs(coef)
    size += problem.target_size
    ridge = jnp.zeros_like(coef) if l2 is None else l2 * problem.l2_weights * coef
    if isinstance(quadratic, Rows):
        table = Table(X=quadratic.matrix, share=quadratic.share, norms=jnp.ones_like(coef))
    if table is not None and yardstick is not None and yardstick.response is not None:
        residual = yardstick.response - table.X @ (coef / table.norms)
        gradient = (table.share * residual) @ table.X / table.norms - ridge
        squares = total(table.share * residual * residual)
        loss = (squares if l2 is None else squares + total(ridge * coef)) / 2
        return Evaluation(gradient, unit * jnp.sqrt(squares), loss, l1 * norm, size)
    gradient = problem.target - quadratic.times(coef) - ridge
    loss = -((problem.target + gradient) * coef).sum() / 2
    terms = size
    if yardstick is not None and yardstick.null_loss is not None:
        # This difference cancels for a close fit, so take the least value that it can stand for.
        loss = jnp.maximum(yardstick.null_loss + loss - unit * size**2, 0)
    elif yardstick is not None and is_single(coef):
        # A G that the user gave is exact, so only the terms of this one product are rounded.
        by_variable = jnp.abs(quadratic.matrix) @ jnp.abs(coef) + jnp.abs(problem.target)
        terms = problem.worst(by_variable / problem.norms)
    return Evaluation(gradient, unit * terms, loss, l1 * norm, size)


def first_error(
    problem: LassoProblem,
    yardstick: Yardstick | None,
    coef: Array,
    l1: Array,
    l2: Array | None,
) -> Array:
    """The error of a first answer, which costs one product with G and no factorisation.

    It makes no allowance for an optimum near zero, so that such an answer is refined if it can be.
    With no yardstick it is the violation of the optimality conditions alone.
    """
    if yardstick is None:
        return problem.error(coef, l1, jnp.zeros_like(l1) if l2 is None else l2)
    at = evaluate(problem, yardstick, None, coef, l1, l2)
    gaps = variable_gaps(problem, yardstick, at, coef, l1, l2, yardstick.curvature, None)
    gaps += rounding_gap(yardstick, at, coef)
    return error_of(problem, at, coef, l1, gaps, objective_size(yardstick, at, None), None)


def variable_gaps(
    problem: LassoProblem,
    yardstick: Yardstick,
    at: Evaluation,
    coef: Array,
    l1: Array,
    l2: Array | None,
    curvature: Array,
    bound: Array | None,
) -> Array:
    """One number for each variable, the largest of which bounds the gap that `at.gradient` leaves.

    The gap is at most C + D, for the variables that take each of the two arguments, and so at most
    max(4C, 4D/3). That needs only one reduction, and favours D, which has less to spare.
    """
    threshold, noise = l1 * problem.l1_weights, at.noise * problem.norms
    outside = jnp.maximum(jnp.abs(at.gradient) + noise - threshold, 0)
    on_support = jnp.abs(at.gradient - threshold * jnp.sign(coef)) + noise
    violation = jnp.where(coef == 0, outside, on_support)
    curvature = curvature * problem.norms**2 + (0 if l2 is None else l2 * problem.l2_weights)
    by_curvature = violation**2 * (len(coef) / 2 / curvature)
    if bound is None:
        ratio = violation / threshold
        loss = at.loss if yardstick.response is not None else objective_size(yardstick, at, None)
        by_duality = ratio * (ratio * loss + 2 * at.penalty)
    else:
        # Neither this answer nor the best one has a weighted norm above the bound.
        by_duality = 2 * bound * violation / problem.l1_weights
    return jnp.where(violation == 0, 0, jnp.fmin(4 * by_curvature, 4 / 3 * by_duality))


def rounding_gap(yardstick: Yardstick, at: Evaluation, coef: Array) -> Array:
    """What rounding the residual and the intercept, in proportion to their terms, can cost."""
    if yardstick.x_mean is None or yardstick.y_mean is None or not is_single(coef):
        return jnp.zeros_like(at.size)
    terms = at.size + yardstick.y_mean + yardstick.x_mean @ jnp.abs(coef)
    unit = _ROUNDING_UNITS * epsilon(coef)
    # A constant response is its own intercept, with nothing rounded.
    return jnp.where(yardstick.null_loss == 0, 0, (unit * terms) ** 2 / 2)


def objective_size(yardstick: Yardstick, at: Evaluation, bound: Array | None) -> Array:
    """What the gap is a fraction of."""
    objective = at.loss if bound is not None else at.loss + at.penalty
    if yardstick.response is not None:
        return objective
    # Without its constant the objective starts at 0. The best single variable can lower it by ½.
    return jnp.maximum(jnp.abs(objective), 0.5)


def error_of(
    problem: LassoProblem,
    at: Evaluation,
    coef: Array,
    l1: Array,
    gaps: Array,
    objective: Array,
    bound: Array | None,
) -> Array:
    """The largest of the relative gap and the violations of the optimality conditions."""
    violation = l1_violation(at.gradient, coef, l1 * problem.l1_weights) / problem.gradient_unit
    if bound is not None:
        excess = jnp.abs(coef) @ problem.l1_weights - bound
        gaps += jnp.where(l1 > 0, l1 * jnp.abs(excess), 0)
        excess /= nonzero_or_one(bound)
        violation = jnp.maximum(violation, jnp.where(l1 > 0, jnp.abs(excess), excess))
    relative = jnp.where(gaps == 0, 0, gaps / (GAP_PER_ERROR * objective))
    return problem.worst(jnp.maximum(violation, relative))
