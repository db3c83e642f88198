"""A loss's second derivative in η, as something to multiply by. It is never formed."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg._core.results import result


@result
class Curvature:
    """That of a loss in which each entry of η acts alone. Subclasses couple classes, or rows.

    Attributes:
        diagonal: Shape (n, K, lanes), with an axis of length 1 where all are alike.
    """

    diagonal: Array

    def times(self, move: Array) -> Array:
        """The change in the loss's slope when η moves by `move`, shape (n, K, lanes)."""
        return self.diagonal * move


@result
class Damped(Curvature):
    """A curvature with `damping` added to its diagonal."""

    undamped: Curvature
    damping: Array

    def times(self, move: Array) -> Array:
        return self.undamped.times(move) + self.damping * move


def damped(curvature: Curvature, damping: Array) -> Curvature:
    """Add to the diagonal, so that no direction is flat."""
    diagonal = curvature.diagonal + damping
    if type(curvature) is Curvature:
        return Curvature(diagonal=diagonal)
    return Damped(diagonal=diagonal, undamped=curvature, damping=damping)


@result
class AcrossClasses(Curvature):
    """w(diag(p) − ppᵀ) in each row, for class probabilities p and a row weight w."""

    probabilities: Array
    weights: Array

    def times(self, move: Array) -> Array:
        # Measured from the likeliest class, a probability near 1 cancels nothing.
        move -= jnp.where(is_likeliest(self.probabilities), move, 0).sum(axis=1, keepdims=True)
        mean_move = (self.probabilities * move).sum(axis=1, keepdims=True)
        return self.weights * self.probabilities * (move - mean_move)


@result
class WithinRows(Curvature):
    """Any K × K matrix in each row; `blocks` has shape (n, K, K, lanes)."""

    blocks: Array

    def times(self, move: Array) -> Array:
        return (self.blocks * move[:, None]).sum(axis=2)


def is_likeliest(scores: Array) -> Array:
    """Which class has the highest score in each row: exactly one, the first if several tie."""
    classes = jax.lax.broadcasted_iota(jnp.int32, scores.shape, 1)
    return classes == jax.lax.argmax(scores, 1, jnp.int32)[:, None]
