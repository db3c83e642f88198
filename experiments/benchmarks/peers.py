"""Time a peer at its defaults, and at the loosest power-of-ten tolerance that is accurate enough.

A peer runs in its own process, of R or of any Python, so that a slow call can be abandoned. It is
given a folder and its name, and prints its version, or "absent". Then for each line of input, a
tolerance or "default", it solves all the problems, writes their answers end to end to the file
"answer", and prints the CPU seconds taken.

Each line of the folder's "contents" is `NAME word WORD`, `NAME shared SHAPE`, `NAME batched SHAPE`
or `NAME sparse SHAPE`. An array is a file of doubles in row-major order. A sparse matrix is three:
NAME holds its values by column, NAME.rows their rows, and NAME.starts where each column starts.
The word `dtype` lets a peer in Python work with the arrays after it in that type.
"""

import contextlib
import functools
import select
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import sparse

from experiments.benchmarks.cases import Case, Peer
from experiments.benchmarks.records import ABSENT, Record
from experiments.benchmarks.timing import best_time

_EXPONENTS = range(-20, -1)
_STARTUP_SECONDS = 180


class PeerStopped(Exception):
    """The peer gave no answer; the message says why."""


def measure_peers(case: Case, interpreters: Sequence[str]) -> Iterator[Record]:
    """Records for a case's peers. One that takes twice as long as an earlier one is cut off."""
    fastest = np.inf
    for peer in case.peers:
        count = min(peer.n_problems or case.n_problems, case.n_problems)
        limit = min(peer.limit, max(2.0, 2 * fastest * count / case.n_problems))
        with tempfile.TemporaryDirectory() as folder:
            _write_problems(Path(folder), case, count)
            sized = replace(peer, n_problems=count, limit=limit)
            for stage in ["default"] if peer.exponent is None else ["default", "accurate"]:
                tries = (_measure(case, sized, stage, it, Path(folder)) for it in interpreters)
                record = next(filter(None, tries), Record("", peer.name, stage, note=ABSENT))
                yield record
                if record.note == ABSENT:
                    break
                if record.counts and record.seconds:
                    fastest = min(fastest, record.seconds)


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


def _measure(case: Case, peer: Peer, stage: str, interpreter: str, folder: Path) -> Record | None:
    """The peer's record at its "default" or "accurate" tolerance, if this interpreter has it."""
    count = peer.n_problems or case.n_problems
    note = f"scaled up from {count} of {case.n_problems}" if count < case.n_problems else ""
    blank = Record("", peer.name, stage, note=note)
    with _started(interpreter, peer.name, folder, case.n_problems / count) as ask:

        @functools.cache
        def attempt(tolerance: str) -> Record:
            seconds = float(ask(tolerance, peer.limit))
            violation = case.worst_violation(np.fromfile(folder / "answer"), count)
            counts = case.accepts(violation)
            return replace(
                blank, tolerance=tolerance, seconds=seconds, violation=violation, counts=counts
            )

        try:
            blank = replace(blank, versions=ask(None, _STARTUP_SECONDS))
            if blank.versions == "absent":
                return None
            if peer.warm_up:
                ask("default", _STARTUP_SECONDS)
            tolerance = "default"
            if stage == "accurate" and peer.exponent is not None:
                tolerance = (
                    f"1e{loosest_passing(lambda e: attempt(f'1e{e}').counts, peer.exponent)}"
                )
            record = attempt(tolerance)
            seconds = best_time(lambda: float(ask(tolerance, peer.limit)), first=record.seconds)
            return replace(record, seconds=seconds * case.n_problems / count)
        except PeerStopped as reason:
            return replace(blank, note=str(reason))


def _write_problems(folder: Path, case: Case, count: int) -> None:
    batched = {name: array[:count] for name, array in case.batched.items()}
    lines = []
    for name, value in {**case.shared, **batched}.items():
        if isinstance(value, str):
            lines.append([name, "word", value])
            continue
        kind, files = "batched" if name in batched else "shared", {name: value}
        if sparse.issparse(value):
            kind, by_column = "sparse", value.tocsc()
            files = {name: by_column.data}
            files |= {f"{name}.rows": by_column.indices, f"{name}.starts": by_column.indptr}
        for file, array in files.items():
            np.asarray(array, float).tofile(folder / file)
        lines.append([name, kind, *map(str, np.shape(value))])
    (folder / "contents").write_text("".join(" ".join(line) + "\n" for line in lines))


@contextlib.contextmanager
def _started(
    interpreter: str, name: str, folder: Path, scale: float
) -> Iterator[Callable[[str | None, float], str]]:
    """Start a peer, and yield a way to send it a line and to wait some seconds for its reply."""
    here, pipe = Path(__file__), subprocess.PIPE
    is_r = Path(interpreter).name.startswith("Rscript")
    server = [str(here.with_suffix(".R"))] if is_r else ["-m", f"{__package__}.peers_python"]
    command = [interpreter, *server, str(folder), name]
    with (
        open(folder / "errors", "w") as errors,
        subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=errors, text=True, cwd=here.parents[2]
        ) as process,
    ):

        def ask(request: str | None, limit: float) -> str:
            assert process.stdout is not None
            if request is not None:
                print(request, file=process.stdin, flush=True)
            if not select.select([process.stdout], [], [], limit)[0]:
                raise PeerStopped(f"abandoned: slower than {limit * scale:.3g} s")
            if reply := process.stdout.readline().strip():
                return reply
            lines = (folder / "errors").read_text().splitlines()
            cause = next((line for line in reversed(lines) if "Error" in line), "no message")
            raise PeerStopped(f"failed: {cause.partition('. ')[0][:100]}")

        try:
            yield ask
        finally:
            process.kill()
