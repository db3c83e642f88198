"""The lasso, the elastic net and their paths."""

import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core.arguments import as_parameter, as_static_count
from jaxreg._core.reporting import checked, require_valid
from jaxreg._core.results import is_concrete
from jaxreg._core.validity import describe_invalid
from jaxreg._data.design import Sample, as_sample
from jaxreg._data.labels import reads_labels
from jaxreg._lasso import sparse_x
from jaxreg._lasso.calling import as_lams, as_settings, refined_if_needed, stopping_advice
from jaxreg._lasso.fit import N_LAMS, fit_constrained, fit_penalised, penalty_grid
from jaxreg._lasso.results import LassoFit


@reads_labels
@sparse_x.if_sparse(sparse_x.fit)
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
        X: Predictors, shape (n, p), dense or SciPy sparse; p may exceed n.
        y: Response, shape (n,).
        lam: λ ≥ 0. A `jax.vmap` over it alone costs one path.
        penalty_weights: v, shape (p,), never rescaled; 0 frees a column from the L1 penalty, and
            inf excludes it.
        weights: Row weights w ≥ 0, shape (n,). Weight 0 deletes a row.
        intercept: Whether to fit an unpenalised constant (static).
        standardize: Whether the penalty acts on columns of unit variance (static). The
            coefficients are in the units of X either way.
        tol: Bound on `info.error`, which covers the optimality conditions and the objective's
            relative distance from the optimum; 1e-8, or 1e-4 in float32.
        max_iter: Bound on the knots passed plus any Newton steps.

    Returns:
        A `LassoFit`.

    Examples:
        >>> import jaxreg
        >>> X, y = [[1, 1], [1, -1], [-1, 1], [-1, -1]], [3.5, 2.5, -2.5, -3.5]
        >>> print(jaxreg.lasso(X, y, 1.0).coef.round(6))
        [2. 0.]

    Source: Tibshirani (1996).
    """
    sample = as_sample(X, y, weights, intercept, standardize, no_columns_ok=True)
    lam = as_parameter("lam", lam, sample.y.dtype)
    return _fit("lasso", sample, lam, 1.0, penalty_weights, tol, max_iter)


@reads_labels
@sparse_x.if_sparse(sparse_x.fit)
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

    Args:
        X: Predictors, shape (n, p), dense or SciPy sparse; p may exceed n.
        y: Response, shape (n,).
        lam: λ ≥ 0.
        l1_ratio: a, from 0 to 1. 1 is `lasso` and 0 is `ridge` at nλ. With a < 1 there may be more
            than n non-zeros.
        penalty_weights: v, shape (p,), never rescaled; 0 frees a column from the L1 penalty, and
            inf excludes it.
        weights: Row weights w ≥ 0, shape (n,). Weight 0 deletes a row.
        intercept: Whether to fit an unpenalised constant (static).
        standardize: Whether the penalty acts on columns of unit variance (static). The
            coefficients are in the units of X either way.
        tol: Bound on `info.error`, which covers the optimality conditions and the objective's
            relative distance from the optimum; 1e-8, or 1e-4 in float32.
        max_iter: Bound on the knots passed plus any Newton steps.

    Returns:
        A `LassoFit`.

    Examples:
        >>> import jaxreg
        >>> X, y = [[1, 1], [1, -1], [-1, 1], [-1, -1]], [3.5, 2.5, -2.5, -3.5]
        >>> print(jaxreg.elastic_net(X, y, 2.0, 0.5).coef.round(6))
        [1. 0.]

    Source: Zou and Hastie (2005), without their rescaling.
    """
    sample = as_sample(X, y, weights, intercept, standardize, no_columns_ok=True)
    lam = as_parameter("lam", lam, sample.y.dtype)
    return _fit("elastic_net", sample, lam, l1_ratio, penalty_weights, tol, max_iter)


@reads_labels
@sparse_x.if_sparse(sparse_x.path)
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
        X: Predictors, shape (n, p), dense or SciPy sparse; p may exceed n.
        y: Response, shape (n,).
        lams: Penalties, shape (m,), in any order; by default those of `lasso_lams`.
        l1_ratio: The L1 part of the penalty, as in `elastic_net`; 1 is the lasso.
        penalty_weights: v, shape (p,), never rescaled; 0 frees a column from the L1 penalty, and
            inf excludes it.
        weights: Row weights w ≥ 0, shape (n,). Weight 0 deletes a row.
        intercept: Whether to fit an unpenalised constant (static).
        standardize: Whether the penalty acts on columns of unit variance (static). The
            coefficients are in the units of X either way.
        tol: Bound on `info.error`, which covers the optimality conditions and the objective's
            relative distance from the optimum; 1e-8, or 1e-4 in float32.
        max_iter: Bound on the knots passed plus any Newton steps.

    Returns:
        A `LassoFit` whose fields have a leading axis of length m.

    Examples:
        >>> import jaxreg
        >>> X, y = [[1, 1], [1, -1], [-1, 1], [-1, -1]], [3.5, 2.5, -2.5, -3.5]
        >>> print(jaxreg.lasso_path(X, y, [4.0, 1.0, 0.1]).df)
        [0 1 2]
    """
    sample = as_sample(X, y, weights, intercept, standardize, no_columns_ok=True)
    grid = as_lams(sample, lams)
    return _fit("lasso_path", sample, grid, l1_ratio, penalty_weights, tol, max_iter)


@reads_labels
@sparse_x.if_sparse(sparse_x.constrained)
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
    """Minimise RSS subject to Σ|βⱼ| ≤ `bound`.

    Args:
        X: Predictors, shape (n, p), dense; p may exceed n.
        y: Response, shape (n,).
        bound: The most that Σ|βⱼ| may be; inf gives least squares.
        weights: Row weights w ≥ 0, shape (n,). Weight 0 deletes a row.
        intercept: Whether to fit an unpenalised constant (static).
        standardize: Whether the bound applies to the coefficients of columns of unit variance
            (static). The coefficients are in the units of X either way.
        tol: Bound on `info.error`, which covers the optimality conditions and the objective's
            relative distance from the optimum; 1e-8, or 1e-4 in float32.
        max_iter: Bound on the knots passed plus any Newton steps.

    Returns:
        A `LassoFit` whose `lam` is the equivalent penalty, or 0 if the bound is slack.

    Examples:
        >>> import jaxreg
        >>> X, y = [[1, 1], [1, -1], [-1, 1], [-1, -1]], [3.5, 2.5, -2.5, -3.5]
        >>> print(jaxreg.lasso_constrained(X, y, 2.0).lam.round(6))
        1.0
    """
    sample = as_sample(X, y, weights, intercept, standardize, no_columns_ok=True)
    bound = as_parameter("bound", bound, sample.y.dtype)
    padded = sample.padded(bound, tol, max_iter)
    settings = as_settings(padded, 1.0, None, tol, max_iter)
    return checked(
        "lasso_constrained",
        lambda: fit_constrained(padded, bound, settings),
        stopping_advice(settings.max_iter),
        **sample.arrays,
        **settings.arrays,
        bound=bound,
    )


@reads_labels
@sparse_x.if_sparse(sparse_x.grid)
def lasso_lams(
    X: ArrayLike,
    y: ArrayLike,
    *,
    l1_ratio: ArrayLike = 1.0,
    n_lams: int = N_LAMS,
    min_ratio: ArrayLike | None = None,
    penalty_weights: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    intercept: bool = True,
    standardize: bool = False,
) -> Array:
    """A geometric grid, falling from the smallest λ at which every penalised slope is zero.

    Args:
        X: Predictors, shape (n, p), dense or SciPy sparse; p may exceed n.
        y: Response, shape (n,).
        l1_ratio: The L1 part of the penalty, as in `elastic_net`; taken as at least 1e-3.
        n_lams: How many penalties (static).
        min_ratio: The last penalty over the first: 1e-3 if n > p, else 1e-2.
        penalty_weights: v, shape (p,), never rescaled; 0 frees a column from the L1 penalty, and
            inf excludes it.
        weights: Row weights w ≥ 0, shape (n,). Weight 0 deletes a row.
        intercept: Whether to fit an unpenalised constant (static).
        standardize: Whether the penalty acts on columns of unit variance (static).

    Returns:
        The penalties, shape (n_lams,); NaN under `jit` if the input is invalid.

    Examples:
        >>> import jaxreg
        >>> X, y = [[1, 1], [1, -1], [-1, 1], [-1, -1]], [3.5, 2.5, -2.5, -3.5]
        >>> print(jaxreg.lasso_lams(X, y, n_lams=3, min_ratio=0.01).round(6))
        [3.   0.3  0.03]
    """
    sample = as_sample(X, y, weights, intercept, standardize, no_columns_ok=True)
    padded = sample.padded(l1_ratio, min_ratio, penalty_weights)
    settings = as_settings(padded, l1_ratio, penalty_weights, None, None)
    if min_ratio is not None:
        min_ratio = as_parameter("min_ratio", min_ratio, sample.y.dtype)
    n_lams = as_static_count("n_lams", n_lams)
    arguments = {**sample.arrays, **settings.arrays, "min_ratio": min_ratio}
    require_valid("lasso_lams", **arguments)
    lams = penalty_grid(padded, settings, min_ratio, n_lams=n_lams)
    # Arrays on an accelerator are checked only there.
    if is_concrete(lams) and np.isnan(np.asarray(lams)).any():
        raise ValueError(f"lasso_lams: {describe_invalid(**arguments)}")
    return lams


def _fit(
    function: str,
    sample: Sample,
    lam: Array | None,
    l1_ratio: ArrayLike,
    penalty_weights: ArrayLike | None,
    tol: ArrayLike | None,
    max_iter: ArrayLike | None,
) -> LassoFit:
    padded = sample.padded(lam, l1_ratio, penalty_weights, tol, max_iter)
    settings = as_settings(padded, l1_ratio, penalty_weights, tol, max_iter)
    return checked(
        function,
        lambda: refined_if_needed(fit_penalised, padded, lam, settings),
        stopping_advice(settings.max_iter),
        **sample.arrays,
        **settings.arrays,
        **{"lams" if function == "lasso_path" else "lam": lam},
    )
