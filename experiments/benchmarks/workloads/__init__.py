"""The workloads, in groups. To add one, put a `Workload` in its group's list.

Its case names its peers, whose routines are in peers.R and peers_python.py. The manual's tables
show whole groups, so the new row appears there once the workload has been run.
"""

from collections.abc import Sequence
from fnmatch import fnmatch

from experiments.benchmarks.cases import Workload
from experiments.benchmarks.workloads import (
    components,
    costs,
    glm,
    graphs,
    inference,
    lasso,
    least_squares,
    sweeps,
)

GROUPS = {
    "lasso": lasso.WORKLOADS,
    "least-squares": least_squares.WORKLOADS,
    "glm": glm.WORKLOADS,
    "sweeps": sweeps.WORKLOADS,
    "graphs": graphs.WORKLOADS,
    "components": components.WORKLOADS,
    "inference": inference.WORKLOADS,
    "first-calls": costs.FIRST_CALLS,
    "costs": costs.WORKLOADS,
    "growth": costs.GROWTH,
}


def matching(patterns: Sequence[str]) -> list[Workload]:
    """The workloads whose name, or whose group's name, fits a pattern such as "lasso-path-*"."""
    chosen: dict[str, Workload] = {}
    for pattern in patterns:
        found = {
            workload.name: workload
            for group, workloads in GROUPS.items()
            for workload in workloads
            if fnmatch(workload.name, pattern) or group == pattern
        }
        if not found:
            raise SystemExit(f"error: no workload or group is called {pattern}; see --list")
        chosen |= found
    return list(chosen.values())
