"""Sparse precision matrices by the graphical lasso."""

import functools

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike, DTypeLike

from jaxreg._core.arguments import (
    as_floats,
    as_parameter,
    as_stopping,
    require_option,
    require_square,
)
from jaxreg._core.batching import in_turn_on_cpu
from jaxreg._core.compiling import core
from jaxreg._core.derivatives import finite_or_zero, nan_where
from jaxreg._core.linalg import mirror
from jaxreg._core.reporting import report
from jaxreg._core.results import Info, Status, has_failed, make_info, result
from jaxreg._core.validity import all_valid
from jaxreg._glasso.derivative import differentiable
from jaxreg._glasso.dual import solve_dual
from jaxreg._glasso.existence import has_singular_clique
from jaxreg._glasso.problem import Solution
from jaxreg._glasso.quic import solve_quic

_SOLVERS = {"glasso": solve_dual, "quic": solve_quic}
_ADVICE = {
    Status.NO_SOLUTION: (
        "the objective is unbounded, as no positive definite matrix lies within lam of cov. "
        "Raise lam, drop variables with no variance, or use penalize_diagonal=True"
    )
}


@result
class PrecisionFit:
    """A sparse precision matrix.

    Attributes:
        precision: Θ, shape (p, p): exactly symmetric and positive definite, with exact zeros.
        cov: The inverse of Θ, shape (p, p).
        n_edges: The number of non-zeros above the diagonal of Θ; 0 if the fit failed.
        info: Status and diagnostics. `error` is the larger of the worst violation of the
            optimality conditions, on the scale of correlations, and the duality gap over p.
    """

    precision: Array
    cov: Array
    n_edges: Array
    info: Info


def glasso(
    cov: ArrayLike,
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
        cov: S, symmetric, shape (p, p). It may be singular or even indefinite; the status is
            `NO_SOLUTION` if no positive definite matrix lies within λ of it.
        lam: The penalty, shape () or (p, p). Only the mean of λᵢⱼ and λⱼᵢ matters.
        penalize_diagonal: Whether the sum includes i = j, as in R but not scikit-learn. Static.
        tol: The bound on `info.error`; by default 1e-8, or 5e-4 in float32.
        max_iter: The most iterations; by default 1000.

    Returns:
        The precision matrix, its inverse and its number of edges.

    Example:
        >>> import jaxreg
        >>> fit = jaxreg.glasso([[1.0, 0.5], [0.5, 1.0]], 0.1)
        >>> print(f"{fit.precision[0, 0]:.4f}", fit.n_edges)
        1.0476 1

    Source:
        Friedman, Hastie and Tibshirani (2008), Biostatistics 9, 432–441.
    """
    return _fit_and_report("glasso", cov, lam, penalize_diagonal, tol, max_iter)


def quic(
    cov: ArrayLike,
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
        cov: S, symmetric, shape (p, p).
        lam: The penalty, shape () or (p, p).
        penalize_diagonal: Whether the sum includes i = j. Static.
        tol: The bound on `info.error`; by default 1e-8, or 5e-4 in float32.
        max_iter: The most iterations; by default 1000.

    Returns:
        The precision matrix, its inverse and its number of edges.

    Example:
        >>> import jaxreg
        >>> fit = jaxreg.quic([[1.0, 0.5], [0.5, 1.0]], 0.1, penalize_diagonal=False)
        >>> print(f"{fit.precision[0, 0]:.4f}")
        1.1905

    Source:
        Hsieh, Sustik, Dhillon and Ravikumar (2011), NeurIPS 24.
    """
    return _fit_and_report("quic", cov, lam, penalize_diagonal, tol, max_iter)


def precision_settings(
    lam: ArrayLike, tol: ArrayLike | None, max_iter: ArrayLike | None, dtype: DTypeLike, p: int
) -> tuple[Array, Array, Array]:
    """Coerce the penalty and the stopping rule for a problem of order p, with their defaults."""
    stopping = as_stopping(tol, max_iter, dtype, default_tol=(5e-4, 1e-8), default_max_iter=1000)
    return as_parameter("lam", lam, dtype, (), (p, p)), *stopping


@core
def fit_precision(
    cov: Array, lam: Array, tol: Array, max_iter: Array, *, penalize_diagonal: bool, method: str
) -> PrecisionFit:
    """Fit by `method`, "glasso" or "quic". Failure shows in the status alone."""
    return _fit(cov, lam, penalize_diagonal, tol, max_iter, method=method)


@core
def _fit(
    cov: Array,
    lam: Array,
    penalize_diagonal: ArrayLike,
    tol: Array,
    max_iter: Array,
    *,
    method: str,
) -> PrecisionFit:
    """With `penalize_diagonal` traced, both settings share one compilation."""
    valid = all_valid(cov=cov, lam=lam, tol=tol, max_iter=max_iter)
    corr, penalty, scale, plausible = _standard_form(cov, lam, penalize_diagonal)
    identity = jnp.eye(len(cov), dtype=cov.dtype)
    corr = jnp.where(valid & plausible, corr, identity)
    penalty = jnp.where(valid & plausible, penalty, 0)

    # Lanes in lock step would wait for the slowest in each of three nested loops. That pays only
    # where one problem cannot fill the device.
    solve = in_turn_on_cpu(functools.partial(_solve, method=method))
    problem = (jnp.where(identity == 1, 1, corr), penalty, tol, max_iter)
    solution = solve(*lax.stop_gradient(problem))
    precision, inverse = differentiable(corr, penalty, solution)
    info = make_info(
        error=solution.error,
        n_iter=solution.n_iter,
        valid=valid,
        solvable=plausible & ~solution.unbounded,
        converged=solution.error <= tol,
    )
    failed = has_failed(info.status)
    n_edges = jnp.where(failed, 0, jnp.triu(precision != 0, 1).sum(dtype=jnp.int32))
    precision, inverse = nan_where(failed, (precision / scale, mirror(inverse) * scale), (cov, lam))
    return PrecisionFit(precision=precision, cov=inverse, n_edges=n_edges, info=info)


@core
def _solve(corr: Array, penalty: Array, tol: Array, max_iter: Array, *, method: str) -> Solution:
    hopeless = has_singular_clique(corr, penalty)
    solution = _SOLVERS[method](corr, penalty, tol, jnp.where(hopeless, 0, max_iter))
    return solution._replace(unbounded=solution.unbounded | hopeless)


def _standard_form(
    cov: Array, lam: Array, penalize_diagonal: ArrayLike
) -> tuple[Array, Array, Array, Array]:
    """Rescale so that the fitted covariance has a unit diagonal, which frees the solvers of units.

    The diagonal of Θ is positive, so its penalty is linear and joins the diagonal of S.

    Returns:
        C, Λ, the scale of each entry, and whether each pair of variables has a solution.
    """
    diagonal = jnp.eye(len(cov), dtype=bool)
    cov, lam = _symmetric_part(cov), _symmetric_part(lam)
    cov = cov + jnp.where(diagonal & penalize_diagonal, lam, 0)
    variance = lax.stop_gradient(jnp.diagonal(cov))
    deviation = jnp.sqrt(jnp.where(variance > 0, variance, 1))
    scale = deviation[:, None] * deviation[None, :]
    corr = cov / scale
    # A fitted correlation is below 1 in size, so a wider box changes nothing and could overflow.
    penalty = jnp.where(diagonal, 0, jnp.minimum(lam / scale, jnp.abs(corr) + 2))
    plausible = (variance > 0).all() & (diagonal | (jnp.abs(corr) - penalty < 1)).all()
    return corr, penalty, scale, plausible


def _symmetric_part(matrix: Array) -> Array:
    matrix = finite_or_zero(matrix)
    return mirror(matrix / 2 + matrix.T / 2) if matrix.ndim else matrix


def _fit_and_report(
    method: str,
    cov: ArrayLike,
    lam: ArrayLike,
    penalize_diagonal: bool,
    tol: ArrayLike | None,
    max_iter: ArrayLike | None,
) -> PrecisionFit:
    (matrix,) = as_floats(cov=cov)
    p = require_square("cov", matrix)
    require_option("penalize_diagonal", penalize_diagonal, (True, False))
    lam, tol, max_iter = precision_settings(lam, tol, max_iter, matrix.dtype, p)
    fit = _fit(matrix, lam, bool(penalize_diagonal), tol, max_iter, method=method)
    return report(fit, method, _ADVICE, cov=matrix, lam=lam, tol=tol, max_iter=max_iter)
