"""The peers in scikit-learn, served as peers.py describes: python -m ... FOLDER NAME."""

import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import sklearn
from sklearn.covariance import graphical_lasso
from sklearn.linear_model import RidgeCV, enet_path, lars_path

from experiments.benchmarks.cases import Problem
from experiments.benchmarks.timing import mean_time


def _weighted_design(problem: Problem) -> tuple[np.ndarray, np.ndarray, np.ndarray | float]:
    X, y = problem["X"], problem["y"]
    if "rows" in problem:
        rows = problem["rows"].astype(int)
        X, y = X[rows], y[rows]
    if "penalty_weights" in problem:
        return X / problem["penalty_weights"], y, problem["penalty_weights"]
    return X, y, 1.0


def _coordinate_descent(problem: Problem, tol: float | None) -> np.ndarray:
    X, y, weights = _weighted_design(problem)
    stop = {} if tol is None else {"tol": tol, "max_iter": 10**7}
    l1_ratio = float(problem.get("l1_ratio", 1.0))
    return enet_path(X, y, l1_ratio=l1_ratio, alphas=problem["lams"], **stop)[1].T / weights


def _least_angle(problem: Problem, tol: float | None) -> np.ndarray:
    X, y, weights = _weighted_design(problem)
    # LARS compares penalties with an absolute tolerance, so the last one is scaled up to 1.
    unit = problem["lams"][-1]
    gram = "auto" if X.shape[0] >= X.shape[1] else None
    knots, _, path = lars_path(X, y / unit, Gram=gram, method="lasso", alpha_min=1, max_iter=10**5)
    # A coefficient that leaves is left at rounding error, which the check would take for a sign.
    path[np.abs(path) < 1e-12 * np.abs(path).max(axis=1, keepdims=True)] = 0
    position = np.interp(-problem["lams"] / unit, -knots, np.arange(len(knots)))
    before = np.minimum(position.astype(int), len(knots) - 2)
    share = position - before
    return unit * (path[:, before] * (1 - share) + path[:, before + 1] * share).T / weights


def _graphical_lasso(problem: Problem, tol: float | None) -> np.ndarray:
    cov, lam = problem["cov"], float(problem["lam"])
    stop = {} if tol is None else {"tol": tol, "enet_tol": tol / 100, "max_iter": 1000}
    # It never penalises the diagonal, but adding λ to the diagonal of S is the same.
    return graphical_lasso(cov + lam * np.eye(len(cov)), lam, **stop)[1]


def _ridge(mode: str, problem: Problem, tol: float | None) -> np.ndarray:
    model = RidgeCV(problem["lams"], gcv_mode=mode, store_cv_results=True)
    return model.fit(problem["X"], problem["y"]).cv_results_.mean(0)


_ROUTINES: dict[str, Callable[[Problem, float | None], np.ndarray]] = {
    "sklearn CD": _coordinate_descent,
    "sklearn LARS": _least_angle,
    "sklearn glasso": _graphical_lasso,
    **{f"sklearn RidgeCV {mode}": partial(_ridge, mode) for mode in ("auto", "svd")},
}


def serve(folder: Path, name: str) -> None:
    """Answer requests until the input ends."""
    # Accuracy is judged from the answers, whatever the routine thinks of them.
    warnings.simplefilter("ignore")
    arrays = {}
    for line in (folder / "shapes.txt").read_text().splitlines():
        key, *shape = line.split()
        arrays[key] = np.fromfile(folder / key).reshape([int(length) for length in shape])
    problems = [dict(zip(arrays, row, strict=True)) for row in zip(*arrays.values(), strict=True)]
    print("scikit-learn", sklearn.__version__, flush=True)
    answers: list[np.ndarray] = []

    def solve_all(tol: float | None) -> None:
        answers[:] = [_ROUTINES[name](problem, tol) for problem in problems]

    for request in sys.stdin:
        tol = None if request.strip() == "default" else float(request)
        seconds = mean_time(partial(solve_all, tol), time.process_time)
        np.stack(answers).tofile(folder / "answer")
        print(seconds, flush=True)


if __name__ == "__main__":
    serve(Path(sys.argv[1]), sys.argv[2])
