"""The best knot of the path in `low_rank`, by branch and bound.

A knot scores loss + charge·df. A path has about p knots and each costs O(p) to reach, so walking it
is quadratic. Instead the range of λ is kept as a table of gaps that are still unexplored. A probe
solves at one λ inside a gap, scores the two knots that end that piece of the path, and leaves a
smaller gap on either side.

The loss only grows with λ, and a variable with the same sign at both ends of a gap all but never
vanishes inside it. So no knot in a gap can score below the loss at its lower end plus the charge
for those variables. About 4√df probes rule out all knots but the best.
"""

from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.linalg import soft_threshold
from jaxreg._l1.tableau import noise_level
from jaxreg._sparse_pca.low_rank import FactorProblem, piece_at

T = TypeVar("T")

# Enough to finish the search for thousands of non-zeros. Past that, the knots left unvisited
# could improve the criterion by only a few parts in ten thousand.
MAX_PROBES = 256
# A gap's bound allows for this many variables that leave the path and return inside it.
_RETURNERS = 1
# A gap that starts at 0 has no geometric middle, so it is probed this many times below its top.
_STEP_DOWN = 16
# A gap narrower than this many times the noise level holds one knot, seen from both sides.
_CLOSED_GAP = 8


class _Knot(NamedTuple):
    """A knot's penalty, loss and number of non-zeros, all as floats, and its score."""

    lam: Array
    loss: Array
    df: Array
    score: Array


class PathPoint(NamedTuple):
    """The best knot's λ and loss, β and u there, and whether the search ran to its end."""

    lam: Array
    loss: Array
    coef: Array
    gradient: Array
    complete: Array


class _Gap(NamedTuple):
    """The penalties between `low` and `high`, with z at both ends.

    `bound` is the least score that a knot inside could have, and ∞ if there is no such knot.
    """

    bound: Array
    low: Array
    high: Array
    loss_at_low: Array
    z_at_low: Array
    z_at_high: Array


class _BranchAndBound(NamedTuple):
    """The state of the search.

    Invariant: every knot has either been scored, and is no better than `best`, or lies inside one
    of the first `n_probes + 1` gaps. Gap number `next_gap` has the least bound.
    """

    gaps: _Gap
    next_gap: Array
    best: _Knot
    coef: Array
    gradient: Array
    n_probes: Array


class _Criterion(NamedTuple):
    """What each non-zero costs, and how many are allowed."""

    charge: Array
    max_nonzero: Array

    def score(self, loss: Array, df: Array) -> Array:
        value = loss + self.charge * df
        is_allowed = df <= self.max_nonzero.astype(df.dtype)
        return jnp.where(is_allowed & ~jnp.isnan(value), value, jnp.inf)


def best_knot(
    problem: FactorProblem, charge: Array, max_nonzero: Array, max_probes: Array
) -> PathPoint:
    """The knot with at most `max_nonzero` non-zeros that minimises loss + charge·df."""
    criterion, limit = _Criterion(charge, max_nonzero), jnp.minimum(max_probes, MAX_PROBES)
    end = lax.while_loop(
        lambda search: _could_improve(search) & (search.n_probes < limit),
        lambda search: _probe(problem, criterion, search),
        _before_any_probe(problem, criterion),
    )
    knot = end.best
    complete = (~_could_improve(end) | (end.n_probes == MAX_PROBES)) & jnp.isfinite(knot.score)
    return PathPoint(knot.lam, knot.loss, end.coef, end.gradient, complete)


def _could_improve(search: _BranchAndBound) -> Array:
    return search.gaps.bound[search.next_gap] < search.best.score


def _before_any_probe(problem: FactorProblem, criterion: _Criterion) -> _BranchAndBound:
    """One gap holds the whole path, and the best knot is λ = 0, where β = α and u = 0."""
    alpha = problem.alpha
    zero, z = jnp.zeros((), alpha.dtype), jnp.zeros_like(problem.factors[:, 0])
    # As Ω ≤ D⁻¹, β = 0 for every λ above αᵀD⁻¹α. The first probe is at twice that.
    ceiling = 2 * _STEP_DOWN * (alpha * alpha / problem.diagonal).sum()
    df = (alpha != 0).sum(dtype=alpha.dtype)
    whole = _Gap(zero - jnp.inf, low=zero, high=ceiling, loss_at_low=zero, z_at_low=z, z_at_high=z)
    no_gaps = jax.tree.map(lambda x: jnp.full((MAX_PROBES + 1, *x.shape), jnp.inf, x.dtype), whole)
    return _BranchAndBound(
        gaps=_with_gap(no_gaps, 0, whole),
        next_gap=jnp.int32(0),
        best=_Knot(lam=zero, loss=zero, df=df, score=criterion.score(zero, df)),
        coef=alpha,
        gradient=jnp.zeros_like(alpha),
        n_probes=jnp.int32(0),
    )


def _probe(
    problem: FactorProblem, criterion: _Criterion, search: _BranchAndBound
) -> _BranchAndBound:
    """Score the two knots around the middle of the most promising gap, and split it there."""
    gap = _gap_at(search.gaps, search.next_gap)
    lam, guess = _middle(gap)
    piece = piece_at(problem, lam, guess)
    lams = piece.knots(problem, lam)
    ends = piece.at(problem, lams)
    df = _count_with_signs(ends.coef, piece.sign)
    # The piece on which β = 0 has no upper knot.
    scores = jnp.where(jnp.isinf(lams), jnp.inf, criterion.score(ends.loss, df))
    top, bottom = (_Knot(lams[i], ends.loss[i], df[i], scores[i]) for i in range(2))

    end = _where(_beats(bottom, top), bottom, top)
    wins, is_top = _beats(end, search.best), end.lam == top.lam

    def kept(at_ends: Array, old: Array) -> Array:
        return jnp.where(wins, jnp.where(is_top, at_ends[0], at_ends[1]), old)

    shared_below, shared_above = _count_with_signs(_coef_at_ends(problem, gap), piece.sign)
    below = gap._replace(high=bottom.lam, z_at_high=ends.z[1])
    above = gap._replace(low=top.lam, loss_at_low=top.loss, z_at_low=ends.z[0])
    # The part below takes the gap's own place, and the part above takes a fresh one.
    n_probes = search.n_probes + 1
    below = _bounded(problem, criterion, below, jnp.minimum(shared_below, bottom.df))
    gaps = _with_gap(search.gaps, search.next_gap, below)
    gaps = _with_gap(gaps, n_probes, _bounded(problem, criterion, above, shared_above))
    return _BranchAndBound(
        gaps=gaps,
        next_gap=lax.argmin(gaps.bound, 0, jnp.int32),
        best=_where(wins, end, search.best),
        coef=kept(ends.coef, search.coef),
        gradient=kept(ends.gradient, search.gradient),
        n_probes=n_probes,
    )


def _bounded(problem: FactorProblem, criterion: _Criterion, gap: _Gap, n_lasting: Array) -> _Gap:
    """The gap with its bound, given how many variables have one sign at both its ends."""
    is_open = gap.high > gap.low * (1 + _CLOSED_GAP * noise_level(problem.alpha))
    least_score = criterion.score(gap.loss_at_low, n_lasting - _RETURNERS)
    return gap._replace(bound=jnp.where(is_open, least_score, jnp.inf))


def _middle(gap: _Gap) -> tuple[Array, Array]:
    """Where to probe a gap, and a guess at z there."""
    geometric = jnp.sqrt(gap.low) * jnp.sqrt(gap.high)
    lam = jnp.where(gap.low > 0, geometric, gap.high / _STEP_DOWN)
    fraction = (lam - gap.low) / (gap.high - gap.low)
    return lam, gap.z_at_low + fraction * (gap.z_at_high - gap.z_at_low)


def _coef_at_ends(problem: FactorProblem, gap: _Gap) -> Array:
    """β at the lower and the upper end of a gap, shape (2, p)."""
    residual = problem.alpha[None] - jnp.stack([gap.z_at_low, gap.z_at_high]) @ problem.factors
    return soft_threshold(residual, problem.threshold(jnp.stack([gap.low, gap.high])[:, None]))


def _count_with_signs(coef: Array, sign: Array) -> Array:
    """For each row of `coef`, how many entries are non-zero and have the given sign."""
    return jnp.where(coef * sign[None] > 0, sign[None], 0) @ sign


def _beats(knot: _Knot, other: _Knot) -> Array:
    """Ties go to the larger penalty."""
    tied = (knot.score == other.score) & (knot.lam > other.lam) & jnp.isfinite(knot.score)
    return (knot.score < other.score) | tied


def _where(condition: Array, chosen: T, other: T) -> T:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), chosen, other)


def _gap_at(gaps: _Gap, i: Array) -> _Gap:
    return jax.tree.map(lambda field: field[i], gaps)


def _with_gap(gaps: _Gap, i: Array | int, gap: _Gap) -> _Gap:
    return jax.tree.map(lambda field, value: field.at[i].set(value), gaps, gap)
