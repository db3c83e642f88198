"""The compiled criteria that choose a graph from a path: EBIC, cross-validation and StARS."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.compiling import core
from jaxreg._core.derivatives import blank_if_failed
from jaxreg._core.factorisations import cholesky
from jaxreg._core.results import Info, combine_infos, has_failed, make_info
from jaxreg._core.validity import Rule, all_valid
from jaxreg._glasso.fit import Settings
from jaxreg._glasso.path import fit_path
from jaxreg._glasso.result import GraphSelection, PrecisionFit
from jaxreg._resampling.selection import Choice, choose

# An edge that is in half of the subsamples has the greatest instability, ½.
RULES = {"max_instability": Rule(lambda x: (x >= 0) & (x <= 0.5), "between 0 and 0.5")}


@core
def by_ebic(path: PrecisionFit, cov: Array, lams: Array, n: Array, gamma: Array) -> GraphSelection:
    """Foygel and Drton (2010), with ties going to the larger penalty."""
    cost_per_edge = jnp.log(n) + 4 * gamma * math.log(len(cov))
    scores = n * _deviances(path, cov, jnp.diagonal(cov) > 0) + cost_per_edge * path.n_edges.astype(
        cov.dtype
    )
    best = jnp.argmax(jnp.where(scores == scores.min(), lams, -1))
    info = _with_validity(path.info, all_valid(gamma=gamma))
    return _selection("ebic", path, lams, scores, best, info, (cov, lams))


@core
def by_cross_validation(
    cov: Array, training: Array, test: Array, lams: Array, settings: Settings
) -> tuple[GraphSelection, Choice]:
    """The least mean over folds of the test rows' deviance."""

    def record(table: Array, fold: Array, path: PrecisionFit) -> Array:
        return table.at[fold].set(_deviances(path, test[fold], jnp.diagonal(cov) > 0))

    blank = jnp.zeros((len(test), len(lams)), cov.dtype)
    path, table, info = _refit(cov, training, lams, settings, record, blank)
    tested = ~jnp.isnan(test[:, 0, 0])
    scores = jnp.mean(table, axis=0, where=tested[:, None])
    # A deviance has no natural zero, but its change over p is the relative change in a variance of
    # prediction. That is the scale on which `choose` judges whether an error is still falling.
    choice = choose(1 + (table - scores.min()) / len(cov), tested.astype(cov.dtype), lams)
    return _selection("cv", path, lams, scores, choice.best, info, (cov, lams)), choice


@core
def by_stars(
    cov: Array, subsamples: Array, lams: Array, settings: Settings, max_instability: Array
) -> GraphSelection:
    """Liu, Roeder and Wasserman (2010), "Stability approach to regularization selection"."""

    def count(counts: Array, _: Array, path: PrecisionFit) -> Array:
        return counts + (path.precision != 0).astype(cov.dtype)

    p = len(cov)
    blank = jnp.zeros((len(lams), p, p), cov.dtype)
    path, counts, info = _refit(cov, subsamples, lams, settings, count, blank)
    # How often two subsamples disagree on an edge. They never do on the diagonal.
    disagreement = 2 * counts * (len(subsamples) - counts) / len(subsamples) ** 2
    instability = disagreement.sum(axis=(1, 2)) / max(p * (p - 1), 1)
    # A nearly complete graph is stable too, so each penalty answers for all the larger ones.
    scores = jnp.where(lams[None, :] >= lams[:, None], instability[None, :], 0).max(axis=1)
    stable = scores <= max_instability
    best = jnp.where(stable.any(), jnp.argmin(jnp.where(stable, lams, jnp.inf)), jnp.argmax(lams))
    info = _with_validity(info, all_valid(RULES, max_instability=max_instability))
    return _selection("stars", path, lams, scores, best, info, (cov, lams))


def _refit(
    cov: Array,
    subsets: Array,
    lams: Array,
    settings: Settings,
    record: Callable[[Array, Array, PrecisionFit], Array],
    blank: Array,
) -> tuple[PrecisionFit, Array, Info]:
    """The path of `cov`, what `record` kept of each subset's path, and the status of them all.

    One loop fits the subsets and then `cov`, so that the solver is compiled once.
    """
    covs = jnp.concatenate([subsets, cov[None]])

    def fit_next(state: tuple[PrecisionFit, Array], index: Array) -> tuple[Any, Info]:
        _, kept = state
        path = fit_path(covs[index], lams, settings)
        return (path, jnp.where(index < len(subsets), record(kept, index, path), kept)), path.info

    shapes = jax.eval_shape(fit_path, cov, lams, settings)
    no_path = jax.tree.map(lambda x: jnp.zeros(x.shape, x.dtype), shapes)
    (path, kept), infos = lax.scan(fit_next, (no_path, blank), jnp.arange(len(covs)))
    return path, kept, combine_infos(infos)


def _deviances(path: PrecisionFit, cov: Array, varies: Array) -> Array:
    """tr SΘ − log det Θ at each penalty: −2 log-likelihood per row, less a constant.

    Variables that never vary are left out. Their precision of 1/λ would always favour the least λ.
    """

    def of_fit(precision: Array) -> Array:
        pivots = jnp.where(varies, jnp.diagonal(cholesky(precision)), 1)
        return jnp.vdot(cov, precision) - 2 * jnp.log(pivots).sum()

    return jax.vmap(of_fit)(path.precision)


def _with_validity(info: Info, valid: Array) -> Info:
    return combine_infos(info, make_info(error=jnp.zeros((), info.error.dtype), valid=valid))


def _selection(
    criterion: str,
    path: PrecisionFit,
    lams: Array,
    scores: Array,
    best: Array,
    info: Info,
    inputs: tuple[Array, ...],
) -> GraphSelection:
    """The result. If any fit failed the choice means nothing, and the chosen fit fails too."""
    fit = jax.tree.map(lambda leaf: leaf[best], path)
    failed = has_failed(info.status)
    fit_info = jax.tree.map(lambda all_, own: jnp.where(failed, all_, own), info, fit.info)
    fit, lam, scores, n_edges = blank_if_failed(
        info, (fit, lams[best], scores, path.n_edges), inputs
    )
    return GraphSelection(
        fit=replace(fit, info=fit_info),
        lam=lam,
        lams=lams,
        scores=scores,
        n_edges=n_edges,
        criterion=criterion,
        info=info,
    )
