"""Restate a model for proximal Newton, in columns of unit size, and carry the answer back."""

import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.derivatives import finite_or_zero
from jaxreg._core.linalg import centre, nonzero_or_one
from jaxreg._core.results import result
from jaxreg._core.sums import total
from jaxreg._core.validity import all_valid
from jaxreg._penalised.columns import measure_columns
from jaxreg._penalised.model import Model
from jaxreg._prox.penalties import Penalty
from jaxreg._prox.problem import Problem

# A smaller working set would save no time.
_LEAST_WORKING_SET = 32


@result
class Units:
    """How the problem's coefficients relate to the model's.

    Attributes:
        x_mean: What was subtracted from each column of X, shape (p,).
        x_factor: What each was then multiplied by, and first the intercept's column: (p + 1,).
        y_mean: What was subtracted from the response, shape (K,).
        y_unit: What the response was then divided by.
        sizes: The spread of each column in the units of its penalty; 0 if it is left out.
    """

    x_mean: Array
    x_factor: Array
    y_mean: Array
    y_unit: Array
    sizes: Array

    def restore(self, coef: Array) -> tuple[Array, Array]:
        """Slopes (m, p, K) and intercepts (m, K), from coefficients (p + 1, K, m)."""
        scaled = jnp.moveaxis(coef * (self.x_factor * self.y_unit)[:, None, None], 2, 0)
        slopes = scaled[:, 1:]
        return slopes, scaled[:, 0] + self.y_mean[None] - self._at_means(slopes)

    def reduce(self, slopes: Array, intercepts: Array) -> Array:
        """The inverse of `restore`, which also takes slopes (m, p) and intercepts (m,)."""
        level = intercepts.reshape(len(slopes), -1) - self.y_mean[None]
        slopes = slopes.reshape(*slopes.shape[:2], level.shape[1])
        level += self._at_means(slopes)
        scaled = jnp.moveaxis(jnp.concatenate([level[:, None], slopes], axis=1), 0, 2)
        return scaled / nonzero_or_one(self.x_factor * self.y_unit)[:, None, None]

    def _at_means(self, slopes: Array) -> Array:
        # XLA's GPU compiler can fail on this as a product, in a sweep over responses.
        return (slopes * self.x_mean[None, :, None]).sum(axis=1)


def pose(model: Model) -> tuple[Problem, Units]:
    """Centre the columns, and scale each group of them to unit size."""
    share, columns = model.row_weights / total(model.row_weights), measure_columns(model)
    spread = columns.spread
    # The penalty acts on β·penalised_unit. The solver's own unit changes no answer.
    penalised_unit = nonzero_or_one(spread) if model.standardize else jnp.ones_like(spread)
    sizes = lax.stop_gradient(spread / penalised_unit)
    solver_unit, is_used = _group_size(model, sizes), spread > 0
    if model.l1_factors is not None:
        is_used &= model.l1_factors < jnp.inf
    column_unit = penalised_unit * solver_unit
    factor = _with_intercept(jnp.where(is_used, 1 / column_unit, 0), model.fits_intercept)
    y, offset, y_mean, y_unit = _response(model, share)
    response = model.family.response(y, share)
    start = finite_or_zero(model.family.first_intercept(response, offset))
    l1_ratio = jnp.ones((), y.dtype) if model.l1_ratio is None else model.l1_ratio
    problem = Problem(
        design=columns.design(factor),
        family=model.family,
        response=response,
        offset=offset,
        penalty=_penalty(model, solver_unit, column_unit, y_unit),
        l1_ratio=jnp.where(all_valid(l1_ratio=l1_ratio), l1_ratio, 1),
        is_used=(factor > 0)[:, None, None],
        centres=lax.stop_gradient(_with_intercept(abs(columns.centre), 0) * factor)[:, None, None],
        gradient_unit=_with_intercept(solver_unit, 1)[:, None, None] * y_unit,
        start=start if model.intercept else jnp.zeros_like(start),
        working_size=_working_size(model),
    )
    return problem, Units(
        x_mean=columns.centre,
        x_factor=factor,
        y_mean=y_mean,
        y_unit=y_unit,
        sizes=jnp.where(is_used, sizes, 0),
    )


def _with_intercept(by_column: Array, value: float) -> Array:
    return jnp.pad(by_column, (1, 0), constant_values=value)


def _group_size(model: Model, sizes: Array) -> Array:
    """For each column, the size of the largest in its group: one proximal step must serve all."""
    if model.groups is not None:
        sizes = jnp.zeros_like(sizes).at[model.groups].max(sizes)[model.groups]
    return nonzero_or_one(sizes)


def _response(model: Model, share: Array) -> tuple[Array, Array | None, Array, Array]:
    """y, the offset, and y's mean and unit. A Gaussian y absorbs its offset and is standardised."""
    y = model.usable(model.y)
    offset = None if model.offset is None else model.usable(model.offset)
    y_mean = jnp.zeros(y.shape[1] if model.has_response_axis else 1, y.dtype)
    if not model.family.is_quadratic:
        return y, None if offset is None else offset[..., None], y_mean, jnp.ones((), y.dtype)
    y = y if offset is None else y - offset
    if model.intercept:
        y, y_mean = centre(y, share)
    y_unit = nonzero_or_one(lax.stop_gradient(share @ jnp.abs(y)).max())
    return y / y_unit, None, y_mean, y_unit


def _penalty(model: Model, solver_unit: Array, column_unit: Array, y_unit: Array) -> Penalty:
    l1 = 1 / (solver_unit * y_unit)
    if model.penalty_weights is not None:
        # A column of infinite weight is already zero, so that any positive weight keeps it out.
        usable = (model.penalty_weights >= 0) & (model.penalty_weights < jnp.inf)
        l1 *= jnp.where(usable, model.penalty_weights, 1)
    if model.group_sizes is not None:
        l1 *= jnp.sqrt(model.group_sizes.astype(l1.dtype))
    l2 = None
    if model.l1_ratio is not None:
        largest = float(jnp.finfo(l1.dtype).max) ** 0.5
        l2 = jnp.minimum(solver_unit**-2, largest)
        if model.ridge_factors is not None:
            l2 = jnp.minimum(l2 * model.ridge_factors, largest)
        l2 = _with_intercept(l2, 0)[:, None, None]

    def rescaled(bound: Array | None, absent: float) -> Array:
        bound = jnp.full_like(l1, absent if bound is None else bound)
        usable = jnp.isfinite(bound) & ((bound <= 0) if absent < 0 else (bound >= 0))
        scaled = jnp.where(usable, finite_or_zero(bound) * column_unit / y_unit, absent)
        return _with_intercept(scaled, absent)[:, None, None]

    bounds = None
    if model.lower is not None or model.upper is not None:
        bounds = rescaled(model.lower, -jnp.inf), rescaled(model.upper, jnp.inf)
    groups = None if model.groups is None else _with_intercept(model.groups + 1, 0)
    return Penalty(l1=_with_intercept(l1, 0)[:, None, None], l2=l2, groups=groups, bounds=bounds)


def _working_size(model: Model) -> int:
    """Room for the likely support. Too little is only slower, and too much wastes arithmetic."""
    n, p = model.X.shape
    if model.groups is not None or model.l1_ratio is not None or model.has_response_axis:
        size = 3 * n
    else:
        size = int((n + 1) * (model.family.support_per_row if p >= n else 1))
    return min(max(size, _LEAST_WORKING_SET, 2 * model.largest_group + 1), p + 1)
