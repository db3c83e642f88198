"""Choose a model from its test errors in each fold.

The one-standard-error rule is that of Breiman, Friedman, Olshen and Stone (1984).
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxreg._core.arguments import as_floats, require_option
from jaxreg._core.compiling import core
from jaxreg._core.derivatives import blank_if_failed
from jaxreg._core.linalg import nonzero_or_one, safe_sqrt
from jaxreg._core.platforms import precise
from jaxreg._core.reporting import ConvergenceWarning, warn
from jaxreg._core.results import Info, has_failed, is_concrete, is_plain
from jaxreg._core.sums import row_product, total

T = TypeVar("T")

RULES = ("min", "1se")

# The error is clearly falling if halving λ cuts it by the first fraction, or by the second when
# the folds agree. The first is also the gain that overturns a minimum inside a grid, and the
# second the gain that overturns one at its end.
_LARGE_GAIN, _SMALL_GAIN = 0.05, 0.005
# A grid is suspect if the scales of the data call for an end this many times lower.
_SUSPECT = 20
# While the error keeps falling, each new grid ends this many times lower, up to so many grids.
_EXTENSION, _MOST_GRIDS = 100, 3


class Choice(NamedTuple):
    """What the fold errors say about a grid.

    Attributes:
        best: The index of the least mean error; of several, the one with the largest λ.
        one_se: The index of the largest λ whose mean error is within a standard error of that.
        least: The least mean error.
        at_end: Whether `best` is the smallest λ.
        level_at_end: Whether the smallest λ is within a standard error of the best.
        falling: Whether `best` is the smallest λ, and the error is still clearly falling there.
    """

    best: Array
    one_se: Array
    least: Array
    at_end: Array
    level_at_end: Array
    falling: Array


def select(fold_errors: ArrayLike, *, rule: str = "min", repeated: bool = False) -> Array:
    """The index of the model that cross-validation chooses, from any table of test errors.

    A fold that is NaN for every model is left out. A model that is NaN or infinite in any other
    fold is never chosen.

    Args:
        fold_errors: Shape (..., n_folds, m), as from `cross_validate`, with the m models in order
            from the simplest (the largest penalty, or the fewest components).
        rule: "min" takes the least mean error, and "1se" the simplest model within a standard
            error of that (static).
        repeated: Whether the axis before the folds holds repeats of the cross-validation (static).
            One model is then chosen, by the mean over the repeats and the mean of their standard
            errors, and that axis is no part of the result.

    Returns:
        Indices into the m models, shape (...). Where no model can be chosen, a plain call raises
        `ValueError` and compiled code gives −1.

    Examples:
        >>> import jaxreg
        >>> errors = [[9.0, 4.2, 4.0], [8.0, 2.1, 2.0]]
        >>> print(jaxreg.select(errors), jaxreg.select(errors, rule="1se"))
        2 1
    """
    (errors,) = as_floats(fold_errors=fold_errors)
    require_option("rule", rule, RULES)
    require_option("repeated", repeated, (True, False))
    axes = ("n_repeats", "n_folds", "m") if repeated else ("n_folds", "m")
    if errors.ndim < len(axes) or errors.shape[-2] < 2 or 0 in errors.shape[-len(axes) :]:
        raise ValueError(
            f"fold_errors must have shape (..., {', '.join(axes)}), with n_folds ≥ 2, "
            f"not {errors.shape}"
        )
    index = _select(errors, rule == "1se", repeated=bool(repeated))
    if is_concrete(index) and (np.asarray(index) < 0).any():
        raise ValueError("select: every model has a NaN or infinite error in some fold")
    return index


@core
def _select(errors: Array, prefer_simple: bool, *, repeated: bool) -> Array:
    def of_table(errors: Array) -> Array:
        tested = ~jnp.isnan(errors).all(axis=2)
        errors = jnp.where(tested[..., None], errors, 0)
        of_folds, of_repeats = (_equal_shares(x, errors) for x in (tested, tested.any(axis=1)))
        mean = of_repeats @ (of_folds[..., None] * errors).sum(axis=1)
        mean = jnp.where(jnp.isfinite(mean), mean, jnp.inf)
        best = lax.argmin(mean, 0, jnp.int32)
        standard_error = of_repeats @ jax.vmap(_standard_error)(errors[..., best], of_folds)
        simplest = lax.argmax(mean <= mean[best] + standard_error, 0, jnp.int32)
        index = jnp.where(prefer_simple, simplest, best)
        return jnp.where(jnp.isfinite(mean[best]) & tested.any(), index, -1)

    errors = lax.stop_gradient(errors if repeated else errors[..., None, :, :])
    indices = jax.vmap(of_table)(errors.reshape(-1, *errors.shape[-3:]))
    return indices.reshape(errors.shape[:-3])


def _equal_shares(counts: Array, like: Array) -> Array:
    """Equal shares, along the last axis, for the entries that count."""
    ones = counts.astype(like.dtype)
    return ones / nonzero_or_one(ones.sum(axis=-1, keepdims=True))


def fold_shares(folds: Array, weights: Array, n_folds: int) -> Array:
    """How much each fold counts: the mean of its positive row weights, or 0 if it has none."""
    member = (folds[None] == jnp.arange(n_folds, dtype=folds.dtype)[:, None]) & (weights > 0)[None]
    member = member.astype(weights.dtype)
    return row_product(weights / nonzero_or_one(weights.max()), member.T) / nonzero_or_one(
        total(member, 1)
    )


def choose(fold_errors: Array, shares: Array, lams: Array) -> Choice:
    """Apply both rules to errors (n_folds, m), given `fold_shares` and penalties in any order."""
    fold_errors, shares, lams = lax.stop_gradient((fold_errors, shares, lams))
    shares = shares / nonzero_or_one(shares.sum())
    errors = jnp.where(shares[:, None] > 0, fold_errors, 0)
    mean = shares @ errors
    mean = jnp.where(jnp.isfinite(mean), mean, jnp.inf)
    best = _largest_where(mean == mean.min(), lams)
    near_best = mean <= mean[best] + _standard_error(errors[:, best], shares)

    last = jnp.argmin(lams)
    earlier = before_the_end(lams)
    fall = mean[earlier] - mean[last]
    rate = fall / jnp.abs(mean[earlier]) / jnp.log2(lams[earlier] / lams[last])
    folds_agree = fall > 2 * _standard_error(errors[:, earlier] - errors[:, last], shares)
    at_end = lams[best] == lams[last]
    return Choice(
        best=best,
        one_se=_largest_where(near_best, lams),
        least=mean[best],
        at_end=at_end,
        level_at_end=near_best[last],
        falling=at_end & (rate > jnp.where(folds_agree, _SMALL_GAIN, _LARGE_GAIN)),
    )


def before_the_end(lams: Array) -> Array:
    """The index nearest twice the smallest λ. A fine grid's last step is too short for a trend."""
    return jnp.argmin(jnp.where(lams >= jnp.minimum(2 * lams.min(), lams.max()), lams, jnp.inf))


def _largest_where(allowed: Array, lams: Array) -> Array:
    return lax.argmax(jnp.where(allowed, lams, -1), 0, jnp.int32)


def _standard_error(errors: Array, shares: Array) -> Array:
    """Of the weighted mean, with Kish's effective number of folds."""
    deviations = jnp.where(shares > 0, errors - shares @ errors, 0)
    unit = nonzero_or_one(jnp.abs(deviations).max())
    degrees_of_freedom = nonzero_or_one(1 / (shares @ shares) - 1)
    return unit * safe_sqrt(shares @ (deviations / unit) ** 2 / degrees_of_freedom)


def chosen_fit(path: T, index: Array, info: Info, inputs: Any) -> T:
    """How every selection ends: one fit of the path, or no fit if `info` says that it failed."""
    fit: Any = jax.tree.map(lambda leaf: leaf[index], path)
    own = jax.tree.map(lambda a, b: jnp.where(has_failed(info.status), a, b), info, fit.info)
    return replace(blank_if_failed(info, fit, inputs), info=own)


@core
def stretched(lams: Array, stretch: Array) -> Array:
    """A falling geometric grid with the same start and length, that ends `stretch` times as low."""
    return lams * stretch ** jnp.linspace(0, 1, len(lams), dtype=lams.dtype)


class _GridSearch(NamedTuple):
    """The choice and the stretch of the best grid so far, and the next stretch; 0 if none."""

    choice: Choice
    stretch: Array
    next_stretch: Array
    n_grids: Array


def on_a_long_enough_grid(
    validate: Callable[[Any, Array], tuple[T, Choice]], inputs: Any, natural_stretch: Array
) -> tuple[T, Choice]:
    """Cross-validate on the default grid, and again on longer ones if that may be too short.

    A longer grid is tried if the error is still falling at the end, or if it is level there and
    the end is far above the one that the data's scales suggest. It is kept if it predicts better.

    Args:
        validate: `validate(inputs, stretch)` cross-validates on the `stretched` default grid. It
            may not close over a traced value, and its errors must keep one unit.
        inputs: A pytree of arrays, in which the result is differentiable.
        natural_stretch: The stretch that the scales of the data suggest.
    """
    if is_plain((inputs, natural_stretch)):
        return _search_in_python(validate, inputs, natural_stretch)

    def search(inputs: Any, natural: Array) -> tuple[T, Choice, Array]:
        def try_next(state: tuple[T, _GridSearch]) -> tuple[T, _GridSearch]:
            kept, now = state
            result, choice = validate(inputs, now.next_stretch)
            better, now = _judge_grid(now, choice, natural)
            return jax.tree.map(lambda new, old: jnp.where(better, new, old), result, kept), now

        def unfinished(state: tuple[T, _GridSearch]) -> Array:
            _, now = state
            return now.next_stretch > 0

        one = jnp.ones_like(natural)
        shapes = jax.eval_shape(validate, inputs, one)
        blank, no_choice = jax.tree.map(lambda x: jnp.zeros(x.shape, x.dtype), shapes)
        start = blank, _GridSearch(no_choice, one, one, jnp.int32(0))
        kept, end = lax.while_loop(unfinished, try_next, start)
        return kept, end.choice, end.stretch

    differentiable_search = jax.custom_jvp(search)

    @differentiable_search.defjvp
    @precise
    def with_the_grid_held_fixed(primals: Any, tangents: Any) -> Any:
        *_, stretch = search(*lax.stop_gradient(primals))
        return jax.jvp(lambda moved, _: (*validate(moved, stretch), stretch), primals, tangents)

    result, choice, _ = differentiable_search(inputs, lax.stop_gradient(natural_stretch))
    return result, choice


def _search_in_python(
    validate: Callable[[Any, Array], tuple[T, Choice]], inputs: Any, natural: Array
) -> tuple[T, Choice]:
    """Each grid is then a plain call, which shares its program and can show its progress."""
    one: Any = np.ones((), natural.dtype)
    no_grids: Any = np.int32(0)
    kept, choice = validate(inputs, one)
    _, now = _judge_grid(_GridSearch(choice, one, one, no_grids), choice, natural)
    while np.asarray(now.next_stretch) > 0:
        result, choice = validate(inputs, now.next_stretch)
        better, now = _judge_grid(now, choice, natural)
        kept = result if better else kept
    return kept, now.choice


@core
def _judge_grid(now: _GridSearch, choice: Choice, natural: Array) -> tuple[Array, _GridSearch]:
    """Whether the grid that has just given `choice` is the best so far, and what to try next."""
    gain = jnp.where(now.choice.at_end, _SMALL_GAIN, _LARGE_GAIN).astype(natural.dtype)
    better = now.choice.least - choice.least > gain * jnp.abs(now.choice.least)
    better |= now.n_grids == 0
    kept_choice, stretch = jax.tree.map(
        lambda new, old: jnp.where(better, new, old),
        (choice, now.next_stretch),
        (now.choice, now.stretch),
    )
    # A longer grid that does no better shows that the shorter one did not end too soon.
    settled = ~better & jnp.isfinite(choice.least)
    kept_choice = kept_choice._replace(falling=kept_choice.falling & ~settled)
    suspect = choice.level_at_end & (natural * _SUSPECT < now.next_stretch)
    further = jnp.minimum(natural, now.next_stretch / _EXTENSION)
    again = better & (choice.falling | suspect) & (now.n_grids + 1 < _MOST_GRIDS)
    return better, _GridSearch(kept_choice, stretch, jnp.where(again, further, 0), now.n_grids + 1)


def warn_if_grid_ends_early(function: str, choice: Choice) -> None:
    """In a plain call, say so if a smaller penalty than any on the grid might predict better."""
    if is_concrete(choice) and np.asarray(choice.falling):
        warn(
            f"{function}: the best penalty is the last point of the grid, where the test error is "
            "still falling; pass lams that end lower",
            ConvergenceWarning,
        )
