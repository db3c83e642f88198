"""In float32, OK means an objective near the optimum that float64 finds for the same numbers.

JAXREG_PROBLEMS sets the number of problems; `pytest -s` shows the counts.
"""

import functools
import os
import sys

import jax
import numpy as np
import pytest
from scipy import linalg, optimize

import jaxreg
from jaxreg._least_squares import svd as design_svd

N_PROBLEMS = int(os.environ.get("JAXREG_PROBLEMS", "1600"))
SHAPES = [(40, 6), (12, 25)]
NAMES = ["ols", "ridge", "ridge_constrained", "pcr"]
QUIRKS = ["low rank", "powers", "twins", "whole", "constant", "tied", "offsets", "units", "quiet"]


def draw(seed, n, p):
    """X, y and weights in float32. Every fourth problem is ordinary, and the rest have quirks."""
    rng = np.random.default_rng([seed, n, p])
    quirks = set(rng.choice(QUIRKS, rng.integers(1, 4))) if seed % 4 else set()
    X = rng.standard_normal((n, p))
    if "low rank" in quirks:
        rank = rng.integers(1, 5)
        X = X[:, :rank] @ rng.standard_normal((rank, p)) + 10.0 ** rng.uniform(-9, -1) * X
    if "tied" in quirks:
        U, d, Vt = np.linalg.svd(X - X.mean(0), full_matrices=False)
        X = U * np.where(d > 1e-9 * d[0], 1 + 10.0 ** rng.uniform(-8, -2) * d, 0) @ Vt
    if "powers" in quirks:
        X[:, :6] = rng.uniform(0, 10, (n, 1)) ** np.arange(1, 7)
    noise = 10.0 ** rng.uniform(-8, -1) if "quiet" in quirks else 1
    y = X[:, 0] - X[:, 2] + noise * rng.standard_normal(n)
    if "whole" in quirks:
        X, y = np.round(X), np.round(y)
    if "twins" in quirks:
        X[:, 1] = X[:, 0] + rng.choice([0, 10.0 ** rng.uniform(-8, -2)]) * X[:, 1]
    if "constant" in quirks:
        X[:, -1] = 0.1
    if "offsets" in quirks:
        X, y = X + 10.0 ** rng.uniform(0, 5, p), y + 10.0 ** rng.uniform(0, 5)
    if "units" in quirks:
        X, y = X * 10.0 ** rng.uniform(-3, 3, p), y * 10.0 ** rng.uniform(-8, 8)
    if not quirks:
        X = (X + rng.uniform(-5, 5, p)) * 10.0 ** rng.uniform(0, 3, p)
    weights = rng.integers(0, 3, n) + (np.arange(n) < 3) if seed % 3 == 0 else np.ones(n)
    return *(np.float32(a) for a in (X, y, weights)), rng


class Truth:
    """One problem in float64, with its setting and its least objective."""

    def __init__(self, name, seed, n, p):
        *self.given, rng = draw(seed, n, p)
        self.X, self.y, self.weights = (a.astype(float) for a in self.given)
        X, y = (self.centred(a) for a in (self.X, self.y[:, None]))
        order = np.argsort(-np.abs(X).max(axis=0))
        U, d, Vt = linalg.svd(X[:, order], full_matrices=False, lapack_driver="gesvd")
        real = d > 1e-13 * np.abs(Vt) @ np.linalg.norm(X[:, order], axis=0) + 1e-18 * d[0]
        d, along = d[real], (y[:, 0] @ U)[real]
        self.null, unexplained = (y**2).sum(), ((y[:, 0] - U[:, real] @ along) ** 2).sum()
        typical = np.median((X**2).sum(axis=0))
        self.lam = float(np.float32(typical * 10.0 ** rng.uniform(-14, 1) * (seed % 5 > 0)))

        def squared_length(lam):
            return ((d * along / (d**2 + lam)) ** 2).sum()

        self.setting, self.best = self.lam, unexplained
        if name == "ridge":
            self.best += (along**2 * self.lam / (d**2 + self.lam)).sum()
        elif name == "pcr":
            self.setting = rng.integers(1, min(n, p) + 1)
            self.best += (along[self.setting :] ** 2).sum()
        elif name == "ridge_constrained":
            self.setting = float(np.float32(squared_length(self.lam) * rng.choice([0.5, 1, 2])))
            if squared_length(0) > self.setting:
                log = optimize.brentq(lambda t: squared_length(np.exp(t)) - self.setting, -200, 200)
                self.best += ((along * np.exp(log) / (d**2 + np.exp(log))) ** 2).sum()
        self.lam *= name == "ridge"

    def centred(self, columns):
        columns = columns - columns[0]
        columns = columns - np.average(columns, axis=0, weights=self.weights)
        return np.sqrt(self.weights)[:, None] * columns

    def is_met_by(self, coef, intercept):
        coef = coef.astype(float)
        residual = self.y - float(intercept) - self.X @ coef
        value = self.weights @ residual**2 + self.lam * coef @ coef
        return abs(value - self.best) <= max(1e-3 * self.best, 1e-6 * self.null)


@functools.cache
def batched(name):
    def fit(X, y, weights, setting):
        return getattr(jaxreg, name)(X, y, *[setting] * (name != "ols"), weights=weights)

    return jax.jit(lambda *problems: jax.lax.map(lambda problem: fit(*problem), problems))


def run(name, shape, count, fit_all=None):
    """For each seed, the status and whether the objective is as good as OK promises."""
    truths = [Truth(name, seed, *shape) for seed in range(count)]
    data = map(np.stack, zip(*(truth.given for truth in truths), strict=True))
    settings = np.array([t.setting for t in truths], np.int32 if name == "pcr" else np.float32)
    with jax.enable_x64(False):
        fits = jax.device_get((fit_all or batched(name))(*data, settings))
    right = list(map(Truth.is_met_by, truths, fits.coef, fits.intercept))
    return fits.info.status, np.array(right)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("shape", [SHAPES[0], pytest.param(SHAPES[1], marks=pytest.mark.slow)])
def test_ok_means_right_and_ordinary_problems_are_ok(name, shape):
    status, right = run(name, shape, N_PROBLEMS // (len(NAMES) * len(SHAPES)))
    print(f"\n{name} {shape}: {len(status)} problems, {np.count_nonzero(status)} not OK")
    assert np.flatnonzero((status == jaxreg.Status.OK) & ~right).tolist() == []
    assert not right.all(), "no problem was hard enough to test the certificate"
    deficient = name == "ols" and shape[0] < shape[1]
    assert (status[::4] == (jaxreg.Status.RANK_DEFICIENT if deficient else jaxreg.Status.OK)).all()


def jacobi_svd(matrix):
    """Hestenes's rotations in float32, stopped as CUDA's are: relative to the whole matrix."""
    Q, A = np.linalg.qr(matrix)
    V, limit = np.eye(len(A), dtype=A.dtype), np.finfo(A.dtype).eps * np.linalg.norm(A)
    for _ in range(15):
        for i, j in zip(*np.triu_indices(len(A), 1), strict=True):
            (a, c), (_, b) = np.float64(A[:, [i, j]].T) @ A[:, [i, j]]
            if abs(c) > limit * max(a, b) ** 0.5:
                angle = np.arctan(2 * c / (a - b)) / 2 if a != b else np.pi / 4
                turn = np.float32([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
                A[:, [i, j]], V[:, [i, j]] = A[:, [i, j]] @ turn, V[:, [i, j]] @ turn
    d = np.linalg.norm(A, axis=0)
    order = np.argsort(-d)
    return (Q @ (A / np.where(d > 0, d, 1)))[:, order], d[order], V.T[order]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ridge", "pcr"])
def test_ok_means_right_with_an_svd_that_ignores_the_sizes_of_columns(name, monkeypatch):
    calls = []

    def on_host(matrix):
        calls.append(matrix.shape)
        return jacobi_svd(np.array(matrix))

    def svd(matrix, graded=False):
        shapes = jax.eval_shape(
            functools.partial(jax.numpy.linalg.svd, full_matrices=False), matrix
        )
        return jax.pure_callback(on_host, tuple(shapes), matrix)

    # The compiled core is taken out of its jit, so that no cached program hides the change.
    module = sys.modules[f"jaxreg._least_squares.{name}"]
    monkeypatch.setattr(module, f"_{name}", getattr(module, f"_{name}").__wrapped__)
    monkeypatch.setattr(design_svd, "svd", svd)
    status, right = run(name, SHAPES[0], 200, batched.__wrapped__(name))
    assert len(calls) > 100
    assert np.flatnonzero((status == jaxreg.Status.OK) & ~right).tolist() == []
    assert (status[::4] == jaxreg.Status.OK).all()
