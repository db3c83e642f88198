"""Figures that go straight to a file, with no window and no global state."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure


def grid(
    rows: int, columns: int, *, size: tuple[float, float], **sharing: Any
) -> tuple[Figure, np.ndarray]:
    """A figure of `size` inches, and its two-dimensional array of axes."""
    figure = Figure(figsize=size, layout="constrained")
    axes = figure.subplots(rows, columns, squeeze=False, **sharing)
    for ax in axes.flat:
        ax.spines[["top", "right"]].set_visible(False)
    return figure, axes


def save(figure: Figure, path: Path) -> None:
    """Write a PNG."""
    figure.savefig(path, dpi=130)
