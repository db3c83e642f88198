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
from jaxreg._regression.gram_lasso import GramFit, gram_lasso, gram_lasso_path
from jaxreg._regression.lasso import elastic_net, lasso, lasso_constrained, lasso_lams, lasso_path
from jaxreg._regression.lasso_core import LassoFit
from jaxreg._resample import bootstrap, cross_validate, replicate

__all__ = [
    "ConvergenceWarning",
    "EmptyComponentWarning",
    "GramFit",
    "Info",
    "LassoFit",
    "LinearFit",
    "PrecisionFit",
    "RankWarning",
    "RoundingWarning",
    "Status",
    "bootstrap",
    "check",
    "cross_validate",
    "elastic_net",
    "glasso",
    "gram_lasso",
    "gram_lasso_path",
    "lasso",
    "lasso_constrained",
    "lasso_lams",
    "lasso_path",
    "quic",
    "replicate",
]
