"""The lasso and the elastic net: at one penalty, along a path, and cross-validated."""

from jax import Array
from jax.typing import ArrayLike

from jaxreg._core.arguments import as_parameter
from jaxreg._data.grid import N_LAMS
from jaxreg._data.labels import reads_labels
from jaxreg._penalised.arguments import as_call
from jaxreg._penalised.calls import as_limits, fit_at, fit_path, grid_for
from jaxreg._penalised.cv import cross_validated
from jaxreg._penalised.fit import fit_within
from jaxreg._penalised.messages import reported
from jaxreg._penalised.results import LassoCV, LassoFit


@reads_labels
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
    call = as_call(
        "lasso",
        X,
        y,
        penalty_weights=penalty_weights,
        weights=weights,
        intercept=intercept,
        standardize=standardize,
    )
    return fit_at(call, lam, tol, max_iter)


@reads_labels
def elastic_net(
    X: ArrayLike,
    y: ArrayLike,
    lam: ArrayLike,
    l1_ratio: ArrayLike,
    *,
    penalty_weights: ArrayLike | None = None,
    ridge_weights: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    intercept: bool = True,
    standardize: bool = False,
    tol: ArrayLike | None = None,
    max_iter: ArrayLike | None = None,
) -> LassoFit:
    """Minimise RSS/2n + λ(a Σ vⱼ|βⱼ| + ½(1−a) Σ uⱼβⱼ²), where a is `l1_ratio`.

    Args:
        X: Predictors, shape (n, p), dense or SciPy sparse; p may exceed n.
        y: Response, shape (n,).
        lam: λ ≥ 0.
        l1_ratio: a, from 0 to 1. 1 is `lasso` and 0 is `ridge` at nλ. With a < 1 there may be more
            than n non-zeros.
        penalty_weights: v, shape (p,), never rescaled; 0 frees a column from the L1 penalty, and
            inf excludes it.
        ridge_weights: u, shape (p,), never rescaled; 0 frees a column from the ridge part, and inf
            excludes it. Passing the same vector as v and u gives glmnet's `penalty.factor`.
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
    call = as_call(
        "elastic_net",
        X,
        y,
        l1_ratio=l1_ratio,
        penalty_weights=penalty_weights,
        ridge_weights=ridge_weights,
        weights=weights,
        intercept=intercept,
        standardize=standardize,
    )
    return fit_at(call, lam, tol, max_iter)


@reads_labels
def lasso_path(
    X: ArrayLike,
    y: ArrayLike,
    lams: ArrayLike | None = None,
    *,
    l1_ratio: ArrayLike = 1.0,
    penalty_weights: ArrayLike | None = None,
    ridge_weights: ArrayLike | None = None,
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
        ridge_weights: Each column's factor in the ridge part; 0 frees it and inf excludes it.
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
    call = as_call(
        "lasso_path",
        X,
        y,
        l1_ratio=l1_ratio,
        penalty_weights=penalty_weights,
        ridge_weights=ridge_weights,
        weights=weights,
        intercept=intercept,
        standardize=standardize,
    )
    return fit_path(call, lams, tol, max_iter)


@reads_labels
def lasso_constrained(
    X: ArrayLike,
    y: ArrayLike,
    bound: ArrayLike,
    *,
    penalty_weights: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    intercept: bool = True,
    standardize: bool = False,
    tol: ArrayLike | None = None,
    max_iter: ArrayLike | None = None,
) -> LassoFit:
    """Minimise RSS subject to Σ vⱼ|βⱼ| ≤ `bound`.

    Args:
        X: Predictors, shape (n, p), dense; p may exceed n.
        y: Response, shape (n,).
        bound: The most that Σ vⱼ|βⱼ| may be; inf gives least squares.
        penalty_weights: v, shape (p,); 0 frees a column from the bound, and inf excludes it.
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
    call = as_call(
        "lasso_constrained",
        X,
        y,
        penalty_weights=penalty_weights,
        weights=weights,
        intercept=intercept,
        standardize=standardize,
    )
    if not call.model.is_least_squares:
        raise TypeError(
            "lasso_constrained needs a dense X; pass X.toarray(), or fit lasso_path, which takes a "
            "sparse one, and keep the last fit within the bound"
        )
    bound = as_parameter("bound", bound, call.model.y.dtype)
    model = call.model.padded(bound, tol, max_iter)
    limits = as_limits(model, tol, max_iter)
    return reported(call, lambda: fit_within(model, bound, limits), bound=bound, **limits._asdict())


@reads_labels
def lasso_lams(
    X: ArrayLike,
    y: ArrayLike,
    *,
    l1_ratio: ArrayLike = 1.0,
    n_lams: int = N_LAMS,
    min_ratio: ArrayLike | None = None,
    penalty_weights: ArrayLike | None = None,
    ridge_weights: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    intercept: bool = True,
    standardize: bool = False,
) -> Array:
    """A geometric grid, falling from the smallest λ at which every penalised slope is zero.

    The start is only approximate if a column is free of the L1 penalty but not of the ridge part.

    Args:
        X: Predictors, shape (n, p), dense or SciPy sparse; p may exceed n.
        y: Response, shape (n,).
        l1_ratio: The L1 part of the penalty, as in `elastic_net`; taken as at least 1e-3.
        n_lams: How many penalties (static).
        min_ratio: The last penalty over the first: 1e-3 if n > p, else 1e-2.
        penalty_weights: v, shape (p,), never rescaled; 0 frees a column from the L1 penalty, and
            inf excludes it.
        ridge_weights: Each column's factor in the ridge part; 0 frees it and inf excludes it.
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
    call = as_call(
        "lasso_lams",
        X,
        y,
        l1_ratio=l1_ratio,
        penalty_weights=penalty_weights,
        ridge_weights=ridge_weights,
        weights=weights,
        intercept=intercept,
        standardize=standardize,
    )
    return grid_for(call, n_lams, min_ratio)


@reads_labels
def lasso_cv(
    key: Array | None,
    X: ArrayLike,
    y: ArrayLike,
    lams: ArrayLike | None = None,
    *,
    n_folds: int | None = None,
    folds: ArrayLike | None = None,
    rule: str = "min",
    l1_ratio: ArrayLike = 1.0,
    penalty_weights: ArrayLike | None = None,
    ridge_weights: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    intercept: bool = True,
    standardize: bool = False,
    tol: ArrayLike | None = None,
    max_iter: ArrayLike | None = None,
    progress: bool = False,
) -> LassoCV:
    """Fit `lasso_path` without each fold in turn, and keep the penalty that predicts best.

    Centring and standardising are redone inside each fold. A plain call warns if the best penalty
    is the smallest, and the error is still clearly falling there.

    Args:
        key: A random key, which gives the folds of `make_folds`; None for contiguous folds.
        X: Predictors, shape (n, p), dense or SciPy sparse; p may exceed n.
        y: Response, shape (n,).
        lams: Penalties, shape (m,), in any order. By default those of `lasso_lams`; where that grid
            ends too soon, as many points from the same start to a lower end.
        n_folds: How many folds (static); by default 5, or as many as `folds` has.
        folds: Each row's fold, from 0, in place of the random split. Traced folds cannot be
            counted, so they need `n_folds` unless there are 5.
        rule: "min" keeps `lam_min`, and "1se" the sparser `lam_1se` (static).
        l1_ratio: The L1 part of the penalty, as in `elastic_net`; 1 is the lasso.
        penalty_weights: Each column's factor in the L1 penalty; 0 frees it and inf excludes it.
        ridge_weights: Each column's factor in the ridge part; 0 frees it and inf excludes it.
        weights: Row weights w ≥ 0, shape (n,), for both fitting and testing.
        intercept: Whether to fit an unpenalised constant (static).
        standardize: Whether the penalty acts on columns of unit variance (static).
        tol: Bound on each fit's optimality error; 1e-8, or 1e-4 in float32.
        max_iter: Bound on each path's knots plus any Newton steps.
        progress: Whether a plain call shows a progress bar over the folds, which needs tqdm.

    Returns:
        A `LassoCV`.

    Examples:
        >>> import jax, jaxreg, numpy as np
        >>> X, noise = np.split(np.random.default_rng(0).normal(size=(50, 4)), [3], axis=1)
        >>> y = 3 * X[:, 0] + noise[:, 0]
        >>> print(jaxreg.lasso_cv(jax.random.key(0), X, y, rule="1se").fit.coef != 0)
        [ True False False]
    """
    call = as_call(
        "lasso_cv",
        X,
        y,
        l1_ratio=l1_ratio,
        penalty_weights=penalty_weights,
        ridge_weights=ridge_weights,
        weights=weights,
        intercept=intercept,
        standardize=standardize,
    )
    return cross_validated(call, key, lams, n_folds, folds, rule, tol, max_iter, progress)
