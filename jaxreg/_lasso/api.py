"""The lasso, the elastic net and their paths."""

from typing import Any

import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core.arguments import as_parameter, as_static_count, as_stopping, require_affordable
from jaxreg._core.reporting import report
from jaxreg._core.results import is_concrete
from jaxreg._core.validity import describe_invalid
from jaxreg._data.design import Sample, as_sample
from jaxreg._l1.problem import DEFAULT_TOL, default_max_iter
from jaxreg._l1.solve import mending_on_demand
from jaxreg._lasso.fit import LassoFit, fit_constrained, fit_penalised, penalty_grid

_N_LAMS = 100


def lasso(
    X: ArrayLike,
    y: ArrayLike,
    lam: ArrayLike,
    *,
    penalty_weights: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    intercept: bool = True,
    standardize: bool = False,
    tol: ArrayLike | None = None,
    max_iter: ArrayLike | None = None,
) -> LassoFit:
    """Minimise RSS/2n + λ Σ vⱼ|βⱼ|, where RSS = Σ wᵢrᵢ² and n = Σ wᵢ.

    Args:
        X: Predictors, shape (n, p); p may exceed n.
        y: Response, shape (n,).
        lam: λ ≥ 0. A `jax.vmap` over it alone costs one path.
        penalty_weights: v, shape (p,), never rescaled; 0 frees a column and inf excludes it.
        weights: Row weights w ≥ 0, shape (n,).
        intercept: Whether to fit an unpenalised constant (static).
        standardize: Whether the penalty acts on columns of unit variance (static). The
            coefficients are in the units of X either way.
        tol: Bound on the unit-free optimality error; 1e-8, or 1e-4 in float32.
        max_iter: Bound on the knots passed plus any Newton steps.

    Returns:
        A `LassoFit`.

    Example:
        >>> import jaxreg
        >>> X, y = [[1, 1], [1, -1], [-1, 1], [-1, -1]], [3.5, 2.5, -2.5, -3.5]
        >>> print(jaxreg.lasso(X, y, 1.0).coef.round(6))
        [2. 0.]

    Source: Tibshirani (1996).
    """
    sample = as_sample(X, y, weights, intercept, standardize)
    settings = as_settings(sample, 1.0, penalty_weights, tol, max_iter)
    return _fit("lasso", sample, as_parameter("lam", lam, sample.y.dtype), settings)


def elastic_net(
    X: ArrayLike,
    y: ArrayLike,
    lam: ArrayLike,
    l1_ratio: ArrayLike,
    *,
    penalty_weights: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    intercept: bool = True,
    standardize: bool = False,
    tol: ArrayLike | None = None,
    max_iter: ArrayLike | None = None,
) -> LassoFit:
    """Minimise RSS/2n + λ(a Σ vⱼ|βⱼ| + ½(1−a)‖β‖²), where a is `l1_ratio`.

    a = 1 is `lasso`, whose other arguments this takes, and a = 0 is `ridge` at nλ. With a < 1
    there may be more than n non-zeros.

    Returns:
        A `LassoFit`.

    Example:
        >>> import jaxreg
        >>> X, y = [[1, 1], [1, -1], [-1, 1], [-1, -1]], [3.5, 2.5, -2.5, -3.5]
        >>> print(jaxreg.elastic_net(X, y, 2.0, 0.5).coef.round(6))
        [1. 0.]

    Source: Zou and Hastie (2005), without their rescaling.
    """
    sample = as_sample(X, y, weights, intercept, standardize)
    settings = as_settings(sample, l1_ratio, penalty_weights, tol, max_iter)
    return _fit("elastic_net", sample, as_parameter("lam", lam, sample.y.dtype), settings)


def lasso_path(
    X: ArrayLike,
    y: ArrayLike,
    lams: ArrayLike | None = None,
    *,
    l1_ratio: ArrayLike = 1.0,
    penalty_weights: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    intercept: bool = True,
    standardize: bool = False,
    tol: ArrayLike | None = None,
    max_iter: ArrayLike | None = None,
) -> LassoFit:
    """`elastic_net` at each of `lams`, in one pass. By default that is the lasso.

    Args:
        lams: Penalties, shape (m,), in any order; by default those of `lasso_lams`. The other
            arguments are those of `lasso` and `elastic_net`.

    Returns:
        A `LassoFit` whose fields have a leading axis of length m.

    Example:
        >>> import jaxreg
        >>> X, y = [[1, 1], [1, -1], [-1, 1], [-1, -1]], [3.5, 2.5, -2.5, -3.5]
        >>> print(jaxreg.lasso_path(X, y, [4.0, 1.0, 0.1]).df)
        [0 1 2]
    """
    sample = as_sample(X, y, weights, intercept, standardize)
    settings = as_settings(sample, l1_ratio, penalty_weights, tol, max_iter)
    return _fit("lasso_path", sample, as_grid(sample, lams, settings), settings)


def lasso_constrained(
    X: ArrayLike,
    y: ArrayLike,
    bound: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    intercept: bool = True,
    standardize: bool = False,
    tol: ArrayLike | None = None,
    max_iter: ArrayLike | None = None,
) -> LassoFit:
    """Minimise RSS subject to Σ|βⱼ| ≤ `bound`. The other arguments are those of `lasso`.

    With `standardize`, the bound applies to the coefficients of the standardised columns.

    Returns:
        A `LassoFit` whose `lam` is the equivalent penalty, or 0 if the bound is slack.

    Example:
        >>> import jaxreg
        >>> X, y = [[1, 1], [1, -1], [-1, 1], [-1, -1]], [3.5, 2.5, -2.5, -3.5]
        >>> print(jaxreg.lasso_constrained(X, y, 2.0).lam.round(6))
        1.0
    """
    sample = as_sample(X, y, weights, intercept, standardize)
    bound = as_parameter("bound", bound, sample.y.dtype)
    settings = as_settings(sample, 1.0, None, tol, max_iter)
    fit = fit_constrained(sample, bound, settings["tol"], settings["max_iter"])
    return report(fit, "lasso_constrained", **sample.arrays, bound=bound, **settings)


def lasso_lams(
    X: ArrayLike,
    y: ArrayLike,
    *,
    l1_ratio: ArrayLike = 1.0,
    n_lams: int = _N_LAMS,
    min_ratio: ArrayLike | None = None,
    penalty_weights: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    intercept: bool = True,
    standardize: bool = False,
) -> Array:
    """A geometric grid, falling from the smallest λ at which every penalised slope is zero.

    Args:
        l1_ratio: The elastic net's L1 share, taken as at least 1e-3.
        n_lams: How many penalties (static).
        min_ratio: The last penalty over the first: 1e-3 if n > p, else 1e-2. The other arguments
            are those of `lasso`.

    Returns:
        The penalties, shape (n_lams,); NaN under `jit` if the input is invalid.

    Example:
        >>> import jaxreg
        >>> X, y = [[1, 1], [1, -1], [-1, 1], [-1, -1]], [3.5, 2.5, -2.5, -3.5]
        >>> print(jaxreg.lasso_lams(X, y, n_lams=3, min_ratio=0.01).round(6))
        [3.   0.3  0.03]
    """
    sample = as_sample(X, y, weights, intercept, standardize)
    settings = as_settings(sample, l1_ratio, penalty_weights, None, None)
    if min_ratio is not None:
        min_ratio = as_parameter("min_ratio", min_ratio, sample.y.dtype)
    lams = _default_grid(sample, settings, min_ratio, as_static_count("n_lams", n_lams))
    if is_concrete(lams) and np.isnan(np.asarray(lams)).any():
        cause = describe_invalid(**sample.arrays, min_ratio=min_ratio, **settings)
        raise ValueError(f"lasso_lams: {cause}")
    return lams


def as_settings(
    sample: Sample,
    l1_ratio: ArrayLike,
    penalty_weights: ArrayLike | None,
    tol: ArrayLike | None,
    max_iter: ArrayLike | None,
) -> dict[str, Any]:
    """The keywords of `fit_penalised`. A ratio known to be 1 becomes None: the exact path."""
    shape, dtype = sample.X.shape, sample.y.dtype
    ratio = as_parameter("l1_ratio", l1_ratio, dtype)
    if penalty_weights is not None:
        penalty_weights = as_parameter("penalty_weights", penalty_weights, dtype, shape[1:])
    tol, max_iter = as_stopping(
        tol, max_iter, dtype, default_tol=DEFAULT_TOL, default_max_iter=default_max_iter(min(shape))
    )
    return {
        "l1_ratio": None if isinstance(ratio, np.ndarray) and ratio == 1 else ratio,
        "penalty_weights": penalty_weights,
        "tol": tol,
        "max_iter": max_iter,
    }


def as_grid(sample: Sample, lams: ArrayLike | None, settings: dict[str, Any]) -> Array:
    """The penalties that the user gave, or the default grid."""
    if lams is None:
        return _default_grid(sample, settings, None, _N_LAMS)
    grid = as_parameter("lams", lams, sample.y.dtype, (None,))
    require_affordable("the path", (len(grid), sample.X.shape[1]), "pass fewer lams at a time")
    return grid


def _default_grid(
    sample: Sample, settings: dict[str, Any], min_ratio: Array | None, n_lams: int
) -> Array:
    return penalty_grid(
        sample, settings["l1_ratio"], min_ratio, settings["penalty_weights"], n_lams=n_lams
    )


def _fit(function: str, sample: Sample, lam: Array, settings: dict[str, Any]) -> LassoFit:
    fit = mending_on_demand(fit_penalised, sample, lam, **settings)
    penalties = {"lams" if lam.ndim else "lam": lam}
    return report(fit, function, **sample.arrays, **settings, **penalties)
