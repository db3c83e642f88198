"""Public names."""

from jaxreg._glm.api import glm, glm_lams, glm_path
from jaxreg._glm.cv import GLMCV, glm_cv
from jaxreg._glm.result import GLMFit

__all__ = ["GLMCV", "GLMFit", "glm", "glm_cv", "glm_lams", "glm_path"]
