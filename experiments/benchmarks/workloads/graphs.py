"""Graphical lassos, with the diagonal penalised."""

from operator import attrgetter
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxreg
from experiments.benchmarks import accuracy
from experiments.benchmarks.cases import ACCURACY, Case, Peer, Run, Workload
from experiments.benchmarks.datasets import correlations, loading_covariances

_PRECISION = attrgetter("precision")


def graphs(covs: np.ndarray, lam: float, n_timed: int | None = None) -> Case:
    """One graph for each covariance, by both solvers."""

    def run(solve: Any) -> Run:
        def fit(cov: Any, lam: Any) -> Any:
            return solve(cov, lam, tol=_tolerance(cov, lam))

        program, given = (jax.vmap(fit, (0, None)), covs) if len(covs) > 1 else (fit, covs[0])
        return Run(solve.__name__, program, (given, lam), _PRECISION)

    return Case(
        [run(jaxreg.glasso), run(jaxreg.quic)],
        shared={"lams": np.array([lam])},
        batched={"cov": covs},
        violation=accuracy.glasso_violation,
        peers=[Peer("glassoFast", -6, n_timed), Peer("scikit-learn glasso", -6, 1)],
    )


def real_graph(X: np.ndarray, _: np.ndarray) -> Case:
    return graphs(np.corrcoef(np.log10(X[:, :100]).T)[None], 0.1)


def path(p: int) -> Case:
    """The correlations of 2p rows, at 30 penalties from the least that gives no edges."""
    cov = correlations(1, 2 * p, p)[0]
    lams = np.abs(cov - np.eye(p)).max() * np.geomspace(1, 0.01, 30)

    def fit(cov: Any, lams: Any) -> Any:
        return jaxreg.glasso_path(cov, lams, tol=_tolerance(cov, lams[0]))

    return Case(
        [Run("glasso_path", fit, (cov, lams), _PRECISION)],
        shared={"cov": cov, "lams": lams},
        violation=accuracy.glasso_violation,
        peers=[Peer("glassoFast", -6)],
    )


def _tolerance(cov: Any, lam: Any) -> Any:
    """tol is on the scale of correlations, and the check on that of the covariance."""
    return ACCURACY / (jnp.diagonal(cov).max() + lam) if cov.dtype == np.float64 else None


WORKLOADS = [
    Workload(
        "graphs-sparse",
        "200 graphs of 50 variables from 40 rows, λ = 0.1",
        lambda: graphs(correlations(200, 40, 50), 0.1),
        goal=1.5,
    ),
    Workload(
        "graphs-dense",
        "200 graphs of 50 variables from 40 rows, λ = 0.01",
        lambda: graphs(correlations(200, 40, 50), 0.01, n_timed=10),
        goal=1.5,
    ),
    Workload(
        "graphs-nearly-diagonal",
        "200 nearly diagonal graphs of 50 variables",
        # Both sides are scaled by p = 50, so that an absolute accuracy means what it does above.
        lambda: graphs(50 * loading_covariances(200), 50 * 0.01),
        goal=1.5,
    ),
    Workload(
        "graph-of-200",
        "One graph of 200 variables",
        lambda: graphs(correlations(1, 400, 200), 0.1),
        1.5,
    ),
    Workload(
        "graph-of-500",
        "One graph of 500 variables",
        lambda: graphs(correlations(1, 250, 500), 0.15),
        1.5,
    ),
    Workload(
        "graph-of-1000",
        "One graph of 1000 variables, which falls into small parts",
        lambda: graphs(correlations(1, 500, 1000), 0.45),
    ),
    Workload("graph-colon", "One graph of 100 genes of colon", real_graph, table="colon"),
    Workload("graph-sachs", "One graph of Sachs's 11 proteins", real_graph, table="sachs"),
    Workload("graph-path-of-50", "A path of 30 graphs of 50 variables", lambda: path(50)),
    Workload("graph-path-of-200", "A path of 30 graphs of 200 variables", lambda: path(200)),
]
