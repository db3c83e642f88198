"""Which points of a lasso path to keep: given penalties, an L1 bound, or the best knot."""

import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.linalg import epsilon, nonzero_or_one
from jaxreg._core.results import result
from jaxreg._l1.homotopy import Pick
from jaxreg._l1.problem import LassoProblem
from jaxreg._l1.tableau import Pieces

# Variables can leave a lasso path, so look this far past the last size that could still win.
_SIZE_SLACK = 10


@result
class AtPenalties:
    """The solutions at `lams`, in any order. One that is never reached gets the last knot."""

    lams: Array

    def start(self) -> tuple[int, Array]:
        """Remember the λ reached so far."""
        return len(self.lams), jnp.full((), jnp.inf, self.lams.dtype)

    def visit(self, reached: Array, pieces: Pieces) -> tuple[Array, Pick, Array]:
        """Find the piece that holds each penalty not yet passed."""
        above = (pieces.bottom[None] > self.lams[:, None]).sum(axis=1, dtype=jnp.int32)
        pick = Pick(
            take=self.lams < reached,
            piece=jnp.minimum(above, pieces.count - 1),
            lam=jnp.maximum(self.lams, pieces.end),
        )
        return pieces.end, pick, (pieces.end <= self.lams).all()


@result
class AtBound:
    """The solution whose weighted L1 norm is `bound`, or the end of the path if none is."""

    bound: Array
    l1_weights: Array

    def start(self) -> tuple[int, None]:
        """Nothing needs remembering."""
        return 1, None

    def visit(self, memory: None, pieces: Pieces) -> tuple[None, Pick, Array]:
        """Solve for λ on the first piece whose norm attains the bound."""
        lines = pieces.lines
        signed = lines.sign * self.l1_weights[pieces.ids][None]
        base, slope = (signed * lines.base).sum(axis=1), (signed * lines.slope).sum(axis=1)
        attains = pieces.real & (base - pieces.bottom * slope >= self.bound)
        piece = jnp.where(attains.any(), lax.argmax(attains, 0, jnp.int32), pieces.count - 1)
        lam = (base - self.bound) / nonzero_or_one(slope)
        lam = jnp.clip(lam, pieces.bottom, lines.top)[piece]
        pick = Pick(take=jnp.ones(1, bool), piece=piece[None], lam=lam[None])
        return None, pick, attains.any()


@result
class AtBestKnot:
    """The knot that minimises (α−β)ᵀG(α−β) + charge·df, where the target is Gα.

    Attributes:
        empty_loss: αᵀGα.
        max_nonzero: Knots with more non-zeros are passed over.
    """

    problem: LassoProblem
    l2: Array
    empty_loss: Array
    charge: Array
    max_nonzero: Array

    @property
    def resolution(self) -> Array:
        """The loss is a difference from the empty model's, and inherits its rounding."""
        return 16 * epsilon(self.empty_loss) * self.empty_loss

    def start(self) -> tuple[int, Array]:
        """Remember the best score so far."""
        return 1, jnp.full((), jnp.inf, self.charge.dtype)

    def visit(self, best: Array, pieces: Pieces) -> tuple[Array, Pick, Array]:
        """Score each knot; ties go to the earlier, sparser one."""
        problem, ids, coef = self.problem, pieces.ids, pieces.coef_at_knots()
        # On the support Gβ = c − λ·v·sign(β) − l2·u·β, which gives the loss with no product by G.
        gain = pieces.bottom[:, None] * problem.l1_weights[ids][None] * pieces.lines.sign
        gain += problem.target[ids][None] + self.l2 * problem.l2_weights[ids][None] * coef
        loss = self.empty_loss - (gain * coef).sum(axis=1)
        df = (coef != 0).sum(axis=1, dtype=jnp.int32)
        is_knot = pieces.real & (pieces.bottom < pieces.lines.top)
        score = jnp.where(is_knot, self.score(loss, df), jnp.inf)
        piece = lax.argmin(score, 0, jnp.int32)[None]
        pick = Pick(take=score[piece] < best, piece=piece, lam=pieces.bottom[piece])
        best, last = jnp.minimum(best, score.min()), pieces.count - 1
        return best, pick, self.may_stop(best, loss[last], df[last])

    def score(self, loss: Array, df: Array) -> Array:
        """The criterion at some knots; ∞ for those that cannot be chosen."""
        score = loss + self.charge * df.astype(loss.dtype)
        return jnp.where((df <= self.max_nonzero) & ~jnp.isnan(score), score, jnp.inf)

    def may_stop(self, best: Array, loss: Array, df: Array) -> Array:
        """Whether no knot after one with this loss and df can beat the best score so far."""
        fewest = df - _SIZE_SLACK
        too_large = (self.charge * fewest.astype(loss.dtype) > best) | (fewest > self.max_nonzero)
        return too_large | (loss <= self.resolution)
