"""The peers in Python, served as peers.py describes: python -m ... FOLDER NAME.

This may run in an environment of the peer's own, which needs scikit-learn but not JAX. A routine
takes a problem and a tolerance, which is None for its default. It returns the answer, or a function
that gives it, so that unpacking is not timed.
"""

import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import covariance, cross_decomposition, decomposition, linear_model, model_selection

from experiments.benchmarks.accuracy import cox_penalties, resampled, spreads
from experiments.benchmarks.cases import Problem
from experiments.benchmarks.timing import mean_time


def _weighted_design(problem: Problem) -> tuple[np.ndarray, np.ndarray, np.ndarray | float]:
    X, y = resampled(problem)
    if "penalty_weights" in problem:
        return X / problem["penalty_weights"], y, problem["penalty_weights"]
    return X, y, 1.0


def _coordinate_descent(problem: Problem, tol: float | None) -> np.ndarray:
    X, y, weights = _weighted_design(problem)
    stop = {} if tol is None else {"tol": tol, "max_iter": 10**7}
    options = {"l1_ratio": float(problem.get("l1_ratio", 1.0)), "alphas": problem["lams"]}
    return linear_model.enet_path(X, y, **options, **stop)[1].T / weights


def _least_angle(problem: Problem, tol: float | None) -> np.ndarray:
    X, y, weights = _weighted_design(problem)
    # LARS compares penalties with an absolute tolerance, so the last one is scaled up to 1.
    unit = problem["lams"][-1]
    gram = "auto" if X.shape[0] >= X.shape[1] else None
    knots, _, path = linear_model.lars_path(
        X, y / unit, Gram=gram, method="lasso", alpha_min=1, max_iter=10**5
    )
    # A coefficient that leaves is left at rounding error, which the check would take for a sign.
    path[np.abs(path) < 1e-12 * np.abs(path).max(axis=1, keepdims=True)] = 0
    position = np.interp(-problem["lams"] / unit, -knots, np.arange(len(knots)))
    before = np.minimum(position.astype(int), len(knots) - 2)
    share = position - before
    return unit * (path[:, before] * (1 - share) + path[:, before + 1] * share).T / weights


def _paths_from_gram(X: Any, Y: Any, lams: Any, tol: float | None) -> np.ndarray:
    """The slopes, shape (responses, penalties, p), for centred X and centred rows of Y."""
    gram, targets = X.T @ X, Y @ X
    options = {"l1_ratio": 1, "alphas": lams, "precompute": gram, "check_input": False}
    options |= {} if tol is None else {"tol": tol, "max_iter": 10**4}
    paths = [
        linear_model.enet_path(X, y, Xy=target, **options)[1].T
        for y, target in zip(Y, targets, strict=True)
    ]
    return np.stack(paths)


def _paths_with_intercepts(X: Any, Y: Any, lams: Any, tol: float | None) -> np.ndarray:
    means, levels = X.mean(0), Y.mean(1, keepdims=True)
    coef = _paths_from_gram(X - means, Y - levels, lams, tol)
    return np.dstack([levels - coef @ means, coef])


def _responses(problems: list[Problem], tol: float | None) -> np.ndarray:
    Y = np.stack([problem["y"] for problem in problems])
    return _paths_with_intercepts(problems[0]["X"], Y, problems[0]["lams"], tol)


def _cross_validated_responses(problems: list[Problem], tol: float | None) -> np.ndarray:
    """What `LassoCV` does, but with the Gram matrices formed once for all responses."""
    X, lams, Y = problems[0]["X"], problems[0]["lams"], np.stack([it["y"] for it in problems])
    errors = np.zeros((len(Y), len(lams)))
    for train, test in model_selection.KFold(5).split(X):
        fits = _paths_with_intercepts(X[train], Y[:, train], lams, tol)
        design = np.insert(X[test], 0, 1, axis=1)
        # The test error, less a term that does not depend on the penalty.
        errors += np.sum(
            fits * (fits @ (design.T @ design) - 2 * (Y[:, test] @ design)[:, None]), 2
        )
    best = errors.argmin(1)
    return np.c_[lams[best], _paths_with_intercepts(X, Y, lams, tol)[np.arange(len(Y)), best]]


def _weighted_path(problem: Problem, tol: float | None) -> np.ndarray:
    X, y, shares = problem["X"], problem["y"], problem["weights"] / problem["weights"].sum()
    means, level, roots = shares @ X, shares @ y, np.sqrt(shares * len(y))
    scaled = X - means
    scaled *= roots[:, None]
    (coef,) = _paths_from_gram(scaled, ((y - level) * roots)[None], problem["lams"], tol)
    return np.c_[level - coef @ means, coef]


def _graphical_lasso(problem: Problem, tol: float | None) -> np.ndarray:
    cov, (lam,) = problem["cov"], problem["lams"]
    stop = {} if tol is None else {"tol": tol, "enet_tol": tol / 100, "max_iter": 1000}
    # It never penalises the diagonal, but adding λ to the diagonal of S is the same.
    return covariance.graphical_lasso(cov + lam * np.eye(len(cov)), lam, **stop)[1]


def _ridge(mode: str, problem: Problem, tol: float | None) -> np.ndarray:
    model = linear_model.RidgeCV(problem["lams"], gcv_mode=mode, store_cv_results=True)
    return model.fit(problem["X"], problem["y"]).cv_results_.mean(0)


def _cross_validated_pls(problem: Problem, tol: float | None) -> list[np.ndarray]:
    """One fit for each fold, at the largest count. Its first components give the smaller ones."""
    X, y, errors = problem["X"], problem["y"], []
    for train, test in model_selection.KFold(int(problem["n_folds"])).split(X):
        model = cross_decomposition.PLSRegression(int(problem["k"]), scale=False, copy=False)
        parts = model.fit(X[train], y[train]).transform(X[test]) * model.y_loadings_
        errors.append(np.mean((model.intercept_ + parts.cumsum(1) - y[test, None]) ** 2, axis=0))
    return errors


def _sparse_pca(problem: Problem, tol: float | None) -> np.ndarray:
    model = decomposition.SparsePCA(
        int(problem["k"]), alpha=float(problem["alpha"]), method="cd", random_state=0
    )
    return model.fit(problem["X"]).components_.T


def _adelie(problem: Problem, tol: float | None) -> Callable[[], np.ndarray]:
    import adelie

    # The columns are scaled here, and the intercept absorbs their means.
    X, y = resampled(problem)
    units = spreads(X)
    if sparse.issparse(X):
        scaled = adelie.matrix.sparse(sparse.csc_matrix(X @ sparse.diags(1 / units)))
    else:
        scaled = np.asfortranarray(X / units)
    path = adelie.grpnet(
        scaled,
        getattr(adelie.glm, problem["family"])(y),
        groups=np.arange(0, X.shape[1], int(problem["group_size"])),
        offsets=problem.get("offset"),
        min_ratio=float(problem["min_ratio"]),
        max_iters=10**9,
        early_exit=False,
        progress_bar=False,
        **({} if tol is None else {"tol": tol, "irls_tol": tol}),
    )
    return lambda: np.c_[path.intercepts, path.betas.toarray() / units]


def _adelie_cox(problem: Problem, tol: float | None) -> Callable[[], np.ndarray]:
    import adelie

    X, (times, events) = problem["X"], np.ascontiguousarray(problem["y"].T)
    units = spreads(X)
    path = adelie.grpnet(
        np.asfortranarray((X - X.mean(0)) / units),
        adelie.glm.cox(np.zeros_like(times), times, events, tie_method="breslow"),
        intercept=False,
        min_ratio=float(problem["min_ratio"]),
        max_iters=10**9,
        early_exit=False,
        progress_bar=False,
        **({} if tol is None else {"tol": tol, "irls_tol": tol}),
    )
    return lambda: path.betas.toarray() / units


def _skglm_cox(problem: Problem, tol: float | None) -> np.ndarray:
    from skglm import datafits, penalties, solvers

    X, y, units = problem["X"], problem["y"], spreads(problem["X"])
    scaled, loss = np.asfortranarray((X - X.mean(0)) / units), datafits.Cox(use_efron=False)
    solver = solvers.ProxNewton(fit_intercept=False, **({} if tol is None else {"tol": tol}))
    path = [np.zeros(X.shape[1])]
    # It has no path for this solver, so each fit starts from the one before.
    for lam in cox_penalties(problem):
        start = path[-1].copy()
        path.append(solver.solve(scaled, y, loss, penalties.L1(lam), start, scaled @ start)[0])
    return np.array(path[1:]) / units


def _adelie_with_weights(problems: list[Problem], tol: float | None) -> list[np.ndarray]:
    import adelie

    X, family = np.asfortranarray(problems[0]["X"]), getattr(adelie.glm, problems[0]["family"])
    options = {"lmda_path": problems[0]["lams"], "early_exit": False, "progress_bar": False}
    options |= {} if tol is None else {"tol": tol, "irls_tol": tol}
    paths = [adelie.grpnet(X, family(it["y"], weights=it["weights"]), **options) for it in problems]
    return [np.c_[path.intercepts, path.betas.toarray()] for path in paths]


def _debiased_lasso(problem: Problem, tol: float | None) -> np.ndarray:
    from econml.sklearn_extensions.linear_model import DebiasedLasso

    return DebiasedLasso().fit(problem["X"], problem["y"]).coef_stderr_


_ROUTINES: dict[str, Callable[[Problem, float | None], Any]] = {
    "scikit-learn CD": _coordinate_descent,
    "scikit-learn CD with weights": _weighted_path,
    "scikit-learn LARS": _least_angle,
    "scikit-learn glasso": _graphical_lasso,
    "scikit-learn PLSRegression": _cross_validated_pls,
    "scikit-learn RidgeCV auto": partial(_ridge, "auto"),
    "scikit-learn RidgeCV svd": partial(_ridge, "svd"),
    "scikit-learn SparsePCA": _sparse_pca,
    "adelie": _adelie,
    "econml DebiasedLasso": _debiased_lasso,
    "adelie Cox": _adelie_cox,
    "skglm Cox": _skglm_cox,
}
# These take all the problems at once, so as to share work between them.
_BATCH_ROUTINES: dict[str, Callable[[list[Problem], float | None], Any]] = {
    "scikit-learn CD with one Gram matrix": _responses,
    "scikit-learn CD with a Gram matrix for each fold": _cross_validated_responses,
    "adelie at given penalties": _adelie_with_weights,
}


def _read_problems(folder: Path) -> list[Problem]:
    shared: dict[str, Any] = {}
    batched: dict[str, np.ndarray] = {}
    for name, kind, *rest in map(str.split, (folder / "contents").read_text().splitlines()):
        if kind == "word":
            shared[name] = rest[0]
            continue
        values = np.fromfile(folder / name).astype(shared.get("dtype", float))
        shape = tuple(map(int, rest))
        if kind == "sparse":
            places = [np.fromfile(folder / f"{name}.{part}") for part in ("rows", "starts")]
            shared[name] = sparse.csc_matrix((values, *places), shape)
        else:
            (batched if kind == "batched" else shared)[name] = values.reshape(shape)
    count = max(map(len, batched.values()), default=1)
    return [shared | {name: array[i] for name, array in batched.items()} for i in range(count)]


def serve(folder: Path, name: str) -> None:
    """Answer requests until the input ends."""
    package = name.split()[0]
    if name not in {*_ROUTINES, *_BATCH_ROUTINES} or not list(metadata.distributions(name=package)):
        print("absent")
        return
    # Accuracy is judged from the answers, whatever the routine thinks of them.
    warnings.simplefilter("ignore")
    problems = _read_problems(folder)
    answers: list[Any] = []
    print(package, metadata.version(package), flush=True)

    def solve_all(tol: float | None) -> None:
        if name in _BATCH_ROUTINES:
            answers[:] = _BATCH_ROUTINES[name](problems, tol)
        else:
            answers[:] = [_ROUTINES[name](problem, tol) for problem in problems]

    for request in sys.stdin:
        tol = None if request.strip() == "default" else float(request)
        seconds = mean_time(partial(solve_all, tol), time.process_time)
        unpacked = [answer() if callable(answer) else answer for answer in answers]
        np.array(unpacked, float).tofile(folder / "answer")
        print(seconds, flush=True)


if __name__ == "__main__":
    serve(Path(sys.argv[1]), sys.argv[2])
