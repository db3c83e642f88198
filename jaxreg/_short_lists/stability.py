"""How often a fit selects each variable, over complementary halves of the rows.

Source: Meinshausen and Bühlmann (2010); Shah and Samworth (2013) for the complementary pairs.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxreg._core.arguments import as_parameter, as_static_count, require_key
from jaxreg._core.compiling import core
from jaxreg._core.derivatives import not_differentiable
from jaxreg._core.reporting import ConvergenceWarning, FailedFitWarning, require_valid, warn
from jaxreg._core.results import (
    Info,
    Status,
    bookkeeping,
    count_statuses,
    has_failed,
    is_concrete,
    result,
)
from jaxreg._core.validity import Rule
from jaxreg._data.labels import (
    Named,
    Names,
    as_frame,
    column_names,
    variable_names,
    with_names,
)
from jaxreg._data.moments import Moments
from jaxreg._pca.api import PCAFit
from jaxreg._resampling.rows import as_rows, take_rows
from jaxreg._resampling.running import Calls, as_plan, run
from jaxreg._short_lists.align import align

if TYPE_CHECKING:
    import pandas as pd

_ESTIMATES = ("loadings", "precision", "coef")
_FAILURES = (Status.INVALID_INPUT, Status.NO_SOLUTION)
_THRESHOLD = Rule(lambda x: (x > 0.5) & (x <= 1), "above 0.5 and at most 1")
_NO_DERIVATIVE = "selection frequencies are counts, and have no derivative"


@result
class Stability(Named):
    """Selection frequencies. They describe stability, and are not probabilities.

    Attributes:
        fit: The result on all the rows.
        frequency: The fraction of refits in which each entry of the fit's `loadings`, `coef` or
            `precision` is not zero; it has that shape. It is NaN if no refit succeeded.
        n_failed: How many refits failed and were left out; for a path, at each λ.
        info: The status and diagnostics of each refit, on a last axis of length 2·`n_pairs`.
    """

    fit: Any
    frequency: Array
    n_failed: Array
    info: Info

    def _batch_shape(self) -> tuple[int, ...]:
        return np.shape(self.n_failed)

    def false_selections(self, threshold: ArrayLike = 0.6) -> Array:
        """A bound on the expected number of irrelevant variables whose frequency reaches a level.

        It is Meinshausen and Bühlmann's q²/((2·threshold − 1)p), where a refit selects q of p
        variables, or edges, on average. It assumes independent rows, that all irrelevant variables
        are equally likely to be selected, and that the fit does no worse than picking at random.
        An irrelevant variable that is correlated with a relevant one breaks the second assumption.

        Args:
            threshold: The least frequency of a stable variable; above 0.5 and at most 1.

        Returns:
            One number; or one for each λ of a path, or for each component. Each holds for its own
            λ or component, and not for their union. It is often far above the true number.
        """
        level = as_parameter("threshold", threshold, self.frequency.dtype)
        require_valid("false_selections", {"threshold": _THRESHOLD}, threshold=level)
        model, n_leading = chosen_model(self.fit), len(self._batch_shape())

        def bound(xp: Any, frequency: Array, level: Array) -> Array:
            p = frequency.shape[n_leading]
            if hasattr(model, "precision"):
                q, p = xp.triu(frequency, 1).sum(axis=(-2, -1)), max(p * (p - 1) // 2, 1)
            elif hasattr(model, "coef") and frequency.ndim > n_leading + 1:
                q = frequency.max(axis=-1).sum(axis=-1)  # A variable enters for all responses.
            else:
                q = frequency.sum(axis=n_leading)
            return xp.where(_THRESHOLD.holds(level), q * q / ((2 * level - 1) * p), xp.nan)

        return bookkeeping(bound, self.frequency, level)

    def to_frame(self, names: Sequence[str] | None = None) -> "pd.DataFrame":
        """A pandas frame of the frequencies, with a row for each variable.

        It has a column for each component, response or λ, or for each variable of a graph.

        Args:
            names: One for each variable; by default those that the fit remembers.
        """
        model = chosen_model(self.fit)
        rows = variable_names(self, names, count_variables(model))
        frequency = np.asarray(self.frequency)
        if hasattr(model, "precision"):
            columns = dict(enumerate(np.moveaxis(frequency, -1, 0)))
            return as_frame(columns, rows).set_axis(rows, axis=1)
        if hasattr(model, "loadings"):
            components = enumerate(np.moveaxis(frequency, -1, 0), start=1)
            return as_frame({f"PC{j}": column for j, column in components}, rows)
        if frequency.ndim == 1:
            return as_frame({"frequency": frequency}, rows)
        if model.info.status.ndim == 0:
            frame = as_frame(dict(enumerate(frequency.T)), rows)
            classes = getattr(model, "classes", None)
            return frame if classes is None else frame.set_axis(np.asarray(classes), axis=1)
        frame = as_frame(dict(enumerate(frequency)), rows)
        if hasattr(model, "lam"):
            frame = frame.set_axis(np.asarray(model.lam), axis=1).rename_axis(columns="lam")
        return frame


def stability(
    key: Array,
    fn: Callable[[Any], Any],
    data: Any,
    *,
    n_pairs: int = 25,
    batch_size: int | None = None,
    devices: Sequence[Any] | None = None,
    progress: bool = False,
) -> Stability:
    """Refit on halves of the rows, and count how often each loading, coefficient or edge is kept.

    Each pair is two disjoint subsets of ⌊n/2⌋ rows. Components are first matched to those of the
    full fit, as by `align`. Refits that fail are left out and counted, and a plain call warns.

    Args:
        key: A random key. Pair i uses `jax.random.fold_in(key, i)`.
        fn: A JAX function of arrays shaped like `data`, with any number of rows. It returns a
            fit with `loadings`, `coef` or `precision`, or a selection that holds one as `.fit`.
            Give a path its `lams`, or each half will make its own grid.
        data: An array, a frame, or a pytree of them such as `(X, y)`, with independent rows along
            axis 0. A frame that has one column for each variable of the fit lends it its names.
        n_pairs: The number of complementary pairs (static).
        batch_size: As in `replicate` (static).
        devices: As in `replicate` (static).
        progress: Whether to show a progress bar, as in `replicate` (static).

    Returns:
        A `Stability`.

    Examples:
        >>> import jax, jaxreg, numpy as np
        >>> X = np.random.default_rng(0).normal(size=(40, 3))
        >>> lasso = lambda data: jaxreg.lasso(*data, 0.5)
        >>> print(jaxreg.stability(jax.random.key(0), lasso, (X, 9 * X[:, 0])).frequency)
        [1. 0. 0.]
    """
    require_key(key)
    n_pairs = as_static_count("n_pairs", n_pairs)
    plan = as_plan(batch_size, devices, progress)
    if isinstance(data, Moments):
        raise TypeError("stability takes halves of the rows, so it needs them, not their Moments")
    arrays, n = as_rows(data)
    if n < 2:
        raise ValueError("stability needs at least 2 rows, one for each half")
    fit = fn(arrays)
    model = chosen_model(fit)

    def draw_half(shared: tuple[Array, Any, Any], index: Array) -> tuple[Any, Any]:
        key, arrays, reference = shared
        order = jax.random.permutation(jax.random.fold_in(key, index // 2), n)
        rows = order[: n - n % 2].reshape(2, -1)[index % 2]
        # Rows keep their order, which `fn` may rely on, as contiguous folds do.
        return take_rows(arrays, jnp.sort(rows)), reference

    def refit(half: Any, reference: Array | None) -> tuple[Array, Info]:
        refitted = fn(half)
        chosen = chosen_model(refitted)
        chosen = chosen if reference is None else align(chosen, reference)
        return estimate_of(chosen) != 0, _info_of(refitted)

    def count(stacks: list[tuple[Array, Info]]) -> dict[str, Any]:
        return _count(*stacks[0], _info_of(fit).status, estimate_of(model))

    shared = key, arrays, model.loadings if isinstance(model, PCAFit) else None
    halves = Calls(refit, draw_half, shared, np.arange(2 * n_pairs, dtype=np.int32))
    counted = run([halves], plan, count)
    _report_refits(counted["info"])
    return with_names(Stability(fit=fit, **counted), _names_for(model, data))


def chosen_model(fit: Any) -> Any:
    """A fit itself, or the one that a selection such as `lasso_cv` chose."""
    model = getattr(fit, "fit", fit)
    if not isinstance(getattr(model, "info", None), Info) or not any(
        hasattr(model, name) for name in _ESTIMATES
    ):
        raise TypeError(
            "fn must return a jaxreg fit that has loadings, coef or precision, "
            f"not {type(fit).__name__}"
        )
    return model


def estimate_of(model: Any) -> Array:
    """The field whose non-zeros are the selection."""
    return next(getattr(model, name) for name in _ESTIMATES if hasattr(model, name))


def _info_of(fit: Any) -> Info:
    """A selection's own status covers the fit that it chose."""
    return fit.info if hasattr(fit, "info") else fit.fit.info


def count_variables(model: Any) -> int:
    """The number of variables, p, of a fit or a path."""
    return estimate_of(model).shape[model.info.status.ndim]


def _names_for(model: Any, data: Any) -> Names | None:
    offered = [getattr(model, "names", None), *map(column_names, jax.tree.leaves(data))]
    return next((names for names in offered if len(names or ()) == count_variables(model)), None)


@core
def _count(selected: Array, refits: Info, full_status: Array, estimate: Array) -> dict[str, Any]:
    """The first axis of `selected` and of `refits` runs over the halves."""
    # If the fit on all rows failed, there is nothing whose stability could be described.
    status = jnp.where(has_failed(full_status)[None], full_status[None], refits.status)
    failed = has_failed(status)
    usable = jnp.expand_dims(~failed, range(failed.ndim, selected.ndim))

    def add(i: Array, counts: Array) -> Array:
        return counts + (selected[i] & usable[i]).astype(counts.dtype)

    # A sum over the axis would first copy all the refits' booleans as floats.
    counts = lax.fori_loop(0, len(selected), add, jnp.zeros_like(estimate))
    totals = usable.sum(axis=0, dtype=estimate.dtype)
    info = Info(status=status, n_iter=refits.n_iter, error=jnp.where(failed, jnp.nan, refits.error))
    # The barrier keeps a true division: times a rounded 1/50, 30 of 50 could miss 0.6.
    frequency = counts / lax.optimization_barrier(jnp.broadcast_to(totals, counts.shape))
    return {
        "frequency": not_differentiable(_NO_DERIVATIVE, (frequency, estimate))[0],
        "n_failed": failed.sum(axis=0, dtype=jnp.int32),
        "info": jax.tree.map(lambda leaf: jnp.moveaxis(leaf, 0, -1), info),
    }


def _report_refits(info: Info) -> None:
    """An empty component selects nothing, which is an answer and needs no warning."""
    if not is_concrete(info):
        return
    counts, total = count_statuses(info.status), info.status.size
    failures = {code: counts[code] for code in _FAILURES if code in counts}
    if failures:
        kinds = ", ".join(f"{count} {code.name}" for code, count in failures.items())
        warn(
            f"stability: {sum(failures.values())} of {total} refits failed ({kinds}) and are left "
            "out of the frequencies; info.status marks them",
            FailedFitWarning,
        )
    if unfinished := counts.get(Status.NOT_CONVERGED):
        warn(
            f"stability: {unfinished} of {total} refits are NOT_CONVERGED, and count as they "
            "stand; info.status marks them",
            ConvergenceWarning,
        )
