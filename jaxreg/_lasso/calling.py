"""What the lasso family's public functions share: their settings, and how they call a core."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core.arguments import as_parameter, as_stopping, require_affordable
from jaxreg._core.results import Status, is_concrete, is_plain
from jaxreg._data.design import Sample
from jaxreg._l1.problem import DEFAULT_TOL, default_max_iter
from jaxreg._lasso.fit import Settings
from jaxreg._lasso.scaling import forms_gram

T = TypeVar("T")


def as_settings(
    sample: Sample,
    l1_ratio: ArrayLike,
    penalty_weights: ArrayLike | None,
    tol: ArrayLike | None,
    max_iter: ArrayLike | None,
) -> Settings:
    """Coerce a call's settings, for a sample that has been padded if it is going to be."""
    (n, p), dtype = sample.X.shape, sample.y.dtype
    ratio = as_parameter("l1_ratio", l1_ratio, dtype)
    # Under jit, casting a JAX array that the caller closed over would make it traced.
    is_known = is_concrete(l1_ratio)
    is_lasso = is_known and bool(np.asarray(l1_ratio).astype(dtype) == 1)
    may_be_lasso = is_lasso or not is_known
    if penalty_weights is not None:
        penalty_weights = as_parameter("penalty_weights", penalty_weights, dtype, (p,))
    most_active = p if forms_gram(n, p, by_homotopy=may_be_lasso) else n
    tol, max_iter = as_stopping(
        tol,
        max_iter,
        dtype,
        default_tol=DEFAULT_TOL,
        default_max_iter=default_max_iter(most_active),
    )
    return Settings(
        l1_ratio=None if is_lasso else ratio,
        penalty_weights=penalty_weights,
        tol=tol,
        max_iter=max_iter,
        may_be_lasso=may_be_lasso,
    )


def as_lams(sample: Sample, lams: ArrayLike | None) -> Array | None:
    """The penalties of a path, if the user gave any."""
    if lams is None:
        return None
    grid = as_parameter("lams", lams, sample.y.dtype, (None,))
    require_affordable("the path", (len(grid), sample.X.shape[1]), "pass fewer lams at a time")
    return grid


def refined_if_needed(fit: Callable[..., T], *args: Any, **static: Any) -> T:
    """Call a core that takes the static flag `refine`, and compile refinement only if it is needed.

    Refinement changes only the answers that are not certified, so the result is the same either
    way. A plain call can wait and see whether there are any; a traced call cannot.
    """
    if is_plain(args):
        first: Any = fit(*args, **static, refine=False)
        if Status.NOT_CONVERGED not in np.asarray(first.info.status):
            return first
    return fit(*args, **static, refine=True)


def stopping_advice(max_iter: Array, stalled: str = "") -> dict[Status, Callable[[Any], str]]:
    """Say whether an uncertified fit ran out of steps, or else why it `stalled`."""

    def advise(fit: Any) -> str:
        uncertified = np.asarray(fit.info.status) == Status.NOT_CONVERGED
        if (uncertified & (np.asarray(fit.info.n_iter) >= np.asarray(max_iter))).any():
            return f"max_iter={int(max_iter)} was reached before the answer was certified; raise it"
        return (
            "the answer could not be certified to within tol, and more steps would not help: "
            + (stalled or _ROUNDING)
        )

    return {Status.NOT_CONVERGED: advise}


_ROUNDING = (
    "rounding hides its distance from the optimum. Nearly dependent columns with little or no "
    "penalty cause this, as does a very small tol"
)
