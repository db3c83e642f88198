"""Pictures of least-squares fits."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from jaxreg._least_squares.diagnostics import Diagnostics
from jaxreg.plot._common import axes_or_new, labels_for, values_of

_NAMED_ROWS = 3


def residuals(
    result: Diagnostics, *, names: Sequence[str] | None = None, ax: Axes | None = None
) -> Axes:
    """Draw residuals against fitted values, without the rows of weight 0.

    Args:
        result: One result of `ols_diagnostics`.
        names: One for each row. The three with the largest Cook's distances are named.
        ax: Where to draw.
    """
    errors = values_of(result, Diagnostics, "residuals", 1, "one result of ols_diagnostics")
    fitted, labels = np.asarray(result.fitted), labels_for(result, names, len(errors))
    shown = np.flatnonzero(
        (np.asarray(result.leverage) > 0) | (np.asarray(result.studentized) != 0)
    )
    ax = axes_or_new(ax)
    size = 12 if len(shown) < 500 else 4
    ax.scatter(fitted[shown], errors[shown], s=size, alpha=0.7, linewidths=0)
    ax.axhline(0, color="0.3", linewidth=0.8)
    if labels is not None:
        for i in shown[np.argsort(-np.asarray(result.cooks_distance)[shown])[:_NAMED_ROWS]]:
            point = fitted[i], errors[i]
            ax.annotate(labels[i], point, (3, 3), textcoords="offset points", fontsize="small")
    ax.set(xlabel="Fitted value", ylabel="Residual")
    return ax
