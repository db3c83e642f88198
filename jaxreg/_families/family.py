"""What the rest of the library may ask of a family.

η has shape (n, K, lanes), where K counts responses or classes and a lane is one penalty. A method
gets the whole of η, so a loss may couple rows. Losses and their derivatives include the weights.
"""

from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg._core.arguments import require_shape
from jaxreg._core.derivatives import finite_or_zero
from jaxreg._core.frames import single_column
from jaxreg._core.results import result
from jaxreg._core.validity import FINITE, Rule
from jaxreg._families.curvature import Curvature

# Over a move of η this long, a built-in family's curvature changes by less than a factor of 2, and
# its fitted means stay possible to first order.
_TRUSTED_MOVE = 0.25


@result
class Response:
    """y of shape (n, K, 1), and row weights of shape (n, 1, 1). In a fit they sum to one."""

    y: Array
    weights: Array


@result
class Family:
    """A loss, and the responses that it takes. A family overrides what differs for it.

    Attributes:
        name: What users call it.
        rule: What each entry of y must satisfy.
        is_quadratic: Whether the loss is ½(y − η)².
        has_classes: Whether η has an entry for each class, so that only differences matter.
        has_intercept: False if a constant added to η changes nothing, so that none is fitted.
        is_built_in: False for a user's loss, whose least value and conjugate are unknown.
        offset_shifts_intercept: Whether `first_intercept` is exact even with an offset.
        support_per_row: About the most non-zeros of a wide lasso, over the number of rows.
    """

    name: ClassVar[str]
    rule: ClassVar[Rule] = FINITE
    is_quadratic: ClassVar[bool] = False
    has_classes: ClassVar[bool] = False
    has_intercept: ClassVar[bool] = True
    is_built_in: ClassVar[bool] = True
    offset_shifts_intercept: ClassVar[bool] = False
    support_per_row: ClassVar[float] = 1.0

    # The response, as the user gave it.

    def read(self, y: Any, weights: Any) -> tuple[Any, np.ndarray | None]:
        """y as numbers, and the sorted classes if it held labels."""
        return single_column(y), None

    def has_response_axis(self, y: Array, n: int) -> bool:
        """Check the shape of y, and tell whether each of its columns has coefficients."""
        require_shape("y", y, (n,))
        return False

    # The response as a matrix, in NumPy or JAX.

    def outcomes(self, y: Any) -> Any:
        """Which rows show each of the outcomes without which there is no fit; None if none is."""
        return None

    def why_absent(self, outcome: int) -> str:
        """What to tell a user in whose y that outcome never occurs."""
        raise NotImplementedError

    def strata(self, y: Any) -> Any:
        """An integer for each row that cross-validation spreads over the folds, or None."""
        return None

    def informative_weights(self, y: Array, weights: Array) -> Array:
        """The weights, but 0 in any row that the loss does not depend on."""
        return weights

    def response(self, y: Array, weights: Array) -> Any:
        """What the methods below need of a finite y, and of weights (n,)."""
        return Response(y=y[..., None], weights=weights[:, None, None])

    def first_intercept(self, response: Any, offset: Array | None) -> Array:
        """The best intercept without predictors, or a guess at it; shape (1, K, 1)."""
        return jnp.zeros_like(response.y[:1])

    # The loss.

    def mean(self, eta: Any) -> Any:
        """The inverse link, in NumPy or JAX, with any classes along the last axis."""
        return eta

    def loss(self, eta: Array, response: Any) -> Array:
        """Terms that add up to the documented loss."""
        return self.half_deviance(eta, response)

    def half_deviance(self, eta: Array, response: Any) -> Array:
        """Each row's loss minus the least that it can be, shape (n, 1, lanes)."""
        raise NotImplementedError

    def held_out_half_deviance(self, eta: Array, response: Any, rows: Array) -> Array:
        """Terms that add up to that of the `rows` which a fit did not see, shape (n, 1, 1)."""
        # The other rows must not overflow, or their derivatives would be NaN.
        eta = jnp.where(rows, eta, finite_or_zero(self.first_intercept(response, None)))
        return jnp.where(rows, self.half_deviance(eta, response), 0)

    def slope(self, eta: Array, response: Any) -> Array:
        """The loss's derivative in η."""
        raise NotImplementedError

    def curvature(self, eta: Array, response: Any) -> Curvature:
        """Its second derivative."""
        raise NotImplementedError

    def scores(self, eta: Array, columns: Array, response: Any) -> Array:
        """Each row's effect on the log likelihood's gradient along `columns` (n, 1, k)."""
        return -self.slope(eta, response) * columns

    # What certifies an answer, or shows that there is none.

    def rises(self, eta: Array, move: Array, slack: Array, response: Any) -> Array:
        """Which rows' losses rise in the end along `move`, each entry of which is ±`slack`."""
        raise NotImplementedError

    def trusts(self, eta: Array, move: Array, response: Any) -> Array:
        """In which rows the curvature at η may be relied on over the whole of `move`."""
        return jnp.abs(move) <= _TRUSTED_MOVE

    def shrinkage_cost(self, eta: Array, fraction: Array, response: Any) -> Array:
        """Terms that bound the duality gap from moving the fitted means a `fraction` toward y.

        The gap is the deviance between the two sets of means. It is at most Pearson's statistic,
        and by convexity at most that fraction of the deviance from y itself.
        """
        slope, variance = self.slope(eta, response), self.curvature(eta, response).diagonal
        pearson = (slope * (slope / variance)).sum(axis=1, keepdims=True)
        return fraction * jnp.fmin(fraction * pearson, self.half_deviance(eta, response))

    def is_convex_at(self, eta: Array, response: Any) -> Array:
        """Whether the curvature at η has no negative direction."""
        return jnp.asarray(True)
