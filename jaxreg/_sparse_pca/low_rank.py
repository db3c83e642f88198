"""The adaptive lasso for a kernel Ω = (D + FᵀF)⁻¹, in O(pr²) per penalty when F has r rows.

The problem is min ½(α−β)ᵀΩ(α−β) + λ Σ wₘ|βₘ|, with wₘ = 1/|αₘ|. Write u = Ω(α−β) for the negative
gradient, z = Fu, and e = α − Fᵀz for the residual. Given z, the optimality conditions split by
coordinate: β = soft(e, λwD) and u = (e − β)/D. So only the r numbers z are unknown. They minimise

    ψ(z) = ‖z‖² + Σ (eₘ² − βₘ²)/Dₘ,

a ridge regression of α on Fᵀ with Huber's loss. While the signs of β stay fixed, ψ is quadratic and
its minimiser is linear in λ, so one small solve gives a whole piece of the path.

The method is the finite Newton method for Huber's loss (Madsen and Nielsen, 1990, "Finite
algorithms for robust linear regression").
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.factorisations import cholesky, cholesky_solve, qr_triangle
from jaxreg._core.linalg import epsilon, nonzero_or_one, soft_threshold
from jaxreg._core.loops import unless
from jaxreg._l1.tableau import Line, Variables, coef_at, next_knots

# Two to five steps are usual. The limit only ends a cycle that rounding has caused.
_MAX_NEWTON_STEPS = 50
# Where D is tiny beside FᵀF, a step pins only one more of z's coordinates.
_EXTRA_STEPS_PER_FACTOR = 10
# ψ is a sum of positive terms, so a rise of fewer rounding units than this means nothing.
_RISE_ULPS = 8
# z = Fu must hold to this many rounding units: in float32, a tenth of the default tolerance.
_DEFECT_ULPS = 64
# Each refinement multiplies the error by about ε·√(‖F‖²/D), so four suffice up to a ratio of 1e11.
_REFINEMENTS = 4


class FactorProblem(NamedTuple):
    """D (p,), F (r, p), α (p,) and w (p,). Where α is zero, so is β."""

    diagonal: Array
    factors: Array
    alpha: Array
    weights: Array

    def threshold(self, lam: Array) -> Array:
        """λwD, for a penalty of shape () or a column of penalties."""
        size = self.weights * self.diagonal
        return lam * jnp.expand_dims(size, range(lam.ndim - 1))

    def error(self, coef: Array, gradient: Array, lam: Array) -> Array:
        """How far α must move for β to be exact, given a guess at u. No inverse is taken."""
        bound = lam * self.weights
        u = jnp.where(coef == 0, jnp.clip(gradient, -bound, bound), jnp.sign(coef) * bound)
        residual = self.diagonal * u + (self.factors @ u) @ self.factors - (self.alpha - coef)
        size = (jnp.abs(self.factors) @ jnp.abs(u)) @ jnp.abs(self.factors)
        return jnp.abs(residual).max() / nonzero_or_one((size + jnp.abs(self.alpha)).max())


def make_factor_problem(diagonal: Array, factors: Array, alpha: Array) -> FactorProblem:
    """A problem with the weights 1/|α|, capped so that they can be multiplied by a penalty."""
    weights = 1 / jnp.maximum(jnp.abs(alpha), epsilon(alpha) ** 2)
    return FactorProblem(diagonal, factors, alpha, weights)


class PiecePoints(NamedTuple):
    """Points of one piece, along axis 0: β, u, z and the loss (α−β)ᵀΩ(α−β)."""

    coef: Array
    gradient: Array
    z: Array
    loss: Array


class Piece(NamedTuple):
    """The path while the signs of β stay fixed.

    `z` (2, r) and `residual` (2, p) are linear in λ: row 0 is the intercept, and row 1 the slope.
    """

    sign: Array
    z: Array
    residual: Array

    def line(self, problem: FactorProblem, top: Array) -> Line:
        """The piece below λ = `top`, as the homotopy writes it: β where active, u elsewhere."""
        (base, slope), active = self.residual, self.sign != 0
        shrinkage = self.sign * problem.weights * problem.diagonal
        return Line(
            base=jnp.where(active, base, base / problem.diagonal),
            slope=jnp.where(active, shrinkage - slope, -slope / problem.diagonal),
            sign=self.sign,
            top=top,
            n_knots=jnp.zeros((), jnp.int32),
        )

    def at(self, problem: FactorProblem, lams: Array) -> PiecePoints:
        """The solutions at some penalties, shape (m,), that lie on this piece."""
        line, column = self.line(problem, lams), lams[:, None]
        base, slope, sign = line.base[None], line.slope[None], line.sign[None]
        stacked = Line(base=base, slope=slope, sign=sign, top=lams, n_knots=line.n_knots)
        u = jnp.where(sign != 0, column * sign * problem.weights[None], base - column * slope)
        z = self.z[:1] + column * self.z[1:]
        return PiecePoints(
            coef=coef_at(stacked, lams, jnp.zeros(self.sign.shape, bool)),
            gradient=u,
            z=z,
            # The loss is uᵀΩ⁻¹u. As a sum of squares it loses nothing to cancellation.
            loss=(u * u) @ problem.diagonal + (z * z).sum(axis=1),
        )

    def knots(self, problem: FactorProblem, lam: Array) -> Array:
        """The knots above and below a λ on this piece, shape (2,); ∞ or 0 where there is none."""
        line, active = self.line(problem, lam), self.sign != 0
        no_floor = jnp.zeros_like(line.base)
        variables = Variables(weights=problem.weights, enter_floor=no_floor, leave_floor=no_floor)
        below = next_knots(line, variables)
        # As λ rises, a coefficient may fall to zero, or a gradient may cross zero and overtake the
        # bound on the other side.
        side = jnp.where(active, line.sign, jnp.sign(line.base))
        height, rate = side * line.base, side * line.slope - jnp.where(active, 0, problem.weights)
        above = jnp.where((rate > 0) & (height >= 0), height / rate, jnp.inf)
        # One pass finds both the lowest knot above and the highest below.
        nearest = jnp.stack([-jnp.maximum(above, lam), below]).max(axis=1)
        return jnp.abs(nearest)


class _HuberPoint(NamedTuple):
    """A value of z with its residual. Finding the residual from z would lose digits."""

    z: Array
    residual: Array


class _HuberNewton(NamedTuple):
    """The current point, the piece that the last step aimed for, and whether that piece holds λ."""

    point: _HuberPoint
    piece: Piece
    settled: Array
    n_steps: Array


def piece_at(problem: FactorProblem, lam: Array, start: Array) -> Piece:
    """The piece of the path that holds λ, by Newton's method on ψ from z = `start`.

    Invariant: no step raises ψ by more than rounding. A step that leaves every sign as it was has
    minimised ψ, because ψ is convex and equals the step's quadratic wherever those signs hold.
    """
    threshold = problem.threshold(lam)
    limit = _MAX_NEWTON_STEPS + _EXTRA_STEPS_PER_FACTOR * len(start)

    def step(now: _HuberNewton) -> _HuberNewton:
        piece = _piece_with_signs(problem, jnp.sign(soft_threshold(now.point.residual, threshold)))
        target = _HuberPoint(
            piece.z[0] + lam * piece.z[1], piece.residual[0] + lam * piece.residual[1]
        )
        settled, rises = _judge_step(problem, threshold, now.point, target)
        point = _line_search(problem, threshold, now.point, target, needed=rises & ~settled)
        return _HuberNewton(point, piece, settled, now.n_steps + 1)

    def unfinished(now: _HuberNewton) -> Array:
        return ~now.settled & (now.n_steps < limit)

    first = _HuberNewton(
        point=_HuberPoint(start, problem.alpha - start @ problem.factors),
        piece=_unsolved(problem, jnp.zeros_like(threshold)),
        settled=jnp.asarray(False),
        n_steps=jnp.zeros((), jnp.int32),
    )
    return lax.while_loop(unfinished, step, first).piece


def _unsolved(problem: FactorProblem, sign: Array) -> Piece:
    """The line z = 0, from which `_corrected` starts."""
    is_intercept = jnp.arange(2, dtype=jnp.int32)[:, None] == 0
    z = jnp.zeros((2, len(problem.factors)), sign.dtype)
    return Piece(sign, z, jnp.where(is_intercept, problem.alpha[None], 0))


def _gradient_line(problem: FactorProblem, piece: Piece) -> Array:
    """The intercept and slope of u, which is e/D where β is zero and ±λw elsewhere."""
    is_intercept = jnp.arange(2, dtype=jnp.int32)[:, None] == 0
    at_bound = jnp.where(is_intercept, 0, (piece.sign * problem.weights)[None])
    return jnp.where(piece.sign[None] == 0, piece.residual / problem.diagonal[None], at_bound)


def _corrected(problem: FactorProblem, piece: Piece, root: Array, defect: Array) -> Piece:
    """A Newton step, given a triangular root of half ψ's Hessian, and Fu − z of shape (r, 2)."""
    move = cholesky_solve(root, defect).T
    return Piece(piece.sign, piece.z + move, piece.residual - move @ problem.factors)


def _piece_with_signs(problem: FactorProblem, sign: Array) -> Piece:
    """Minimise, for every λ at once, the quadratic that ψ equals while β has these signs."""
    factors, unsolved = problem.factors, _unsolved(problem, sign)
    identity = jnp.eye(len(factors), dtype=sign.dtype)
    curvature = jnp.where(sign == 0, 1 / problem.diagonal, 0)[None]
    # One product for the Hessian and the defect takes a fraction of the time of two.
    products = factors @ jnp.concatenate([factors * curvature, _gradient_line(problem, unsolved)]).T
    piece = _corrected(problem, unsolved, cholesky(products[:, :-2] + identity), products[:, -2:])
    if sign.dtype == jnp.float64:
        return piece

    # With nearly as many components as the rank, D is tiny. Forming the Hessian then squares a
    # condition number that float32 cannot afford, and e/D magnifies the rounding in e. A QR
    # decomposition avoids the first loss, and iterative refinement repairs the second.
    def refined() -> Piece:
        root = qr_triangle(jnp.concatenate([(factors * jnp.sqrt(curvature)).T, identity])).T

        def refine(_: Array, piece: Piece) -> Piece:
            defect = factors @ _gradient_line(problem, piece).T - piece.z.T
            return _corrected(problem, piece, root, defect)

        return lax.fori_loop(0, _REFINEMENTS, refine, unsolved)

    u = _gradient_line(problem, piece)
    rounding = _DEFECT_ULPS * epsilon(u) * (jnp.abs(u) @ jnp.abs(factors).T)
    return unless((jnp.abs(u @ factors.T - piece.z) <= rounding).all(), refined, piece)


def _judge_step(
    problem: FactorProblem, threshold: Array, now: _HuberPoint, target: _HuberPoint
) -> tuple[Array, Array]:
    """Whether β has the same signs at `target` as `now`, and whether ψ is higher there."""

    def huber(point: _HuberPoint) -> Array:
        clipped = jnp.clip(point.residual, -threshold, threshold)
        return clipped * (2 * point.residual - clipped)

    before, after = (jnp.sign(soft_threshold(x.residual, threshold)) for x in (now, target))
    # One product takes all three sums.
    terms = jnp.stack([huber(now), huber(target), jnp.abs(after - before)])
    loss_now, loss_at_target, sign_changes = terms @ (1 / problem.diagonal)
    allowed = (loss_now + now.z @ now.z) * (1 + _RISE_ULPS * epsilon(terms))
    return sign_changes == 0, loss_at_target + target.z @ target.z > allowed


class _StepRange(NamedTuple):
    """ψ is least at a step length between `low` and `low + width`."""

    low: Array
    width: Array


def _line_search(
    problem: FactorProblem,
    threshold: Array,
    now: _HuberPoint,
    target: _HuberPoint,
    *,
    needed: Array,
) -> _HuberPoint:
    """The minimum of ψ on the way to `target`, by bisecting its slope; `target` if not `needed`.

    That minimum lies in the narrow band where some coefficient is zero, which the usual halving
    of the step would jump across.
    """

    def residual_at(length: Array) -> Array:
        return (1 - length) * now.residual + length * target.residual

    def bisect(bracket: _StepRange) -> _StepRange:
        middle, move = bracket.low + bracket.width / 2, target.z - now.z
        u = jnp.clip(residual_at(middle), -threshold, threshold) / problem.diagonal
        slope = (now.z + middle * move) @ move + u @ (target.residual - now.residual)
        return _StepRange(jnp.where(slope < 0, middle, bracket.low), bracket.width / 2)

    # A full step is the bracket [1, 1], which needs no bisection.
    width = needed.astype(threshold.dtype)
    low, width = lax.while_loop(
        lambda bracket: bracket.width > epsilon(threshold), bisect, _StepRange(1 - width, width)
    )
    # A band can be narrower than the last bracket. Its variable then changes sign within it.
    before, after = residual_at(low), residual_at(low + width)
    z = now.z + (low + width) * (target.z - now.z)
    return _HuberPoint(z, jnp.where(before * after < 0, 0, after))
