"""Cox's proportional hazards model for right-censored times, with Breslow's rule for ties.

The rows are ranked from the latest time to the earliest. The risk set of a row is then that row and
all before it, so each sum over risk sets is a running sum.

The partial likelihood is that of drawing each event from its risk set, with chances in proportion
to the risks w·exp η. A draw can be made by walking back through the ranks, and stopping at each row
with a chance equal to its share of the risk that is left. So the loss is also a sum of binomial
ones, one for each row. That gives its curvature and its duality gap with no cancellation.

Sources: Cox (1972); Breslow (1974); Simon, Friedman, Hastie and Tibshirani (2011); Verweij and van
Houwelingen (1993) for cross-validation.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxreg._core.linalg import nonzero_or_one
from jaxreg._core.results import result
from jaxreg._core.validity import Rule
from jaxreg._families.curvature import Curvature
from jaxreg._families.family import Family
from jaxreg._families.running import running_max, sum_before

# A deleted row does not set the unit of risk. Its own risk is capped, since 0·∞ is NaN.
_LARGEST_EXPONENT = 30


@result
class Ranking:
    """The rows from the latest time to the earliest. Among equal times the events come last.

    Attributes:
        rows: The row that has each rank.
        ranks: The rank of each row.
        last_tied: For each rank, the last one with the same time, whose risk set they share.
    """

    rows: Array
    ranks: Array
    last_tied: Array

    def by_rank(self, by_row: Array) -> Array:
        """Put an array in order of rank."""
        return _gather(by_row, self.rows)

    def by_row(self, by_rank: Array) -> Array:
        """Put it back in the order of the data."""
        return _gather(by_rank, self.ranks)

    def at_last_tied(self, by_rank: Array) -> Array:
        """Give each rank the value that belongs to its whole risk set."""
        return _gather(by_rank, self.last_tied)


@result
class Survival:
    """Times and events. The arrays of floats but `y` have shape (n, 1, 1).

    Attributes:
        y: Each row's time, and whether that is of an event; shape (n, 2).
        weights: Each row's weight.
        ranked_weights: The same by rank, as are the rest.
        events: The weight of an event, and 0 for a censored time.
        tied_before: The sum of the `events` before it that have the same time.
        deaths: The sum of all the `events` at a time, held by the last rank with that time.
    """

    y: Array
    weights: Array
    ranking: Ranking
    ranked_weights: Array
    events: Array
    tied_before: Array
    deaths: Array


class Risks(NamedTuple):
    """The risks w·exp η by rank. Each rank has a unit of its own, near the largest risk so far.

    So no sum overflows or vanishes, however wide the range of η.

    Attributes:
        log_unit: The log of that unit.
        decay: Each unit over the next, with a 1 at both ends; n + 1 rows.
        own: The rank's own risk.
        before: The sum of the risks before it.
        at_risk: The two together, or 1 where that is 0.
    """

    log_unit: Array
    decay: Array
    own: Array
    before: Array
    at_risk: Array

    def mean_before(self, values: Array) -> Array:
        """The mean of the values before each rank, weighted by their risks."""
        return sum_before(self.own * values, self.decay[1:]) / nonzero_or_one(self.before)

    def sum_after(self, per_unit_risk: Array) -> Array:
        """The sum over later ranks of something that, like a hazard, is divided by a risk."""
        return sum_before(per_unit_risk, self.decay[:-1], reverse=True)


@result
class AcrossRiskSets(Curvature):
    """Each event adds the variance of a move over its risk set. `diagonal` is an upper bound.

    As in Welford's (1962) method, such a variance is a weighted sum of squares: of each rank's
    deviation from the mean before it. Over all events, its weight is `rate` times `risks.before`.
    """

    ranking: Ranking
    risks: Risks
    rate: Array

    def times(self, move: Array) -> Array:
        move, risks = self.ranking.by_rank(move), self.risks
        pull = self.rate * (move - risks.mean_before(move))
        return self.ranking.by_row(risks.before * pull - risks.own * risks.sum_after(pull))


def _is_time_and_event(y: Any) -> Any:
    time, event = y[:, 0], y[:, 1]
    holds = [(time >= 0) & (time < np.inf), (event == 0) | (event == 1)]
    return y.__array_namespace__().stack(holds, axis=1)


@result
class Cox(Family):
    """Minus the log partial likelihood. y holds a time, then 1 for an event or 0 if censored."""

    name = "cox"
    rule = Rule(
        _is_time_and_event,
        "finite, with a non-negative time and then 1 for an event or 0 if it is censored",
    )
    has_intercept = False
    support_per_row = 1.25  # Eight penalties near the end of a path use more columns than one can.

    def has_response_axis(self, y: Array, n: int) -> bool:
        if y.shape != (n, 2):
            raise ValueError(
                f"y must have shape ({n}, 2) for the Cox family, not {y.shape}: a time, and then 1 "
                "for an event or 0 if it is censored. Late entry and strata are not supported"
            )
        return False

    def outcomes(self, y: Any) -> Any:
        return y[:, 1:] > 0

    def why_absent(self, outcome: int) -> str:
        return "y has no events: its second column is 0 in every row of positive weight"

    def strata(self, y: Any) -> Any:
        return (y[:, 1] > 0).astype(np.int32)

    def informative_weights(self, y: Array, weights: Array) -> Array:
        """A row that is censored before the first event is in no risk set."""
        is_event = (y[:, 1] > 0) & (weights > 0)
        first_event = y[:, 0].min(initial=jnp.inf, where=is_event)
        return jnp.where(y[:, 0] >= first_event, weights, 0)

    def response(self, y: Array, weights: Array) -> Survival:
        events = weights * y[:, 1]
        ranking = _rank(lax.stop_gradient(y[:, 0]), events > 0)
        is_last = (ranking.last_tied == jnp.arange(len(y), dtype=jnp.int32))[:, None, None]
        events, weights = ranking.by_rank(events[:, None, None]), weights[:, None, None]
        tied_before = sum_before(events, (~is_last).astype(events.dtype))
        return Survival(
            y=y,
            weights=weights,
            ranking=ranking,
            ranked_weights=ranking.by_rank(weights),
            events=events,
            tied_before=tied_before,
            deaths=jnp.where(is_last, tied_before + events, 0),
        )

    def first_intercept(self, response: Survival, offset: Array | None) -> Array:
        return jnp.zeros_like(response.weights[:1])

    def mean(self, eta: Any) -> Any:
        """The relative hazard."""
        return eta.__array_namespace__().exp(eta)

    def loss(self, eta: Array, response: Survival) -> Array:
        return _log_ratios(eta, response, 1.0)

    def half_deviance(self, eta: Array, response: Survival) -> Array:
        """At best, the events at a time hold all of its risk, in proportion to their weights."""
        return _log_ratios(eta, response, nonzero_or_one(response.deaths))

    def held_out_half_deviance(self, eta: Array, response: Survival, rows: Array) -> Array:
        """What these rows add to that of the others. A fold alone has too few in its risk sets."""
        others = self.response(response.y, jnp.where(rows, 0, response.weights).ravel())
        return self.half_deviance(eta, response) - self.half_deviance(eta, others)

    def slope(self, eta: Array, response: Survival) -> Array:
        # Expected events less observed ones. A row that holds nearly all the risk at its own event
        # has nearly 1 of each, so that difference is taken from the risk of the others.
        risks, events, deaths = _risks(eta, response), response.events, response.deaths
        at_own_rank = (risks.own * (deaths - events) - risks.before * events) / risks.at_risk
        return response.ranking.by_row(at_own_rank + risks.own * _hazard_after(risks, response))

    def curvature(self, eta: Array, response: Survival) -> AcrossRiskSets:
        risks = _risks(eta, response)
        own_hazard, after = response.deaths / risks.at_risk, _hazard_after(risks, response)
        diagonal = risks.own * (after + own_hazard * (risks.before / risks.at_risk))
        return AcrossRiskSets(
            diagonal=response.ranking.by_row(diagonal),
            ranking=response.ranking,
            risks=risks,
            rate=risks.own / risks.at_risk * (own_hazard + after),
        )

    def scores(self, eta: Array, columns: Array, response: Survival) -> Array:
        """The score residuals of Lin and Wei (1989), which count a row's part in each risk set."""
        ranking, risks = response.ranking, _risks(eta, response)
        x, hazard = ranking.by_rank(columns), response.deaths / risks.at_risk
        mean = (risks.before * risks.mean_before(x) + risks.own * x) / risks.at_risk
        observed = response.events * (x - ranking.at_last_tied(mean))
        after = risks.sum_after(hazard) * x - risks.sum_after(hazard * mean)
        return ranking.by_row(observed - risks.own * (hazard * (x - mean) + after))

    def rises(self, eta: Array, move: Array, slack: Array, response: Survival) -> Array:
        """An event's loss rises if some row at risk with it moves up more.

        A move that parts no event from its risk set changes nothing. It counts as rising, since it
        does not show that the loss falls for ever.
        """
        ranking, is_event = response.ranking, response.events > 0
        least, most = ranking.by_rank(move - slack), ranking.by_rank(move + slack)

        def largest_at_risk(values: Array) -> Array:
            kept = jnp.where(response.ranked_weights > 0, values, -jnp.inf)
            return ranking.at_last_tied(running_max(kept))

        falls = (is_event & (least > -largest_at_risk(-most))).any(axis=0, keepdims=True)
        return ranking.by_row(is_event & (most < largest_at_risk(least)) | ~falls)

    def shrinkage_cost(self, eta: Array, fraction: Array, response: Survival) -> Array:
        """A binomial divergence at each rank: at most 2δ·log(1 + δ/variance) for a shift δ."""
        risks, events, tied = _risks(eta, response), response.events, response.tied_before
        expected = response.deaths + risks.at_risk * _hazard_after(risks, response)
        draws = (1 - fraction) * expected + fraction * (tied + events)
        residual = (risks.own * tied - risks.before * events) / risks.at_risk
        # The chances of stopping and of going on are kept as logs, since either may underflow.
        log_unit, log_risk = risks.log_unit, jnp.log(risks.at_risk)
        log_own = jnp.log(response.ranked_weights) + (response.ranking.by_rank(eta) - log_unit)
        log_before = jnp.roll(log_risk, 1, axis=0) + (jnp.roll(log_unit, 1, axis=0) - log_unit)
        log_variance = log_own + log_before - 2 * log_risk
        shift = jnp.abs(fraction * residual)
        cost = 2 * shift * jax.nn.softplus(jnp.log(shift / draws) - log_variance)
        return jnp.where(shift > 0, cost, 0)


def _rank(time: Array, is_event: Array) -> Ranking:
    places = jnp.arange(len(time), dtype=jnp.int32)
    earliness, _, rows = lax.sort((-time, is_event, places), num_keys=2)
    is_last = jnp.append(earliness[:-1] != earliness[1:], True)
    last_tied = -running_max(jnp.where(is_last, -places, -len(time))[::-1])[::-1]
    return Ranking(rows=rows, ranks=places.at[rows].set(places), last_tied=last_tied)


def _risks(eta: Array, response: Survival) -> Risks:
    eta, weights = response.ranking.by_rank(eta), response.ranked_weights
    first_kept = eta[lax.argmax(weights.ravel() > 0, 0, jnp.int32)][None]
    # As whole numbers the logs seldom change, so that nearly every decay is exactly 1.
    log_unit = running_max(jnp.floor(lax.stop_gradient(jnp.where(weights > 0, eta, first_kept))))
    decay = jnp.exp(jnp.pad(log_unit[:-1] - log_unit[1:], ((1, 1), (0, 0), (0, 0))))
    own = weights * jnp.exp(jnp.minimum(eta - log_unit, _LARGEST_EXPONENT))
    before = sum_before(own, decay[1:])
    return Risks(log_unit, decay, own, before, nonzero_or_one(before + own))


def _hazard_after(risks: Risks, response: Survival) -> Array:
    """Breslow's cumulative baseline hazard from the later ranks, which are the earlier times."""
    return risks.sum_after(response.deaths / risks.at_risk)


def _log_ratios(eta: Array, response: Survival, divisor: Array | float) -> Array:
    """For each event, w·log(the risk of its risk set, over `divisor` and over its own exp η)."""
    ranking, risks = response.ranking, _risks(eta, response)
    above = ranking.at_last_tied(risks.log_unit) - ranking.by_rank(eta)
    log_ratio = ranking.at_last_tied(jnp.log(risks.at_risk / divisor)) + above
    return ranking.by_row(response.events * log_ratio)


def _gather(array: Array, ids: Array) -> Array:
    return jnp.asarray(array).at[ids].get(mode="promise_in_bounds", wrap_negative_indices=False)
