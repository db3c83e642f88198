"""The lassos behind the tests: of the response on the columns, and of a column on the others.

The homotopy only finds the penalty and the signs. The coefficients are then solved for afresh on
that support, which certifies them, and gives them their derivatives.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.accuracy import default_tol
from jaxreg._core.batching import in_turn_on_cpu, map_in_groups
from jaxreg._core.factorisations import cholesky, cholesky_solve
from jaxreg._core.linalg import identity_outside
from jaxreg._core.platforms import precise
from jaxreg._core.reductions import peak
from jaxreg._core.results import Info, make_info
from jaxreg._core.sums import row_product
from jaxreg._data.design import Design
from jaxreg._data.gram import Gram, Quadratic, Rows
from jaxreg._debiased.penalty_rules import LeastRisk, OnGrid, SquareRoot
from jaxreg._l1.homotopy import walk
from jaxreg._l1.problem import LassoProblem, make_problem, most_knots

T = TypeVar("T")

# Up to this many columns, XᵀX is the quicker form even of a wide table.
_MOST_FOR_GRAM = 256
# The columns that are regressed at one time hold about this many numbers between them.
_ENTRIES_AT_ONCE = 2**21


class Table(NamedTuple):
    """Centred columns of length 1, so that their products are correlations.

    Attributes:
        X: Zero in a constant column, and in the rows that were added as padding.
        quadratic: XᵀX, which is formed only if it is small.
        n: The number of real rows, as a float.
    """

    X: Array
    quadratic: Quadratic
    n: Array

    @property
    def most_nonzero(self) -> int:
        """Room for any support that a penalty rule accepts."""
        return min(self.X.shape[1], max((len(self.X) - 1) // 2, 1))


class Support(NamedTuple):
    """The columns `ids`, of which only some are `used`, and the Cholesky factor of their XᵀX."""

    ids: Array
    used: Array
    root: Array

    def solve(self, rhs: Array) -> Array:
        """Apply the inverse of that matrix to a vector over all columns. It is zero elsewhere."""
        solved = cholesky_solve(self.root, jnp.where(self.used, rhs[self.ids], 0))
        return jnp.zeros_like(rhs).at[self.ids].set(solved, unique_indices=True)


class Regression(NamedTuple):
    """A lasso at the penalty that a rule chose.

    Attributes:
        refitted: The least-squares coefficients on its support.
        is_found: Whether the rule accepted any penalty. If not, the coefficients are zero.
        error: The largest violation of the optimality conditions.
    """

    coef: Array
    refitted: Array
    support: Support
    is_found: Array
    error: Array
    n_knots: Array

    @property
    def checks(self) -> "Checks":
        """What the status needs of it."""
        return Checks(self.is_found, self.error, self.n_knots)


class Checks(NamedTuple):
    """The fields of `Regression` that say whether it can be trusted."""

    is_found: Array
    error: Array
    n_knots: Array


def as_table(design: Design) -> Table:
    """The columns of a standardised design whose weights are 0 or 1."""
    X, (n, p) = design.X * jnp.sqrt(design.share)[:, None], design.X.shape
    rows = Rows(matrix=X, share=jnp.ones_like(design.share), max_active=min(p, n // 2 + 1))
    quadratic = rows.to_gram(jnp.ones_like(X[0])) if p <= max(n, _MOST_FOR_GRAM) else rows
    return Table(X, quadratic, design.weights.sum())


def regress_response(table: Table, y: Array) -> Regression:
    """The lasso of least estimated risk, for a centred response of length 1."""
    target = row_product(y, table.X)
    return _regress(table, y, LeastRisk(target=target, n=table.n), jnp.ones(len(target), bool))


def regress_columns(table: Table, columns: Array, keep: Callable[[Regression], T]) -> T:
    """Fit the square-root lasso of each of `columns` on all the others, and `keep` part of it."""
    n, p = table.X.shape

    def regress(j: Array) -> T:
        x = table.X[:, j]
        rule = SquareRoot(target=row_product(x, table.X), n=table.n)
        fit = _regress(table, x, rule, jnp.arange(p, dtype=jnp.int32) != j)
        return keep(fit._replace(is_found=fit.is_found & x.any()))

    each_holds = n + p * (p if isinstance(table.quadratic, Gram) else 1) + table.most_nonzero**2
    return map_in_groups(regress, columns, max(_ENTRIES_AT_ONCE // each_holds, 1))


def info_of(checks: Checks, *, valid: Array, is_testable: Array) -> Info:
    """One status for all the lassos behind some tests."""
    error = peak(checks.error)
    return make_info(
        error=error,
        n_iter=checks.n_knots.max(),
        valid=valid,
        converged=error <= default_tol(error),
        full_rank=is_testable.all(),
    )


def _regress(table: Table, y: Array, rule: OnGrid, is_allowed: Array) -> Regression:
    weights = jnp.where(is_allowed, jnp.ones_like(rule.target), jnp.inf)
    problem = make_problem(table.quadratic, rule.target, weights, jnp.ones_like(rule.target))
    sign, lam, n_knots = _signs_and_penalty(*lax.stop_gradient((problem, rule)))
    support = _support(table, sign != 0)
    refitted, shrinkage = jax.vmap(support.solve)(jnp.stack([rule.target, lam * sign]))
    coef = refitted - shrinkage

    gradient = row_product(y - table.X @ coef, table.X)
    on_support = jnp.maximum(jnp.abs(gradient - lam * sign), -sign * coef)
    violation = jnp.where(sign != 0, on_support, jnp.abs(gradient) - lam)
    error = peak(lax.stop_gradient(jnp.where(is_allowed & (lam > 0), violation, 0)))
    return Regression(coef, refitted, support, lam > 0, error, n_knots)


@in_turn_on_cpu
@jax.jit
@precise
def _signs_and_penalty(problem: LassoProblem, rule: OnGrid) -> tuple[Array, Array, Array]:
    limit = jnp.asarray(most_knots(problem.quadratic.max_active), jnp.int32)
    point, _ = walk(problem, jnp.zeros_like(rule.n), rule, limit)
    return jnp.sign(point.coef[0]), point.lam[0], point.n_knots[0]


def _support(table: Table, is_active: Array) -> Support:
    # top_k is fast only in float32.
    holds, ids = lax.top_k(is_active.astype(jnp.float32), table.most_nonzero)
    if isinstance(table.quadratic, Gram):
        block = table.quadratic.matrix[ids][:, ids]
    else:
        block = row_product(table.X[:, ids], table.X[:, ids])
    return Support(ids, holds > 0, cholesky(identity_outside(holds > 0, block)))
