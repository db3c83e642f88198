"""Shorten the rows that lie far from the centre, so that heavy tails cannot steer a fit."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxreg._core.arguments import as_floats, as_parameter, require_shape
from jaxreg._core.compiling import core
from jaxreg._core.derivatives import finite_or_zero, nan_where
from jaxreg._core.linalg import nonzero_or_one, safe_sqrt
from jaxreg._core.reporting import require_valid
from jaxreg._core.sums import row_product
from jaxreg._core.validity import Rule, all_valid
from jaxreg._data.labels import warn_if_covariance
from jaxreg._data.moments import Moments, PaddedRows, padded
from jaxreg._data.padding import cut

# The centre settles geometrically, and faster the more variables there are.
_N_STEPS = 20
_RULES = {"cap": Rule(lambda cap: cap > 0, "positive")}


class Capped(NamedTuple):
    """The capped rows are centre + weights·offsets. Rows of padding have weight 0."""

    centre: Array
    offsets: Array
    weights: Array


def cap_rows(X: ArrayLike, *, cap: ArrayLike = 1.25) -> Array:
    """Move each row toward the centre until it is at most `cap` times the median distance away.

    Pass the result to any kind of PCA. Elliptical data keep their eigenvectors, but not their
    eigenvalues, so take scores and variances from the original rows. The centre is Huber's: it is
    the mean of the result. Distances are Euclidean, so put the columns in comparable units first.

    Args:
        X: Observations in rows, shape (n, p).
        cap: The limit, in median distances. Use 1.25 for a fit, and 1 before `loading_test`.

    Returns:
        Rows in the units of X, shape (n, p); those within the limit are unchanged. If more than
        half of the rows coincide, all are. Under `jit`, bad input gives NaN.

    Examples:
        >>> import jaxreg
        >>> print(jaxreg.cap_rows([[-100], [-1], [0], [1], [100]], cap=2).T.round(3))
        [[-2. -1.  0.  1.  2.]]
    """
    rows = as_table("cap_rows", X)
    limit = as_parameter("cap", cap, rows.dtype)
    require_valid("cap_rows", _RULES, X=rows, cap=limit)
    return cut(_cap_rows(padded(rows, limit), limit), len(rows))


def as_table(function: str, X: ArrayLike) -> Array:
    """Coerce an argument for which a covariance cannot stand in."""
    if isinstance(X, Moments):
        raise TypeError(f"{function} needs the rows themselves, not their Moments")
    (rows,) = as_floats(X=X)
    require_shape("X", rows, (None, None))
    warn_if_covariance("X", rows)
    return rows


def rows_and_mask(table: Array | PaddedRows) -> tuple[Array, Array]:
    """A table's rows, and which of them are not padding."""
    if isinstance(table, PaddedRows):
        return table.rows, jnp.arange(len(table.rows), dtype=jnp.int32) < table.n
    return table, jnp.ones(len(table), bool)


def cap_about_centre(shifted: Array, is_real: Array, cap: Array | float) -> Capped:
    """Find Huber's centre of finite rows by reweighting, from the origin.

    The columns must have median 0. That is a good start, and makes a large offset harmless.
    """
    sizes = lax.stop_gradient(jnp.abs(shifted).max(axis=1))
    unit = nonzero_or_one(sizes)
    # If most rows coincide, the median distance tends to zero, and every row would be lost.
    can_cap = 2 * (is_real & (sizes == 0)).sum() <= is_real.sum()

    def reweigh(_: int, state: tuple[Array, Array]) -> tuple[Array, Array]:
        centre = state[0]
        # Each row has its own unit, since the square of a gross outlier can overflow.
        row_unit = jnp.maximum(unit, lax.stop_gradient(jnp.abs(centre).max()))
        relative = (shifted - centre[None]) / row_unit[:, None]
        distance = row_unit * safe_sqrt((relative * relative).sum(axis=1))
        typical = _median_distance(distance, is_real)
        is_far = (distance > cap * typical) & can_cap
        limit = jnp.where(is_far, cap, 1) * typical
        weights = jnp.where(is_real, jnp.where(is_far, limit / nonzero_or_one(distance), 1), 0)
        return row_product(weights, shifted) / weights.sum(), weights

    start = (jnp.zeros_like(shifted[0]), jnp.zeros_like(unit))
    centre, weights = lax.fori_loop(0, _N_STEPS, reweigh, start)
    return Capped(centre, shifted - centre[None], weights)


@core
def _cap_rows(table: Array | PaddedRows, cap: Array) -> Array:
    X, is_real = rows_and_mask(table)
    median = column_medians(finite_or_zero(X), is_real)
    centre, offsets, weights = cap_about_centre(finite_or_zero(X) - median[None], is_real, cap)
    rows = jnp.where(weights[:, None] < 1, (median + centre)[None] + weights[:, None] * offsets, X)
    return nan_where(~all_valid(_RULES, X=X, cap=cap), rows, (X, cap))


def column_medians(X: Array, is_real: Array) -> Array:
    """Each column's median over the real rows."""
    ordered = jnp.sort(jnp.where(is_real[:, None], X, jnp.inf).T, axis=1, stable=False)
    n = is_real.sum(dtype=jnp.int32)
    lower, upper = ordered[:, (n - 1) // 2], ordered[:, n // 2]
    return lower + (upper - lower) / 2


def _median_distance(distance: Array, is_real: Array) -> Array:
    """Non-negative floats have the order of their bits, which sort three times faster."""
    integers = jnp.dtype(f"int{8 * distance.dtype.itemsize}")
    bits = lax.bitcast_convert_type(jnp.where(is_real, distance, jnp.inf), integers)
    ordered, n = jnp.sort(bits, stable=False), is_real.sum(dtype=jnp.int32)
    lower, upper = (distance[jnp.argmax(bits == ordered[i])] for i in ((n - 1) // 2, n // 2))
    return lower + (upper - lower) / 2
