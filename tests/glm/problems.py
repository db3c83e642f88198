"""Seeded and real GLM problems, and the objective and its optimality conditions in NumPy."""

import jax.numpy as jnp
import numpy as np
from scipy.special import expit, logsumexp, softmax

from tests.problems import BASE_X, BASE_Y

X = BASE_X
N, P = X.shape
_rng = np.random.default_rng(1)
_eta = X @ [1.0, -0.7, 0.0, 0.0, 0.4]
OFFSET = np.log(_rng.uniform(0.5, 2, N))
WEIGHTS = np.arange(N) % 4.0
LABELS = (_eta[:, None] * [-1, 0, 1] + _rng.gumbel(size=(N, 3))).argmax(axis=1)
Y = {
    "gaussian": BASE_Y,
    "binomial": 1.0 * (_rng.random(N) < expit(1.5 * _eta)),
    "poisson": 1.0 * _rng.poisson(np.exp(0.6 * _eta + OFFSET)),
    "multinomial": np.eye(3)[LABELS],
}
SEVERAL = np.c_[BASE_Y, _eta + _rng.standard_normal(N), _rng.standard_normal(N)]
GROUPS = np.array([7, -1, 7, 3, -1])


def huber(eta, y):
    size = jnp.abs(y - eta)
    return jnp.where(size < 0.5, size**2 / 2, (size - 0.25) / 2)


def _huber(eta, y):
    return np.where(abs(y - eta) < 0.5, (y - eta) ** 2 / 2, (abs(y - eta) - 0.25) / 2)


# The loss of each row and its slope, for η and y of shape (n, K).
_FORMULAS = {
    "gaussian": (lambda eta, y: (eta - y) ** 2 / 2, lambda eta, y: eta - y),
    "binomial": (lambda eta, y: np.logaddexp(0, eta) - y * eta, lambda eta, y: expit(eta) - y),
    "poisson": (lambda eta, y: np.exp(eta) - y * eta, lambda eta, y: np.exp(eta) - y),
    "multinomial": (
        lambda eta, y: y * (logsumexp(eta, axis=1, keepdims=True) - eta),
        lambda eta, y: softmax(eta, axis=1) - y,
    ),
    huber: (_huber, lambda eta, y: np.clip(eta - y, -0.5, 0.5)),
}


class Objective:
    """What `glm` should minimise, given the same arguments. It shares no code with jaxreg."""

    def __init__(
        self,
        X,
        y,
        *,
        family="gaussian",
        l1_ratio=1.0,
        offset=0.0,
        groups=None,
        lower=-np.inf,
        upper=np.inf,
        penalty_weights=1.0,
        ridge_weights=1.0,
        weights=1.0,
        intercept=True,
        standardize=False,
    ):
        n, p = X.shape
        self.X, self.y = np.asarray(X, float), np.asarray(y, float).reshape(n, -1)
        self.loss, self.slope = _FORMULAS[family]
        self.offset = np.reshape(offset, (n, -1)) if np.ndim(offset) else offset
        self.weights = np.broadcast_to(weights, n) / np.broadcast_to(weights, n).sum(dtype=float)
        centred = self.X - intercept * (self.weights @ self.X)
        self.unit = np.sqrt(self.weights @ centred**2)[:, None] if standardize else np.ones((p, 1))
        labels = np.arange(p) if groups is None else groups
        self.together = labels[:, None] == labels[None]
        self.sizes = self.together.sum(axis=1, keepdims=True)
        self.l1 = l1_ratio * np.reshape(penalty_weights, (-1, 1)) * np.sqrt(self.sizes)
        self.l2, self.has_intercept = (1 - l1_ratio) * np.reshape(ridge_weights, (-1, 1)), intercept
        self.lower, self.upper = np.reshape(lower, (-1, 1)), np.reshape(upper, (-1, 1))

    def __call__(self, coef, intercept, lam):
        coef, eta = self._predict(coef, intercept)
        scaled = coef * self.unit
        penalty = (self.l1 * self._norms(scaled) / self.sizes).sum()
        penalty += (self.l2 * scaled**2).sum() / 2
        return self.weights @ self.loss(eta, self.y).sum(axis=1) + float(lam) * penalty

    def violation(self, coef, intercept, lam):
        """The worst violation of the optimality conditions, or infinity outside the bounds."""
        (coef, eta), lam = self._predict(coef, intercept), float(lam)
        if not ((coef >= self.lower) & (coef <= self.upper)).all():
            return np.inf
        slope, scaled = self.weights[:, None] * self.slope(eta, self.y), coef * self.unit
        norms = self._norms(scaled)
        gradient = self.X.T @ slope / self.unit + lam * self.l2 * scaled
        gradient += lam * self.l1 * scaled / np.where(norms > 0, norms, 1)
        gradient[(coef <= self.lower) & (gradient > 0) | (coef >= self.upper) & (gradient < 0)] = 0
        worst = (self._norms(gradient) - lam * self.l1 * (norms == 0)).max()
        return max(worst, self.has_intercept * abs(slope.sum(axis=0)).max())

    def worst_violation(self, path):
        fits = zip(*map(np.asarray, (path.coef, path.intercept, path.lam)), strict=True)
        return np.max([self.violation(*fit) for fit in fits])

    def _predict(self, coef, intercept):
        coef = np.asarray(coef, float).reshape(self.X.shape[1], -1)
        return coef, self.X @ coef + np.asarray(intercept, float) + self.offset

    def _norms(self, array):
        return np.sqrt(self.together @ (array**2).sum(axis=1, keepdims=True))


def doctor_visits():
    """The RAND Health Insurance Experiment's counts of visits, as shipped with statsmodels."""
    from statsmodels.datasets import randhie

    data = randhie.load_pandas()
    return data.exog.to_numpy(float), data.endog.to_numpy(float)


def colon():
    from tests.reference import table

    frame = table("colon.csv.gz")
    tumour = frame.pop("tumour").to_numpy(float)
    return np.log10(frame.T.drop_duplicates().T), tumour
