"""Histograms approach their density, and marginals do not determine a joint distribution."""

from pathlib import Path

import jax
import numpy as np
import pandas as pd
from matplotlib.axes import Axes

import jaxreg
from experiments import figures

_CORRELATIONS = {"ρ = √(2/3)": np.sqrt(2 / 3), "ρ = 0": 0.0}
_N_DRAWS = 5000
_EDGES = np.linspace(-4, 4, 33)


def run(key: jax.Array, folder: Path) -> pd.DataFrame:
    """Draw pairs of standard normals at each correlation, and give their sample moments."""
    x, noise = np.asarray(jax.random.normal(key, (2, _N_DRAWS)))
    ys = {name: rho * x + np.sqrt(1 - rho**2) * noise for name, rho in _CORRELATIONS.items()}
    _draw_histograms(x, folder / "histograms.png")
    _draw_joints(x, ys, folder / "marginals.png")
    rows = []
    for name, y in ys.items():
        moments = jaxreg.moments(np.column_stack([x, y]))
        rows.append([_CORRELATIONS[name], np.asarray(moments.corr)[0, 1], *moments.std.tolist()])
    return pd.DataFrame(rows, columns=["correlation", "sample_correlation", "sd_x", "sd_y"])


def _draw_histograms(x: np.ndarray, path: Path) -> None:
    figure, axes = figures.grid(1, 3, size=(9, 2.8), sharey=True)
    for ax, count in zip(axes.flat, (len(x) // 100, len(x) // 10, len(x)), strict=True):
        ax.hist(x[:count], _EDGES, density=True, alpha=0.6, label="Histogram")
        _draw_density(ax)
        ax.set(title=f"{count} draws", xlabel="x", ylabel="Density")
        ax.label_outer()
    axes[0, -1].legend(fontsize="small")
    figures.save(figure, path)


def _draw_joints(x: np.ndarray, ys: dict[str, np.ndarray], path: Path) -> None:
    figure, axes = figures.grid(1, 3, size=(9, 3), sharex=True)
    *joints, marginal = axes.flat
    for j, (ax, (name, y)) in enumerate(zip(joints, ys.items(), strict=True)):
        ax.scatter(x, y, s=3, color=f"C{j}", alpha=0.4, linewidths=0)
        ax.set(title=name, xlabel="X", ylabel="Y", ylim=(-4, 4))
        marginal.hist(y, _EDGES, density=True, histtype="step", color=f"C{j}", label=name)
    _draw_density(marginal)
    marginal.set(title="The marginals of Y agree", xlabel="Y", ylabel="Density", ylim=(0, 0.62))
    marginal.legend(fontsize="small", loc="upper right")
    figures.save(figure, path)


def _draw_density(ax: Axes) -> None:
    x = np.linspace(_EDGES[0], _EDGES[-1], 200)
    ax.plot(x, np.exp(-(x**2) / 2) / np.sqrt(2 * np.pi), color="black", lw=1, label="N(0, 1)")
