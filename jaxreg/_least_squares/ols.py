"""Ordinary and weighted least squares."""

from typing import Any

import numpy as np
from jax.typing import ArrayLike

from jaxreg._core.arguments import as_traced_count, require_affordable, require_option
from jaxreg._core.reporting import checked, float64_advice, warn
from jaxreg._core.results import Status, is_concrete, is_plain
from jaxreg._core.validity import NON_NEGATIVE, Rule
from jaxreg._data.design import Sample, as_sample
from jaxreg._data.labels import Names, column_names, reads_labels, variable_names
from jaxreg._data.padding import pad_rows
from jaxreg._least_squares.certificate import UNRESOLVED
from jaxreg._least_squares.clusters import as_cluster_codes, require_two_clusters
from jaxreg._least_squares.ols_core import fit_ols
from jaxreg._least_squares.ols_fit import OLSFit
from jaxreg._least_squares.summary import cautions

_COV_TYPES = ("classical", "HC0", "HC1", "HC2", "HC3", "cluster", "HAC")
_RULES = {"lags": Rule(NON_NEGATIVE.holds, "at least 0")}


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
            G/(G − 1)·(n − 1)/(n − rank), and tests have G − 1 degrees of freedom.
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
    require_option("cov_type", cov_type, _COV_TYPES)
    _require_exactly_when(cov_type, "cluster", "clusters", clusters)
    _require_exactly_when(cov_type, "HAC", "lags", lags)
    _require_affordable_covariance(*sample.X.shape)
    codes = None if clusters is None else as_cluster_codes(clusters, sample)
    n_lags = None if lags is None else as_traced_count("lags", lags)

    def compute() -> OLSFit:
        padded, padded_codes = sample.padded(codes, n_lags), codes
        if codes is not None and is_plain((sample, codes)):
            require_two_clusters(codes)
            padded_codes = pad_rows(codes, len(padded.y))
        return fit_ols(padded, padded_codes, n_lags, cov_type=cov_type)

    advice: dict[Status, Any] = {
        Status.NOT_CONVERGED: UNRESOLVED,
        Status.RANK_DEFICIENT: lambda fit: _why_deficient(fit, sample, column_names(X)),
    }
    fit = checked("ols", compute, advice, _RULES, **sample.arrays, lags=n_lags)
    if cov_type != "classical" and is_concrete(fit):
        for caution in cautions(fit):
            warn(f"ols: {caution}", UserWarning)
    return fit


def _require_affordable_covariance(n: int, p: int) -> None:
    alternative = "ridge at lam=0 gives the same fit without it"
    require_affordable("the covariance", (p, p), alternative)
    if p > n:  # Then these, and not the data, set the size of the call.
        require_affordable("the covariance and its working copies", (3, p, p), alternative)


def _require_exactly_when(cov_type: str, kind: str, name: str, value: Any) -> None:
    if cov_type == kind and value is None:
        raise ValueError(f'cov_type="{kind}" needs {name}=')
    if cov_type != kind and value is not None:
        raise ValueError(f'{name} is only used with cov_type="{kind}", not with "{cov_type}"')


def _why_deficient(fit: OLSFit, sample: Sample, names: Names | None) -> str:
    sampling, p = fit._sampling, sample.X.shape[1]
    rank = int(np.asarray(sampling.kept).sum()) - sample.intercept
    opening = "the design is rank deficient, so this is the minimum-norm fit"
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
