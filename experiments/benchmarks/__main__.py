"""Time jaxreg against its peers at equal accuracy, and rewrite the tables in the manual.

Each workload runs in its own process, pinned to one core. Its records are replaced as soon as it
ends, and those of the other workloads are kept.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

from experiments.benchmarks import datasets, records, report
from experiments.benchmarks.cases import Workload
from experiments.benchmarks.records import Record
from experiments.benchmarks.workloads import matching
from experiments.runtime import DEVICES

_ONE_THREAD = dict.fromkeys(["OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"], "1")
_CAN_PIN = hasattr(os, "sched_setaffinity")


def main(argv: Sequence[str] | None = None) -> int:
    """Run the chosen workloads. The exit status is 1 if any of them broke."""
    options = _parse(argv)
    chosen = matching(options.only)
    if options.list:
        print("\n".join(f"{workload.name:36}{workload.title}" for workload in chosen))
        return 0
    known = records.read(options.out) if options.out.exists() else []
    measured, broken = [], False
    deadline = time.monotonic() + 60 * options.minutes
    for position, workload in enumerate(chosen, 1):
        if time.monotonic() > deadline:
            left = " ".join(it.name for it in chosen[position - 1 :])
            print(f"Time is up. To go on: --only {left}", file=sys.stderr)
            break
        lack = _lack(workload, options)
        print(f"[{position}/{len(chosen)}] {workload.name}{lack}", file=sys.stderr)
        if lack:
            continue
        try:
            known = records.updated(known, _measure(workload, options))
        except subprocess.CalledProcessError as error:
            print(f"{workload.name} failed with exit status {error.returncode}", file=sys.stderr)
            broken = True
        else:
            measured.append(workload)
            records.write(options.out, known)
            if options.out == records.STORED:
                report.rewrite_pages()
    for kind in ("runs", "goals"):
        print(report.table(kind, measured, known))
    return int(broken)


def _parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m experiments.benchmarks", description=__doc__)
    add = parser.add_argument
    add("--only", nargs="+", default=["*"], metavar="NAME", help="workloads, groups or patterns")
    add("--list", action="store_true", help="print the workloads' names and stop")
    add("--minutes", type=float, default=float("inf"), help="start no workload after so long")
    add("--data", type=Path, metavar="DIR", help="holds colon.csv.gz, gasoline.csv, sachs.csv.gz")
    add(
        "--peers",
        nargs="*",
        default=[],
        type=_program,
        metavar="PROGRAM",
        help="each an Rscript or a Python; a peer runs in the first that has it, after this Python",
    )
    add("--no-peers", action="store_true", help="time jaxreg afresh, and keep the peers' records")
    add("--device", choices=DEVICES, default="cpu")
    add("--out", type=Path, default=records.STORED, metavar="FILE", help="leaves the manual alone")
    return parser.parse_args(argv)


def _program(name: str) -> str:
    if not (path := shutil.which(name)):
        raise argparse.ArgumentTypeError(f"{name} was not found")
    return os.path.abspath(path)


def _lack(workload: Workload, options: argparse.Namespace) -> str:
    """Why the workload cannot run here, if it cannot."""
    if workload.table:
        file = datasets.TABLES[workload.table].file
        if not (options.data and (options.data / file).exists()):
            return f": skipped, needs --data with {file}"
    if workload.cores and (options.device != "cpu" or len(_cores()) < workload.cores):
        return f": skipped, needs --device cpu and {workload.cores} cores"
    if not metadata.version("jax").startswith(workload.jax_series):
        return f": skipped, needs JAX {workload.jax_series}"
    return ""


def _measure(workload: Workload, options: argparse.Namespace) -> list[Record]:
    command = [sys.executable, "-P", "-m", f"{__package__}.worker", workload.name]
    command += [options.device, str(options.data)]
    command += [] if options.no_peers else [sys.executable, *options.peers]
    # The clone comes last, so that PYTHONPATH can offer another release of jaxreg.
    path = [*filter(None, [os.environ.get("PYTHONPATH")]), str(report.ROOT)]
    environment = os.environ | _ONE_THREAD | {"PYTHONPATH": os.pathsep.join(path)}
    # A child inherits the cores of the thread that starts it, and hands them on to the peers.
    cores = _cores()
    _pin(cores[-(workload.cores or 1) :])
    try:
        lines = subprocess.check_output(command, env=environment).splitlines()
    finally:
        _pin(cores)
    return [Record(**json.loads(line)) for line in lines]


def _cores() -> list[int]:
    return sorted(os.sched_getaffinity(0)) if _CAN_PIN else []


def _pin(cores: Sequence[int]) -> None:
    if _CAN_PIN:
        os.sched_setaffinity(0, cores)


if __name__ == "__main__":
    raise SystemExit(main())
