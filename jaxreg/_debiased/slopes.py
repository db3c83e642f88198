"""Tests of slopes after the lasso, which allow for its bias.

Let β be the lasso's slopes, S their support and r their residual. Let z be what a regression on the
other columns leaves of column j, and u what least squares on the rest of S leaves of z. Then

    estimate = βⱼ + zᵀr/uᵀxⱼ,    stderr = sd(uᵀ·noise)/|uᵀxⱼ|.

Zhang and Zhang (2014) divide by zᵀxⱼ, and Bellec and Zhang (2022) by (1 − |S|/n) times that. The
divisor here gives each column its own factor. It rests on simulation, and not on a theorem.
"""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core.arguments import as_traced_count, require_option
from jaxreg._core.compiling import iterative_core
from jaxreg._core.derivatives import blank_if_failed
from jaxreg._core.factorisations import cholesky_solve
from jaxreg._core.linalg import epsilon, nonzero_or_one, root_mean_square, safe_sqrt
from jaxreg._core.reporting import checked
from jaxreg._core.results import Status, is_concrete
from jaxreg._core.sums import row_product, total, totals_by_label
from jaxreg._data.design import Sample, as_sample, make_design
from jaxreg._data.labels import (
    Names,
    column_names,
    variable_names,
    warn_if_indexes_differ,
    with_names,
)
from jaxreg._debiased.messages import UNCERTIFIED, require_rows, why_untestable
from jaxreg._debiased.regressions import (
    Checks,
    Regression,
    Support,
    as_table,
    info_of,
    regress_columns,
    regress_response,
)
from jaxreg._inference.cov_type import CovType, as_cov_type, require_two_clusters
from jaxreg._inference.sandwich import count_clusters
from jaxreg._inference.wald import TTest, tests_of


def lasso_test(
    X: ArrayLike,
    y: ArrayLike,
    *,
    columns: Any = None,
    refit: bool = True,
    cov_type: str = "classical",
    clusters: Any = None,
) -> TTest:
    """Estimates, intervals and p-values for the slopes of a linear model, even if p exceeds n.

    This is a debiased lasso, with an intercept and with penalties that it chooses itself. It
    assumes that few slopes matter. Its correction rests on simulation and not on a theorem, and
    many weak confounders bias it with no sign in the result. If n is well above p, use `ols`.

    Args:
        X: Predictors, shape (n, p). For the effect of a treatment, include it among the controls.
        y: Response, shape (n,). A `jax.vmap` over it alone shares most of the work.
        columns: Which slopes to test: positions, or the names of a frame's columns. By default
            all. The cost grows with their number, and a few need no p × p array.
        refit: Static. Whether each tested column is freed of its predictors by least squares, or
            only by the lasso. False finds more, but is biased where controls drive a treatment.
        cov_type: Static. "classical"; "HC3" to allow for unequal variances; or "cluster" to allow
            also for dependence within `clusters`.
        clusters: Each row's cluster, shape (n,), as in `ols`.

    Returns:
        A `TTest` with an entry for each of `columns`, in the units of X. The test of a column that
        is constant, or that the others determine, is NaN; the status is then `RANK_DEFICIENT`.

    Examples:
        >>> import jaxreg, numpy as np
        >>> rng = np.random.default_rng(0)
        >>> X = rng.standard_normal((40, 50))
        >>> tests = jaxreg.lasso_test(X, 2 * X[:, 7] + rng.standard_normal(40), columns=[7, 8])
        >>> print(tests.names, tests.p_value < 0.01)
        ('x7', 'x8') [ True False]
    """
    warn_if_indexes_differ({"X": X, "y": y, "clusters": clusters})
    sample = as_sample(X, y, None, intercept=True, standardize=True)
    (n, p), names = sample.X.shape, column_names(X)
    require_rows("lasso_test", n)
    require_option("refit", refit, (True, False))
    require_option("cov_type", cov_type, ("classical", "HC3", "cluster"))
    kind = as_cov_type(cov_type, clusters, None, weights=None, n_rows=n)
    if kind.is_two_way:
        raise ValueError("lasso_test clusters one way only; pass one label for each row")
    tested: Any = np.arange(p, dtype=np.int32) if columns is None else _positions(columns, names, p)

    def compute() -> TTest:
        require_two_clusters("lasso_test", kind, sample)
        padded = sample.padded(tested, kind)
        return _test_slopes(padded, tested, kind.padded(len(padded.y)), refit=bool(refit))

    def why_nan(tests: TTest) -> str:
        lost = np.asarray(tested)[np.isnan(np.asarray(tests.estimate))]
        return why_untestable(sample.X, lost, variable_names(None, names, p))

    advice: Any = {Status.NOT_CONVERGED: UNCERTIFIED, Status.RANK_DEFICIENT: why_nan}
    tests = checked("lasso_test", compute, advice, **sample.arrays)
    if columns is not None and is_concrete(tested):
        labels = variable_names(None, names, p)
        names = tuple(labels[j] for j in np.asarray(tested))
    return with_names(tests, names)


def _positions(columns: Any, names: Names | None, p: int) -> Any:
    if not is_concrete(columns):
        traced = jnp.atleast_1d(jnp.asarray(columns))
        return as_traced_count("columns", traced, (len(traced),))
    listed = np.atleast_1d(np.asarray(columns, object))
    if listed.ndim != 1 or not len(listed):
        raise ValueError("columns must list one or more positions or names")
    return np.array([_position(column, names, p) for column in listed], np.int32)


def _position(column: Any, names: Names | None, p: int) -> int:
    if isinstance(column, str):
        if names is None:
            raise ValueError(f"columns holds the name {column!r}, but X is not a frame")
        if (count := names.count(column)) != 1:
            raise ValueError(f"X has {count or 'no'} columns named {column!r}")
        return names.index(column)
    if isinstance(column, bool | np.bool_) or not hasattr(column, "__index__"):
        raise TypeError(
            f"columns must hold positions or names, not {column!r}; np.flatnonzero gives the "
            "positions of a mask"
        )
    if not -p <= column < p:
        raise ValueError(f"columns holds the position {column}, but X has {p} columns")
    return int(column) % p


@iterative_core(lambda sample, columns, *_, **__: 2 + len(columns) / 2)
def _test_slopes(sample: Sample, columns: Array, cov_type: CovType, *, refit: bool) -> TTest:
    design = make_design(sample)
    table, p = as_table(design), len(design.scale)
    are_in_range, columns = ((columns >= -p) & (columns < p)).all(), columns % p
    tested = table.X[:, columns]

    def explained(fit: Regression) -> tuple[Array, Checks]:
        return table.X @ (fit.refitted if refit else fit.coef), fit.checks

    fitted, checks = regress_columns(table, columns, explained)
    Z = tested - fitted.T

    y_scale = nonzero_or_one(root_mean_square(design.y[:, None], design.share)[0])
    y = design.y / y_scale * jnp.sqrt(design.share)
    lasso = regress_response(table, y)
    residual = y - table.X @ lasso.coef
    U, is_selected = _free_of_support(table.X, lasso.support, Z, columns)
    divisor = total(U * tested)
    is_testable = checks.is_found & (jnp.abs(divisor) > 100 * epsilon(divisor))
    divisor = jnp.where(is_testable, divisor, 1)
    variance, df = _variance(U, residual, is_selected, lasso.support, design.weights, cov_type)

    estimate = lasso.coef[columns] + row_product(residual, Z) / divisor
    estimate, stderr = (
        jnp.where(is_testable, x * (y_scale / design.scale[columns]), jnp.nan)
        for x in (estimate, safe_sqrt(variance) / jnp.abs(divisor))
    )
    valid = design.valid & cov_type.is_valid(design.weights) & are_in_range
    checks = jax.tree.map(jnp.append, checks, lasso.checks)
    info = info_of(checks, valid=valid, is_testable=is_testable)
    return replace(blank_if_failed(info, tests_of(jnp, estimate, stderr, df), sample), info=info)


def _free_of_support(X: Array, support: Support, Z: Array, columns: Array) -> tuple[Array, Array]:
    """Each z's residual on the support less its own column, and whether that is in the support."""
    A = jnp.where(support.used[None], X[:, support.ids], 0)
    inverse = cholesky_solve(support.root, jnp.eye(len(support.ids), dtype=A.dtype))
    slopes = inverse @ row_product(A, Z)
    # To drop column i from a regression, subtract from the slopes the multiple of column i of the
    # inverse that makes slope i zero.
    is_own = support.used[:, None] & (support.ids[:, None] == columns[None])
    slopes -= inverse @ jnp.where(is_own, slopes / jnp.diagonal(inverse)[:, None], 0)
    return Z - A @ slopes, is_own.any(axis=0)


def _variance(
    U: Array,
    residual: Array,
    is_selected: Array,
    support: Support,
    weights: Array,
    cov_type: CovType,
) -> tuple[Array, Array]:
    """The variance of each u's product with the noise, and its degrees of freedom."""
    n = (weights > 0).sum(dtype=jnp.int32)
    df = n - 1 - support.used.sum(dtype=jnp.int32)
    squared_length = total(U * U)
    if cov_type.name == "classical":
        return squared_length * total(residual * residual) / df.astype(U.dtype), df
    # The fit has shrunk the residuals along u only if it selected that column.
    leverage = jnp.where(is_selected[None], U * U / nonzero_or_one(squared_length)[None], 0)
    terms, inflation = U * residual[:, None], n.astype(U.dtype) / df.astype(U.dtype)
    if cov_type.clusters is not None:
        codes = cov_type.clusters[:, 0]
        terms, leverage = (totals_by_label(x, codes, len(codes)) for x in (terms, leverage))
        df = count_clusters(weights > 0, codes) - 1
    return inflation * total((terms / nonzero_or_one(1 - leverage)) ** 2), df
