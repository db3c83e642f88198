"""Basis expansions of the predictors."""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core.arguments import (
    as_floats,
    as_static_count,
    require_affordable,
    require_option,
    require_shape,
)
from jaxreg._core.compiling import core

_MAX_DEGREE = 100


def polynomial_basis(X: ArrayLike, degree: int, *, interactions: bool = True) -> Array:
    """Monomials of the columns of `X`, from degree 1 up, with no constant column.

    The order is graded: for two columns it is a, b, a², ab, b², a³, a²b, and so on.

    Args:
        X: Shape (n, p), or (n,) for one variable.
        degree: Static. The highest total degree, at most 100.
        interactions: Static. If false, only the powers of each column: a, b, a², b², …

    Returns:
        Shape (n, C(p + degree, p) − 1), or (n, p·degree) without interactions.

    Examples:
        >>> import jaxreg
        >>> print(jaxreg.polynomial_basis([[2, 3]], 2))
        [[2. 3. 4. 6. 9.]]
    """
    (columns,) = as_floats(X=X)
    require_shape("X", columns, (None, None), (None,))
    degree = as_static_count("degree", degree, most=_MAX_DEGREE)
    require_option("interactions", interactions, (True, False))
    n, p = len(columns), math.prod(columns.shape[1:])
    width = math.comb(p + degree, degree) - 1 if interactions else p * degree
    alternative = "lower the degree" + (" or pass interactions=False" if interactions else "")
    require_affordable("the polynomial basis", (n, width), alternative)
    return _monomials(columns.reshape(n, p), degree=degree, interactions=bool(interactions))


@core
def _monomials(X: Array, *, degree: int, interactions: bool) -> Array:
    if not interactions:
        return jnp.concatenate([X**power for power in range(1, degree + 1)], axis=1)
    p = X.shape[1]
    levels, last_factor = [X], np.arange(p)
    for _ in range(degree - 1):
        # Each monomial is extended by its last factor and by every later column.
        n_children = p - last_factor
        parent = np.repeat(np.arange(len(last_factor)), n_children)
        last_factor = p + np.arange(len(parent)) - np.cumsum(n_children)[parent]
        levels.append(levels[-1][:, parent] * X[:, last_factor])
    return jnp.concatenate(levels, axis=1)
