"""The criteria that choose a graph: EBIC, cross-validation and StARS.

Each has two parts. Its measure reads the fits at one penalty, and its `by_` function compares the
measures along the grid. `trials.py` makes the fits.
"""

import math

import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.compiling import core
from jaxreg._core.factorisations import cholesky
from jaxreg._core.results import has_failed
from jaxreg._core.validity import Rule, all_valid
from jaxreg._glasso.result import PrecisionFit
from jaxreg._glasso.subsets import Subsets
from jaxreg._glasso.trials import KeptGraph, Trial, keep_graph
from jaxreg._resampling.selection import Choice, before_the_end, choose

# An edge that is in half of the subsamples has the greatest instability, ½.
STARS_RULES = {"max_instability": Rule(lambda x: (x >= 0) & (x <= 0.5), "between 0 and 0.5")}
# A smaller fall in EBIC is "not worth more than a bare mention" (Kass and Raftery, 1995).
_NOTABLE_EBIC = 2


def own_deviance(cov: Array, fit: PrecisionFit, *_: None) -> Array:
    """EBIC's measure: the deviance of the rows that were fitted."""
    return _deviance(fit.precision, cov, cov)


@core
def by_ebic(trials: Trial, cov: Array, lams: Array, n: Array, gamma: Array) -> KeptGraph:
    """Foygel and Drton (2010), with ties going to the larger penalty."""
    cost_per_edge = jnp.log(n) + 4 * gamma * math.log(len(cov))
    scores = n * trials.measure + cost_per_edge * trials.fit.n_edges.astype(cov.dtype)
    best = jnp.argmax(jnp.where(scores == scores.min(), lams, -1))

    def falls_to_the_least(grid: Array) -> Array:
        fall = scores[before_the_end(grid)] - scores[best]
        return (grid[best] == grid.min()) & (fall > _NOTABLE_EBIC)

    return keep_graph(
        "ebic",
        trials,
        (cov, lams),
        scores,
        best,
        valid=all_valid(gamma=gamma),
        wants_lower=falls_to_the_least(lams),
        wants_higher=falls_to_the_least(1 / lams),
    )


def held_out_deviances(cov: Array, _: PrecisionFit, folds: Subsets, refits: PrecisionFit) -> Array:
    """Cross-validation's measure: for each fold, the deviance of its test rows."""
    return lax.map(lambda fold: _deviance(fold[0], fold[1], cov), (refits.precision, folds.test))


@core
def by_cross_validation(
    trials: Trial, cov: Array, lams: Array, prefer_sparse: bool
) -> tuple[KeptGraph, Choice]:
    """By the mean over folds. A fold with no loss at any penalty is left out, as by `select`."""
    fold_loss, p = trials.measure.T, len(cov)
    counts = ~jnp.isnan(fold_loss).all(axis=1)
    scores = jnp.mean(fold_loss, axis=0, where=counts[:, None])
    scores = jnp.where(jnp.isnan(scores), jnp.inf, scores)
    # A deviance has no natural zero, but its change over p is the relative change in a variance of
    # prediction. That is the scale on which errors are compared, within a grid and between grids.
    errors, shares = 1 + (fold_loss - scores.min()) / p, counts.astype(cov.dtype)
    choice = choose(errors, shares, lams)
    variance = jnp.exp(lax.stop_gradient(scores).min() / p)
    kept = keep_graph(
        "cv",
        trials,
        (cov, lams),
        scores,
        jnp.where(prefer_sparse, choice.one_se, choice.best),
        fold_loss=fold_loss,
        wants_lower=choice.falling,
        wants_higher=choose(errors, shares, 1 / lams).falling,
    )
    least = jnp.where(has_failed(kept.selection.info.status), jnp.inf, variance)
    return kept, choice._replace(least=least)


@core
def natural_stretch(cov: Array, lams: Array) -> Array:
    """How much lower a grid must end for its last penalty to be slight for every variable.

    The grid's start follows the largest covariance, and a slight penalty the least variance.
    """
    variances = jnp.diagonal(cov)
    stretch = jnp.where(variances > 0, variances, jnp.inf).min() / lams[0]
    return jnp.clip(stretch, float(jnp.finfo(cov.dtype).tiny) ** 0.9, 1)


def instability(cov: Array, _: PrecisionFit, __: Subsets, refits: PrecisionFit) -> Array:
    """StARS's measure: how often two subsamples disagree on an edge, of those that have a fit."""
    has_fit, p = ~has_failed(refits.info.status), len(cov)
    n_fits = has_fit.sum(dtype=cov.dtype)
    counts = ((refits.precision != 0) & has_fit[:, None, None]).sum(axis=0, dtype=cov.dtype)
    # They never disagree on the diagonal.
    disagreement = 2 * counts * (n_fits - counts) / n_fits**2
    return jnp.where(n_fits >= 2, disagreement.sum() / max(p * (p - 1), 1), jnp.inf)


@core
def by_stars(trials: Trial, cov: Array, lams: Array, max_instability: Array) -> KeptGraph:
    """Liu, Roeder and Wasserman (2010), "Stability approach to regularization selection"."""
    # A nearly complete graph is stable too, so each penalty answers for all the larger ones.
    scores = jnp.where(lams[None, :] >= lams[:, None], trials.measure[None, :], 0).max(axis=1)
    stable = scores <= max_instability
    best = jnp.where(stable.any(), jnp.argmin(jnp.where(stable, lams, jnp.inf)), jnp.argmax(lams))
    could_grow = trials.fit.n_edges[best] < math.comb(len(cov), 2)
    return keep_graph(
        "stars",
        trials,
        (cov, lams),
        scores,
        best,
        valid=all_valid(STARS_RULES, max_instability=max_instability),
        wants_lower=stable.all() & (lams.min() < lams.max()) & could_grow,
        wants_higher=~stable.any(),
    )


def _deviance(precision: Array, cov: Array, whole: Array) -> Array:
    """tr SΘ − log det Θ: −2 log-likelihood per row, less a constant.

    Variables that are constant in the `whole` data are left out. Their precision of 1/λ would
    always favour the least λ.
    """
    pivots = jnp.where(jnp.diagonal(whole) > 0, jnp.diagonal(cholesky(precision)), 1)
    return jnp.vdot(cov, precision) - 2 * jnp.log(pivots).sum()
