"""Pictures of fits. This module needs matplotlib: the extra `plot`.

Each function draws on `ax`, or on a new figure, and returns the axes. Names are shown as they are
written: a `$` starts no formula.
"""

from jaxreg.plot._components import loadings, stability, variance
from jaxreg.plot._estimates import estimates
from jaxreg.plot._graphs import criterion, graph, precision
from jaxreg.plot._paths import cv, path
from jaxreg.plot._residuals import residuals

__all__ = [
    "criterion",
    "cv",
    "estimates",
    "graph",
    "loadings",
    "path",
    "precision",
    "residuals",
    "stability",
    "variance",
]
