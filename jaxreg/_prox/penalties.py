"""The penalty Σ_g l1_g‖β_g‖ + ½ Σ_j l2_j β_j², within bounds, in the layout of lanes.py."""

from dataclasses import replace

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg._core.linalg import nonzero_or_one
from jaxreg._core.results import result
from jaxreg._prox.lanes import lane_sum, pick


@result
class Penalty:
    """Each array has one entry for each column, on its first axis.

    Attributes:
        l1: The weight of the norm of the column's group, shape (p, 1, lanes).
        l2: The ridge weight, if there is one. Like `l1`, it is equal within a group.
        groups: Each column's group, a number below p. A group spans all the responses. Without
            groups, each column is one.
        bounds: Lower and upper bounds, which contain 0. In a group of several coefficients they
            are 0 or infinite, since only then does the proximal map have a closed form.
    """

    l1: Array
    l2: Array | None
    groups: Array | None
    bounds: tuple[Array, Array] | None

    def scaled(self, l1_strength: Array, l2_strength: Array) -> "Penalty":
        """The penalty of each lane, given a multiplier of shape (1, 1, lanes) for each part."""
        l2 = None if self.l2 is None else self.l2 * l2_strength
        return replace(self, l1=self.l1 * l1_strength, l2=l2)

    def take(self, ids: Array) -> "Penalty":
        """The penalty on some columns, which must make up whole groups."""
        part = jax.tree.map(lambda array: pick(array, ids), self)
        if self.groups is None:
            return part
        # A group is renumbered by the place of one of its columns.
        places = jnp.arange(len(ids), dtype=jnp.int32)
        groups = self.groups.at[ids].get(mode="fill", fill_value=len(self.groups))
        numbers = jnp.zeros_like(self.groups).at[groups].max(places, mode="drop")
        return replace(
            part, groups=jnp.where(ids < len(self.groups), pick(numbers, groups), places)
        )

    @property
    def group_sizes(self) -> Array:
        """For each column, the number of columns in its group."""
        return self.group_sum(jnp.ones_like(self.l1[..., :1]))

    def group_sum(self, array: Array) -> Array:
        """For each column, the sum over its group."""
        total = array.sum(axis=1, keepdims=True)
        if self.groups is None:
            return total
        sums = jax.ops.segment_sum(total, self.groups, len(self.groups), mode="promise_in_bounds")
        return sums.at[self.groups].get(mode="promise_in_bounds", wrap_negative_indices=False)

    def norm(self, array: Array) -> Array:
        """For each column, the norm over its group. Its slope at zero is finite."""
        if self.is_entrywise(array):
            return jnp.abs(array)
        squares = self.group_sum(array * array)
        return jnp.where(squares == 0, 0, jnp.sqrt(nonzero_or_one(squares)))

    def is_entrywise(self, coef: Array) -> bool:
        """Whether every group is one coefficient."""
        return self.groups is None and coef.shape[1] == 1

    def clip(self, coef: Array) -> Array:
        """The nearest coefficients within the bounds."""
        return coef if self.bounds is None else jnp.clip(coef, *self.bounds)

    def terms(self, coef: Array) -> Array:
        """Each column's part of the penalty."""
        parts = coef * (self._l1_gradient(coef) + self._l2_gradient(coef) / 2)
        return parts.sum(axis=1, keepdims=True)

    def value(self, coef: Array) -> Array:
        """The penalty in each lane."""
        return lane_sum(self.terms(coef))

    def change(self, coef: Array, move: Array) -> Array:
        """Terms that add up to the change in the penalty, accurate however short the move."""
        of_squares = move * (2 * coef + move)
        norms = self.norm(coef) + self.norm(coef + move)
        of_l1 = jnp.where(norms > 0, self.l1 * (of_squares / norms), 0)
        return of_l1 if self.l2 is None else of_l1 + self.l2 * of_squares / 2

    def gradient(self, coef: Array) -> Array:
        """The gradient, taken as zero in a group that is zero."""
        return self._l1_gradient(coef) + self._l2_gradient(coef)

    def curvature(self, coef: Array) -> Array | float:
        """The Hessian's diagonal, averaged over responses so that it treats classes alike."""
        of_ridge = 0.0 if self.l2 is None else self.l2
        if self.is_entrywise(coef):
            return of_ridge
        norm = self.norm(coef)
        # A group's norm curves across its direction, and not along it.
        across = jnp.maximum(1 - ((coef / norm) ** 2).mean(axis=1, keepdims=True), 0)
        return of_ridge + jnp.where(norm > 0, self.l1 / norm * across, 0)

    def prox(self, point: Array, step: Array) -> Array:
        """The proximal map, for a step length that is equal within each group."""
        if self.bounds is not None:
            lower, upper = self.bounds
            point = jnp.where((point < 0) & (lower == 0) | (point > 0) & (upper == 0), 0, point)
        norm, threshold = self.norm(point), step * self.l1
        if self.is_entrywise(point):
            shrunk = point - jnp.clip(point, -threshold, threshold)
        else:
            shrunk = jnp.where(norm > threshold, point * (1 - threshold / norm), 0)
        return self.clip(shrunk if self.l2 is None else shrunk / (1 + step * self.l2))

    def feasible_part(self, gradient: Array, coef: Array) -> Array:
        """A gradient without the entries that only press `coef` against a bound."""
        if self.bounds is None:
            return gradient
        lower, upper = self.bounds
        blocked = (coef <= lower) & (gradient > 0) | (coef >= upper) & (gradient < 0)
        return jnp.where(blocked, 0, gradient)

    def violation(self, loss_gradient: Array, coef: Array) -> Array:
        """How far each group is from optimal; negative for a zero group with room to spare."""
        total = self.feasible_part(loss_gradient + self.gradient(coef), coef)
        return self.norm(total) - jnp.where(self.norm(coef) > 0, 0, self.l1)

    def excess(self, loss_gradient: Array, margin: Array) -> Array:
        """By how much each group's gradient, plus a `margin`, passes the threshold, if it does."""
        pull = self.norm(self.feasible_part(loss_gradient, jnp.zeros_like(loss_gradient)))
        is_blocked = (pull == 0) & (self.norm(loss_gradient) > margin)
        return jnp.maximum(jnp.where(is_blocked, 0, pull + margin) - self.l1, 0)

    def fenchel_gap(self, coef: Array, loss_gradient: Array, margin: Array) -> Array:
        """For each column, how far the penalty plus a linear loss is above its least value."""
        excess, ridge = self.excess(loss_gradient, margin), 0.0 if self.l2 is None else self.l2
        reach = excess / ridge
        if self.bounds is not None and coef.shape[1] == 1:
            bound = jnp.abs(jnp.where(loss_gradient > 0, *self.bounds))
            reach = jnp.minimum(reach, jnp.where(bound > 0, bound, jnp.inf))
        conjugate = jnp.where(jnp.isinf(reach), jnp.inf, reach * (excess - ridge * reach / 2))
        linear = (loss_gradient * coef).sum(axis=1, keepdims=True)
        of_group = jnp.where(excess > 0, conjugate, 0) + margin * self.norm(coef)
        return self.terms(coef) + linear + of_group / self.group_sizes

    def is_free(self, coef: Array) -> Array:
        """Which coefficients the penalty is smooth in: those at neither a kink nor a bound."""
        free = jnp.broadcast_to((self.norm(coef) > 0) | (self.l1 == 0), coef.shape)
        if self.bounds is None:
            return free
        lower, upper = self.bounds
        return free & (coef > lower) & (coef < upper)

    def is_unpenalised(self) -> Array:
        """Which columns neither part of the penalty acts on."""
        return self.l1 == 0 if self.l2 is None else (self.l1 == 0) & (self.l2 == 0)

    def _l1_gradient(self, coef: Array) -> Array:
        norm = self.norm(coef)
        unit = jnp.sign(coef) if self.is_entrywise(coef) else coef / nonzero_or_one(norm)
        return jnp.where(norm > 0, self.l1, 0) * unit

    def _l2_gradient(self, coef: Array) -> Array | float:
        return 0.0 if self.l2 is None else self.l2 * coef
