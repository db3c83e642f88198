"""Restate a model in columns of unit size, and carry the answer back to the units of the data."""

from dataclasses import replace

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.derivatives import finite_or_zero
from jaxreg._core.linalg import centre, nonzero_or_one, root_mean_square
from jaxreg._core.results import result, static
from jaxreg._core.validity import all_valid
from jaxreg._data.design import blank_deleted_rows
from jaxreg._data.sparse import SparseMatrix
from jaxreg._glm.designs import Design, centre_sparse, dense_design
from jaxreg._glm.lanes import lane_sum, reduce_lanes
from jaxreg._glm.losses import CUSTOM, Loss
from jaxreg._glm.model import Model
from jaxreg._glm.penalties import Penalty

# e to this power is finite in float32.
_LARGEST_EXPONENT = 80
# A smaller working set would save no time.
_LEAST_WORKING_SET = 32


@result
class Problem:
    """What the solver sees, in the layout of lanes.py. It is finite whatever came in.

    Attributes:
        weights: Row weights that sum to one, shape (n, 1, 1).
        penalty: The penalty when both of its parts have strength 1.
        l1_ratio: The part of λ that is the strength of the L1 part.
        squares: Each column's mean square, shape (p, 1, 1); 0 for one that is left out.
        gradient_unit: What turns a column's gradient into the units of λ, shape (p, 1, 1).
        start: A first guess at the intercept, shape (1, K, 1).
        working_size: How many columns the solver works on at a time.
    """

    design: Design
    loss: Loss
    y: Array
    offset: Array | None
    weights: Array
    penalty: Penalty
    l1_ratio: Array
    squares: Array
    gradient_unit: Array
    start: Array
    working_size: int = static()

    def with_offset(self, product: Array) -> Array:
        """η, given Xβ."""
        eta = product if self.offset is None else product + self.offset
        if self.loss.family not in ("poisson", CUSTOM):
            return eta
        # A deleted row must not overflow: zero times infinity is NaN.
        return jnp.where((self.weights > 0) | (eta < _LARGEST_EXPONENT), eta, 0)

    def predictor(self, coef: Array) -> Array:
        """η, given the coefficients."""
        return self.with_offset(self.design.times(coef))

    def first_coef(self) -> Array:
        """The first guess at the null model, shape (p, K, 1)."""
        return jnp.pad(self.start, ((0, len(self.squares) - 1), (0, 0), (0, 0)))

    def slope(self, eta: Array) -> Array:
        """The derivative of the mean loss in η."""
        return self.weights * self.loss.slope(eta, self.y)

    def gradient(self, coef: Array) -> Array:
        """The derivative of the mean loss in the coefficients."""
        return self.design.transposed_times(self.slope(self.predictor(coef)))

    def excess(self, eta: Array) -> Array:
        """Half the mean deviance in each lane."""
        return lane_sum(self.weights * self.loss.excess(eta, self.y))

    def penalty_at(self, lams: Array) -> Penalty:
        """The penalty of each lane, for λ of shape (1, 1, lanes)."""
        return self.penalty.scaled(lams * self.l1_ratio, lams * (1 - self.l1_ratio))


@result
class Units:
    """How the problem's coefficients relate to the model's.

    Attributes:
        x_mean: What was subtracted from each column of X, shape (p,).
        x_factor: What each was then multiplied by, and first the intercept's column: (p + 1,).
        y_mean: What was subtracted from the response, shape (K,).
        y_unit: What the response was then divided by.
        total_weight: The sum of the row weights.
        n_kept: How many rows have positive weight.
    """

    x_mean: Array
    x_factor: Array
    y_mean: Array
    y_unit: Array
    total_weight: Array
    n_kept: Array

    def restore(self, coef: Array) -> tuple[Array, Array]:
        """Slopes (m, p, K) and intercepts (m, K), from coefficients (p + 1, K, m)."""
        scaled = jnp.moveaxis(coef * (self.x_factor * self.y_unit)[:, None, None], 2, 0)
        slopes = scaled[:, 1:]
        return slopes, scaled[:, 0] + self.y_mean[None] - jnp.einsum(
            "mpk,p->mk", slopes, self.x_mean
        )

    def reduce(self, slopes: Array, intercepts: Array) -> Array:
        """The inverse of `restore`, which also takes slopes (m, p) and intercepts (m,)."""
        slopes = slopes.reshape(*slopes.shape[:2], -1)
        level = intercepts.reshape(len(slopes), -1) - self.y_mean[None]
        level += jnp.einsum("mpk,p->mk", slopes, self.x_mean)
        scaled = jnp.moveaxis(jnp.concatenate([level[:, None], slopes], axis=1), 0, 2)
        return scaled / nonzero_or_one(self.x_factor * self.y_unit)[:, None, None]


def pose(model: Model) -> tuple[Problem, Units]:
    """Centre the columns, and scale each group of them to unit size."""
    given = row_weights(model)
    weights = given / given.sum()
    if isinstance(model.X, SparseMatrix):
        sparse, x_mean, spread = centre_sparse(model.X, weights, model.intercept)
    else:
        centred, x_mean = _centre_dense(model, weights)
        spread = root_mean_square(centred, weights)
    # The penalty acts on β·penalised_unit. The solver's own unit changes no answer.
    penalised_unit = nonzero_or_one(spread) if model.standardize else jnp.ones_like(spread)
    solver_unit = _group_size(model, lax.stop_gradient(spread / penalised_unit))
    is_used = spread > 0
    if model.penalty_weights is not None:
        is_used &= model.penalty_weights < jnp.inf
    column_unit = penalised_unit * solver_unit
    factor = _with_intercept(jnp.where(is_used, 1 / column_unit, 0), model.intercept)
    design: Design
    if isinstance(model.X, SparseMatrix):
        design = replace(sparse, factor=sparse.factor * factor[:, None, None])
    else:
        design = dense_design(centred, factor)
    y, offset, y_mean, y_unit = _response(model, weights)
    l1_ratio = jnp.ones((), y.dtype) if model.l1_ratio is None else model.l1_ratio
    problem = Problem(
        design=design,
        loss=model.loss,
        y=y[..., None],
        offset=None if offset is None else offset[..., None],
        weights=weights[:, None, None],
        penalty=_penalty(model, solver_unit, column_unit, y_unit),
        l1_ratio=jnp.where(all_valid(l1_ratio=l1_ratio), l1_ratio, 1),
        squares=lax.stop_gradient(_with_intercept(spread, 1) * factor)[:, None, None] ** 2,
        gradient_unit=_with_intercept(solver_unit, 1)[:, None, None] * y_unit,
        start=_first_intercept(model, y, offset, weights)[None, :, None],
        working_size=_working_size(model),
    )
    units = Units(
        x_mean=x_mean,
        x_factor=factor,
        y_mean=y_mean,
        y_unit=y_unit,
        total_weight=given.sum(),
        n_kept=reduce_lanes(sums=[(given > 0).astype(jnp.int32)[:, None, None]])[0].reshape(()),
    )
    return problem, units


def row_weights(model: Model) -> Array:
    """The weights that were given; ones if none were, or if they are invalid."""
    # XLA would evaluate sums over constant weights while compiling, one row at a time.
    ones = lax.optimization_barrier(jnp.ones(len(model.y), model.y.dtype))
    if model.weights is None:
        return ones
    return jnp.where(all_valid(weights=model.weights), model.weights, ones)


def usable_rows(model: Model, values: Array, weights: Array) -> Array:
    """Values with zeros in the deleted rows, and in place of NaN or inf."""
    values = finite_or_zero(values)
    return values if model.weights is None else blank_deleted_rows(values, weights)


def usable_response(model: Model, weights: Array) -> Array:
    """A response at which the loss can be evaluated, in the deleted rows too."""
    y = usable_rows(model, model.y, weights)
    if model.loss.family == "multinomial":
        return y / nonzero_or_one(y.sum(axis=1, keepdims=True))
    if model.loss.family == CUSTOM and model.weights is not None:
        at_zero = jnp.zeros_like(y[..., None])
        probe = model.loss.excess(at_zero, y[..., None]) + model.loss.slope(at_zero, y[..., None])
        is_usable = (weights[:, None] > 0) | jnp.isfinite(probe).all(axis=1)
        return jnp.where(is_usable, y, y[jnp.argmax(weights)][None])
    return y


def _centre_dense(model: Model, weights: Array) -> tuple[Array, Array]:
    X = usable_rows(model, model.X, weights)
    return centre(X, weights) if model.intercept else (X, jnp.zeros_like(X[0]))


def _with_intercept(by_column: Array, value: float) -> Array:
    return jnp.pad(by_column, (1, 0), constant_values=value)


def _group_size(model: Model, sizes: Array) -> Array:
    """For each column, the size of the largest in its group: one proximal step must serve all."""
    if model.groups is not None:
        sizes = jnp.zeros_like(sizes).at[model.groups].max(sizes)[model.groups]
    return nonzero_or_one(sizes)


def _response(model: Model, weights: Array) -> tuple[Array, Array | None, Array, Array]:
    """y, the offset, and y's mean and unit. A Gaussian y absorbs its offset and is standardised."""
    y = usable_response(model, weights)
    offset = model.offset
    if offset is not None:
        offset = jnp.broadcast_to(usable_rows(model, offset, weights), y.shape)
    y_mean, y_unit = jnp.zeros_like(y[0]), jnp.ones((), y.dtype)
    if not model.loss.is_quadratic:
        return y, offset, y_mean, y_unit
    y = y if offset is None else y - offset
    if model.intercept:
        y, y_mean = centre(y, weights)
    y_unit = nonzero_or_one(lax.stop_gradient(weights @ jnp.abs(y)).max())
    return y / y_unit, None, y_mean, y_unit


def _first_intercept(model: Model, y: Array, offset: Array | None, weights: Array) -> Array:
    """The best intercept without predictors; with an offset, only the Poisson family's is exact."""
    family = model.loss.family
    if family in ("gaussian", CUSTOM) or not model.intercept:
        return jnp.zeros_like(y[0])
    if family == "binomial":
        means = weights @ jnp.concatenate([y, 1 - y], axis=1)
        level = jnp.log(means[:1] / means[1:])
    else:
        level = jnp.log(weights @ y)
    if offset is not None and family == "poisson":
        level -= jax.nn.logsumexp(offset, axis=0, b=weights[:, None])
    elif offset is not None:
        level -= weights @ offset
    return finite_or_zero(level - level.mean() if family == "multinomial" else level)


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
        l2 = _with_intercept(jnp.minimum(solver_unit**-2, largest), 0)[:, None, None]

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
    if model.groups is not None or model.l1_ratio is not None or model.y.shape[1] > 1:
        size = 3 * n
    elif p >= n and model.loss.family == "binomial":
        size = 3 * n // 4  # Two classes are separated by far fewer than n columns.
    else:
        size = n + 1
    return min(max(size, _LEAST_WORKING_SET, 2 * model.largest_group + 1), p + 1)
