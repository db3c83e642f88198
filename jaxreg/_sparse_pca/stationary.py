"""SPCA at given penalties: a stationary point, with the derivatives that stationarity implies."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.sparse.linalg import gmres

from jaxreg._core.linalg import epsilon, nonzero_or_one
from jaxreg._data.gram import Quadratic
from jaxreg._l1.derivative import differentiable
from jaxreg._l1.problem import make_problem
from jaxreg._pca.components import Decomposition
from jaxreg._sparse_pca.accelerated import RoundSettings, alternate_with_momentum, ran_out_of_rounds
from jaxreg._sparse_pca.b_step import BStep, Tuning
from jaxreg._sparse_pca.doubts import Doubts, EndPoint, find_doubts
from jaxreg._sparse_pca.rounds import Alternation, unit_rows

_Linear = Callable[[Array], Array]


def stationary_point(
    cov: Quadratic, parts: Decomposition, tuning: Tuning
) -> tuple[Alternation, Doubts | None]:
    """The stationary point reached from the principal directions, and in float32 any doubts."""
    assert tuning.lam is not None
    lam = tuning.lam
    ridge = jnp.zeros_like(tuning.charge) if tuning.ridge is None else tuning.ridge
    settings = RoundSettings(lam, ridge, tuning.tol, tuning.max_iter, parts.next_value)
    found = alternate_with_momentum(*lax.stop_gradient((cov, parts.vectors, settings)))
    found_B, doubts = found.loadings.B, None
    if found_B.dtype == jnp.float32:
        end = EndPoint(found.A, found_B, found.loadings.errors.max(), found.distance)
        doubts = find_doubts(*lax.stop_gradient((cov, parts, end, lam, ridge, tuning.tol)))

    def loadings(A: Array) -> Array:
        def one(alpha: Array, beta: Array, lam: Array) -> Array:
            return differentiable(make_problem(cov, cov.times(alpha)), beta, lam / 2, ridge)

        return jax.vmap(one)(A, found_B, lam)

    live = found_B.any(axis=1, keepdims=True)
    size = nonzero_or_one(lax.stop_gradient((cov.times(found_B) * found.A).sum(1, keepdims=True)))

    def optimality(A: Array) -> Array:
        # BS = ΛA with Λ symmetric says that A is orthonormal and the polar factor of BS.
        product, A_live = cov.times(loadings(A)), jnp.where(live, A, 0)
        multipliers = (product @ A_live.T + A_live @ product.T) / 2
        return jnp.where(live, (multipliers @ A_live - product) / size, A - found.A)

    # Two components with no L1 penalty can turn into each other freely.
    isolated = (lam == 0).sum() < 2
    A = lax.custom_root(
        optimality, found.A, lambda _, A: A, lambda jacobian, b: _solve(jacobian, b, isolated)
    )
    B = loadings(A)
    loss = ((A - B) * cov.times(A - B)).sum(axis=1)
    error = jnp.broadcast_to(found.error, lam.shape)
    complete = jnp.broadcast_to(~ran_out_of_rounds(found, settings), lam.shape)
    step = BStep(B=B, lam=lam, loss=loss, error=error, complete=complete)
    return Alternation(A=A, step=step, loadings=unit_rows(B), count=found.n_rounds), doubts


def _solve(jacobian: _Linear, rhs: Array, isolated: Array) -> Array:
    """Invert the optimality condition by GMRES; NaN where that fails."""
    accuracy = epsilon(rhs) ** 0.7
    # The slow directions are the k² ways to mix the components; one cycle should hold them all.
    restart = min(rhs.size, 40 + len(rhs) ** 2)

    def iterate(apply: _Linear, b: Array) -> Array:
        size = nonzero_or_one(jnp.abs(b).max())
        x, _ = gmres(
            apply, b / size, tol=accuracy, restart=restart, maxiter=20, solve_method="incremental"
        )
        solved = jnp.abs(apply(x) - b / size).max() <= accuracy**0.5
        return jnp.where(solved & isolated, x * size, jnp.nan)

    return lax.custom_linear_solve(jacobian, rhs, iterate, iterate)
