"""Tests of partial correlations, from the square-root lasso of each column on the others.

Let γᵢⱼ be the slope of column j in the fit of column i, eᵢ that fit's residual and vᵢ its mean
square. The lasso's bias in mean(eᵢeⱼ) is removed to first order by

    ρᵢⱼ = (mean(eᵢeⱼ) + γᵢⱼvⱼ + γⱼᵢvᵢ)/√(vᵢvⱼ).

Source: Liu (2013), "Gaussian graphical model estimation with false discovery rate control".
"""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core.arguments import as_floats, require_affordable, require_shape
from jaxreg._core.compiling import iterative_core
from jaxreg._core.derivatives import blank_if_failed
from jaxreg._core.linalg import mirror
from jaxreg._core.reporting import checked
from jaxreg._core.results import Status
from jaxreg._core.sums import row_product, total
from jaxreg._data.design import Sample, make_design
from jaxreg._data.labels import column_names, reads_labels, variable_names, warn_if_covariance
from jaxreg._debiased.messages import UNCERTIFIED, require_rows, why_untestable
from jaxreg._debiased.regressions import as_table, info_of, regress_columns
from jaxreg._inference.wald import TTest, tests_of


@reads_labels
def edge_test(X: ArrayLike) -> TTest:
    """Test that each partial correlation is zero, even if there are more columns than rows.

    It assumes independent rows and a sparse graph. `discoveries` turns the p-values into a graph
    at a false discovery rate. Heavy tails raise that rate, and `cap_rows` brings it down again.

    Args:
        X: Observations, shape (n, p).

    Returns:
        A `TTest` whose fields are symmetric, with shape (p, p) and NaN on the diagonal. The errors
        are those for a partial correlation of zero, so the intervals of strong edges are wide.
        The tests of a column that is constant, or that the others determine, are NaN; the status
        is then `RANK_DEFICIENT`.

    Examples:
        >>> import jaxreg, numpy as np
        >>> chain = np.random.default_rng(0).standard_normal((90, 5)).cumsum(axis=1)
        >>> pairs = jaxreg.edge_test(chain).to_frame(list("abcde"))
        >>> print(pairs.index[pairs.p < 0.005].tolist())
        [('a', 'b'), ('b', 'c'), ('c', 'd'), ('d', 'e')]
    """
    (rows,) = as_floats(X=X)
    require_shape("X", rows, (None, None))
    n, p = rows.shape
    require_rows("edge_test", n)
    if p < 2:
        raise ValueError("edge_test needs at least 2 columns, and X has 1")
    require_affordable("the tests", (p, p), "lasso_test of one column on the rest tests its edges")
    warn_if_covariance("X", rows)
    no_response: Any = np.zeros(n, rows.dtype)
    sample = Sample(X=rows, y=no_response, weights=None, intercept=True, standardize=True)

    def why_nan(found: tuple[TTest, Array]) -> str:
        lost = np.flatnonzero(~np.asarray(found[1]))
        return why_untestable(rows, lost, variable_names(None, column_names(X), p))

    advice: Any = {Status.NOT_CONVERGED: UNCERTIFIED, Status.RANK_DEFICIENT: why_nan}
    return checked("edge_test", lambda: _test_edges(sample.padded()), advice, X=rows)[0]


@iterative_core(lambda sample: sample.X.shape[1] / 2)
def _test_edges(sample: Sample) -> tuple[TTest, Array]:
    """The tests, and which columns have any."""
    design = make_design(sample)
    table, p = as_table(design), len(design.scale)
    columns = jnp.arange(p, dtype=jnp.int32)
    slopes, checks = regress_columns(table, columns, lambda fit: (fit.coef, fit.checks))
    residuals = table.X - table.X @ slopes.T
    size = jnp.sqrt(jnp.where(checks.is_found, total(residuals * residuals), 1))
    residuals /= size[None]
    bias = slopes * size[None] / size[:, None]
    estimate = row_product(residuals, residuals) + bias + bias.T
    # Normal rows have variance 1/n. Heavy tails give more, which the fourth moments measure.
    variance = jnp.maximum(row_product(residuals**2, residuals**2), 1 / table.n)

    # Tail probabilities are costly, so each pair is tested once.
    first, second = (ids.astype(np.int32) for ids in np.triu_indices(p, 1))
    is_testable = checks.is_found[first] & checks.is_found[second]
    estimate = jnp.where(is_testable, estimate[first, second], jnp.nan)
    stderr = jnp.where(is_testable, variance[first, second] ** 0.5, jnp.nan)
    pairs = tests_of(jnp, estimate, stderr, (table.n - 1).astype(jnp.int32))
    blank = jnp.full_like(variance, jnp.nan)
    tests = jax.tree.map(lambda x: mirror(blank.at[first, second].set(x)) if x.ndim else x, pairs)
    info = info_of(checks, valid=design.valid, is_testable=checks.is_found)
    tests = blank_if_failed(info, tests, sample)
    return replace(tests, info=info, _is_of_edges=True), checks.is_found
