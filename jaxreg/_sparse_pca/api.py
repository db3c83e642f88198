"""SPCA, SAS-PCA and GAS-PCA."""

import math

import numpy as np
from jax.typing import ArrayLike

from jaxreg._core.accuracy import DEFAULT_TOL
from jaxreg._core.arguments import (
    as_parameter,
    as_stopping,
    as_traced_count,
    require_option,
    require_room,
)
from jaxreg._core.reporting import checked, require_valid, warn
from jaxreg._core.results import is_concrete
from jaxreg._data.labels import reads_labels
from jaxreg._data.moments import Data, Moments, as_data, data_arrays, data_dtype, data_shape, padded
from jaxreg._kernels.forms import Kernel, as_kernel
from jaxreg._pca.api import as_component_count, as_standardize
from jaxreg._sparse_pca.accelerated import MAX_ROUNDS
from jaxreg._sparse_pca.advice import NO_NOISE_LEFT, advice_for, knot_limit
from jaxreg._sparse_pca.fit import Request, SparsePCAFit, fit_with_covariance, fit_with_kernel

_N_ROUNDS = 10


@reads_labels
def spca(
    data: ArrayLike | Moments,
    n_components: int,
    lam: ArrayLike | None = None,
    *,
    ridge: ArrayLike = 0.0,
    criterion: str | ArrayLike | None = None,
    max_nonzero: ArrayLike | None = None,
    n_rounds: ArrayLike = _N_ROUNDS,
    standardize: bool = False,
    tol: ArrayLike | None = None,
    max_iter: ArrayLike | None = None,
) -> SparsePCAFit:
    """Minimise Σᵢ‖xᵢ − ABᵀxᵢ‖²/n + Σⱼ λⱼ‖βⱼ‖₁ + ridge·‖B‖² subject to AᵀA = I.

    At a given λ this iterates to a stationary point, and is differentiable. Otherwise each round
    picks λⱼ as the knot of the lasso path that minimises (αⱼ−βⱼ)ᵀS(αⱼ−βⱼ) + df·c/n.

    Args:
        data: Observations in rows, shape (n, p), or their `Moments`.
        n_components: k (static).
        lam: The penalty, shape () or (k,); None selects it.
        ridge: The L2 penalty, which lets more than n loadings be non-zero.
        criterion: "aic", "bic" (the default) or "ebic", whose c is multiplied by the mean
            variance so that units do not matter; or the number c, used as it is. With a given λ
            it changes only `score`, and gets a warning.
        max_nonzero: Select only among knots with at most so many non-zeros, shape () or (k,).
        n_rounds: The most rounds when λ is selected. More rounds change the estimate. With a given
            λ it is not used, and a value other than the default gets a warning.
        standardize: Whether to give each variable variance 1 first (static). `lam` and the
            results are then on that scale.
        tol: Bound on the unit-free optimality error; 1e-8, or 1e-4 in float32.
        max_iter: With a given λ, the most rounds; 20000 by default. Otherwise the most knots that
            one B-step visits; by default enough for a whole path.

    Returns:
        A `SparsePCAFit`.

    Examples:
        >>> import jaxreg
        >>> cov = [[2.0, 1.5, 0.1], [1.5, 2.0, 0.1], [0.1, 0.1, 1.0]]
        >>> print(jaxreg.spca(jaxreg.Moments(cov=cov, n=50), 1, 0.5).loadings.T.round(3))
        [[0.707 0.707 0.   ]]

    Source: Zou, Hastie and Tibshirani (2006).
    """
    data = as_data(data)
    if lam is not None:
        max_iter = MAX_ROUNDS if max_iter is None else max_iter
        if criterion is not None:
            _warn_of_unused("criterion", "there is no penalty to select")
        if not (is_concrete(n_rounds) and np.array_equal(n_rounds, _N_ROUNDS)):
            _warn_of_unused("n_rounds", "the rounds run until tol or max_iter is reached")
    criterion = "bic" if criterion is None else criterion
    request = _request(
        data, n_components, lam, criterion, max_nonzero, n_rounds, standardize, tol, max_iter, ridge
    )
    _require_room_for_paths(data, request.k)
    return checked(
        "spca",
        lambda: fit_with_covariance(padded(data, request), request, adaptive=False),
        advice_for(data, request, is_stationary=lam is not None),
        **data_arrays(data),
        **request.arrays,
    ).fit


@reads_labels
def sas_pca(
    data: ArrayLike | Moments,
    n_components: int,
    lam: ArrayLike | None = None,
    *,
    criterion: str | ArrayLike | None = None,
    max_nonzero: ArrayLike | None = None,
    n_rounds: ArrayLike = _N_ROUNDS,
    standardize: bool = False,
    tol: ArrayLike | None = None,
    max_iter: ArrayLike | None = None,
) -> SparsePCAFit:
    """SPCA with adaptive weights: given A, minimise (αⱼ−βⱼ)ᵀS(αⱼ−βⱼ) + λⱼ Σₘ |βⱼₘ|/|αⱼₘ|.

    Unless λ is given, each round picks λⱼ as the knot of that lasso's path that minimises
    (αⱼ−βⱼ)ᵀS(αⱼ−βⱼ) + df·c/n.

    Args:
        data: Observations in rows, shape (n, p), or their `Moments`.
        n_components: k (static).
        lam: The penalty, shape () or (k,); None selects it.
        criterion: "aic", "bic" (the default) or "ebic", whose c is multiplied by the mean
            variance so that units do not matter; or the number c, used as it is.
        max_nonzero: Select only among knots with at most so many non-zeros, shape () or (k,).
        n_rounds: The most rounds. The weights follow A, so it applies at a given λ too. More
            rounds change the estimate.
        standardize: Whether to give each variable variance 1 first (static). `lam` and the
            results are then on that scale.
        tol: Bound on the unit-free optimality error; 1e-8, or 1e-4 in float32.
        max_iter: Bound on the knots in one B-step.

    Returns:
        A `SparsePCAFit`.

    Examples:
        >>> import jaxreg
        >>> cov = [[2.0, 1.5, 0.1], [1.5, 2.0, 0.1], [0.1, 0.1, 1.0]]
        >>> print(jaxreg.sas_pca(jaxreg.Moments(cov=cov, n=50), 1).n_nonzero)
        [2]

    Source: Leng and Wang (2009).
    """
    data = as_data(data)
    criterion = "bic" if criterion is None else criterion
    request = _request(
        data, n_components, lam, criterion, max_nonzero, n_rounds, standardize, tol, max_iter
    )
    _require_room_for_paths(data, request.k)
    return checked(
        "sas_pca",
        lambda: fit_with_covariance(padded(data, request), request, adaptive=True),
        advice_for(data, request),
        **data_arrays(data),
        **request.arrays,
    ).fit


@reads_labels
def gas_pca(
    data: ArrayLike | Moments,
    n_components: int,
    lam: ArrayLike | None = None,
    *,
    kernel: Kernel | ArrayLike | None = None,
    keep_empty: bool = True,
    criterion: str | ArrayLike | None = None,
    max_nonzero: ArrayLike | None = None,
    n_rounds: ArrayLike = _N_ROUNDS,
    standardize: bool = False,
    tol: ArrayLike | None = None,
    max_iter: ArrayLike | None = None,
) -> SparsePCAFit:
    """SAS-PCA with a kernel: given A, minimise (αⱼ−βⱼ)ᵀΩⱼ(αⱼ−βⱼ) + λⱼ Σₘ |βⱼₘ|/|αⱼₘ|.

    Ωⱼ stands for (n·Cov(vⱼ))⁻¹, so a loading is kept when it is large for its sampling error.

    Args:
        data: Observations in rows, shape (n, p), or their `Moments`.
        n_components: k (static). The default kernel needs it below the rank of the centred data.
        lam: The penalty, shape () or (k,). With None, each round picks λⱼ as the knot of the path
            that minimises (αⱼ−βⱼ)ᵀΩⱼ(αⱼ−βⱼ) + df·c/n.
        kernel: A value from `jaxreg.kernels`, or an array of shape (p, p) or (k, p, p). None is
            `kernels.factor`, which needs no random numbers and no p × p array.
        keep_empty: Whether an all-zero component keeps its target (static). If not, the SVD
            gives it an arbitrary one, as in Leng and Wang's program.
        criterion: "aic", "bic", "ebic" or the number c. None is EBIC with the factor kernel and
            BIC with any other.
        max_nonzero: Select only among knots with at most so many non-zeros, shape () or (k,).
        n_rounds: The most rounds, at a given λ too. More rounds change the estimate.
        standardize: Whether to give each variable variance 1 first (static). A given `kernel` is
            used as it is, so build it with `standardize=True` as well.
        tol: Bound on the unit-free optimality error; 1e-8, or 1e-4 in float32.
        max_iter: Bound on the knots that one B-step visits.

    Returns:
        A `SparsePCAFit`.

    Examples:
        >>> import jaxreg
        >>> cov = [[2.0, 1.5, 0.1], [1.5, 2.0, 0.1], [0.1, 0.1, 1.0]]
        >>> print(jaxreg.gas_pca(jaxreg.Moments(cov=cov, n=50), 1).n_nonzero)
        [2]

    Source: Leng and Wang (2009); Torres (2012) for n < p.
    """
    data = as_data(data)
    require_option("keep_empty", keep_empty, (True, False))
    if criterion is None:
        usual = "ebic" if kernel is None else "bic"
        criterion = kernel._criterion if isinstance(kernel, Kernel) else usual
    request = _request(
        data, n_components, lam, criterion, max_nonzero, n_rounds, standardize, tol, max_iter
    )
    ready = _given_kernel(kernel, data, request)
    return checked(
        "gas_pca",
        lambda: fit_with_kernel(
            padded(data, request, ready), request, ready, keep_empty=bool(keep_empty)
        ),
        advice_for(data, request, has_factor_kernel=ready is None, kernel=ready),
        **data_arrays(data),
        **request.arrays,
    ).fit


def require_factor_kernel(data: Data, n_components: int) -> None:
    """Refuse a factor kernel that the shape of the data alone rules out."""
    n, p = data_shape(data)
    k = as_component_count(data, n_components)
    if k >= min(n - 1, p):
        raise ValueError(f"{NO_NOISE_LEFT}, at most {min(n - 1, p)} here; it is {n_components}")
    require_room(f"the factor kernel of {k} components", 2 * k * k * p, "lower n_components")


def _require_room_for_paths(data: Data, k: int) -> None:
    """Each component's lasso holds two matrices of order p, or on wide rows eight of order n."""
    n, p = data_shape(data)
    each = 8 * n * n if n < p and not isinstance(data, Moments) else 2 * p * p
    require_room(f"the lassos of {k} components", k * each, "lower n_components")


def _warn_of_unused(option: str, reason: str) -> None:
    warn(f"spca: {option} does not affect the fit at a given lam, where {reason}", UserWarning)


def _given_kernel(kernel: Kernel | ArrayLike | None, data: Data, request: Request) -> Kernel | None:
    """Check the kernel against the data. None stands for the factor kernel."""
    if kernel is None:
        require_factor_kernel(data, request.k)
        return None
    p, k, dtype = data_shape(data)[1], request.k, data_dtype(data)
    if not isinstance(kernel, Kernel):
        # Wrapping an array compiles a program, so bad values are refused before that.
        kernel = as_parameter("kernel", kernel, dtype, (p, p), (k, p, p))
        require_valid("gas_pca", **data_arrays(data), **request.arrays, kernel=kernel)
    return as_kernel(kernel, p, k, dtype)


def _request(
    data: Data,
    n_components: int,
    lam: ArrayLike | None,
    criterion: str | ArrayLike,
    max_nonzero: ArrayLike | None,
    n_rounds: ArrayLike,
    standardize: bool,
    tol: ArrayLike | None,
    max_iter: ArrayLike | None,
    ridge: ArrayLike = 0.0,
) -> Request:
    (n, p), dtype = data_shape(data), data_dtype(data)
    k = as_component_count(data, n_components)
    if lam is not None and max_nonzero is not None:
        raise ValueError("max_nonzero guides the choice of lam, so pass one or the other")
    is_named = isinstance(criterion, str)
    if isinstance(criterion, str):
        charges = {"aic": 2.0, "bic": math.log(n), "ebic": math.log(n * p)}
        require_option("criterion", criterion, charges)
        criterion = charges[criterion]
    if max_nonzero is not None:
        max_nonzero = as_traced_count("max_nonzero", max_nonzero, (), (k,))
    ridge = as_parameter("ridge", ridge, dtype)
    tol, max_iter = as_stopping(
        tol, max_iter, dtype, default_tol=DEFAULT_TOL, default_max_iter=knot_limit(data)
    )
    return Request(
        lam=None if lam is None else as_parameter("lam", lam, dtype, (), (k,)),
        criterion=as_parameter("criterion", criterion, dtype),
        is_named=np.asarray(is_named),  # type: ignore[arg-type]
        max_nonzero=max_nonzero,
        ridge=None if isinstance(ridge, np.ndarray) and ridge == 0 else ridge,
        n_rounds=as_traced_count("n_rounds", n_rounds),
        tol=tol,
        max_iter=max_iter,
        k=k,
        standardize=as_standardize(standardize),
    )
