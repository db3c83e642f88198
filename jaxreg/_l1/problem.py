"""The problem that every lasso solver takes, its optimality conditions, and a solution."""

import jax.numpy as jnp
from jax import Array

from jaxreg._core.linalg import l1_violation, nonzero_or_one
from jaxreg._core.reductions import peak
from jaxreg._core.results import result
from jaxreg._data.gram import Quadratic

MAX_NEWTON_STEPS = 300


@result
class LassoProblem:
    """Minimise ½βᵀGβ − cᵀβ + l1·Σ vⱼ|βⱼ| + ½·l2·Σ uⱼβⱼ², for penalties l1 and l2 given later.

    Attributes:
        quadratic: G.
        target: c.
        l1_weights: v, finite; 0 frees a variable.
        l2_weights: u.
        allowed: Which variables may be non-zero.
        norms: √Gⱼⱼ, or 1 where that is zero: the unit in which variable j is judged.
    """

    quadratic: Quadratic
    target: Array
    l1_weights: Array
    l2_weights: Array
    allowed: Array
    norms: Array

    @property
    def target_size(self) -> Array:
        """The largest gradient at β = 0 for columns of unit size; 1 if that is zero."""
        return nonzero_or_one(peak(jnp.where(self.allowed, jnp.abs(self.target) / self.norms, 0)))

    @property
    def gradient_unit(self) -> Array:
        """Each variable's gradient if it were as correlated with the target as the best one."""
        return self.target_size * self.norms

    def negative_gradient(self, coef: Array, l2: Array) -> Array:
        """Minus the gradient of the smooth part: c − Gβ − l2·u·β."""
        return self.target - self.quadratic.times(coef) - l2 * self.l2_weights * coef

    def error(self, coef: Array, l1: Array, l2: Array) -> Array:
        """The worst violation of the optimality conditions, free of every column's units."""
        return self.error_given(self.negative_gradient(coef, l2), coef, l1)

    def error_given(self, negative_gradient: Array, coef: Array, l1: Array) -> Array:
        """`error`, where the negative gradient is already known."""
        violation = l1_violation(negative_gradient, coef, l1 * self.l1_weights)
        return self.worst(violation / self.gradient_unit)

    def worst(self, errors: Array) -> Array:
        """The largest of the allowed variables' errors. NaN counts as ∞."""
        return peak(jnp.where(self.allowed, errors, 0))


@result
class Solution:
    """Coefficients, their optimality error, and the iterations used."""

    coef: Array
    error: Array
    n_iter: Array


def make_problem(
    quadratic: Quadratic,
    target: Array,
    penalty_weights: Array | None = None,
    norms: Array | None = None,
) -> LassoProblem:
    """A problem whose penalty weights may be infinite. Missing weights are ones."""
    ones = jnp.ones_like(target)
    weights = ones if penalty_weights is None else penalty_weights
    allowed = jnp.isfinite(weights) & (weights >= 0)
    return LassoProblem(
        quadratic=quadratic,
        target=target,
        l1_weights=jnp.where(allowed, weights, 1),
        l2_weights=ones,
        allowed=allowed,
        norms=column_norms(quadratic) if norms is None else norms,
    )


def column_norms(quadratic: Quadratic) -> Array:
    """√Gⱼⱼ, or 1 where that is not positive."""
    diagonal = quadratic.diagonal()
    return jnp.sqrt(jnp.where(diagonal > 0, diagonal, 1))


def most_knots(n_active: int) -> int:
    """Room for each variable to enter and leave five times. A longer path is going in circles."""
    return 10 * n_active + 100


def default_max_iter(n_active: int) -> int:
    """Room for a whole path, and for Newton steps after it."""
    return most_knots(n_active) + MAX_NEWTON_STEPS
