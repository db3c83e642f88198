"""Covariances of estimates that allow for unequal variances and for dependence.

The scores come already multiplied by the bread of the sandwich, the inverse of the information.
For least squares on columns that are orthonormal under the weights, that is the identity.

Sources: MacKinnon and White (1985) for HC0 to HC3; Cameron and Miller (2015), "A practitioner's
guide to cluster-robust inference", also for two-way clusters; Newey and West (1987).
"""

from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxreg._core.linalg import epsilon
from jaxreg._core.loops import unless
from jaxreg._core.sums import row_product, totals_by_label
from jaxreg._inference.cov_type import CovType
from jaxreg._inference.sampling import Sampling

# A cluster that holds this share of a combination's variation leaves next to none in its residuals.
_NEARLY_ONE = 0.99
# An eigenvalue of 1 would keep its part of the starting vector, which is seldom as short as this.
_DIED_AWAY = 1e-4
_MOST_POWER_STEPS = 100


class FittedRows(NamedTuple):
    """The rows of a fit.

    Attributes:
        scores: Each row's term in the estimating equations, times the bread; shape (n, k).
        orthonormal: Columns that are orthonormal under `share`, or zero beyond the rank; (n, k).
            They give the leverages.
        share: The weights of the least-squares problem, over their sum.
        is_kept: Which rows count.
        df_resid: The number of those less the rank.
    """

    scores: Array
    orthonormal: Array
    share: Array
    is_kept: Array
    df_resid: Array

    @property
    def n(self) -> Array:
        """The number of rows that count, as a float."""
        return self.is_kept.sum(dtype=jnp.int32).astype(self.share.dtype)

    @property
    def df(self) -> Array:
        """`df_resid` as a float to divide by."""
        return jnp.maximum(self.df_resid, 1).astype(self.share.dtype)


class Rounding(NamedTuple):
    """The most that rounding leaves of an exact fit's mean squared residual, by its two causes."""

    from_arithmetic: Array
    from_means: Array


class _Sandwich(NamedTuple):
    """A robust covariance of the coordinates. `Sampling` describes the fields that it shares.

    Attributes:
        subtracted: The variances that were taken off a larger sum to give those of `cov`.
    """

    cov: Array
    n_leverage_one: Array
    cluster_df: Array | None = None
    leverage_one_span: Array | None = None
    subtracted: Array | float = 0.0


def with_sandwich(
    classical: Sampling, cov_type: CovType, rows: FittedRows, rounding: Rounding
) -> Sampling:
    """The same estimates with a robust covariance, and how much of that may be rounding."""
    robust = _sandwich(cov_type, rows)
    cov = jnp.where(rows.df_resid > 0, robust.cov, jnp.nan)
    # Within a cluster the errors of arithmetic can all have one sign, and not average out.
    n_terms = rows.df if robust.cluster_df is None else jnp.maximum(robust.cluster_df, 1)
    floor = rounding.from_arithmetic / n_terms.astype(cov.dtype) + rounding.from_means / rows.df
    # A variance that cancels keeps the rounding of the entries that it was summed from.
    summed = lax.stop_gradient(jnp.diagonal(cov) + robust.subtracted)
    floor += (16 + 2 * len(cov) ** 0.5) * epsilon(cov) * summed
    assert classical.perfect is not None
    return replace(
        classical,
        cov=jnp.where(classical.perfect, 0, cov),
        cov_rounding=jnp.where(classical.perfect, 0, floor),
        cluster_df=robust.cluster_df,
        n_leverage_one=robust.n_leverage_one,
        leverage_one_span=robust.leverage_one_span,
    )


def _sandwich(cov_type: CovType, rows: FittedRows) -> _Sandwich:
    if cov_type.is_two_way:
        return _clustered_two_ways(rows, cov_type.clusters)
    if cov_type.clusters is not None:
        return _clustered(rows, cov_type.clusters[:, 0])
    if cov_type.lags is not None:
        return _newey_west(rows, jnp.maximum(cov_type.lags, 0))
    return _heteroscedastic(rows, cov_type.name)


def count_clusters(is_kept: Array, codes: Array) -> Array:
    """The number of clusters that hold a row that counts."""
    sizes = jax.ops.segment_sum(is_kept.astype(jnp.int32), codes, len(codes))
    return (sizes > 0).sum(dtype=jnp.int32)


def one_minus_leverage(orthonormal: Array, share: Array) -> Array:
    """1 − hᵢᵢ, given columns that are orthonormal under `share`; 0 where it is only rounding."""
    complement = 1 - (share[:, None] * orthonormal * orthonormal).sum(axis=1)
    rounding = 16 * orthonormal.shape[1] ** 0.5 * epsilon(complement)
    return jnp.where(complement > rounding, complement, 0)


def _heteroscedastic(rows: FittedRows, kind: str) -> _Sandwich:
    """HC0 to HC3. The last two leave out rows of leverage 1, whose terms are 0/0."""
    Q, complement = rows.orthonormal, one_minus_leverage(rows.orthonormal, rows.share)
    fitted_exactly = complement == 0
    complement = jnp.where(fitted_exactly, 1, complement)
    divisor = (
        rows.df / rows.n if kind == "HC1" else complement ** {"HC0": 0, "HC2": 1, "HC3": 2}[kind]
    )
    inflation = jnp.where(fitted_exactly, 0, 1 / divisor)
    cov = row_product(rows.scores, inflation[:, None] * rows.scores)
    count = fitted_exactly.sum(dtype=jnp.int32)
    if kind in ("HC0", "HC1"):
        return _Sandwich(cov, n_leverage_one=count)

    # Weighted rows of leverage 1 are orthonormal, so their outer products add to a projector.
    Q, weights = lax.stop_gradient((Q, jnp.where(fitted_exactly, rows.share, 0)))
    span = unless(count == 0, lambda: Q.T @ (weights[:, None] * Q), jnp.zeros_like(cov))
    return _Sandwich(cov, n_leverage_one=count, leverage_one_span=span)


def _clustered(rows: FittedRows, codes: Array) -> _Sandwich:
    """Sum the rows' scores within clusters, whose `codes` are below the number of rows."""
    totals = totals_by_label(rows.scores, codes, len(codes))
    n_clusters = count_clusters(rows.is_kept, codes)
    G = jnp.maximum(n_clusters, 2).astype(totals.dtype)
    correction = G / (G - 1) * (rows.n - 1) / rows.df
    return _Sandwich(
        row_product(totals, totals) * correction,
        n_leverage_one=_count_clusters_of_leverage_one(rows.orthonormal, rows.share, codes),
        cluster_df=n_clusters - 1,
    )


def _clustered_two_ways(rows: FittedRows, codes: Array) -> _Sandwich:
    """Add the covariances by each label, and take off that by both, which they count twice."""
    each = lax.map(lambda codes: _clustered(rows, codes), codes.T)
    assert each.cluster_df is not None
    first, second, both = each.cov
    return _Sandwich(
        first + second - both,
        n_leverage_one=each.n_leverage_one[0] + each.n_leverage_one[1],
        cluster_df=each.cluster_df.min(),
        subtracted=jnp.diagonal(both),
    )


class _PowerIteration(NamedTuple):
    """A vector of coordinates for each cluster. It is zero once its cluster has been decided."""

    vectors: Array
    has_leverage_one: Array
    n_steps: Array


def _count_clusters_of_leverage_one(orthonormal: Array, share: Array, codes: Array) -> Array:
    """How many clusters hold nearly all the variation of some combination of the columns.

    Along that combination a cluster's scores sum to zero whatever the response, so the sandwich
    misses its variance. The cluster's part of QᵀWQ = I then has an eigenvalue of 1. Power iteration
    finds it for all the clusters at once, in memory that is linear in the rows.
    """
    orthonormal, share = lax.stop_gradient((orthonormal, share))
    n, k = orthonormal.shape

    def unfinished(now: _PowerIteration) -> Array:
        return now.vectors.any() & (now.n_steps < _MOST_POWER_STEPS)

    def multiply(now: _PowerIteration) -> _PowerIteration:
        values = share * (orthonormal * now.vectors[codes]).sum(axis=1)
        vectors = jax.ops.segment_sum(values[:, None] * orthonormal, codes, n)
        before, after = (jnp.linalg.norm(v, axis=1) for v in (now.vectors, vectors))
        found = after > _NEARLY_ONE * before
        is_open = ~found & (after > _DIED_AWAY)
        vectors = jnp.where(is_open[:, None], vectors, 0)
        return _PowerIteration(vectors, now.has_leverage_one | found, now.n_steps + 1)

    # The eigenvalues add up to the leverages of the cluster's rows, which rules out most clusters.
    leverage = jax.ops.segment_sum(share * (orthonormal**2).sum(axis=1), codes, n)
    arbitrary = np.random.default_rng(0).standard_normal((1, k)).astype(share.dtype)
    vectors = jnp.where((leverage > _NEARLY_ONE)[:, None], arbitrary, 0)
    start = _PowerIteration(vectors, jnp.zeros(n, bool), jnp.int32(0))
    return lax.while_loop(unfinished, multiply, start).has_leverage_one.sum(dtype=jnp.int32)


def _newey_west(rows: FittedRows, lags: Array) -> _Sandwich:
    """Weight the autocovariance at lag j by 1 − j/(lags + 1), once deleted rows are closed up.

    Two rows that are j apart lie together in lags + 1 − j windows of lags + 1 rows. So the sum is
    that of the outer products of the windows' totals, at a cost that does not depend on `lags`.
    """
    scores, n = rows.scores, len(rows.scores)
    place = jnp.where(rows.is_kept, jnp.cumsum(rows.is_kept, dtype=jnp.int32), n + 1)
    closed_up = jnp.zeros((n + 1, scores.shape[1]), scores.dtype).at[place].set(scores, mode="drop")
    before = jnp.cumsum(closed_up, axis=0)  # Row i holds the total of the first i scores.
    row = jnp.arange(n, dtype=jnp.int32)
    ending_here = before[1:] - before[jnp.maximum(row - lags, 0)]
    # Other windows run past the last row. Any that also start before the first have total zero.
    overhanging = jnp.where((row >= n - lags)[:, None], before[-1:] - before[:-1], 0)
    products = row_product(ending_here, ending_here) + overhanging.T @ overhanging
    fitted_exactly = one_minus_leverage(rows.orthonormal, rows.share) == 0
    return _Sandwich(
        products / (lags.astype(scores.dtype) + 1),
        n_leverage_one=fitted_exactly.sum(dtype=jnp.int32),
    )
