"""The adaptive lasso for a kernel Ω = (D + FᵀF)⁻¹, in O(pr²) per penalty for r factors.

The problem is min ½(α−β)ᵀΩ(α−β) + λ Σ|βₘ|/|αₘ|. Given z in Rʳ it splits by coordinate:
β = soft(α − Fᵀz, Dλ/|α|), where z = Fu and u = Ω(α−β) = clip((α − Fᵀz)/D, ±λ/|α|). On a fixed
sign pattern z is linear in λ, so one small solve gives a whole piece of the path.
"""

from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.factorisations import (
    cholesky,
    cholesky_solve,
)
from jaxreg._core.linalg import epsilon, nonzero_or_one
from jaxreg._core.results import result
from jaxreg._l1.tableau import noise_level

_MAX_NEWTON_STEPS = 50
# Where D is tiny beside FᵀF, a step pins only one more of z's coordinates.
_EXTRA_STEPS_PER_FACTOR = 10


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
    """The piece of the path that holds λ, by semismooth Newton from z."""
    diagonal, factors, alpha = problem.diagonal, problem.factors, problem.alpha

    def signs_and_merit(z: Array) -> tuple[Array, Array]:
        coef, removed = problem.split(z, lam)
        return jnp.sign(coef), (z * z).sum() + (removed * (2 * coef + removed) / diagonal).sum()

    def solve_on(sign: Array) -> tuple[Array, Array]:
        inactive = jnp.where(sign == 0, 1 / diagonal, 0)
        right = [factors * inactive[None], (alpha * inactive)[None], (sign * problem.weights)[None]]
        products = factors @ jnp.concatenate(right).T
        system = products[:, :-2] + jnp.eye(len(factors), dtype=z.dtype)
        solved = cholesky_solve(cholesky(system), products[:, -2:])
        return solved[:, 0], solved[:, 1]

    def step(state: Any) -> Any:
        z, target, is_newton, merit, sign, line, _, count = state
        new_sign, new_merit = signs_and_merit(target)
        settled = (count > 0) & (new_sign == sign).all()
        worse = is_newton & (new_merit > merit * (1 + 8 * epsilon(z)))

        def accept() -> Any:
            line = solve_on(new_sign)
            return target, line[0] + lam * line[1], jnp.asarray(True), new_merit, new_sign, line

        def shorten() -> Any:
            nearer = _lowest_between(problem, lam, z, target, ~settled)
            return z, nearer, jnp.asarray(False), merit, sign, line

        return *lax.cond(settled | worse, shorten, accept), settled, count + 1

    no = jnp.asarray(False)
    limit = _MAX_NEWTON_STEPS + _EXTRA_STEPS_PER_FACTOR * len(factors)
    state = z, z, no, jnp.zeros_like(lam), jnp.zeros_like(alpha), (z, z), no, 0
    *_, sign, (z_base, z_slope), _, _ = lax.while_loop(
        lambda state: ~state[-2] & (state[-1] < limit), step, state
    )
    base, slope = alpha - z_base @ factors, z_slope @ factors
    return Piece(
        sign=sign,
        base=jnp.where(sign != 0, base, base / diagonal),
        slope=jnp.where(sign != 0, slope + diagonal * sign * problem.weights, slope / diagonal),
        z_base=z_base,
        z_slope=z_slope,
    )


def _lowest_between(
    problem: FactorProblem, lam: Array, z: Array, target: Array, needed: Array
) -> Array:
    """The minimum of the merit on a segment, by bisecting its slope.

    It lies in the narrow band where a variable is zero, which step halving would jump across.
    """
    move = target - z
    rest, shift = problem.alpha - z @ problem.factors, move @ problem.factors
    bound = lam * problem.weights

    def bisect(_: Any, bracket: tuple[Array, Array]) -> tuple[Array, Array]:
        length, width = bracket
        u = jnp.clip((rest - length * shift) / problem.diagonal, -bound, bound)
        slope = (z + length * move) @ move - u @ shift
        return length - jnp.sign(slope) * width, width / 2

    half = jnp.full_like(lam, 0.5)
    halvings = jnp.where(needed, jnp.finfo(z.dtype).nmant, 0)
    length, _ = lax.fori_loop(0, halvings, bisect, (half, half / 2))
    return z + length * move
