"""Measurements, and the file that keeps them, one to a line."""

import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path

STORED = Path(__file__).with_name("results.jsonl")
ABSENT = "not installed"


@dataclasses.dataclass(frozen=True)
class Record:
    """One program's time on one workload.

    Attributes:
        workload: The workload's name.
        program: The name of the run or of the peer.
        tolerance: A peer's, as "default" or "1e-9". It is empty for jaxreg.
        seconds: For a warm call.
        violation: The worst error that the case's check finds.
        counts: Whether the answer is accurate enough for the time to be compared.
        first_seconds: For tracing and compiling under `jit`, or for a first plain call.
        kernels: The fused kernels in the compiled program.
        peak_mb: The whole process's memory so far.
        working_mb: What the compiled program needs beyond its arguments.
        note: Any status other than OK, or why there is no time.
        versions: Of jaxreg and JAX, or of the peer.
        machine: The processor, the system, the device and the float type.
    """

    workload: str
    program: str
    tolerance: str = ""
    seconds: float | None = None
    violation: float | None = None
    counts: bool = False
    first_seconds: float | None = None
    kernels: int | None = None
    peak_mb: float | None = None
    working_mb: float | None = None
    note: str = ""
    versions: str = ""
    machine: str = ""

    @property
    def is_peer(self) -> bool:
        return bool(self.tolerance)

    def line(self) -> str:
        """As JSON, without the empty fields, and with four digits to a number."""
        fields = {
            name: float(f"{value:.4g}") if isinstance(value, float) else value
            for name, value in dataclasses.asdict(self).items()
            if value not in (None, "")
        }
        return json.dumps(fields, ensure_ascii=False) + "\n"


def read(path: Path) -> list[Record]:
    """The records in a file."""
    return [Record(**json.loads(line)) for line in path.read_text("utf-8").splitlines()]


def write(path: Path, records: Sequence[Record]) -> None:
    """Sorted by workload, so that a new run changes only its own lines."""
    # Renaming is atomic, so an interruption cannot damage the file.
    draft = path.with_suffix(".draft")
    ordered = sorted(records, key=lambda record: record.workload)
    draft.write_text("".join(record.line() for record in ordered), "utf-8")
    draft.replace(path)


def updated(records: Sequence[Record], new: Sequence[Record]) -> list[Record]:
    """`new` replaces its workload's records. An absent peer keeps its earlier ones."""
    name = new[0].workload
    merged = [record for record in records if record.workload != name]
    for record in new:
        earlier = [old for old in records if (old.workload, old.program) == (name, record.program)]
        merged += earlier if earlier and record.note == ABSENT else [record]
    return merged
