"""What a plain call of `glasso_select` says about its grid and its subsets."""

import numpy as np
from jax import Array

from jaxreg._core.reporting import ConvergenceWarning, FailedFitWarning, warn
from jaxreg._data.labels import Names
from jaxreg._glasso.trials import KeptGraph

_MOST_LISTED = 5
_AT_THE_END = {
    "ebic": "EBIC is still falling",
    "cv": "the test error is still falling",
    "stars": "the edges are still stable",
}
_WITHOUT_A_FIT = {
    "cv": "A fold with no fit at all is left out; otherwise those penalties cannot be chosen",
    "stars": "The instability is that of the subsamples that have a fit",
}


def warn_of_grid(kept: KeptGraph) -> None:
    """Say if the end of the grid made the choice, and not the criterion."""
    criterion = kept.selection.criterion
    if kept.wants_lower:
        warn(
            "glasso_select: the chosen penalty is the last point of the grid, where "
            f"{_AT_THE_END[criterion]}; pass lams that end lower. If the variables have different "
            "units, pass standardize=True",
            ConvergenceWarning,
        )
    if kept.wants_higher:
        why = "none is within max_instability" if criterion == "stars" else _AT_THE_END[criterion]
        warn(
            f"glasso_select: the chosen penalty is the largest of the grid, where {why}, and its "
            "graph still has edges; pass lams that start higher",
            ConvergenceWarning,
        )


def warn_of_failed_refits(kept: KeptGraph) -> None:
    """Name the subsets that had no fit, and say what was done about them."""
    criterion, lams = kept.selection.criterion, np.asarray(kept.selection.lams)
    penalties, subsets = np.nonzero(np.asarray(kept.failed))
    if len(subsets):
        warn(
            f"glasso_select: there is no fit to {_named(criterion, subsets)} at penalties up to "
            f"{lams[penalties].max():.3g}, since with fewer rows the covariance is singular or out "
            f"of range. {_WITHOUT_A_FIT[criterion]}",
            FailedFitWarning,
        )


def warn_of_constants(criterion: str, is_constant: Array | None, names: Names | None) -> None:
    """Name the variables that do not vary in some subsets, and those subsets."""
    subsets, columns = np.nonzero(np.asarray(is_constant))
    if len(subsets):
        labels = [repr(names[j]) if names else str(j) for j in np.unique(columns)]
        warn(
            f"glasso_select: there is no variance in {_listed('column', labels)} in "
            f"{_named(criterion, subsets)}. Such a variable has no edges there, and keeps the "
            "variance that it has in all the rows",
            FailedFitWarning,
        )


def _named(criterion: str, subsets: np.ndarray) -> str:
    kind = "the training rows of fold" if criterion == "cv" else "subsample"
    return _listed(kind, list(map(str, np.unique(subsets))))


def _listed(kind: str, items: list[str]) -> str:
    more = f" and {len(items) - _MOST_LISTED} more" if len(items) > _MOST_LISTED else ""
    return f"{kind}{'s' * (len(items) > 1)} {', '.join(items[:_MOST_LISTED])}{more}"
