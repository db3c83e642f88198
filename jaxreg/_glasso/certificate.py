"""The optimality error of a precision matrix, computed from that matrix alone.

Let V be the point of the box nearest to Θ⁻¹ among those that lie on the face sign Θᵢⱼ wherever
Θᵢⱼ ≠ 0. Then E = V − Θ⁻¹ holds the violations of the optimality conditions. Small violations are
not enough: they also vanish as Θ runs off to infinity, and mean little when Θ is large.

The duality gap between Θ and V is Σ μ − log(1 + μ), over the eigenvalues μ of EΘ, which are real.
With r² = Σ μ² = tr(EΘEΘ) below 1, V is positive definite and the gap is at most r²/(2(1 − r)).
Unlike a difference of two objectives, this bound does not cancel in float32.
"""

import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.linalg import epsilon
from jaxreg._glasso.problem import (
    Estimate,
    GraphProblem,
    face,
    identity_like,
    into_box,
    inverse_and_log_det,
    times_transpose,
)


def certify(problem: GraphProblem, precision: Array) -> tuple[Estimate, Array]:
    """The estimate that a symmetric Θ gives, and log det Θ.

    The error is the largest of the worst violation, the duality gap over p, and |tr EΘ|/p, which is
    the relative error in the scale of Θ. It is infinite unless Θ is positive definite.
    """
    p, penalty = len(precision), problem.penalty
    cov, log_det = inverse_and_log_det(precision)
    offset = cov - problem.corr
    on_face = face(precision, penalty)
    violations = jnp.where(precision == 0, into_box(offset, penalty), on_face) - offset
    # A maximum may skip NaN, but the sums below carry it into the error.
    worst, scale_error = jnp.abs(violations).max(), jnp.vdot(violations, precision)
    # Rounding moves each entry of C and of Θ⁻¹ by about ε, and so r by about ε tr Θ.
    rounding = 2 * epsilon(precision) * jnp.diagonal(precision).sum()
    # r ≤ ‖E‖‖Θ‖ spares a product whenever that bound already leaves the gap below the violation.
    bound = jnp.vdot(violations, violations) * jnp.vdot(precision, precision)
    suffices = ~(_gap_per_variable(jnp.sqrt(bound) + rounding, p) > worst)
    r = jnp.sqrt(lax.cond(suffices, lambda: bound, lambda: _r_squared(violations, precision)))
    error = jnp.maximum(worst, jnp.abs(scale_error) / p)
    error = jnp.maximum(error, _gap_per_variable(r + rounding, p))
    return Estimate(precision, cov, jnp.where(jnp.isnan(error), jnp.inf, error)), log_det


def diagonal_estimate(problem: GraphProblem) -> Estimate:
    """The best diagonal Θ. No violation there exceeds `worst`, so that r ≤ p · `worst`."""
    identity, p, worst = identity_like(problem.corr), len(problem.corr), problem.diagonal_violation
    error = jnp.maximum(worst, _gap_per_variable(p * worst, p))
    return Estimate(identity, identity, error)


def better_of(old: Estimate, new: Estimate) -> Estimate:
    """The estimate with the smaller error."""
    return lax.cond(new.error < old.error, lambda: new, lambda: old)


def _r_squared(violations: Array, precision: Array) -> Array:
    """tr(EΘEΘ), with an allowance for its cancellation."""
    product = times_transpose(violations, precision)
    trace, squares = jnp.vdot(product, product.T), jnp.vdot(product, product)
    return jnp.abs(trace) + len(product) * epsilon(product) * squares


def _gap_per_variable(r: Array, p: int) -> Array:
    """The bound on the gap, over p. Near and past r = 1 there is none, and r itself stands in."""
    return r * r / jnp.maximum(r, 2 * p * (1 - r))
