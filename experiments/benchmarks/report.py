"""Turn rows into Markdown: a summary against the goals, then every measurement."""

from collections.abc import Mapping, Sequence
from typing import Any

from experiments.benchmarks.cases import ACCURACY, Row, Workload

_LEGEND = f"""\
Times are the best wall time of warm calls, on one core unless the workload's name ends in -2. A
speedup is against the fastest peer whose optimality violation, checked in NumPy, is at most
{ACCURACY:g}; in W6 both programs stop at a tolerance of 1e-3 instead. Peers are shown at their
defaults and at the loosest power-of-ten tolerance that passes. Compile time includes tracing, with
no cache. Peak memory is the whole process's up to that row; working memory is what the compiled
program needs beyond its arguments."""


def markdown(
    rows: Sequence[Row], workloads: Mapping[str, Workload], record: Mapping[str, Any]
) -> str:
    """The whole report."""
    versions = sorted({row.version for row in rows} - {"", "absent"})
    setting = ", ".join([*(f"{key} {value}" for key, value in record.items()), *versions])
    sections = [
        "# Benchmarks",
        f"{setting}.",
        _LEGEND,
        summary(rows, workloads),
        "## Every measurement",
        _table([_details(row) for row in rows]),
    ]
    return "\n\n".join(sections) + "\n"


def summary(rows: Sequence[Row], workloads: Mapping[str, Workload]) -> str:
    """One line for each of jaxreg's programs, with its comparison and its goal."""
    ours = [row for row in rows if not row.is_peer]
    firsts = {row.workload: row for row in reversed(ours)}
    lines = []
    for row in ours:
        workload = workloads.get(row.workload)
        if row is not firsts[row.workload]:
            comparison, goals = _against_first(row, firsts[row.workload])
        elif workload:
            comparison, goals = _against_rivals(row, workload, rows)
        else:
            comparison, goals = "", []
        if row.seconds is not None and not row.counts:
            goals = [(goal, False) for goal, _ in [*goals, ("accuracy", False)]]
        verdicts = {True: "met", False: "**missed**", None: "not judged"}
        lines.append(
            {
                "Workload": row.workload,
                "Program": row.program,
                "ms": _number(row.seconds, 1e3),
                "Compile s": _number(row.compile_seconds),
                "Peak MB": _number(row.peak_mb),
                "Comparison": "; ".join(filter(None, [comparison, row.note])),
                "Goal": "; ".join(f"{goal} {verdicts[met]}" for goal, met in goals),
            }
        )
    return _table(lines)


_Judgement = tuple[str, list[tuple[str, bool | None]]]


def _against_first(row: Row, first: Row) -> _Judgement:
    if row.seconds is None or first.seconds is None:
        return "", []
    ratio = row.seconds / first.seconds
    comparison = f"{_number(ratio)}× the time of {first.program}"
    if row.working_mb and first.working_mb and row.at_most is None:
        comparison += f", {_number(row.working_mb / first.working_mb)}× its working memory"
    return comparison, [(f"≤ {row.at_most:g}×", ratio <= row.at_most)] if row.at_most else []


def _against_rivals(row: Row, workload: Workload, rows: Sequence[Row]) -> _Judgement:
    if row.seconds is None:
        return "", []
    peers = [peer for peer in rows if peer.is_peer and peer.workload == row.workload]
    rivals = [(peer.seconds, peer.program) for peer in peers if peer.counts and peer.seconds]
    rivals += [
        (r.seconds, r.workload) for r in rows if r.workload == workload.baseline and r.seconds
    ]
    absent = [peer.program for peer in peers if peer.note.startswith("absent")]
    comparison, speedup = "no accurate peer" if peers else "", None
    if rivals:
        seconds, name = min(rivals)
        speedup = seconds / row.seconds
        comparison = f"{_number(speedup)}× as fast as {name} ({_number(seconds, 1e3)} ms)"
    if absent:
        comparison += f"; absent: {', '.join(absent)}"
    goals: list[tuple[str, bool | None]] = []
    if workload.speedup:
        met = None if speedup is None else speedup >= workload.speedup
        # An absent peer might have been the fastest.
        goals.append((f"≥ {workload.speedup:g}×", None if met and absent else met))
    if workload.seconds:
        goals.append((f"≤ {workload.seconds:g} s", row.seconds <= workload.seconds))
    if workload.megabytes and row.peak_mb:
        goals.append((f"≤ {workload.megabytes:g} MB", row.peak_mb <= workload.megabytes))
    return comparison, goals


def _details(row: Row) -> dict[str, str]:
    return {
        "Workload": row.workload,
        "Program": row.program,
        "Tolerance": row.setting,
        "ms": _number(row.seconds, 1e3),
        "Violation": "" if row.violation is None else f"{row.violation:.1e}",
        "Working MB": _number(row.working_mb),
        "Note": row.note,
    }


def _number(value: float | None, unit: float = 1) -> str:
    return "" if value is None else f"{float(f'{value * unit:.3g}'):g}"


def _table(lines: Sequence[Mapping[str, str]]) -> str:
    if not lines:
        return ""
    cells = [list(lines[0]), ["---"] * len(lines[0]), *(line.values() for line in lines)]
    return "\n".join(f"| {' | '.join(c.replace('|', '/') for c in line)} |" for line in cells)
