"""adelie, served as glm_paths.py describes. It runs in an environment of its own, without JAX."""

import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse


def fit(X: Any, y: np.ndarray, family: str, **options: Any) -> tuple[Any, np.ndarray]:
    """A path on standardised columns, and their spreads. The intercept absorbs their means."""
    import adelie

    if sparse.issparse(X):
        spreads = np.sqrt(np.ravel(X.power(2).mean(0)) - np.ravel(X.mean(0)) ** 2)
        scaled = adelie.matrix.sparse(sparse.csc_matrix(X @ sparse.diags(1 / spreads)))
    else:
        spreads = X.std(0)
        scaled = np.asfortranarray(X / spreads)
    loss = getattr(adelie.glm, family)(y)
    return adelie.grpnet(scaled, loss, early_exit=False, progress_bar=False, **options), spreads


def main(folder: str, family: str, min_ratio: str, group_size: str) -> None:
    """Answer each tolerance on the standard input."""
    arrays = {path.name: np.fromfile(path) for path in Path(folder).iterdir()}
    y, n = arrays["y"], len(arrays["y"])
    if "indptr" in arrays:
        indices, starts = (arrays[name].astype(np.int32) for name in ("indices", "indptr"))
        X = sparse.csc_matrix((arrays["X"], indices, starts), (n, len(starts) - 1))
    else:
        X = arrays["X"].reshape(-1, n).T
    samples = [(X, y)]
    if "resamples" in arrays:
        samples = [(X[rows], y[rows]) for rows in arrays["resamples"].astype(int).reshape(-1, n)]
    options: dict[str, Any] = {
        "groups": np.arange(0, X.shape[1], int(group_size)),
        "offsets": arrays.get("offset"),
        "min_ratio": float(min_ratio),
        "max_iters": 10**9,
    }
    fit(X[:, :2], y, family, lmda_path_size=2)  # Loading adelie is not timed.
    for tol in map(float, sys.stdin):
        start = time.process_time()
        fits = [fit(*sample, family, tol=tol, irls_tol=tol, **options) for sample in samples]
        seconds = time.process_time() - start
        answer = [np.c_[path.intercepts, path.betas.toarray() / unit] for path, unit in fits]
        np.array(answer).tofile(Path(folder, "answer"))
        print(seconds, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
