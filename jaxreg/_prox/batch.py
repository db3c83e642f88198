"""Solve one batch of penalties: proximal Newton, a certificate, and exact steps where needed."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.loops import unless
from jaxreg._prox.active_set import active_set
from jaxreg._prox.certificate import Verdict, certify, certify_exactly
from jaxreg._prox.doubt import is_in_doubt
from jaxreg._prox.lanes import lane_any
from jaxreg._prox.null_scale import NullScale, null_scale
from jaxreg._prox.rounds import PenaltyBatch, Workspace, proximal_newton


class Fits(NamedTuple):
    """The answers at some penalties. The last axis of each array is over them.

    Attributes:
        coef: Shape (p, K, penalties).
        n_iter: The Newton steps that the whole batch took.
        has_no_minimum: Whether the objective falls for ever.
        is_convex: Whether no negative curvature was seen.
    """

    coef: Array
    verdict: Verdict
    n_iter: Array
    has_no_minimum: Array
    is_convex: Array


def solve_batch(
    batch: PenaltyBatch,
    guess: Array,
    previous: Fits,
    scale: NullScale,
    workspace: Workspace,
    fallback: bool,
) -> tuple[Fits, NullScale, Workspace]:
    """Solve from `guess`, given the answer at the `previous`, larger penalty.

    Without the `fallback` of exact steps, a lane that would need them gets an infinite error.
    """
    problem, penalty = batch.problem, batch.penalty
    rounds = proximal_newton(batch, guess, scale, workspace)
    verdict = certify(problem, penalty, rounds.scale, rounds.point)
    lanes = jnp.ones(verdict.error.shape, bool)
    fits = Fits(
        coef=rounds.point.coef,
        verdict=verdict,
        n_iter=jnp.broadcast_to(rounds.n_steps, lanes.shape),
        has_no_minimum=~lanes,
        is_convex=lanes
        & rounds.is_convex
        & problem.family.is_convex_at(rounds.point.eta, problem.response),
    )
    # Inference on a fit with no penalty wants all its digits.
    needs_steps = (verdict.violation > batch.tol) | is_in_doubt(batch, rounds)
    needs_steps |= ~lane_any(~penalty.is_unpenalised()) & ~batch.is_null
    is_open = (needs_steps | (verdict.error > batch.tol)) & fits.is_convex
    if fallback:
        first = _Finish(fits, rounds.scale, is_open, needs_steps & is_open)
        end = unless(~is_open.any(), lambda: _finish(batch, first, previous), first)
        return end.fits, end.scale, rounds.workspace
    error = jnp.where(is_open, jnp.inf, verdict.error)
    return fits._replace(verdict=verdict._replace(error=error)), rounds.scale, rounds.workspace


class _Finish(NamedTuple):
    """The fits, which lanes are still uncertified, and which get exact steps on the next pass."""

    fits: Fits
    scale: NullScale
    is_open: Array
    needs_steps: Array


def _finish(batch: PenaltyBatch, first: _Finish, previous: Fits) -> _Finish:
    """Certify the open lanes exactly. Each gets exact steps once, first or when that has failed."""
    problem, penalty = batch.problem, batch.penalty

    def objective(fits: Fits) -> Array:
        return fits.verdict.half_deviance + penalty.value(fits.coef)

    def one_pass(now: _Finish) -> _Finish:
        old = now.fits
        # Every step descends, but the guess that they began from may have been a bad one.
        is_lost = now.needs_steps & ~(objective(old) <= objective(previous)) & ~batch.is_null
        start = jnp.where(is_lost, previous.coef, old.coef)
        found = active_set(batch, now.scale, start, now.needs_steps, old.n_iter[0, 0, 0])
        point = problem.at(found.coef)
        scale = lax.cond(batch.is_null, lambda: null_scale(problem, point), lambda: now.scale)
        verdict = certify_exactly(problem, penalty, scale, point, now.needs_steps, batch.tol)
        fits = Fits(
            coef=found.coef,
            verdict=jax.tree.map(lambda a, b: jnp.where(now.is_open, a, b), verdict, old.verdict),
            n_iter=jnp.broadcast_to(found.n_steps, old.n_iter.shape),
            has_no_minimum=old.has_no_minimum | found.has_no_minimum,
            is_convex=old.is_convex & problem.family.is_convex_at(point.eta, problem.response),
        )
        again = now.is_open & ~now.needs_steps & ((verdict.error > batch.tol) | verdict.is_flat)
        return _Finish(fits, scale, again, again)

    return lax.while_loop(lambda now: now.is_open.any(), one_pass, first)
