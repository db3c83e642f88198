"""What `glm` minimises, as a plain differentiable function."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core.arguments import as_parameter
from jaxreg._core.compiling import core
from jaxreg._core.derivatives import finite_or_zero, nan_where
from jaxreg._core.results import make_info
from jaxreg._core.sums import total
from jaxreg._core.validity import all_valid
from jaxreg._data.labels import reads_labels
from jaxreg._data.sparse import SparseMatrix
from jaxreg._penalised.arguments import as_call
from jaxreg._penalised.fit import Outcome
from jaxreg._penalised.messages import reported
from jaxreg._penalised.model import Model
from jaxreg._penalised.solved import Causes
from jaxreg._prox.lanes import lane_sum
from jaxreg._prox.penalties import Penalty


@reads_labels
def glm(
    coef: ArrayLike,
    intercept: ArrayLike,
    X: Any,
    y: ArrayLike,
    lam: ArrayLike,
    *,
    family: str | Callable[[Array, Array], Array] = "gaussian",
    l1_ratio: ArrayLike = 1.0,
    offset: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    lower: ArrayLike | None = None,
    upper: ArrayLike | None = None,
    penalty_weights: ArrayLike | None = None,
    ridge_weights: ArrayLike | None = None,
    weights: ArrayLike | None = None,
) -> Array:
    """Σ wᵢℓ(ηᵢ, yᵢ)/Σ wᵢ + λ(a Σ v√|g|‖β_g‖ + ½(1−a) Σ uⱼβⱼ²), where η = b + Xβ + offset.

    ℓ is ½(y − η)², log(1 + e^η) − yη, e^η − yη or logsumexp(η) − y·η, as the family says. For
    the Cox family, Σ wᵢℓ is minus the log partial likelihood, which b does not change.

    Args:
        coef: The slopes β, shape (p,) or (p, K).
        intercept: The constant b, shape () or (K,).
        X: Predictors, shape (n, p), dense or sparse.
        y: The response, as for `jaxreg.glm`.
        lam: The penalty λ.
        family: "gaussian", "binomial", "poisson", "multinomial", "cox", or a `loss(eta, y)`.
        l1_ratio: a, the share of L1 in the penalty.
        offset: A known part of η, shaped like the response.
        groups: An integer label for each column (concrete).
        lower: Lower bounds ≤ 0 on the slopes. Below them the objective is infinite.
        upper: Upper bounds ≥ 0, likewise.
        penalty_weights: v, shape (p,). A non-zero slope of infinite weight costs infinitely much.
        ridge_weights: u, shape (p,), likewise.
        weights: Row weights w, shape (n,).

    Examples:
        >>> from jaxreg import objectives
        >>> print(objectives.glm([0.0], 0.0, [[1], [2]], [0, 3], 0.5, family="poisson"))
        1.0
    """
    call = as_call(
        "objectives.glm",
        X,
        y,
        family=family,
        l1_ratio=l1_ratio,
        offset=offset,
        groups=groups,
        lower=lower,
        upper=upper,
        penalty_weights=penalty_weights,
        ridge_weights=ridge_weights,
        weights=weights,
    )
    # Nothing is fitted, so a class may be absent, or every time censored.
    call = call._replace(model=replace(call.model, intercept=False))
    model = call.model
    dtype, responses = model.y.dtype, model.y.shape[1:] if model.has_response_axis else ()
    coef = as_parameter("coef", coef, dtype, (model.X.shape[1], *responses))
    intercept = as_parameter("intercept", intercept, dtype, *dict.fromkeys([responses, ()]))
    lam = as_parameter("lam", lam, dtype)
    return reported(call, lambda: _evaluate(coef, intercept, model, lam), lam=lam)


@core
def _evaluate(coef: Array, intercept: Array, model: Model, lam: Array) -> Outcome:
    coef = coef[:, :, None] if model.has_response_axis else coef[:, None, None]
    value = _mean_loss(coef, intercept.reshape(1, -1, 1), model) + _penalty(coef, model, lam)
    valid = model.is_valid() & all_valid(lam=lam)
    info = make_info(error=jnp.zeros_like(value), valid=valid)
    return Outcome(nan_where(~valid, value, (coef, intercept, model, lam)), info, Causes())


def _mean_loss(coef: Array, intercept: Array, model: Model) -> Array:
    weights, X = model.row_weights, model.X
    if isinstance(X, SparseMatrix):
        eta = X.without_rows(weights == 0).times(coef) + intercept
    else:
        eta = jnp.tensordot(model.usable(X), coef, 1) + intercept
    if model.offset is not None:
        eta += model.usable(model.offset)[..., None]
    response = model.family.response(model.usable(model.y), weights)
    return lane_sum(model.family.loss(eta, response)).reshape(()) / total(weights)


def _penalty(coef: Array, model: Model, lam: Array) -> Array:
    ones = jnp.ones_like(coef[:, :1])
    factors, is_barred = ones, jnp.asarray(False)
    if model.l1_factors is not None:
        given = model.l1_factors[:, None, None]
        factors, is_barred = finite_or_zero(given), (jnp.isinf(given) & (coef != 0)).any()
    if model.group_sizes is not None:
        factors *= jnp.sqrt(model.group_sizes.astype(coef.dtype))[:, None, None]
    if model.lower is not None:
        is_barred |= (coef < model.lower.reshape(-1, 1, 1)).any()
    if model.upper is not None:
        is_barred |= (coef > model.upper.reshape(-1, 1, 1)).any()
    ratio = 1.0 if model.l1_ratio is None else model.l1_ratio
    ridge = ones if model.ridge_factors is None else model.ridge_factors[:, None, None]
    penalty = Penalty(
        l1=lam * ratio * factors, l2=lam * (1 - ratio) * ridge, groups=model.groups, bounds=None
    )
    return penalty.terms(coef).sum() + jnp.where(is_barred, jnp.inf, 0)
