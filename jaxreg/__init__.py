"""Regularised regression, the graphical lasso and sparse PCA as pure JAX functions."""

from jaxreg import kernels, objectives
from jaxreg._components.kernel import Kernel
from jaxreg._components.loading_bootstrap import LoadingCov
from jaxreg._components.pca import PCAFit, pca
from jaxreg._components.sparse_core import SparsePCAFit
from jaxreg._components.sparse_pca import gas_pca, sas_pca, spca
from jaxreg._core.reporting import (
    ConvergenceWarning,
    EmptyComponentWarning,
    RankWarning,
    RoundingWarning,
    check,
)
from jaxreg._core.results import Info, Status
from jaxreg._covariance.moments import Moments, moments
from jaxreg._covariance.precision import PrecisionFit, glasso, quic
from jaxreg._regression.adaptive import adaptive_lasso
from jaxreg._regression.basis import polynomial_basis
from jaxreg._regression.design import LinearFit
from jaxreg._regression.diagnostics import Diagnostics, ols_diagnostics
from jaxreg._regression.gram_lasso import GramFit, gram_lasso, gram_lasso_path
from jaxreg._regression.inference import FTest, TTest
from jaxreg._regression.lasso import elastic_net, lasso, lasso_constrained, lasso_lams, lasso_path
from jaxreg._regression.lasso_core import LassoFit
from jaxreg._regression.ols import ols
from jaxreg._regression.ols_fit import OLSFit
from jaxreg._regression.pcr import pcr
from jaxreg._regression.ridge import RidgeFit, RidgeRisk, ridge, ridge_constrained, ridge_risk
from jaxreg._regression.selection import LassoCV, lasso_cv
from jaxreg._resample import bootstrap, cross_validate, replicate

__all__ = [
    "ConvergenceWarning",
    "Diagnostics",
    "EmptyComponentWarning",
    "FTest",
    "GramFit",
    "Info",
    "Kernel",
    "LassoCV",
    "LassoFit",
    "LinearFit",
    "LoadingCov",
    "Moments",
    "OLSFit",
    "PCAFit",
    "PrecisionFit",
    "RankWarning",
    "RidgeFit",
    "RidgeRisk",
    "RoundingWarning",
    "SparsePCAFit",
    "Status",
    "TTest",
    "adaptive_lasso",
    "bootstrap",
    "check",
    "cross_validate",
    "elastic_net",
    "gas_pca",
    "glasso",
    "gram_lasso",
    "gram_lasso_path",
    "kernels",
    "lasso",
    "lasso_constrained",
    "lasso_cv",
    "lasso_lams",
    "lasso_path",
    "moments",
    "objectives",
    "ols",
    "ols_diagnostics",
    "pca",
    "pcr",
    "polynomial_basis",
    "quic",
    "replicate",
    "ridge",
    "ridge_constrained",
    "ridge_risk",
    "sas_pca",
    "spca",
]
