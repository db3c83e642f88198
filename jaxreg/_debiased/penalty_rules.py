"""Two ways to choose a lasso's penalty from a grid, while its path is being walked.

The response has unit mean square. On a piece of the path the coefficients are base − λ·slope, so
the residual mean square is that of least squares on the support, plus λ²·signᵀslope.
"""

from typing import ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxreg._core.results import result
from jaxreg._l1.homotopy import Pick
from jaxreg._l1.tableau import Pieces

# Generalised cross-validation charges 1 for each non-zero, and a little more keeps the fit sparse.
_CHARGE = 1.2
_RISK_GRID = np.geomspace(1, 1e-4, 80)
# The last entry is the least share of a column's spread that the other columns must leave.
SQUARE_ROOT_GRID = np.geomspace(1, 0.02, 24)


@result
class OnGrid:
    """The point of least `score` before the support grows past half of the n − 1 rows.

    If no point has a finite score, the penalty that is picked is 0.

    Attributes:
        target: The mean products of the columns with the response.
        n: The number of rows, as a float.
    """

    target: Array
    n: Array
    takes_the_first: ClassVar[bool]

    @property
    def lams(self) -> Array:
        """The penalties, falling."""
        raise NotImplementedError

    def score(self, lam: Array, mean_square: Array, n_nonzero: Array) -> Array:
        """What to minimise; ∞ for a point that will not do."""
        raise NotImplementedError

    def start(self) -> tuple[int, Array]:
        """Remember the best score so far."""
        return 1, jnp.full((), jnp.inf, self.target.dtype)

    def visit(self, best: Array, pieces: Pieces) -> tuple[Array, Pick, Array]:
        """Score the penalties that lie on these pieces. Rows are pieces, and columns penalties."""
        lines, lams = pieces.lines, self.lams
        is_active = jnp.abs(lines.sign)
        explained = (is_active * self.target[pieces.ids][None] * lines.base).sum(1, keepdims=True)
        shrinkage = (lines.sign * lines.slope).sum(axis=1, keepdims=True)
        mean_square = jnp.maximum(1 - explained, 0) + lams[None] ** 2 * shrinkage
        n_nonzero = is_active.sum(axis=1)
        is_too_far = lax.cummax(jnp.where(pieces.real, n_nonzero, 0)) > (self.n - 1) / 2

        lies_on = (pieces.bottom[:, None] <= lams[None]) & (lams[None] < lines.top[:, None])
        counts = lies_on & (pieces.real & ~is_too_far)[:, None]
        score = jnp.where(counts, self.score(lams[None], mean_square, n_nonzero[:, None]), jnp.inf)
        piece, place = jnp.divmod(lax.argmin(score.ravel(), 0, jnp.int32)[None], len(lams))
        pick = Pick(take=score[piece, place] < best, piece=piece, lam=lams[place])
        is_done = is_too_far[-1] | (pieces.end <= lams[-1]) | (self.takes_the_first & pick.take[0])
        return jnp.where(pick.take, score[piece, place], best)[0], pick, is_done


@result
class LeastRisk(OnGrid):
    """The fit that should predict best, by generalised cross-validation."""

    takes_the_first = False

    @property
    def lams(self) -> Array:
        return jnp.asarray(_RISK_GRID, self.n.dtype)

    def score(self, lam: Array, mean_square: Array, n_nonzero: Array) -> Array:
        return mean_square / (1 - _CHARGE * n_nonzero / (self.n - 1)) ** 2


@result
class SquareRoot(OnGrid):
    """The square-root lasso: the largest λ ≤ √(log p/n) times the residuals' root mean square.

    Source: Belloni, Chernozhukov and Wang (2011).
    """

    takes_the_first = True

    @property
    def level(self) -> Array:
        """√(log p/n)."""
        return jnp.sqrt(float(np.log(max(len(self.target), 2))) / self.n)

    @property
    def lams(self) -> Array:
        return self.level * jnp.asarray(SQUARE_ROOT_GRID, self.n.dtype)

    def score(self, lam: Array, mean_square: Array, n_nonzero: Array) -> Array:
        squared_ratios = jnp.asarray(SQUARE_ROOT_GRID[None] ** 2, lam.dtype)
        return jnp.where(squared_ratios <= mean_square, -lam, jnp.inf)
