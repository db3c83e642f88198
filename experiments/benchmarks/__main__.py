"""Time jaxreg against glmnet, glassoFast, elasticnet and scikit-learn at equal accuracy.

Each workload runs in its own process, pinned to one core. Results are saved row by row. Running
again with the same --out resumes, and keeps the workloads that have finished.
"""

import argparse
import csv
import dataclasses
import fnmatch
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from experiments.benchmarks.cases import Row, Workload
from experiments.benchmarks.report import markdown, summary
from experiments.benchmarks.workloads import workloads
from experiments.runtime import DEVICES, environment, select_device

_ONE_THREAD = dict.fromkeys(["OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"], "1")
_CAN_PIN = hasattr(os, "sched_setaffinity")


def main(argv: Sequence[str] | None = None) -> int:
    """Run the chosen workloads. The exit status is 1 if any of them broke."""
    options = _parse(argv)
    listed = workloads(options.data)
    if options.list:
        print("\n".join(listed))
        return 0
    chosen = _choose(listed, options.only)
    # The workers need the accelerator's memory, and this process only its name.
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    select_device(options.device, cache=False)
    record = {**environment(), "pinned": _CAN_PIN, "R": bool(shutil.which(options.rscript))}
    rows, finished = _resume(options.out, record)
    start, broken = time.monotonic(), False
    for position, name in enumerate(chosen, 1):
        kept = name in finished and not options.no_peers
        when = "kept from the earlier run" if kept else f"at {time.monotonic() - start:.0f} s"
        print(f"[{position}/{len(chosen)}] {name}, {when}", file=sys.stderr)
        if kept:
            continue
        rows = [row for row in rows if row.workload != name or (row.is_peer and options.no_peers)]
        finished.discard(name)
        try:
            for row in _run(name, listed[name], options):
                rows.append(row)
                _save(options.out, record, rows, finished, listed)
            if not options.no_peers:
                finished.add(name)
        except subprocess.CalledProcessError as error:
            broken = True
            rows.append(Row(name, "jaxreg", note=f"failed with exit status {error.returncode}"))
        _save(options.out, record, rows, finished, listed)
    print(summary([row for row in rows if row.workload in chosen], listed))
    print(f"\nSaved in {options.out}")
    return int(broken)


def _parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m experiments.benchmarks", description=__doc__)
    add = parser.add_argument
    add("--only", nargs="+", metavar="PREFIX", help="workloads whose names start so; * is allowed")
    add("--list", action="store_true", help="print the workloads' names and stop")
    add(
        "--no-peers", action="store_true", help="time jaxreg afresh, against the saved peers' times"
    )
    add("--data", type=Path, metavar="DIR", help="holds colon.csv.gz, gasoline.csv, sachs.csv.gz")
    add("--device", choices=DEVICES, default="cpu")
    add("--rscript", default="Rscript", metavar="PATH", help="R's Rscript, if not on the PATH")
    add("--out", type=Path, default=Path("results/benchmarks"), metavar="DIR")
    return parser.parse_args(argv)


def _choose(listed: Mapping[str, Workload], prefixes: Sequence[str] | None) -> list[str]:
    wanted = set()
    for prefix in prefixes or [""]:
        if not (matches := fnmatch.filter(listed, f"{prefix}*")):
            raise SystemExit(f"error: no workload starts with {prefix}; --list names them")
        wanted.update(matches)
    chosen = [name for name in listed if name in wanted]
    for name in chosen:
        if (table := listed[name].table) and not table.exists():
            raise SystemExit(f"error: {name} needs {table}, which does not exist")
    return chosen


def _run(name: str, workload: Workload, options: argparse.Namespace) -> Iterator[Row]:
    cores = sorted(os.sched_getaffinity(0)) if _CAN_PIN else []
    if workload.cores and (options.device != "cpu" or len(cores) < workload.cores):
        yield Row(name, "jaxreg", note=f"skipped: needs --device cpu and {workload.cores} cores")
        return
    data = str(options.data.resolve()) if options.data else ""
    rscript = os.path.abspath(options.rscript) if os.sep in options.rscript else options.rscript
    command = [sys.executable, "-m", f"{__package__}.worker", name, options.device, data]
    command += [] if options.no_peers else [rscript]
    root = Path(__file__).resolve().parents[2]
    # A child inherits the cores of the thread that starts it, and hands them on to the peers.
    _pin(cores[-(workload.cores or 1) :])
    worker = subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, cwd=root, env=os.environ | _ONE_THREAD
    )
    _pin(cores)
    with worker:
        for line in worker.stdout or []:
            yield Row(**json.loads(line))
    if worker.returncode:
        raise subprocess.CalledProcessError(worker.returncode, command)


def _pin(cores: Sequence[int]) -> None:
    if _CAN_PIN:
        os.sched_setaffinity(0, cores)


def _resume(out: Path, record: Mapping[str, Any]) -> tuple[list[Row], set[str]]:
    if not (out / "record.json").exists():
        out.mkdir(parents=True, exist_ok=True)
        return [], set()
    saved = json.loads((out / "record.json").read_text())
    same = {**saved["environment"], "jaxreg": record["jaxreg"]}
    if changed := [key for key in record if same.get(key) != record[key]]:
        raise SystemExit(f"error: {out} was run with another {changed[0]}; choose another --out")
    return [Row(**row) for row in saved["rows"]], set(saved["finished"])


def _save(
    out: Path,
    record: Mapping[str, Any],
    rows: Sequence[Row],
    finished: set[str],
    listed: Mapping[str, Workload],
) -> None:
    plain = [dataclasses.asdict(row) for row in rows]
    # Renaming is atomic, so an interruption cannot damage the file that a run resumes from.
    draft = out / "record.draft"
    draft.write_text(
        json.dumps({"environment": record, "finished": sorted(finished), "rows": plain}, indent=1)
    )
    draft.replace(out / "record.json")
    (out / "results.md").write_text(markdown(rows, listed, record), encoding="utf-8")
    with open(out / "results.csv", "w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, [field.name for field in dataclasses.fields(Row)])
        writer.writeheader()
        writer.writerows(plain)


if __name__ == "__main__":
    raise SystemExit(main())
