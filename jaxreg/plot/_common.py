"""What every picture needs: its values, its labels and its axes."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import MaxNLocator

MOST_TICKS = 40


def values_of(result: Any, kind: type, field: str, ndim: int, wanted: str) -> np.ndarray:
    if not isinstance(result, kind):
        raise TypeError(f"result must be {wanted}, not {type(result).__name__}")
    values = np.asarray(getattr(result, field))
    if values.ndim != ndim:
        raise ValueError(f"result must be {wanted}, but its {field} has shape {values.shape}")
    if np.isnan(values).all():
        raise ValueError("the fit failed, so there is nothing to draw; jaxreg.check says why")
    return values


def labels_for(
    result: Any, names: Sequence[str] | None, count: int, argument: str = "names"
) -> list[str] | None:
    """The names given, or those that the result remembers, safe to draw."""
    names = getattr(result, "names", None) if names is None else names
    if names is None:
        return None
    if len(names) != count:
        raise ValueError(f"{argument} must have {count} entries, not {len(names)}")
    return [str(name).replace("$", r"\$") for name in names]


def axes_or_new(ax: Axes | None) -> Axes:
    return plt.subplots(layout="constrained")[1] if ax is None else ax


def penalty_axis(ax: Axes, lams: np.ndarray) -> None:
    ax.set(xlabel="Penalty λ", xscale="linear" if (lams == 0).any() else "log")


def name_ticks(axis: Axis, labels: list[str] | None, rotation: float = 0) -> None:
    if labels is None:
        axis.set_major_locator(MaxNLocator(integer=True))
        return
    step = 1 if len(labels) <= MOST_TICKS else 2 * len(labels) // MOST_TICKS
    axis.set_ticks(range(0, len(labels), step), labels[::step], rotation=rotation, fontsize="small")
