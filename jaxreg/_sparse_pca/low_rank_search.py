"""The best knot of the path in `low_rank`, by branch and bound.

A knot scores loss + charge·df. A path has about p knots and each costs O(p) to reach, so walking it
is quadratic. Instead the range of λ is kept as a table of gaps that are still unexplored. A probe
solves at one λ inside a gap, scores the two knots that end that piece of the path, and leaves a
smaller gap on either side.

The loss only grows with λ, and a variable with the same sign at both ends of a gap all but never
vanishes inside it. So no knot in a gap can score below the loss at its lower end plus the charge
for those variables. About 4√df probes rule out all knots but the best.
"""

from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.flatten_util import ravel_pytree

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


class Choice(NamedTuple):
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


class _Search(NamedTuple):
    """The state of the search.

    Invariant: every knot has either been scored, and is no better than `best`, or lies inside one
    of the first `n_probes + 1` gaps. Gap number `next_gap` has the least bound.

    Each gap, and the best knot, is packed into one row of numbers: XLA compiles a separate kernel
    for every array that a loop updates.
    """

    gaps: Array
    next_gap: Array
    best: Array
    coef: Array
    gradient: Array
    n_probes: Array


def best_knot(
    problem: FactorProblem, charge: Array, max_nonzero: Array, max_probes: Array
) -> Choice:
    """The knot with at most `max_nonzero` non-zeros that minimises loss + charge·df."""
    alpha = problem.alpha

    def score(loss: Array, df: Array) -> Array:
        value = loss + charge * df
        return jnp.where((df <= max_nonzero.astype(df.dtype)) & ~jnp.isnan(value), value, jnp.inf)

    def narrowed(gap: _Gap, n_lasting: Array) -> Array:
        is_open = gap.high > gap.low * (1 + _CLOSED_GAP * noise_level(alpha))
        bound = jnp.where(is_open, score(gap.loss_at_low, n_lasting - _RETURNERS), jnp.inf)
        return _pack(gap._replace(bound=bound))

    def probe(search: _Search) -> _Search:
        gap = as_gap(_row(search.gaps, search.next_gap))
        lam, guess = _middle(gap)
        piece = piece_at(problem, lam, guess)
        lams = piece.knots(problem, lam)
        ends = piece.at(problem, lams)
        df = _count_with_signs(ends.coef, piece.sign)
        # The piece on which β = 0 has no upper knot.
        scores = jnp.where(jnp.isinf(lams), jnp.inf, score(ends.loss, df))
        top, bottom = (_Knot(lams[i], ends.loss[i], df[i], scores[i]) for i in range(2))

        held = as_knot(search.best)
        end = _where(_beats(bottom, top), bottom, top)
        wins, is_top = _beats(end, held), end.lam == top.lam

        def kept(at_ends: Array, old: Array) -> Array:
            return jnp.where(wins, jnp.where(is_top, at_ends[0], at_ends[1]), old)

        shared_below, shared_above = _count_with_signs(_coef_at_ends(problem, gap), piece.sign)
        below = gap._replace(high=bottom.lam, z_at_high=ends.z[1])
        above = gap._replace(low=top.lam, loss_at_low=top.loss, z_at_low=ends.z[0])
        # The part below takes the gap's own row, and the part above takes a fresh one.
        n_probes = search.n_probes + 1
        gaps = _put(
            search.gaps, narrowed(below, jnp.minimum(shared_below, bottom.df)), search.next_gap
        )
        gaps = _put(gaps, narrowed(above, shared_above), n_probes)
        return _Search(
            gaps=gaps,
            next_gap=lax.argmin(jax.vmap(as_gap)(gaps).bound, 0, jnp.int32),
            best=_pack(_where(wins, end, held)),
            coef=kept(ends.coef, search.coef),
            gradient=kept(ends.gradient, search.gradient),
            n_probes=n_probes,
        )

    def could_improve(search: _Search) -> Array:
        return as_gap(_row(search.gaps, search.next_gap)).bound < as_knot(search.best).score

    # At λ = 0 the answer is α itself, and u = 0.
    zero, z = jnp.zeros((), alpha.dtype), jnp.zeros_like(problem.factors[:, 0])
    # As Ω ≤ D⁻¹, β = 0 for every λ above αᵀD⁻¹α. The first probe is at twice that.
    df, emptying = jnp.stack(
        [jnp.sign(alpha), jnp.abs(alpha) * alpha / problem.diagonal]
    ) @ jnp.sign(alpha)
    unpenalised, as_knot = ravel_pytree(_Knot(lam=zero, loss=zero, df=df, score=score(zero, df)))
    ceiling = 2 * _STEP_DOWN * emptying
    whole = _Gap(zero - jnp.inf, low=zero, high=ceiling, loss_at_low=zero, z_at_low=z, z_at_high=z)
    first_row, as_gap = ravel_pytree(whole)
    is_first = jnp.arange(MAX_PROBES + 1, dtype=jnp.int32)[:, None] == 0
    none = jnp.zeros((), jnp.int32)
    start = _Search(
        gaps=jnp.where(is_first, first_row[None], jnp.inf),
        next_gap=none,
        best=unpenalised,
        coef=alpha,
        gradient=jnp.zeros_like(alpha),
        n_probes=none,
    )
    limit = jnp.minimum(max_probes, MAX_PROBES)
    end = lax.while_loop(lambda now: could_improve(now) & (now.n_probes < limit), probe, start)
    knot = as_knot(end.best)
    complete = (~could_improve(end) | (end.n_probes == MAX_PROBES)) & jnp.isfinite(knot.score)
    return Choice(knot.lam, knot.loss, end.coef, end.gradient, complete)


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


def _pack(fields: Any) -> Array:
    return ravel_pytree(fields)[0]


def _row(table: Array, i: Array) -> Array:
    return lax.dynamic_index_in_dim(table, i, keepdims=False, allow_negative_indices=False)


def _put(table: Array, row: Array, i: Array) -> Array:
    return lax.dynamic_update_index_in_dim(table, row, i, 0, allow_negative_indices=False)
