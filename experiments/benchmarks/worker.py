"""Measure one workload in this process, and print its records."""

import resource
import sys
import time
import warnings
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import numpy as np

import jaxreg
from experiments.benchmarks import datasets
from experiments.benchmarks.cases import Case, Run
from experiments.benchmarks.peers import measure_peers
from experiments.benchmarks.records import Record
from experiments.benchmarks.timing import best_time, mean_time
from experiments.benchmarks.workloads import matching
from experiments.runtime import environment, select_device

_STILL_ANSWERS = {jaxreg.Status.RANK_DEFICIENT, jaxreg.Status.EMPTY_COMPONENT}
# A compiled program that runs for so many seconds is timed by its first run.
_NEEDS_NO_WARMING = 3


def measure(case: Case, run: Run, clock: Callable[[], float]) -> Record:
    """Compile a run or make its first plain call, check its answer, and time warm calls."""
    record, program = Record("", run.name), run.function
    args = jax.device_put(run.args) if run.jit else run.args
    if run.jit:
        start = clock()
        program = compiled = jax.jit(program).lower(*args).compile()
        record = replace(record, first_seconds=clock() - start, **_size(compiled))
    start = clock()
    result = jax.block_until_ready(program(*args))
    elapsed = clock() - start

    statuses = _statuses_other_than_ok(result)
    violation = case.worst_violation(run.answer(result), case.n_problems) if run.answer else None
    del result
    seconds = best_time(
        lambda: mean_time(lambda: jax.block_until_ready(program(*args)), clock),
        first=elapsed if run.jit and elapsed > _NEEDS_NO_WARMING else None,
    )
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return replace(
        record,
        seconds=seconds,
        violation=violation,
        counts=set(statuses) <= _STILL_ANSWERS and case.accepts(violation),
        first_seconds=record.first_seconds or elapsed,
        peak_mb=peak * (1 if sys.platform == "darwin" else 1024) / 1e6,
        note=", ".join(f"{count} {status.name}" for status, count in statuses.items()),
        versions=f"jaxreg {jaxreg.__version__}, JAX {jax.__version__}",
    )


def _size(compiled: Any) -> dict[str, Any]:
    memory = compiled.memory_analysis()
    working = memory.temp_size_in_bytes + memory.output_size_in_bytes
    return {"kernels": compiled.as_text().count(" fusion("), "working_mb": working / 1e6}


def _statuses_other_than_ok(result: Any) -> Counter[jaxreg.Status]:
    nodes = jax.tree.leaves(result, is_leaf=lambda node: isinstance(node, jaxreg.Info))
    infos = [node for node in nodes if isinstance(node, jaxreg.Info)]
    return Counter(jaxreg.Status(code) for info in infos for code in np.ravel(info.status) if code)


def main(name: str, device: str, data: str, *interpreters: str) -> None:
    """Run jaxreg first, so that peak memory is its own, and then the peers."""
    (workload,) = matching([name])
    # Answers are judged by their statuses and violations.
    warnings.simplefilter("ignore")
    jax.config.update("jax_num_cpu_devices", workload.cores or 1)
    select_device(device, cache=False)
    if workload.float32:
        jax.config.update("jax_enable_x64", False)
    machine = "{processor}, {system}, {device_kind}, {dtype}".format_map(environment())
    case = workload.build(*(datasets.read(workload.table, Path(data)) if workload.table else ()))
    clock = time.perf_counter if workload.cores or device != "cpu" else time.process_time
    ours = [measure(case, run, clock) for run in case.runs]
    for record in [*ours, *measure_peers(case, interpreters)]:
        sys.stdout.buffer.write(replace(record, workload=name, machine=machine).line().encode())


if __name__ == "__main__":
    main(*sys.argv[1:])
