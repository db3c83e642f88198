"""Regularised regression, the graphical lasso and sparse PCA as pure JAX functions."""

from jaxreg._core.reporting import (
    ConvergenceWarning,
    EmptyComponentWarning,
    RankWarning,
    RoundingWarning,
    check,
)
from jaxreg._core.results import Info, Status
from jaxreg._covariance.precision import PrecisionFit, glasso, quic
from jaxreg._regression.design import LinearFit
from jaxreg._resample import bootstrap, cross_validate, replicate

__all__ = [
    "ConvergenceWarning",
    "EmptyComponentWarning",
    "Info",
    "LinearFit",
    "PrecisionFit",
    "RankWarning",
    "RoundingWarning",
    "Status",
    "bootstrap",
    "check",
    "cross_validate",
    "glasso",
    "quic",
    "replicate",
]
