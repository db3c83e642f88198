"""The compiled graphical lasso: rescale, solve, attach derivatives, and set the status."""

import functools
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxreg._core.batching import in_turn_on_cpu
from jaxreg._core.compiling import core, iterative_core
from jaxreg._core.derivatives import blank_if_failed, finite_or_zero, with_derivatives_of
from jaxreg._core.linalg import mirror
from jaxreg._core.reductions import peak
from jaxreg._core.results import make_info
from jaxreg._core.validity import NON_NEGATIVE, all_valid
from jaxreg._glasso.derivative import differentiable_precision
from jaxreg._glasso.dual import solve_dual
from jaxreg._glasso.existence import has_singular_clique, is_unpenalised
from jaxreg._glasso.problem import GraphProblem, GraphSolution, identity_like, on_diagonal
from jaxreg._glasso.quic import solve_quic
from jaxreg._glasso.result import PrecisionFit
from jaxreg._glasso.screening import screened

# Roughly the time of a fit, over that of least squares on as many entries.
COST_OF_A_GRAPH = 8


class GraphSettings(NamedTuple):
    """All are traced, so that both values of `penalize_diagonal` share one program."""

    penalize_diagonal: ArrayLike
    tol: Array
    max_iter: Array


class _StandardForm(NamedTuple):
    """A problem rescaled so that its fitted covariance has a unit diagonal.

    Attributes:
        corr: C, with derivatives in S and λ. It is the identity if there is nothing to solve.
        penalty: Λ, likewise.
        scale: What each entry of S was divided by.
        valid: Whether the input was acceptable.
        plausible: Whether each pair of variables, taken alone, has a solution.
        problem: What the solvers get, with no derivatives.
    """

    corr: Array
    penalty: Array
    scale: Array
    valid: Array
    plausible: Array
    problem: GraphProblem


@iterative_core(COST_OF_A_GRAPH)
def fit_graph(
    cov: Array, lam: Array, settings: GraphSettings, *, method: str, fallback: bool
) -> PrecisionFit:
    """Fit by `method`, "glasso" or "quic". Failure shows in the status alone.

    The `fallback` is the search for a singular clique, and glasso's Newton steps.
    """
    fit = functools.partial(_fit, method=method, fallback=fallback)
    # A CPU is fastest if it finishes each lane while that is in its cache. The rule for that cannot
    # be differentiated, so derivatives bypass it, and then only the solver takes lanes in turn.
    return with_derivatives_of(fit, in_turn_on_cpu(fit))(cov, lam, settings)


def symmetric_part(cov: Array) -> Array:
    """(S + Sᵀ)/2, with zeros for NaN and inf."""
    return _mean_with_transpose(finite_or_zero(cov))


def _standard_form(cov: Array, lam: Array, settings: GraphSettings) -> _StandardForm:
    """Free S of its units.

    The diagonal of Θ is positive, so its penalty is linear and joins the diagonal of S.
    """
    diagonal = on_diagonal(cov)
    on_variance = diagonal & settings.penalize_diagonal
    # An infinite penalty on Θᵢᵢ would leave no positive definite matrix to choose.
    valid_lam = NON_NEGATIVE.holds(lam) & ~(on_variance & jnp.isinf(lam))
    valid = valid_lam.all() & all_valid(cov=cov, tol=settings.tol, max_iter=settings.max_iter)
    lam = _mean_with_transpose(jnp.where(lam >= 0, lam, 0))
    cov = symmetric_part(cov) + jnp.where(on_variance, finite_or_zero(lam), 0)
    variance = lax.stop_gradient(jnp.diagonal(cov))
    deviation = jnp.sqrt(jnp.where(variance > 0, variance, 1))
    scale = deviation[:, None] * deviation[None, :]
    corr = cov / scale
    # A fitted correlation is below 1 in size, so a wider box changes nothing. This also gives an
    # infinite penalty a finite stand-in, with a derivative of zero.
    widest = lax.stop_gradient(jnp.abs(corr)) + 2
    penalty = jnp.where(diagonal, 0, jnp.where(lam / scale < widest, lam / scale, widest))

    # No positive definite matrix has a variance of 0, or a correlation of 1.
    diagonal_violation = peak(jnp.where(diagonal, 0, jnp.abs(corr) - penalty))
    plausible = (variance > 0).all() & (diagonal_violation < 1)
    usable = valid & plausible
    corr, penalty = jnp.where(usable, corr, identity_like(corr)), jnp.where(usable, penalty, 0)
    problem = GraphProblem(
        corr=jnp.where(diagonal, 1, corr),
        penalty=penalty,
        diagonal_violation=jnp.where(usable, diagonal_violation, 0),
        has_free_pair=usable & (is_unpenalised(penalty) & ~diagonal).any(),
        tol=settings.tol,
        max_iter=settings.max_iter,
    )
    return _StandardForm(corr, penalty, scale, valid, plausible, lax.stop_gradient(problem))


def _finish(form: _StandardForm, solution: GraphSolution, given: Array, lam: Array) -> PrecisionFit:
    """The fit in the units of the `given` covariance. If it failed, its derivatives are NaN too."""
    estimate = solution.estimate
    precision, cov = differentiable_precision(form.corr, form.penalty, estimate)
    info = make_info(
        error=estimate.error,
        # The last Newton step may have counted as several iterations.
        n_iter=jnp.minimum(solution.n_iter, jnp.maximum(form.problem.max_iter, 0)),
        valid=form.valid,
        solvable=form.plausible & ~solution.unbounded,
        converged=estimate.error <= form.problem.tol,
    )
    n_edges = ((precision != 0).sum(dtype=jnp.int32) - len(precision)) // 2
    values = (precision / form.scale, mirror(cov) * form.scale, n_edges, lam)
    precision, cov, n_edges, lam = blank_if_failed(info, values, (given, lam))
    return PrecisionFit(precision=precision, cov=cov, n_edges=n_edges, info=info, lam=lam)


@core
def _fit(
    cov: Array, lam: Array, settings: GraphSettings, *, method: str, fallback: bool
) -> PrecisionFit:
    form = _standard_form(cov, lam, settings)
    # Lanes in lock step would wait for the slowest in each of three nested loops. That pays only
    # where one problem cannot fill the device.
    solve = in_turn_on_cpu(functools.partial(_solve, method=method, fallback=fallback))
    return _finish(form, solve(form.problem), cov, lam)


@core
def _solve(problem: GraphProblem, *, method: str, fallback: bool) -> GraphSolution:
    is_doubtful = has_singular_clique(problem) if fallback else problem.has_free_pair
    problem = problem._replace(max_iter=jnp.where(is_doubtful, 0, problem.max_iter))
    if method == "quic":
        solution = solve_quic(problem)
    else:
        solution = screened(functools.partial(solve_dual, fallback=fallback), problem)
    if fallback:
        return solution._replace(unbounded=solution.unbounded | is_doubtful)
    error = jnp.where(is_doubtful, jnp.inf, solution.estimate.error)
    return solution._replace(estimate=solution.estimate._replace(error=error))


def _mean_with_transpose(matrix: Array) -> Array:
    return mirror(matrix / 2 + matrix.T / 2) if matrix.ndim else matrix
