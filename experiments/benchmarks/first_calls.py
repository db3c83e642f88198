"""Time compiling, and a loop over many numbers of rows, optionally beside another checkout."""

import argparse
import json
import math
import os
import subprocess
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np

import jaxreg

# The name of each estimator, the shape at which it is compiled, and a call of it.
PROGRAMS: dict[str, tuple[tuple[int, int], Callable[[Any, Any], Any]]] = {
    "ols": ((1000, 100), jaxreg.ols),
    "lasso_path": ((1000, 100), jaxreg.lasso_path),
    "lasso_cv": ((200, 2000), lambda X, y: jaxreg.lasso_cv(jax.random.key(0), X, y)),
    "glasso": ((200, 200), lambda S, _: jaxreg.glasso(S, 0.1)),
    "gas_pca": ((62, 2000), lambda X, _: jaxreg.gas_pca(X, 3)),
}
_ON_ROWS: dict[str, Callable[[Any, Any], Any]] = {
    "ols": jaxreg.ols,
    "ridge": lambda X, y: jaxreg.ridge(X, y, 1.0),
    "lasso_cv": lambda X, y: jaxreg.lasso_cv(jax.random.key(0), X, y),
    "glm": lambda X, y: jaxreg.glm(X, y > 0, 0.05, family="binomial"),
    "gas_pca": lambda X, _: jaxreg.gas_pca(X, 1),
}


def compile_costs() -> dict[str, tuple[float, int]]:
    """For each program under jit: CPU seconds to trace and compile it, and its fused kernels."""
    costs = {}
    for name, ((n, p), function) in PROGRAMS.items():
        start = time.process_time()
        compiled = jax.jit(function).lower(np.eye(n, p), np.ones(n)).compile()
        costs[name] = time.process_time() - start, (compiled.as_text() or "").count(" fusion(")
    return costs


def row_count_costs(name: str) -> list[float]:
    """CPU seconds for plain calls on twenty subsets of one table, of 60 to 260 rows."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((260, 20))
    X[:, :5] += 2 * rng.standard_normal((260, 1))
    y, seconds = X[:, 0] - X[:, 7] + rng.standard_normal(260), []
    for n in np.linspace(60, 260, 20, dtype=int):
        start = time.process_time()
        jax.block_until_ready(_ON_ROWS[name](X[:n], y[:n]))
        seconds.append(time.process_time() - start)
    return seconds


def _costs_in(checkout: Path) -> dict[str, tuple[float, int]]:
    """A fresh process, so that nothing has been traced, with the jaxreg of that checkout."""
    command = [sys.executable, "-P", __file__, "--json"]
    environment = os.environ | {"PYTHONPATH": str(checkout.resolve())}
    return json.loads(subprocess.check_output(command, env=environment))


def main() -> None:
    """Print both tables."""
    parser = argparse.ArgumentParser(
        "python -m experiments.benchmarks.first_calls", description=__doc__
    )
    parser.add_argument("--beside", type=Path, metavar="DIR", help="another checkout of jaxreg")
    parser.add_argument("--json", action="store_true", help=argparse.SUPPRESS)
    flags = parser.parse_args()
    jax.config.update("jax_enable_x64", True)
    if flags.json:
        print(json.dumps(compile_costs()))
        return
    ours = _costs_in(Path(jaxreg.__file__).parents[1])
    theirs = _costs_in(flags.beside) if flags.beside else {}
    for name, (seconds, kernels) in ours.items():
        beside = "; beside it {:.1f} s, {} kernels".format(*theirs[name]) if theirs else ""
        print(f"{name} at {PROGRAMS[name][0]}: {seconds:.1f} s, {kernels} kernels{beside}")
    if theirs:
        ratio = math.prod(ours[name][0] / theirs[name][0] for name in ours) ** (1 / len(ours))
        print(f"Geometric mean of the ratios of times: {ratio:.2f}")
    for name in _ON_ROWS:
        with warnings.catch_warnings(action="error"):
            first, *rest = row_count_costs(name)
        print(f"{name}: first call {first:.1f} s, twenty row counts {first + sum(rest):.1f} s")


if __name__ == "__main__":
    main()
