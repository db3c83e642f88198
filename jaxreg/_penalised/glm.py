"""Penalised generalised linear models, and any convex loss."""

from collections.abc import Callable
from typing import Any

from jax import Array
from jax.typing import ArrayLike

from jaxreg._data.grid import N_LAMS
from jaxreg._data.labels import reads_labels
from jaxreg._penalised.arguments import as_call
from jaxreg._penalised.calls import fit_at, fit_path, grid_for
from jaxreg._penalised.cv import cross_validated
from jaxreg._penalised.results import GLMCV, GLMFit


@reads_labels
def glm(
    X: Any,
    y: ArrayLike,
    lam: ArrayLike = 0.0,
    *,
    family: str | Callable[[Array, Array], Array] = "gaussian",
    l1_ratio: ArrayLike = 1.0,
    offset: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    lower: ArrayLike | None = None,
    upper: ArrayLike | None = None,
    penalty_weights: ArrayLike | None = None,
    ridge_weights: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    intercept: bool = True,
    standardize: bool = False,
    tol: ArrayLike | None = None,
    max_iter: ArrayLike | None = None,
) -> GLMFit:
    """Minimise Σ wᵢℓ(ηᵢ, yᵢ)/Σ wᵢ + λ(a Σ v√|g|‖β_g‖ + ½(1−a) Σ uⱼβⱼ²), with η = b + Xβ + offset.

    The second sum is over groups g of columns. By default each column is a group, which gives the
    lasso or the elastic net. With several responses or classes, a variable enters all together.
    For the Cox family, Σ wᵢℓ is minus the log partial likelihood with Breslow's ties, and b is 0.

    Args:
        X: Predictors, shape (n, p). A SciPy sparse matrix is never made dense; it must be
            concrete, and has no derivative.
        y: The response, shape (n,): in [0, 1] if binomial, and non-negative if Poisson. Gaussian
            responses may be (n, K). The binomial family also takes two concrete labels, of which
            the later in sorted order is 1, and the multinomial concrete labels or (n, K) shares.
            The Cox family takes (n, 2): a time, and then 1 for an event or 0 if it is censored.
        lam: λ ≥ 0. At 0 this is maximum likelihood, whose errors `glm_inference` gives. A
            `jax.vmap` over it alone costs one path.
        family: "gaussian", "binomial", "poisson", "multinomial" or "cox" (static); or the loss of
            one row as a JAX function `loss(eta, y)`, which must be convex with a continuous slope.
            Its `eta` has the shape of one row of y.
        l1_ratio: a, the elastic net's share of L1 in the penalty; 1 is the lasso.
        offset: A known part of η, such as the log of an exposure; shape (n,) or (n, K).
        groups: An integer label for each column, in any order (concrete).
        lower: Lower bounds ≤ 0 on the slopes, in the units of X; shape () or (p,). For a column
            in a larger group, or with several responses, a bound must be 0 or infinite.
        upper: Upper bounds ≥ 0, likewise.
        penalty_weights: v, shape (p,), equal within a group and never rescaled; 0 frees a column
            from the L1 part, and inf excludes it.
        ridge_weights: u, shape (p,), likewise for the ridge part. Passing the same vector as v and
            u gives glmnet's `penalty.factor`.
        weights: Row weights w ≥ 0, shape (n,). A row of weight 0 is deleted.
        intercept: Whether to fit the unpenalised constant b (static).
        standardize: Whether the penalty acts on columns of unit variance (static). The
            coefficients are in the units of X either way.
        tol: Bound on the unit-free optimality error; 1e-8, or 1e-4 in float32.
        max_iter: Bound on the Newton steps; 1000.

    Returns:
        A `GLMFit`. Its status is `NO_SOLUTION` if unpenalised columns separate the classes, and
        `RANK_DEFICIENT` if there is no penalty and the columns are dependent.

    Examples:
        >>> import jaxreg
        >>> X, y = [[-1], [-1], [1], [1]], [0, 0, 1, 1]
        >>> print(jaxreg.glm(X, y, 0.1, family="binomial").predict([[1]]).round(4))
        [0.9]

    Source: Friedman, Hastie and Tibshirani (2010); Yuan and Lin (2006) for groups; Simon,
    Friedman, Hastie and Tibshirani (2011) for the Cox model.
    """
    call = as_call(
        "glm",
        X,
        y,
        family=family,
        l1_ratio=l1_ratio,
        offset=offset,
        groups=groups,
        lower=lower,
        upper=upper,
        penalty_weights=penalty_weights,
        ridge_weights=ridge_weights,
        weights=weights,
        intercept=intercept,
        standardize=standardize,
    )
    return fit_at(call, lam, tol, max_iter)


@reads_labels
def glm_path(
    X: Any,
    y: ArrayLike,
    lams: ArrayLike | None = None,
    *,
    family: str | Callable[[Array, Array], Array] = "gaussian",
    l1_ratio: ArrayLike = 1.0,
    offset: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    lower: ArrayLike | None = None,
    upper: ArrayLike | None = None,
    penalty_weights: ArrayLike | None = None,
    ridge_weights: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    intercept: bool = True,
    standardize: bool = False,
    tol: ArrayLike | None = None,
    max_iter: ArrayLike | None = None,
) -> GLMFit:
    """`glm` at each of `lams`, in one pass.

    Args:
        X: Predictors, shape (n, p): an array, a frame or a SciPy sparse matrix.
        y: The response, as for `glm`.
        lams: Penalties, shape (m,), in any order; by default those of `glm_lams`.
        family: "gaussian", "binomial", "poisson", "multinomial", "cox", or a `loss(eta, y)`.
        l1_ratio: The elastic net's share of L1 in the penalty; 1 is the lasso.
        offset: A known part of η, shaped like the response.
        groups: An integer label for each column, for the group lasso (concrete).
        lower: Lower bounds ≤ 0 on the slopes, shape () or (p,).
        upper: Upper bounds ≥ 0 on the slopes, shape () or (p,).
        penalty_weights: Each column's factor in the L1 penalty; 0 frees it and inf excludes it.
        ridge_weights: Each column's factor in the ridge part; 0 frees it and inf excludes it.
        weights: Row weights w ≥ 0, shape (n,).
        intercept: Whether to fit an unpenalised constant (static).
        standardize: Whether the penalty acts on columns of unit variance (static).
        tol: Bound on each fit's unit-free optimality error; 1e-8, or 1e-4 in float32.
        max_iter: Bound on the Newton steps that each batch of eight penalties shares; 1000.

    Returns:
        A `GLMFit` whose fields have a leading axis of length m.

    Examples:
        >>> import jaxreg
        >>> X, y = [[-1], [-1], [1], [1]], [0, 0, 1, 1]
        >>> print(jaxreg.glm_path(X, y, [1.0, 0.1], family="binomial").df)
        [0 1]
    """
    call = as_call(
        "glm_path",
        X,
        y,
        family=family,
        l1_ratio=l1_ratio,
        offset=offset,
        groups=groups,
        lower=lower,
        upper=upper,
        penalty_weights=penalty_weights,
        ridge_weights=ridge_weights,
        weights=weights,
        intercept=intercept,
        standardize=standardize,
    )
    return fit_path(call, lams, tol, max_iter)


@reads_labels
def glm_lams(
    X: Any,
    y: ArrayLike,
    *,
    n_lams: int = N_LAMS,
    min_ratio: ArrayLike | None = None,
    family: str | Callable[[Array, Array], Array] = "gaussian",
    l1_ratio: ArrayLike = 1.0,
    offset: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    lower: ArrayLike | None = None,
    upper: ArrayLike | None = None,
    penalty_weights: ArrayLike | None = None,
    ridge_weights: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    intercept: bool = True,
    standardize: bool = False,
) -> Array:
    """A geometric grid, falling from the smallest λ at which every penalised slope is zero.

    An `l1_ratio` below 1e-3 is taken as 1e-3, since a ridge penalty alone gives no zeros. The
    start is only approximate if a column is free of the L1 penalty but not of the ridge part.

    Args:
        X: Predictors, shape (n, p): an array, a frame or a SciPy sparse matrix.
        y: The response, as for `glm`.
        n_lams: How many penalties (static).
        min_ratio: The last penalty over the first: 1e-3 if n > p, else 1e-2.
        family: "gaussian", "binomial", "poisson", "multinomial", "cox", or a `loss(eta, y)`.
        l1_ratio: The elastic net's share of L1 in the penalty; 1 is the lasso.
        offset: A known part of η, shaped like the response.
        groups: An integer label for each column, for the group lasso (concrete).
        lower: Lower bounds ≤ 0 on the slopes, shape () or (p,).
        upper: Upper bounds ≥ 0 on the slopes, shape () or (p,).
        penalty_weights: Each column's factor in the L1 penalty; 0 frees it and inf excludes it.
        ridge_weights: Each column's factor in the ridge part; 0 frees it and inf excludes it.
        weights: Row weights w ≥ 0, shape (n,).
        intercept: Whether to fit an unpenalised constant (static).
        standardize: Whether the penalty acts on columns of unit variance (static).

    Returns:
        The penalties, shape (n_lams,); NaN under `jit` if the input is invalid.

    Examples:
        >>> import jaxreg
        >>> X, y = [[-1], [-1], [1], [1]], [0, 0, 1, 1]
        >>> print(jaxreg.glm_lams(X, y, family="binomial", n_lams=3, min_ratio=0.01).round(6))
        [0.5   0.05  0.005]
    """
    call = as_call(
        "glm_lams",
        X,
        y,
        family=family,
        l1_ratio=l1_ratio,
        offset=offset,
        groups=groups,
        lower=lower,
        upper=upper,
        penalty_weights=penalty_weights,
        ridge_weights=ridge_weights,
        weights=weights,
        intercept=intercept,
        standardize=standardize,
    )
    return grid_for(call, n_lams, min_ratio)


@reads_labels
def glm_cv(
    key: Array | None,
    X: Any,
    y: ArrayLike,
    lams: ArrayLike | None = None,
    *,
    n_folds: int | None = None,
    folds: ArrayLike | None = None,
    rule: str = "min",
    measure: str = "deviance",
    family: str | Callable[[Array, Array], Array] = "gaussian",
    l1_ratio: ArrayLike = 1.0,
    offset: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    lower: ArrayLike | None = None,
    upper: ArrayLike | None = None,
    penalty_weights: ArrayLike | None = None,
    ridge_weights: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    intercept: bool = True,
    standardize: bool = False,
    tol: ArrayLike | None = None,
    max_iter: ArrayLike | None = None,
    progress: bool = False,
) -> GLMCV:
    """Fit `glm_path` without each fold in turn, and keep the penalty of least test loss.

    Centring and standardising are redone inside each fold. If all the rows of a class fall in one
    fold, they are always fitted and never tested. A fold without which there is no fit is left out.
    A plain call warns of that, and if the best penalty is the smallest while the loss is still
    clearly falling there.

    For the Cox family, a fold's deviance is what its rows add to that of the others, as in Verweij
    and van Houwelingen (1993).

    Args:
        key: A random key, which gives the folds of `make_folds`, with the classes as strata for
            the binomial and multinomial families, and the events for the Cox family. None keeps
            neighbouring rows together.
        X: Predictors, shape (n, p): an array, a frame or a SciPy sparse matrix.
        y: The response, as for `glm`.
        lams: Penalties, shape (m,), in any order. By default those of `glm_lams`; where that grid
            ends too soon, as many points from the same start to a lower end.
        n_folds: How many folds (static); by default 5, or as many as `folds` has.
        folds: Each row's fold, from 0, in place of the random split. Traced folds cannot be
            counted, so they need `n_folds` unless there are 5.
        rule: "min" keeps `lam_min`, and "1se" the sparser `lam_1se` (static).
        measure: The test loss (static): "deviance"; "auc", which takes 1 − AUC, for the binomial
            family; or "error", the share misclassified, for that or the multinomial family. A fold
            with one class has no AUC, and is left out.
        family: "gaussian", "binomial", "poisson", "multinomial", "cox", or a `loss(eta, y)`.
        l1_ratio: The elastic net's share of L1 in the penalty; 1 is the lasso.
        offset: A known part of η, shaped like the response.
        groups: An integer label for each column, for the group lasso (concrete).
        lower: Lower bounds ≤ 0 on the slopes, shape () or (p,).
        upper: Upper bounds ≥ 0 on the slopes, shape () or (p,).
        penalty_weights: Each column's factor in the L1 penalty; 0 frees it and inf excludes it.
        ridge_weights: Each column's factor in the ridge part; 0 frees it and inf excludes it.
        weights: Row weights w ≥ 0, shape (n,).
        intercept: Whether to fit an unpenalised constant (static).
        standardize: Whether the penalty acts on columns of unit variance (static).
        tol: Bound on each fit's unit-free optimality error; 1e-8, or 1e-4 in float32.
        max_iter: Bound on the Newton steps that each batch of eight penalties shares; 1000.
        progress: Whether a plain call shows a progress bar over the folds, which needs tqdm.

    Returns:
        A `GLMCV`.

    Examples:
        >>> import jax, jaxreg, numpy as np
        >>> X, noise = np.split(np.random.default_rng(0).normal(size=(80, 4)), [3], axis=1)
        >>> y = 2 * X[:, 0] > noise[:, 0]
        >>> cv = jaxreg.glm_cv(jax.random.key(0), X, y, family="binomial", rule="1se")
        >>> print(cv.fit.coef != 0)
        [ True False False]
    """
    call = as_call(
        "glm_cv",
        X,
        y,
        family=family,
        l1_ratio=l1_ratio,
        offset=offset,
        groups=groups,
        lower=lower,
        upper=upper,
        penalty_weights=penalty_weights,
        ridge_weights=ridge_weights,
        weights=weights,
        intercept=intercept,
        standardize=standardize,
    )
    return cross_validated(call, key, lams, n_folds, folds, rule, tol, max_iter, progress, measure)
