"""The list of workloads, each with its goal."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.datasets import load_breast_cancer

from experiments.benchmarks import comparisons, costs, datasets
from experiments.benchmarks.cases import Case, Workload

# For each shape, the goals against the fastest peer and against glmnet.
_PATH_GOALS = {
    (1000, 100): (5, 3),
    (200, 2000): (4, 10),
    (100, 10000): (4, 10),
    (5000, 1000): (2, None),
    (1000, 5000): (2, None),
}


def workloads(data: Path | None) -> dict[str, Workload]:
    """All workloads by name; those on real tables only if their folder is given."""
    return {**_against_peers(), **(_on_tables(data) if data else {}), **_alone()}


def _against_peers() -> dict[str, Workload]:
    def path(n: int, p: int, l1_ratio: float = 1.0) -> Case:
        vmap = l1_ratio == 1 and n * p < 1e6
        return comparisons.lasso_path(*datasets.regression(n, p), l1_ratio=l1_ratio, vmap=vmap)

    def graphs(count: int, n: int, p: int, lam: float, n_timed: int | None = None) -> Case:
        return comparisons.precision_matrices(datasets.correlations(count, n, p), lam, n_timed)

    def kernels() -> Case:
        # Both sides are scaled by p = 50, so that an absolute accuracy means what it does above.
        return comparisons.precision_matrices(50 * datasets.loading_covariances(200), 50 * 0.01)

    def simulated_components() -> Case:
        return comparisons.sparse_components(datasets.correlated_rows(100, 200), 5, 0.2)

    def real_components() -> Case:
        X = datasets.standardized(load_breast_cancer().data[:, :20])
        return comparisons.sparse_components(X, 3, 0.2)

    paths = {
        f"W1-{n}x{p}": Workload(partial(path, n, p), *goals, title=f"lasso path, {n} × {p}")
        for (n, p), goals in _PATH_GOALS.items()
    }
    gram_paths = {
        f"W3-cond{condition}": Workload(
            partial(comparisons.gram_paths, float(condition)),
            speedup=1.5,
            title=f"500 Gram paths of order 50, condition number {condition}",
        )
        for condition in ("1e2", "1e6")
    }
    return {
        **paths,
        "elastic-net-200x2000": Workload(
            partial(path, 200, 2000, 0.5), 3, title="elastic-net path, 200 × 2000"
        ),
        "W2": Workload(
            partial(comparisons.bootstrap_paths, 200), 25, title="200 bootstrap paths, 500 × 50"
        ),
        **gram_paths,
        "W4-rho0.1": Workload(
            partial(graphs, 200, 40, 50, 0.1), 1.5, title="200 graphs of order 50, λ = 0.1"
        ),
        "W4-rho0.01": Workload(
            partial(graphs, 200, 40, 50, 0.01, 10), 1.5, title="200 graphs of order 50, λ = 0.01"
        ),
        "W4-boot": Workload(kernels, 1.5, title="200 nearly diagonal graphs of order 50"),
        "W4-p200": Workload(partial(graphs, 1, 400, 200, 0.1), 1.5, title="a graph of order 200"),
        "W4-p500": Workload(partial(graphs, 1, 250, 500, 0.15), 1.5, title="a graph of order 500"),
        "W5": Workload(
            comparisons.ridge_leave_one_out, 5, title="ridge leave-one-out, 5000 × 500, 100 λ"
        ),
        "W6": Workload(simulated_components, 40, title="SPCA, 100 × 200"),
        "spca-breast-cancer": Workload(real_components, 60, title="SPCA, 569 × 20"),
    }


def _on_tables(data: Path) -> dict[str, Workload]:
    def path(X: np.ndarray, y: np.ndarray) -> Case:
        return comparisons.lasso_path(datasets.standardized(X), datasets.standardized(y))

    def graph(X: np.ndarray, _: np.ndarray) -> Case:
        return comparisons.precision_matrices(np.corrcoef(np.log10(X[:, :100]).T)[None], 0.1)

    def components(X: np.ndarray, _: np.ndarray) -> Case:
        return costs.default_gas_pca(X, 3)

    def on(
        file: str, response: str | None, build: Callable[..., Case], seconds: float | None = None
    ) -> Workload:
        table = data / file
        return Workload(
            lambda: build(*datasets.read_table(table, response)), seconds=seconds, table=table
        )

    return {
        "colon-lasso": on("colon.csv.gz", "tumour", path),
        "colon-glasso-p100": on("colon.csv.gz", "tumour", graph),
        "colon-gas-pca": on("colon.csv.gz", "tumour", components, seconds=1),
        "gasoline-lasso": on("gasoline.csv", "octane", path),
        "sachs-glasso": on("sachs.csv.gz", None, graph),
    }


def _alone() -> dict[str, Workload]:
    def wide(p: int) -> Case:
        return costs.default_gas_pca(datasets.spiked_rows(100, p), 2)

    listed = {
        "gradient-lasso": Workload(costs.lasso_gradient),
        "gradient-glasso": Workload(costs.glasso_gradient),
        "gas-pca-100x20000": Workload(partial(wide, 20000), seconds=2),
        "gas-pca-100x200000": Workload(partial(wide, 200000), seconds=10, megabytes=2000),
        "bootstrap-10000": Workload(partial(costs.resampled, "paths", 10000), megabytes=2000),
    }
    for estimator, count in (("paths", 2000), ("glasso", 500)):
        one, two = f"cores-{estimator}-1", f"cores-{estimator}-2"
        batch = partial(costs.resampled, estimator, count)
        listed[one] = Workload(batch, cores=1)
        listed[two] = Workload(partial(batch, sharded=True), 1.6, baseline=one, cores=2)
    for name in (*costs.REGRESSIONS, *costs.DECOMPOSITIONS, *costs.SQUARE):
        listed[f"growth-{name}"] = Workload(partial(costs.growth, name), grows=True)
    return listed
