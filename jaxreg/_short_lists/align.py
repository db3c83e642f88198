"""Match one fit's components to another's. Their order and signs are otherwise arbitrary."""

from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxreg._core.arguments import as_floats, require_shape
from jaxreg._core.compiling import core
from jaxreg._core.derivatives import finite_or_zero, nan_where
from jaxreg._core.frames import has_index
from jaxreg._core.linalg import nonzero_or_one
from jaxreg._core.reporting import require_valid
from jaxreg._core.validity import FINITE
from jaxreg._data.labels import warn_if_order_differs, with_names
from jaxreg._pca.api import PCAFit

Fit = TypeVar("Fit", bound=PCAFit)

# The fields of any kind of `PCAFit` whose last axis runs over its components.
_DIRECTIONS = ("loadings", "A", "B")
_SUMMARIES = ("variance", "variance_ratio", "n_nonzero", "lam", "score")


class _Matching(NamedTuple):
    """`closeness` is |cosine|, or −1 in the rows and columns that are already matched."""

    closeness: Array
    order: Array


def align(fit: Fit, reference: PCAFit | ArrayLike) -> Fit:
    """The same fit, with its components in the order and signs of a reference.

    The pair with the largest |cosine| is matched first, then the largest among the rest, and so
    on. Every field moves with its component and none is recomputed, so adjusted variances are
    still those of the fit's own order.

    Args:
        fit: A result of PCA or of any sparse PCA, or a batch of them, such as a bootstrap.
        reference: One fit, or its loadings, shape (p, k); or a batch of the same size as `fit`.

    Returns:
        A result of the same type. Under `jit`, a reference that is not finite makes it NaN.

    Examples:
        >>> import jaxreg
        >>> fit = jaxreg.pca([[2, 0], [-2, 0], [0, 1], [0, -1]], 2)
        >>> print(jaxreg.align(fit, [[0, -1], [1, 0]]).variance.round(2))
        [0.5 2. ]
    """
    if not isinstance(fit, PCAFit):
        raise TypeError(f"fit must be a result of PCA or sparse PCA, not {type(fit).__name__}")
    labels = getattr(reference, "index" if has_index(reference) else "names", None)
    warn_if_order_differs("the fit", fit.names, "reference", () if labels is None else labels)
    (target,) = as_floats(reference=getattr(reference, "loadings", reference))
    shape = fit.loadings.shape
    require_shape("reference", target, *dict.fromkeys([shape[-2:], shape]))
    require_valid("align", {"reference": FINITE}, reference=target)
    return with_names(_align(fit, target), fit.names)


@core
def _align(fit: Fit, reference: Array) -> Fit:
    match = jnp.vectorize(_match, signature="(p,k),(p,k)->(k),(k)")
    target = jnp.broadcast_to(reference.astype(fit.loadings.dtype), fit.loadings.shape)
    order, flipped = match(*lax.stop_gradient((fit.loadings, target)))
    moved: dict[str, Any] = {}
    for name in _SUMMARIES:
        if hasattr(fit, name):
            moved[name] = jnp.take_along_axis(getattr(fit, name), order, axis=-1)
    for name in _DIRECTIONS:
        if hasattr(fit, name):
            columns = jnp.take_along_axis(getattr(fit, name), order[..., None, :], axis=-1)
            # Negating a zero would print as -0, but subtracting it from zero does not.
            moved[name] = jnp.where(flipped[..., None, :], 0 - columns, columns)
    no_reference = ~jnp.isfinite(target).all(axis=(-2, -1))
    return replace(fit, **nan_where(no_reference, moved, ()))


def _match(loadings: Array, reference: Array) -> tuple[Array, Array]:
    """For each column of the reference: its column of `loadings`, and whether that is flipped."""
    k = loadings.shape[1]
    lengths = nonzero_or_one(jnp.linalg.norm(reference, axis=0))
    cosines = finite_or_zero(reference.T @ loadings / lengths[:, None])
    index = jnp.arange(k, dtype=jnp.int32)

    def match_closest(_: int, state: _Matching) -> _Matching:
        row, column = jnp.divmod(jnp.argmax(state.closeness).astype(jnp.int32), k)
        taken = (index[:, None] == row) | (index[None] == column)
        order = jnp.where(index == row, column, state.order)
        return _Matching(jnp.where(taken, -1, state.closeness), order)

    order = lax.fori_loop(0, k, match_closest, _Matching(jnp.abs(cosines), index)).order
    return order, cosines[index, order] < 0
