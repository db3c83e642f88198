"""How far ridge regression shrinks each principal direction, and when that lowers the loss."""

from pathlib import Path

import numpy as np
import pandas as pd

import jaxreg
from experiments import figures

_LAMS = (0.1, 1.0, 10.0)
_SIGNALS = (0.5, 1.0, 2.0, 4.0)
_D_SQUARED = np.linspace(0.005, 5, 1000)


def run(folder: Path) -> pd.DataFrame:
    """Draw both sets of curves, and give the point where each loss ratio at λ = 1 passes 1."""
    figure, ((left, right),) = figures.grid(1, 2, size=(9, 3.4))
    for lam in _LAMS:
        left.plot(_D_SQUARED, _D_SQUARED / (_D_SQUARED + lam), label=f"λ = {lam:g}")
    left.set(title="Shrinkage", ylabel="Factor d² / (d² + λ)")
    rows = []
    for signal in _SIGNALS:
        ratio = np.asarray(jaxreg.ridge_risk(np.sqrt(_D_SQUARED), np.sqrt(signal), 1.0, 1.0).ratio)
        right.plot(_D_SQUARED, ratio, label=f"β²/σ² = {signal:g}")
        crossing = _first_crossing(ratio)
        rows.append([signal, crossing, np.sqrt(crossing)])
        right.plot(crossing, 1, "o", color="black", markersize=4)
        right.annotate(f"d² = {crossing:.2f}", (crossing, 1), (8, 5), textcoords="offset points")
    right.axhline(1, color="0.3", linewidth=0.8, linestyle="--")
    right.set(title="Loss at λ = 1", ylabel="Ridge's loss over that of least squares")
    for ax in (left, right):
        ax.set_xlabel("Squared singular value d²")
        ax.legend(fontsize="small")
    figures.save(figure, folder / "shrinkage.png")
    return pd.DataFrame(rows, columns=["beta2_over_sigma2", "crossing_d2", "crossing_d"])


def _first_crossing(ratio: np.ndarray) -> float:
    """The d² at which the ratio first passes 1, or NaN if it stays below."""
    above = np.flatnonzero(ratio > 1)
    if not len(above):
        return np.nan
    bracket = slice(above[0] - 1, above[0] + 1)
    return float(np.interp(1, ratio[bracket], _D_SQUARED[bracket]))
