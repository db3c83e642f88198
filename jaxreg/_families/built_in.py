"""The built-in families. To add one, write its record here and enter it in `FAMILIES`."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg._core.arguments import require_shape
from jaxreg._core.frames import single_column
from jaxreg._core.linalg import nonzero_or_one
from jaxreg._core.results import result
from jaxreg._core.sums import total
from jaxreg._core.validity import Rule
from jaxreg._families.cox import Cox
from jaxreg._families.curvature import AcrossClasses, Curvature, is_likeliest
from jaxreg._families.family import Family, Response
from jaxreg._families.labels import class_indicators, holds_labels, second_of_two

_KEPT_ROWS = "every row of positive weight"


@result
class Gaussian(Family):
    """½(y − η)², for one response or several."""

    name = "gaussian"
    is_quadratic = True
    offset_shifts_intercept = True

    def has_response_axis(self, y: Array, n: int) -> bool:
        are_several = y.ndim == 2 and y.shape[1] > 1
        require_shape("y", y, (n, None) if are_several else (n,))
        return are_several

    def half_deviance(self, eta: Array, response: Response) -> Array:
        return response.weights * ((eta - response.y) ** 2 / 2).sum(axis=1, keepdims=True)

    def slope(self, eta: Array, response: Response) -> Array:
        return response.weights * (eta - response.y)

    def curvature(self, eta: Array, response: Response) -> Curvature:
        return Curvature(diagonal=response.weights)

    def rises(self, eta: Array, move: Array, slack: Array, response: Response) -> Array:
        return jnp.abs(move) > slack

    def trusts(self, eta: Array, move: Array, response: Response) -> Array:
        return jnp.isfinite(move)


@result
class Binomial(Family):
    """log(1 + exp η) − yη."""

    name = "binomial"
    rule = Rule(lambda y: (y >= 0) & (y <= 1), "between 0 and 1 for the binomial family")
    support_per_row = 0.75  # Two classes are separated by far fewer than n columns.

    def read(self, y: Any, weights: Any) -> tuple[Any, np.ndarray | None]:
        y = single_column(y)
        return second_of_two(y, weights) if holds_labels(y, weights) else (y, None)

    def has_response_axis(self, y: Array, n: int) -> bool:
        advice = (
            "for counts of successes and failures pass y=successes / trials and weights=trials, "
            "and of two dummy columns pass the one that marks a success"
        )
        require_shape("y", y, (n,), several=advice)
        return False

    def outcomes(self, y: Any) -> Any:
        return y.__array_namespace__().concat([y < 1, y > 0], axis=1)

    def why_absent(self, outcome: int) -> str:
        return f"y has a single class: it is {1 - outcome} in {_KEPT_ROWS}"

    def strata(self, y: Any) -> Any:
        return (y[:, 0] > 0.5).astype(np.int32)

    def first_intercept(self, response: Response, offset: Array | None) -> Array:
        odds = _mean(response.y, response) / _mean(1 - response.y, response)
        return jnp.log(odds) - (0 if offset is None else _mean(offset, response))

    def mean(self, eta: Any) -> Any:
        xp = eta.__array_namespace__()
        return xp.exp(-xp.logaddexp(0, -eta))

    def loss(self, eta: Array, response: Response) -> Array:
        return response.weights * (jax.nn.softplus(eta) - response.y * eta)

    def half_deviance(self, eta: Array, response: Response) -> Array:
        y = response.y
        entropy = -y * _safe_log(y) - (1 - y) * _safe_log(1 - y)
        linear_part = jnp.where(eta > 0, 1 - y, -y) * eta
        return response.weights * (jnp.log1p(jnp.exp(_downward(eta))) + linear_part - entropy)

    def slope(self, eta: Array, response: Response) -> Array:
        # The smaller of the two probabilities is never rounded away.
        smaller, y = jax.nn.sigmoid(_downward(eta)), response.y
        return response.weights * jnp.where(eta > 0, (1 - y) - smaller, smaller - y)

    def curvature(self, eta: Array, response: Response) -> Curvature:
        smaller = jax.nn.sigmoid(_downward(eta))
        return Curvature(diagonal=response.weights * smaller * (1 - smaller))

    def rises(self, eta: Array, move: Array, slack: Array, response: Response) -> Array:
        return (move > slack) & (response.y < 1) | (move < -slack) & (response.y > 0)


@result
class Poisson(Family):
    """exp η − yη."""

    name = "poisson"
    rule = Rule(lambda y: (y >= 0) & (y < np.inf), "finite and non-negative for the Poisson family")
    offset_shifts_intercept = True

    def outcomes(self, y: Any) -> Any:
        return y > 0

    def why_absent(self, outcome: int) -> str:
        return f"y is 0 in {_KEPT_ROWS}, so the Poisson intercept would be −∞"

    def first_intercept(self, response: Response, offset: Array | None) -> Array:
        level = jnp.log(_mean(response.y, response))
        if offset is None:
            return level
        return level - jax.nn.logsumexp(offset, axis=0, b=response.weights, keepdims=True)

    def mean(self, eta: Any) -> Any:
        return eta.__array_namespace__().exp(eta)

    def loss(self, eta: Array, response: Response) -> Array:
        return response.weights * (jnp.exp(eta) - response.y * eta)

    def half_deviance(self, eta: Array, response: Response) -> Array:
        # Written in log(μ/y), large counts do not cancel.
        y, log_ratio = response.y, eta - _safe_log(response.y)
        by_row = jnp.where(y > 0, y * (jnp.expm1(log_ratio) - log_ratio), jnp.exp(log_ratio))
        return response.weights * by_row

    def slope(self, eta: Array, response: Response) -> Array:
        return response.weights * (jnp.exp(eta) - response.y)

    def curvature(self, eta: Array, response: Response) -> Curvature:
        return Curvature(diagonal=response.weights * jnp.exp(eta))

    def rises(self, eta: Array, move: Array, slack: Array, response: Response) -> Array:
        return (move > slack) | (move < -slack) & (response.y > 0)


def _sums_to_one(y: Any) -> Any:
    # Loose enough for shares that were printed to four digits.
    return (y >= 0) & (abs(y.sum(axis=1, keepdims=True) - 1) <= 1e-3)


@result
class Multinomial(Family):
    """logsumexp(η) − y·η, where y holds each class's share of the row."""

    name = "multinomial"
    rule = Rule(_sums_to_one, "finite, non-negative shares that sum to 1 in each row")
    has_classes = True

    def read(self, y: Any, weights: Any) -> tuple[Any, np.ndarray | None]:
        y = single_column(y)
        n_axes = len(y.shape) if hasattr(y, "shape") else np.ndim(y)
        return class_indicators(y, weights) if n_axes == 1 else (y, None)

    def has_response_axis(self, y: Array, n: int) -> bool:
        require_shape("y", y, (n, None))
        if y.shape[1] == 1:
            raise ValueError("y has a single class, and the multinomial family needs two or more")
        return True

    def outcomes(self, y: Any) -> Any:
        return y > 0

    def why_absent(self, outcome: int) -> str:
        column = f"column {outcome} of y is 0 in {_KEPT_ROWS}"
        return f"class {outcome} never occurs: {column}; drop that column"

    def strata(self, y: Any) -> Any:
        return y.argmax(axis=1)

    def response(self, y: Array, weights: Array) -> Response:
        return super().response(y / nonzero_or_one(y.sum(axis=1, keepdims=True)), weights)

    def first_intercept(self, response: Response, offset: Array | None) -> Array:
        level = jnp.log(_mean(response.y, response))
        level -= 0 if offset is None else _mean(offset, response)
        return level - level.mean()

    def mean(self, eta: Any) -> Any:
        odds = eta.__array_namespace__().exp(eta - eta.max(axis=-1, keepdims=True))
        return odds / odds.sum(axis=-1, keepdims=True)

    def loss(self, eta: Array, response: Response) -> Array:
        return -response.weights * response.y * jax.nn.log_softmax(eta, axis=1)

    def half_deviance(self, eta: Array, response: Response) -> Array:
        by_class = response.y * (_safe_log(response.y) - jax.nn.log_softmax(eta, axis=1))
        return response.weights * by_class.sum(axis=1, keepdims=True)

    def slope(self, eta: Array, response: Response) -> Array:
        # A row's slopes sum to zero, which gives that of a probability too near 1 to subtract from.
        is_top = is_likeliest(eta)
        others = jnp.where(is_top, 0, jax.nn.softmax(eta, axis=1) - response.y)
        return response.weights * jnp.where(is_top, -others.sum(axis=1, keepdims=True), others)

    def curvature(self, eta: Array, response: Response) -> Curvature:
        p, is_top = jax.nn.softmax(eta, axis=1), is_likeliest(eta)
        complement = jnp.where(is_top, jnp.where(is_top, 0, p).sum(axis=1, keepdims=True), 1 - p)
        diagonal = response.weights * p * complement
        return AcrossClasses(diagonal=diagonal, probabilities=p, weights=response.weights)

    def rises(self, eta: Array, move: Array, slack: Array, response: Response) -> Array:
        return (response.y > 0) & (move + slack < (move - slack).max(axis=1, keepdims=True))


FAMILIES: dict[str, Family] = {
    family.name: family for family in (Gaussian(), Binomial(), Poisson(), Multinomial(), Cox())
}


def _mean(values: Array, response: Response) -> Array:
    return total(response.weights * values)[None]


def _safe_log(y: Array) -> Array:
    return jnp.log(jnp.where(y > 0, y, 1))


def _downward(eta: Array) -> Array:
    """−|η|, with a slope at 0 that gives the formulas in it their right derivatives there."""
    return jnp.where(eta > 0, -eta, eta)
