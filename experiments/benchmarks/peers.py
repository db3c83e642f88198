"""Time a peer at its defaults, and at the loosest power-of-ten tolerance that is accurate enough.

A peer runs in its own process, so that a slow call can be abandoned. It reads the problems from
a folder: shapes.txt lists the arrays, each a file of doubles in row-major order with one slice for
each problem. It prints its version, or "absent". Then for each line of input, a tolerance or
"default", it solves all the problems, writes the file "answer", and prints the CPU seconds taken.
"""

import contextlib
import functools
import select
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from experiments.benchmarks.cases import Case, Peer, Row
from experiments.benchmarks.timing import best_time

_EXPONENTS = range(-18, -1)
_STARTUP_SECONDS = 120


class PeerStopped(Exception):
    """The peer gave no answer; the message says why."""


def measure_peers(workload: str, case: Case, rscript: str) -> Iterator[Row]:
    """Rows for all of a case's peers. One that takes twice as long as an earlier one is cut off."""
    fastest = np.inf
    for peer in case.peers:
        count = min(peer.n_problems or case.n_problems, case.n_problems)
        limit = min(peer.limit, max(2.0, 2 * fastest * count / case.n_problems))
        stages = ["default"] if peer.exponent is None else ["default", "accurate"]
        sized = replace(peer, n_problems=count, limit=limit)
        for row in _measure(workload, case, sized, rscript, stages):
            if row.counts and row.seconds is not None:
                fastest = min(fastest, row.seconds)
            yield row


def loosest_passing(passes: Callable[[int], bool], exponent: int) -> int:
    """Walk from `exponent` to the largest that passes; to the smallest there is, if none does."""
    if passes(exponent):
        while exponent + 1 in _EXPONENTS and passes(exponent + 1):
            exponent += 1
        return exponent
    while exponent - 1 in _EXPONENTS:
        exponent -= 1
        if passes(exponent):
            break
    return exponent


def _measure(
    workload: str, case: Case, peer: Peer, rscript: str, stages: list[str]
) -> Iterator[Row]:
    count = peer.n_problems or case.n_problems
    blank = Row(workload, peer.name, is_peer=True)
    if peer.name.startswith("sklearn"):
        command = [sys.executable, "-m", "experiments.benchmarks.peers_sklearn"]
    elif shutil.which(rscript):
        command = [rscript, str(Path(__file__).with_name("peers.R"))]
    else:
        yield replace(blank, note="absent: no Rscript")
        return

    with _started(command, peer.name, case, count) as (ask, folder):

        @functools.cache
        def attempt(setting: str) -> Row:
            seconds = float(ask(setting, peer.limit))
            violation = case.worst_violation(np.fromfile(folder / "answer"), count)
            passed = bool(violation <= case.accuracy)
            return replace(
                blank, setting=setting, seconds=seconds, violation=violation, counts=passed
            )

        def timed(row: Row) -> Row:
            seconds = best_time(lambda: float(ask(row.setting, peer.limit)), first=row.seconds)
            note = f"scaled up from {count} of {case.n_problems}" if count < case.n_problems else ""
            return replace(row, seconds=seconds * case.n_problems / count, note=note)

        try:
            if (version := ask(None, _STARTUP_SECONDS)) == "absent":
                yield replace(blank, note="absent: not installed in R")
                return
            blank = replace(blank, version=version)
            while stages:
                setting = "default"
                if stages[0] == "accurate" and peer.exponent is not None:
                    passing = loosest_passing(lambda e: attempt(f"1e{e}").counts, peer.exponent)
                    setting = f"1e{passing}"
                yield timed(attempt(setting))
                stages = stages[1:]
        except PeerStopped as reason:
            yield replace(blank, setting=stages[0], note=str(reason))
    # A peer that stalls at its default may yet be quick at a tighter tolerance.
    if stages[1:]:
        yield from _measure(workload, case, peer, rscript, stages[1:])


@contextlib.contextmanager
def _started(
    command: list[str], name: str, case: Case, count: int
) -> Iterator[tuple[Callable[[str | None, float], str], Path]]:
    """Start a peer on the first `count` problems. Yields a way to ask it, and its folder."""
    arrays = {key: np.broadcast_to(x, (count, *x.shape)) for key, x in case.shared.items()}
    arrays |= {key: x[:count] for key, x in case.batched.items()}
    with tempfile.TemporaryDirectory() as directory:
        folder = Path(directory)
        for key, array in arrays.items():
            np.ascontiguousarray(array, float).tofile(folder / key)
        shapes = [" ".join(map(str, (key, *array.shape))) + "\n" for key, array in arrays.items()]
        (folder / "shapes.txt").write_text("".join(shapes))
        with (
            open(folder / "errors", "w") as errors,
            subprocess.Popen(
                [*command, directory, name],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
            ) as process,
        ):

            def ask(request: str | None, limit: float) -> str:
                assert process.stdout is not None
                if request is not None:
                    print(request, file=process.stdin, flush=True)
                if not select.select([process.stdout], [], [], limit)[0]:
                    scaled = limit * case.n_problems / count
                    raise PeerStopped(f"abandoned: slower than {scaled:.3g} s")
                if reply := process.stdout.readline().strip():
                    return reply
                lines = (folder / "errors").read_text().splitlines()
                cause = next((line for line in reversed(lines) if "Error" in line), "no message")
                raise PeerStopped(f"failed: {cause.partition('. ')[0][:100]}")

            try:
                yield ask, folder
            finally:
                process.kill()
