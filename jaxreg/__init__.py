"""Regularised regression, the graphical lasso and sparse PCA as pure JAX functions."""

from jaxreg._core.reporting import (
    ConvergenceWarning,
    EmptyComponentWarning,
    RankWarning,
    RoundingWarning,
    check,
)
from jaxreg._core.results import Info, Status
from jaxreg._regression.design import LinearFit

__all__ = [
    "ConvergenceWarning",
    "EmptyComponentWarning",
    "Info",
    "LinearFit",
    "RankWarning",
    "RoundingWarning",
    "Status",
    "check",
]
