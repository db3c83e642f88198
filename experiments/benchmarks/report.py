"""Turn rows into Markdown tables, with a verdict beside each goal."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from experiments.benchmarks.cases import ACCURACY, Row, Workload

_METHOD = f"""\
A time is the best of several samples of warm calls (one sample of a call that takes over half a
second). It is process CPU time on one core, but wall time on an accelerator and in the `cores`
workloads. Violation is the worst error in the optimality conditions, recomputed in NumPy. A peer
is accurate at the loosest power-of-ten tolerance that gives at most {ACCURACY:g}; in SPCA,
elasticnet stops at its default instead. The search for that tolerance starts at or near the
answer of an earlier run, and ends where the next looser one fails. A time marked * is scaled up
from part of a batch. A peer is abandoned once it takes twice as long as a faster accurate one,
and over 2 s. Compile time includes tracing, with no cache. Peak memory is the whole process's up
to that row; working memory is what the compiled program needs beyond its arguments."""

Line = dict[str, str]


def markdown(
    rows: Sequence[Row], workloads: Mapping[str, Workload], record: Mapping[str, Any]
) -> str:
    """The whole report."""
    versions = sorted({row.version for row in rows} - {""})
    setting = ", ".join([*(f"{key} {value}" for key, value in record.items()), *versions])
    peers = _section("Every peer", [_peer_line(row) for row in rows if row.is_peer])
    return (
        "\n\n".join(filter(None, [f"{setting}.", _METHOD, summary(rows, workloads), peers])) + "\n"
    )


def summary(rows: Sequence[Row], workloads: Mapping[str, Workload]) -> str:
    """The tables of jaxreg's programs, in the order of `workloads`."""
    raced, alone, grown = [], [], []
    for name, workload in workloads.items():
        ours = [row for row in rows if row.workload == name and not row.is_peer]
        peers = [row for row in rows if row.workload == name and row.is_peer]
        if not ours:
            continue
        if workload.title:
            ours = [replace(row, workload=f"{workload.title} (`{name}`)") for row in ours]
        if workload.grows:
            grown.append(_growth_line(ours))
            continue
        if peers and ours[0].seconds:
            raced.append(_race_line(ours[0], peers, workload))
        else:
            baseline = [row for row in rows if row.workload == workload.baseline and row.seconds]
            alone.append(_own_line(ours[0], baseline, workload))
        alone += [_variant_line(row, ours[0]) for row in ours[1:]]
    sections = {"Against the peers": raced, "Other costs": alone, "Growth with size": grown}
    return "\n\n".join(filter(None, (_section(*section) for section in sections.items())))


def _race_line(row: Row, peers: Sequence[Row], workload: Workload) -> Line:
    accurate = [peer for peer in peers if peer.counts]
    rival = _fastest(accurate)
    glmnet = _fastest([peer for peer in accurate if peer.program == "glmnet"])
    default = _fastest([peer for peer in peers if peer.setting == "default"])
    absent = [peer.program for peer in peers if peer.note.startswith("absent")]
    # A peer that gave no time, unless it was too slow to give one, might have been the fastest.
    complete = not any(peer.note.startswith(("absent", "failed")) for peer in peers)
    return {
        **_measurements(row),
        "Fastest accurate peer, ms": _join(
            _named_time(rival) if rival else "none", *(f"{name} absent" for name in absent)
        ),
        "Speedup (goal)": _speedup(row, rival, workload.speedup, certain=complete),
        "Over glmnet (goal)": _speedup(row, glmnet, workload.over_glmnet),
        "Fastest peer at its default, ms (violation)": (
            f"{_named_time(default)} ({_violation(default)})" if default else ""
        ),
    }


def _own_line(row: Row, baseline: Sequence[Row], workload: Workload) -> Line:
    def findings() -> Iterator[str]:
        if row.seconds and baseline:
            yield f"speedup over {workload.baseline} {_speedup(row, baseline[0], workload.speedup)}"
        if row.seconds and workload.seconds:
            yield _at_most(row.seconds, " s", workload.seconds, row)
        if row.peak_mb and workload.megabytes:
            yield _at_most(row.peak_mb, " MB", workload.megabytes, row)

    return {**_measurements(row), "Comparison (goal)": _join(*findings())}


def _variant_line(row: Row, first: Row) -> Line:
    finding = ""
    if row.seconds and first.seconds:
        unit = f"× the time of {first.program}"
        finding = _at_most(row.seconds / first.seconds, unit, row.at_most, row)
    return {**_measurements(row), "Comparison (goal)": finding}


def _growth_line(rows: Sequence[Row]) -> Line:
    base, *larger = rows
    line = {
        "Workload": base.workload,
        "n × p": base.program,
        "ms": _number(base.seconds, 1e3),
        "Working MB": _number(base.working_mb),
        "Compile s": _number(base.compile_seconds),
        "10n: time, memory": "",
        "10p: time, memory": "",
        "Note": _join(*(f"{row.program}: {row.note}" for row in rows if row.note)),
    }
    for column, row in zip(["10n: time, memory", "10p: time, memory"], larger, strict=False):
        pairs = [(row.seconds, base.seconds), (row.working_mb, base.working_mb)]
        line[column] = ", ".join(f"{_number(new / old)}×" for new, old in pairs if new and old)
    return line


def _peer_line(row: Row) -> Line:
    return {
        "Workload": row.workload,
        "Peer": row.program,
        "Tolerance": row.setting,
        "ms": _number(row.seconds, 1e3),
        "Violation": _violation(row),
        "Note": row.note,
    }


def _measurements(row: Row) -> Line:
    return {
        "Workload": row.workload,
        "Program": _join(row.program, row.note),
        "ms": _number(row.seconds, 1e3),
        "Violation": _violation(row),
        "Compile s": _number(row.compile_seconds),
        "Peak MB": _number(row.peak_mb),
    }


def _speedup(row: Row, rival: Row | None, goal: float | None, *, certain: bool = True) -> str:
    if not (rival and rival.seconds and row.seconds):
        return ""
    ratio = rival.seconds / row.seconds
    return f"{_number(ratio)}×{_verdict('≥', goal, ratio >= (goal or 0), row, certain)}"


def _at_most(value: float | None, unit: str, goal: float | None, row: Row) -> str:
    if value is None:
        return ""
    return f"{_number(value)}{unit}{_verdict('≤', goal, value <= (goal or 0), row)}"


def _verdict(sign: str, goal: float | None, met: bool, row: Row, certain: bool = True) -> str:
    if not row.counts:
        return " (**inaccurate**)"
    if goal is None:
        return ""
    return f" ({sign} {goal:g} {'**missed**' if not met else 'met' if certain else 'not judged'})"


def _fastest(rows: Sequence[Row]) -> Row | None:
    return min((row for row in rows if row.seconds), key=lambda row: row.seconds or 0, default=None)


def _named_time(row: Row) -> str:
    return f"{row.program} {_number(row.seconds, 1e3)}{'*' * row.note.startswith('scaled')}"


def _violation(row: Row) -> str:
    return "" if row.violation is None else f"{row.violation:.1e}"


def _number(value: float | None, unit: float = 1) -> str:
    return "" if value is None else f"{float(f'{value * unit:.3g}'):g}"


def _join(*parts: str) -> str:
    return "; ".join(filter(None, parts))


def _section(title: str, lines: Sequence[Line]) -> str:
    if not lines:
        return ""
    cells = [list(lines[0]), ["---"] * len(lines[0]), *(line.values() for line in lines)]
    table = (f"| {' | '.join(cell.replace('|', '/') for cell in line)} |" for line in cells)
    return "\n".join([f"## {title}", "", *table])
