"""Physicians in 141 metropolitan areas: the fit with its inference, beside the printed values."""

from pathlib import Path

import numpy as np
import pandas as pd

import jaxreg
from experiments import figures
from experiments.tables import Layout, TableError, read_table
from jaxreg import plot

_PREDICTORS = ["population", "land_area", "income"]
SOURCE = (
    "the SMSA table from the appendix of Neter, Wasserman and Kutner's Applied Linear Statistical "
    f"Models, as a comma-separated file with the columns {', '.join(_PREDICTORS)} and physicians"
)

_PRINTED_ESTIMATES = [-143.89, 0.341, -0.0193, 0.255]
_PRINTED_RSS = 52942336


def read(path: Path) -> pd.DataFrame:
    """The three predictors and the number of physicians."""
    areas = read_table(path, Layout(), keep=[*_PREDICTORS, "physicians"])
    if len(areas) <= len(_PRINTED_ESTIMATES):
        raise TableError(f"{len(areas)} rows are too few for inference")
    return areas


def run(areas: pd.DataFrame, folder: Path) -> pd.DataFrame:
    """Draw the residuals, and give a row for each coefficient and for the fit's RSS and R²."""
    X, y = areas[_PREDICTORS], areas.physicians
    fit = jaxreg.ols(X, y)
    figure, ((ax,),) = figures.grid(1, 1, size=(5.5, 3.8))
    names = [f"Area {row}" for row in areas.index]
    plot.residuals(jaxreg.ols_diagnostics(fit, X, y), names=names, ax=ax)
    ax.set(xlabel="Fitted number of physicians")
    figures.save(figure, folder / "smsa_residuals.png")

    test = fit.t_test()
    lower, upper = np.asarray(test.interval()).T
    coefficients = {
        "quantity": ["intercept", *_PREDICTORS],
        "printed": _PRINTED_ESTIMATES,
        "computed": fit.params.tolist(),
        "stderr": test.stderr.tolist(),
        "t": test.statistic.tolist(),
        "p_value": test.p_value.tolist(),
        "lower_95": lower,
        "upper_95": upper,
    }
    overall = {
        "quantity": ["rss", "r2"],
        "printed": [_PRINTED_RSS, np.nan],
        "computed": [float(fit.rss), float(fit.r2)],
    }
    return pd.concat([pd.DataFrame(coefficients), pd.DataFrame(overall)])
