"""Tails of the F and t distributions, accurate in float32 at any degrees of freedom.

`jax.scipy.special.betainc` takes an argument that rounds to 1 when the degrees of freedom are
many. Here the incomplete beta function is written in the F statistic itself, so nothing cancels.
All functions broadcast, and give NaN unless the degrees of freedom are positive. Those of the
denominator may be infinite, which gives z and χ² tests. NumPy arrays go to SciPy in float64, which
compiles nothing.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import gammaln, ndtri
from scipy import special

from jaxreg._core.derivatives import again, implicit
from jaxreg._core.linalg import epsilon

# At this many degrees of freedom, t and the normal differ by less than rounding.
_AS_GOOD_AS_INFINITE = 1e18
_MAX_TERMS = 100_000
_MAX_NEWTON_STEPS = 50
_STIRLING_SERIES = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156)


class _Newton(NamedTuple):
    t: Array
    change: Array  # The last step in log t.
    n_steps: Array


class _Lentz(NamedTuple):
    """A continued fraction so far, with the ratios of successive numerators and denominators."""

    value: Array
    upper: Array
    lower: Array
    settled: Array
    n_terms: Array


def f_tail(statistic: Array, df_num: Array | int, df_den: Array | int) -> Array:
    """P(F > statistic), differentiable in the statistic."""
    if _is_numpy(statistic):
        f = statistic.astype(float)
        in_the_limit, tail = special.chdtrc(df_num, df_num * f), special.fdtrc(df_num, df_den, f)
        return np.where(np.isinf(df_den), in_the_limit, tail).astype(statistic.dtype)
    halves = (_finite_df(df, statistic) / 2 for df in (df_den, df_num))
    a, b = (jnp.where(half > 0, half, jnp.nan) for half in halves)
    return _tail(*jnp.broadcast_arrays(statistic, a, b))


def t_tails(statistic: Array, df: Array | int) -> Array:
    """P(|T| > |statistic|). At the kink at 0 the slope is taken as 0."""
    return f_tail(statistic**2, 1, df)


def t_critical(alpha: Array, df: Array | int) -> Array:
    """The t > 0 whose two tails hold probability `alpha`; NaN unless 0 < alpha < 1."""
    if _is_numpy(alpha):
        tail = alpha.astype(float) / 2
        quantile = np.where(np.isinf(df), special.ndtri(tail), special.stdtrit(df, tail))
        return -quantile.astype(alpha.dtype)
    alpha, df = jnp.broadcast_arrays(alpha, _finite_df(df, alpha))
    fixed = lax.stop_gradient(jnp.where((alpha > 0) & (alpha < 1), alpha, jnp.nan))

    def unsettled(state: _Newton) -> Array:
        moving = jnp.abs(state.change) > epsilon(alpha) ** (2 / 3)
        return moving.any() & (state.n_steps < _MAX_NEWTON_STEPS)

    def newton_step(state: _Newton) -> _Newton:
        # The log of the tail is concave in log t, so Newton's method converges from anywhere.
        tails = t_tails(state.t, df)
        change = jnp.log(tails / fixed) * tails / (2 * _density_of_log(state.t**2, df / 2, 0.5))
        return _Newton(state.t * jnp.exp(change), change, state.n_steps + 1)

    z = -ndtri(fixed / 2)
    guess = z * (1 + (z**2 + 1) / (4 * df))
    start = _Newton(guess, jnp.ones_like(guess), jnp.zeros((), jnp.int32))
    t = lax.while_loop(unsettled, newton_step, start).t
    return implicit(_excess_tails, _invert_excess_tails, t, (alpha, df))


def _finite_df(df: Array | int, like: Array) -> Array:
    return jnp.minimum(jnp.asarray(df, like.dtype), _AS_GOOD_AS_INFINITE)


def _is_numpy(x: Any) -> bool:
    return isinstance(x, np.ndarray | np.generic)


def _excess_tails(t: Array, parameters: tuple[Array, Array]) -> Array:
    alpha, df = parameters
    return t_tails(t, df) - alpha


def _invert_excess_tails(t: Array, parameters: tuple[Array, Array]) -> Callable[[Array], Array]:
    _, df = parameters
    slope = -2 * _density_of_log(t**2, df / 2, 0.5) / t
    return lambda change: change / slope


@jax.custom_jvp
def _tail(f: Array, a: Array, b: Array) -> Array:
    """I_x(a, b) at x = a/(a + bf)."""
    inside = jnp.where((f <= 0) | jnp.isinf(f), 1, f)
    # The fraction converges fast on one side of the mean; on the other, 1/F has the other tail.
    flip = inside * b * (a + 1) < a * (b + 1)
    ratio, first, second = jnp.where(flip, jnp.stack([1 / inside, b, a]), jnp.stack([inside, a, b]))
    side = _density_of_log(inside, a, b) / _continued_fraction(ratio, first, second)
    tail = jnp.where(flip, 1 - side, side)
    return jnp.where(jnp.isnan(a + b), jnp.nan, jnp.select([f <= 0, jnp.isinf(f)], [1, 0], tail))


@_tail.defjvp
def _tail_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    f, a, b = primals
    at_an_end = (f <= 0) | jnp.isinf(f)
    inside = jnp.where(at_an_end, 1, f)
    slope = jnp.where(at_an_end, 0, -_density_of_log(inside, a, b) / inside)
    return again(_tail)(f, a, b), slope * tangents[0]


def _density_of_log(f: Array, a: Array, b: Array | float) -> Array:
    """The density of log F, xᵃ(1 − x)ᵇ/B(a, b), with Stirling's terms cancelled by hand."""
    b = jnp.broadcast_to(jnp.asarray(b, a.dtype), a.shape)
    exponent = -a * _log_blend(f, b, a) - b * _log_blend(1 / f, a, b)
    on_a, on_b, on_sum = _stirling_remainder(jnp.stack([a, b, a + b]))
    return jnp.sqrt(a / (a + b) * b / (2 * math.pi)) * jnp.exp(exponent + on_sum - on_a - on_b)


def _log_blend(f: Array, weight: Array, other: Array) -> Array:
    """The log of the weighted mean of f and 1."""
    fraction = weight / (weight + other)
    excess = fraction * (f - 1)
    near_one = jnp.log1p(jnp.maximum(excess, -0.5))
    return jnp.where(excess > -0.5, near_one, jnp.log(fraction * f + other / (weight + other)))


def _stirling_remainder(z: Array) -> Array:
    """log Γ(z) minus Stirling's approximation to it."""
    series = sum(term / z ** (2 * i + 1) for i, term in enumerate(_STIRLING_SERIES))
    direct = gammaln(z) - (z - 0.5) * jnp.log(z) + z - math.log(2 * math.pi) / 2
    return jnp.where(z < (10 if z.dtype == jnp.float64 else 3), direct, series)


def _continued_fraction(f: Array, a: Array, b: Array) -> Array:
    """xᵃ(1 − x)ᵇ/(B(a, b) I_x(a, b)): DiDonato and Morris's fraction, by Lentz's method."""
    x = a / (a + b * f)
    gap = 1 + a * ((f - 1) / (a / b + f))  # 1 + a(1 − x) − bx

    def unsettled(state: _Lentz) -> Array:
        return ~state.settled.all() & (state.n_terms < _MAX_TERMS)

    def add_term(state: _Lentz) -> _Lentz:
        value, upper, lower, settled, m = state
        step = m * (b - m) * x / (a + 2 * m - 1)
        numerator = step * x * (a + m - 1) * ((a + b + m - 1) / (a + 2 * m - 1))
        denominator = m + step + (gap + m * (2 - x)) * ((a + m) / (a + 2 * m + 1))
        upper, lower = denominator + numerator / upper, 1 / (denominator + numerator * lower)
        value = jnp.where(settled, value, value * upper * lower)
        settled |= ~(jnp.abs(upper * lower - 1) > epsilon(f))
        return _Lentz(value, upper, lower, settled, m + 1)

    first = gap * (a / (a + 1))
    start = _Lentz(first, first, jnp.zeros_like(f), jnp.isnan(first), jnp.ones((), f.dtype))
    return lax.while_loop(unsettled, add_term, start).value
