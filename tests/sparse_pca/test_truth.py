"""In float32, OK must mean right: seeded degenerate problems, judged against float64.

JAXREG_PROBLEMS sets the number of problems; `pytest -s` shows the counts.
"""

import collections
import functools
import os
import sys
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import pytest

import jaxreg
from tests.sparse_pca import spiked

TALL, WIDE, K = (30, 8), (12, 16), 3
ORDINARY = ("spiked", "noise", "graded", "offset")
KINDS = (*ORDINARY, "steep", "collinear", "copies", "low rank", "tied", "constant", "heavy")
N_PROBLEMS = int(os.environ.get("JAXREG_PROBLEMS", "220"))


def draw(seed, shape):
    """A kind of table, one of them in float32, and a penalty from 1e-4 to 1 mean variances."""
    rng, (n, p) = np.random.default_rng([seed, *shape]), shape
    kind, X = KINDS[seed % len(KINDS)], rng.standard_normal(shape)
    if kind != "noise":
        X[:, :3] += 2 * rng.standard_normal((n, 1))
        X[:, 3:6] += 1.5 * rng.standard_normal((n, 1))
    if kind in ("graded", "steep"):
        X *= rng.permutation(np.geomspace(1, 1e3 if kind == "graded" else 1e7, p))
    elif kind == "offset":
        X = (X + 100) * 10 ** rng.uniform(-6, 6)
    elif kind == "collinear":
        X = X.cumsum(axis=1).cumsum(axis=1)
    elif kind == "copies":
        X[:, -2:] = X[:, [0, 3]] + 10 ** rng.uniform(-8, -1) * X[:, -2:]
    elif kind == "low rank":
        X = X[:, :K] @ rng.standard_normal((K, p)) + 10 ** rng.uniform(-5, -1) * X
    elif kind == "tied":
        left, values, right = np.linalg.svd(X - X.mean(0), full_matrices=False)
        j = rng.integers(K)
        values[j + 1] = values[j] * (1 - 10 ** rng.uniform(-8, -2))
        X = left * values @ right
    elif kind == "constant":
        X[:, rng.integers(p)] = 0.1
    elif kind == "heavy":
        X *= rng.standard_cauchy((n, 1))
    X = np.float32(X)
    return kind, X, np.float32(10 ** rng.uniform(-4, 0) * np.float64(X).var(0).mean())


@functools.cache
def compiled(estimator, k):
    return jax.jit(lambda X, *lam: estimator(X, k, *lam))


def run(estimator, k, *arrays, dtype=np.float32):
    return jax.device_get(compiled(estimator, k)(*(dtype(array) for array in arrays)))


def certified(fit):
    return fit.info.status in (jaxreg.Status.OK, jaxreg.Status.EMPTY_COMPONENT)


def covariance(X):
    return np.cov(np.float64(X).T, bias=True)


# Each judge gives a certified answer's error over what is allowed, and None for any other answer.


def judge_stationary(X, lam):
    """The largest angle from float64's loadings, over 2°."""
    fit = run(jaxreg.spca, K, X, lam)
    if not certified(fit):
        return None
    exact = run(jaxreg.spca, K, X, lam, dtype=np.float64).loadings
    chords = np.minimum(*(np.linalg.norm(fit.loadings + s * exact, axis=0) for s in (1, -1)))
    return chords.max() / (2 * np.sin(np.radians(1)))


def pca_of_moments(X, k):
    return jaxreg.pca(jaxreg.moments(X), k)


def judge_pca(X, _, estimator):
    """Each component's true and reported variance, against the eigenvalue."""
    k = min(X.shape) - 1
    fit = run(estimator, k, X)
    if not certified(fit):
        return None
    centred = np.float64(X) - np.float64(X).mean(0)
    exact = np.linalg.svd(centred, compute_uv=False)[:k] ** 2 / len(X)
    # A covariance matrix has a numerical rank, past which variances are reported as 0.
    hidden = exact < 5 * np.finfo(np.float32).eps * X.shape[1] ** 0.5 * exact[0]
    reported = np.where(
        hidden & (fit.variance == 0) & (estimator is pca_of_moments), exact, fit.variance
    )
    errors = np.maximum(abs((centred @ fit.loadings).var(0) - exact), abs(reported - exact))
    return (errors / (1e-3 * exact + 1e-6 * centred.var(0).sum())).max()


def excess(kernel, alpha, beta, lam, adaptive):
    """How far β is above the least value of the B-step's objective, over what is allowed."""
    weights = 1 / np.maximum(np.abs(alpha), 1e-14) if adaptive else np.ones_like(alpha)

    def objective(coef):
        return (alpha - coef) @ kernel @ (alpha - coef) + lam * weights @ np.abs(coef)

    least = objective(spiked.b_step(kernel, alpha, lam * weights))
    return (objective(beta) - least) / (1e-3 * least + 1e-6 * objective(0 * beta) + 1e-300)


def judge_b_step(X, lam, estimator, k=K, given=False):
    """The last B-step's objective; if λ was selected, also its score against the best knot's."""
    n, p = X.shape
    is_gas, adaptive = estimator is jaxreg.gas_pca, estimator is not jaxreg.spca
    k = min(n - 1, p) - 1 if k is None else k
    fit = run(estimator, k, X, *[lam] * given)
    if not certified(fit):
        return None
    kernels, charge = [covariance(X)] * k, np.log(n) / n * np.float64(X).var(0).mean()
    if is_gas:
        kernels, charge = spiked.factor_kernels(X, k), np.log(n * p) / n
    errors = []
    for kernel, alpha, beta, l1 in zip(
        kernels, *map(np.float64, (fit.A.T, fit.B.T, fit.lam)), strict=True
    ):
        errors.append(excess(kernel, alpha, beta, l1, adaptive))
        if not given:
            _, least = spiked.best_knot(kernel / charge, alpha, 1, adaptive)
            score = (alpha - beta) @ kernel @ (alpha - beta) / charge + np.count_nonzero(beta)
            allowed = 1e-3 * least + 1e-6 * max(alpha @ kernel @ alpha / charge, 1)
            errors.append((score - least) / allowed)
    return np.max(errors)


JUDGES = {
    "spca at lam": judge_stationary,
    "pca": functools.partial(judge_pca, estimator=jaxreg.pca),
    "pca of moments": functools.partial(judge_pca, estimator=pca_of_moments),
    "spca": functools.partial(judge_b_step, estimator=jaxreg.spca),
    "sas_pca": functools.partial(judge_b_step, estimator=jaxreg.sas_pca),
    "sas_pca at lam": functools.partial(judge_b_step, estimator=jaxreg.sas_pca, given=True),
    "gas_pca": functools.partial(judge_b_step, estimator=jaxreg.gas_pca),
    "gas_pca at the rank": functools.partial(judge_b_step, estimator=jaxreg.gas_pca, k=None),
}


def verdicts(name, shape, seeds):
    """The seeds that are wrong though certified, and the kinds and seeds that are not certified."""
    wrong, uncertified = {}, collections.defaultdict(list)
    for seed in seeds:
        kind, X, lam = draw(seed, shape)
        error = JUDGES[name](X, lam)
        if error is None:
            uncertified[kind].append(seed)
        elif not error <= 1:
            wrong[seed] = f"{kind}: {error:.2g}"
    return wrong, uncertified


QUICK = [("spca at lam", TALL), ("gas_pca at the rank", TALL), ("pca", WIDE)]
THOROUGH = [(name, WIDE) for name in JUDGES if name != "pca"]


# Among copies of a column LARS drops one or stops early. Its knots are still real rivals.
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("name", "shape"), QUICK + [pytest.param(*case, marks=pytest.mark.slow) for case in THOROUGH]
)
def test_certified_answers_are_right_and_ordinary_tables_are_certified(name, shape):
    count = N_PROBLEMS // len(QUICK + THOROUGH)
    wrong, uncertified = verdicts(name, shape, range(count))
    print(f"\n{name} {shape}: {count} problems, {sum(map(len, uncertified.values()))} not OK")
    assert not wrong
    for seed in (seed for kind in ORDINARY for seed in uncertified[kind]):
        _, X, lam = draw(seed, shape)
        assert name == "spca at lam"
        assert lam < 1e-3 * X.var(0).mean(), "only a tiny penalty is too much for float32"


def hard_cases(name):
    stored = np.load(Path(__file__).with_name("hard_cases.npz"))
    return list(zip(stored[f"{name}_X"], stored[f"{name}_lam"], strict=True))


def test_a_short_step_is_not_taken_for_the_end():
    """These cross a plateau or a saddle, have near copies, or start from a near tie."""
    errors = [judge_stationary(X, lam) for X, lam in hard_cases("short_steps")]
    assert all(error is None or error <= 1 for error in errors)


@pytest.mark.slow
@pytest.mark.parametrize(("case", "doubt"), [(1, "collinear"), (4, "saddle"), (5, "eigenvalues")])
def test_the_warning_names_the_one_doubt_that_holds(case, doubt):
    X, lam = hard_cases("short_steps")[case]
    with pytest.warns(jaxreg.ConvergenceWarning, match=doubt) as said:
        jaxreg.spca(X, K, lam)
    assert sum(word in str(said[0].message) for word in ("collinear", "saddle", "eigenvalues")) == 1


@pytest.mark.slow
def test_zeros_beyond_the_rank_do_not_pin_a_plateau():
    error = judge_stationary(*hard_cases("plateau")[0])
    assert error is None or error <= 1


@pytest.mark.slow
@pytest.mark.parametrize(("X", "lam"), hard_cases("drift"))
def test_a_slow_drift_is_followed_to_its_end_also_on_padded_rows(X, lam):
    assert judge_stationary(X, lam) < 1
    exact = run(jaxreg.spca, K, X, lam, dtype=np.float64).loadings
    cosines = np.abs(exact.T @ np.asarray(jaxreg.spca(X, K, lam).loadings)).diagonal()
    assert cosines.min() > np.cos(np.radians(2))


def test_the_judges_can_fail(monkeypatch):
    def spoiled(estimator, k, *arrays, dtype=np.float32, run=run):
        fit = run(estimator, k, *arrays, dtype=dtype)
        changes = {"loadings": fit.loadings + 0.05 * (dtype is np.float32)}
        return replace(fit, **changes, **({"B": 0.9 * fit.B} if hasattr(fit, "B") else {}))

    monkeypatch.setattr(sys.modules[__name__], "run", spoiled)
    for name, shape in QUICK:
        assert verdicts(name, shape, [0])[0]
