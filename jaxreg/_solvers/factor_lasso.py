"""The adaptive lasso for a kernel Ω = (D + FᵀF)⁻¹, in O(pr²) per penalty for r factors.

The problem is min ½(α−β)ᵀΩ(α−β) + λ Σ|βₘ|/|αₘ|. Given z in Rʳ it splits by coordinate:
β = soft(α − Fᵀz, Dλ/|α|), where z = Fu and u = Ω(α−β) = clip((α − Fᵀz)/D, ±λ/|α|). On a fixed
sign pattern z is linear in λ, so one small solve gives a whole piece of the path.
"""

from typing import Any

import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.linalg import cho_solve

from jaxreg._core.linalg import epsilon, nonzero_or_one
from jaxreg._core.results import result
from jaxreg._solvers.sweep import noise_level

_MAX_NEWTON_STEPS = 50
_SHORTEST_STEP = 1e-6


@result
class FactorProblem:
    """D (p,), F (r, p) and α (p,). Where α is zero, so is β."""

    diagonal: Array
    factors: Array
    alpha: Array

    @property
    def weights(self) -> Array:
        """1/|α|, capped so that it can be multiplied by a penalty."""
        return 1 / jnp.maximum(jnp.abs(self.alpha), epsilon(self.alpha) ** 2)

    def split(self, z: Array, lam: Array) -> tuple[Array, Array]:
        """α − Fᵀz as β plus the part that the threshold removes."""
        rest = self.alpha - z @ self.factors
        bound = lam * self.weights * self.diagonal
        removed = jnp.clip(rest, -bound, bound)
        return rest - removed, removed

    def error(self, coef: Array, z: Array, lam: Array) -> Array:
        """How far (D + FᵀF)u is from α − β, for a subgradient u at β. Nothing here cancels."""
        bound = lam * self.weights
        free = jnp.clip((self.alpha - z @ self.factors) / self.diagonal, -bound, bound)
        u = jnp.where(coef == 0, free, jnp.sign(coef) * bound)
        residual = self.diagonal * u + (self.factors @ u) @ self.factors - (self.alpha - coef)
        size = (jnp.abs(self.factors) @ jnp.abs(u)) @ jnp.abs(self.factors)
        return jnp.abs(residual).max() / nonzero_or_one((size + jnp.abs(self.alpha)).max())


@result
class Piece:
    """The path while the signs stay fixed.

    base − λ·slope is β where `sign` is non-zero and u elsewhere; z is z_base + λ·z_slope.
    """

    sign: Array
    base: Array
    slope: Array
    z_base: Array
    z_slope: Array

    def z(self, lam: Array) -> Array:
        """The factor part of the solution."""
        return self.z_base + lam * self.z_slope

    def coef(self, lam: Array) -> Array:
        """The coefficients, with exact zeros for what is only rounding."""
        coef = self.base - lam * self.slope
        return jnp.where(self.sign * coef > noise_level(coef) * jnp.abs(self.base), coef, 0)

    def loss(self, problem: FactorProblem, lam: Array) -> Array:
        """(α−β)ᵀΩ(α−β), as a sum of squares."""
        u = jnp.where(self.sign != 0, lam * problem.weights, self.base - lam * self.slope)
        return (problem.diagonal * u * u).sum() + (self.z(lam) ** 2).sum()

    def ends(self, problem: FactorProblem) -> tuple[Array, Array]:
        """The knots below and above: where a coefficient reaches 0 or a gradient its bound."""
        active = self.sign != 0
        side = jnp.where(active, -self.sign, jnp.sign(self.base))
        height = side * self.base
        rate = side * self.slope + jnp.where(active, 0, problem.weights)
        bottom = jnp.where((height > 0) & (rate > 0), height / rate, 0)
        # Going up, an inactive gradient can only meet the bound on its other side.
        rise = jnp.where(active, -rate, side * self.slope - problem.weights)
        top = jnp.where((rise > 0) & ~(active & (height > 0)), jnp.abs(height) / rise, jnp.inf)
        return bottom.max(), top.min()


def piece_at(problem: FactorProblem, lam: Array, z: Array) -> Piece:
    """The piece of the path that holds λ, by semismooth Newton from z with step halving."""
    diagonal, factors, alpha = problem.diagonal, problem.factors, problem.alpha

    def signs_and_merit(z: Array) -> tuple[Array, Array]:
        coef, removed = problem.split(z, lam)
        return jnp.sign(coef), (z * z).sum() + (removed * (2 * coef + removed) / diagonal).sum()

    def solve_on(sign: Array) -> tuple[Array, Array]:
        inactive = jnp.where(sign == 0, 1 / diagonal, 0)
        right = [factors * inactive[None], (alpha * inactive)[None], (sign * problem.weights)[None]]
        products = factors @ jnp.concatenate(right).T
        system = products[:, :-2] + jnp.eye(len(factors), dtype=z.dtype)
        solved = cho_solve((jnp.linalg.cholesky(system), True), products[:, -2:])
        return solved[:, 0], solved[:, 1]

    def step(state: Any) -> Any:
        z, target, length, merit, sign, line, _, count = state
        trial = z + length * (target - z)
        new_sign, new_merit = signs_and_merit(trial)
        settled = (count > 0) & (length == 1) & (new_sign == sign).all()
        worse = (new_merit > merit * (1 + 8 * epsilon(z))) & (length > _SHORTEST_STEP)

        def accept() -> Any:
            line = solve_on(new_sign)
            return trial, line[0] + lam * line[1], jnp.ones_like(length), new_merit, new_sign, line

        moved = lax.cond(
            settled | worse, lambda: (z, target, length / 2, merit, sign, line), accept
        )
        return *moved, settled, count + 1

    one = jnp.ones_like(lam)
    state = z, z, one, jnp.inf * one, jnp.zeros_like(alpha), (z, z), jnp.asarray(False), 0
    *_, sign, (z_base, z_slope), _, _ = lax.while_loop(
        lambda state: ~state[-2] & (state[-1] < _MAX_NEWTON_STEPS), step, state
    )
    base, slope = alpha - z_base @ factors, z_slope @ factors
    return Piece(
        sign=sign,
        base=jnp.where(sign != 0, base, base / diagonal),
        slope=jnp.where(sign != 0, slope + diagonal * sign * problem.weights, slope / diagonal),
        z_base=z_base,
        z_slope=z_slope,
    )
