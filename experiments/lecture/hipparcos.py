"""The colour of nearby stars against their luminosity: three fits and their residuals."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

import jaxreg
from experiments import figures
from experiments.tables import Layout, TableError, read_table
from jaxreg import plot

_COLUMNS = ("Vmag", "RA", "DE", "Plx", "pmRA", "pmDE", "e_Plx", "B-V")
SOURCE = (
    "the whitespace-separated https://astrostatistics.psu.edu/datasets/HIP_star.dat, or a "
    f"comma-separated .csv file with its columns {', '.join(_COLUMNS)}"
)

_PREDICTORS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "log L": lambda x: x,
    "exp(−log L / 4)": lambda x: np.exp(-x / 4),
}
_FITS = (("Main sequence", "log L"), ("Main sequence", "exp(−log L / 4)"), ("All stars", "log L"))


def read(path: Path) -> pd.DataFrame:
    """The colour and log luminosity of each star with a colour, and whether it is main sequence.

    The notes do not define their main sequence. This one is that of the Penn State astrostatistics
    exercises: the Hyades cluster without its giants.
    """
    layout = Layout(sep="space" if ".dat" in map(str.lower, path.suffixes) else ",")
    table = read_table(path, layout, keep=_COLUMNS, allow_missing=["B-V"]).dropna()
    if (table.Plx <= 0).any():
        raise TableError("column 'Plx' holds a parallax that is not positive")
    is_hyades = table.eval(
        "50 < RA < 100 and 0 < DE < 25 and 90 < pmRA < 130 and -60 < pmDE < -10 and e_Plx < 5"
    )
    main_sequence = is_hyades & ((table.Vmag > 4) | (table["B-V"] < 0.2))
    if main_sequence.sum() < 3:
        raise TableError("fewer than three of these stars are on the Hyades main sequence")
    log_l = (15 - table.Vmag - 5 * np.log10(table.Plx)) / 2.5
    return pd.DataFrame({"colour": table["B-V"], "log_l": log_l, "main_sequence": main_sequence})


def run(stars: pd.DataFrame, folder: Path) -> pd.DataFrame:
    """Draw the diagram and the fits, and give one row for each fit."""
    subsets = {"All stars": stars, "Main sequence": stars[stars.main_sequence]}
    _draw_diagram(subsets, folder / "hipparcos_diagram.png")
    figure, axes = figures.grid(2, len(_FITS), size=(10, 5.6))
    rows = [
        {"stars": name, **_fit(subsets[name], predictor, top, bottom)}
        for (name, predictor), (top, bottom) in zip(_FITS, axes.T, strict=True)
    ]
    for ax, row in zip(axes[0], rows, strict=True):
        ax.set_title(f"{row['stars']}, on {row['predictor']}\nR² = {row['r2']:.3f}", size="medium")
    figures.save(figure, folder / "hipparcos_fits.png")
    return pd.DataFrame(rows)


def _fit(stars: pd.DataFrame, predictor: str, top: Axes, bottom: Axes) -> dict[str, object]:
    transform = _PREDICTORS[predictor]
    X = transform(stars[["log_l"]].to_numpy())
    fit = jaxreg.ols(X, stars.colour)
    span = np.linspace(stars.log_l.min(), stars.log_l.max(), 100)
    top.scatter(stars.log_l, stars.colour, s=12 if len(X) < 500 else 4, alpha=0.7, linewidths=0)
    top.plot(span, fit.predict(transform(span[:, None])), color="C3")
    top.set(xlabel="log L", ylabel="Colour B−V")
    plot.residuals(jaxreg.ols_diagnostics(fit, X, stars.colour), ax=bottom)
    intercept, slope = fit.params.tolist()
    estimates = {"intercept": intercept, "slope": slope, "slope_stderr": fit.stderr.tolist()[1]}
    return {"predictor": predictor, "n": len(X), **estimates, "r2": float(fit.r2)}


def _draw_diagram(subsets: dict[str, pd.DataFrame], path: Path) -> None:
    figure, ((ax,),) = figures.grid(1, 1, size=(5.5, 4.2))
    for (name, stars), colour, size in zip(subsets.items(), ("0.6", "C3"), (4, 10), strict=True):
        label = f"{name} ({len(stars)})"
        ax.scatter(stars.colour, stars.log_l, s=size, color=colour, linewidths=0, label=label)
    ax.set(xlabel="Colour B−V", ylabel="Luminosity, log L")
    ax.legend()
    figures.save(figure, path)
