"""Covariances of estimates that allow for unequal variances and for dependence.

The columns here are orthonormal under the weights, so the bread of each sandwich is the identity.
A row's score is its weight times its residual times its columns.

Sources: MacKinnon and White (1985) for HC0 to HC3; Cameron and Miller (2015), "A practitioner's
guide to cluster-robust inference"; Newey and West (1987).
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxreg._core.linalg import epsilon
from jaxreg._core.loops import unless
from jaxreg._core.sums import row_product, totals_by_label
from jaxreg._inference.cov_type import CovType

# A cluster that holds this share of a combination's variation leaves next to none in its residuals.
_NEARLY_ONE = 0.99
# An eigenvalue of 1 would keep its part of the starting vector, which is seldom as short as this.
_DIED_AWAY = 1e-4
_MOST_POWER_STEPS = 100


class FittedRows(NamedTuple):
    """The rows of a weighted least-squares fit.

    Attributes:
        orthonormal: Columns that are orthonormal under `share`, or zero beyond the rank; (n, k).
        share: The weights over their sum.
        residual: The residuals, unweighted.
        is_kept: Which rows have a positive weight.
        df: The number of those less the rank, but at least 1, as a float.
    """

    orthonormal: Array
    share: Array
    residual: Array
    is_kept: Array
    df: Array

    @property
    def n(self) -> Array:
        """The number of rows that count, as a float."""
        return self.is_kept.sum(dtype=jnp.int32).astype(self.df.dtype)

    @property
    def scores(self) -> Array:
        """Each row's term in the estimating equations, shape (n, k)."""
        return (self.share * self.residual)[:, None] * self.orthonormal


class Sandwich(NamedTuple):
    """A robust covariance of the coordinates. `Sampling` describes the optional fields."""

    cov: Array
    n_leverage_one: Array
    cluster_df: Array | None = None
    leverage_one_span: Array | None = None


def sandwich(cov_type: CovType, rows: FittedRows) -> Sandwich:
    """The covariance that a `cov_type` other than "classical" names."""
    if cov_type.clusters is not None:
        return _clustered(rows, cov_type.clusters)
    if cov_type.lags is not None:
        return _newey_west(rows, jnp.maximum(cov_type.lags, 0))
    return _heteroscedastic(rows, cov_type.name)


def one_minus_leverage(orthonormal: Array, share: Array) -> Array:
    """1 − hᵢᵢ, given columns that are orthonormal under `share`; 0 where it is only rounding."""
    complement = 1 - (share[:, None] * orthonormal * orthonormal).sum(axis=1)
    rounding = 16 * orthonormal.shape[1] ** 0.5 * epsilon(complement)
    return jnp.where(complement > rounding, complement, 0)


def _heteroscedastic(rows: FittedRows, kind: str) -> Sandwich:
    """HC0 to HC3. The last two leave out rows of leverage 1, whose terms are 0/0."""
    Q, complement = rows.orthonormal, one_minus_leverage(rows.orthonormal, rows.share)
    fitted_exactly = complement == 0
    complement = jnp.where(fitted_exactly, 1, complement)
    divisor = (
        rows.df / rows.n if kind == "HC1" else complement ** {"HC0": 0, "HC2": 1, "HC3": 2}[kind]
    )
    variances = jnp.where(fitted_exactly, 0, (rows.share * rows.residual) ** 2 / divisor)
    cov = row_product(Q, variances[:, None] * Q)
    count = fitted_exactly.sum(dtype=jnp.int32)
    if kind in ("HC0", "HC1"):
        return Sandwich(cov, n_leverage_one=count)

    # Weighted rows of leverage 1 are orthonormal, so their outer products add to a projector.
    Q, weights = lax.stop_gradient((Q, jnp.where(fitted_exactly, rows.share, 0)))
    span = unless(count == 0, lambda: Q.T @ (weights[:, None] * Q), jnp.zeros_like(cov))
    return Sandwich(cov, n_leverage_one=count, leverage_one_span=span)


def _clustered(rows: FittedRows, codes: Array) -> Sandwich:
    """Sum the rows' scores within clusters, whose `codes` are below the number of rows."""
    totals = totals_by_label(rows.scores, codes, len(codes))
    sizes = jax.ops.segment_sum(rows.is_kept.astype(jnp.int32), codes, len(codes))
    n_clusters = (sizes > 0).sum(dtype=jnp.int32)
    G = jnp.maximum(n_clusters, 2).astype(totals.dtype)
    correction = G / (G - 1) * (rows.n - 1) / rows.df
    return Sandwich(
        row_product(totals, totals) * correction,
        n_leverage_one=_count_clusters_of_leverage_one(rows.orthonormal, rows.share, codes),
        cluster_df=n_clusters - 1,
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


def _newey_west(rows: FittedRows, lags: Array) -> Sandwich:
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
    return Sandwich(
        products / (lags.astype(scores.dtype) + 1),
        n_leverage_one=fitted_exactly.sum(dtype=jnp.int32),
    )
