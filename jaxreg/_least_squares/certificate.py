"""Judge a least-squares answer from the data: by its gradient, and in float32 by its objective.

A small gradient does not bound the objective when columns are nearly dependent. The objective is
quadratic, so it exceeds its minimum by exactly the gap gᵀH⁻¹g, for half its gradient g and half its
Hessian H: the Newton decrement of Boyd and Vandenberghe, "Convex Optimization", section 9.5.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxreg._core.accuracy import NEAR_ZERO, PROMISED_GAP
from jaxreg._core.linalg import epsilon, nonzero_or_one
from jaxreg._core.reductions import peak
from jaxreg._core.reporting import Advice, float64_advice
from jaxreg._core.results import Status
from jaxreg._core.sums import row_product, total
from jaxreg._data.design import Design
from jaxreg._least_squares.svd import DesignSVD

# The gap is itself computed with rounding, so a quarter of the promised one is allowed.
_ALLOWED_GAP = PROMISED_GAP / 4

UNRESOLVED = (
    "rounding hides part of the fit, because a column or y varies little beside its mean, or "
    "columns are nearly dependent; centre the data, or drop such columns"
)


class Residuals(NamedTuple):
    """What an answer leaves unexplained, free of the units of X and y.

    Sums of squares use weights that sum to 1, and are in multiples of `size`².

    Attributes:
        size: The size of the terms that make up a residual.
        gradient: XᵀWr − λβ, for columns of length 1.
        gradient_rounding: About how much rounding each entry of `gradient` holds.
        rss: The residual sum of squares.
        penalty: λ‖β‖².
        null_rss: The residual sum of squares at β = 0.
        storage: What rounding the slopes and the intercept to the float type can add to `rss`.
    """

    size: Array
    gradient: Array
    gradient_rounding: Array
    rss: Array
    penalty: Array
    null_rss: Array
    storage: Array

    @property
    def error(self) -> Array:
        """How far XᵀWr is from λβ in the worst column."""
        return peak(jnp.abs(self.gradient))

    def allows(self, gap: Array, *, penalised: bool = True) -> Array:
        """Whether an objective that is `gap` above its minimum keeps the promise of OK."""
        objective = self.rss + self.penalty if penalised else self.rss
        allowed = _ALLOWED_GAP * jnp.maximum(objective, NEAR_ZERO * self.null_rss)
        # No objective is negative, and a constant y is fitted without rounding.
        return (jnp.minimum(gap, objective) + self.storage <= allowed) | (self.null_rss == 0)


def needs_objective_check(x: Array) -> bool:
    """Whether `x` is float32. In float64 the test of the gradient leaves digits to spare."""
    return x.dtype == np.float32


def residuals_at(design: Design, spread: Array, coef: Array, lam: Array | None = None) -> Residuals:
    """Measure slopes, in the design's units, against the RSS, plus λ‖β‖² if λ is given."""
    design, coef, lam = lax.stop_gradient((design, coef, lam))
    size = nonzero_or_one(total(design.share * jnp.abs(design.y)) + total(spread * jnp.abs(coef)))
    residual, y = (design.y - design.X @ coef) / size, design.y / size
    weighted, length = design.share * residual, nonzero_or_one(spread)
    from_penalty = jnp.zeros_like(coef)
    if lam is not None:
        from_penalty = lam / design.weights.sum() * (coef / size) / length
    slopes, shifts = spread * coef / size, design.x_mean / design.scale * coef / size
    terms = total(slopes**2 + shifts**2) + total(shifts) ** 2 + (design.y_mean / size) ** 2
    return Residuals(
        size=size,
        gradient=row_product(weighted, design.X) / length - from_penalty,
        gradient_rounding=epsilon(y) * jnp.sqrt(total(weighted**2)),
        rss=total(weighted * residual),
        penalty=total(from_penalty * slopes),
        null_rss=total(design.share * y * y),
        # The intercept is a sum over the columns, whose rounding grows with their number.
        storage=epsilon(y) ** 2 * terms * (1 + len(coef) / 64),
    )


def gap_by_direction(
    residuals: Residuals, design: Design, svd: DesignSVD, lam: Array | float
) -> Array:
    """How much the objective could still fall along each right singular vector.

    A singular value that was lost in rounding counts as 0, which gives the largest fall.
    """
    lam, total_weight = lax.stop_gradient((lam, design.weights.sum()))
    unit = nonzero_or_one(svd.spread.max())
    lengths = svd.spread / unit
    slope = jnp.abs((residuals.gradient * lengths) @ svd.V)
    slope += residuals.gradient_rounding * jnp.sqrt(lengths**2 @ svd.V**2)
    root_curvature = jnp.hypot(svd.d, jnp.sqrt(lam)) / unit / jnp.sqrt(total_weight)
    any_lost = (svd.possible & ~svd.kept).any()
    return jnp.where((svd.kept | any_lost) & (slope != 0), (slope / root_curvature) ** 2, 0)


def rounding_advice(remedy: str) -> Advice:
    """The messages of ridge and PCR. `remedy` makes a fit ignore nearly dependent columns."""

    def dependent_columns(_: Any) -> str:
        return (
            "the design is rank deficient in float32, so this is the minimum-norm fit. It is right "
            f"if the columns are exactly dependent; if they are only nearly so, {remedy}, or "
            f"{float64_advice()}"
        )

    return {Status.NOT_CONVERGED: UNRESOLVED, Status.RANK_DEFICIENT: dependent_columns}
