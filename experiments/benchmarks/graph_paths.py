"""Time a path of 30 graphs beside 30 separate fits, and beside glassoFast with warm starts.

Times are CPU time, so pin the process to one core: taskset -c 0 python -m ...
"""

import argparse
import time
from collections.abc import Iterator
from operator import attrgetter
from typing import Any

import jax
import numpy as np

import jaxreg
from experiments.benchmarks import accuracy, datasets
from experiments.benchmarks.cases import ACCURACY, Case, Peer, Problem, Row, Run
from experiments.benchmarks.peers import measure_peers
from experiments.benchmarks.timing import best_time, mean_time


def graph_path(p: int, min_ratio: float) -> Case:
    """The correlations of 2p rows, at 30 penalties from the least that gives no edges."""
    cov = datasets.correlations(1, 2 * p, p)[0]
    lams = np.abs(cov - np.eye(p)).max() * np.geomspace(1, min_ratio, 30)
    # tol is on the scale of correlations, and the check on that of the covariance.
    tol = ACCURACY / (1 + lams[0])

    def path(cov: Any, lams: Any) -> Any:
        return jaxreg.glasso_path(cov, lams, tol=tol)

    def compiled_loop(cov: Any, lams: Any) -> Any:
        return jax.lax.map(lambda lam: jaxreg.glasso(cov, lam, tol=tol), lams)

    def plain_calls(cov: Any, lams: Any) -> Any:
        return [jaxreg.glasso(cov, lam, tol=tol).precision for lam in lams]

    precision = attrgetter("precision")
    return Case(
        [
            Run("glasso_path", path, (cov, lams), precision),
            Run("30 calls of glasso", plain_calls, (cov, lams), np.stack),
            Run("30 fits in a compiled loop", jax.jit(compiled_loop), (cov, lams), precision),
        ],
        shared={"cov": cov, "lams": lams},
        violation=_worst_on_path,
        peers=[Peer("glassoFast", -6)],
    )


def measure(case: Case, rscript: str) -> Iterator[Row]:
    """Rows for jaxreg's programs, and then for the peer."""
    for run in case.runs:
        yield _measure_run(case, run)
    yield from measure_peers("", case, rscript)


def main() -> None:
    """Print each time, its multiple of the path's, and the worst violation of optimality."""
    parser = argparse.ArgumentParser(
        "python -m experiments.benchmarks.graph_paths", description=__doc__
    )
    parser.add_argument("--orders", type=int, nargs="+", default=[50, 200], metavar="P")
    parser.add_argument("--min-ratio", type=float, default=0.01, help="as in glasso_lams")
    parser.add_argument("--rscript", default="Rscript", metavar="PATH")
    flags = parser.parse_args()
    jax.config.update("jax_enable_x64", True)
    for p in flags.orders:
        rows = list(measure(graph_path(p, flags.min_ratio), flags.rscript))
        for row in rows:
            print(f"p = {p}, {row.program} {row.setting}".strip(), _figures(row, rows[0]), sep=": ")


def _worst_on_path(problem: Problem, answer: np.ndarray) -> float:
    fits = zip(problem["lams"], answer.reshape(len(problem["lams"]), -1), strict=True)
    return max(accuracy.glasso_violation({**problem, "lam": lam}, fit) for lam, fit in fits)


def _measure_run(case: Case, run: Run) -> Row:
    assert run.answer is not None
    program, args = run.function, run.args
    violation = case.worst_violation(run.answer(program(*args)), 1)
    seconds = best_time(
        lambda: mean_time(lambda: jax.block_until_ready(program(*args)), time.process_time)
    )
    return Row("", run.name, seconds=seconds, violation=violation, counts=violation <= ACCURACY)


def _figures(row: Row, path: Row) -> str:
    if row.seconds is None or path.seconds is None:
        return row.note
    verdict = "" if row.counts else f", which misses {ACCURACY:g}"
    return (
        f"{1000 * row.seconds:.3g} ms, {row.seconds / path.seconds:.2f} times the path; "
        f"violation {row.violation:.1e}{verdict}"
    )


if __name__ == "__main__":
    main()
