"""Penalised generalised linear models, and any convex loss."""

from collections.abc import Callable
from typing import Any

import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core.arguments import as_parameter, as_static_count, as_stopping, require_affordable
from jaxreg._data.labels import reads_labels
from jaxreg._glm.arguments import as_model
from jaxreg._glm.fit import fit_model, penalty_grid
from jaxreg._glm.grid import N_LAMS
from jaxreg._glm.messages import explained, require_sound
from jaxreg._glm.model import Model
from jaxreg._glm.result import GLMFit, keep_classes
from jaxreg._glm.solve import DEFAULT_MAX_ITER
from jaxreg._glm.yardstick import DEFAULT_TOL


@reads_labels
def glm(
    X: Any,
    y: ArrayLike,
    lam: ArrayLike,
    *,
    family: str | Callable[[Array, Array], Array] = "gaussian",
    l1_ratio: ArrayLike = 1.0,
    offset: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    lower: ArrayLike | None = None,
    upper: ArrayLike | None = None,
    penalty_weights: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    intercept: bool = True,
    standardize: bool = False,
    tol: ArrayLike | None = None,
    max_iter: ArrayLike | None = None,
) -> GLMFit:
    """Minimise Σ wᵢℓ(ηᵢ, yᵢ)/Σ wᵢ + λ(a Σ v√|g|‖β_g‖ + ½(1−a)‖β‖²), where η = b + Xβ + offset.

    The second sum is over groups g of columns. By default each column is a group, which gives the
    lasso or the elastic net. With several responses or classes, a variable enters all together.

    Args:
        X: Predictors, shape (n, p). A SciPy sparse matrix is never made dense; it must be
            concrete, and has no derivative.
        y: The response, shape (n,): in [0, 1] if binomial, and non-negative if Poisson. Gaussian
            responses may be (n, K). The multinomial family takes (n, K) shares, or concrete labels.
        lam: λ ≥ 0. A `jax.vmap` over it alone costs one path.
        family: "gaussian", "binomial", "poisson" or "multinomial" (static); or the loss of one row
            as a JAX function `loss(eta, y)`, which must be convex with a continuous slope. Its
            `eta` has the shape of one row of y.
        l1_ratio: a, the elastic net's share of L1 in the penalty; 1 is the lasso.
        offset: A known part of η, such as the log of an exposure; shape (n,) or (n, K).
        groups: An integer label for each column, in any order (concrete).
        lower: Lower bounds ≤ 0 on the slopes, in the units of X; shape () or (p,). For a column
            in a larger group, or with several responses, a bound must be 0 or infinite.
        upper: Upper bounds ≥ 0, likewise.
        penalty_weights: v, shape (p,), equal within a group and never rescaled; 0 frees a column
            from the L1 part, and inf excludes it.
        weights: Row weights w ≥ 0, shape (n,). A row of weight 0 is deleted.
        intercept: Whether to fit the unpenalised constant b (static).
        standardize: Whether the penalty acts on columns of unit variance (static). The
            coefficients are in the units of X either way.
        tol: Bound on the unit-free optimality error; 1e-8, or 1e-4 in float32.
        max_iter: Bound on the Newton steps; 1000.

    Returns:
        A `GLMFit`. Its status is `NO_SOLUTION` if unpenalised columns separate the classes.

    Examples:
        >>> import jaxreg
        >>> X, y = [[-1], [-1], [1], [1]], [0, 0, 1, 1]
        >>> print(jaxreg.glm(X, y, 0.1, family="binomial").predict([[1]]).round(4))
        [0.9]

    Source: Friedman, Hastie and Tibshirani (2010); Yuan and Lin (2006) for groups.
    """
    model, classes = as_model(
        X,
        y,
        family=family,
        l1_ratio=l1_ratio,
        offset=offset,
        groups=groups,
        lower=lower,
        upper=upper,
        penalty_weights=penalty_weights,
        weights=weights,
        intercept=intercept,
        standardize=standardize,
    )
    fit = fit_at("glm", model, as_parameter("lam", lam, model.y.dtype), tol, max_iter)
    keep_classes(fit, classes)
    return fit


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
        family: "gaussian", "binomial", "poisson", "multinomial", or a function `loss(eta, y)`.
        l1_ratio: The elastic net's share of L1 in the penalty; 1 is the lasso.
        offset: A known part of η, shaped like the response.
        groups: An integer label for each column, for the group lasso (concrete).
        lower: Lower bounds ≤ 0 on the slopes, shape () or (p,).
        upper: Upper bounds ≥ 0 on the slopes, shape () or (p,).
        penalty_weights: Each column's factor in the L1 penalty; 0 frees it and inf excludes it.
        weights: Row weights w ≥ 0, shape (n,).
        intercept: Whether to fit an unpenalised constant (static).
        standardize: Whether the penalty acts on columns of unit variance (static).
        tol: Bound on each fit's unit-free optimality error; 1e-8, or 1e-4 in float32.
        max_iter: Bound on the Newton steps at each penalty; 1000.

    Returns:
        A `GLMFit` whose fields have a leading axis of length m.

    Examples:
        >>> import jaxreg
        >>> X, y = [[-1], [-1], [1], [1]], [0, 0, 1, 1]
        >>> print(jaxreg.glm_path(X, y, [1.0, 0.1], family="binomial").df)
        [0 1]
    """
    model, classes = as_model(
        X,
        y,
        family=family,
        l1_ratio=l1_ratio,
        offset=offset,
        groups=groups,
        lower=lower,
        upper=upper,
        penalty_weights=penalty_weights,
        weights=weights,
        intercept=intercept,
        standardize=standardize,
    )
    fit = fit_at("glm_path", model, as_lams(model, lams), tol, max_iter)
    keep_classes(fit, classes)
    return fit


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
    weights: ArrayLike | None = None,
    intercept: bool = True,
    standardize: bool = False,
) -> Array:
    """A geometric grid, falling from the smallest λ at which every penalised slope is zero.

    An `l1_ratio` below 1e-3 is taken as 1e-3, since a ridge penalty alone gives no zeros. With
    both a ridge part and columns of penalty weight 0, the start is only approximate.

    Args:
        X: Predictors, shape (n, p): an array, a frame or a SciPy sparse matrix.
        y: The response, as for `glm`.
        n_lams: How many penalties (static).
        min_ratio: The last penalty over the first: 1e-3 if n > p, else 1e-2.
        family: "gaussian", "binomial", "poisson", "multinomial", or a function `loss(eta, y)`.
        l1_ratio: The elastic net's share of L1 in the penalty; 1 is the lasso.
        offset: A known part of η, shaped like the response.
        groups: An integer label for each column, for the group lasso (concrete).
        lower: Lower bounds ≤ 0 on the slopes, shape () or (p,).
        upper: Upper bounds ≥ 0 on the slopes, shape () or (p,).
        penalty_weights: Each column's factor in the L1 penalty; 0 frees it and inf excludes it.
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
    model, _ = as_model(
        X,
        y,
        family=family,
        l1_ratio=l1_ratio,
        offset=offset,
        groups=groups,
        lower=lower,
        upper=upper,
        penalty_weights=penalty_weights,
        weights=weights,
        intercept=intercept,
        standardize=standardize,
    )
    if min_ratio is not None:
        min_ratio = as_parameter("min_ratio", min_ratio, model.y.dtype)
    return grid_for("glm_lams", model, min_ratio, as_static_count("n_lams", n_lams))


def fit_at(function: str, model: Model, lam: Array | None, tol: Any, max_iter: Any) -> GLMFit:
    """Fit at one λ, several or the default ones, and report in the name of `function`."""
    settings = {"lam" if lam is not None and np.ndim(lam) == 0 else "lams": lam}
    stopping = as_limits(model, tol, max_iter)
    require_sound(function, model, **settings, **stopping)
    padded = model.padded(lam, stopping)
    return explained(
        function, model, lambda: fit_model(padded, lam, **stopping), **settings, **stopping
    )


def grid_for(function: str, model: Model, min_ratio: Array | None, n_lams: int) -> Array:
    """The default grid, with errors reported in the name of `function`."""
    require_sound(function, model, min_ratio=min_ratio)
    padded = model.padded(min_ratio)
    return explained(
        function, model, lambda: penalty_grid(padded, min_ratio, n_lams=n_lams), min_ratio=min_ratio
    )


def as_lams(model: Model, lams: ArrayLike | None) -> Array | None:
    """The penalties of a path, if any were given."""
    grid = None if lams is None else as_parameter("lams", lams, model.y.dtype, (None,))
    shape = (N_LAMS if grid is None else len(grid), model.X.shape[1] * model.y.shape[1])
    require_affordable("the path", shape, "pass fewer lams at a time")
    return grid


def as_limits(model: Model, tol: Any, max_iter: Any) -> dict[str, Array]:
    """`tol` and `max_iter` by name, with their defaults."""
    tol, max_iter = as_stopping(
        tol, max_iter, model.y.dtype, default_tol=DEFAULT_TOL, default_max_iter=DEFAULT_MAX_ITER
    )
    return {"tol": tol, "max_iter": max_iter}
