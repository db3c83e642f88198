"""The B-step of sparse PCA: for each target α, minimise (α−β)ᵀΩ(α−β) + λ Σ vₘ|βₘ| + ridge·‖β‖².

Components are rows here. The lasso solvers halve the quadratic, so they get λ/2.
"""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.linalg import epsilon
from jaxreg._core.results import result
from jaxreg._data.gram import Quadratic
from jaxreg._kernels.forms import Factored
from jaxreg._l1.certificate import ByConditions
from jaxreg._l1.problem import make_problem
from jaxreg._l1.solve import solve_at_best_knot, solve_path
from jaxreg._sparse_pca.low_rank import FactorProblem, make_factor_problem, piece_at
from jaxreg._sparse_pca.low_rank_diagonal import best_diagonal_knot, diagonal_solution
from jaxreg._sparse_pca.low_rank_search import PathPoint, best_knot


@result
class Tuning:
    """How each λ is set, and how hard the solver tries.

    Attributes:
        lam: The penalties, shape (k,), or None to select them.
        charge: What one non-zero adds to the criterion.
        max_nonzero: The most non-zeros that a selected knot may have, shape (k,).
        ridge: The L2 penalty; None where there is none.
    """

    lam: Array | None
    charge: Array
    max_nonzero: Array
    ridge: Array | None
    tol: Array
    max_iter: Array


@result
class BStep:
    """B (k, p), and for each component its λ, loss and error, and whether its search ended."""

    B: Array
    lam: Array
    loss: Array
    error: Array
    complete: Array


def quadratic_step(kernel: Quadratic, A: Array, tuning: Tuning, *, adaptive: bool) -> BStep:
    """The step for Ω held whole or as rows: one for all components, or a stack of k."""
    ridge = jnp.zeros_like(tuning.charge) if tuning.ridge is None else tuning.ridge

    def solve(kernel: Quadratic, alpha: Array, lam: Array | None, max_nonzero: Array) -> BStep:
        target = kernel.times(alpha)
        size = jnp.abs(alpha)
        weights = jnp.where(size > epsilon(alpha) ** 2, 1 / size, jnp.inf) if adaptive else None
        problem = make_problem(kernel, target, weights)
        if lam is None:
            beta, l1, complete = solve_at_best_knot(
                problem, ridge, alpha @ target, tuning.charge, max_nonzero, tuning.max_iter
            )
            lam = 2 * l1
        else:
            # At λ = 0 the answer is α, so spare the solver the whole path.
            l1 = jnp.where(lam > 0, lam / 2, jnp.abs(target).max())
            limits = tuning.tol, tuning.max_iter
            beta = solve_path(problem, ByConditions(), l1[None], None, *limits).coef[0]
            beta, complete = jnp.where(lam > 0, beta, alpha), jnp.asarray(True)
        loss = (alpha - beta) @ kernel.times(alpha - beta)
        error = problem.error(beta, lam / 2, ridge)
        return BStep(B=beta, lam=lam, loss=loss, error=error, complete=complete)

    in_axes = (0 if kernel.matrix.ndim == 3 else None, 0, 0, 0)
    return jax.vmap(solve, in_axes)(kernel, A, tuning.lam, tuning.max_nonzero)


def factored_step(kernel: Factored, A: Array, tuning: Tuning) -> BStep:
    """The adaptive step for a diagonal-plus-low-rank Ω⁻¹."""

    def in_closed_form(problem: FactorProblem, l1: Array | None, max_nonzero: Array) -> PathPoint:
        l1 = best_diagonal_knot(problem, tuning.charge, max_nonzero) if l1 is None else l1
        return diagonal_solution(problem, l1)

    def by_newton(component: tuple[FactorProblem, Array | None, Array]) -> PathPoint:
        problem, l1, max_nonzero = component
        if l1 is None:
            return best_knot(problem, tuning.charge, max_nonzero, tuning.max_iter)
        piece = piece_at(problem, l1, jnp.zeros_like(problem.factors[:, 0]))
        point = piece.at(problem, l1[None])
        return PathPoint(l1, point.loss[0], point.coef[0], point.gradient[0], jnp.asarray(True))

    problems = make_factor_problem(kernel.diagonal, kernel.factors, A)
    given = None if tuning.lam is None else tuning.lam / 2
    if kernel.factors.size == 0:
        found = jax.vmap(in_closed_form)(problems, given, tuning.max_nonzero)
    else:  # Searches differ in length, and each already fills the vector units.
        found = lax.map(by_newton, (problems, given, tuning.max_nonzero))
    error = jax.vmap(FactorProblem.error)(problems, found.coef, found.gradient, found.lam)
    return BStep(
        B=found.coef, lam=2 * found.lam, loss=found.loss, error=error, complete=found.complete
    )
