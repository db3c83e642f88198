"""Sparse precision matrices by the graphical lasso, at one penalty."""

from jax import Array
from jax.typing import ArrayLike, DTypeLike

from jaxreg._core.arguments import (
    as_floats,
    as_parameter,
    as_stopping,
    require_option,
    require_room,
    require_square,
)
from jaxreg._core.reporting import checked, with_fallback_if_needed
from jaxreg._data.labels import reads_labels
from jaxreg._data.moments import Moments
from jaxreg._glasso.advice import graph_advice, penalty_rules
from jaxreg._glasso.fit import GraphSettings, fit_graph
from jaxreg._glasso.result import PrecisionFit

# Solving one problem takes fewer than this many p × p matrices, with its input and its answer.
_SOLVER_MATRICES = 30


@reads_labels
def glasso(
    cov: ArrayLike | Moments,
    lam: ArrayLike,
    *,
    penalize_diagonal: bool = True,
    tol: ArrayLike | None = None,
    max_iter: ArrayLike | None = None,
) -> PrecisionFit:
    """Fit the graphical lasso by fixed-point and Newton steps on the covariance.

    Minimises −log det Θ + tr(SΘ) + Σᵢⱼ λᵢⱼ|Θᵢⱼ| over positive definite Θ, where the sum covers both
    triangles. The answer is differentiable in `cov` and `lam`, with its zeros held fixed.

    Args:
        cov: S, symmetric, shape (p, p), or `Moments`. It may be singular or even indefinite; the
            status is `NO_SOLUTION` if no positive definite matrix lies within λ of it.
        lam: The penalty, shape () or (p, p). Only the mean of λᵢⱼ and λⱼᵢ matters. An infinite
            penalty forbids an edge; on the diagonal it needs `penalize_diagonal=False`.
        penalize_diagonal: Whether the sum includes i = j, as in R but not scikit-learn. Static.
        tol: The bound on `info.error`; by default 1e-8, or 5e-4 in float32.
        max_iter: The most iterations; by default 1000. A long Newton step counts as several.

    Returns:
        The precision matrix, its inverse and its number of edges.

    Examples:
        >>> import jaxreg
        >>> fit = jaxreg.glasso([[1.0, 0.5], [0.5, 1.0]], 0.1)
        >>> print(f"{fit.precision[0, 0]:.4f}", fit.n_edges)
        1.0476 1

    Source:
        Friedman, Hastie and Tibshirani (2008), Biostatistics 9, 432–441.
    """
    return _fit_and_report("glasso", cov, lam, penalize_diagonal, tol, max_iter)


@reads_labels
def quic(
    cov: ArrayLike | Moments,
    lam: ArrayLike,
    *,
    penalize_diagonal: bool = True,
    tol: ArrayLike | None = None,
    max_iter: ArrayLike | None = None,
) -> PrecisionFit:
    """Fit the graphical lasso by proximal Newton descent on the precision matrix.

    Minimises −log det Θ + tr(SΘ) + Σᵢⱼ λᵢⱼ|Θᵢⱼ|, as `glasso` does, and gives the same answer within
    `tol`. It is usually the slower of the two.

    Args:
        cov: S, symmetric, shape (p, p), or `Moments`. It may be singular or even indefinite; the
            status is `NO_SOLUTION` if no positive definite matrix lies within λ of it.
        lam: The penalty, shape () or (p, p). Only the mean of λᵢⱼ and λⱼᵢ matters. An infinite
            penalty forbids an edge; on the diagonal it needs `penalize_diagonal=False`.
        penalize_diagonal: Whether the sum includes i = j, as in R but not scikit-learn. Static.
        tol: The bound on `info.error`; by default 1e-8, or 5e-4 in float32.
        max_iter: The most iterations; by default 1000. A long Newton step counts as several.

    Returns:
        The precision matrix, its inverse and its number of edges.

    Examples:
        >>> import jaxreg
        >>> fit = jaxreg.quic([[1.0, 0.5], [0.5, 1.0]], 0.1, penalize_diagonal=False)
        >>> print(f"{fit.precision[0, 0]:.4f}")
        1.1905

    Source:
        Hsieh, Sustik, Dhillon and Ravikumar (2011), NeurIPS 24.
    """
    return _fit_and_report("quic", cov, lam, penalize_diagonal, tol, max_iter)


def as_covariance(cov: ArrayLike | Moments) -> Array:
    """Coerce the `cov` argument to a square matrix."""
    (matrix,) = as_floats(cov=cov.cov if isinstance(cov, Moments) else cov)
    if matrix.ndim == 2 and matrix.size and matrix.shape[0] != matrix.shape[1]:
        raise ValueError(
            f"cov must have shape (p, p), not {matrix.shape}; for rows of observations X, pass "
            "jaxreg.moments(X), or moments(X).corr to fit their correlations"
        )
    require_square("cov", matrix)
    return matrix


def require_room_for_graphs(function: str, p: int, n_kept: int, fewer: str) -> None:
    """Refuse a call that keeps `n_kept` matrices of p × p, if they would not fit in memory."""
    what = f"{function} on {p} variables"
    require_room(
        what, (_SOLVER_MATRICES + n_kept) * p * p, f"use fewer variables, or fewer {fewer}"
    )


def as_graph_settings(
    penalize_diagonal: bool, tol: ArrayLike | None, max_iter: ArrayLike | None, dtype: DTypeLike
) -> GraphSettings:
    """Coerce the options that every graphical lasso takes, with their defaults."""
    require_option("penalize_diagonal", penalize_diagonal, (True, False))
    stopping = as_stopping(tol, max_iter, dtype, default_tol=(5e-4, 1e-8), default_max_iter=1000)
    return GraphSettings(bool(penalize_diagonal), *stopping)


def _fit_and_report(
    method: str,
    cov: ArrayLike | Moments,
    lam: ArrayLike,
    penalize_diagonal: bool,
    tol: ArrayLike | None,
    max_iter: ArrayLike | None,
) -> PrecisionFit:
    matrix = as_covariance(cov)
    settings = as_graph_settings(penalize_diagonal, tol, max_iter, matrix.dtype)
    penalty = as_parameter("lam", lam, matrix.dtype, (), matrix.shape)
    return checked(
        method,
        lambda: with_fallback_if_needed(fit_graph, matrix, penalty, settings, method=method),
        graph_advice(settings, matrix.dtype, "lam"),
        penalty_rules(settings),
        cov=matrix,
        lam=penalty,
        tol=settings.tol,
        max_iter=settings.max_iter,
    )
