"""Measure one workload in this process, printing each row as a line of JSON."""

import dataclasses
import json
import resource
import sys
import time
from collections import Counter
from pathlib import Path
from typing import Any

import jax
import numpy as np

import jaxreg
from experiments.benchmarks.cases import Case, Row, Run
from experiments.benchmarks.peers import measure_peers
from experiments.benchmarks.timing import best_time
from experiments.benchmarks.workloads import workloads
from experiments.runtime import select_device


def measure(workload: str, case: Case, run: Run) -> Row:
    """Compile a run, check its answer, and time warm calls on arguments already on the device."""
    args = jax.device_put(run.args)
    start = time.perf_counter()
    compiled = jax.jit(run.function).lower(*args).compile()
    compile_seconds = time.perf_counter() - start

    def call() -> float:
        start = time.perf_counter()
        jax.block_until_ready(compiled(*args))
        return time.perf_counter() - start

    result = compiled(*args)
    trouble = _unwanted_statuses(result)
    violation = case.worst_violation(run.answer(result), case.n_problems) if run.answer else None
    del result
    seconds = best_time(call)
    memory = compiled.memory_analysis()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return Row(
        workload,
        run.name,
        seconds=seconds,
        violation=violation,
        counts=not trouble if violation is None else bool(violation <= case.accuracy),
        compile_seconds=compile_seconds,
        peak_mb=peak * (1 if sys.platform == "darwin" else 1024) / 1e6,
        working_mb=(memory.temp_size_in_bytes + memory.output_size_in_bytes) / 1e6
        if memory
        else None,
        at_most=run.at_most,
        note=trouble,
    )


def _unwanted_statuses(result: Any) -> str:
    nodes = jax.tree.leaves(result, is_leaf=lambda node: isinstance(node, jaxreg.Info))
    infos = [node for node in nodes if isinstance(node, jaxreg.Info)]
    codes = Counter(int(code) for info in infos for code in np.ravel(info.status))
    return ", ".join(f"{count} {jaxreg.Status(code).name}" for code, count in codes.items() if code)


def main(name: str, device: str, rscript: str, data: str) -> None:
    """Run jaxreg first, so that peak memory is its own, and then the peers."""
    workload = workloads(Path(data) if data else None)[name]
    jax.config.update("jax_num_cpu_devices", workload.cores)
    select_device(device, cache=False)
    case = workload.build()
    for run in case.runs:
        _emit(measure(name, case, run))
    for row in measure_peers(name, case, rscript):
        _emit(row)


def _emit(row: Row) -> None:
    print(json.dumps(dataclasses.asdict(row)), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
