"""Newton steps for the graphical lasso, made of matrix products alone.

Around W = Θ⁻¹, log det(W + V) is modelled by ⟨Θ, V⟩ − ½⟨V, ΘVΘ⟩. The model's slope Θ − ΘVΘ
estimates the next precision matrix. At its maximum over the box the slope is zero wherever W + V is
inside, which is where the zeros of the answer come from.

The step is Bertsekas's (1982, "Projected Newton methods for optimization problems with simple
constraints"), with its linear system solved by conjugate gradients.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.linalg import mirror
from jaxreg._glasso.problem import into_box

# Most systems need a few dozen products. Nearly singular unpenalised cliques need thousands, but
# those lie beyond what float32 can resolve.
_MOST_PRODUCTS = {"float32": 400, "float64": 4000}
# A Newton step counts as one more iteration for each so many products, so that `max_iter` bounds
# the time, and not only the number of steps.
PRODUCTS_PER_ITERATION = 32


class Conjugate(NamedTuple):
    """The state of conjugate gradients. `size` is the residual's squared, preconditioned norm."""

    solution: Array
    residual: Array
    direction: Array
    size: Array
    n_products: Array


class BoxStep(NamedTuple):
    """A step for the offset, the model's slope after it, and the entries held at a face."""

    step: Array
    slope: Array
    held: Array
    n_products: Array


def conjugate_gradients(
    apply: Callable[[Array], Array],
    precondition: Callable[[Array], Array],
    free: Array,
    target: Array,
    reduction: Array | float,
    most_products: int,
) -> Conjugate:
    """Solve apply(x) = target on the `free` entries, with x zero on the others.

    The residual target − apply(x) is kept on all entries. On the free ones, its preconditioned norm
    ends at `reduction` times the target's, unless `most_products` or rounding comes first.
    """

    def preconditioned(residual: Array) -> tuple[Array, Array]:
        gradient = jnp.where(free, precondition(jnp.where(free, residual, 0)), 0)
        return gradient, jnp.vdot(gradient, residual)

    def step(state: Conjugate) -> Conjugate:
        image = apply(state.direction)
        curvature = jnp.vdot(state.direction, image)
        # Only rounding can make the curvature negative. Keep the solution so far, and stop.
        length = jnp.where(curvature > 0, state.size / curvature, 0)
        residual = state.residual - length * image
        gradient, size = preconditioned(residual)
        return Conjugate(
            solution=state.solution + length * state.direction,
            residual=residual,
            direction=gradient + size / state.size * state.direction,
            size=jnp.where(curvature > 0, size, 0),
            n_products=state.n_products + 1,
        )

    def unfinished(state: Conjugate) -> Array:
        return (state.size > reduction**2 * start.size) & (state.n_products < most_products)

    start = Conjugate(jnp.zeros_like(target), target, *preconditioned(target), jnp.int32(0))
    return lax.while_loop(unfinished, step, start)


def box_step(
    precision: Array,
    curvature: Callable[[Array], Array],
    slope: Array,
    offset: Array,
    penalty: Array,
    reduction: Array | float,
) -> BoxStep:
    """A projected Newton step for the model, from the point C + `offset` of the box.

    Entries that a step of their own would carry to a face of the box go there. The others take a
    Newton step, which the caller must clip to the box. `curvature(V)` is ΘVΘ.
    """
    diagonal = jnp.diagonal(precision)
    inverse_curvature = 1 / (diagonal[:, None] * diagonal[None, :] + precision * precision)
    alone = offset + slope * inverse_curvature
    held = mirror(jnp.abs(alone) >= penalty)
    solved = conjugate_gradients(
        curvature,
        lambda residual: residual * inverse_curvature,
        ~held,
        slope,
        reduction,
        _MOST_PRODUCTS[slope.dtype.name],
    )
    step = jnp.where(held, into_box(alone, penalty) - offset, mirror(solved.solution))
    return BoxStep(step, solved.residual, held, solved.n_products)
