"""Pictures of principal components."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from jaxreg._pca.api import PCAFit
from jaxreg.plot._common import (
    MOST_TICKS,
    axes_or_new,
    labels_for,
    name_ticks,
    values_of,
)

__all__ = ["loadings"]


def loadings(result: PCAFit, *, names: Sequence[str] | None = None, ax: Axes | None = None) -> Axes:
    """Draw each non-zero loading as a stem, one colour to a component. A zero leaves no mark.

    Args:
        result: One result of `pca`, `spca`, `sas_pca` or `gas_pca`.
        names: One for each variable. Of more than 40, a few are shown at even steps.
        ax: Where to draw.
    """
    values = values_of(result, PCAFit, "loadings", 2, "one fit of PCA or sparse PCA")
    p, k = values.shape
    labels = labels_for(result, names, p)
    ax = axes_or_new(ax)
    for j, column in enumerate(values.T):
        kept = np.flatnonzero(column)
        x = kept + 0.7 * (j - (k - 1) / 2) / k
        crowded = len(kept) > 2 * MOST_TICKS
        if not crowded:
            ax.vlines(x, 0, column[kept], color=f"C{j}", linewidth=1)
        label = f"Component {j + 1} ({len(kept)} non-zero)"
        ax.plot(x, column[kept], "o", color=f"C{j}", markersize=1.2 if crowded else 3, label=label)
    ax.axhline(0, color="0.3", linewidth=0.6)
    margin = max(0.6, 0.01 * p)
    ax.set(xlim=(-margin, p - 1 + margin), xlabel="Variable", ylabel="Loading")
    name_ticks(ax.xaxis, labels, rotation=90)
    ax.legend(fontsize="small")
    return ax
