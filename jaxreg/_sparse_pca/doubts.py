"""How far SPCA's loadings may be from the stationary point, as angles. Components are rows here.

A short step does not show that the answer is near. If each round closes a fraction μ of the
distance, then step/μ remains, and μ falls with the penalty. In float64 the default tolerance leaves
room for that. In float32 it does not, so a fit is OK only if these estimates raise no doubt.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.accuracy import DEFAULT_TOL
from jaxreg._core.linalg import epsilon, l1_violation, nonzero_or_one
from jaxreg._data.gram import Quadratic
from jaxreg._pca.components import Decomposition, tie_ratio

# OK needs an estimated angle to the stationary point below this: 1°, in radians.
OK_DISTANCE = 0.017
# Rounding can hold the targets on a saddle that float64 would leave. A saddle is trusted only if
# rounding is this much smaller still, as it is when symmetric data start on one.
_SADDLE_MARGIN = 100.0
# A zero loading could be non-zero if its gradient is within this many errors of the penalty.
_NEAR_BOUND = 4


class Doubts(NamedTuple):
    """Why float32 may have ended somewhere else than float64 would.

    Attributes:
        slow: The objective is so flat that steps as short as rounding leave a long way to go.
        saddle: The targets are on a saddle, which they might leave.
        collinear: Rounding can move the loadings among nearly collinear variables.
        tied: The principal directions are ill-defined, and another start can reach another point.
    """

    slow: Array
    saddle: Array
    collinear: Array
    tied: Array

    def any(self) -> Array:
        """Whether there is some doubt."""
        return self.slow | self.saddle | self.collinear | self.tied


class EndPoint(NamedTuple):
    """Where the alternation ended: A, B, the error of B, and the angle that it still had to go."""

    A: Array
    B: Array
    b_error: Array
    distance: Array


def leeway(tol: Array) -> Array:
    """A `tol` above the default relaxes the limits on angles in proportion."""
    return jnp.maximum(tol / DEFAULT_TOL[0], 1)


def find_doubts(
    cov: Quadratic, parts: Decomposition, end: EndPoint, lam: Array, ridge: Array, tol: Array
) -> Doubts:
    """Three angles add up to the distance from the answer. If it is too far, blame the largest."""
    A, B = end.A, end.B
    # An error in B biases the A-step, and so moves the point at which that step vanishes.
    slowest = convergence_rates(cov.times(B), A, B, lam, parts.next_value).min()
    bias = jnp.maximum(end.b_error, epsilon(A)) / slowest
    rank = jnp.where(ridge > 0, B.shape[1], parts.rank).astype(B.dtype)
    angles = jnp.stack(
        [
            end.distance + bias,
            jnp.where(_is_saddle(B, lam, rank), (_SADDLE_MARGIN - 1) * bias, 0),
            _b_step_uncertainty(cov, A, B, lam, ridge),
        ]
    )
    is_near = angles.sum() <= OK_DISTANCE * leeway(tol)
    slow, saddle, collinear = (~is_near & (jnp.argmax(angles) == i) for i in range(3))
    nonempty = B.any(axis=1)
    tie_matters = nonempty | jnp.append(nonempty[1:], False)
    return Doubts(slow, saddle, collinear, (tie_matters & (tie_ratio(parts) > leeway(tol))).any())


def turns(step: Array, A: Array) -> Array:
    """How far a step turns each target toward each other one, and out of their span: (k, k+1)."""
    within = step @ A.T
    return jnp.column_stack([jnp.abs(within), jnp.linalg.norm(step - within @ A, axis=1)])


def convergence_rates(
    product: Array, A: Array, B: Array, lam: Array, next_variance: Array
) -> Array:
    """A guess at μ for each of the `turns`, from `product` = BS and S's (k+1)-th eigenvalue.

    Only the penalty resists a turn of two components into each other, so there μ is about their
    penalty over their variance. A turn out of their span also meets the gap in variance, as in the
    power method. An empty component, or a pair with no penalty, has nowhere to go, and gets 1.
    """
    variance, penalty = (product * A).sum(axis=1), lam / 2 * jnp.abs(B).sum(axis=1)
    live, total = variance > 0, variance + penalty
    pair_rate = (penalty[:, None] + penalty[None]) / nonzero_or_one(total[:, None] + total[None])
    can_turn = live[:, None] & live[None] & (pair_rate > 0) & ~jnp.eye(len(A), dtype=bool)
    own_rate = jnp.maximum(total - next_variance, penalty) / nonzero_or_one(total)
    return jnp.column_stack(
        [jnp.where(can_turn, pair_rate, 1), jnp.where(penalty > 0, own_rate, 1)]
    )


def _is_saddle(B: Array, lam: Array, rank: Array) -> Array:
    """Whether some penalised components can turn into each other with no zero loading to stop them.

    While signs hold, the penalty is concave in the angle of a turn. So at a minimum each pair has
    different supports, and m components have m(m−1)/2 zeros among the variables that they use.
    Only `rank` of those variables count: with that many, a component can make any score.
    """
    used = ((B != 0) & (lam > 0)[:, None]).astype(B.dtype)
    sizes = used.sum(axis=1)
    same = (used @ used.T == jnp.maximum(sizes[:, None], sizes[None])) & (sizes > 0)[None]
    m = jnp.sign(sizes).sum()
    n_zeros = m * jnp.minimum(used.max(axis=0).sum(), rank) - sizes.sum()
    return jnp.triu(same, 1).any() | (n_zeros < m * (m - 1) / 2)


def _b_step_uncertainty(cov: Quadratic, A: Array, B: Array, lam: Array, ridge: Array) -> Array:
    """How far the errors in the B-step's gradient can turn a row of B.

    It is large where the variables that are, or could be, non-zero are nearly collinear.
    """
    diagonal = cov.diagonal()
    # Irregular, so that it has a part along every direction. It is not random, so needs no key.
    probe = jnp.cos(jnp.arange(len(diagonal), dtype=A.dtype) ** 1.5)

    def turn(component: tuple[Array, Array, Array]) -> Array:
        alpha, beta, lam = component
        gradient = cov.times(alpha - beta) - ridge * beta
        rounding = epsilon(beta) * jnp.sqrt(diagonal) * jnp.sqrt(diagonal @ (alpha**2 + beta**2))
        error = rounding + l1_violation(gradient, beta, lam / 2)
        near_bound = (jnp.abs(gradient) >= lam / 2 - _NEAR_BOUND * error) & (diagonal > 0)
        free = (beta != 0) | near_bound
        solve = cov.inverse_on(free, ridge + _NEAR_BOUND * epsilon(beta) * diagonal)
        # The first solve finds the signs of the errors that do most harm (Hager, 1984, "Condition
        # estimates"), and the second finds that harm.
        worst_signs = jnp.sign(solve(jnp.where(free, error * probe, 0)))
        moved = jnp.linalg.norm(solve(jnp.where(free, error * worst_signs, 0)))
        angle = jnp.where(jnp.isnan(moved), jnp.inf, moved / jnp.linalg.norm(beta))
        return jnp.where(beta.any() & ((lam > 0) | (ridge > 0)), angle, 0)

    return lax.map(turn, (A, B, lam)).max()
