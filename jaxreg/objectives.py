"""What the estimators minimise, as plain differentiable functions, and an L1 step for optax.

The slope of |x| at zero is taken as 0. A setting outside its range raises `ValueError` in a plain
call and gives NaN under `jit`, `vmap` or `grad`.
"""

from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core.arguments import (
    as_floats,
    as_parameter,
    require_option,
    require_shape,
    require_square,
)
from jaxreg._core.compiling import core
from jaxreg._core.derivatives import blank_if_failed, finite_or_zero
from jaxreg._core.factorisations import cholesky
from jaxreg._core.linalg import soft_threshold
from jaxreg._core.reporting import checked, report
from jaxreg._core.results import Info, is_concrete, make_info
from jaxreg._core.sums import row_product
from jaxreg._core.validity import NON_NEGATIVE, Rules, all_valid
from jaxreg._data.design import as_sample, blank_deleted_rows
from jaxreg._data.labels import reads_labels
from jaxreg._data.moments import Moments
from jaxreg._kernels.forms import Kernel, as_kernel, quadratic_form
from jaxreg._penalised.objective import glm

if TYPE_CHECKING:
    import optax

__all__ = ["elastic_net", "gas_pca", "glasso", "glm", "lasso", "proximal_l1", "ridge", "spca"]

_Arrays = dict[str, Any]


@reads_labels
def ridge(
    coef: ArrayLike,
    intercept: ArrayLike,
    X: ArrayLike,
    y: ArrayLike,
    lam: ArrayLike,
    *,
    weights: ArrayLike | None = None,
) -> Array:
    """RSS + λ‖β‖², where RSS = Σ wᵢ(yᵢ − b − xᵢᵀβ)².

    Args:
        coef: The slopes β, shape (p,).
        intercept: The constant b.
        X: Predictors, shape (n, p).
        y: Response, shape (n,).
        lam: The penalty λ.
        weights: Row weights w, shape (n,). Weight 0 deletes the row, whatever it holds.

    Examples:
        >>> from jaxreg import objectives
        >>> print(objectives.ridge([2.0], 0.0, [[1], [2]], [1, 2], 0.5))
        7.0
    """
    point, inputs = _regression_arguments(coef, intercept, X, y, lam, weights)
    return _evaluate("ridge", _ridge, point, inputs)


@reads_labels
def lasso(
    coef: ArrayLike,
    intercept: ArrayLike,
    X: ArrayLike,
    y: ArrayLike,
    lam: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    penalty_weights: ArrayLike | None = None,
) -> Array:
    """RSS/2n + λ Σ vⱼ|βⱼ|, where n = Σ wᵢ.

    Args:
        coef: The slopes β, shape (p,).
        intercept: The constant b.
        X: Predictors, shape (n, p).
        y: Response, shape (n,).
        lam: The penalty λ.
        weights: Row weights w, shape (n,). Weight 0 deletes the row, whatever it holds.
        penalty_weights: v, shape (p,). Where one is inf, any slope but 0 makes the value inf.

    Examples:
        >>> from jaxreg import objectives
        >>> print(objectives.lasso([2.0], 0.0, [[1], [2]], [1, 2], 0.5))
        2.25
    """
    point, inputs = _regression_arguments(coef, intercept, X, y, lam, weights)
    inputs = _with_penalty(inputs, 1.0, penalty_weights=penalty_weights)
    return _evaluate("lasso", _elastic_net, point, inputs)


@reads_labels
def elastic_net(
    coef: ArrayLike,
    intercept: ArrayLike,
    X: ArrayLike,
    y: ArrayLike,
    lam: ArrayLike,
    l1_ratio: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    penalty_weights: ArrayLike | None = None,
    ridge_weights: ArrayLike | None = None,
) -> Array:
    """RSS/2n + λ(a Σ vⱼ|βⱼ| + ½(1 − a) Σ uⱼβⱼ²), where n = Σ wᵢ.

    Args:
        coef: The slopes β, shape (p,).
        intercept: The constant b.
        X: Predictors, shape (n, p).
        y: Response, shape (n,).
        lam: The penalty λ.
        l1_ratio: The fraction a, from 0 to 1.
        weights: Row weights w, shape (n,). Weight 0 deletes the row, whatever it holds.
        penalty_weights: v, shape (p,). Where one is inf, any slope but 0 makes the value inf.
        ridge_weights: u, shape (p,), likewise.

    Examples:
        >>> from jaxreg import objectives
        >>> print(objectives.elastic_net([2.0], 0.0, [[1], [2]], [1, 2], 1.0, 0.5))
        3.25
    """
    point, inputs = _regression_arguments(coef, intercept, X, y, lam, weights)
    inputs = _with_penalty(
        inputs, l1_ratio, penalty_weights=penalty_weights, ridge_weights=ridge_weights
    )
    return _evaluate("elastic_net", _elastic_net, point, inputs)


@reads_labels
def glasso(
    precision: ArrayLike,
    cov: ArrayLike | Moments,
    lam: ArrayLike,
    *,
    penalize_diagonal: bool = True,
) -> Array:
    """−log det Θ + tr(SΘ) + Σ λᵢⱼ|Θᵢⱼ|, over both triangles; inf unless Θ is positive definite.

    Args:
        precision: Θ, shape (p, p). Only its symmetric part counts, so gradients are symmetric.
        cov: S, shape (p, p), or `Moments`.
        lam: The penalty, shape () or (p, p). Where it is inf, any entry but 0 makes the value inf.
        penalize_diagonal: Static. Whether the sum includes i = j.

    Examples:
        >>> from jaxreg import objectives
        >>> print(objectives.glasso([[1.0]], [[2.0]], 0.5))
        2.5
    """
    matrix, cov = as_floats(precision=precision, cov=_matrix_of(cov))
    p = require_square("cov", cov)
    require_shape("precision", matrix, (p, p))
    require_option("penalize_diagonal", penalize_diagonal, (True, False))
    inputs = {"cov": cov, "lam": as_parameter("lam", lam, cov.dtype, (), (p, p))}
    return _evaluate("glasso", _glasso, (matrix, bool(penalize_diagonal)), inputs)


@reads_labels
def spca(
    A: ArrayLike, B: ArrayLike, cov: ArrayLike | Moments, lam: ArrayLike, *, ridge: ArrayLike = 0.0
) -> Array:
    """Σᵢ‖xᵢ − ABᵀxᵢ‖²/n + Σⱼ λⱼ‖βⱼ‖₁ + ridge·‖B‖². The estimator also requires AᵀA = I.

    Args:
        A: Shape (p, k).
        B: The unscaled loadings βⱼ, shape (p, k).
        cov: The covariance of the xᵢ with divisor n, shape (p, p), or `Moments`.
        lam: The penalty, shape () or (k,).
        ridge: The penalty on ‖B‖².

    Examples:
        >>> from jaxreg import objectives
        >>> print(objectives.spca([[1], [0]], [[1], [0]], [[4, 0], [0, 1]], 0.5))
        1.5
    """
    targets, loadings, cov = as_floats(A=A, B=B, cov=_matrix_of(cov))
    require_shape("A", targets, (require_square("cov", cov), None))
    require_shape("B", loadings, targets.shape)
    inputs = {
        "cov": cov,
        "lam": as_parameter("lam", lam, cov.dtype, (), targets.shape[1:]),
        "ridge": as_parameter("ridge", ridge, cov.dtype),
    }
    return _evaluate("spca", _spca, (targets, loadings), inputs)


def gas_pca(
    A: ArrayLike,
    B: ArrayLike,
    kernel: Kernel | ArrayLike,
    lam: ArrayLike,
    *,
    penalty_weights: ArrayLike | None = None,
) -> Array:
    """Σⱼ (αⱼ − βⱼ)ᵀΩⱼ(αⱼ − βⱼ) + λⱼ Σₘ vₘⱼ|βₘⱼ|, which GAS-PCA minimises in B for a given A.

    Args:
        A: The targets αⱼ, shape (p, k).
        B: The unscaled loadings βⱼ, shape (p, k).
        kernel: A `Kernel`, or the Ωⱼ as an array of shape (p, p) or (k, p, p).
        lam: The penalty, shape () or (k,).
        penalty_weights: v, shape (p, k); ones by default. The estimator uses 1/|A|.

    Examples:
        >>> from jaxreg import objectives
        >>> print(objectives.gas_pca([[1], [0]], [[0.5], [0]], [[4, 0], [0, 1]], 1.0))
        1.5
    """
    targets, loadings = as_floats(A=A, B=B)
    require_shape("A", targets, (None, None))
    require_shape("B", loadings, targets.shape)
    (p, k), dtype = targets.shape, targets.dtype
    inputs = {"lam": as_parameter("lam", lam, dtype, (), (k,))}
    if penalty_weights is not None:
        inputs["penalty_weights"] = as_parameter("penalty_weights", penalty_weights, dtype, (p, k))
    point = targets, loadings, report(as_kernel(kernel, p, k, dtype), "objectives.gas_pca")
    return _evaluate("gas_pca", _gas_pca, point, inputs)


def proximal_l1(step_size: "optax.ScalarOrSchedule", lam: Any) -> "optax.GradientTransformation":
    """Soft-threshold the updated parameters by `step_size * lam`, which gives exact zeros.

    Chain it after plain `optax.sgd` with the same step, on an objective without its L1 term.
    After an optimiser that rescales gradients, such as Adam, it misses the solution.

    Args:
        step_size: The step of the preceding `optax.sgd`: a number or a schedule.
        lam: A pytree prefix of the parameters. Each leaf is a number, or an array that broadcasts
            to the parameters below it; 0 frees a parameter and inf holds it at zero.

    Examples:
        >>> import jax.numpy as jnp, optax
        >>> from jaxreg import objectives
        >>> step = optax.chain(optax.sgd(0.5), objectives.proximal_l1(0.5, 1.0))
        >>> params = jnp.array([2.0, 0.25])
        >>> updates, _ = step.update(jnp.zeros(2), step.init(params), params)
        >>> print(optax.apply_updates(params, updates))
        [1.5 0. ]
    """
    import optax  # Slow to import, and needed nowhere else.

    for name, setting in {"lam": lam, "step_size": 0 if callable(step_size) else step_size}.items():
        with jax.ensure_compile_time_eval():
            leaves = filter(is_concrete, jax.tree.leaves(setting))
            if not all(all_valid(penalty_weights=leaf) for leaf in leaves):
                raise ValueError(f"proximal_l1: {name} must be non-negative and not NaN")

    def init(params: Any) -> Any:
        return optax.ScaleByScheduleState(count=jnp.zeros((), jnp.int32))

    def update(updates: Any, state: Any, params: Any = None) -> tuple[Any, Any]:
        if params is None:
            raise ValueError("proximal_l1 needs the parameters: call update(grads, state, params)")
        step = step_size(state.count) if callable(step_size) else step_size
        penalties = jax.tree.broadcast(lam, params)
        updates = jax.tree.map(lambda *leaves: _shrunk(step, *leaves), penalties, updates, params)
        return updates, optax.ScaleByScheduleState(count=optax.safe_increment(state.count))

    return optax.GradientTransformation(init, update)


def _shrunk(step: ArrayLike, lam: ArrayLike, update: Array, param: Array) -> Array:
    """The update that takes `param` to the soft-thresholded sum of the two."""
    moved = jnp.asarray(param + update)
    step, lam = (jnp.broadcast_to(jnp.asarray(x, moved.dtype), moved.shape) for x in (step, lam))
    excluded = jnp.isposinf(lam)
    shrunk = jnp.where(excluded, 0, soft_threshold(moved, step * jnp.where(excluded, 0, lam)))
    return jnp.where((lam >= 0) & (step >= 0), shrunk - param, jnp.nan)


def _regression_arguments(
    coef: Any, intercept: Any, X: Any, y: Any, lam: Any, weights: Any
) -> tuple[tuple[Array, Array], _Arrays]:
    sample = as_sample(X, y, weights, intercept=True, no_columns_ok=True)
    dtype = sample.y.dtype
    point = (
        as_parameter("coef", coef, dtype, sample.X.shape[1:]),
        as_parameter("intercept", intercept, dtype),
    )
    return point, sample.arrays | {"lam": as_parameter("lam", lam, dtype)}


def _matrix_of(cov: Any) -> Any:
    return cov.cov if isinstance(cov, Moments) else cov


def _with_penalty(inputs: _Arrays, l1_ratio: Any, **by_column: Any) -> _Arrays:
    X = inputs["X"]
    factors = {
        name: as_parameter(name, value, X.dtype, X.shape[1:])
        for name, value in by_column.items()
        if value is not None
    }
    return inputs | factors | {"l1_ratio": as_parameter("l1_ratio", l1_ratio, X.dtype)}


def _evaluate(name: str, formula: Any, point: Any, inputs: _Arrays) -> Array:
    """`inputs` are checked. `point` is not, so that a diverging optimiser just sees NaN."""
    value, _ = checked(
        f"objectives.{name}",
        lambda: _value_and_status(point, inputs, formula=formula),
        None,
        _rules_for(formula),
        **inputs,
    )
    return value


def _rules_for(formula: Any) -> Rules:
    return {"lam": NON_NEGATIVE} if formula is _glasso else {}


@core
def _value_and_status(point: Any, inputs: _Arrays, *, formula: Any) -> tuple[Array, Info]:
    value = formula(*point, **inputs)
    info = make_info(error=jnp.zeros_like(value), valid=all_valid(_rules_for(formula), **inputs))
    return blank_if_failed(info, value, (point, inputs)), info


def _rss(coef: Array, intercept: Array, X: Array, y: Array, weights: Array | None) -> Array:
    if weights is not None:
        X, y = (blank_deleted_rows(finite_or_zero(values), weights) for values in (X, y))
    residual = y - intercept - X @ coef
    return row_product(residual, residual if weights is None else weights * residual)


def _l1(coef: Array, lam: Array, weights: Array | None = None) -> Array:
    # x·sign(x) has slope 0 at zero, where JAX gives `abs` slope 1.
    sizes = jnp.broadcast_to(lam, coef.shape) * coef * jnp.sign(coef)
    return _weighted_sum(sizes, coef, weights)


def _weighted_sum(sizes: Array, coef: Array, weights: Array | None) -> Array:
    """An infinite weight costs nothing if its coefficient is zero, and infinitely much if not."""
    if weights is None:
        return sizes.sum()
    excluded = jnp.isinf(weights)
    barrier = jnp.where((excluded & (coef != 0)).any(), jnp.inf, 0)
    return (sizes * jnp.where(excluded, 0, weights)).sum() + barrier


def _ridge(coef: Array, intercept: Array, *, lam: Array, **sample: Any) -> Array:
    return _rss(coef, intercept, **sample) + lam * coef @ coef


def _elastic_net(
    coef: Array,
    intercept: Array,
    *,
    lam: Array,
    l1_ratio: Array,
    penalty_weights: Array | None = None,
    ridge_weights: Array | None = None,
    **sample: Any,
) -> Array:
    n = len(sample["y"]) if sample["weights"] is None else sample["weights"].sum()
    squares = _weighted_sum(lam * (1 - l1_ratio) * coef * coef, coef, ridge_weights)
    smooth = _rss(coef, intercept, **sample) / n + squares
    return smooth / 2 + _l1(coef, lam * l1_ratio, penalty_weights)


def _glasso(precision: Array, penalize_diagonal: Array, *, cov: Array, lam: Array) -> Array:
    precision = (precision + precision.T) / 2
    log_det = 2 * jnp.log(jnp.diagonal(cholesky(precision))).sum()
    lam = jnp.where(penalize_diagonal | ~jnp.eye(len(cov), dtype=bool), lam, 0)
    barrier = jnp.where(jnp.isnan(log_det), jnp.inf, -log_det)
    return barrier + (cov * precision).sum() + _l1(precision, jnp.ones((), lam.dtype), lam)


def _spca(A: Array, B: Array, *, cov: Array, lam: Array, ridge: Array) -> Array:
    cov_B = cov @ B
    error = jnp.trace(cov) - 2 * (A * cov_B).sum() + ((B.T @ cov_B) * (A.T @ A)).sum()
    return error + _l1(B, lam) + ridge * (B * B).sum()


def _gas_pca(
    A: Array, B: Array, kernel: Kernel, *, lam: Array, penalty_weights: Array | None = None
) -> Array:
    return quadratic_form(kernel, A - B).sum() + _l1(B, lam, penalty_weights)
