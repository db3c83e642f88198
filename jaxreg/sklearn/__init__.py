"""Adapters for scikit-learn's pipelines and searches, installed by the extra `sklearn`.

They take and return NumPy arrays, and use scikit-learn's names: `alpha` is jaxreg's `lam` and
`sample_weight` its `weights`. Like scikit-learn, and whatever JAX's 64-bit setting, they compute in
float64 unless X is float32. Each new shape of X compiles once.

    >>> from jaxreg.sklearn import Ridge
    >>> print(Ridge(alpha=2.0).fit([[0], [1], [2]], [0, 2, 4]).predict([[3]]).round(3))
    [4.]
"""

from jaxreg.sklearn._components import *  # noqa: F403
from jaxreg.sklearn._components import __all__ as _all0
from jaxreg.sklearn._glm import *  # noqa: F403
from jaxreg.sklearn._glm import __all__ as _all1
from jaxreg.sklearn._graphs import *  # noqa: F403
from jaxreg.sklearn._graphs import __all__ as _all2
from jaxreg.sklearn._regression import *  # noqa: F403
from jaxreg.sklearn._regression import __all__ as _all3

__all__ = [*_all0, *_all1, *_all2, *_all3]

# A pickle names its class's module, so give each adapter one that will last.
for _name in __all__:
    globals()[_name].__module__ = __name__
