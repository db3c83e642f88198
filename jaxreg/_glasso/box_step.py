"""Newton steps for the graphical lasso, made of matrix products alone.

Around W = Θ⁻¹, log det(W + V) is modelled by ⟨Θ, V⟩ − ½⟨V, ΘVΘ⟩. The model's slope Θ − ΘVΘ
estimates the next precision matrix. At its maximum over the box the slope is zero wherever W + V is
inside, which is where the zeros of the answer come from.
"""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.linalg import mirror
from jaxreg._glasso.problem import into_box

SHORTEST_STEP = 1e-9
# Most systems need a few dozen. Nearly singular unpenalised blocks need thousands.
_MAX_PRODUCTS = 4000


def conjugate_gradients(
    apply: Callable[[Array], Array],
    precondition: Callable[[Array], Array],
    free: Array,
    target: Array,
    reduction: Array | float,
    max_iter: int,
) -> tuple[Array, Array]:
    """Solve apply(x) = target on the `free` entries, with x zero on the others.

    Returns:
        x, and target − apply(x) on all entries. On the free ones, its preconditioned norm is
        `reduction` times the target's, unless `max_iter` came first.
    """

    def descend(residual: Array) -> tuple[Array, Array]:
        descent = jnp.where(free, precondition(jnp.where(free, residual, 0)), 0)
        return descent, jnp.vdot(descent, residual)

    def step(state: tuple[Array, ...]) -> tuple[Array, ...]:
        solution, residual, direction, size, count = state
        image = apply(direction)
        length = size / jnp.vdot(direction, image)
        residual = residual - length * image
        descent, new_size = descend(residual)
        new_direction = descent + new_size / size * direction
        return solution + length * direction, residual, new_direction, new_size, count + 1

    descent, size = descend(target)
    enough = reduction**2 * size
    start: tuple[Array, ...] = (jnp.zeros_like(target), target, descent, size, jnp.int32(0))
    end = lax.while_loop(lambda state: (state[3] > enough) & (state[4] < max_iter), step, start)
    return end[0], end[1]


def box_step(
    precision: Array,
    curvature: Callable[[Array], Array],
    slope: Array,
    offset: Array,
    penalty: Array,
    reduction: Array | float,
) -> tuple[Array, Array, Array]:
    """A projected Newton step for the model, from the point C + `offset` of the box.

    Entries that a step of their own would carry to a face of the box go there. The others take a
    Newton step, which the caller must clip to the box. `curvature(V)` is ΘVΘ.

    Returns:
        The step, the slope after it, and the entries held at a face.
    """
    diagonal = jnp.diagonal(precision)
    flatness = 1 / (diagonal[:, None] * diagonal[None, :] + precision * precision)
    alone = offset + slope * flatness
    held = mirror(jnp.abs(alone) >= penalty)
    step, slope = conjugate_gradients(
        curvature,
        lambda residual: residual * flatness,
        ~held,
        slope,
        reduction,
        _MAX_PRODUCTS,
    )
    return jnp.where(held, into_box(alone, penalty) - offset, mirror(step)), slope, held
