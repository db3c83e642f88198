"""Adapters for scikit-learn's pipelines and searches, installed by the extra `sklearn`.

They take and return NumPy arrays, and use scikit-learn's names: `alpha` is jaxreg's `lam` and
`sample_weight` its `weights`. Like scikit-learn, and whatever JAX's 64-bit setting, they compute in
float64 unless X is float32.

    >>> from jaxreg.sklearn import Ridge
    >>> print(Ridge(alpha=2.0).fit([[0], [1], [2]], [0, 2, 4]).predict([[3]]).round(3))
    [4.]
"""

from jaxreg.sklearn._components import GASPCA, SPCA, CardinalityPCA
from jaxreg.sklearn._glm import GLMClassifier, GLMRegressor
from jaxreg.sklearn._graphs import GraphicalLasso
from jaxreg.sklearn._regression import OLS, PCR, ElasticNet, Lasso, Ridge

__all__ = [
    "GASPCA",
    "OLS",
    "PCR",
    "SPCA",
    "CardinalityPCA",
    "ElasticNet",
    "GLMClassifier",
    "GLMRegressor",
    "GraphicalLasso",
    "Lasso",
    "Ridge",
]

# A pickle names its class's module, so give each adapter one that will last.
for _name in __all__:
    globals()[_name].__module__ = __name__
