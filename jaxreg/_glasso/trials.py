"""What every criterion shares: fit all rows and each subset along a grid, and keep one graph."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core.batching import map_in_groups
from jaxreg._core.compiling import iterative_core
from jaxreg._core.derivatives import blank_if_failed
from jaxreg._core.results import Info, combine_infos, has_failed, make_info
from jaxreg._glasso.fit import COST_OF_A_GRAPH, GraphSettings, fit_graph
from jaxreg._glasso.path import N_LAMS
from jaxreg._glasso.result import GraphSelection, PrecisionFit
from jaxreg._glasso.subsets import Subsets
from jaxreg._resampling.running import map_with_progress
from jaxreg._resampling.selection import chosen_fit

# Of the covariance of all rows and its fit, and then of the subsets and their fits, if any.
Measure = Callable[..., Array]


class GraphTask(NamedTuple):
    """The grid, the covariance of all rows, and the subsets to refit, if any."""

    lams: Array
    cov: Array
    subsets: Subsets | None
    settings: GraphSettings


class Trial(NamedTuple):
    """At one penalty, or along axis 0 at each of a grid.

    Attributes:
        fit: The fit to all rows.
        measure: What the criterion keeps of that fit and of the subsets'.
        refits: The diagnostics of each subset's fit.
    """

    fit: PrecisionFit
    measure: Array
    refits: Info


class KeptGraph(NamedTuple):
    """A selection, and what a plain call warns of.

    Attributes:
        wants_lower: Whether a penalty below the grid might be better than the one chosen.
        wants_higher: Likewise for a penalty above it.
        failed: Which subsets have no fit at each penalty, shape (m, s).
        is_constant: Which variables are constant in each subset, shape (s, p).
    """

    selection: GraphSelection
    wants_lower: Array
    wants_higher: Array
    failed: Array
    is_constant: Array | None = None

    @property
    def info(self) -> Info:
        return self.selection.info


def try_grid(task: GraphTask, measure: Measure, *, fallback: bool, progress: bool) -> Trial:
    """A trial at each penalty. The subsets' fits are dropped as soon as they are measured."""

    def trial(lam: Array) -> Trial:
        return _try_penalty(lam, task, measure=measure, fallback=fallback)

    return map_with_progress(trial, task.lams) if progress else map_in_groups(trial, task.lams, 1)


@iterative_core(COST_OF_A_GRAPH * N_LAMS)
def _try_penalty(lam: Array, task: GraphTask, *, measure: Measure, fallback: bool) -> Trial:
    _, cov, subsets, settings = task
    # One loop fits the subsets and then all rows, so that the solver is compiled once.
    covs = cov[None] if subsets is None else jnp.concatenate([subsets.training, cov[None]])
    fits = map_in_groups(
        lambda each: fit_graph(each, lam, settings, method="glasso", fallback=fallback), covs, 1
    )
    fit, refits = jax.tree.map(lambda x: x[-1], fits), jax.tree.map(lambda x: x[:-1], fits)
    return Trial(fit, measure(cov, fit, subsets, refits), refits.info)


def keep_graph(
    criterion: str,
    trials: Trial,
    inputs: tuple[Array, Array],
    scores: Array,
    best: Array,
    *,
    valid: ArrayLike = True,
    fold_loss: Array | None = None,
    wants_lower: Array,
    wants_higher: Array,
) -> KeptGraph:
    """Keep the fit at index `best`, given the covariance and the grid as `inputs`.

    The choice fails if a fit to all rows did, or if failed refits leave no penalty with a score.
    """
    (_, lams), path = inputs, trials.fit
    failed_refits = has_failed(trials.refits.status)
    excused = failed_refits & jnp.isfinite(scores).any()
    refits = jax.tree.map(lambda leaf: jnp.where(excused, 0, leaf), trials.refits)
    options = make_info(error=jnp.zeros((), scores.dtype), valid=valid)
    info = combine_infos(path.info, refits, options)

    fit = chosen_fit(path, best, info, inputs)
    values: dict[str, Any] = {
        "lam": lams[best],
        "scores": scores,
        "n_edges": path.n_edges,
        "fold_loss": fold_loss,
    }
    values = blank_if_failed(info, values, inputs)
    selection = GraphSelection(fit=fit, lams=lams, criterion=criterion, info=info, **values)
    # No penalty is below 0, and no graph is sparser than the empty one.
    return KeptGraph(
        selection, wants_lower & (lams.min() > 0), wants_higher & (fit.n_edges > 0), failed_refits
    )
