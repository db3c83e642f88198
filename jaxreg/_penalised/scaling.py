"""Pose a regression as a lasso problem in which every column, and the response, has unit size.

Squares then neither overflow nor underflow, and one tolerance suits all variables.
"""

from dataclasses import replace
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.bands import column_means
from jaxreg._core.linalg import nonzero_or_one, root_mean_square
from jaxreg._core.sums import row_product, total
from jaxreg._data.design import Design
from jaxreg._data.gram import Gram, Quadratic, Rows
from jaxreg._l1.certificate import ByRows, Table, known_curvature
from jaxreg._l1.problem import LassoProblem, column_norms, make_problem
from jaxreg._l1.uneven_ridge import RowsForUnevenRidge

# Up to this many columns G is formed even if p > n. The homotopy on G is about as quick as the one
# on working sets, and half as long a program.
_SMALL_FOR_HOMOTOPY = 200
# Newton's method factorises a matrix of G's order at every step, so its limit is lower.
_SMALL_FOR_NEWTON = 64


class Scaled(NamedTuple):
    """A scaled problem, what certifies its answers, and the units that were divided out."""

    problem: LassoProblem
    certificate: ByRows
    x_unit: Array
    y_unit: Array

    def penalty(self, l1: Array) -> Array:
        """An L1 penalty in the scaled problem's units."""
        return jnp.minimum(l1 / self.y_unit, jnp.finfo(l1.dtype).max)

    def slopes(self, coef: Array) -> Array:
        """Coefficients (..., p) in the units of the design."""
        return coef / jnp.broadcast_to(self.x_unit, coef.shape) * self.y_unit


def forms_gram(n: int, p: int, *, by_homotopy: bool) -> bool:
    """Whether G is held whole for an n × p design."""
    return p <= max(n, _SMALL_FOR_HOMOTOPY if by_homotopy else _SMALL_FOR_NEWTON)


def scale_problem(
    design: Design,
    penalty_weights: Array | None,
    ridge_weights: Array | None,
    *,
    intercept: bool,
    by_homotopy: bool,
) -> Scaled:
    """The lasso problem of a design. With no columns, one of zeros stands in."""
    if design.X.shape[1] == 0:
        one = jnp.ones(1, design.y.dtype)
        design = replace(design, X=jnp.zeros_like(design.y[:, None]), x_mean=0 * one, scale=one)
        penalty_weights = ridge_weights = None
    X, share, (n, p) = design.X, design.share, design.X.shape
    as_rows = Rows if ridge_weights is None else RowsForUnevenRidge
    rows = as_rows(matrix=X, share=share, max_active=max(n - intercept, 1))
    quadratic: Quadratic
    if forms_gram(n, p, by_homotopy=by_homotopy):
        # A rough unit is enough to form G, whose diagonal then spares two passes over X.
        size = lax.stop_gradient(column_means(share, jnp.abs, X))
        gram = rows.to_gram(nonzero_or_one(size))
        rest = lax.stop_gradient(column_norms(gram))
        quadratic = Gram(matrix=gram.matrix / jnp.outer(rest, rest))
        x_unit = nonzero_or_one(size) * rest
        table_X, norms = X, x_unit
    else:
        size = lax.stop_gradient(root_mean_square(X, share))
        x_unit = nonzero_or_one(size)
        quadratic = replace(rows, matrix=X / x_unit[None])
        table_X, norms = quadratic.matrix, jnp.ones_like(x_unit)
    y_unit = nonzero_or_one(lax.stop_gradient(total(share * jnp.abs(design.y))))
    y = design.y / y_unit
    problem = make_problem(
        quadratic, row_product(share * y, X) / x_unit, penalty_weights, jnp.ones_like(size)
    )
    largest = float(jnp.finfo(y.dtype).max) ** 0.75  # This leaves room to multiply by a penalty.
    l2_weights = jnp.minimum(x_unit**-2, largest)
    if ridge_weights is not None:
        l2_weights = jnp.minimum(l2_weights * ridge_weights, largest)
    problem = replace(
        problem,
        l1_weights=problem.l1_weights / x_unit,
        l2_weights=l2_weights,
        allowed=problem.allowed & (size > 0),
    )
    certificate = ByRows(
        curvature=known_curvature(quadratic, could_have_full_rank=p <= n),
        table=Table(X=table_X, share=share, norms=norms, response=y),
        null_loss=total(share * y * y) / 2,
        x_mean=jnp.abs(design.x_mean) / design.scale / x_unit,
        y_mean=jnp.abs(design.y_mean) / y_unit,
    )
    return Scaled(problem, certificate, x_unit, y_unit)
