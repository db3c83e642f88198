"""Write the stored records into the pages' tables: `python -m experiments.benchmarks.report`.

A page asks for a table with `<!-- benchmarks KIND: NAMES -->`, and closes it with `<!-- end -->`.
The names are those of workloads or groups, as for `--only`.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from experiments.benchmarks import records
from experiments.benchmarks.cases import Workload
from experiments.benchmarks.records import Record
from experiments.benchmarks.workloads import matching

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", ROOT / "docs/performance.md", records.STORED.with_name("RESULTS.md")]
_SLOT = re.compile(r"(<!-- benchmarks ([\w-]+): (.*?) -->\n).*?(?=<!-- end -->)", re.DOTALL)

# The cells of a table's line by heading, and the records that they come from.
Line = tuple[dict[str, str], Sequence[Record]]
Lines = Callable[[Workload, Sequence[Record]], Iterator[Line]]


def rewrite_pages() -> None:
    """Bring every page up to date with the stored records."""
    for page in PAGES:
        page.write_text(filled(page.read_text("utf-8"), records.read(records.STORED)), "utf-8")


def filled(page: str, known: Sequence[Record]) -> str:
    """The text of a page, with each of its tables made afresh."""
    return _SLOT.sub(lambda m: f"{m[1]}\n{table(m[2], matching(m[3].split()), known)}\n", page)


def table(kind: str, workloads: Sequence[Workload], known: Sequence[Record]) -> str:
    """A Markdown table, and under it the versions and machines that it was measured with."""
    lines = [line for workload in workloads for line in _KINDS[kind](workload, known)]
    if not lines:
        return "Not measured.\n"
    sources = [_source(used) for _, used in lines]
    distinct = list(dict.fromkeys(sources))
    marks = {s: f"<sup>{i}</sup>" if distinct[1:] else "" for i, s in enumerate(distinct, 1)}
    headings = list(lines[0][0])
    rows = [headings, ["---" if heading in _WORDS else "--:" for heading in headings]]
    for (cells, _), source in zip(lines, sources, strict=True):
        first, *others = cells.values()
        rows.append([first + marks[source], *others])
    caption = "<br>\n".join(f"{marks[source]}{source}." for source in distinct)
    return "".join(f"| {' | '.join(row)} |\n" for row in rows) + f"\n{caption}\n"


def _headline(workload: Workload, known: Sequence[Record]) -> Iterator[Line]:
    for ours in _ours(workload.name, known)[:1]:
        rival = _fastest([peer for peer in _peers(workload.name, known) if peer.counts])
        cells = {
            "Workload": workload.title,
            "Compiling, s": _number(ours.first_seconds, digits=2),
            "Warm, ms": _number(ours.seconds, 1e3, digits=2),
            "Speedup": _speedup(ours, rival),
            "Peer": _package(rival),
        }
        yield cells, [ours, *filter(None, [rival])]


def _speedups(workload: Workload, known: Sequence[Record]) -> Iterator[Line]:
    hasty = _fastest([peer for peer in _peers(workload.name, known) if peer.tolerance == "default"])
    for cells, used in _headline(workload, known):
        more = {"Over defaults": _speedup(used[0], hasty), "Peak GB": _gigabytes(used[0])}
        yield cells | more, used


def _sweeps(workload: Workload, known: Sequence[Record]) -> Iterator[Line]:
    """Beside the peer, the other way to do the same with jaxreg."""
    for cells, used in _headline(workload, known):
        ours, other = _ours(workload.name, known)[:2]
        more = {"Over our own": _speedup(ours, other), "Our own": other.program}
        yield cells | more | {"Working MB": _number(ours.working_mb, digits=2)}, used


def _goals(workload: Workload, known: Sequence[Record]) -> Iterator[Line]:
    runs = _ours(workload.name, known)
    peers = _ours(workload.baseline, known)[:1] or _peers(workload.name, known)
    for goal, rivals in [(workload.goal, peers), (workload.own_goal, runs[1:2])]:
        if goal and runs:
            yield _verdict(runs[0], rivals, goal)


def _verdict(ours: Record, rivals: Sequence[Record], goal: float) -> Line:
    rival, verdict = _fastest([it for it in rivals if it.counts]), "not judged"
    if rival and rival.machine == ours.machine:
        if not ours.counts or _ratio(rival, ours) < goal:
            verdict = "**missed**"
        # A peer that gave no time, unless it was too slow to give one, might be the fastest.
        elif not any(it.note.startswith((records.ABSENT, "failed")) for it in rivals):
            verdict = "met"
    cells = {"Workload": ours.workload, "Against": rival.program if rival else ""}
    cells |= {"Speedup": _speedup(ours, rival), "Goal": f"{goal:g}", "Verdict": verdict}
    return cells, [ours, *filter(None, [rival])]


def _costs(workload: Workload, known: Sequence[Record]) -> Iterator[Line]:
    for ours in _ours(workload.name, known):
        cells = {
            "Workload": workload.title,
            "Program": ours.program,
            "First call, s": _number(ours.first_seconds, digits=2),
            "Warm, ms": _number(ours.seconds, 1e3, digits=2),
            "Peak GB": _gigabytes(ours),
        }
        yield cells, [ours]


def _first_calls(workload: Workload, known: Sequence[Record]) -> Iterator[Line]:
    """Beside each step, the same step with the other versions of JAX."""
    series = {other.title: _ours(other.name, known) for other in matching(["first-calls"])}
    for ours in _ours(workload.name, known):
        cells = {"Step": f"`{ours.program}`"}
        for title, steps in series.items():
            seconds = {step.program: step.first_seconds for step in steps}
            cells[f"{title}, s"] = _number(seconds.get(ours.program), digits=2)
        yield cells | {"A later call, ms": _number(ours.seconds, 1e3, digits=2)}, [ours]


def _runs(workload: Workload, known: Sequence[Record]) -> Iterator[Line]:
    """Every record in full. Times are also given as multiples of the workload's first."""
    ours = _ours(workload.name, known)
    for record in ours + _peers(workload.name, known):
        cells = {
            "Workload": workload.name,
            "Program": ", ".join(filter(None, [record.program, record.tolerance])),
            "Warm, ms": _number(record.seconds, 1e3),
            "Relative": _number(_ratio(record, ours[0]) or None),
            "Violation": "" if record.violation is None else f"{record.violation:.0e}",
            "First call, s": _number(record.first_seconds),
            "Kernels": _number(record.kernels, digits=6),
            "Working MB": _number(record.working_mb),
            "Peak MB": _number(record.peak_mb),
            "Note": record.note.replace("|", "/"),
        }
        yield cells, [record]


_KINDS: dict[str, Lines] = {
    "headline": _headline,
    "speedups": _speedups,
    "sweeps": _sweeps,
    "goals": _goals,
    "costs": _costs,
    "first-calls": _first_calls,
    "runs": _runs,
}
_WORDS = {"Workload", "Program", "Step", "Peer", "Our own", "Against", "Verdict", "Note"}


def _ours(name: str | None, known: Sequence[Record]) -> list[Record]:
    return [record for record in known if record.workload == name and not record.is_peer]


def _peers(name: str, known: Sequence[Record]) -> list[Record]:
    return [record for record in known if record.workload == name and record.is_peer]


def _fastest(timed: Sequence[Record]) -> Record | None:
    return min((it for it in timed if it.seconds), key=lambda it: it.seconds or 0, default=None)


def _ratio(record: Record, base: Record) -> float:
    return record.seconds / base.seconds if record.seconds and base.seconds else 0


def _speedup(ours: Record, rival: Record | None) -> str:
    if not ours.counts:
        return "**inaccurate**"
    if rival is None:
        return ""
    text = _number(ratio := _ratio(rival, ours), digits=2)
    return text if ratio >= 1 else f"**{text}**"


def _package(peer: Record | None) -> str:
    if peer is None:
        return ""
    return peer.program.split()[0] + (" (scaled)" if peer.note.startswith("scaled") else "")


def _source(used: Sequence[Record]) -> str:
    first, *others = used
    elsewhere = [f"{it.versions} on {it.machine}" for it in others if it.machine != first.machine]
    return ", against ".join([f"{first.versions} on {first.machine}", *elsewhere])


def _gigabytes(record: Record) -> str:
    return "" if record.peak_mb is None else f"{record.peak_mb / 1e3:.1f}"


def _number(value: float | None, unit: float = 1, digits: int = 3) -> str:
    return "" if value is None else f"{float(f'{value * unit:.{digits}g}'):g}"


if __name__ == "__main__":
    rewrite_pages()
