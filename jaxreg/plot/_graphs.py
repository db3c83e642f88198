"""Pictures of precision matrices."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch

from jaxreg._glasso.api import PrecisionFit
from jaxreg.plot._common import (
    axes_or_new,
    labels_for,
    name_ticks,
    values_of,
)

__all__ = ["precision"]


def precision(
    result: PrecisionFit, *, names: Sequence[str] | None = None, ax: Axes | None = None
) -> Axes:
    """Draw the non-zero entries of a precision matrix, by the sign of their partial correlation.

    Args:
        result: One result of `glasso` or `quic`.
        names: One for each variable. Of more than 40, a few are shown at even steps.
        ax: Where to draw.
    """
    matrix = values_of(result, PrecisionFit, "precision", 2, "one result of glasso or quic")
    labels = labels_for(result, names, len(matrix))
    ax = axes_or_new(ax)
    negative, positive = "#2166ac", "#b2182b"
    signs = np.where(np.eye(len(matrix), dtype=bool), 2, -np.sign(matrix))
    colours = ListedColormap([negative, "white", positive, "0.7"])
    ax.imshow(signs, cmap=colours, vmin=-1.5, vmax=2.5, interpolation="nearest")
    name_ticks(ax.xaxis, labels, rotation=90)
    name_ticks(ax.yaxis, labels)
    key = [Patch(color=positive, label="Positive"), Patch(color=negative, label="Negative")]
    ax.legend(handles=key, title="Partial correlation", loc="upper left", bbox_to_anchor=(1, 1))
    ax.set_title(f"Edges: {int(result.n_edges)}")
    return ax
