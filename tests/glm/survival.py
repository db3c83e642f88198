"""Seeded survival problems, and the Cox model in NumPy with each risk set written out."""

import numpy as np
from scipy.special import logsumexp, softmax, xlogy

from tests.glm.problems import Objective, X


def survival_times(eta, rng, censored=0.3, n_times=None):
    """Exponential times with this log hazard, censored at random, and perhaps in a few bins."""
    time = rng.exponential(np.exp(-eta))
    end = np.quantile(time, 1 - censored) * rng.uniform(0.5, 1.5, len(eta)) if censored else np.inf
    time, event = np.minimum(time, end), time <= end
    if n_times:
        time = np.searchsorted(np.quantile(time, np.linspace(0, 1, n_times)), time)
    return np.c_[time, event].astype(float)


_ETA = X @ [1.0, -0.7, 0.0, 0.0, 0.4]
DISTINCT = survival_times(_ETA, np.random.default_rng(2))
TIED = survival_times(_ETA, np.random.default_rng(2), n_times=9)
WEIGHTS = np.random.default_rng(3).uniform(0.2, 3, len(X))


class CoxObjective(Objective):
    """What `glm` should minimise for the Cox family."""

    def __init__(self, X, y, *, weights=1.0, **options):
        super().__init__(X, y, weights=weights, **options)
        self.given_weights = w = np.broadcast_to(weights, len(y)).astype(float)
        time, self.is_event = self.y[:, 0], (self.y[:, 1] > 0) & (w > 0)
        at_risk = (time[None] >= time[self.is_event, None]) & (w > 0)[None]
        log_weights = np.where(at_risk, np.log(np.where(w > 0, w, 1))[None], -np.inf)

        def loss(eta, _):
            terms = np.zeros_like(eta)
            terms[self.is_event] = logsumexp(log_weights + eta.T, axis=1, keepdims=True)
            return terms - self.is_event[:, None] * eta

        def slope(eta, _):
            expected = w[self.is_event] @ softmax(log_weights + eta.T, axis=1)
            return (expected / np.where(w > 0, w, 1) - self.is_event)[:, None]

        self.loss, self.slope = loss, slope

    def least_loss(self):
        """That of the saturated model."""
        _, times = np.unique(self.y[:, 0], return_inverse=True)
        deaths = np.bincount(times, self.given_weights * self.is_event)
        return xlogy(deaths, deaths).sum() / self.given_weights.sum()
