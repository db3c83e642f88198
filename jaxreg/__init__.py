"""Regularised regression, the graphical lasso and sparse PCA as pure JAX functions."""

from jaxreg import kernels, objectives
from jaxreg._core.reporting import (
    ConvergenceWarning,
    EmptyComponentWarning,
    FailedFitWarning,
    LabelWarning,
    RankWarning,
    RoundingWarning,
    check,
)
from jaxreg._core.results import Info, Status
from jaxreg._data.basis import polynomial_basis
from jaxreg._data.linear_fit import LinearFit
from jaxreg._data.moments import Moments, moments
from jaxreg._debiased.edges import edge_test
from jaxreg._debiased.slopes import lasso_test
from jaxreg._glasso.api import PrecisionFit, glasso, quic
from jaxreg._glasso.path import glasso_lams, glasso_path
from jaxreg._glasso.result import GraphSelection
from jaxreg._glasso.selection import glasso_select
from jaxreg._inference.wald import FTest, TTest
from jaxreg._kernels.forms import Kernel
from jaxreg._kernels.loading_cov import LoadingCov
from jaxreg._least_squares.diagnostics import Diagnostics, ols_diagnostics
from jaxreg._least_squares.ols import ols
from jaxreg._least_squares.ols_fit import OLSFit
from jaxreg._least_squares.pcr import PCRFit, pcr
from jaxreg._least_squares.pls import pls
from jaxreg._least_squares.ridge import RidgeFit, RidgeRisk, ridge, ridge_constrained, ridge_risk
from jaxreg._pca.api import PCAFit, pca
from jaxreg._penalised.adaptive import adaptive_lasso
from jaxreg._penalised.from_gram import GramFit, gram_lasso, gram_lasso_path
from jaxreg._penalised.glm import glm, glm_cv, glm_lams, glm_path
from jaxreg._penalised.glm_inference import GLMInference, glm_inference
from jaxreg._penalised.lasso import (
    elastic_net,
    lasso,
    lasso_constrained,
    lasso_cv,
    lasso_lams,
    lasso_path,
)
from jaxreg._penalised.results import GLMCV, GLMFit, LassoCV, LassoFit
from jaxreg._resampling.cross_validation import cross_predict, cross_validate
from jaxreg._resampling.folds import make_folds
from jaxreg._resampling.replicates import bootstrap, replicate
from jaxreg._resampling.selection import select
from jaxreg._short_lists.align import align
from jaxreg._short_lists.capping import cap_rows
from jaxreg._short_lists.cardinality import CardinalityFit, cardinality_pca
from jaxreg._short_lists.discoveries import discoveries
from jaxreg._short_lists.loading_errors import loading_test
from jaxreg._short_lists.parallel_analysis import ComponentTest, component_test
from jaxreg._short_lists.stability import Stability, stability
from jaxreg._sparse_pca.api import gas_pca, sas_pca, spca
from jaxreg._sparse_pca.fit import SparsePCAFit

__version__ = "0.3.0"

__all__ = [
    "GLMCV",
    "CardinalityFit",
    "ComponentTest",
    "ConvergenceWarning",
    "Diagnostics",
    "EmptyComponentWarning",
    "FTest",
    "FailedFitWarning",
    "GLMFit",
    "GLMInference",
    "GramFit",
    "GraphSelection",
    "Info",
    "Kernel",
    "LabelWarning",
    "LassoCV",
    "LassoFit",
    "LinearFit",
    "LoadingCov",
    "Moments",
    "OLSFit",
    "PCAFit",
    "PCRFit",
    "PrecisionFit",
    "RankWarning",
    "RidgeFit",
    "RidgeRisk",
    "RoundingWarning",
    "SparsePCAFit",
    "Stability",
    "Status",
    "TTest",
    "adaptive_lasso",
    "align",
    "bootstrap",
    "cap_rows",
    "cardinality_pca",
    "check",
    "component_test",
    "cross_predict",
    "cross_validate",
    "discoveries",
    "edge_test",
    "elastic_net",
    "gas_pca",
    "glasso",
    "glasso_lams",
    "glasso_path",
    "glasso_select",
    "glm",
    "glm_cv",
    "glm_inference",
    "glm_lams",
    "glm_path",
    "gram_lasso",
    "gram_lasso_path",
    "kernels",
    "lasso",
    "lasso_constrained",
    "lasso_cv",
    "lasso_lams",
    "lasso_path",
    "lasso_test",
    "loading_test",
    "make_folds",
    "moments",
    "objectives",
    "ols",
    "ols_diagnostics",
    "pca",
    "pcr",
    "pls",
    "polynomial_basis",
    "quic",
    "replicate",
    "ridge",
    "ridge_constrained",
    "ridge_risk",
    "sas_pca",
    "select",
    "spca",
    "stability",
]

# The table of old names needs the public ones, so it comes last.
from jaxreg._old_names import keep_pickles_loading as _keep_pickles_loading

_keep_pickles_loading()
