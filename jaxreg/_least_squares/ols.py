"""Ordinary and weighted least squares."""

from typing import Any

import numpy as np
from jax.typing import ArrayLike

from jaxreg._core.arguments import require_affordable
from jaxreg._core.reporting import checked, float64_advice, with_fallback_if_needed
from jaxreg._core.results import Status
from jaxreg._core.sharding import is_spread
from jaxreg._data.design import Sample, as_sample
from jaxreg._data.labels import Names, column_names, reads_labels, variable_names
from jaxreg._inference.cov_type import LAGS_RULE, as_cov_type, require_two_clusters
from jaxreg._inference.estimates import warn_of_weak_errors
from jaxreg._least_squares.certificate import UNRESOLVED
from jaxreg._least_squares.ols_core import fit_ols
from jaxreg._least_squares.ols_fit import OLSFit


@reads_labels
def ols(
    X: ArrayLike,
    y: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    intercept: bool = True,
    cov_type: str = "classical",
    clusters: Any = None,
    lags: ArrayLike | None = None,
) -> OLSFit:
    """Minimise Σ wᵢ(yᵢ − b − xᵢᵀβ)², with the covariance of the estimates.

    The rank is decided after centring and scaling, so it does not depend on the units of X. A
    deficient design gets the slopes of least norm, with NaN inference where not `estimable`.

    Args:
        X: Predictors, shape (n, p). Shape (n, 0) gives the model with only an intercept.
        y: Response, shape (n,).
        weights: Precision weights w ≥ 0, shape (n,), as in R's `lm`. Weight 0 deletes the row,
            whatever it holds.
        intercept: Static. Whether to fit b.
        cov_type: Static. "classical"; "HC0" to "HC3" to allow for unequal variances; "cluster"
            to allow also for dependence within `clusters`; or "HAC" (Newey and West) for
            dependence between rows up to `lags` apart. Under HC2 and HC3, errors that depend on a
            row of leverage 1 are NaN.
        clusters: Each row's cluster, shape (n,): numbers, which may be traced, or text,
            categories, dates or tuples. With G clusters the covariance is multiplied by
            G/(G − 1)·(n − 1)/(n − rank), and tests have G − 1 degrees of freedom. Shape (n, 2)
            clusters two ways, as by firm and by year; G is then the smaller count.
        lags: The longest lag of "HAC", a whole number from 0. Rows must be in the order of time.

    Returns:
        An `OLSFit`.

    Examples:
        >>> import jaxreg
        >>> fit = jaxreg.ols([[0], [1], [2], [3]], [1, 3, 4, 8])
        >>> print(fit.params.round(2), fit.t_test().p_value.round(3))
        [0.7 2.2] [0.471 0.035]
    """
    sample = as_sample(X, y, weights, intercept, no_columns_ok=bool(intercept))
    kind = as_cov_type(cov_type, clusters, lags, weights=sample.weights, n_rows=len(sample.y))
    _require_affordable_covariance(*sample.X.shape)

    def compute() -> OLSFit:
        require_two_clusters("ols", kind, sample)
        padded = sample.padded(kind)
        is_wide = len(sample.y) < sample.X.shape[1] + sample.intercept
        return with_fallback_if_needed(
            fit_ols, padded, kind.padded(len(padded.y)), expected=is_wide
        )

    advice: dict[Status, Any] = {
        Status.NOT_CONVERGED: UNRESOLVED,
        Status.RANK_DEFICIENT: lambda fit: _why_deficient(fit, sample, column_names(X)),
    }
    fit = checked("ols", compute, advice, LAGS_RULE, **sample.arrays, lags=kind.lags)
    warn_of_weak_errors("ols", fit)
    return fit


def _require_affordable_covariance(n: int, p: int) -> None:
    alternative = "ridge at lam=0 gives the same fit without it"
    require_affordable("the covariance", (p, p), alternative)
    if p > n:  # Then these, and not the data, set the size of the call.
        require_affordable("the covariance and its working copies", (3, p, p), alternative)


def _why_deficient(fit: OLSFit, sample: Sample, names: Names | None) -> str:
    rank, p = fit._sampling.count_slopes(), sample.X.shape[1]
    opening = "the design is rank deficient, so this is the minimum-norm fit"
    if is_spread(sample.X):
        return opening
    X = np.asarray(sample.X)
    X = X if sample.weights is None else X[np.asarray(sample.weights) > 0]
    if len(X) < p + sample.intercept:
        return f"{opening}: it has more parameters ({p + sample.intercept}) than rows ({len(X)})"
    idle = np.flatnonzero(np.equal(X, X[0] if sample.intercept else 0).all(axis=0))
    if rank + len(idle) == p:
        name = variable_names(None, names, p)[idle[0]]
        if X[0, idle[0]] == 0:
            return f"{opening}: column {name!r} is all zero"
        return f"{opening}: column {name!r} is constant, which the intercept already covers"
    if X.dtype == np.float32:
        return f"{opening}. If its columns are only nearly dependent, {float64_advice()}"
    return f"{opening}; fit.estimable marks the parameters that the data determine"
