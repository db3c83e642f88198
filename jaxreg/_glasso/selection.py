"""Choose the graphical lasso's penalty."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import jax
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core.arguments import (
    as_parameter,
    as_static_count,
    require_key,
    require_option,
)
from jaxreg._core.compiling import iterative_core
from jaxreg._core.reporting import checked, with_fallback_if_needed
from jaxreg._core.results import Status, is_concrete, is_plain
from jaxreg._data.labels import column_names, reads_labels
from jaxreg._data.moments import (
    Data,
    Moments,
    PaddedRows,
    as_data,
    data_arrays,
    data_dtype,
    data_shape,
    out_of_range,
    padded,
)
from jaxreg._data.padding import pad_rows
from jaxreg._glasso import criteria
from jaxreg._glasso.advice import graph_advice, penalty_rules
from jaxreg._glasso.api import as_graph_settings, require_room_for_graphs
from jaxreg._glasso.cautions import warn_of_constants, warn_of_failed_refits, warn_of_grid
from jaxreg._glasso.fit import GraphSettings
from jaxreg._glasso.path import N_LAMS, cost_of_graphs, default_graph_grid
from jaxreg._glasso.result import GraphSelection
from jaxreg._glasso.subsets import (
    fold_covariances,
    subsample_covariances,
    subsample_size,
    whole_covariance,
)
from jaxreg._glasso.trials import GraphTask, KeptGraph, Trial, try_grid
from jaxreg._resampling.folds import as_folds
from jaxreg._resampling.selection import RULES, Choice, on_a_long_enough_grid, stretched


class _Request(NamedTuple):
    """What a selection computes with. The last three are for the criteria that refit subsets."""

    rows: Any
    n: Array
    lams: Array | None
    settings: GraphSettings
    standardize: bool
    gamma: Array
    max_instability: Array
    prefer_sparse: bool
    folds: Any = None
    key: Any = None
    subsample_size: int = 0


@reads_labels
def glasso_select(
    key: Array | None,
    data: ArrayLike | Moments,
    lams: ArrayLike | None = None,
    *,
    criterion: str = "ebic",
    gamma: ArrayLike = 0.5,
    n_folds: int | None = None,
    folds: ArrayLike | None = None,
    rule: str = "min",
    n_subsamples: int = 20,
    max_instability: ArrayLike = 0.05,
    standardize: bool = False,
    penalize_diagonal: bool = True,
    tol: ArrayLike | None = None,
    max_iter: ArrayLike | None = None,
    progress: bool = False,
) -> GraphSelection:
    """Fit `glasso` along a grid, and choose one graph by EBIC, cross-validation or StARS.

    - "ebic" minimises n(tr SΘ − log det Θ) + E(log n + 4γ log p), for E edges.
    - "cv" minimises the mean over folds of tr SΘ − log det Θ, with S from the test rows, centred
      and scaled as the training rows were. It aims at prediction, and keeps many weak edges.
    - "stars" refits on subsamples of 10√n rows (0.8n up to n = 144). If a fraction θ of them hold
      an edge, the instability is the mean of 2θ(1 − θ) over all pairs, and a penalty's score is the
      worst instability at or above it. The smallest penalty within `max_instability` is chosen,
      or the largest if there is none.

    A plain call warns if the choice is an end of the grid, and a penalty beyond it might be better.
    It also warns of a fold or subsample that has no fit, or in which a variable is constant.

    Args:
        key: A random key. EBIC needs none, and for "cv" None gives contiguous folds.
        data: Observations in rows, shape (n, p); for EBIC also `Moments`.
        lams: Penalties, shape (m,), in any order. By default those of `glasso_lams`; where that
            grid ends too soon for "cv", as many points from the same start to a lower end.
        criterion: "ebic", "cv" or "stars" (static).
        gamma: EBIC's γ ≥ 0. Zero gives BIC, and larger values give fewer edges.
        n_folds: How many folds "cv" uses (static); by default 5, or as many as `folds` has.
        folds: For "cv", each row's fold, from 0, in place of the random split. Traced folds
            cannot be counted, so they need `n_folds` unless there are 5.
        rule: For "cv", "min" keeps the least mean loss, and "1se" the largest penalty within a
            standard error of that, which has fewer weak edges (static).
        n_subsamples: How many subsamples "stars" draws (static).
        max_instability: The bound for "stars". R's huge doubles both the score and this bound.
        standardize: Whether to fit correlations, recomputed in each fold or subsample. The fit is
            then on their scale. Static.
        penalize_diagonal: Whether the penalty covers the diagonal of Θ. Static.
        tol: The bound on each fit's `info.error`; by default 1e-8, or 5e-4 in float32.
        max_iter: The most iterations for each fit; by default 1000.
        progress: Whether a plain call shows a bar that counts the penalties, as in `replicate`.

    Returns:
        A `GraphSelection`.

    Examples:
        >>> import jaxreg, numpy as np
        >>> cov = np.array([[1.0, 0.5, 0.0], [0.5, 1.0, 0.0], [0.0, 0.0, 1.0]])
        >>> chosen = jaxreg.glasso_select(None, jaxreg.Moments(cov=cov, n=100), [0.6, 0.1, 0.0])
        >>> print(chosen.lam, chosen.fit.n_edges)
        0.0 1

    Source:
        Foygel and Drton (2010), NeurIPS 23; Liu, Roeder and Wasserman (2010), NeurIPS 23.
    """
    require_key(key, optional=criterion != "stars")
    require_option("criterion", criterion, ("ebic", "cv", "stars"))
    require_option("standardize", standardize, (True, False))
    require_option("rule", rule, RULES)
    require_option("progress", progress, (True, False))
    given = as_data(data)
    _require_suitable(given, criterion, folds, rule)
    (n, p), dtype, standardize = data_shape(given), data_dtype(given), bool(standardize)
    settings = as_graph_settings(penalize_diagonal, tol, max_iter, dtype)
    own_grid = None if lams is None else as_parameter("lams", lams, dtype, (None,))
    weight = as_parameter("gamma", gamma, dtype)
    bound = as_parameter("max_instability", max_instability, dtype)
    n_subsamples = as_static_count("n_subsamples", n_subsamples, least=2)
    n_subsets = n_subsamples if criterion == "stars" else 0
    if criterion == "cv":
        row_folds, n_subsets = as_folds(key, n, n_folds, folds)
    # Each penalty keeps a fit of two matrices, and each subset its covariances and one fit.
    n_kept = 2 * (N_LAMS if own_grid is None else len(own_grid)) + 4 * n_subsets
    require_room_for_graphs("glasso_select", p, n_kept, "lams, folds or subsamples")

    def select() -> KeptGraph:
        request = _Request(
            rows=padded(given, key, folds, own_grid, settings, weight, bound),
            n=as_parameter("n", n, dtype),
            lams=own_grid,
            settings=settings,
            standardize=standardize,
            gamma=weight,
            max_instability=bound,
            prefer_sparse=rule == "1se",
        )
        if criterion == "stars":
            request = request._replace(key=key, subsample_size=subsample_size(n))
        elif criterion == "cv":
            request = request._replace(folds=row_folds)
        return _run(request, criterion, n_subsets, progress)

    kept = checked(
        "glasso_select",
        select,
        {
            **graph_advice(settings, dtype, "the smallest of lams"),
            Status.INVALID_INPUT: out_of_range(dtype),
        },
        {**penalty_rules(settings), **criteria.STARS_RULES},
        **data_arrays(given),
        lams=own_grid,
        gamma=weight,
        max_instability=bound,
        tol=settings.tol,
        max_iter=settings.max_iter,
    )
    if is_concrete(kept):
        # Under StARS with a penalised diagonal, a constant variable has a fit, with no edges.
        if criterion == "cv" or (criterion == "stars" and not penalize_diagonal):
            warn_of_constants(criterion, kept.is_constant, column_names(data))
        warn_of_grid(kept)
        warn_of_failed_refits(kept)
    if criterion == "cv":
        return replace(kept.selection, folds=jax.device_put(row_folds))
    return kept.selection


def _run(request: _Request, criterion: str, n_subsets: int, progress: bool) -> KeptGraph:
    """Choose in one program, unless a bar must move between the penalties."""
    rows = request.rows
    if isinstance(rows, Moments):  # Its n is static, and would be compiled in.
        request = request._replace(rows=Moments(cov=rows.cov, n=1))
    elif isinstance(rows, PaddedRows) and request.folds is not None:
        request = request._replace(folds=pad_rows(request.folds, len(rows.rows)))
    shows_bar = progress and is_plain(request)
    choose = functools.partial(_choose, progress=True) if shows_bar else _choose_at_once
    return with_fallback_if_needed(choose, request, criterion=criterion, n_subsets=n_subsets)


def _cost(request: _Request, *, n_subsets: int, **_: Any) -> float:
    """The graphs are of order p, whereas the call's entries are mostly its rows."""
    n, p = next(iter(data_arrays(request.rows).values())).shape
    return 1 + cost_of_graphs(request.lams) * (n_subsets + 1) * p / n


@iterative_core(_cost)
def _choose_at_once(
    request: _Request, *, criterion: str, n_subsets: int, fallback: bool
) -> KeptGraph:
    return _choose(
        request, criterion=criterion, n_subsets=n_subsets, fallback=fallback, progress=False
    )


def _choose(
    request: _Request, *, criterion: str, n_subsets: int, fallback: bool, progress: bool
) -> KeptGraph:
    rows, standardize = request.rows, request.standardize
    cov = whole_covariance(rows, standardize)
    grid = default_graph_grid(cov) if request.lams is None else request.lams
    task = GraphTask(grid, cov, None, request.settings)
    try_all = functools.partial(try_grid, fallback=fallback, progress=progress)
    if criterion == "ebic":
        return criteria.by_ebic(
            try_all(task, criteria.own_deviance), cov, grid, request.n, request.gamma
        )
    if criterion == "stars":
        subsets = subsample_covariances(
            request.key, rows, cov, request.subsample_size, standardize, n_subsamples=n_subsets
        )
        trials = try_all(task._replace(subsets=subsets), criteria.instability)
        kept = criteria.by_stars(trials, cov, grid, request.max_instability)
    else:
        subsets = fold_covariances(rows, cov, request.folds, standardize, n_folds=n_subsets)
        kept = _by_folds(try_all, task._replace(subsets=subsets), request)
    return kept._replace(is_constant=subsets.is_constant)


def _by_folds(try_all: Callable[..., Trial], task: GraphTask, request: _Request) -> KeptGraph:
    def on_grid(task: GraphTask, prefer_sparse: bool) -> tuple[KeptGraph, Choice]:
        trials = try_all(task, criteria.held_out_deviances)
        return criteria.by_cross_validation(trials, task.cov, task.lams, prefer_sparse)

    def on_stretched_grid(inputs: Any, stretch: Array) -> tuple[KeptGraph, Choice]:
        task, prefer_sparse = inputs
        return on_grid(task._replace(lams=stretched(task.lams, stretch)), prefer_sparse)

    inputs = task, request.prefer_sparse
    if request.lams is not None:
        return on_grid(*inputs)[0]
    natural = criteria.natural_stretch(task.cov, task.lams)
    kept, choice = on_a_long_enough_grid(on_stretched_grid, inputs, natural)
    return kept._replace(wants_lower=choice.falling)


def _require_suitable(data: Data, criterion: str, folds: ArrayLike | None, rule: str) -> None:
    if folds is not None and criterion != "cv":
        raise ValueError(f'folds are used only with criterion="cv", not "{criterion}"')
    if rule != "min" and criterion != "cv":
        raise ValueError(f'rule="{rule}" is used only with criterion="cv", not "{criterion}"')
    refits = criterion in ("cv", "stars")
    if isinstance(data, Moments) and refits:
        raise TypeError(f'criterion="{criterion}" needs the rows; only "ebic" takes Moments')
    n, _ = data_shape(data)
    # A covariance needs two rows, and so does each subset.
    if n < (least := 3 if refits else 2):
        raise ValueError(f'criterion="{criterion}" needs at least {least} rows, not {n}')
