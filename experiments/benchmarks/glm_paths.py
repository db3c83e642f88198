"""Time GLM paths against glmnet and adelie at equal accuracy, on one core, and print a table.

Both sides standardise the columns and find λmax inside the timed call. A peer runs at its default
tolerance, and at the loosest power of ten at which its optimality error, recomputed here, is at
most 1e-6·λmax. Times are CPU seconds of the best warm call.

A peer runs in its own process, and reads each array from a file of doubles in column-major order.
For each line of input, a tolerance, it fits the paths, writes for each λ the intercept and the
slopes to the file "answer", and prints the seconds taken.
"""

import argparse
import contextlib
import math
import os
import select
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from scipy import sparse
from scipy.special import expit

import jaxreg
from experiments.benchmarks.datasets import correlated_rows, read_table, standardized
from experiments.benchmarks.timing import best_time, mean_time

ACCURACY = 1e-6
# Both peers' default tolerance is 1e-7.
_DEFAULT_EXPONENT, _LEAST_EXPONENT = -7, -20
# A peer's time for many resamples is scaled up from this many.
_PEER_RESAMPLES = 20
_MOST_SECONDS_FOR_A_CALL = 60
_MEANS: dict[str, Callable[[Any], Any]] = {
    "gaussian": lambda eta: eta,
    "binomial": expit,
    "poisson": np.exp,
}


class Problem(NamedTuple):
    """A path of 100 λ. Groups are runs of adjacent columns, and `resamples` holds row numbers."""

    family: str
    X: Any
    y: np.ndarray
    offset: np.ndarray | None = None
    group_size: int = 1
    resamples: np.ndarray | None = None

    @property
    def min_ratio(self) -> float:
        return 1e-3 if self.X.shape[0] > self.X.shape[1] else 1e-2

    def samples(self, most: int) -> list["Problem"]:
        """The first resamples, or else the problem itself."""
        if self.resamples is None:
            return [self]
        return [self._replace(X=self.X[rows], y=self.y[rows]) for rows in self.resamples[:most]]


class Timing(NamedTuple):
    seconds: float
    error: float


def simulate(family: str, n: int, p: int, group_size: int = 1, density: float = 1.0) -> Problem:
    """20 true effects. The linear predictor's standard deviation is 2, or 0.7 for counts."""
    rng = np.random.default_rng(0)
    if density < 1:
        X = sparse.random(n, p, density, "csc", random_state=rng, data_rvs=rng.standard_normal)
    else:
        X = standardized(correlated_rows(n, p, rng))
    coef, n_true = np.zeros((p // group_size, group_size)), 20 // group_size
    true = np.linspace(0, len(coef) - 1, n_true).astype(int)
    coef[true] = rng.standard_normal((n_true, group_size))
    signal = X @ (coef.ravel() / _spreads(X))
    signal /= signal.std()
    if family == "binomial":
        return Problem(family, X, 1.0 * (rng.random(n) < expit(2 * signal)))
    if family == "poisson":
        offset = np.log(rng.uniform(0.5, 2, n))
        return Problem(family, X, 1.0 * rng.poisson(np.exp(0.7 * signal + offset)), offset)
    return Problem(family, X, signal + rng.standard_normal(n) / 3, group_size=group_size)


def workloads(data: Path | None) -> dict[str, tuple[Callable[[], Problem], float]]:
    """Each workload's builder, and its goal for the speedup over the faster peer."""

    def resampled() -> Problem:
        resamples = np.random.default_rng(1).integers(0, 500, (200, 500))
        return simulate("binomial", 500, 50)._replace(resamples=resamples)

    def colon() -> Problem:
        assert data is not None
        levels, tumour = read_table(data / "colon.csv.gz", "tumour")
        return Problem("binomial", np.log10(levels), tumour)

    return {
        "logistic-1000x100": (lambda: simulate("binomial", 1000, 100), 4),
        "logistic-5000x500": (lambda: simulate("binomial", 5000, 500), 4),
        "logistic-200x2000": (lambda: simulate("binomial", 200, 2000), 3),
        "poisson-1000x100": (lambda: simulate("poisson", 1000, 100), 3),
        **({} if data is None else {"colon": (colon, 1.5)}),
        "bootstrap-200": (resampled, 5),
        "group-1000x500": (lambda: simulate("gaussian", 1000, 500, group_size=5), 2),
        "sparse-logistic": (lambda: simulate("binomial", 10000, 20000, density=0.002), 3),
        "sparse-squared": (lambda: simulate("gaussian", 10000, 20000, density=0.002), 0.5),
    }


def optimality_error(problem: Problem, answer: np.ndarray) -> float:
    """The worst violation over λmax, for intercepts and slopes of shape (100, p + 1)."""
    X, y, size, mean_of = problem.X, problem.y, problem.group_size, _MEANS[problem.family]
    offset = np.zeros_like(y) if problem.offset is None else problem.offset
    spreads, means = _spreads(X), np.ravel(X.mean(0))

    def gradient(fitted: np.ndarray) -> tuple[np.ndarray, float]:
        slope = (fitted - y) / len(y)
        return ((X.T @ slope - means * slope.sum()) / spreads).reshape(-1, size), slope.sum()

    def norms(by_group: np.ndarray) -> np.ndarray:
        return np.linalg.norm(by_group, axis=1, keepdims=True) / math.sqrt(size)

    lam_max = norms(gradient(np.exp(offset) * y.sum() / np.exp(offset).sum())[0]).max()
    worst = []
    for lam, fit in zip(lam_max * np.geomspace(1, problem.min_ratio, 100), answer, strict=True):
        by_group, of_intercept = gradient(mean_of(X @ fit[1:] + fit[0] + offset))
        coef = (fit[1:] * spreads).reshape(-1, size)
        is_zero = norms(coef) == 0
        violations = norms(by_group + lam * coef / (norms(coef) + is_zero)) - lam * is_zero
        worst += [violations.max(), abs(of_intercept)]
    return float(np.max(worst) / lam_max)


def time_jaxreg(problem: Problem) -> tuple[Timing, str]:
    """The timing, and a note on the compiled program."""
    groups = np.arange(problem.X.shape[1]) // problem.group_size
    options: dict[str, Any] = {"family": problem.family, "offset": problem.offset, "groups": groups}

    def path(X: Any, y: jax.Array) -> jaxreg.GLMFit:
        X = problem.X if X is None else X
        return jaxreg.glm_path(X, y, standardize=True, tol=ACCURACY, **options)

    def paths(X: Any, y: jax.Array, resamples: jax.Array | None) -> jaxreg.GLMFit:
        if resamples is None:
            return path(X, y)
        return jax.vmap(lambda rows: path(X[rows], y[rows]))(resamples)

    dense = None if sparse.issparse(problem.X) else problem.X
    arguments, start = jax.device_put((dense, problem.y, problem.resamples)), time.process_time()
    compiled = jax.jit(paths).lower(*arguments).compile()
    note = f"{(compiled.as_text() or '').count(' fusion(')}; {time.process_time() - start:.0f} s"
    if memory := compiled.memory_analysis():
        note += f"; {(memory.temp_size_in_bytes + memory.output_size_in_bytes) / 1e6:.0f} MB"
    fit = jaxreg.check(compiled(*arguments))
    answer = np.concatenate([np.asarray(fit.intercept)[..., None], fit.coef], axis=-1)
    seconds = best_time(
        lambda: mean_time(lambda: jax.block_until_ready(compiled(*arguments)), time.process_time)
    )
    return Timing(seconds, _worst_error(problem, answer)), note


def time_peer(problem: Problem, command: Sequence[str]) -> dict[str, Timing]:
    """Its "default" and "accurate" timings, as far as it gets."""
    timings = {}
    with contextlib.suppress(TimeoutError), _peer(problem, command) as run:

        def best(exponent: int, first: Timing) -> Timing:
            seconds = best_time(lambda: run(exponent).seconds, first.seconds)
            n_paths = 1 if problem.resamples is None else len(problem.resamples)
            return Timing(seconds * n_paths / min(n_paths, _PEER_RESAMPLES), first.error)

        exponent, timing = _DEFAULT_EXPONENT, run(_DEFAULT_EXPONENT)
        timings["default"] = best(exponent, timing)
        while timing.error > ACCURACY and exponent > _LEAST_EXPONENT:
            # The tolerance bounds a squared change, so these powers of ten would fail too.
            exponent -= max(int(1.5 * math.log10(min(timing.error, 1) / ACCURACY)), 1)
            timing = run(exponent)
        if timing.error <= ACCURACY:
            timings["accurate"] = best(exponent, timing)
    return timings


def _spreads(X: Any) -> np.ndarray:
    squares = X.power(2) if sparse.issparse(X) else X**2
    return np.sqrt(np.ravel(squares.mean(0)) - np.ravel(X.mean(0)) ** 2)


def _worst_error(problem: Problem, answer: np.ndarray) -> float:
    answers = answer.reshape(-1, 100, problem.X.shape[1] + 1)
    return float(np.max(list(map(optimality_error, problem.samples(len(answers)), answers))))


@contextlib.contextmanager
def _peer(problem: Problem, command: Sequence[str]) -> Iterator[Callable[[int], Timing]]:
    arrays = {"y": problem.y, "offset": problem.offset, "X": problem.X}
    if sparse.issparse(X := problem.X):
        arrays |= {"X": X.data, "indices": X.indices, "indptr": X.indptr}
    if problem.resamples is not None:
        arrays["resamples"] = problem.resamples[:_PEER_RESAMPLES].T
    with tempfile.TemporaryDirectory() as folder:
        for name, array in arrays.items():
            if array is not None:
                np.asarray(array, float).ravel("F").tofile(Path(folder, name))
        settings = [folder, problem.family, str(problem.min_ratio), str(problem.group_size)]
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen([*command, *settings], **pipes) as process:

            def run(exponent: int) -> Timing:
                assert process.stdout is not None
                print(f"1e{exponent}", file=process.stdin, flush=True)
                if not select.select([process.stdout], [], [], _MOST_SECONDS_FOR_A_CALL)[0]:
                    raise TimeoutError
                if not (reply := process.stdout.readline()):
                    raise RuntimeError(f"{' '.join(command)} stopped; its message is above")
                answer = np.fromfile(Path(folder, "answer"))
                return Timing(float(reply), _worst_error(problem, answer))

            try:
                yield run
            finally:
                process.kill()


def table_row(name: str, problem: Problem, goal: float, commands: dict[str, list[str]]) -> str:
    """Measure one workload. glmnet has no group lasso."""
    ours, note = time_jaxreg(problem)
    usable = {k: v for k, v in commands.items() if k != "glmnet" or problem.group_size == 1}
    peers = {peer: time_peer(problem, command) for peer, command in usable.items()}

    def cell(timing: Timing | None) -> str:
        return "–" if timing is None else f"{1e3 * timing.seconds:.0f} ({timing.error:.0e})"

    accurate = [timings["accurate"].seconds for timings in peers.values() if "accurate" in timings]
    speedup = "–"
    if accurate and ours.error <= ACCURACY:
        ratio = min(accurate) / ours.seconds
        speedup = f"{ratio:.2f}× (≥ {goal:g}{'' if ratio >= goal else ' **missed**'})"
    by_peer = [
        cell(peers.get(peer, {}).get(stage))
        for stage in ("accurate", "default")
        for peer in ("glmnet", "adelie")
    ]
    return f"| {' | '.join([name, cell(ours), speedup, *by_peer, note])} |"


def main(argv: Sequence[str] | None = None) -> None:
    """Print the table, a row at a time."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", default=[""], metavar="PREFIX", help="some workloads")
    parser.add_argument("--data", type=Path, help="the folder that holds colon.csv.gz")
    parser.add_argument("--rscript", help="an Rscript that has glmnet")
    parser.add_argument("--adelie", help="a Python that has adelie")
    options, here = parser.parse_args(argv), Path(__file__).parent
    commands = {
        "glmnet": [options.rscript, str(here / "glm_glmnet.R")],
        "adelie": [options.adelie, str(here / "glm_adelie.py")],
    }
    commands = {peer: command for peer, command in commands.items() if command[0]}
    for program, _ in commands.values():
        if not shutil.which(program):
            parser.error(f"{program} was not found")
    os.environ |= dict.fromkeys(["OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"], "1")
    if sys.platform == "linux":
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_enable_compilation_cache", False)

    print("Milliseconds, with the optimality error over λmax in brackets.\n")
    titles = "Workload|jaxreg|Speedup (goal)|glmnet|adelie|glmnet, default|adelie, default"
    print(f"| {titles.replace('|', ' | ')} | Kernels; compiling; memory |\n{'|---' * 8}|")
    for name, (build, goal) in workloads(options.data).items():
        if name.startswith(tuple(options.only)):
            print(table_row(name, build(), goal, commands), flush=True)


if __name__ == "__main__":
    main()
