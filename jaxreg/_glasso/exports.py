"""Public names."""

from jaxreg._glasso.path import glasso_lams, glasso_path
from jaxreg._glasso.result import GraphSelection
from jaxreg._glasso.selection import glasso_select

__all__ = ["GraphSelection", "glasso_lams", "glasso_path", "glasso_select"]
