"""Check `component_test`, `cap_rows`, `loading_test` and `stability` where the truth is known."""

import functools
import zlib
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import pandas as pd
from jax import Array
from numpy.random import Generator

import jaxreg
from experiments.recovery.models import MODELS, score
from experiments.repetitions import batches, repeat

# Every model has two components or none.
K = 2
STABLE = 0.6


def _t5_rows(rng: Generator, X: np.ndarray) -> np.ndarray:
    return X * np.sqrt(3 / rng.chisquare(5, (len(X), 1)))


def _unequal_variances(rng: Generator, X: np.ndarray) -> np.ndarray:
    return X * np.exp(rng.uniform(np.log(0.2), np.log(5), X.shape[1]) / 2)


def _dependent_rows(rng: Generator, X: np.ndarray) -> np.ndarray:
    """Each row has correlation 0.3 with the one before."""
    for i in range(1, len(X)):
        X[i] = 0.3 * X[i - 1] + np.sqrt(1 - 0.3**2) * X[i]
    return X


ROWS: dict[str, Callable[[Generator, np.ndarray], np.ndarray]] = {
    "Gaussian": lambda rng, X: X,
    "t5": _t5_rows,
    "unequal": _unequal_variances,
    "dependent": _dependent_rows,
}


def draw(name: str, rows: str, seed: int, draws: range) -> tuple[np.ndarray, ...]:
    """Stacked tables, true loadings and seeds. Kinds of `rows` alter the same Gaussian draws."""
    model = MODELS[name]

    def one(index: int) -> tuple[np.ndarray, ...]:
        rng = np.random.default_rng([seed, zlib.crc32(f"short lists {name}".encode()), index])
        X, truth = model.sample(rng, model.n, model.p)
        return ROWS[rows](rng, X), truth, rng.integers(2**31, size=())

    return tuple(map(np.stack, zip(*map(one, draws), strict=True)))


def detection(name: str, rows: str, seed: int, count: int, device: str) -> pd.DataFrame:
    """For each draw, the per cent indicators of too few, the right number and too many."""
    X, truths, seeds = draw(name, rows, seed, range(count))
    k = int(truths[0].any(axis=0).sum())
    # One test more than the truth shows a count that is too high. The flips already form a batch.
    excess = np.array([_count_components(*one, k + 1) for one in zip(seeds, X, strict=True)]) - k
    found = {"too_few": excess < 0, "right": excess == 0, "too_many": excess > 0}
    return 100 * pd.DataFrame(found).astype(float)


def capping(name: str, rows: str, seed: int, count: int, device: str) -> pd.DataFrame:
    """For each draw, GAS-PCA's true and false positives in per cent, on raw and capped rows."""
    X, truths, _ = draw(name, rows, seed, range(count))
    columns: dict[str, pd.Series] = {}
    for label, cap in (("raw", np.inf), ("capped", 1.25)):
        fits = _in_batches(_fit_and_test, device, X, truths, np.full(count, cap))
        scores = pd.DataFrame(map(score, fits["loadings"], truths))
        columns |= {f"tpr_{label}": 100 * scores.tpr, f"fpr_{label}": 100 * scores.fpr}
    return pd.DataFrame(columns)


def intervals(name: str, rows: str, seed: int, count: int, device: str) -> pd.DataFrame:
    """For each draw, in per cent: the coverage of 95% intervals, and discoveries at 10%.

    A loading that has no interval, since its component is empty, counts as not covered.
    """
    X, truths, _ = draw(name, rows, seed, range(count))
    fits = _in_batches(_fit_and_test, device, X, truths, np.ones(count))
    lower, upper = np.moveaxis(fits["limits"], -1, 0)
    covered, real, found = (lower <= truths) & (truths <= upper), truths != 0, fits["discovered"]
    false_fraction = (found & ~real).sum(axis=1) / np.maximum(found.sum(axis=1), 1)
    columns = {
        "covered_nonzero": _fraction(covered, real),
        "covered_zero": _fraction(covered, ~real),
        "false_discoveries": false_fraction.mean(axis=1),
        "power": _fraction(found, real),
    }
    return 100 * pd.DataFrame(columns)


def selection(name: str, rows: str, seed: int, count: int, device: str) -> pd.DataFrame:
    """For each draw, false selections per component and true ones in per cent."""
    X, truths, seeds = draw(name, rows, seed, range(count))
    columns, real = {}, truths != 0
    for label, kept in _in_batches(_select, device, seeds, X, truths).items():
        columns[f"false_{label}"] = (kept & ~real).sum(axis=1).mean(axis=1)
        columns[f"tpr_{label}"] = 100 * _fraction(kept, real)
    return pd.DataFrame(columns)


@functools.partial(jax.jit, static_argnames="most")
def _count_components(seed: Array, X: Array, most: int) -> Array:
    return jaxreg.component_test(jax.random.key(seed), X, most).n_components()


def _fit_and_test(X: Array, truth: Array, cap: Array) -> dict[str, Array]:
    rows = jaxreg.cap_rows(X, cap=cap)
    fit = jaxreg.align(jaxreg.gas_pca(rows, K), truth)
    test = jaxreg.loading_test(fit, rows)
    discovered = jaxreg.discoveries(test.p_value, axis=-2)
    return {"loadings": fit.loadings, "limits": test.interval(), "discovered": discovered}


def _select(seed: Array, X: Array, truth: Array) -> dict[str, Array]:
    def fit(rows: Array) -> jaxreg.SparsePCAFit:
        fitted = jaxreg.gas_pca(rows, K)
        # Only the full fit sees the truth, which orders its components for scoring.
        return jaxreg.align(fitted, truth) if len(rows) == len(X) else fitted

    found = jaxreg.stability(jax.random.key(seed), fit, X)
    return {"one_fit": found.fit.loadings != 0, "stable": found.frequency >= STABLE}


def _in_batches(function: Callable[..., Any], device: str, *inputs: np.ndarray) -> Any:
    parts = [
        repeat(function, *(array[batch] for array in inputs)).value
        for batch in batches(len(inputs[0]), device)
    ]
    return jax.tree.map(lambda *leaves: np.concatenate(leaves), *parts)


def _fraction(holds: np.ndarray, among: np.ndarray) -> np.ndarray:
    """For each draw, the fraction of the entries `among` at which something holds; or NaN."""
    total = among.sum(axis=(1, 2))
    return (holds & among).sum(axis=(1, 2)) / np.where(total > 0, total, np.nan)
