"""Measure one workload in this process, printing each row as a line of JSON."""

import dataclasses
import json
import resource
import sys
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np

import jaxreg
from experiments.benchmarks.cases import Case, Row, Run
from experiments.benchmarks.peers import measure_peers
from experiments.benchmarks.timing import best_time, mean_time
from experiments.benchmarks.workloads import workloads
from experiments.runtime import select_device

_STILL_ANSWERS = {jaxreg.Status.RANK_DEFICIENT, jaxreg.Status.EMPTY_COMPONENT}


def measure(workload: str, case: Case, run: Run, clock: Callable[[], float]) -> Row:
    """Compile a run, check its answer, and time warm calls on arguments already on the device."""
    args = jax.device_put(run.args)
    start = clock()
    compiled = jax.jit(run.function).lower(*args).compile()
    compile_seconds = clock() - start

    result = compiled(*args)
    statuses = _statuses_other_than_ok(result)
    violation = case.worst_violation(run.answer(result), case.n_problems) if run.answer else None
    del result
    seconds = best_time(lambda: mean_time(lambda: jax.block_until_ready(compiled(*args)), clock))
    memory = compiled.memory_analysis()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return Row(
        workload,
        run.name,
        seconds=seconds,
        violation=violation,
        counts=set(statuses) <= _STILL_ANSWERS and bool((violation or 0) <= case.accuracy),
        compile_seconds=compile_seconds,
        peak_mb=peak * (1 if sys.platform == "darwin" else 1024) / 1e6,
        working_mb=(memory.temp_size_in_bytes + memory.output_size_in_bytes) / 1e6
        if memory
        else None,
        at_most=run.at_most,
        note=", ".join(f"{count} {status.name}" for status, count in statuses.items()),
    )


def _statuses_other_than_ok(result: Any) -> Counter[jaxreg.Status]:
    nodes = jax.tree.leaves(result, is_leaf=lambda node: isinstance(node, jaxreg.Info))
    infos = [node for node in nodes if isinstance(node, jaxreg.Info)]
    return Counter(jaxreg.Status(code) for info in infos for code in np.ravel(info.status) if code)


def main(name: str, device: str, data: str, rscript: str | None = None) -> None:
    """Run jaxreg first, so that peak memory is its own, and then, given `rscript`, the peers."""
    workload = workloads(Path(data) if data else None)[name]
    jax.config.update("jax_num_cpu_devices", workload.cores or 1)
    select_device(device, cache=False)
    case = workload.build()
    clock = time.perf_counter if workload.cores or device != "cpu" else time.process_time
    for run in case.runs:
        _emit(measure(name, case, run, clock))
    for row in measure_peers(name, case, rscript) if rscript else []:
        _emit(row)


def _emit(row: Row) -> None:
    print(json.dumps(dataclasses.asdict(row)), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
