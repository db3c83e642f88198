"""What either solver tells of a model."""

from typing import NamedTuple

from jax import Array


class Causes(NamedTuple):
    """What a plain call needs in order to explain a failure.

    Attributes:
        is_convex: Whether the loss showed no negative curvature.
        has_null_model: Whether there is a minimum when all that λ acts on is held at zero.
    """

    is_convex: Array | bool = True
    has_null_model: Array | bool = True


class Solved(NamedTuple):
    """A path in the units of the data. Each array leads with its axis over the penalties.

    Attributes:
        coef: Shape (m, p, K).
        intercept: Shape (m, K).
        deviance: None unless the model is a GLM.
        is_sound: Whether the loss was convex and finite at the points tried.
        has_no_minimum: Whether the objective falls for ever.
        is_flat: Whether columns with no L1 penalty may be nearly dependent.
    """

    lams: Array
    coef: Array
    intercept: Array
    deviance: Array | None
    error: Array
    n_iter: Array
    is_sound: Array | bool = True
    has_no_minimum: Array | bool = False
    is_flat: Array | bool = False
    causes: Causes = Causes()


class Start(NamedTuple):
    """The lasso's λmax, and whether the null model that it comes from is sound."""

    lam_max: Array
    is_sound: Array | bool = True
    causes: Causes = Causes()
