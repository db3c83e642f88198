"""Time `cardinality_pca` on a very wide table, and against scikit-learn's SparsePCA on colon."""

import argparse
import resource
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import jax
import numpy as np

import jaxreg
from experiments.benchmarks.datasets import read_table, spiked_rows
from experiments.benchmarks.timing import best_time, mean_time

_K, _M = 3, 20
_WIDE_SHAPE = (100, 200_000)

Row = tuple[str, str]


def very_wide(n: int, p: int) -> list[Row]:
    """Call this first: the peak is that of the whole process, with the table and JAX itself."""
    X, seconds = spiked_rows(n, p), []
    for _ in range(2):
        start = time.perf_counter()
        jax.block_until_ready(jaxreg.cardinality_pca(X, _K, _M))
        seconds.append(time.perf_counter() - start)
    unit = 1 if sys.platform == "darwin" else 1024
    peak = unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return [
        (f"{n} × {p}, first call, with compiling", f"{seconds[0]:.1f} s"),
        (f"{n} × {p}, warm", f"{seconds[1]:.1f} s"),
        (f"{n} × {p}, peak memory of the process", f"{peak / 1e9:.2f} GB"),
    ]


def against_scikit_learn(name: str, X: np.ndarray) -> list[Row]:
    """Warm times at equal counts. The search for scikit-learn's penalty is not timed."""
    # Imported late, so that scikit-learn's memory does not count in the peak of `very_wide`.
    from experiments.recovery import cardinality

    X = X - X.mean(axis=0)
    alpha = cardinality.alpha_for(X, _K, _K * _M)
    counts = np.count_nonzero(cardinality.peer_loadings(X, _K, alpha), axis=0)

    def ours() -> object:
        return jax.block_until_ready(jaxreg.cardinality_pca(X, _K, counts))

    ours()
    our_time, their_time = map(_warm, (ours, lambda: cardinality.peer_loadings(X, _K, alpha)))
    case = f"{name}, {' + '.join(map(str, counts))} non-zeros"
    return [
        (f"{case}, warm", f"{1000 * our_time:.1f} ms"),
        (f"{case}, SparsePCA by coordinate descent", f"{1000 * their_time:.0f} ms"),
        (f"{case}, times faster", f"{their_time / our_time:.1f}"),
    ]


def _warm(call: Callable[[], object]) -> float:
    return best_time(lambda: mean_time(call, time.perf_counter))


def main(argv: Sequence[str] | None = None) -> None:
    """Print a Markdown table."""
    parser = argparse.ArgumentParser(
        "python -m experiments.benchmarks.cardinality", description=__doc__
    )
    parser.add_argument(
        "--data",
        type=Path,
        default=Path("../shared/data"),
        metavar="DIR",
        help="holds colon.csv.gz",
    )
    colon = parser.parse_args(argv).data / "colon.csv.gz"
    jax.config.update("jax_enable_x64", True)
    # The first call is to include compiling, whatever an earlier run left on disk.
    jax.config.update("jax_enable_compilation_cache", False)
    rows = very_wide(*_WIDE_SHAPE)
    if colon.exists():
        rows += against_scikit_learn("colon", read_table(colon, "tumour")[0])
    else:
        print(f"note: there is no {colon}, so scikit-learn is not timed", file=sys.stderr)
    print(f"| {_K} components of about {_M} non-zeros | Measured |\n|---|---|")
    print("\n".join(f"| {case} | {measured} |" for case, measured in rows))


if __name__ == "__main__":
    main()
