"""Where releases kept their classes, so that what users pickled with them still loads.

A pickle names the module of each class in it. Public classes now name `jaxreg` itself, and are
free to move. A private class inside a result names its real module: if it moves, add a row here.
"""

import sys
import types

import jaxreg
from jaxreg._data.gram import Gram
from jaxreg._inference.sampling import Sampling
from jaxreg._kernels.forms import Factored

_OLD_HOMES: dict[str, list[type]] = {
    "_components.kernel": [jaxreg.Kernel, Factored],
    "_components.loading_bootstrap": [jaxreg.LoadingCov],
    "_components.pca": [jaxreg.PCAFit],
    "_components.sparse_core": [jaxreg.SparsePCAFit],
    "_covariance.moments": [jaxreg.Moments],
    "_covariance.precision": [jaxreg.PrecisionFit],
    "_least_squares.inference": [Sampling],
    "_regression.design": [jaxreg.LinearFit],
    "_regression.diagnostics": [jaxreg.Diagnostics],
    "_regression.gram_lasso": [jaxreg.GramFit],
    "_regression.inference": [jaxreg.TTest, jaxreg.FTest, Sampling],
    "_regression.lasso_core": [jaxreg.LassoFit],
    "_regression.ols_fit": [jaxreg.OLSFit],
    "_regression.ridge": [jaxreg.RidgeFit, jaxreg.RidgeRisk],
    "_regression.selection": [jaxreg.LassoCV],
    "_solvers.quadratic": [Gram],
}


def keep_pickles_loading() -> None:
    """Give public classes their lasting name, and answer to the old ones."""
    for name in jaxreg.__all__:
        if isinstance(value := getattr(jaxreg, name), type):
            value.__module__ = "jaxreg"
    for home, classes in _OLD_HOMES.items():
        module = sys.modules[f"jaxreg.{home}"] = types.ModuleType(f"jaxreg.{home}")
        vars(module).update({cls.__name__: cls for cls in classes})
