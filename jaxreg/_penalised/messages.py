"""Name the cause when a plain call is refused or fails."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxreg._core.reporting import checked, float64_advice, or_float64, require_valid
from jaxreg._core.results import Status, is_on_host
from jaxreg._core.validity import describe_invalid
from jaxreg._data.sparse import SparseMatrix
from jaxreg._penalised.arguments import Call
from jaxreg._penalised.fit import Outcome
from jaxreg._penalised.model import (
    BY_GROUP,
    Model,
    bounds_are_supported,
    equal_within_groups,
    outcomes_present,
    valid_stored_entries,
)

_ROUNDING = (
    "rounding hides its distance from the optimum. Nearly dependent columns with little or no "
    "penalty cause this, as does a very small tol"
)
_KINK = "a loss with a kink, such as the absolute error, never is. Smooth it, as Huber's loss does"


def reported(
    call: Call, compute: Callable[[], Outcome], advice: Any = None, /, **settings: Any
) -> Any:
    """Refuse a plain call's bad values, run a core, and warn or raise as its status says."""
    function, model, _ = call
    if is_on_host(model):  # Traced arrays, and those on an accelerator, are left to the core.
        require_valid(function, model.rules, **model.arrays, **settings)
        if cause := describe_fault(model):
            raise ValueError(f"{function}: {cause}")

    def why_invalid(outcome: Outcome) -> str:
        cause = describe_invalid(model.rules, **model.arrays) or describe_fault(model)
        return cause or _describe_loss(model, outcome)

    usual: dict[Status, Any] = {
        Status.INVALID_INPUT: why_invalid,
        Status.NO_SOLUTION: why_no_solution,
        Status.RANK_DEFICIENT: _why_deficient(model),
    }
    if "max_iter" in settings and not (model.is_glm and model.is_least_squares):
        usual |= stopping_advice(
            settings["max_iter"], _ROUNDING if model.family.is_built_in else _KINK
        )
    return checked(function, compute, usual | (advice or {}), **settings).value


def stopping_advice(max_iter: Array, stalled: str) -> dict[Status, Callable[[Any], str]]:
    """Say whether an uncertified fit ran out of steps, or else why it `stalled`."""

    def advise(fit: Any) -> str:
        start = "the answer could not be certified to within tol"
        uncertified = np.asarray(fit.info.status) == Status.NOT_CONVERGED
        if (uncertified & (np.asarray(fit.info.n_iter) >= np.asarray(max_iter))).any():
            return f"max_iter={int(max_iter)} was reached, and {start}; raise it"
        return f"{start}, and more steps would not help: {stalled}"

    return {Status.NOT_CONVERGED: advise}


def describe_fault(model: Model) -> str | None:
    """The first broken rule among those that concern several entries at once."""
    model = jax.tree.map(np.asarray, model)
    if isinstance(X := model.X, SparseMatrix):
        valid = valid_stored_entries(X, model.weights)
        if not valid.all():
            place = np.unravel_index(np.argmin(valid), valid.shape)
            entry = f"X[{X.rows[place]}, {X.columns[place[0]]}] is {X.values[place]:g}"
            return f"X must be finite, with no NaN or inf; {entry}"
    for name in BY_GROUP:
        if not np.all(equal := equal_within_groups(model, name)):
            return (
                f"{name} must be equal within a group, but that of column {np.argmin(equal)} "
                "differs from the first in its group"
            )
    if not np.all(supported := bounds_are_supported(model)):
        return (
            "lower and upper must be 0 or infinite for a coefficient that is penalised in a group, "
            f"or with other responses, as column {np.argmin(supported)} is"
        )
    present = outcomes_present(model)
    return None if np.all(present) else model.family.why_absent(int(np.argmin(present)))


def why_no_solution(outcome: Outcome) -> str:
    """What makes an objective fall for ever, and whether a penalty would help."""
    start = (
        "the objective has no minimum, as when a combination of columns separates the classes or "
        "the zero counts, or is largest in each event among the rows then at risk"
    )
    if outcome.causes.has_null_model:
        return f"{start}; use a positive lam"
    return (
        f"{start}. It falls for ever along the intercept or the columns of "
        "penalty weight 0, so no lam helps"
    )


def _describe_loss(model: Model, outcome: Outcome) -> str:
    if not outcome.causes.is_convex:
        return "the loss is not convex: its second derivative in eta is negative at a point tried"
    if not model.family.is_built_in:
        return (
            "the loss or its slope is not finite at a point tried. The search starts at eta = 0 "
            "plus the offset, and jnp.where lets NaN from its unused branch into the slope"
        )
    return f"the loss overflows; rescale y or the offset{or_float64(model.y.dtype)}"


def _why_deficient(model: Model) -> str:
    is_shortest = not isinstance(model.X, SparseMatrix) and model.lower is model.upper is None
    which = "the minimum-norm fit" if is_shortest else "one of many equally good fits"
    message = f"the design is rank deficient and has no penalty, so this is {which}"
    if model.y.dtype == np.float32:
        return f"{message}. If its columns are only nearly dependent, {float64_advice()}"
    return f"{message}; drop a dependent column, or use a positive lam"
