"""The rules for the graphical lasso's penalties, and what to tell a user whose fit is not OK."""

from typing import Any

import numpy as np
from jax.typing import DTypeLike

from jaxreg._core.reporting import Advice, or_float64
from jaxreg._core.results import Status
from jaxreg._core.validity import NON_NEGATIVE, Rule, Rules
from jaxreg._glasso.fit import GraphSettings

_WANTED = (
    "non-negative and not NaN. It may be infinite off the diagonal, which forbids an edge, but on "
    "the diagonal only with penalize_diagonal=False"
)


def _finite_on_diagonal(lam: Any) -> Any:
    on_diagonal = np.eye(len(lam), dtype=bool) if lam.ndim == 2 else True
    return (lam >= 0) & ~(on_diagonal & np.isinf(lam))


def penalty_rules(settings: GraphSettings) -> Rules:
    """What `lam` and `lams` must satisfy in a plain call. `fit_graph` checks the same."""
    rule = Rule(_finite_on_diagonal, _WANTED) if settings.penalize_diagonal else NON_NEGATIVE
    return {"lam": rule, "lams": rule}


def graph_advice(settings: GraphSettings, dtype: DTypeLike, penalty: str) -> Advice:
    """Messages for each status. `penalty` names what the user should raise."""

    def not_converged(fit: Any) -> str:
        short = np.asarray(fit.info.status) == Status.NOT_CONVERGED
        if (np.asarray(fit.info.n_iter)[short] >= np.asarray(settings.max_iter)).any():
            return f"max_iter came before tol was met; raise max_iter, or raise {penalty}"
        return (
            "the solver stopped making progress before tol was met, as it does when the fitted "
            "covariance is nearly singular or tol is near the rounding unit; "
            f"raise {penalty}, or raise tol"
        )

    diagonal = "" if settings.penalize_diagonal else ", or use penalize_diagonal=True"
    unbounded = (
        "the objective is unbounded, as no positive definite matrix lies within the penalty of the "
        f"covariance, to rounding. Raise {penalty}, or drop variables that have no variance or "
        f"that others determine{diagonal}{or_float64(dtype)}"
    )
    return {Status.NOT_CONVERGED: not_converged, Status.NO_SOLUTION: unbounded}
