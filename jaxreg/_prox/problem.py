"""The problem that the solver takes, in the layout of lanes.py."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxreg._core.linalg import epsilon
from jaxreg._core.results import result, static
from jaxreg._families.curvature import Curvature
from jaxreg._families.family import Family
from jaxreg._prox.designs import Dense, Design, Narrowed, narrowed
from jaxreg._prox.lanes import lane_sum
from jaxreg._prox.penalties import Penalty

# e to this power is finite in float32.
_LARGEST_EXPONENT = 80
# A sum is off by about this many rounding units of its terms' total size.
_SUM_ROUNDING = 2


class Point(NamedTuple):
    """Coefficients, with their η and the loss's gradient."""

    coef: Array
    eta: Array
    gradient: Array


@result
class Problem:
    """A mean loss plus a penalty, on columns of about unit size. It is finite whatever came in.

    Attributes:
        response: What the family makes of y and of the row weights, which sum to one.
        penalty: The penalty when both of its parts have strength 1.
        l1_ratio: The part of λ that is the strength of the L1 part.
        is_used: Which columns vary and are allowed, shape (p, 1, 1).
        centres: The size of what was subtracted from each column, shape (p, 1, 1).
        gradient_unit: What turns a column's gradient into the units of λ, shape (p, 1, 1).
        start: A first guess at the intercept, shape (1, K, 1).
        working_size: How many columns the solver works on at a time.
    """

    design: Design
    family: Family
    response: Any
    offset: Array | None
    penalty: Penalty
    l1_ratio: Array
    is_used: Array
    centres: Array
    gradient_unit: Array
    start: Array
    working_size: int = static()

    @property
    def weights(self) -> Array:
        """The row weights, shape (n, 1, 1)."""
        return self.response.weights

    def predictor(self, coef: Array, design: Design | None = None) -> Array:
        """η, given the coefficients, and perhaps a cheaper design that is right for them."""
        eta = (design or self.design).times(coef)
        eta = eta if self.offset is None else eta + self.offset
        if self.family.is_quadratic:
            return eta
        # A deleted row must not overflow: zero times infinity is NaN.
        return jnp.where((self.weights > 0) | (eta < _LARGEST_EXPONENT), eta, 0)

    def at(self, coef: Array) -> Point:
        """Evaluate some coefficients afresh from the data."""
        eta = self.predictor(coef, self.design.only(coef))
        return Point(coef, eta, self.design.transposed_times(self.slope(eta)))

    def design_on(self, free: Array) -> Design | Narrowed:
        """A design for many products in the `free` entries, which may repay copying columns."""
        size = 2 * self.working_size  # The lanes' supports differ.
        if isinstance(self.design, Dense) and 2 * size <= len(free):
            return narrowed(self.design, free, size)
        return self.design.only(free)

    def first_coef(self) -> Array:
        """The first guess at the null model, shape (p, K, 1)."""
        return jnp.pad(self.start, ((0, len(self.is_used) - 1), (0, 0), (0, 0)))

    def half_deviance(self, eta: Array) -> Array:
        """Half the mean deviance in each lane."""
        return lane_sum(self.family.half_deviance(eta, self.response))

    def slope(self, eta: Array) -> Array:
        """The derivative of the mean loss in η."""
        return self.family.slope(eta, self.response)

    def curvature(self, eta: Array) -> Curvature:
        """Its second derivative."""
        return self.family.curvature(eta, self.response)

    def gradient(self, coef: Array) -> Array:
        """The derivative of the mean loss in the coefficients."""
        return self.design.transposed_times(self.slope(self.predictor(coef)))

    def typical_noise(self, eta: Array) -> Array:
        """The rounding error in the gradient of an ordinary column, in each lane."""
        return _SUM_ROUNDING * epsilon(eta) * lane_sum(jnp.abs(self.slope(eta)))

    def noise(self, eta: Array) -> Array:
        """That of each column. It is far less for one whose size comes from a well-fitted row."""
        sizes = self.design.size_by_column(self.slope(eta), 1)
        return _SUM_ROUNDING * epsilon(eta) * sizes.sum(axis=1, keepdims=True)

    def most_rise(self, eta: Array, move: Array, rate_at_end: Array) -> Array:
        """A bound on how much the loss changes when η moves, given its derivative at the end.

        The loss is convex, so over each half of the move its slope is largest at that half's end.
        Slopes resolve far smaller gains than a difference of two values of the loss would.
        """
        return (lane_sum(self.slope(eta + move / 2) * move) + rate_at_end) / 2

    def penalty_at(self, lams: Array) -> Penalty:
        """The penalty of each lane, for λ of shape (1, 1, lanes)."""
        return self.penalty.scaled(lams * self.l1_ratio, lams * (1 - self.l1_ratio))
