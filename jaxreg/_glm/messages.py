"""Name the cause when a plain call is refused or fails."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxreg._core.reporting import checked, or_float64, require_valid
from jaxreg._core.results import Status
from jaxreg._core.validity import describe_invalid
from jaxreg._data.padding import can_pad
from jaxreg._data.sparse import SparseMatrix
from jaxreg._glm.fit import Outcome
from jaxreg._glm.losses import CUSTOM
from jaxreg._glm.model import (
    Model,
    bounds_are_supported,
    classes_present,
    equal_within_groups,
    valid_stored_entries,
)


def require_sound(function: str, model: Model, **settings: Any) -> None:
    """In a plain call, raise if the model or a setting is invalid."""
    if not can_pad(model):  # Traced arrays, and those on an accelerator, are left to the core.
        return
    require_valid(function, model.rules, **model.arrays, **settings)
    if cause := describe_fault(model):
        raise ValueError(f"{function}: {cause}")


def explained(function: str, model: Model, compute: Callable[[], Outcome], **settings: Any) -> Any:
    """Run a core, and in a plain call turn its status into a warning or an error."""

    def why_invalid(outcome: Outcome) -> str:
        cause = describe_invalid(model.rules, **model.arrays) or describe_fault(model)
        return cause or _describe_loss(model, outcome)

    advice: Any = {Status.INVALID_INPUT: why_invalid, Status.NO_SOLUTION: _why_no_solution}
    if model.loss.family == CUSTOM:
        advice[Status.NOT_CONVERGED] = (
            "the answer could not be certified to within tol. A loss with a kink, such as the "
            "absolute error, never is: smooth it, as Huber's loss does"
        )
    return checked(function, compute, advice, **settings).value


def describe_fault(model: Model) -> str | None:
    """The first broken rule among those that concern several entries at once."""
    model = jax.tree.map(np.asarray, model)
    if isinstance(X := model.X, SparseMatrix):
        valid = valid_stored_entries(X, model.weights)
        if not valid.all():
            place = np.unravel_index(np.argmin(valid), valid.shape)
            entry = f"X[{X.rows[place]}, {X.columns[place[0]]}] is {X.values[place]:g}"
            return f"X must be finite, with no NaN or inf; {entry}"
    if not np.all(equal := equal_within_groups(model)):
        return (
            "penalty_weights must be equal within a group, but that of column "
            f"{np.argmin(equal)} differs from the first in its group"
        )
    if not np.all(supported := bounds_are_supported(model)):
        return (
            "lower and upper must be 0 or infinite for a coefficient that is penalised in a group, "
            f"or with other responses, as column {np.argmin(supported)} is"
        )
    if np.all(present := classes_present(model)):
        return None
    absent, rows = np.argmin(present), "every row of positive weight"
    if model.loss.family == "multinomial":
        return f"class {absent} never occurs: column {absent} of y is 0 in {rows}; drop that column"
    if model.loss.family == "binomial":
        return f"y has a single class: it is {1 - absent} in {rows}"
    return f"y is 0 in {rows}, so the Poisson intercept would be −∞"


def _describe_loss(model: Model, outcome: Outcome) -> str:
    if not outcome.is_convex:
        return "the loss is not convex: its second derivative in eta is negative at a point tried"
    if model.loss.family == CUSTOM:
        return (
            "the loss or its slope is not finite at a point tried. The search starts at eta = 0 "
            "plus the offset, and jnp.where lets NaN from its unused branch into the slope"
        )
    return f"the loss overflows; rescale y or the offset{or_float64(model.y.dtype)}"


def _why_no_solution(outcome: Outcome) -> str:
    start = "the objective has no minimum, as when a combination of columns separates the classes"
    if outcome.has_null_model:
        return f"{start} or the zero counts; use a positive lam"
    return (
        f"{start} or the zero counts. It falls for ever along the intercept or the columns of "
        "penalty weight 0, so no lam helps"
    )
