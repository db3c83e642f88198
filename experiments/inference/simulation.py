"""One row of results for each setting: run the tests on many draws, and score them."""

import zlib

import jax
import numpy as np
import pandas as pd

import jaxreg
from experiments.inference import models
from experiments.repetitions import repeat

FDR, ALPHA = 0.1, 0.05
N_GRAPH_ROWS = 200


def all_slopes(design: str, seed: int, count: int, colon: np.ndarray | None) -> pd.DataFrame:
    """One X, and for each signal `count` responses with slopes of their own."""
    rng = _generator(seed, "slopes", design)
    X, rows = models.design(rng, design, colon), []
    for signal in models.SIGNALS:
        truth = np.array([models.slopes(rng, signal) for _ in range(count)])
        tests = _test_responses(X, truth @ X.T + rng.standard_normal((count, len(X))))
        rows.append({"design": design, "signal": signal, **scores(tests, truth)})
    return pd.DataFrame(rows)


def treatment(kind: str, seed: int, count: int, colon: np.ndarray | None) -> pd.DataFrame:
    """`count` tables, in each of which one column is tested."""
    rng = _generator(seed, "treatment", kind)
    X, y = map(
        np.array, zip(*(models.treated(rng, kind, colon) for _ in range(count)), strict=True)
    )
    tests = repeat(_test_treatment, X, y, is_clustered="clusters" in kind).value
    found = scores(tests, np.full((count, 1), models.EFFECT))
    bias = np.mean(tests.estimate) - models.EFFECT
    shown = {"cover": found["cover_active"], "width": found["width"], "bias": bias}
    return pd.DataFrame([{"confounding": kind, **shown, "not_ok": found["not_ok"]}])


def edges(graph: str, seed: int, count: int, colon: np.ndarray | None) -> pd.DataFrame:
    """`count` samples from one graph."""
    rng = _generator(seed, "edges", graph)
    precision = models.precision(rng, graph, colon)
    cov, root = np.linalg.inv(precision), np.sqrt(np.diag(precision))
    samples = np.array([models.gaussian_rows(rng, cov, N_GRAPH_ROWS) for _ in range(count)])
    pairs = np.triu_indices(len(cov), 1)
    tests = jax.tree.map(
        lambda x: x[:, *pairs] if x.ndim == 3 else x, repeat(jaxreg.edge_test, samples).value
    )
    found = scores(tests, np.tile(-(precision / np.outer(root, root))[pairs], (count, 1)))
    shown = {name: found[name] for name in ("cover_active", "fdr", "power", "not_ok")}
    return pd.DataFrame([{"graph": graph, "size": 1 - found["cover_null"], **shown}])


def scores(tests: jaxreg.TTest, truth: np.ndarray) -> dict[str, float]:
    """Error rates over draws, which are the rows of `truth`. A NaN interval does not cover."""
    lower, upper = np.moveaxis(np.asarray(tests.interval(1 - ALPHA)), -1, 0)
    covers, is_active = (lower <= truth) & (truth <= upper), truth != 0
    p_value = np.asarray(tests.p_value)
    found = np.asarray(jaxreg.discoveries(p_value, FDR, axis=-1))
    assert tests.info is not None
    return {
        "cover_active": _mean(covers[is_active]),
        "cover_null": _mean(covers[~is_active]),
        "width": float(np.nanmean(upper - lower)),
        "fwer": _mean(((p_value < ALPHA / truth.shape[1]) & ~is_active).any(axis=1)),
        "fdr": _mean((found & ~is_active).sum(axis=1) / np.maximum(found.sum(axis=1), 1)),
        "power": _mean(found[is_active]),
        "not_ok": int(np.count_nonzero(tests.info.status)),
    }


_test_responses = jax.jit(jax.vmap(jaxreg.lasso_test, in_axes=(None, 0)))


def _test_treatment(X: jax.Array, y: jax.Array, *, is_clustered: bool) -> jaxreg.TTest:
    clusters = np.arange(len(y)) // models.CLUSTER_SIZE if is_clustered else None
    cov_type = "cluster" if is_clustered else "HC3"
    return jaxreg.lasso_test(X, y, columns=[0], cov_type=cov_type, clusters=clusters)


def _generator(seed: int, *names: str) -> np.random.Generator:
    return np.random.default_rng([seed, *(zlib.crc32(name.encode()) for name in names)])


def _mean(values: np.ndarray) -> float:
    return float(values.mean()) if values.size else np.nan
